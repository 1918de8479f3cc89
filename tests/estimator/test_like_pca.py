"""What a user of scikit-learn's PCA expects of `EffectiveVariables`."""

import pickle
import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables, InputError
from dimscan.datasets.synthetic import curved
from dimscan.estimator.shortcut import Shortcut
from dimscan.methods.kernel.weight_search import WeightSearch

pytestmark = pytest.mark.filterwarnings("ignore:Only .* rows are held out")
SPREADS = np.array([8, 4, 2, 1, 0.5, 0.25])


def gaussian(rows=3000, seed=0):
    turn = np.linalg.qr(np.random.default_rng(1).normal(size=(6, 6)))[0]
    return np.random.default_rng(seed).normal(size=(rows, 6)) * SPREADS @ turn + 50


def bent(rows=1500):
    """A long, narrow sheet that is rolled into a third of a cylinder, in 8 columns."""
    rng = np.random.default_rng(0)
    along, across = rng.uniform(-1.2, 1.2, rows), rng.uniform(-0.15, 0.15, rows)
    sheet = np.column_stack([np.sin(along), np.cos(along), across])
    turn = np.linalg.qr(rng.normal(size=(8, 3)))[0].T
    return sheet @ turn + 0.002 * rng.normal(size=(rows, 8)), np.column_stack([along, across])


def counts(rows=600):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(rows, 2)) @ rng.normal(size=(2, 25)) / 2
    return rng.poisson(30 * np.exp(logits)).astype(float)


def mixed():
    frame = pd.DataFrame(bent(600)[0]).add_prefix("x")
    return frame.assign(side=np.where(frame["x0"] > frame["x0"].median(), "left", "right"))


@pytest.fixture(scope="module")
def sheet():
    X, truth = bent()
    return X, truth, EffectiveVariables(n_components=2, scale="center").fit(X)


@pytest.mark.parametrize("whiten", [False, True])
def test_on_gaussian_rows_it_is_pca(whiten):
    X = gaussian()
    own = EffectiveVariables(n_components=3, scale="center", whiten=whiten).fit(X)
    pca = PCA(3, whiten=whiten).fit(X / X.std(axis=0).dot(X.std(axis=0)) ** 0.5 * 6**0.5)
    assert own.explained_variance_ratio_ == pytest.approx(pca.explained_variance_ratio_, abs=0.03)
    assert own.explained_variance_ == pytest.approx(pca.explained_variance_, rel=0.1)
    wanted = np.ones(3) if whiten else own.explained_variance_
    assert own.transform(X).var(axis=0) == pytest.approx(wanted, rel=0.08)
    assert own.score(gaussian(seed=2)) == pytest.approx(84 / (SPREADS @ SPREADS), abs=0.003)


def test_codes_keep_the_distances_along_a_bent_sheet(sheet):
    X, truth, model = sheet
    codes, scaled = model.transform(X), X / np.sqrt(X.var(axis=0).mean())
    assert model.error_ < 0.002  # where PCA spends its second variable on the bend
    assert np.corrcoef(pdist(codes[:300]), pdist(truth[:300]))[0, 1] > 0.99
    assert pdist(codes[:300]).mean() == pytest.approx(pdist(scaled[:300]).mean(), rel=0.05)
    kept = model.summary_["neighbours"]
    assert kept["best"][2] > 0.8 > 0.4 > kept["pca"][2]


def test_the_shares_add_up_to_what_is_kept(sheet):
    X, _, model = sheet
    assert model.explained_variance_ratio_.sum() == pytest.approx(1 - model.error_)
    assert model.explained_variance_ == pytest.approx(model.transform(X).var(axis=0), rel=0.1)
    lost = np.sum((X - model.inverse_transform(model.transform(X))) ** 2)
    assert 1 - model.score(X) == pytest.approx(lost / np.sum((X - model.mean_) ** 2), rel=1e-4)


def test_a_score_takes_weights_and_can_choose_a_number(sheet):
    X, _, model = sheet
    assert model.score(X, sample_weight=np.arange(len(X)) < 9) == pytest.approx(model.score(X[:9]))
    search = GridSearchCV(EffectiveVariables(), {"n_components": [1, 2]}, cv=2).fit(X)
    assert search.best_params_ == {"n_components": 2}


