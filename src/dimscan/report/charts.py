"""The rank–distortion curves as the report draws them, and the stops of its slider."""

from functools import partial
from typing import Any

from dimscan.explain.explained_model import ExplainedModel
from dimscan.report import sentences, task_axes
from dimscan.report.numbers import rounded
from dimscan.report.style import SERIES
from dimscan.report.tables import has_nested, linear_label
from dimscan.store.summary_dict import Summary, band_of, count_at
from dimscan.util.wording import percent

_STOPS = [float(f"{m}e{e}") for e in range(-5, 0) for m in (1, 1.5, 2, 3, 5, 7)][:-1]  # up to 50%
_BLACK = "#222222"
_MOST_LINEAR = 40  # ranks; more get a log axis


def stops(
    summary: Summary, opening: float, explained: ExplainedModel | None
) -> list[dict[str, Any]]:
    """From loose to tight, each with all its text, so that the page holds no arithmetic."""
    listed = (row["tolerance"] for row in summary["effective_dimension"])
    found = []
    for tolerance in sorted({*_STOPS, *listed, opening}, reverse=True):
        best, worst = count_at(summary, tolerance), ""
        if explained and best and best < len(explained.errors_by_rank):
            errors = explained.errors_by_rank[best]
            if len(errors) > 1 or "task" not in summary:
                name = explained.features[errors.argmax()]
                worst = sentences.worst_feature(name, errors.max(), best, explained.kind)
        found.append(
            {
                "tolerance": tolerance,
                "label": percent(tolerance),
                "level": task_axes.level(summary, tolerance) if "task" in summary else tolerance,
                "answer": sentences.answer(summary, tolerance),
                "detail": f"{sentences.certainty(summary, tolerance)} {worst}".strip(),
                "best": best,
                "pca": count_at(summary, tolerance, "pca"),
                "interval": sentences.interval_at(summary, tolerance),
            }
        )
    return found


def curve_chart(summary: Summary) -> dict[str, Any]:
    """`best` comes first and PCA second. Each line runs from K = 0 to where both are done."""
    if "task" in summary:
        return _task_chart(summary)
    curves, tightest = summary["curves"], summary["effective_dimension"][-1]
    highest = len(curves["pca"]) - 1
    last = min(highest, 1 + max(tightest["pca"] or highest, tightest["best"] or highest))

    line = partial(_line, last)
    others = []
    if has_nested(summary):
        others = [("Nested", curves["ordered"], band_of(summary, "ordered"))]
    elif summary["kind"] == "scan":
        others = [(f"Depth {d['depth']}", d["curve"], d.get("interval")) for d in summary["depths"]]
    lines = [
        line("dimscan", SERIES[0][0], curves["best"], band_of(summary, "best")),
        line("PCA", _BLACK, curves["pca"], band_of(summary, "pca")),
        *(
            line(name, SERIES[1 + place % (len(SERIES) - 1)][0], values, band)
            for place, (name, values, band) in enumerate(others)
        ),
    ]
    least = min(error for error in curves["best"][: last + 1] if error is not None)
    bottom = max(least / 2, tightest["tolerance"] / 4)
    return _chart(lines, last, bottom, "variance")


def _task_chart(summary: Summary) -> dict[str, Any]:
    """The whole error, down to the irreducible. A band is that of the excess over it."""
    curves, last, floor = (
        summary["curves"],
        task_axes.last_shown(summary),
        summary["task"]["irreducible"],
    )
    names = {"best": "dimscan", "pca": "PCA", "linear": linear_label(summary)}
    lines = [
        _line(last, label, colour, curves[name], task_axes.band(summary, name))
        for (name, label), colour in zip(
            names.items(), (SERIES[0][0], _BLACK, SERIES[1][0]), strict=True
        )
    ]
    bottom = task_axes.least_shown(summary)
    whole = "classes' entropy" if summary["task"]["classes"] else "variance"
    return _chart(lines, last, bottom, whole) | {
        "irreducible": floor,
        "even": task_axes.is_even(summary),
    }


def _chart(lines: list[Any], last: int, bottom: float, whole: str) -> dict[str, Any]:
    return {
        "lines": lines,
        "last": last,
        "bottom": bottom,
        "logarithmic": last > _MOST_LINEAR,
        "title": f"Test error (% of the {whole})",
    }


def _line(last: int, name: str, colour: str, values: Any, band: Summary | None) -> dict[str, Any]:
    edges = {edge: rounded(each[: last + 1]) for edge, each in (band or {}).items()}
    return {"name": name, "colour": colour, "values": rounded(values[: last + 1]), **edges}
