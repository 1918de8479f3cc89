"""report.html, and a run's few lines for a notebook.

Each state of the page has a view, which is a model at one rank. States that agree on both share it.
"""

import base64
import zlib
from dataclasses import asdict, replace
from functools import cache, partial
from importlib import resources
from itertools import chain
from typing import Any

import jinja2
import numpy as np
import xarray as xr

from dimscan.core.excerpt import Excerpt
from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.explain.explained_model import ExplainedModel
from dimscan.messages import in_python, spelt
from dimscan.names import by_reason
from dimscan.numerics.threads import one_thread
from dimscan.report import explorer, given, scatter, sentences, states, tables
from dimscan.report.arrays import PageArrays
from dimscan.report.charts import curve_chart, signal_section, spectral_places
from dimscan.report.methods import methods
from dimscan.report.palette import COLOURS, LOOKS, NO_VALUE, gradients
from dimscan.report.states import State
from dimscan.report.variable_section import VariableSection
from dimscan.settings import AUTO, Tolerance
from dimscan.store.folder import RunFolder
from dimscan.wording import listed, percent, share, variables

_SCRIPTS = ("decoder.js", "charts.js", "scatter.js", "explorer.js", "report.js")
_SLIDERS = 12
# All views but the one that the page opens with are sketched from fewer rows and pixels.
_EFFORT, _ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 / 16, 1 << 17, 200, 1000
_ALL_PIXELS, _MOST_PIXELS = 300_000, 16_000
# Bytes of arrays: past the first, plotly is compressed; past the second, views get no decoder.
_LARGE, _ROOM, _ROOM_FOR_FIRST = 2_000_000, 5_500_000, 30_000_000

_View = tuple[dict[str, Any], dict[str, Any]]  # its text, and its data


def page(
    result: Result, rank: int, tolerance: Tolerance, observables: xr.Dataset, folder: RunFolder
) -> bytes:
    """It opens with these variables. With none, or none of its rows, a run has no views."""
    summary, arrays = result.summary, PageArrays()
    chart, kinds = curve_chart(summary), states.kinds(result)
    stops = states.stops(summary, tolerance)
    every = [[State.at(kind, stop, stops) for stop in stops] for kind in kinds]
    kind, stop = [each is result for each in kinds].index(True), stops.index(tolerance)
    if rank and rank != every[kind][stop].rank:
        is_asked = every[kind][stop].count is not None
        every[kind][stop] = State(result, tolerance, rank, is_asked)
    said = [[each.data(chart) for each in row] for row in every]
    rows, views = None, list[_View]()
    if rank and folder.has_excerpt():
        shown, numbers = states.with_views(every[kind][stop], [*chain(*every)])
        for each, number in zip(chain(*said), numbers, strict=True):
            each["view"] = number
        with one_thread():
            rows, views = _views(shown, folder.read_excerpt(), arrays)
    plotly = _resource("plotly", "package_data/plotly.min.js")
    is_large = arrays.size > _LARGE
    data = {
        "stops": [states.stop_data(summary, each, chart) for each in stops],
        "states": said,
        "curve": chart,
        "signal": signal_section(summary),
        "colours": COLOURS,
        "looks": LOOKS,
        "no_value": NO_VALUE,
        "gradients": gradients(),
    }
    html = _template("report.html").render(
        **_answer(summary, tolerance),
        settings=asdict(summary.settings) | summary.reading.get("options", {}),
        source=listed(list(summary.reading.get("files", ())), 2) or "Data in memory",
        kinds=[each.curve.label for each in kinds],
        opening={"kind": kind, "stop": stop, "state": said[kind][stop]},
        data=sentences.for_json(data) | {"rows": rows, "views": [own for _, own in views]},
        arrays=[each.packed for each in arrays.stored],
        shared=summary.signal and sentences.count(summary, AUTO),
        views=[text for text, _ in views],
        has_rows=folder.has_excerpt(),
        scan=_scan(summary, observables, folder) if summary.depths else None,
        left_out=by_reason(summary.dropped_columns).items(),
        methods=methods(summary),
        plotly="" if is_large else plotly,
        packed_plotly=_compressed(plotly) if is_large else "",
        style=_resource("dimscan.report", "templates/report.css"),
        scripts=[_resource("dimscan.report", f"templates/{name}") for name in _SCRIPTS],
    )
    return html.encode(errors="replace")  # a file's name need not be Unicode


def _scan(summary: Summary, observables: xr.Dataset, folder: RunFolder) -> dict[str, Any]:
    from dimscan.report.scan_figures import scan_section  # here, since matplotlib is slow to import

    return scan_section(summary, observables, folder)


def _views(
    shown: list[State], excerpt: Excerpt, arrays: PageArrays
) -> tuple[dict[str, Any], list[_View]]:
    """What they share, and each one. The first is the one that opens."""
    opened = ExplainedModel(shown[0].result, shown[0].rank, excerpt, shown=_SLIDERS, coupled=0)
    count = int(np.clip(_ROW_VALUES // excerpt.values.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    thinned = excerpt.thinned(count, min(_MOST_PIXELS, _ALL_PIXELS // len(shown)))
    columns, places = scatter.columns(opened), spectral_places(opened)
    scales = explorer.scales_of(opened, explorer.outputs_of(opened, columns))
    rows, views, codecs = explorer.rows_data(opened, columns, places, arrays), list[_View](), []
    for result, _, rank, _ in shown:
        explained = opened
        if views:
            explained = replace(opened, result=result, rank=rank, excerpt=thinned, effort=_EFFORT)
        section = VariableSection(explained, opened, places, scales)
        data = explorer.view_data(explained, arrays) | {"charts": section.charts(arrays)}
        views.append((section.text(), data))
        codecs.append(explained.codec)
    for (_, data), codec in zip(views, codecs, strict=True):
        room = _ROOM_FOR_FIRST if codec is opened.codec else _ROOM
        data["decoder"] = explorer.decoder_data(codec, arrays, room)
    return rows, views


def _compressed(text: str) -> str:
    return base64.b64encode(zlib.compress(text.encode(), 1)).decode()


def notebook(summary: Summary, curve: bytes) -> str:
    """`curve` is a PNG."""
    return _template("notebook.html").render(
        **_answer(summary, summary.headline.tolerance),
        remarks=[*sentences.remarks(summary), *sentences.readable_remarks(summary)],
        curve=curve,
    )


def _answer(summary: Summary, tolerance: Tolerance) -> dict[str, Any]:
    task = summary.task
    return {
        "summary": summary,
        "task": task,
        "terms": sentences.terms(summary),
        "answer": sentences.answer(summary, tolerance),
        "given": " ".join(given.remarks(summary)),
        "counts": tables.counts(summary),
        "irreducible": task and sentences.irreducible(summary, task),
        "scores": task and tables.scores(summary, task),
    }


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
        "embedded": lambda png: f"data:image/png;base64,{base64.b64encode(png).decode()}",
        "in_python": partial(spelt, spelling=in_python),
        "percent": percent,
        "shade": lambda error: np.clip(1 + np.log10(max(error, 1e-12)) / 4, 0, 1),  # from 0.01%
        "miss": sentences.miss,
        "correlation": sentences.correlation,
        "cell": sentences.cell,
        "thousands": "{:,}".format,
        "variables": variables,
    }
    return environment.get_template(name)


def _resource(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")
