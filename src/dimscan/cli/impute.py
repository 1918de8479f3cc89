"""dimscan impute"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console, printable, table
from dimscan.read_options import FeatureKeywords
from dimscan.wording import counted, share

_MOST_LISTED = 50


@options.with_read_options(FeatureKeywords)
def impute(
    run: options.FinishedRun,
    inputs: options.Inputs,
    output: options.OutputFile,
    tolerance: options.Tolerance = None,
    rank: options.Rank = None,
    encoder: options.Kind = None,
    marks: Annotated[
        Path | None, Option(metavar="FILE", help="Also write this, with 1 for each filled cell.")
    ] = None,
    error_table: Annotated[
        Path | None, Option(metavar="FILE", help="Also write every column's error to this CSV.")
    ] = None,
    probabilities: Annotated[
        Path | None, Option(metavar="FILE", help="Also write each filled level's probability.")
    ] = None,
    by_position: options.ByPosition = False,
    force: options.Force = False,
    **read_options: Any,
) -> None:
    """Fill the holes in the input. Every other cell stays as it is."""
    from dimscan.report.numbers import miss, miss_title  # which imports NumPy

    loaded = dimscan.load(run)
    errors = loaded.impute_to(
        inputs,
        output,
        tolerance=tolerance,
        rank=rank,
        encoder=encoder,
        marks=marks,
        error_table=error_table,
        probabilities=probabilities,
        by_position=by_position,
        force=force,
        progress=TerminalProgress(),
        **read_options,
    )
    console, gappy = plain_console(), errors[errors["filled"] > 0]
    if len(gappy) > _MOST_LISTED:
        gappy = gappy.sort_values(
            "error" if "accuracy" in gappy else "rms_error", ascending=False, kind="stable"
        )
    lines = [
        [
            name,
            f"{row['filled']:,}",
            *([miss(row), share(row["error"])] if row["error"] >= 0 else "--"),
        ]
        for name, row in gappy.head(_MOST_LISTED).iterrows()
    ]
    if lines:
        transforms = loaded.summary["transforms"]
        whole = (
            "deviance"
            if "counts" in transforms
            else "variation"
            if "accuracy" in errors
            else "variance"
        )
        console.print("\nThe error to expect, from test cells that were hidden as these are")
        console.print(table(["Column", "Filled", miss_title(errors), f"Of its {whole}"], lines))
    if (more := len(gappy) - len(lines)) and not error_table:
        console.print(f"… and {more:,} more with a lower or unknown error. --error-table has all.")
    console.print(printable(f"Filled {counted(int(gappy['filled'].sum()), 'cell')} in {output}"))
