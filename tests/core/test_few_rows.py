"""Few rows are cross-validated, and give models of all of them whose errors hold on new rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import instant, planted, relative_error
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeCV

from dimscan import EffectiveClassifier, EffectiveRegressor, EffectiveVariables
from dimscan.core.fit import fit
from dimscan.core.search import Goal
from dimscan.datasets.synthetic import curved
from dimscan.intake.dataset import Dataset
from dimscan.intake.prepare import prepare
from dimscan.methods.registry import METHODS
from dimscan.numerics.intervals import margins
from dimscan.numerics.pca import cross_validated_errors
from dimscan.settings import FitSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SPECTRUM = 0.6 ** np.arange(10)


def numbered(rows, **related):
    """The first feature is each row's number."""
    values = np.column_stack([np.arange(rows), np.random.default_rng(0).normal(size=(rows, 3))])
    return Dataset(values, tuple("abcd"), **related)


def numbers_in(data, part):
    return data.basis.scaler.undo(data.parts[part].values)[:, 0].round().astype(int)


@pytest.mark.parametrize("related", ["groups", "times"])
def test_every_row_is_tested_once_and_its_unit_stays_whole(related):
    units = np.arange(200) // 20
    data = prepare(numbered(200, **{related: units}), 0, True, settings=FitSettings()).data
    tested = [numbers_in(fold, 2) for fold in data.folds]
    assert len(tested) == 5
    assert sorted(np.concatenate(tested)) == list(range(200))
    for fold, own in zip(data.folds, tested, strict=True):
        learnt = numbers_in(fold.arranged(), 0)
        assert len(learnt) + len(own) == 200
        assert not {*units[learnt]} & {*units[own]}


@pytest.mark.parametrize(
    ("rows", "rank", "folds", "learnt"),
    [(2000, None, 5, 2000), (2001, None, 1, 2001), (500, 2, 1, 500), (10_001, None, 0, 7001)],
)
def test_the_rows_decide_how_they_are_used(rows, rank, folds, learnt):
    data = prepare(numbered(rows), 0, True, settings=FitSettings(rank=rank)).data
    assert (len(data.folds), data.trained_rows) == (folds, learnt)


@pytest.mark.parametrize(("rows", "options"), [(60, {}), (3000, {}), (300, {"n_components": 6})])
def test_the_components_are_those_of_all_rows(rows, options):
    values = planted(np.random.default_rng(0), rows, SPECTRUM)
    own = EffectiveVariables(encoder="pca", scale="center", **options).fit_transform(values)
    theirs = PCA(6).fit_transform(values)
    assert np.abs(np.diag(np.corrcoef(own[:, :6].T, theirs.T), 6)).min() > 1 - 1e-6


def test_a_curved_model_of_all_rows_beats_the_tested_ones_and_stays_in_its_band():
    values = curved(4200, 2, 16, 0.01, seed=0)
    model = EffectiveVariables(0.01).fit(values[:200])
    band, rank = model.summary_["intervals"]["curves"]["best"], model.n_components_
    assert model.summary_["chosen"]["best"][rank] != "pca"
    assert band["low"][rank] < 1 - model.score(values[200:]) < model.error_


def test_no_error_comes_from_a_model_that_saw_the_rows():
    """Of so wide a table of noise, the delivered PCA rebuilds every row exactly."""
    values = np.random.default_rng(0).normal(size=(40, 400))
    model = EffectiveVariables(0.05).fit(values)
    assert min(model.summary_["curves"]["best"]) > 0.85
    assert model.summary_["effective_dimension"][0]["best"] is None


def test_wide_rows_serve_every_rank_though_a_model_is_tuned_on_fewer():
    values = curved(130, 1, 400, 0.1, seed=0)
    methods = [METHODS[name] for name in ("pca", "linear_encoder", "projected")]
    settings = FitSettings("quick")
    data = prepare(Dataset(values, tuple(map(str, range(400)))), 0, True, settings=settings).data
    assert np.isfinite(fit(data, Goal(settings, methods)).summary.best.errors).all()


def test_a_users_own_test_rows_change_no_model_and_give_its_very_error(tmp_path):
    values = curved(500, 2, 8, 0.02, seed=0)
    runs = [instant(values[:160], tmp_path / f"{n}", test=values[n : n + 150]) for n in (200, 350)]
    first, second = (run.encode(values, rank=2).to_numpy() for run in runs)
    np.testing.assert_array_equal(first, second)
    run, tested = runs[0], values[200:350]
    assert run.summary["trained_rows"]["delivered"] == 160
    rebuilt = run.decode(run.encode(tested, rank=2)).to_numpy()
    assert relative_error(run, tested, rebuilt) == pytest.approx(
        run.summary["curves"]["best"][2], 1e-3
    )


def test_the_band_holds_the_error_that_the_delivered_axes_have_in_truth():
    held = []
    for seed in range(30):
        values = np.random.default_rng(seed).normal(size=(50, 10)) * np.sqrt(SPECTRUM)
        model = EffectiveVariables(0.2, random_state=seed, scale="center").fit(values)
        axes = np.linalg.qr(model.components_.T)[0]
        moments = np.diag(SPECTRUM) + np.outer(model.mean_, model.mean_)
        truth = 1 - np.trace(axes.T @ moments @ axes) / np.trace(moments)
        band = model.summary_["intervals"]["curves"]["best"]
        held.append(band["low"][model.n_components_] <= truth <= band["high"][model.n_components_])
    assert np.mean(held) >= 0.9


