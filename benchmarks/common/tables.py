"""Where each benchmark works, and the table of its name that it keeps in `results/`."""

import argparse
import csv
import io
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from dimscan.io.atomic import write_atomically

RESULTS = Path(__file__).parents[1] / "results"
Row = tuple[str, str, object]  # the case, what is measured, and its value


def parser_for(script: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--work", type=Path, default=Path("runs", Path(script).stem))
    parser.add_argument("--table", type=Path, default=RESULTS / f"{Path(script).stem}.csv")
    return parser


def read_table(path: Path) -> list[dict[str, Any]]:
    """Empty if there is none yet."""
    return list(csv.DictReader(path.read_text().splitlines())) if path.exists() else []


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomically(path, text.getvalue().encode())


def run_steps(
    script: str, description: str | None, steps: Mapping[str, Callable[..., Iterable[Row]]]
) -> None:
    """Those that the command line names. The table keeps the rows of the others."""
    parser = parser_for(script, description)
    parser.add_argument("--steps", nargs="+", choices=steps, default=list(steps))
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)

    for step in options.steps:
        rows = [each for each in read_table(options.table) if each["step"] != step]
        for case, measure, value in steps[step]():
            print(step, case, measure, value, sep="\t", flush=True)
            rows.append({"step": step, "case": case, "measure": measure, "value": value})
        if rows:
            write_table(options.table, rows)
