"""What the report shows of each variable."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dimscan.explain import tables
from dimscan.explain.effects import LOW_AND_HIGH
from dimscan.explain.explained_model import ExplainedModel
from dimscan.report.map_images import Picture, picture
from dimscan.report.maps import Grid
from dimscan.report.numbers import rounded
from dimscan.util.arrays import FloatArray, unit_columns

MOST_CARDS = 20

_BARS, _RESPONSES = 6, 3
_SPECTRUM_FEATURES, _SPECTRUM_CORRELATION = 30, 0.95
_MOST_POINTS = 1000  # of a spectrum
_NUMBER = re.compile(r"\d+(?:\.\d+)?")

SpectralAxis = tuple[FloatArray, str]  # the features' places, and what those are


class Chart(NamedTuple):
    """Lines over one x. A user's text is in `x_label` and `y_label` alone."""

    y_label: str
    x_label: str
    x: list[float]
    lines: dict[str, list[float]]


class Card(NamedTuple):
    name: str
    facts: dict[str, float]
    shares: list[tuple[str, float]]
    charts: list[Chart]
    map: Picture | None
    pattern: Picture | None  # its effect on a field
    unit: str  # that all features share
    # For a prediction: the features that move it most, with influence, correlation and any weight.
    drivers: Sequence[tuple[str, float, float, float | None]] = ()
    spectra: Sequence[Chart] = ()  # the same, along a spectrum


def cards(
    explained: ExplainedModel, rows: Grid | None, field: Grid | None, axis: SpectralAxis | None
) -> Iterator[Card]:
    facts, whole = tables.variables(explained), explained.summary.distortion.total
    unit = explained.units[0] if len(set(explained.units)) == 1 else ""
    for variable, name in enumerate(explained.names[:MOST_CARDS]):
        values, curves = explained.response(variable)
        leading, shares = explained.leading_features(variable, _BARS), explained.shares[variable]
        low, high = curves[LOW_AND_HIGH]
        predicts = explained.summary.task is not None
        if axis is None or predicts:
            charts = [
                Chart(labelled(explained, j), name, rounded(values), {"": rounded(curves[:, j], 7)})
                for j in leading[:_RESPONSES]
            ]
        else:
            mean = np.mean(curves, axis=0)
            shifts = {f"{name} low": low - mean, f"{name} high": high - mean}
            charts = [
                _along(axis, f"Share of each feature's {whole} (%)", {"": 100 * shares}),
                _along(axis, f"Shift from the mean ({unit or 'input units'})", shifts),
            ]
        pattern = correlations(explained, variable) if predicts else high - low
        card = Card(
            name,
            facts.loc[name].dropna().to_dict(),
            [
                (explained.features[j], float(shares[j]))
                for j in leading
                if predicts or axis is None
            ],
            charts,
            picture(rows.signed(explained.codes[:, variable])) if rows else None,
            picture(field.signed(pattern)) if field else None,
            unit,
        )
        yield _with_drivers(card, explained, variable, axis) if predicts else card


def correlations(explained: ExplainedModel, variable: int) -> FloatArray:
    """With each of the input's features."""
    return explained.drivers.correlations[: len(explained.summary.features), variable]


def _with_drivers(
    card: Card, explained: ExplainedModel, variable: int, axis: SpectralAxis | None
) -> Card:
    columns, influence, related, weights, _ = explained.drivers
    if axis is None:
        drivers = [
            (
                columns[j],
                influence[j, variable],
                related[j, variable],
                None if weights is None else weights[j, variable],
            )
            for j in np.argsort(-influence[:, variable], kind="stable")[:_BARS]
        ]
        return card._replace(drivers=drivers)
    label, values = ("Influence (%)", 100 * influence) if weights is None else ("Weight", weights)
    lines = {
        label: values[: len(axis[0]), variable],
        "Correlation": correlations(explained, variable),
    }
    return card._replace(spectra=[_along(axis, name, {"": each}) for name, each in lines.items()])


def error_spectrum(explained: ExplainedModel, axis: SpectralAxis) -> Chart:
    label = f"Share of its {explained.summary.distortion.total} that each feature loses (%)"
    return _along(axis, label, {"": 100 * explained.feature_errors})


def _along(axis: SpectralAxis, label: str, lines: dict[str, FloatArray]) -> Chart:
    places, name = axis
    every = slice(None, None, 1 + len(places) // _MOST_POINTS)
    thinned = {key: rounded(values[every]) for key, values in lines.items()}
    return Chart(label, name, rounded(places[every], 7), thinned)


def spectral_axis(explained: ExplainedModel) -> SpectralAxis | None:
    """Where many features each resemble the next."""
    names = explained.summary.features
    values = explained.excerpt.values[explained.excerpt.typical, : len(names)]
    if values.shape[1] < _SPECTRUM_FEATURES:
        return None
    values = unit_columns(values.astype(np.float64))
    if np.median(np.sum(values[:, 1:] * values[:, :-1], axis=0)) < _SPECTRUM_CORRELATION:
        return None
    numbers = np.array([(_NUMBER.findall(name) or ["nan"])[-1] for name in names], np.float64)
    steps = np.diff(numbers)
    if not (np.isfinite(numbers).all() and ((steps > 0).all() or (steps < 0).all())):
        numbers = np.arange(1.0, len(names) + 1)
    return numbers, f"{names[0]} to {names[-1]}"


def labelled(explained: ExplainedModel, feature: int) -> str:
    name, unit = explained.features[feature], explained.units[feature]
    if explained.kind == "class":
        return f"Probability of {name}"
    return f"{name} ({unit})" if unit else name
