"""NetCDF files on any platform: their groups, and values with NaN where CF says one is missing."""

import mmap
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xarray as xr
from scipy.io import netcdf_file

from dimscan.io.nodata import Packing, is_nodata
from dimscan.io.source import Source, no_choice, reading
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import VALID_RANGE
from dimscan.wording import share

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
    raise no_choice(f"{path} {cause}", "layer", filled)


@contextmanager
def created(path: Path) -> Iterator[Any]:
    """A NetCDF-4 file to fill. Its own name is in ASCII, as `atomically` makes it."""
    by_name = _needs_ascii(path)
    try:
        with chdir(path.parent) if by_name else nullcontext():
            file = netCDF4.Dataset(path.name if by_name else path.absolute(), "w")
        with file:
            yield file
    except RuntimeError as error:  # netCDF4's answer to a full disk
        raise OSError(str(error)) from error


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


class Values:
    """Reads one variable. `stored` is netCDF4's, if it is in a NetCDF file."""

    def __init__(self, variable: xr.Variable, stored: Any = None) -> None:
        self._variable, self._stored, self._in_range = variable, stored, False
        self._described = variable.encoding | variable.attrs
        self._limits = [key for key in _LIMITS if key in self._described]
        scale, offset = (_numbers(variable.encoding.get(k)) for k in ("scale_factor", "add_offset"))
        kind = np.dtype(variable.encoding.get("dtype", variable.dtype))
        self._packing = Packing(kind, *scale or [1], *offset)
        # Some archives give packed whole numbers a range in floats, which is then in their units.
        in_floats = any(np.asarray(self._described[key]).dtype.kind == "f" for key in self._limits)
        self._limits_are_unpacked = self._packing.scales and kind.kind in "iu" and in_floats

    def judge_range(self, name: str, sample: Iterable[Slab], source: Source) -> None:
        """Heed its valid range if that holds. Anomalies often keep that of what they came from."""
        is_enforced = VALID_RANGE in source.read_options.nodata
        self._in_range = bool(self._limits) and (is_enforced or source.read_options.guesses_missing)
        if is_enforced or not self._in_range:
            return
        values = np.concatenate([Values(self._variable).read(at, ()).ravel() for at in sample])
        invalid = values[self._are_invalid(values)]
        if not invalid.size:
            return
        part, limits = invalid.size / np.isfinite(values).sum(), " and ".join(self._limits)
        verdict = Message("and were taken as missing. To ignore that, pass {--nodata:none}.")
        if part > _MOST_INVALID and len(np.unique(invalid)) > _MOST_FLAGS:
            self._in_range = False
            verdict = Message(
                "too many to be errors. So that was ignored, as with {--nodata:none}. To take them "
                "as missing, pass {--nodata:valid_range}."
            )
        said = f'About {share(part)} of the values of "{name}" lie outside its {limits}, '
        source.warn(said + verdict)

    def read(self, where: Slab, nodata: Iterable[float]) -> FloatArray:
        """A part of it, as a new array."""
        stored, packing, kind = self._stored, self._packing, self._packing.stored
        if stored is not None and self._suits_netcdf4():
            stored.set_auto_maskandscale(True)  # xarray turns it off
            # It warns of a mark in another type: see below.
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                values = np.ma.filled(stored[where].astype(np.float64), np.nan)
        else:  # xarray has applied the marks and the scale, but no valid range or default fill
            values = self._variable[where].values.astype(np.float64)
            if self._in_range:
                values[self._are_invalid(values)] = np.nan
            if stored is not None and kind.itemsize > 1 and "_FillValue" not in self._described:
                default = netCDF4.default_fillvals[kind.str[1:]]
                values[is_nodata(packing.packed(values), float(default), kind)] = np.nan
        # Both miss a float64 mark in float32 cells, and an object may not have been decoded.
        for mark in (mark for key in _MARKS for mark in _numbers(self._described.get(key))):
            if kind.kind == "f" or stored is None:
                values[is_nodata(packing.packed(values), mark, kind)] = np.nan
        for mark in nodata:
            values[packing.is_nodata(values, mark)] = np.nan
        return np.asarray(values)

    def _are_invalid(self, values: FloatArray) -> BoolArray:
        both, low, high = (_numbers(self._described.get(key)) for key in _LIMITS)
        low, high = ([both[0]], [both[1]]) if len(both) == 2 else (low, high)
        least, most = max(low, default=-np.inf), min(high, default=np.inf)
        own = values if self._limits_are_unpacked else self._packing.packed(values)
        return np.asarray(((own < least) | (own > most)) & (least < most))

    def _suits_netcdf4(self) -> bool:
        """It heeds any valid range, and takes 255 for a fill in plain bytes, against the guide."""
        if self._limits:
            return self._in_range and not self._limits_are_unpacked
        return self._packing.stored.itemsize > 1 or any(key in self._described for key in _MARKS)


def _numbers(attribute: Any) -> list[float]:
    found = np.ravel(attribute)
    return [x for x in found.astype(float).tolist() if x == x] if found.dtype.kind in "iuf" else []
