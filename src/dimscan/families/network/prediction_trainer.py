"""A fit's jobs when the variables are to predict. Only workers import this."""

import numpy as np

from dimscan.evaluation.prediction_folding import FoldTest
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Categorical, Network
from dimscan.families.network.jobs import LINEAR, Job
from dimscan.families.network.trainer import Truncator, carried_on
from dimscan.models import variables
from dimscan.settings import FitSettings
from dimscan.stats.regression import Line, modes
from dimscan.study.supervised.assessment import by_rank, measured_model
from dimscan.study.supervised.material import Material
from dimscan.util.arrays import FloatArray


class Refiner(Truncator):
    _checks = 20  # few rows overfit within a few hundred updates

    def __init__(self, material: Material, line: Line, latents: int, settings: FitSettings) -> None:
        rng = np.random.default_rng(settings.seed)
        super().__init__(material.parts, material.outputs, latents, settings.seed, rng)
        self._material, self._line, self._linear = material, line, settings.encoder == "linear"
        self._scores = truncation.Scores(self._device_rows, material.variances)
        self._distortion = material.distortion
        can_fold = material.distortion.prior is None and not self._linear
        self._fold_test = FoldTest(material, line, rng) if can_fold else None

    def _start(self, job: Job, rng: np.random.Generator) -> tuple[Network, truncation.LossOptions]:
        assert job.regularisation
        material, prior = self._material, self._distortion.prior
        options = truncation.LossOptions.at_targets(
            job.ranks, self._scores, material.variance, job.regularisation
        )
        if job.weights:
            network = carried_on(job)
            return network if prior is None else network._replace(
                categorical=Categorical()
            ), options
        return self._fresh(job, np.asarray(options.input_scale), rng).predicting(prior), options

    def _fresh(self, job: Job, scale: FloatArray, rng: np.random.Generator) -> Network:
        """At random, or as the linear model through its linear paths."""
        material, shape, latents = self._material, job.shape, job.shape.latents
        front = shape._replace(depth=0) if self._linear else shape
        encoder = starts.random_half(material.inputs, front, 2 * latents, False, rng)
        decoder = starts.random_half(latents, shape, material.outputs, job.start == LINEAR, rng)
        encoder[-1][:, latents:] = 0
        encoder[-1][-1, latents:] = np.log(starts.WIDEST_START)
        skip = [np.zeros((material.inputs, 2 * latents)), np.zeros((latents, material.outputs))]
        if job.start == LINEAR:
            _, weights, patterns = modes(self._line, material.variances)
            count = min(latents, material.free_outputs)
            encoder[-1][:, :count] = 0
            skip[0][:, :count] = scale[:, None] * weights[:, :count]
            skip[1][:count] = patterns[:count]
        return starts.on_device(encoder, decoder, skip)

    def _finish(
        self, model: variables.Model, job: Job, rng: np.random.Generator
    ) -> tuple[variables.Model, dict[str, FloatArray]]:
        if job.rank is not None:
            model = variables.telling_first(model, self._frame_rows)
        model = variables.signed(model, self._frame_rows)
        rows, weights = self._monitor
        rates = np.cumsum(weights @ model.autoencoder.rates(rows))[np.array(job.ranks) - 1]
        test, free = self._fold_test, self._material.free_outputs
        teacher = variables.Model.of(job.teacher) if job.teacher else model
        folds = [
            test(model, rank, teacher) if test and rank < free else (0, 0) for rank in job.ranks
        ]
        own = zip(("rate", "torn", "kept_gain"), (rates, *np.transpose(folds)), strict=True)
        measurements = {name: by_rank(job.ranks, values) for name, values in own}
        return model, measurements | measured_model(self._material, model, job.ranks)
