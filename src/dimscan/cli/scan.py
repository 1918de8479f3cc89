"""dimscan scan"""

from typing import Annotated, Any, cast

import dimscan
from dimscan.cli import options
from dimscan.cli.options import option
from dimscan.cli.terminal import TerminalProgress, plain_console, printable
from dimscan.errors import InputError
from dimscan.read_options import DataKeywords
from dimscan.settings import (
    Compute,
    Protocol,
    Ranking,
    ResamplingOptions,
    ScanEncoder,
    ScanSettings,
)

_MODEL, _GRID, _READING = "Model and training", "Temperatures", "Reading the result"


@options.with_read_options(DataKeywords)
def scan(
    inputs: options.Inputs,
    output: options.RunFolder,
    workers: options.Workers = None,
    device: options.DeviceKind = Compute.device,
    scheduler: options.Scheduler = None,
    shard: Annotated[
        str | None, option(options.COMPUTE, "Train this share of the grid, for merge.", "I/N")
    ] = None,
    seed: options.Seed = ScanSettings.seed,
    scale: options.Scaling = ScanSettings.scale,
    validation: options.Validation = None,
    test: options.Test = None,
    repeats: options.Repeats = ResamplingOptions.repeats,
    folds: options.Folds = None,
    encoder: Annotated[
        ScanEncoder, option(options.TARGET, "linear counts weighted sums of the features.")
    ] = ScanSettings.encoder,
    protocol: Annotated[
        Protocol, option(_MODEL, "paper is the published Adam recipe; fast gets there sooner.")
    ] = ScanSettings.protocol,
    depths: Annotated[
        str, option(_MODEL, "Hidden layers; a list compares them. 0 is the linear VAE.", "2,4,8")
    ] = ",".join(map(str, ScanSettings.depths)),
    width: Annotated[int, option(_MODEL, "Units in a hidden layer.")] = ScanSettings.width,
    latents: Annotated[int, option(_MODEL, "Latent variables.")] = ScanSettings.latents,
    steps: Annotated[
        int | None, option(_MODEL, "Updates a fit may make, in place of the protocol's budget.")
    ] = None,
    points: Annotated[int, option(_GRID, "Points on the log grid.")] = ScanSettings.points,
    t_max: Annotated[float, option(_GRID, "The highest temperature.")] = ScanSettings.t_max,
    t_min: Annotated[float, option(_GRID, "The lowest temperature.")] = ScanSettings.t_min,
    temperature: Annotated[
        float | None, option(_GRID, "Train this one point in place of a grid.", "T")
    ] = None,
    ranking: Annotated[
        Ranking, option(_READING, "The score that orders the latents.")
    ] = ScanSettings.ranking,
    tolerance: Annotated[
        str | None, option(_READING, "Also report this tolerance: 0.02, 2% or auto.", "E")
    ] = None,
    power_window: Annotated[
        str | None, option(_READING, "Fit the power law over these ranks.", "FIRST,LAST")
    ] = None,
    report: options.Report = True,
    **read_options: Any,
) -> None:
    """Scan a β-VAE's temperature, and count the variables that each tolerance needs."""
    from dimscan.cli.results import show_run

    window = None if power_window is None else _whole_numbers("power-window", power_window, "4,17")
    run = dimscan.scan(
        inputs,
        output,
        protocol=protocol,
        depths=_whole_numbers("depths", depths, "2,4,8,16"),
        width=width,
        latents=latents,
        points=points,
        t_max=t_max,
        t_min=t_min,
        temperature=temperature,
        steps=steps,
        ranking=ranking,
        encoder=encoder,
        scale=scale,
        seed=seed,
        validation=validation,
        test=test,
        repeats=repeats,
        folds=folds,
        tolerance=tolerance,
        power_window=cast("tuple[int, int] | None", window),
        workers=workers,
        device=device,
        scheduler=scheduler,
        shard=shard,
        report=report,
        progress=TerminalProgress(),
        **read_options,
    )
    if shard is None:
        show_run(run, str(output))
    else:
        done = f"Shard {shard} is in {output}. When all are done: dimscan merge SHARD... -o RUN"
        plain_console().print(printable(done))


def _whole_numbers(flag: str, text: str, example: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise InputError(
            f'--{flag} cannot be "{text}". Give whole numbers with commas: --{flag} {example}.'
        ) from None
