"""Trained predictors, on tasks whose answer is known."""

import json

import numpy as np
import pytest
from helpers import Recorder, planted, refused, rings, two_causes, undrawn_copy
from scipy.linalg import subspace_angles
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import dimscan

EIGENVALUES = np.array([0.5, 0.15, 0.05])  # of the targets' variance; the other 0.3 is noise


def counts(run, curve="best"):
    return [row[curve] for row in run.summary["effective_dimension"]]


@pytest.fixture(scope="module")
def linear_task():
    rng = np.random.default_rng(0)
    features = planted(rng, 30_000, np.geomspace(100, 1, 8))
    causes = PCA(whiten=True).fit_transform(features) @ np.linalg.qr(rng.normal(size=(8, 3)))[0]
    patterns = np.sqrt(EIGENVALUES)[:, None] * np.linalg.qr(rng.normal(size=(5, 3)))[0].T
    return features, 40 + 7 * (causes @ patterns + rng.normal(0, np.sqrt(0.3 / 5), (30_000, 5)))


@pytest.fixture(scope="module")
def linear_scan(linear_task, tmp_path_factory):
    # With far fewer updates, the coldest fit's modes are now and then still mixed.
    options = {"depths": 0, "latents": 5, "points": 10, "t_min": 1e-3, "steps": 9000}
    folder = tmp_path_factory.mktemp("task") / "run"
    return dimscan.scan(
        linear_task[0], folder, report=False, target=linear_task[1], scale="center", **options
    )


def test_linear_thresholds_equal_the_eigenvalues_of_reduced_rank_regression(
    linear_task, linear_scan
):
    features, targets = (each - each.mean(axis=0) for each in linear_task)
    fitted = features @ np.linalg.lstsq(features, targets)[0]
    eigenvalues = np.linalg.eigvalsh(np.cov(fitted.T))[:-4:-1] / targets.var(axis=0).sum()
    np.testing.assert_allclose(eigenvalues, EIGENVALUES, rtol=0.05)

    diagnostics, task = linear_scan.summary["diagnostics"], linear_scan.summary["task"]
    np.testing.assert_allclose(task["linear_eigenvalues"][:3], eigenvalues, rtol=0.03)
    np.testing.assert_allclose(diagnostics["thresholds"][:3], eigenvalues, rtol=0.1)
    np.testing.assert_allclose(diagnostics["utilities"][:3], eigenvalues, rtol=0.1)
    assert diagnostics["thresholds"][3:] == [None, None]
    assert task["irreducible"] == pytest.approx(0.3, rel=0.05)
    assert counts(linear_scan)[:3] == [3, 3, 3]


def test_each_operating_point_of_a_linear_scan_follows_the_closed_form(linear_scan):
    points = linear_scan.summary["diagnostics"]["operating_points"]
    assert len(points) == 10
    for point in points:
        left = np.minimum(1, point["temperature"] / EIGENVALUES)  # each mode's posterior variance
        assert point["rate"] == pytest.approx(-0.5 * np.log(left).sum(), rel=0.03, abs=0.05)
        assert point["error"] == pytest.approx(0.3 + EIGENVALUES @ left**2, rel=0.1)
        assert np.sum(left < 0.8) <= point["active"] <= np.sum(left < 1)


def test_a_supervised_scan_has_its_own_sixth_figure_and_predicts(linear_task, linear_scan):
    assert list(linear_scan.figures())[-1] == "6_operating_points"
    assert "Operating points" in linear_scan.report().read_text()
    features, targets = linear_task
    missed = linear_scan.predict(features, progress=Recorder()).to_numpy() - targets
    assert missed.var(axis=0).sum() / targets.var(axis=0).sum() == pytest.approx(0.3, rel=0.05)


def test_two_hidden_causes_among_nuisance_need_two_variables(causes_run):
    assert counts(causes_run)[:2] == [2, 2]
    assert counts(causes_run, "pca")[0] is counts(causes_run, "linear")[0] is None

    features, _ = two_causes(np.random.default_rng(0), 1400)
    assert PCA(0.95).fit(scale(features)).n_components_ >= 17  # and the nuisance is Gaussian


