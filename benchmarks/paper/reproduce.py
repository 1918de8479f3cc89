"""The paper's experiment on WorldClim, under its own protocol and the fast one.

Each fit joins the tables as it ends, and a second call trains only what they lack. Once they are
whole, this rebuilds the tables and figures of docs/reproduction.md, for which it needs no data.
"""

import argparse
import sys
from pathlib import Path

import dimscan
from benchmarks.common import climate
from benchmarks.common.tables import RESULTS
from benchmarks.paper import page, training
from benchmarks.paper.results import Results
from benchmarks.paper.sweeps import SWEEPS
from dimscan.settings import Compute

TABLES = RESULTS / "paper"
PAGE = Path(__file__).parents[2] / "docs" / "reproduction.md"
_BY_NAME = {sweep.name: sweep for sweep in SWEEPS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=Path, help="Another folder for the tables and the page.")
    parser.add_argument("--sweeps", nargs="+", choices=_BY_NAME, help="Train only these.")
    parser.add_argument("--workers", type=int, help="Cores to use; by default all.")
    options = parser.parse_args()
    folder, asked = (
        options.tables or TABLES,
        [_BY_NAME[name] for name in options.sweeps or _BY_NAME],
    )

    if wanted := training.unfinished(folder, asked):
        compute, progress = Compute(options.workers), dimscan.TerminalProgress()
        training.train(folder, list(wanted), climate.data(), compute, progress)
    if lacking := training.unfinished(folder, SWEEPS):
        print("The page waits for:", ", ".join(f"{s.name} ({n})" for s, n in lacking.items()))
        return
    page.write(PAGE, options.tables or PAGE.parent, Results(folder))
    print(f"Wrote {(options.tables or PAGE.parent) / PAGE.name}, and its figures.")


if __name__ == "__main__":
    try:
        main()
    except dimscan.DimscanError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run the same command again to carry on.")
