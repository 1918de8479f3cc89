"""AnnData: codes and predictions join a copy of the input, and rebuilt genes make a new one."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan.io.anndata.hdf5 import open_hdf5
from dimscan.io.anndata.reader import ABOUT, CODES, AnnDataSource
from dimscan.io.names import listed
from dimscan.io.output import ERROR, Output
from dimscan.io.source import ORIGIN

_ERRORS = f"dimscan_{ERROR}"  # in obs


def write_h5ad(path: Path, output: Output) -> None:
    source = output.source
    assert isinstance(source, AnnDataSource)
    if _rebuilds(output):
        with open_hdf5(path, "w") as (file, check):
            _write_whole(file, _annotated(output, source, None))
            matrix = file.create_dataset("X", (source.rows, len(output.names)), output.dtype)
            matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            for block in output.blocks:
                matrix[block.index[0] : block.index[-1] + 1] = block.values
                check()
    elif source.path is None or source.adata is not None:
        copy = as_anndata(output, source)
        with open_hdf5(path, "w") as (file, _):
            _write_whole(file, copy)
    else:  # the file itself is copied, so that its matrices never enter memory
        obs, elements = _additions(output, source)
        shutil.copyfile(source.path, path)
        with _quiet_anndata() as anndata, open_hdf5(path, "r+") as (file, _):
            for (group, key), content in elements.items():
                if group not in file:
                    anndata.io.write_elem(file, group, {})
                anndata.io.write_elem(file[group], key, content)
            if output.predicts or _ERRORS in obs or _ERRORS in source.obs:
                anndata.io.write_elem(file, "obs", obs)


def as_anndata(output: Output, source: AnnDataSource) -> Any:
    if _rebuilds(output):
        return _annotated(output, source, np.vstack([block.values for block in output.blocks]))
    obs, elements = _additions(output, source)
    with _quiet_anndata():
        copy = source.adata.to_memory(copy=True)  # type: ignore[union-attr]
        copy.obs = obs
        for (group, key), content in elements.items():
            getattr(copy, group)[key] = content
    return copy


def _rebuilds(output: Output) -> bool:
    return output.origin is None and not output.predicts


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
    values, names = np.vstack([block.values for block in output.blocks]), list(output.names)
    if output.predicts:
        return _with_predictions(output, source.obs, values), {}
    obs = source.obs.drop(columns=_ERRORS, errors="ignore")  # those were of other codes
    if names[-1] == ERROR:
        values, names, obs[_ERRORS] = values[:, :-1], names[:-1], values[:, -1]
    if source.has_codes:
        output.warn(f'The input has an obsm["{CODES}"]. In the result, the new codes replace it.')
    return obs, {("obsm", CODES): values, ("uns", ABOUT): {"names": names, ORIGIN: output.origin}}


def _with_predictions(output: Output, obs: pd.DataFrame, values: Any) -> pd.DataFrame:
    """HDF5 would take a slash in a name, as in CD4+/CD25, for a folder."""
    names = [name.replace("/", "|") for name in output.names]
    added = pd.DataFrame(values, obs.index, names)
    if output.classes:
        places = np.nan_to_num(values[:, 0], nan=-1).astype(np.intp)
        added[names[0]] = pd.Categorical.from_codes(places, list(output.classes))
    if replaced := [name for name in names if name in obs]:
        output.warn(f"In the result's obs, the new predictions replace: {listed(replaced)}.")
    return pd.concat([obs.drop(columns=replaced), added], axis=1)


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
