"""What the families of weighted sums share: they learn from the leading components' scores."""

from functools import cached_property
from typing import Any

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation.evaluate import Evaluator, Measurements
from dimscan.evaluation.problem import FEW_OUTPUTS
from dimscan.families.base import Job
from dimscan.families.kernel.base import KernelFamily
from dimscan.families.kernel.samples import Sample
from dimscan.models.base import Model
from dimscan.models.components import OnComponents
from dimscan.stats.pca import project
from dimscan.util.arrays import FloatArray


class ScoreFamily(KernelFamily):
    """Its `train` gives a model `OnComponents`, which are its `axes`."""

    def prepare(self) -> None:
        super().prepare()
        _ = self.scores, self._evaluator

    def measure(self, model: Model, job: Job) -> Measurements:
        if self._is_wide:
            assert isinstance(model, OnComponents)
            model = model.model
        return self._evaluator.evaluate(model, job.ranks, np.random.default_rng(self.problem.seed))

    def facts(self, job: Job) -> dict[str, Any]:
        return super().facts(job) | {"inputs": len(self.axes)}

    @cached_property
    def axes(self) -> FloatArray:
        return self.problem.pca.axes[: self.components]

    @cached_property
    def scores(self) -> tuple[Sample, Sample]:
        """Of the pool's training rows, and of its validation rows."""
        problem, (_, train, validation) = self.problem, self.pool

        def of(rows: Rows) -> Sample:
            inputs = project(self.axes, rows.values[:, : problem.inputs])
            outputs = problem.observed(rows.values) if problem.predicts else inputs
            return Sample(inputs, outputs, rows.weights.astype(np.float32))

        return of(train), of(validation)

    @property
    def _is_wide(self) -> bool:
        """Its errors are then cheaper to find from the scores."""
        problem = self.problem
        return (
            not (problem.predicts or problem.distortion.has_shares)
            and problem.outputs > FEW_OUTPUTS
        )

    @cached_property
    def _evaluator(self) -> Evaluator:
        problem = self.problem
        if self._is_wide:
            problem = problem.on_components(self.components, can_fold=not self.has_linear_encoder)
        return Evaluator(problem, self.rng(5))
