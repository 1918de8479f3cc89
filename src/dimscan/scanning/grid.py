"""Train the points of a scan that its folder lacks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from dimscan.core.cache import Point, StoredModel
from dimscan.methods.network.schedules import schedule_for
from dimscan.progress import Progress
from dimscan.settings import ScanSettings
from dimscan.workers.executor import Executor

_NEARLY_DONE = 0.95  # where a fit's share of the bar waits, if it runs longer than expected


class ModelStore(Protocol):
    """Where finished fits are kept, such as a run folder."""

    def stored_model(self, name: str, progress: Progress) -> StoredModel | None: ...

    def write_model(self, name: str, fit: StoredModel) -> None: ...


def train_grid(
    settings: ScanSettings,
    points: Sequence[Point],
    executor: Executor,
    folder: ModelStore,
    progress: Progress,
) -> dict[Point, StoredModel]:
    """Every point's fit, without its weights."""
    fits = _stored_fits(folder, points, progress)
    tally = _Tally(settings, points, list(fits), progress)

    def keep(point: Point, fit: StoredModel) -> None:
        folder.write_model(point.name, fit)
        fits[point] = replace(fit, weights={})
        tally.finish(point)

    # The longest first, so that no core idles for long at the end.
    missing = sorted((p for p in points if p not in fits), key=tally.cost, reverse=True)
    if missing:
        tally.begin()
        try:
            with executor as pool:
                pool.run(missing, tally.check, keep)
        finally:
            progress.end()
    return fits


def _stored_fits(
    folder: ModelStore, points: Sequence[Point], progress: Progress
) -> dict[Point, StoredModel]:
    fits = {}
    for point in points:
        if (fit := folder.stored_model(point.name, progress)) is not None:
            fits[point] = replace(fit, weights={})
    if fits:
        progress.notice(f"Resuming: {len(fits)} of {len(points)} fits are already stored.")
    return fits


class _Tally:
    """Progress in units of work, since a deep fit at a low T takes many times the usual."""

    def __init__(
        self,
        settings: ScanSettings,
        points: Sequence[Point],
        finished: Sequence[Point],
        progress: Progress,
    ) -> None:
        self._steps = {
            point: schedule_for(settings.protocol, *point, settings.steps).expected_steps
            for point in points
        }
        self._shares = dict.fromkeys(finished, 1.0)
        self._progress = progress

    def cost(self, point: Point) -> float:
        return self._steps[point] * (point.depth + 1)

    def begin(self) -> None:
        self._progress.begin("Training", sum(map(self.cost, self._steps)), self._done())

    def check(self, point: Point, step: int) -> None:
        self._show(point, _NEARLY_DONE * min(1.0, step / self._steps[point]))

    def finish(self, point: Point) -> None:
        self._show(point, 1.0)

    def _done(self) -> float:
        return sum(share * self.cost(point) for point, share in self._shares.items())

    def _show(self, point: Point, share: float) -> None:
        self._shares[point] = share
        finished = sum(share == 1 for share in self._shares.values())
        self._progress.update(self._done(), f"{finished} of {len(self._steps)} fits")