@pytest.mark.parametrize(
    "options", [{}, {"whiten": True}, {"rotate": "varimax"}, {"encoder": "pca"}]
)
def test_the_mean_and_the_components_give_the_codes(options):
    X = np.column_stack([bent()[0] * np.arange(1, 9) + 1000, np.full(1500, 7.0)])
    with pytest.warns(UserWarning, match="constant"):
        model = EffectiveVariables(n_components=2, **options).fit(X)
    for each in (model, pickle.loads(pickle.dumps(model))):
        assert each.transform(X) == pytest.approx((X - model.mean_) @ model.components_.T, abs=1e-7)


@pytest.mark.parametrize(
    "options", [{"whiten": True}, {"rotate": "varimax"}, {"whiten": True, "rotate": "varimax"}]
)
@pytest.mark.parametrize("encoder", ["linear", "pca"])
def test_a_convention_changes_no_reconstruction(options, encoder):
    X = curved(1000, 3, 10, 0.01, seed=0)
    plain, other = (
        EffectiveVariables(n_components=3, encoder=encoder, **own).fit(X) for own in ({}, options)
    )
    first, second = plain.transform(X), other.transform(X)
    assert np.abs(first - second).max().max() > 0.1
    assert other.inverse_transform(second) == pytest.approx(
        plain.inverse_transform(first), abs=1e-3
    )
    if other.whiten:
        assert np.cov(second.T) == pytest.approx(np.eye(3), abs=0.1)
    else:
        assert pdist(second[:50]) == pytest.approx(pdist(first[:50]))


def test_varimax_finds_planted_groups_of_columns():
    rng = np.random.default_rng(0)
    factors = rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], 2000)
    X = np.repeat(factors, [5, 3], axis=1) + 0.1 * rng.normal(size=(2000, 8))
    weights = EffectiveVariables(n_components=2, rotate="varimax").fit(X).components_
    wanted = np.repeat(np.diag([5**-0.5, 3**-0.5]), [5, 3], axis=1)
    assert weights == pytest.approx(wanted, abs=0.03)


@pytest.mark.parametrize(
    ("X", "options", "within"),
    [
        (bent()[0] * np.arange(1, 9), {}, 1e-6),
        (bent()[0], {"encoder": "pca", "rotate": "varimax"}, 1e-6),
        (bent()[0], {"encoder": "columns"}, 1e-6),
        (curved(1000, 3, 30, 0.1, seed=0), {"n_components": 23}, 1e-6),
        (counts(), {"counts": True}, 0.02),  # whose differences are of float32's
        (counts(), {"counts": True, "encoder": "pca"}, 0.02),
        (mixed(), {"categories": "auto"}, 1e-6),
    ],
)
def test_the_jacobian_is_the_slope_of_the_decoder(X, options, within):
    model = EffectiveVariables(**{"n_components": 2} | options).fit(X)
    codes, codec = np.asarray(model.transform(X[:5])), model._codec
    found, precise = model.jacobian(codes), codec.model.in_float64()
    numbers = ~codec.scaler.is_category
    assert found.shape == (5, X.shape[1], model.n_components_)
    assert np.isnan(found[:, ~numbers]).all()
    for variable, step in enumerate(within ** (2 / 3) / 10 * np.eye(model.n_components_)):
        above, below = (
            codec.scaler.undo(
                codec.distortion.mean(precise.decode(each[:, np.argsort(model._order)]))
            )
            for each in (codes + step, codes - step)
        )
        slopes = (above - below)[:, numbers] / (2 * step.max())
        assert found[:, numbers, variable] == pytest.approx(
            slopes, abs=within * np.abs(slopes).max()
        )


@pytest.mark.parametrize("options", [{"rotate": "varimax"}, {"encoder": "columns", "keep": [7, 2]}])
def test_the_exported_graphs_do_what_it_does_even_after_pickling(tmp_path, options):
    X = bent()[0].astype(np.float32)
    model = pickle.loads(pickle.dumps(EffectiveVariables(n_components=2, **options).fit(X)))
    encoder, decoder = map(onnxruntime.InferenceSession, model.export(tmp_path))
    (codes,) = encoder.run(None, {"features": X})
    assert codes == pytest.approx(model.transform(X), abs=1e-4)
    assert decoder.run(None, {"codes": codes})[0] == pytest.approx(
        model.inverse_transform(codes), abs=1e-3
    )


