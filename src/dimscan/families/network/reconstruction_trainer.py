"""A fit's networks when the variables are to rebuild the features. Only workers import this."""

import numpy as np

from dimscan.evaluation.errors import by_rank
from dimscan.evaluation.evaluate import Measurements
from dimscan.families.network import variables
from dimscan.families.network.budgets import RELATIVE_BETA
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.jobs import FROM_PCA, NetworkJob
from dimscan.families.network.trainer import NetworkTrainer
from dimscan.models.base import Model
from dimscan.models.components import ResidualPCA
from dimscan.models.network import NetworkModel
from dimscan.stats.linear_vae import total_rate
from dimscan.util.arrays import FloatArray

# Unless it starts from PCA, a nested model is best at the first ranks, and leans toward them.
_HEAD_BIAS = 0.15


class ReconstructionTrainer(NetworkTrainer):
    def _options(self, job: NetworkJob) -> truncation.LossOptions:
        variances, axes = self._problem.pca
        bias = 0.0 if job.start == FROM_PCA else _HEAD_BIAS
        return truncation.LossOptions.at(job.ranks, bias, variances @ axes**2)

    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        from_pca = job.start == FROM_PCA
        return starts.initialise(self._problem.pca, scale, job.shape, job.ranks[-1], from_pca, rng)

    def _finish(
        self, model: NetworkModel, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        """Under plain squared error, the components of its residual serve the higher ranks."""
        problem, rows = self._problem, self._basis_rows
        whole: Model = (network := variables.signed(model, rows, problem.output_axes))
        further: FloatArray = np.zeros(0)  # each such component's share of V
        if problem.distortion.is_plain_squared:
            whole = extended = ResidualPCA.fitted(network, network.rank, rows, problem.output_axes)
            further = extended.scale**2 / problem.variance
        ranks = range(job.ranks[0], network.rank + len(further) + 1)
        found = self._evaluator.evaluate(whole, ranks, rng)

        sample = self._evaluator.test_sample
        own = np.cumsum(sample.weights @ network.autoencoder.rates(sample.values))
        outside = 0.0 if problem.on_features else problem.test_outside / problem.variance
        left = found["distortion"][network.rank + 1 :] - outside
        rates = own[network.rank - 1] + total_rate(further, RELATIVE_BETA * left)
        return whole, found | {
            "rate": by_rank(ranks, np.append(own[np.array(job.ranks) - 1], rates))
        }
