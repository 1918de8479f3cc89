"""Linear variables: known counts, their weights, how they repeat, and where they lead."""

import pickle

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import (
    candidate,
    core_fit,
    instant,
    refusal,
    refused,
    relative_error,
    rings,
    split_of,
    two_causes,
)

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.core.leaderboard import Leaderboard, ReconstructionRule

CURVES = {"pca": "pca", "columns": "columns", "linear": "linear_encoder"}


def test_a_sheet_needs_two_where_pca_needs_many(instant_run):
    assert instant_run.effective_dimension("1%", "linear_encoder") == 2
    assert instant_run.effective_dimension("1%", "pca") > 5
    assert instant_run.summary["curves"]["best"] == instant_run.summary["curves"]["linear_encoder"]
    assert instant_run.summary["fits"]["total"] == 0


@pytest.mark.parametrize("rows", [150, 600, 6000])
@pytest.mark.parametrize("seed", [0, 1])
def test_a_gaussian_of_rank_five_needs_five_of_every_kind(rows, seed):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(12, 5)))[0].T
    summary = core_fit(rng.normal(size=(rows, 5)) @ axes).summary
    curves = [summary.curves[name] for name in CURVES.values()]
    assert {curve.count(each) for curve in curves for each in summary.tolerances} == {5}
    assert summary.best.errors[:5] == pytest.approx(summary.pca.errors[:5], rel=0.1)


@pytest.mark.parametrize(
    ("draw", "columns"),
    [
        (lambda rng, shape: rng.lognormal(size=shape), 3),
        (lambda rng, shape: rng.lognormal(size=shape), 8),
        (lambda rng, shape: rng.standard_t(4, shape), 5),
        (lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.2), 5),
        (lambda rng, shape: rng.poisson(0.5, shape), 4),
    ],
    ids=["skewed", "many skewed", "heavy tails", "mostly zero", "small counts"],
)
def test_independent_columns_of_any_distribution_get_pcas_answer(draw, columns, rng):
    """A curved decoder can tell which of them is large from fewer sums, but that is no relation."""
    curves = core_fit(draw(rng, (4000, columns))).summary.curves
    for name in ("best", "linear_encoder"):
        np.testing.assert_array_equal(curves[name].errors, curves["pca"].errors)


@pytest.fixture(scope="module")
def tested(sheet, tmp_path_factory):
    """Rows, and a run that was given them to test on."""
    test, folder = sheet[1][:600], tmp_path_factory.mktemp("tested")
    return test, instant(sheet[0][:1000], folder, validation=sheet[0][-300:], test=test)


@pytest.mark.parametrize("encoder", CURVES)
def test_every_rank_delivers_the_error_on_its_curve_inside_its_band(tested, encoder):
    (test, run), summary = tested, tested[1].summary
    band = summary["intervals"]["curves"][CURVES[encoder]]
    for rank, promised in list(enumerate(summary["curves"][CURVES[encoder]]))[1:]:
        rebuilt = run.decode(run.encode(test, rank=rank, encoder=encoder))
        error = relative_error(run, test, rebuilt.to_numpy())
        assert error == pytest.approx(promised, rel=1e-2, abs=1e-9)
        assert band["low"][rank] <= promised <= band["high"][rank]


@pytest.mark.parametrize(("encoder", "rank"), [("linear", 2), ("linear", 15), ("pca", 3)])
def test_a_spreadsheet_computes_them_from_the_written_weights(
    sheet, instant_run, encoder, rank, tmp_path
):
    instant_run.explain(rank=rank, encoder=encoder).write(tmp_path)
    weights, facts = (
        pd.read_csv(tmp_path / f"{n}.csv", index_col=0) for n in ("weights", "variables")
    )
    codes = instant_run.encode(sheet[1], rank=rank, encoder=encoder)
    assert list(codes) == list(weights) == [f"{codes.columns[0][:-1]}{k + 1}" for k in range(rank)]
    np.testing.assert_allclose(
        sheet[1] @ weights.to_numpy() + facts.constant.values, codes, atol=1e-4
    )


def test_whitened_they_are_uncorrelated_with_variance_one(sheet, tmp_path):
    run = instant(sheet[0], tmp_path, encoder="linear", whiten=True)
    for rank in (3, 12):
        codes = run.encode(sheet[0], rank=rank)
        np.testing.assert_allclose(np.cov(codes.T, bias=True), np.eye(rank), atol=2e-2)


