"""Results in the format that a file's suffix names."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path

from dimscan.errors import InputError
from dimscan.io.anndata import writer as cells
from dimscan.io.anndata.reader import Cells
from dimscan.io.excel import writer as workbook
from dimscan.io.formats import format_of
from dimscan.io.geotiff import writer as rasters
from dimscan.io.geotiff.layers import require_rasterio
from dimscan.io.geotiff.reader import Rasters
from dimscan.io.netcdf import writer as cubes
from dimscan.io.netcdf.reader import Cube
from dimscan.io.numpy.writer import write_npy
from dimscan.io.output import Output
from dimscan.io.table import writer as tables
from dimscan.util.files import atomically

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
        return workbook.write_workbook, ()
    if form == "npy":
        return write_npy, ()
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
