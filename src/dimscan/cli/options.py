"""The options that several commands share."""

import csv
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from dimscan.settings import Scale

_DATA = "Data"


def option(panel: str, text: str, metavar: str | None = None) -> Any:
    return Option(help=text, rich_help_panel=panel, metavar=metavar)


Inputs = Annotated[
    list[Path],
    Argument(metavar="INPUT", help="A .csv, a .npy, or GeoTIFFs: files, a folder or a zip."),
]
RunFolder = Annotated[
    Path, Option("--output", "-o", metavar="RUN", help="The run folder to write or resume.")
]
Workers = Annotated[
    int | None, Option(help="Fits to train at once.", metavar="N", show_default="one a core")
]
Seed = Annotated[int, Option(help="Seeds the split and every fit.")]
Columns = Annotated[list[str] | None, option(_DATA, "Use only these columns or layers.", "A,B")]
Exclude = Annotated[list[str] | None, option(_DATA, "Leave out these columns or layers.", "A,B")]
Scaling = Annotated[
    Scale, option(_DATA, "standard gives each feature unit variance; center keeps their sizes.")
]
Validation = Annotated[Path | None, option(_DATA, "Your own rows to choose models on.", "FILE")]
Test = Annotated[Path | None, option(_DATA, "Your own rows to report errors on.", "FILE")]


def names(lists: list[str] | None) -> list[str]:
    """Each list is a line of CSV, so a name that holds a comma goes in double quotes."""
    lines = csv.reader(lists or [], skipinitialspace=True)
    return [name.strip() for line in lines for name in line if name.strip()]
