"""What the line charts show, as data. matplotlib and templates/report.js both draw from these."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from dimscan.core.summary import Summary
from dimscan.core.summary_parts import BEST, IN_RUNS, PCA, SPLIT_COUNTS, Curve, Signal
from dimscan.explain.explained_model import ExplainedModel
from dimscan.numerics.arrays import FloatArray, IntArray, unit_columns
from dimscan.report.arrays import PageArrays
from dimscan.report.maps import Maps, shared_unit
from dimscan.report.palette import BLACK, COLOURS, MARKERS
from dimscan.wording import percent

_MOST_RANKS = 40  # more get a log axis, and a curve with more gets no markers
_MOST_FURTHER = 100  # the same with given columns, whose own error a log axis cannot show
HIGH_FLOOR = 0.15  # above this, errors fall so little that a linear axis shows them best
_SETTLED = 0.01  # the share of its fall that a curve has yet to make
# Of a spectrum.
_FEWEST_FEATURES, _LEAST_CORRELATION, _COMPARED_ROWS = 30, 0.95, 1000
_MOST_POINTS = 500
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Axis(NamedTuple):
    title: str
    low: float
    high: float
    logarithmic: bool
    ticks: list[tuple[float, str]]


class Series(NamedTuple):
    """One curve. Its line breaks at NaN."""

    label: str
    ranks: IntArray
    errors: FloatArray
    scores: FloatArray | None
    bands: list[tuple[IntArray, FloatArray, FloatArray]]  # ranks, low and high of each stretch
    colour: str
    dash: str
    marker: str | None
    is_best: bool


class CurveChart(NamedTuple):
    """Test errors over D₀, against the number of variables."""

    series: list[Series]
    x: Axis
    y: Axis
    irreducible: float | None = None


class LineChart(NamedTuple):
    """Lines over one x."""

    y_label: str
    x_label: str
    x: FloatArray
    lines: dict[str, FloatArray]
    title: str = ""  # a variable's name

    def data(self, arrays: PageArrays) -> dict[str, Any]:
        """For the page."""
        lines = arrays.rounded(np.array([self.x, *self.lines.values()]))
        return self._asdict() | {"x": None, "lines": lines, "names": list(self.lines)}


def response_charts(explained: ExplainedModel, variable: int, most: int) -> Iterator[LineChart]:
    """How each of the features that a variable drives most moves with it."""
    values, curves, names = explained.response(variable)
    for feature in explained.leading_features(variable, most):
        name, unit = names[feature], explained.units[feature]
        if explained.kind == "class" or name != explained.features[feature]:
            name = f"Probability of {name}"
        label = f"{name} ({unit})" if unit else name
        yield LineChart(label, explained.names[variable], values, {"": curves[:, feature]})


def effect_chart(
    explained: ExplainedModel, variable: int, scales: FloatArray, most: int
) -> LineChart:
    """The outputs that a variable moves most, on one axis. Changes count in their `scales`."""
    values, curves, names = explained.response(variable)
    for at, period in explained.periods.items():
        curves[:, at] = np.unwrap(curves[:, at], period=period)
    order = np.argsort(-np.ptp(curves, axis=0) / scales, kind="stable")[:most]
    label = "Probability" if explained.kind == "class" else names[0]
    if explained.kind != "class" and len(names) > 1:
        is_common = not np.ptp(scales)
        curves = (curves - curves.mean(axis=0)) / (1 if is_common else scales)
        label = f"Change ({shared_unit(explained) if is_common else 'standard deviations'})"
    name = explained.names[variable]
    return LineChart(label, name, values, {names[at]: curves[:, at] for at in order}, name)


def curve_chart(summary: Summary) -> CurveChart:
    """A prediction's has the whole error, down to the irreducible, with the band of the excess."""
    curves = summary.shown_curves
    if (task := summary.task) is None:
        return _of_run(summary, curves)
    counts = (summary.pca.count(each) or 0 for each in summary.tolerances)
    wanted = max(task.reference_rank + 2, *counts, *(_settled(each) + 1 for each in curves[:-1]))
    last = min(wanted, max(summary.pca.highest_rank, summary.best.highest_rank))
    curves = [
        each if each.band is None else replace(each, band=summary.error_level(each.band))
        for each in curves
    ]
    floor = task.irreducible
    low = 0 if floor > HIGH_FLOOR else max(floor / 2, summary.tolerances[-1] / 4)
    x = _rank_axis(last, bool(summary.given))
    return CurveChart(_series(curves, last, x), x, error_axis(summary.distortion.total, low), floor)


