"""AnnData: cells × genes, in memory, in an .h5ad file or in a Zarr store."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from dimscan.errors import InputError
from dimscan.extras import require
from dimscan.io.arrow import as_arrow
from dimscan.io.numpy.reader import Matrix
from dimscan.io.output import Output
from dimscan.io.source import ORIGIN, reading
from dimscan.names import Numbered
from dimscan.read_options import ReadOptions
from dimscan.wording import choices

CODES = "X_dimscan"  # in obsm
ABOUT = "dimscan"  # in uns: the codes' names, and their model


class AnnDataSource(Matrix):
    """A file's matrix stays on the disk, unless it is stored by column or in the older layout."""

    format_options = ("layer",)

    def __init__(
        self, data: Any, read_options: ReadOptions, codes: bool = False, store: Any = None
    ) -> None:
        self.store = store  # a Zarr group, if `data` is the path of one
        self.path = data if isinstance(data, Path) else None
        self.adata = None if self.path else data  # for a file, only if it had to be read whole
        label = str(self.path or "The AnnData")
        with ExitStack() as resources:
            with reading_h5ad(label):
                parts = self._stored(self.path, resources) if self.path else _parts(self.adata)
                self.obs: pd.DataFrame = parts["obs"]
                matrix, names, origin = _chosen(parts, read_options.layer, codes, label)
                if self.adata is None:
                    matrix = _sliceable(matrix)
                elif hasattr(matrix, "iloc"):
                    matrix = matrix.to_numpy()
                if matrix.shape != (len(self.obs), len(names)):
                    raise ValueError("the matrix does not match its names")
            super().__init__(label, matrix, read_options, names)
            self.resources = resources.pop_all()
        self.rename_repeats()
        if others := [name for name in parts["matrices"] if name != (read_options.layer or "X")]:
            self.not_read.append(f"its other matrices, {choices(others)}. Choose one with --layer")
        self.origin, self.has_codes = origin, parts["codes"] is not None
        columns = {str(name): as_arrow(column) for name, column in self.obs.items()}
        self.annotations = {"obs_names": as_arrow(self.obs.index), **columns}

    def place(self, index: int) -> str:
        return f'cell "{self.obs.index[index]}"'

    def position(self, index: int) -> str:
        return f"cell {index + 1:,}"

    def wrap_result(self, output: Output) -> Any:
        from dimscan.io.anndata.writer import as_anndata  # which imports this module

        return as_anndata(output, self) if self.path is None else super().wrap_result(output)

    def _stored(self, path: Path, resources: ExitStack) -> dict[str, Any]:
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
        return {
            "obs": read(file["obs"]),
            "matrices": {
                name: (x, lambda var=var: read(var)) for name, (x, var) in matrices.items()
            },
            "codes": file.get(f"obsm/{CODES}"),
            "about": read(file[f"uns/{ABOUT}"]) if f"uns/{ABOUT}" in file else {},
        }


def open_codes(data: Any, read_options: ReadOptions) -> AnnDataSource:
    """The codes in obsm, in place of the genes."""
    return AnnDataSource(data, read_options, codes=True)


@contextmanager
def reading_h5ad(label: str) -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of older layouts, and of names that are not unique
        # anndata's own errors derive from Exception alone, and are private.
        with reading(label, "AnnData", Exception):
            yield


def _parts(adata: Any) -> dict[str, Any]:
    matrices = {name: (layer, lambda: adata.var) for name, layer in adata.layers.items() if name}
    matrices |= {} if adata.X is None else {"X": (adata.X, lambda: adata.var)}
    if adata.raw is not None:
        matrices.setdefault("raw", (adata.raw.X, lambda: adata.raw.var))
    about = adata.uns.get(ABOUT, {})
    return {"obs": adata.obs, "matrices": matrices, "codes": adata.obsm.get(CODES), "about": about}


def _chosen(
    parts: dict[str, Any], layer: str | None, codes: bool, label: str
) -> tuple[Any, list[str], str | None]:
    """The matrix to read, its columns' names, and the model that made it if it is codes."""
    if codes:
        if (matrix := parts["codes"]) is None:
            raise InputError(f'{label} has no obsm["{CODES}"]. Give what dimscan encode wrote.')
        width, about = matrix.shape[1], parts["about"]
        names = [str(name) for name in about.get("names", ())][:width] or Numbered.of(width)
        return matrix, names, about.get(ORIGIN)
    if (layer or "X") not in parts["matrices"]:
        raise InputError(
            f'{label} has no matrix "{layer or "X"}". '
            f"Give --layer one of: {choices(parts['matrices']) or 'it has none'}."
        )
    matrix, genes = parts["matrices"][layer or "X"]
    return matrix, [str(name) for name in genes().index], None


def _sliceable(element: Any) -> Any:
    from anndata import io

    encoding = element.attrs.get("encoding-type")
    if encoding == "csr_matrix":
        return io.sparse_dataset(element)
    return io.read_elem(element) if encoding == "csc_matrix" else element
