"""The estimators, as scikit-learn and its users expect them to behave."""

from copy import deepcopy

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import planted
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from dimscan import EffectiveClassifier, EffectiveRegressor, EffectiveVariables

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
TIED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "any 8 columns rebuild its 9 rows exactly"
    for kind in ("dense", "sparse")
}


@estimator_checks.parametrize_with_checks(
    [
        *(EffectiveVariables(encoder=each) for each in ("network", "columns")),
        EffectiveVariables(n_components=2, whiten=True, rotate="varimax"),
    ],
    expected_failed_checks=lambda estimator: TIED if estimator.encoder == "columns" else {},
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@estimator_checks.parametrize_with_checks([EffectiveRegressor(), EffectiveClassifier()])
def test_scikit_learns_checks_of_predictors(estimator, check):
    check(estimator)


@pytest.mark.usefixtures("untrained")
def test_a_regressor_gives_its_variables_and_their_weights(rng):
    features = pd.DataFrame(rng.normal(3, [1, 10, 100, 0], (400, 4)), columns=list("abcd"))
    cause = features @ [1, 0.1, 0, 0]
    targets = pd.DataFrame({"up": cause, "down": 5 - 2 * cause}) + rng.normal(0, 0.01, (400, 2))
    model = EffectiveRegressor(encoder="linear").fit(features, targets)
    assert (model.n_components_, model.summary_["task"]["targets"]) == (1, ["up", "down"])
    np.testing.assert_allclose(
        model.components_ / model.components_[0, 0], [[1, 0.1, 0, 0]], atol=2e-3
    )
    assert np.ptp(model.transform(features) - features.to_numpy() @ model.components_.T) < 1e-6
    assert 1 - model.score(features, targets) == pytest.approx(model.error_, rel=0.5)


@pytest.mark.usefixtures("untrained")
def test_a_classifier_of_noise_warns_and_predicts_the_frequencies(rng):
    features, labels = rng.normal(size=(300, 4)), rng.permutation(["a"] * 200 + ["b"] * 100)
    with pytest.warns(UserWarning, match="the answer is 0 variables"):
        model = EffectiveClassifier().fit(features, labels)
    assert model.transform(features).shape == (300, model.n_components_) == (300, 0)
    np.testing.assert_allclose(model.predict_proba(features[:2]), [[2 / 3, 1 / 3]] * 2, atol=0.01)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
    ],
)
def test_scikit_learns_checks_of_names(check):
    check("EffectiveVariables", EffectiveVariables())


@pytest.mark.slow
def test_a_curved_sheet_goes_through_a_pipeline_and_joblib(sheet, tmp_path, brief):
    train, new = (pd.DataFrame(rows).add_prefix("band") for rows in sheet)
    pipeline = make_pipeline(EffectiveVariables(effort="quick"), LinearRegression())
    pipeline.set_output(transform="pandas").fit(train, train.band0)
    joblib.dump(pipeline, tmp_path / "pipeline.joblib")
    restored = joblib.load(tmp_path / "pipeline.joblib")
    np.testing.assert_array_equal(restored.predict(new), pipeline.predict(new))

    variables = restored[0]
    codes = variables.transform(new)
    assert (variables.n_components_, list(codes)) == (2, ["z1", "z2"])
    error = np.mean(((variables.inverse_transform(codes) - new) / new.std()) ** 2)
    assert error == pytest.approx(variables.error_, rel=0.3)
    with pytest.raises(ValueError, match="decodes 2"):
        variables.inverse_transform(codes[["z1"]])


def test_weights_decide_which_rows_matter(rng):
    along_x, along_y = rng.normal(size=(2, 60, 1)) * np.eye(2)[:, None]
    values = np.vstack([along_x, along_y])
    variables = EffectiveVariables(scale="center")
    assert variables.fit(values).n_components_ == 2
    assert variables.fit(values, sample_weight=np.repeat([1e-6, 1], 60)).n_components_ == 1
    rebuilt = variables.inverse_transform(variables.transform(along_y))
    np.testing.assert_allclose(rebuilt, along_y, atol=1e-3)


def test_too_few_rows_to_split_give_scikit_learns_pca_with_a_warning(rng):
    values = planted(rng, 15, [9, 4, 1, 1e-3])
    with pytest.warns(UserWarning, match="too few rows to hold any out"):
        variables = EffectiveVariables(scale="center").fit(values)
    pca = PCA(0.99).fit(values)
    expected = pca.inverse_transform(pca.transform(values))
    np.testing.assert_allclose(variables.inverse_transform(variables.transform(values)), expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("encoder", ["network", "linear", "columns", "pca"])
@pytest.mark.parametrize("kind", ["numbers", "holes", "counts", "categories"])
def test_every_encoder_takes_too_few_rows_to_split(kind, encoder, rng):
    values = rng.poisson(rng.uniform(5, 50, (12, 4))).astype(float)
    if kind == "holes":
        values[3, 1] = np.nan
    if kind == "categories":
        values[:, 0] %= 2
    options = {"counts": kind == "counts", "categories": [0] if kind == "categories" else None}
    fitted = EffectiveVariables(0.2, encoder=encoder, **options).fit(values)
    codes = np.asarray(fitted.transform(values), float)
    assert codes.shape == (12, fitted.n_components_)
    assert np.isfinite(codes).all()
    assert fitted.error_ <= 0.2
    np.testing.assert_allclose(
        np.asarray(deepcopy(fitted).transform(values), float), codes, 0, 1e-9
    )


def test_a_tolerance_out_of_reach_gives_the_floor_with_a_warning(rng):
    with pytest.warns(UserWarning, match="out of reach. The floor is"):
        variables = EffectiveVariables().fit(rng.normal(size=(40, 200)))
    assert variables.error_ == variables.summary_["diagnostics"]["floor"] > 0.5
