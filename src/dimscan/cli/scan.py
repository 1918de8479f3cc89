"""dimscan scan"""

import csv
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

import dimscan
from dimscan.cli.results import show_scan
from dimscan.cli.terminal import TerminalProgress
from dimscan.errors import InputError
from dimscan.settings import Protocol, Ranking, Scale, ScanSettings

_DATA, _MODEL, _GRID, _READING = "Data", "Model and training", "Temperatures", "Reading the result"


def _option(panel: str, text: str, metavar: str | None = None) -> Any:
    return Option(help=text, rich_help_panel=panel, metavar=metavar)


Workers = Annotated[
    int | None, Option(help="Fits to train at once.", metavar="N", show_default="one a core")
]


def scan(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="A .csv, a .npy, or GeoTIFFs: files, a folder or a zip."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="RUN", help="The run folder to write or resume.")
    ],
    workers: Workers = None,
    seed: Annotated[int, Option(help="Seeds the split and every fit.")] = ScanSettings.seed,
    columns: Annotated[
        list[str] | None, _option(_DATA, "Use only these columns or layers.", "A,B")
    ] = None,
    exclude: Annotated[
        list[str] | None, _option(_DATA, "Leave out these columns or layers.", "A,B")
    ] = None,
    scale: Annotated[
        Scale,
        _option(_DATA, "standard gives each feature unit variance; center keeps their sizes."),
    ] = ScanSettings.scale,
    protocol: Annotated[
        Protocol, _option(_MODEL, "paper is the published Adam recipe; fast gets there sooner.")
    ] = ScanSettings.protocol,
    depths: Annotated[
        str, _option(_MODEL, "Hidden layers; a list compares them. 0 is the linear VAE.", "2,4,8")
    ] = ",".join(map(str, ScanSettings.depths)),
    width: Annotated[int, _option(_MODEL, "Units in a hidden layer.")] = ScanSettings.width,
    latents: Annotated[int, _option(_MODEL, "Latent coordinates.")] = ScanSettings.latents,
    steps: Annotated[
        int | None, _option(_MODEL, "Updates a fit may make, in place of the protocol's budget.")
    ] = None,
    points: Annotated[int, _option(_GRID, "Points on the log grid.")] = ScanSettings.points,
    t_max: Annotated[float, _option(_GRID, "The highest temperature.")] = ScanSettings.t_max,
    t_min: Annotated[float, _option(_GRID, "The lowest temperature.")] = ScanSettings.t_min,
    temperature: Annotated[
        float | None, _option(_GRID, "Train this one point in place of a grid.", "T")
    ] = None,
    ranking: Annotated[
        Ranking, _option(_READING, "The score that orders the latents.")
    ] = ScanSettings.ranking,
    tolerance: Annotated[
        str | None, _option(_READING, "Also report this tolerance: 0.02 or 2%.", "E")
    ] = None,
    power_window: Annotated[
        str | None, _option(_READING, "Fit the power law over these ranks.", "FIRST,LAST")
    ] = None,
) -> None:
    """Scan a β-VAE's price of information, and count the variables that each tolerance needs."""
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
        scale=scale,
        seed=seed,
        columns=_names(columns),
        exclude=_names(exclude),
        tolerance=tolerance,
        power_window=cast("tuple[int, int] | None", window),
        workers=workers,
        progress=TerminalProgress(),
    )
    show_scan(run.summary, str(output))


def _whole_numbers(flag: str, text: str, example: str) -> tuple[int, ...]:
    try:
        return tuple(int(part) for part in text.split(","))
    except ValueError:
        raise InputError(
            f'--{flag} cannot be "{text}". Give whole numbers with commas: --{flag} {example}.'
        ) from None


def _names(lists: list[str] | None) -> list[str]:
    """Each list is a line of CSV, so a name that holds a comma goes in double quotes."""
    lines = csv.reader(lists or [], skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]
