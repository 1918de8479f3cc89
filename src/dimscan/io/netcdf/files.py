"""NetCDF files on any platform: their groups, and values with NaN where CF says one is missing."""

import mmap
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xarray as xr
from scipy.io import netcdf_file

from dimscan.errors import InputError
from dimscan.io.nodata import Packing, is_nodata
from dimscan.io.source import reading
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import VALID_RANGE, ReadOptions
from dimscan.wording import choices, share

DAMAGE = (ValueError, TypeError, LookupError, RuntimeError, OverflowError, MemoryError)
# Times stay as they are stored, so that any calendar is written back unchanged.
_AS_STORED: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}

_LIMITS = ("valid_range", "valid_min", "valid_max")
_MARKS = ("_FillValue", "missing_value")
# Flags and failed readings are rare, or have few values. More than this are the measurements.
_MOST_INVALID, _MOST_FLAGS = 0.02, 16

Slab = tuple[slice, ...]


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


def has_valid_range(
    name: str,
    variable: xr.Variable,
    sample: Iterable[Slab],
    read_options: ReadOptions,
    warn: Callable[[str], None],
) -> bool:
    """Whether it has one that holds. Anomalies often keep the range of what they came from."""
    attributes = " and ".join(key for key in _LIMITS if key in variable.encoding | variable.attrs)
    if not attributes or VALID_RANGE in read_options.nodata:
        return bool(attributes)
    if not read_options.guesses_missing:
        return False
    values = np.concatenate([values_of(variable, None, at, (), False).ravel() for at in sample])
    invalid = values[_are_invalid(variable, values)]
    if not invalid.size:
        return True
    part = invalid.size / np.isfinite(values).sum()
    said = f'About {share(part)} of the values of "{name}" lie outside its {attributes}'
    if is_stale := part > _MOST_INVALID and len(np.unique(invalid)) > _MOST_FLAGS:
        warn(
            f"{said}, too many to be errors. So that was ignored, as with --nodata none. To take "
            f"them as missing, pass --nodata {VALID_RANGE}."
        )
    else:
        warn(f"{said}, and were taken as missing. To ignore that, pass --nodata none.")
    return not is_stale


def values_of(
    variable: xr.Variable, stored: Any, where: Slab, nodata: Iterable[float], in_range: bool
) -> FloatArray:
    """A part of it, as a new array. `stored` is netCDF4's variable, if it is in a NetCDF file."""
    described, packing = variable.encoding | variable.attrs, _packing(variable)
    ignores_range = not in_range and bool({*_LIMITS} & {*described})
    if stored is not None and _suits_netcdf4(described, packing) and not ignores_range:
        stored.set_auto_maskandscale(True)  # xarray turns it off
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", UserWarning)  # of a mark in another type: see below
            values = np.ma.filled(stored[where].astype(np.float64), np.nan)
    else:  # xarray has applied the marks and the scale, but not the valid range or a default fill
        values = variable[where].values.astype(np.float64)
        if in_range:
            values[_are_invalid(variable, values)] = np.nan
        if stored is not None and packing.stored.itemsize > 1 and "_FillValue" not in described:
            default = netCDF4.default_fillvals[packing.stored.str[1:]]
            values[is_nodata(packing.packed(values), float(default), packing.stored)] = np.nan
    # Both miss a float64 mark in float32 cells, and an object may not have been decoded.
    for mark in (mark for key in _MARKS for mark in _numbers(described.get(key))):
        if packing.stored.kind == "f" or stored is None:
            values[is_nodata(packing.packed(values), mark, packing.stored)] = np.nan
    for mark in nodata:
        values[packing.is_nodata(values, mark)] = np.nan
    return np.asarray(values)


def _are_invalid(variable: xr.Variable, values: FloatArray) -> BoolArray:
    described, packing = variable.encoding | variable.attrs, _packing(variable)
    low, high = _valid_range(described)
    own = values if _limits_are_unpacked(described, packing) else packing.packed(values)
    return np.asarray((own < low) | (own > high))


def _packing(variable: xr.Variable) -> Packing:
    scale, offset = (_numbers(variable.encoding.get(k)) for k in ("scale_factor", "add_offset"))
    return Packing(np.dtype(variable.encoding.get("dtype", variable.dtype)), *scale or [1], *offset)


def _suits_netcdf4(described: dict[Any, Any], packing: Packing) -> bool:
    """It would take 255 for a fill in plain bytes, against the NetCDF guide."""
    plain_bytes = packing.stored.itemsize == 1 and not {*_MARKS, *_LIMITS} & {*described}
    return not plain_bytes and not _limits_are_unpacked(described, packing)


def _limits_are_unpacked(described: dict[Any, Any], packing: Packing) -> bool:
    """Some archives give packed whole numbers a range in floats, which is then in their units."""
    kinds = {np.asarray(described[key]).dtype.kind for key in _LIMITS if key in described}
    return packing.scales and packing.stored.kind in "iu" and "f" in kinds


def _valid_range(described: dict[Any, Any]) -> tuple[float, float]:
    both, low, high = (_numbers(described.get(key)) for key in _LIMITS)
    low, high = ([both[0]], [both[1]]) if len(both) == 2 else (low, high)
    least, most = max(low, default=-np.inf), min(high, default=np.inf)
    return (least, most) if least < most else (-np.inf, np.inf)


def _numbers(attribute: Any) -> list[float]:
    found = np.ravel(attribute)
    return [x for x in found.astype(float).tolist() if x == x] if found.dtype.kind in "iuf" else []
