"""The options that several commands share."""

import csv
import functools
import glob
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dimscan.io.formats import input_choices, output_choices
from dimscan.read_options import Missing, Outliers, ReadOptions, SplitBy, TaskKind, flag
from dimscan.settings import Device, Scale, VariableKind

_FEATURES, _FILE, _ROWS = "Features", "Reading the file", "Rows and their split"
COMPUTE = "Where to train"
_RESAMPLING, TARGET = "How sure the answer is", "Predicting a target"


def option(panel: str, text: str, metavar: str | None = None, *flags: str) -> Any:
    return Option(*flags, help=text, rich_help_panel=panel, metavar=metavar)


def expanded(paths: list[Path]) -> list[Path]:
    """With the files that *.tif stands for, since the shells of Windows leave that to us."""
    found = ([] if path.exists() else sorted(glob.glob(str(path))) for path in paths)  # noqa: PTH207
    pairs = zip(paths, found, strict=True)
    return [each for path, names in pairs for each in [*map(Path, names)] or [path]]


Inputs = Annotated[
    list[Path], Argument(metavar="INPUT", help=f"The data: {input_choices()}.", callback=expanded)
]
RunFolder = Annotated[
    Path, Option("--output", "-o", metavar="RUN", help="The run folder to write or resume.")
]
FinishedRun = Annotated[Path, Argument(metavar="RUN", help="The folder of a finished fit or scan.")]
Tolerance = Annotated[
    str | None,
    Option(help="The fewest variables within this error: 0.01, 1%, or auto.", metavar="E"),
]
Rank = Annotated[int | None, Option(help="This many variables.", metavar="K")]
Nested = Annotated[
    bool, Option("--nested", help="Variables that stay the same when more are added.")
]
Kind = Annotated[
    VariableKind | None,
    Option("--encoder", help="PCA, own columns or weighted sums, in place of the run's best."),
]
OUTPUT_FORMATS = f"A file that ends in {output_choices()}."
OutputFile = Annotated[Path, Option("--output", "-o", metavar="FILE", help=OUTPUT_FORMATS)]
Novelty = Annotated[
    bool, Option("--novelty", help="Add how unlike the training data each row is, and in what.")
]
Force = Annotated[
    bool, Option("--force", help="Go on even if the model's error on these rows passes 100%.")
]
ByPosition = Annotated[
    bool, Option("--by-position", help="Match the features by their order, not their names.")
]
Workers = Annotated[int | None, option(COMPUTE, "Cores to use here; by default all.", "N")]
DeviceKind = Annotated[Device, option(COMPUTE, "auto takes this machine's GPU if it has one.")]
Scheduler = Annotated[str | None, option(COMPUTE, "Train on this Dask cluster.", "ADDRESS")]
Report = Annotated[bool, Option(help="Draw report.html and figures/, which takes some seconds.")]
Seed = Annotated[int, Option(help="Seeds the sample, the split and every fit.")]
Scaling = Annotated[
    Scale, option(_FEATURES, "standard gives each feature unit variance; center keeps their sizes.")
]
Validation = Annotated[Path | None, option(_ROWS, "Your own rows to choose models on.", "FILE")]
Test = Annotated[Path | None, option(_ROWS, "Your own rows to report errors on.", "FILE")]
Repeats = Annotated[
    int, option(_RESAMPLING, "Train this many times in all, and compare the answers.", "N")
]
Folds = Annotated[
    int | None, option(_RESAMPLING, "Cross-validate, so that every row is tested once.", "K")
]

