"""Training for truncation: each row of a batch is decoded from its first K latents alone.

With K spread over all ranks this is nested dropout (Rippel et al. 2014), and gives a nested
model. With one K it serves that rank. The two share one compilation. Each half of such a network
has a linear path around it, by which it can start as a linear model.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dimscan.methods.network.engine import loop
from dimscan.methods.network.engine.loop import draw_noise
from dimscan.methods.network.engine.network import (
    Network,
    encode,
    matmul,
    random_layers,
    rate,
    row_error,
    transposed,
)
from dimscan.methods.network.jobs import RELATIVE_BETA, Shape
from dimscan.methods.network.schedules import BATCH
from dimscan.numerics.arrays import FloatArray, squares
from dimscan.numerics.pca import Components

# A row with more than ten times the usual error counts by its logarithm. A few such rows would
# otherwise steer each update; on WorldClim this lowers the plain squared error on validation.
_OUTLYING = 10.0
_MEMORY = 0.98  # of each rank's running error
_LEAST_ERROR = 1e-8  # of the variance; a rank that fits exactly must not get unbounded weight
_PULL = 5.0  # toward a warm start's codes, against a distortion term of about ½
_SKIP_DECAY = 0.1  # of the layers' own, so that a heavy decay still leaves the linear model
_WIDEST_START = 1e-2  # the largest posterior variance that a network starts with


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
    def at(cls, ranks: range, scale: FloatArray, variance: float) -> "LossOptions":
        """An equal share of each batch for each rank. `variance` is that of all the outputs."""
        of_rows = jnp.asarray(np.resize(np.array(ranks, np.int32), BATCH))
        return cls(of_rows, jnp.asarray(scale), jnp.float32(_LEAST_ERROR * variance))


class WarmStart(NamedTuple):
    """For the first `steps` updates, train on these rows and pull their latents to these codes."""

    rows: FloatArray  # (landmarks, inputs)
    codes: FloatArray  # (landmarks, latents)
    steps: int
    lasting: int = 0  # so many of each later batch are from these rows too, with no pull


class Batch(NamedTuple):
    rows: Array  # (columns, BATCH)
    noise: Array  # (latents, BATCH)
    wanted: Array  # a warm start's codes
    pull: Array  # toward them; 0 once the warm start is over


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
        relative = errors if network.distortion.in_nats else errors / unit
        distortion = 0.5 * (relative + options.decay * (size + paths))
    costs = beta * rate(mean, log_variance) + pull * (mean - wanted) ** 2
    each = distortion + jnp.sum(kept * costs, axis=0)
    return each.mean(), usual


def slopes(
    state: loop.State, rows: Array, noise: Array, hyperparameters: loop.Hyperparameters, step: Array
) -> tuple[Network, Array]:
    """For a `Rule`. The hyperparameters hold the options and the warm start."""
    (options, warm_start), network = hyperparameters.more, state.network
    warming = step < warm_start.steps
    turn = (step % len(warm_start.rows) * BATCH + jnp.arange(BATCH)) % len(warm_start.rows)
    replaced = warming | (jnp.arange(BATCH) < warm_start.lasting)
    rows = jnp.where(replaced, transposed(warm_start.rows[turn]), rows)
    if options.jitter is not None:
        shake = draw_noise(hyperparameters.key, -1 - step, (network.inputs, BATCH))
        rows = rows.at[: network.inputs].add(options.jitter * options.input_scale[:, None] * shake)
    batch = Batch(rows, noise, transposed(warm_start.codes[turn]), warming * _PULL)
    gradient = jax.grad(objective, has_aux=True)
    gradients, usual = gradient(network, batch, options, state.carried, hyperparameters.beta)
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
    rank, least = weights.shape[1], _LEAST_ERROR * pca.variances.sum()
    variances, axes = pca.variances[: len(weights)] + least, pca.axes[: len(weights)]
    weights = np.pad(weights, ((0, 0), (0, shape.latents - rank)))
    weights = weights / np.sqrt(variances @ weights**2 + least**2)
    patterns = weights.T * variances @ axes
    # Start each posterior where PCA's would settle, or its noise would hide the small errors.
    settled = RELATIVE_BETA * (pca.variances[rank:].sum() + least) / (squares(patterns) + least)
    noise = np.where(np.arange(shape.latents) < rank, np.minimum(settled, _WIDEST_START), 1)
    paths = input_scale[:, None] * axes.T @ weights, patterns
    return with_linear_paths(shape, paths, linear, rng, noise)


def with_linear_paths(
    shape: Shape,
    paths: tuple[FloatArray, FloatArray],
    linear: bool,
    rng: np.random.Generator,
    noise: FloatArray | float = _WIDEST_START,
    linear_encoder: bool = False,
) -> Network:
    """A fresh network, whose posteriors have the variances `noise`.

    `paths` are a linear model's matrices, (inputs, K) and (K, outputs). If `linear`, the network
    starts as that model; otherwise it takes only their sizes.
    """
    (inputs, count), outputs, latents = paths[0].shape, paths[1].shape[1], shape.latents

    def half(first: int, depth: int, last: int, last_gain: float) -> list[FloatArray]:
        gains = [1.4 if layer else 1.0 for layer in range(depth)]
        return random_layers([first, *[shape.width] * depth, last], [*gains, last_gain], rng)

    encoder = half(inputs, 0 if linear_encoder else shape.depth, 2 * latents, 0.5)
    decoder = half(latents, shape.depth, outputs, 0.0 if linear else 0.5)
    encoder[-1][:, latents:] = 0
    encoder[-1][-1, latents:] = np.log(noise)
    skip = [np.zeros((inputs, 2 * latents)), np.zeros((latents, outputs))]
    if linear:
        encoder[-1][:, :count] = 0
        skip[0][:, :count], skip[1][:count] = paths
    return Network.of(encoder, decoder, skip)
