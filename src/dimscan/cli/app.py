"""The commands, and the exit status of each way to end."""

import gc
import io
import os
import sys
from typing import Annotated

import typer

import dimscan
from dimscan.cli.decode import decode
from dimscan.cli.demo import demo
from dimscan.cli.download import download
from dimscan.cli.encode import encode
from dimscan.cli.explain import explain
from dimscan.cli.export import export
from dimscan.cli.fit import fit
from dimscan.cli.impute import impute
from dimscan.cli.inspect import inspect
from dimscan.cli.merge import merge
from dimscan.cli.predict import predict
from dimscan.cli.report import report
from dimscan.cli.scan import scan
from dimscan.cli.terminal import printable
from dimscan.errors import DimscanError, InputError

_INTERRUPTED = 130
_OBJECTS_BETWEEN_COLLECTIONS = 100_000

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_ON_DATA = (inspect, fit, encode, decode, impute, predict, scan)
_ON_RUNS = (merge, explain, report, export)
for command in (*_ON_DATA, *_ON_RUNS, demo, download):
    app.command()(command)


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


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a legacy code page has no β
        sys.stdout.reconfigure(errors="replace")
    # Together these save a tenth of an instant fit. Python's collector would search the libraries'
    # objects again and again as they are imported, and OpenBLAS's idle threads would spin.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    try:
        app(prog_name="dimscan")
    except DimscanError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # typer's answer to Ctrl-C
            print("\nInterrupted. Run the same command again to carry on.", file=sys.stderr)
        raise
    finally:
        gc.freeze()  # or leaving would search them once more
