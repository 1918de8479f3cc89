"""--bounds: the part of a NetCDF's map to use. A cell is in it if its centre is."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from dimscan.io.geography import within
from dimscan.io.netcdf.files import Slab
from dimscan.io.netcdf.layout import axis_among, map_dims, plain_attrs
from dimscan.io.source import no_cell
from dimscan.numerics.arrays import FloatArray, IntArray

_SLACK = 2e-5 * np.array([-1, -1, 1, 1])  # float32 rounds a longitude by up to this


class Box:
    """In degrees, or else in x and y. It is the whole if the content has neither."""

    def __init__(self, content: xr.Dataset, bounds: Sequence[float] | None, label: str) -> None:
        self.lines: dict[str, IntArray] = {}  # by dimension: those that it keeps
        self._moved: dict[str, xr.Variable] = {}  # the longitudes that are numbered anew
        north, east = (axis_among(content, [*map(str, content.dims)], x) for x in ("lat", "lon"))
        if not (in_degrees := bool(north and east)):
            numeric = [name for name, x in content.indexes.items() if x.dtype.kind in "iuf"]
            north, east = map_dims(numeric) or (None, None)
        self.has_map = bool(north and east)
        if not (bounds and north and east):
            return
        x, y = (content.variables[name].to_base_variable().astype(float) for name in (east, north))
        across, down = within(bounds + _SLACK, x.values, y.values, in_degrees)
        if not (inside := y.copy(data=down) & x.copy(data=across)).any():
            extent = f"{east} {x.min():g} to {x.max():g}, {north} {y.min():g} to {y.max():g}"
            raise no_cell(label, extent)
        for dim in map(str, inside.dims):
            (used,) = np.nonzero(inside.any([other for other in inside.dims if other != dim]).data)
            # Stations are taken one by one, and a grid keeps its shape.
            lines = used if inside.ndim == 1 else np.arange(used[0], used[-1] + 1)
            if in_degrees and x.dims == (dim,) and len(used) < len(lines) and _is_round(x):
                # The box lies across the seam, so its longitudes run on from the west.
                turns = -360 * np.floor((x - (bounds + _SLACK)[0]) / 360)
                lines = used[np.unique((x + turns).data[used], return_index=True)[1]]
                for name in {east, str(content[east].attrs.get("bounds"))} & {*content.variables}:
                    own = content.variables[name].to_base_variable()
                    moved = (own + turns).astype(np.result_type(own.dtype, "f4"))[{dim: lines}]
                    self._moved[name] = xr.Variable(moved.dims, moved.data, plain_attrs(own.attrs))
            self.lines[dim] = lines
        self._outside = ~inside[self.lines]  # as the corners of a curvilinear grid are

    def cut(self, content: xr.Dataset) -> xr.Dataset:
        return content.isel(self.lines).assign(self._moved)

    def read(self, read: Callable[[Slab], FloatArray], dims: Sequence[str], at: Slab) -> FloatArray:
        """A slab of it, by slabs of the whole: a file is slow to read by lists of lines."""
        cuts = dict(zip(dims, at, strict=True))

        def joined(start: Slab) -> FloatArray:
            if (axis := len(start)) == len(at):
                return read(start)
            if dims[axis] not in self.lines:
                return joined((*start, at[axis]))
            lines = self.lines[dims[axis]][at[axis]]
            runs = np.split(lines, np.flatnonzero(np.diff(lines) != 1) + 1)
            return np.concatenate([joined((*start, slice(r[0], r[-1] + 1))) for r in runs], axis)

        values = joined(())
        if self.lines and self.lines.keys() <= cuts.keys():
            outside = self._outside.isel(cuts, "ignore").set_dims(dims)
            np.copyto(values, np.nan, where=outside.values)
        return values


def _is_round(longitudes: xr.Variable) -> bool:
    return bool(np.ptp(longitudes.data) + 1.5 * np.abs(np.diff(longitudes.data)).max() > 360)
