"""Categories as features: reading them, their loss, their count, and levels in every result."""

import pickle

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import polars as pl
import pytest
import rasterio
from helpers import Recorder, instant, networks_with, refusal, refused, write_raster
from scipy.special import log_softmax

import dimscan
from benchmarks.common import planted_categories_and_counts as planted_shares
from dimscan.columns.categories import LevelLoss
from dimscan.columns.distortion import NUMPY
from dimscan.intake.read import read
from dimscan.intake.splits import split
from dimscan.methods.network.jobs import Budget
from dimscan.methods.registry import METHODS
from dimscan.read_options import ReadOptions

QUIET = {"progress": Recorder()}
RISKY = np.array(["=1+1", "<b>high</b>", "None"])


@pytest.fixture(scope="module")
def houses():
    """One cause behind numbers, and behind categories of every type."""
    rng = np.random.default_rng(0)
    cause = rng.uniform(-1.5, 1.5, 600)
    noisy = cause[:, None] + 0.15 * rng.normal(size=(600, 8))
    grades = np.array(["low", "mid", "high"])[np.digitize(noisy[:, 0], [-0.5, 0.5])]
    table = pd.DataFrame(noisy[:, 4:] * [1, 10, 100, 5] + 50, columns=list("abcd"))
    return table.assign(
        grade=pd.Categorical(grades, ["low", "mid", "high", "unused"], ordered=True),
        text=RISKY[np.digitize(noisy[:, 1], [-0.3, 0.8])],
        flag=noisy[:, 2] > 0,
        code=np.array([30, 10, 20])[np.digitize(noisy[:, 3], [-0.7, 0.2])],
    )


@pytest.fixture(scope="module")
def run(houses, tmp_path_factory):
    given = {"validation": houses[400:500], "test": houses[500:]}
    return instant(
        houses[:400], tmp_path_factory.mktemp("houses"), categories=["auto", "code"], **given
    )


def inspected(table, **options):
    return dimscan.inspect(table, **QUIET, **options)


def test_auto_takes_labels_and_names_what_it_leaves_out(houses):
    table = houses.assign(
        name=[f"house {n}" for n in range(600)],
        remark=[
            f"The owner would say no more than this: {n // 2 * (n < 100)}{n % 7 * n * (n < 9)}"
            for n in range(600)
        ],
        subject=[f"s{n % 40}" for n in range(600)],
        band=pd.Categorical(houses.code),
    )
    found = inspected(table, categories="auto")
    assert list(found["transforms"]["categories"]) == ["grade", "text", "flag", "band"]
    assert found["dropped_columns"] == {
        "name": "text that seldom repeats",
        "remark": "free text",
        "subject": "identifier",
    }
    assert any(each.endswith('pass categories=["auto", "subject"].') for each in found["offers"])
    assert found["mean"][found["features"].index("text")] is None


def test_without_the_option_the_same_columns_are_used_and_each_warning_ends_with_it(houses):
    found = inspected(houses.assign(id=range(1000, 1600)))
    assert found["features"] == [*"abcd", "code"]
    assert [each.rpartition("pass ")[2] for each in found["offers"]] == [
        *['categories="auto".'] * 3,
        'columns=["*", "id"].',
    ]
    assert "id" in inspected(houses.assign(id=range(1000, 1600)), columns=["*", "id"])["features"]


def test_dummies_and_an_array_of_truths_are_features(houses):
    dummies = pd.get_dummies(houses)
    assert (
        len(inspected(dummies, categories="auto")["features"]) == dummies.shape[1] - 1
    )  # "unused"
    truths = dummies.select_dtypes(bool).to_numpy()
    assert len(inspected(truths, categories="auto")["transforms"]["categories"]) == truths.shape[1]


