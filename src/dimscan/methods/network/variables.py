"""From a network's latents to the variables that a user gets: their order, scale and sign.

`rows` have any targets as their last columns.
"""

from dataclasses import replace

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.methods.curved_variables import whitening
from dimscan.models.base import LEAST_SPREAD
from dimscan.models.networks import NetworkVariables
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.pca import covariance_signs
from dimscan.numerics.rows import Rows


def standardised(model: NetworkVariables, rows: Rows) -> NetworkVariables:
    """Mean 0 and variance 1 for each variable of a plain model."""
    codes = model.encode(rows.values, model.rank)
    centre = rows.weights @ codes
    spread = np.sqrt(rows.weights @ (codes - centre) ** 2)
    return replace(model, centre=centre, mix=np.diag(1 / np.maximum(spread, LEAST_SPREAD)))


def principal(model: NetworkVariables, rows: Rows, distortion: Distortion) -> NetworkVariables:
    """A predictor's uncorrelated variables of variance 1, from a plain model.

    Training at one rank leaves the latents' basis free. This picks the one in which they explain
    orthogonal patterns of the outputs, which for a linear network is PCA's.
    """
    codes, observed = model.encode(rows.values, model.rank), _observed(model, rows)
    centre, whiten, weighted = whitening(codes, rows.weights)
    model = replace(model, centre=centre, mix=whiten @ np.linalg.svd(weighted.T @ observed)[0])
    codes = model.encode(rows.values, model.rank)
    without = [
        rows.weights @ distortion.by_row(observed, model.decode(codes * others))
        for others in 1 - np.eye(model.rank)
    ]
    return replace(model, mix=model.mix[:, np.argsort(without)[::-1]])


def most_predictive_first(
    model: NetworkVariables, rows: Rows, distortion: Distortion
) -> NetworkVariables:
    """A predictor's variables, sorted by how much of the targets each one explains alone.

    What removing one adds says little here: a head that divides by it would blow up.
    """
    codes, root = model.encode(rows.values, model.rank), np.sqrt(rows.weights)[:, None]
    wanted = root * _observed(model, rows)
    left = []
    for alone in np.eye(model.rank):
        outputs = distortion.mean(model.decode(codes * alone))
        design = root * np.column_stack([outputs, np.ones(len(codes))])
        left.append(np.sum((wanted - design @ np.linalg.lstsq(design, wanted, 1e-4)[0]) ** 2))
    return replace(model, mix=model.mix[:, np.argsort(left, kind="stable")])


def signed(model: NetworkVariables, rows: Rows, on: FloatArray | None = None) -> NetworkVariables:
    """Make each variable rise with the feature or target that it covaries with most.

    `on` is (outputs, features), if the model's outputs are scores and not the features themselves.
    """
    codes = model.encode(rows.values, model.rank)
    signs = covariance_signs(codes, _observed(model, rows), rows.weights, on)
    return replace(model, mix=model.mix * signs)


def _observed(model: NetworkVariables, rows: Rows) -> FloatArray:
    return rows.values[:, -model.autoencoder.outputs :]
