"""report.html, and a run's few lines for a notebook."""

from dataclasses import asdict
from functools import cache, partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dimscan.core.curve import COLUMNS
from dimscan.core.summary import Summary
from dimscan.explain.explained_model import ExplainedModel
from dimscan.names import by_reason
from dimscan.report import numbers, prediction_tables, readable, sentences, tables
from dimscan.report.charts import curve_chart
from dimscan.report.map_images import embedded, gradient
from dimscan.report.methods import methods
from dimscan.report.scan_section import scan_section
from dimscan.report.scatter import GRADIENT, scatter
from dimscan.report.signal_section import signal_section
from dimscan.report.slider import listed_stops, stops
from dimscan.report.style import COLOURS, SCREEN_DPI, render
from dimscan.report.switch import switch
from dimscan.report.variable_section import variable_sections
from dimscan.settings import AUTO, Tolerance, label
from dimscan.store.folder import RunFolder
from dimscan.wording import listed, percent, share, variables


def page(
    summary: Summary,
    observables: xr.Dataset,
    tolerance: Tolerance,
    explained: ExplainedModel | None,
    folder: RunFolder,
) -> bytes:
    """It opens at `tolerance`. Without `explained`, it has nothing that needs the run's rows."""
    chart = curve_chart(summary)
    slider = list(stops(summary, chart, tolerance, explained))
    tolerances = listed_stops(summary, tolerance)
    kinds, explained_views = switch(explained, tolerances, tolerance) if explained else ([], [])
    views = list(variable_sections(explained_views, tolerance)) if explained else []
    # Many views have a map or an axis in common, and refer to it by its number.
    maps: dict[str, int] = {}
    axes: dict[tuple[float | None, ...], int] = {}
    data = {
        "stops": slider,
        "curve": chart,
        "signal": signal_section(summary),
        "colours": COLOURS,
        "gradient": gradient(GRADIENT),
        "kinds": kinds,
        "scatter": explained and scatter(explained)._replace(axes=[]),
        "axes_by_view": [
            [axes.setdefault(tuple(numbers.for_plot(each)), len(axes)) for _, each in view["axes"]]
            for view in views
        ],
    }
    html = _template("report.html").render(
        **_answer(summary, tolerance),
        settings=asdict(summary.settings) | summary.reading.get("options", {}),
        source=listed(list(summary.reading.get("files", ())), 2) or "Data in memory",
        opening=[stop["tolerance"] for stop in slider].index(tolerance),
        data=numbers.for_json(data) | {"axes": list(axes)},
        shared=summary.signal and sentences.count(summary, AUTO),
        listed=map(label, tolerances),
        views=views,
        maps=maps,
        kept=COLUMNS in summary.curves and readable.kept_by_tolerance(summary),
        scan=scan_section(summary, observables, folder) if summary.depths else None,
        left_out=by_reason(summary.dropped_columns).items(),
        methods=methods(summary, tolerance),
        plotly=_text("plotly", "package_data/plotly.min.js"),
        style=_text("dimscan.report", "templates/report.css"),
        script=_text("dimscan.report", "templates/report.js"),
    )
    return html.encode(errors="replace")  # a file's name need not be Unicode


def notebook(summary: Summary, curve: Figure) -> str:
    return _template("notebook.html").render(
        **_answer(summary, summary.headline.tolerance),
        remarks=[*sentences.remarks(summary), *readable.remarks(summary)],
        curve=embedded(render(curve, "png", SCREEN_DPI)),
    )


def _answer(summary: Summary, tolerance: Tolerance) -> dict[str, Any]:
    task = summary.task
    return {
        "summary": summary,
        "task": task,
        "answer": sentences.answer(summary, tolerance),
        "counts": tables.counts(summary),
        "irreducible": task and sentences.irreducible(summary, task),
        "scores": task and prediction_tables.scores(summary, task),
    }


def _shade(error: float) -> float:
    """From 0 at an error of 0.01% or less to 1 at 100%."""
    return float(np.clip(1 + np.log10(max(error, 1e-12)) / 4, 0, 1))


@cache
def _template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dimscan.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"allow_nan": False, "separators": (",", ":")}
    environment.filters |= {
        "share": share,
        "percent": percent,
        "shade": _shade,
        "miss": numbers.miss,
        "for_plot": partial(numbers.for_json, numbers=numbers.for_plot),
        "cell": numbers.cell,
        "thousands": "{:,}".format,
        "variables": variables,
    }
    return environment.get_template(name)


def _text(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")
