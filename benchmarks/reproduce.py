"""The paper's experiment on WorldClim, under its own protocol and the fast one.

Each fit joins the tables as it ends, and a second call trains only what they lack.
"""

import argparse
from pathlib import Path

import climate
from reproduction import training
from reproduction.sweeps import SWEEPS

import dimscan
from dimscan.settings import Compute

_BY_NAME = {sweep.name: sweep for sweep in SWEEPS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    here = Path(__file__).parent
    parser.add_argument("--tables", type=Path, default=here / "reproduction" / "tables")
    parser.add_argument("--sweeps", nargs="+", choices=_BY_NAME, default=list(_BY_NAME))
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()

    options.tables.mkdir(parents=True, exist_ok=True)
    if wanted := training.unfinished(options.tables, [_BY_NAME[name] for name in options.sweeps]):
        compute, progress = Compute(options.workers), dimscan.TerminalProgress()
        training.train(options.tables, list(wanted), climate.parts(), compute, progress)


if __name__ == "__main__":
    main()
