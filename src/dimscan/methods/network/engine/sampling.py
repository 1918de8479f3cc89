"""Random batches: rows in proportion to their weight, and the posterior's noise."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from dimscan.methods.network.engine.network import transposed
from dimscan.methods.network.schedules import BATCH
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.rows import Rows


class DeviceRows(NamedTuple):
    """Training rows on the device, with Walker's alias table: a draw is two look-ups."""

    values: Array  # (rows, features)
    slots: Array  # (rows, 2): a slot's chance, out of 2³², of giving its own row; and its other row

    @classmethod
    def of(cls, rows: Rows) -> "DeviceRows":
        chances, aliases = alias_table(rows.weights)
        slots = np.column_stack([np.minimum(chances * 2.0**32, 2.0**32 - 1), aliases])
        return cls(jnp.asarray(rows.values), jnp.asarray(slots.astype(np.uint32)))


def alias_table(weights: FloatArray) -> tuple[FloatArray, IntArray]:
    """The heavy rows fill up the light rows' slots in turn, and each spent one is filled next."""
    sizes = weights * (len(weights) / weights.sum())
    chances, aliases = np.ones(len(sizes)), np.arange(len(sizes))
    (light,), (heavy,) = np.nonzero(sizes < 1), np.nonzero(sizes >= 1)
    if len(heavy):  # rounding can leave equal weights all a little light
        needed = np.append(0, np.cumsum(1 - sizes[light]))
        spare = np.cumsum(sizes[heavy] - 1)[:-1]
        chances[light] = sizes[light]
        aliases[light] = heavy[np.searchsorted(spare, needed[:-1], side="right")]
        given = needed[np.minimum(np.searchsorted(needed, spare), len(light))]
        chances[heavy[:-1]] = np.clip(1 - (given - spare), 0, 1)
        aliases[heavy[:-1]] = heavy[1:]
    return chances, aliases


def key_of(seed: int) -> Array:
    """Philox, which on a CPU takes a third of the time of JAX's usual generator."""
    return jax.random.key(np.uint32(seed), impl="philox2x32")


class Draw(NamedTuple):
    """One update's rows and noise."""

    chosen: Array  # (BATCH,), places among the rows
    noise: Array  # (latents, BATCH)

    @classmethod
    def of(cls, bits: Array, device_rows: DeviceRows) -> "Draw":
        slot = bits[0] % np.uint32(len(device_rows.slots))
        chance, alias = device_rows.slots[slot].T
        return cls(jnp.where(bits[1] < chance, slot, alias), _normal(bits[2:]))

    def rows(self, device_rows: DeviceRows) -> Array:
        """(features, BATCH)"""
        return transposed(device_rows.values[self.chosen])


def bits_at(step: Array | int, key: Array, latents: int) -> Array:
    """For a `Draw`. They depend on the step's number alone, not on where the loop paused."""
    return _bits(key, step, (2 + latents, BATCH))


def draw_noise(key: Array, number: Array | int, shape: tuple[int, ...]) -> Array:
    return _normal(_bits(key, number, shape))


def _bits(key: Array, number: Array | int, shape: tuple[int, ...]) -> Array:
    return jax.random.bits(jax.random.fold_in(key, number), shape)


def _normal(bits: Array) -> Array:
    """√2·erf⁻¹(u), for u at the middle of one of 2²³ equal parts of (−1, 1)."""
    uniform = ((bits >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-22 - 1
    return 2**0.5 * jax.lax.erf_inv(uniform)
