"""Training for truncation: each row of a batch is decoded from its first K latents alone.

With K spread over all ranks this is nested dropout (Rippel et al. 2014), and gives an ordered
model. With one K it is a refinement. The two share one compilation.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.arrays import FloatArray
from dimscan.efforts import RELATIVE_PRICE, Shape
from dimscan.engine import loop
from dimscan.engine.network import Network, decode, encode, matmul
from dimscan.engine.objective import rate
from dimscan.engine.training import Trained, follow
from dimscan.recipes import BATCH, Recipe

# A row with more than ten times the usual error counts by its logarithm. A few such rows would
# otherwise steer each update; on WorldClim this lowers the plain squared error on validation.
_OUTLYING = 10.0
_MEMORY = 0.98  # of each rank's running error
_LEAST_ERROR = 1e-8  # of the variance; a rank that fits exactly must not get unbounded weight
_PULL = 5.0  # toward a guide's codes, against a distortion term of about ½
_WIDEST_START = 1e-2  # the largest posterior variance that a network starts with


@dataclass(frozen=True)
class Scores:
    """Training rows as principal-component scores."""

    pool: loop.Pool
    variances: FloatArray  # (inputs,)

    @property
    def input_scale(self) -> FloatArray:
        """Half-way to whitening. Whitened fully, a rare row lies far out along the minor axes."""
        softened = np.sqrt(self.variances + 1e-4 * self.variances.mean())
        return np.asarray(np.sqrt(softened * np.mean(self.variances / softened)), np.float32)


class Aim(NamedTuple):
    """Which ranks a fit serves. Like the knobs, these are traced."""

    ranks: Array  # (BATCH,), each row's K
    head_bias: Array  # 0 counts each rank's relative error alike; 1 would count absolute errors
    input_scale: Array
    least_error: Array

    @classmethod
    def at(cls, ranks: range, head_bias: float, scores: Scores) -> "Aim":
        """An equal share of each batch for each rank."""
        return cls(
            jnp.asarray(np.resize(np.array(ranks, np.int32), BATCH)),
            jnp.float32(head_bias),
            jnp.asarray(scores.input_scale),
            jnp.float32(_LEAST_ERROR * scores.variances.sum()),
        )


class Guide(NamedTuple):
    """For the first `steps` updates, train on these rows and pull their latents to these codes."""

    rows: FloatArray  # (landmarks, inputs)
    codes: FloatArray  # (landmarks, latents)
    steps: int


class Batch(NamedTuple):
    rows: Array
    noise: Array  # (rows, latents)
    wanted: Array  # a guide's codes
    pull: Array  # toward them; 0 once the guide has let go


class _State(NamedTuple):
    network: Network
    optimiser: Any
    usual: Array  # (latents,), the running mean of each rank's error


def initialise(
    scores: Scores, shape: Shape, rank: int, from_pca: bool, rng: np.random.Generator
) -> Network:
    """A network that is PCA through its linear paths, or else a random one without them."""
    inputs, latents = len(scores.variances), shape.latents

    def half(first: int, last: int) -> list[FloatArray]:
        gains = [1.0, *[1.4] * (shape.depth - 1), 0.0 if from_pca else 0.5]
        sizes = pairwise([first, *[shape.width] * shape.depth, last])
        return [
            np.vstack([rng.normal(0, gain / np.sqrt(rows), (rows, columns)), np.zeros(columns)])
            for gain, (rows, columns) in zip(gains, sizes, strict=True)
        ]

    encoder, decoder = half(inputs, 2 * latents), half(latents, inputs)
    least = _LEAST_ERROR * scores.variances.sum()
    variances = scores.variances[:latents] + least
    # Start each posterior where PCA's would settle, or its noise would hide the small errors.
    settled = RELATIVE_PRICE * (scores.variances[rank:].sum() + least) / variances
    encoder[-1][:, latents:] = 0
    encoder[-1][-1, latents:] = np.log(np.minimum(settled, _WIDEST_START))
    skip = [np.zeros((inputs, 2 * latents)), np.zeros((latents, inputs))]
    if from_pca:
        leading = np.diag_indices(latents)
        skip[0][leading] = scores.input_scale[:latents] / np.sqrt(variances)
        skip[1][leading] = np.sqrt(variances)
    return on_device(encoder, decoder, skip)


def on_device(*parts: Sequence[FloatArray]) -> Network:
    return Network(*(tuple(jnp.asarray(np.float32(each)) for each in part) for part in parts))


def train(
    network: Network,
    scores: Scores,
    aim: Aim,
    guide: Guide,
    recipe: Recipe,
    seed: int,
    score: Callable[[Network], float],
    on_check: Callable[[int], None],
) -> Trained:
    """Follow the recipe, and keep the network with the lowest score."""
    knobs = loop.Knobs.of(RELATIVE_PRICE, recipe, seed)
    moments = loop.begin("soap", network, knobs).optimiser
    state: _State = _State(network, moments, jnp.asarray(np.zeros(network.latents, np.float32)))

    def advance(start: int, stop: int) -> Network:
        nonlocal state
        state = _advance(state, scores.pool, knobs, aim, guide, start, stop)
        return state.network

    return follow(recipe, network, advance, score, on_check)


def objective(
    network: Network, batch: Batch, aim: Aim, usual: Array, price: Array
) -> tuple[Array, Array]:
    """The batch's mean of ½·error / usual error + price·KL, and the usual errors, updated.

    Dividing by the usual error makes this ½ log D + price·KL, so the tail counts as the head does.
    """
    rows, noise, wanted, pull = batch
    kept = jnp.arange(network.latents) < aim.ranks[:, None]
    mean, log_variance = encode(network, rows / aim.input_scale)
    codes = kept * (mean + jnp.exp(0.5 * log_variance) * noise)
    errors = jnp.sum((rows - decode(network, codes)) ** 2, axis=1)

    members = jax.nn.one_hot(aim.ranks - 1, network.latents)
    latest = matmul(jax.lax.stop_gradient(errors), members) / jnp.maximum(members.sum(axis=0), 1)
    usual = jnp.where(usual > 0, _MEMORY * usual + (1 - _MEMORY) * latest, latest)
    unit = usual[aim.ranks - 1] + aim.least_error

    distortion = 0.5 * _OUTLYING * jnp.log1p(errors / unit / _OUTLYING)
    costs = price * rate(mean, log_variance) + pull * (mean - wanted) ** 2
    each = distortion + jnp.sum(kept * costs, axis=1)
    return jnp.average(each, weights=unit**aim.head_bias), usual


@jax.jit
def _advance(
    state: _State, pool: loop.Pool, knobs: loop.Knobs, aim: Aim, guide: Guide, start: int, stop: int
) -> _State:
    transformation = loop.optimiser_for("soap", knobs)

    def update(step: Array, state: _State) -> _State:
        rows, noise = loop.draw_batch(pool, knobs.key, step, state.network.latents)
        guided = step < guide.steps
        turn = (step % len(guide.rows) * BATCH + jnp.arange(BATCH)) % len(guide.rows)
        rows = jnp.where(guided, guide.rows[turn], rows)

        batch = Batch(rows, noise, guide.codes[turn], guided * _PULL)
        gradients, usual = jax.grad(objective, has_aux=True)(
            state.network, batch, aim, state.usual, knobs.beta
        )
        changes, moments = transformation.update(gradients, state.optimiser)
        return _State(optax.apply_updates(state.network, changes), moments, usual)

    advanced: _State = jax.lax.fori_loop(start, stop, update, state)
    return advanced
