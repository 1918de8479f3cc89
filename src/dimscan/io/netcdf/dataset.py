"""NetCDF and xarray to rows, and rows back among their coordinates.

Some dimensions are rows, and the others of each variable are its features.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import xarray as xr

from dimscan.errors import InputError
from dimscan.io import limits
from dimscan.io.arrow import is_text
from dimscan.io.geography import on_equal_area_map
from dimscan.io.netcdf.box import Box
from dimscan.io.netcdf.files import DAMAGE, Opened, Slab, Values, created, open_netcdf
from dimscan.io.netcdf.layout import (
    AXES,
    MAP_DIMENSION,
    VARIABLE,
    CubeLayout,
    axis_among,
    candidate_variables,
    cell_areas,
    coordinates_along,
    dated,
    declared_kinds,
    even_axis,
    feature_names,
    is_map,
    map_dims,
    row_dims,
    with_coordinates_marked,
    with_text_decoded,
)
from dimscan.io.output import MOST_NOVEL, Output, unwritable
from dimscan.io.source import (
    ORIGIN,
    Axis,
    Block,
    Locations,
    Plane,
    Source,
    other_parts,
    reading,
    row_number,
)
from dimscan.messages import Message, Option
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.read_options import ReadOptions

_SAMPLE_SLABS, _SAMPLE_CELLS = 8, 1 << 16  # by which a valid range is judged
_FROM_ARRAY = "dimscan_from_array"  # an attribute of a DataArray's codes, which decode to one again


class NetcdfSource(Source):
    """A row's index is its place among `dims`, the last of which varies fastest."""

    shape: tuple[int, ...]
    _is_array = False

    def __init__(
        self,
        data: Path | xr.Dataset | xr.DataArray | Opened,
        read_options: ReadOptions,
        codes: bool = False,
        label: str = "",
    ) -> None:
        self.in_memory = isinstance(data, xr.Dataset | xr.DataArray)
        label = label or (f"The {type(data).__name__}" if self.in_memory else str(data))
        self._array = data if isinstance(data, xr.DataArray) else None
        asked = read_options.sample_dims
        if isinstance(data, xr.DataArray):
            if data.ndim == 2 and not asked and not is_map(data.dims):
                asked = (str(data.dims[0]),)  # as for any array
            if codes and VARIABLE in data.coords:
                data = data.to_dataset(VARIABLE)
            else:
                data = data.to_dataset(name=data.name or "value")
        with ExitStack() as resources:
            if isinstance(data, Path):
                data = open_netcdf(data, read_options.layer, resources)
            elif isinstance(data, xr.Dataset):
                data = Opened(data, {}, [])
            self._whole, self._stored, groups = data
            if steps := [dim for dim in asked if dim in self._whole and not self._whole[dim].ndim]:
                self._whole, self._stored = self._whole.set_coords(steps).expand_dims(steps), {}
            notes: list[str] = []
            self._box = Box(with_coordinates_marked(self._whole), read_options.bounds, label)
            self._opened = self._box.cut(self._whole)
            marked = with_coordinates_marked(self._opened)
            self.content = with_text_decoded(marked, label, notes.append)
            variables, unusable = candidate_variables(self.content, read_options, label, groups)
            if codes:
                asked = tuple(map(str, self.content[variables[0]].dims))
            self.dims = row_dims(self.content, variables, asked, label)
            for name in variables:
                if lacking := [dim for dim in self.dims if dim not in self.content[name].dims]:
                    unusable[name] = f"no dimension {lacking[0]}"
            self._variables = [name for name in variables if name not in unusable]
            self.shape = tuple(self.content.sizes[dim] for dim in self.dims)
            rows, words = math.prod(self.shape), list(read_options.sample_dims or self.dims)
            counts = [self.content[name].size // rows for name in self._variables]
            option = Option("sample_dims", words, ",".join(words))
            limits.check_columns(sum(counts), Message.of(f"{label}, with ", option, ","))
            limits.check_count(rows, limits.RASTER_CELLS, "rows", label, "Save a part of it")
            self._starts = np.cumsum([0, *counts])
            self._owners = np.repeat(np.arange(len(counts)), counts)  # each column's variable
            self._layout = CubeLayout.of(self.content, self._variables, self.dims, self._is_array)
            super().__init__(label, feature_names(self._layout), read_options)
            self.resources = resources.pop_all()
        self._axes = {axis: axis_among(self.content, self.dims, axis) for axis in AXES}
        placing = {*self._axes.values(), *filter(MAP_DIMENSION.fullmatch, self.dims), "time"}
        self.coordinates = [name for name in self.identity_names if name in placing]
        self._readers: dict[str, Values] = {}
        self.unusable, self.origin = unusable, self.content.attrs.get(ORIGIN)
        self.format_options = (
            "sample_dims",
            *["layer"] * bool(groups),
            *["bounds"] * self._box.has_map,
        )
        kinds, owners = declared_kinds(self.content), np.repeat(self._variables, counts).tolist()
        self.declared = {n: kinds[o] for n, o in zip(self.names, owners, strict=True) if o in kinds}
        self.not_read, self.warnings = other_parts("the group(s)", groups, "layer"), notes
        self.warn_not_read()

    def declared_among(self, candidates: Sequence[int], asked: Collection[str]) -> dict[str, str]:
        """A variable's name stands for all its features."""
        found = super().declared_among(candidates, asked)
        return {name: kind for name, kind in found.items() if name.partition("[")[0] not in asked}

    def coordinates_of_rows(self) -> xr.Dataset:
        """The rows' coordinates, with their bounds."""
        return coordinates_along(self.content, self.dims, self._variables)

    def blocks(self, chosen: Sequence[int], carry: Sequence[int] = ()) -> Iterator[Block]:
        columns = np.array(chosen)
        owners, start = self._owners[list(chosen)], 0
        for slab in _slabs(self.shape, self.block_rows(len(self.names))):
            rows = math.prod(part.stop - part.start for part in slab)
            values = np.empty((rows, len(columns)))
            for owner in np.unique(owners):
                variable = self.content.variables[name := self._variables[owner]]
                cuts = dict(zip(self.dims, slab, strict=True))
                where = tuple(cuts.get(str(dim), slice(None)) for dim in variable.dims)
                part = xr.Variable(variable.dims, self._read(name, where))
                flat = part.transpose(*self.dims, ...).values.reshape(rows, -1)
                values[:, owners == owner] = flat[:, columns[owners == owner] - self._starts[owner]]
            yield Block(values, np.arange(start, start + rows))
            start += rows

    def _read(self, name: str, where: Slab) -> FloatArray:
        with reading(self.label, "NetCDF" if self._stored else "an array", *DAMAGE):
            variable = self._whole.variables[name]
            if name not in self._readers:
                reader = Values(variable, self._stored.get(name))
                reader.judge_range(name, _spread_slabs(variable.shape), self)
                self._readers[name] = reader
            read = partial(self._readers[name].read, nodata=self.nodata)
            return self._box.read(read, list(map(str, variable.dims)), where)

    def identity(self, index: IntArray) -> dict[str, pa.Array]:
        places = self.places(index)
        found = {dim: pa.array(place) for dim, place in places.items()}
        for name, each in self.content.coords.items():
            if each.ndim and {*each.dims} <= {*self.dims}:
                own = _at(dated(each.variable), places)
                found[str(name)] = pa.array(own if own.dtype.kind in "biufM" else own.astype(str))
        return found

    def locate(self, index: IntArray, features: Sequence[str]) -> Locations:
        places, axes, order = self.places(index), self._axes, None
        if time := axes["time"] or next((dim for dim in self.dims if dim == "time"), None):
            known = time in self.content.variables
            times = _at(self.content.variables[time], places) if known else places[time]
            if np.unique(times).size > 1:
                order = np.unique(times, return_inverse=True)[1]
        if axes["lon"] and axes["lat"]:
            sizes = cell_areas(self.content, self._variables[0], self.dims)
            areas = None if sizes is None else _at(sizes, places)
            east, north = (_at(self.content.variables[axes[a]], places) for a in ("lon", "lat"))
            east, north = np.radians(east, dtype=float), np.radians(north, dtype=float)
            positions = on_equal_area_map(east, north)
            if np.isfinite(positions).all() and np.ptp(positions, axis=0).any():
                return Locations(areas, positions, times=order)
        if is_map(plane := self.dims[-2:]):
            positions = np.column_stack([places[dim] for dim in plane]).astype(np.float64)
            return Locations(positions=positions, position_unit="cells", times=order)
        return Locations(times=order)

    def feature_layout(self) -> str:
        return self._layout.to_text()

    def feature_areas(self, columns: Sequence[int]) -> FloatArray | None:
        areas = []
        for name in self._variables:
            sizes = {dim: self._layout.sizes[dim] for dim in self._layout.feature_dims(name)}
            if (own := cell_areas(self.content, name, sizes)) is None:
                own = xr.Variable((), np.nan)
            areas.append(own.set_dims(sizes).values.ravel())
        found = np.concatenate(areas)[list(columns)]
        return np.maximum(found, 1e-6 * found.max()) if np.isfinite(found).all() else None

    def same_row_order(self, other: Source) -> bool:
        """The first and last rows show a flipped or shifted axis."""
        if not isinstance(other, NetcdfSource):
            return True
        if self.shape != other.shape:
            return False
        ends = np.array([0, math.prod(self.shape) - 1])
        own, theirs = self.identity(ends), other.identity(ends)
        return all(own[name].equals(theirs[name]) for name in own.keys() & theirs.keys())

    def wrap_result(self, output: Output) -> Any:
        if not self.in_memory:
            return super().wrap_result(output)
        found = _as_object(output.numbered(), self)
        if output.in_place:
            return found
        if output.origin and self._array is not None:
            found.attrs[_FROM_ARRAY] = 1
        was_array = self._array is not None or _FROM_ARRAY in self.content.attrs
        of_array = output.layout and CubeLayout.from_text(output.layout).of_array
        if of_array or (output.layout and was_array and len(found) == 1):
            return next(iter(found.values()))
        return found

    def with_values(self, values: Mapping[str, Any]) -> Any:
        """The object that came in, with these variables' values replaced."""
        found = self._opened.assign({n: self._opened[n].copy(data=x) for n, x in values.items()})
        if self._array is None:
            return found
        return found[next(iter(values))].rename(self._array.name)

    def place(self, index: int) -> str:
        identity = self.identity(np.array([index]))
        return "at " + ", ".join(f"{dim} {identity[dim][0]}" for dim in self.dims)

    def position(self, index: int) -> str:
        identity = self.identity(np.array([index]))
        is_named = any(is_text(identity[dim].type) for dim in self.dims if dim != "time")
        return row_number(index) if is_named else self.place(index)

    def plane(self, index: IntArray) -> Plane | None:
        """Of several maps, as at several times, the first."""
        if not (flat := map_dims(self.dims)):
            return None
        y, x = flat
        others = [dim for dim in self.dims if dim not in flat]
        axes = (even_axis(d, self.content.variables.get(d)) or Axis(f"{d} (cells)") for d in (x, y))
        return self._first_map(index, others, y, x, axes)

    def _first_map(
        self, index: IntArray, others: Sequence[str], y: str, x: str, axes: Iterable[Axis]
    ) -> Plane:
        places, (across, down) = self.places(index), axes
        shown = np.all([places[dim] == places[dim].min() for dim in others], axis=0)
        first = self.identity(index[[np.argmax(shown)]])
        caption = ", ".join(f"{dim} {first[dim][0]}" for dim in others)
        return Plane(np.where(shown, places[x], -1), places[y], across, down, caption)

    def unit_of(self, column: int) -> str:
        variable = self._variables[self._owners[column]]
        return str(self.content.variables[variable].attrs.get("units", ""))

    def stored_types(self, columns: Sequence[int]) -> list[Any]:
        types = [self.content.variables[name].dtype for name in self._variables]
        return [types[at] for at in self._owners[list(columns)]]

    def places(self, index: IntArray) -> dict[str, Any]:
        """Each row's position along each of `dims`."""
        return dict(zip(self.dims, np.unravel_index(index, self.shape), strict=True))


def open_codes(data: Path | xr.Dataset | xr.DataArray, read_options: ReadOptions) -> NetcdfSource:
    """Each variable is one code, so all its dimensions are rows."""
    return NetcdfSource(data, read_options, codes=True)


def _slabs(shape: Sequence[int], most: int) -> Iterator[Slab]:
    """Boxes of at most so many rows, each of which follows on from the last."""
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= most)
    step, whole = most // math.prod(shape[axis + 1 :]), [slice(0, n) for n in shape[axis + 1 :]]
    for outer in np.ndindex(*shape[:axis]):
        for start in range(0, shape[axis], step):
            cut = slice(start, min(start + step, shape[axis]))
            yield (*(slice(at, at + 1) for at in outer), cut, *whole)


