"""The commands that use a finished run: on more rows, or to explain, report or export it."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import dimscan
from dimscan import messages
from dimscan.cli.options import (
    OUTPUT_FORMATS,
    FinishedRun,
    Inputs,
    OutputFile,
    option,
    optional_output,
    output_option,
    reading,
    takes,
)
from dimscan.cli.terminal import CommandProgress, say
from dimscan.read_options import FeatureKeywords, FileKeywords, TableKeywords
from dimscan.settings import VariableKind
from dimscan.wording import counted

_TOLERANCE = option(
    "tolerance", str, "The fewest variables within this error: 0.01, 1%, or auto.", "E"
)
_RANK = option("rank", int, "This many variables.", "K")
_NESTED = option("nested", bool, "Variables that stay the same when more are added.")
_ENCODER = option(
    "encoder", VariableKind, "PCA, own columns or weighted sums, in place of the run's best."
)
_NOVELTY = option("novelty", bool, "Add how unlike the training data each row is, and in what.")
_BY_POSITION = option("by_position", bool, "Match the features by their order, not their names.")
_FORCE = option("force", bool, "Go on even if the model's error on these rows passes 100%.")


@takes(
    _TOLERANCE,
    _RANK,
    _NESTED,
    _ENCODER,
    option("errors", bool, "Add each row's reconstruction error."),
    _NOVELTY,
    option("depth", bool, "Add each row's total count, for decode."),
    _BY_POSITION,
    _FORCE,
    *reading(FileKeywords),
)
def encode(
    run: FinishedRun,
    inputs: Inputs,
    output: Annotated[Path, output_option("CODES", OUTPUT_FORMATS)],
    **options: Any,
) -> None:
    """Compute the variables for each row."""
    rows = dimscan.load(run).encode_to(inputs, output, progress=CommandProgress(), **options)
    _say_written(rows, output)


@takes(
    _ENCODER,
    option("probabilities", bool, "Add the probability of each category's level."),
    option("depth", str, "Give counts with this total, not shares.", "N|COLUMN"),
    option("model", str, "Which made the codes, if nothing records that.", "NAME"),
    *reading(TableKeywords),
)
def decode(
    run: FinishedRun,
    codes: Annotated[Path, Argument(metavar="CODES", help="What dimscan encode wrote.")],
    output: OutputFile,
    **options: Any,
) -> None:
    """Rebuild the rows from their variables, in the input's units."""
    rows = dimscan.load(run).decode_to(codes, output, progress=CommandProgress(), **options)
    _say_written(rows, output)


@takes(
    _TOLERANCE,
    _RANK,
    _ENCODER,
    option("marks", Path, "Also write this, with 1 for each filled cell.", "FILE"),
    option("error_table", Path, "Also write every column's error to this CSV.", "FILE"),
    option("probabilities", Path, "Also write each filled level's probability.", "FILE"),
    _BY_POSITION,
    _FORCE,
    *reading(FeatureKeywords),
)
def impute(run: FinishedRun, inputs: Inputs, output: OutputFile, **options: Any) -> None:
    """Fill the holes in the input. Every other cell stays as it is."""
    from dimscan.cli.results import show_filling_errors

    loaded = dimscan.load(run)
    errors = loaded.impute_to(inputs, output, progress=CommandProgress(), **options)
    show_filling_errors(loaded, errors, are_written="error_table" in options)
    say(f"Filled {counted(int(errors['filled'].sum()), 'cell')} in {output}")


@takes(_TOLERANCE, _RANK, _ENCODER, _NOVELTY, _BY_POSITION, *reading(FileKeywords))
def predict(run: FinishedRun, inputs: Inputs, output: OutputFile, **options: Any) -> None:
    """Predict the target of a run made with --target, through its variables."""
    rows = dimscan.load(run).predict_to(inputs, output, progress=CommandProgress(), **options)
    _say_written(rows, output)


@takes(
    _TOLERANCE,
    _RANK,
    _NESTED,
    _ENCODER,
    optional_output("FOLDER", "For the tables.", "RUN/explain/rankK"),
)
def explain(run: FinishedRun, **which: Any) -> None:
    """Say what each variable means, and which features and rows the model misses."""
    from dimscan.cli.results import show_explanation
    from dimscan.explain.explanation import explanation_of, write_tables
    from dimscan.run.run import explained_model

    output = which.pop("output", None)
    explained = explained_model(dimscan.load(run), **which)
    found = explanation_of(explained)
    kind = which.get("encoder", "nested" if which.get("nested") else "rank")
    output = output or run / "explain" / f"{kind}{found.rank}"
    # First, so that a reader who stops early still gets them.
    write_tables(found, output, messages.Option("output"))
    show_explanation(explained, found)
    say(f"\nThe whole tables, as CSV: {output}")


@takes(_TOLERANCE, _RANK, _ENCODER, optional_output("FILE", "The page.", "RUN/report.html"))
def report(run: FinishedRun, **options: Any) -> None:
    """Build a run's report again, or for other variables. This trains nothing."""
    say(f"Wrote {dimscan.load(run).report(**options)}")


@takes(_TOLERANCE, _RANK, _NESTED, _ENCODER)
def export(
    run: FinishedRun,
    onnx: Annotated[Path, Option(metavar="FOLDER", help="For encoder.onnx and decoder.onnx.")],
    **which: Any,
) -> None:
    """Write the encoder and decoder, with their scaling, for R, C++ or a browser."""
    first, second = dimscan.load(run).export(onnx, progress=CommandProgress(), **which)
    say(f"Wrote {first} and {second}")


def _say_written(rows: int, output: Path) -> None:
    say(f"Wrote {rows:,} row(s) to {output}")
