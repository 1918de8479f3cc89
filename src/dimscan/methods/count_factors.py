"""The method of counts' own: GLM-PCA's factors, or sums of them, under a curved decoder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from dimscan.columns.counts import Poisson
from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements, by_rank, errors_of
from dimscan.core.method import CurveModels, InProcessMethod, Job
from dimscan.core.problem import Problem
from dimscan.methods.kernel.ridge import Budget, Sample, fitted_decoder
from dimscan.methods.kernel.weight_search import WeightSearch
from dimscan.methods.variables import nearest_to_components
from dimscan.models.base import Model
from dimscan.models.kernel import CountFactors, KernelDecoder
from dimscan.numerics import glm_pca
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.glm_pca import Counted, Factors
from dimscan.numerics.repeatability import covariance_of
from dimscan.numerics.rows import draw
from dimscan.numerics.threads import one_thread
from dimscan.settings import FEWEST_TO_TRAIN, FitSettings

_VALUES = 1 << 26  # of the training rows that are worked on
_CHECKED_ROWS = 600
_FEWEST_RICH, _ABOVE_NOISE = 12, 2.0  # factors; times the weakest one's variance
_MOST_MIXED, _LOW_RANKS = 6, 10
_ROUNDS, _LATER_ROUNDS = 12, 2  # at most, for each rank; those before it go on settling meanwhile
_STEPS, _SPREAD = 2, 0.7


class CountFactorsMethod(InProcessMethod):
    """A curved shape takes more straight factors than it has dimensions. So a low rank has three
    models, of which validation rows choose one: its own factors, those under a curved decoder,
    and weighted sums of many factors under such a decoder.
    """

    name, label = "count_factors", "Count factors"
    complexity = -1  # depth sways its variables least, so any other must clearly beat them
    by_least_squares = False
    settings: FitSettings

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        enough = len(problem.parts.train.values) >= FEWEST_TO_TRAIN
        return enough and isinstance(problem.distortion.loss, Poisson)

    def rounds(self) -> Iterator[list[Job]]:
        if not self.settings.only_kind(predicts=False):
            ranks = range(1, self.problem.highest_rank + 1)
            yield [Job(f"factors{rank:02d}", [rank]) for rank in ranks]

    def curves(self) -> list[CurveModels]:
        return super().curves() if self.board.of_method(self.name) else []

    def prepare(self) -> None:
        with one_thread():
            _ = self._search

    def train(self, job: Job) -> Model:
        (codes, loadings), own = self._factors[rank := job.ranks[0]], np.eye(rank)
        line = KernelDecoder(own, np.zeros((0, rank), np.float32), loadings[:0], loadings)
        straight = CountFactors(self._loss, loadings, own, line)
        if rank >= len(self._spreads):
            return Model.of(straight)
        held = self._held_out_codes(loadings)
        curved = replace(straight, kernel=self._curved(codes, held, _SPREAD * own))
        offers = [(straight, held), (curved, held)]
        if rank <= len(self._search.found):
            offers.append(self._mixed(rank))
        counts, weights = self._checked
        score = self._loss.scorer(counts, counts.sum(axis=1, keepdims=True))
        best, _ = min(offers, key=lambda each: weights @ score(each[0].decode(each[1])).sum(axis=1))
        return Model.of(best)

    def measure(self, model: Model, job: Job) -> Measurements:
        unfolded = dict.fromkeys(("torn", "kept_gain"), by_rank(job.ranks, np.zeros(1)))
        return errors_of(model, job.ranks, self.problem, self.problem.baseline) | unfolded

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        loss = basis.distortion.loss
        assert isinstance(loss, Poisson)
        return Model.of(CountFactors.of(stored.weights, loss))

    def _mixed(self, rank: int) -> tuple[CountFactors, FloatArray]:
        """Weighted sums of the rich factors, with the validation rows' codes."""
        found, (train, validation) = self._search.weights(rank), self._samples
        loadings, spreads = self._rich.loadings, self._spreads[:, None]
        covariance = covariance_of(train.inputs, self._rows.weights / self._rows.weights.sum())
        weights = nearest_to_components(found, covariance, loadings[:-1] / spreads)
        held, metric = validation.inputs @ weights, np.linalg.lstsq(weights, found)[0]
        decoder = self._curved(train.inputs @ weights, held, metric)
        return CountFactors(self._loss, loadings, weights * spreads, decoder), held

    def _curved(self, codes: FloatArray, held: FloatArray, metric: FloatArray) -> KernelDecoder:
        """Least squares predicts the rich factors, and their loadings are fitted again to that."""
        samples = self._samples[0].reading(codes), self._samples[1].reading(held)
        is_low, rng = len(metric) <= _MOST_MIXED, self._rng(1, len(metric))
        sizes = self._budget.delivered if is_low else self._budget.delivered_columns
        decoder = fitted_decoder(*samples, metric, np.ones(len(codes)), sizes, SQUARED_ERROR, rng)
        terms, found = decoder.decode(codes) / self._spreads, self._rich.loadings
        for _ in range(_STEPS if is_low else 1):
            found, _ = glm_pca.regressed(self._rows._replace(threads=1), terms, found)
        return decoder.followed_by(found[:-1] / self._spreads[:, None], found[-1])

    @property
    def _loss(self) -> Poisson:
        loss = self.problem.distortion.loss
        assert isinstance(loss, Poisson)
        return loss

    @property
    def _budget(self) -> Budget:
        return Budget.of(len(self._rows.counts))

    @cached_property
    def _rows(self) -> Counted:
        values, weights = self.problem.parts.train
        rows, weights = draw(weights, _VALUES // values.shape[1], self._rng(2))
        counts = np.ascontiguousarray(self._loss.values(values[rows])[:, :-1])
        weights = (weights / weights.mean()).astype(np.float32)
        return Counted(counts, weights, self._loss.dispersion, self.threads)

    @cached_property
    def _checked(self) -> tuple[FloatArray, FloatArray]:
        """The counts of some validation rows, and their weights."""
        values, weights = self.problem.parts.validation.sample(_CHECKED_ROWS, self._rng(0))
        return self._loss.values(values), weights

    def _held_out_codes(self, loadings: FloatArray) -> FloatArray:
        return glm_pca.projected(self._checked[0][:, :-1], loadings, self._loss.dispersion)

    @cached_property
    def _factors(self) -> list[Factors]:
        """At each rank from 0."""
        found, rng = [glm_pca.no_factors(self._rows)], self._rng(3)
        for rank in range(1, self.problem.highest_rank + 1):
            rounds = _ROUNDS if rank <= _LOW_RANKS else _LATER_ROUNDS
            found.append(glm_pca.grown(self._rows, found[-1], 1, rounds, rng))
        return found

    @cached_property
    def _rich(self) -> Factors:
        """Enough factors to hold all of the signal. A curved decoder predicts these."""
        spreads = self._spreads_of(self._factors[-1])
        clear = int(np.sum(spreads**2 > _ABOVE_NOISE * spreads[-1] ** 2))
        return self._factors[: max(_FEWEST_RICH, clear) + 1][-1]

    @cached_property
    def _spreads(self) -> FloatArray:
        return self._spreads_of(self._rich)

    def _spreads_of(self, factors: Factors) -> FloatArray:
        """On a scale where the factors' squared error is like the deviance."""
        shares = np.array(self._loss.prior[:-1])
        weights = shares / (1 + self._loss.dispersion * self._loss.depth * shares)
        slopes = factors.loadings[:-1] - (factors.loadings[:-1] @ weights / weights.sum())[:, None]
        return np.asarray(np.sqrt(slopes**2 @ weights / weights.sum()) + 1e-9)

    @cached_property
    def _samples(self) -> tuple[Sample, Sample]:
        """The rich factors of training and of validation rows. A deep row knows its own better."""

        def of(codes: FloatArray, counts: FloatArray, weights: FloatArray) -> Sample:
            scores = (codes * self._spreads).astype(np.float32)
            weights = weights * np.sum(counts / (1 + self._loss.dispersion * counts), axis=1)
            return Sample(scores, scores, (weights / weights.sum()).astype(np.float32))

        held = self._held_out_codes(self._rich.loadings)
        return of(self._rich.codes, *self._rows[:2]), of(held, *self._checked)

    @cached_property
    def _search(self) -> WeightSearch:
        search = WeightSearch(*self._samples, self._budget.weights, None, self._rng(4))
        for _ in range(min(_MOST_MIXED, len(self._spreads) - 1)):
            search.grow()
        return search

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.problem.seed, *purpose])
