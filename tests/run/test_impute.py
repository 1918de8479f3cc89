"""Holes filled in the input's own form, and the error to expect of them."""

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pytest
import rasterio
import xarray as xr
from helpers import Recorder, cli, instant, refusal, with_holes, write_raster

from dimscan.datasets.synthetic import curved

NAMES = list("abcdefgh")

pytestmark = pytest.mark.filterwarnings("ignore:1 row.s. have no value")


@pytest.fixture(scope="module")
def whole():
    return curved(1200, 2, 8, 0.01, seed=4) * np.geomspace(0.1, 100, 8) + 50


@pytest.fixture(scope="module")
def gappy(whole):
    values = with_holes(whole, 0.12)
    values[5] = np.nan
    return values


@pytest.fixture(scope="module")
def frame(gappy):
    frame = pd.DataFrame(gappy, columns=NAMES)
    frame.insert(3, "site", [f"={row:04}" for row in range(1200)])
    return frame


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    return instant(frame, tmp_path_factory.mktemp("impute") / "run", missing="keep")


@pytest.fixture(scope="module")
def expected(run, frame):
    return run.impute(frame)[NAMES].to_numpy()


def assert_filled(found, given, expected):
    found, known = np.asarray(found), ~np.isnan(given)
    assert (found[known] == given[known]).all()
    spread = np.nanstd(expected, axis=0)  # since some values lie near 0
    np.testing.assert_allclose(found / spread, expected / spread, rtol=0, atol=2e-3)


def test_a_curved_model_fills_better_than_the_best_linear_guess(expected, gappy, whole):
    holes, precision = np.isnan(gappy), np.linalg.inv(np.cov(whole.T))
    holes[5], centred, missed = False, whole - whole.mean(axis=0), np.zeros(whole.shape)
    for row, hole in enumerate(holes):
        missed[row, hole] = np.linalg.solve(
            precision[hole][:, hole], precision[hole] @ centred[row]
        )
    ours, linear = (np.sum((x / whole.std(axis=0))[holes] ** 2) for x in (expected - whole, missed))
    assert ours < 0.6 * linear
    assert np.isnan(expected[5]).all()
    assert np.isnan(expected).sum() == 8


def test_the_expected_errors_are_those_of_the_filled_cells(rng, tmp_path):
    noises = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 1])
    whole = 10 * (rng.normal(size=(6000, 1)) + noises * rng.normal(size=(6000, 6)))
    gappy = whole.copy()
    gappy[::3, :3] = gappy[1::7, 5] = np.nan  # a block, as when an instrument is off
    run = instant(gappy, tmp_path, missing="keep", encoder="pca")
    errors, filled = run.imputation_errors(gappy), run.impute(gappy)
    assert list(errors["filled"]) == list(np.isnan(gappy).sum(axis=0))
    for column in (0, 1, 2, 5):
        missed = (filled - whole)[np.isnan(gappy[:, column]), column]
        assert errors["rms_error"].iloc[column] == pytest.approx(missed.std(), rel=0.12)


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet", ".xlsx"])
def test_a_table_keeps_its_columns_and_their_order(run, frame, gappy, expected, tmp_path, suffix):
    given, filled = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}".replace("xlsx", "parquet")
    frame, separator = frame.assign(site=frame.site.str[1:] + "x"), ",\t"[suffix == ".tsv"]
    if suffix.endswith("sv"):
        frame.to_csv(given, index=False, sep=separator)
    elif suffix == ".parquet":
        frame.to_parquet(given)
    else:
        frame.to_excel(given, index=False)
        gappy = pd.read_excel(given)[NAMES].to_numpy()
    run.impute_to(given, filled)
    if suffix.endswith("sv"):
        found = pd.read_csv(filled, sep=separator, float_precision="round_trip")
    else:
        found = pd.read_parquet(filled)
    assert list(found) == list(frame)
    assert list(found.site) == list(frame.site)
    assert_filled(found[NAMES], gappy, expected)


