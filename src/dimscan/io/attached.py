"""Columns that a source's blocks do not hold: of its rows' identity, of their dates, or constant.

They are numbered after its own, and `feature_blocks` reads them as it does those.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.errors import InputError
from dimscan.io.arrow import as_floats, is_text, labels_in
from dimscan.io.source import DATE, Source
from dimscan.io.table.cells import MISSING
from dimscan.numerics.arrays import FloatArray, IntArray

# The parts of a date, as xarray names them, with the period of each that goes round.
DATE_PARTS = {"year": None, "season": None, "month": 12, "dayofyear": 365, "hour": 24}
ISO_DATE = r"^(\d{4,})-(0[1-9]|1[0-2])(?:-(\d\d)(?:[ T](\d\d))?)?"
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
_SEASONS = np.array(["DJF", "MAM", "JJA", "SON"])
_MOST_SEARCHED = 100  # columns, for a date


class Attached(NamedTuple):
    name: str
    origin: str | None  # among the source's `all_names`. Without one, every row has the `value`
    part: str = ""  # of the dates there
    value: Any = None

    def cells(self, source: Source, index: IntArray, carried: pa.Array | None) -> pa.Array:
        """`carried` are those of its origin, if that is one of the source's own columns."""
        if self.origin is None:
            return pa.repeat(self.value, len(index))
        cells = source.identity(index)[self.origin] if carried is None else carried
        return self._part_of(cells, source.label) if self.part else cells

    def numbers(self, source: Source, cells: pa.Array) -> FloatArray:
        try:
            return source.without_nodata(as_floats(cells))
        except pa.ArrowException as error:
            said = f'{source.label}: "{self.name}" must hold numbers, as it did in the fit.'
            raise InputError(f"{said} Correct it.") from error

    def _part_of(self, cells: pa.Array, label: str) -> pa.Array:
        """Read from their text, which every calendar has. No year has a leap day."""
        codes, dates = pd.factorize(labels_in(cells.cast(pa.large_string()), label, MISSING))
        fields = pd.Series(dates, dtype=str).str.extract(ISO_DATE)
        if (wrong := fields[0].isna().to_numpy()).any():
            raise InputError(
                f'{label}: "{self.origin}" holds "{dates[wrong][0]}", whose {self.part} is not '
                f'clear. Write dates like 2024-01-31, or add a column "{self.name}".'
            )
        year, month, day, hour = fields.fillna({2: "1", 3: "0"}).to_numpy().astype(np.int64).T
        parts = year, _SEASONS[month % 12 // 3], month, _DAYS_BEFORE[month - 1] + day, hour
        found = dict(zip(DATE_PARTS, parts, strict=True))[self.part]
        return pa.array(found).take(pa.array(codes, mask=codes < 0))


def attach(source: Source, column: Attached) -> int:
    source.attached[place := len(source.names) + len(source.attached)] = column
    return place


def column_named(source: Source, name: str) -> int | None:
    """One of its own; or else of its rows' identity, or a part of a date such as time.month."""
    if name in source.names:
        return source.names.index(name)
    if name in source.identity_names:
        return attach(source, Attached(name, name))
    origin, _, part = name.rpartition(".")
    dates = _dates_in(source) if part in DATE_PARTS else []
    found = next((each for each in dates if origin in ("", each)), None)
    return None if found is None else attach(source, Attached(name, found, part))


def _dates_in(source: Source) -> list[str]:
    """A NetCDF's are text if they are of another calendar."""
    types = {name: cells.type for name, cells in source.identity(np.arange(0)).items()}
    dated = [name for name in types if pa.types.is_temporal(types[name])]
    texts = [name for name in source.coordinates if is_text(types[name])]
    kinds = source.label_kinds(range(min(len(source.names), _MOST_SEARCHED)))
    return [*dated, *texts, *(name for name in kinds if kinds[name] == DATE)]
