"""The measured parts of docs/reproduction.md: its tables and its figures."""

import re
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from dimscan.report.scan_figures import scan_figures
from dimscan.report.style import render
from dimscan.settings import Protocol, ScanSettings
from dimscan.util.files import write_atomically
from reproduction import calibration, convergence, dimensions, onsets
from reproduction.cells import Table
from reproduction.results import Results
from reproduction.sweeps import DEPTHS

TABLES: dict[str, Callable[[Results], Table]] = {
    build.__name__: build
    for build in (
        convergence.objectives,
        calibration.linear_case,
        onsets.switching,
        onsets.rankings,
        calibration.overlay,
        calibration.slopes,
        calibration.identity,
        dimensions.table_one,
        dimensions.heads,
        convergence.floors,
        dimensions.power_law,
        dimensions.one_fit,
        dimensions.one_fits_counts,
    )
}
_SLOT = re.compile(r"^<!-- (\w+) -->\n(?:\|.*\n)*", re.MULTILINE)
_DPI = 150


def filled(page: str, results: Results) -> str:
    """With each table that follows a comment of its name measured afresh."""

    def table(slot: re.Match[str]) -> str:
        header, *lines = TABLES[slot[1]](results)
        rows = (f"| {' | '.join(cells)} |\n" for cells in (header, ["---"] * len(header), *lines))
        return f"<!-- {slot[1]} -->\n{''.join(rows)}"

    return _SLOT.sub(table, page)


def write(page: Path, folder: Path, results: Results) -> None:
    """The page and its figures, into `folder`."""
    write_atomically(folder / page.name, filled(page.read_text("utf-8"), results).encode())
    figures = {f"paper_{name}": each for name, each in _figures(results, "paper").items()}
    figures["fast_5_rank_distortion"] = _figures(results, "fast")["5_rank_distortion"]
    for name, figure in figures.items():
        write_atomically(folder / "images" / f"{name}.png", render(figure, "png", _DPI))


def _figures(results: Results, protocol: Protocol) -> dict[str, Figure]:
    """A scan's own six. The fifth compares the depths on the grid that they share."""
    scan, pca = results.scan(protocol), results.baseline.test
    shown = results.diagnosed(scan)
    summary = {
        "diagnostics": shown,
        "depths": [results.diagnosed(results.coarse(protocol, depth)) for depth in DEPTHS],
        "curves": {"pca": pca / pca[0]},
        "effective_dimension": shown["effective_dimension"],
        "settings": {"latents": ScanSettings.latents},
    }
    return scan_figures(summary, scan.expand_dims("depth"))