def test_disjoint_samples_give_the_same_variables_sign_included(rng):
    # The noise makes one pair of sums the best. Without it, many would rebuild the sheet alike.
    # The second principal component is a², which no variable is like.
    a, b = rng.uniform(-1, 1, (2, 3000))
    values = np.column_stack([a, a, a, a, a + b, b, b, a**2, a**2, a**2, a * b, np.cos(3 * b)])
    samples = np.split(values + 0.05 * rng.normal(size=values.shape), 2)
    results = [core_fit(each, seed=seed).of_kind("linear") for seed, each in enumerate(samples)]
    first, second = (each.codec(2).encode(values) for each in results)
    assert np.diag(np.corrcoef(first.T, second.T), 2).min() > 0.95
    assert [each.curve.count(0.05) for each in results] == [2, 2]
    assert results[0].summary.pca.count(0.05) == 5


def test_variables_that_symmetry_leaves_open_are_said_not_to_repeat(rng, tmp_path):
    angle, height = rng.uniform(0, 2 * np.pi, 1500), rng.normal(size=1500)
    values = np.column_stack(
        [3 * height, np.cos(angle), np.sin(angle), 0.01 * rng.normal(size=1500)]
    )
    page = instant(values, tmp_path, scale="center").report(rank=3, encoder="linear").read_text()
    assert "w2 and w3 do not repeat when learnt again, so do not interpret them." in page


def test_weights_of_rows_decide_what_is_learnt(rng):
    t, other = rng.uniform(-1, 1, 3000), rng.random(3000) < 0.5
    frame = pd.DataFrame({"a": t, "b": np.where(other, -1, 1) * t**2, "c": np.sin(2 * t)})
    even, weighted = core_fit(frame), core_fit(split_of(frame, weights=np.where(other, 1e-4, 1)))
    for kind in ("linear", "columns"):
        assert weighted.of_kind(kind).curve.count(0.01) == 1 < even.of_kind(kind).curve.count(0.01)


@pytest.mark.slow
def test_folds_pool_every_kind(sheet, tmp_path):
    summary = instant(sheet[0][:900, :8], tmp_path, folds=3).summary
    assert summary["intervals"]["units"] == 900
    for name in ("linear_encoder", "columns"):
        pooled, own = summary["curves"][name], summary["folds"]["delivered"]["curves"][name]
        assert pooled[2] != own[2]
        assert pooled[1] == pytest.approx(own[1], rel=0.4)
        assert pooled[3] < summary["curves"]["pca"][3] / 2


@pytest.mark.parametrize("encoder", CURVES)
@pytest.mark.parametrize("rank", [2, 16])
def test_the_portable_models_match(surface, encoder, rank, common, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.hstack([surface, surface**2])[:1000]).add_prefix("x")
    frame = frame.assign(x0=np.exp(frame.x0), x1=frame.x1 * 200 % 360, fixed=7.0)
    frame += 1e-3 * rng.normal(size=frame.shape) * (frame.columns != "fixed")
    run = instant(
        frame, common / "transformed", once=True, log="x0", periodic="x1", keep=["x1", "x0"]
    )
    first, second = map(
        onnxruntime.InferenceSession, run.export(tmp_path, rank=rank, encoder=encoder)
    )
    codes = run.encode(frame, rank=rank, encoder=encoder)
    (portable,) = first.run(None, {"features": frame.to_numpy(np.float32)})
    np.testing.assert_allclose(portable, codes, rtol=1e-4, atol=2e-3)
    (rebuilt,) = second.run(None, {"codes": codes.to_numpy(np.float32)})
    misses = (rebuilt - run.decode(codes)).assign(x1=lambda each: (each.x1 + 180) % 360 - 180)
    assert (misses.abs().max() <= 2e-3 * frame.std()).all()


def test_two_sums_predict_a_target_that_no_line_can(rng, tmp_path):
    features, (a, b) = rng.normal(size=(2500, 10)), np.linalg.qr(rng.normal(size=(10, 2)))[0].T
    target = np.sin(2 * features @ a) + (features @ b) ** 2 + 0.1 * rng.normal(size=2500)
    run = instant(features, tmp_path, target=target, encoder="linear")
    assert run.effective_dimension("1%") == 2
    weights = run.explain(rank=2).weights
    assert list(weights) == ["z1", "z2"]
    assert np.linalg.svd(np.linalg.qr(weights)[0].T @ np.column_stack([a, b]))[1].min() > 0.99
    assert list(run.encode(features, rank=2, encoder="linear")) == ["w1", "w2"]


@pytest.mark.parametrize("seed", range(4))
def test_few_validation_rows_do_not_buy_further_variables_by_luck(seed):
    rng = np.random.default_rng(seed)
    features, (a, b) = rng.normal(size=(500, 12)), np.linalg.qr(rng.normal(size=(12, 2)))[0].T
    target = np.sin(features @ a) + 0.5 * (features @ b) ** 2 + 0.05 * rng.normal(size=500)
    summary = core_fit(split_of(features, target=target), seed=seed).summary
    rank, errors = summary.task.reference_rank, summary.best.errors
    assert errors[rank] < min(0.05, *errors[:rank])  # on test rows


