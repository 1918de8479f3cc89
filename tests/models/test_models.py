"""Trained models in NumPy: their arithmetic, their variables' order and sign, and folding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import candidate, equal_rows, planted, problem_of
from scipy.spatial import KDTree

from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.core import folding
from dimscan.core.evaluation import errors_of
from dimscan.core.leaderboard import Leaderboard, ReconstructionRule
from dimscan.core.method import Evaluator
from dimscan.methods import variables
from dimscan.methods.network.engine import network as engine
from dimscan.methods.network.engine import truncation
from dimscan.methods.network.engine.network import rate
from dimscan.methods.network.jobs import Shape
from dimscan.models.base import Model, Pair, ResidualPCA
from dimscan.models.linear import pca_model
from dimscan.models.networks import Autoencoder, NetworkVariables
from dimscan.numerics.pca import Components, principal_components

VARIANCES = np.array([4, 2, 1, 0.3, 0.1])
SCALE = truncation.input_scale(VARIANCES)


@pytest.fixture
def rows(rng):
    return equal_rows(rng.normal(size=(4000, 5)) * np.sqrt(VARIANCES))


@pytest.fixture
def network(rng):
    fresh = truncation.initialise(
        Components(VARIANCES, np.eye(5)), SCALE, Shape(2, 16, 3), np.eye(3), True, rng
    )
    return jax.tree.map(lambda matrix: matrix + rng.normal(0, 0.1, matrix.shape), fresh)


def twin(network):
    return Autoencoder.of(network.named() | {"input_scale": SCALE})


def linear(encoder):
    """The autoencoder whose latents are rows @ encoder, and whose decoder is the best for them."""
    heads = np.pad(encoder, ((0, 1), (0, encoder.shape[1])))
    decoder = np.pad(np.linalg.pinv(encoder), ((0, 1), (0, 0)))
    return Autoencoder((heads,), (decoder,), (), np.ones(len(encoder)))


def test_numpy_does_what_the_engine_does(network, rows):
    autoencoder = twin(network)
    mean, log_variance = (h.T for h in engine.encode(network, (rows.values / SCALE).T))
    np.testing.assert_allclose(autoencoder.encode(rows.values), mean, atol=1e-5)
    np.testing.assert_allclose(autoencoder.rates(rows.values), rate(mean, log_variance), 1e-4)
    decoded = engine.decode(network, mean.T).T
    np.testing.assert_allclose(autoencoder.decode(np.asarray(mean)), decoded, atol=1e-5)


def test_a_network_started_from_pca_is_pca(rng):
    values, axes = rng.normal(size=(50, 5)), np.linalg.qr(rng.normal(size=(5, 5)))[0]
    fresh = twin(
        truncation.initialise(
            Components(VARIANCES, axes), SCALE, Shape(2, 16, 3), np.eye(3), True, rng
        )
    )
    rebuilt = fresh.decode(fresh.encode(values))
    np.testing.assert_allclose(rebuilt, values @ axes[:3].T @ axes[:3], atol=1e-5)


def test_a_network_started_from_linear_variables_has_their_codes_and_best_linear_decoder(rng):
    pca = Components(VARIANCES, np.eye(5))
    weights = np.linalg.qr(rng.normal(size=(5, 2)))[0] / np.sqrt(VARIANCES)[:, None]
    fresh = twin(truncation.initialise(pca, SCALE, Shape(2, 16, 3), weights, True, rng))
    values = rng.normal(size=(50, 5))
    np.testing.assert_allclose((codes := fresh.encode(values))[:, :2], values @ weights, atol=1e-5)
    best = np.linalg.solve(weights.T * VARIANCES @ weights, weights.T * VARIANCES)
    np.testing.assert_allclose(fresh.decode(codes), values @ weights @ best, atol=1e-5)


def test_the_truncated_objective_matches_float64(network, rows, rng):
    batch, noise = rows.values[:90], rng.normal(size=(90, 3)).astype(np.float32)
    ranks, usual = np.resize([1, 2, 3], 90), np.array([3.0, 1.0, 0.0])
    options = truncation.LossOptions(jnp.asarray(ranks), SCALE, 0.0)
    guided = truncation.Batch(batch.T, noise.T, wanted=1.0, pull=0.3)
    actual, updated = truncation.objective(network, guided, options, jnp.asarray(usual), 0.01)

    encoder, decoder = reference.in_float64(network)
    inputs, kept = batch / SCALE, np.arange(3) < ranks[:, None]
    heads = reference.forward(encoder, inputs)[0] + inputs @ np.asarray(network.skip[0])
    mean, log_variance = np.split(heads, 2, axis=1)
    codes = kept * (mean + np.exp(log_variance / 2) * noise)
    rebuilt = reference.forward(decoder, codes)[0] + codes @ np.asarray(network.skip[1])
    errors = np.sum((batch - rebuilt) ** 2, axis=1)
    latest = errors.reshape(-1, 3).mean(axis=0)
    expected_usual = np.append(0.98 * usual[:2] + 0.02 * latest[:2], latest[2])
    unit = expected_usual[ranks - 1]
    rates = np.sum(kept * (mean**2 + np.exp(log_variance) - 1 - log_variance), axis=1) / 2
    each = (
        5 * np.log1p(errors / unit / 10)
        + 0.01 * rates
        + 0.3 * np.sum(kept * (mean - 1) ** 2, axis=1)
    )
    np.testing.assert_allclose(updated, expected_usual, 1e-5)
    assert actual == pytest.approx(each.mean(), 1e-5)


def test_any_basis_of_the_principal_subspace_gives_pcas_variables(rng):
    values = planted(rng, 3000, VARIANCES)
    rows = equal_rows(values - values.mean(axis=0))
    variances, axes = principal_components(*rows)
    model = NetworkVariables.plain(linear(axes[:3].T @ rng.normal(size=(3, 3))), np.arange(3))
    model = variables.signed(variables.principal(model, rows, SQUARED_ERROR), rows)
    model = Model.of(model, ResidualPCA.fitted(model, 3, rows))
    standard_scores = rows.values @ axes.T / np.sqrt(variances)
    np.testing.assert_allclose(model.encode(rows.values, 5), standard_scores, atol=1e-3)
    np.testing.assert_allclose(model.decode(standard_scores), rows.values, atol=1e-3)


def test_a_rotated_or_stored_model_rebuilds_the_same_rows(network, rows):
    model = NetworkVariables.plain(twin(network), np.arange(3))
    turned = variables.signed(variables.principal(model, rows, SQUARED_ERROR), rows)
    turned = NetworkVariables.of(turned.to_arrays())
    codes = turned.encode(rows.values, 3)
    np.testing.assert_allclose(np.cov(codes.T, bias=True), np.eye(3), atol=1e-4)
    expected = model.decode(model.encode(rows.values, 3))
    np.testing.assert_allclose(turned.decode(codes), expected, atol=1e-4)


def test_perturbing_linear_codes_adds_a_ten_thousandth_of_their_variance(rows, rng):
    model = NetworkVariables.plain(linear(np.eye(5)[:, :2] * [10, 0.1]), np.arange(2))
    assert folding.perturbation_rise(Model.of(model), 2, rows, SQUARED_ERROR, rng) == pytest.approx(
        6e-4, rel=0.1
    )


class Curve(Pair):
    """One variable: the length along a line, to the point on it that is nearest."""

    def __init__(self, corners):
        self.corners = corners
        self.lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
        self.marks = np.linspace(0, self.lengths[-1], 20_000)[:, None]
        self.tree = KDTree(self.decode(self.marks))

    def encode(self, rows, rank):
        return self.marks[self.tree.query(rows)[1]]

    def decode(self, latents):
        return np.column_stack([np.interp(latents[:, 0], self.lengths, c) for c in self.corners.T])

    def to_arrays(self):
        return {"corners": self.corners}


def snake(passes):
    heights = (2 * np.arange(passes) + 1) / passes - 1
    return np.column_stack([np.resize([-1, 1, 1, -1], 2 * passes), np.repeat(heights, 2)])


def judged(values, corners, rng):
    """Whether this line leads at rank 1, beside PCA; and its candidate."""
    problem, ranks = problem_of(values), range(values.shape[1] + 1)
    line = candidate(
        "line", Evaluator(problem, rng).evaluate(Model.of(Curve(corners)), [1], rng), [1]
    )
    pca = candidate(
        "pca", errors_of(pca_model(problem.pca.axes), ranks, problem), ranks, "baseline"
    )
    return Leaderboard(ReconstructionRule(), [pca, line]).leaders[1] is line, line


@pytest.mark.parametrize("passes", [4, 10, 40])
def test_a_snake_through_a_plane_is_rejected(passes, rng):
    leads, entry = judged(rng.uniform(-1, 1, (6000, 2)), snake(passes), rng)
    assert entry.at(1) == pytest.approx(1 / (2 * passes**2), rel=0.15)  # it would have passed
    assert entry.at(1, "torn") > 4 * folding.MOST_TORN
    assert entry.at(1, "kept_gain") == pytest.approx(1, abs=0.1)
    assert not leads


def test_a_snake_through_a_bent_sheet_is_rejected_though_shuffling_ruins_it(rng):
    def bent(points):
        return np.column_stack([points, np.cos(3 * points), np.sin(2 * points)])

    line = Curve(snake(8))
    corners = bent(line.decode(line.marks[::10]))
    leads, entry = judged(bent(rng.uniform(-1, 1, (6000, 2))), corners, rng)
    assert entry.at(1) < 0.05
    assert entry.at(1, "kept_gain") < folding.MOST_KEPT_GAIN
    assert not leads


def test_the_same_snake_is_accepted_where_the_rows_lie_along_it(rng):
    line = Curve(snake(4))
    values = line.decode(rng.choice(line.marks, 6000)) + rng.normal(0, 0.002, (6000, 2))
    leads, entry = judged(values, line.corners, rng)
    assert leads
    assert entry.at(1, "torn") < 0.02
    assert entry.at(1, "perturbed_distortion") > 10 * entry.at(1, "distortion")