def test_folds_that_differ_more_than_their_rows_explain_widen_the_band():
    rng, starts = np.random.default_rng(0), range(0, 500, 100)
    errors = np.column_stack([np.ones(500), 0.1 * rng.lognormal(0, 0.2, 500)])
    alone, alike = (np.log(margins(errors, 0, each)[1]) for each in ([0], starts))
    luck = np.array([-0.2, -0.1, 0, 0.1, 0.2])
    errors[:, 1] *= np.repeat(1 + luck, 100)
    assert alike < 3 * alone < 0.06
    assert np.log(margins(errors, 0, starts)[1]) == pytest.approx(1.96 * luck.std(ddof=1), rel=0.15)


def test_pcas_cross_validated_errors_match_a_plain_reference():
    values, folds = planted(np.random.default_rng(0), 30, SPECTRUM), np.arange(30) % 3
    found = cross_validated_errors(values, np.full(30, 1 / 30), folds)
    rebuilt = np.empty_like(values)
    for fold in range(3):
        pca = PCA(4).fit(values[folds != fold])
        rebuilt[folds == fold] = pca.inverse_transform(pca.transform(values[folds == fold]))
    assert found[4] == pytest.approx(np.sum((values - rebuilt) ** 2) / 30)


def test_the_seed_hardly_moves_the_error_of_a_small_table():
    values = planted(np.random.default_rng(0), 100, SPECTRUM)
    models = [EffectiveVariables(0.05, random_state=seed).fit(values) for seed in range(8)]
    assert len({each.n_components_ for each in models}) == 1
    assert np.std(np.log([each.error_ for each in models])) < 0.02


def test_sixty_rows_that_a_line_separates_are_classed_as_by_logistic_regression():
    gaps = []
    for seed in range(4):
        values = np.random.default_rng(seed).normal(size=(2060, 5))
        classes = values.sum(axis=1) > 0
        own, peer = (
            each.fit(values[:60], classes[:60]).score(values[60:], classes[60:])
            for each in (EffectiveClassifier(random_state=seed), LogisticRegression())
        )
        gaps.append(own - peer)
    assert min(gaps) > -0.05


def test_forty_wide_rows_predict_as_well_as_tuned_ridge_and_noise_predicts_nothing():
    errors, false = [], 0
    for seed in range(12):
        rng = np.random.default_rng(seed)
        hidden = rng.normal(size=(1040, 4))
        values = hidden @ rng.normal(size=(4, 100)) + rng.normal(size=(1040, 100))
        target = hidden[:, 0] + 0.8 * rng.normal(size=1040)
        models = EffectiveRegressor(random_state=seed), RidgeCV(np.geomspace(1, 1e5, 20))
        guesses = (each.fit(values[:40], target[:40]).predict(values[40:]) for each in models)
        errors.append([np.mean((each - target[40:]) ** 2) for each in guesses])
        false += EffectiveRegressor().fit(values[:40], rng.normal(size=40)).n_components_
    own, peer = np.sqrt(np.mean(errors, axis=0))
    assert own < 1.03 * peer
    assert false <= 2


@pytest.mark.parametrize(("rows", "holds"), [(100, True), (20_000, False)])
def test_a_targets_interval_holds_a_higher_count_until_the_rows_rule_it_out(rows, holds):
    """One cause drives all six targets, and none has any other."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, 6))
    targets = 0.5 * values[:, [0]] + rng.normal(size=(rows, 6))
    summary = EffectiveRegressor(0.01).fit(values, targets).summary_
    row = summary["effective_dimension"][1]
    assert row["best"] == 1
    assert (row["interval"][1] > 1) == holds


@pytest.mark.parametrize("rank", [None, 4])
def test_the_expected_errors_of_filling_hold_though_the_run_learnt_from_all_rows(tmp_path, rank):
    ratios = []
    for seed in range(3):
        values = pd.DataFrame(curved(1100, 3, 25, 0.1, seed)).add_prefix("x")
        new = values[100:].mask(np.random.default_rng(seed).random((1000, 25)) < 0.15)
        run = instant(values[:100], tmp_path / str(seed))
        missed = (run.impute(new, rank=rank).to_numpy() - values[100:].to_numpy())[new.isna()]
        ratios.append(
            np.mean(missed**2) / np.mean(run.imputation_errors(new, rank=rank).rms_error ** 2)
        )
    assert 0.7 < np.mean(ratios) < 1.25


@pytest.mark.slow
@pytest.mark.parametrize("rows", [1500, 3000])
def test_a_network_that_wins_its_trial_is_delivered_and_keeps_its_promise(tmp_path, rows):
    values = curved(rows + 3000, 3, 16, 0.003, seed=0)
    run = instant(values[:rows], tmp_path / "run", effort="quick", tolerance=0.001)
    networks = [k for k, name in enumerate(run.summary["chosen"]["best"]) if "network" in name]
    assert networks
    assert run.summary["trained_rows"]["delivered"] == rows
    for rank in networks:
        rebuilt = run.decode(run.encode(values[rows:], rank=rank)).to_numpy()
        error = relative_error(run, values[rows:], rebuilt)
        assert error < 1.25 * run.summary["intervals"]["curves"]["best"]["high"][rank]
