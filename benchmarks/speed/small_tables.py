"""The wall time of `dimscan fit` on tables that are small enough to be cross-validated."""

import pandas as pd
from sklearn import datasets

from benchmarks.common.commands import THIS_PYTHON, add_other, cost_of_fit
from benchmarks.common.tables import parser_for, write_table
from dimscan.datasets.synthetic import curved


def tables() -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """Each with its options."""
    found = {
        name: (getattr(datasets, f"load_{name}")(as_frame=True).data, list[str]())
        for name in ("iris", "wine", "breast_cancer")
    }
    for rows in (300, 1500):
        sheet = pd.DataFrame(curved(rows, 3, 24, 0.02, seed=0)).add_prefix("x")
        found[f"curved, {rows} rows"] = sheet, []
    return found | {"diabetes": (datasets.load_diabetes(as_frame=True).frame, ["--target=target"])}


def main() -> None:
    add_other(parser := parser_for(__file__, __doc__))
    parser.add_argument("--efforts", nargs="+", default=["instant", "standard"])
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)

    rows, path = [], options.work / "table.csv"
    for name, (table, flags) in tables().items():
        table.to_csv(path, index=False)
        for effort in options.efforts:
            own, *other = (
                cost_of_fit(
                    options.work / "run", path, "--effort", effort, *flags, python=each
                ).seconds
                for each in (THIS_PYTHON, *filter(None, [options.other]))
            )
            rows.append({"data": name, "effort": effort, "seconds": f"{own:.1f}"})
            print(*rows[-1].values(), *(f"({own / each:.2f} times the other's)" for each in other))
    if not options.other:
        write_table(options.table, rows)


if __name__ == "__main__":
    main()
