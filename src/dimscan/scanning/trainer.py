"""Train and measure one point of a scan. Only worker processes import this, and with it JAX."""

from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.evaluation import Measurements, errors_of
from dimscan.core.method import to_stored
from dimscan.core.problem import Problem
from dimscan.methods.network.engine.loop import DeviceRows
from dimscan.methods.network.engine.measure import Encoded
from dimscan.methods.network.engine.network import Network, initialise
from dimscan.methods.network.engine.training import (
    Finish,
    Trainer,
    Training,
    TrainingTask,
    generator_for,
    vae_task,
)
from dimscan.methods.network.engine.truncation import input_scale
from dimscan.methods.network.jobs import METHOD
from dimscan.methods.network.schedules import schedule_for
from dimscan.methods.variables import signed
from dimscan.models.base import Model
from dimscan.models.networks import Autoencoder, NetworkVariables
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.numerics.curves import couplings, resized
from dimscan.numerics.pca import residual_spectrum
from dimscan.numerics.rows import Parts, Rows
from dimscan.scanning.job import SAMPLED, GridJob
from dimscan.settings import ScanSettings

_MONITOR_ROWS = {"paper": 32_768, "fast": 8_192}  # so that checks take at most a twentieth
_GAIN_ROWS = 32_768
_COUPLING_ROWS, _COUPLING_RANKS = 8_192, 32  # the number of prunings grows as the square of ranks
_SAMPLED_COUPLING_ROWS = 2_048  # or the couplings would cost as much as all else
_Facts = dict[str, Any]


class ScanTrainer(Trainer[GridJob]):
    """It measures curves and posteriors on any `samples`, or else on every held-out row."""

    _rebuilds = True

    def __init__(
        self,
        parts: Parts,
        settings: ScanSettings,
        variance: float,
        samples: tuple[Rows, Rows] | None = None,
    ) -> None:
        self._parts, self._settings, self._variance = parts, settings, variance
        self._held_out, self._sampled = samples or parts[1:], samples is not None
        self._device_rows = DeviceRows.of(parts.train)
        rng = np.random.default_rng(settings.seed)
        self._monitor = parts.validation.sample(_MONITOR_ROWS[settings.protocol], rng)
        self._gain_rows = parts.train.sample(_GAIN_ROWS, rng)
        limit = _SAMPLED_COUPLING_ROWS if samples else _COUPLING_ROWS
        self._coupling_rows = parts.test.sample(limit, rng)

    def start(self, job: GridJob) -> tuple[TrainingTask, Finish]:
        point = job.point
        settings, beta = self._settings, point.temperature * self._variance
        rng = generator_for(settings.seed, point.name)
        network = self._fresh(point.depth, rng)
        schedule = schedule_for(settings.protocol, *point, settings.steps)
        seed = int(rng.integers(2**32))
        training_task = vae_task(network, self._device_rows, self._monitor, beta, schedule, seed)
        return training_task, lambda trained: self._finish(trained, beta)

    def _finish(self, trained: Training, beta: float) -> StoredModel:
        """Its measurements are listed by rank, and its errors are over V."""
        facts = trained.facts() | {"family": METHOD}
        if trained.outcome == "diverged":
            return StoredModel(facts, {}, {})
        network = trained.network
        facts |= {SAMPLED: True} if self._sampled else {}
        validation, test = (Encoded(network, rows) for rows in self._held_out)
        moments = validation.moments()
        order, active = moments.order(self._settings.ranking), int(moments.active_count())
        model = NetworkVariables.plain(Autoencoder.of(network.named()), order)
        model = signed(model, self._gain_rows)
        errors = {
            "objective": test.objective(beta),
            "validation_objective": validation.objective(beta),
            "coupling": self._couplings(network, order, active),
        }
        if self._rebuilds:
            first_k = np.tri(network.latents + 1, network.latents, k=-1, dtype=bool)
            kept = _by_latent(first_k, model.kept)
            errors["distortion"] = test.ranked_errors(kept, active, self._sampled)
            errors["validation_distortion"] = validation.ranked_errors(kept, active, self._sampled)
            errors["local_gain"] = self._local_gains(network)
        measurements = {
            "latent": order.astype(np.float64),
            **{name: values[order] for name, values in test.moments()._asdict().items()},
            **{name: np.asarray(value) / self._variance for name, value in errors.items()},
        }
        return self._stored(model, facts, measurements)

    def _stored(self, model: NetworkVariables, facts: _Facts, found: Measurements) -> StoredModel:
        return StoredModel(facts, found, model.to_arrays())

    def _fresh(self, depth: int, rng: np.random.Generator) -> Network:
        features = self._parts.train.values.shape[1]
        return initialise(features, depth, self._settings.width, self._settings.latents, rng)

    def _local_gains(self, network: Network) -> FloatArray:
        """The spectrum of what the whole model leaves."""
        residuals = Encoded(network, self._gain_rows).residuals()
        gains = residual_spectrum(residuals, self._gain_rows.weights)
        return resized(gains, network.latents, fill=0.0)

    def _couplings(self, network: Network, order: IntArray, active: int) -> FloatArray:
        rows, count = Encoded(network, self._coupling_rows), min(active, _COUPLING_RANKS)
        found = couplings(lambda ranks: rows.pruned_errors(_by_latent(ranks, order)), count)
        return np.pad(found, (0, network.latents - count), constant_values=np.nan)


def _by_latent(ranks: BoolArray, order: IntArray) -> BoolArray:
    """Masks over the leading ranks, as masks over the network's own latents."""
    latents = np.zeros((len(ranks), len(order)), bool)
    latents[:, order[: ranks.shape[1]]] = ranks
    return latents


class PredictionScanTrainer(ScanTrainer):
    """Its problem is on the features' principal components."""

    # It has no local gain: most of a residual is noise, which no variable could explain.
    _rebuilds = False

    def __init__(self, problem: Problem, settings: ScanSettings) -> None:
        self._problem, self._scale = problem, input_scale(problem.pca.variances)
        scale = np.pad(self._scale, (0, problem.outputs), constant_values=1)
        parts = Parts(*(Rows(rows.values / scale, rows.weights) for rows in problem.parts))
        super().__init__(parts, settings, problem.variance)

    def _fresh(self, depth: int, rng: np.random.Generator) -> Network:
        problem, settings = self._problem, self._settings
        sizes = problem.inputs, depth, settings.width, settings.latents
        network = initialise(*sizes, rng, problem.outputs, settings.encoder == "linear")
        return network.scored_by(problem.distortion)

    def _stored(self, model: NetworkVariables, facts: _Facts, found: Measurements) -> StoredModel:
        """With its errors at each rank, which are measured as a fit's are."""
        autoencoder = replace(model.autoencoder, input_scale=self._scale)
        whole = Model.of(replace(model, autoencoder=autoencoder))
        errors = errors_of(whole, range(self._settings.latents + 1), self._problem)
        return to_stored(whole, METHOD, self._problem, facts, found | errors)