@pytest.mark.parametrize("form", ["csv", "semicolons", "xlsx", "parquet", "polars"])
def test_every_way_of_saving_a_table_gives_the_same_levels_and_codes(houses, run, form, tmp_path):
    table, path = houses[:120], tmp_path / "houses.csv"
    if form == "csv":
        table.to_csv(path, index=False)
    elif form == "semicolons":
        loud = table.assign(grade=" " + table.grade.astype(str).str.upper(), code=table.code + 0.0)
        loud.assign(code=table.code).to_csv(
            path, index=False, sep=";", decimal=",", encoding="utf-16"
        )
    elif form == "xlsx":
        table.replace("=1+1", "'=1+1").to_excel(path := path.with_suffix(".xlsx"), index=False)
    elif form == "parquet":
        table.astype({"code": "category"}).to_parquet(path := path.with_suffix(".parquet"))
    else:
        path = pl.from_pandas(table)
    found = inspected(path, categories=["auto", *["code"] * (form != "parquet")])["transforms"][
        "categories"
    ]
    assert [len(each["levels"]) for each in found.values()] == [3, 3, 2, 3]
    assert found["code"]["levels"] == [10, 20, 30]
    assert "None" in found["text"]["levels"]
    codes = [np.asarray(run.encode(each, rank=2, **QUIET)) for each in (path, table)]
    np.testing.assert_allclose(*codes, atol=1e-6)


def test_invisible_differences_make_no_level_and_letter_case_does(houses, tmp_path):
    spellings = ["Löss a", "Lo\u0308ss a", " Löss\u00a0a ", "Löss a", "AA", "Aa"]
    run = instant(
        table := houses.assign(text=spellings * 100), tmp_path, categories="text", encoder="pca"
    )
    assert run.summary["transforms"]["categories"]["text"]["levels"] == ["AA", "Aa", "Löss a"]
    assert any("look alike" in each for each in run.summary["warnings"])
    codes = run.encode(table[:6].replace("Aa", "aa"), rank=1, missing="drop", **QUIET)
    assert codes.pc1.isna().tolist() == [False] * 5 + [True]


def test_rare_levels_are_pooled_by_the_stated_rule(houses):
    labels = [*"a" * 300, *"b" * 287, *"c" * 5, *"d" * 4, *"e" * 3, "f"]
    found = inspected(houses.assign(text=labels), categories="text")
    assert found["transforms"]["categories"]["text"] == {
        "levels": [*"abcdef"],
        "unpooled": 3,
        "commonest_pooled": 0.5,
        "declared": [],
        "ordered": False,
    }
    assert any('3 of "text"' in each for each in found["warnings"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": "a"}, 'no value of "a" is in 5 rows'),
        ({"categories": "grad"}, "such as grade"),
        ({"categories": "code", "exclude": "code"}, "which is no feature"),
        ({"categories": "code", "log": "code"}, "is a category"),
        ({"categories": "auto", "counts": True}, "has no use"),
        ({"columns": "t*"}, "For labels, pass --categories auto"),
    ],
)
def test_bad_options_are_refused_with_their_cause(houses, options, message):
    with refused(message):
        inspected(houses, **options)


def test_the_loss_is_cross_entropy_within_each_category(rng):
    prior, mean, scale = (0.5, 0.5, 0.2, 0.3, 0.5), rng.random(5), rng.uniform(0.5, 2, 5)
    loss = LevelLoss(tuple(mean), tuple(scale), prior, (2, 3), (1.0, 3.0))
    levels = np.hstack([np.eye(n)[rng.integers(n, size=50)] for n in (2, 3)])
    logits = 4 * rng.normal(size=(50, 5))
    wanted = -levels * np.hstack([log_softmax(logits[:, :2], 1), 3 * log_softmax(logits[:, 2:], 1)])
    np.testing.assert_allclose(
        loss.deviance((levels - mean) / scale, logits, NUMPY), wanted, 1e-4, 1e-5
    )


def test_each_column_counts_once(run):
    assert run.summary["total_variance"] == pytest.approx(8, 1e-4)
    assert run.summary["distortion"]["losses"] == ["categories", "squared"]


def test_the_baseline_is_the_factor_analysis_of_mixed_data(houses, run):
    train = houses[:500].astype({"grade": str})  # with the validation rows
    numbers, levels = train[list("abcd")], pd.get_dummies(train.iloc[:, 4:].astype(str)) * 1.0
    scaled = np.hstack(
        [
            (numbers - numbers.mean()) / numbers.std(ddof=0),
            (levels - levels.mean()) / np.sqrt(levels.mean()),
        ]
    )
    left, singular, _ = np.linalg.svd(scaled, full_matrices=False)
    ours = run.encode(houses[:500], rank=4, encoder="pca", **QUIET)
    np.testing.assert_allclose(ours.abs(), np.abs(left * singular)[:, :4], atol=1e-3)
    assert run.summary["curve_labels"]["pca"] == "FAMD"
    assert run.summary["curves"]["pca"][-1] < 0.005


