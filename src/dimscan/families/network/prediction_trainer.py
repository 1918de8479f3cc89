"""A fit's networks when the variables are to predict. Only workers import this."""

import numpy as np

from dimscan.evaluation.errors import by_rank
from dimscan.evaluation.evaluate import Measurements
from dimscan.evaluation.problem import Problem
from dimscan.families.network import variables
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.jobs import LINEAR, NetworkJob
from dimscan.families.network.trainer import NetworkTrainer
from dimscan.models.base import Model
from dimscan.models.network import NetworkModel
from dimscan.util.arrays import FloatArray


class PredictionTrainer(NetworkTrainer):
    _checks = 20  # few rows overfit within a few hundred updates

    def __init__(self, problem: Problem, latents: int, linear_encoder: bool) -> None:
        super().__init__(problem, latents)
        self._linear_encoder = linear_encoder

    def _options(self, job: NetworkJob) -> truncation.LossOptions:
        assert job.regularisation
        problem, rows = self._problem, len(self._problem.parts.train.values)
        return truncation.LossOptions.at_targets(
            job.ranks, problem.pca.variances, rows, problem.variance, job.regularisation
        )

    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        """At random, or as the linear model through its linear paths."""
        problem, shape, latents = self._problem, job.shape, job.shape.latents
        front = shape._replace(depth=0) if self._linear_encoder else shape
        encoder = starts.random_half(problem.inputs, front, 2 * latents, False, rng)
        decoder = starts.random_half(latents, shape, problem.outputs, job.start == LINEAR, rng)
        encoder[-1][:, latents:] = 0
        encoder[-1][-1, latents:] = np.log(starts.WIDEST_START)
        skip = [np.zeros((problem.inputs, 2 * latents)), np.zeros((latents, problem.outputs))]
        if job.start == LINEAR:
            _, weights, patterns = problem.linear_modes
            count = min(latents, problem.free_outputs)
            encoder[-1][:, :count] = 0
            skip[0][:, :count] = scale[:, None] * weights[:, :count]
            skip[1][:count] = patterns[:count]
        return starts.on_device(encoder, decoder, skip)

    def _finish(
        self, model: NetworkModel, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        rows = self._basis_rows
        if job.nested:
            model = variables.standardised(model, rows)
        else:
            model = variables.principal(model, rows, self._problem.distortion)
            model = variables.most_predictive_first(model, rows, self._problem.distortion)
        model = variables.signed(model, rows)
        teacher = NetworkModel.of(job.teacher) if job.teacher else model
        found = self._evaluator.evaluate(
            model, job.ranks, rng, lambda x: teacher.decode(teacher.encode(x, teacher.rank))
        )
        rates = np.cumsum(self._monitor.weights @ model.autoencoder.rates(self._monitor.values))
        return model, found | {"rate": by_rank(job.ranks, rates[np.array(job.ranks) - 1])}
