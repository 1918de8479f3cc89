"""Results in the format that a file's suffix names, or as the kind of object that came in."""

import sys
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from dimscan.data.formats import format_of
from dimscan.data.readers.cells import Cells
from dimscan.data.readers.cubes import Cube
from dimscan.data.readers.frames import PandasFrame, PolarsFrame
from dimscan.data.readers.layers import require_rasterio
from dimscan.data.readers.rasters import Rasters
from dimscan.data.source import ORIGIN
from dimscan.data.writers import cells, cubes, rasters, tables
from dimscan.data.writers.output import Output
from dimscan.errors import InputError
from dimscan.files import atomically

_GRIDS = ("geotiff", "netcdf")
_ANY_INPUT = ".csv, .tsv, .parquet, .xlsx or .npy"


def check_output(path: Path, inputs: Iterable[Path], fitted_on: Mapping[str, int]) -> None:
    """Refuse a file that cannot or must not be written. `fitted_on` has files' names and sizes."""
    packed = format_of(path) == "gzip" and format_of(path.with_suffix("")) != "text"
    if format_of(path) in (None, "npz", "zip") or packed or path.is_dir():
        raise InputError(
            f"{path} is not a file that dimscan writes. End it in {_ANY_INPUT}, or like the input "
            "in .tif, .nc or .h5ad."
        )
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Give -o the name of a file.")
    for each in (each for each in inputs if each.exists()):
        if path.exists() and path.samefile(each):
            raise InputError(f"{path} is an input, and is never replaced. Give -o another name.")
        if format_of(path) == "geotiff" and path.parent.exists() and path.parent.samefile(each):
            raise InputError(
                f"{path} would become a layer of the input {each}. Give -o a place outside it."
            )
    if path.exists() and fitted_on.get(path.name) == path.stat().st_size:
        raise InputError(
            f"{path} has the name and size of the run's own input, which is never replaced. "
            "Give -o another name."
        )


def has_names(path: Path) -> bool:
    return format_of(path) != "npy"


def write(path: Path, output: Output) -> None:
    """Whole or not at all."""
    writer, failures = _writer(path, output)
    with atomically(path, *failures) as unfinished:
        writer(unfinished, output.numbered() if format_of(path) in _GRIDS else output)


def in_kind(output: Output) -> Any:
    """As the kind of object that came in. For a file or an array, that is a pandas frame."""
    source = output.source
    if isinstance(source, Cube) and source.in_memory:
        return cubes.as_dataset(output.numbered(), source)
    if isinstance(source, Cells) and source.path is None:
        return cells.as_anndata(output, source)
    if not isinstance(source, PandasFrame | PolarsFrame):
        frame = pa.concat_tables(tables.as_tables(output)).to_pandas(integer_object_nulls=True)
    else:  # the other columns are taken from the frame itself, so that they keep their types
        values, names = np.vstack([b.values for b in output.blocks]), output.leading_names()
        computed = pa.table(output.columns(values), names=list(output.names))
        if isinstance(source, PolarsFrame):
            polars = sys.modules["polars"]
            others = [
                source.frame[:, at].alias(n) for at, n in zip(output.carry, names, strict=True)
            ]
            return polars.DataFrame([*others, *polars.from_arrow(computed)])
        labels = len(source.index_names)
        kept = {at - labels: n for at, n in zip(output.carry, names, strict=True) if at >= labels}
        others = source.frame.iloc[:, list(kept)].set_axis(list(kept.values()), axis=1)
        frame = pd.concat([others.reset_index(drop=True), computed.to_pandas()], axis=1)
        frame.index = source.frame.index
    frame.attrs = {ORIGIN: output.origin} if output.origin else {}
    return frame


def _writer(
    path: Path, output: Output
) -> tuple[Callable[[Path, Output], None], tuple[type[Exception], ...]]:
    """What writes this format, and what its library raises when the disk is full."""
    form, source = format_of(path), output.source
    if form in ("text", "gzip"):
        plain = path.with_suffix("") if form == "gzip" else path
        delimiter = "," if plain.suffix.lower() == ".csv" else "\t"
        return partial(tables.write_text, delimiter=delimiter, gzipped=form == "gzip"), ()
    if form == "parquet":
        return tables.write_parquet, ()
    if form == "xlsx":
        return tables.write_workbook, ()
    if form == "npy":
        return _write_npy, ()
    if form == "geotiff" and isinstance(source, Rasters):
        failure = require_rasterio().errors.RasterioError
        return partial(rasters.write_geotiff, grid=source.grid), (failure,)
    if form == "netcdf" and isinstance(source, Cube):
        return partial(cubes.write_netcdf, cube=source), (RuntimeError,)
    if form == "h5ad" and isinstance(source, Cells):
        return partial(cells.write_h5ad, cells=source), ()
    kind = {"geotiff": "a raster", "netcdf": "NetCDF", "h5ad": "AnnData"}[str(form)]
    raise InputError(
        f"{source.label} is not {kind}, so its rows have no place in {path}. "
        f"End that in {_ANY_INPUT}."
    )


def _write_npy(path: Path, output: Output) -> None:
    """NumPy pads a header so that the count of rows can be corrected once it is known."""
    rows, first = 0, 1 if output.classes else 0  # with no names, only probabilities are clear
    with path.open("wb") as file:

        def write_header() -> None:
            header = {
                "descr": "<f8",
                "fortran_order": False,
                "shape": (rows, len(output.names) - first),
            }
            file.seek(0)
            np.lib.format.write_array_header_1_0(file, header)

        write_header()
        for block in output.blocks:
            file.write(block.values[:, first:].astype("<f8", copy=False).tobytes())
            rows += len(block.values)
        write_header()
