"""AnnData: cells × genes, in memory, in an .h5ad file or in a Zarr store.

Codes and predictions join a copy of the input, and rebuilt genes make a new one.
"""

import io
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan.errors import InputError, require
from dimscan.io.arrow import as_arrow
from dimscan.io.numpy import NamedMatrix
from dimscan.io.output import ERROR, IN_OBS, TOTAL_COUNT, Output
from dimscan.io.source import ORIGIN, no_choice, other_parts, reading
from dimscan.names import Numbered
from dimscan.read_options import ReadOptions
from dimscan.wording import listed

CODES = "X_dimscan"  # in obsm
ABOUT = "dimscan"  # in uns: the codes' names, and their model


class _Parts(NamedTuple):
    """What is read of an AnnData. Those of a file, but for `obs` and `about`, are still stored."""

    obs: pd.DataFrame
    matrices: dict[str, tuple[Any, Any]]  # each with its var
    codes: Any
    about: Mapping[str, Any]


class AnnDataSource(NamedMatrix):
    """A file's matrix stays on the disk, unless it is stored by column or in the older layout."""

    format_options = ("layer",)

    def __init__(
        self, data: Any, read_options: ReadOptions, codes: bool = False, store: Any = None
    ) -> None:
        self.store = store  # a Zarr group, if `data` is the path of one
        self.path = data if isinstance(data, Path) else None
        self.adata: Any = None if self.path else data  # for a file, only if it had to be read whole
        label = str(self.path or "The AnnData")
        with ExitStack() as resources:
            # anndata warns of older layouts and of names that are not unique. Its own errors derive
            # from Exception alone, and are private.
            with warnings.catch_warnings(action="ignore"), reading(label, "AnnData", Exception):
                parts = self._stored(self.path, resources) if self.path else _parts(self.adata)
                self.obs, self.layer = parts.obs, read_options.layer or "X"
                matrix, names, kinds = _chosen(parts, self.layer, codes, label)
                if self.adata is None:
                    matrix = _sliceable(matrix)
                elif hasattr(matrix, "iloc"):
                    matrix = matrix.to_numpy()
                if matrix.shape != (len(self.obs), len(names)):
                    raise ValueError("the matrix does not match its names")
            super().__init__(label, matrix, read_options, names, kinds)
            self.resources = resources.pop_all()
        others = [name for name in parts.matrices if name != self.layer]
        self.not_read = other_parts("its other matrices,", others, "layer")
        self.origin = parts.about.get(ORIGIN) if codes else None
        self.has_codes = parts.codes is not None
        columns = {str(name): as_arrow(column) for name, column in self.obs.items()}
        self.annotations = {"obs_names": as_arrow(self.obs.index), **columns}

    def annotate(self, name: str, value: Any) -> bool:
        self.obs = self.obs.assign(**{name: value})
        self.annotations[name] = as_arrow(self.obs[name])
        return True

    def wrap_result(self, output: Output) -> Any:
        return as_anndata(output, self) if self.path is None else super().wrap_result(output)

    def _stored(self, path: Path, resources: ExitStack) -> _Parts:
        anndata = require("anndata", "cells", "Reading AnnData")
        import h5py

        file = resources.enter_context(h5py.File(path, "r")) if self.store is None else self.store
        if "obs" not in file or "var" not in file:
            raise ValueError("it has no obs or no var")
        if "encoding-type" not in file.attrs:
            self.adata = anndata.read_h5ad(path)
            return _parts(self.adata)
        read = anndata.io.read_elem
        layers = file.get("layers", {})
        matrices = {name: (layers[name], file["var"]) for name in sorted(layers)}
        matrices |= {"X": (file["X"], file["var"])} if "X" in file else {}
        if "raw/X" in file:
            matrices.setdefault("raw", (file["raw/X"], file["raw/var"]))
        about = read(file[f"uns/{ABOUT}"]) if f"uns/{ABOUT}" in file else {}
        return _Parts(read(file["obs"]), matrices, file.get(f"obsm/{CODES}"), about)


def open_codes(data: Any, read_options: ReadOptions) -> AnnDataSource:
    """The codes in obsm, in place of the genes."""
    return AnnDataSource(data, read_options, codes=True)


