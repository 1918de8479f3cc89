"""Train one network of a fit. Only worker processes import this, and with it JAX."""

import math
from abc import abstractmethod
from functools import cached_property

import jax
import jax.numpy as jnp
import numpy as np

from dimscan.core.cache import StoredModel
from dimscan.core.evaluation import Measurements, by_rank
from dimscan.core.folding import HOPELESSLY_TORN, torn_share_of
from dimscan.core.method import Evaluator, to_stored
from dimscan.core.problem import Problem
from dimscan.methods import variables
from dimscan.methods.network.engine import loop, truncation
from dimscan.methods.network.engine.network import Network
from dimscan.methods.network.engine.training import (
    Finish,
    Trainer,
    Training,
    TrainingTask,
    generator_for,
)
from dimscan.methods.network.engine.truncation import LossOptions, WarmStart, input_scale
from dimscan.methods.network.jobs import LINEAR, METHOD, RELATIVE_BETA, UNROLLED, NetworkJob, turned
from dimscan.methods.network.schedules import Schedule
from dimscan.models.base import Model, ResidualPCA
from dimscan.models.kernel import LinearVariables
from dimscan.models.networks import Autoencoder, NetworkVariables
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.numerics.neighbours import nearest, unrolled
from dimscan.numerics.rows import Rows, weighted
from dimscan.numerics.vae import total_rate

_MONITOR_ROWS, _BASIS_ROWS, _CHECKED_ROWS = 8192, 16_384, 2048
_LANDMARKS, _WARM_START_STEPS = 1500, 400  # Isomap's time grows as the cube of the landmarks
# Rows in each batch; how far their codes, of variance 1, are moved; and one in how many is kept.
_GUIDE_ROWS, _STRAY, _CANDIDATES = 12, 0.5, 4
_SHORT_RATE, _SHORT_STEPS = 1e-2, 6000  # a longer schedule does better at a lower rate


