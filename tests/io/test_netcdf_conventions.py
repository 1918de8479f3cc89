"""What a NetCDF declares of its values, its variables and its cells."""

import netCDF4
import numpy as np
import pytest
import xarray as xr
from helpers import Recorder, as_read, instant, refused, shown

import dimscan

LAT, LON = np.linspace(-58, 58, 30), np.arange(40.0) * 9


def write(path, variables, form="NETCDF4", lat=LAT):
    """Each variable is its stored numbers and its attributes. A name may begin with a group's."""
    with netCDF4.Dataset(path, "w", format=form) as file:
        for name, values, units in (("lat", lat, "degrees_north"), ("lon", LON, "degrees_east")):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name).units = units
            file[name][:] = values
        for name, (values, attrs) in variables.items():
            fill = attrs.get("_FillValue")
            each = file.createVariable(name, values.dtype, ("lat", "lon"), fill_value=fill)
            each.set_auto_maskandscale(False)
            each.setncatts({key: x for key, x in attrs.items() if key != "_FillValue"})
            each[:] = values
    return path


def stored(rng, kind, mark=None):
    """With the mark in its first 3 lines."""
    values = rng.integers(1, 100, (30, 40)).astype(kind)
    if mark is not None:
        values[:3] = mark
    return values


MISSING = {
    "a flag past the valid range": (
        "u1",
        254,
        {"_FillValue": 255, "valid_range": np.uint8([0, 100]), "scale_factor": 0.1},
    ),
    "below the least": ("i2", -5, {"valid_min": np.int16(0)}),
    "above the most": ("f4", 500, {"valid_max": np.float32(100)}),
    "a range in unpacked units": (
        "i2",
        900,
        {"valid_range": [280.0, 282.0], "scale_factor": 0.01, "add_offset": 280.0},
    ),
    "a float64 mark in float32 cells": ("f4", 1e20, {"missing_value": 1e20}),
    "one of two marks": ("i2", -8, {"missing_value": np.int16([-9, -8]), "scale_factor": 0.5}),
    "the default fill": ("i2", -32767, {"scale_factor": 0.01, "add_offset": 280.0}),
    "the default fill of floats": ("f4", 9.969209968386869e36, {}),
}


@pytest.mark.filterwarnings("ignore:.*multiple fill values")
@pytest.mark.parametrize("case", MISSING)
def test_flags_and_fills_are_missing(rng, tmp_path, case):
    kind, mark, attrs = MISSING[case]
    a, b = stored(rng, kind, mark), stored(rng, kind)
    path = write(tmp_path / "a.nc", {"a": (a, attrs), "b": (b, attrs)})
    expected = a[3:].ravel() * attrs.get("scale_factor", 1.0) + attrs.get("add_offset", 0)
    np.testing.assert_allclose(as_read(path).values[:, 0], expected, rtol=1e-6)
    if "default" not in case:  # which xarray does not record
        with xr.open_dataset(path) as content:
            np.testing.assert_allclose(as_read(content).values[:, 0], expected, rtol=1e-6)


def test_a_valid_range_does_not_hold_for_what_is_computed_from_a_file(rng, tmp_path):
    variables = {name: (stored(rng, "f4"), {"valid_min": np.float32(0)}) for name in "ab"}
    with xr.open_dataset(write(tmp_path / "a.nc", variables)) as x, xr.set_options(keep_attrs=True):
        assert as_read(x - x.mean()).dropped_rows == 0


def test_an_object_that_was_not_decoded_has_its_fills_masked(rng, tmp_path):
    variables = {name: (stored(rng, "i2", -9), {"_FillValue": -9}) for name in "ab"}
    with xr.open_dataset(write(tmp_path / "a.nc", variables), mask_and_scale=False) as content:
        assert as_read(content).dropped_rows == 120


def test_a_classic_file_is_masked_alike(rng, tmp_path):
    variables = {name: (stored(rng, "i2", 500), {"valid_max": np.int16(100)}) for name in "ab"}
    assert as_read(write(tmp_path / "a.nc", variables, "NETCDF3_CLASSIC")).dropped_rows == 120


def test_plain_bytes_have_no_default_fill(rng, tmp_path):
    path = write(tmp_path / "a.nc", {name: (stored(rng, "u1", 255), {}) for name in "ab"})
    assert as_read(path).values.max() == 255


@pytest.mark.parametrize("scale", [0.01, np.float32(0.01)])
@pytest.mark.parametrize("mark", [-9999, -99.99])
def test_nodata_is_compared_before_and_after_scaling(rng, tmp_path, mark, scale):
    a = stored(rng, "i2", -9999)
    a[3, 0] = -9998
    path = write(tmp_path / "a.nc", {name: (a, {"scale_factor": scale}) for name in "ab"})
    assert as_read(path, nodata=[mark, "none"], outliers="keep").dropped_rows == 120
    with xr.open_dataset(path) as content:
        assert as_read(content, nodata=[mark, "none"], outliers="keep").dropped_rows == 120