def test_the_promised_r2_holds_on_new_rows(causes_run):
    features, targets = two_causes(np.random.default_rng(5), 5000)
    for rank in (1, 2):
        predicted = causes_run.predict(features, rank=rank, progress=Recorder()).to_numpy()
        error = np.mean(np.mean((predicted - targets) ** 2, axis=0) / targets.var(axis=0))
        promised = 1 - causes_run.summary["task"]["scores"]["best"]["r2"][rank]
        assert error == pytest.approx(promised, rel=0.25)
    noise = np.mean(0.07**2 / targets.var(axis=0))
    assert 0.8 * noise < causes_run.summary["task"]["irreducible"] < 1.6 * noise


def test_a_stopped_fit_resumes_to_the_same_result(causes_run, predictor, common):
    folder = undrawn_copy(causes_run, common / "resumed")
    for lost in ("summary.json", "trial/fits/rank02_01.safetensors", "fits/linear01.safetensors"):
        (folder / lost).unlink()
    features, targets = two_causes(np.random.default_rng(0), 1400)
    assert predictor("resumed", features, again=True, target=targets).summary == causes_run.summary


@pytest.mark.slow
def test_shuffled_targets_need_no_variable(predictor, rng):
    features, targets = two_causes(rng, 1400)
    run = predictor("shuffled", features, target=rng.permutation(targets))
    assert counts(run) == [0] * 6
    assert "so the answer is 0 variables" in run.summary["findings"][0]
    assert "so the answer is 0 variables" in (run.path / "report.html").read_text()
    assert json.loads((run.path / "summary.json").read_text())["task"]["irreducible"] == 1

    heard = Recorder()
    predicted = run.predict(features, progress=heard).to_numpy()
    assert not np.ptp(predicted, axis=0).any()
    np.testing.assert_allclose(predicted[0], targets.mean(axis=0), atol=0.06)
    assert "Every row gets the same prediction" in heard.warnings[0]
    with refused("the answer is 0 variables"):
        run.encode(features, tolerance="5%")


@pytest.mark.slow
def test_a_linear_encoder_finds_the_two_sums_of_a_curved_function(predictor, rng):
    spreads = np.geomspace(0.1, 100, 8)
    features = 50 + spreads * rng.normal(size=(1400, 8))
    a, b = np.array([[1, -1, 0.5, 0, 0, 0.5, 0, 0], [0, 0.4, 0, 0.4, -0.4, 0, 0, 0]]) / spreads
    target = np.sin((features - 50) @ a) + ((features - 50) @ b) ** 2 + rng.normal(0, 0.05, 1400)
    run = predictor("sums", features, target=target, encoder="linear")
    assert counts(run)[:2] == [2, 2]

    found = run.explain(rank=2)
    weights = found.weights.to_numpy()
    np.testing.assert_allclose(run.summary["task"]["weights"]["variables"], weights.T)
    angles = subspace_angles(spreads[:, None] * weights, (spreads * [a, b]).T)
    assert np.degrees(angles).max() < 2
    codes = run.encode(features, rank=2, progress=Recorder())
    sums = features @ weights + found.variables["constant"].to_numpy()
    np.testing.assert_allclose(codes, sums, atol=1e-3)
    assert found.influence.loc[["x7", "x8"]].to_numpy().max() < 0.002


@pytest.mark.parametrize("seed", range(3))
def test_a_sharp_boundary_brings_no_confident_mistakes(seed, tmp_path):
    train, new = (rings(np.random.default_rng([seed, rows]), rows) for rows in (1400, 5000))
    options = {"effort": "instant", "encoder": "columns", "keep": ["a", "b"], "report": False}
    options |= {"target": "zone", "validation": train[1190:], "test": new}
    run = dimscan.fit(train[:1190], tmp_path, progress=Recorder(), **options)
    assert run.summary["curves"]["columns"][2] < 0.08  # the truth is 0


def test_rare_classes_are_learnt_with_honest_probabilities(rings_run):
    assert counts(rings_run)[0] == 2
    assert counts(rings_run, "linear")[0] is None
    assert rings_run.explain(rank=2).influence.loc[["a", "b"]].sum().min() > 0.95

    new = rings(np.random.default_rng(9), 20_000)
    predicted = rings_run.predict(new, rank=2, progress=Recorder())
    right, scores = predicted.zone_predicted == new.zone, rings_run.summary["task"]["scores"]
    assert right.mean() == pytest.approx(scores["best"]["accuracy"][2], abs=0.03)
    assert right.groupby(new.zone).mean().min() > 0.6
    assert scores["best"]["balanced_accuracy"][0] == pytest.approx(1 / 3)
    for zone, share in new.zone.value_counts(normalize=True).items():
        assert predicted[f"probability_{zone}"].mean() == pytest.approx(share, abs=0.02)
