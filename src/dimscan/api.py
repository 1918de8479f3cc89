"""The public verbs, and the object that they return."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xarray as xr

from dimscan.data.dataset import Selection
from dimscan.data.prepare import prepare
from dimscan.data.read import PathLike, Source, read
from dimscan.progress import Progress
from dimscan.settings import (
    Protocol,
    Ranking,
    Reading,
    Scale,
    ScanSettings,
    parse_tolerance,
    require_choice,
    require_whole,
)
from dimscan.spectrum.curves import effective_dimension
from dimscan.store.folder import RunFolder, claim
from dimscan.study.scan import run_scan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_WORKERS = 4096

_Item = TypeVar("_Item")


@dataclass(frozen=True, eq=False)
class Run:
    """A finished run: its folder, the content of its summary.json, and that of its scan.nc."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    observables: xr.Dataset = field(repr=False)

    def effective_dimension(self, tolerance: float | str, curve: str = "best") -> int | None:
        """The fewest variables whose test error is within `tolerance`, or None if none are."""
        require_choice("curve", curve, tuple(self.summary["curves"]))
        values = np.array(self.summary["curves"][curve], dtype=np.float64)
        return effective_dimension(values, parse_tolerance(tolerance))

    def figures(self) -> dict[str, "Figure"]:
        """The paper's six figures, by the names that they have in the run folder."""
        from dimscan.report.scan_figures import scan_figures

        return scan_figures(self.summary, self.observables)


def scan(
    data: Source,
    output: PathLike,
    *,
    protocol: Protocol = ScanSettings.protocol,
    depths: int | Iterable[int] = ScanSettings.depths,
    width: int = ScanSettings.width,
    latents: int = ScanSettings.latents,
    points: int = ScanSettings.points,
    t_max: float = ScanSettings.t_max,
    t_min: float = ScanSettings.t_min,
    temperature: float | None = None,
    steps: int | None = None,
    ranking: Ranking = ScanSettings.ranking,
    scale: Scale = ScanSettings.scale,
    seed: int = ScanSettings.seed,
    columns: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    tolerance: float | str | None = None,
    power_window: tuple[int, int] | None = None,
    workers: int | None = None,
    progress: Progress | None = None,
) -> Run:
    """Train a β-VAE at each temperature, and read the effective dimension off their pruning.

    `data` is a path, a list of raster paths, or a rows × features array. `output` is the run
    folder; calling again with the same data and settings resumes it. The other arguments are the
    options of `dimscan scan`. Bad input raises `InputError`.
    """
    settings = ScanSettings(
        protocol=protocol,
        depths=_several(depths),
        width=width,
        latents=latents,
        points=points,
        t_max=t_max,
        t_min=t_min,
        temperature=temperature,
        steps=steps,
        ranking=ranking,
        scale=scale,
        seed=seed,
    )
    reading = Reading(None if tolerance is None else parse_tolerance(tolerance), power_window)
    if workers is not None:
        require_whole("workers", workers, 1, _MOST_WORKERS)
    progress = progress or Progress()

    selection = Selection(_several(columns), _several(exclude))
    prepared = prepare(read(data, selection), seed, standardise=scale == "standard")
    with claim(Path(output), asdict(settings), prepared.describe()) as folder:
        progress.notice(prepared.account())
        # Of the data before any training, while stopping is cheap; of the fits afterwards.
        for warning in prepared.warnings:
            progress.warning(warning)
        summary, observables = run_scan(prepared, settings, reading, folder, workers, progress)
        folder.write_results(summary, observables)
        run = Run(folder.path, summary, observables)
        _write_figures(run, folder)
    for warning in summary["warnings"][len(prepared.warnings) :]:
        progress.warning(warning)
    return run


def load(path: PathLike) -> Run:
    """Open a finished run. This needs neither its data nor JAX."""
    return Run(Path(path), *RunFolder(Path(path)).read_results())


def _several(items: _Item | Iterable[_Item]) -> tuple[_Item, ...]:
    several = isinstance(items, Iterable) and not isinstance(items, str)
    return tuple(items) if several else (items,)  # type: ignore[arg-type, return-value]


def _write_figures(run: Run, folder: RunFolder) -> None:
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            folder.write_figure(f"{name}.{suffix}", render(figure, suffix))
