"""The regression of features or targets on given columns. It is curved where that clearly gains."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dimscan.columns.distortion import LEAST_GAIN, SQUARED_ERROR, Distortion
from dimscan.core.data import SplitData
from dimscan.methods.kernel.ridge import Budget, Regression, Sample, emphasis_of, fitted_decoder
from dimscan.methods.kernel.weight_search import Objective
from dimscan.models.base import GivenEffects
from dimscan.models.given import Given
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import BoolArray, FloatArray, row_slices, squares, with_ones
from dimscan.numerics.intervals import is_clearly_lower
from dimscan.numerics.pca import principal_components, project

_SPREAD, _LEAST_SCALE = 0.7, 0.05
_STEPS, _CLEAR = 8, 2.0
_CENTRES = 40  # times the square of the number of columns; every row that is encoded meets them all
_EXACT_COMPONENTS = 256
_DEPENDENT = 1e-9  # of the largest mean square: levels add up to 1, and a fold can lack one
_LEFT_IN_HOLES, _MOST_HOLES = 0.03, 0.7  # shares of the effect, and of a column's cells


def effects_of(data: SplitData, may_curve: bool) -> GivenEffects:
    """On the features, and on the targets if there are any."""
    basis = data.basis
    start, count = int(basis.scaler.varying.sum()), basis.effects.columns
    on_inputs = on_outputs = _effect(data, slice(start), SQUARED_ERROR, may_curve)
    if basis.targets:
        on_outputs = _effect(data, slice(start + count, None), basis.distortion, may_curve)
    return GivenEffects(count, on_inputs, on_outputs)


def _effect(
    data: SplitData, columns: slice, distortion: Distortion, may_curve: bool
) -> KernelDecoder:
    """Holes get what it expects so far, until that settles."""
    given, start = data.basis.given, int(data.basis.scaler.varying.sum())
    assert given
    every = data.arranged().parts.train, *data.tuning.parts[:2]
    known = [rows.values[:, start : start + given.effects.columns] for rows in every]
    holes = min(_MOST_HOLES, np.isnan(every[0].values[:, columns]).mean(axis=0).max())
    budget = Budget.of(data.fewest_trained * may_curve).refitting(1 in data.roles.train)
    found = None
    for _ in range(math.ceil(math.log(_LEFT_IN_HOLES, holes)) if holes else 1):
        samples = []
        for (values, weights), own in zip(every, known, strict=True):
            wanted = values[:, columns]
            if holes:
                wanted = np.where(np.isnan(wanted), found.decode(own) if found else 0, wanted)
            samples.append(Sample(own, wanted, weights))
        whole, train, checked = samples
        found = GivenRegression(train, checked, given, budget).decoder(whole, distortion)
    assert found
    return found


def line_of(rows: Sample) -> FloatArray:
    """(inputs + 1, outputs): least squares on all of them."""
    design = with_ones(rows.inputs, np.float64)
    weighted = design.T * rows.weights
    cross = sum(weighted[:, at] @ rows.outputs[at] for at in row_slices(rows.outputs))
    return np.asarray(np.linalg.pinv(weighted @ design, _DEPENDENT, hermitian=True) @ cross)


def linear_decoder(line: FloatArray, scales: FloatArray) -> KernelDecoder:
    slopes = (line / np.append(scales, 1)[:, None]).astype(np.float32)
    centres = np.zeros((0, len(scales)), np.float32)
    return KernelDecoder(np.diag(scales), centres, slopes[:0], slopes)


@dataclass(frozen=True)
class GivenRegression:
    """The samples' inputs are the given columns. It chooses on the `checked` rows."""

    train: Sample
    checked: Sample
    given: Given
    budget: Budget

    def decoder(self, rows: Sample, distortion: Distortion) -> KernelDecoder:
        """Its line is from all of these rows. For classes, it adds to the prior's logits."""
        scales, is_curved = self._choice
        sizes, rng = self.budget.delivered, np.random.default_rng(0)
        centres = min(sizes.centres, _CENTRES * len(self.given.names) ** 2) * is_curved
        sizes, metric = sizes._replace(centres=centres), np.diag(scales)
        even = np.ones(len(self.train.weights))
        if distortion.is_categorical:
            found = fitted_decoder(self.train, self.checked, metric, even, sizes, distortion, rng)
            null = distortion.null_outputs(classes := rows.outputs.shape[1])
            return found.followed_by(np.eye(classes), -null[0])
        if not is_curved:
            return linear_decoder(self._straight(rows), scales)
        train, checked = self._scores
        emphasis = emphasis_of(train.outputs - with_ones(train.inputs) @ line_of(train))
        found = fitted_decoder(train, checked, metric, emphasis, sizes, distortion, rng)
        found = found.followed_by(self._axes)
        missed = rows._replace(outputs=rows.outputs - found.decode(rows.inputs))
        added = linear_decoder(line_of(missed), scales).slopes
        assert found.line is not None
        return replace(found, slopes=found.slopes + added, line=found.line + added)

    def _straight(self, rows: Sample) -> FloatArray:
        """The line on the columns themselves, without their ranks."""
        count = self.given.scaler.varying.sum()
        line = line_of(rows.reading(rows.inputs[:, :count]))
        return np.insert(line, [count] * len(self.given.uneven), 0, axis=0)

    def error(self, kept: BoolArray, is_curved: bool) -> float:
        """Of a quick fit to only these of the inputs."""
        train, checked = (each.leading_outputs() for each in self._scores)
        rng, sizes, scales = np.random.default_rng(0), self.budget.columns, self._starts * kept
        rows = train.drawn(sizes.rows, rng)
        points = (rows.inputs * scales).astype(np.float32)
        regression = Regression(points, points[rows.centres(sizes.centres * is_curved, rng)], rows)
        decoder = regression.solved(regression.penalty_for(1.0))
        return checked.error(checked.outputs - decoder.decode(checked.inputs * scales))

    @cached_property
    def _choice(self) -> tuple[FloatArray, bool]:
        """Each input's scale in the radial functions, and whether those clearly beat a line."""
        sizes, rng = self.budget.weights, np.random.default_rng(0)
        if not sizes.centres or len(self.given.levels) == len(self._starts):
            return self._by_effect, False
        train, checked = (each.leading_outputs() for each in self._scores)
        variance = train.error(train.outputs) + 1e-30

        def errors(guesses: FloatArray) -> FloatArray:
            return checked.weights * squares(checked.outputs - guesses) / variance

        straight = errors(with_ones(checked.inputs) @ self._straight(train))
        rows, places = train.drawn(sizes.rows, rng), train.centres(sizes.centres, rng)
        objective = Objective(
            rows, train.inputs[places], checked, variance, straight.sum(), 0, self._starts
        )
        trial = objective.minimised([np.zeros((0, 0))], _STEPS)
        curved = errors(trial.decoder.decode(checked.inputs))
        is_lower = curved.sum() < (1 - LEAST_GAIN) * straight.sum()
        if is_lower and is_clearly_lower(curved, straight, _CLEAR):
            return np.maximum(np.abs(trial.scales), _LEAST_SCALE), True
        return self._by_effect, False

    @property
    def _by_effect(self) -> FloatArray:
        """Scales that grow with each input's straight effect. Later searches start from them."""
        train, uneven = self.train, self.given.uneven
        sizes = np.linalg.norm(line_of(train)[:-1], axis=1) * train.inputs.std(axis=0)
        sizes[len(sizes) - len(uneven) :] += sizes[uneven]
        shares = 2 * sizes / np.sqrt(train.error(train.outputs) + 1e-30)
        return np.asarray(np.maximum(self._starts * np.minimum(shares, 1), _LEAST_SCALE))

    @cached_property
    def _starts(self) -> FloatArray:
        """An uneven column has its ranks to stand for it."""
        found = np.full(self.train.inputs.shape[1], _SPREAD)
        found[self.given.uneven] = 2 * _LEAST_SCALE
        return found

    @cached_property
    def _axes(self) -> FloatArray:
        rows = self.train.drawn(self.budget.weights.rows, np.random.default_rng(0))
        return principal_components(rows.outputs, rows.weights, _EXACT_COMPONENTS).axes

    @cached_property
    def _scores(self) -> tuple[Sample, Sample]:
        """Samples of the training and the checked rows, with those scores as their outputs."""

        def of(rows: Sample, count: int) -> Sample:
            inputs, outputs, weights, _ = rows.drawn(count, np.random.default_rng(0))
            return Sample(inputs.astype(np.float32), project(self._axes, outputs), weights)

        return of(self.train, self.budget.pool), of(
            self.checked, self.budget.delivered.checked_rows
        )
