"""The two optimisers: plain Adam, and SOAP with its clipping and its schedule."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from dimscan.methods.network.engine.network import array_module, matmul

_WARM_UP = 100  # updates; by then SOAP has renewed its bases twice
_CLIP_FACTOR, _CLIP_DECAY = 2.0, 0.95

# A side longer than this keeps its own axes: its rotation would cost more than the step itself.
_LONGEST_ROTATED_SIDE = 256
# Added to a unit-trace statistic, so that directions without gradient keep their place.
_RIDGE = 1e-7
# Gradients at T = 1e-6 are small enough for Adam's usual 1e-8 to damp them.
_EPSILON = 1e-12
_MOMENTUM_DECAY, _STATISTICS_DECAY = 0.95, 0.95  # β₁ and β₂


def optimiser_for(
    optimiser: str, learning_rate: Array, budget: Array
) -> optax.GradientTransformation:
    if optimiser == "adam":
        return optax.adam(learning_rate)

    def schedule(done: Array) -> Array:
        rising, falling = (done + 1) / _WARM_UP, (budget - done) / budget
        return learning_rate * jnp.minimum(rising, falling)

    return optax.chain(clip_spikes(), scale_by_soap(), optax.scale_by_learning_rate(schedule))


def clip_spikes() -> optax.GradientTransformation:
    """Clip at twice the running norm. A fixed limit cannot serve six decades of T."""

    def update(updates: Any, running: Array, params: Any = None) -> tuple[Any, Array]:
        norm = optax.tree.norm(updates)
        running = jnp.where(running > 0, running, norm)
        clipped = jnp.minimum(norm, _CLIP_FACTOR * running)
        factor = jnp.where(norm > clipped, clipped / norm, 1.0)
        return optax.tree.scale(factor, updates), _averaged(running, clipped, _CLIP_DECAY)

    return optax.GradientTransformation(lambda params: jnp.zeros(()), update)


def _averaged(before: Array, latest: Array, decay: float) -> Array:
    return decay * before + (1 - decay) * latest


class _Side(NamedTuple):
    statistic: Array  # the decayed sum of G·Gᵀ on the left, of Gᵀ·G on the right
    basis: Array  # its eigenvectors, as columns


class _Layer(NamedTuple):
    momentum: Array  # both moments are held in the rotated basis
    second_moment: Array
    left: _Side | None
    right: _Side | None


class SoapState(NamedTuple):
    steps: Array
    layers: list[_Layer]


def scale_by_soap() -> optax.GradientTransformation:
    """Precondition a tree of matrices. Until the bases are first `renewed`, this is Adam."""

    def init(params: Any) -> SoapState:
        layers = [
            _Layer(jnp.zeros_like(leaf), jnp.zeros_like(leaf), *map(_new_side, leaf.shape))
            for leaf in jax.tree.leaves(params)
        ]
        return SoapState(jnp.zeros((), jnp.int32), layers)

    def update(updates: Any, state: SoapState, params: Any = None) -> tuple[Any, SoapState]:
        steps = state.steps + 1
        gradients, structure = jax.tree.flatten(updates)
        unbias = [1 / (1 - decay**steps) for decay in (_MOMENTUM_DECAY, _STATISTICS_DECAY)]
        directions, layers = [], []
        for gradient, layer in zip(gradients, state.layers, strict=True):
            rotated = _rotate(layer, gradient)
            momentum = _averaged(layer.momentum, rotated, _MOMENTUM_DECAY)
            second_moment = _averaged(layer.second_moment, rotated**2, _STATISTICS_DECAY)
            spread = jnp.sqrt(second_moment * unbias[1]) + _EPSILON
            directions.append(_rotate_back(layer, momentum * unbias[0] / spread))
            left = _accumulate(layer.left, gradient)
            right = _accumulate(layer.right, gradient.T)
            layers.append(_Layer(momentum, second_moment, left, right))
        return jax.tree.unflatten(structure, directions), SoapState(steps, layers)

    return optax.GradientTransformation(init, update)


def renewed(state: Any) -> Any:
    """An optimiser's state, with any bases in it turned toward the latest statistics.

    NumPy's arrays are worked on by NumPy, and JAX's by JAX.
    """

    def is_layer(part: Any) -> bool:
        return isinstance(part, _Layer)

    return jax.tree.map(lambda p: _renew(p) if is_layer(p) else p, state, is_leaf=is_layer)


def _new_side(size: int) -> _Side | None:
    return _Side(jnp.zeros((size, size)), jnp.eye(size)) if size <= _LONGEST_ROTATED_SIDE else None


def _accumulate(side: _Side | None, gradient: Array) -> _Side | None:
    if side is None:
        return None
    return _Side(_STATISTICS_DECAY * side.statistic + matmul(gradient, gradient.T), side.basis)


def _rotate(layer: _Layer, matrix: Array) -> Array:
    matrix = matrix if layer.left is None else matmul(layer.left.basis.T, matrix)
    return matrix if layer.right is None else matmul(matrix, layer.right.basis)


def _rotate_back(layer: _Layer, matrix: Array) -> Array:
    matrix = matrix if layer.left is None else matmul(layer.left.basis, matrix)
    return matrix if layer.right is None else matmul(matrix, layer.right.basis.T)


def _renew(layer: _Layer) -> _Layer:
    """One step of orthogonal iteration on each side: a QR costs far less than `eigh`."""
    second_moment = layer.second_moment
    xp = array_module(second_moment)
    sides = [layer.left, layer.right]
    for axis, side in enumerate(sides):
        if side is None:
            continue
        trace = xp.trace(side.statistic) + np.finfo(np.float32).tiny
        image = matmul(side.statistic / trace, side.basis) + _RIDGE * side.basis
        # QR favours its first columns, so the largest eigenvalues go first, with their moments.
        order = xp.argsort(-xp.sum(side.basis * image, axis=0))
        second_moment = xp.take(second_moment, order, axis=axis)
        sides[axis] = side._replace(basis=xp.linalg.qr(image[:, order])[0])
    renewed = _Layer(layer.momentum, second_moment, *sides)
    return renewed._replace(momentum=_rotate(renewed, _rotate_back(layer, layer.momentum)))
