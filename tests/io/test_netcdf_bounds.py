"""--bounds on a NetCDF gives what a file that was cut beforehand gives."""

import numpy as np
import pytest
import xarray as xr
from helpers import Recorder, as_read, instant, refusal, refused, shown

import dimscan

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

LAT, EAST = np.arange(55.0, -60, -10), np.arange(5.0, 360, 10)
NORTH = [25.0, 15.0, 5.0, -5.0, -15.0]  # of every box below


def world(west=0):
    """Three causes, with each place's values the same wherever the longitudes start."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(60, 3)) @ rng.normal(size=(3, 12 * 36))).reshape(60, 12, 36)
    values += 0.01 * rng.normal(size=values.shape)
    lon = (EAST - west) % 360 + west
    coords = {
        "time": ("time", np.arange(60), {"units": "days since 2000-01-01"}),
        "lat": ("lat", LAT, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"bounds": "lon_bnds", "valid_range": [west, west + 360.0]}),
    }
    variables = {
        "sst": (("time", "lat", "lon"), values),
        "lon_bnds": (("lon", "side"), lon[:, None] + [-5, 5]),
    }
    return xr.Dataset(variables, coords).sortby("lon")


def part(east):
    return world().sst.sel(lat=NORTH, lon=np.mod(east, 360)).values


def stored(content, form, folder):
    if form == "memory":
        return content
    path = folder / f"world.{form}"
    content.to_netcdf(path) if form == "nc" else content.to_zarr(path, consolidated=False)
    return path


@pytest.mark.parametrize("form", ["nc", "zarr", "memory"])
@pytest.mark.parametrize(
    ("west", "bounds", "east"),
    [
        (0, "15,-15,40,25", [15, 25, 35]),
        (0, "-60,-15,-30,25", [305, 315, 325]),
        (-180, "300,-15,330,25", [-55, -45, -35]),
        (0, "-20,-15,10,25", [-15, -5, 5]),
        (0, "160,-15,-170,25", [165, 175, 185]),
        (-180, "160,-15,-170,25", [165, 175, 185]),
        (-180, "160,-15,190,25", [165, 175, 185]),
    ],
)
def test_a_box_holds_its_places_however_longitudes_run(tmp_path, form, west, bounds, east):
    data = stored(world(west), form, tmp_path)
    by_time = as_read(data, sample_dims="time", bounds=bounds)
    assert by_time.features == tuple(f"sst[lat={y:g} lon={x}]" for y in NORTH for x in east)
    np.testing.assert_array_equal(by_time.values, part(east).reshape(60, -1))
    by_cell = as_read(data, sample_dims=["lat", "lon"], bounds=bounds)
    np.testing.assert_array_equal(by_cell.values, part(east).reshape(60, -1).T)
    areas = np.repeat(np.cos(np.radians(NORTH)), 3)
    np.testing.assert_allclose(by_cell.areas / by_cell.areas.sum(), areas / areas.sum())


BOX, ACROSS = "-60,-15,60,25", np.arange(-55.0, 60, 10)


def test_a_model_of_a_box_encodes_the_whole_and_decodes_the_box(tmp_path):
    run = instant(world(), tmp_path / "run", sample_dims="time", bounds=BOX)
    codes = run.encode(world(), rank=3, bounds=BOX)
    xr.testing.assert_allclose(run.encode(world(-180), rank=3), codes)
    rebuilt = run.decode(codes)
    np.testing.assert_array_equal(rebuilt.lon, ACROSS)
    np.testing.assert_array_equal(rebuilt.lon_bnds.mean("side"), ACROSS)
    np.testing.assert_allclose(rebuilt.sst, part(ACROSS), atol=0.1)


@pytest.mark.parametrize("dims", ["time", "lat,lon"])
def test_the_commands_write_the_box(capsys, tmp_path, dims):
    gappy, run, out = world(), tmp_path / "run", tmp_path / "out.nc"
    gappy.sst.loc[7, 5, 355] = np.nan
    given = stored(gappy, "nc", tmp_path), f"--bounds={BOX}"
    shown(
        capsys, "fit", *given, "--sample-dims", dims, "--effort=instant", "--no-report", "-o", run
    )
    shown(capsys, "impute", run, *given, "-o", out)
    filled = xr.load_dataset(out)
    np.testing.assert_array_equal(filled.lon, ACROSS)
    assert "valid_range" not in filled.lon.attrs  # which would hide those west of Greenwich
    np.testing.assert_allclose(filled.sst, part(ACROSS), atol=0.1)
    shown(capsys, "encode", run, *given, "--rank=3", "-o", out)
    assert xr.load_dataset(out).z1.shape == ((60,) if dims == "time" else (5, 12))


def test_an_array_comes_back_cut_and_a_target_need_have_no_map(tmp_path):
    field, options = world().sst.rename(None), {"bounds": BOX, "progress": Recorder()}
    index = world().sst.sel(lat=5, lon=5, drop=True).rename("index")
    index.to_netcdf(path := tmp_path / "index.nc")
    run = instant(field, tmp_path / "run", sample_dims="time", target_file=path, **options)
    np.testing.assert_allclose(run.predict(field, **options).index_predicted, index, atol=0.2)
    filled = run.impute(field, **options)
    assert filled.name is None
    np.testing.assert_array_equal(filled, part(ACROSS))


def test_stations_curvilinear_and_projected_grids_keep_the_cells_inside(rng):
    down, across = np.indices((20, 30))
    lon, lat = 1.0 * across + down / 2, 1.0 * down - across / 4
    variables = {"a": (("j", "i"), lon), "b": (("j", "i"), lat)}
    grid = xr.Dataset(variables, {"lon": (("j", "i"), lon), "lat": (("j", "i"), lat)})
    inside = (lon >= 10) & (lon <= 20) & (lat >= 0) & (lat <= 8)
    wanted = np.column_stack([lon[inside], lat[inside]])
    for data, dims in ((grid, ["j", "i"]), (grid.stack(station=["j", "i"]), "station")):
        found = as_read(data, sample_dims=dims, bounds="10,0,20,8")
        np.testing.assert_array_equal(found.values, wanted)
    x, y = 1000.0 * np.arange(30), 1000.0 * np.arange(20)
    projected = xr.Dataset({"a": (("y", "x"), 1.0 * across)}, {"x": x, "y": y})
    assert as_read(projected, bounds="2000,0,4500,1000").values.ravel().tolist() == [2, 3, 4] * 2


def test_a_float32_centre_on_the_edge_is_inside(rng):
    lon, lat = np.float32([350.1, 350.2, 350.3, 350.4]), np.float32([10.1, 10.2, 10.3])
    field = xr.DataArray(rng.random((3, 4)), {"lat": lat, "lon": lon})
    assert len(as_read(field, bounds="-9.9,10.1,-9.7,10.3").values) == 9


def test_a_box_that_cannot_be_used_says_why(capsys, tmp_path):
    with refused("--bounds holds no cell of .* lon 5 to 355, lat -55 to 55"):
        dimscan.inspect(world(), sample_dims="time", bounds="0,60,10,70")
    world().drop_vars(["lon", "lon_bnds"]).to_netcdf(path := tmp_path / "bare.nc")
    said = refusal(capsys, "inspect", path, "--sample-dims=time", f"--bounds={BOX}")
    assert "has no coordinates of a map" in said
    with refused("--mask has no meaning.*takes --sample-dims, --bounds"):
        dimscan.inspect(world(), sample_dims="time", mask="land.tif")
