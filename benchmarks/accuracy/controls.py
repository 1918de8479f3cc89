"""`fit` on data whose dimension is known, and on small real data, all with the same settings.

The real sets are looked for in $DIMSCAN_DATA, and left out if they are not there. Each result
replaces its own row of the table.
"""

import os
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits, make_swiss_roll

import dimscan
from benchmarks.common.tables import parser_for, read_table, write_table
from dimscan.datasets.synthetic import curved
from dimscan.settings import TOLERANCES
from dimscan.wording import percent

ROWS, SKEWED_ROWS = 20_000, 3000


def controls() -> Iterator[tuple[str, Any]]:
    rng = np.random.default_rng(0)
    yield "gaussian-rank-5", rng.normal(size=(ROWS, 5)) @ rng.normal(size=(5, 12))
    yield "uniform-rank-5", rng.random((ROWS, 5)) @ rng.normal(size=(5, 12))
    yield "gaussian-noise", rng.normal(size=(ROWS, 20))
    shape = SKEWED_ROWS, 5
    for kind, sources in {
        "lognormal": rng.lognormal(size=shape),
        "pareto": rng.pareto(3, shape),
        "student": rng.standard_t(3, shape),
        "zero-inflated": rng.exponential(size=shape) * (rng.random(shape) < 0.3),
    }.items():
        yield f"{kind}-rank-5", sources @ rng.normal(size=(5, 12))
    for dimension in (2, 3, 5):
        yield f"manifold-{dimension}", curved(ROWS, dimension, 24, noise=0.01, seed=0)
    yield "swiss-roll", make_swiss_roll(ROWS, random_state=0)[0]
    yield "manifold-2-200-rows", curved(200, 2, 24, noise=0.01, seed=0)
    yield "manifold-3-20000-columns", curved(1500, 3, 20_000, noise=0.01, seed=0)
    yield "manifold-3-2-million-rows", curved(2_000_000, 3, 20, noise=0.01, seed=0)
    yield "digits", load_digits().data
    folder = Path(os.environ.get("DIMSCAN_DATA", "."))
    if (path := folder / "tecator_meats.csv").exists():
        yield "tecator", np.loadtxt(path, delimiter=",", skiprows=1)[:, :100]
    if (path := folder / "10x_pbmc68k_reduced.h5ad").exists():
        yield "pbmc", path


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("names", nargs="*", help="Only these controls.")
    parser.add_argument("--effort", default="standard")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    rows = {(row["data"], row["effort"]): row for row in read_table(options.table)}
    for name, values in controls():
        if options.names and name not in options.names:
            continue
        started = time.perf_counter()
        run = dimscan.fit(values, options.work / f"{name}-{options.effort}", effort=options.effort)
        row = {"data": name, "effort": options.effort}
        for curve in ("pca", "best"):
            table = run.summary["effective_dimension"][: len(TOLERANCES)]
            row |= {f"{curve} {percent(each['tolerance'])}": each[curve] for each in table}
        row["noise_after"] = run.summary["diagnostics"]["noise_after"]
        rows[name, options.effort] = row
        print(*row.values(), f"{time.perf_counter() - started:.0f} s", flush=True)
        print(*(f"  {finding}" for finding in run.summary["findings"]), sep="\n", flush=True)
        write_table(options.table, list(rows.values()))


if __name__ == "__main__":
    main()
