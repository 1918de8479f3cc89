"""From a network's latents to the variables that a user gets: their order, scale and sign."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimscan.data.rows import Rows
from dimscan.models.autoencoder import Autoencoder
from dimscan.stats.pca import leading_signs, principal_components
from dimscan.util.arrays import FloatArray, IntArray

_LEAST_SPREAD = 1e-6  # of latents and of scaled rows: anything smaller is float32 rounding


@dataclass(frozen=True)
class Model:
    """A network's own variables, and after them the principal components of what it misses.

    Its own variables are (latents[:, kept] − centre) @ mix. Fewer than all of them mean something
    only if `mix` is diagonal; the other latents are then pruned to 0.
    """

    autoencoder: Autoencoder
    kept: IntArray  # (own,)
    centre: FloatArray  # (own,)
    mix: FloatArray  # (own, own)
    residual_axes: FloatArray  # (further variables, inputs), orthonormal
    residual_scale: FloatArray  # (further variables,)

    @classmethod
    def of(cls, weights: Mapping[str, FloatArray]) -> Self:
        names = ("centre", "mix", "residual_axes", "residual_scale")
        kept = weights["kept"].astype(np.int64)
        return cls(Autoencoder.of(weights), kept, *(weights[name] for name in names))

    def named(self) -> dict[str, FloatArray]:
        arrays = {name: value for name, value in vars(self).items() if name != "autoencoder"}
        return self.autoencoder.named() | arrays

    @property
    def own(self) -> int:
        return len(self.kept)

    def encode(self, rows: FloatArray, rank: int) -> FloatArray:
        """(rows, rank)."""
        codes = (self.autoencoder.encode(rows)[:, self.kept] - self.centre) @ self.mix
        if rank <= self.own:
            return codes[:, :rank]
        further = rank - self.own
        scores = (rows - self.decode(codes)) @ self.residual_axes[:further].T
        return np.hstack([codes, scores / self.residual_scale[:further]])

    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, outputs), from as many variables as `codes` has columns."""
        own = min(self.own, codes.shape[1])
        further = codes.shape[1] - own
        latents = np.zeros(
            (len(codes), self.autoencoder.latents), self.autoencoder.decoder[0].dtype
        )
        unmixed = codes[:, :own] @ np.linalg.inv(self.mix[:own, :own])
        latents[:, self.kept[:own]] = unmixed + self.centre[:own]
        rebuilt = self.autoencoder.decode(latents)
        if not further:
            return rebuilt
        scores = codes[:, own:] * self.residual_scale[:further]
        return rebuilt + scores @ self.residual_axes[:further]


def plain(autoencoder: Autoencoder, kept: IntArray) -> Model:
    """These latents, in this order, as they are."""
    no_axes = np.zeros((0, autoencoder.outputs))
    return Model(autoencoder, kept, np.zeros(len(kept)), np.eye(len(kept)), no_axes, np.zeros(0))


def standardised(model: Model, rows: Rows) -> Model:
    """Mean 0 and variance 1 for each variable of a plain model."""
    codes = model.encode(rows.values, model.own)
    centre = rows.weights @ codes
    spread = np.sqrt(rows.weights @ (codes - centre) ** 2)
    return replace(model, centre=centre, mix=np.diag(1 / np.maximum(spread, _LEAST_SPREAD)))


def principal(model: Model, rows: Rows) -> Model:
    """Uncorrelated variables of variance 1, most useful first, from a plain model.

    Training at one rank leaves the latents' basis free. This picks the one in which they explain
    orthogonal patterns of the outputs, which for a linear network is PCA's.
    """
    codes = model.encode(rows.values, model.own)
    centre = rows.weights @ codes
    variances, axes = principal_components(codes - centre, rows.weights)
    whiten = axes.T / np.maximum(np.sqrt(variances), _LEAST_SPREAD)
    wanted = rows.values[:, -model.autoencoder.outputs :]
    patterns = (rows.weights[:, None] * (codes - centre) @ whiten).T @ wanted
    model = replace(model, centre=centre, mix=whiten @ np.linalg.svd(patterns)[0])
    codes = model.encode(rows.values, model.own)
    without = [
        rows.weights @ model.autoencoder.errors(rows.values, model.decode(codes * others))
        for others in 1 - np.eye(model.own)
    ]
    return replace(model, mix=model.mix[:, np.argsort(without)[::-1]])


def telling_first(model: Model, rows: Rows) -> Model:
    """A predictor's variables, sorted by how much of the targets each one explains alone.

    What removing one adds says little here: a head that divides by it would blow up.
    """
    codes, root = model.encode(rows.values, model.own), np.sqrt(rows.weights)[:, None]
    wanted = root * rows.values[:, -model.autoencoder.outputs :]
    left = []
    for alone in np.eye(model.own):
        outputs = model.autoencoder.distortion.expected(model.decode(codes * alone))
        design = root * np.column_stack([outputs, np.ones(len(codes))])
        left.append(np.sum((wanted - design @ np.linalg.lstsq(design, wanted, 1e-4)[0]) ** 2))
    return replace(model, mix=model.mix[:, np.argsort(left, kind="stable")])


def extended(model: Model, rows: Rows) -> Model:
    """With further variables of unit mean square, up to as many in all as there are inputs."""
    residuals = rows.values - model.decode(model.encode(rows.values, model.own))
    variances, axes = principal_components(residuals, rows.weights)
    further = rows.values.shape[1] - model.own
    scale = np.maximum(np.sqrt(variances[:further]), _LEAST_SPREAD)
    return replace(model, residual_axes=axes[:further], residual_scale=scale)


def signed(model: Model, rows: Rows, projection: FloatArray | None = None) -> Model:
    """Make each variable rise with the feature or target that it covaries with most.

    `projection` is (outputs, features), if the model's outputs are not the features themselves.
    """
    codes = model.encode(rows.values, model.own + len(model.residual_scale))
    wanted = rows.values[:, -model.autoencoder.outputs :]
    covariances = (rows.weights[:, None] * (codes - rows.weights @ codes)).T @ wanted
    signs = leading_signs(covariances if projection is None else covariances @ projection)
    own, further = np.split(signs, [model.own])
    return replace(model, mix=model.mix * own, residual_axes=model.residual_axes * further[:, None])
