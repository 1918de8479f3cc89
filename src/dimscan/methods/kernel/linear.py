"""Linear variables as a method. Its curve is the linear baseline's wherever that is as good."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from dimscan.core.cache import REPEATABILITY, StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements
from dimscan.core.leaderboard import Leaderboard
from dimscan.core.method import CurveModels, Job
from dimscan.core.summary_parts import LINEAR_ENCODER
from dimscan.methods import variables
from dimscan.methods.kernel import base
from dimscan.methods.kernel.base import RankSearchMethod, ScoreMethod, has_stalled
from dimscan.methods.kernel.ridge import Sample, Sizes, beside_given, emphasis_of, fitted_decoder
from dimscan.methods.kernel.weight_search import WeightSearch
from dimscan.models.base import Model, ResidualRegression
from dimscan.models.kernel import LinearVariables, linear_variables
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.threads import in_threads

MOST_INPUTS, _MOST_FOR_TARGETS = 60, 255  # components; a target may depend on a minor one
ROWS_AN_INPUT = 5
# A delivered decoder has more radial functions than the search had, so they can be narrower.
# This was tuned on plain reconstructions, and only those get it.
NARROWER = 2.0
_LEAST_GAIN = 0.03  # for a further rank to be worth its own search
_CLEAR = 2.0  # standard errors over the folds, by which it must gain more


class LinearMethod(RankSearchMethod, ScoreMethod):
    """It searches twice: on the training rows, and to see what repeats, on half of their units."""

    name, label, prefix = LINEAR_ENCODER, "Linear variables", "weights"
    complexity = 0
    _most_curved = base.MOST_CURVED
    _is_led, _last = False, 0  # of a fold: the delivered search says at which rank it ends

    def find_ranks(self) -> Iterator[range]:
        problem, rows = self.problem, len(self.pool.places)
        # With as many variables as components, PCA is exact.
        highest = min(self.components - 1, self.most_variables, rows // 2)
        highest = self._inputs if problem.predicts else highest
        most = min(highest, self._most_searched, *(each._most_searched for each in self._folds))
        searches = [each._searches[0] for each in self._folds or [self] if most]
        every = [*searches, *self._searches[1:]] if most else []
        if most and problem.only_rank:
            if problem.only_rank <= highest:
                ranks = range(min(problem.only_rank, most), problem.only_rank + 1)
                in_threads(lambda each: each.find(ranks[0]), every, self.threads)
                yield self._settled(ranks)
            return
        for rank in range(1, most + 1):
            in_threads(partial(WeightSearch.grow, rank=rank), every, self.threads)
            if rank > 1 and not problem.predicts:
                yield self._settled(range(rank - 1, rank))
            if rank >= (problem.rank or 1) and self._is_done(searches, rank):
                break
        if not most:
            return
        for each in self._folds:
            each._last = rank
        if problem.predicts:
            if not problem.tuning_rows:  # or else all rows choose among them
                rank = max(searches[0].last_gaining, min(problem.rank or 1, most))
            yield from (self._settled(range(k, k + 1)) for k in range(1, rank + 1))
        else:
            yield self._settled(range(rank, highest + 1))

    def _is_done(self, searches: Sequence[WeightSearch], rank: int) -> bool:
        """The folds stop together, since the few rows that tune each could not tell when."""
        if self._is_led:
            return rank == self._last
        found = [[each.found[k] for each in searches] for k in range(1, rank + 1)]
        error = np.mean([each.trial.error for each in found[-1]])
        each_gain = np.array([[each.gain for each in own] for own in found])
        luck = 0 if self.problem.predicts else _CLEAR * each_gain.std(axis=1) / len(searches) ** 0.5
        gains = (each_gain.mean(axis=1) - luck).tolist()
        return bool(error < self.enough * self.problem.variance) or has_stalled(gains, _LEAST_GAIN)

    def _settled(self, ranks: range) -> range:
        """A model of all the rows starts from its folds' weights, turned to the scores here."""

        def turned(fold: LinearMethod) -> FloatArray:
            weights = fold.axes[: fold._inputs].T @ fold._searches[0].weights(ranks[0])
            return self.axes[: self._inputs] @ self.shared.columns_in(fold.shared, weights)

        if self._folds:
            scales = [each._searches[0].found[ranks[0]].trial.scales for each in self._folds]
            self._searches[0].scales = np.abs(scales).mean(axis=0)
            self._searches[0].adopt(ranks[0], list(map(turned, self._folds)))
        return ranks

    @cached_property
    def _folds(self) -> list["LinearMethod"]:
        searches = self.shared.folds.searches if self.shared.folds else ()
        found = [own for each in searches for own in each.methods if isinstance(own, LinearMethod)]
        for each in found:
            each._is_led = True
        return found

    @property
    def _most_searched(self) -> int:
        return min(self._inputs, self._most_curved) * bool(self.budget.weights.centres)

    def train(self, job: Job) -> Model:
        model = self._model(0, job, self.budget.delivered)
        return model.on_components(self.axes, rebuilds=not self.problem.predicts)

    def first_models(self, ranks: Sequence[int]) -> list[tuple[Model, int]]:
        self._most_curved = max(ranks)
        ranks = sorted({min(rank, last[0]) for rank in ranks for last in self.served[-1:]})
        models = in_threads(self.train, (Job("first", [rank]) for rank in ranks), self.threads)
        return list(zip(models, ranks, strict=True))

    def prepare(self) -> None:
        super().prepare()
        _ = self._covariances

    def measure(self, model: Model, job: Job) -> Measurements:
        found = super().measure(model, job)
        if len(self._searches) > 1:
            found[REPEATABILITY] = self._repeatability(model, job)
        return found

    def _repeatability(self, model: Model, job: Job) -> FloatArray:
        rows, rank = self._samples[2], job.ranks[0]
        if len(job.ranks) > 1:
            again = self._model(1, job, self.budget.weights)
        else:  # the search's own decoder will do
            weights, search = self._weights(1, rank), self._searches[1]
            metric = np.linalg.lstsq(weights, search.weights(rank))[0]
            decoder = search.found[rank].trial.decoder
            decoder = replace(decoder, metric=metric @ decoder.metric)
            again = LinearVariables(weights, decoder).model()
        codes = []
        for each in (model.of_scores(), again):
            codes.append(each.encode(rows.beside(rows.inputs), job.ranks[-1])[:, : job.ranks[-1]])
            if not self.settings.whiten:
                whole = self.problem.completed(each.on_components(self.axes, rebuilds=True))
                for mix in self.shared.distances.matrices(whole, [rank], False).values():
                    codes[-1][:, :rank] @= mix
        found = repeatability.correlations(codes[0], codes[1], rows.weights)
        if not self.problem.predicts:
            # One half can miss that two of PCA's axes, which these follow, are nearly level.
            weights, (all_rows, _, *halves) = self._weights(0, rank), self._covariances
            axes = np.eye(len(all_rows))
            turned = (variables.nearest_to_components(weights, each, axes) for each in halves)
            low = repeatability.low_correlations(weights, turned, all_rows)
            found[:rank] = np.minimum(found[:rank], low)
        return found

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return linear_variables(stored.weights)

    def curves(self) -> list[CurveModels]:
        """The leaders among all models whose variables are weighted sums."""
        board, all_are = self.board, self.settings.encoder == "linear"  # any networks included
        leaders = board.leaders if all_are else board.leaders_of(self.name)
        return [CurveModels(self.name, self.label, leaders)]

    @cached_property
    def _inputs(self) -> int:
        """The components that the search weighs."""
        problem = self.problem
        most = min(problem.telling_components, _MOST_FOR_TARGETS)
        most = most if problem.predicts else min(self.components, MOST_INPUTS)
        return min(most, len(problem.parts.train.values) // ROWS_AN_INPUT)

    @property
    def axes(self) -> FloatArray:
        return self.problem.pca.axes[: self._inputs if self.problem.predicts else self.components]

    @cached_property
    def _samples(self) -> tuple[Sample, Sample, Sample]:
        """As scores: the training rows, those of half of their units, and the validation rows."""
        if not self.goal.repeats_weights:
            return self.scores[0], self.scores[0], self.scores[1]
        (whole, checked), units = self.scores, self.problem.units_of_training(self.pool.places)
        return whole, whole.at(repeatability.random_half(units, self.rng(1))), checked

    @cached_property
    def _learnt(self) -> tuple[Sample, Sample]:
        """The rows of each search; but a model that is refitted has the validation rows too."""
        whole, half, checked = self._samples
        share = len(checked.weights) / (len(checked.weights) + len(whole.weights))
        return whole.joined(checked, share) if self.problem.tuning_rows else whole, half

    @cached_property
    def _searches(self) -> list[WeightSearch]:
        problem, count = self.problem, self._inputs
        guide = problem.linear_modes.weights[:count] if problem.predicts else None
        *trained, checked = (each.reading(each.inputs[:, :count]) for each in self._samples)
        whole = self.budget.weights
        sizes = whole, Sizes(whole.rows // 2, whole.centres // 2, whole.checked_rows // 2)
        return [
            WeightSearch(rows, checked, sizes[number], guide, self.rng(2, number), self.scales)
            for number, rows in enumerate(trained[: 1 + self.goal.repeats_weights])
        ]

    @cached_property
    def _covariances(self) -> list[FloatArray]:
        """Of the searched scores: in the rows of each search, and then in several other halves."""
        samples = self._samples[0], *self._learnt
        searched, whole, half = ((s.inputs[:, : self._inputs], s.weights) for s in samples)
        if not self.goal.repeats_weights:
            return [repeatability.covariance_of(*whole)]
        units = self.problem.units_of_training(self.pool.places)
        others = repeatability.half_covariances(*searched, units, self.rng(4))
        return [repeatability.covariance_of(*whole), repeatability.covariance_of(*half), *others]

    def _weights(self, number: int, rank: int) -> FloatArray:
        """Of that search's variables, in the basis that a user gets."""
        search, rows, axes = self._searches[number], self._learnt[number], self.axes
        weights = search.weights(rank)
        if self.problem.predicts:
            decoder = search.found[rank].trial.decoder
            return variables.steepest_first(weights, decoder, rows, axes)
        return variables.nearest_to_components(weights, self._covariances[number], axes)

    def _model(self, number: int, job: Job, sizes: Sizes) -> Model:
        rank, search, rows = job.ranks[0], self._searches[number], self._samples[number]
        weights = self._weights(number, rank)
        train, validation = (
            each.reading(each.inputs[:, : self._inputs] @ weights)
            for each in (rows, self._samples[2])
        )
        metric = np.linalg.lstsq(weights, search.weights(rank))[0]
        metric = beside_given(metric, search.found[rank].trial.scales)
        if not self.problem.predicts and self.problem.distortion.is_plain_squared:
            metric *= NARROWER ** (1 / max(1, len(metric) - 1))
        emphasis, distortion = emphasis_of(search.residuals(rank)), self.problem.distortion
        rng = self.rng(3, number, rank)
        decoder = fitted_decoder(train, validation, metric, emphasis, sizes, distortion, rng)
        if len(job.ranks) == 1:
            return LinearVariables(weights, decoder).model()
        rows = self._learnt[number]
        codes = rows.beside(rows.inputs[:, : self._inputs] @ weights)
        residuals = rows.outputs - decoder.decode(codes)
        own = np.pad(weights, ((0, len(self.axes) - len(weights)), (0, 0)))
        later = variables.after(own, residuals, len(job.ranks) - 1, rows, self.axes)
        further = ResidualRegression.fitted(rank, residuals @ later, residuals, rows.weights)
        return LinearVariables(np.hstack([own, later]), decoder).model(further)


def linear_models(board: Leaderboard) -> dict[int, LinearVariables]:
    """Those with a decoder of their own, by rising rank. The last may have further weights."""
    own = sorted(board.of_method(LINEAR_ENCODER), key=lambda each: each.ranks[0])
    return {each.ranks[0]: LinearVariables.of(each.stored.weights) for each in own}
