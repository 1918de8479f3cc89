"""dimscan fit"""

import shlex
from typing import Annotated

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.results import show_fit
from dimscan.cli.terminal import TerminalProgress, plain_console, printable
from dimscan.settings import Effort, FitSettings


def fit(
    inputs: options.Inputs,
    output: options.RunFolder,
    tolerance: Annotated[
        str | None, Option(help="Put the effort into this error: 0.02 or 2%.", metavar="E")
    ] = None,
    effort: Annotated[
        Effort, Option(help="Up to about 1, 5 or 20 minutes on two cores.")
    ] = FitSettings.effort,
    workers: options.Workers = None,
    seed: options.Seed = FitSettings.seed,
    columns: options.Columns = None,
    exclude: options.Exclude = None,
    scale: options.Scaling = FitSettings.scale,
    validation: options.Validation = None,
    test: options.Test = None,
) -> None:
    """Find the fewest variables for each tolerance, and the models that compute them."""
    run = dimscan.fit(
        inputs,
        output,
        tolerance=tolerance,
        effort=effort,
        scale=scale,
        seed=seed,
        columns=options.names(columns),
        exclude=options.names(exclude),
        validation=validation,
        test=test,
        workers=workers,
        progress=TerminalProgress(),
    )
    show_fit(run.summary, str(output))
    wanted = (tolerance or "1%").strip()
    if run.effective_dimension(wanted) is not None:
        codes = "codes.csv" if inputs[0].suffix.lower() in (".csv", ".npy") else "codes.tif"
        words = ["dimscan", "encode", output, *inputs, "--tolerance", wanted, "-o", codes]
        plain_console().print(printable(f"For the variables: {shlex.join(map(str, words))}"))
