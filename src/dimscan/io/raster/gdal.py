"""Opening a raster with GDAL, which is kept from the network whatever the file says.

Many of GDAL's formats can name other files, and a name can be an address. So the drivers of
services are never offered, the files that a VRT names must be local, and GDAL's own requests are
given a proxy that cannot be used.
"""

import functools
import importlib.util
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from defusedxml import ElementTree

from dimscan.errors import InputError
from dimscan.extras import require
from dimscan.io.formats import FORMATS
from dimscan.io.source import reading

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
    with warnings.catch_warnings():
        # A raster without coordinates gets a notice of dimscan's own.
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.io.DatasetReader(location, driver=drivers, sharing=False)


def is_raster(path: Path, start: bytes, could_be_table: bool) -> bool:
    """Of a file whose suffix does not say so, as ENVI's .dat does not. It begins with `start`."""
    if _ASCII_GRID.match(start) or (_has_header(path) and not (could_be_table and _is_text(path))):
        return True
    if could_be_table or start.startswith(_NO_RASTERS):
        return False
    if importlib.util.find_spec("rasterio") is None:
        return False
    try:
        with reading_raster(str(path)), open_raster(str(path)):
            return True
    except InputError:
        return False


def data_file(header: Path) -> Path:
    """ENVI and ESRI keep a raster's numbers beside its .hdr. Any other file holds its own."""
    if header.suffix.lower() != ".hdr":
        return header
    if (bare := header.with_suffix("")).is_file():
        return bare
    alike = [
        each for each in header.parent.iterdir() if each.stem == header.stem and each != header
    ]
    known = (*FORMATS["gdal"].all_suffixes, ".dat", ".raw", ".bin")
    found = [each for each in alike if each.suffix.lower() in known and not _is_vrt(each)]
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
        return (
            path.suffix.lower() != ".dat" or re.fullmatch(rb"[\t-~]*", file.read(4096)) is not None
        )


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
                if (
                    ":" in name[2:]
                    or name.startswith(("/vsi", "//", "\\\\"))
                    or not source.is_file()
                ):
                    raise _not_local(path, name)
                named.append(source)
                raw |= {source} if band.get("subClass") == "VRTRawRasterBand" else set()
    for source in named:
        if source not in raw and source.resolve() not in seen:
            seen.add(source.resolve())
            _require_local(source, seen)
            if not _is_vrt(source):
                with warnings.catch_warnings():
                    warnings.simplefilter("ignore")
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
