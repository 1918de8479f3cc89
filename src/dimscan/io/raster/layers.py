"""The bands of rasters that are given as files, folders and zips, and what each one holds.

GDAL opens them, and is kept from the network whatever a file says. Many of its formats can name
other files, and a name can be an address. So the drivers of services are never offered, the files
that a VRT names must be local, and GDAL's own requests are given a proxy that cannot be used.
"""

import functools
import math
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from defusedxml import ElementTree

from dimscan.errors import InputError, require
from dimscan.io import limits
from dimscan.io.formats import FORMATS
from dimscan.io.geography import Grid
from dimscan.io.source import CATEGORY, ORIGIN, reading
from dimscan.messages import Message
from dimscan.names import made_unique, natural
from dimscan.wording import listed

if TYPE_CHECKING:
    from rasterio.io import DatasetReader

TIFF_SUFFIXES = FORMATS["geotiff"].all_suffixes
# Services, and indexes of other data sets. XYZ would take a table for a raster.
_NOT_OFFERED = {
    *("DAAS", "EEDA", "EEDAI", "HTTP", "NGW", "OGCAPI", "PLMOSAIC", "PLSCENES", "PostGISRaster"),
    *("WCS", "WMS", "WMTS", "DERIVED", "GTI", "KMLSUPEROVERLAY", "MEM", "MRF", "STACIT", "STACTA"),
    *("VRT", "XYZ"),
}
_SETTINGS = {
    "GDAL_ONE_BIG_READ": "NO",  # which would give zeros past the end of a raw file
    "CPL_VSIL_CURL_ALLOWED_FILENAME": "none",
    "GDAL_HTTP_PROXY": "offline://none",  # curl refuses the scheme before it looks up any host
    "GDAL_HTTPS_PROXY": "offline://none",
    "GDAL_VRT_ENABLE_PYTHON": "NO",
}
_NAMES_A_FILE = re.compile(r"(?i)source(filename|dataset)|dempath|[xy]_dataset")
_ASCII_GRID = re.compile(rb"(?i)\s*ncols\s+\d+\s+nrows\s+\d+")
_NO_RASTERS = (b"CDF", b"PK", b"%PDF")  # GDAL would read these, but not as dimscan does
_HEADER_SUFFIXES = (".hdr", ".HDR")

ALPHA, BAD_BAND = "alpha", "marked as a bad band"
ALL_PAGES = "all"
# A folder often holds its layers in two formats, so only the first kind that it has is read.
_KINDS = (TIFF_SUFFIXES, *((suffix,) for suffix in FORMATS["gdal"].all_suffixes))
_SUFFIXES = tuple(suffix for kind in _KINDS for suffix in kind)


def require_rasterio() -> ModuleType:
    return require("rasterio", "geo", "Reading rasters")


@contextmanager
def reading_raster(location: str) -> Iterator[None]:
    """All opening and reading is done within this. GDAL's settings are as they were after it."""
    rasterio = require_rasterio()
    kind = "a GeoTIFF" if location.lower().endswith(TIFF_SUFFIXES) else "a raster"
    damage = rasterio.errors.RasterioError, rasterio.errors.CRSError, rasterio._err.CPLE_BaseError
    with reading(location, kind, *damage, ValueError, SyntaxError), rasterio.Env(**_SETTINGS):
        yield


def open_raster(location: str) -> "DatasetReader":
    """A path; or GDAL's name for a member of a zip, or for a page of a file."""
    rasterio, drivers = require_rasterio(), _drivers()
    if location.lower().endswith(TIFF_SUFFIXES):
        drivers = ["GTiff"]
    elif _is_vrt(Path(location)):
        drivers = ["VRT"]
    _require_local(Path(location), set())
    # A raster without coordinates gets a notice of dimscan's own.
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.io.DatasetReader(location, driver=drivers, sharing=False)


def is_raster(path: Path, start: bytes, could_be_table: bool) -> bool:
    """Of a file whose suffix does not say so, as ENVI's .dat does not. It begins with `start`."""
    if _ASCII_GRID.match(start) or (_has_header(path) and not (could_be_table and _is_text(path))):
        return True
    if could_be_table or start.startswith(_NO_RASTERS):
        return False
    with suppress(InputError), reading_raster(str(path)), open_raster(str(path)):
        return True
    return False  # or rasterio is not installed


def data_file(header: Path) -> Path:
    """ENVI and ESRI keep a raster's numbers beside its .hdr. Any other file holds its own."""
    if header.suffix.lower() != ".hdr":
        return header
    if (bare := header.with_suffix("")).is_file():
        return bare
    alike = (each for each in header.parent.iterdir() if each.stem == header.stem)
    known = (*FORMATS["gdal"].all_suffixes, ".dat", ".raw", ".bin", ".sli")
    found = [x for x in alike if x != header and x.suffix.lower() in known and not _is_vrt(x)]
    if len(found) != 1:
        cause = "may describe several files" if found else "has no file of numbers beside it"
        raise InputError(
            f"{header} is a header, and {cause}. Name that file, such as {header.stem}.img, and "
            "keep the two in one folder."
        )
    return found[0]


