"""A finished run, as the public verbs return it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from dimscan.data.read import PathLike, Source, paths_in
from dimscan.data.records import Records
from dimscan.data.write import check_output, has_names, to_frame, write
from dimscan.delivery import coding
from dimscan.delivery.choice import Family
from dimscan.errors import InputError
from dimscan.progress import Progress
from dimscan.settings import parse_tolerance, require_choice
from dimscan.spectrum.curves import effective_dimension
from dimscan.store.folder import RunFolder

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False)
class Run:
    """Its folder, the content of its summary.json, and that of its fit.nc or scan.nc."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    observables: xr.Dataset = field(repr=False)

    def effective_dimension(self, tolerance: float | str, curve: str = "best") -> int | None:
        """The fewest variables whose test error is within `tolerance`, or None if none are."""
        require_choice("curve", curve, tuple(self.summary["curves"]))
        values = np.array([1, *self.summary["curves"][curve][1:]], dtype=np.float64)
        return effective_dimension(values, parse_tolerance(tolerance))

    def encode(
        self,
        data: Source,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        nested: bool = False,
        errors: bool = False,
        progress: Progress | None = None,
    ) -> pd.DataFrame:
        """The variables of each row, as z1, z2, …, after any columns that are not features.

        Give `tolerance` or `rank`. `nested` gives n1, n2, …, which stay the same when more are
        added. `errors` adds each row's reconstruction error. `output` is a file to write as well.
        """
        family = Family(RunFolder(self.path), self.summary, nested)
        rank = family.rank_for(tolerance, rank)
        if output is not None:
            check_output(Path(output), paths_in(data))
            if (nested or errors) and not has_names(Path(output)):
                raise InputError(
                    f"A .npy has no column names, so with --{'nested' if nested else 'errors'} it "
                    "could be decoded by the wrong model. Give -o a .csv, or for rasters a .tif."
                )
        return _delivered(coding.encode(family, rank, data, errors, progress or Progress()), output)

    def decode(
        self, codes: Source, output: PathLike | None = None, *, progress: Progress | None = None
    ) -> pd.DataFrame:
        """Rows in the input's units, from what `encode` gave. A bare array is read as z1, z2, …"""
        if output is not None:
            check_output(Path(output), paths_in(codes))
        rows = coding.decode(RunFolder(self.path), self.summary, codes, progress or Progress())
        return _delivered(rows, output)

    def figures(self) -> dict[str, "Figure"]:
        """The run's figures, by the names that they have in its folder."""
        from dimscan.report.fit_figures import fit_figures
        from dimscan.report.scan_figures import scan_figures

        if self.summary["kind"] == "fit":
            return fit_figures(self.summary)
        return scan_figures(self.summary, self.observables)


def _delivered(records: Records, output: PathLike | None) -> pd.DataFrame:
    if output is not None:
        write(Path(output), records)
    return to_frame(records)
