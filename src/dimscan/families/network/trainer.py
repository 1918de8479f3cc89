"""Train one network of a fit. Only worker processes import this, and with it JAX."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from dimscan.evaluation.evaluate import Evaluator, Measurements
from dimscan.evaluation.problem import Problem
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.engine.sampling import DeviceRows
from dimscan.families.network.engine.training import Training, TrainingTask
from dimscan.families.network.jobs import FAMILY, UNROLLED, NetworkJob
from dimscan.families.network.schedules import Schedule
from dimscan.families.network.worker import Finish, Trainer, generator_for
from dimscan.families.storing import to_stored
from dimscan.models.autoencoder import Autoencoder
from dimscan.models.base import Model
from dimscan.models.network import NetworkModel
from dimscan.stats.isomap import unrolled
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import FloatArray

_MONITOR_ROWS, _BASIS_ROWS = 8192, 16_384
_LANDMARKS, _WARM_START_STEPS = 1500, 400  # Isomap's time grows as the cube of the landmarks
_SHORT_RATE, _SHORT_STEPS = 1e-2, 6000  # a longer schedule does better at a lower rate


class NetworkTrainer(Trainer[NetworkJob]):
    _checks: int

    def __init__(self, problem: Problem, latents: int) -> None:
        self._problem, self._latents = problem, latents
        (train, validation, _), rng = problem.parts, np.random.default_rng(problem.seed)
        self._device_rows = DeviceRows.of(train)
        self._monitor = validation.sample(_MONITOR_ROWS, rng)
        self._basis_rows = train.sample(_BASIS_ROWS, rng)  # on which the variables are set
        self._landmarks = rng.permutation(train.sample(_LANDMARKS, rng).values)
        self._evaluator = Evaluator(problem, rng)

    def start(self, job: NetworkJob) -> tuple[TrainingTask, Finish]:
        rng, options = generator_for(self._problem.seed, job.name), self._options(job)
        scale = np.asarray(options.input_scale)
        if job.weights:
            parent = Autoencoder.of(job.weights)
            network = starts.on_device(parent.encoder, parent.decoder, parent.skip)
            network = network._replace(distortion=self._problem.distortion)
        else:
            network = self._fresh(job, scale, rng).scored_by(self._problem.distortion)
        rate = _SHORT_RATE * min(1.0, (_SHORT_STEPS / job.steps) ** 0.3)
        check_every = math.ceil(job.steps / self._checks)

        def in_numpy(network: Network) -> Autoencoder:
            return replace(Autoencoder.of(network.named()), input_scale=scale)

        task = truncation.training_task(
            network,
            self._device_rows,
            options,
            self._warm_start(job),
            Schedule("soap", rate, job.steps, check_every, None, job.steps),
            int(rng.integers(2**32)),
            lambda network: self._score(in_numpy(network), job.ranks),
        )
        task = replace(task, is_folded=lambda network: self._is_folded(in_numpy(network), job))
        return task, lambda trained: self._stored(job, trained, in_numpy(trained.network), rng)

    def _stored(
        self, job: NetworkJob, trained: Training, network: Autoencoder, rng: np.random.Generator
    ) -> StoredModel:
        facts = trained.facts() | {
            "rank": job.rank or 0,
            "start": job.start,
            **job.shape._asdict(),
            **(job.regularisation._asdict() if job.regularisation else {}),
        }
        if trained.outcome == "diverged":
            return to_stored(None, FAMILY, self._problem, facts, {})
        plain = NetworkModel.plain(network, np.arange(job.ranks[-1]))
        model, measurements = self._finish(plain, job, rng)
        return to_stored(model, FAMILY, self._problem, facts, measurements)

    @abstractmethod
    def _options(self, job: NetworkJob) -> truncation.LossOptions: ...

    @abstractmethod
    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        """What to start from, given what the inputs are divided by."""

    @abstractmethod
    def _finish(
        self, model: NetworkModel, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        """From its plain latents: the model as it is stored, and its measurements."""

    def _is_folded(self, autoencoder: Autoencoder, job: NetworkJob) -> bool:
        """Whether it is so far past the limit that its training may as well stop."""
        return False

    def _warm_start(self, job: NetworkJob) -> truncation.WarmStart:
        if job.start != UNROLLED:
            no_codes = np.zeros((len(self._landmarks), job.shape.latents), np.float32)
            return truncation.WarmStart(self._landmarks, no_codes, 0)
        steps = min(_WARM_START_STEPS, job.steps // 5)
        return truncation.WarmStart(self._landmarks, self._map, steps)

    @cached_property
    def _map(self) -> FloatArray:
        return unrolled(self._problem.observed(self._landmarks), self._latents).astype(np.float32)

    def _score(self, autoencoder: Autoencoder, ranks: range) -> float:
        """The geometric mean of the validation errors, at up to four of the ranks."""
        (rows, weights), distortion = self._monitor, self._problem.distortion
        latents, order = autoencoder.encode(rows), np.arange(autoencoder.latents)
        observed = self._problem.observed(rows)
        errors = [
            weights @ distortion.by_row(observed, autoencoder.decode(latents * (order < rank)))
            for rank in ranks[:: -math.ceil(len(ranks) / 4)]
        ]
        return float(np.prod(errors) ** (1 / len(errors)))
