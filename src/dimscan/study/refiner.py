"""Train one job of a fit. Only worker processes import this, and with it JAX."""

import math
import time
import zlib
from collections.abc import Callable
from functools import cached_property

import numpy as np

from dimscan.arrays import FloatArray
from dimscan.engine import truncation
from dimscan.engine.loop import Pool
from dimscan.engine.network import Network
from dimscan.models import variables
from dimscan.models.autoencoder import Autoencoder
from dimscan.recipes import Recipe
from dimscan.spectrum.unrolling import unrolled
from dimscan.store.fits import PCA, Fit
from dimscan.study.assessment import Assessor
from dimscan.study.jobs import UNROLLED, Job
from dimscan.study.projection import Projection

_MONITOR_ROWS, _FRAME_ROWS = 8192, 16_384
_LANDMARKS, _GUIDED_STEPS = 1500, 400  # Isomap's time grows as the cube of the landmarks
_CHECKS = 10
_SHORT_RATE, _SHORT_STEPS = 1e-2, 6000  # a longer schedule does better at a lower rate
# Unless it starts from PCA, an ordered model is best at the first ranks, and leans toward them.
_HEAD_BIAS = 0.15


class Refiner:
    """Holds one data set on the device, for any number of jobs."""

    def __init__(self, projection: Projection, seed: int) -> None:
        self._projection, self._seed = projection, seed
        train, validation, _ = projection.parts
        variances = np.einsum("i,ij,ij->j", train.weights, train.values, train.values)
        self._scores = truncation.Scores(Pool.of(train), variances)
        rng = np.random.default_rng(seed)
        self._monitor = validation.sample(_MONITOR_ROWS, rng)
        self._frame_rows = train.sample(_FRAME_ROWS, rng)
        self._landmarks = rng.permutation(train.sample(_LANDMARKS, rng).values)
        self._assessor = Assessor(projection, rng)

    def fit(self, job: Job, on_check: Callable[[int], None]) -> Fit:
        rng = np.random.default_rng([self._seed, zlib.crc32(job.name.encode())])
        if not job.weights:
            network = truncation.initialise(
                self._scores, job.shape, job.ranks[-1], job.start == PCA, rng
            )
        else:
            parent = Autoencoder.of(job.weights)
            network = truncation.on_device(parent.encoder, parent.decoder, parent.skip)
        rate = _SHORT_RATE * min(1.0, (_SHORT_STEPS / job.steps) ** 0.3)
        recipe = Recipe("soap", rate, job.steps, math.ceil(job.steps / _CHECKS), None, job.steps)
        started = time.perf_counter()
        trained = truncation.train(
            network,
            self._scores,
            truncation.Aim.at(job.ranks, 0.0 if job.start == PCA else _HEAD_BIAS, self._scores),
            self._guide(job),
            recipe,
            int(rng.integers(2**32)),
            lambda network: self._score(network, job.ranks),
            on_check,
        )
        facts = trained.facts(time.perf_counter() - started) | {
            "rank": job.rank or 0,
            "start": job.start,
            "inputs": len(self._scores.variances),
            **job.shape._asdict(),
        }
        if trained.outcome == "diverged":
            return Fit(facts, {}, {})
        model = self._model(trained.network, job)
        return Fit(facts, self._assessor.assess(model, job.ranks, rng), model.named())

    def _guide(self, job: Job) -> truncation.Guide:
        if job.start != UNROLLED:
            no_codes = np.zeros((len(self._landmarks), job.shape.latents), np.float32)
            return truncation.Guide(self._landmarks, no_codes, 0)
        return truncation.Guide(self._landmarks, self._map, min(_GUIDED_STEPS, job.steps // 5))

    @cached_property
    def _map(self) -> FloatArray:
        return unrolled(self._landmarks, self._projection.latents).astype(np.float32)

    def _autoencoder(self, network: Network) -> Autoencoder:
        return Autoencoder.of(network.named() | {"input_scale": self._scores.input_scale})

    def _score(self, network: Network, ranks: range) -> float:
        """The geometric mean of the validation errors, at up to four of the ranks."""
        autoencoder = self._autoencoder(network)
        rows, weights = self._monitor
        latents, order = autoencoder.encode(rows), np.arange(network.latents)
        errors = [
            weights @ variables.squares(rows - autoencoder.decode(latents * (order < rank)))
            for rank in ranks[:: -math.ceil(len(ranks) / 4)]
        ]
        return float(np.prod(errors) ** (1 / len(errors)))

    def _model(self, network: Network, job: Job) -> variables.Model:
        rows = self._frame_rows
        model = variables.plain(self._autoencoder(network), np.arange(job.ranks[-1]))
        frame = variables.standardised if job.rank is None else variables.principal
        model = variables.extended(frame(model, rows), rows)
        return variables.signed(model, rows, self._projection.axes)
