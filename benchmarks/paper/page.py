"""The measured parts of docs/reproduction.md: its tables and its figures."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr
from matplotlib.figure import Figure

from benchmarks.paper import calibration, convergence, dimensions, onsets
from benchmarks.paper.cells import Table
from benchmarks.paper.results import Results
from benchmarks.paper.sweeps import DEPTHS
from dimscan.core.summary_parts import PCA, Curve, Depth, depth_curve
from dimscan.io.atomic import write_atomically
from dimscan.report.charts import reconstruction_chart
from dimscan.report.figures import errors_figure
from dimscan.report.scan_figures import paper_figures
from dimscan.report.style import render
from dimscan.settings import TOLERANCES, Protocol

TABLES: dict[str, Callable[[Results], Table]] = {
    build.__name__: build
    for build in (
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
    for name, figure in figures.items():
        write_atomically(folder / "images" / f"{name}.png", render(figure, "png", _DPI))


def _figures(results: Results, protocol: Protocol) -> dict[str, Figure]:
    """A scan's own six. The fifth compares the depths on the grid that they share."""
    scan, pca = results.scan(protocol), results.baseline.test
    curves = [Curve(PCA, "PCA", pca / pca[0], [PCA] * len(pca))]
    curves += [_depth(results, results.coarse(protocol, depth)).curve for depth in DEPTHS]
    chart = reconstruction_chart(curves, TOLERANCES[-1], "variance")
    return paper_figures(_depth(results, scan), scan, errors_figure(chart, TOLERANCES))


def _depth(results: Results, scan: xr.Dataset) -> Depth:
    found: Any = results.diagnosed(scan)
    return Depth(
        found["depth"], depth_curve(found["depth"], found["curve"], found["chosen"]), found
    )
