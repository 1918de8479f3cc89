"""`fit --counts --effort instant`, beside GLM-PCA on real counts and scanpy on a large matrix.

glmpca has no way to encode new rows. So its loadings get ours, which finds each test row's
likeliest codes and matches its total. One dimscan fit gives every rank, and glmpca takes one fit
for each. The large matrix is planted, with 20 cell types and 5 gradients.
"""

import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from benchmarks.common.commands import cost_of, cost_of_fit
from benchmarks.common.tables import parser_for, read_table, write_table
from benchmarks.peers.environment import run_peer
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.glm_pca import log_likelihood, means_of

REAL, RANKS = ("pbmc_umi", "microbiome_counts"), (2, 5, 10)
CELLS, GENES, BLOCK = 100_000, 20_000, 1000
INSTANT = ["--counts", "--effort", "instant", "--no-report"]
WEAK_PRIOR = 10.0  # times the spread of glmpca's own codes


def deviance(counts: FloatArray, means: FloatArray) -> float:
    return float(2 * np.sum(xlogy(counts, counts / np.maximum(means, 1e-300)) - counts + means))


def line(data: str, measure: str, ours: float, peer: float | None = None) -> dict[str, Any]:
    shown = {"dimscan": ours, "peer": peer, "ratio": peer and ours / peer}
    return {"data": data, "measure": measure} | {
        k: f"{v:.4g}" if v else "" for k, v in shown.items()
    }


def on_real(name: str, work: Path, python: Path) -> Iterator[dict[str, Any]]:
    if not (path := Path(os.environ.get("DIMSCAN_DATA", "."), "corpus", f"{name}.npz")).exists():
        sys.exit("Set DIMSCAN_DATA to a folder that holds corpus/.")
    data, files = np.load(path), [work / f"{part}.npy" for part in ("train", "validation", "test")]
    parts = [data["X"][data["part"] == number].astype(np.float64) for number in range(3)]
    for file, counts in zip(files, parts, strict=True):
        np.save(file, counts)
    given = [files[0], "--validation", files[1], "--test", files[2], *INSTANT]
    cost = cost_of_fit(work / "run", *given)
    curves = json.loads((work / "run/summary.json").read_bytes())["curves"]
    train, _, test = parts
    whole = deviance(test, np.outer(test.sum(axis=1), train.sum(axis=0) / train.sum()))
    peers = [run_peer(python, "glmpca", path, work / f"{name}{k}.npz", k, "poi") for k in RANKS]
    for rank, peer in zip(RANKS, peers, strict=True):
        slopes = peer["loadings"] * WEAK_PRIOR * peer["factors"].std(axis=0)
        means = means_of(test, np.hstack([slopes, peer["coefX"]]).T, 0)
        yield line(
            name,
            f"test deviance at rank {rank}",
            curves["best"][rank],
            deviance(test, means) / whole,
        )
    for unit in ("seconds", "cpu_seconds"):
        yield line(name, unit, getattr(cost, unit), sum(float(each[unit]) for each in peers))
    # Whether it needs a negative binomial, around the last of those fits.
    tried = np.geomspace(0.001, 10, 41)
    gains = [log_likelihood(test, means, each) - log_likelihood(test, means, 0) for each in tried]
    yield line(name, "likeliest dispersion", tried[np.argmax(gains)])
    yield line(name, "its gain over Poisson, in nats a cell", max(gains))


def write_cells(path: Path) -> None:
    import anndata

    rng, blocks = np.random.default_rng(0), []
    usual = rng.normal(0, 1.8, GENES).astype(np.float32)
    effects = (rng.normal(0, 1.5, (25, GENES)) * (rng.random((25, GENES)) < 0.03)).astype(
        np.float32
    )
    for _ in range(CELLS // BLOCK):
        types = rng.integers(20, size=(BLOCK, 1)) == np.arange(20)
        rates = np.exp(
            usual + np.hstack([types, rng.normal(0, 0.4, (BLOCK, 5))], dtype=np.float32) @ effects
        )
        rates *= rng.lognormal(np.log(1800), 0.5, (BLOCK, 1)) / rates.sum(axis=1, keepdims=True)
        blocks.append(sparse.csr_matrix(rng.poisson(rates), dtype=np.float32))
    cells = anndata.AnnData(sparse.vstack(blocks))
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(path, convert_strings_to_categoricals=False)


def on_large(work: Path, python: Path) -> Iterator[dict[str, Any]]:
    if not (path := work / "cells.h5ad").exists():
        write_cells(path)
    name, run = f"{CELLS:,} × {GENES:,}", work / "large"
    peer = float(run_peer(python, "scanpy", path, work / "scanpy.npz")["seconds"])
    fit = cost_of_fit(run, path, *INSTANT)
    encode = cost_of("encode", run, path, "--tolerance", "auto", "-o", work / "codes.h5ad")
    yield line(
        name, "signal count", json.loads((run / "summary.json").read_bytes())["signal"]["count"]
    )
    yield line(name, "seconds to fit", fit.seconds, peer)
    yield line(name, "seconds to fit and encode", fit.seconds + encode.seconds, peer)
    alone = cost_of_fit(work / "baseline", path, *INSTANT, "--encoder", "pca")
    yield line(name, "seconds to fit with --encoder pca", alone.seconds, peer)
    yield line(name, "peak MiB", max(fit.peak_mib, encode.peak_mib))


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--peers", type=Path, required=True, help="a Python with glmpca and scanpy")
    parser.add_argument("--parts", nargs="+", choices=[*REAL, "large"], default=[*REAL, "large"])
    options, lines = parser.parse_args(), []
    options.work.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        where = options.work, options.peers
        for found in on_large(*where) if part == "large" else on_real(part, *where):
            lines.append(found)
            print(*found.values(), flush=True)
    measured = {each["data"] for each in lines}
    write_table(
        options.table, [e for e in read_table(options.table) if e["data"] not in measured] + lines
    )


if __name__ == "__main__":
    main()
