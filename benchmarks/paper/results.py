"""The tables, read with the code that reads any scan."""

from functools import cache
from pathlib import Path

import xarray as xr

from benchmarks.paper.sweeps import COARSE, FINE, REPRESENTATIVE, Sweep
from benchmarks.paper.tables import SweepTables, read_baseline
from dimscan.scanning.observables import collect
from dimscan.scanning.summary import diagnose
from dimscan.settings import Protocol, ReportOptions
from dimscan.store.packing import Json

_PAPERS_WINDOW = (4, 17)  # the ranks of its power law
_STRIDE = (FINE - 1) // (COARSE - 1)


class Results:
    """Every sweep that is asked for must be finished."""

    def __init__(self, folder: Path) -> None:
        baseline = read_baseline(folder)
        assert baseline is not None
        self.baseline, self._folder = baseline, folder
        self.of = cache(self._collect)

    def scan(self, protocol: Protocol, depth: int = REPRESENTATIVE) -> xr.Dataset:
        return self.of(Sweep(protocol, depth))

    def coarse(self, protocol: Protocol, depth: int) -> xr.Dataset:
        """On the grid that all depths share."""
        scan = self.scan(protocol, depth)
        return scan.isel(temperature=slice(None, None, _STRIDE if depth == REPRESENTATIVE else 1))

    def diagnosed(self, scan: xr.Dataset) -> Json:
        return diagnose(scan, self.baseline, ReportOptions(power_window=_PAPERS_WINDOW))

    def interleaved(self, protocol: Protocol) -> list[Json]:
        """The fine scan as four coarse ones that share no fit, whose spread is that of training."""
        scan = self.scan(protocol)
        quarters = (slice(start, None, _STRIDE) for start in range(_STRIDE))
        return [self.diagnosed(scan.isel(temperature=quarter)) for quarter in quarters]

    def _collect(self, sweep: Sweep) -> xr.Dataset:
        """What its scan.nc would hold, at its one depth."""
        tables, points = SweepTables(self._folder, sweep.name), sweep.settings.grid
        fits = {point: fit for point in points if (fit := tables.stored_model(point.name))}
        return collect(fits, sweep.settings, self.baseline).sel(depth=sweep.depth)
