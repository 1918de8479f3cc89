"""dimscan explain"""

from pathlib import Path
from typing import Annotated

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import plain_console, printable


def explain(
    run: options.FinishedRun,
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    nested: options.Nested = False,
    encoder: options.Kind = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FOLDER",
            help="For the tables.",
            show_default="RUN/explain/rankK",
        ),
    ] = None,
) -> None:
    """Say what each variable means, and which features and rows the model misses."""
    from dimscan.cli.explanation import show_explanation
    from dimscan.explain.tables import explanation_of
    from dimscan.run.run import explained_model

    explained = explained_model(dimscan.load(run), tolerance, rank, nested, encoder)
    found = explanation_of(explained)
    output = (
        output or run / "explain" / f"{encoder or ('nested' if nested else 'rank')}{found.rank}"
    )
    found.write(output)  # first, so that a reader who stops early still gets them
    show_explanation(explained, found)
    plain_console().print(printable(f"\nThe whole tables, as CSV: {output}"))
