"""Rows back among their coordinates, as NetCDF or as an xarray Dataset."""

import math
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from dimscan.errors import InputError
from dimscan.io.netcdf.files import created
from dimscan.io.netcdf.layout import CubeLayout, feature_names
from dimscan.io.netcdf.reader import NetcdfSource
from dimscan.io.output import MOST_NOVEL, Output


class _Variable(NamedTuple):
    dims: list[str]
    attrs: dict[str, Any]
    columns: Any  # over its feature dimensions: a column of the output, or -1 for none


def write_netcdf(path: Path, output: Output) -> None:
    assert isinstance(output.source, NetcdfSource)
    try:
        _write(path, output.numbered(), output.source)
    except RuntimeError as error:  # netCDF4's answer to a full disk
        raise OSError(str(error)) from error


def _write(path: Path, output: Output, source: NetcdfSource) -> None:
    """xarray writes the coordinates, and the values are added a block at a time."""
    frame, variables, sizes = _plan(output, source)
    for name in variables:
        if "/" in name or name != name.strip() or not (name[:1].isalnum() or name[:1] == "_"):
            raise InputError(f'NetCDF cannot name a variable "{name}". Give -o a .parquet.')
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


def as_dataset(output: Output, source: NetcdfSource) -> Any:
    frame, variables, sizes = _plan(output, source)
    kind = output.dtype if output.in_place else np.float64
    targets = {name: np.empty([sizes[d] for d in v.dims], kind) for name, v in variables.items()}
    _fill(targets, variables, output, source)
    if output.in_place:
        return source.with_values(targets)
    for name in set(frame.coords) - set(source.coordinates_of_rows().coords):
        with suppress(ValueError, OverflowError, ImportError):  # a calendar that xarray lacks
            frame.coords[name] = xr.coders.CFDatetimeCoder().decode(frame.variables[name]).compute()
    return frame.assign({name: (v.dims, targets[name], v.attrs) for name, v in variables.items()})


def _plan(
    output: Output, source: NetcdfSource
) -> tuple[xr.Dataset, dict[str, _Variable], dict[str, int]]:
    """The coordinates, the variables to come, and the size of each dimension."""
    frame, sizes = (
        source.coordinates_of_rows().copy(),
        dict(zip(source.dims, source.shape, strict=True)),
    )
    frame.attrs = {"Conventions": "CF-1.8"} | output.tags
    column = {name: place for place, name in enumerate(output.names)}
    if output.layout is None:
        projections = [name for name, c in frame.coords.items() if "grid_mapping_name" in c.attrs]
        attrs = {"grid_mapping": projections[0]} if projections else {}
        variables = {
            name: _Variable([*source.dims], attrs, np.array(column[name])) for name in column
        }
        if output.blamed:
            flags = np.arange(1, len(output.blamed) + 1, dtype=output.dtype)
            meanings = " ".join("_".join(name.split()) for name in output.blamed)
            key = {"flag_values": flags, "flag_meanings": meanings}
            variables[MOST_NOVEL] = variables[MOST_NOVEL]._replace(attrs=attrs | key)
    else:
        layout, variables = CubeLayout.from_text(output.layout), {}
        columns = iter([column.get(name, -1) for name in feature_names(layout)])
        for name, described in layout.variables.items():
            own = layout.feature_dims(name)
            shape = [layout.sizes[dim] for dim in own]
            places = np.fromiter(columns, np.int64, math.prod(shape)).reshape(shape)
            dims = described["dims"] if set(layout.sample_dims) == set(sizes) else [*sizes, *own]
            if (places >= 0).any():
                variables[name] = _Variable(dims, dict(described["attrs"]), places)
        frame = frame.assign_coords({**layout.coordinates.variables, **frame.variables})
        if clashes := set(sizes) & set(layout.sizes):
            raise InputError(
                f'{source.label} has rows along "{min(clashes)}", and the model has features along '
                "it. Rename that dimension, or give -o a table."
            )
        sizes |= layout.sizes
    if output.in_place:  # all else that the input holds stays
        frame = source.content.drop_vars(variables).copy()
    if clashes := set(variables) & {*map(str, frame.variables), *sizes}:
        raise InputError(
            f'{source.label} has a coordinate "{min(clashes)}", and so would the result. '
            "Rename it, or give -o a table."
        )
    return frame, variables, sizes


def _fill(
    targets: Mapping[str, Any],
    variables: Mapping[str, _Variable],
    output: Output,
    source: NetcdfSource,
) -> None:
    for block in output.blocks:
        slab = dict(zip(source.dims, source.slab(block.index), strict=True))
        rows = [part.stop - part.start for part in slab.values()]
        values = np.column_stack([block.values, np.full(len(block.index), np.nan)])
        for name, (dims, _, columns) in variables.items():
            given = [*slab, *(dim for dim in dims if dim not in slab)]
            part = values[:, columns].reshape(*rows, *columns.shape)
            where = tuple(slab.get(dim, slice(None)) for dim in dims)
            targets[name][where] = part.transpose([given.index(dim) for dim in dims])