def _has_header(path: Path) -> bool:
    names = (name for end in _HEADER_SUFFIXES for name in (path.stem + end, path.name + end))
    return any(path.with_name(name).is_file() for name in names)


def _is_text(path: Path) -> bool:
    """A table that was exported from a raster may well have its name."""
    with path.open("rb") as file:
        return path.suffix.lower() != ".dat" or bool(re.fullmatch(rb"[\t-~]*", file.read(4096)))


def _is_vrt(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return b"<VRTDataset" in file.read(1024)  # as GDAL tells


def _require_local(path: Path, seen: set[Path]) -> None:
    """Every file that this one makes GDAL open is on the disk, and is no service."""
    named = [Path(f"{path}{ending}") for ending in (".msk", ".ovr")]
    named, raw = [each for each in named if each.is_file()], set()
    for band in ElementTree.parse(path).iter() if _is_vrt(path) else ():
        if any(map(_NAMES_A_FILE.fullmatch, band.attrib)):
            raise _not_local(path, "a file in an attribute")
        for element in band:
            if _NAMES_A_FILE.fullmatch(element.get("key", element.tag).rpartition("}")[2]):
                relative = {k.lower(): v for k, v in element.attrib.items()}.get("relativetovrt")
                name = (element.text or "").strip()
                source = path.parent / name if relative == "1" else Path(name)
                is_remote = ":" in name[2:] or name.startswith(("/vsi", "//", "\\\\"))
                if is_remote or not source.is_file():
                    raise _not_local(path, name)
                named.append(source)
                raw |= {source} if band.get("subClass") == "VRTRawRasterBand" else set()
    for source in named:
        if source not in raw and source.resolve() not in seen:
            seen.add(source.resolve())
            _require_local(source, seen)
            if not _is_vrt(source):
                with warnings.catch_warnings(action="ignore"):
                    require_rasterio().io.DatasetReader(str(source), driver=_drivers()).close()


def _not_local(path: Path, name: str) -> InputError:
    return InputError(
        f'{path} refers to "{name[:200]}", which is no file on this machine. dimscan opens no '
        "network address: put the file where it is looked for, or convert the VRT to a GeoTIFF "
        "with gdal_translate."
    )


@functools.cache
def _drivers() -> list[str]:
    with require_rasterio().Env() as env:
        return [name for name in env.drivers() if name not in _NOT_OFFERED]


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
        fix = Message("Pass {--layer:all} to read each as a layer, or {--layer:2} for the second")
        found.not_read.append(f"all pages but page {page or 1} ({counts}). " + fix)
    return found._replace(has_pages=bool(paged))


def _chosen_pages(location: str, pages: Sequence[str], page: str | None) -> Sequence[int]:
    """By their numbers. One of HDF5's can be chosen by its name too."""
    if not pages:
        raise InputError(f"{location} has no band. Check that it is the right file.")
    names = [re.split("[:/]", name)[-1] for name in pages]
    found = [n for n, name in enumerate(names, 1) if page in (ALL_PAGES, str(n), name)]
    if not found:
        offer = listed([f"{n} ({name})" for n, name in enumerate(names, 1)])
        fix = Message("Give {--layer:all}, or the number of one: {offer}.", offer=offer)
        raise InputError(f"{location} holds {len(pages):,} rasters. ", fix)
    return found


def _layers(raster: "DatasetReader", location: str, stem: str) -> Iterator[Layer]:
    if any("complex" in kind for kind in raster.dtypes):
        raise InputError(
            f"{location} holds complex numbers. Save their real and imaginary parts as bands."
        )
    limits.check_columns(raster.count, location)
    grid = Grid.of(raster)
    origin, height = raster.tags().get(ORIGIN), raster.block_shapes[0][0]
    names = [text or f"{stem}_{band}" for band, text in enumerate(raster.descriptions, 1)]
    if raster.count == 1 and not origin:
        names = [stem]
    elif raster.driver != "GTiff":  # whose names stored runs rely on
        own = [raster.tags(band).get("wavelength") or name for band, name in enumerate(names, 1)]
        names = made_unique(own)
    bands = zip(raster.indexes, names, raster.units, _declared(raster), strict=True)
    for band, name, unit, declared in bands:
        yield Layer(name, location, band, grid, origin, height, unit or "", declared)


def _declared(raster: "DatasetReader") -> list[str | None]:
    found: list[str | None] = [None] * raster.count
    good = re.findall(r"[^\s,{}]+", _envi_header(raster).get("bbl", ""))
    for place in range(raster.count) if len(good) == raster.count else ():
        found[place] = None if float(good[place]) else BAD_BAND
    for place in _with_classes(raster):
        found[place] = CATEGORY
    for place, colour in enumerate(raster.colorinterp):
        found[place] = {"alpha": ALPHA, "palette": CATEGORY}.get(colour.name, found[place])
    return found


def _envi_header(raster: "DatasetReader") -> dict[str, str]:
    """ENVI heeds no case in its keys."""
    return {key.lower(): value for key, value in raster.tags(ns="ENVI").items()}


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
    header = _envi_header(raster)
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
