"""report.html, and a run's few lines for a notebook."""

from functools import cache
from importlib import resources
from typing import Any

import jinja2
import numpy as np
import xarray as xr
from matplotlib.figure import Figure

from dimscan.data.names import by_reason, listed
from dimscan.explain import tables
from dimscan.explain.subject import Subject
from dimscan.report import counts, sentences, task
from dimscan.report.cards import cards, error_spectrum, rounded, spectral_axis
from dimscan.report.curve import curve_chart, stops
from dimscan.report.layers import grid_of_features, grid_of_rows
from dimscan.report.methods import methods
from dimscan.report.pictures import embedded, gradient, picture
from dimscan.report.scan_section import scan_section
from dimscan.report.scatter import scatter
from dimscan.report.style import SCREEN_DPI, SERIES, render
from dimscan.settings import percent, variables
from dimscan.store.folder import RunFolder
from dimscan.store.scores import linear_model, score_of
from dimscan.store.summary import Summary, headline

_ALL_FEATURES, _WORST_FEATURES = 25, 10  # of more than the first, only the second are listed
_MOST_RANKS, _MOST_COUPLED = 8, 8
_WORST_ROWS, _CARRIED = 10, 2


def page(
    summary: Summary,
    observables: xr.Dataset,
    tolerance: float,
    subject: Subject | None,
    folder: RunFolder,
) -> bytes:
    """It opens at `tolerance`. Without a subject, it has nothing that needs the run's rows."""
    slider = stops(summary, tolerance, subject)
    meaning = subject and _meaning(subject)
    data = {
        "stops": slider,
        "curve": curve_chart(summary),
        "series": [colour for colour, _ in SERIES],
        "gradient": gradient("viridis"),
        "scatter": subject and scatter(subject),
    }
    html = _template("report.html").render(
        **_answer(summary, tolerance),
        summary=summary,
        source=listed(list(summary.get("reading", {}).get("files", ())), 2) or "Data in memory",
        opening=[stop["tolerance"] for stop in slider].index(tolerance),
        data=data,
        meaning=meaning,
        scan=scan_section(summary, observables, folder) if summary["kind"] == "scan" else None,
        left_out=by_reason(summary["dropped_columns"]).items(),
        methods=methods(summary, tolerance),
        plotly=_text("plotly", "package_data/plotly.min.js"),
        style=_text("dimscan.report", "templates/report.css"),
        script=_text("dimscan.report", "templates/report.js"),
    )
    return html.encode(errors="replace")  # a file's name need not be Unicode


def notebook(summary: Summary, curve: Figure) -> str:
    return _template("notebook.html").render(
        **_answer(summary, headline(summary).tolerance),
        remarks=list(sentences.remarks(summary)),
        warnings=summary["warnings"],
        curve=embedded(render(curve, "png", SCREEN_DPI)),
    )


def _answer(summary: Summary, tolerance: float) -> dict[str, Any]:
    return {
        "answer": sentences.answer(summary, tolerance),
        "title": counts.title(summary),
        "task": _task(summary) if "task" in summary else None,
        "counts": counts.counts(summary),
        "findings": summary.get("findings", []),
    }


def _task(summary: Summary) -> dict[str, Any]:
    return {
        "irreducible": task.irreducible(summary),
        "title": task.scores_title(summary),
        "scores": task.scores(summary),
        "predictable": summary["task"]["predictable"],
    }


def _meaning(subject: Subject) -> dict[str, Any]:
    rows, field = grid_of_rows(subject), grid_of_features(subject)
    axis = None if field else spectral_axis(subject)
    worst = tables.worst_rows(subject).head(_WORST_ROWS)
    carried = subject.excerpt.labels.columns
    places = {place: number for number, place in enumerate(subject.excerpt.labels.places)}
    # A column with one value tells no row from another, and a map's place is its coordinates.
    telling = [] if rows else [each for each in carried if len(set(each.texts)) > 1]
    telling = sorted(telling, key=lambda each: (each.numbers is not None, -len(set(each.texts))))
    predicts, summary = subject.codec.targets is not None, subject.family.summary
    if predicts:
        telling = [each for each in telling if each.name not in summary["task"]["targets"]]
    return {
        "rank": subject.rank,
        "kind": subject.kind,
        "score": score_of(summary, subject.rank) if predicts else None,
        "model": linear_model(summary)
        if predicts and subject.family.is_linear(subject.rank)
        else None,
        "error": subject.family.curve[subject.rank],
        "exact": counts.is_exact(summary["curves"]["best"][subject.rank]),
        "linear": subject.codec.model is None,
        "cards": list(cards(subject, rows, field, axis)),
        "residual": rows and picture(rows.of_errors(subject.row_errors)),
        "field_errors": field and not predicts and picture(field.of_errors(subject.feature_errors)),
        "spectrum": axis and not predicts and error_spectrum(subject, axis),
        "features": _features(subject),
        "couplings": subject.pruned.couplings[:_MOST_COUPLED, :_MOST_COUPLED],
        "carried": [each.name for each in telling[:_CARRIED]],
        "worst": [
            (place, row, [each.texts[places[place]] or "" for each in telling[:_CARRIED]])
            for place, row in worst.iterrows()
        ],
        "outcome": list(worst.columns[3:5]),
        "worst_caveat": tables.worst_rows_caveat(subject),
        "more_columns": subject.excerpt.labels.more_columns,
    }


def _features(subject: Subject) -> dict[str, Any]:
    """The worst of them, at this rank and at others that answer a tolerance."""
    table, by_rank = tables.feature_table(subject), subject.errors_by_rank
    table = table.head(_WORST_FEATURES) if len(table) > _ALL_FEATURES else table
    answers = (row["best"] for row in subject.family.summary["effective_dimension"])
    others = [rank for rank in dict.fromkeys([1, *answers]) if rank and rank < len(by_rank)]
    ranks = sorted({subject.rank, *others[: _MOST_RANKS - 1]})
    errors = np.array([subject.feature_errors if k == subject.rank else by_rank[k] for k in ranks])
    place = {name: number for number, name in enumerate(subject.features)}
    lines = [(name, row, rounded(errors[:, place[name]])) for name, row in table.iterrows()]
    return {"ranks": ranks, "lines": lines, "more": len(place) - len(lines)}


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
        "share": counts.share,
        "percent": percent,
        "shade": _shade,
        "accuracy": counts.accuracy,
        "cell": counts.cell,
        "thousands": "{:,}".format,
        "variables": variables,
    }
    return environment.get_template(name)


def _text(package: str, name: str) -> str:
    return resources.files(package).joinpath(name).read_text(encoding="utf-8")