def _of_run(summary: Summary, curves: Sequence[Curve]) -> CurveChart:
    whole, further = summary.distortion.total, bool(summary.given)
    return reconstruction_chart(curves, summary.tolerances[-1], whole, further)


def reconstruction_chart(
    curves: Sequence[Curve], tightest: float, whole: str, further: bool = False
) -> CurveChart:
    """PCA's curve comes first. All run to just past where it and the last meet `tightest`."""
    highest = curves[0].highest_rank
    last = min(highest, 1 + max(curves[at].count(tightest) or highest for at in (0, -1)))
    least = np.nanmin(np.concatenate([each.errors[: last + 1] for each in curves]))
    # At full rank the error falls to rounding, which would flatten the rest of the plot.
    low, x = max(float(least) / 2, tightest / 4), _rank_axis(last, further)
    return CurveChart(_series(curves, last, x), x, error_axis(whole, low))


def error_axis(whole: str, low: float) -> Axis:
    """Logarithmic, unless it starts at 0."""
    ticks = [each / 5 for each in range(6)]
    if low:
        steps = (1, 2, 5) if low > 1e-3 else (1,)
        ticks = [step * 10.0**power for power in range(int(np.log10(low)) - 1, 1) for step in steps]
    shown = [(tick, percent(tick)) for tick in ticks if low <= tick <= 1]
    return Axis(f"Test error (% of the {whole})", low, 1.5 if low else 1.15, low > 0, shown)


def _rank_axis(last: int, further: bool) -> Axis:
    if logarithmic := last > (_MOST_FURTHER if further else _MOST_RANKS):
        ticks = [step * 10**power for power in range(len(str(last))) for step in (1, 2, 5)]
    else:
        ticks = list(range(0, last + 1, (1, 2, 5, 10)[bisect_left((10, 20, _MOST_RANKS), last)]))
    low, high = (0.9, 1.12 * last) if logarithmic else (-0.3, last + 0.3)
    shown: list[tuple[float, str]] = [(tick, str(tick)) for tick in ticks if tick <= last]
    return Axis(f"Number of {'further ' * further}variables", low, high, logarithmic, shown)


def _series(curves: Sequence[Curve], last: int, x: Axis) -> list[Series]:
    looks = {PCA: (BLACK, "dash", "x-thin"), BEST: (COLOURS[0], "solid", MARKERS[0])}
    # Five colours and four markers repeat together only after twenty curves.
    spare = ((COLOURS[1:][n % 5], "solid", MARKERS[(n + 1) % len(MARKERS)]) for n in count())
    found = []
    for curve in curves:
        colour, dash, marker = looks.get(curve.name) or next(spare)
        ranks = np.arange(x.logarithmic, min(last, curve.highest_rank) + 1)
        served = np.isfinite(curve.errors[ranks])
        if curve.name == PCA:  # it has a model at every rank, though not all may be measured
            ranks = ranks[served]
        errors, scores = curve.errors[ranks], curve.score[ranks] if curve.scores else None
        bands = []
        if (band := curve.band) is not None:
            known = ranks[np.isfinite(band[0, ranks])]
            gaps = np.flatnonzero(np.diff(np.searchsorted(ranks, known)) > 1)
            stretches = np.split(known, gaps + 1)
            bands = [(each, band[0, each], band[1, each]) for each in stretches if each.size]
        # Without its marker, a rank between two gaps would not be drawn at all.
        crowded = served.sum() > _MOST_RANKS and np.isfinite(errors).all()
        look = colour, dash, None if crowded else marker, curve.name == BEST
        found.append(Series(str(curve.label), ranks, errors, scores, bands, *look))
    return found