def _spread_slabs(shape: Sequence[int]) -> Iterator[Slab]:
    every = list(_slabs(shape, _SAMPLE_CELLS))
    yield from every[:: math.ceil(len(every) / _SAMPLE_SLABS)]


def _at(variable: xr.Variable, places: dict[str, Any]) -> Any:
    return variable.values[tuple(places[str(dim)] for dim in variable.dims)]


class _Variable(NamedTuple):
    dims: list[str]
    attrs: dict[str, Any]
    columns: Any  # over its feature dimensions: a column of the output, or -1 for none


def write_netcdf(path: Path, output: Output) -> None:
    """xarray writes the coordinates, and the values are added a block at a time."""
    source, output = output.source, output.numbered()
    assert isinstance(source, NetcdfSource)
    frame, variables, sizes = _plan(output, source)
    for name in variables:
        if "/" in name or name != name.strip() or not (name[:1].isalnum() or name[:1] == "_"):
            raise unwritable(f'NetCDF cannot name a variable "{name}"', "a .parquet")
    for each in frame.variables.values():
        each.encoding = {"_FillValue": None} | each.encoding  # coordinates have no gaps to mark
    with created(path) as file:
        unlimited = {*frame.encoding.get("unlimited_dims", ())} & {*frame.dims}
        frame = frame.compute() if source.in_memory else frame  # which may be of Dask's arrays
        frame.dump_to_store(xr.backends.NetCDF4DataStore(file), unlimited_dims=unlimited)
        for dim in sizes.keys() - file.dimensions.keys():
            file.createDimension(dim, sizes[dim])
        targets = {}
        for name, (dims, attrs, _) in variables.items():
            targets[name] = file.createVariable(name, output.dtype, dims, fill_value=np.nan)
            own = [
                str(coordinate)
                for coordinate, each in frame.coords.items()
                if coordinate not in sizes and each.ndim and set(each.dims) <= set(dims)
            ]
            targets[name].setncatts(attrs | ({"coordinates": " ".join(own)} if own else {}))
        _fill(targets, variables, output, source)


