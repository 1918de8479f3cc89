"""What the methods with a kernel decoder share: their rows, their sizes, and a search by rank."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from dimscan.core.evaluation import Measurements
from dimscan.core.method import Evaluator, InProcessMethod, Job
from dimscan.core.problem import FEW_OUTPUTS, Problem
from dimscan.methods.kernel.ridge import SEARCHED_OUTPUTS, Budget, Sample
from dimscan.models.base import GivenEffects, Model
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.curves import effective_dimension
from dimscan.numerics.pca import project
from dimscan.numerics.rows import Rows, draw
from dimscan.settings import FitSettings, ReportOptions, ScanSettings

MOST_CURVED = 20  # variables that a decoder reads; further ones act linearly

_MOST_COMPONENTS = 255
_POOL_VALUES = 1 << 25
_SCALES = (0.1, 0.7)
_NEGLIGIBLE = 0.01  # of the least tolerance
ENOUGH = 0.5  # of the least tolerance: new rows are then likely to meet it too


class Pool(NamedTuple):
    """The rows that are worked on. Their outputs are the targets, or else the scores."""

    places: IntArray  # of `train` among all the training rows
    train: Sample
    validation: Sample


def least_tolerance(settings: FitSettings | ScanSettings) -> float:
    return ReportOptions(getattr(settings, "tolerance", None)).tolerances[-1]


def given_scales(given: GivenEffects) -> FloatArray:
    """Of any given columns, as coordinates of the radial functions: where a search starts."""
    effect = given.on_outputs
    own = np.diag(effect.metric) if isinstance(effect, KernelDecoder) else np.zeros(0)
    return np.clip(np.abs(own), *_SCALES)


class KernelMethod(InProcessMethod):
    prefix: ClassVar[str]  # of its jobs' names
    has_linear_encoder: ClassVar[bool] = True

    @classmethod
    def supports(cls, problem: Problem) -> bool:
        return problem.distortion.suits_least_squares or problem.distortion.is_categorical

    def facts(self, job: Job) -> dict[str, Any]:
        return {"rank": 0 if job.nested else job.ranks[0]}

    @cached_property
    def budget(self) -> Budget:
        budget = Budget.of(self.shared.data.fewest_trained, bool(self.problem.only_rank))
        return budget.refitting(bool(self.problem.tuning_rows))

    @property
    def enough(self) -> float:
        """The share of the variance below which a lower error answers no tolerance."""
        return ENOUGH * least_tolerance(self.settings)

    @cached_property
    def components(self) -> int:
        """How many the outputs of a reconstruction are cut to."""
        left = np.cumsum(self.problem.pca.variances[::-1])[::-1]
        needed = effective_dimension(left, _NEGLIGIBLE * least_tolerance(self.settings))
        if rank := self.problem.only_rank:
            telling = effective_dimension(left[rank:], _NEGLIGIBLE) if rank < len(left) else None
            needed = min(needed or len(left), max(SEARCHED_OUTPUTS, rank + (telling or len(left))))
        return min(
            needed or len(left), _MOST_COMPONENTS, len(self.problem.tuning.parts.train.values)
        )

    @property
    def axes(self) -> FloatArray:
        return self.problem.pca.axes[: self.components]

    @property
    def most_variables(self) -> int:
        """Where the loss has a limit, none may run past PCA's curve either."""
        problem, most = self.problem, self.problem.distortion.loss.most_curved
        most = min(problem.highest_rank, most) if most else problem.inputs
        return min(most, problem.only_rank or most)

    @cached_property
    def pool(self) -> Pool:
        problem, rng = self.problem.tuning, self.rng()

        def drawn(rows: Rows, count: int) -> tuple[IntArray, Sample]:
            room = _POOL_VALUES // rows.values.shape[1]
            places, weights = draw(rows.weights, min(count, room), rng)
            values = rows.values[places]
            left, given = problem.left(values), problem.given_in(values)
            outputs = problem.wanted(values) if problem.predicts else project(self.axes, left)
            shares = weights.astype(np.float32)
            return places, Sample(left, outputs, shares, given if given.size else None)

        places, train = drawn(problem.parts.train, self.budget.pool)
        _, validation = drawn(problem.parts.validation, self.budget.delivered.checked_rows)
        return Pool(places, train, validation)

    @property
    def scales(self) -> FloatArray:
        return given_scales(self.problem.given)

    def rng(self, *purpose: int) -> np.random.Generator:
        """Each task has its own, so that the order in which threads run changes nothing."""
        return np.random.default_rng([self.problem.seed, *purpose])

    def _name(self, rank: int) -> str:
        return f"{self.prefix}{rank:02d}"


class RankSearchMethod(KernelMethod):
    """It has a model for each rank, from one search through them all."""

    _served: list[range] | None = None

    @abstractmethod
    def find_ranks(self) -> Iterator[range]:
        """The ranks that each model will serve, as soon as its variables are settled.

        `train` then only fits a decoder to them.
        """

    def rounds(self) -> Iterator[Iterable[Job]]:
        """The first model records the reach, so that a finished run need not search again."""
        served: Iterable[range]
        if not self.shared.folds and (first := self.cache.stored_model(self._name(1))):
            curved, highest = first.facts["reach"]
            served = [
                *(range(rank, rank + 1) for rank in range(1, curved)),
                range(curved, highest + 1),
            ]
        else:
            served = self.find_ranks() if self.goal.stops else self.served
        yield (Job(self._name(ranks[0]), ranks) for ranks in served)

    def prepare(self) -> None:
        super().prepare()
        _ = self.goal.stops or self.served

    def facts(self, job: Job) -> dict[str, Any]:
        last = job.ranks if self.goal.stops else self.served[-1]
        return super().facts(job) | {"reach": [last[0], last[-1]]}

    @property
    def served(self) -> list[range]:
        """Python 3.11's `cached_property` has one lock for all folds, which wait on each other."""
        if self._served is None:
            self._served = list(self.find_ranks())
        return self._served


def has_stalled(gains: Sequence[float], least: float) -> bool:
    """One rank can gain nothing and the next much, as when a circle needs two."""
    return len(gains) > 2 and max(gains[-2:]) < least


class ScoreMethod(KernelMethod):
    """Its `train` gives a model `on_components`, which are its `axes`."""

    def prepare(self) -> None:
        super().prepare()
        _ = self.scores, self._evaluator

    def measure(self, model: Model, job: Job) -> Measurements:
        if self._is_wide:
            model = model.of_scores()
        return self._evaluator.evaluate(model, job.ranks, np.random.default_rng(self.problem.seed))

    def facts(self, job: Job) -> dict[str, Any]:
        return super().facts(job) | {"inputs": len(self.axes)}

    @cached_property
    def scores(self) -> list[Sample]:
        """The pool's training and validation rows, with their scores as the inputs."""
        return [
            rows.reading(project(self.axes, rows.inputs) if self.problem.predicts else rows.outputs)
            for rows in (self.pool.train, self.pool.validation)
        ]

    @property
    def _is_wide(self) -> bool:
        """Its errors are then cheaper to find from the scores."""
        is_plain = not (self.problem.predicts or self.problem.distortion.has_shares)
        return is_plain and self.problem.outputs > FEW_OUTPUTS

    @cached_property
    def _evaluator(self) -> Evaluator:
        problem = self.problem
        if self._is_wide:
            problem = problem.on_components(self.components, can_fold=not self.has_linear_encoder)
        return Evaluator(problem, self.rng(5))
