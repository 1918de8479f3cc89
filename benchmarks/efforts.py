"""`dimscan fit` on WorldClim at each effort and seed: variables, time and peak memory.

Each run is the command itself, from the rasters to the report, in a fresh folder. A row is added
to the table as its run ends, and a second call makes only the runs that the table lacks.
"""

import statistics
from pathlib import Path
from typing import Any, get_args

from commands import cost_of_fit
from common import parser_for, read_table, write_table

import dimscan
from dimscan.datasets import worldclim
from dimscan.settings import TOLERANCES, Effort
from dimscan.util.wording import percent

SEEDS = (0, 1, 2)
COLUMNS = [percent(tolerance) for tolerance in TOLERANCES]
OTHER_CURVES = {"nested": "ordered", "columns": "columns", "pca": "pca"}


def measure(layers: Path, folder: Path, effort: str, seed: int) -> dict[str, Any]:
    cost = cost_of_fit(folder, layers, "--effort", effort, "--seed", seed)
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
        "errors_from_rank_1": " ".join(f"{error:.2e}" for error in errors[1:17]),
    }


def main() -> None:
    parser = parser_for(__file__, __doc__)
    parser.add_argument("--efforts", nargs="+", default=get_args(Effort))
    options = parser.parse_args()
    layers = worldclim.obtain("10m", None, dimscan.TerminalProgress())
    rows = read_table(options.table)

    for effort in options.efforts:
        for seed in SEEDS:
            if not any((row["effort"], int(row["seed"])) == (effort, seed) for row in rows):
                rows.append(measure(layers, options.work / f"{effort}-{seed}", effort, seed))
                write_table(options.table, rows)

    names = [*COLUMNS, "seconds", "peak_mib"]
    print("Medians", *names)
    for effort in options.efforts:
        own = [row for row in rows if row["effort"] == effort]
        print(effort, *(statistics.median(int(row[name]) for row in own) for name in names))


if __name__ == "__main__":
    main()
