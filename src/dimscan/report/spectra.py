"""Charts along a spectrum: many features in order, each of which resembles the next."""

import re
from typing import NamedTuple

import numpy as np

from dimscan.explain.effects import LOW_AND_HIGH
from dimscan.explain.explained_model import ExplainedModel
from dimscan.numerics.arrays import FloatArray, unit_columns
from dimscan.report.charts import LineChart
from dimscan.report.maps import shared_unit

_FEWEST_FEATURES, _LEAST_CORRELATION = 30, 0.95
_MOST_POINTS, _SKETCHED_POINTS = 1000, 250
_NUMBER = re.compile(r"\d+(?:\.\d+)?")


class Spectrum(NamedTuple):
    explained: ExplainedModel
    places: FloatArray  # of the features, such as wavelengths

    def effects(self, variable: int) -> list[LineChart]:
        """What a variable does to each feature."""
        explained = self.explained
        curves = explained.response(variable)[1]
        low, high = curves[LOW_AND_HIGH] - curves.mean(axis=0)
        shares = f"Share of each feature's {explained.summary.distortion.total} (%)"
        shifts = f"Shift from the mean ({shared_unit(explained)})"
        return [
            self._chart(shares, {"": 100 * explained.shares[variable]}),
            self._chart(shifts, {"When low": low, "When high": high}),
        ]

    def drivers(self, variable: int) -> list[LineChart]:
        """For a prediction: what each feature does to a variable."""
        _, influence, correlations, weights, *_ = self.explained.drivers
        first = {"Influence (%)": 100 * influence} if weights is None else {"Weight": weights}
        both = first | {"Correlation": correlations}
        return [self._chart(label, {"": each[:, variable]}) for label, each in both.items()]

    def errors(self) -> LineChart:
        whole, errors = self.explained.summary.distortion.total, self.explained.feature_errors
        return self._chart(f"Share of its {whole} that each feature loses (%)", {"": 100 * errors})

    def _chart(self, label: str, lines: dict[str, FloatArray]) -> LineChart:
        names = self.explained.summary.features
        most = _SKETCHED_POINTS if self.explained.is_sketch else _MOST_POINTS
        every = slice(0, len(names), 1 + len(names) // most)
        thinned = {key: values[every] for key, values in lines.items()}
        return LineChart(label, f"{names[0]} to {names[-1]}", self.places[every], thinned)


def spectral_places(explained: ExplainedModel) -> FloatArray | None:
    """Those of the features, or None if they are no spectrum."""
    names = explained.summary.features
    if len(names) < _FEWEST_FEATURES:
        return None
    values = explained.excerpt.values[explained.excerpt.typical, : len(names)]
    values = unit_columns(values.astype(np.float64))
    if np.median(np.sum(values[:, 1:] * values[:, :-1], axis=0)) < _LEAST_CORRELATION:
        return None
    numbers = np.array([(_NUMBER.findall(name) or ["nan"])[-1] for name in names], np.float64)
    steps = np.diff(numbers)
    if not (np.isfinite(numbers).all() and ((steps > 0).all() or (steps < 0).all())):
        numbers = np.arange(1.0, len(names) + 1)
    return numbers
