"""The bands of GeoTIFFs that are given as files, folders and zips."""

import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import TYPE_CHECKING

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.formats import FORMATS
from dimscan.io.raster.grid import Grid
from dimscan.io.names import natural
from dimscan.io.source import ORIGIN, reading
from dimscan.util.extras import require

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

SUFFIXES = FORMATS["geotiff"].all_suffixes


@dataclass(frozen=True)
class Layer:
    """One band of one file."""

    name: str
    location: str  # a path, or GDAL's address of a member of a zip
    band: int
    grid: Grid
    origin: str | None  # the model that made it, if dimscan wrote it as codes
    block_height: int  # the lines that are stored together
    unit: str


def list_layers(paths: Sequence[Path]) -> list[Layer]:
    """Within a folder, 2 comes before 10."""
    layers = []
    for location in (location for path in paths for location in _locations(path)):
        stem = Path(location).stem
        with reading_geotiff(location), open_geotiff(location) as raster:
            if "complex" in raster.dtypes[0]:
                raise InputError(f"{location} holds complex numbers. Save their size or real part.")
            grid = Grid(raster.height, raster.width, raster.transform, raster.crs)
            origin, height = raster.tags().get(ORIGIN), raster.block_shapes[0][0]
            for band, description in zip(raster.indexes, raster.descriptions, strict=True):
                alone = raster.count == 1 and not origin
                name = stem if alone else description or f"{stem}_{band}"
                unit = raster.units[band - 1] or ""
                layers.append(Layer(name, location, band, grid, origin, height, unit))
    return layers


def require_rasterio() -> ModuleType:
    return require("rasterio", "geo", "Reading GeoTIFFs")


def open_geotiff(location: str) -> "DatasetReader":
    rasterio = require_rasterio()
    with warnings.catch_warnings():
        # A raster without coordinates gets a notice of dimscan's own.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        # Naming the driver keeps a mislabelled file (a VRT, say) from pointing elsewhere.
        return rasterio.open(location, driver="GTiff")


@contextmanager
def reading_geotiff(location: str) -> Iterator[None]:
    errors = require_rasterio().errors
    with reading(location, "a GeoTIFF", errors.RasterioError, errors.CRSError, UnicodeError):
        yield


def _locations(path: Path) -> list[str]:
    if path.is_dir():
        with reading(path, "a folder"):
            found = [str(path / name) for name in _rasters_among(p.name for p in path.iterdir())]
    elif path.suffix.lower() in SUFFIXES:
        found = [str(path)]
    else:
        with reading(path, "a zip", zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            members = _rasters_among(archive.namelist())
            limits.check_members(path, map(archive.getinfo, members), limits.STREAMED_BYTES)
        found = [f"/vsizip/{{{path.resolve()}}}/{member}" for member in members]
    if not found:
        raise InputError(
            f"{path} holds no .tif or .tiff file. Name the folder or zip that holds the layers. "
            "For any other format, name the file itself."
        )
    return found


def _rasters_among(names: Iterable[str]) -> list[str]:
    # Names that start with a dot are macOS's metadata about other files.
    visible = (name for name in names if not PurePosixPath(name).name.startswith("."))
    return sorted((name for name in visible if name.lower().endswith(SUFFIXES)), key=natural)
