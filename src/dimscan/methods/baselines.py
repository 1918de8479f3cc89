"""The linear models to beat: PCA for a reconstruction, and regressions for a prediction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dimscan.columns.transforms import baseline_name
from dimscan.core.cache import StoredModel
from dimscan.core.data import Basis
from dimscan.core.evaluation import Measurements, errors_of
from dimscan.core.folding import PERTURBATION
from dimscan.core.method import CurveModels, InProcessMethod, Job
from dimscan.core.problem import Problem
from dimscan.core.search import Search
from dimscan.core.summary_parts import LINEAR, PARTIAL_PCA, PCA
from dimscan.errors import InputError
from dimscan.methods.network.jobs import MOST_LATENTS, RELATIVE_BETA
from dimscan.models.base import Model, Pair
from dimscan.models.linear import ReducedRank, pca_model
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.regression import Line, modes
from dimscan.numerics.threads import one_thread
from dimscan.numerics.vae import total_rate
from dimscan.wording import capitalised


class PCAMethod(InProcessMethod):
    name, label, role = PCA, "PCA", "baseline"
    by_least_squares = False  # the problem calibrates it, once for all who compare with it

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return not problem.predicts

    @property
    def stores_models(self) -> bool:
        """Its axes are in the basis, but not its calibration or its alignment of batches."""
        return self.problem.distortion.has_shares or bool(self.basis.given)

    def curves(self) -> list[CurveModels]:
        """With categories, it is the factor analysis of mixed data."""
        if PARTIAL_PCA in self.board:  # which then has this curve
            return []
        name = baseline_name([each.key for each in self.basis.scaler.transforms.kinds])
        return [each._replace(label=capitalised(name)) for each in super().curves()]

    def rounds(self) -> Iterator[list[Job]]:
        yield [Job(PCA, range(self.problem.highest_rank + 1))]

    def train(self, job: Job) -> Model:
        return self.problem.baseline

    def measure(self, model: Model, job: Job) -> Measurements:
        """With a network's other measurements, from their closed forms."""
        unfolded = dict.fromkeys(("torn", "kept_gain"), np.zeros(len(job.ranks)))
        found = errors_of(model, self.problem.baseline_ranks, self.problem) | unfolded
        if self.problem.distortion.has_shares:
            return found
        test, weights = found["distortion"], self.problem.pca.variances / self.problem.variance
        return found | {
            "perturbed_distortion": test + PERTURBATION**2 * (test[0] - test),
            "rate": np.append(0, total_rate(weights, RELATIVE_BETA * test[1:])),
        }

    def fit(self, job: Job) -> StoredModel:
        stored = super().fit(job)
        weights = {name: each for name, each in stored.weights.items() if name != "axes"}
        return replace(stored, weights=weights)

    def facts(self, job: Job) -> dict[str, Any]:
        return {"start": PCA}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return pca_model(basis.pca_axes)


class _OnScores(InProcessMethod):
    def __init__(self, search: Search) -> None:
        super().__init__(search)
        self.problem = search.problem.on_all_components

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return problem.predicts


class RegressionMethod(_OnScores):
    """Ridge regression at reduced rank, or for classes logistic regression: the baseline."""

    name, role = "regression", "baseline"

    def rounds(self) -> Iterator[list[Job]]:
        ranks = range(min(self.problem.free_outputs, MOST_LATENTS) + 1)
        yield [Job(f"linear{rank:02d}", [rank]) for rank in ranks]

    def prepare(self) -> None:
        _ = self.problem.linear_fits

    def train(self, job: Job) -> Model:
        line, penalty, _ = self.problem.linear_fits
        with one_thread():
            return _at_rank(self.problem, line, penalty, job.ranks[0])

    def facts(self, job: Job) -> dict[str, Any]:
        return super().facts(job) | {"penalty": self.problem.linear_fits.penalty}

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        return Model.of(ReducedRank.of(stored.weights))

    def curves(self) -> list[CurveModels]:
        label = "Logistic" if self.problem.distortion.is_categorical else "Linear"
        return [CurveModels(LINEAR, label, self.board.baselines)]


@dataclass(frozen=True)
class ComponentRegression(Pair):
    """Its variables are the leading scores themselves, with a regression for each count."""

    lines: Sequence[Line]

    @property
    def ranks(self) -> list[int]:
        return [len(line.slopes) for line in self.lines]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        return self.lines[self.ranks.index(codes.shape[1])](codes)

    def to_arrays(self) -> dict[str, FloatArray]:
        """It is measured for comparison, and never delivered."""
        return {}


class ComponentRegressionMethod(_OnScores):
    """What PCA's variables are worth for the prediction."""

    name, role = "pca_regression", "comparison"

    def rounds(self) -> Iterator[list[Job]]:
        yield [Job(PCA, ComponentRegression(self.problem.linear_fits.leading).ranks)]

    def train(self, job: Job) -> Model:
        return Model.of(ComponentRegression(self.problem.linear_fits.leading))

    @classmethod
    def load(cls, stored: StoredModel, basis: Basis) -> Model:
        raise InputError(
            "A run keeps only the errors of its regression on principal components. For those "
            "variables, run dimscan fit without a target."
        )

    def curves(self) -> list[CurveModels]:
        return [CurveModels(PCA, "PCA", [self.board[PCA]] * (self.problem.inputs + 1))]


def _at_rank(scores: Problem, line: Line, penalty: float, rank: int) -> Model:
    """The best model of this rank, from the best `line` of any."""
    solver = scores.line_solver
    line = line if rank else solver.null
    line = line.widened(max(rank, len(line.slopes), 1))
    if rank and scores.distortion.is_categorical:
        line = solver.fitted(line, penalty, rank)
    count, spread = max(rank, 1), np.sqrt(scores.pca.variances)
    _, weights, patterns = modes(line, scores.pca.variances)
    weights = np.pad(weights[:, :count], ((0, len(spread) - len(weights)), (0, 0)))
    arrays = (spread, weights * spread[:, None], patterns[:count], line.intercept)
    return Model.of(ReducedRank(rank, *(each.astype(np.float32) for each in arrays)))
