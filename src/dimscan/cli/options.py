"""How a command declares the options that it passes on, and those that several commands share."""

import csv
import glob
import inspect
from collections.abc import Callable
from functools import partial, wraps
from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dimscan.io.formats import input_choices, output_choices
from dimscan.read_options import Missing, Outliers, SplitBy, TaskKind
from dimscan.settings import Compute, Device, ResamplingOptions, Scale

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


# The same, in a panel of the help.
of_target = partial(option, panel="Predicting a target")
of_compute = partial(option, panel="Where to train")
_features = partial(option, panel="Features")
_file = partial(option, panel="Reading the file")
_rows = partial(option, panel="Rows and their split")
_checks = partial(option, panel="How sure the answer is")


def takes(*flags: Parameter, settings: type | None = None) -> Callable[[Command], Command]:
    """Gives a command these flags, after its own. Those with a value become its `**options`.

    A flag has the default of its namesake in `settings`, `Compute` or `ResamplingOptions`.
    """
    options = [each.replace(default=_default(each, settings)) for each in flags]

    def decorate(command: Command) -> Command:
        @wraps(command)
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

WORKERS = of_compute("workers", int, "Cores to use here; by default all.", "N")
DEVICE = of_compute("device", Device, "auto takes this machine's GPU if it has one.")
MACHINES = WORKERS, DEVICE, of_compute("scheduler", str, "Train on this Dask cluster.", "ADDRESS")
SEED = option("seed", int, "Seeds the sample, the split and every fit.")
SCALE = _features(
    "scale", Scale, "standard gives each feature unit variance; center keeps their sizes."
)
PREPARING = (
    SEED,
    SCALE,
    _rows("validation", Path, "Your own rows to choose models on.", "FILE"),
    _rows("test", Path, "Your own rows to report errors on.", "FILE"),
    _checks("repeats", int, "Train this many times in all, and compare the answers.", "N"),
    _checks(
        "folds", int, "Cross-validate in K further runs. Few rows are cross-validated anyway.", "K"
    ),
)
REPORT = option(
    "report", bool, "Draw report.html and figures/, which takes some seconds.", default=True
)

_READ_OPTIONS = (
    of_target("target", list[str], "Rank variables by how well they predict these.", "A,B"),
    of_target("target_file", Path, "Targets on the same grid, or by identifier or order.", "FILE"),
    of_target("task", TaskKind, "Whether numbers in the target are amounts or classes."),
    _features("columns", list[str], "Use only these columns or layers; * is any text.", "A,B"),
    _features("exclude", list[str], "Leave out these columns or layers.", "A,B"),
    _features("given", list[str], "Count only the variables beyond these known columns.", "A,B"),
    _features("label", list[str], "Store these, to name and colour the report's rows.", "A,B"),
    _features("log", list[str], "Model the logarithm of these.", "A,B"),
    _features("periodic", list[str], "These are angles, or have this period.", "A,B=24"),
    _features("categories", list[str], "These are categories; auto takes all text.", "auto|A,B"),
    _features("counts", bool, "The features are raw counts, of any depth."),
    _features("dispersion", str, "Score counts as negative binomial, not Poisson.", "auto|A"),
    _features("max_features", int, "Of more counts, use the most informative 2,000.", "N"),
    _features("column_weight", list[str], "A=2; or B*, which then count as one; or area.", "A=W"),
    _file("nodata", list[str], "Numbers or words that mean missing; none guesses none.", "-99,nd"),
    _file("sheet", str, "The sheet of an xlsx, by name or number.", "NAME"),
    _file("header", int, "The row of column names, or 0 for none.", "ROW"),
    _file("delimiter", str, "What separates cells: a character, tab or space.", "TEXT"),
    _file("decimal", str, "The decimal mark.", "point|comma"),
    _file("encoding", str, "Of a text table, such as cp1250.", "NAME"),
    _file("layer", str, "Which layer, array, group or page, if the file has several.", "NAME"),
    _file("sample_dims", list[str], "The dimensions that are rows: lat,lon or 0,1.", "A,B"),
    _file("transpose", bool, "The file has a row for each feature, such as a gene."),
    _file("bounds", str, "The part of a raster or a NetCDF, in its own coordinates.", "W,S,E,N"),
    _file("mask", Path, "A raster that is not 0, or GeoJSON, over the cells to use.", "FILE"),
    _rows("weight", str, "How much each row counts.", "COLUMN"),
    _rows("max_rows", int, "Sample this many rows of more; by default up to a million.", "N"),
    _rows("missing", Missing, "Use incomplete rows, drop them, or drop their columns."),
    _rows("outliers", Outliers, "Keep or drop all rows that hold most of the variance."),
    _rows("group", str, "Keep rows that share this on one side of the split.", "COLUMN"),
    _rows("lon", str, "With --lat, split a table in spatial blocks.", "COLUMN"),
    _rows("lat", str, "Latitude, in degrees.", "COLUMN"),
    _rows("block_km", float, "The side of a spatial block; by default 500.", "KM"),
    _rows("time", str, "Split in contiguous blocks of this.", "COLUMN"),
    _rows("split", SplitBy, "rows draws at random; time takes the rows to be in order."),
)


def reading(keywords: type) -> list[Parameter]:
    """A flag for each keyword of that `TypedDict`."""
    return [each for each in _READ_OPTIONS if each.name in keywords.__annotations__]
