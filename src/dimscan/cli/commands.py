"""The commands: those that start from data, and then those that use a finished run.

Each imports the numerical libraries only once it runs, so that the help comes at once.
"""

import json
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

import dimscan
from dimscan import messages
from dimscan.cli import options as shared
from dimscan.cli.options import FinishedRun, Inputs, OutputFile, RunFolder, option, reading, takes
from dimscan.cli.terminal import CommandProgress, plain_console, say, table
from dimscan.errors import InputError
from dimscan.io.formats import Data
from dimscan.read_options import DataKeywords, FeatureKeywords, FileKeywords, TableKeywords
from dimscan.settings import (
    FEWEST_TO_TRAIN,
    Effort,
    Encoder,
    FitSettings,
    Protocol,
    Ranking,
    Resolution,
    Rotation,
    Scale,
    ScanEncoder,
    ScanSettings,
    VariableKind,
)
from dimscan.wording import counted, listed, share, with_kinds

_MOST_LISTED = 30  # features
_STATISTICS = ("mean", "std", "min", "max")
_ROWS, _DIMENSION, _FEATURES, _NOISE = 20_000, 3, 24, 0.01  # of the curved demonstration
_TRY_NETWORKS = "Curved variables may do better: repeat this with --effort quick."

_of_model = partial(option, panel="Model and training")
_of_grid = partial(option, panel="Temperatures")
_of_result = partial(option, panel="Reading the result")
_TOLERANCE = option(
    "tolerance", str, "The fewest variables within this error: 0.01, 1%, or auto.", "E"
)
_RANK = option("rank", int, "This many variables.", "K")
_NESTED = option("nested", bool, "Variables that stay the same when more are added.")
_ENCODER = option(
    "encoder", VariableKind, "PCA, own columns, weighted sums or angles, in place of the best."
)
_NOVELTY = option("novelty", bool, "Add how unlike the training data each row is, and in what.")
_BY_POSITION = option("by_position", bool, "Match the features by their order, not their names.")
_FORCE = option("force", bool, "Go on even if the model's error on these rows passes 100%.")
_WHICH, _UNNESTED = (_TOLERANCE, _RANK, _NESTED, _ENCODER), (_TOLERANCE, _RANK, _ENCODER)


@takes(shared.SEED, shared.SCALE, *reading(DataKeywords), settings=FitSettings)
def inspect(
    inputs: Inputs,
    as_json: Annotated[bool, Option("--json", help="Print all of it as JSON.")] = False,
    **options: Any,
) -> None:
    """Show what a fit would use, what it would leave out, and why."""
    progress = CommandProgress()
    found = dimscan.inspect(inputs, progress=progress, **options)
    if as_json:
        print(json.dumps(found, allow_nan=False))
    else:
        _show_inspection(found)
    for warning in found["warnings"]:
        progress.warning(warning)


def _show_inspection(found: dict[str, Any]) -> None:
    from dimscan.names import by_reason

    features = found["features"]
    say(f"{found['rows']:,} rows of {len(features):,} features would be used.")
    if task := found.get("task"):
        classes = [f"{c} ({n:,})" for c, n in zip(task["classes"], task["class_rows"], strict=True)]
        kind = f"{len(classes)} classes: {listed(classes, _MOST_LISTED)}" if classes else "numbers"
        say(f"To predict: {listed(task['targets'])}, as {kind}.")
    if given := found.get("given"):
        say(f"Given: {listed(with_kinds(given['names'], given['transforms'], 'number'))}.")
    if parts := found["split"]:
        how = "{train:,} train, {validation:,} validate and {test:,} test".format_map(parts)
        how = "A fit would cross-validate them" if parts["cross_validated"] else how
        say(f"{how}, by {parts['method']}.")
    transforms, categories = found["transforms"], found["transforms"].get("categories", {})
    shown = with_kinds(features[:_MOST_LISTED], transforms)
    notes = {name: f" × {weight:.3g}" for name, weight in transforms.get("weights", {}).items()}
    if counts := transforms.get("counts"):
        say(f"They are counts, with a median total of {counts['depth']:,.0f}.")
    lines = [
        [
            shown[place] + notes.get(name, ""),
            *("" if name in categories else f"{found[each][place]:.5g}" for each in _STATISTICS),
        ]
        for place, name in enumerate(features[:_MOST_LISTED])
    ]
    header = ["Feature", "Mean", "Std", "Min", "Max"]
    if found["holes"]:
        header.append("Missing")
        lines = [
            [*line, f"{count:,}"] for line, count in zip(lines, found["missing"], strict=False)
        ]
    plain_console().print("", table(header, lines))
    if len(features) > _MOST_LISTED:
        say(f"… and {len(features) - _MOST_LISTED:,} more, which --json lists.")

    left_out = [
        f"{len(names):,} column(s), {why}: {listed(names)}"
        for why, names in by_reason(found["dropped_columns"]).items()
    ]
    extreme = found["outlier_rows"]
    if incomplete := found["dropped_rows"] - found["empty_rows"] - len(extreme):
        left_out.append(f"{incomplete:,} row(s) with a missing value or no weight")
    if found["empty_rows"]:
        left_out.append(f"{found['empty_rows']:,} row(s) with no counts")
    if extreme:
        left_out.append(f"{len(extreme):,} extreme row(s): {listed(extreme, _MOST_LISTED, '; ')}")
    if found["unsampled_rows"]:
        left_out.append(f"{found['unsampled_rows']:,} usable row(s), beyond --max-rows")
    left_out += found["not_read"]
    say("\nLeft out:" if left_out else "\nNothing is left out.")
    say(*(f"  {line}" for line in left_out), *found["offers"])


