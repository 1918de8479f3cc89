"""dimscan decode"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, say_written
from dimscan.read_options import TableKeywords


@options.with_read_options(TableKeywords)
def decode(
    run: options.FinishedRun,
    codes: Annotated[Path, Argument(metavar="CODES", help="What dimscan encode wrote.")],
    output: options.OutputFile,
    encoder: options.Kind = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add the probability of each category's level.")
    ] = False,
    depth: Annotated[
        str | None, Option(metavar="N|COLUMN", help="Give counts with this total, not shares.")
    ] = None,
    model: Annotated[
        str | None, Option(metavar="NAME", help="Which made the codes, if nothing records that.")
    ] = None,
    **read_options: Any,
) -> None:
    """Rebuild the rows from their variables, in the input's units."""
    rows = dimscan.load(run).decode_to(
        codes,
        output,
        encoder=encoder,
        probabilities=probabilities,
        depth=depth,
        model=model,
        progress=TerminalProgress(),
        **read_options,
    )
    say_written(rows, output)
