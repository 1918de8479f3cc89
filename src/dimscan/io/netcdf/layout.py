"""What a NetCDF's variables and dimensions are: rows, features, or where and when cells lie.

A run keeps the layout of the features, so as to write them back.
"""

import itertools
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr

from dimscan.errors import InputError
from dimscan.io.encoding import as_text
from dimscan.io.geography import on_sphere, spanned_areas
from dimscan.io.source import CATEGORY, Axis
from dimscan.messages import Message, Option, joined
from dimscan.names import EXCLUDED, NOT_SELECTED, Numbered, matches
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions
from dimscan.wording import choices, listed, quoted_list

VARIABLE = "variable"  # the dimension along which an array has its codes or patterns
AXES = {  # by name, and by the CF conventions' units
    "lon": (r"lon|longitude|nav_lon|xlong", r"degrees?_?e(ast)?"),
    "lat": (r"lat|latitude|nav_lat|xlat", r"degrees?_?n(orth)?"),
    "time": (r"time|t|date|year|valid_time", r".* since .*"),
}
MAP_DIMENSION = re.compile(r"(?i)x|y|r?lon|r?lat|longitude|latitude|easting|northing")
_EASTWARD = re.compile(r"(?i)x|r?lon|longitude|easting")
_BOUNDS_NAME = re.compile(r"(.*_)?(bnds|bounds)(_.*)?")
_REFERENCES = ("bounds", "climatology", "grid_mapping")
ANCILLARY, CELL_MEASURE = "about another variable", "size of a cell"

_STANDARD_NAMES = {"lon": "longitude", "lat": "latitude", "time": "time"}
_EVEN = 0.02  # float32 coordinates, and Gaussian latitudes, are spaced this evenly

# These describe the stored numbers, and would be untrue of rebuilt ones.
_OF_STORAGE = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_OF_VALUES = {"valid_range", "valid_min", "valid_max", "actual_range", "coordinates"}


def with_coordinates_marked(content: xr.Dataset) -> xr.Dataset:
    """Bounds, projections and positions are often stored as if they were data."""
    stacked = [
        dim for dim, index in content.indexes.items() if index.nlevels > 1 and dim in content.dims
    ]
    content = content.reset_index(stacked) if stacked else content
    referred = {
        str(properties.get(key))
        for variable in content.variables.values()
        for properties in (variable.attrs, variable.encoding)
        for key in _REFERENCES
    }
    positions = f"{AXES['lon'][0]}|{AXES['lat'][0]}"
    return content.set_coords(
        name
        for name in content.data_vars
        if name in referred
        or _BOUNDS_NAME.fullmatch(str(name))
        or re.fullmatch(positions, str(name).lower())
    )


def declared_kinds(content: xr.Dataset) -> dict[str, str]:
    """The variables that are flags, uncertainties, classes or the sizes of cells."""
    kinds = {}
    for name, each in content.data_vars.items():
        if {"flag_values", "flag_masks"} & {*each.attrs}:
            kinds[str(name)] = CATEGORY
        elif each.attrs.get("standard_name") == "cell_area":
            kinds[str(name)] = CELL_MEASURE
    for name, each in content.data_vars.items():
        for key, kind in (("ancillary_variables", ANCILLARY), ("cell_measures", CELL_MEASURE)):
            if kinds.get(str(name)) != ANCILLARY:  # two may name one another
                kinds |= {other: kind for other in _attribute(each, key).split() if other != name}
    return {name: kind for name, kind in kinds.items() if name in content.data_vars}


def _attribute(variable: xr.DataArray, key: str) -> str:
    return str(variable.attrs.get(key, variable.encoding.get(key, "")))


def with_text_decoded(content: xr.Dataset, label: str, warn: Callable[[str], None]) -> xr.Dataset:
    """Coordinates such as stations' names may be bytes. Those in ASCII need no decoding."""
    decoded = {
        name: (each.dims, as_text(each.values, f'"{name}" in {label}', warn), each.attrs)
        for name, each in content.coords.items()
        if each.dtype.kind == "S" and not each.values.tobytes().isascii()
    }
    return content.assign_coords(decoded)


