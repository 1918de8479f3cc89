"""A fit's networks when the variables are to rebuild the features. Only workers import this."""

from functools import cached_property

import numpy as np

from dimscan.data.rows import Rows
from dimscan.evaluation.errors import by_rank
from dimscan.evaluation.evaluate import Measurements
from dimscan.evaluation.folding import HOPELESSLY_TORN, torn_share_of
from dimscan.families import curved_variables
from dimscan.families.network import variables
from dimscan.families.network.budgets import RELATIVE_BETA
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.jobs import LINEAR, NetworkJob
from dimscan.families.network.trainer import NetworkTrainer
from dimscan.models.autoencoder import Autoencoder
from dimscan.models.base import Model
from dimscan.models.components import ResidualPCA
from dimscan.models.network import NetworkModel
from dimscan.stats.linear_vae import total_rate
from dimscan.util.arrays import FloatArray

_CHECKED_ROWS = 2048


class ReconstructionTrainer(NetworkTrainer):
    _checks = 5

    def _options(self, job: NetworkJob) -> truncation.LossOptions:
        variances, axes = self._problem.pca
        return truncation.LossOptions.at(job.ranks, variances @ axes**2)

    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        pca, rank = self._problem.pca, job.ranks[-1]
        weights = np.eye(rank) if job.linear is None else job.linear[: len(pca.axes), :rank]
        return starts.initialise(pca, scale, job.shape, weights, job.start == LINEAR, rng)

    def _is_folded(self, autoencoder: Autoencoder, job: NetworkJob) -> bool:
        model, rows = NetworkModel.plain(autoencoder, np.arange(job.ranks[-1])), self._checked
        return torn_share_of(model, model.rank, rows, self._problem.distortion) > HOPELESSLY_TORN

    @cached_property
    def _checked(self) -> Rows:
        return self._monitor.sample(_CHECKED_ROWS, np.random.default_rng(0))

    def _finish(
        self, model: NetworkModel, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        """Under plain squared error it encodes by projection, and its residual's components
        serve the higher ranks."""
        problem, rows, rank = self._problem, self._basis_rows, model.rank
        further: FloatArray = np.zeros(0)  # each such component's share of V
        if problem.distortion.is_plain_squared and not self._is_folded(model.autoencoder, job):
            start, on = variables.standardised(model, rows), problem.output_axes
            own = curved_variables.projected(start, rank, rows, self._checked, problem.pca, on)
            whole: Model = (extended := ResidualPCA.fitted(own, rank, rows, on))
            further = extended.scale**2 / problem.variance
        else:
            whole = curved_variables.like_components(model, rows, problem.pca, problem.output_axes)
        ranks = range(rank, rank + len(further) + 1)
        found = self._evaluator.evaluate(whole, ranks, rng)

        sample = self._evaluator.test_sample
        rate = (sample.weights @ model.autoencoder.rates(sample.values))[:rank].sum()
        outside = 0.0 if problem.on_features else problem.test_outside / problem.variance
        left = found["distortion"][rank + 1 :] - outside
        rates = rate + np.append(0, total_rate(further, RELATIVE_BETA * left))
        return whole, found | {"rate": by_rank(ranks, rates)}