@pytest.mark.parametrize("encoder", [None, "pca", "linear", "columns"])
def test_every_kind_delivers_its_error_and_accuracy_and_exports(houses, run, encoder, tmp_path):
    name = {None: "best", "linear": "linear_encoder"}.get(encoder, encoder)
    test, labelled = houses[500:].reset_index(drop=True), ["grade", "text", "flag", "code"]
    for rank in (1, 6):
        codes = run.encode(test, rank=rank, encoder=encoder, errors=True, **QUIET)
        assert codes.pop("reconstruction_error").mean() == pytest.approx(
            run.summary["curves"][name][rank], 1e-3, 1e-5
        )
        back = run.decode(codes, probabilities=True, **QUIET)
        assert back[test.columns].dtypes.equals(test.dtypes)
        right = (back[labelled] == test[labelled]).to_numpy()
        assert right.mean() == pytest.approx(run.summary["accuracy"][name][rank])
        assert back.filter(like="_probability").mean(axis=None) == pytest.approx(
            right.mean(), abs=0.06
        )

    def numbered(frame):
        levels = run.summary["transforms"]["categories"]
        texts = {
            n: frame[n].astype(str).map(levels[n]["levels"].index)
            for n in ("grade", "text")
            if n in frame
        }
        return frame.assign(**texts).to_numpy(np.float32)

    paths = run.export(tmp_path, rank=6, encoder=encoder, **QUIET)
    encode, decode = map(onnxruntime.InferenceSession, paths)
    (found,) = encode.run(None, {"features": numbered(test)})
    np.testing.assert_allclose(found, numbered(codes), 1e-3, 1e-3)
    np.testing.assert_allclose(
        decode.run(None, {"codes": found})[0], numbered(back[test.columns]), 1e-3, 1e-2
    )


def test_a_level_that_only_test_rows_have_breaks_no_model(houses, tmp_path):
    labels = houses.text.to_numpy().copy()
    labels[split(read(houses, ReadOptions()), seed=0).test[:6]] = "late"
    run = instant(houses.assign(text=labels), tmp_path, categories="auto", keep="text")
    for name in ("pca", "columns", "linear_encoder"):
        assert max(run.summary["curves"][name][1:]) < 1


def test_a_new_level_is_missing_with_a_warning(houses, run):
    rows, told = houses[:30].astype({"grade": object}), Recorder()
    rows.loc[3, "grade"] = "superb"
    codes = run.encode(rows, rank=1, missing="drop", progress=told)
    assert codes.z1.isna().tolist() == [n == 3 for n in range(30)]
    assert any('"superb" in "grade" (1 row)' in each for each in told.warnings)
    codes = [
        run.encode(x, rank=1, missing="keep", **QUIET) for x in (rows, rows.replace("superb", None))
    ]
    pd.testing.assert_frame_equal(*codes)


def test_impute_gives_levels_in_their_type_and_changes_no_other_cell(houses, run, rng, tmp_path):
    truth = houses[500:].astype({"flag": "boolean", "code": "Int64"})
    holes = rng.random(truth.shape) < 0.15
    gappy = truth.mask(holes)
    gappy.loc[gappy.text.first_valid_index(), "text"] = " brand new"
    filled = run.impute(gappy, probabilities=tmp_path / "sure.csv", **QUIET)
    assert filled.dtypes.equals(gappy.dtypes)
    pd.testing.assert_frame_equal(filled.mask(holes), gappy)
    assert (filled == truth).to_numpy(bool)[:, 4:][holes[:, 4:]].mean() > 0.8
    sure = pd.read_csv(tmp_path / "sure.csv").to_numpy()
    assert (sure[~holes[:, 4:]] == 1).all()
    assert 0.7 < sure[holes[:, 4:]].mean() < 0.97
    errors = run.imputation_errors(gappy, **QUIET)
    assert (
        errors.accuracy.notna().tolist()
        == errors.rms_error.isna().tolist()
        == [False] * 4 + [True] * 4
    )
    by_polars = run.impute(pl.from_pandas(gappy), **QUIET)
    assert by_polars.schema == pl.from_pandas(gappy).schema
    assert by_polars["text"].to_list() == filled.text.tolist()