@takes(
    option("tolerance", str, "Put the effort into this error: 0.02, 2% or auto.", "E"),
    option("rank", int, "Find this many variables and no other number.", "K"),
    option("effort", Effort, "instant takes seconds. Then networks: up to 1, 5 or 20 minutes."),
    option("encoder", Encoder, "Deliver only this kind of variable; network takes the best."),
    option("keep", list[str], "Force these into every set of own columns.", "A,B"),
    option(
        "whiten", bool, "Give each variable variance 1, and not the scale that keeps distances."
    ),
    option("rotate", Rotation, "Rotate the variables so that each has a few large weights."),
    *shared.MACHINES,
    *shared.PREPARING,
    shared.REPORT,
    *reading(DataKeywords),
    settings=FitSettings,
)
def fit(inputs: Inputs, output: RunFolder, **options: Any) -> None:
    """Find the fewest variables for each tolerance, and the models that compute them."""
    from dimscan.cli.results import show_next_steps, show_run
    from dimscan.io.open import suggested_suffix

    run = dimscan.fit(inputs, output, progress=CommandProgress(), **options)
    show_run(run, str(output))
    trains = options["encoder"] == "network" and run.summary["rows"]["train"] >= FEWEST_TO_TRAIN
    if options["effort"] == "instant" and trains:
        say(_TRY_NETWORKS)
    region = [f"--{n}={options[n]}" for n in ("bounds", "mask") if options.get(n)]
    suffix = suggested_suffix(inputs[0], "sample_dims" in options)
    suffix = ".nc" if suffix == ".npy" and "given" in options else suffix  # which has names
    show_next_steps(run, output, [*inputs, *region], suffix)


@takes(
    *shared.MACHINES,
    shared.of_compute("shard", str, "Train this share of the grid, for merge.", "I/N"),
    *shared.PREPARING,
    shared.of_target("encoder", ScanEncoder, "linear counts weighted sums of the features."),
    _of_model("protocol", Protocol, "paper is the published Adam recipe; fast gets there sooner."),
    _of_model("depths", str, "Hidden layers; a list compares them. 0 is the linear VAE.", "2,4,8"),
    _of_model("width", int, "Units in a hidden layer."),
    _of_model("latents", int, "Latent variables."),
    _of_model("steps", int, "Updates a fit may make, in place of the protocol's budget."),
    _of_grid("points", int, "Points on the log grid."),
    _of_grid("t_max", float, "The highest temperature."),
    _of_grid("t_min", float, "The lowest temperature."),
    _of_grid("temperature", float, "Train this one point in place of a grid.", "T"),
    _of_result("ranking", Ranking, "The score that orders the latents."),
    _of_result("tolerance", str, "Also report this tolerance: 0.02, 2% or auto.", "E"),
    _of_result("power_window", str, "Fit the power law over these ranks.", "FIRST,LAST"),
    shared.REPORT,
    *reading(DataKeywords),
    settings=ScanSettings,
)
def scan(inputs: Inputs, output: RunFolder, **options: Any) -> None:
    """Scan a β-VAE's temperature, and count the variables that each tolerance needs."""
    from dimscan.cli.results import show_run

    for name, example in (("power_window", "4,17"), ("depths", "2,4,8,16")):
        if name in options:
            options[name] = _whole_numbers(name, options[name], example)
    run = dimscan.scan(inputs, output, progress=CommandProgress(), **options)
    if shard := options.get("shard"):
        say(f"Shard {shard} is in {output}. When all are done: dimscan merge SHARD... -o RUN")
    else:
        show_run(run, str(output))


