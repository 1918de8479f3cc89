"""The signal count on data of known dimension, beside two rules for the eigenvalues of PCA.

A Gaussian has random loadings and the same noise in every column. It is above the detection limit
if its weakest component would stand out from the noise in a sample as large as the training rows
(Baik, Ben Arous and Péché 2005). dimscan has its default options; the other rules get all the rows.
"""

import shutil
import warnings
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import dimscan
from benchmarks.common.tables import parser_for, write_table
from dimscan.datasets.synthetic import curved
from dimscan.numerics.arrays import FloatArray

SHAPES = [("tall", (2000, 30)), ("tall", (1000, 100)), ("wide", (200, 500)), ("wide", (100, 2000))]
RANKS, NOISES = (1, 2, 3, 5, 7, 10), (0.1, 0.3, 0.5, 0.8)
SHEET_ROWS, SHEET_NOISES = (3000, 300, 1500), (0.02, 0.1, 0.25, 0.5)
NOISE_REPEATS, SHUFFLES = 3, 20
TRAINING_SHARE = 0.7


def gavish_donoho(values: FloatArray) -> int:
    """Singular values above ω(β) times their median (Gavish and Donoho 2014)."""
    singular = np.linalg.svd(values - values.mean(axis=0), compute_uv=False)
    beta = min(values.shape) / max(values.shape)
    omega = 0.56 * beta**3 - 0.95 * beta**2 + 1.82 * beta + 1.43
    return int(np.sum(singular > omega * np.median(singular)))


def parallel_analysis(values: FloatArray, rng: np.random.Generator) -> int:
    """Leading eigenvalues above the 95th percentile of those of shuffled columns (Horn 1965)."""
    scaled = (values - values.mean(axis=0)) / values.std(axis=0)
    tables = [scaled, *(rng.permuted(scaled, axis=0) for _ in range(SHUFFLES))]
    own, *shuffled = (np.linalg.svd(each, compute_uv=False) for each in tables)
    return int(np.argmin(own > np.quantile(shuffled, 0.95, axis=0)))


def cases(rng: np.random.Generator) -> Iterator[tuple[dict[str, Any], FloatArray]]:
    for form, (rows, columns) in SHAPES:
        for _ in range(NOISE_REPEATS):
            facts = {"data": "noise", "dimension": 0, "noise": 1.0, "detectable": True}
            yield facts, rng.normal(size=(rows, columns))
        for rank, noise in product(RANKS, NOISES):
            loadings = rng.normal(size=(rank, columns))
            loadings *= np.sqrt((1 - noise) * columns) / np.linalg.norm(loadings)
            weakest = np.linalg.svd(loadings, compute_uv=False)[-1] ** 2 / noise
            facts = {"data": f"{form} Gaussian", "dimension": rank, "noise": noise}
            facts["detectable"] = bool(weakest > np.sqrt(columns / (TRAINING_SHARE * rows)))
            own = np.sqrt(noise) * rng.normal(size=(rows, columns))
            yield facts, rng.normal(size=(rows, rank)) @ loadings + own
    for rows, dimension, noise, columns in product(SHEET_ROWS, (2, 3), SHEET_NOISES, (40, 120)):
        sheet = curved(rows, dimension, columns, 0, seed=int(rng.integers(2**31)))
        own = np.sqrt(noise) * rng.normal(size=sheet.shape)
        facts = {
            "data": f"sheet of {rows} rows",
            "dimension": dimension,
            "noise": noise,
            "detectable": True,
        }
        yield facts, np.sqrt(1 - noise) * sheet / sheet.std(axis=0) + own


def measured(values: FloatArray, folder: Path, rng: np.random.Generator) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    signal = dimscan.fit(values, folder, effort="instant", report=False).summary["signal"]
    return {
        "count": signal["count"],
        "interval": "-".join(map(str, signal["interval"] or ())),
        "linear_count": signal["linear_count"],
        "pca_count": signal["pca_count"],
        "floor": signal["floor"] and round(signal["floor"], 3),
        "gavish_donoho": gavish_donoho(values),
        "parallel_analysis": parallel_analysis(values, rng),
    }


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--seed", type=int, default=0, help="the rules were developed on others")
    options, lines = parser.parse_args(), []
    warnings.simplefilter("ignore", UserWarning)  # that the wide sets have few test rows
    for facts, values in cases(np.random.default_rng(options.seed)):
        found = measured(values, options.work, np.random.default_rng(0))
        lines.append(facts | dict(zip(("rows", "columns"), values.shape, strict=True)) | found)
        print(*lines[-1].values(), flush=True)
    write_table(options.table, lines)
    for kind in dict.fromkeys(line["data"] for line in lines):
        own = [line for line in lines if line["data"] == kind and line["detectable"]]
        methods = ("count", "pca_count", "gavish_donoho", "parallel_analysis")
        hits = {each: sum(line[each] == line["dimension"] for line in own) for each in methods}
        ends = [
            (line["dimension"], *map(int, line["interval"].split("-")))
            for line in own
            if line["interval"]
        ]
        hits["interval"] = sum(low <= truth <= high for truth, low, high in ends)
        print(f"{kind}, of {len(own)}: {hits}")


if __name__ == "__main__":
    main()
