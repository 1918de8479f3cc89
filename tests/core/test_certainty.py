"""Intervals, folds and repeats."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, planted, refused, small_fit, snapshot
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import dimscan
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import folded
from dimscan.numerics.intervals import bundled, dimension_interval, is_clearly_lower, margins
from dimscan.numerics.repeatability import agreement
from dimscan.report.tables import counts
from dimscan.store.summary_json import from_json

VARIANCES = 0.4 ** np.arange(5)
TRUE_CURVE = np.cumsum(VARIANCES[::-1])[::-1] / VARIANCES.sum()


def errors_in_groups(rng, groups, rows):
    """(groups, rows, ranks from 0), of the true principal axes. A group's rows are nearly alike."""
    scores = 0.95 * rng.normal(size=(groups, 1, 5)) + 0.3 * rng.normal(size=(groups, rows, 5))
    return np.cumsum((scores**2 * VARIANCES)[..., ::-1], axis=-1)[..., ::-1]


def coverage(draws):
    factors = np.array([margins(errors, seed) for seed, errors in enumerate(draws)])
    found = np.array([errors.sum(axis=0) / errors[:, 0].sum() for errors in draws])
    return np.mean((np.abs(np.log(found / TRUE_CURVE)) <= np.log(factors))[:, 1:])


@pytest.mark.parametrize(("groups", "rows"), [(8, 10), (30, 1), (30, 10)])
def test_an_interval_holds_the_true_curve_about_as_often_as_it_says(rng, groups, rows):
    draws = [errors_in_groups(rng, groups, rows).sum(axis=1) for _ in range(250)]
    assert 0.92 < coverage(draws) < 0.98


def test_too_few_units_to_resample_get_students_t():
    errors = np.array([[1.0, 0.1], [1, 0.2], [1, 0.3]])
    relative_standard_error = 0.1 / np.sqrt(3) / 0.2
    assert np.log(margins(errors, 0)[1]) == pytest.approx(4.3027 * relative_standard_error, 1e-4)


@pytest.mark.parametrize("units", [2, 3, 9, 200, 20_000])
def test_a_gain_is_clear_from_students_quantile_on(units):
    """The two errors differ in one unit alone, so the standard error has a closed form."""
    even, uneven = np.ones(units), np.append(2.0, np.ones(units - 1))
    spread = np.linalg.norm(uneven / (units + 1) - 1 / units) * np.sqrt(units / (units - 1))
    for standard_errors in (1.0, 2.0):
        margin = stats.t.ppf(stats.norm.cdf(standard_errors), units - 1) * spread
        for share in (0.999, 1.001):
            other = even * (units + 1) / units * np.exp(share * margin)
            assert is_clearly_lower(uneven, other, standard_errors) == (share > 1)


@pytest.mark.slow
def test_resampling_the_rows_of_groups_would_not(rng):
    assert coverage([np.vstack(errors_in_groups(rng, 12, 10)) for _ in range(100)]) < 0.7


def test_many_units_give_the_margin_of_the_normal_theory(rng):
    errors = errors_in_groups(rng, 20_000, 1)[:, 0]
    bundles = pd.DataFrame(errors).groupby(bundled(np.arange(len(errors)), rng)).sum().to_numpy()
    gaps = errors / errors.mean(axis=0) - errors[:, :1] / errors[:, 0].mean()
    expected = 1.96 * gaps.std(axis=0) / np.sqrt(len(errors))
    np.testing.assert_allclose(np.log(margins(bundles, 0)), expected, rtol=0.15, atol=1e-12)


@given(st.integers(2, 40), st.integers(0, 1000), st.floats(1e-3, 0.9))
def test_a_counts_interval_holds_the_count_in_any_units(units, seed, tolerance):
    errors = errors_in_groups(np.random.default_rng(seed), units, 1)[:, 0]
    errors = np.column_stack([errors, np.zeros(units)])
    curve, factors = errors.sum(axis=0) / errors[:, 0].sum(), margins(errors, 0)
    least, most = dimension_interval(curve * [1 / factors, factors], tolerance)
    assert least <= np.argmax(curve <= tolerance) <= most
    np.testing.assert_allclose(margins(1e6 * errors, 0), factors, rtol=1e-5)


def test_every_curve_and_count_of_a_run_has_its_interval(instant_run, surface_run):
    for summary in (instant_run.summary, surface_run.summary):
        pairs = [(c, summary["intervals"]["curves"][name]) for name, c in summary["curves"].items()]
        pairs += [(depth["curve"], depth["interval"]) for depth in summary.get("depths", ())]
        for curve, band in pairs:
            low, own, high = np.array([band["low"], curve, band["high"]], float)[:, 1:6]
            assert np.all(np.isnan(own) | ((low < own) & (own < high) & (high < 2 * own)))
        for row in summary["effective_dimension"][:3]:
            assert row["interval"] == row["intervals"]["best"]
            for name in ("pca", "best"):
                assert row["intervals"][name][0] <= row[name] <= row["intervals"][name][1]


