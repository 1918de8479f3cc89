"""GeoTIFF layers on one grid, read as one row for each cell that is valid in all of them."""

import importlib
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from dimscan.arrays import BoolArray, FloatArray
from dimscan.data.dataset import Dataset, Selection, screened
from dimscan.data.grid import Cells, Grid
from dimscan.data.records import ORIGIN, Choose, Records
from dimscan.errors import InputError

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

SUFFIXES = (".tif", ".tiff")


@dataclass(frozen=True)
class Layer:
    """One band of one file."""

    name: str
    location: str  # a path, or GDAL's address of a member of a zip
    band: int
    grid: Grid
    origin: str | None  # the model that made it, if dimscan wrote it as codes


def list_layers(paths: Sequence[Path]) -> list[Layer]:
    """The bands of the given GeoTIFFs, folders and zips; within a folder, 2 comes before 10."""
    layers = []
    for location in (location for path in paths for location in _locations(path)):
        stem = Path(location).stem
        with _opened(location) as raster:
            grid = Grid(raster.height, raster.width, raster.transform, raster.crs)
            origin = raster.tags().get(ORIGIN)
            for band, description in zip(raster.indexes, raster.descriptions, strict=True):
                alone = raster.count == 1 and not origin
                name = stem if alone else description or f"{stem}_{band}"
                layers.append(Layer(name, location, band, grid, origin))
    return layers


def read_rasters(paths: Sequence[Path], selection: Selection) -> Dataset:
    """The cells valid in every layer, weighted by area and placed for a spatial split."""
    source = ", ".join(map(str, paths))
    layers = list_layers(paths)
    kept, dropped = selection.apply([layer.name for layer in layers], source)
    records = _stacked([layers[index] for index in kept], source)
    dataset = Dataset(
        records.values,
        records.names,
        dropped_rows=records.dropped_rows,
        dropped_columns=dropped,
        warnings=records.warnings,
    )
    return screened(placed(dataset, records), source)


def read_raster_records(paths: Sequence[Path], choose: Choose) -> Records:
    """The cells that are valid in every chosen layer."""
    source = ", ".join(map(str, paths))
    layers = list_layers(paths)
    return _stacked([layers[i] for i in choose([layer.name for layer in layers], source)], source)


def _stacked(layers: Sequence[Layer], source: str) -> Records:
    grid = layers[0].grid
    for layer in layers:
        if not layer.grid.matches(grid):
            raise InputError(
                f"{source}: the layers are on different grids.\n  {layers[0].name}: {grid}\n"
                f"  {layer.name}: {layer.grid}\n"
                f'Resample them to one grid (gdalwarp does), or pass --exclude "{layer.name}".'
            )

    # Two passes, so that memory holds the valid cells and one whole layer, never the whole stack.
    valid, counts, partly_valid = _common_cells(layers, source)
    values = np.empty((int(valid.sum()), len(layers)))
    for column, layer in enumerate(layers):
        values[:, column] = _physical_values(layer)[valid]

    notes = []
    if partly_valid:
        listed = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        notes.append(
            f"Left out {partly_valid:,} cells that some layers lack. Valid cells: {listed}."
        )
    return Records(
        values,
        tuple(counts),
        source,
        cells=Cells(grid, valid),
        origin=layers[0].origin,
        dropped_rows=partly_valid,
        warnings=tuple(notes),
    )


def _common_cells(layers: Sequence[Layer], source: str) -> tuple[BoolArray, dict[str, int], int]:
    """The cells valid in all layers, each layer's count, and how many are valid only in some."""
    shape = (layers[0].grid.height, layers[0].grid.width)
    in_all, in_any = np.ones(shape, bool), np.zeros(shape, bool)
    counts: dict[str, int] = {}
    for layer in layers:
        valid = ~np.isnan(_physical_values(layer))
        in_all &= valid
        in_any |= valid
        if not in_all.any():
            others = f" in common with {', '.join(counts)}" if valid.any() else ""
            raise InputError(
                f"{source}: {layer.name} has no valid cell{others}. "
                f'Check its nodata value, or pass --exclude "{layer.name}".'
            )
        counts[layer.name] = int(valid.sum())
    return in_all, counts, int(in_any.sum() - in_all.sum())


