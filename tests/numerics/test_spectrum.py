import numpy as np
import pytest
from helpers import planted
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import kendalltau

from dimscan.numerics import curves
from dimscan.numerics import vae as linear_vae
from dimscan.numerics.curves import couplings
from dimscan.numerics.pca import principal_components, residual_spectrum, truncation_errors
from dimscan.numerics.vae import Moments, agreeing_ranks, concordance
from dimscan.scanning import summary as thresholds
from dimscan.scanning.summary import find_tail, fit_power_law
from dimscan.settings import RANKINGS

GRID = np.logspace(0, -6, 61)
seeds = st.integers(0, 2**32 - 1)


def test_pca_recovers_a_planted_spectrum(rng):
    variances = np.array([9, 3, 1, 0.01])
    found = principal_components(planted(rng, 50_000, variances), np.full(50_000, 2e-5))
    np.testing.assert_allclose(found.variances, variances, rtol=4 * np.sqrt(2 / 50_000))


@given(seeds, st.integers(2, 12), st.integers(1, 12))
def test_truncation_errors_are_those_of_explicit_reconstruction(seed, rows, features):
    rng = np.random.default_rng(seed)
    train, test = rng.normal(size=(2, rows, features))
    train[:, -1] = train[:, 0]  # exactly collinear
    weights = rng.dirichlet(np.ones(rows))
    variances, axes = principal_components(train, weights)
    explicit = [
        weights @ np.sum((test - test @ axes[:k].T @ axes[:k]) ** 2, axis=1)
        for k in range(len(axes) + 1)
    ]
    errors = truncation_errors(axes, test, weights)
    np.testing.assert_allclose(errors, explicit, atol=1e-12)
    assert errors.min() >= 0
    drops = curves.utilities(truncation_errors(axes, train, weights))
    np.testing.assert_allclose(drops, variances, atol=1e-12)


def test_a_double_weight_is_a_repeated_row(rng):
    values = rng.normal(size=(9, 3))
    weighted = principal_components(values, np.array([2, *[1] * 8]) / 10)
    repeated = principal_components(np.vstack([values[0], values]), np.full(10, 0.1))
    np.testing.assert_allclose(weighted.axes, repeated.axes, atol=1e-12)


def test_a_constant_residual_is_no_local_gain(rng):
    noise = rng.normal(size=(100, 3))
    expected = np.linalg.eigvalsh(np.cov(noise.T, bias=True))[::-1]
    np.testing.assert_allclose(residual_spectrum(noise + 5, np.full(100, 0.01)), expected)


@pytest.mark.parametrize("temperature", [0.5, 0.1, 0.003])
def test_the_closed_form_minimises_the_one_mode_objective(temperature):
    weight = 0.3

    def objective(parameters):
        encoder, decoder, log_variance = parameters
        error = weight * (1 - encoder * decoder) ** 2 + decoder**2 * np.exp(log_variance)
        rate = (encoder**2 * weight + np.exp(log_variance) - 1 - log_variance) / 2
        return error / 2 + temperature * rate

    encoder, decoder, log_variance = minimize(objective, [1, 1, -1], tol=1e-12).x
    theory = linear_vae.posterior(temperature, weight)
    assert theory.mean_square == pytest.approx(encoder**2 * weight, abs=1e-4)
    assert theory.log_variance == pytest.approx(log_variance, abs=1e-3)
    assert theory.signal_fraction == pytest.approx(max(0, 1 - temperature / weight))
    left = weight * (1 - encoder * decoder) ** 2
    pruned = linear_vae.pruned_distortion(temperature, np.array([weight]))
    np.testing.assert_allclose(pruned, [weight, left], rtol=1e-2)


def test_linear_thresholds_equal_utilities_equal_pca_weights():
    weights = np.array([0.6, 0.3, 0.09, 0.009, 0.000995, 0.000005])
    pruned = np.array([linear_vae.pruned_distortion(t, weights) for t in GRID])
    utilities = curves.utilities(curves.envelope(pruned, pruned).test)
    rates = linear_vae.posterior(GRID[:, None], weights).rate
    fitted = thresholds.fit_thresholds(GRID, rates, utilities)
    np.testing.assert_allclose(utilities[:5], weights[:5], rtol=1e-5)
    np.testing.assert_allclose(fitted[:5], weights[:5])
    assert np.isnan(fitted[5])  # under ten times the lowest T
    assert thresholds.identity_r2(utilities, fitted) == pytest.approx(1)
    assert thresholds.order_agreement(utilities, fitted) == 5


def test_rates_outside_the_window_do_not_move_a_threshold():
    rates = linear_vae.posterior(GRID, 0.004).rate + 3 * ((GRID < 0.99e-4) | (GRID > 1.01e-2))
    assert thresholds.fit_thresholds(GRID, rates[:, None], np.array([0.01])) == pytest.approx(0.004)


@given(seeds)
def test_no_threshold_fits_noisy_rates_better_than_the_fitted_one(seed):
    rng = np.random.default_rng(seed)
    grid = GRID[10:21]
    rates = np.abs(
        linear_vae.posterior(grid, 10 ** rng.uniform(-2.5, -0.5)).rate + rng.normal(0, 0.3, 11)
    )

    def misfit(threshold):
        return np.sum((np.maximum(-0.5 * np.log(grid / threshold), 0) - rates) ** 2)

    searched = min(map(misfit, np.logspace(-3, 1, 500)))
    assert misfit(thresholds.fit_threshold(grid, rates)) <= searched + 1e-12


