"""Training for truncation: each row of a batch is decoded from its first K latents alone.

With K spread over all ranks this is nested dropout (Rippel et al. 2014), and gives a nested
model. With one K it serves that rank. The two share one compilation.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dimscan.methods.network.engine import loop
from dimscan.methods.network.engine.loop import DeviceRows, draw_noise
from dimscan.methods.network.engine.network import (
    Network,
    encode,
    matmul,
    rate,
    row_error,
    transposed,
)
from dimscan.methods.network.engine.training import TrainingTask
from dimscan.methods.network.jobs import RELATIVE_BETA, Regularisation, Shape
from dimscan.methods.network.schedules import BATCH, Schedule
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.numerics.pca import Components

# A row with more than ten times the usual error counts by its logarithm. A few such rows would
# otherwise steer each update; on WorldClim this lowers the plain squared error on validation.
_OUTLYING = 10.0
_MEMORY = 0.98  # of each rank's running error
LEAST_ERROR = 1e-8  # of the variance; a rank that fits exactly must not get unbounded weight
_PULL = 5.0  # toward a warm start's codes, against a distortion term of about ½
_SKIP_DECAY = 0.1  # of the layers' own, so that a heavy decay still leaves the linear model

WIDEST_START = 1e-2  # the largest posterior variance that a network starts with


def input_scale(variances: FloatArray, whitened: bool = False) -> FloatArray:
    """Half-way to whitening. Whitened fully, a rare row lies far out along the minor axes."""
    softened = variances + 1e-4 * variances.mean()
    softened = softened if whitened else np.sqrt(softened)
    return np.asarray(np.sqrt(softened * np.mean(variances / softened)), np.float32)


class LossOptions(NamedTuple):
    """Which ranks a fit serves. Like the hyperparameters, these are traced."""

    ranks: Array  # (BATCH,), each row's K
    input_scale: Array
    least_error: Array
    decay: Array | None = None  # these two are for a prediction, as in a `Regularisation`
    jitter: Array | None = None

    @classmethod
    def at(cls, ranks: range, variances: FloatArray) -> "LossOptions":
        """An equal share of each batch for each rank. `variances` are the inputs'."""
        return cls(
            jnp.asarray(np.resize(np.array(ranks, np.int32), BATCH)),
            jnp.asarray(input_scale(variances)),
            jnp.float32(LEAST_ERROR * variances.sum()),
        )

    @classmethod
    def at_targets(
        cls,
        ranks: range,
        variances: FloatArray,
        rows: int,
        total: float,
        regularisation: Regularisation,
    ) -> "LossOptions":
        """The same, for targets whose variance is `total`."""
        return cls.at(ranks, variances)._replace(
            input_scale=jnp.asarray(input_scale(variances, regularisation.whitened)),
            least_error=jnp.float32(LEAST_ERROR * total),
            decay=jnp.float32(regularisation.decay / rows),
            jitter=jnp.float32(regularisation.jitter),
        )


class WarmStart(NamedTuple):
    """For the first `steps` updates, train on these rows and pull their latents to these codes."""

    rows: FloatArray  # (landmarks, inputs)
    codes: FloatArray  # (landmarks, latents)
    steps: int


class Batch(NamedTuple):
    rows: Array  # (columns, BATCH)
    noise: Array  # (latents, BATCH)
    wanted: Array  # a warm start's codes
    pull: Array  # toward them; 0 once the warm start is over


def training_task(
    network: Network,
    device_rows: DeviceRows,
    options: LossOptions,
    warm_start: WarmStart,
    schedule: Schedule,
    seed: int,
    score: Callable[[Network], float],
) -> TrainingTask:
    """A fit that keeps the network with the lowest score."""
    hyperparameters = loop.Hyperparameters.of(
        RELATIVE_BETA, schedule, seed, jax.device_put((options, warm_start))
    )
    state = loop.begin("soap", network, hyperparameters, np.zeros(network.latents, np.float32))
    return TrainingTask(
        loop.Rule("soap", _slopes), state, device_rows, hyperparameters, schedule, score
    )


