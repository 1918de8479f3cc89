"""New rows and codes of a model that has given columns, in every format."""

import json

import anndata
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import rasterio
import xarray as xr
from helpers import LAB_SHIFTS, Recorder, in_batches, instant, refusal, refused, shown, write_raster

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
FEATURES, GIVEN = list("abcdef"), ["lab", "heat"]
ROWS = in_batches(600)
TRAIN, NEW = ROWS[:400], ROWS[400:].reset_index(drop=True)
IN_LAB_B = NEW[FEATURES] - LAB_SHIFTS[NEW["lab"].map("ABC".index)] + LAB_SHIFTS[1]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return instant(TRAIN, tmp_path_factory.mktemp("given"), given=GIVEN, tolerance="1%")


def assert_near(found, expected):
    """The features have a spread of about 2, and noise of 0.01."""
    assert np.sqrt(np.mean((np.asarray(found) - np.asarray(expected)) ** 2)) < 0.2


def test_a_fit_says_what_is_given(tmp_path):
    instant(TRAIN, tmp_path, given=GIVEN, rank=1, progress=(heard := Recorder()))
    assert "400 rows of 6 features, given lab (3 levels), heat (number):" in heard.notices[0]


@pytest.mark.parametrize("encoder", [None, "pca", "linear", "columns"])
def test_codes_carry_the_given_columns_and_decode_with_no_alarm(run, encoder):
    codes = run.encode(NEW, rank=2, encoder=encoder, progress=(heard := Recorder()))
    assert codes.shape[1] == 4
    pd.testing.assert_frame_equal(codes[GIVEN], NEW[GIVEN])
    assert_near(run.decode(codes, progress=heard)[FEATURES], NEW[FEATURES])
    assert not heard.warnings


def test_own_columns_need_only_themselves_and_the_given_ones(run):
    codes = run.encode(NEW, rank=2, encoder="columns")
    pd.testing.assert_frame_equal(run.encode(NEW[codes.columns], rank=2, encoder="columns"), codes)


def test_errors_and_novelty_are_of_the_features(run):
    codes = run.encode(NEW, rank=1, errors=True, novelty=True)
    assert codes["reconstruction_error"].mean() == pytest.approx(
        run.summary["curves"]["best"][1], rel=0.4
    )
    assert (codes["novelty"] > 1).mean() < 0.1
    run.encode(NEW.assign(lab="A"), rank=2, force=True, progress=(heard := Recorder()))
    assert "Most to blame" in heard.warnings[0]


def test_editing_a_given_column_or_setting_it_moves_the_rows(run, tmp_path, capsys):
    codes = run.encode(NEW, tmp_path / "codes.csv", rank=2)
    edited = run.decode(codes.assign(lab="B"))
    assert_near(edited[FEATURES], IN_LAB_B)
    output = tmp_path / "moved.csv"
    shown(capsys, "decode", run.path, tmp_path / "codes.csv", "--given", "lab=B", "-o", output)
    pd.testing.assert_frame_equal(pd.read_csv(output)[edited.columns], edited, check_dtype=False)
    bare = run.decode(codes[["z1", "z2"]].to_numpy(), given={"lab": "B", "heat": 12})
    pd.testing.assert_frame_equal(bare, run.decode(codes, given=["lab=B", "heat=12"]))


def test_what_is_missing_new_or_far_is_told(run, tmp_path):
    codes = run.encode(NEW, rank=2)
    for verb in (lambda rows: run.encode(rows, rank=2), run.impute):
        with refused('no column "lab", which the model was given. Add it.$'):
            verb(NEW.drop(columns="lab"))
        with refused('has the level "D".*It knows "A", "B", "C". Correct it, or fit again'):
            verb(NEW.assign(lab="D"))
    for given, message in [
        ({"lab": "D"}, 'Give one of its levels: "A", "B", "C"'),
        ({"heat": "warm"}, "Give a number"),
        ("oven=1", 'no given column "oven". It has "lab", "heat"'),
    ]:
        with refused(message):
            run.decode(codes, given=given)
    with refused('set it for all rows, as in --given "heat=VALUE"'):
        run.decode(codes.drop(columns="heat"))
    with refused('no column "lab".*set it for all rows'):
        run.decode(codes.assign(lab=0).to_numpy())
    run.decode(codes, tmp_path / "rows.npy", given="lab=A", progress=(heard := Recorder()))
    assert (np.load(tmp_path / "rows.npy").shape, heard.warnings) == ((200, 6), [])
    with refused("A .npy has no column names"):
        run.encode(NEW, tmp_path / "codes.npy", rank=2)
    run.decode(codes, given={"heat": 300}, progress=(heard := Recorder()))
    assert 'Far outside the training range: "heat"' in " ".join(heard.warnings)


