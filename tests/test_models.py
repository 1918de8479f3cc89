"""Trained models in NumPy: their arithmetic, their variables' order and sign, and folding."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import equal_rows, planted
from scipy.spatial import KDTree

from dimscan.data.rows import Parts
from dimscan.evaluation import folding
from dimscan.evaluation.evaluate import Assessor
from dimscan.evaluation.leaderboard import Standings
from dimscan.families.network.budgets import Shape
from dimscan.families.network.engine import network as engine
from dimscan.families.network.engine import starts, truncation
from dimscan.families.network.engine.objective import rate
from dimscan.families.network.engine.sampling import DeviceRows
from dimscan.families.network.jobs import Job
from dimscan.models import variables
from dimscan.models.autoencoder import Autoencoder
from dimscan.stats.pca import principal_components, truncation_errors
from dimscan.store.stored_model import StoredModel
from dimscan.study.projection import Projection

VARIANCES = np.array([4, 2, 1, 0.3, 0.1])


@pytest.fixture
def rows(rng):
    return equal_rows(rng.normal(size=(4000, 5)) * np.sqrt(VARIANCES))


@pytest.fixture
def scores(rows):
    return truncation.Scores(DeviceRows.of(rows), VARIANCES)


@pytest.fixture
def network(scores, rng):
    fresh = starts.initialise(scores, Shape(2, 16, 3), 3, True, rng)
    return jax.tree.map(lambda matrix: matrix + rng.normal(0, 0.1, matrix.shape), fresh)


def twin(network, scores):
    return Autoencoder.of(network.named() | {"input_scale": scores.input_scale})


def linear(encoder):
    """The autoencoder whose latents are rows @ encoder, and whose decoder is the best for them."""
    heads = np.pad(encoder, ((0, 1), (0, encoder.shape[1])))
    decoder = np.pad(np.linalg.pinv(encoder), ((0, 1), (0, 0)))
    return Autoencoder((heads,), (decoder,), (), np.ones(len(encoder)))


def test_numpy_does_what_the_engine_does(network, scores, rows):
    autoencoder = twin(network, scores)
    mean, log_variance = (h.T for h in engine.encode(network, (rows.values / scores.input_scale).T))
    np.testing.assert_allclose(autoencoder.encode(rows.values), mean, atol=1e-5)
    np.testing.assert_allclose(autoencoder.rates(rows.values), rate(mean, log_variance), 1e-4)
    decoded = engine.decode(network, mean.T).T
    np.testing.assert_allclose(autoencoder.decode(np.asarray(mean)), decoded, atol=1e-5)


def test_a_network_started_from_pca_is_pca(scores, rows, rng):
    fresh = twin(starts.initialise(scores, Shape(2, 16, 3), 3, True, rng), scores)
    rebuilt = fresh.decode(fresh.encode(rows.values))
    np.testing.assert_allclose(rebuilt, rows.values * [1, 1, 1, 0, 0], atol=1e-5)


def test_the_truncated_objective_matches_float64(network, scores, rows, rng):
    batch, noise = rows.values[:90], rng.normal(size=(90, 3)).astype(np.float32)
    ranks, usual = np.resize([1, 2, 3], 90), np.array([3.0, 1.0, 0.0])
    options = truncation.LossOptions(jnp.asarray(ranks), 0.25, scores.input_scale, 0.0)
    guided = truncation.Batch(batch.T, noise.T, wanted=1.0, pull=0.3)
    actual, updated = truncation.objective(network, guided, options, jnp.asarray(usual), 0.01)

    encoder, decoder = reference.in_float64(network)
    inputs, kept = batch / scores.input_scale, np.arange(3) < ranks[:, None]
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
    assert actual == pytest.approx(np.average(each, weights=unit**0.25), 1e-5)


def test_any_basis_of_the_principal_subspace_gives_pcas_variables(rng):
    values = planted(rng, 3000, VARIANCES)
    rows = equal_rows(values - values.mean(axis=0))
    variances, axes = principal_components(*rows)
    model = variables.plain(linear(axes[:3].T @ rng.normal(size=(3, 3))), np.arange(3))
    for step in (variables.principal, variables.extended, variables.signed):
        model = step(model, rows)
    standard_scores = rows.values @ axes.T / np.sqrt(variances)
    np.testing.assert_allclose(model.encode(rows.values, 5), standard_scores, atol=1e-3)
    np.testing.assert_allclose(model.decode(standard_scores), rows.values, atol=1e-3)


def test_a_rotated_or_stored_model_rebuilds_the_same_rows(network, scores, rows):
    model = variables.plain(twin(network, scores), np.arange(3))
    turned = variables.Model.of(variables.signed(variables.principal(model, rows), rows).named())
    codes = turned.encode(rows.values, 3)
    np.testing.assert_allclose(np.cov(codes.T, bias=True), np.eye(3), atol=1e-4)
    expected = model.decode(model.encode(rows.values, 3))
    np.testing.assert_allclose(turned.decode(codes), expected, atol=1e-4)


def test_perturbing_linear_codes_adds_a_ten_thousandth_of_their_variance(rows, rng):
    model = variables.plain(linear(np.eye(5)[:, :2] * [10, 0.1]), np.arange(2))
    assert folding.perturbation_rise(model, 2, rows, rng) == pytest.approx(6e-4, rel=0.1)


class Curve:
    """One latent: the length along a line, to the point on it that is nearest."""

    latents = 1

    def __init__(self, corners):
        self.corners, self.outputs = corners, corners.shape[1]
        self.decoder = (np.zeros((2, 0), np.float32),)
        self.lengths = np.append(0, np.cumsum(np.linalg.norm(np.diff(corners, axis=0), axis=1)))
        self.marks = np.linspace(0, self.lengths[-1], 20_000)[:, None]
        self.tree = KDTree(self.decode(self.marks))

    def encode(self, rows):
        return self.marks[self.tree.query(rows)[1]]

    def decode(self, latents):
        return np.column_stack([np.interp(latents[:, 0], self.lengths, c) for c in self.corners.T])

    def rates(self, rows):
        return np.zeros((len(rows), 1))


def snake(passes):
    heights = (2 * np.arange(passes) + 1) / passes - 1
    return np.column_stack([np.resize([-1, 1, 1, -1], 2 * passes), np.repeat(heights, 2)])


def judged(values, corners, rng):
    """The standings of a fit whose only model is this line, and that model's entry."""
    parts = Parts(*map(equal_rows, np.split(values, 3)))
    axes, unrelated = np.eye(values.shape[1]), folding.shuffled(parts.validation, 2000, rng)
    projection = Projection(parts, axes, parts.train.mean_square(), 0, 0, 1, unrelated)
    model = variables.plain(Curve(corners), np.arange(1))
    model = variables.extended(variables.standardised(model, parts.train), parts.train)
    fit = StoredModel({}, Assessor(projection, rng).assess(model, range(1, 2), rng), {})
    pca = truncation_errors(projection.axes, *parts.validation) / projection.variance
    standings = Standings(pca, {Job("line", 1, Shape(0, 0, 1), 1): fit})
    return standings, standings.entries[0]