def _settled(curve: Curve) -> int:
    """The rank by which it has done what it will do."""
    least = np.nanmin(curve.errors, initial=1)
    return int(np.argmax(curve.errors <= least + _SETTLED * (1 - least)))


class Spectrum(NamedTuple):
    """Charts along many features in order, each of which resembles the next."""

    explained: ExplainedModel
    places: FloatArray  # of the features, such as wavelengths

    def effect(self, variable: int) -> LineChart:
        """What a variable does to each feature; or for a prediction, what each does to it."""
        explained, name = self.explained, self.explained.names[variable]
        if explained.summary.task:
            _, influence, _, weights, *_ = explained.drivers
            label, own = (
                ("Influence (%)", 100 * influence) if weights is None else ("Weight", weights)
            )
            return self._chart(label, {"": own[:, variable]})._replace(title=name)
        curves = explained.response(variable).curves
        ends, mean = explained.ends(variable).items(), curves.mean(axis=0)
        shifts = {f"When {end}": curves[at] - mean for end, at in ends}
        return self._chart(f"Change ({shared_unit(explained)})", shifts)._replace(title=name)

    def errors(self) -> LineChart:
        whole, errors = self.explained.summary.distortion.total, self.explained.feature_errors
        return self._chart(f"Its {whole} that is lost (%)", {"": 100 * errors})

    def _chart(self, label: str, lines: dict[str, FloatArray]) -> LineChart:
        names = self.explained.summary.features
        every = slice(0, len(names), 1 + len(names) // _MOST_POINTS)
        thinned = {key: values[every] for key, values in lines.items()}
        return LineChart(label, f"{names[0]} to {names[-1]}", self.places[every], thinned)


def spectral_places(explained: ExplainedModel) -> FloatArray | None:
    """Those of the features, or None if they are no spectrum."""
    names, is_numeric = explained.summary.features, explained.codec.scaler.transforms.is_numeric
    if len(names) < _FEWEST_FEATURES or not is_numeric or Maps(explained).field:
        return None
    values = explained.excerpt.values[explained.excerpt.typical[:_COMPARED_ROWS], : len(names)]
    values = unit_columns(values.astype(np.float64))
    if np.median(np.sum(values[:, 1:] * values[:, :-1], axis=0)) < _LEAST_CORRELATION:
        return None
    numbers = np.array([(_NUMBER.findall(name) or ["nan"])[-1] for name in names], np.float64)
    steps = np.diff(numbers)
    if not (np.isfinite(numbers).all() and ((steps > 0).all() or (steps < 0).all())):
        numbers = np.arange(1.0, len(names) + 1)
    return numbers


def signal_chart(summary: Summary, signal: Signal) -> CurveChart:
    """Its `irreducible` is what the columns do not share."""
    pca, own, low, high = (
        np.array(each, np.float64)
        for each in (signal["pca_curve"], signal["curve"], *signal["band"].values())
    )
    is_curved = summary.given and summary.given["curved"]  # so that this is no partial PCA
    label = f"{summary.plain_baseline} of the residuals" if is_curved else summary.pca.label
    curves = [
        Curve(PCA, label, pca, ()),
        Curve(BEST, summary.best.label, own, (), band=np.stack([low, high])),
    ]
    chart = _of_run(summary, curves)
    axis = error_axis("", 0) if np.nanmin(own) > HIGH_FLOOR else chart.y
    title = f"Hidden cells' error (% of the {summary.distortion.total})"
    return chart._replace(y=axis._replace(title=title), irreducible=signal["unshared"])


def signal_section(summary: Summary) -> dict[str, Any] | None:
    if not (signal := summary.signal):
        return None
    chart, counts = signal_chart(summary, signal), (signal["pca_count"], signal["count"])
    marks = [
        (count, max(series.errors[list(series.ranks).index(count)], chart.y.low), series.colour)
        for count, series in zip(counts, chart.series, strict=True)
        if count and count in series.ranks
    ]
    how = {"of_counts": signal["hidden"] == SPLIT_COUNTS, "in_runs": signal["hidden"] == IN_RUNS}
    return {"chart": chart, "marks": marks, **how}