@pytest.mark.parametrize("encoder", [None, "columns"])
def test_a_row_that_lacks_a_given_value_has_no_codes(run, encoder):
    rows = NEW.copy()
    rows.loc[0, "lab"], rows.loc[1, "heat"], rows.loc[2, "heat"] = None, np.nan, -9999
    codes = run.encode(rows, rank=2, encoder=encoder, progress=(heard := Recorder()))
    assert np.flatnonzero(codes.iloc[:, -1].isna()).tolist() == [0, 1, 2]
    assert "3 row(s) lack a given value, so they get no result." in heard.warnings
    assert len(heard.warnings) == 2  # the other is of the fill value


@pytest.mark.parametrize("rank", [None, 2])
def test_holes_are_filled_with_the_help_of_the_given_columns(run, rank):
    rows = NEW.copy()
    rows.loc[::2, "a"] = np.nan
    filled = run.impute(rows, rank=rank)
    pd.testing.assert_frame_equal(filled.drop(columns="a"), NEW.drop(columns="a"))
    assert_near(filled["a"], NEW["a"])
    assert run.imputation_errors(rows, rank=rank).loc["a", "error"] < 0.02


def test_a_target_is_predicted_with_them(tmp_path):
    rows = ROWS.assign(y=ROWS["a"] + 5 * (ROWS["lab"] == "C"))
    run = instant(rows[:400], tmp_path, given=GIVEN, target="y", rank=1)
    predicted = run.predict(rows[400:], progress=(heard := Recorder()))["y_predicted"]
    assert_near(predicted, rows["y"][400:])
    assert not heard.warnings
    np.testing.assert_allclose(
        run.decode(run.encode(rows[400:]))["y_predicted"], predicted, 1e-4, 1e-4
    )


@pytest.mark.parametrize("in_file", [False, True])
def test_obsm_has_the_variables_alone_and_obs_the_given_columns(run, tmp_path, in_file):
    rows = NEW.set_axis(NEW.index.map(str))
    cells = anndata.AnnData(rows[[*FEATURES, "heat"]], rows[["lab"]])
    cells.write_h5ad(tmp_path / "cells.h5ad")
    codes = run.encode(
        tmp_path / "cells.h5ad" if in_file else cells, tmp_path / "z.h5ad", rank=2, errors=True
    )
    written = anndata.read_h5ad(tmp_path / "z.h5ad")
    np.testing.assert_allclose(written.obsm["X_dimscan"], run.encode(NEW, rank=2)[["z1", "z2"]])
    np.testing.assert_array_equal(written.obs["heat"], NEW["heat"])
    run.decode(tmp_path / "z.h5ad" if in_file else codes, tmp_path / "x.h5ad", given={"lab": "B"})
    moved = anndata.read_h5ad(tmp_path / "x.h5ad")
    assert set(moved.obs["lab"]) == {"B"}
    assert set(cells.obs["lab"]) == set("ABC")
    assert_near(moved.X, IN_LAB_B)


