"""dimscan report"""

from pathlib import Path
from typing import Annotated

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import plain_console, printable


def report(
    run: options.FinishedRun,
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    encoder: options.Kind = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="The page.", show_default="RUN/report.html"),
    ] = None,
) -> None:
    """Build a run's report again, or for other variables. This trains nothing."""
    path = dimscan.load(run).report(output, tolerance=tolerance, rank=rank, encoder=encoder)
    plain_console().print(printable(f"Wrote {path}"))
