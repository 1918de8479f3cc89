"""dimscan encode, decode, predict and export"""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console, printable
from dimscan.read_options import FileKeywords, TableKeywords

_FORMATS = "A .csv, .tsv, .parquet, .xlsx or .npy; or like the input, a .tif, .nc or .h5ad."
_File = Annotated[Path, Option("--output", "-o", metavar="FILE", help=_FORMATS)]
_ByPosition = Annotated[
    bool, Option("--by-position", help="Match the features by their order, not their names.")
]


@options.with_intake(FileKeywords)
def encode(
    run: options.FinishedRun,
    inputs: options.Inputs,
    output: Annotated[Path, Option("--output", "-o", metavar="CODES", help=_FORMATS)],
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    nested: options.Nested = False,
    errors: Annotated[
        bool, Option("--errors", help="Add each row's reconstruction error.")
    ] = False,
    by_position: _ByPosition = False,
    **intake: Any,
) -> None:
    """Compute the variables for each row."""
    rows = dimscan.load(run).encode_to(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        nested=nested,
        errors=errors,
        by_position=by_position,
        progress=TerminalProgress(),
        **intake,
    )
    _say_written(rows, output)


@options.with_intake(TableKeywords)
def decode(
    run: options.FinishedRun,
    codes: Annotated[Path, Argument(metavar="CODES", help="What dimscan encode wrote.")],
    output: _File,
    **intake: Any,
) -> None:
    """Rebuild the rows from their variables, in the input's units."""
    rows = dimscan.load(run).decode_to(codes, output, progress=TerminalProgress(), **intake)
    _say_written(rows, output)


@options.with_intake(FileKeywords)
def predict(
    run: options.FinishedRun,
    inputs: options.Inputs,
    output: _File,
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    by_position: _ByPosition = False,
    **intake: Any,
) -> None:
    """Predict the target of a run made with --target, through its variables."""
    rows = dimscan.load(run).predict_to(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        by_position=by_position,
        progress=TerminalProgress(),
        **intake,
    )
    _say_written(rows, output)


def export(
    run: options.FinishedRun,
    onnx: Annotated[Path, Option(metavar="FOLDER", help="For encoder.onnx and decoder.onnx.")],
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    nested: options.Nested = False,
) -> None:
    """Write the encoder and decoder, with their scaling, for R, C++ or a browser."""
    encoder, decoder = dimscan.load(run).export(
        onnx, tolerance=tolerance, rank=rank, nested=nested, progress=TerminalProgress()
    )
    plain_console().print(printable(f"Wrote {encoder} and {decoder}"))


def _say_written(rows: int, output: Path) -> None:
    plain_console().print(printable(f"Wrote {rows:,} row(s) to {output}"))