def test_levels_stay_text_in_pages_and_spreadsheets(houses, run, tmp_path):
    codes = run.encode(houses, rank=2, **QUIET)
    for suffix in ("csv", "xlsx"):
        run.decode(codes, tmp_path / f"back.{suffix}", **QUIET)
    assert "'=1+1" in (tmp_path / "back.csv").read_text()
    cells = [cell for (cell,) in openpyxl.load_workbook(tmp_path / "back.xlsx").active["F2:F600"]]
    assert {(cell.value, cell.data_type) for cell in cells} == {(each, "s") for each in RISKY}
    again = run.encode(tmp_path / "back.csv", rank=2, **QUIET)
    assert again.notna().all(axis=None)
    page = run.report(rank=2).read_text()
    assert "<b>high" not in page
    assert (
        "We treated grade, text, flag, code as categorical, and scored each by its cross-entropy"
        in page
    )
    found = run.explain(rank=2)
    np.testing.assert_allclose(found.responses.filter(like="text=").sum(axis=1), 1, 1e-4)
    assert found.features.accuracy["flag"] > 0.85
    assert found.variables.utility.sum() == pytest.approx(
        1 - run.summary["curves"]["best"][2], abs=0.1
    )


@pytest.mark.parametrize("sizes", [(2, 2, 2), (3, 4, 2, 5)])
def test_one_variable_cannot_list_independent_categories(sizes, rng, tmp_path):
    table = pd.DataFrame({f"c{n}": rng.integers(size, size=1200) for n, size in enumerate(sizes)})
    summary = instant(table, tmp_path, categories="*").summary
    assert (
        summary["curves"]["best"] == summary["curves"]["linear_encoder"] == summary["curves"]["pca"]
    )
    assert summary["signal"]["count"] == 0
    assert not summary["caveats"]


@pytest.mark.usefixtures("one_split")
def test_a_model_rejected_for_its_thresholds_costs_the_signal_no_variable(monkeypatch, tmp_path):
    def summary(table, name, rejected):
        monkeypatch.setattr(
            "dimscan.core.leaderboard._fills_space", lambda _, k, torn: k == rejected
        )
        return instant(table, tmp_path / f"{name}-{rejected}", categories="auto").summary

    counts, angles = [], np.arange(9)
    for seed in range(5):
        rng = np.random.default_rng(seed)
        values = rng.uniform(-1, 1, (2000, 2)) @ [np.sin(angles), np.cos(angles)]
        table = pd.DataFrame(values + rng.normal(0, 0.15, values.shape)).add_prefix("x")
        table = table.assign(x0=table.x0 > 0, x1=table.x1 > 0.3, x2=table.x2 > -0.3)
        without, usual = (summary(table, seed, rejected) for rejected in (2, None))
        assert without["curves"]["best"][2] == without["curves"]["pca"][2]
        assert without["signal"]["count"] == usual["signal"]["count"]
        counts.append(without["signal"]["count"])
    assert max(counts, key=counts.count) == 2


@pytest.mark.slow
@pytest.mark.parametrize(("dimension", "curved"), [(0, False), (2, True), (4, False)])
def test_the_signal_count_of_a_planted_table_with_holes(dimension, curved, rng, tmp_path):
    table = planted_shares.mixed_table(dimension, 3, curved)
    gappy = table.mask(rng.random(table.shape) < 0.1)
    run = instant(gappy, tmp_path, categories="auto", missing="keep")
    assert run.summary["signal"]["count"] == dimension
    assert run.encode(gappy, rank=2, **QUIET).notna().all(axis=None)


@pytest.mark.slow
def test_networks_train_on_cross_entropy_and_cannot_list_categories(
    houses, rng, tmp_path, monkeypatch
):
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(1600, 1, 800, ())))
    run = instant(houses, tmp_path / "houses", categories="auto", effort="quick")
    assert run.summary["curves"]["ordered"][1] < 0.2
    codes = run.encode(houses, rank=1, nested=True, **QUIET)
    assert (run.decode(codes, **QUIET).grade == houses.grade).mean() > 0.85
    table = pd.DataFrame(rng.integers(3, size=(1500, 3)))
    curves = instant(table, tmp_path / "noise", categories="*", effort="quick").summary["curves"]
    assert curves["best"] == curves["pca"]


