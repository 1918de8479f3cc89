"""dimscan merge"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import dimscan
from dimscan.cli import options
from dimscan.cli.terminal import TerminalProgress


def merge(
    shards: Annotated[
        list[Path],
        Argument(
            metavar="SHARD",
            help="The folders that scan --shard I/N wrote.",
            callback=options.expanded,
        ),
    ],
    output: options.RunFolder,
    workers: Annotated[
        int | None, Option(help="Cores to measure on.", metavar="N", show_default="up to 4")
    ] = None,
    report: options.Report = True,
) -> None:
    """Make one run of all the shards of a scan. This trains nothing, and needs no input."""
    from dimscan.cli.results import show_run

    run = dimscan.merge(shards, output, workers=workers, report=report, progress=TerminalProgress())
    show_run(run, str(output))
