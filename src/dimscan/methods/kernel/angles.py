"""Angles as a method, wherever the rows go round a cycle.

They are the same at every rank. The ordinary variables after them are found as linear ones are,
with the angles for given columns.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements, errors_of
from dimscan.core.method import CurveModels, Job
from dimscan.core.problem import Problem
from dimscan.core.summary import Summary
from dimscan.core.summary_parts import ANGLES
from dimscan.methods.kernel.base import MOST_CURVED, RankSearchMethod, ScoreMethod, has_stalled
from dimscan.methods.kernel.linear import MOST_INPUTS, NARROWER, ROWS_AN_INPUT
from dimscan.methods.kernel.ridge import (
    SEARCHED_OUTPUTS,
    Regression,
    Sample,
    beside_given,
    emphasis_of,
    fitted_decoder,
)
from dimscan.methods.kernel.weight_search import WeightSearch
from dimscan.methods.variables import nearest_to_components
from dimscan.models.angles import TERMS_A_CYCLE, AngleVariables, Polar, on_circles
from dimscan.models.base import LEAST_SPREAD, Model, ResidualPCA
from dimscan.numerics import cycles
from dimscan.numerics.arrays import FloatArray, eigenvectors, squares
from dimscan.numerics.pca import project
from dimscan.numerics.repeatability import covariance_of, random_half
from dimscan.numerics.rows import Rows, draw

_LOOKED_ROWS, _LOOKED_AXES = 1200, 24
_RADIUS = 0.8  # of the circle on which the radial functions first see an angle
_STEPS, _LONGEST_STEP, _NUDGE = 5, 0.5, 0.05  # the last two in radians
_RIDGE = 1e-3  # of the largest variance
_LEAST_GAIN = 0.1  # over a score of the residual: a smaller one did not hold up on new groups
_THICKER = 1.25  # in its plane: a ring that grows more is being traded for other variables


class AnglesMethod(RankSearchMethod, ScoreMethod):
    """Only a search that delivers looks for cycles. Its folds refit the planes that it finds."""

    name, label, prefix, role = ANGLES, "With angles", "angles", "comparison"
    _leader: "AnglesMethod | None" = None
    _cycles = 0

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not problem.predicts and problem.distortion.suits_least_squares

    def find_ranks(self) -> Iterator[range]:
        rough = self._found() if self.shared.delivers else self._leader and self._led(self._leader)
        if not rough or not (count := rough[1].shape[1]):
            return
        self._cycles = count
        if "angles" not in (self._leader or self).goal.checks:
            return
        for search in self.shared.folds.searches if self.shared.folds else ():
            next(own for own in search.methods if isinstance(own, AnglesMethod))._leader = self
        self._planes = self._refined(self._planes_toward(*rough))
        self._of_angles = self._evenly(self._planes)
        self._begin_search()
        # An angle bends the residual, so that only all of its components make it exact.
        is_cut = self.problem.only_rank or self.problem.distortion.loss.most_curved
        highest = self.most_variables if is_cut else self.problem.inputs + self.components
        searched = min(MOST_CURVED, self._inputs - count) * bool(self.budget.weights.centres)
        last, gains = min(count, highest), list[float]()
        yield from (range(rank, rank + 1) for rank in range(1, last))
        for others in range(1, min(searched, highest - count) + 1):
            self._search.grow(others)
            trial, _, gain = self._search.found[others]
            error = trial.error + self.problem.pca.variances[SEARCHED_OUTPUTS:].sum()
            gains.append(gain * trial.error / error)
            if gains[-1] >= _LEAST_GAIN:  # or else a linear correction serves as well
                yield from (range(rank, rank + 1) for rank in range(last, count + others))
                last = count + others
            if error < self.enough * self.problem.variance or has_stalled(gains, _LEAST_GAIN):
                break
        yield range(last, min(last + self.components, highest) + 1)

    def _found(self) -> tuple[Sample, FloatArray]:
        """Some rows, and their angles. Categories make no cycle, and periodic features no news."""
        problem, data, scaler, rng = self.problem, self.shared.data, self.basis.scaler, self.rng(6)
        places = rng.permutation(draw(problem.parts.train.weights, _LOOKED_ROWS, rng)[0])
        if data.holes:  # a guess at a cell can put its row in the middle of the ring
            counts = np.hstack([data.holes[each].sum(axis=1) for each in data.roles.train])[places]
            places = places[counts <= np.median(counts)]
        values = problem.left(problem.parts.train.values[places])
        is_held = np.ones(len(places), bool)
        is_held[random_half(problem.units_of_training(places), rng)] = False
        axes = problem.pca.axes[:_LOOKED_AXES] * ~np.isin(scaler.owners, scaler.transforms.added)
        angles = cycles.find_cycles(values @ axes.T, is_held)
        scores = project(self.axes, values) if angles.size else values
        return Sample(scores, scores, np.full(len(places), 1 / len(places))), angles

    def _led(self, leader: "AnglesMethod") -> tuple[Sample, FloatArray]:
        """Its own rows, with the angles that the delivered planes give them."""
        rows = self.scores[0]
        turn = leader.axes @ leader.shared.columns_in(self.shared, self.axes.T)
        return rows, Polar.of(rows.inputs @ turn.T, leader._planes).angles

    @property
    def _inputs(self) -> int:
        return min(self.components, MOST_INPUTS, len(self.pool.places) // ROWS_AN_INPUT)

    def _planes_toward(self, rows: Sample, angles: FloatArray) -> FloatArray:
        """By ridge regression, one after another."""
        planes = np.zeros((self._inputs + 1, 0))
        for wanted in angles.T:
            terms = Polar.of(rows.inputs.astype(np.float64), planes).terms
            ridge, weighted = np.full(len(planes), LEAST_SPREAD), terms.T * rows.weights
            ridge[: self._inputs] = _RIDGE * self.problem.pca.variances[0]
            moments = weighted @ terms + np.diag(ridge), weighted @ on_circles(wanted[:, None])
            planes = np.hstack([planes, np.linalg.solve(*moments)])
            planes = np.pad(planes, ((0, TERMS_A_CYCLE), (0, 0)))
        return planes

    def _refined(self, planes: FloatArray) -> FloatArray:
        """Each step turns the rows toward their nearest points on the decoder's cycles."""
        rows = self.scores[0].drawn(self.budget.delivered.rows, self.rng(7))
        first = polar = Polar.of(rows.inputs, planes)
        for _ in range(_STEPS):
            residuals, slopes = self._tangents(rows, polar.angles)
            steps = np.sum(slopes * residuals, axis=2) / (np.sum(slopes**2, axis=2) + 1e-30)
            wanted = polar.angles + steps.T.clip(-_LONGEST_STEP, _LONGEST_STEP)
            polar = Polar.of(rows.inputs, moved := self._planes_toward(rows, wanted))
            if np.any(polar.radii.std(axis=0) > _THICKER * first.radii.std(axis=0)):
                break
            planes = moved
        return planes

    def _tangents(self, rows: Sample, angles: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What a decoder of these angles misses, and its slopes, (angles, rows, outputs)."""

        def points(shift: FloatArray | float = 0.0) -> FloatArray:
            return (NARROWER * _RADIUS * on_circles(angles + shift)).astype(np.float32)

        rows = rows._replace(outputs=rows.outputs[:, : self._inputs])
        centres = rows.centres(self.budget.weights.centres, self.rng(8))
        fit = Regression(points(), points()[centres], rows)
        decode, nudges = fit.solved(fit.penalty_for(1)).decode, _NUDGE * np.eye(angles.shape[1])
        slopes = np.array([decode(points(each)) - decode(points(-each)) for each in nudges])
        return rows.outputs - decode(points()), slopes / (2 * _NUDGE)

    def _evenly(self, planes: FloatArray) -> FloatArray:
        """The weights of the `Polar.sums` that are the delivered angles."""
        rows = self.scores[0].drawn(self.budget.weights.rows, self.rng(7))
        polar = Polar.of(rows.inputs, planes)
        features, count = np.hstack([rows.inputs @ self.axes, polar.radii]), planes.shape[1] // 2
        weights, constant = np.eye(count + len(planes), count), count + self._inputs
        for place, slopes in enumerate(self._tangents(rows, polar.angles)[1]):
            own, start = weights[:, place], constant + 1 + place * TERMS_A_CYCLE
            speeds = np.sqrt(squares(slopes))
            own[start + 1 : start + TERMS_A_CYCLE] = cycles.evening(polar.angles[:, place], speeds)
            way, zero = cycles.orientation(polar.sums(own), features)
            own[constant] = -zero
            own *= way
        return weights

    def _begin_search(self) -> None:
        """On the principal components of what the angles leave, of the scores and of the radii."""
        (train, checked), inputs = self.scores, self._inputs
        rows = train.joined(checked, 1 / (1 + len(train.weights) / len(checked.weights)))
        self._rows = rows = rows._replace(given=None)
        self._polar = polar = Polar.of(rows.inputs.astype(np.float64), self._planes)
        values = rows.inputs[:, :inputs], 2 * polar.radii * rows.inputs[:, 0].std()
        left = cycles.unexplained(np.hstack(values), polar.angles)
        missed = np.hstack([self._tangents(rows, polar.angles)[0], left[:, inputs:]])
        turn = eigenvectors(covariance_of(missed, rows.weights))[:, :inputs]
        self._left, self._left_axes = left @ turn, turn[:inputs].T @ self.axes[:inputs]
        arrays = self._left, missed @ turn, rows.weights, on_circles(polar.sums(self._of_angles))
        own = self._parts(Sample(*(each.astype(np.float32) for each in arrays)))
        scales = np.full(self._planes.shape[1], _RADIUS)
        self._search = WeightSearch(*own, self.budget.weights, None, self.rng(2), scales)

    def _parts(self, rows: Sample) -> tuple[Sample, Sample]:
        """The pool's training rows, and its validation rows."""
        train, checked = np.split(np.arange(len(rows.weights)), [len(self.pool.places)])
        return rows.at(train), rows.at(checked)

    def train(self, job: Job) -> Model:
        rank, rows, polar, search = job.ranks[0], self._rows, self._polar, self._search
        weights = self._of_angles[:, :rank]
        codes, others = on_circles(polar.sums(weights)), rank - weights.shape[1]
        metric: FloatArray = _RADIUS * np.eye(codes.shape[1])
        if others:
            found, covariance = search.weights(others), covariance_of(self._left, rows.weights)
            turned = nearest_to_components(found, covariance, self._left_axes)
            scales = search.found[others].trial.scales
            metric = beside_given(np.linalg.lstsq(turned, found)[0], scales)
            own = np.linalg.lstsq(polar.terms, self._left @ turned)[0]
            weights = np.hstack([weights, np.pad(own, ((weights.shape[1], 0), (0, 0)))])
            codes = np.hstack([polar.terms @ own, codes])
        metric *= NARROWER ** (1 / max(1, rank - 1))
        parts, emphasis = self._parts(rows.reading(codes)), emphasis_of(search.residuals(others))
        sizes, distortion = self.budget.delivered, self.problem.distortion
        kernel = fitted_decoder(*parts, metric, emphasis, sizes, distortion, self.rng(3, rank))
        pair, further = AngleVariables(self._planes, weights, kernel), None
        if later := len(job.ranks) - 1:
            scores = Rows(rows.inputs, rows.weights)
            further = ResidualPCA.fitted(pair, rank, scores, self.axes, later)
        return Model.of(pair, further).on_components(self.axes, rebuilds=True)

    def measure(self, model: Model, job: Job) -> Measurements:
        """Polar coordinates gain on shuffled rows too, so the test for a cycle is its only one."""
        return errors_of(model, job.ranks, self.problem)

    def facts(self, job: Job) -> dict[str, Any]:
        return super().facts(job) | {"cycles": self._of_angles.shape[1]}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        own, has_tail = AngleVariables.of(arrays := stored.weights), "residual_axes" in arrays
        return Model.of(own, ResidualPCA.of(own.weights.shape[1], arrays) if has_tail else None)

    def curves(self) -> list[CurveModels]:
        models = self.board.models_of(self.name)
        return [CurveModels(self.name, self.label, models)] if models[1:] else []

    def summarised(self, summary: Summary) -> Summary:
        found = self.board.of_method(self.name)
        return replace(summary, cycles=found[0].stored.facts["cycles"] if found else self._cycles)