@pytest.mark.parametrize("passes", [4, 10, 40])
def test_a_snake_through_a_plane_is_rejected(passes, rng):
    standings, entry = judged(rng.uniform(-1, 1, (6000, 2)), snake(passes), rng)
    assert entry.errors[1] == pytest.approx(1 / (2 * passes**2), rel=0.15)  # it would have passed
    assert entry.measured("torn")[1] > folding.MOST_TORN
    assert entry.measured("kept_gain")[1] == pytest.approx(1, abs=0.1)
    assert standings.is_linear


def test_a_snake_through_a_bent_sheet_is_rejected_though_shuffling_ruins_it(rng):
    def bent(points):
        return np.column_stack([points, np.cos(3 * points), np.sin(2 * points)])

    line = Curve(snake(8))
    corners = bent(line.decode(line.marks[::10]))
    standings, entry = judged(bent(rng.uniform(-1, 1, (6000, 2))), corners, rng)
    assert entry.errors[1] < 0.05
    assert entry.measured("kept_gain")[1] < folding.MOST_KEPT_GAIN
    assert standings.leaders[1] is None


def test_the_same_snake_is_accepted_where_the_rows_lie_along_it(rng):
    line = Curve(snake(4))
    values = line.decode(rng.choice(line.marks, 6000)) + rng.normal(0, 0.002, (6000, 2))
    standings, entry = judged(values, line.corners, rng)
    assert standings.leaders[1] is entry
    assert entry.measured("torn")[1] < 0.02
    assert entry.measured("perturbed_distortion")[1] > 10 * entry.measured("distortion")[1]
