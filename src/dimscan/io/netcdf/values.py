"""A variable's values, with NaN wherever the CF conventions say that one is missing."""

import warnings
from collections.abc import Callable, Iterable
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from dimscan.io.nodata import Packing, is_nodata
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import VALID_RANGE, ReadOptions
from dimscan.wording import share

_LIMITS = ("valid_range", "valid_min", "valid_max")
_MARKS = ("_FillValue", "missing_value")
# Flags and failed readings are rare, or have few values. More than this are the measurements.
_MOST_INVALID, _MOST_FLAGS = 0.02, 16

Slab = tuple[slice, ...]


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
