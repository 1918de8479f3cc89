"""The family of counts' own: GLM-PCA's factors, under a decoder that may be curved."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dimscan.distortion.shares import Counts, count_loss
from dimscan.evaluation.errors import by_rank
from dimscan.evaluation.evaluate import Measurements, errors_of
from dimscan.evaluation.problem import Problem
from dimscan.families.base import CurveModels, InProcessFamily, Job
from dimscan.families.kernel.samples import draw
from dimscan.families.network.budgets import FEWEST_TO_TRAIN
from dimscan.models.base import Model
from dimscan.models.count_factors import CountFactors
from dimscan.models.kernel_decoder import KernelDecoder, radial, with_ones
from dimscan.settings import FitSettings
from dimscan.stats import count_factors
from dimscan.stats.count_factors import LOADING_PENALTY, Counted, Factors
from dimscan.store.basis import Basis
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import FloatArray
from dimscan.util.threads import one_thread

_VALUES, _FEWEST_ROWS = 1 << 23, 4000  # of the training rows that are worked on
_CHECKED_ROWS = 1000
_MOST_CURVED, _CENTRES = 10, 24
_ROUNDS, _LATER_ROUNDS = 3, 1  # for each rank; those before it go on settling meanwhile
_PENALTIES = (30.0, 1.0, 0.03)  # on the radial functions
_STEPS, _LEAST_GAIN = 2, 0.003


class CountFactorsFamily(InProcessFamily):
    name, label = "count_factors", "Count factors"
    complexity = 0
    in_scans = by_least_squares = False
    settings: FitSettings

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        enough = len(problem.parts.train.values) >= FEWEST_TO_TRAIN
        return enough and bool(count_loss(problem.distortion))

    def rounds(self) -> Iterator[list[Job]]:
        if not self.settings.only_kind(predicts=False):
            yield [
                Job(f"factors{rank:02d}", [rank])
                for rank in range(1, self.problem.highest_rank + 1)
            ]

    def curves(self) -> list[CurveModels]:
        return super().curves() if self.board.of_family(self.name) else []

    def prepare(self) -> None:
        _ = self._factors

    def train(self, job: Job) -> Model:
        codes, loadings = self._factors[job.ranks[0]]
        rank, dispersion = codes.shape[1], self._loss.dispersion
        best = _decoder(codes[:0], loadings[:0], loadings)
        if rank <= _MOST_CURVED:
            values, weights = self.problem.parts.validation.sample(_CHECKED_ROWS, self._rng(0))
            held = count_factors.projected(self._loss.values(values)[:, :-1], loadings, dispersion)
            score = self.problem.distortion.against(values)
            least = weights @ score(best(held)).sum(axis=1)
            for decoder in self._curved(codes, loadings):
                if (error := weights @ score(decoder(held)).sum(axis=1)) < least:
                    best = decoder
                if error > (1 - _LEAST_GAIN) * least:
                    break
                least = error
        return CountFactors(self._loss, loadings, best)

    def measure(self, model: Model, job: Job) -> Measurements:
        unfolded = dict.fromkeys(("torn", "kept_gain"), by_rank(job.ranks, np.zeros(1)))
        return errors_of(model, job.ranks, self.problem, self.problem.baseline) | unfolded

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        loss = count_loss(basis.distortion)
        assert loss
        return CountFactors.of(stored.weights, loss)

    def _curved(self, codes: FloatArray, loadings: FloatArray) -> Iterator[KernelDecoder]:
        """With ever lighter penalties. The radial functions are cleared of their linear part."""
        rank, linear = codes.shape[1], with_ones(codes)
        centres = codes[self._rng(1, rank).choice(len(codes), _CENTRES, replace=False)]
        straight = np.linalg.lstsq(linear, curved := radial(codes, centres))[0]
        terms = np.hstack([curved - linear @ straight, codes])
        found = np.pad(loadings, ((_CENTRES, 0), (0, 0)))
        for penalty in _PENALTIES:
            penalties = np.repeat([penalty, LOADING_PENALTY], [_CENTRES, rank])
            found = count_factors.regressed(self._rows, terms, found, penalties, _STEPS)
            yield _decoder(
                centres, found[:_CENTRES], found[_CENTRES:] - straight @ found[:_CENTRES]
            )

    @property
    def _loss(self) -> Counts:
        loss = count_loss(self.problem.distortion)
        assert loss
        return loss

    @cached_property
    def _rows(self) -> Counted:
        values, weights = self.problem.parts.train
        rows, weights = draw(weights, max(_FEWEST_ROWS, _VALUES // values.shape[1]), self._rng(2))
        counts = np.ascontiguousarray(self._loss.values(values[rows])[:, :-1])
        return Counted(counts, (weights / weights.mean()).astype(np.float32), self._loss.dispersion)

    @cached_property
    def _factors(self) -> list[Factors]:
        """At each rank from 0."""
        found, rng = [count_factors.no_factors(self._rows)], self._rng(3)
        with one_thread():
            for rank in range(1, self.problem.highest_rank + 1):
                rounds = _ROUNDS if rank <= _MOST_CURVED else _LATER_ROUNDS
                found.append(count_factors.grown(self._rows, found[-1], 1, rounds, rng))
        return found

    def _rng(self, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.problem.seed, *purpose])


def _decoder(centres: FloatArray, coefficients: FloatArray, slopes: FloatArray) -> KernelDecoder:
    """With an output for the column of totals, which nothing reads."""
    outputs = (np.pad(each, ((0, 0), (0, 1))).astype(np.float32) for each in (coefficients, slopes))
    return KernelDecoder(np.eye(centres.shape[1]), centres.astype(np.float32), *outputs)