def candidate_variables(
    content: xr.Dataset, read_options: ReadOptions, label: str, groups: Sequence[str]
) -> tuple[list[str], dict[str, str]]:
    """The variables that may hold features, and the reason for each that may not."""
    names = [str(name) for name in content.data_vars]
    asked = (*read_options.columns, *read_options.target, *read_options.roles.values())
    asked += tuple(name for word in read_options.given for name in matches(word, names))
    narrowed = read_options.columns and set(read_options.columns) <= set(names)
    unusable = {}
    for name in names:
        if name in read_options.exclude:
            unusable[name] = EXCLUDED
        elif narrowed and name not in asked:
            unusable[name] = NOT_SELECTED
        elif content[name].dtype.kind not in "biuf":
            unusable[name] = "not numbers"
        elif content[name].size <= 1:
            unusable[name] = "at most one value"
    if not (variables := [name for name in names if name not in unusable]):
        found = listed([f"{name} ({reason})" for name, reason in unusable.items()]) or "no variable"
        offer = Message("Give {--layer} one of its groups: {names}.", names=choices(groups))
        fix = offer if groups else "Check the file."
        raise InputError(f"{label} has no variable of measurements; it has {found}. ", fix)
    return variables, unusable


def row_dims(
    content: xr.Dataset, variables: list[str], asked: Sequence[str], label: str
) -> tuple[str, ...]:
    declared = declared_kinds(content)
    measured = [name for name in variables if name not in declared] or variables
    layouts = Counter(tuple(map(str, content[name].dims)) for name in measured)
    main = max(layouts, key=lambda dims: (len(dims), layouts[dims]))
    long = [dim for dim in main if content.sizes[dim] > 1]
    if not asked and len(layouts) == 1 and (len(long) == 1 or is_map(long)):
        return main
    for dims in (main, *layouts):
        if asked and set(asked) <= set(dims):
            return tuple(dim for dim in dims if dim in asked)

    plane = [dim for dim in long if MAP_DIMENSION.fullmatch(dim)]
    offers = [[dim] for dim in long if dim not in plane] + ([plane] if plane else [])
    offers += [long] if layouts[main] > 1 and long not in offers else []
    described = row_offers((own, math.prod(content.sizes[dim] for dim in own)) for own in offers)
    cause = f"no variable has the dimensions {listed(asked)}" if asked else "the rows are not clear"
    sizes = " × ".join(f"{dim} {content.sizes[dim]:,}" for dim in main)
    raise InputError(
        f"{label}: {cause}. It holds {sizes}. Say which dimensions are rows: ", described
    )


def row_offers(offers: Iterable[tuple[list[Any], int]]) -> Message:
    """The end of a sentence that offers each of these sets of dimensions, with its rows."""
    options = (
        Message.of(Option("sample_dims", dims, quoted_list(map(str, dims))), f" ({rows:,} rows)")
        for dims, rows in offers
    )
    return joined(" or ", options) + "."


def is_map(dims: Sequence[Hashable]) -> bool:
    return len(dims) == 2 and all(MAP_DIMENSION.fullmatch(str(dim)) for dim in dims)


