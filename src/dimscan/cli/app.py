"""The commands, and the exit status of each way to end."""

import gc
import io
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

import dimscan
from dimscan.cli import commands
from dimscan.cli.terminal import printable
from dimscan.errors import DimscanError, InputError

_IN_HELP = "inspect fit encode decode impute predict scan merge explain report export demo download"
_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000


def _without_types(parameters: list[Any]) -> list[Any]:
    """Typer would show "<bool>" beside a flag, and "<list[Path]>" beside an argument."""
    for each in parameters:
        each.metavar = "" if getattr(each, "is_flag", False) else each.metavar
        if isinstance(each, TyperArgument) and each.nargs != 1:
            vars(each)["display_type_rich"] = lambda **_: None
    return parameters


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class _Commands(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for name in _IN_HELP.split():
    app.command(cls=_Command)(getattr(commands, name))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"dimscan {dimscan.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """How many variables does a data set need, at the error that you can tolerate?"""


def _arguments() -> list[str]:
    """Left to itself on Windows, Typer would also turn --exclude "soil_*" into files' names."""
    if sys.platform != "win32":
        return sys.argv[1:]
    return [os.path.expandvars(os.path.expanduser(each)) for each in sys.argv[1:]]  # noqa: PTH111


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page has no β
        sys.stdout.reconfigure(errors="replace")
    # Together these save a quarter of a small fit. Python's collector would search the libraries'
    # objects again and again as they are imported, OpenBLAS's idle threads would spin, and xarray
    # would import Dask wherever that is installed, only to see that no array is one of its.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    if "xarray" not in sys.modules and not any(x.startswith("--scheduler") for x in sys.argv):
        sys.modules.setdefault("dask", None)  # type: ignore[arg-type]
    # Some file systems have no locks, and no file that dimscan writes is in use before it is whole.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    try:
        try:
            app(_arguments(), prog_name="dimscan")
        finally:
            sys.stdout.flush()
    except DimscanError as error:
        print(f"Error: {printable(error.message)}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except OSError as error:  # as when the results go to a full disk
        place = f"{error.filename}: " if error.filename else ""
        print(f"Error: {printable(place + (error.strerror or str(error)))}.", file=sys.stderr)
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or leaving would try again
        sys.exit(1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # typer's answer to Ctrl-C
            print("\nInterrupted. Run the same command again to carry on.", file=sys.stderr)
        raise
    finally:
        gc.freeze()  # or leaving would search them once more