def test_identity_r2_charges_for_an_offset_that_correlation_forgives():
    utilities = np.exp([-1.0, -2.0, -3.0])
    assert thresholds.identity_r2(utilities, utilities * np.e) == pytest.approx(1 - 3 / 2)
    assert np.isnan(thresholds.identity_r2(utilities, np.array([0.3, np.nan, np.nan])))


def test_order_agreement_ends_at_the_first_swap():
    assert thresholds.order_agreement(np.array([5.0, 4, 3, 2, 1]), np.array([9.0, 8, 6, 7, 1])) == 2


def test_the_envelope_chooses_on_validation_and_reports_on_test():
    validation = np.array([[1, 0.5, np.nan], [np.nan] * 3, [2, 0.4, np.nan]])
    test = np.array([[9, 0.1, 0], [0, 0, 0], [1, 0.7, 0]])
    best = curves.envelope(validation, test)
    assert best.choice.tolist() == [0, 2, -1]
    np.testing.assert_array_equal(best.test, [9, 0.7, np.nan])


@pytest.mark.parametrize(("tolerance", "rank"), [(0.5, 1), (0.49, 3), (0.05, 3), (0.01, None)])
def test_effective_dimension_is_the_first_rank_within_tolerance(tolerance, rank):
    assert curves.effective_dimension(np.array([2, 1, np.nan, 0.1, 0.2]), tolerance) == rank


@pytest.mark.parametrize("joint", [3, 4, 7])
def test_a_planted_head_tail_and_floor_are_found(joint):
    ranks = np.arange(1, 33)
    shape = 0.2 / ranks * np.maximum(ranks / joint, 1) ** -3.0
    curve = np.append(1, np.maximum(shape, shape[19]))  # flat from rank 20
    window = find_tail(curve)
    assert window == (joint, 16)  # 20 / 2^(1/4) = 16.8
    assert fit_power_law(curve, window) == pytest.approx((4, 0.2 * joint**3, 1))


def test_a_cliff_has_no_power_law():
    curve = np.array([1, 0.5, 1e-4, 1e-4, 1e-4, 1e-4, 1e-4])
    assert find_tail(curve) is None
    assert np.isnan(fit_power_law(curve, (2, 6)).exponent)
    assert np.isnan(fit_power_law(curve, (20, 30)).exponent)


def test_couplings_recover_a_planted_pair():
    def errors_of(kept):  # rank 3 gains an extra 0.05 while rank 1 is kept
        return 1 - kept @ [0.4, 0.2, 0.1] - 0.05 * (kept[:, 0] & kept[:, 2])

    expected = [[np.nan] * 3, [0, np.nan, np.nan], [0.05, 0, np.nan]]
    np.testing.assert_allclose(couplings(errors_of, 3), expected, atol=1e-15)


@given(seeds, st.sampled_from(RANKINGS))
def test_on_the_linear_branch_every_score_ranks_and_counts_alike(seed, ranking):
    weights = 10 ** np.random.default_rng(seed).uniform(-3, -1.5, 12)
    moments = linear_vae.posterior(1e-3, weights)
    assert moments.order(ranking).tolist() == np.argsort(-weights).tolist()
    assert moments.active_count(ranking) == np.sum(1 - 1e-3 / weights > 0.1)


def test_off_the_linear_branch_the_scores_can_disagree():
    moments = Moments(*np.array([[4, 1], [0.2, 0.1], [-1.7, -2.4], [1, 2]]))
    assert [int(moments.order(ranking)[0]) for ranking in RANKINGS] == [0, 0, 1, 1]


def test_measures_of_agreement(rng):
    scores = rng.normal(size=9)
    assert concordance(scores) == pytest.approx(kendalltau(-np.arange(9), scores).statistic)
    assert agreeing_ranks(np.array([3, 1, 0, 2, 4]), np.array([3, 1, 2, 0, 4])) == 2


@pytest.mark.parametrize(
    ("spectrum", "onset"),
    [
        ([8, 4, 2, *[0.01] * 20], 3),
        ([1.0] * 20, 0),
        (0.5 ** np.arange(20), None),
        ([1, 1, 1, *[0] * 9], None),
    ],
)
def test_noise_begins_where_the_spectrum_goes_flat(spectrum, onset):
    curve = np.append(np.cumsum(spectrum[::-1])[::-1], 0)
    assert curves.noise_onset(curve, len(spectrum)) == onset


def test_the_leading_components_of_a_large_table_match_the_exact_ones(rng):
    values, weights = planted(rng, 300, 0.5 ** np.arange(60)), rng.dirichlet(np.ones(300))
    exact = principal_components(values, weights)
    leading = principal_components(values, weights, largest_exact=40)
    assert leading.axes.shape == (20, 60)
    np.testing.assert_allclose(leading.variances[:10], exact.variances[:10], 1e-9)
    np.testing.assert_allclose(leading.axes[:10], exact.axes[:10], atol=1e-6)
