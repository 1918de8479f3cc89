"""Zarr stores: of plain arrays, of xarray's variables, or of AnnData."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import xarray as xr

from dimscan.errors import InputError, require
from dimscan.io.anndata import AnnDataSource
from dimscan.io.formats import FORMATS
from dimscan.io.netcdf.dataset import NetcdfSource
from dimscan.io.netcdf.files import DAMAGE, Opened, chosen_group
from dimscan.io.numpy import array_source, chosen_source
from dimscan.io.source import Source, reading
from dimscan.names import natural
from dimscan.read_options import ReadOptions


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
        if arrays and "" not in arrays and all(map(_has_dimension_names, arrays.values())):
            filled = list(dict.fromkeys(f"/{name.rpartition('/')[0]}" for name in arrays))
            group = chosen_group(filled, read_options.layer, path)
            content = _decoded(store, group[1:], arrays)
            # Zarr lists its arrays in no fixed order.
            content = content[sorted(content.variables, key=lambda name: natural(str(name)))]
            opened = Opened(content, {}, [each for each in filled if each != group])
            return NetcdfSource(opened, read_options, label=str(path))
    if "" in arrays:
        return array_source(str(path), root, read_options)
    return chosen_source(path, arrays, read_options)


def _decoded(store: Any, group: str, arrays: Mapping[str, Any]) -> xr.Dataset:
    """Zarr 2 gives an array a fill of 0 unasked, and xarray would take each zero for a hole."""
    content = xr.open_dataset(
        store, engine="zarr", group=group or None, consolidated=False, decode_cf=False, cache=False
    )
    for name, each in content.variables.items():
        own = arrays[f"{group}/{name}".lstrip("/")].attrs
        if each.attrs.get("_FillValue") == 0 and not {"_FillValue", "scale_factor"} & {*own}:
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
                    raise ValueError(f"chunk {key} is not whole")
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


def _has_dimension_names(array: Any) -> bool:
    names = array.attrs.get("_ARRAY_DIMENSIONS", getattr(array.metadata, "dimension_names", None))
    return bool(names) or not array.shape
