"""How a command declares the options that it passes on, and those that several commands share."""

import csv
import functools
import glob
import inspect
from collections.abc import Callable
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dimscan.io.formats import input_choices, output_choices
from dimscan.read_options import Missing, Outliers, SplitBy, TaskKind
from dimscan.settings import Compute, Device, ResamplingOptions, Scale

# The panels of the help.
_FEATURES, _FILE, _ROWS = "Features", "Reading the file", "Rows and their split"
COMPUTE = "Where to train"
_RESAMPLING, TARGET = "How sure the answer is", "Predicting a target"

_NEGATABLE = ("report", "transpose")

Command = Callable[..., None]


def option(
    name: str, kind: Any, text: str, metavar: str = "", panel: str = "", default: Any = None
) -> Parameter:
    """The flag for a verb's keyword. Its `default` is for one that no class of settings has."""
    flag = name.replace("_", "-")
    flags = f"--{flag}/--no-{flag}" if name in _NEGATABLE else f"--{flag}"
    shown = Option(flags, help=text, rich_help_panel=panel or None, metavar=metavar or None)
    annotation = Annotated[kind | None, shown]
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def takes(*flags: Parameter, settings: type | None = None) -> Callable[[Command], Command]:
    """Gives a command these flags, after its own. Those with a value become its `**options`.

    A flag has the default of its namesake in `settings`, `Compute` or `ResamplingOptions`.
    """
    options = [each.replace(default=_default(each, settings)) for each in flags]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            for name in (each.name for each in options):
                if (value := arguments.pop(name)) is not None:
                    arguments[name] = _names(value) if isinstance(value, list) else value
            command(**arguments)

        *own, _ = inspect.signature(command).parameters.values()
        with_flags.__signature__ = inspect.Signature([*own, *options])  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in (*own, *options)}
        return with_flags

    return decorate


def _default(flag: Parameter, settings: type | None) -> Any:
    owners = (each for each in (settings, Compute, ResamplingOptions) if hasattr(each, flag.name))
    value = getattr(next(owners, None), flag.name, flag.default)
    return ",".join(map(str, value)) or None if isinstance(value, tuple) else value


def _names(lists: list[str]) -> list[str]:
    """Each list is a line of CSV, so a name that holds a comma goes in double quotes."""
    lines = csv.reader(lists, skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]


def output_option(metavar: str, text: str, default: str | bool = True) -> Any:
    return Option("--output", "-o", metavar=metavar, help=text, show_default=default)


def optional_output(metavar: str, text: str, default: str) -> Parameter:
    """`default` is only for the help."""
    annotation = Annotated[Path | None, output_option(metavar, text, default)]
    return Parameter("output", Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def expanded(paths: list[Path]) -> list[Path]:
    """With the files that *.tif stands for, since the shells of Windows leave that to us."""
    found = ([] if path.exists() else sorted(glob.glob(str(path))) for path in paths)  # noqa: PTH207
    pairs = zip(paths, found, strict=True)
    return [each for path, names in pairs for each in [*map(Path, names)] or [path]]


Inputs = Annotated[
    list[Path], Argument(metavar="INPUT", help=f"The data: {input_choices()}.", callback=expanded)
]
RunFolder = Annotated[Path, output_option("RUN", "The run folder to write or resume.")]
FinishedRun = Annotated[Path, Argument(metavar="RUN", help="The folder of a finished fit or scan.")]
OUTPUT_FORMATS = f"A file that ends in {output_choices()}."
OutputFile = Annotated[Path, output_option("FILE", OUTPUT_FORMATS)]

WORKERS = option("workers", int, "Cores to use here; by default all.", "N", COMPUTE)
DEVICE = option("device", Device, "auto takes this machine's GPU if it has one.", panel=COMPUTE)
MACHINES = (
    WORKERS,
    DEVICE,
    option("scheduler", str, "Train on this Dask cluster.", "ADDRESS", COMPUTE),
)
SEED = option("seed", int, "Seeds the sample, the split and every fit.")
SCALE = option(
    "scale",
    Scale,
    "standard gives each feature unit variance; center keeps their sizes.",
    panel=_FEATURES,
)
PREPARING = (
    SEED,
    SCALE,
    option("validation", Path, "Your own rows to choose models on.", "FILE", _ROWS),
    option("test", Path, "Your own rows to report errors on.", "FILE", _ROWS),
    option(
        "repeats", int, "Train this many times in all, and compare the answers.", "N", _RESAMPLING
    ),
    option("folds", int, "Cross-validate, so that every row is tested once.", "K", _RESAMPLING),
)
REPORT = option(
    "report", bool, "Draw report.html and figures/, which takes some seconds.", default=True
)

# Each keyword of `ReadOptions`: its type, panel, help and placeholder.
_READ_OPTIONS: dict[str, tuple[Any, str, str, str]] = {
    "target": (list[str], TARGET, "Rank variables by how well they predict these.", "A,B"),
    "target_file": (Path, TARGET, "Targets on the same grid, or by identifier or order.", "FILE"),
    "task": (TaskKind, TARGET, "Whether numbers in the target are amounts or classes.", ""),
    "columns": (list[str], _FEATURES, "Use only these columns or layers; * is any text.", "A,B"),
    "exclude": (list[str], _FEATURES, "Leave out these columns or layers.", "A,B"),
    "label": (list[str], _FEATURES, "Store these, to name and colour the report's rows.", "A,B"),
    "log": (list[str], _FEATURES, "Model the logarithm of these.", "A,B"),
    "periodic": (list[str], _FEATURES, "These are angles, or have this period.", "A,B=24"),
    "categories": (list[str], _FEATURES, "These are categories; auto takes all text.", "auto|A,B"),
    "counts": (bool, _FEATURES, "The features are raw counts, of any depth.", ""),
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
    "transpose": (bool, _FILE, "The file has a row for each feature, such as a gene.", ""),
    "bounds": (str, _FILE, "The part of a raster, in its own coordinates.", "W,S,E,N"),
    "mask": (Path, _FILE, "A raster that is not 0, or GeoJSON, over the cells to use.", "FILE"),
    "weight": (str, _ROWS, "How much each row counts.", "COLUMN"),
    "max_rows": (int, _ROWS, "Sample this many rows of more; by default up to a million.", "N"),
    "missing": (Missing, _ROWS, "Use incomplete rows, drop them, or drop their columns.", ""),
    "outliers": (Outliers, _ROWS, "Keep or drop all rows that hold most of the variance.", ""),
    "group": (str, _ROWS, "Keep rows that share this on one side of the split.", "COLUMN"),
    "lon": (str, _ROWS, "With --lat, split a table in spatial blocks.", "COLUMN"),
    "lat": (str, _ROWS, "Latitude, in degrees.", "COLUMN"),
    "block_km": (float, _ROWS, "The side of a spatial block; by default 500.", "KM"),
    "time": (str, _ROWS, "Split in contiguous blocks of this.", "COLUMN"),
    "split": (SplitBy, _ROWS, "rows draws at random; time takes the rows to be in order.", ""),
}


def reading(keywords: type) -> list[Parameter]:
    """A flag for each keyword of that `TypedDict`."""
    return [
        option(name, kind, text, metavar, panel)
        for name, (kind, panel, text, metavar) in _READ_OPTIONS.items()
        if name in keywords.__annotations__
    ]
