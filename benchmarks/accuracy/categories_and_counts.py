"""`fit --effort instant` on planted mixed tables and counts: the signal count, and the depth.

A variable's correlation with depth is the larger of that with the total and with its logarithm.
"""

import shutil
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import dimscan
from benchmarks.common import planted_categories_and_counts as planted
from benchmarks.common.tables import parser_for, write_table
from dimscan.numerics.arrays import unit_columns

SHAPES = [(0, False), *product((2, 3, 4, 5), (False, True))]


class Quiet(dimscan.Progress):
    def warning(self, message: str) -> None:
        pass


def cases(seed: int) -> Iterator[tuple[str, int, bool, Any, dict[str, Any]]]:
    for dimension, curved in SHAPES:
        own = [seed, dimension, int(curved)]
        number = int(np.random.default_rng(own).integers(1 << 30))
        table = planted.mixed_table(dimension, number, curved)
        yield "mixed", dimension, curved, table, {"categories": "auto"}
        yield (
            "poisson",
            dimension,
            curved,
            planted.counts(dimension, number, curved),
            {"counts": True},
        )
        dispersed = planted.counts(dimension, number, curved, dispersion=0.3)
        yield (
            "negative binomial",
            dimension,
            curved,
            dispersed,
            {"counts": True, "dispersion": "auto"},
        )


def measured(data: Any, folder: Path, options: dict[str, Any]) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    run = dimscan.fit(data, folder, effort="instant", report=False, progress=Quiet(), **options)
    signal = run.summary["signal"]
    line = {"count": signal["count"], "baseline_count": signal["pca_count"]}
    line["dispersion"] = run.summary["distortion"].get("dispersion")
    for key, encoder in (("depth_correlation", None), ("baseline_depth_correlation", "pca")):
        line[key] = None
        if "counts" in options and (rank := signal["count" if encoder is None else "pca_count"]):
            codes = run.encode(data, rank=rank, encoder=encoder, progress=Quiet()).to_numpy()  # type: ignore[arg-type]
            depths = np.column_stack([data.sum(axis=1), np.log(data.sum(axis=1))])
            line[key] = round(float(np.abs(unit_columns(codes).T @ unit_columns(depths)).max()), 3)
    return line


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--data", help="only this kind")
    options, lines = parser.parse_args(), []
    for seed in options.seeds:
        for name, dimension, curved, data, given in cases(seed):
            if options.data in (None, name):
                line = {"data": name, "dimension": dimension, "curved": curved, "seed": seed}
                lines.append(line | measured(data, options.work, given))
                print(*lines[-1].values(), flush=True)
    write_table(options.table, lines)


if __name__ == "__main__":
    main()
