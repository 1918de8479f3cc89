"""The bands of rasters that are given as files, folders and zips, and what each one holds."""

import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from defusedxml import ElementTree

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.formats import FORMATS
from dimscan.io.raster.gdal import TIFF_SUFFIXES, data_file, open_raster, reading_raster
from dimscan.io.raster.grid import Grid
from dimscan.io.source import CATEGORY, ORIGIN, reading
from dimscan.names import made_unique, natural
from dimscan.wording import listed

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

ALPHA, BAD_BAND = "alpha", "marked as a bad band"
ALL_PAGES = "all"
# A folder often holds its layers in two formats, so only the first kind that it has is read.
_KINDS = (TIFF_SUFFIXES, *((suffix,) for suffix in FORMATS["gdal"].all_suffixes))
_SUFFIXES = tuple(suffix for kind in _KINDS for suffix in kind)


@dataclass(frozen=True)
class Layer:
    """One band of one file."""

    name: str
    location: str  # for `open_raster`
    band: int
    grid: Grid
    origin: str | None  # the model that made it, if dimscan wrote it as codes
    block_height: int  # the lines that are stored together
    unit: str
    declared: str | None  # what it holds, if the file says that this is no measurement


class Listing(NamedTuple):
    layers: list[Layer]
    files: list[Path]  # with their headers, and any that a VRT names
    not_read: list[str]  # each with the way to read it
    has_pages: bool


def list_layers(paths: Sequence[Path], page: str | None = None) -> Listing:
    """Within a folder, 2 comes before 10. `page` chooses among those of a file that has several."""
    found, paged = Listing([], [], [], False), {}
    for location in (location for path in paths for location in _locations(path, found.not_read)):
        stem = Path(location).stem
        with reading_raster(location), open_raster(location) as raster:
            found.files.extend(path for path in map(Path, raster.files) if path.exists())
            if pages := raster.subdatasets:
                paged[Path(location).name] = len(pages)
            if raster.count and not (pages and page):
                _require_whole(raster, location)
                found.layers.extend(_layers(raster, location, stem))
                continue
        for number in _chosen_pages(location, pages, page):
            with reading_raster(location), open_raster(pages[number - 1]) as raster:
                found.layers.extend(_layers(raster, pages[number - 1], f"{stem}_page{number}"))
    if paged and page != ALL_PAGES:
        counts = listed([f"{name} has {count}" for name, count in paged.items()], 4)
        found.not_read.append(
            f"all pages but page {page or 1} ({counts}). Pass --layer {ALL_PAGES} to read each as "
            "a layer, or --layer 2 for the second"
        )
    return found._replace(has_pages=bool(paged))


def _chosen_pages(location: str, pages: Sequence[str], page: str | None) -> Sequence[int]:
    """By their numbers. One of HDF5's can be chosen by its name too."""
    if not pages:
        raise InputError(f"{location} has no band. Check that it is the right file.")
    names = [re.split("[:/]", name)[-1] for name in pages]
    found = [n for n, name in enumerate(names, 1) if page in (ALL_PAGES, str(n), name)]
    if not found:
        raise InputError(
            f"{location} holds {len(pages):,} rasters. Give --layer {ALL_PAGES}, or the number of "
            f"one: {listed([f'{n} ({name})' for n, name in enumerate(names, 1)])}."
        )
    return found


def _layers(raster: "DatasetReader", location: str, stem: str) -> Iterator[Layer]:
    if any("complex" in kind for kind in raster.dtypes):
        raise InputError(
            f"{location} holds complex numbers. Save their real and imaginary parts as bands."
        )
    limits.check_columns(raster.count, location)
    grid = Grid(raster.height, raster.width, raster.transform, raster.crs)
    origin, height = raster.tags().get(ORIGIN), raster.block_shapes[0][0]
    names = [text or f"{stem}_{band}" for band, text in enumerate(raster.descriptions, 1)]
    if raster.count == 1 and not origin:
        names = [stem]
    elif raster.driver != "GTiff":  # whose names stored runs rely on
        own = [raster.tags(band).get("wavelength") or name for band, name in enumerate(names, 1)]
        names = made_unique(own)
    for band, (name, unit, declared) in enumerate(
        zip(names, raster.units, _declared(raster), strict=True), 1
    ):
        yield Layer(name, location, band, grid, origin, height, unit or "", declared)