def map_dims(dims: Iterable[Hashable]) -> list[str]:
    """The northward and the eastward one, if just two of these are a map's."""
    flat = list(filter(MAP_DIMENSION.fullmatch, map(str, dims)))
    return sorted(flat, key=lambda dim: bool(_EASTWARD.fullmatch(dim))) if len(flat) == 2 else []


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
    named = re.search(r"area:\s*(\S+)", _attribute(content[variable], "cell_measures"))
    if named and named[1] in content.variables:  # as in "area: areacella"
        areas = content.variables[named[1]].compute()
        if areas.ndim and {*areas.dims} <= {*dims} and (areas > 0).any():
            return _positive(areas)
    east, north = (axis_among(content, dims, axis) for axis in ("lon", "lat"))
    if north is None or np.nanmax(np.abs(content[north].values)) > 90.001:
        return None
    latitude = content.variables[north]
    if latitude.ndim == 2 and east and content[east].dims == latitude.dims:
        if min(latitude.shape) < 2:
            return None
        points = on_sphere(*(np.radians(content[n].values, dtype=float) for n in (east, north)))
        chords = np.gradient(points, axis=(1, 2))
        return _positive(xr.Variable(latitude.dims, spanned_areas(*chords)))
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
    bounds = content.variables.get(_attribute(content[name], "bounds"))
    if bounds is not None and bounds.shape == (len(centres), 2):
        edges = np.unwrap(bounds.values.astype(float), period=360, axis=1)
    elif len(centres) > 2 and abs(np.sign(steps := np.diff(centres)).sum()) == len(steps):
        halves = np.concatenate([steps[:1], steps, steps[-1:]]) / 2
        edges = np.column_stack([centres - halves[:-1], centres + halves[1:]])
    else:
        return None
    widths = np.abs(np.diff(edges, axis=1))
    return np.asarray(edges) if np.ptp(widths) > _EVEN * widths.max() else None


def _positive(areas: xr.Variable) -> xr.Variable | None:
    """A cell whose area is not known gets the usual one."""
    if not (known := np.isfinite(areas.values) & (areas.values > 0)).any():
        return None
    values = np.where(known, areas.values, np.median(areas.values[known])).astype(np.float64)
    return xr.Variable(areas.dims, values)


@dataclass(frozen=True)
class CubeLayout:
    """It holds nothing of the rows but the names of their dimensions."""

    sample_dims: Sequence[str]
    variables: Mapping[str, Mapping[str, Any]]  # name -> its dims and attrs
    sizes: Mapping[str, int]  # of the features' dimensions
    coordinates: xr.Dataset  # theirs, with bounds
    of_array: bool = False  # whose features are numbered, and which comes back as an array

    @classmethod
    def of(cls, content: xr.Dataset, names: list[str], rows: Sequence[str], of_array: bool) -> Self:
        variables = {
            name: {
                "dims": list(map(str, content[name].dims)),
                "attrs": plain_attrs(content[name].attrs),
            }
            for name in names
        }
        dims = {dim for each in variables.values() for dim in each["dims"]} - set(rows)
        coordinates = coordinates_along(content, dims, names)
        stored = {
            name: _as_stored(variable, str(name))
            for name, variable in coordinates.variables.items()
            if variable.ndim or "grid_mapping_name" in variable.attrs
        }
        sizes = {dim: content.sizes[dim] for dim in sorted(dims)}
        return cls(rows, variables, sizes, xr.Dataset(coords=stored), of_array)

    @classmethod
    def from_text(cls, text: str) -> Self:
        content = json.loads(text)
        stored = {
            name: (each["dims"], np.array(each["values"], each["dtype"]), each["attrs"])
            for name, each in content["coordinates"].items()
        }
        return cls(**content | {"coordinates": xr.Dataset(coords=stored)})

    def suits(self, dims: Collection[Hashable]) -> bool:
        """Whether these are its own, but for any of the rows', as one step of a series has."""
        return self.sizes.keys() <= {*dims} <= {*self.sizes, *self.sample_dims}

    def to_text(self) -> str:
        stored = {
            name: {
                "dims": each.dims,
                "values": each.values.tolist(),
                "dtype": each.dtype.str,
                "attrs": plain_attrs(each.attrs),
            }
            for name, each in self.coordinates.variables.items()
        }
        fields = {key: value for key, value in vars(self).items() if value is not False}
        return json.dumps(fields | {"coordinates": stored})

    def feature_dims(self, variable: str) -> list[str]:
        return [dim for dim in self.variables[variable]["dims"] if dim not in self.sample_dims]

    def places(self, names: Sequence[str]) -> dict[str, IntArray]:
        """For each variable that has some of these: each cell's position among them, or -1."""
        position, found = {name: at for at, name in enumerate(names)}, {}
        cells = (position.get(name, -1) for name in feature_names(self))
        for name in self.variables:
            shape = [self.sizes[dim] for dim in self.feature_dims(name)]
            found[name] = np.fromiter(cells, np.int64, math.prod(shape)).reshape(shape)
        return {name: each for name, each in found.items() if (each >= 0).any()}


