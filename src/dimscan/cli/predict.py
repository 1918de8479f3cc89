"""dimscan predict"""

from typing import Any

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, say_written
from dimscan.read_options import FileKeywords


@options.with_read_options(FileKeywords)
def predict(
    run: options.FinishedRun,
    inputs: options.Inputs,
    output: options.OutputFile,
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    encoder: options.Kind = None,
    novelty: options.Novelty = False,
    by_position: options.ByPosition = False,
    **read_options: Any,
) -> None:
    """Predict the target of a run made with --target, through its variables."""
    rows = dimscan.load(run).predict_to(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        encoder=encoder,
        novelty=novelty,
        by_position=by_position,
        progress=TerminalProgress(),
        **read_options,
    )
    say_written(rows, output)
