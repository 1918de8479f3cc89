"""dimscan demo, and dimscan download"""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import dimscan
from dimscan.cli.results import show_scan
from dimscan.cli.scan import Workers
from dimscan.cli.terminal import TerminalProgress, plain_console
from dimscan.settings import Resolution

_ROWS, _DIMENSION, _FEATURES, _NOISE = 20_000, 3, 24, 0.01
_WORLDCLIM_POINTS = 31


def demo(
    data: Annotated[
        Literal["curved", "worldclim"],
        Argument(help="curved is generated here; worldclim is downloaded if it is not found."),
    ] = "curved",
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="RUN",
            help="The run folder.",
            show_default="dimscan-demo-DATA",
        ),
    ] = None,
    workers: Workers = None,
) -> None:
    """Scan curved data of known dimension (about a minute), or the paper's climate data."""
    from dimscan.data import synthetic, worldclim

    output = output or Path(f"dimscan-demo-{data}")
    progress = TerminalProgress()
    if data == "worldclim":
        layers = worldclim.obtain("10m", None, progress)
        run = dimscan.scan(
            layers, output, points=_WORLDCLIM_POINTS, workers=workers, progress=progress
        )
        show_scan(run.summary, str(output))
        return

    progress.notice(f"Generating {_FEATURES} noisy, curved functions of {_DIMENSION} variables.")
    rows = synthetic.curved(_ROWS, _DIMENSION, _FEATURES, _NOISE, seed=0)
    run = dimscan.scan(
        rows,
        output,
        latents=12,
        points=13,
        t_min=1e-4,
        steps=4000,
        workers=workers,
        progress=progress,
    )
    show_scan(run.summary, str(output))
    found, by_pca = (run.effective_dimension("1%", curve) for curve in ("vae", "pca"))
    plain_console().print(
        f"\nTrue dimension: {_DIMENSION}. At 1% error the scan needs {found}; PCA needs {by_pca}."
    )


def download(
    data: Annotated[Literal["worldclim"], Argument(help="The data set.")],
    resolution: Annotated[
        Resolution, Option(help="Cell size, in minutes or seconds of arc.")
    ] = "10m",
    url: Annotated[
        str | None, Option(help="A web folder that holds the zip, in place of WorldClim's own.")
    ] = None,
) -> None:
    """Fetch WorldClim's 19 bioclimatic layers into $DIMSCAN_DATA, and print their folder."""
    from dimscan.data import worldclim

    print(worldclim.obtain(resolution, url, TerminalProgress()))
