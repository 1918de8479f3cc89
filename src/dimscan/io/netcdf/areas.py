"""Which coordinates say where and when a NetCDF's cells are, and how much ground each covers."""

import re
from collections.abc import Collection

import numpy as np
import xarray as xr

from dimscan.io.netcdf.dimensions import AXES, MAP_DIMENSION, area_name
from dimscan.numerics.arrays import FloatArray

_STANDARD_NAMES = {"lon": "longitude", "lat": "latitude", "time": "time"}
_EVEN = 0.02  # float32 coordinates, and Gaussian latitudes, are spaced this evenly


def axis_among(content: xr.Dataset, dims: Collection[str], axis: str) -> str | None:
    """The coordinate along these dimensions that says it is "lon", "lat" or "time".

    Failing that, it is one that is named so: a curvilinear grid's "lat" may only count its lines.
    """
    name_pattern, unit_pattern = AXES[axis]
    declared, named = [], []
    for name, each in content.coords.items():
        if not each.ndim or {*each.dims} - {*dims}:
            continue
        if axis != "time" and each.dtype.kind not in "iuf":
            continue
        is_named = re.fullmatch(name_pattern, str(name).lower())
        if (
            re.fullmatch(unit_pattern, str(each.attrs.get("units", "")).lower())
            or each.attrs.get("standard_name") == _STANDARD_NAMES[axis]
            or each.dtype.kind == "M"
            or (is_named and (each.ndim > 1 or axis == "time"))
        ):
            declared.append(str(name))
        elif is_named:
            named.append(str(name))
    return next(iter([*declared, *named]), None)


def cell_areas(content: xr.Dataset, variable: str, dims: Collection[str]) -> xr.Variable | None:
    """In any unit, along some of these dimensions of the variable, if they are those of a map."""
    if (name := area_name(content[variable])) in content.variables:
        areas = content.variables[name].compute()
        if areas.ndim and {*areas.dims} <= {*dims} and (areas > 0).any():
            return _positive(areas)
    east, north = (axis_among(content, dims, axis) for axis in ("lon", "lat"))
    if north is None or np.nanmax(np.abs(content[north].values)) > 90.001:
        return None
    latitude = content.variables[north]
    if latitude.ndim == 2 and east and content[east].dims == latitude.dims:
        if min(latitude.shape) < 2:
            return None
        chords = _by_chords(*(np.radians(content[n].values, dtype=float) for n in (east, north)))
        return _positive(xr.Variable(latitude.dims, chords))
    # Stations have latitudes too, but along a dimension that is no axis of a map.
    is_axis = MAP_DIMENSION.fullmatch(str(latitude.dims[0])) or north in dims
    if latitude.ndim > 1 or not is_axis or (east and content[east].dims == latitude.dims):
        return None
    bands = np.maximum(np.cos(np.radians(latitude.values, dtype=float)), 1e-9)
    if (edges := _uneven_edges(content, north)) is not None:
        bands = np.abs(np.diff(np.sin(np.radians(edges.clip(-90, 90))), axis=1))[:, 0]
    areas = xr.Variable(latitude.dims, bands)
    if east and content[east].ndim == 1 and (edges := _uneven_edges(content, east)) is not None:
        areas = areas * xr.Variable(content[east].dims, np.abs(np.diff(edges, axis=1))[:, 0])
    return _positive(areas)


def _uneven_edges(content: xr.Dataset, name: str) -> FloatArray | None:
    """(cells, 2) in degrees: from its bounds, or else midway between cells."""
    centres = np.unwrap(content[name].values.astype(float), period=360)
    bounds = content.variables.get(
        str((content[name].encoding | content[name].attrs).get("bounds"))
    )
    if bounds is not None and bounds.shape == (len(centres), 2):
        edges = np.unwrap(bounds.values.astype(float), period=360, axis=1)
    elif len(centres) > 2 and abs(np.sign(steps := np.diff(centres)).sum()) == len(steps):
        halves = np.concatenate([steps[:1], steps, steps[-1:]]) / 2
        edges = np.column_stack([centres - halves[:-1], centres + halves[1:]])
    else:
        return None
    widths = np.abs(np.diff(edges, axis=1))
    return np.asarray(edges) if np.ptp(widths) > _EVEN * widths.max() else None


def _by_chords(east: FloatArray, north: FloatArray) -> FloatArray:
    """Chords in space, unlike differences of longitude, need no care at the date line or a pole."""
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
    down, across = np.gradient(points, axis=(1, 2))
    return np.asarray(np.linalg.norm(np.cross(down, across, axis=0), axis=0))


def _positive(areas: xr.Variable) -> xr.Variable | None:
    """A cell whose area is not known gets the usual one."""
    if not (known := np.isfinite(areas.values) & (areas.values > 0)).any():
        return None
    values = np.where(known, areas.values, np.median(areas.values[known])).astype(np.float64)
    return xr.Variable(areas.dims, values)
