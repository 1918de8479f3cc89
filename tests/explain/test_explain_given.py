"""With given columns, a variable is credited only with what those leave."""

import numpy as np
import pandas as pd
import pytest
from helpers import instant, with_one_split

from dimscan import EffectiveVariables

ROWS, LABS = 1500, np.array(["A", "B", "C"])
SHIFTS = np.array([-1.5, 0, 1.5])  # of each lab
NAMES = ["heat_only", "lab_only", "heat_u", "lab_u", "u_only", "v_only", "heat_v"]
# The variance of each feature that heat, lab, u and v account for.
PARTS = np.array(
    [
        [1, 0, 0, 0],
        [0, 1, 0, 0],
        [4, 0, 1, 0],
        [0, 4, 1, 0],
        [0, 0, 1, 0],
        [0, 0, 0, 1],
        [1, 0, 0, 1],
    ]
)
SHARES = PARTS / PARTS.sum(axis=1, keepdims=True)
GIVEN = {"given": ["heat", "lab"]}


def bend(heat):
    """Of variance 1, and with no straight part."""
    return np.sqrt(2) * np.cos(np.pi * (heat - 20) / 10)


@pytest.fixture(scope="module")
def causes():
    rng = np.random.default_rng(0)
    heat, lab = rng.uniform(10, 30, ROWS), rng.integers(3, size=ROWS)
    u, v = rng.uniform(-(3**0.5), 3**0.5, (2, ROWS))
    effects = np.column_stack([bend(heat), SHIFTS[lab] / SHIFTS.std(), u, v])
    values = effects @ np.sqrt(PARTS.T) + rng.normal(0, 0.02, (ROWS, len(NAMES)))
    return pd.DataFrame(values, columns=NAMES).assign(heat=heat, lab=LABS[lab]), u, v


def fitted(table, factory, **options):
    with pytest.MonkeyPatch.context() as patch:
        with_one_split(patch)
        return instant(table, factory.mktemp("given"), **GIVEN, **options)


@pytest.fixture(scope="module")
def run(causes, tmp_path_factory):
    return fitted(causes[0], tmp_path_factory)


@pytest.mark.parametrize("encoder", [None, "linear", "columns"])
def test_shares_and_utilities_are_those_of_the_planted_causes(run, encoder):
    found = run.explain(rank=2, encoder=encoder)
    np.testing.assert_allclose(found.given_shares, SHARES[:, :2], atol=0.07)
    np.testing.assert_allclose(found.shares.sum(axis=1), SHARES[:, 2:].sum(axis=1), atol=0.07)
    whole = found.given_shares.sum(axis=1) + found.shares.sum(axis=1) + found.features["error"]
    np.testing.assert_allclose(whole, 1, atol=1e-5)
    curve = run.summary["curves"]["best"]
    assert found.variables["utility"].sum() == pytest.approx(curve[0], abs=0.01)
    assert found.variables["share"].sum() == pytest.approx(curve[0], abs=0.01)
    assert found.couplings.abs().max(axis=None) < 0.05


def test_the_first_utility_of_a_summary_is_the_first_step_of_its_curve(run):
    summary, curve = run.summary, run.summary["curves"]["best"]
    steps = -np.diff(curve) * summary["test_d0"] / summary["total_variance"]
    np.testing.assert_allclose(summary["diagnostics"]["utilities"], steps, atol=1e-6)
    assert summary["diagnostics"]["validation_error"][0] == pytest.approx(curve[0], abs=0.05)


def test_a_kept_column_that_follows_a_given_one_moves_without_it(causes, tmp_path_factory):
    run = fitted(causes[0], tmp_path_factory, encoder="columns", keep=["heat_u", "heat_v"])
    found = run.explain(rank=2)
    np.testing.assert_allclose(found.shares[["heat_u", "heat_v"]], SHARES[:, 2:], atol=0.07)
    np.testing.assert_allclose(found.variables["utility"], SHARES[:, 2:].mean(axis=0), atol=0.04)
    swing = np.ptp(found.responses.loc["heat_u"], axis=0)
    np.testing.assert_allclose(swing, 0.98 * 12**0.5 * np.sqrt(PARTS[:, 2]), atol=0.25)
    following = np.triu(np.corrcoef(*causes[1:]))  # by chance, v goes a little with u
    expected = following @ np.sqrt(PARTS[:, 2:].T)
    np.testing.assert_allclose(run.patterns(rank=2), expected, atol=0.06)
    substitutes = found.substitutes.loc[["heat_u"], "substitute"]
    assert "u_only" in set(substitutes) <= {"u_only", "lab_u"}


def test_patterns_are_the_planted_loadings(run):
    patterns, loadings = run.patterns(rank=2).to_numpy(), np.sqrt(PARTS[:, 2:])
    np.testing.assert_allclose(patterns.T @ patterns, loadings @ loadings.T, atol=0.12)


def test_weights_and_correlations_are_of_what_is_left(causes, run):
    (table, u, v), found = causes, run.explain(rank=2, encoder="linear")
    left = np.column_stack([u, v]) @ np.sqrt(PARTS[:, 2:].T)
    codes = run.encode(table, rank=2, encoder="linear")[["w1", "w2"]]
    missed = np.std(codes - left @ found.weights.to_numpy(), axis=0) / codes.std()
    assert missed.max() < np.sqrt(40 / 1000)  # a regression's parameters, over its rows
    assert np.sum(found.correlations.loc["heat_u"] ** 2) > 0.95
    assert any("what the given columns leave" in note for note in found.notes)


@pytest.mark.parametrize("encoder", [None, "columns"])
def test_a_target_gets_from_its_variable_only_what_is_not_given(causes, tmp_path_factory, encoder):
    table, u, _ = causes
    table = table.assign(y=3**0.5 * bend(table["heat"]) + u)
    found = fitted(table, tmp_path_factory, target="y").explain(rank=1, encoder=encoder)
    np.testing.assert_allclose(found.given_shares.loc["y"], [0.75, 0], atol=0.05)
    np.testing.assert_allclose(found.variables[["utility", "share"]], 0.25, atol=0.05)
    assert np.ptp(found.responses["y"]) == pytest.approx(0.98 * 12**0.5, rel=0.1)
    assert found.correlations.loc["heat_u"].abs().item() > 0.95


def test_a_class_that_is_given_away_does_not_respond_to_a_variable(causes, tmp_path_factory):
    table, u, _ = causes
    table = table.assign(y=np.where(table["lab"] == "C", "c", np.where(u > 0, "high", "low")))
    found = fitted(table, tmp_path_factory, target="y").explain(rank=1)
    assert found.given_shares.loc["c", "lab"] > 0.9
    swings = np.ptp(found.responses, axis=0)
    assert swings["c"] < 0.05 < 0.5 < swings["high"]


def test_an_estimator_explains_as_a_run_does(causes):
    found = EffectiveVariables(n_components=2, **GIVEN).fit(causes[0]).explain()
    np.testing.assert_allclose(found.given_shares, SHARES[:, :2], atol=0.07)
    np.testing.assert_allclose(found.shares.sum(axis=1), SHARES[:, 2:].sum(axis=1), atol=0.07)
