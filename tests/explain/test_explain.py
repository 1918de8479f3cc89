"""What the variables mean, against planted structure and closed forms."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    cli,
    instant,
    planted,
    refusal,
    refused,
    relative_error,
    small_fit,
    snapshot,
    undrawn_copy,
    with_one_split,
)

import dimscan
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import split

DRIVER = np.repeat([0, 1, 2], [10, 6, 4])  # of each feature
SPOILT = 1234


def responses_to(hidden):
    """Each feature is a curve of one hidden variable, in units of its own."""
    rng = np.random.default_rng(5)
    waves = np.sin(hidden[:, DRIVER] * rng.uniform(1.2, 2.6, 20) + rng.uniform(0, 2 * np.pi, 20))
    return waves * np.geomspace(0.1, 100, 20) + 10 * np.arange(20)


@pytest.fixture(scope="module")
def driven(tmp_path_factory):
    """The hidden variables, the table that they drive, and its run."""
    rng = np.random.default_rng(0)
    hidden = rng.uniform(-1, 1, (4000, 3))
    values = responses_to(hidden)
    values += 0.01 * values.std(axis=0) * rng.normal(size=values.shape)
    values[SPOILT, 3] += 3 * values[:, 3].std()
    table = pd.DataFrame(values, columns=[f"f{n}" for n in range(20)])
    table["site"] = [f"site {n}" for n in range(4000)]
    with pytest.MonkeyPatch.context() as patch:
        with_one_split(patch)
        return hidden, table, instant(table, tmp_path_factory.mktemp("driven"), label="site")


@pytest.fixture
def linear(rng, tmp_path):
    values = planted(rng, 120, [9, 3, 1, 0.3, 0.1]) * [1, 10, 100, 1000, 0.01] + 50
    return values, small_fit(values, tmp_path / "run")


def test_each_variable_accounts_for_the_features_that_it_drives(driven):
    found = driven[2].explain()
    assert found.rank == 3
    np.testing.assert_allclose(found.shares, np.eye(3)[DRIVER], atol=0.1)
    np.testing.assert_allclose(found.variables["share"], [0.5, 0.3, 0.2], atol=0.03)
    np.testing.assert_allclose(found.variables["utility"], [0.5, 0.3, 0.2], atol=0.05)
    assert found.couplings.abs().max(axis=None) < found.variables["utility"].min() / 3


def test_response_curves_are_the_planted_ones_in_the_inputs_units(driven):
    hidden, table, run = driven
    responses, codes = run.explain().responses, run.encode(table, rank=3)
    for driver, name in enumerate(["z1", "z2", "z3"]):
        curves = responses.loc[name]
        direction = np.sign(np.corrcoef(codes[name], hidden[:, driver])[0, 1])
        along = direction * (2 * curves.index.get_level_values("quantile").to_numpy() - 1)
        expected = responses_to(np.repeat(along[:, None], 3, axis=1))
        expected = np.where(driver == DRIVER, expected, responses_to(hidden).mean(axis=0))
        missed = (curves - expected) / responses_to(hidden).std(axis=0)
        assert np.sqrt((missed**2).mean()).max() < 0.25


def test_the_spoilt_row_is_the_worst_and_is_named(driven):
    worst = driven[2].explain().worst_rows.iloc[0]
    assert (worst["site"], worst["feature"]) == (f"site {SPOILT}", "f3")
    assert worst["value"] == pytest.approx(driven[1]["f3"][SPOILT], rel=1e-5)
    errors = driven[2].encode(driven[1], rank=3, errors=True)["reconstruction_error"]
    assert worst["error"] == pytest.approx(errors.max(), rel=1e-3)


def test_utilities_and_couplings_are_what_leaving_codes_out_gives(sheet, instant_run):
    test = sheet[0]  # the model has learnt from all rows, so all are used
    found = instant_run.explain(rank=2)

    def error(kept):
        def rebuilt(rows, mask):
            return instant_run.decode(instant_run.encode(rows, rank=2) * mask).to_numpy()

        shift = np.mean(rebuilt(sheet[0], [1, 1]) - rebuilt(sheet[0], kept), axis=0)
        return relative_error(instant_run, test, rebuilt(test, kept) + shift)

    first, second, both = map(error, ([1, 0], [0, 1], [1, 1]))
    np.testing.assert_allclose(found.variables["utility"], [1 - first, first - both], rtol=1e-3)
    coupling = (first - both) - (1 - second)
    assert found.couplings.loc["z2", "z1"] == pytest.approx(coupling, abs=1e-4)
    assert abs(coupling) > 0.01


def test_for_pca_shares_are_squared_loadings_and_responses_are_straight(linear):
    values, run = linear
    found, codes = run.explain(rank=5), run.encode(values, rank=5).to_numpy()
    weights, axes = np.linalg.eigh(np.corrcoef(values.T))
    parts = (axes[:, ::-1] ** 2) * codes.var(axis=0)
    np.testing.assert_allclose(codes.var(axis=0), weights[::-1], rtol=1e-4)
    np.testing.assert_allclose(found.shares, parts / parts.sum(axis=1)[:, None], atol=1e-4)
    assert not found.couplings.any(axis=None)
    along = np.tile(codes.mean(axis=0), (21, 1))
    along[:, 1] = found.responses.loc["z2"].index.get_level_values("value")
    slopes = (np.diff(each, axis=0) for each in (found.responses.loc["z2"], run.decode(along)))
    np.testing.assert_allclose(*slopes, rtol=1e-3)


@pytest.mark.parametrize("nested", [False, True])
def test_each_features_error_at_each_rank_is_that_of_the_test_rows(sheet, sheet_run, nested):
    drawn = split(Dataset(sheet[0], ()), seed=0)
    test, found = sheet[0][drawn.test], sheet_run.explain(rank=3, nested=nested)
    whole = np.mean((test - sheet[0][drawn.train].mean(axis=0)) ** 2, axis=0)
    for rank in (8, 2, 3):
        rebuilt = sheet_run.decode(sheet_run.encode(test, rank=rank, nested=nested)).to_numpy()
        missed = np.mean((test - rebuilt) ** 2, axis=0)
        np.testing.assert_allclose(found.feature_errors[rank], missed / whole, rtol=5e-3)
    by_feature = found.features.loc[found.shares.index]
    np.testing.assert_allclose(by_feature["rms_error"], np.sqrt(missed), rtol=5e-3)
    np.testing.assert_allclose(found.shares.sum(axis=1) + by_feature["error"], 1, atol=1e-6)


def test_a_feature_that_the_total_hides_is_named(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(120, 1)) * rng.uniform(1, 2, 60))
    table["odd one"] = rng.normal(size=120)
    run = small_fit(table, tmp_path / "run", tolerance="5%")
    row = run.summary["effective_dimension"][0]
    assert (row["best"], row["worst_feature"]["name"]) == (1, "odd one")
    assert row["worst_feature"]["error"] > 0.9
    assert run.explain().features.index[0] == "odd one"


def test_transformed_and_constant_features_keep_their_own_units(rng, tmp_path):
    hidden = rng.normal(size=120)
    columns = {"flat": 7.0, "mass": np.exp(hidden), "hour": (23.5 + hidden) % 24, "size": hidden}
    run = small_fit(pd.DataFrame(columns), tmp_path / "run", log="mass", periodic={"hour": 24})
    found = run.explain(rank=1)
    assert list(found.responses) == ["mass", "hour", "size"]
    np.testing.assert_allclose(found.responses["mass"], np.exp(found.responses["size"]), rtol=0.02)
    assert found.features.loc["mass", "unit"] == "natural log"
    gap = (found.responses["hour"] - 23.5 - found.responses["size"] + 12) % 24 - 12
    assert gap.abs().max() < 0.3


@pytest.mark.parametrize("predicts", [False, True])
def test_almost_equal_kept_columns_are_credited_with_what_each_adds(rng, tmp_path, predicts):
    """The second differs from the first by a hundredth of a cause that has 3/4 of the rest."""
    level, hidden = rng.normal(size=(2, 600))
    table = pd.DataFrame({"a": level, "b": level + hidden / 100, "y": level + 3**0.5 * hidden})
    table["y"] += rng.normal(0, 0.01, 600)
    options = {"target": "y"} if predicts else {}
    run = instant(table, tmp_path, encoder="columns", keep=["a", "b"], **options)
    found = run.explain(rank=2)
    first = table["a"].corr(table["y"]) ** 2
    np.testing.assert_allclose(found.shares.loc["y"], [first, 1 - first], atol=0.06)
    utilities = [first, 1 - first] if predicts else [(2 + first) / 3, (1 - first) / 3]
    np.testing.assert_allclose(found.variables["utility"], utilities, atol=0.02)
    swing = np.ptp(found.responses.loc["b", "y"].loc[0.05:0.95])
    assert swing == pytest.approx(2 * 1.645 * 3**0.5, rel=0.1)
    if predicts:
        assert found.correlations.loc["b", "b"] == pytest.approx(1)


def test_no_response_passes_the_values_that_rows_have(rng, tmp_path):
    wet, stormy = rng.uniform(0, 1, (2, 1500))
    rain = np.maximum(wet + stormy - 1, 0) ** 2
    table = pd.DataFrame({"wet": wet, "stormy": stormy, "rain": rain, "both": wet * stormy**3})
    responses = instant(table, tmp_path).explain(rank=2).responses
    assert (responses.min() >= table.min()).all()
    assert (responses.max() <= table.max()).all()
    assert responses["rain"].max() > 0.1


def test_the_command_prints_and_writes_tables_in_which_text_stays_text(rng, tmp_path):
    names = ["=1+1", "[red]b", "c"]
    table = pd.DataFrame(planted(rng, 100, [9, 1, 0.5]), columns=names)
    run = small_fit(table.assign(code="007", note="@cmd"), tmp_path / "run", label=["code", "note"])
    result = cli("explain", run.path, "--rank", 2)
    assert re.search(r"^2 variables.*^z1 .*\[red\]b.*is rebuilt worst", result.stdout, re.M | re.S)
    folder = run.path / "explain" / "rank2"
    shares = pd.read_csv(folder / "shares.csv", index_col=0)
    assert list(shares.index) == ["'=1+1", "[red]b", "c"]
    np.testing.assert_allclose(shares, run.explain(rank=2).shares)
    worst = pd.read_csv(folder / "worst_rows.csv", dtype=str)
    assert (set(worst["code"]), set(worst["note"])) == ({"007"}, {"'@cmd"})
    for path in folder.glob("*.csv"):
        assert not re.search(r"(^|,)[=@]", path.read_text(), re.M)


def test_a_frames_index_names_its_worst_rows(rng, tmp_path):
    table = pd.DataFrame(planted(rng, 60, [9, 1, 0.5]), [f"site {n}" for n in range(60)])
    run = small_fit(table.rename_axis("site"), tmp_path / "run", label="site")
    errors = run.encode(table, rank=1, errors=True)["reconstruction_error"]
    assert list(run.explain(rank=1).worst_rows["site"]) == list(errors.nlargest(20).index)


def test_tables_replace_their_own_kind_and_nothing_else(linear, tmp_path):
    found, folder = linear[1].explain(rank=2), tmp_path / "tables"
    found.write(folder)
    linear[1].explain(rank=1).write(folder)
    assert len(pd.read_csv(folder / "variables.csv")) == 1
    (folder / "about.txt").unlink()
    before = snapshot(folder)
    with pytest.raises(dimscan.InputError, match="Give folder= a new folder"):
        found.write(folder)
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("explain --rank 99", "--rank 99 is not valid"),
        ("explain --rank 2 --tolerance 1%", "either --tolerance or --rank"),
        ("explain -o summary.json", "did not write it. Give -o a new"),
        ("report --tolerance 7", "0.01 or as 1%"),
        ("report -o summary.json", "ends in .html"),
        ("export --onnx model", "either --tolerance or --rank"),
        ("export --rank 1 --onnx model.onnx", "takes a folder"),
    ],
)
def test_bad_usage_changes_nothing(linear, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(folder := linear[1].path)
    (verb, *options), before = arguments.split(), snapshot(folder)
    assert message in refusal(capsys, verb, folder, *options)
    assert snapshot(folder) == before


def test_a_run_without_its_rows_says_how_to_get_them_back(sheet, instant_run, tmp_path):
    folder = undrawn_copy(instant_run, tmp_path / "run")
    (folder / "excerpt.safetensors").unlink()
    with refused("Repeat the command"):
        dimscan.load(folder).explain()
    before = snapshot(folder / "fits")
    again = dimscan.fit(sheet[0], folder, report=False, effort="instant")
    assert snapshot(folder / "fits") == before
    pd.testing.assert_frame_equal(again.explain().shares, instant_run.explain().shares)


def test_notes_spell_options_as_python_does(driven):
    run = driven[-1]
    rows = run.summary["rows"] | {"train": 10**6}  # far more than it keeps
    large = replace(run, summary=run.summary | {"rows": rows})
    assert "encode errors=True gives" in " ".join(large.explain(rank=2, encoder="pca").notes)


def test_a_model_of_all_rows_has_no_more_utility_than_it_had_on_held_out_ones(rng, tmp_path):
    run = small_fit(rng.normal(size=(40, 30)), tmp_path)
    kept = 1 - run.summary["curves"]["best"][5]
    assert run.explain(rank=5).variables.utility.sum() == pytest.approx(kept, abs=0.01)
