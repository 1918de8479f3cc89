"""Whatever the user points at, opened as a `Source`."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from dimscan.errors import InputError
from dimscan.io.geotiff import layers
from dimscan.io.geotiff.reader import Rasters
from dimscan.io.numpy import reader as matrices
from dimscan.io.source import Source, reading
from dimscan.io.table import frames
from dimscan.io.table.text import Delimited
from dimscan.read_options import FORMAT_OPTIONS, ReadOptions, flag

# A path, a list of raster paths, an array, or a pandas, polars, xarray or AnnData object.
Data = Any

_FORMATS = {
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt", ".dat", ".data"), "text"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".xlsx", ".xlsm"), "xlsx"),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), "netcdf"),
    **dict.fromkeys(layers.SUFFIXES, "geotiff"),
    ".gz": "gzip",
    ".npy": "npy",
    ".npz": "npz",
    ".h5ad": "h5ad",
    ".zip": "zip",
}
# How a file begins, what that is, the formats that begin so, and what to do about it.
_SIGNATURES: tuple[tuple[bytes, str, set[str], str], ...] = (
    (rb"\x1f\x8b", "gzipped", {"gzip"}, "Unpack it, or if it is a table, end its name in .gz"),
    (rb"PK\x03\x04", "a zip", {"zip", "xlsx", "npz"}, "End its name in .xlsx, .npz or .zip"),
    (rb"PAR1\x15", "Parquet", {"parquet"}, "End its name in .parquet"),
    (rb"\x93NUMPY", "a NumPy array", {"npy"}, "End its name in .npy"),
    (rb"II[*+]\0|MM\0[*+]", "a TIFF", {"geotiff"}, "End its name in .tif"),
    (rb"CDF[\x01\x02\x05]", "NetCDF", {"netcdf"}, "End its name in .nc"),
    (rb"\x89HDF", "HDF5", {"netcdf", "h5ad"}, "End its name in .nc or .h5ad"),
    (rb"\xd0\xcf\x11\xe0", "an old or locked Excel file", set(), "Save it as a plain .xlsx"),
    (rb"\x80[\x02-\x05]", "a pickle, which could run code", set(), "Save it as .parquet or .npy"),
    (rb"%PDF-|\x89PNG|\xff\xd8\xff", "a PDF or a picture", set(), "Export the numbers as .csv"),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML", set(), "Export the numbers as .csv"),
)
_ACCEPTED = (
    "Give one .csv, .tsv or .txt (or those in .gz), .parquet, .xlsx, .npy, .npz, .nc or .h5ad "
    "file; or GeoTIFFs, as files, a folder or a zip."
)


@contextmanager
def opened(data: Data, read_options: ReadOptions, codes: bool = False) -> Iterator[Source]:
    """`codes` asks for what `encode` put in it."""
    paths = paths_in(data)
    source = (
        _of_files(paths, read_options, codes) if paths else _in_memory(data, read_options, codes)
    )
    source.files = sorted({*source.files, *(path for path in paths if path.is_file())})
    with closing(source):
        yield source


def require_use(read_options: ReadOptions, source: Source) -> None:
    """Refuse an option that would otherwise be passed over in silence."""
    for name in FORMAT_OPTIONS:
        if name in read_options.given() and name not in source.takes:
            own = ", ".join(map(flag, source.takes))
            raise InputError(
                f"{flag(name)} has no meaning for {source.label}. Leave it out"
                f"{f'; this format takes {own}' if own else ''}."
            )


def paths_in(data: Data) -> list[Path]:
    """The paths that `data` names, or none if it is in memory."""
    items = data if isinstance(data, list | tuple) else [data]
    paths = [Path(item) for item in items if isinstance(item, str | os.PathLike)]
    return paths if len(paths) == len(items) else []


def format_of(path: Path) -> str | None:
    return _FORMATS.get(path.suffix.lower())


def _of_files(paths: Sequence[Path], read_options: ReadOptions, codes: bool) -> Source:
    forms = [_checked_format(path) for path in paths]
    others = [p for p, form in zip(paths, forms, strict=True) if form not in ("geotiff", "zip")]
    if not others:
        return Rasters(paths, read_options)
    if len(paths) > 1:
        raise InputError(
            f"{others[0]} is not a raster, and only rasters can be combined. {_ACCEPTED}"
        )
    (path,) = paths
    match forms[0]:  # each of the last three takes up to a second to import
        case "text" | "gzip":
            return Delimited(path, read_options)
        case "parquet":
            return frames.Parquet(path, read_options)
        case "npy":
            return matrices.Npy(path, read_options)
        case "npz":
            return matrices.Npz(path, read_options)
        case "xlsx":
            from dimscan.io.excel.reader import Workbook

            return Workbook(path, read_options)
        case "netcdf":
            from dimscan.io.netcdf.reader import Cube

            return Cube(path, read_options, codes)
        case "h5ad":
            from dimscan.io.anndata.reader import Cells

            return Cells(path, read_options, codes)
    raise InputError(f"{path} is not of a kind that dimscan reads. {_ACCEPTED}")


def _checked_format(path: Path) -> str | None:
    """The format that its name promises, unless its first bytes are plainly of another."""
    with reading(path, "a file"):
        if path.is_dir():
            return "geotiff"
        if path.exists() and not path.is_file():
            raise InputError(f"{path} is a pipe or a device, and dimscan reads twice. Give a file.")
        with path.open("rb") as file:
            start = file.read(64)
    if not start:
        raise InputError(f"{path} is empty. Copy or export it again.")
    form = format_of(path)
    if form == "gzip" and format_of(path.with_suffix("")) not in ("text", None):
        raise InputError(f"{path} is gzipped, and only a text table is read so. Unpack it first.")
    for pattern, what, forms, fix in _SIGNATURES:
        if re.match(pattern, start) and form not in forms and (form or not forms):
            raise InputError(f"{path} is {what}, not what dimscan reads under that name. {fix}.")
    return form


def _in_memory(data: Data, read_options: ReadOptions, codes: bool) -> Source:
    def is_from(library: str, *kinds: str) -> bool:
        """One that has not been imported has made no object."""
        module = sys.modules.get(library)
        return module is not None and isinstance(data, tuple(getattr(module, k) for k in kinds))

    if isinstance(data, pd.DataFrame):
        return frames.PandasFrame(data, read_options)
    if is_from("polars", "DataFrame", "LazyFrame"):
        return frames.PolarsFrame(data, read_options)
    if is_from("xarray", "Dataset", "DataArray"):
        from dimscan.io.netcdf.reader import Cube

        return Cube(data, read_options, codes)
    if is_from("anndata", "AnnData"):
        from dimscan.io.anndata.reader import Cells

        return Cells(data, read_options, codes)
    return matrices.in_memory(data, read_options)