def _whole_numbers(name: str, text: str, example: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        flag, advice = messages.Option(name), messages.Option(name, example, example)
        said = f' cannot be "{text}". Give whole numbers with commas: '
        raise InputError(flag, said, advice, ".") from None


@takes(shared.REPORT)
def merge(
    shards: Annotated[
        list[Path],
        Argument(
            metavar="SHARD",
            help="The folders that scan --shard I/N wrote.",
            callback=shared.expanded,
        ),
    ],
    output: RunFolder,
    workers: Annotated[
        int | None, Option(help="Cores to measure on.", metavar="N", show_default="up to 4")
    ] = None,
    **options: Any,
) -> None:
    """Make one run of all the shards of a scan. This trains nothing, and needs no input."""
    from dimscan.cli.results import show_run

    run = dimscan.merge(shards, output, workers=workers, progress=CommandProgress(), **options)
    show_run(run, str(output))


@takes(
    option("effort", Effort, "As for dimscan fit.", default="quick"), shared.WORKERS, shared.DEVICE
)
def demo(
    data: Annotated[
        Literal["curved", "digits", "worldclim"],
        Argument(
            help="curved is generated here; digits comes with scikit-learn; worldclim is "
            "downloaded if it is not found."
        ),
    ] = "curved",
    output: Annotated[
        Path | None, shared.output_option("RUN", "The run folder.", "dimscan-demo-DATA")
    ] = None,
    **options: Any,
) -> None:
    """Fit curved data of known dimension, handwritten digits, or the paper's climate data."""
    from dimscan.cli.results import show_run
    from dimscan.datasets import synthetic, worldclim

    output = output or Path(f"dimscan-demo-{data}")
    progress = CommandProgress()
    source: Data
    scale: Scale = "standard"
    if data == "worldclim":
        source = worldclim.obtain("10m", None, progress)
    elif data == "digits":
        from sklearn.datasets import load_digits

        progress.notice("Handwritten digits of 8 × 8 pixels (Alpaydin and Kaynak 1998).")
        # The pixels share one unit, and standardising would inflate those that are nearly blank.
        source, scale = load_digits(as_frame=True).data, "center"
    else:
        progress.notice(
            f"Generating {_FEATURES} noisy, curved functions of {_DIMENSION} variables."
        )
        source = synthetic.curved(_ROWS, _DIMENSION, _FEATURES, _NOISE, seed=0)
    run = dimscan.fit(source, output, scale=scale, progress=progress, **options)
    show_run(run, str(output))
    if data == "curved":
        found, by_pca = (run.effective_dimension("1%", curve) for curve in ("best", "pca"))
        own, linear = (share(run.summary["curves"][name][_DIMENSION]) for name in ("best", "pca"))
        say(
            f"\nTrue dimension: {_DIMENSION}. At 1% error dimscan needs {found}; "
            f"PCA needs {by_pca}.\nWith {_DIMENSION} variables, dimscan's error is {own}, and "
            f"PCA's is {linear}."
        )
    if options["effort"] == "instant":
        say(_TRY_NETWORKS)


def download(
    data: Annotated[Literal["worldclim"], Argument(help="The data set.")],
    resolution: Annotated[
        Resolution, Option(help="Cell size, in minutes or seconds of arc.")
    ] = "10m",
    url: Annotated[
        str | None, Option(help="A web folder that holds the zip, in place of WorldClim's own.")
    ] = None,
) -> None:
    """Fetch WorldClim's 19 bioclimatic layers into $DIMSCAN_DATA, and print their folder."""
    from dimscan.datasets import worldclim

    print(worldclim.obtain(resolution, url, CommandProgress()))


@takes(
    *_WHICH,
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
    output: Annotated[Path, shared.output_option("CODES", shared.OUTPUT_FORMATS)],
    **options: Any,
) -> None:
    """Compute the variables for each row."""
    rows = dimscan.load(run).encode_to(inputs, output, progress=CommandProgress(), **options)
    _say_written(rows, output)


@takes(
    _ENCODER,
    option("probabilities", bool, "Add the probability of each category's level."),
    option("depth", str, "Give counts with this total, not shares.", "N|COLUMN"),
    option("given", list[str], "Set these given columns for all rows.", "A=VALUE"),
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
    *_UNNESTED,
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


@takes(*_UNNESTED, _NOVELTY, _BY_POSITION, *reading(FileKeywords))
def predict(run: FinishedRun, inputs: Inputs, output: OutputFile, **options: Any) -> None:
    """Predict the target of a run made with --target, through its variables."""
    rows = dimscan.load(run).predict_to(inputs, output, progress=CommandProgress(), **options)
    _say_written(rows, output)


@takes(*_WHICH, shared.optional_output("FOLDER", "For the tables.", "RUN/explain/rankK"))
def explain(run: FinishedRun, **which: Any) -> None:
    """Say what each variable means, and which features and rows the model misses."""
    from dimscan.cli.results import show_explanation
    from dimscan.explain.explanation import explanation_of, write_tables
    from dimscan.run.run import explained_model

    output = which.pop("output", None)
    explained = explained_model(dimscan.load(run), progress=CommandProgress(), **which)
    found = explanation_of(explained)
    kind = which.get("encoder", "nested" if which.get("nested") else "rank")
    output = output or run / "explain" / f"{kind}{found.rank}"
    # First, so that a reader who stops early still gets them.
    write_tables(found, output, messages.Option("output"))
    show_explanation(explained, found)
    say(f"\nThe whole tables, as CSV: {output}")


@takes(*_UNNESTED, shared.optional_output("FILE", "The page.", "RUN/report.html"))
def report(run: FinishedRun, **options: Any) -> None:
    """Build a run's report again, or for other variables. This trains nothing."""
    say(f"Wrote {dimscan.load(run).report(progress=CommandProgress(), **options)}")


@takes(*_WHICH)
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
