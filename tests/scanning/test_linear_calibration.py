"""The trained linear VAE on a planted spectrum, against its closed form."""

import numpy as np
import pytest
from helpers import planted

import dimscan

pytestmark = pytest.mark.slow
WEIGHTS = np.array([0.62, 0.25, 0.09, 0.03, 0.008, 0.002])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    # 9,000 test rows know a variance to 1.5%. The units and the offset must not matter.
    values = 1e7 + planted(np.random.default_rng(0), 60_000, 350 * WEIGHTS)
    options = {"depths": 0, "latents": 8, "points": 16, "t_min": 1e-5, "scale": "center"}
    return dimscan.scan(values, tmp_path_factory.mktemp("linear") / "run", report=False, **options)


@pytest.fixture(scope="module")
def fits(run):
    return run.observables.sel(depth=0)


@pytest.fixture(scope="module")
def warm(fits):
    """Mixing active modes costs only O(T), so colder fits leave the leading ones partly mixed."""
    return fits.sel(temperature=slice(1, 1e-4))


@pytest.mark.parametrize("name", ["thresholds", "utilities", "pca_weights"])
def test_spectrum_is_within_a_tenth_of_the_planted_weights(run, name):
    np.testing.assert_allclose(run.summary["diagnostics"][name][:6], WEIGHTS, rtol=0.1)


def test_spare_latents_have_no_utility_and_no_threshold(run):
    diagnostics = run.summary["diagnostics"]
    assert diagnostics["thresholds"][6:] == [None, None]
    assert np.abs(diagnostics["utilities"][6:]).max() < 1e-5
    assert diagnostics["identity_r2"] > 0.999
    assert diagnostics["order_agreement"] == 6


def test_signal_fraction_follows_one_minus_t_over_t(fits):
    theory = np.maximum(1 - fits.temperature.values[:, None] / WEIGHTS, 0)
    np.testing.assert_allclose(fits.signal_fraction[:, :6], theory, atol=0.03)
    np.testing.assert_allclose(fits.signal_fraction, fits.linear_signal_fraction, atol=0.03)


def test_scales_rates_and_pruned_errors_follow_the_closed_form(warm):
    np.testing.assert_allclose(warm.second_moment, 1, atol=0.06)
    np.testing.assert_allclose(warm.rate, warm.linear_rate, atol=0.05)
    np.testing.assert_allclose(warm.distortion, warm.linear_distortion, rtol=0.1)


def test_the_objective_is_the_closed_forms_at_every_temperature(fits):
    sampled_error = np.minimum(fits.pca_weight, fits.temperature).sum("rank")
    theory = sampled_error / 2 + fits.temperature * fits.linear_rate.sum("rank")
    np.testing.assert_allclose(fits.objective, theory, rtol=0.03)


def test_local_gain_is_the_largest_collapsed_or_left_over_weight(fits, warm):
    temperatures = warm.temperature.values[:, None]
    theory = np.minimum(WEIGHTS, temperatures**2 / WEIGHTS).max(axis=1)
    np.testing.assert_allclose(warm.local_gain[:, 0], theory, rtol=0.1)
    assert fits.at_equilibrium.all()


def test_modes_do_not_couple(warm):
    couplings = warm.coupling.values[:, :6, :6] / np.sqrt(np.outer(WEIGHTS, WEIGHTS))
    assert np.isfinite(couplings[-1]).sum() == 15
    assert np.nanmax(np.abs(couplings)) < 0.01