def _declared(raster: "DatasetReader") -> list[str | None]:
    found: list[str | None] = [None] * raster.count
    good = re.findall(r"[\d.e+]+", raster.tags(ns="ENVI").get("bbl", ""))
    for place in range(raster.count) if len(good) == raster.count else ():
        found[place] = None if float(good[place]) else BAD_BAND
    for place in _with_classes(raster):
        found[place] = CATEGORY
    for place, colour in enumerate(raster.colorinterp):
        found[place] = {"alpha": ALPHA, "palette": CATEGORY}.get(colour.name, found[place])
    return found


def _with_classes(raster: "DatasetReader") -> list[int]:
    """rasterio does not give the names of classes, but GDAL copies them into a VRT."""
    from rasterio import shutil
    from rasterio.io import MemoryFile

    if not any("int" in kind for kind in raster.dtypes):
        return []
    with MemoryFile(ext=".vrt") as copy:
        shutil.copy(raster, copy.name, driver="VRT")
        bands = ElementTree.fromstring(copy.read().decode(errors="replace"))
    return [
        place
        for place, band in enumerate(bands.findall("VRTRasterBand"))
        if band.find("CategoryNames") is not None
        or band.find("Metadata/MDI[@key='LAYER_TYPE'][.='thematic']") is not None
    ]


def _require_whole(raster: "DatasetReader", location: str) -> None:
    """GDAL reads zeros past the end of an ENVI file."""
    header = raster.tags(ns="ENVI")
    if raster.driver != "ENVI" or header.get("file_compression") == "1":
        return
    cells = math.prod(raster.shape) * raster.count
    due = int(header.get("header_offset", 0)) + cells * np.dtype(raster.dtypes[0]).itemsize
    if (size := _size(location)) < due:
        raise InputError(
            f"{location} has {size:,} bytes, and its header describes {due:,}. It is cut short, or "
            "the header is another file's: copy both again."
        )


def _size(location: str) -> int:
    if member := re.fullmatch(r"/vsizip/\{(.*)\}/(.*)", location):
        with zipfile.ZipFile(member[1]) as archive:
            return archive.getinfo(member[2]).file_size
    return Path(location).stat().st_size


def _locations(path: Path, not_read: list[str]) -> list[str]:
    if path.is_dir() and (path / "hdr.adf").is_file():  # ESRI's grid is a folder
        return [str(path)]
    if path.is_dir():
        with reading(path, "a folder"):
            names = [each.name for each in path.iterdir()]
            deeper = [f"{each.parent.name}/{each.name}" for each in path.glob("*/*")]
        chosen, others = _rasters_among(names)
        found = [str(data_file(path / name)) for name in chosen]
        others = [name for name in others if str(path / name) not in found]
        others += [name for kind in _rasters_among(deeper) for name in kind]
    elif path.suffix.lower() != ".zip":
        return [str(data_file(path))]
    else:
        with reading(path, "a zip", zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            names = archive.namelist()
            chosen, others = _rasters_among(n for n in names if not n.lower().endswith(".hdr"))
            limits.check_members(path, map(archive.getinfo, chosen), limits.STREAMED_BYTES)
        found = [f"/vsizip/{{{path.resolve()}}}/{member}" for member in chosen]
    if not found:
        raise InputError(
            f"{path} holds no .tif or other raster, and is no Zarr store, 10x folder or folder of "
            "Parquet files. Name the folder or zip that holds the layers, or name the file itself."
        )
    if others:
        not_read.append(f"other rasters in {path}: {listed(others, 4)}. Name them to read them")
    return found


def _rasters_among(names: Iterable[str]) -> tuple[list[str], list[str]]:
    """Those of the first kind, and the others."""
    # Names that start with a dot are macOS's metadata about other files.
    visible = (name for name in names if not PurePosixPath(name).name.startswith("."))
    rasters = sorted((name for name in visible if name.lower().endswith(_SUFFIXES)), key=natural)
    of_kinds = ([name for name in rasters if name.lower().endswith(kind)] for kind in _KINDS)
    first = next(filter(None, of_kinds), [])
    return first, [name for name in rasters if name not in first]
