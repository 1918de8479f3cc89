"""NetCDF and xarray; AnnData."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Recorder, refused, small_fit
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from small_blocks import read_in_blocks

import dimscan
from dimscan.intake.read import read
from dimscan.numerics.arrays import block_rows
from dimscan.read_options import ReadOptions


@pytest.fixture
def ocean(rng):
    """Two variables with masked land, bounds, a projection and a map that never changes."""
    heat, salt = rng.normal(size=(2, 40, 5, 6))
    heat[:, 0, :2] = salt[:, 0, :2] = np.nan
    north = np.array([-60, -30, 0, 30, 60], np.float32)
    return xr.Dataset(
        {
            "heat": (("time", "lat", "lon"), heat + 280, {"units": "K", "grid_mapping": "crs"}),
            "salt": (("lat", "lon", "time"), salt.transpose(1, 2, 0)),
            "depth": (("lat", "lon"), rng.random((5, 6))),
            "lat_edges": (("lat", "side"), north[:, None] + [-15, 15]),
            "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
        },
        {
            "time": pd.date_range("2000-01-01", periods=40, freq="MS"),
            "lat": ("lat", north, {"units": "degrees_north", "bounds": "lat_edges"}),
            "lon": np.arange(6) * 60.0,
        },
    )


def test_rows_that_are_not_clear_get_a_list_of_choices(ocean):
    with refused(r"dims time \(40 rows\) or --sample-dims lat,lon \(30 r"):
        dimscan.inspect(ocean)
    with refused(r"no variable has the dimensions day.*--sample-dims time"):
        dimscan.inspect(ocean, sample_dims="day")
    maps = dimscan.inspect(ocean.isel(time=0), missing="drop")
    assert (maps["features"], maps["rows"]) == (["heat", "salt", "depth"], 28)


def test_dimensions_decide_the_features_the_weights_and_the_split(ocean):
    by_time = dimscan.inspect(ocean, sample_dims="time", exclude="salt")
    assert (len(by_time["features"]), by_time["features"][0]) == (28, "heat[lat=-60 lon=120]")
    assert by_time["dropped_columns"]["depth"] == "no dimension time"
    assert by_time["split"]["method"] == "10 contiguous blocks of time"
    by_cell = read(ocean, ReadOptions(sample_dims=("lon", "lat"), columns=("depth",)))
    np.testing.assert_allclose(by_cell.areas[::6], np.cos(np.radians(ocean.lat)), rtol=1e-6)
    every = {"sample_dims": ["time", "lat", "lon"]}
    assert "spatial" in dimscan.inspect(ocean, **every)["split"]["method"]
    assert "of time" in dimscan.inspect(ocean, **every, split="time")["split"]["method"]


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
@pytest.mark.parametrize(
    ("units", "times", "second"),
    [
        ("days since 2000-01-01", [1, 2], "2000-01-03"),
        ("hours since 2000-01-02", [0, 24], "2000-01-03"),
        ("hours since 2000-01-02", [0, 6], "2000-01-02T06:00:00"),
        ("days since 0001-01-01", [1, 2], "0001-01-03"),
    ],
)
def test_times_are_named_by_date_whatever_their_epoch(rng, calendar, units, times, second):
    time = ("time", times, {"units": units, "calendar": calendar})
    cube = xr.Dataset({"v": (("site", "time"), rng.random((30, 2)))}, {"time": time})
    assert dimscan.inspect(cube, sample_dims="site")["features"][1] == f"v[time={second}]"


@given(st.permutations("abcd"), st.integers(1, 3), st.integers(1, 30))
def test_any_dimensions_can_be_rows_in_blocks_of_any_size(order, count, step):
    cube = xr.DataArray(np.arange(120.0).reshape(2, 3, 4, 5), dims=order, name="v")
    rows = [dim for dim in order if dim in "abc"[:count]]
    values = read_in_blocks(cube, ReadOptions(sample_dims=tuple("abc"[:count])), step).values
    np.testing.assert_array_equal(values, cube.transpose(*rows, ...).values.reshape(values.shape))


@pytest.mark.parametrize("engine", ["scipy", "netcdf4", None])
@pytest.mark.parametrize("rows", ["time", "time,lat,lon"])
def test_a_cube_comes_back_among_its_coordinates(ocean, rng, tmp_path, engine, rows):
    short = ocean.drop_vars("depth").isel(lat=slice(2), lon=slice(3), time=slice(30))
    # The same maps in another order, for more hours than one block has rows.
    hours = pd.date_range("2000-01-01", periods=block_rows(1) + 30, freq="h")
    ocean = short.isel(time=rng.integers(30, size=len(hours))).assign_coords(time=hours)
    fitted, data = short, ocean
    if engine:
        short.to_netcdf(fitted := tmp_path / "short.nc", engine=engine)
        ocean.to_netcdf(data := tmp_path / "ocean.nc", engine=engine)
    run = small_fit(fitted, tmp_path / "run", sample_dims=rows.split(","), split="time")
    rank = len(run.summary["features"])
    codes = run.encode(data, tmp_path / "z.nc", rank=rank, progress=Recorder())
    written = xr.load_dataset(tmp_path / "z.nc")
    assert written.z1.dims == tuple(rows.split(","))
    np.testing.assert_array_equal(written.time, ocean.time)
    run.decode_to(tmp_path / "z.nc", tmp_path / "back.nc")
    results = [xr.load_dataset(tmp_path / "back.nc"), *([] if engine else [run.decode(codes)])]
    for back in results:
        for name in ("heat", "salt"):
            expected = ocean[name] if rows == "time" else ocean[name].transpose(*back[name].dims)
            xr.testing.assert_allclose(back[name].reset_coords(drop=True), expected, atol=1e-4)
        assert (back.heat.units, back.lat.units) == ("K", "degrees_north")
        np.testing.assert_array_equal(back.lat_edges, ocean.lat_edges)
        assert back[back.heat.grid_mapping].grid_mapping_name == "latitude_longitude"
    if engine:
        assert codes.time.iloc[-1] == ocean.time[-1]


def test_features_along_time_come_back_as_dates(rng, tmp_path):
    days = pd.date_range("2000-01-01", periods=3)
    stations = [f"s{number}" for number in range(30)]
    rain = xr.DataArray(rng.normal(size=(30, 3)), {"station": stations, "time": days}, name="rain")
    run = small_fit(rain, tmp_path / "run")
    xr.testing.assert_allclose(run.decode(run.encode(rain, rank=3)), rain, atol=1e-6)


@pytest.fixture
def cells(rng):
    counts = rng.poisson(2, (60, 5)).astype(np.float32)
    obs = pd.DataFrame({"donor": pd.Categorical(np.arange(60) % 12)}, [f"c{i}" for i in range(60)])
    made = anndata.AnnData(rng.normal(size=(60, 5)), obs, pd.DataFrame(index=list("ABCDE")))
    made.layers["counts"], made.layers["columns"] = (
        sparse.csr_matrix(counts),
        sparse.csc_matrix(counts),
    )
    made.obsm["X_umap"], made.uns["note"] = rng.normal(size=(60, 2)), "kept"
    return made


@pytest.mark.parametrize("layer", [None, "counts", "columns"])
@pytest.mark.parametrize("stored", [True, False])
def test_cells_get_their_codes_in_obsm_and_keep_the_rest(cells, tmp_path, layer, stored):
    cells.write_h5ad(path := tmp_path / "cells.h5ad")
    data = path if stored else cells
    run = small_fit(data, tmp_path / "run", layer=layer, group="donor", log="*" if layer else ())
    assert run.summary["split"] == "whole groups"
    codes = run.encode(data, tmp_path / "z.h5ad", rank=5, errors=True)
    assert "X_dimscan" not in cells.obsm
    written = anndata.read_h5ad(tmp_path / "z.h5ad")
    own = codes[[f"z{k}" for k in range(1, 6)]] if stored else codes.obsm["X_dimscan"]
    np.testing.assert_array_equal(written.obsm["X_dimscan"], own)
    np.testing.assert_array_equal(written.X, cells.X)
    assert (written.uns["note"], set(written.layers)) == ("kept", set(cells.layers))
    assert written.obs["dimscan_reconstruction_error"].max() < 1e-9

    run.decode_to(tmp_path / "z.h5ad" if stored else codes, tmp_path / "back.h5ad")
    back = anndata.read_h5ad(tmp_path / "back.h5ad")
    pd.testing.assert_frame_equal(back.to_df(), cells.to_df(layer), atol=1e-4, check_dtype=False)
    assert back.obs.donor.equals(cells.obs.donor)


@pytest.mark.parametrize("stored", [True, False])
@pytest.mark.parametrize("kind", ["string", "Int64", "boolean"])
def test_annotations_of_a_type_with_gaps_are_written_back(cells, tmp_path, kind, stored):
    labels = np.arange(60) > 9 if kind == "boolean" else np.arange(60)
    cells.obs["label"] = pd.array(labels).astype(kind)
    with anndata.settings.override(allow_write_nullable_strings=True):
        cells.write_h5ad(path := tmp_path / "cells.h5ad")
    run = small_fit(path, tmp_path / "run")
    run.encode_to(path if stored else cells, tmp_path / "z.h5ad", rank=2, errors=True)
    run.decode_to(tmp_path / "z.h5ad", tmp_path / "back.h5ad")
    assert anndata.read_h5ad(tmp_path / "back.h5ad").obs.label.equals(cells.obs.label)


def test_cells_without_what_was_asked_say_what_they_have(cells, tmp_path):
    with refused(r"--layer one of: .*counts"):
        dimscan.inspect(cells, layer="spliced")
    with refused(r'no column "doner".*such as donor'):
        dimscan.inspect(cells, group="doner")
    with refused(r'no obsm\["X_dimscan"\]'):
        small_fit(cells, tmp_path / "run").decode(cells)
