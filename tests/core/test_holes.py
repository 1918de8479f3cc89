"""Incomplete rows in fits, scores and codes."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, equal_rows, instant, refused, same_run, undrawn_copy, with_holes
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.datasets.synthetic import curved
from dimscan.models.filler import Refinement
from dimscan.models.linear import pca_model
from dimscan.numerics.gaussian import Gaussian


@pytest.fixture(scope="module")
def whole():
    values = curved(1200, 2, 12, 0.01, seed=3) * np.geomspace(0.1, 100, 12) + 50
    return pd.DataFrame(values, columns=list("abcdefghijkl"))


@pytest.fixture(scope="module")
def gappy(whole):
    return with_holes(whole, 0.15)


@pytest.fixture(scope="module")
def gappy_run(gappy, tmp_path_factory):
    return instant(gappy, tmp_path_factory.mktemp("gappy") / "run", missing="keep")


@given(st.integers(0, 99), st.integers(2, 30), st.floats(0.05, 0.9))
def test_a_hole_gets_its_conditional_mean(seed, columns, share):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(columns, columns)))[0][: columns // 2]
    variances, mean = np.geomspace(10, 0.01, len(axes) + 1), rng.normal(size=columns)
    covariance = axes.T * (variances[:-1] - 0.01) @ axes + 0.01 * np.eye(columns)
    values, holes = rng.normal(size=(5, columns)), rng.random((5, columns)) < share
    found = Gaussian(mean, axes, variances).filled(values, holes)
    for row, own, hole in zip(values, found, holes, strict=True):
        slopes = np.linalg.solve(covariance[~hole][:, ~hole], covariance[~hole][:, hole])
        assert own[hole] == pytest.approx(mean[hole] + (row - mean)[~hole] @ slopes, abs=0.02)
        assert (own[~hole] == row[~hole]).all()


@pytest.mark.parametrize("hasty", [False, True])
def test_holes_that_depend_on_another_column_bias_neither_mean_nor_variances(rng, hasty):
    covariance = 0.8 + 0.2 * np.eye(4)
    values = rng.multivariate_normal(np.zeros(4), covariance, 8000)
    values[values[:, 0] > 0.3, 1] = np.nan
    found = Gaussian.fitted(equal_rows(values[:6000]), equal_rows(values[6000:]), rng, hasty=hasty)
    assert np.nanmean(values[:, 1]) < -0.4
    assert found.mean == pytest.approx(0, abs=0.06)
    assert found.variances[[0, -1]] == pytest.approx([3.4, 0.2], rel=0.12)


def test_a_fit_of_one_rank_fills_curved_holes_better_than_a_regression(whole, gappy, tmp_path):
    def miss(encoder):
        run = instant(gappy, tmp_path / encoder, missing="keep", rank=2, encoder=encoder)
        misses = (run.impute(gappy, progress=Recorder()) - whole) / whole.std()
        return np.median(np.abs(misses.to_numpy()[gappy.isna()]))

    assert miss("network") < 0.7 * miss("pca")


def test_the_training_rows_of_a_wide_table_do_not_keep_their_first_guess(rng):
    whole = rng.normal(size=(50, 8)) * 0.7 ** np.arange(8) @ rng.normal(size=(8, 300))
    gappy = with_holes(whole, 0.3)
    found = Gaussian.fitted(equal_rows(gappy[:40]), equal_rows(gappy[40:]), rng)
    missed = found.filled(np.nan_to_num(gappy), holes := np.isnan(gappy)) - whole
    assert np.mean(missed[holes] ** 2) < 0.002 * whole.var()


@pytest.mark.parametrize("encoder", ["network", "pca"])
def test_a_missing_cell_adds_nothing_to_the_error_or_the_variance(gappy, tmp_path, encoder):
    train, checked, test = gappy[:750], gappy[750:900], gappy[900:].reset_index(drop=True)
    run = instant(train, tmp_path, missing="keep", validation=checked, test=test, encoder=encoder)
    basis = load_file(run.path / "basis.safetensors")
    rebuilt = run.decode(run.encode(test, rank=3))[list(test)]
    missed, whole = (
        np.nansum(((test - each) / basis["scale"]) ** 2) for each in (rebuilt, basis["mean"])
    )
    assert run.summary["curves"]["best"][3] == pytest.approx(missed / whole, rel=2e-3)
    assert run.summary["test_d0"] == pytest.approx(whole / len(test), rel=1e-4)


@pytest.mark.usefixtures("one_split")
def test_holes_are_counted_and_cost_the_answer_little(gappy_run, gappy, whole, tmp_path):
    summary, holes = gappy_run.summary, gappy.isna()
    assert summary["dropped_rows"] == 0
    assert sum(summary["rows"].values()) == 1200
    assert summary["holes"]["cells"] == holes.sum().sum()
    assert summary["holes"]["rows"] == holes.any(axis=1).sum()
    complete = instant(whole, tmp_path)
    assert abs(gappy_run.effective_dimension("5%") - complete.effective_dimension("5%")) <= 1
    assert gappy_run.effective_dimension("5%") < gappy_run.effective_dimension("5%", "pca")


def test_no_refined_guess_runs_away_from_the_data(rng):
    values, holes = rng.normal(size=(50, 3)), rng.random((50, 3)) < 0.4
    misses = Gaussian(np.zeros(3), np.eye(3)[:1], np.ones(2))
    unbounded = Refinement(
        pca_model(3 * np.eye(3)), 3, misses, steps=3
    )  # each step multiplies by 9
    assert np.abs([*unbounded.each_step(values, holes)][-1]).max() > 100
    bounded = unbounded._replace(ends=np.array([[-2.0] * 3, [2.0] * 3]))
    assert (np.abs([*bounded.each_step(values, holes)]) <= np.maximum(np.abs(values), 2)).all()


@pytest.mark.parametrize("encoder", [None, "pca", "linear", "columns"])
def test_every_row_with_data_gets_codes_near_its_complete_ones(gappy_run, gappy, whole, encoder):
    rows, said = gappy.copy(), Recorder()
    rows.iloc[7] = np.nan
    codes = gappy_run.encode(rows, rank=3, encoder=encoder, progress=said)
    assert list(np.flatnonzero(codes.isna().any(axis=1))) == [7]
    assert said.warnings == ["1 row(s) have no value, so their codes are missing."]
    true = gappy_run.encode(whole, rank=3, encoder=encoder)
    assert (((codes - true) ** 2).mean() / true.var()).max() < 0.05


def test_a_row_with_holes_has_the_same_codes_whatever_is_beside_it(gappy_run, gappy):
    codes = gappy_run.encode(gappy, rank=2, errors=True, novelty=True)
    alone = gappy_run.encode(gappy[10:14], rank=2, errors=True, novelty=True)
    pd.testing.assert_frame_equal(alone.iloc[:, :4], codes.iloc[10:14, :4], atol=1e-4)
    assert (codes["novelty"] > 1).mean() < 0.03


def test_incomplete_rows_are_used_unasked_and_an_empty_row_is_counted(whole, tmp_path):
    rows = whole.mask(np.eye(12, dtype=bool)[np.arange(1200) % 12])
    rows.iloc[:3] = np.nan
    summary = instant(rows, tmp_path / "kept", encoder="pca").summary
    assert any("pass --missing drop" in each for each in summary["warnings"])
    assert summary["dropped_rows"] == 3
    assert summary["holes"]["rows"] == 1197
    with refused("--missing keep"):
        instant(rows, tmp_path / "dropped", missing="drop")


def test_a_run_of_complete_rows_encodes_incomplete_ones_unless_told_not_to(instant_run, sheet):
    rows, said = with_holes(sheet[1][:300], 0.1), Recorder()
    refused = instant_run.encode(rows, rank=3, missing="drop", progress=said).to_numpy()
    assert (np.isnan(refused[:, 0]) == np.isnan(rows).any(axis=1)).all()
    assert "--missing keep" in said.warnings[0]
    codes = instant_run.encode(rows, rank=3, progress=said).to_numpy()
    assert f"{np.isnan(rows).any(axis=1).sum()} incomplete row(s)" in " ".join(said.notices)
    true = instant_run.encode(sheet[1][:300], rank=3).to_numpy()
    assert np.mean((codes - true) ** 2) < 0.01 * true.var()
    complete = ~np.isnan(refused)
    assert codes[complete] == pytest.approx(refused[complete], abs=1e-5)


@pytest.mark.slow
def test_a_fit_with_holes_repeats_and_resumes_exactly(gappy_run, gappy, tmp_path):
    folder = undrawn_copy(gappy_run, tmp_path / "again")
    assert instant(gappy, folder, missing="keep").summary == gappy_run.summary
    same_run(instant(gappy, tmp_path / "fresh", missing="keep"), gappy_run)
    with refused("its rows or columns differ"):
        instant(gappy, folder, missing="drop")


@pytest.mark.slow
def test_folds_and_repeats_take_holes(gappy, tmp_path):
    summary = instant(gappy[:200], tmp_path, missing="keep", folds=3, repeats=2).summary
    assert summary["folds"]["count"] == 3
    assert summary["repeats"]["seeds"] == [0, 1]
    assert 0 < summary["curves"]["best"][3] < 0.2


def test_logs_and_angles_take_holes(rng, tmp_path):
    turn, size = rng.uniform(0, 360, 500), rng.normal(size=500)
    radians = np.radians(turn)
    frame = pd.DataFrame({"turn": turn, "x": np.cos(radians), "y": np.sin(radians), "size": size})
    frame["mass"] = np.exp(3 * size)
    gappy = frame.mask(np.eye(5, dtype=bool)[np.arange(500) % 5] & (np.arange(500) < 200)[:, None])
    run = instant(gappy, tmp_path, missing="keep", log=["mass"], periodic=["turn"], encoder="pca")
    filled = run.impute(gappy)
    assert np.abs((filled.turn - turn + 180) % 360 - 180).max() < 2
    assert filled.mass.to_numpy() == pytest.approx(frame.mass.to_numpy(), rel=0.05)


@pytest.mark.slow
def test_features_with_holes_predict_a_target(gappy, whole, tmp_path):
    target = (whole.a / whole.a.std() + whole.k / whole.k.std()).mask(whole.index < 5)
    run = instant(gappy.assign(y=target), tmp_path, target="y", missing="keep")
    assert run.summary["dropped_rows"] == 5
    predicted = run.predict(gappy, tolerance="auto").iloc[:, -1]
    assert predicted.notna().all()
    assert ((predicted - target) ** 2).mean() < 0.05 * target.var()
    assert run.impute(gappy).notna().all(axis=None)


@pytest.mark.slow
def test_networks_take_holes(gappy, tmp_path, brief):
    run = dimscan.fit(gappy, tmp_path, missing="keep", **brief)
    assert run.summary["fits"]["total"] > 0
    assert run.summary["curves"]["best"][2] < 0.3 * run.summary["curves"]["pca"][2]
    assert run.encode(gappy, rank=2).notna().all(axis=None)


@pytest.mark.parametrize("levels", [2, 5])
def test_holes_do_not_make_discrete_rows_look_like_copies(rng, levels):
    values = with_holes(rng.integers(levels, size=(1000, 8 if levels == 2 else 4)), 0.2)
    warnings = dimscan.inspect(values, missing="keep")["warnings"]
    assert not [each for each in warnings if "nearly repeat" in each or "near copy" in each]


def test_a_scan_refuses_holes_and_names_the_command_that_takes_them(gappy, tmp_path):
    with refused("fit"):
        dimscan.scan(gappy, tmp_path, missing="keep")


@pytest.mark.filterwarnings("ignore:Only")
@pytest.mark.usefixtures("one_split")
def test_estimators_accept_nan(gappy, whole):
    model = EffectiveVariables("5%", effort="instant", missing="keep").fit(gappy[:500])
    codes = pickle.loads(pickle.dumps(model)).transform(gappy[500:])
    rebuilt = model.inverse_transform(codes)
    assert np.mean((rebuilt - whole[500:]) ** 2 / whole.var()) < 0.12
    regressor = EffectiveRegressor("auto", effort="instant", missing="keep")
    regressor.fit(gappy[:500].drop(columns="a"), whole.a[:500])
    assert regressor.score(gappy[500:].drop(columns="a"), whole.a[500:]) > 0.8


@pytest.mark.filterwarnings("ignore:Only", "ignore:Left out")
def test_an_estimator_says_when_it_keeps_holes_unasked(gappy, whole):
    model = EffectiveVariables("20%", effort="instant", encoder="pca")
    with pytest.warns(UserWarning, match="incomplete rows are used"):
        assert model.fit(gappy[:300]).summary_["dropped_rows"] == 0
    with pytest.warns(UserWarning, match="incomplete rows are used"):
        assert np.isfinite(model.fit(whole[:300]).transform(gappy)).all()
    assert model.set_params(missing="drop").fit(gappy[:300]).summary_["dropped_rows"] > 200
    with pytest.raises(ValueError, match='missing="keep"'):
        model.transform(gappy)


def test_a_few_rows_with_holes_fit_without_a_split(whole):
    rows = with_holes(whole[:12], 0.1)
    with pytest.warns(UserWarning, match="rows"):
        codes = EffectiveVariables(missing="keep").fit_transform(rows)
    assert codes.shape[0] == 12
    assert np.isfinite(codes).all()
