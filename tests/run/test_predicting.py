"""`predict`, and the other verbs on a run with a target."""

import anndata
import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
import rasterio
import xarray as xr
from helpers import Recorder, cli, refusal, rings, small_fit, two_causes, write_raster

pytestmark = pytest.mark.usefixtures("untrained", "one_split")


@pytest.fixture
def sites(rng):
    frame = pd.DataFrame(rng.normal(size=(150, 3)), columns=["a", "b", "c"])
    return frame.assign(
        kind=np.array(["=low()", "mid/way", "top"])[np.digitize(frame.a, [-0.5, 0.5])]
    )


@pytest.fixture
def run(sites, tmp_path):
    return small_fit(sites, tmp_path / "run", target="kind")


@pytest.mark.slow
def test_the_command_line_fits_predicts_and_explains(sites, tmp_path):
    sites[:130].to_csv(path := tmp_path / "sites.csv", index=False)
    fitted = cli("fit", path, "--target", "kind", "--encoder", "linear", "-o", tmp_path / "run")
    for words in (
        "tolerated excess error",
        "Irreducible error",
        "Logistic",
        "weights",
        "dimscan predict",
    ):
        assert words in fitted.stdout
    predicted = cli("predict", tmp_path / "run", path, "-o", tmp_path / "out.csv")
    assert "with an accuracy of" in predicted.stderr
    found = pd.read_csv(tmp_path / "out.csv")
    assert (found.kind_predicted == found.kind).mean() > 0.9
    assert "'=low()" in set(found.kind_predicted)
    assert "Peak" in cli("explain", tmp_path / "run", "-o", tmp_path / "tables").stdout
    weights = pd.read_csv(tmp_path / "tables" / "weights.csv", index_col=0)
    assert weights.z1.abs().idxmax() == "a"


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "npy", "polars"])
def test_every_table_holds_the_same_classes_and_probabilities(run, sites, tmp_path, suffix):
    sites.loc[4, "b"] = np.nan
    heard, path = Recorder(), tmp_path / f"out.{suffix}"
    expected = run.predict(sites, missing="drop", progress=heard)
    assert heard.warnings == [
        "1 row(s) have a missing value, so their predictions are missing. "
        "To use what they have, pass --missing keep."
    ]
    probabilities = expected.filter(like="probability_")
    assert probabilities.loc[4].isna().all()
    assert pd.isna(expected.kind_predicted[4])
    np.testing.assert_allclose(probabilities.drop(4).sum(axis=1), 1)
    likeliest = probabilities.drop(4).idxmax(axis=1).str.removeprefix("probability_")
    assert list(likeliest) == list(expected.kind_predicted.drop(4))

    if suffix == "polars":
        found = run.predict(pl.from_pandas(sites), missing="drop", progress=heard).to_pandas()
    else:
        run.predict_to(sites, path, missing="drop", progress=heard)
        if suffix == "npy":
            return np.testing.assert_array_equal(np.load(path), probabilities)
        found = pd.read_excel(path) if suffix == "xlsx" else pd.read_parquet(path)
    return pd.testing.assert_frame_equal(found.fillna(np.nan), expected.fillna(np.nan))


def test_classes_on_a_grid_keep_their_own_numbers(rng, tmp_path):
    layers = rng.normal(size=(2, 20, 30))
    cover = np.array([10, 40, 200], np.uint8)[np.digitize(layers[0], [-0.5, 0.5])]
    layers[:, 0, 0] = np.nan
    stack, file = (
        write_raster(tmp_path / "x.tif", layers),
        write_raster(tmp_path / "cover.tif", cover),
    )
    run = small_fit(stack, tmp_path / "run", target_file=file)
    run.predict_to(stack, tmp_path / "out.tif")
    with rasterio.open(tmp_path / "out.tif") as raster:
        assert raster.descriptions[:2] == ("cover_predicted", "probability_10")
        found = raster.read(1)
    assert np.isnan(found[0, 0])
    assert np.mean(found == cover) > 0.95
    assert '"title":"z1","frame"' in run.report().read_text()
    with pytest.raises(ValueError, match="never replaced"):
        run.predict_to(stack, file)


def test_worded_classes_on_a_grid_are_numbered_with_a_key(run, sites):
    maps = {name: (("y", "x"), sites[name].to_numpy().reshape(10, 15)) for name in "abc"}
    heard = Recorder()
    found = run.predict(xr.Dataset(maps), progress=heard).kind_predicted.to_numpy().ravel()
    assert "1 is =low(), 2 is mid/way, 3 is top" in heard.warnings[0]
    assert np.mean(found == 1 + np.digitize(sites.a, [-0.5, 0.5])) > 0.9


