"""Weighted means over rows for a trained network: its objective, posterior and pruned errors."""

from functools import lru_cache, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dimscan.methods.network.engine.loop import draw_noise, key_of
from dimscan.methods.network.engine.network import (
    Network,
    decode,
    encode,
    rate,
    row_error,
    sampled_objective,
    transposed,
)
from dimscan.numerics.arrays import BoolArray, FloatArray, slices
from dimscan.numerics.rows import Rows
from dimscan.numerics.vae import Moments

# Rows go through in blocks of one shape, so each function compiles once for every split, and the
# blocks are added up in float64. On a CPU, a block's activations stay in the core's cache.
_BLOCK, _GPU_BLOCK = 512, 16_384
_FEW_ROWS, _SETTLED = 16_384, 1e-3

_decode = jax.jit(decode)


class _Block(NamedTuple):
    start: int  # its first row's number
    values: FloatArray  # (rows, features)
    weights: FloatArray  # 0 for the rows that fill up the last block
    mean: Array  # (latents, rows), like the next
    log_variance: Array


class Encoded:
    """Rows with their posterior, which all of these measurements share."""

    def __init__(self, network: Network, rows: Rows) -> None:
        self._network, self._rows, self._blocks = network, rows, []
        size = _BLOCK if jax.default_backend() == "cpu" else _GPU_BLOCK
        for at in slices(len(rows.values), size):
            values, weights = rows.values[at], rows.weights[at].astype(np.float32)
            if short := size - len(values):
                values, weights = np.pad(values, ((0, short), (0, 0))), np.pad(weights, (0, short))
            self._blocks.append(_Block(at.start, values, weights, *_encode(network, values)))

    def objective(self, beta: float) -> float:
        """The mean of L. The noise is the same at every call, so that small gains show."""
        of = partial(_objective, self._network, np.float32(beta))
        parts = [of(_noise(block.start, *block.mean.shape), block) for block in self._blocks]
        return float(_total(parts))

    def moments(self) -> Moments:
        """Each latent's posterior statistics, in the network's own order."""
        return Moments(*_total([_moments(block) for block in self._blocks]))

    def residuals(self) -> FloatArray:
        """x − x̂ at posterior means, (rows, features)."""
        rebuilt = [_decode(self._network, block.mean) for block in self._blocks]
        return np.asarray(self._rows.values - np.hstack(rebuilt).T[: len(self._rows.values)])

    def pruned_errors(self, kept: BoolArray) -> FloatArray:
        """The mean ‖x − x̂‖² at posterior means, for each row of `kept` (sets, latents).

        Coordinates outside a set are pruned to 0, the prior's mean.
        """
        network, errors = self._network, []
        size = network.latents + 1  # one shape, so one compilation; the padding is never decoded
        for sets in np.split(kept, range(size, len(kept), size)):
            masks = jnp.asarray(np.pad(sets, ((0, size - len(sets)), (0, 0))).astype(np.float32))
            parts = [_pruned(network, masks, len(sets), block) for block in self._blocks]
            errors.append(_total(parts)[: len(sets)])
        return np.concatenate(errors)

    def ranked_errors(self, kept: BoolArray, active: int, sampled: bool = False) -> FloatArray:
        """The same for growing sets, from none of the latents to all of them.

        Most latents have collapsed, and change next to nothing. So on many rows, or a sample of
        many, the rest is interpolated once the `active` ones are in and the error is within 0.1% of
        the whole model's.
        """
        if len(self._rows.values) <= _FEW_ROWS and not sampled:
            return self.pruned_errors(kept)
        *errors, whole = self.pruned_errors(kept[np.r_[: min(active + 1, len(kept) - 1), -1]])
        while len(errors) < len(kept) - 1 and abs(errors[-1] - whole) > _SETTLED * whole:
            errors.extend(self.pruned_errors(kept[[len(errors)]]))
        rest = np.linspace(errors[-1], whole, len(kept) - len(errors) + 1)
        return np.concatenate([errors, rest[1:]])


def mean_objective(network: Network, rows: Rows, beta: float) -> float:
    return Encoded(network, rows).objective(beta)


def _total(parts: list[Array]) -> FloatArray:
    return np.asarray(np.sum(jax.device_get(parts), axis=0, dtype=np.float64))


@jax.jit
def _encode(network: Network, values: Array) -> tuple[Array, Array]:
    return encode(network, transposed(values))


@lru_cache(maxsize=64)  # the blocks that every check of a training goes through
@partial(jax.jit, static_argnums=(1, 2))
def _noise(start: int, latents: int, rows: int) -> Array:
    """A row's noise depends on its number, and not on the size of the blocks."""
    piece = partial(draw_noise, key_of(0), shape=(latents, _BLOCK))
    return jax.vmap(piece, out_axes=1)(start + jnp.arange(0, rows, _BLOCK)).reshape(latents, -1)


@jax.jit
def _objective(network: Network, beta: Array, noise: Array, block: _Block) -> Array:
    batch = transposed(jnp.asarray(block.values))
    each = sampled_objective(network, batch, block.mean, block.log_variance, noise, beta)
    return jnp.sum(block.weights * each)


@jax.jit
def _moments(block: _Block) -> Array:
    mean, log_variance = block.mean, block.log_variance
    each = jnp.stack([mean**2, jnp.exp(log_variance), log_variance, rate(mean, log_variance)])
    return jnp.sum(block.weights * each, axis=2)


@jax.jit
def _pruned(network: Network, masks: Array, count: int, block: _Block) -> Array:
    batch = transposed(jnp.asarray(block.values))

    def add(index: Array, errors: Array) -> Array:
        each = row_error(network, batch, block.mean * masks[index][:, None])
        return errors.at[index].set(jnp.sum(block.weights * each))

    errors: Array = jax.lax.fori_loop(0, count, add, jnp.zeros(len(masks)))
    return errors
