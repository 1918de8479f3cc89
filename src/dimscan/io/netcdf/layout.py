"""How the features of a NetCDF lie in its variables, which a run keeps so as to write them back."""

import itertools
import json
import math
import warnings
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from dimscan.io.source import Axis
from dimscan.names import Numbered

# These describe the stored numbers, and would be untrue of rebuilt ones.
_OF_STORAGE = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_OF_VALUES = {"valid_range", "valid_min", "valid_max", "actual_range", "coordinates"}


@dataclass(frozen=True)
class CubeLayout:
    """It holds nothing of the rows but the names of their dimensions."""

    sample_dims: Sequence[str]
    variables: Mapping[str, Mapping[str, Any]]  # name -> its dims and attrs
    sizes: Mapping[str, int]  # of the features' dimensions
    coordinates: xr.Dataset  # theirs, with bounds
    of_array: bool = False  # whose features are numbered, and which comes back as an array

    @classmethod
    def of(cls, content: xr.Dataset, names: list[str], sample_dims: Sequence[str]) -> "CubeLayout":
        variables = {
            name: {"dims": list(map(str, content[name].dims)), "attrs": _attrs(content[name].attrs)}
            for name in names
        }
        dims = {dim for each in variables.values() for dim in each["dims"]} - set(sample_dims)
        coordinates = coordinates_along(content, dims, names)
        stored = {
            name: _as_stored(variable, str(name))
            for name, variable in coordinates.variables.items()
            if variable.ndim or "grid_mapping_name" in variable.attrs
        }
        sizes = {dim: content.sizes[dim] for dim in sorted(dims)}
        return cls(sample_dims, variables, sizes, xr.Dataset(coords=stored))

    @classmethod
    def from_text(cls, text: str) -> "CubeLayout":
        content = json.loads(text)
        stored = {
            name: (each["dims"], np.array(each["values"], each["dtype"]), each["attrs"])
            for name, each in content["coordinates"].items()
        }
        return cls(**content | {"coordinates": xr.Dataset(coords=stored)})

    def to_text(self) -> str:
        stored = {
            name: {
                "dims": each.dims,
                "values": each.values.tolist(),
                "dtype": each.dtype.str,
                "attrs": _attrs(each.attrs),
            }
            for name, each in self.coordinates.variables.items()
        }
        fields = {key: value for key, value in vars(self).items() if value is not False}
        return json.dumps(fields | {"coordinates": stored})

    def feature_dims(self, variable: str) -> list[str]:
        return [dim for dim in self.variables[variable]["dims"] if dim not in self.sample_dims]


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


def _attrs(attrs: Mapping[Any, Any]) -> dict[str, Any]:
    kept = {str(k): np.asarray(v) for k, v in attrs.items() if k not in _OF_STORAGE | _OF_VALUES}
    return {key: value.tolist() for key, value in kept.items() if value.dtype.kind in "iufU"}