def test_given_layers_become_bands_of_the_codes(tmp_path):
    layers = ROWS.assign(lab=ROWS["lab"].map({"A": 10, "B": 20, "C": 30})).astype(np.float32)
    layers.loc[5, "a"] = np.nan
    (folder := tmp_path / "layers").mkdir()
    for name in layers:
        write_raster(folder / f"{name}.tif", layers[name].to_numpy().reshape(20, 30))
    run = instant(folder, tmp_path / "run", given=GIVEN, categories="lab", rank=2)
    run.encode_to(folder, tmp_path / "codes.tif")
    run.decode_to(tmp_path / "codes.tif", tmp_path / "moved.tif", given={"lab": 20})
    run.impute_to(folder, tmp_path / "filled.tif")

    def bands(name):
        with rasterio.open(tmp_path / name) as raster:
            return pd.DataFrame(raster.read().reshape(-1, 600).T, columns=raster.descriptions)

    assert list(bands("codes.tif")) == ["z1", "z2", *GIVEN]
    for name in ("codes.tif", "filled.tif"):
        pd.testing.assert_frame_equal(bands(name)[GIVEN], layers[GIVEN], check_dtype=False)
    assert set(bands("moved.tif")["lab"]) == {20}
    assert_near(bands("moved.tif")[FEATURES][400:], IN_LAB_B)


@pytest.mark.parametrize(("part", "july"), [("month", 7), ("season", "JJA")])
def test_a_part_of_the_time_goes_through_netcdf(tmp_path, rng, part, july):
    times = xr.DataArray(pd.date_range("1980-01-01", periods=360, freq="MS"), dims="time")
    phase = times.dt.month.values if part == "month" else times.dt.month.values % 12 // 3 * 3
    cycle = np.outer(np.cos(phase * np.pi / 6), [3, -2, 1, 4])
    hidden = pd.Series(rng.normal(size=360))
    hidden -= hidden.groupby(phase).transform("mean")
    anomalies = np.outer(hidden, [1, 1, -1, 0.5]) + rng.normal(0, 0.01, (360, 4))
    cube = xr.Dataset({"heat": (("time", "depth"), cycle + anomalies)}, {"time": times})
    cube.to_netcdf(path := tmp_path / "cube.nc")
    run = instant(path, tmp_path / "run", sample_dims="time", given=part, rank=1)
    run.encode_to(path, codes := tmp_path / "codes.nc")
    assert list(xr.load_dataset(codes)) == (["z1", "month"] if part == "month" else ["z1"])
    run.decode_to(codes, tmp_path / "same.nc")
    assert_near(xr.load_dataset(tmp_path / "same.nc")["heat"], cube["heat"])
    run.decode_to(codes, tmp_path / "july.nc", given={part: july})
    moved = xr.load_dataset(tmp_path / "july.nc")
    assert_near(moved["heat"], anomalies + cycle[6])
    assert np.unique(moved[part]).size == 1


@pytest.mark.parametrize("encoder", [None, "pca", "columns"])
def test_the_graphs_take_the_given_columns_last(run, tmp_path, encoder):
    paths = run.export(tmp_path, rank=2, encoder=encoder)
    metadata = {each.key: each.value for each in onnx.load(paths[0]).metadata_props}
    assert json.loads(metadata["given"]) == GIVEN
    numbers = {label: number for number, label in json.loads(metadata["levels"])["lab"]}
    codes, names = run.encode(NEW, rank=2, encoder=encoder), json.loads(metadata["codes"])

    def infer(path, frame):
        session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        values = frame.assign(lab=frame["lab"].map(numbers)).to_numpy(np.float32)
        return session.run(None, {session.get_inputs()[0].name: values})[0]

    np.testing.assert_allclose(infer(paths[0], NEW[FEATURES + GIVEN]), codes[names], atol=2e-3)
    rebuilt = run.decode(codes)[FEATURES]
    np.testing.assert_allclose(infer(paths[1], codes[names + GIVEN]), rebuilt, atol=2e-3)


def test_a_count_of_0_leads_to_commands_that_work(tmp_path, capsys):
    TRAIN.to_csv(path := tmp_path / "rows.csv", index=False)
    options = "--given", "lab,heat", "--tolerance", "60%", "--effort", "instant", "--no-report"
    said = shown(capsys, "fit", path, "-o", tmp_path / "run", *options).out
    assert "For what is left: dimscan encode" in said
    encode = "encode", tmp_path / "run", path, "-o", tmp_path / "codes.csv"
    assert "no further variable is needed" in refusal(capsys, *encode, "--tolerance", "60%")
    shown(capsys, *encode, "--rank", 1)