def test_a_run_resamples_whole_groups(rng, tmp_path):
    def width(rows, **options):
        run = small_fit(train, tmp_path / str(options), test=rows, **options)
        intervals = run.summary["intervals"]
        band = intervals["curves"]["pca"]
        return intervals["unit"], intervals["units"], np.log(band["high"][2] / band["low"][2])

    values = planted(rng, 100, VARIANCES)
    sites = pd.DataFrame(values, columns=list("abcde")).assign(site=[f"s{n}" for n in range(100)])
    train, test = sites[:60], sites[60:].loc[np.repeat(range(60, 100), 25)].reset_index(drop=True)
    test[list("abcde")] += 0.01 * rng.normal(size=(1000, 5))
    as_rows, as_groups = width(test), width(test, group="site")
    assert (as_rows[:2], as_groups[:2]) == (("rows", 1000), ("groups", 40))
    assert as_groups[2] / as_rows[2] == pytest.approx(np.sqrt(25), rel=0.3)


def test_one_tested_unit_gives_no_interval_and_says_so(rng, tmp_path):
    table = pd.DataFrame(planted(rng, 60, VARIANCES)).assign(site=np.repeat(list("uvwxzz"), 10))
    run = small_fit(table[:40], tmp_path / "run", group="site", test=table[40:])
    assert {row["interval"] for row in run.summary["effective_dimension"]} == {None}
    assert "no interval" in run.summary["warnings"][-1]
    assert "interval of" not in run.report().read_text().partition("<script")[0]


@given(st.integers(6, 30), st.integers(2, 6), st.integers(0, 1000))
def test_folds_test_each_group_once_and_never_train_on_it(groups, folds, seed):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(90) % groups)
    splits = folded(Dataset(rng.normal(size=(90, 2)), (), groups=labels), seed, folds)
    assert sorted(np.concatenate([each.test for each in splits])) == list(range(90))
    for each in splits:
        parts = [set(labels[rows]) for rows in (each.train, each.validation, each.test)]
        assert all(parts)
        assert sum(map(len, parts)) == groups


def test_folds_pool_the_errors_of_all_rows(rng, tmp_path):
    values = planted(rng, 90, VARIANCES)
    plain = small_fit(values, tmp_path / "run", scale="center").summary
    summary = small_fit(values, tmp_path / "run", scale="center", folds=3).summary
    missed = np.zeros(6)
    for each in folded(Dataset(values, ()), 0, 3):
        mean = values[each.train].mean(axis=0)
        scores = (values[each.test] - mean) @ np.linalg.svd(values[each.train] - mean)[2].T
        scaled = scores**2 / values[each.train].var(axis=0).sum()
        missed += [np.sum(scaled[:, rank:]) for rank in range(6)]
    np.testing.assert_allclose(summary["curves"]["best"], missed / missed[0], rtol=1e-4, atol=1e-9)
    assert (plain["intervals"]["units"], summary["intervals"]["units"]) == (90, 90)
    assert (plain["folds"]["count"], summary["folds"]["count"]) == (5, 3)
    assert summary["folds"]["delivered"]["curves"] == plain["curves"]
    assert "Only 90 rows" in summary["warnings"][0]
    assert "Over 3 folds" in [line[0] for line in counts(from_json(summary)).lines]


def test_more_folds_than_groups_are_refused_before_anything_is_written(rng, tmp_path):
    table = pd.DataFrame(planted(rng, 60, VARIANCES)).assign(site=np.repeat(list("wxyz"), 15))
    with refused(r"4 groups.*--folds 4"):
        small_fit(table, tmp_path / "run", group="site", folds=5)
    assert not (tmp_path / "run").exists()


def test_agreement_tells_a_reordering_from_a_rotation_and_from_noise(rng):
    codes, weights = rng.normal(size=(5000, 2)), np.full(5000, 1 / 5000)
    for other, expected in (
        (codes[:, ::-1] * [-3, 2] + 7, [1, 1]),
        (codes @ [[1, 1], [-1, 1]], [np.sqrt(0.5), 1]),
        (rng.normal(size=(5000, 2)), [0, 0]),
    ):
        found = np.transpose(agreement(codes, other, weights))
        np.testing.assert_allclose(found, [expected] * 2, atol=0.04)


@pytest.mark.slow
def test_repeats_add_to_a_finished_run_and_leave_its_models_alone(sheet, brief, tmp_path):
    folder = tmp_path / "run"
    once = dimscan.fit(sheet[0], folder, **brief)
    before = snapshot(folder / "fits")
    run = dimscan.fit(sheet[0], folder, repeats=2, **brief)
    repeats = run.summary["repeats"]
    assert snapshot(folder / "fits") == before
    assert run.summary["curves"] == once.summary["curves"]
    assert repeats["seeds"] == [0, 1]
    assert repeats["curves"][0] == once.summary["curves"]["best"] != repeats["curves"][1]
    assert repeats["effective_dimension"][0]["best"] == [2, 2]
    variables = run.explain(rank=2).variables
    assert variables["correlation"].between(0.6, 1, inclusive="neither").all()
    assert (variables["span"] > 0.8).all()
    assert "least correlation across seeds" in run.report(rank=2).read_text()


@pytest.mark.slow
def test_a_scan_takes_folds_and_repeats_together(rng, tmp_path):
    values = planted(rng, 1000, [1, 0.3, 0.1, 0.002])
    options = {"depths": 0, "latents": 3, "temperature": 1e-3, "steps": 600, "scale": "center"}
    run = dimscan.scan(
        values, tmp_path, report=False, folds=2, repeats=2, progress=Recorder(), **options
    )
    lines = {line[0]: line[1] for line in counts(from_json(run.summary)).lines}
    assert lines["Over 2 folds"] == lines["Over 2 seeds"] == lines["95% interval"] == "3"
    assert run.summary["intervals"]["units"] == 1000
    assert "pooled over 2-fold" in run.report().read_text()
