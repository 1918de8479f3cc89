"""`fit --effort instant` on WorldClim, and on long and wide data.

Each part's rows replace those in the table as that part ends.
"""

import shutil
import statistics
from collections.abc import Callable, Iterator
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

import dimscan
from benchmarks.common import climate
from benchmarks.common.commands import cost_of_fit
from benchmarks.common.tables import parser_for, read_table, write_table
from benchmarks.peers import methods
from benchmarks.speed import large_data
from dimscan.datasets.synthetic import curved
from dimscan.intake.read import read
from dimscan.numerics.curves import effective_dimension
from dimscan.read_options import ReadOptions
from dimscan.settings import TOLERANCES

INSTANT = ("--effort", "instant")
SAMPLES, SAMPLE_ROWS, RANK, ROUNDS = 4, 100_000, 6, 3

Figures = Iterator[tuple[str, object]]


def counts(errors: list[float]) -> str:
    return " ".join(str(effective_dimension(np.array(errors), each) or "-") for each in TOLERANCES)


def worldclim(work: Path) -> Figures:
    costs = [cost_of_fit(work / "worldclim", climate.layers(), *INSTANT) for _ in range(ROUNDS)]
    curves = dimscan.load(work / "worldclim").summary["curves"]
    for name in ("pca", "columns", "linear_encoder"):
        yield f"variables, {name}", counts(curves[name])
    yield "seconds", statistics.median(cost.seconds for cost in costs)


def columns(work: Path) -> Figures:
    parts, names = climate.parts(), read(climate.layers(), ReadOptions()).features
    for name, choose in (("VIF", methods.by_variance_inflation), ("QR", methods.pivoted_qr)):
        order = choose(parts.train)
        yield f"variables, {name}", counts([1, *methods.linear_errors(parts, order)])
        forced = ("--keep", ",".join(names[each] for each in order), "--no-report")
        cost_of_fit(work / "forced", climate.layers(), *INSTANT, *forced)
        errors = dimscan.load(work / "forced").summary["curves"]["columns"]
        yield f"variables, {name} with a curved decoder", counts(errors)


def repeatability(work: Path) -> Figures:
    """Disjoint samples of cells, each fitted with its own seed, and all applied to other cells."""
    cells = read(climate.layers(), ReadOptions())
    order, codes = np.random.default_rng(0).permutation(len(cells.values)), []
    frame = pd.DataFrame(cells.values[order], columns=cells.features)
    for number in range(SAMPLES):
        frame[number * SAMPLE_ROWS :][:SAMPLE_ROWS].to_parquet(work / "cells.parquet", index=False)
        cost_of_fit(
            work / "cells", work / "cells.parquet", *INSTANT, "--seed", number, "--no-report"
        )
        codes.append(
            dimscan.load(work / "cells").encode(frame[-SAMPLE_ROWS:], rank=RANK, encoder="linear")
        )
    least = np.min([first.corrwith(second) for first, second in combinations(codes, 2)], axis=0)
    yield "least r of each variable over all pairs", " ".join(f"{each:.3f}" for each in least)


def long(work: Path) -> Figures:
    """`inspect` reads every row, and trains nothing."""
    seconds, peaks = np.zeros((ROUNDS, 2, 2)), np.zeros((ROUNDS, 2, 2))  # then by size and command
    output = ("-o", work / "run")
    for size in (1, 10):
        large_data.generate(work / f"long-{size}", size)
    for turn, (place, size) in product(range(ROUNDS), enumerate((1, 10))):
        layers = work / f"long-{size}" / "rasters"
        shutil.rmtree(work / "run", ignore_errors=True)
        # `cost_of` would count this process's own peak, which a command inherits from it.
        costs = (
            large_data.measure("inspect", layers),
            large_data.measure("fit", layers, *INSTANT, *output),
        )
        seconds[turn, place], peaks[turn, place] = zip(*costs, strict=True)
    for command, name in enumerate(("inspect", "fit")):
        few, many = np.median(seconds[..., command], axis=0)
        yield f"{name}, time with ten times the rows over before", many / few
        yield f"{name}, seconds added", many - few
        yield f"{name}, peak MiB", int(peaks[..., command].max())


def wide(work: Path) -> Figures:
    np.save(work / "wide.npy", curved(2000, 3, 20_000, noise=0.01, seed=0).astype(np.float32))
    ratios = []
    for _ in range(ROUNDS):
        pca = cost_of_fit(work / "run", work / "wide.npy", *INSTANT, "--encoder", "pca")
        ratios.append(cost_of_fit(work / "run", work / "wide.npy", *INSTANT).seconds / pca.seconds)
    yield "time over the same command with PCA alone", statistics.median(ratios)
    for name in ("pca", "columns", "linear_encoder"):
        yield f"variables, {name}", counts(dimscan.load(work / "run").summary["curves"][name])


PARTS: dict[str, Callable[[Path], Figures]] = {
    each.__name__: each for each in (worldclim, columns, repeatability, long, wide)
}


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        rows = [row for row in read_table(options.table) if row["part"] != part]
        for quantity, value in PARTS[part](options.work):
            shown = f"{value:.3g}" if isinstance(value, float) else value
            rows.append({"part": part, "quantity": quantity, "value": shown})
            print(f"{part}: {quantity}: {shown}", flush=True)
        write_table(options.table, sorted(rows, key=lambda row: list(PARTS).index(row["part"])))


if __name__ == "__main__":
    main()
