"""Train the fits that the tables lack, with the very code that `dimscan scan` trains them with."""

from collections.abc import Sequence
from pathlib import Path

from dimscan.scanning.grid import train_grid

from benchmarks.paper.sweeps import Sweep
from benchmarks.paper.tables import SweepTables, keep_baseline
from dimscan.core.method import TrainerSpec
from dimscan.numerics.pca import principal_components, truncation_errors
from dimscan.numerics.rows import Parts
from dimscan.progress import Progress
from dimscan.scanning.method import TRAINER
from dimscan.scanning.observables import LinearReference, grid_points
from dimscan.settings import Compute
from dimscan.workers.executor import executors_for

_SHALLOW_START = "benchmarks.paper.shallow_start:ShallowStart"


def unfinished(folder: Path, sweeps: Sequence[Sweep]) -> dict[Sweep, int]:
    """How many fits each lacks."""

    def lacks(sweep: Sweep) -> int:
        tables = SweepTables(folder, sweep.name)
        return sum(tables.stored_model(point.name) is None for point in sweep.settings.grid)

    return {sweep: count for sweep in sweeps if (count := lacks(sweep))}


def train(
    folder: Path, sweeps: Sequence[Sweep], parts: Parts, compute: Compute, progress: Progress
) -> None:
    (variances, axes), total = principal_components(*parts.train), parts.train.mean_square()
    errors = (truncation_errors(axes, *rows) / total for rows in parts[1:])
    baseline = LinearReference(total, variances / total, *errors)
    keep_baseline(folder, baseline)
    with executors_for(compute, progress) as executors:
        for sweep in sweeps:
            progress.notice(f"Scan {sweep.name}.")
            settings, tables = sweep.settings, SweepTables(folder, sweep.name)
            trainer = _SHALLOW_START if sweep.trial == "shallow-start" else TRAINER
            executor = executors.executor(TrainerSpec(trainer, (parts, settings, total)))
            train_grid(settings, settings.grid, executor, tables, progress)
