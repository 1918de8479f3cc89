"""Matrix Market files, alone or in a folder of 10x Genomics with their features and barcodes."""

import csv
import zlib
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.io import mminfo, mmread

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import text_array
from dimscan.io.formats import FORMATS
from dimscan.io.numpy import CellMatrix, array_source
from dimscan.io.source import Source, reading
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

_GENES = "Gene Expression"


def open_mtx(path: Path, read_options: ReadOptions) -> Source:
    file = _matrix_in(path) if path.is_dir() else path
    features, barcodes = _beside(file, "features", "genes"), _beside(file, "barcodes")
    if features and barcodes:
        return TenX(str(path), file, features, barcodes, read_options)
    if path.is_dir():
        lacking = "barcodes.tsv" if features else "features.tsv or genes.tsv"
        raise InputError(
            f"{path} has no {lacking} beside {file.name}. Add it, or name the matrix itself."
        )
    return array_source(str(path), _matrix(file), read_options)


class TenX(CellMatrix):
    """The file has a row for each feature, and here each cell is a row."""

    def __init__(
        self, label: str, file: Path, features: Path, barcodes: Path, read_options: ReadOptions
    ) -> None:
        matrix, genes, cells = _matrix(file), _lines(features), _lines(barcodes)
        if matrix.shape != (len(genes), len(cells)):
            raise InputError(
                f"{file} is {matrix.shape[0]:,} × {matrix.shape[1]:,}, but {features.name} has "
                f"{len(genes):,} lines and {barcodes.name} has {len(cells):,}. One may be cut "
                "short, or be from another sample: copy all three again."
            )
        super().__init__(label, matrix.T, read_options, list(genes.get(1, genes[0])))
        self.rename_repeats()
        self.files = [file, features, barcodes]
        self.annotations = {"barcode": text_array(list(cells[0]))}
        if _GENES in (kinds := list(genes.get(2, ()))):  # antibodies are on another scale
            pairs = zip(self.names, kinds, strict=True)
            self.declared = {name: kind for name, kind in pairs if kind != _GENES}


def _matrix_in(folder: Path) -> Path:
    found = sorted(each for pattern in FORMATS["mtx"].folders for each in folder.glob(pattern))
    found = [each for each in found if not each.name.startswith(".")]
    if len({each.name.removesuffix(".gz") for each in found}) != 1:
        names = listed([each.name for each in found]) or "none"
        raise InputError(
            f"{folder} must hold one matrix.mtx, and has {names}. Name the one to use."
        )
    return found[0]


def _beside(matrix: Path, *kinds: str) -> Path | None:
    """Archives put a sample's name before all three, as in GSM1_barcodes.tsv.gz."""
    prefix, is_named, _ = matrix.name.rpartition("matrix.mtx")
    paths = (matrix.with_name(f"{prefix}{kind}.tsv{end}") for kind in kinds for end in ("", ".gz"))
    return next((each for each in paths if is_named and each.is_file()), None)


def _matrix(path: Path) -> Any:
    with reading(path, "Matrix Market", ValueError, OverflowError, RuntimeError, zlib.error):
        rows, columns, entries, *_ = mminfo(path)
        size, fix = max(rows, columns, entries), "Save it as an .h5ad, which is read in pieces"
        limits.check_count(size, limits.MATRIX_ENTRIES, "entries, rows or columns", str(path), fix)
        return mmread(path)


def _lines(path: Path) -> pd.DataFrame:
    with reading(path, "a list of names", ValueError, zlib.error):
        return pd.read_csv(
            path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
        )