def test_objects_in_memory_come_back_as_their_kind(run, frame, gappy, expected):
    given = frame.astype({"a": "float32", "b": "Float64"}).set_index("site")
    before, found = given.copy(), run.impute(given)
    pd.testing.assert_frame_equal(given, before)
    pd.testing.assert_frame_equal(found.mask(given.isna()), given)
    polars = run.impute(pl.from_pandas(frame))
    assert polars.columns == list(frame)
    assert_filled(polars[NAMES], gappy, expected)
    array = run.impute(gappy.astype("float32"), by_position=True)
    assert isinstance(array, np.ndarray)
    assert array.dtype == np.float32
    assert_filled(array, gappy.astype("float32"), expected)


def test_whole_numbers_stay_exact_beside_filled_ones(run, frame, tmp_path):
    given = frame.assign(h=frame.h.round().astype("Int64"), serial=2**60 + np.arange(1200))
    given.to_parquet(tmp_path / "in.parquet")
    run.impute_to(tmp_path / "in.parquet", tmp_path / "out.parquet")
    for found in (pd.read_parquet(tmp_path / "out.parquet"), run.impute(given)):
        assert (found.serial == given.serial).all()
        assert (found.h == given.h).all()
        assert found.h.isna().sum() == 1


def test_an_array_file_and_its_marks(run, gappy, expected, tmp_path):
    np.save(tmp_path / "in.npy", gappy)
    files = {"marks": tmp_path / "marks.npy", "error_table": tmp_path / "errors.csv"}
    errors = run.impute_to(tmp_path / "in.npy", tmp_path / "out.npy", by_position=True, **files)
    assert_filled(np.load(tmp_path / "out.npy"), gappy, expected)
    marks = np.load(files["marks"])
    assert ((marks == 1) == (np.isnan(gappy) & ~np.isnan(expected))).all()
    assert ((marks == 0) == ~np.isnan(gappy)).all()
    assert list(pd.read_csv(files["error_table"])["filled"]) == list(errors["filled"])


def test_a_raster_is_filled_where_any_layer_has_a_value(run, gappy, expected, tmp_path):
    bands = np.nan_to_num(gappy.T.reshape(8, 30, 40), nan=-9999).astype("float32")
    given = write_raster(tmp_path / "in.tif", bands, nodata=-9999)
    run.impute_to(given, tmp_path / "out.tif", by_position=True, marks=tmp_path / "marks.tif")
    with rasterio.open(tmp_path / "out.tif") as raster, rasterio.open(given) as before:
        assert (raster.transform, raster.dtypes) == (before.transform, before.dtypes)
        found = raster.read(masked=True).filled(np.nan).reshape(8, -1).T
    assert_filled(found, gappy.astype("float32"), expected)
    with rasterio.open(tmp_path / "marks.tif") as raster:
        assert np.nansum(raster.read()) == np.isnan(gappy).sum() - 8


@pytest.mark.usefixtures("one_split")
def test_a_cube_keeps_its_dimensions_attributes_and_other_variables(gappy, whole, tmp_path):
    coords = {"time": np.arange(8), "lat": np.linspace(-20, 20, 30), "lon": np.arange(40.0)}
    field = xr.DataArray(gappy.T.reshape(8, 30, 40), coords, attrs={"units": "K"})
    cube = xr.Dataset({"sst": field, "note": ("time", np.arange(8))}, attrs={"title": "Gappy"})
    cube.to_netcdf(given := tmp_path / "in.nc")
    run = instant(given, tmp_path / "run", missing="keep", split="rows", sample_dims=["lat", "lon"])
    run.impute_to(given, tmp_path / "out.nc", marks=tmp_path / "marks.nc")
    for found in (xr.load_dataset(tmp_path / "out.nc"), run.impute(cube)):
        xr.testing.assert_identical(found.assign(sst=found.sst.where(field.notnull())), cube)
        assert found.sst.isnull().sum() == 8
        missed = (found.sst.to_numpy().reshape(8, -1).T - whole) / whole.std(axis=0)
        assert np.nanmean(missed[np.isnan(gappy)] ** 2) < 0.2
    assert xr.load_dataset(tmp_path / "marks.nc").sst.sum() == np.isnan(gappy).sum() - 8
    assert isinstance(run.impute(cube.sst), xr.DataArray)


