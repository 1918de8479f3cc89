"""glmpca, scanpy and prince, for an environment that has those and need not have dimscan.

Arguments: the method, its input, the .npz to write, and any settings. The .npz has the seconds and
the CPU-seconds that the method took once it was imported.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Arrays = dict[str, Any]


def glm_pca(path: str, rank: str, family: str) -> Callable[[], Arrays]:
    """On the training rows, with the package's defaults. If it diverges, it says to raise the
    penalty; only the attempt that ends is timed."""
    from glmpca.glmpca import GlmpcaError, glmpca

    data = np.load(path)
    counts = data["X"][data["part"] == 0]

    def fitted() -> Arrays:
        for penalty in 10.0 ** np.arange(7):
            np.random.seed(0)  # noqa: NPY002 - it draws from the global state
            started = time.process_time()
            try:
                found = glmpca(counts.T, int(rank), fam=family, penalty=penalty)
            except GlmpcaError:
                continue
            arrays = {name: found[name] for name in ("loadings", "coefX", "factors")}
            return arrays | {"penalty": penalty, "cpu_seconds": time.process_time() - started}
        raise SystemExit("glmpca diverged at every penalty.")

    return fitted


def scanpy_pca(path: str) -> Callable[[], Arrays]:
    """Its tutorial's steps: 2,000 genes and 50 components."""
    import scanpy

    def fitted() -> Arrays:
        cells = scanpy.read_h5ad(path)
        scanpy.pp.normalize_total(cells)
        scanpy.pp.log1p(cells)
        scanpy.pp.highly_variable_genes(cells, n_top_genes=2000)
        scanpy.tl.pca(cells)
        return {"scores": cells.obsm["X_pca"]}

    return fitted


def famd(path: str, rank: str) -> Callable[[], Arrays]:
    import pandas as pd
    import prince

    table = pd.read_parquet(path)

    def fitted() -> Arrays:
        model = prince.FAMD(n_components=int(rank), engine="scipy").fit(table)
        return {"scores": model.row_coordinates(table).to_numpy(), "variances": model.eigenvalues_}

    return fitted


def main() -> None:
    method, given, written, *settings = sys.argv[1:]
    methods: dict[str, Any] = {"glmpca": glm_pca, "scanpy": scanpy_pca, "prince": famd}
    run = methods[method](given, *settings)
    started, cpu = time.perf_counter(), time.process_time()
    arrays = run()
    spent = {"seconds": time.perf_counter() - started, "cpu_seconds": time.process_time() - cpu}
    np.savez(written, **(spent | arrays))


if __name__ == "__main__":
    main()
