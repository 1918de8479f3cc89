"""`fit --effort instant --missing keep` and `impute`, beside IterativeImputer and missMDA.

A fifth of the cells of each corpus set, and of a sample of WorldClim, are removed at random. Every
method gets the whole table. Its error is over the removed cells of the set's test rows, as a share
of that of each column's mean. missMDA's rank is chosen on the removed cells of the validation rows.
The peers' results wait in the work folder, so a second call measures only dimscan.
"""

import json
import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.common import climate
from benchmarks.common.commands import cost_of, cost_of_fit
from benchmarks.common.tables import parser_for, write_table
from benchmarks.peers import imputers
from dimscan.io.atomic import write_atomically
from dimscan.numerics.arrays import FloatArray, IntArray

REMOVED = 0.2
RANK_ROWS = 2000  # on which missMDA's rank is chosen; all rows would take hours
CLIMATE_ROWS = (70_000, 15_000, 15_000)


class Table(NamedTuple):
    name: str
    truth: FloatArray  # centred and scaled, so that every method sees the same numbers
    gappy: FloatArray
    part: IntArray

    @classmethod
    def of(cls, name: str, values: FloatArray, part: IntArray, scale: str) -> "Table":
        values = values[:, np.ptp(values, axis=0) > 0].astype(np.float64)
        spread = values.std(axis=0)
        truth = (values - values.mean(axis=0)) / (spread if scale == "standard" else spread.mean())
        removed = np.random.default_rng(0).random(truth.shape) < REMOVED
        return cls(name, truth, np.where(removed, np.nan, truth), part)

    def sample(self, count: int) -> "Table":
        rows = np.random.default_rng(0).permutation(len(self.part))[:count]
        return Table(self.name, self.truth[rows], self.gappy[rows], self.part[rows])

    def error(self, filled: FloatArray, part: int) -> float:
        scored = np.isnan(self.gappy) & (self.part == part)[:, None]
        misses = np.nan_to_num(filled) - self.truth  # a cell that was left empty gets the mean
        return float(np.sum(misses[scored] ** 2) / np.sum(self.truth[scored] ** 2))

    def errors(self, filled: FloatArray) -> dict[str, float]:
        return {"error": self.error(filled, 2), "validation_error": self.error(filled, 1)}


def tables() -> Iterator[Table]:
    paths = sorted(Path(os.environ.get("DIMSCAN_DATA", "."), "corpus").glob("*.npz"))
    if not paths:
        sys.exit("Set DIMSCAN_DATA to a folder that holds corpus/.")
    for path in paths:
        if (data := dict(np.load(path)))["scale"] != "counts":
            yield Table.of(path.stem, data["X"], data["part"], str(data["scale"]))
    rng, pairs = np.random.default_rng(0), zip(climate.parts(), CLIMATE_ROWS, strict=True)
    values = [rng.choice(rows.values, count, replace=False) for rows, count in pairs]
    yield Table.of("worldclim", np.vstack(values), np.repeat(range(3), CLIMATE_ROWS), "standard")


def by_peers(table: Table, folder: Path, rscript: Path) -> Iterator[dict[str, Any]]:
    for method in ("IterativeImputer", "imputePCA"):
        if not (kept := folder / f"{method}.json").exists():
            if method == "imputePCA":
                few = table.sample(RANK_ROWS)
                rank = imputers.best_rank(few.gappy, partial(few.error, part=1), rscript)
                found = imputers.impute_pca(table.gappy, rank, rscript)
            else:
                found = imputers.iterative(table.gappy)
            line = {"method": method, **table.errors(found.values)}
            line |= {"cpu_seconds": found.cpu_seconds, "setting": found.setting}
            write_atomically(kept, json.dumps(line).encode())
        yield json.loads(kept.read_bytes())


def by_dimscan(table: Table, folder: Path) -> dict[str, Any]:
    """Both commands, from their start, with no report."""
    gappy, filled, run = folder / "gappy.npy", folder / "filled.npy", folder / "run"
    np.save(gappy, table.gappy)
    options = ["--effort", "instant", "--scale", "center", "--missing", "keep", "--no-report"]
    costs = cost_of_fit(run, gappy, *options), cost_of("impute", run, gappy, "-o", filled)
    line = {"method": "dimscan", **table.errors(np.load(filled))}
    return line | {"cpu_seconds": sum(each.cpu_seconds for each in costs), "setting": "instant"}


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--rscript", type=Path, required=True, help="an Rscript that has missMDA")
    parser.add_argument("--peers-only", action="store_true", help="and write no table")
    options, lines = parser.parse_args(), []
    for table in tables():
        (folder := options.work / table.name).mkdir(parents=True, exist_ok=True)
        found = list(by_peers(table, folder, options.rscript))
        if not options.peers_only:
            best = min(each["error"] for each in found)
            for each in (*found, by_dimscan(table, folder)):
                line = {"data": table.name, **each, "over_best_peer": each["error"] / best}
                lines.append(
                    {k: f"{v:.3g}" if isinstance(v, float) else v for k, v in line.items()}
                )
            print(lines[-1], flush=True)
    if lines:
        write_table(options.table, lines)


if __name__ == "__main__":
    main()