def objective(
    network: Network, batch: Batch, options: LossOptions, usual: Array, beta: Array
) -> tuple[Array, Array]:
    """The batch's mean of ½·error / usual error + beta·KL, and the usual errors, updated.

    `usual` is the running mean of each rank's error. Dividing by it makes this
    ½ log D + beta·KL, so the tail counts as the head does.
    """
    rows, noise, wanted, pull = batch
    kept = jnp.arange(network.latents)[:, None] < options.ranks
    mean, log_variance = encode(network, rows[: network.inputs] / options.input_scale[:, None])
    codes = kept * (mean + jnp.exp(0.5 * log_variance) * noise)
    errors = row_error(network, rows, codes)

    members = jax.nn.one_hot(options.ranks - 1, network.latents)
    latest = matmul(jax.lax.stop_gradient(errors), members) / jnp.maximum(members.sum(axis=0), 1)
    usual = jnp.where(usual > 0, _MEMORY * usual + (1 - _MEMORY) * latest, latest)
    unit = usual[options.ranks - 1] + options.least_error

    if options.decay is None:
        distortion = 0.5 * _OUTLYING * jnp.log1p(errors / unit / _OUTLYING)
    else:  # discounting large errors would bias a skewed target's mean; nats need no unit
        size = sum(jnp.sum(layer[:-1] ** 2) for layer in (*network.encoder, *network.decoder))
        paths = _SKIP_DECAY * sum(jnp.sum(matrix**2) for matrix in network.skip)
        distortion = 0.5 * (
            errors / (1 if network.distortion.in_nats else unit) + options.decay * (size + paths)
        )
    costs = beta * rate(mean, log_variance) + pull * (mean - wanted) ** 2
    each = distortion + jnp.sum(kept * costs, axis=0)
    return each.mean(), usual


def _slopes(
    state: loop.State, rows: Array, noise: Array, hyperparameters: loop.Hyperparameters, step: Array
) -> tuple[Network, Array]:
    (options, warm_start), network = hyperparameters.more, state.network
    warming = step < warm_start.steps
    turn = (step % len(warm_start.rows) * BATCH + jnp.arange(BATCH)) % len(warm_start.rows)
    rows = jnp.where(warming, transposed(warm_start.rows[turn]), rows)
    if options.jitter is not None:
        shake = draw_noise(hyperparameters.key, -1 - step, (network.inputs, BATCH))
        rows = rows.at[: network.inputs].add(options.jitter * options.input_scale[:, None] * shake)
    batch = Batch(rows, noise, transposed(warm_start.codes[turn]), warming * _PULL)
    gradients, usual = jax.grad(objective, has_aux=True)(
        network, batch, options, state.carried, hyperparameters.beta
    )
    return gradients, usual


def initialise(
    pca: Components,
    input_scale: FloatArray,
    shape: Shape,
    weights: FloatArray,
    linear: bool,
    rng: np.random.Generator,
) -> Network:
    """A network whose linear paths give these variables, or else a random one without them.

    `weights` is (leading components, variables), of variables that are uncorrelated.
    """
    inputs, latents, rank = len(input_scale), shape.latents, weights.shape[1]

    encoder = random_half(inputs, shape, 2 * latents, linear, rng)
    decoder = random_half(latents, shape, inputs, linear, rng)
    least = LEAST_ERROR * pca.variances.sum()
    variances, axes = pca.variances[: len(weights)] + least, pca.axes[: len(weights)]
    weights = weights / np.sqrt(variances @ weights**2 + least**2)
    patterns = weights.T * variances @ axes
    # Start each posterior where PCA's would settle, or its noise would hide the small errors.
    settled = RELATIVE_BETA * (pca.variances[rank:].sum() + least) / (squares(patterns) + least)
    encoder[-1][:, latents:] = 0
    encoder[-1][-1, latents : latents + rank] = np.log(np.minimum(settled, WIDEST_START))
    skip = [np.zeros((inputs, 2 * latents)), np.zeros((latents, inputs))]
    if linear:
        skip[0][:, :rank], skip[1][:rank] = input_scale[:, None] * axes.T @ weights, patterns
    return on_device(encoder, decoder, skip)


def random_half(
    first: int, shape: Shape, last: int, silent: bool, rng: np.random.Generator
) -> list[FloatArray]:
    """The layers of an encoder or a decoder. A `silent` one starts with outputs of 0."""
    gains = [*[1.0, *[1.4] * shape.depth][: shape.depth], 0.0 if silent else 0.5]
    sizes = pairwise([first, *[shape.width] * shape.depth, last])
    return [
        np.vstack([rng.normal(0, gain / np.sqrt(rows), (rows, columns)), np.zeros(columns)])
        for gain, (rows, columns) in zip(gains, sizes, strict=True)
    ]


def on_device(*parts: Sequence[FloatArray]) -> Network:
    encoder, decoder, skip = (tuple(jnp.asarray(np.float32(m)) for m in part) for part in parts)
    return Network(encoder, decoder, skip)
