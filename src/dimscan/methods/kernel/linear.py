"""Linear variables as a method. Its curve is the linear baseline's wherever that is as good."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from dimscan.core.cache import REPEATABILITY, StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements
from dimscan.core.leaderboard import Leaderboard
from dimscan.core.method import CurveModels, Job
from dimscan.core.summary_parts import LINEAR_ENCODER
from dimscan.methods import variables
from dimscan.methods.kernel import base
from dimscan.methods.kernel.base import RankSearchMethod, Reach, ScoreMethod, has_stalled
from dimscan.methods.kernel.ridge import Sample, Sizes, emphasis_of, fitted_decoder
from dimscan.methods.kernel.weight_search import WeightSearch
from dimscan.models.base import Model, ResidualRegression
from dimscan.models.kernel import LinearVariables, linear_variables
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.threads import in_threads

_MOST_INPUTS, _MOST_FOR_TARGETS = 60, 255  # components; a target may depend on a minor one
_ROWS_AN_INPUT = 5
_LEAST_GAIN = 0.03  # for a further rank to be worth its own search


class LinearMethod(RankSearchMethod, ScoreMethod):
    """It searches twice: on the training rows, and to see what repeats, on half of their units."""

    name, label, prefix = LINEAR_ENCODER, "Linear variables", "weights"
    complexity = 0
    _most_curved = base.MOST_CURVED
    _search_count = 2

    def find_ranks(self) -> Reach:
        if not self.budget.weights.centres:
            return Reach(0, 0)
        own, predicts = self._searches[0], self.problem.predicts
        # With as many variables as components, PCA is exact.
        highest = self._inputs if predicts else min(self.components - 1, self.most_variables)
        while len(own.found) < min(highest, self._inputs, self._most_curved):
            in_threads(WeightSearch.grow, self._searches, self.threads)
            gains, error = [each.gain for each in own.found], own.found[-1].trial.error
            if error < self.enough * self.problem.variance or has_stalled(gains, _LEAST_GAIN):
                break
        in_threads(WeightSearch.prune, self._searches, self.threads)
        if predicts:
            curved = max(own.last_gaining, min(1, len(own.found)))
            return Reach(curved, curved)
        curved, rows = len(own.found), len(self._samples[0].weights)
        return Reach(curved, max(curved, min(highest, rows // 2)))

    def train(self, job: Job) -> Model:
        model = self._model(0, job, self.budget.delivered)
        return model.on_components(self.axes, rebuilds=not self.problem.predicts)

    def first_models(self, ranks: Sequence[int]) -> list[tuple[Model, int]]:
        self._most_curved, self._search_count = max(ranks), 1  # nobody asks whether these repeat
        ranks = sorted({min(rank, self.reach.curved) for rank in ranks} - {0})
        models = in_threads(self.train, (Job("first", [rank]) for rank in ranks), self.threads)
        return list(zip(models, ranks, strict=True))

    def prepare(self) -> None:
        super().prepare()
        _ = self._covariances

    def measure(self, model: Model, job: Job) -> Measurements:
        rows, rank = self._samples[2], job.ranks[0]
        if len(job.ranks) > 1:
            again = self._model(1, job, self.budget.weights).encode(rows.inputs, job.ranks[-1])
        else:  # no decoder has a say in these variables
            again = rows.inputs[:, : self._inputs] @ self._weights(1, rank)
        own = model.of_scores().encode(rows.inputs, job.ranks[-1])
        found = repeatability.correlations(own, again, rows.weights)
        if not self.problem.predicts:
            # One half can miss that two of PCA's axes, which these follow, are nearly level.
            weights, (all_rows, _, *halves) = self._weights(0, rank), self._covariances
            axes = np.eye(len(all_rows))
            turned = (variables.nearest_to_components(weights, each, axes) for each in halves)
            low = repeatability.low_correlations(weights, turned, all_rows)
            found[:rank] = np.minimum(found[:rank], low)
        return super().measure(model, job) | {REPEATABILITY: found}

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
        most = most if problem.predicts else min(self.components, _MOST_INPUTS)
        return min(most, len(problem.parts.train.values) // _ROWS_AN_INPUT)

    @property
    def axes(self) -> FloatArray:
        return self.problem.pca.axes[: self._inputs if self.problem.predicts else self.components]

    @cached_property
    def _samples(self) -> tuple[Sample, Sample, Sample]:
        """As scores: the training rows, those of half of their units, and the validation rows."""
        (whole, checked), units = self.scores, self.problem.units_of_training(self.pool.places)
        return whole, whole.at(repeatability.random_half(units, self.rng(1))), checked

    @cached_property
    def _searches(self) -> list[WeightSearch]:
        problem, count = self.problem, self._inputs
        guide = problem.linear_modes.weights[:count] if problem.predicts else None
        *trained, checked = (each.reading(each.inputs[:, :count]) for each in self._samples)
        whole = self.budget.weights
        sizes = whole, whole._replace(rows=whole.rows // 2)
        return [
            WeightSearch(rows, checked, sizes[number], guide, self.rng(2, number))
            for number, rows in enumerate(trained[: self._search_count])
        ]

    @cached_property
    def _covariances(self) -> list[FloatArray]:
        """Of the searched scores: in the rows of each search, and then in several other halves."""
        whole, half = ((s.inputs[:, : self._inputs], s.weights) for s in self._samples[:2])
        units = self.problem.units_of_training(self.pool.places)
        others = repeatability.half_covariances(*whole, units, self.rng(4))
        return [repeatability.covariance_of(*whole), repeatability.covariance_of(*half), *others]

    def _weights(self, number: int, rank: int) -> FloatArray:
        """Of that search's variables, in the basis that a user gets."""
        search, rows, axes = self._searches[number], self._samples[number], self.axes
        weights = search.weights(rank)
        if self.problem.predicts:
            decoder = search.found[rank - 1].trial.decoder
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
        emphasis, distortion = emphasis_of(search.residuals(rank)), self.problem.distortion
        rng = self.rng(3, number, rank)
        decoder = fitted_decoder(train, validation, metric, emphasis, sizes, distortion, rng)
        if len(job.ranks) == 1:
            return LinearVariables(weights, decoder).model()
        residuals = rows.outputs - decoder.decode(train.inputs)
        own = np.pad(weights, ((0, len(self.axes) - len(weights)), (0, 0)))
        later = variables.after(own, residuals, len(job.ranks) - 1, rows, self.axes)
        further = ResidualRegression.fitted(rank, residuals @ later, residuals, rows.weights)
        return LinearVariables(np.hstack([own, later]), decoder).model(further)


def linear_models(board: Leaderboard) -> list[LinearVariables]:
    """Those with a decoder of their own, for ranks from 1. The last has further weights."""
    own = sorted(board.of_method(LINEAR_ENCODER), key=lambda each: each.ranks[0])
    return [LinearVariables.of(each.stored.weights) for each in own]
