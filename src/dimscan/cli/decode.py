"""dimscan decode"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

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
    **read_options: Any,
) -> None:
    """Rebuild the rows from their variables, in the input's units."""
    rows = dimscan.load(run).decode_to(
        codes, output, encoder=encoder, progress=TerminalProgress(), **read_options
    )
    say_written(rows, output)
