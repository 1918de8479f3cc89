"""given= in the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import LAB_SHIFTS, in_batches, instant, refused
from scipy.sparse import csr_array
from sklearn.base import clone

from dimscan import EffectiveClassifier, EffectiveRegressor, EffectiveVariables

FEATURES, GIVEN = list("abcdef"), ["lab", "heat"]
ROWS = in_batches(600)
TRAIN, NEW = ROWS[:400], ROWS[400:]


def as_numbers(frame):
    return frame.assign(lab=frame["lab"].map("ABC".index)).to_numpy(np.float64)


@pytest.fixture(scope="module")
def model():
    return EffectiveVariables(given=GIVEN).fit(TRAIN)


@pytest.mark.filterwarnings("error::UserWarning")
def test_it_gives_the_codes_of_a_run_from_a_frame_an_array_or_a_pickle(model, tmp_path):
    codes = instant(TRAIN, tmp_path, given=GIVEN, tolerance=0.01).encode(NEW, tolerance=0.01)
    assert list(codes) == [*GIVEN, "z1", "z2"]
    of_array = clone(model).set_params(given=[2, 7], categories=[2]).fit(as_numbers(TRAIN))
    for own, rows in [
        (model, NEW),
        (pickle.loads(pickle.dumps(model)), NEW),
        (of_array, as_numbers(NEW)),
    ]:
        np.testing.assert_allclose(own.transform(rows), codes[["z1", "z2"]], atol=1e-5)
    rebuilt = of_array.inverse_transform(codes[["z1", "z2"]].to_numpy(), as_numbers(NEW))
    assert isinstance(rebuilt, np.ndarray)
    np.testing.assert_allclose(rebuilt, as_numbers(NEW), atol=0.3)


def test_the_given_columns_can_come_in_any_form_and_the_result_is_like_x(model):
    named = clone(model).set_output(transform="pandas").fit_transform(TRAIN)
    codes, expected = named.to_numpy(), model.inverse_transform(named, TRAIN)
    pd.testing.assert_frame_equal(expected, TRAIN, atol=0.3, check_dtype=False)
    for Z, given in [
        (named.join(TRAIN[GIVEN]), None),
        (np.column_stack([codes, TRAIN[GIVEN]]), None),
        (codes, TRAIN[GIVEN].to_numpy()),
        (named.assign(lab="A", heat=TRAIN["heat"]), TRAIN["lab"]),
    ]:
        pd.testing.assert_frame_equal(model.inverse_transform(Z, given), expected)
    moved = model.inverse_transform(named.join(TRAIN[GIVEN]), {"lab": "A"})
    assert set(moved["lab"]) == {"A"}
    shifts = LAB_SHIFTS[TRAIN["lab"].map("ABC".index)]
    np.testing.assert_allclose(moved[FEATURES], TRAIN[FEATURES] - shifts, atol=0.5)
    for given, message in [
        (None, 'no column "lab"'),
        (TRAIN[:5], "given has 5 rows"),
        (TRAIN.assign(lab="D"), 'the level "D"'),
    ]:
        with refused(message):
            model.inverse_transform(codes, given)


def test_its_shares_and_derivatives_are_those_of_the_variables(model):
    assert model.components_ is model.mean_ is None
    added = 1 - model.error_ - model.summary_["given"]["explained"]
    assert model.explained_variance_ratio_.sum() == pytest.approx(added)
    assert 0.99 < model.score(NEW) <= 1
    assert (model.novelty(NEW)["novelty"] > 1).mean() < 0.1
    codes, step = model.transform(NEW), np.array([0.05, 0])
    ahead, behind = (model.inverse_transform(codes + x, NEW)[FEATURES] for x in (step, -step))
    slopes = model.jacobian(codes, NEW)[:, :, 0]
    assert np.isnan(slopes[:, [2, 7]]).all()
    np.testing.assert_allclose(np.delete(slopes, [2, 7], 1), (ahead - behind) / 0.1, atol=5e-3)


def test_own_columns_are_never_the_given_ones():
    model = EffectiveVariables(n_components=2, encoder="columns", given=GIVEN).fit(TRAIN)
    kept = NEW.columns[model.get_support()]
    assert len(kept.intersection(FEATURES)) == 2
    np.testing.assert_array_equal(codes := model.transform(NEW), NEW[kept])
    np.testing.assert_allclose(
        model.inverse_transform(codes, NEW)[FEATURES], NEW[FEATURES], atol=0.5
    )


def test_a_batch_cannot_also_be_the_groups():
    with refused("are both --given and --group"):
        EffectiveVariables(given="lab").fit(TRAIN, groups=TRAIN["lab"])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_it_keeps_one_variable_where_none_is_needed():
    with pytest.warns(UserWarning, match="given columns alone meet the tolerance"):
        assert EffectiveVariables(0.6, given=GIVEN).fit_transform(TRAIN).shape == (400, 1)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_sparse_counts_give_the_codes_of_dense_ones():
    rates = np.exp(np.tile(TRAIN[FEATURES], 2) / 4 + 2)
    X = np.column_stack([as_numbers(TRAIN)[:, 2], np.random.default_rng(0).poisson(rates)])
    model = EffectiveVariables(n_components=2, counts=True, given=0, categories=0)
    codes = model.fit_transform(csr_array(X))
    np.testing.assert_allclose(codes, clone(model).fit_transform(X), atol=1e-5)
    rebuilt = model.inverse_transform(codes, {0: 2})
    np.testing.assert_allclose(rebuilt[:, 1:].sum(axis=1), 1, rtol=1e-5)
    assert set(rebuilt[:, 0]) == {2}
    with refused("Every column of X is given"):
        model.fit(csr_array(X[:, :1]))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [EffectiveRegressor, EffectiveClassifier])
def test_a_predictor_uses_them(kind):
    y = ROWS["a"] + ROWS["heat"] / 2
    y = y > y.median() if kind is EffectiveClassifier else y
    model = kind(given=GIVEN).fit(TRAIN, y[:400])
    assert model.score(NEW, y[400:]) > 0.9
    assert model.transform(NEW).shape == (200, model.n_components_)
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(model)).predict(NEW), model.predict(NEW)
    )