def test_it_explains_itself_as_a_run_does(sheet, tmp_path):
    X, _, model = sheet
    run = dimscan.fit(X, tmp_path, rank=2, scale="center", effort="instant", report=False)
    own, other = model.explain(), run.explain()
    assert run.encode(X).to_numpy() == pytest.approx(model.transform(X), abs=1e-5)
    for name in ("weights", "shares", "features"):
        pd.testing.assert_frame_equal(getattr(own, name), getattr(other, name), atol=1e-3)
    assert list(own.worst_rows.index) == list(other.worst_rows.index)
    with pytest.raises(InputError, match="pickled"):
        pickle.loads(pickle.dumps(model)).explain()


def test_only_what_is_wanted_is_searched(monkeypatch):
    X, grown, grow = curved(1500, 3, 24, 0.01, seed=0), set(), WeightSearch.grow
    monkeypatch.setattr(
        WeightSearch, "grow", lambda self, rank: (grow(self, rank), grown.add(len(self.found)))
    )
    summary = EffectiveVariables(n_components=4, tolerance=0.2).fit(X).summary_
    assert not grown
    assert [rank for rank, error in enumerate(summary["curves"]["best"]) if error] == [0, 4]
    assert {row["best"] for row in summary["effective_dimension"]} == {None}
    model = EffectiveVariables(0.05).fit(X)
    assert grown == {*range(1, model.n_components_ + 2)}
    assert model.summary_["curves"]["best"][model.n_components_ + 1] is None
    assert not [each for each in model.summary_["findings"] if "out of reach" in each]


def test_the_share_to_keep_is_understood_or_warned_of():
    X = gaussian()
    assert EffectiveVariables(n_components=0.95, scale="center").fit(X).n_components_ == 3
    with pytest.warns(UserWarning, match="PCA's 0.95 is a tolerance of 0.05"):
        assert EffectiveVariables(0.95).fit(X).n_components_ == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_components": 7}, "n_components=7 is more than .* at most 6"),
        ({"n_components": 0}, "n_components=0 is not valid"),
        ({"n_components": 2.5}, "n_components=2.5 is not valid"),
        ({"n_components": "mle"}, "n_components='mle' is not valid"),
        ({"tolerance": 2}, "pass n_components=2"),
        ({"rotate": "promax"}, "Choose from: varimax"),
        ({"whiten": True, "encoder": "columns"}, "as they are"),
    ],
)
def test_what_cannot_be_done_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        EffectiveVariables(**options).fit(gaussian(300))


@pytest.mark.parametrize("rows", [8, 60, 400])
@pytest.mark.parametrize("rank", [1, 5, 6])
def test_any_number_of_variables_is_given(rows, rank):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = EffectiveVariables(n_components=rank).fit(X := gaussian(rows))
    assert model.transform(X).shape == (rows, rank)
    assert (model.score(X) > 1 - 1e-9) == (rank == 6)


def test_a_predictor_takes_a_number_beyond_those_that_help():
    X = gaussian(800)
    model = EffectiveRegressor(n_components=3).fit(X, y := X[:, 0] - X[:, 1])
    assert model.transform(X) == pytest.approx((X - model.mean_) @ model.components_.T, abs=1e-5)
    assert model.transform(X).shape == (800, 3)
    assert model.score(X, y) > 0.99


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (60, {}, "model is linear.* at most 1"),
        (12, {}, "at most 1"),
        (400, {"encoder": "columns"}, None),
    ],
)
@pytest.mark.filterwarnings("ignore:There are too few rows")
def test_a_predictor_gives_the_number_or_says_why_not(rows, options, message):
    X, model = gaussian(rows), EffectiveRegressor(n_components=4, **options)
    if message:
        with pytest.raises(InputError, match=message):
            model.fit(X, X[:, 0])
    else:
        assert model.fit_transform(X, X[:, 0] + X[:, 1]).shape == (rows, 4)


def test_the_shortcut_serves_only_rows_that_need_no_warning(sheet):
    X, _, model = sheet
    shortcut = model._fitted_model.shortcut
    assert isinstance(shortcut, Shortcut)
    assert shortcut.codes(X) == pytest.approx(model._codec.encode(X), abs=1e-9)
    for row, column, value in ((700, 3, np.nan), (701, 0, -9999), (3, 7, np.inf), (9, 2, 40)):
        spoilt = X.copy()
        spoilt[row, column] = value
        assert shortcut.codes(spoilt) is None
    unrelated = np.random.default_rng(0).permuted(X, axis=0)  # each column keeps its range
    with pytest.warns(UserWarning, match="the error is"):
        model.transform(unrelated)