def test_cells_keep_their_annotations(run, gappy, expected, tmp_path):
    obs = pd.DataFrame({"kind": pd.Categorical(["x", "y"] * 600)}, list(map(str, range(1200))))
    cells = anndata.AnnData(gappy, obs, pd.DataFrame(index=NAMES), obsm={"X_old": gappy[:, :2]})
    cells.write_h5ad(tmp_path / "in.h5ad")
    run.impute_to(tmp_path / "in.h5ad", tmp_path / "out.h5ad")
    for found in (anndata.read_h5ad(tmp_path / "out.h5ad"), run.impute(cells)):
        assert_filled(found.X, gappy, expected)
        assert list(found.obs.kind) == list(obs.kind)
        assert "X_old" in found.obsm
    assert np.isnan(cells.X).sum() == np.isnan(gappy).sum()


def test_a_rank_gives_the_values_that_its_variables_rebuild(run, frame, gappy):
    found = run.impute(frame, rank=2, encoder="pca")[NAMES].to_numpy()
    rebuilt = run.decode(run.encode(frame, rank=2, encoder="pca"))[NAMES].to_numpy()
    rebuilt = np.where(np.nanmin(gappy, axis=0) >= 0, np.maximum(rebuilt, 0), rebuilt)
    assert_filled(found, gappy, np.where(np.isnan(gappy), rebuilt, gappy))


def test_a_hole_may_be_a_columns_extreme_but_keeps_its_sign(rng, tmp_path):
    cause = np.append([4, -4], rng.uniform(-2, 2, 300))
    whole = np.column_stack([cause, -2 * cause, 3 * cause, cause + 2])
    gappy = whole + 1e-4 * rng.random(whole.shape)
    run = instant(gappy[2:], tmp_path, encoder="pca")
    gappy[:2, 2:] = np.nan
    filled = run.impute(gappy, progress=Recorder())
    assert filled[:2, 2:] == pytest.approx(np.array([[12, 6], [-12, 0]]), abs=0.01)


def test_a_run_of_complete_rows_fills_holes(instant_run, sheet):
    whole, said = sheet[1][:500], Recorder()
    gappy = with_holes(whole, 0.2)
    missed = (instant_run.impute(gappy, progress=said) - whole) / whole.std(axis=0)
    assert np.mean(missed[np.isnan(gappy)] ** 2) < 0.005
    assert not said.warnings
    assert (instant_run.impute(whole, progress=said) == whole).all()
    assert "no hole to fill" in said.notices[-1]


def test_the_command_lists_each_columns_error_and_counts_what_it_leaves(run, frame, tmp_path):
    frame.to_csv(tmp_path / "in.csv", index=False)
    done = cli("impute", run.path, "in.csv", "-o", "out.csv", "--marks", "m.csv", cwd=tmp_path)
    assert "1 row(s) have no value, and are left as they are" in done.stderr
    cells = frame.isna().sum().sum() - 8
    assert "RMS error" in done.stdout
    assert f"Filled {cells:,} cells in out.csv" in done.stdout
    marks = pd.read_csv(tmp_path / "m.csv")
    assert list(marks) == list(frame)
    assert marks[NAMES].sum().sum() == cells
    assert "\n=" not in (text := (tmp_path / "out.csv").read_text())
    assert ",=" not in text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "in.csv"], "input"),
        (["-o", "out.csv", "--marks", "in.csv"], "input"),
        (["-o", "out.csv", "--error-table", "in.csv"], "input"),
        (["-o", "out.csv", "--marks", "out.csv"], "a file of their own"),
        (["-o", "out.csv", "--error-table", "e.txt"], ".csv"),
        (["-o", "out.csv", "--rank", "2", "--tolerance", "1%"], "either"),
    ],
)
def test_a_refusal_writes_nothing(run, frame, tmp_path, capsys, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    frame.to_csv("in.csv", index=False)
    before = (tmp_path / "in.csv").read_bytes()
    assert cause in refusal(capsys, "impute", run.path, "in.csv", *options)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [before]
