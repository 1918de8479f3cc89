"""report.html with its controls, and a run's few lines for a notebook.

The slider sets the tolerance. The switch chooses among sets of variables: one for each kind and
listed tolerance.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from functools import cache, partial
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dimscan.core.result import Result
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import COLUMNS, OF_ENCODER, Curve
from dimscan.explain.explained_model import ExplainedModel
from dimscan.messages import in_python, spelt
from dimscan.names import by_reason
from dimscan.report import given, sentences, tables
from dimscan.report.charts import CurveChart, curve_chart, error_axis, signal_section
from dimscan.report.maps import embedded, gradient
from dimscan.report.methods import methods
from dimscan.report.scan_figures import scan_section
from dimscan.report.scatter import GRADIENT, scatter
from dimscan.report.sentences import KINDS
from dimscan.report.style import COLOURS, SCREEN_DPI, render, styled
from dimscan.report.variable_section import variable_sections
from dimscan.settings import AUTO, Tolerance, label
from dimscan.store.folder import RunFolder
from dimscan.wording import capitalised, counted, listed, percent, share, variables

_STOPS = [float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 5, 7)][:-1]  # up to 50%
# All sets but the one that the page opens with are sketched, so that twenty cost about as much.
_EFFORT, _SKETCHED_VARIABLES = 1 / 16, 10
_ROW_VALUES, _FEWEST_ROWS, _MOST_ROWS = 1 << 17, 200, 1000
_MOST_PIXELS = 16_000


@styled
def page(
    summary: Summary,
    observables: xr.Dataset,
    tolerance: Tolerance,
    explained: ExplainedModel | None,
    folder: RunFolder,
) -> bytes:
    """It opens at `tolerance`. Without `explained`, it has nothing that needs the run's rows."""
    chart = curve_chart(summary)
    tolerances = _ordered(summary, [*summary.shown_tolerances, tolerance])  # that have variables
    slider = list(_stops(summary, chart, tolerances, explained))
    kinds, explained_views = _switch(explained, tolerances, tolerance) if explained else ([], [])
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
            [
                axes.setdefault(tuple(sentences.for_plot(each)), len(axes))
                for _, each in view["axes"]
            ]
            for view in views
        ],
    }
    html = _template("report.html").render(
        **_answer(summary, tolerance),
        settings=asdict(summary.settings) | summary.reading.get("options", {}),
        source=listed(list(summary.reading.get("files", ())), 2) or "Data in memory",
        opening=[stop["tolerance"] for stop in slider].index(tolerance),
        data=sentences.for_json(data) | {"axes": list(axes)},
        shared=summary.signal and sentences.count(summary, AUTO),
        listed=map(label, tolerances),
        views=views,
        has_rows=folder.has_excerpt(),
        maps=maps,
        kept=COLUMNS in summary.curves
        and not summary.best.only_rank
        and tables.kept_by_tolerance(summary),
        scan=scan_section(summary, observables, folder) if summary.depths else None,
        left_out=by_reason(summary.dropped_columns).items(),
        methods=methods(summary, tolerance),
        plotly=_resource("plotly", "package_data/plotly.min.js"),
        style=_resource("dimscan.report", "templates/report.css"),
        script=_resource("dimscan.report", "templates/report.js"),
    )
    return html.encode(errors="replace")  # a file's name need not be Unicode


def notebook(summary: Summary, curve: Figure) -> str:
    return _template("notebook.html").render(
        **_answer(summary, summary.headline.tolerance),
        remarks=[*sentences.remarks(summary), *sentences.readable_remarks(summary)],
        curve=embedded(render(curve, "png", SCREEN_DPI)),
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
        "in_python": partial(spelt, spelling=in_python),
        "percent": percent,
        "shade": lambda error: np.clip(1 + np.log10(max(error, 1e-12)) / 4, 0, 1),  # from 0.01%
        "miss": sentences.miss,
        "for_plot": partial(sentences.for_json, numbers=sentences.for_plot),
        "cell": sentences.cell,
        "thousands": "{:,}".format,
        "variables": variables,
    }
    return environment.get_template(name)


