"""The commands, and the exit status of each way to end."""

import io
import sys
from typing import Annotated

import typer

import dimscan
from dimscan.cli import codes, fit, inspect, meaning, merge, samples, scan
from dimscan.cli.terminal import printable
from dimscan.errors import DimscanError, InputError

_INTERRUPTED = 130

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_ON_DATA = (inspect.inspect, fit.fit, codes.encode, codes.decode, codes.predict, scan.scan)
_ON_RUNS = (merge.merge, meaning.explain, meaning.report, codes.export)
for command in (*_ON_DATA, *_ON_RUNS, samples.demo, samples.download):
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
    try:
        app(prog_name="dimscan")
    except DimscanError as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except SystemExit as ending:
        if ending.code == _INTERRUPTED:  # typer's answer to Ctrl-C
            print("\nInterrupted. Run the same command again to carry on.", file=sys.stderr)
        raise
