"""BIOM tables of microbes, in JSON or HDF5. They have a row for each taxon, and are turned."""

import warnings
from pathlib import Path

import pandas as pd

from dimscan.errors import require
from dimscan.io import limits
from dimscan.io.arrow import as_arrow
from dimscan.io.numpy import NamedMatrix
from dimscan.io.source import Source, reading
from dimscan.read_options import ReadOptions


def open_biom(path: Path, read_options: ReadOptions) -> Source:
    """What it records of each sample can be named as a column, as in --group."""
    biom = require("biom", "biom", "Reading a BIOM table", package="biom-format")
    import h5py

    # biom's own errors derive from Exception alone.
    with reading(path, "a BIOM table", Exception), warnings.catch_warnings(action="ignore"):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                limits.check_datasets(file, path)
                table = biom.Table.from_hdf5(file)
        else:
            fix = "Convert it to HDF5, as biom convert does"
            limits.check_count(path.stat().st_size, limits.JSON_BYTES, "bytes", str(path), fix)
            table = biom.parse_table(path.read_text(encoding="utf-8-sig").splitlines())
    taxa = list(map(str, table.ids("observation")))
    source = NamedMatrix(str(path), table.matrix_data.T, read_options, taxa)
    source.row_noun = "sample"
    source.name_rows("sample", table.ids())
    about = pd.DataFrame(list(table.metadata() or ()))
    source.annotations |= {str(n): as_arrow(x) for n, x in about.items() if n != "sample"}
    return source