@pytest.mark.slow
def test_folds_a_target_and_a_repeat_of_the_command(houses, tmp_path):
    first = instant(houses, tmp_path / "folds", categories="auto", folds=2, repeats=2)
    assert (
        first.summary
        == instant(houses, tmp_path / "folds", categories="auto", folds=2, repeats=2).summary
    )
    assert first.summary["accuracy"]["best"][1] > 0.85
    with refused("holds another run"):
        instant(houses, tmp_path / "folds")
    labels = houses[["grade", "text", "flag", "a"]]
    run = instant(labels, tmp_path / "target", categories="auto", target="a", report=True)
    assert np.corrcoef(run.predict(labels, **QUIET).a_predicted, houses.a)[0, 1] > 0.9
    gappy = labels.assign(flag=labels.flag.astype("boolean").mask(labels.index % 5 == 0))
    assert (run.impute(gappy, **QUIET).flag == labels.flag).mean() > 0.95


def test_a_layer_of_classes_comes_back_as_its_own_numbers(rng, tmp_path):
    cause, folder = rng.normal(size=(15, 20)), tmp_path / "layers"
    folder.mkdir()
    classes = np.array([11, 42, 210], np.uint8)[np.digitize(cause, [-0.5, 0.5])]
    for name, values in (("cover", classes), ("heat", cause), ("rain", cause**2)):
        write_raster(folder / f"{name}.tif", values)
    run = instant(folder, tmp_path / "run", categories="cover", encoder="pca")
    run.encode_to(folder, tmp_path / "codes.tif", rank=4, **QUIET)
    run.decode_to(tmp_path / "codes.tif", tmp_path / "back.tif", **QUIET)
    with rasterio.open(tmp_path / "back.tif") as raster:
        np.testing.assert_array_equal(raster.read(1), classes)


def test_a_constant_category_changes_nothing_in_a_wide_table(rng):
    table = pd.DataFrame(rng.normal(size=(700, 4)) @ rng.normal(size=(4, 300))).add_prefix("x")
    plain = dimscan.EffectiveVariables(n_components=2).fit(table)
    mixed = dimscan.EffectiveVariables(n_components=2, categories=["c"])
    with pytest.warns(UserWarning, match="constant"):
        assert mixed.fit(table.assign(c="a")).error_ == pytest.approx(plain.error_)


def test_an_estimator_takes_a_mixed_frame_and_pickles(houses):
    table = houses[:300].assign(name=[f"house {n}" for n in range(300)])
    model = dimscan.EffectiveVariables("30%", "instant", categories=["auto", 7], encoder="pca")
    with pytest.warns(UserWarning, match="seldom repeats"):
        model = pickle.loads(pickle.dumps(model.fit(table)))
    back = model.inverse_transform(model.transform(table))
    assert list(back) == list(table)
    assert (back.grade == table.grade).mean() > 0.8
    assert back.name.isna().all()
    for codes in (model.transform(table).tolist(), pd.DataFrame(model.transform(table))):
        pd.testing.assert_frame_equal(model.inverse_transform(codes), back)


@pytest.mark.slow
def test_estimators_select_and_predict_from_categories(houses):
    kept = dimscan.EffectiveVariables(
        "5%", "instant", categories="auto", encoder="columns", keep=["grade"]
    )
    codes = kept.fit_transform(houses)
    pd.testing.assert_series_equal(codes.grade, houses.grade)
    pd.testing.assert_series_equal(kept.inverse_transform(codes).grade, houses.grade)
    labels = houses[["grade", "text"]].to_numpy(object)
    assert (
        dimscan.EffectiveClassifier(effort="instant", categories="auto")
        .fit(labels, houses.flag)
        .score(labels, houses.flag)
        > 0.8
    )
    with pytest.warns(UserWarning, match="too few rows"):
        tiny = dimscan.EffectiveVariables("20%", categories="auto").fit(houses[:15])
    assert (
        tiny.inverse_transform(tiny.transform(houses[:15])).flag == houses.flag[:15]
    ).mean() > 0.8


def test_options_with_no_use_are_refused(houses, run, instant_run, tmp_path, capsys):
    houses.to_csv(path := tmp_path / "houses.csv", index=False)
    assert "Use dimscan fit" in refusal(
        capsys, "scan", path, "--categories", "auto", "-o", tmp_path / "scan"
    )
    with refused("rebuild no category"):
        instant_run.decode(np.zeros((3, 2)), probabilities=True)
    with refused("rebuild no counts"):
        run.decode(np.zeros((3, 2)), depth=100)
