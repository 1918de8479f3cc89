"""An array of three or more dimensions, of which --sample-dims says which are rows."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from dimscan.errors import InputError
from dimscan.io.netcdf.dataset import NetcdfSource
from dimscan.io.netcdf.files import Slab
from dimscan.io.netcdf.layout import VARIABLE, row_offers
from dimscan.io.numpy import DAMAGE, require_real
from dimscan.io.output import Output
from dimscan.io.source import IMAGE_AXES, Locations, Plane, reading
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions

_NAME = "x"
_IN_ORDER = Message(
    "The rows are taken to follow one another, as the frames of a series do, and are split in "
    "blocks. If they are independent, pass {--split:rows}."
)


class Cube(NetcdfSource):
    """As a NetCDF of one variable, whose dimensions are dim_0, dim_1, ….

    Rows along two or more are the pixels of a map, and rows along one are a series.
    """

    _is_array = True

    def __init__(self, label: str, array: Any, read_options: ReadOptions) -> None:
        require_real(label, array.dtype)
        self._values, shape = array, tuple(array.shape)
        axes = _sample_axes(label, shape, read_options.sample_dims)
        # xarray gets only the shape, since it would load an array that is on the disk.
        empty = xr.DataArray(np.broadcast_to(np.zeros((), array.dtype), shape), name=_NAME)
        dims = tuple(str(empty.dims[axis]) for axis in axes)
        own = replace(read_options, sample_dims=dims, columns=(), exclude=())
        super().__init__(empty, own, label=label)
        self.read_options, self.in_memory = read_options, True

    def _read(self, name: str, where: Slab) -> FloatArray:
        with reading(self.label, "an array", *DAMAGE):
            values = np.ma.filled(self._values[where].astype(np.float64), np.nan)
        return self.without_nodata(np.asarray(values), self._values.dtype)

    def locate(self, index: IntArray, features: Sequence[str]) -> Locations:
        if len(self._long_dims) < 2:
            warnings = () if self.read_options.decides_split else (_IN_ORDER,)
            return Locations(times=index, warnings=warnings)
        places, (*_, down, across) = self.places(index), self._long_dims
        positions = np.column_stack([places[across], places[down]])  # as a raster has them
        return Locations(positions=positions.astype(np.float64), position_unit="cells")

    def plane(self, index: IntArray) -> Plane | None:
        """Of several images, the first."""
        if len(self._long_dims) < 2:
            return None
        *others, down, across = self._long_dims
        return self._first_map(index, others, down, across, IMAGE_AXES)

    @property
    def _long_dims(self) -> list[str]:
        return [dim for dim, size in zip(self.dims, self.shape, strict=True) if size > 1]

    def wrap_result(self, output: Output) -> Any:
        """In its own shape, from a file too. A DataArray keeps the variables' names and model."""
        found = super().wrap_result(output)
        if isinstance(found, xr.Dataset):
            return found.to_dataarray(VARIABLE).transpose(..., VARIABLE)
        return found

    def with_values(self, values: Mapping[str, Any]) -> Any:
        return values[_NAME]


def _sample_axes(label: str, shape: Sequence[int], words: Sequence[str]) -> list[int]:
    numbers = {str(at - back): at for at in range(len(shape)) for back in (0, len(shape))}
    axes = sorted({numbers.get(word.removeprefix("dim_"), -1) for word in words})
    if axes and axes[0] >= 0 and len(axes) < len(shape):
        return axes
    wrong = Message("{--sample-dims} cannot be {given}", given=",".join(words))
    offers = [*range(len(shape) - 1)], [*range(1, len(shape))], [0]
    raise InputError(
        f"{label}: ",
        wrong if words else "the rows are not clear",
        f". Its shape is {' × '.join(map(str, shape))}. Say which dimensions are rows, counting "
        "from 0: ",
        row_offers((each, math.prod(shape[at] for at in each)) for each in offers),
    )
