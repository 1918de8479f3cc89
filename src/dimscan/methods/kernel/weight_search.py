"""The weights of the linear variables, one rank after another."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np

from dimscan.methods.kernel.ridge import (
    SEARCHED_OUTPUTS,
    Regression,
    Sample,
    Sizes,
    beside_given,
    emphasis_of,
)
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray, eigenvectors, nearest_rotation, squares, with_ones
from dimscan.numerics.intervals import is_clearly_lower
from dimscan.numerics.neighbours import near_pairs
from dimscan.numerics.optimise import descent
from dimscan.numerics.pca import residual_spectrum

_PULL = 0.4  # toward PCA: more repeats better and rebuilds worse
_SPREAD, _ADDED_SPREAD = 0.7, 0.3  # of a start's variables, and of one that joins others
_LEAST_SCALE = 0.05  # of a given column at a start: at 0 it would have no slope
_LOW_RANKS = 3  # where a start can be wrong beyond mending, so that more are tried
_NEIGHBOURS, _GRAPH_ROWS, _GRAPH_RIDGE = 6, 1200, 0.01
_PRUNED_RANKS = 8
_STEEP = 0.35  # a next rank that leaves less of the error suggests that this one is stuck
_LOPSIDED = 0.5  # so does this share of it along one axis, where no other rank is known
_CLEARLY_LOWER = 0.03  # in the logarithm of the error
# Standard errors. Validation rows choose among many steps at each rank, so on few of them the error
# of a prediction would go on falling by luck, and the highest rank would pass for the best.
_CLEAR = 3.0

_MUCH_LOWER = 0.2  # of PCA's error
_NEGLIGIBLE = 1e-5  # of the variance
_FLOOR = 1e-7  # of the variance, so that the logarithm stops chasing rounding
_SHRINKAGE = 1e-3  # on the squared weights; without it the radial functions narrow at every rank
_TRIAL_STEPS, _MOST_STEPS, _PATIENCE = 3, 30, 4
_PROGRESS = 0.003  # in the logarithm of an error
_SLACK = 0.02  # validation errors as close as this do not tell two steps apart


class Trial(NamedTuple):
    weights: FloatArray  # (inputs, rank)
    value: float
    gradient: FloatArray
    score: float  # as `value`, with the validation error
    error: float  # on validation rows
    decoder: KernelDecoder
    scales: FloatArray = np.zeros(0)  # of any given columns

    def residuals(self, rows: Sample) -> FloatArray:
        codes = rows.inputs @ self.weights
        return rows.outputs - self.decoder.decode(rows.beside(codes)).astype(np.float32)


@dataclass(frozen=True)
class Objective:
    """ln(penalised error) + pull × ln(a linear decoder's error) + shrinkage × ‖W‖².

    The weights are not normalised, so they set the widths of the radial functions too. Many of
    them rebuild the rows about equally well. The second term, least at PCA's axes, picks one.
    If there are `scales`, the last inputs are given columns. Each is a coordinate of its own, and
    its scale is searched from there.
    """

    rows: Sample
    centres: FloatArray  # (centres, inputs)
    checked: Sample
    variance: float  # of the outputs
    noise: float  # the share of it that is expected to be left
    pull: float
    scales: FloatArray = field(default_factory=lambda: np.zeros(0))

    def __call__(self, weights: FloatArray) -> Trial:
        rows, checked, narrow = self.rows, self.checked, weights.astype(np.float32)
        points, centres = rows.inputs @ narrow, self.centres @ narrow
        fit = Regression(points, centres, rows)
        decoder = fit.solved(penalty := fit.penalty_for(self.noise))
        coefficients, floor = decoder.coefficients, _FLOOR * self.variance
        residuals = fit.linear_residuals - fit.curved @ coefficients
        curved_error = _size(residuals) + penalty * _size(coefficients) + floor
        linear_error = _size(fit.linear_residuals) + floor

        # The decoder is at its best, so moving it along with the weights adds nothing.
        pulls = np.matmul(residuals * rows.weights[:, None], coefficients.T, out=fit.curved)
        pulls /= np.maximum(fit.radial, fit.roots, out=fit.radial)  # which only rounding undercuts
        on_points, on_centres = pulls @ with_ones(centres), pulls.T @ with_ones(points)
        by_point = points * on_points[:, -1:] - on_points[:, :-1]
        by_point += residuals @ decoder.slopes[:-1].T * fit.roots
        linear = fit.linear_residuals @ fit.linear_slopes[:-1].T * fit.roots
        by_point += np.float32(self.pull * curved_error / linear_error) * linear
        by_centre = centres * on_centres[:, -1:] - on_centres[:, :-1]
        slope = (rows.inputs.T @ by_point + self.centres.T @ by_centre) / curved_error

        error = checked.error(checked.outputs - decoder.decode(checked.inputs @ narrow))
        anchor = self.pull * np.log(linear_error)
        value = np.log(curved_error) + anchor + _SHRINKAGE * _size(weights)
        gradient = 2 * (_SHRINKAGE * weights - slope)
        if count := len(self.scales):
            gradient = beside_given(gradient[:-count, :-count], np.diag(gradient[-count:, -count:]))
        return Trial(weights, value, gradient, np.log(error + floor) + anchor, error, decoder)

    def minimised(self, starts: Iterable[FloatArray], most_steps: int = _MOST_STEPS) -> Trial:
        """A few steps from each start, and then many from the one that validation rows prefer."""
        descents = [self._kept(beside_given(start, self.scales)) for start in starts]
        early = [list(islice(each, 1 + _TRIAL_STEPS))[-1] for each in descents]
        best, onward = min(zip(early, descents, strict=True), key=lambda pair: pair[0].score)
        best = [best, *islice(onward, most_steps - _TRIAL_STEPS)][-1]
        if not (count := len(self.scales)):
            return best
        own, scales = best.weights[:-count, :-count], np.diag(best.weights[-count:, -count:])
        decoder = best.decoder.reading(beside_given(np.eye(own.shape[1]), scales), own.shape[1])
        return best._replace(weights=own, decoder=decoder, scales=scales)

    def _kept(self, start: FloatArray) -> Iterator[Trial]:
        """After each step from 0, the latest that is about as good as any on validation rows."""
        trials = descent(self, start)
        yield (kept := next(trials))
        value, least, idle = kept.value, kept.score, 0
        for trial in trials:
            acceptable, falls = trial.score < least + _SLACK, value - trial.value > _PROGRESS
            idle = 0 if trial.score < least - _PROGRESS or (acceptable and falls) else idle + 1
            value, least = trial.value, min(least, trial.score)
            yield (kept := trial if acceptable else kept)
            if idle >= _PATIENCE:
                return


class Found(NamedTuple):
    """The best weights of one rank."""

    trial: Trial
    objective: Objective
    gain: float = 0  # the share of the error that it saves


class WeightSearch:
    """The samples' inputs are the scores of principal components, the first of them first.

    `guide`, (inputs, modes), has the linear model's weights if the outputs are targets.
    """

    def __init__(
        self,
        train: Sample,
        validation: Sample,
        sizes: Sizes,
        guide: FloatArray | None,
        rng: np.random.Generator,
        scales: FloatArray | None = None,
    ) -> None:
        spreads = np.sqrt(train.weights @ train.inputs**2) + 1e-12
        # Halfway to whitening: a minor component can then gain weight, but is not as cheap.
        self._scale = np.sqrt(spreads * spreads.max()).astype(np.float32)
        self._spreads = (spreads / self._scale)[:, None]
        self._train, self._checked = (
            each.reading(each.inputs / self._scale).leading_outputs()
            for each in (train, validation.drawn(sizes.checked_rows, rng))
        )
        self._guide = None if guide is None else guide * self._scale[:, None]
        self._sizes, self._rng = sizes, rng
        self.scales = np.zeros(0) if scales is None else scales  # where the next rank's start
        self._variance = self._train.error(self._residuals(self._train, 0)) + 1e-30
        self.found: dict[int, Found] = {}  # by rank

    def weights(self, rank: int) -> FloatArray:
        """(inputs, rank), which give the points that the radial functions are of."""
        return np.asarray(self.found[rank].trial.weights / self._scale[:, None])

    def residuals(self, rank: int) -> FloatArray:
        """Of the training rows' leading outputs."""
        return self._residuals(self._train, rank)

    def grow(self, rank: int) -> None:
        """Find the next rank's. That settles the one before, which gets a second try if stuck."""
        if rank in self.found:
            return
        residuals = self.residuals(rank - 1)
        objective = self._objective(residuals)
        axis = eigenvectors(residuals.T * self._train.weights @ residuals)[:, 0]
        trial = objective.minimised(self._starts(rank, residuals @ axis, axis))
        self.found[rank] = Found(trial, objective, self._gain(trial, axis))
        self.scales = np.maximum(np.abs(trial.scales), _LEAST_SCALE)
        if 1 < rank <= _PRUNED_RANKS + 1:
            self._prune(rank - 1)

    def find(self, rank: int) -> None:
        """A reconstruction's at this rank alone, with no lower one unless it seems to be stuck."""
        if rank in self.found:
            return
        objective = self._objective(self._train.outputs[:, min(rank, SEARCHED_OUTPUTS - 1) :])
        starts = [self._principal(rank), *self._along_curve(rank)]
        self.found[rank] = alone = Found(objective.minimised(starts), objective)
        if _NEGLIGIBLE < alone.trial.error / self._variance < _MUCH_LOWER * objective.noise:
            rows, centres, checked, _ = self._sizes  # too few to follow so strong a curve
            self._sizes = Sizes(rows * 5 // 3, centres * 7 // 5, checked)
            objective = self._objective(self.residuals(rank))
            self.found[rank] = alone = Found(objective.minimised([alone.trial.weights]), objective)
        left = residual_spectrum(self.residuals(rank), self._train.weights)
        is_lopsided = left[0] > _LOPSIDED * left.sum() > _NEGLIGIBLE * self._variance
        if rank <= _LOW_RANKS and is_lopsided:
            self.found = {}
            for each in range(min(rank + 1, len(self._scale))):
                self.grow(each + 1)
            self.found[rank] = min(alone, self.found[rank], key=lambda each: each.trial.error)

    def adopt(self, rank: int, found: Sequence[FloatArray]) -> None:
        """A few steps from the best of other searches' weights, or from their mean.

        Those are as `weights` gives them. Their mean has seen all of their rows.
        """
        starts = [each * self._scale[:, None] for each in found]
        if len(starts) > 1:
            spread = [each * self._spreads for each in starts]
            turned = [nearest_rotation(each.T @ spread[0]) for each in spread]
            starts.append(np.mean(list(map(np.matmul, starts, turned)), axis=0))
        outputs, last = self._train.outputs, min(rank, self._train.outputs.shape[1] - 1)
        residuals = self.residuals(rank - 1) if rank - 1 in self.found else outputs[:, last:]
        objective = self._objective(outputs if self._guide is not None and rank == 1 else residuals)
        if starts[1:]:
            starts = [
                min(starts, key=lambda each: objective(beside_given(each, self.scales)).score)
            ]
        self.found[rank] = Found(objective.minimised(starts, _TRIAL_STEPS), objective)

    @property
    def last_gaining(self) -> int:
        """The highest rank with a gain, or 0."""
        return max((rank for rank, each in self.found.items() if each.gain > 0), default=0)

    def _objective(self, residuals: FloatArray) -> Objective:
        """On rows and centres that are drawn toward the larger of these."""
        train, sizes, rng, emphasis = (
            self._train.whole,
            self._sizes,
            self._rng,
            emphasis_of(residuals),
        )
        return Objective(
            train.drawn(sizes.rows, rng, emphasis),
            train.inputs[train.centres(sizes.centres, rng, emphasis)],
            self._checked.whole,
            self._variance,
            noise=train.error(residuals) / self._variance,
            pull=_PULL if self._guide is None else 0,
            scales=self.scales,
        )

    def _prune(self, rank: int) -> None:
        """Try it again, from the next rank's weights less one of their weakest directions."""
        own, above = self.found[rank], self.found[rank + 1].trial
        if above.error > _STEEP * own.trial.error:
            return
        turn = np.linalg.svd(above.weights * self._spreads, full_matrices=False)[2].T
        starts = (np.delete(above.weights @ turn, k, 1) for k in (rank, rank - 1))
        if (trial := own.objective.minimised(starts)).score < own.trial.score - _CLEARLY_LOWER:
            self.found[rank] = own._replace(trial=trial)

    def _gain(self, trial: Trial, axis: FloatArray) -> float:
        """Of the next rank: over one more linear step, or for targets over the last that gained."""
        checked = self._checked
        if self._guide is None:
            left = self._residuals(checked, len(self.found))
            left = left - np.outer(left @ axis, axis)
        else:
            left = self._residuals(checked, self.last_gaining)
            missed = trial.residuals(checked)
            own, other = (checked.weights * squares(x) / self._variance for x in (missed, left))
            if not is_clearly_lower(own, other, _CLEAR):
                return 0.0
        return 1 - trial.error / (checked.error(left) + 1e-30)

    def _residuals(self, rows: Sample, rank: int) -> FloatArray:
        if not rank:
            return rows.outputs - self._train.weights @ self._train.outputs
        return self.found[rank].trial.residuals(rows)

    def _starts(self, rank: int, missed: FloatArray, axis: FloatArray) -> Iterator[FloatArray]:
        """`missed` is each training row's score on `axis`, the residual's first component."""
        inputs, weighted = self._train.inputs, self._train.weights * missed
        if self._guide is not None:
            # A target may rise along a direction, or bend along it: its principal Hessian one.
            white = inputs / self._spreads.T
            bends, directions = np.linalg.eigh(white.T * weighted @ white)
            for direction in (white.T @ weighted, directions[:, np.abs(bends).argmax()]):
                yield self._joined(direction[:, None] / self._spreads)
            if rank <= self._guide.shape[1]:
                yield self._spread_to(_SPREAD, self._guide[:, :rank])
            return
        if rank > 1:
            added = np.zeros((len(self._scale), 1))
            added[: len(axis), 0] = axis[: len(added)]
            yield self._joined(added * self._scale[:, None])
        yield from self._along_curve(rank)
        if rank == 1 or rank > _LOW_RANKS:
            yield self._principal(rank)

    def _principal(self, rank: int) -> FloatArray:
        return np.asarray(_SPREAD * np.eye(len(self._scale), rank) / self._spreads[0])

    def _along_curve(self, rank: int) -> list[FloatArray]:
        return [self._spread_to(_SPREAD, self._smoothest[:, :rank])] if rank <= _LOW_RANKS else []

    def _joined(self, added: FloatArray) -> FloatArray:
        """The last rank's weights, and the part of these that is uncorrelated with them."""
        if not self.found:
            return self._spread_to(_SPREAD, added)
        earlier, spreads = self.found[len(self.found)].trial.weights, self._spreads
        added = added - earlier @ np.linalg.lstsq(earlier * spreads, added * spreads)[0]
        return np.hstack([earlier, self._spread_to(_ADDED_SPREAD, added)])

    def _spread_to(self, spread: float, weights: FloatArray) -> FloatArray:
        weights = weights + 1e-12 * np.eye(*weights.shape)  # a direction must have a length
        return np.asarray(spread * weights / np.linalg.norm(weights * self._spreads, axis=0))

    @cached_property
    def _smoothest(self) -> FloatArray:
        """Locality preserving projections (He and Niyogi 2003): they change least between
        neighbours for their variance, so they run along a curve where PCA's axes cut across it."""
        count = min(_GRAPH_ROWS, self._sizes.rows * 3 // 5)
        rows = self._train.drawn(count, self._rng).inputs * self._scale.astype(np.float64)
        steps = np.subtract(*rows[near_pairs(rows, rows, _NEIGHBOURS + 1)])
        local, whole = steps.T @ steps / len(steps), rows.T @ rows / len(rows)
        ridge = _GRAPH_RIDGE * np.trace(local) / len(local) + 1e-12 * np.trace(whole)
        whiten = np.linalg.inv(np.linalg.cholesky(local + ridge * np.eye(len(local)))).T
        directions = whiten @ eigenvectors(whiten.T @ whole @ whiten)
        return np.asarray(directions * self._scale[:, None])


def _size(values: FloatArray) -> float:
    return float(np.vdot(values, values))