def _resource(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")


def _ordered(summary: Summary, tolerances: Iterable[Tolerance]) -> list[Tolerance]:
    """From loose to tight. Where nothing is predicted, every tolerance has the same level."""
    return sorted(set(tolerances), key=lambda t: (-_level(summary, t), 0 if t == AUTO else -t))


def _level(summary: Summary, tolerance: Tolerance) -> float:
    if tolerance == AUTO:
        return max(float(summary.best.errors[summary.best.count(AUTO) or 0]), _STOPS[0] / 2)
    return float(summary.error_level(tolerance))


def _stops(
    summary: Summary, chart: CurveChart, in_table: list[Tolerance], explained: ExplainedModel | None
) -> Iterator[dict[str, Any]]:
    """From loose to tight, each with all its text, so that the page holds no arithmetic."""
    others = [] if summary.best.only_rank else [*_STOPS, *summary.tolerances]
    every = _ordered(summary, [*others, *in_table])
    for place, tolerance in enumerate(every):
        answering, worst, height = summary.answering(tolerance), "", _level(summary, tolerance)
        best = answering.rank_at(tolerance)
        nearest = min(reversed(in_table), key=lambda each: abs(every.index(each) - place))
        is_best = explained and explained.result.curve.models == answering.models
        if explained and is_best and best and best < len(explained.errors_by_rank):
            errors = explained.errors_by_rank[best]
            feature = explained.worst_first(errors)[0]
            name = explained.features[feature]
            worst = sentences.worst_feature(summary, name, errors[feature], best)
        axis = error_axis(summary.distortion.total, max(0, min(chart.y.low, height / 1.5)))
        counts = zip(summary.shown_curves, chart.series, strict=True)
        yield {
            "tolerance": tolerance,
            "label": label(tolerance),
            "level": height,
            "listed": in_table.index(nearest),  # of two as near, the tighter
            "nearest": ""
            if nearest == tolerance
            else f"The slider is at {label(tolerance)}, so this is the nearest listed tolerance.",
            "y": axis,
            "answer": sentences.answer(summary, tolerance),
            "detail": f"{sentences.certainty(summary, tolerance)} {worst}".strip(),
            "marks": [
                (rank, max(curve.errors[rank], 1.15 * axis.low), series.colour)
                for curve, series in counts
                if curve in (summary.pca, answering)
                and (rank := summary.best.only_rank or curve.count(tolerance))
            ],
            "interval": answering.interval(tolerance),
        }


def _switch(
    opened: ExplainedModel, tolerances: Sequence[Tolerance], opening: Tolerance
) -> tuple[list[dict[str, Any]], list[ExplainedModel]]:
    """The kinds, and the views: each model and rank once, with `opened` first.

    That is the choice of its own kind at `opening`, whatever the count there.
    """
    summary, excerpt = opened.summary, opened.excerpt
    rows = int(np.clip(_ROW_VALUES // excerpt.values.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    thinned = excerpt.thinned(rows, _MOST_PIXELS)

    def key_of(result: Result, rank: int) -> tuple[str, int, bool]:
        is_aligned = summary.given and summary.given["aligned"] and not result.kind
        return result.model_name(rank), rank, bool(is_aligned)

    views = {key_of(opened.result, opened.rank): opened}

    def choice(result: Result, tolerance: Tolerance) -> dict[str, Any]:
        asked = result is opened.result and tolerance == opening
        rank = opened.rank if asked else _rank(summary, result.curve, tolerance, tolerances)
        key = key_of(result, rank)
        views.setdefault(
            key, ExplainedModel(result, rank, thinned, _EFFORT, shown=_SKETCHED_VARIABLES)
        )
        things = counted(rank, result.curve.noun)
        encoder = f"--encoder {result.kind} " if result.kind else ""
        return {
            "view": list(views).index(key),
            # Those that begin its variables' names, if other kinds may share its model.
            "letters": "" if result.kind in ("columns", "angles") else result.names(1)[0][:-1],
            "size": variables(rank),
            "title": f"What the {things.removeprefix('1 ')} mean{'s' * (rank == 1)}",
            "text": _choice_text(result, tolerance, rank),
            "options": f"{encoder}--rank {rank}",
        }

    baseline = capitalised(summary.baseline)
    kinds = [
        {
            "name": baseline if each.kind == "pca" else KINDS[each.kind],
            "is_opening": each is opened.result,
            "choices": [choice(each, tolerance) for tolerance in tolerances],
        }
        for each in _results(opened.result)
    ]
    return kinds, list(views.values())


def _results(own: Result) -> list[Result]:
    """One for each kind that the run has.

    A fit that was held to one kind has no other best, and a prediction keeps only PCA's errors.
    A kind may also stop short of the one rank that was asked for.
    """
    summary, rank = own.summary, own.summary.best.only_rank
    return [
        own if kind == own.kind else own.of_kind(kind)
        for kind in KINDS
        if (OF_ENCODER[kind] in summary.curves if kind else not summary.only_kind)
        and not (kind == "pca" and summary.task)
        and (not kind or summary.curves[OF_ENCODER[kind]].highest_rank >= (rank or 0))
    ]


def _rank(
    summary: Summary, curve: Curve, tolerance: Tolerance, in_table: Sequence[Tolerance]
) -> int:
    """Its count; or out of reach, that of the tightest listed tolerance within reach."""
    if (count := summary.best.only_rank or curve.count(tolerance)) is not None:
        return max(1, count)
    reached = [curve.count(each) or 0 for each in in_table]
    return max(reached) or max(1, summary.usual_rank(curve))


def _choice_text(result: Result, tolerance: Tolerance, rank: int) -> str:
    """Which tolerance, count and kind are shown, and any reason not to take them."""
    summary, curve, task = result.summary, result.curve, result.summary.task
    count, shown = (
        curve.count(tolerance),
        counted(rank, curve.noun) + " of the best model" * (not result.kind),
    )
    quality = f"an error of {share(curve.errors[rank])}"
    if task and curve.scores:
        quality = task.score_phrase(curve.score[rank])
    if summary.best.only_rank:
        return f"{capitalised(shown)}, with {quality}."
    is_signal = tolerance == AUTO and not task
    at = "the signal count (auto)" if is_signal else f"a tolerance of {label(tolerance)}"
    lead = f"At {at}"
    if count is None:
        lack = "has no signal count" if is_signal else f"does not reach {at}"
        lead = f"This kind {lack}. Shown instead"
    elif count != rank:
        lead += f", the count is {count:,}. Shown instead"
    text = f"{lead}: {shown}, with {quality}."
    if count and summary.in_noise(tolerance):
        text += " This tolerance lies in the noise, so the later variables mostly copy that."
    return text