@pytest.fixture
def flagged(rng, tmp_path):
    attrs = {"ancillary_variables": "qc", "cell_measures": "area: size"}
    classes = {"flag_values": np.int8([0, 1, 2]), "flag_meanings": "a b c"}
    variables = {name: (rng.normal(size=(30, 40)), attrs) for name in "ab"}
    variables |= {name: (stored(rng, "i1") % 3, classes) for name in ("qc", "cover")}
    return write(tmp_path / "a.nc", variables | {"size": (stored(rng, "f4"), {})})


def test_flags_areas_and_classes_are_no_features_unless_named(flagged):
    found = as_read(flagged)
    assert found.features == ("a", "b")
    assert set(found.dropped_columns) == {"qc", "cover", "size"}
    with xr.open_dataset(flagged) as content:
        np.testing.assert_array_equal(found.areas, content["size"].values.ravel())
    assert as_read(flagged, columns=["a", "qc"]).features == ("a", "qc")
    for words in ("auto", "cover"):
        found = dimscan.inspect(flagged, categories=words)
        assert found["features"] == ["a", "b", "cover"]
        assert found["transforms"]["categories"]["cover"]["levels"] == [0, 1, 2]


def test_a_run_that_took_a_flag_for_a_feature_still_encodes(flagged, tmp_path):
    run = instant(flagged, tmp_path / "run", columns=["a", "b", "qc"], encoder="pca")
    assert run.encode(flagged, rank=2, progress=Recorder())["pc2"].notna().sum() == 1200


def test_groups_are_named_and_can_be_chosen(rng, tmp_path, capsys):
    names = ("a", "b", "/data/c", "/data/d")
    path = write(tmp_path / "a.nc", {name: (stored(rng, "f4"), {}) for name in names})
    out, err = shown(capsys, "inspect", path)
    assert "Nothing is left out" not in out
    assert "/data. Choose one with --layer" in out
    assert "/data" in err
    found = as_read(path, layer="data")
    assert (found.features, found.position_unit) == (("c", "d"), "km")
    with refused(r"no group .*/data"):
        as_read(path, layer="other")


@pytest.mark.parametrize("has_bounds", [True, False])
def test_uneven_cells_weigh_as_much_as_the_ground_that_they_cover(rng, tmp_path, has_bounds):
    edges = np.concatenate([np.arange(-60, -10, 10), np.arange(-10, 10), np.arange(10, 61, 10)])
    variables = {name: (stored(rng, "f4"), {}) for name in "ab"}
    path = write(tmp_path / "a.nc", variables, lat=(edges[1:] + edges[:-1]) / 2)
    if has_bounds:
        with netCDF4.Dataset(path, "a") as file:
            file.createDimension("nv", 2)
            file.createVariable("edge", "f8", ("lat", "nv"))[:] = np.c_[edges[:-1], edges[1:]]
            file["lat"].bounds = "edge"
    areas = as_read(path).areas.reshape(30, 40)
    share = np.sin(np.radians(10)) / np.sin(np.radians(60))
    assert areas[5:25].sum() / areas.sum() == pytest.approx(share, rel=1e-9 if has_bounds else 0.25)


def curvilinear(rng):
    """A Mercator grid, whose cells' areas are as the square of the cosine."""
    north = np.degrees(np.arctan(np.sinh(np.linspace(0.3, 1.5, 30))))
    east, north = np.meshgrid(np.linspace(170, 190, 20), north)
    coords = {
        "lat": np.arange(30),
        "lon": np.arange(20),
        "latitude": (("lat", "lon"), north, {"units": "degrees_north"}),
        "longitude": (("lat", "lon"), (east + 180) % 360 - 180, {"units": "degrees_east"}),
    }
    values = rng.normal(size=(24, 30, 20))
    return xr.Dataset({"zg": (("time", "lat", "lon"), values)}, coords), np.radians(north).ravel()


def test_a_curvilinear_grid_lies_where_its_two_dimensional_coordinates_say(rng):
    content, north = curvilinear(rng)
    found, squares = as_read(content, sample_dims=["lat", "lon"]), np.cos(north) ** 2
    np.testing.assert_allclose(found.areas / found.areas.sum(), squares / squares.sum(), rtol=0.03)
    assert np.corrcoef(found.positions[:, 1], np.sin(north))[0, 1] == pytest.approx(1)
    weights = as_read(content, sample_dims="time", column_weight="area").transforms.weights
    np.testing.assert_allclose(weights, squares / squares.mean(), rtol=0.03)


def test_one_option_leaves_out_all_the_cells_that_have_gaps(rng):
    values = rng.normal(size=(120, 10, 12))
    values[np.arange(120), 0, np.arange(120) % 12] = np.nan
    values[7] = np.nan
    field = xr.Dataset({"sst": (("time", "lat", "lon"), values)})
    offer = "leave out the 12 columns that have holes, pass --missing drop-columns"
    assert any(offer in each for each in as_read(field, sample_dims="time", missing=None).warnings)
    with refused(f"--missing keep.*{offer}"):
        as_read(field, sample_dims="time", missing="drop")
    found = as_read(field, sample_dims="time", missing="drop-columns")
    assert (found.values.shape, len(found.dropped_columns)) == ((119, 108), 12)
    values[3, 1:] = np.nan
    with refused("every column has a missing value"):
        as_read(field, sample_dims="time", missing="drop-columns")
