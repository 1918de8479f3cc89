"""The files of SPSS, Stata and SAS, which pyreadstat reads whole."""

import warnings
from pathlib import Path
from typing import Any

from dimscan.errors import require
from dimscan.io import limits
from dimscan.io.source import reading
from dimscan.io.table.frames import PandasFrame
from dimscan.read_options import ReadOptions

_READERS = {".zsav": "sav", ".xpt": "xport"}  # the others are named after their suffixes
_RECORD_BYTES = 80  # of an .xpt, which does not say how many rows it has


def open_readstat(path: Path, read_options: ReadOptions) -> PandasFrame:
    """Values that the file declares as missing are missing."""
    pyreadstat = require("pyreadstat", "stats", "Reading SPSS, Stata or SAS")
    suffix = path.suffix.lower()
    read = getattr(pyreadstat, f"read_{_READERS.get(suffix, suffix[1:])}")
    damage = pyreadstat.ReadstatError, pyreadstat.PyreadstatError, ValueError, OverflowError
    fix = "Export it as .parquet or .csv, which are read in pieces"
    with reading(path, f"a {suffix} file", *damage), warnings.catch_warnings(action="ignore"):
        _, about = read(path, metadataonly=True)
        if suffix == ".xpt" and path.stat().st_size % _RECORD_BYTES:
            raise EOFError("it ends within a record")
        width = max(1, about.number_columns)
        cells = width * (about.number_rows or 0)  # some formats do not say
        limits.check_count(cells, limits.TABLE_CELLS, "cells", str(path), fix)
        frame, about = read(path, row_limit=limits.TABLE_CELLS // width + 1)
        limits.check_count(frame.size, limits.TABLE_CELLS, "cells or more", str(path), fix)
        labels: dict[str, Any] = about.variable_value_labels
        if suffix == ".sas7bdat" and (catalog := _catalog(path)):
            formats = pyreadstat.read_sas7bcat(catalog)[1].value_labels
            labels = {name: formats.get(x, {}) for name, x in about.variable_to_label.items()}
    table = PandasFrame(frame, read_options, str(path), labels)
    if not len(frame):
        raise table.without_rows()
    return table


def _catalog(path: Path) -> Path | None:
    """SAS keeps the labels of values in a file of their own."""
    names = path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat")
    return next(filter(Path.is_file, names), None)