def _as_object(output: Output, source: NetcdfSource) -> Any:
    frame, variables, sizes = _plan(output, source)
    kind = output.dtype if output.in_place else np.float64
    targets = {name: np.empty([sizes[d] for d in v.dims], kind) for name, v in variables.items()}
    _fill(targets, variables, output, source)
    if output.in_place:
        return source.with_values(targets)
    for name in set(frame.coords) - set(source.coordinates_of_rows().coords):
        frame.coords[name] = dated(frame.variables[name])
    return frame.assign({name: (v.dims, targets[name], v.attrs) for name, v in variables.items()})


def _plan(
    output: Output, source: NetcdfSource
) -> tuple[xr.Dataset, dict[str, _Variable], dict[str, int]]:
    """The coordinates, the variables to come, and the size of each dimension."""
    frame = source.coordinates_of_rows().copy()
    sizes = dict(zip(source.dims, source.shape, strict=True))
    frame.attrs = {"Conventions": "CF-1.8"} | output.tags
    if output.layout is None:
        projections = [name for name, c in frame.coords.items() if "grid_mapping_name" in c.attrs]
        attrs = {"grid_mapping": projections[0]} if projections else {}
        variables = {n: _Variable([*sizes], attrs, np.array(i)) for i, n in enumerate(output.names)}
        if output.blamed:
            flags = np.arange(1, len(output.blamed) + 1, dtype=output.dtype)
            meanings = " ".join("_".join(name.split()) for name in output.blamed)
            key = {"flag_values": flags, "flag_meanings": meanings}
            variables[MOST_NOVEL] = variables[MOST_NOVEL]._replace(attrs=attrs | key)
    else:
        layout, variables = CubeLayout.from_text(output.layout), {}
        for name, places in layout.places(output.names).items():
            own, described = layout.feature_dims(name), layout.variables[name]
            dims = described["dims"] if set(layout.sample_dims) == set(sizes) else [*sizes, *own]
            variables[name] = _Variable(dims, dict(described["attrs"]), places)
        placed = {at for each in variables.values() for at in each.columns.flat}
        for at in sorted({*range(len(output.names))[::-1][: output.given]} - placed):
            variables[output.names[at]] = _Variable([*sizes], {}, np.array(at))
        frame = frame.assign_coords({**layout.coordinates.variables, **frame.variables})
        if clashes := set(sizes) & set(layout.sizes):
            raise InputError(
                f'{source.label} has rows along "{min(clashes)}", and the model has features along '
                "it. ",
                Message("Rename that dimension, or give {--output} a table."),
            )
        sizes |= layout.sizes
    if output.in_place:  # all else that the input holds stays
        frame = source.content.drop_vars(variables).copy()
    if clashes := set(variables) & {*map(str, frame.variables), *sizes}:
        raise InputError(
            f'{source.label} has a coordinate "{min(clashes)}", and so would the result. ',
            Message("Rename it, or give {--output} a table."),
        )
    return frame, variables, sizes


def _fill(
    targets: Mapping[str, Any],
    variables: Mapping[str, _Variable],
    output: Output,
    source: NetcdfSource,
) -> None:
    for block in output.blocks:
        ends = source.places(block.index[[0, -1]])
        slab = {dim: slice(first, last + 1) for dim, (first, last) in ends.items()}
        rows = [part.stop - part.start for part in slab.values()]
        values = np.column_stack([block.values, np.full(len(block.index), np.nan)])
        for name, (dims, _, columns) in variables.items():
            given = [*slab, *(dim for dim in dims if dim not in slab)]
            part = values[:, columns].reshape(*rows, *columns.shape)
            where = tuple(slab.get(dim, slice(None)) for dim in dims)
            targets[name][where] = part.transpose([given.index(dim) for dim in dims])
