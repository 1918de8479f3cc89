"""The kernel decoder and its search, against float64 formulas."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.methods import variables as basis
from dimscan.methods.kernel import weight_search as objective
from dimscan.methods.kernel.ridge import Regression, Sample, Sizes, fitted_decoder
from dimscan.models.base import ResidualRegression
from dimscan.numerics import repeatability
from dimscan.numerics.arrays import squares, with_ones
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


def delivered(codes, outputs, width=1.0, refits=False):
    """A decoder from the first four fifths, checked on the rest; and the least-squares line."""
    every, cut = (
        Sample(np.float32(codes), np.float32(outputs), np.ones(len(codes))),
        len(codes) // 5,
    )
    train, checked = every.at(np.arange(4 * cut)), every.at(np.arange(4 * cut, len(codes)))
    metric, sizes = width * np.eye(codes.shape[1]), Sizes(2000, 200, 500, refits)
    rng, seen = np.random.default_rng(0), slice(None if refits else 4 * cut)
    decoder = fitted_decoder(train, checked, metric, np.ones(4 * cut), sizes, SQUARED_ERROR, rng)
    line = np.linalg.lstsq(with_ones(codes[seen]), outputs[seen])[0]
    return decoder, lambda new: with_ones(new) @ line


def turning_objects(rng, objects, views):
    """Each is a closed curve of its own in 40 columns, as photos of it from all sides are."""
    angles = rng.uniform(0, 2 * np.pi, (objects, views, 1)) * np.arange(1, 5)
    waves = np.concatenate([np.cos(angles), np.sin(angles)], axis=2) / np.tile(np.arange(1, 5), 2)
    rows = rng.normal(size=(objects, 1, 40)) + 0.5 * waves @ rng.normal(size=(objects, 8, 40))
    return rows + rng.normal(0, 0.2, rows.shape)


@pytest.mark.parametrize("refits", [False, True])
def test_far_from_its_rows_a_delivered_decoder_is_their_least_squares_line(rng, refits):
    rows = sample(rng)
    decoder, line = delivered(rows.inputs[:, :3], rows.outputs, refits=refits)
    near = rng.normal(size=(200, 3))
    assert np.mean((decoder.decode(near)[:, -1] - near[:, 2] ** 2) ** 2) < 0.1  # a line leaves 2
    for size in (1e4, 1e8):
        np.testing.assert_allclose(
            decoder.decode(size * near) / size, line(size * near) / size, 0, 1e-4
        )


@pytest.mark.parametrize("seed", range(3))
def test_remote_rows_of_an_unseen_kind_are_rebuilt_about_as_well_as_by_a_line(seed):
    rng = np.random.default_rng(seed)
    seen, unseen = (each.reshape(-1, 40) for each in np.split(turning_objects(rng, 18, 60), [12]))
    seen = rng.permutation(seen)
    axes = np.linalg.svd(seen - seen.mean(axis=0), full_matrices=False)[2][:8].T
    decoder, line = delivered(seen @ axes, seen, 0.1)
    curved, straight = (
        [squares(rows - decode(rows @ axes)).mean() for rows in (seen[-144:], 4 * unseen)]
        for decode in (decoder.decode, line)
    )
    assert curved[0] < 0.3 * straight[0]
    assert curved[1] < 1.1 * straight[1]


@pytest.mark.parametrize("seed", range(3))
def test_a_smooth_curve_goes_on_past_the_last_training_row(seed):
    rng = np.random.default_rng(seed)
    codes = rng.normal(size=(400, 2))
    decoder, line = delivered(codes, squares(codes)[:, None] + rng.normal(0, 0.05, (400, 1)), 0.3)
    beyond = 1.1 * codes[np.argsort(squares(codes))[-5:]]
    curved, straight = (squares(beyond) - each(beyond)[:, 0] for each in (decoder.decode, line))
    assert np.linalg.norm(curved) < 0.1 * np.linalg.norm(straight)


def test_a_linear_map_after_a_fading_decoder_can_be_folded_into_it(rng):
    rows, slopes, intercept = sample(rng), rng.normal(size=(6, 2)), rng.normal(size=2)
    decoder, _ = delivered(rows.inputs, rows.outputs)
    codes = rows.inputs * np.geomspace(1, 30, 300)[:, None]
    expected = decoder.decode(codes) @ slopes + intercept
    found = decoder.followed_by(slopes, intercept).decode(codes)
    np.testing.assert_allclose(found, expected, atol=0.02)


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
