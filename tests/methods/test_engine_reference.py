"""The engine against float64 NumPy: outputs, then gradients, then ten Adam steps."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from helpers import equal_rows

from dimscan.columns.distortion import SQUARED_ERROR, Distortion
from dimscan.columns.targets import Categorical
from dimscan.methods.network.engine import loop, measure
from dimscan.methods.network.engine.loop import DeviceRows, Draw, bits_at, key_of
from dimscan.methods.network.engine.network import decode, encode, initialise, objective
from dimscan.numerics.rows import Rows

FEATURES, LATENTS, BETA = 19, 32, 0.19
# Float32 rounds by 1.2e-7. A sum of 64 terms gathers about 8 roundings, and a gradient passes
# through twenty such sums one after another.
ROUNDING = np.finfo(np.float32).eps * 8 * 20


@pytest.fixture(params=[0, 1, 4], ids="depth {}".format)
def network(request, rng):
    fresh = initialise(FEATURES, request.param, 64, LATENTS, rng)
    # Zero biases would hide a bias that is never added.
    return jax.tree.map(lambda layer: layer.at[-1].add(rng.normal(0, 0.1, layer.shape[1])), fresh)


@pytest.fixture
def rows(rng):
    return rng.normal(size=(700, FEATURES)).astype(np.float32)


def assert_close(actual, expected, tolerance=ROUNDING):
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


def test_outputs_match(network, rows, rng):
    exact = reference.in_float64(network)
    for actual, expected in zip(
        encode(network, rows.T), reference.encode(exact, rows), strict=True
    ):
        assert_close(actual.T, expected)
    codes = rng.normal(size=(50, LATENTS)).astype(np.float32)
    assert_close(decode(network, codes.T).T, reference.decode(exact, codes))


def test_objective_and_gradients_match(network, rows, rng):
    noise = rng.normal(size=(len(rows), LATENTS)).astype(np.float32)
    value, gradients = jax.jit(jax.value_and_grad(objective))(network, rows.T, noise.T, BETA)
    exact = reference.objective_and_gradients(reference.in_float64(network), rows, noise, BETA)
    assert_close(value, exact[0])
    for pair in zip(jax.tree.leaves(gradients), jax.tree.leaves(exact[1]), strict=True):
        assert_close(*pair)


def test_ten_adam_steps_of_the_compiled_loop_match(network, rows):
    device_rows = DeviceRows.of(equal_rows(rows))
    hyperparameters = loop.Hyperparameters(
        jnp.float32(BETA), jnp.float32(3e-4), jnp.int32(10), key_of(5)
    )
    rule = loop.Rule("adam", loop.vae_slopes)
    after = loop.advance(
        rule, loop.begin("adam", network, hyperparameters), device_rows, hyperparameters, 0, 10
    ).network

    draws = [
        jax.device_get(Draw.of(bits_at(step, hyperparameters.key, LATENTS), device_rows))
        for step in range(10)
    ]
    batches = [(rows[draw.chosen], draw.noise.T) for draw in draws]
    before = reference.in_float64(network)
    exact = reference.adam(before, batches, BETA, 3e-4)
    # Compare the moves, which are a hundredth of the weights. Ten roundings of a weight of size
    # up to 4 come to about 1e-4 of a move of 2e-3.
    for start, actual, expected in zip(*map(jax.tree.leaves, (before, after, exact)), strict=True):
        assert_close(np.asarray(actual) - start, expected - start, 2e-4)


@pytest.mark.parametrize("count", [1, 512, 513])
def test_weighted_measurements_match_whatever_the_last_block_holds(network, rows, rng, count):
    rows, weights = rows[:count], rng.dirichlet(np.ones(count))
    exact = reference.in_float64(network)
    mean, log_variance = reference.encode(exact, rows)
    rate = (mean**2 + np.exp(log_variance) - 1 - log_variance) / 2
    encoded = measure.Encoded(network, Rows(rows, weights))
    each = (mean**2, np.exp(log_variance), log_variance, rate)
    for actual, expected in zip(encoded.moments(), each, strict=True):
        assert_close(actual, weights @ expected)

    kept = rng.random((40, LATENTS)) < 0.5
    errors = [weights @ np.sum((rows - reference.decode(exact, mean * k)) ** 2, 1) for k in kept]
    assert_close(encoded.pruned_errors(kept), np.array(errors))
    assert_close(encoded.residuals(), rows - reference.decode(exact, mean))


@pytest.mark.parametrize("active", [0, 3, 8], ids=["too few", "right", "all"])
def test_only_the_ranks_of_collapsed_latents_are_interpolated(rows, rng, active):
    network = initialise(FEATURES, 1, 16, 8, rng)
    strengths = np.array([1, 1, 1, *[1e-3] * 5, 1], np.float32)[:, None]
    network = network._replace(decoder=(network.decoder[0] * strengths, network.decoder[1]))
    encoded, kept = measure.Encoded(network, equal_rows(rows)), np.tri(9, 8, -1, dtype=bool)
    exact = encoded.pruned_errors(kept)
    assert np.array_equal(encoded.ranked_errors(kept, active), exact)  # on few rows
    many = measure.Encoded(network, equal_rows(np.tile(rows, (24, 1))))
    exact, quick = many.pruned_errors(kept), many.ranked_errors(kept, active)
    assert np.flatnonzero(quick != exact).tolist() == ([] if active == 8 else [4, 5, 6, 7])
    np.testing.assert_allclose(quick, exact, rtol=1e-3)


def test_the_larger_blocks_of_a_gpu_give_the_same_objective(rows, rng, monkeypatch):
    network, weighted = initialise(FEATURES, 1, 16, 4, rng), Rows(rows, rng.dirichlet(np.ones(700)))
    network = network._replace(encoder=(network.encoder[0], network.encoder[1].at[-1].set(0)))
    on_cpu = measure.mean_objective(network, weighted, BETA)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    assert measure.mean_objective(network, weighted, BETA) == pytest.approx(on_cpu, rel=1e-6)


@pytest.mark.parametrize("prior", [None, np.array([0.7, 0.2, 0.1])], ids=["numbers", "classes"])
def test_a_predictor_reads_the_features_and_is_judged_on_the_targets(rows, rng, prior):
    distortion = SQUARED_ERROR if prior is None else Distortion.of(Categorical(tuple(prior)))
    network = initialise(FEATURES, 1, 16, 4, rng, targets=3).scored_by(distortion)
    targets = rng.normal(size=(700, 3)) if prior is None else np.eye(3)[rng.integers(3, size=700)]
    joined, noise = np.hstack([rows, targets]).astype(np.float32), rng.normal(size=(700, 4))

    exact = reference.in_float64(network)
    mean, log_variance = reference.encode(exact, rows)
    outputs = reference.decode(exact, mean + np.exp(log_variance / 2) * noise)
    surprise = np.log(np.exp(outputs).sum(axis=1)) - np.sum(targets * outputs, axis=1)
    halves = np.sum((targets - outputs) ** 2, axis=1) / 2 if prior is None else surprise
    rates = np.sum(mean**2 + np.exp(log_variance) - 1 - log_variance, axis=1) / 2
    assert_close(
        objective(network, joined.T, np.float32(noise.T), BETA), np.mean(halves + BETA * rates)
    )
    assert_close(distortion.by_row(targets, outputs), 2 * halves)


def test_a_fresh_network_is_the_papers(rng):
    encoder, decoder, skip, _ = initialise(19, 4, 64, 32, rng)
    assert not skip
    assert [layer.shape for layer in encoder] == [(20, 64), *[(65, 64)] * 4]
    assert [layer.shape for layer in decoder] == [(33, 64), *[(65, 64)] * 3, (65, 19)]
    for layer in (*encoder, *decoder):
        weights = np.asarray(layer[:-1])
        four_errors = 4 * np.sqrt(2 / weights.size)
        assert weights.var() == pytest.approx(2 / len(weights), rel=four_errors)
    assert encoder[-1][-1].tolist() == [0] * 32 + [-4] * 32
    assert not any(layer[-1].any() for layer in (*encoder[:-1], *decoder))
