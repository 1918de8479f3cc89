"""The kernel decoder and its search, against float64 formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dimscan.methods import variables as basis
from dimscan.methods.kernel import weight_search as objective
from dimscan.methods.kernel.ridge import Regression, Sample
from dimscan.models.base import ResidualRegression
from dimscan.numerics import repeatability
from dimscan.numerics.optimise import descent
from dimscan.numerics.pca import pivots
from dimscan.numerics.rows import draw

seeds = st.integers(0, 2**32 - 1)


def sample(rng, rows=300, inputs=4):
    values, weights = rng.normal(size=(rows, inputs)), rng.uniform(0.2, 2, rows)
    outputs = np.column_stack([values, np.sin(values[:, 0] + values[:, 1]), values[:, 2] ** 2])
    return Sample(*(each.astype(np.float32) for each in (values, outputs, weights / weights.sum())))


def reference(points, centres, rows, penalty):
    """The fitted values and the penalised error, by least squares on the plain design."""
    design = np.column_stack([np.hypot(1, cdist(points, centres)), points, np.ones(len(points))])
    roots, prices = np.sqrt(rows.weights)[:, None], np.eye(len(centres), design.shape[1])
    system = np.vstack([roots * design, np.sqrt(penalty) * prices])
    wanted = np.vstack([roots * rows.outputs, np.zeros((len(centres), rows.outputs.shape[1]))])
    solution = np.linalg.lstsq(system, wanted)[0]
    return design @ solution, np.sum((system @ solution - wanted) ** 2)


@given(seeds, st.integers(0, 40), st.sampled_from([1e-4, 1e-2, 1.0]))
def test_the_decoder_is_ridge_regression_that_penalises_only_the_radial_part(
    seed, centres, penalty
):
    rows = sample(np.random.default_rng(seed))
    points = rows.inputs[:, :3]
    decoder = Regression(points, points[:centres], rows).solved(penalty)
    expected, _ = reference(points.astype(np.float64), points[:centres], rows, penalty)
    np.testing.assert_allclose(decoder.decode(points), expected, atol=2e-3)


def test_the_decoder_grows_only_linearly_far_from_the_data(rng):
    rows = sample(rng)
    decoder = Regression(rows.inputs, rows.inputs[:40], rows).solved(1e-4).in_float64()
    near, far = (np.linalg.norm(decoder.decode(size * rows.inputs[:20])) for size in (1e3, 1e5))
    assert far / near == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize("pull", [0, 0.4])
def test_the_gradient_is_that_of_the_error_with_the_decoder_solved_again(rng, pull):
    rows = sample(rng)
    inputs, start = rows.inputs.astype(np.float64), 0.5 * rng.normal(size=(4, 2))
    trial = objective.Objective(rows, rows.inputs[:30], rows, 1.0, noise=0.5, pull=pull)(start)

    def value(weights):
        points = inputs @ weights
        curved = reference(points, points[:30], rows, 0.5 / len(points))[1]
        linear = reference(points, points[:0], rows, 0)[1]
        return np.log(curved) + pull * np.log(linear) + 1e-3 * np.sum(weights**2)

    steps = 1e-5 * np.eye(8).reshape(8, 4, 2)
    slopes = [(value(start + step) - value(start - step)) / 2e-5 for step in steps]
    assert trial.value == pytest.approx(value(start), abs=1e-3)
    np.testing.assert_allclose(trial.gradient.ravel(), slopes, atol=2e-3)


def test_the_descent_falls_at_every_step_and_finds_the_end_of_rosenbrocks_valley():
    class Point:
        def __init__(self, at):
            (x, y), self.at = at, at
            self.value = (1 - x) ** 2 + 100 * (y - x**2) ** 2
            self.gradient = np.array([-2 * (1 - x) - 400 * x * (y - x**2), 200 * (y - x**2)])

    path = [each for each, _ in zip(descent(Point, np.array([0.5, 1.5])), range(80), strict=False)]
    assert np.all(np.diff([each.value for each in path]) < 0)
    np.testing.assert_allclose(path[-1].at, 1, atol=1e-4)


def test_an_emphasised_sample_still_gives_the_weighted_mean(rng):
    values, weights = rng.lognormal(sigma=2, size=20_000), rng.uniform(0.1, 1, 20_000)
    weights /= weights.sum()
    means = []
    for _ in range(50):
        rows, shares = draw(weights, 500, rng, emphasis=np.sqrt(values + 1))
        means.append(shares @ values[rows])
    assert np.mean(means) == pytest.approx(weights @ values, rel=0.03)


@given(seeds)
def test_the_variables_are_the_same_whichever_mixture_the_search_ended_at(seed):
    rng = np.random.default_rng(seed)
    scores = (rng.normal(size=(400, 6)) * np.geomspace(3, 0.3, 6)).astype(np.float32)
    rows, axes = np.cov(scores.T.astype(np.float64), bias=True), np.eye(6)
    found = np.eye(6, 3) + 0.3 * rng.normal(size=(6, 3))
    mixture = np.linalg.qr(rng.normal(size=(3, 3)))[0] * rng.uniform(0.2, 5, 3)
    first, second = (basis.nearest_to_components(w, rows, axes) for w in (found, found @ mixture))
    np.testing.assert_allclose(first, second, atol=1e-6)
    np.testing.assert_allclose(np.cov((scores @ first).T, bias=True), np.eye(3), atol=1e-5)


@pytest.mark.parametrize(
    "pattern",
    [[3, -3, 1, 1, 1], [3, -3, 3, -3, 1], [4, -1, -1, -1, -1], [0, 0, 0, 0, 1]],
    ids=["level extremes", "level cubes", "shares of a whole", "one column"],
)
def test_a_variable_keeps_its_sign_in_another_sample_and_order_of_columns(pattern, rng):
    for _ in range(30):
        moved = rng.permutation(pattern + 0.05 * rng.normal(size=5))
        axes = rng.choice([-1, 1]) * moved[None] / np.linalg.norm(moved)
        weights = basis.nearest_to_components(np.ones((1, 1)), np.eye(1), axes)
        assert weights.T @ axes @ moved > 0


@given(seeds)
def test_a_variable_keeps_its_sign_where_its_component_is_the_bend_of_another(seed):
    noise = np.random.default_rng(seed).normal(size=(3, 2))
    weights = basis.nearest_to_components(
        np.eye(3)[:, [0, 2]] + 0.02 * noise, np.diag([3.0, 2.0, 1.0]), np.eye(3)
    )
    np.testing.assert_allclose(weights, [[3**-0.5, 0], [0, 0], [0, 1]], atol=0.2)


@given(seeds, st.integers(1, 5))
def test_each_count_of_further_variables_is_its_own_least_squares_fit(seed, count):
    rng = np.random.default_rng(seed)
    residuals = rng.normal(size=(100, 8)) @ rng.normal(size=(8, 8))
    further = ResidualRegression.fitted(0, residuals[:, :5], residuals, np.full(100, 0.01))
    expected = np.linalg.lstsq(residuals[:, :count], residuals)[0]
    corrections = further.whitening[:count, :count] @ further.axes[:count]
    np.testing.assert_allclose(corrections, expected, atol=1e-6)


@given(seeds)
def test_each_pivot_lowers_the_least_squares_error_most(seed):
    rng = np.random.default_rng(seed)
    values, chosen = rng.normal(size=(60, 7)) @ rng.normal(size=(7, 7)), []
    for _ in range(4):
        others = [column for column in range(7) if column not in chosen]
        errors = [np.linalg.lstsq(values[:, [*chosen, c]], values)[1].sum() for c in others]
        chosen.append(others[np.argmin(errors)])
    assert pivots(values, np.full(60, 1 / 60), np.arange(7), 4).tolist() == chosen


@given(seeds)
def test_a_half_is_of_whole_units(seed):
    rng = np.random.default_rng(seed)
    units = rng.integers(0, 30, 600)
    half = repeatability.random_half(units, rng)
    assert 300 <= len(half) < 350
    assert not set(units[half]) & set(np.delete(units, half))


def test_components_of_equal_variance_do_not_repeat_and_distinct_ones_do(rng):
    values = rng.normal(size=(3000, 5)) * [5, 2, 2, 2, 0.5]
    scores = values @ np.linalg.eigh(values.T @ values)[1][:, ::-1]
    found = repeatability.of_components(scores, np.full(3000, 1 / 3000), np.arange(3000), rng)
    assert found[[0, 4]].min() > 0.99
    assert found[1:4].min() < repeatability.REPEATS