def test_cells_get_their_predictions_in_obs(run, sites, tmp_path):
    named = sites.rename(index=str)
    anndata.AnnData(named[["a", "b", "c"]], named[["kind"]]).write_h5ad(tmp_path / "in.h5ad")
    run.predict_to(tmp_path / "in.h5ad", tmp_path / "out.h5ad")
    cells = anndata.read_h5ad(tmp_path / "out.h5ad")
    assert list(cells.obs.kind_predicted) == list(run.predict(sites).kind_predicted)
    assert (cells.shape, cells.obs.shape[1]) == ((150, 3), 5)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param("causes_run", marks=pytest.mark.slow),
        pytest.param("rings_run", marks=pytest.mark.slow),
        "instant_rings_run",
    ],
)
def test_predict_is_the_pruned_model_that_encode_and_onnx_give(request, rng, tmp_path, name):
    run, heard = request.getfixturevalue(name), Recorder()
    rows = two_causes(rng, 300)[0] if name == "causes_run" else rings(rng, 300).drop(columns="zone")
    assert run.summary["chosen"]["best"][2] not in run.summary["chosen"]["linear"]
    for rank in (1, 2):
        codes = run.encode(rows, rank=rank, progress=heard)
        predicted = run.predict(rows, rank=rank, progress=heard)
        pd.testing.assert_frame_equal(run.decode(codes, progress=heard), predicted)

        values = np.asarray(rows, np.float32)
        paths = run.export(tmp_path / f"{rank}", rank=rank, progress=heard)
        for path, expected in zip(paths, (codes, predicted.select_dtypes("number")), strict=True):
            session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
            (values,) = session.run(None, {session.get_inputs()[0].name: values})
            np.testing.assert_allclose(values, expected, atol=2e-4)


def test_nested_variables_stay_the_same_as_more_are_added(causes_run, rng):
    rows = two_causes(rng, 50)[0]
    few, more = (causes_run.encode(rows, rank=k, nested=True, progress=Recorder()) for k in (2, 4))
    pd.testing.assert_frame_equal(few, more[["n1", "n2"]])
    assert causes_run.explain(rank=2, nested=True).features["error"].max() < 0.2


def test_an_explanation_accounts_for_the_targets(causes_run):
    found, task = causes_run.explain(rank=2), causes_run.summary["task"]
    np.testing.assert_allclose(
        1 - found.features["error"].sort_index(), task["score_by_output"][2], 1e-6
    )
    np.testing.assert_allclose(found.shares.sum(axis=1), task["score_by_output"][2], 1e-6)
    assert found.variables["utility"].min() > 0.1
    assert found.variables["utility"].sum() == pytest.approx(
        task["scores"]["best"]["r2"][2], abs=0.01
    )
    np.testing.assert_allclose(found.influence.sum(), 1)


def test_every_plot_is_drawn_for_classes(instant_rings_run):
    for plot in ("curve", "shares", "responses", "feature_errors", "scatter"):
        assert getattr(instant_rings_run, f"plot_{plot}")().axes[0].has_data()
    found = instant_rings_run.explain(rank=2)
    np.testing.assert_allclose(found.responses.sum(axis=1), 1)
    recalls = dict(
        zip(
            instant_rings_run.summary["task"]["classes"],
            instant_rings_run.summary["task"]["score_by_output"][2],
            strict=True,
        )
    )
    assert found.features["accuracy"].to_dict() == pytest.approx(recalls)


def test_weights_are_on_the_features_as_they_were_transformed(rng, tmp_path):
    size, angle = rng.lognormal(size=200), rng.uniform(0, 360, 200)
    table = pd.DataFrame({"size": size, "aspect": angle, "fixed": 1.0})
    columns = np.column_stack([np.log(size), np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    run = small_fit(table, tmp_path, target=columns @ [1, 2, -3], log="size", periodic="aspect")
    found = run.explain()
    assert list(found.weights.index) == ["ln(size)", "cos(aspect)", "sin(aspect)"]
    np.testing.assert_allclose(found.weights.z1 / found.weights.z1.iloc[0], [1, 2, -3], atol=0.02)
    sums = columns @ found.weights.z1 + found.variables["constant"]["z1"]
    np.testing.assert_allclose(run.encode(table, rank=1).z1, sums, atol=1e-4)


def test_what_has_no_meaning_for_a_run_is_refused(run, sites, tmp_path, capsys):
    sites.to_csv(path := tmp_path / "sites.csv", index=False)
    plain, out = small_fit(sites[:60], tmp_path / "plain"), tmp_path / "out.csv"
    assert "made without a target" in refusal(capsys, "predict", plain.path, path, "-o", out)
    for flag, message in (("--errors", "Use dimscan predict"), ("--nested", "no nested variables")):
        assert message in refusal(capsys, "encode", run.path, path, "--rank", 1, flag, "-o", out)
    assert "from 0 to" in refusal(capsys, "predict", run.path, path, "--rank", 9, "-o", out)
    assert not out.exists()
