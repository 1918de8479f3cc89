"""AnnData: codes and predictions join a copy of the input, and rebuilt genes make a new one."""

import shutil
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan.io.anndata.hdf5 import open_hdf5
from dimscan.io.anndata.reader import ABOUT, CODES, AnnDataSource
from dimscan.io.output import ERROR, IN_OBS, TOTAL_COUNT, Output
from dimscan.io.source import ORIGIN
from dimscan.wording import listed


def write_h5ad(path: Path, output: Output) -> None:
    source, output = output.source, output.numbered(categories_only=True)
    assert isinstance(source, AnnDataSource)
    if _rebuilds(output):
        with open_hdf5(path, "w") as (file, check):
            _write_whole(file, _annotated(output, source, None))
            _write_matrix(file, "X", output, check)
    elif source.path is None or source.adata is not None or source.store is not None:
        if source.adata is None:
            with _quiet_anndata() as anndata:
                source.adata = anndata.io.read_elem(source.store)
        copy = as_anndata(output, source)
        with open_hdf5(path, "w") as (file, _):
            _write_whole(file, copy)
    elif output.in_place:
        shutil.copyfile(source.path, path)
        layer = source.read_options.layer or "X"
        with open_hdf5(path, "r+") as (file, check):
            key = "X" if layer == "X" else f"layers/{layer}"
            key = key if key in file else "raw/X"
            del file[key]
            _write_matrix(file, key, output, check)
    else:  # the file itself is copied, so that its matrices never enter memory
        obs, elements = _additions(output, source)
        shutil.copyfile(source.path, path)
        with _quiet_anndata() as anndata, open_hdf5(path, "r+") as (file, _):
            for (group, key), content in elements.items():
                if group not in file:
                    anndata.io.write_elem(file, group, {})
                anndata.io.write_elem(file[group], key, content)
            if output.predicts or {*obs, *source.obs} & set(IN_OBS.values()):
                anndata.io.write_elem(file, "obs", obs)


def as_anndata(output: Output, source: AnnDataSource) -> Any:
    output = output.numbered(categories_only=True)
    if _rebuilds(output):
        return _annotated(output, source, np.vstack([block.values for block in output.blocks]))
    if output.in_place:
        return _with_matrix(
            source, np.vstack([b.values for b in output.blocks], dtype=output.dtype)
        )
    obs, elements = _additions(output, source)
    with _quiet_anndata():
        copy = source.adata.to_memory(copy=True)  # type: ignore[union-attr]
        copy.obs = obs
        for (group, key), content in elements.items():
            getattr(copy, group)[key] = content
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


def _with_matrix(source: AnnDataSource, matrix: Any) -> Any:
    """A copy of the input, with this in place of the matrix that was read."""
    layer = source.read_options.layer or "X"
    with _quiet_anndata() as anndata:
        copy = source.adata.to_memory(copy=True)  # type: ignore[union-attr]
        if layer == "X":
            copy.X = matrix
        elif layer in copy.layers:
            copy.layers[layer] = matrix
        else:
            copy.raw = anndata.AnnData(matrix, copy.obs, copy.raw.var)
    return copy


def _write_whole(file: Any, adata: Any) -> None:
    """As `AnnData.write_h5ad` does, which takes only a path."""
    with _quiet_anndata() as anndata:
        adata.strings_to_categoricals()
        anndata.io.write_elem(file, "/", adata)
    for part in ("X", "raw"):
        if part in file and getattr(adata, part) is None:  # older readers fail on a stored None
            del file[part]


def _additions(
    output: Output, source: AnnDataSource
) -> tuple[pd.DataFrame, dict[tuple[str, str], Any]]:
    """The new obs, and what goes in obsm and uns."""
    values = np.vstack([block.values for block in output.blocks])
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
    codes = list(output.names[:-2] if output.blamed else output.names)
    codes = codes[:-1] if codes[-1] == ERROR else codes
    codes = codes[:-1] if codes[-1] == TOTAL_COUNT else codes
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

    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        warnings.simplefilter("ignore")
        yield anndata
