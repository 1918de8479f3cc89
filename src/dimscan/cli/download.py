"""dimscan download"""

from typing import Annotated, Literal

from typer import Argument, Option

from dimscan.cli.terminal import TerminalProgress
from dimscan.settings import Resolution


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
    from dimscan.datasets import worldclim

    print(worldclim.obtain(resolution, url, TerminalProgress()))
