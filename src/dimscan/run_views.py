"""The ways to look at a finished run: its explanation, its figures and its report."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import xarray as xr

from dimscan.apply.select import Selector
from dimscan.errors import InputError
from dimscan.explain.explained_model import ExplainedModel
from dimscan.explain.explanation import Explanation
from dimscan.explain.tables import explanation_of
from dimscan.progress import Progress
from dimscan.read_options import PathLike
from dimscan.settings import VariableKind
from dimscan.store.folder import RunFolder
from dimscan.store.summary import Summary
from dimscan.store.summary_json import from_json
from dimscan.util.files import write_atomically
from dimscan.util.wording import is_exact

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_COUPLED = 8  # variables in the report's table of couplings


class Which(TypedDict, total=False):
    """As for `encode`. With no tolerance or rank, the variables are those of the report."""

    tolerance: float | str | None
    rank: int | None
    nested: bool
    encoder: VariableKind | None


@dataclass(frozen=True, eq=False)
class RunViews:
    """The half of `Run` that shows it. matplotlib is imported only once something is drawn."""

    path: Path
    summary: dict[str, Any] = field(repr=False)
    observables: xr.Dataset = field(repr=False)

    @cached_property
    def _summary(self) -> Summary:
        return from_json(self.summary)

    def explain(self, **which: Unpack[Which]) -> Explanation:
        """What the variables mean, as tables. It chooses them as `encode` does."""
        explained = explained_model(self, **which)
        explained.selector.repeat_caveats(Progress())
        return explanation_of(explained)

    def report(
        self,
        output: PathLike | None = None,
        *,
        tolerance: float | str | None = None,
        rank: int | None = None,
        encoder: VariableKind | None = None,
    ) -> Path:
        """Write the report, by default as the run's report.html, and return its path."""
        from dimscan.report.page import page

        folder = RunFolder(self.path)
        path = folder.report_path if output is None else Path(output)
        if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
            raise InputError(f"{path} is no name for a report. Give -o a file that ends in .html.")
        selector = Selector(folder, self._summary, encoder=encoder)
        opening = self._summary.headline.tolerance
        chosen = selector.rank_or_usual(tolerance, rank, least=0 if self._summary.task else 1)
        if tolerance is not None:
            opening = selector.resolved(tolerance)
        elif rank is not None:
            opening = _just_above(selector.curve.judged[rank]) or opening
        explained = None
        if chosen and folder.has_excerpt():
            explained = ExplainedModel(selector, chosen, folder.read_excerpt(), coupled=_COUPLED)
        write_atomically(path, page(self._summary, self.observables, opening, explained, folder))
        return path

    def figures(self) -> dict[str, "Figure"]:
        """The run's figures, by the names that they have in its folder."""
        from dimscan.report.scan_figures import scan_figures

        if self._summary.kind == "fit":
            return {"rank_distortion": self.plot_curve()}
        return scan_figures(self._summary, self.observables)

    def plot_curve(self) -> "Figure":
        """Test error against the number of variables, beside PCA's and with its interval."""
        from dimscan.report.curve_figure import curve_figure

        return curve_figure(self._summary)

    def plot_signal(self) -> "Figure":
        """The error on hidden cells against the number of variables, with any floor."""
        from dimscan.report.curve_figure import signal_figure
        from dimscan.report.signal_section import signal_chart

        if not (signal := self._summary.signal):
            raise InputError(
                f"{self.path} has no errors on hidden cells. A run with a target never has; for "
                "another, repeat the command that made it."
            )
        return signal_figure(signal_chart(self._summary, signal))

    def plot_shares(self, **which: Unpack[Which]) -> "Figure":
        """The share of each feature's variance that each variable accounts for."""
        from dimscan.report.variable_figures import shares_figure

        return shares_figure(explained_model(self, **which))

    def plot_responses(self, **which: Unpack[Which]) -> "Figure":
        """How the features that each variable drives most move with it, in the input's units."""
        from dimscan.report.variable_figures import responses_figure

        return responses_figure(explained_model(self, **which))

    def plot_feature_errors(self, **which: Unpack[Which]) -> "Figure":
        """The share of its variance that each feature loses, at each rank."""
        from dimscan.report.variable_figures import feature_errors_figure

        return feature_errors_figure(explained_model(self, **which))

    def plot_scatter(self, colour: str | None = None, **which: Unpack[Which]) -> "Figure":
        """The rows on the first two variables. `colour` names a column that is no feature."""
        from dimscan.report.variable_figures import scatter_figure

        return scatter_figure(explained_model(self, **which), colour)

    def plot_maps(self, **which: Unpack[Which]) -> "Figure":
        """For rasters and grids: the leading variables, and the residual."""
        from dimscan.report.variable_figures import maps_figure

        return maps_figure(explained_model(self, **which))

    def _repr_html_(self) -> str:
        from dimscan.report.page import notebook

        return notebook(self._summary, self.plot_curve())


def explained_model(
    run: RunViews,
    tolerance: float | str | None = None,
    rank: int | None = None,
    nested: bool = False,
    encoder: VariableKind | None = None,
) -> ExplainedModel:
    folder = RunFolder(run.path)
    selector = Selector(folder, run._summary, nested, encoder)
    return ExplainedModel(selector, selector.rank_or_usual(tolerance, rank), folder.read_excerpt())


def write_figures(run: RunViews) -> None:
    """Into its folder, in each format."""
    from dimscan.report.style import FORMATS, render

    for name, figure in run.figures().items():
        for suffix in FORMATS:
            path = RunFolder(run.path).figure_path(f"{name}.{suffix}")
            write_atomically(path, render(figure, suffix))
            figure.set_layout_engine("none")  # it is laid out now, which took half of the time


def _just_above(error: float) -> float | None:
    """The least tolerance of two digits that this error meets, if there is a useful one."""
    if is_exact(error) or not 0 < error < 0.99:  # an excess can be below zero
        return None
    exponent = math.floor(math.log10(error)) - 1
    return float(f"{math.floor(error / 10**exponent) + 1}e{exponent}")
