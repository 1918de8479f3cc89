"""AnnData: codes are added to a copy of the input, and rebuilt genes make a new one."""

import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dimscan.data.readers.cells import ABOUT, CODES, Cells
from dimscan.data.source import ORIGIN
from dimscan.data.writers.hdf5 import open_hdf5
from dimscan.data.writers.output import ERROR, Output

_ERRORS = f"dimscan_{ERROR}"  # in obs


def write_h5ad(path: Path, output: Output, cells: Cells) -> None:
    if output.origin is None:
        with open_hdf5(path, "w") as (file, check):
            _write_whole(file, _annotated(output, cells, None))
            matrix = file.create_dataset("X", (cells.rows, len(output.names)), output.dtype)
            matrix.attrs.update({"encoding-type": "array", "encoding-version": "0.2.0"})
            for block in output.blocks:
                matrix[block.index[0] : block.index[-1] + 1] = block.values
                check()
    elif cells.path is None or cells.adata is not None:
        copy = as_anndata(output, cells)
        with open_hdf5(path, "w") as (file, _):
            _write_whole(file, copy)
    else:  # the file itself is copied, so that its matrices never enter memory
        codes, obs, about = _codes(output, cells)
        shutil.copyfile(cells.path, path)
        with _quietly() as anndata, open_hdf5(path, "r+") as (file, _):
            for group, key, content in (("obsm", CODES, codes), ("uns", ABOUT, about)):
                if group not in file:
                    anndata.io.write_elem(file, group, {})
                anndata.io.write_elem(file[group], key, content)
            if _ERRORS in obs or _ERRORS in cells.obs:
                anndata.io.write_elem(file, "obs", obs)


def as_anndata(output: Output, cells: Cells) -> Any:
    if output.origin is None:
        return _annotated(output, cells, np.vstack([block.values for block in output.blocks]))
    codes, obs, about = _codes(output, cells)
    with _quietly():
        copy = cells.adata.to_memory(copy=True)  # type: ignore[union-attr]
        copy.obsm[CODES], copy.obs, copy.uns[ABOUT] = codes, obs, about
    return copy


def _write_whole(file: Any, adata: Any) -> None:
    """As `AnnData.write_h5ad` does, which takes only a path."""
    with _quietly() as anndata:
        adata.strings_to_categoricals()
        anndata.io.write_elem(file, "/", adata)
    for part in ("X", "raw"):
        if part in file and getattr(adata, part) is None:  # older readers fail on a stored None
            del file[part]


def _codes(output: Output, cells: Cells) -> tuple[Any, pd.DataFrame, dict[str, Any]]:
    """What goes in obsm, obs and uns."""
    values, names = np.vstack([block.values for block in output.blocks]), list(output.names)
    obs = cells.obs.drop(columns=_ERRORS, errors="ignore")  # those were of other codes
    if names[-1] == ERROR:
        values, names, obs[_ERRORS] = values[:, :-1], names[:-1], values[:, -1]
    if cells.has_codes:
        output.warn(f'The input has an obsm["{CODES}"]. In the result, the new codes replace it.')
    return values, obs, {"names": names, ORIGIN: output.origin}


def _annotated(output: Output, cells: Cells, matrix: Any) -> Any:
    with _quietly() as anndata:
        genes = pd.DataFrame(index=pd.Index(output.names, dtype=object))
        return anndata.AnnData(matrix, cells.obs.copy(), genes)


@contextmanager
def _quietly() -> Iterator[Any]:
    """anndata, which would otherwise warn again of the input, and refuse its nullable strings."""
    import anndata

    with warnings.catch_warnings(), anndata.settings.override(allow_write_nullable_strings=True):
        warnings.simplefilter("ignore")
        yield anndata