# Each keyword of `ReadOptions`: its type, panel, help and placeholder.
_READ_OPTIONS: dict[str, tuple[Any, str, str, str | None]] = {
    "target": (list[str], TARGET, "Rank variables by how well they predict these.", "A,B"),
    "target_file": (Path, TARGET, "Targets on the same grid, or by identifier or order.", "FILE"),
    "task": (TaskKind, TARGET, "Whether numbers in the target are amounts or classes.", None),
    "columns": (list[str], _FEATURES, "Use only these columns or layers; * is any text.", "A,B"),
    "exclude": (list[str], _FEATURES, "Leave out these columns or layers.", "A,B"),
    "label": (list[str], _FEATURES, "Store these, to name and colour the report's rows.", "A,B"),
    "log": (list[str], _FEATURES, "Model the logarithm of these.", "A,B"),
    "periodic": (list[str], _FEATURES, "These are angles, or have this period.", "A,B=24"),
    "categories": (list[str], _FEATURES, "These are categories; auto takes all text.", "auto|A,B"),
    "counts": (bool, _FEATURES, "The features are raw counts, of any depth.", None),
    "dispersion": (str, _FEATURES, "Score counts as negative binomial, not Poisson.", "auto|A"),
    "max_features": (int, _FEATURES, "Of more counts, use the most informative 2,000.", "N"),
    "column_weight": (list[str], _FEATURES, "A=2; or B*, which then count as one; or area.", "A=W"),
    "nodata": (
        list[str],
        _FILE,
        "Numbers or words that mean missing; none guesses none.",
        "-99,nd",
    ),
    "sheet": (str, _FILE, "The sheet of an xlsx, by name or number.", "NAME"),
    "header": (int, _FILE, "The row of column names, or 0 for none.", "ROW"),
    "delimiter": (str, _FILE, "What separates cells: a character, tab or space.", "TEXT"),
    "decimal": (str, _FILE, "The decimal mark.", "point|comma"),
    "encoding": (str, _FILE, "Of a text table, such as cp1250.", "NAME"),
    "layer": (str, _FILE, "Which layer, array, group or page, if the file has several.", "NAME"),
    "sample_dims": (list[str], _FILE, "The dimensions that are rows: lat,lon or 0,1.", "A,B"),
    "transpose": (bool, _FILE, "The file has a row for each feature, such as a gene.", None),
    "bounds": (str, _FILE, "The part of a raster, in its own coordinates.", "W,S,E,N"),
    "mask": (Path, _FILE, "A raster that is not 0, or GeoJSON, over the cells to use.", "FILE"),
    "weight": (str, _ROWS, "How much each row counts.", "COLUMN"),
    "max_rows": (int, _ROWS, "Sample this many rows of more; by default up to a million.", "N"),
    "missing": (Missing, _ROWS, "Use incomplete rows, drop them, or drop their columns.", None),
    "outliers": (Outliers, _ROWS, "Keep or drop all rows that hold most of the variance.", None),
    "group": (str, _ROWS, "Keep rows that share this on one side of the split.", "COLUMN"),
    "lon": (str, _ROWS, "With --lat, split a table in spatial blocks.", "COLUMN"),
    "lat": (str, _ROWS, "Latitude, in degrees.", "COLUMN"),
    "block_km": (float, _ROWS, "The side of a spatial block; by default 500.", "KM"),
    "time": (str, _ROWS, "Split in contiguous blocks of this.", "COLUMN"),
    "split": (SplitBy, _ROWS, "rows draws at random; time takes the rows to be in order.", None),
}


def with_read_options(keywords: type) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command a flag for each of `keywords`. Those given become its `**read_options`."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        added = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=None,
                annotation=Annotated[kind | None, option(panel, text, metavar, _flags(name))],
            )
            for name, (kind, panel, text, metavar) in _READ_OPTIONS.items()
            if name in keywords.__annotations__
        ]

        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            for name in (parameter.name for parameter in added):
                if (value := arguments.pop(name)) is not None:
                    arguments[name] = names(value) if getattr(ReadOptions, name) == () else value
            command(**arguments)

        *own, _ = inspect.signature(command).parameters.values()
        with_flags.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in (*own, *added)}
        return with_flags

    return decorate


def _flags(name: str) -> str:
    return "--transpose/--no-transpose" if name == "transpose" else flag(name)


def names(lists: list[str]) -> list[str]:
    """Each list is a line of CSV, so a name that holds a comma goes in double quotes."""
    lines = csv.reader(lists, skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]
