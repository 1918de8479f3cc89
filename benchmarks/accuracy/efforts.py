"""`dimscan fit` on WorldClim at each effort and seed: variables, time and peak memory.

Each run is the command itself, from the rasters to the report, in a fresh folder. A row is added
to the table as its run ends, and a second call makes only the runs that the table lacks.
"""

import statistics
from pathlib import Path
from typing import Any, get_args

import numpy as np

import dimscan
from benchmarks.common.commands import THIS_PYTHON, add_other, cost_of_fit
from benchmarks.common.tables import parser_for, read_table, write_table
from dimscan.datasets import worldclim
from dimscan.intake.read import read
from dimscan.read_options import ReadOptions
from dimscan.settings import TOLERANCES, Effort
from dimscan.wording import percent

SEEDS, COMPARED = (0, 1, 2), 4
COLUMNS = [percent(tolerance) for tolerance in TOLERANCES]
OTHER_CURVES = {"nested": "ordered", "columns": "columns", "pca": "pca"}


def agreement(layers: Path, folders: list[Path]) -> str:
    """The least |r| of one of the last run's four variables with its like in any of the runs."""
    cells = read(layers, ReadOptions()).values[::40]
    codes = [dimscan.load(each).encode(cells, rank=COMPARED).T for each in folders]
    pairs = [np.diag(np.corrcoef(codes[-1], each), COMPARED) for each in codes]
    return f"{np.abs(pairs).min():.3f}"


def measure(layers: Path, work: Path, effort: str, seed: int) -> dict[str, Any]:
    folder, arguments = work / f"{effort}-{seed}", (layers, "--effort", effort, "--seed", seed)
    cost = cost_of_fit(folder, *arguments)
    summary = dimscan.load(folder).summary
    table, errors = summary["effective_dimension"], summary["curves"]["best"]
    return {
        "effort": effort,
        "seed": seed,
        **{name: row["best"] for name, row in zip(COLUMNS, table, strict=True)},
        **{
            name: " ".join(str(row.get(curve) or "-") for row in table)
            for name, curve in OTHER_CURVES.items()
        },
        "seconds": round(cost.seconds),
        "peak_mib": cost.peak_mib,
        "least_r": agreement(layers, [work / f"{effort}-{each}" for each in SEEDS if each <= seed]),
        "errors_from_rank_1": " ".join(f"{error:.2e}" for error in errors[1:17]),
    }


def compare(layers: Path, work: Path, effort: str, other: Path) -> None:
    """Print the counts and the time of this dimscan and of another. The two take turns."""
    for seed in SEEDS:
        for name, python in (("this", THIS_PYTHON), ("other", other)):
            arguments = layers, "--effort", effort, "--seed", seed
            cost = cost_of_fit(work / name, *arguments, python=python)
            table = dimscan.load(work / name).summary["effective_dimension"]
            counts = [row["best"] for row in table]
            print(f"{effort}, seed {seed}, {name}: {counts} in {cost.seconds:.0f} s")


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--efforts", nargs="+", default=get_args(Effort))
    add_other(parser)
    options = parser.parse_args()
    layers = worldclim.obtain("10m", None, dimscan.TerminalProgress())
    if options.other:
        for effort in options.efforts:
            compare(layers, options.work, effort, options.other)
        return

    rows = read_table(options.table)
    for effort in options.efforts:
        for seed in SEEDS:
            if not any((row["effort"], int(row["seed"])) == (effort, seed) for row in rows):
                rows.append(measure(layers, options.work, effort, seed))
                write_table(options.table, rows)

    names = [*COLUMNS, "seconds", "peak_mib"]
    print("Medians", *names)
    for effort in options.efforts:
        own = [row for row in rows if row["effort"] == effort]
        print(effort, *(statistics.median(int(row[name]) for row in own) for name in names))


if __name__ == "__main__":
    main()
