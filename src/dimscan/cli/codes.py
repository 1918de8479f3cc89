"""dimscan encode, and dimscan decode"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console, printable

_Run = Annotated[Path, Argument(metavar="RUN", help="The folder of a finished fit or scan.")]
_FORMATS = "A .csv, a .npy, or for rasters a .tif."


def encode(
    run: _Run,
    inputs: options.Inputs,
    output: Annotated[Path, Option("--output", "-o", metavar="CODES", help=_FORMATS)],
    tolerance: Annotated[
        str | None, Option(help="The fewest variables within this error: 0.01 or 1%.", metavar="E")
    ] = None,
    rank: Annotated[int | None, Option(help="This many variables.", metavar="K")] = None,
    nested: Annotated[
        bool, Option("--nested", help="Variables that stay the same when more are added.")
    ] = False,
    errors: Annotated[
        bool, Option("--errors", help="Add each row's reconstruction error.")
    ] = False,
) -> None:
    """Compute the variables for each row."""
    codes = dimscan.load(run).encode(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        nested=nested,
        errors=errors,
        progress=TerminalProgress(),
    )
    _say_written(len(codes), output)


def decode(
    run: _Run,
    codes: Annotated[Path, Argument(metavar="CODES", help="What dimscan encode wrote.")],
    output: Annotated[Path, Option("--output", "-o", metavar="FILE", help=_FORMATS)],
) -> None:
    """Rebuild the rows from their variables, in the input's units."""
    _say_written(len(dimscan.load(run).decode(codes, output, progress=TerminalProgress())), output)


def _say_written(rows: int, output: Path) -> None:
    plain_console().print(printable(f"Wrote {rows:,} row(s) to {output}"))