def test_two_minor_directions_are_found_for_many_targets(rng):
    features, targets = two_causes(rng, 1400)
    assert core_fit(split_of(features, target=targets)).curve.count(0.05) == 2


@pytest.mark.usefixtures("one_split")
def test_rings_of_classes_need_two_sums_or_their_two_columns(rng, tmp_path):
    run, new = instant(rings(rng, 2000), tmp_path, target="zone"), rings(rng, 500)
    assert sorted(run.summary["column_sets"][1]) == ["a", "b"]
    for encoder in ("linear", "columns"):
        found = run.predict(new, rank=2, encoder=encoder)
        assert (found.zone_predicted == new.zone).mean() > 0.95
        np.testing.assert_allclose(found.filter(like="probability").sum(axis=1), 1)


def test_a_target_of_noise_is_not_predicted(rng):
    data = split_of(rng.normal(size=(600, 12)), target=rng.normal(size=600))
    assert not core_fit(data).summary.task.predictable


@pytest.mark.parametrize(
    ("factor", "spread", "leader"), [(0.99, 0, "w"), (0.9, 3, "w"), (0.9, 0, "n")]
)
def test_a_network_leads_only_by_clearly_beating_the_linear_variables(rng, factor, spread, leader):
    def rival(name, by_unit, complexity):
        found = {
            "validation_distortion": np.array([np.nan, by_unit.sum()]),
            "validation_by_unit": np.stack([by_unit, by_unit]),
            "gain_uncertainty": np.zeros(2),
        }
        return candidate(name, found, [1], complexity=complexity)

    even, uneven = np.full(20, 0.01), rng.lognormal(sigma=spread, size=20)
    pca = candidate("pca", {"validation_distortion": np.array([1, 0.5])}, range(2), "baseline")
    models = [pca, rival("w", even, 0), rival("n", 0.2 * factor * uneven / uneven.sum(), 1)]
    assert Leaderboard(ReconstructionRule(), models).leaders[1].name == leader


def test_the_estimators_give_weights_and_pickle(sheet):
    fitted = EffectiveVariables(effort="instant", encoder="linear").fit(sheet[0][:1000])
    variables, rows = pickle.loads(pickle.dumps(fitted)), sheet[1][:100]
    assert list(variables.get_feature_names_out()) == ["w1", "w2"]
    codes = variables.transform(rows)
    np.testing.assert_allclose(
        (rows - rows[0]) @ variables.components_.T, codes - codes[0], atol=1e-6
    )
    assert np.mean(((variables.inverse_transform(codes) - rows) / rows.std(axis=0)) ** 2) < 0.02
    assert not hasattr(variables, "get_support")
    with refused("no notice of a target"):
        EffectiveRegressor(effort="instant", encoder="pca").fit(rows, rows[:, 0])


def test_codes_reach_only_the_decoder_of_their_kind(sheet, instant_run, tmp_path, capsys):
    rows = pd.DataFrame(sheet[1][:50], columns=instant_run.summary["features"]).assign(pc1=1, w9=2)
    for encoder in (None, *CURVES):
        with pytest.warns(UserWarning, match="_input was added") if encoder else np.errstate():
            tagged = instant_run.encode(rows, tmp_path / "codes.csv", rank=3, encoder=encoder)
        np.testing.assert_allclose(
            instant_run.decode(tmp_path / "codes.csv").iloc[:, -20:],
            instant_run.decode(tagged).iloc[:, -20:],
        )
    codes = instant_run.encode(sheet[1], rank=3, encoder="linear")
    with refused("was not made by the model"):
        instant_run.decode(codes.rename(columns=lambda name: name.replace("w", "pc")))
    np.save(tmp_path / "rows.npy", sheet[1])
    words = ["encode", instant_run.path, tmp_path / "rows.npy", "--rank", 2, "--encoder", "linear"]
    assert "with --encoder it could be decoded" in refusal(capsys, *words, "-o", tmp_path / "c.npy")
    assert "Give one" in refusal(capsys, *words, "--nested", "-o", tmp_path / "c.csv")


def test_a_scan_has_pca_and_says_how_to_get_the_others(serial_run, surface):
    assert list(serial_run.encode(surface, rank=2, encoder="pca")) == ["pc1", "pc2"]
    with refused(r"no models for --encoder linear.*--effort instant"):
        serial_run.encode(surface, rank=2, encoder="linear")
    assert "linear_encoder" not in dimscan.load(serial_run.path).summary["curves"]
