"""Zarr stores: of plain arrays, of xarray's variables, or of AnnData."""

import base64
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from dimscan.errors import InputError, require
from dimscan.io.anndata import AnnDataSource
from dimscan.io.formats import FORMATS
from dimscan.io.netcdf.dataset import NetcdfSource
from dimscan.io.netcdf.files import DAMAGE, Opened, chosen_group
from dimscan.io.numpy import array_source, chosen_array, chosen_source
from dimscan.io.source import Source, reading
from dimscan.names import natural
from dimscan.read_options import ReadOptions

_PACKING = ("scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned")
_CHANNELS = "c"  # the dimension of a microscope's image, in OME-Zarr


def open_zarr(path: Path, read_options: ReadOptions) -> Source:
    zarr = require("zarr", "zarr", "Reading a Zarr store")
    if not any((path / name).is_file() for name in FORMATS["zarr"].folders):
        raise InputError(
            f"{path} is no Zarr store, which is a folder with a zarr.json, a .zgroup or a .zarray. "
            "Copy it again with its hidden files, or unpack it if it is a zip."
        )
    # Zarr warns of files in it that are not its own.
    with reading(path, "a Zarr store", *DAMAGE), warnings.catch_warnings(action="ignore"):
        store = _checked_store(zarr, path)
        root = zarr.open(store, mode="r")
        if isinstance(root, zarr.Group):
            root = zarr.open_group(store, mode="r", use_consolidated=False)
        arrays = dict(_arrays(root))
        store.by_blosc = tuple(f"{n}/".lstrip("/") for n, x in arrays.items() if _ends_in_blosc(x))
        if pickled := [name for name, each in arrays.items() if _is_pickled(each)]:
            raise InputError(
                f'{path}: "{pickled[0]}" is stored as a pickle, which could run code. Save the '
                "store again without it."
            )
        if root.attrs.get("encoding-type") == "anndata":
            return AnnDataSource(path, read_options, store=root)
        if arrays and "" not in arrays and _suit_xarray(arrays):
            filled = list(dict.fromkeys(f"/{name.rpartition('/')[0]}" for name in arrays))
            group = chosen_group(filled, read_options.layer, path)
            content = _decoded(store, group[1:], arrays)
            # Zarr lists its arrays in no fixed order.
            content = content[sorted(content.variables, key=lambda name: natural(str(name)))]
            opened = Opened(content, {}, [each for each in filled if each != group])
            return NetcdfSource(opened, read_options, label=str(path))
        layer = None if "" in arrays else read_options.layer
        name = chosen_array(path, {n: x.shape for n, x in arrays.items()}, layer)
        array, own = _Unpacked(arrays[name]), _with_axes(read_options, arrays[name])
    if not name:
        return array_source(str(path), array, own)
    return chosen_source(path, arrays | {name: array}, own)


class _Unpacked:
    """An array on its own, with the scale and the fill that xarray would apply in its group."""

    def __init__(self, array: Any) -> None:
        self._array, self.shape = array, array.shape
        self._attrs = {key: array.attrs[key] for key in _PACKING if key in array.attrs}
        if isinstance(fill := self._attrs.get("_FillValue"), str):  # a float's, in Zarr 3
            is_coded = fill.endswith("=")
            own = np.frombuffer(base64.b64decode(fill), "<f8")[0] if is_coded else float(fill)
            self._attrs["_FillValue"] = own
        if "_ARRAY_DIMENSIONS" in array.attrs and _marks_holes(array):
            self._attrs.setdefault("_FillValue", array.fill_value)
        self.dtype = self[(slice(0),) * array.ndim].dtype

    def __getitem__(self, where: Any) -> Any:
        if not self._attrs:
            return self._array[where]
        stored = xr.DataArray(self._array[where], attrs=self._attrs).to_dataset(name="x")
        return xr.decode_cf(stored, decode_times=False, decode_timedelta=False)["x"].values


def _with_axes(read_options: ReadOptions, array: Any) -> ReadOptions:
    """Its --sample-dims as numbers. By default, an image's rows are its pixels."""
    names = _dimension_names(array)
    pixels = [name for name in names if name != _CHANNELS] if _CHANNELS in names else []
    words = read_options.sample_dims or pixels
    axes = (str(names.index(word)) if word in names else word for word in words)
    return replace(read_options, sample_dims=tuple(axes)) if array.ndim > 2 else read_options


def _marks_holes(array: Any) -> bool:
    """Zarr 2 gives an array a fill of 0 unasked, and xarray would take each zero for a hole."""
    is_meant = array.fill_value != 0 or {"_FillValue", "scale_factor"} & {*array.attrs}
    return array.fill_value is not None and bool(is_meant)


def _decoded(store: Any, group: str, arrays: Mapping[str, Any]) -> xr.Dataset:
    content = xr.open_dataset(
        store, engine="zarr", group=group or None, consolidated=False, decode_cf=False, cache=False
    )
    for name, each in content.variables.items():
        own = arrays[f"{group}/{name}".lstrip("/")]
        if each.attrs.get("_FillValue") == 0 and not _marks_holes(own):
            del each.attrs["_FillValue"]
    return xr.decode_cf(content, decode_times=False, decode_timedelta=False)


def _checked_store(zarr: Any, path: Path) -> Any:
    """A local one, whatever its name. Blosc would read on past the end of a chunk that is cut."""

    class Store(zarr.storage.LocalStore):  # type: ignore[misc]
        by_blosc: tuple[str, ...] = ()  # how the keys of those arrays' chunks begin

        async def get(self, key: str, prototype: Any = None, byte_range: Any = None) -> Any:
            found = await super().get(key, prototype, byte_range)
            is_chunk = key.startswith(self.by_blosc) and key[-1].isdigit()
            if found is not None and is_chunk and byte_range is None:
                header = found[:16].to_bytes()
                if int.from_bytes(header[12:], "little") > len(found):
                    raise ValueError(f"chunk {key} is cut short")
            return found

    return Store(path, read_only=True)


def _ends_in_blosc(array: Any) -> bool:
    return not array.shards and "Blosc" in type(next(reversed(array.compressors), None)).__name__


def _arrays(node: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(node, "shape"):
        yield node.path, node
        return
    for _, member in sorted(node.members(), key=lambda pair: pair[0]):
        yield from _arrays(member)


def _is_pickled(array: Any) -> bool:
    codecs = (*array.filters, *array.compressors)
    return any("pickle" in type(each).__name__.lower() for each in codecs)


def _dimension_names(array: Any) -> list[str]:
    names = array.attrs.get("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", None))
    return list(map(str, names or ()))


def _suit_xarray(arrays: Mapping[str, Any]) -> bool:
    """Whether every dimension has a name, and one size in its group. A pyramid's have several."""
    sizes: dict[tuple[str, str], int] = {}
    for name, array in arrays.items():
        if len(dims := _dimension_names(array)) != array.ndim:
            return False
        for dim, size in zip(dims, array.shape, strict=True):
            if sizes.setdefault((name.rpartition("/")[0], dim), size) != size:
                return False
    return True
