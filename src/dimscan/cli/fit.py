"""dimscan fit"""

from typing import Annotated, Any

from typer import Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress, plain_console
from dimscan.read_options import DataKeywords
from dimscan.settings import (
    FEWEST_TO_TRAIN,
    Compute,
    Effort,
    Encoder,
    FitSettings,
    ResamplingOptions,
)


@options.with_read_options(DataKeywords)
def fit(
    inputs: options.Inputs,
    output: options.RunFolder,
    tolerance: Annotated[
        str | None, Option(help="Put the effort into this error: 0.02, 2% or auto.", metavar="E")
    ] = None,
    effort: Annotated[
        Effort, Option(help="instant takes seconds. Then networks: up to 1, 5 or 20 minutes.")
    ] = FitSettings.effort,
    encoder: Annotated[
        Encoder, Option(help="Deliver only weighted sums, own columns or PCA; network allows all.")
    ] = FitSettings.encoder,
    keep: Annotated[
        list[str] | None, Option(help="Force these into every set of own columns.", metavar="A,B")
    ] = None,
    workers: options.Workers = None,
    device: options.DeviceKind = Compute.device,
    scheduler: options.Scheduler = None,
    seed: options.Seed = FitSettings.seed,
    scale: options.Scaling = FitSettings.scale,
    validation: options.Validation = None,
    test: options.Test = None,
    repeats: options.Repeats = ResamplingOptions.repeats,
    folds: options.Folds = None,
    report: options.Report = True,
    **read_options: Any,
) -> None:
    """Find the fewest variables for each tolerance, and the models that compute them."""
    from dimscan.cli.results import show_next_steps, show_run
    from dimscan.io.open import suggested_suffix

    run = dimscan.fit(
        inputs,
        output,
        tolerance=tolerance,
        effort=effort,
        encoder=encoder,
        keep=options.names(keep or []),
        scale=scale,
        seed=seed,
        validation=validation,
        test=test,
        repeats=repeats,
        folds=folds,
        workers=workers,
        device=device,
        scheduler=scheduler,
        report=report,
        progress=TerminalProgress(),
        **read_options,
    )
    show_run(run, str(output))
    trains = encoder == "network" and run.summary["rows"]["train"] >= FEWEST_TO_TRAIN
    if effort == "instant" and trains:
        plain_console().print("Curved variables may save some: repeat this with --effort quick.")
    region = [f"--{n}={read_options[n]}" for n in ("bounds", "mask") if read_options.get(n)]
    suffix = suggested_suffix(inputs[0], "sample_dims" in read_options)
    show_next_steps(run, output, [*inputs, *region], suffix)