def even_axis(dim: str, known: xr.Variable | None) -> Axis | None:
    """A map's axis in this coordinate, if it is evenly spaced to within half a cell."""
    if known is None or known.dtype.kind not in "iuf" or known.size < 2:
        return None
    even, step = np.linspace(known.values[0], known.values[-1], known.size, retstep=True)
    if not np.abs(known.values - even).max() < abs(step) / 2:
        return None
    unit = f" ({known.attrs['units']})" if "units" in known.attrs else ""
    return Axis(f"{dim}{unit}", float(even[0] - step / 2), float(step))


def feature_names(layout: CubeLayout) -> list[str]:
    """Such as "sst[lat=-22.5 lon=117.5]". A name does not depend on the order of dimensions."""
    if layout.of_array:
        return Numbered.of(math.prod(layout.sizes.values()))
    labels = {dim: _labels(layout, dim) for dim in layout.sizes}
    names = []
    for variable in layout.variables:
        dims = layout.feature_dims(variable)
        for place in itertools.product(*(labels[dim] for dim in dims)):
            names.append(f"{variable}[{' '.join(sorted(place))}]" if dims else variable)
    return names


def coordinates_along(
    content: xr.Dataset, dims: Collection[str], variables: list[str]
) -> xr.Dataset:
    """The coordinates that vary along none of the variables' dimensions but `dims`."""
    others = {dim for name in variables for dim in content[name].dims} - set(dims)
    kept = {
        name: each.variable
        for name, each in content.coords.items()
        if not others & set(each.dims) and (not each.ndim or set(dims) & set(each.dims))
    }
    return xr.Dataset(coords=kept)


def dated(variable: xr.Variable) -> xr.Variable:
    """With dates in place of "days since", where the calendar allows."""
    if " since " not in str(variable.attrs.get("units")):
        return variable
    # xarray warns of years that NumPy cannot hold.
    quiet = warnings.catch_warnings(action="ignore", category=xr.SerializationWarning)
    with quiet, suppress(ValueError, OverflowError, ImportError):
        return xr.coders.CFDatetimeCoder().decode(variable.to_base_variable()).compute()
    return variable


def _labels(layout: CubeLayout, dim: str) -> list[str]:
    """The shortest that tell the places apart. Times are dates, since files differ in epoch."""
    size, known = layout.sizes[dim], layout.coordinates.variables
    values = dated(known[dim]).values if dim in known else np.arange(size)
    short = full = [str(value) for value in values]
    if values.dtype.kind in "MO":
        full = [text.replace(" ", "T").removesuffix(".000000000") for text in full]
        short = [text.partition("T")[0] for text in full]
    elif values.dtype.kind == "f":  # seven digits make a float32 grid match its float64 twin
        short = [f"{value:.7g}" for value in values]
    choices = (short, full, range(size))
    return [f"{dim}={label}" for label in next(each for each in choices if len(set(each)) == size)]


def _as_stored(variable: xr.Variable, name: str) -> xr.Variable:
    """As numbers or text, which JSON can hold."""
    variable = variable.to_base_variable()
    if variable.dtype.kind in "mMO":
        variable = xr.coders.CFDatetimeCoder().encode(variable, name)
    if variable.dtype.kind not in "biuf":
        return xr.Variable(variable.dims, variable.values.astype(str), variable.attrs)
    return xr.Variable(variable.dims, variable.values, variable.attrs)


def plain_attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    kept = {str(k): np.asarray(v) for k, v in attrs.items() if k not in _OF_STORAGE | _OF_VALUES}
    return {key: value.tolist() for key, value in kept.items() if value.dtype.kind in "iufU"}
