"""The counts of 10x Genomics: an .h5, or a Matrix Market file beside lists of its names."""

import csv
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from scipy.sparse import csr_array

from dimscan.errors import InputError, require
from dimscan.io import limits
from dimscan.io.formats import FORMATS
from dimscan.io.matrix_market import read_matrix
from dimscan.io.numpy import DAMAGE, NamedMatrix, array_source
from dimscan.io.source import Source, no_choice, other_parts, reading
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

_FEATURES, _BARCODES = ("features.tsv", "genes.tsv", "peaks.bed"), ("barcodes.tsv",)
_MATRIX = "matrix.mtx"


def open_mtx(path: Path, read_options: ReadOptions) -> Source:
    """With no list of names beside it, it is a plain matrix."""
    file = _matrix_in(path) if path.is_dir() else path
    features, barcodes = _beside(file, _FEATURES), _beside(file, _BARCODES)
    is_stated = read_options.transpose is not None and not (features and barcodes)
    features = features or (barcodes and _shared_features(file.parent))
    if path.is_dir() and not (features and barcodes):
        lacking = "barcodes.tsv" if features else "features.tsv or genes.tsv"
        raise InputError(
            f"{path} has no {lacking} beside {file.name}. Add it, or name the matrix itself."
        )
    matrix = read_matrix(file)
    if is_stated or not (features or barcodes):
        return array_source(str(path), matrix, read_options)
    lists = {each: _lines(each) for each in (features, barcodes) if each}
    for each, size in zip((features, barcodes), matrix.shape, strict=True):
        if each and len(lists[each]) != size:
            raise InputError(
                f"{file} has {matrix.shape[0]:,} features × {matrix.shape[1]:,} cells, but "
                f"{each.name} has {len(lists[each]):,} lines. Put this sample's own list beside it."
            )
    names, kinds = _features(features, lists[features]) if features else (None, ())
    source = NamedMatrix(str(path), matrix.T, read_options, names, kinds)
    source.name_rows("barcode", lists[barcodes][0] if barcodes else range(1, source.rows + 1))
    source.files = [file, *lists]
    return source


def _matrix_in(folder: Path) -> Path:
    found = sorted(each for pattern in FORMATS["mtx"].folders for each in folder.glob(pattern))
    found = [each for each in found if not each.name.startswith(".")]
    if len({each.name.removesuffix(".gz") for each in found}) != 1:
        names = listed([each.name for each in found]) or "none"
        raise InputError(f"{folder} must hold one {_MATRIX}, and has {names}. Name the one to use.")
    return found[0]


def _beside(matrix: Path, kinds: Sequence[str]) -> Path | None:
    """Archives put a sample's name before all three, as in GSM1_barcodes.tsv.gz."""
    prefix, is_named, _ = matrix.name.rpartition(_MATRIX)
    paths = (matrix.with_name(prefix + kind + end) for kind in kinds for end in ("", ".gz"))
    return next((each for each in paths if is_named and each.is_file()), None)


def _shared_features(folder: Path) -> Path | None:
    """The only list that belongs to no one matrix, as a study has for all its samples."""
    taken = {_beside(each, _FEATURES) for each in folder.glob(f"*{_MATRIX}*")}
    lists = (x for kind in _FEATURES for end in ("", ".gz") for x in folder.glob(f"*{kind}{end}"))
    free = [each for each in lists if each not in taken and not each.name.startswith(".")]
    return free[0] if len({each.name.removesuffix(".gz") for each in free}) == 1 else None


def _lines(path: Path) -> pd.DataFrame:
    with reading(path, "a list of names", ValueError, zlib.error):
        return pd.read_csv(
            path, sep="\t", header=None, dtype=str, na_filter=False, quoting=csv.QUOTE_NONE
        )


def _features(path: Path, lines: pd.DataFrame) -> tuple[list[str], list[str]]:
    """Their names and their kinds. A peak is named by its place, as Cell Ranger names it."""
    if ".bed" in path.suffixes and lines.shape[1] >= 3:
        return list(lines[0] + ":" + lines[1] + "-" + lines[2]), []
    return list(lines.get(1, lines[0])), list(lines.get(2, ()))


def is_h5(path: Path) -> bool:
    """Other HDF5 files have the same suffix."""
    h5py = require("h5py", "cells", "Reading HDF5")
    if not h5py.is_hdf5(path):
        return False
    with reading(path, "HDF5", *DAMAGE, KeyError), h5py.File(path, "r") as file:
        return bool(_matrices(file))


def open_h5(path: Path, read_options: ReadOptions) -> Source:
    """Before version 3, Cell Ranger wrote a matrix for each genome."""
    import h5py

    with reading(path, "counts of 10x Genomics", *DAMAGE, KeyError), h5py.File(path, "r") as file:
        found = _matrices(file)
        if (name := read_options.layer or (found[0] if len(found) == 1 else "")) not in found:
            raise no_choice(f"{path} has a matrix for each genome", "layer", found)
        limits.check_datasets(group := file[name], path)
        features, cells = group["shape"][:]
        parts = tuple(group[each][:] for each in ("data", "indices", "indptr"))
        matrix = csr_array(parts, (cells, features))
        names, kinds, barcodes = (
            next((list(group[key].asstr("utf-8")[:]) for key in keys if key in group), [])
            for keys in (("features/name", "gene_names"), ("features/feature_type",), ("barcodes",))
        )
        if matrix.shape != (len(barcodes), len(names)):
            raise ValueError("the matrix does not match its names")
    source = NamedMatrix(str(path), matrix, read_options, names, kinds)
    source.name_rows("barcode", barcodes)
    source.format_options = ("layer",)
    source.not_read = other_parts("the genome(s)", [n for n in found if n != name], "layer")
    return source


def _matrices(file: Any) -> list[str]:
    return [name for name in file if f"{name}/barcodes" in file and f"{name}/indptr" in file]
