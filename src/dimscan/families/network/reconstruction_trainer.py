"""A fit's jobs when the variables are to rebuild the features. Only workers import this."""

import numpy as np

from dimscan.evaluation.evaluate import Assessor
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.jobs import Job
from dimscan.families.network.trainer import Truncator, carried_on
from dimscan.models import variables
from dimscan.store.stored_model import PCA
from dimscan.study.projection import Projection
from dimscan.util.arrays import FloatArray

# Unless it starts from PCA, an ordered model is best at the first ranks, and leans toward them.
_HEAD_BIAS = 0.15


class Refiner(Truncator):
    def __init__(self, projection: Projection, seed: int) -> None:
        train, rng = projection.parts.train, np.random.default_rng(seed)
        super().__init__(projection.parts, len(projection.axes), projection.latents, seed, rng)
        variances = np.einsum("i,ij,ij->j", train.weights, train.values, train.values)
        self._scores, self._axes = truncation.Scores(self._device_rows, variances), projection.axes
        self._assessor = Assessor(projection, rng)

    def _start(self, job: Job, rng: np.random.Generator) -> tuple[Network, truncation.LossOptions]:
        from_pca = job.start == PCA
        options = truncation.LossOptions.at(
            job.ranks, 0.0 if from_pca else _HEAD_BIAS, self._scores
        )
        if job.weights:
            return carried_on(job), options
        return starts.initialise(self._scores, job.shape, job.ranks[-1], from_pca, rng), options

    def _finish(
        self, model: variables.Model, job: Job, rng: np.random.Generator
    ) -> tuple[variables.Model, dict[str, FloatArray]]:
        rows = self._frame_rows
        model = variables.signed(variables.extended(model, rows), rows, self._axes)
        return model, self._assessor.assess(model, job.ranks, rng)
