"""A `Summary` as the content of summary.json, and back. Its keys are added to, never renamed."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import (
    BEST,
    COLUMNS,
    PARTIAL_PCA,
    PCA,
    VAE,
    Curve,
    Depth,
    DepthDiagnostics,
    DistortionNames,
    HeldOutUnits,
    TaskSummary,
    depth_curve,
)
from dimscan.messages import Message, Option, storable
from dimscan.numerics.arrays import FloatArray, plain
from dimscan.numerics.intervals import LEVEL
from dimscan.settings import AUTO, ReportOptions, settings_of
from dimscan.store import legacy
from dimscan.store.packing import Json

# These are stored as they are held, under the same name.
_AS_HELD = (
    *("tolerance", "versions", "warnings", "features", "input_features", "rows", "split"),
    *("weighted_by_area", "transforms", "reading", "dropped_rows", "unsampled_rows"),
    *("dropped_columns", "fingerprint", "total_variance", "test_d0", "fits", "folds", "repeats"),
    *("findings", "unfinished", "column_sets", "repeatability", "forced_columns"),
    *("outlier_rows", "holes", "signal", "empty_rows", "neighbours", "trained_rows", "given"),
    "cycles",
)


def to_json(summary: Summary) -> Json:
    curves = summary.curves.values()
    content: Json = {
        "format_version": legacy.FORMAT_VERSION,
        "kind": summary.kind,
        **summary.curves_and_counts(),
        "curve_labels": {curve.name: curve.label for curve in curves if curve.label},
        "chosen": {curve.name: curve.models for curve in curves if _has_models(curve)},
        "distortion": {k: v for k, v in summary.distortion._asdict().items() if v is not None},
        "settings": asdict(summary.settings),
        "caveats": [each | {"advice": storable(each["fix"]).parts} for each in summary.caveats],
        **{name: getattr(summary, name) for name in _AS_HELD},
    }
    for row in content["effective_dimension"]:
        row["worst_feature"] = summary.worst_features.get(row["tolerance"])
        if COLUMNS in row:
            row["kept_columns"] = summary.kept_columns(row[COLUMNS]) if row[COLUMNS] else None
    if summary.signal:
        content["signal"] = summary.signal | {"worst_feature": summary.worst_features.get(AUTO)}
    content["intervals"] = None
    if units := summary.held_out:
        bands = {curve.name: _edges(curve.band) for curve in curves}
        content["intervals"] = {"level": LEVEL, "unit": units.unit, "units": units.count}
        content["intervals"]["curves"] = bands
    if summary.accuracy(summary.best) is not None:
        content["accuracy"] = {curve.name: summary.accuracy(curve) for curve in curves}
    if summary.task:
        content["task"] = asdict(summary.task) | {"scores": {c.name: c.scores for c in curves}}
    if summary.depths:
        content["depths"] = [_of_depth(each, summary.tolerances) for each in summary.depths]
        content["diagnostics"] = _of_depth(summary.shown_depth, summary.tolerances)
    else:
        content["chosen"]["nested"] = summary.nested_model
        content |= {"diagnostics": summary.diagnostics, "rejected": summary.rejected}
    return dict(plain(content))


def from_json(stored: Json) -> Summary:
    """Raises a built-in error if a part is missing, or the parts disagree."""
    content = legacy.summary(stored)
    intervals, task = content.get("intervals"), content.get("task")
    is_fit = content["kind"] == "fit"
    others = [name for name in content["curves"] if name not in (PCA, BEST)]
    rows = content["effective_dimension"]
    standard = len(ReportOptions(content["tolerance"]).tolerances)
    summary = Summary(
        settings=settings_of(content["kind"], content["settings"]),
        distortion=DistortionNames(**content["distortion"]),
        curves={name: _curve(content, name) for name in (PCA, *others, BEST)},
        task=task and TaskSummary(**{f.name: task[f.name] for f in fields(TaskSummary)}),
        held_out=intervals and HeldOutUnits(intervals["unit"], intervals["units"]),
        looser=[row["tolerance"] for row in rows[standard:]],
        worst_features={row["tolerance"]: row.get("worst_feature") for row in rows}
        | {AUTO: (content["signal"] or {}).get("worst_feature")},
        nested_model=content["chosen"]["nested"] if is_fit else None,
        diagnostics=content["diagnostics"] if is_fit else {},
        rejected=content["rejected"] if is_fit else [],
        depths=[] if is_fit else [_depth(each) for each in content["depths"]],
        caveats=list(map(caveat_of, content["caveats"])),
        **{name: content[name] for name in _AS_HELD},
    )
    _check(summary)
    return summary.with_limits()


def _has_models(curve: Curve) -> bool:
    return curve.name != PCA or PARTIAL_PCA in curve.models


def caveat_of(stored: Json) -> dict[str, str]:
    parts = (x if isinstance(x, str) else Option(*x) for x in stored.get("advice", [stored["fix"]]))
    return {"text": stored["text"], "fix": Message.of(*parts)}


def _of_depth(depth: Depth, tolerances: Sequence[float]) -> Json:
    curve = depth.curve
    return {
        "depth": depth.depth,
        "curve": curve.errors,
        **({} if curve.excess is None else {"excess": curve.excess}),
        "interval": _edges(curve.band),
        "chosen": curve.models,
        "effective_dimension": [
            {"tolerance": each, VAE: curve.count(each), "interval": curve.interval(each)}
            for each in tolerances
        ],
        **depth.diagnostics,
    }


def _depth(stored: Json) -> Depth:
    curve = depth_curve(
        stored["depth"],
        _array(stored["curve"]),
        stored.get("chosen", [None] * len(stored["curve"])),
        excess=_array(stored["excess"]) if "excess" in stored else None,
        band=_band(stored.get("interval")),
    )
    diagnostics: Any = {k: v for k, v in stored.items() if k in DepthDiagnostics.__annotations__}
    return Depth(stored["depth"], curve, diagnostics)


def _curve(content: Json, name: str) -> Curve:
    errors, task = _array(content["curves"][name]), content.get("task")
    scores = {"accuracy": content["accuracy"][name]} if "accuracy" in content else {}
    return Curve(
        name,
        content["curve_labels"].get(name),
        errors,
        content["chosen"].get(name, [PCA] * len(errors))
        if name == PCA
        else content["chosen"][name],
        _array(content["excess"][name]) if task else None,
        _band(content["intervals"]["curves"][name]) if content.get("intervals") else None,
        {score: _array(x) for score, x in (task["scores"][name] if task else scores).items()},
    )


def _check(summary: Summary) -> None:
    """Of what `encode` and `decode` rely on."""
    lengths = {len(summary.best.models), len(summary.best.errors), len(summary.best.judged)}
    if not summary.task and summary.only_kind not in ("columns", "angles"):
        lengths.add(len(summary.pca.errors))
    nested = summary.nested if summary.nested_model else summary.kind != "fit" or summary.task
    lists = summary.input_features and isinstance(summary.dropped_columns, dict)
    columns = summary.curves.get(COLUMNS)
    named = not columns or max(map(len, summary.column_sets), default=0) == columns.highest_rank
    if not (len(lengths) == 1 and nested and lists and named and summary.test_d0 > 0):
        raise ValueError("its parts disagree")


def _array(values: Any) -> FloatArray:
    return np.array(values, np.float64)


def _edges(band: FloatArray | None) -> Json | None:
    return None if band is None else {"low": band[0], "high": band[1]}


def _band(edges: Json | None) -> FloatArray | None:
    return _array([edges["low"], edges["high"]]) if edges else None
