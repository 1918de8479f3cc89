"""dimscan export"""

from pathlib import Path
from typing import Annotated

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console, printable


def export(
    run: options.FinishedRun,
    onnx: Annotated[Path, Option(metavar="FOLDER", help="For encoder.onnx and decoder.onnx.")],
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    nested: options.Nested = False,
    encoder: options.Kind = None,
) -> None:
    """Write the encoder and decoder, with their scaling, for R, C++ or a browser."""
    first, second = dimscan.load(run).export(
        onnx,
        tolerance=tolerance,
        rank=rank,
        nested=nested,
        encoder=encoder,
        progress=TerminalProgress(),
    )
    plain_console().print(printable(f"Wrote {first} and {second}"))