class NetworkTrainer(Trainer[NetworkJob]):
    _checks: int  # of the validation error, in one schedule

    def __init__(self, problem: Problem, latents: int) -> None:
        self._problem, self._latents = problem, latents
        (train, validation, _), rng = problem.parts, np.random.default_rng(problem.seed)
        self._device_rows = loop.DeviceRows.of(self._as_trained(train))
        self._monitor = validation.sample(_MONITOR_ROWS, rng)
        self._basis_rows = self._as_read(train.sample(_BASIS_ROWS, rng))  # they set the variables
        self._landmarks = rng.permutation(self._as_trained(train.sample(_LANDMARKS, rng)).values)
        self._evaluator = Evaluator(problem, rng)

    def _as_trained(self, rows: Rows) -> Rows:
        """With what given columns leave, then those, and last what the network should give."""
        problem, values = self._problem, rows.values
        if not problem.given.columns:
            return rows
        wanted = problem.wanted if problem.distortion.outputs_are_means else problem.observed
        parts = problem.left(values), problem.given_in(values), wanted(values)
        return Rows(np.hstack(parts), rows.weights)

    def _as_read(self, rows: Rows) -> Rows:
        """The same, but a reconstruction's end with the given columns."""
        values = self._as_trained(rows).values
        return Rows(values if self._problem.predicts else self._problem.read(values), rows.weights)

    def start(self, job: NetworkJob) -> tuple[TrainingTask, Finish]:
        rng, options = generator_for(self._problem.seed, job.name), self._options(job)
        scale = np.asarray(options.input_scale)
        if job.weights:
            parent = Autoencoder.of(turned(job.weights, np.diag(scale)))
            network = Network.of(parent.encoder, parent.decoder, parent.skip)
            network = network._replace(distortion=self._problem.distortion)
        else:
            network = self._fresh(job, scale, rng).reading(self._problem.given.columns, rng)
            network = network.scored_by(self._problem.distortion)
        rate = _SHORT_RATE * min(1.0, (_SHORT_STEPS / job.steps) ** 0.3)
        check_every = math.ceil(job.steps / self._checks)
        schedule = Schedule("soap", rate, job.steps, check_every, None, job.steps)
        seed, more = int(rng.integers(2**32)), jax.device_put((options, self._warm_start(job)))
        hyperparameters = loop.Hyperparameters.of(RELATIVE_BETA, schedule, seed, more)
        usual_errors = np.zeros(network.latents, np.float32)

        def plain(network: Network) -> NetworkVariables:
            autoencoder = Autoencoder.of(network.named() | {"input_scale": scale})
            return NetworkVariables.plain(autoencoder, np.arange(job.ranks[-1]))

        task = TrainingTask(
            loop.Rule("soap", truncation.slopes),
            loop.begin("soap", network, hyperparameters, usual_errors),
            self._device_rows,
            hyperparameters,
            schedule,
            score=lambda network: self._score(plain(network).autoencoder, job.ranks),
            is_folded=lambda network: self._is_folded(plain(network)),
        )
        return task, lambda trained: self._stored(job, trained, plain(trained.network), rng)

    def _stored(
        self, job: NetworkJob, trained: Training, plain: NetworkVariables, rng: np.random.Generator
    ) -> StoredModel:
        facts = trained.facts() | {
            "rank": job.rank or 0,
            "start": job.start,
            **job.shape._asdict(),
            **(job.regularisation._asdict() if job.regularisation else {}),
        }
        if trained.outcome == "diverged":
            return to_stored(None, METHOD, self._problem, facts, {})
        model, measurements = self._finish(plain, job, rng)
        return to_stored(model, METHOD, self._problem, facts, measurements)

    @abstractmethod
    def _options(self, job: NetworkJob) -> LossOptions: ...

    @abstractmethod
    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        """What to start from, given what the inputs are divided by."""

    @abstractmethod
    def _finish(
        self, model: NetworkVariables, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        """From its plain latents: the model as it is stored, and its measurements."""

    def _is_folded(self, plain: NetworkVariables) -> bool:
        """Whether it is so far past the limit that its training may as well stop."""
        return False

    def _warm_start(self, job: NetworkJob) -> WarmStart:
        if job.start != UNROLLED:
            no_codes = np.zeros((len(self._landmarks), job.shape.latents), np.float32)
            if job.guide:
                return WarmStart(self._guide_rows(job.guide), no_codes, 0, _GUIDE_ROWS)
            return WarmStart(self._landmarks, no_codes, 0)
        steps = min(_WARM_START_STEPS, job.steps // 5)
        return WarmStart(self._landmarks, self._map, steps)

    def _guide_rows(self, guide: LinearVariables) -> FloatArray:
        """Rows on its surface, a little beyond the training rows.

        A network that never sees any folds its surface away from where the next rows may lie.
        """
        rng, count = np.random.default_rng(self._problem.seed), len(self._landmarks)
        width, rank = self._problem.inputs, len(guide.decoder.metric)
        rows, _ = self._basis_rows.sample(_CANDIDATES * count, rng)
        codes = rows[:, :width][:, : len(guide.weights)] @ guide.weights[:width, :rank]
        moved = np.resize(codes, (_CANDIDATES * count, rank))
        moved += rng.normal(0, _STRAY, moved.shape)
        farthest = np.argsort(squares(moved - codes[nearest(moved, codes)]))[-count:]
        given = rows[(farthest := rng.permutation(farthest)) % len(rows), width:]
        found = guide.decoder.decode(np.hstack([moved[farthest], given]))[:, :width]
        found = np.pad(found, ((0, 0), (0, width - found.shape[1])))
        return self._as_trained(weighted(np.hstack([found, given], dtype=np.float32))).values

    @cached_property
    def _map(self) -> FloatArray:
        wanted = self._landmarks[:, -self._problem.outputs :]
        return unrolled(wanted, self._latents).astype(np.float32)

    def _score(self, autoencoder: Autoencoder, ranks: range) -> float:
        """The geometric mean of the validation errors, at up to four of the ranks."""
        (rows, weights), problem = self._as_trained(self._monitor), self._problem
        latents, order = autoencoder.encode(rows), np.arange(autoencoder.latents)
        wanted, given = rows[:, -problem.outputs :], problem.given_in(rows)
        errors = [
            weights @ problem.distortion.by_row(wanted, autoencoder.decode(codes))
            for rank in ranks[:: -math.ceil(len(ranks) / 4)]
            for codes in [problem.given.joined(latents * (order < rank), given)]
        ]
        return float(np.prod(errors) ** (1 / len(errors)))


class ReconstructionTrainer(NetworkTrainer):
    _checks = 5

    def _options(self, job: NetworkJob) -> LossOptions:
        variances = self._problem.pca.variances @ self._problem.pca.axes**2  # of each input
        return LossOptions.at(job.ranks, input_scale(variances), variances.sum())

    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        pca, rank = self._problem.pca, job.ranks[-1]
        weights = np.eye(rank) if job.linear is None else job.linear[: len(pca.axes), :rank]
        return truncation.initialise(pca, scale, job.shape, weights, job.start == LINEAR, rng)

    def _is_folded(self, plain: NetworkVariables) -> bool:
        model = self._problem.completed(Model.of(plain))
        torn = torn_share_of(model, plain.rank, self._checked, self._problem.distortion)
        return torn > HOPELESSLY_TORN

    @cached_property
    def _checked(self) -> Rows:
        return self._monitor.sample(_CHECKED_ROWS, np.random.default_rng(0))

    def _finish(
        self, model: NetworkVariables, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        """Under plain squared error it encodes by projection, and its residual's components
        serve the higher ranks."""
        problem, rows, rank = self._problem, self._basis_rows, model.rank
        on = problem.output_axes
        further: FloatArray = np.zeros(0)  # each such component's share of V
        if problem.distortion.is_plain_squared and not self._is_folded(model):
            start = Model.of(variables.standardised(model, rows))
            own = variables.projected(start, rank, rows, self._checked, problem.pca, on)
            whole = Model.of(own, residual := ResidualPCA.fitted(own, rank, rows, on))
            further = residual.scale**2 / problem.variance
        else:
            whole = Model.of(variables.like_components(model, rows, problem.pca, on))
        ranks = range(rank, rank + len(further) + 1)
        found = self._evaluator.evaluate(problem.completed(whole), ranks, rng)

        sample = self._evaluator.test_sample
        rate = (sample.weights @ model.autoencoder.rates(problem.left(sample.values)))[:rank].sum()
        outside = 0.0 if problem.on_features else problem.test_outside / problem.variance
        left = found["distortion"][rank + 1 :] - outside
        rates = rate + np.append(0, total_rate(further, RELATIVE_BETA * left))
        return whole, found | {"rate": by_rank(ranks, rates)}


class PredictionTrainer(NetworkTrainer):
    _checks = 20  # few rows overfit within a few hundred updates

    def __init__(self, problem: Problem, latents: int, linear_encoder: bool) -> None:
        super().__init__(problem, latents)
        self._linear_encoder = linear_encoder

    def _options(self, job: NetworkJob) -> LossOptions:
        assert job.regularisation
        problem, (decay, jitter, whitened) = self._problem, job.regularisation
        scale, rows = input_scale(problem.pca.variances, whitened), len(problem.parts.train.values)
        options = LossOptions.at(job.ranks, scale, problem.variance)
        return options._replace(decay=jnp.float32(decay / rows), jitter=jnp.float32(jitter))

    def _fresh(self, job: NetworkJob, scale: FloatArray, rng: np.random.Generator) -> Network:
        _, weights, patterns = self._problem.linear_modes
        count = min(job.shape.latents, self._problem.free_outputs)
        paths = scale[:, None] * weights[:, :count], patterns[:count]
        return truncation.with_linear_paths(
            job.shape, paths, job.start == LINEAR, rng, linear_encoder=self._linear_encoder
        )

    def _finish(
        self, model: NetworkVariables, job: NetworkJob, rng: np.random.Generator
    ) -> tuple[Model, Measurements]:
        rows = self._basis_rows
        if job.nested:
            model = variables.standardised(model, rows)
        else:
            model = variables.principal(model, rows, self._problem.distortion)
            model = variables.most_predictive_first(model, rows, self._problem.distortion)
        model = variables.signed(model, rows)
        own = NetworkVariables.of(job.teacher) if job.teacher else model
        whole, teacher = (self._problem.completed(Model.of(each)) for each in (model, own))
        found = self._evaluator.evaluate(
            whole, job.ranks, rng, lambda x: teacher.decode(teacher.encode(x, own.rank))
        )
        rates = np.cumsum(self._monitor.weights @ model.autoencoder.rates(self._monitor.values))
        return Model.of(model), found | {"rate": by_rank(job.ranks, rates[np.array(job.ranks) - 1])}