def _parts(adata: Any) -> _Parts:
    matrices = {name: (layer, adata.var) for name, layer in adata.layers.items() if name}
    matrices |= {} if adata.X is None else {"X": (adata.X, adata.var)}
    if adata.raw is not None:
        matrices.setdefault("raw", (adata.raw.X, adata.raw.var))
    return _Parts(adata.obs, matrices, adata.obsm.get(CODES), adata.uns.get(ABOUT, {}))


def _chosen(parts: _Parts, layer: str, codes: bool, label: str) -> tuple[Any, list[str], Any]:
    """The matrix to read, its columns' names, and their kinds if scanpy has noted them."""
    from anndata.io import read_elem

    if codes:
        if parts.codes is None:
            raise InputError(f'{label} has no obsm["{CODES}"]. Give what dimscan encode wrote.')
        width = parts.codes.shape[1]
        names = [str(name) for name in parts.about.get("names", ())][:width] or Numbered.of(width)
        return parts.codes, names, ()
    if layer not in parts.matrices:
        raise no_choice(f'{label} has no matrix "{layer}"', "layer", parts.matrices)
    matrix, var = parts.matrices[layer]
    genes = var if hasattr(var, "iloc") else read_elem(var)
    kinds = genes.get("feature_types", genes.get("feature_type", ()))
    return matrix, list(map(str, genes.index)), list(map(str, kinds))


def _sliceable(element: Any) -> Any:
    from anndata.io import read_elem, sparse_dataset

    encoding = element.attrs.get("encoding-type")
    if encoding == "csr_matrix":
        return sparse_dataset(element)
    return read_elem(element) if encoding == "csc_matrix" else element


def write_h5ad(path: Path, output: Output) -> None:
    source, output = output.source, output.numbered(categories_only=True)
    assert isinstance(source, AnnDataSource)
    if _rebuilds(output):
        with _open_hdf5(path, "w") as (file, check):
            _write_whole(file, _annotated(output, source, None))
            _write_matrix(file, "X", output, check)
    elif source.path is None or source.adata is not None or source.store is not None:
        if source.adata is None:
            with _quiet_anndata() as anndata:
                source.adata = anndata.io.read_elem(source.store)
        copy = as_anndata(output, source)
        with _open_hdf5(path, "w") as (file, _):
            _write_whole(file, copy)
    elif output.in_place:
        shutil.copyfile(source.path, path)
        with _open_hdf5(path, "r+") as (file, check):
            key = "X" if source.layer == "X" else f"layers/{source.layer}"
            key = key if key in file else "raw/X"
            del file[key]
            _write_matrix(file, key, output, check)
    else:  # the file itself is copied, so that its matrices never enter memory
        obs, elements = _additions(output, source)
        shutil.copyfile(source.path, path)
        with _quiet_anndata() as anndata, _open_hdf5(path, "r+") as (file, _):
            for (group, key), content in elements.items():
                if group not in file:
                    anndata.io.write_elem(file, group, {})
                anndata.io.write_elem(file[group], key, content)
            if output.predicts or {*obs, *source.obs} & set(IN_OBS.values()):
                anndata.io.write_elem(file, "obs", obs)


def as_anndata(output: Output, source: AnnDataSource) -> Any:
    output = output.numbered(categories_only=True)
    if _rebuilds(output):
        return _annotated(output, source, output.stacked())
    matrix = output.stacked(output.dtype) if output.in_place else None
    obs, elements = (None, {}) if output.in_place else _additions(output, source)
    with _quiet_anndata() as anndata:
        copy = source.adata.to_memory(copy=True)
        if matrix is None:
            copy.obs = obs
            for (group, key), content in elements.items():
                getattr(copy, group)[key] = content
        elif source.layer == "X":
            copy.X = matrix
        elif source.layer in copy.layers:
            copy.layers[source.layer] = matrix
        else:
            copy.raw = anndata.AnnData(matrix, copy.obs, copy.raw.var)
    return copy


def _rebuilds(output: Output) -> bool:
    return output.origin is None and not output.predicts and not output.in_place


def _write_matrix(file: Any, key: str, output: Output, check: Callable[[], None]) -> None:
    assert isinstance(output.source, AnnDataSource)
    matrix = file.create_dataset(key, (output.source.rows, len(output.names)), output.dtype)
    matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
    for block in output.blocks:
        matrix[block.index[0] : block.index[-1] + 1] = block.values
        check()


