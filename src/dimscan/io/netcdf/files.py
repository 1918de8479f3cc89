"""Opening NetCDF files, with their groups, on any platform."""

import mmap
import sys
from collections.abc import Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import xarray as xr
from scipy.io import netcdf_file

from dimscan.errors import InputError
from dimscan.io.source import reading
from dimscan.wording import choices

DAMAGE = (ValueError, TypeError, LookupError, RuntimeError, OverflowError, MemoryError)
# Times stay as they are stored, so that any calendar is written back unchanged.
_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}


class Opened(NamedTuple):
    """One group of a file or store."""

    content: xr.Dataset
    stored: dict[str, Any]  # its variables as netCDF4 has them, if it is in a NetCDF file
    other_groups: list[str]  # those that have variables


def open_netcdf(path: Path, layer: str | None, resources: ExitStack) -> Opened:
    with reading(path, "NetCDF", *DAMAGE):
        file = resources.enter_context(path.open("rb"))
        if file.read(4) in (b"CDF\x01", b"CDF\x02"):
            netcdf_file(path).close()  # which refuses one that is cut short; netCDF4 reads zeros
        if _needs_ascii(path):
            memory = resources.enter_context(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
            root = netCDF4.Dataset("mapped.nc", memory=memory)
        else:
            root = netCDF4.Dataset(path.absolute())
        resources.enter_context(root)
        groups = dict(_groups(root))
        name = chosen_group([n for n, group in groups.items() if group.variables], layer, path)
        group = groups[name]
        content = _as_dataset(group)
        while group := group.parent:  # a group may use the coordinates of those above it
            above = _as_dataset(group).coords.items()
            content = content.assign_coords(
                {
                    key: each.variable
                    for key, each in above
                    if key not in content.variables and each.sizes.items() <= content.sizes.items()
                }
            )
    others = [each for each, group in groups.items() if group.variables and each != name]
    return Opened(content, groups[name].variables, others)


def chosen_group(filled: list[str], layer: str | None, path: Path) -> str:
    """By default the root, unless only others have variables."""
    asked = layer and f"/{layer.strip('/')}"
    if asked in filled:
        return str(asked)
    if ("/" in filled and len(filled) > 1 and not asked) or filled in ([], ["/"]):
        return "/"
    if len(filled) == 1 and not asked:
        return filled[0]
    cause = f'has no group "{layer}"' if asked else "keeps its variables in groups"
    raise InputError(f"{path} {cause}. Give --layer one of: {choices(filled)}.")


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A NetCDF-4 file to fill. Its own name is in ASCII, as `atomically` makes it."""
    if _needs_ascii(path):
        with chdir(path.parent):
            file = netCDF4.Dataset(path.name, "w")
    else:
        file = netCDF4.Dataset(path.absolute(), "w")
    with file:
        yield file


def _needs_ascii(path: Path) -> bool:
    """On Windows, the C library cannot open other paths: netcdf4-python's issues 941 and 1482."""
    return sys.platform == "win32" and not str(path.absolute()).isascii()


def _groups(group: Any) -> Iterator[tuple[str, Any]]:
    yield group.path, group
    for each in group.groups.values():
        yield from _groups(each)


def _as_dataset(group: Any) -> xr.Dataset:
    content = xr.open_dataset(xr.backends.NetCDF4DataStore(group), **_AS_STORED)
    for each in content.coords.values():
        each.variable.load()
    return content
