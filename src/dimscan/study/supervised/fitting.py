"""A scan's points when the variables are to predict. Only workers import this."""

from dataclasses import replace

import numpy as np

from dimscan.data.rows import Parts, Rows
from dimscan.families.network.engine.network import Network, initialise
from dimscan.families.network.engine.truncation import input_scale
from dimscan.models.variables import Model
from dimscan.settings import ScanSettings
from dimscan.store.stored_model import StoredModel
from dimscan.study.scan import trainer as fitting
from dimscan.study.supervised.assessment import measured_model
from dimscan.study.supervised.material import Material


class ScanTrainer(fitting.ScanTrainer):
    def __init__(self, material: Material, settings: ScanSettings) -> None:
        self._material, self._scale = material, input_scale(material.variances)
        scale = np.pad(self._scale, (0, material.outputs), constant_values=1)
        parts = Parts(*(Rows(rows.values / scale, rows.weights) for rows in material.parts))
        super().__init__(parts, settings, material.variance)

    def _fresh(self, depth: int, rng: np.random.Generator) -> Network:
        material, settings = self._material, self._settings
        sizes = material.inputs, depth, settings.width, settings.latents
        network = initialise(*sizes, rng, material.outputs, settings.encoder == "linear")
        return network.predicting(material.distortion.prior)

    def _pruned(
        self,
        network: Network,
        held_out: fitting.EncodedParts,
        active: int,
        model: Model,
        fit: StoredModel,
    ) -> StoredModel:
        """There is no local gain: most of a residual is noise, which no variable could explain."""
        material = self._material
        whole = replace(model.autoencoder, input_scale=self._scale, distortion=material.distortion)
        model = replace(model, autoencoder=whole)
        errors = measured_model(material, model, range(network.latents + 1))
        facts = fit.facts | {"inputs": material.inputs}
        return StoredModel(facts, fit.measurements | errors, model.named())