def _write_whole(file: Any, adata: Any) -> None:
    """As `AnnData.write_h5ad` does, which takes only a path."""
    with _quiet_anndata() as anndata:
        adata.strings_to_categoricals()
        anndata.io.write_elem(file, "/", adata)
    for part in ("X", "raw"):
        if part in file and getattr(adata, part) is None:  # older readers fail on a stored None
            del file[part]


def _additions(output: Output, source: AnnDataSource) -> tuple[Any, dict[tuple[str, str], Any]]:
    """The new obs, and what goes in obsm and uns."""
    values = output.stacked()
    # HDF5 would take a slash in a name, as in CD4+/CD25, for a folder.
    names = [IN_OBS.get(name, name).replace("/", "|") for name in output.names]
    added = pd.DataFrame(values, source.obs.index, names)
    for place, levels in output.levels.items():
        places = np.nan_to_num(values[:, place], nan=-1).astype(np.intp)
        added[names[place]] = pd.Categorical.from_codes(places, list(levels.labels))
    if output.predicts:
        if replaced := [name for name in names if name in source.obs]:
            output.warn(f"In the result's obs, the new predictions replace: {listed(replaced)}.")
        return pd.concat([source.obs.drop(columns=replaced), added], axis=1), {}
    obs = source.obs.drop(columns=list(IN_OBS.values()), errors="ignore")  # of other codes
    codes = list(output.names[: len(names) - output.given - 2 * bool(output.blamed)])
    for name in (ERROR, TOTAL_COUNT):
        codes = codes[:-1] if codes[-1] == name else codes
    if source.has_codes:
        output.warn(f'The input has an obsm["{CODES}"]. In the result, the new codes replace it.')
    about = {"names": codes, ORIGIN: output.origin}
    elements = {("obsm", CODES): values[:, : len(codes)], ("uns", ABOUT): about}
    return pd.concat([obs, added.iloc[:, len(codes) :]], axis=1), elements


def _annotated(output: Output, source: AnnDataSource, matrix: Any) -> Any:
    with _quiet_anndata() as anndata:
        genes = pd.DataFrame(index=pd.Index(output.names, dtype=object))
        return anndata.AnnData(matrix, source.obs.copy(), genes)


@contextmanager
def _quiet_anndata() -> Iterator[Any]:
    """anndata, which would otherwise warn again of the input, and refuse its nullable strings."""
    import anndata

    nullable_strings = anndata.settings.override(allow_write_nullable_strings=True)
    with warnings.catch_warnings(action="ignore"), nullable_strings:
        yield anndata


@contextmanager
def _open_hdf5(path: Path, mode: str) -> Iterator[tuple[Any, Callable[[], None]]]:
    """The `h5py.File`, and a check to call between large writes. `path` must exist."""
    import h5py

    with _DeferredErrorFile(path, "r+") as disk:
        with h5py.File(disk, mode) as file:
            yield file, disk.check
        disk.check()


class _DeferredErrorFile(io.FileIO):
    """Lets an HDF5 file survive a full disk.

    After one failed write the HDF5 library is unsound, and can crash the process even on another
    file. So it is never told: what the disk refuses is held in memory, and `check` raises later.
    """

    _failure: OSError | None = None
    _held: tuple[tuple[int, bytes], ...] = ()  # by where each belongs

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def write(self, data: Any) -> int:
        start, content = self.tell(), memoryview(data).cast("B")
        try:
            done = 0
            while done < len(content) and not self._failure:
                done += super().write(content[done:])
        except OSError as error:
            self._failure = error.with_traceback(None)
        if self._failure:
            self._held += ((start, bytes(content)),)
            self.seek(start + len(content))
        return len(content)

    def readinto(self, buffer: Any) -> int:
        start, target = self.tell(), memoryview(buffer).cast("B")
        read = super().readinto(target) or 0
        target[read:] = bytes(len(target) - read)
        for at, content in self._held:
            first, last = max(at, start), min(at + len(content), start + len(target))
            if first < last:
                target[first - start : last - start] = content[first - at : last - at]
        return len(target)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._failure = self._failure or error.with_traceback(None)
            return size or 0
