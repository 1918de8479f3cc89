"""Train one job of a fit. Only worker processes import this, and with it JAX."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property

import numpy as np

from dimscan.data.rows import Parts
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.network import Network
from dimscan.families.network.engine.sampling import DeviceRows
from dimscan.families.network.engine.training import Training, TrainingTask
from dimscan.families.network.jobs import UNROLLED, Job
from dimscan.families.network.schedules import Schedule
from dimscan.families.network.worker import Finish, Trainer, generator_for
from dimscan.models import variables
from dimscan.models.autoencoder import Autoencoder
from dimscan.models.distortion import SQUARED_ERROR
from dimscan.stats.isomap import unrolled
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import FloatArray

_MONITOR_ROWS, _FRAME_ROWS = 8192, 16_384
_LANDMARKS, _GUIDED_STEPS = 1500, 400  # Isomap's time grows as the cube of the landmarks
_SHORT_RATE, _SHORT_STEPS = 1e-2, 6000  # a longer schedule does better at a lower rate


class Truncator(Trainer[Job]):
    _checks = 10
    _distortion = SQUARED_ERROR

    def __init__(
        self, parts: Parts, outputs: int, latents: int, seed: int, rng: np.random.Generator
    ) -> None:
        self._outputs, self._latents, self._seed = outputs, latents, seed
        self._device_rows = DeviceRows.of(parts.train)
        self._monitor = parts.validation.sample(_MONITOR_ROWS, rng)
        self._frame_rows = parts.train.sample(_FRAME_ROWS, rng)
        self._landmarks = rng.permutation(parts.train.sample(_LANDMARKS, rng).values)

    def start(self, job: Job) -> tuple[TrainingTask, Finish]:
        rng = generator_for(self._seed, job.name)
        network, options = self._start(job, rng)
        rate = _SHORT_RATE * min(1.0, (_SHORT_STEPS / job.steps) ** 0.3)
        schedule = Schedule(
            "soap", rate, job.steps, math.ceil(job.steps / self._checks), None, job.steps
        )
        scale = np.asarray(options.input_scale)

        def in_numpy(network: Network) -> Autoencoder:
            twin = Autoencoder.of(network.named())
            return replace(twin, input_scale=scale, distortion=self._distortion)

        training_task = truncation.training_task(
            network,
            self._device_rows,
            options,
            self._warm_start(job),
            schedule,
            int(rng.integers(2**32)),
            lambda network: self._score(in_numpy(network), job.ranks),
        )
        return training_task, lambda trained: self._stored(
            job, trained, in_numpy(trained.network), rng
        )

    def _stored(
        self, job: Job, trained: Training, twin: Autoencoder, rng: np.random.Generator
    ) -> StoredModel:
        facts = trained.facts() | {
            "rank": job.rank or 0,
            "start": job.start,
            "inputs": trained.network.inputs,
            **job.shape._asdict(),
            **(job.regularisation._asdict() if job.regularisation else {}),
        }
        if trained.outcome == "diverged":
            return StoredModel(facts, {}, {})
        frame = variables.standardised if job.rank is None else variables.principal
        model = variables.plain(twin, np.arange(job.ranks[-1]))
        model, measurements = self._finish(frame(model, self._frame_rows), job, rng)
        return StoredModel(facts, measurements, model.named())

    @abstractmethod
    def _start(self, job: Job, rng: np.random.Generator) -> tuple[Network, truncation.LossOptions]:
        """What to train, and toward what."""

    @abstractmethod
    def _finish(
        self, model: variables.Model, job: Job, rng: np.random.Generator
    ) -> tuple[variables.Model, dict[str, FloatArray]]:
        """The model as it is stored, and its measurements."""

    def _warm_start(self, job: Job) -> truncation.WarmStart:
        if job.start != UNROLLED:
            no_codes = np.zeros((len(self._landmarks), job.shape.latents), np.float32)
            return truncation.WarmStart(self._landmarks, no_codes, 0)
        return truncation.WarmStart(self._landmarks, self._map, min(_GUIDED_STEPS, job.steps // 5))

    @cached_property
    def _map(self) -> FloatArray:
        return unrolled(self._landmarks[:, -self._outputs :], self._latents).astype(np.float32)

    def _score(self, autoencoder: Autoencoder, ranks: range) -> float:
        """The geometric mean of the validation errors, at up to four of the ranks."""
        rows, weights = self._monitor
        latents, order = autoencoder.encode(rows), np.arange(autoencoder.latents)
        errors = [
            weights @ autoencoder.errors(rows, autoencoder.decode(latents * (order < rank)))
            for rank in ranks[:: -math.ceil(len(ranks) / 4)]
        ]
        return float(np.prod(errors) ** (1 / len(errors)))


def carried_on(job: Job) -> Network:
    parent = Autoencoder.of(job.weights)
    return starts.on_device(parent.encoder, parent.decoder, parent.skip)
