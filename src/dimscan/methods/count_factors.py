"""The method of counts' own: GLM-PCA's factors, or sums of them, under a curved decoder."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from dimscan.columns.counts import Poisson
from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements, by_rank, errors_of
from dimscan.core.method import CurveModels, InProcessMethod, Job
from dimscan.core.problem import Problem
from dimscan.core.search import Search
from dimscan.methods.kernel.base import given_scales
from dimscan.methods.kernel.ridge import Budget, Sample, beside_given, fitted_decoder
from dimscan.methods.kernel.weight_search import WeightSearch
from dimscan.methods.variables import nearest_to_components
from dimscan.models.base import Model
from dimscan.models.kernel import CountFactors, KernelDecoder, covariates_of
from dimscan.numerics import glm_pca
from dimscan.numerics.arrays import FloatArray, cached_slices
from dimscan.numerics.glm_pca import Counted, Factors
from dimscan.numerics.pca import principal_components
from dimscan.numerics.repeatability import covariance_of
from dimscan.numerics.rows import Rows, draw
from dimscan.numerics.threads import one_thread
from dimscan.settings import FEWEST_TO_TRAIN, FitSettings

_VALUES = 1 << 26  # of the training rows that are worked on
_CHECKED_ROWS = 600
_GUESSING, _FAINT = 128, 0.01  # components; a variance that keeps the last from counting
_FEWEST_RICH, _MOST_RICH, _ABOVE_NOISE = 12, 30, 2.0  # factors; times the weakest one's variance
_MOST_MIXED, _LOW_RANKS = 6, 10
_ROUNDS, _LATER_ROUNDS = 12, 2  # at most, for each rank; those before it go on settling meanwhile
_WORK_ALONE = 1 << 28  # which sets the rounds for one rank alone
_STRIDE = 5  # past the rich ranks, so many factors are added at once
_STEPS, _SPREAD = 2, 0.7
_MOST_BENDS, _SLIGHT_BEND = 8, 1e-3  # of the strongest one's variance


class CountFactorsMethod(InProcessMethod):
    """A curved shape takes more straight factors than it has dimensions. So a low rank has three
    models, of which validation rows choose one: its own factors, those under a curved decoder,
    and weighted sums of many factors under such a decoder.
    """

    name, label = "count_factors", "Count factors"
    complexity = -1  # depth sways its variables least, so any other must clearly beat them
    by_least_squares = False
    settings: FitSettings

    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self._own = search.problem.tuning.parts  # rows that gave the loadings could tune nothing

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        enough = len(problem.parts.train.values) >= FEWEST_TO_TRAIN
        return enough and isinstance(problem.distortion.loss, Poisson)

    def rounds(self) -> Iterator[list[Job]]:
        if not self.settings.only_kind(predicts=False):
            yield [Job(f"count_factors{rank:02d}", [rank]) for rank in self._ranks]

    def curves(self) -> list[CurveModels]:
        return super().curves() if self.board.of_method(self.name) else []

    def prepare(self) -> None:
        with one_thread():
            _ = self._scores, self._search if self._ranks[0] <= _MOST_MIXED else self._spreads

    def train(self, job: Job) -> Model:
        straight = self._straight(factors := self._factors[rank := job.ranks[0]])
        if rank >= len(self._spreads):
            return Model.of(straight)
        held = straight.encode(self._checked.values, rank)
        metric = beside_given(_SPREAD * np.eye(rank), given_scales(self.problem.given))
        offers = [(straight, held), (self._curved(straight, factors.codes, held, metric), held)]
        if rank <= _MOST_MIXED:
            offers.append(self._mixed(rank))
        (_, weights), counts, beside = self._checked, self._held_counts, self._samples[1].beside
        score = self._loss.scorer(counts, counts.sum(axis=1, keepdims=True))
        errors = [weights @ score(own.decode(beside(codes))).sum(axis=1) for own, codes in offers]
        return Model.of(offers[np.argmin(errors)][0])

    def measure(self, model: Model, job: Job) -> Measurements:
        unfolded = dict.fromkeys(("torn", "kept_gain"), by_rank(job.ranks, np.zeros(1)))
        return errors_of(model, job.ranks, self.problem, self.problem.baseline) | unfolded

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        loss = basis.distortion.loss
        assert isinstance(loss, Poisson)
        return Model.of(CountFactors.of(stored.weights, loss))

    def _straight(self, factors: Factors) -> CountFactors:
        """Its guess at a row's codes is their regression on the leading components."""
        (codes, loadings), own = factors, np.eye(rank := len(factors.slopes))
        centres, linear = np.zeros((0, rank), np.float32), loadings[[*range(rank), -1]]
        line = KernelDecoder(own, centres, loadings[:0], linear)
        scores, weights = self._scores, self._rows.weights
        slopes = (scores.T * weights) @ codes / (weights @ (scores**2 + _FAINT))[:, None]
        guesser = (self.problem.pca.axes[:_GUESSING].T @ slopes).astype(np.float32)
        if not (given := self.problem.given.columns):
            return CountFactors(self._loss, loadings, own, line, guesser)
        effect = self._rows.line(self.problem.observed(self._drawn.values) @ guesser)[:-1]
        guesser = np.vstack([guesser, -effect], dtype=np.float32)
        line = line.reading(np.eye(rank + given, rank), rank)
        effects = loadings[rank:-1]
        return CountFactors(self._loss, loadings, own, line, guesser, effects, self._bends)

    def _mixed(self, rank: int) -> tuple[CountFactors, FloatArray]:
        """Weighted sums of the rich factors, with the validation rows' codes."""
        found, (train, validation) = self._search.weights(rank), self._samples
        scales, spreads = self._search.found[rank].trial.scales, self._spreads[:, None]
        covariance = covariance_of(train.inputs, self._rows.weights / self._rows.weights.sum())
        weights = nearest_to_components(found, covariance, self._rich.slopes / spreads)
        held, metric = validation.inputs @ weights, np.linalg.lstsq(weights, found)[0]
        sums = replace(self._straight(self._rich), weights=weights * spreads)
        return self._curved(sums, train.inputs @ weights, held, beside_given(metric, scales)), held

    def _curved(
        self, model: CountFactors, codes: FloatArray, held: FloatArray, metric: FloatArray
    ) -> CountFactors:
        """Least squares predicts the rich factors, and their loadings are fitted again to that."""
        samples = self._samples[0].reading(codes), self._samples[1].reading(held)
        is_low, rng = codes.shape[1] <= _MOST_MIXED, self._rng(1, codes.shape[1])
        sizes = self._budget.delivered if is_low else self._budget.delivered_columns
        decoder = fitted_decoder(*samples, metric, np.ones(len(codes)), sizes, SQUARED_ERROR, rng)
        terms, found = decoder.decode(samples[0].whole.inputs) / self._spreads, self._rich.loadings
        for _ in range(_STEPS if is_low else 1):
            found, _ = glm_pca.regressed(self._rows._replace(threads=1), terms, found)
        slopes, effects = np.vsplit(found[:-1], [len(self._spreads)])
        kernel = decoder.followed_by(slopes / self._spreads[:, None], found[-1])
        return replace(model, kernel=kernel, effects=effects if len(effects) else None)

    @property
    def _loss(self) -> Poisson:
        loss = self.problem.distortion.loss
        assert isinstance(loss, Poisson)
        return loss

    @property
    def _budget(self) -> Budget:
        budget = Budget.of(max(len(self._rows.counts), FEWEST_TO_TRAIN))
        return budget.refitting(bool(self.problem.tuning_rows))

    @property
    def _ranks(self) -> range:
        every = range(1, self.problem.highest_rank + 1)
        return every[-1:] if self.problem.rank else every

    @cached_property
    def _drawn(self) -> Rows:
        values, weights = self._own.train
        rows, weights = draw(weights, _VALUES // values.shape[1], self._rng(2))
        return Rows(values if len(rows) == len(values) else values[rows], weights)

    @cached_property
    def _scores(self) -> FloatArray:
        axes = self.problem.pca.axes[:_GUESSING]
        return self.problem.left(self._drawn.values) @ axes.T.astype(np.float32)

    @cached_property
    def _bends(self) -> KernelDecoder | None:
        """The leading components of what a curved effect of the given columns adds to its line."""
        effect = self.problem.given.on_outputs
        if not isinstance(effect, KernelDecoder) or effect.line is None:
            return None
        added = replace(effect, slopes=effect.slopes - effect.line, line=0 * effect.line)
        values, weights = self._own.train.sample(_CHECKED_ROWS, self._rng(5))
        outputs = added.decode(self.problem.given_in(values))
        variances, axes = principal_components(outputs, weights, 2 * _MOST_BENDS)
        count = min(_MOST_BENDS, np.sum(variances > _SLIGHT_BEND * variances[0]))
        return added.followed_by(axes[:count].T / np.sqrt(variances[:count]))

    @cached_property
    def _rows(self) -> Counted:
        values, weights = self.problem.observed(self._drawn.values), self._drawn.weights
        counts = np.vstack([self._loss.values(values[at])[:, :-1] for at in cached_slices(values)])
        known = covariates_of(self.problem.given_in(self._drawn.values), self._bends)
        weights = (weights / weights.mean()).astype(np.float32)
        return Counted(counts, weights, known, self._loss.dispersion, self.threads)

    @cached_property
    def _checked(self) -> Rows:
        return self._own.validation.sample(_CHECKED_ROWS, self._rng(0))

    @cached_property
    def _held_counts(self) -> FloatArray:
        return np.asarray(self._loss.values(self.problem.observed(self._checked.values)))

    @cached_property
    def _factors(self) -> dict[int, Factors]:
        """By rank. Each is grown from the last, unless one is wanted alone."""
        if self.problem.rank:
            return {rank: self._alone(rank) for rank in self._ranks}
        found, rng = {0: glm_pca.no_factors(self._rows)}, self._rng(3)
        ranks = [rank for rank in self._ranks[:-1] if rank <= _MOST_RICH or not rank % _STRIDE]
        for last, rank in pairwise([0, *ranks, self._ranks[-1]]):
            rounds = _ROUNDS if rank <= _LOW_RANKS else _LATER_ROUNDS
            own = glm_pca.grown(self._rows, found[last], rank - last, rounds, rng)
            for k in range(last + 1, rank + 1):  # between them, the strongest of the next
                found[k] = Factors(own.codes[:, :k], np.delete(own.loadings, range(k, rank), 0))
        return found

    def _alone(self, rank: int) -> Factors:
        rounds = _WORK_ALONE // (self._rows.counts.size * (rank + _FEWEST_RICH))
        rounds = int(np.clip(rounds, _LATER_ROUNDS, _ROUNDS))
        return glm_pca.from_scores(self._rows, self._scores[:, :rank], rounds)

    @cached_property
    def _rich(self) -> Factors:
        """Enough factors to hold all of the signal. A curved decoder predicts these."""
        if self.problem.rank:
            rich = min(max(_FEWEST_RICH, 2 * (rank := self._ranks[0])), self.problem.free_outputs)
            return self._alone(rich) if rank < min(rich, _FEWEST_RICH) else self._factors[rank]
        spreads = self._spreads_of(self._factors[min(_MOST_RICH, self._ranks[-1])])
        clear = int(np.sum(spreads**2 > _ABOVE_NOISE * spreads[-1] ** 2))
        return self._factors[min(max(_FEWEST_RICH, clear), len(spreads))]

    @cached_property
    def _spreads(self) -> FloatArray:
        return self._spreads_of(self._rich)

    def _spreads_of(self, factors: Factors) -> FloatArray:
        """On a scale where the factors' squared error is like the deviance."""
        shares = np.array(self._loss.prior[:-1])
        weights = shares / (1 + self._loss.dispersion * self._loss.depth * shares)
        slopes = factors.slopes - (factors.slopes @ weights / weights.sum())[:, None]
        return np.asarray(np.sqrt(slopes**2 @ weights / weights.sum()) + 1e-9)

    @cached_property
    def _samples(self) -> tuple[Sample, Sample]:
        """The rich factors of training and of validation rows. A deep row knows its own better."""

        def of(codes: FloatArray, counts: FloatArray, weights: FloatArray, rows: Rows) -> Sample:
            scores = (codes * self._spreads).astype(np.float32)
            given = self.problem.given_in(rows.values) if self.problem.given.columns else None
            weights = weights * np.sum(counts / (1 + self._loss.dispersion * counts), axis=1)
            return Sample(scores, scores, (weights / weights.sum()).astype(np.float32), given)

        values, weights = self._checked
        held = self._straight(self._rich).encode(values, len(self._spreads))
        train = of(self._rich.codes, *self._rows[:2], self._drawn)
        return train, of(held, self._held_counts, weights, self._checked)

    @cached_property
    def _search(self) -> WeightSearch:
        scales = given_scales(self.problem.given)
        search = WeightSearch(*self._samples, self._budget.weights, None, self._rng(4), scales)
        for rank in range(min(_MOST_MIXED, len(self._spreads) - 1, self._ranks[-1])):
            search.grow(rank + 1)
        return search

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.problem.seed, *purpose])
