"""dimscan encode"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, say_written
from dimscan.read_options import FileKeywords


@options.with_read_options(FileKeywords)
def encode(
    run: options.FinishedRun,
    inputs: options.Inputs,
    output: Annotated[Path, Option("--output", "-o", metavar="CODES", help=options.OUTPUT_FORMATS)],
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    nested: options.Nested = False,
    encoder: options.Kind = None,
    errors: Annotated[
        bool, Option("--errors", help="Add each row's reconstruction error.")
    ] = False,
    novelty: options.Novelty = False,
    depth: Annotated[
        bool, Option("--depth", help="Add each row's total count, for decode.")
    ] = False,
    by_position: options.ByPosition = False,
    force: options.Force = False,
    **read_options: Any,
) -> None:
    """Compute the variables for each row."""
    rows = dimscan.load(run).encode_to(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        nested=nested,
        encoder=encoder,
        errors=errors,
        novelty=novelty,
        depth=depth,
        by_position=by_position,
        force=force,
        progress=TerminalProgress(),
        **read_options,
    )
    say_written(rows, output)