def placed(dataset: Dataset, records: Records) -> Dataset:
    """The dataset with each row's area and position, if `records` are a raster's cells."""
    if records.cells is None:
        return dataset
    from dimscan.data.geography import locate_cells

    grid, source = records.cells.grid, records.source
    rows, columns = np.nonzero(records.cells.valid)
    if grid.crs is None or not (grid.crs.is_geographic or grid.crs.is_projected):
        note = "The layers have no map coordinates, so all cells count alike."
        return replace(
            dataset.with_warnings(note),
            positions=np.stack([columns, rows], axis=1).astype(np.float64),
            position_unit="cells",
        )
    centres, areas = locate_cells(grid.crs, grid.transform, rows, columns)
    if not np.isfinite(areas).all():
        raise InputError(
            f"{source}: some valid cells lie off the globe in {grid.crs}. "
            "Check the layers' CRS, or mark those cells as nodata."
        )
    return replace(dataset, positions=centres, weights=areas)


def _physical_values(layer: Layer) -> FloatArray:
    """(height, width) with scale and offset applied, and NaN where there is no data."""
    with _opened(layer.location) as raster:
        stored = raster.read(layer.band, masked=True)
        index = layer.band - 1
        nodata, scale, offset = (
            raster.nodatavals[index],
            raster.scales[index],
            raster.offsets[index],
        )
    values: FloatArray = stored.astype(np.float64).filled(np.nan)
    if nodata is not None and 1e37 < abs(nodata) < np.inf:
        # The tag is often written with fewer digits than the cells: -3.4e38 for -3.4028235e38.
        values[np.isclose(values, nodata, rtol=1e-2)] = np.nan
    return values * float(scale) + float(offset)


def require_rasterio() -> ModuleType:
    try:
        return importlib.import_module("rasterio")
    except ImportError as error:
        raise InputError(
            "Reading GeoTIFFs needs the extra dimscan[geo]. Add it with: pip install rasterio"
        ) from error


@contextmanager
def _opened(location: str) -> Iterator["DatasetReader"]:
    rasterio = require_rasterio()
    try:
        with warnings.catch_warnings():
            # `placed` gives its own notice for a raster without coordinates.
            warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
            # Naming the driver keeps a mislabelled file (a VRT, say) from pointing elsewhere.
            with rasterio.open(location, driver="GTiff") as raster:
                yield raster
    except rasterio.errors.RasterioError as error:
        raise InputError(
            f"{location} cannot be read as a GeoTIFF: {error.__cause__ or error} "
            "It may be cut short or of another format; copy or export it again."
        ) from error


def _locations(path: Path) -> list[str]:
    if path.is_dir():
        found = [str(path / name) for name in _rasters_among(item.name for item in path.iterdir())]
    elif path.suffix.lower() in SUFFIXES:
        found = [str(path)]
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                members = _rasters_among(archive.namelist())
        except zipfile.BadZipFile as error:
            raise InputError(
                f"{path} is not a zip archive, or is cut short. Download or copy it again."
            ) from error
        found = [f"/vsizip/{{{path.resolve()}}}/{member}" for member in members]
    if not found:
        raise InputError(
            f"{path} holds no .tif or .tiff file. Name the folder or zip that holds the layers, "
            "or one .csv or .npy file."
        )
    return found


def _rasters_among(names: Iterable[str]) -> list[str]:
    def natural(name: str) -> list[str | int]:
        return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

    # Names that start with a dot are macOS's metadata twins of real files.
    visible = (name for name in names if not PurePosixPath(name).name.startswith("."))
    return sorted((name for name in visible if name.lower().endswith(SUFFIXES)), key=natural)
