"""Train the fits that the tables lack, with the very code that `dimscan scan` trains them with."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.paper.sweeps import Sweep
from benchmarks.paper.tables import SweepTables, keep_baseline
from dimscan.core.data import SplitData
from dimscan.core.method import Workload
from dimscan.core.search import search
from dimscan.numerics.pca import principal_components, truncation_errors
from dimscan.progress import Progress
from dimscan.scanning.method import GridMethod, ScanGoal
from dimscan.scanning.observables import LinearReference
from dimscan.settings import Compute
from dimscan.workers.local import executors_for

_SHALLOW_START = "benchmarks.paper.shallow_start:ShallowStart"


class OnAllRows(GridMethod):
    """The tables keep no weights, so no fit can be measured on the other rows later."""

    _samples = None


class FromShallow(OnAllRows):
    def workload(self) -> Workload:
        usual = super().workload()
        return usual._replace(trainer=usual.trainer._replace(trainer=_SHALLOW_START))


def unfinished(folder: Path, sweeps: Sequence[Sweep]) -> dict[Sweep, int]:
    """How many fits each lacks."""

    def lacks(sweep: Sweep) -> int:
        tables = SweepTables(folder, sweep.name)
        return sum(tables.stored_model(point.name) is None for point in sweep.settings.grid)

    return {sweep: count for sweep in sweeps if (count := lacks(sweep))}


def train(
    folder: Path, sweeps: Sequence[Sweep], data: SplitData, compute: Compute, progress: Progress
) -> None:
    parts = data.parts
    (variances, axes), total = principal_components(*parts.train), parts.train.mean_square()
    errors = (truncation_errors(axes, *rows) / total for rows in parts[1:])
    keep_baseline(folder, LinearReference(total, variances / total, *errors))
    with executors_for(compute, progress) as executors:
        for sweep in sweeps:
            progress.notice(f"Scan {sweep.name}.")
            method = FromShallow if sweep.trial == "shallow-start" else OnAllRows
            goal, tables = ScanGoal(sweep.settings, [method]), SweepTables(folder, sweep.name)
            search(data, goal, tables, executors, progress)
