import json
import shutil
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import Recorder, refused, small_fit, write_raster
from hypothesis import given
from hypothesis import strategies as st

from dimscan.intake.read import read
from dimscan.intake.splits import split
from dimscan.io.open import opened
from dimscan.read_options import ReadOptions

ALL = ReadOptions(missing="drop")  # so that a hole shows as a row that is left out


@pytest.fixture
def layer(rng):
    return rng.normal(size=(18, 36)).astype(np.float32)


def test_a_folder_and_its_zip_read_alike_in_natural_order(tmp_path, layer):
    (folder := tmp_path / "my layers").mkdir()
    for number in (10, 2, 1):
        write_raster(folder / f"bio_{number}.tif", layer + number)
    (folder / "._bio_1.tif").write_text("metadata")
    (folder / "readme.txt").write_text("text")
    archive = shutil.make_archive(tmp_path / "stack", "zip", tmp_path, folder.name)
    for source in (folder, archive, [folder / f"bio_{number}.tif" for number in (1, 2, 10)]):
        dataset = read(source, ALL)
        assert dataset.features == ("bio_1", "bio_2", "bio_10")
        np.testing.assert_array_equal(dataset.values[:, 2], (layer + 10).ravel())


def test_bands_are_named_and_in_physical_units(tmp_path):
    stored = np.array([[[100, -1]], [[7, 8]]], np.int16)
    with rasterio.open(write_raster(tmp_path / "s.tif", stored, nodata=-1), "r+") as raster:
        raster.scales, raster.offsets = (0.1, 1), (-5, 0)
        raster.set_band_description(1, "warmth")
    dataset = read(tmp_path, ALL)
    assert (dataset.features, dataset.values.tolist()) == (("warmth", "s_2"), [[5, 7]])


@pytest.mark.parametrize(
    ("cell", "tag"), [(-3.4028235e38, -3.4e38), (-9999, -9999), (np.nan, None), (np.nan, np.nan)]
)
def test_nodata_is_masked_and_counted_by_layer(tmp_path, layer, cell, tag):
    write_raster(tmp_path / "a.tif", layer)
    layer[:2] = cell
    write_raster(tmp_path / "b.tif", layer, nodata=tag)
    dataset = read(tmp_path, ALL)
    assert (len(dataset.values), dataset.dropped_rows) == (576, 72)
    assert "b 576, a 648" in dataset.warnings[0]


def test_layers_with_no_cell_in_common_are_named(tmp_path, layer):
    write_raster(tmp_path / "land.tif", np.where(layer > 0, layer, np.nan))
    write_raster(tmp_path / "sea.tif", np.where(layer > 0, np.nan, layer))
    with refused(r"no cell is valid in every layer.*land 311, sea 337"):
        read(tmp_path, ALL)
    with refused(r"no cell has two values.*land 311, sea 337"):
        read(tmp_path, ReadOptions())
    assert read(tmp_path, ReadOptions(exclude=("sea",))).features == ("land",)


@pytest.mark.parametrize(
    ("rows", "place", "shown"),
    [
        (9, {}, "9 × 36"),
        (18, {"bounds": (-179, -90, 180, 90)}, "x -179 to 180"),
        (18, {"crs": "EPSG:3857"}, "EPSG:3857"),
    ],
)
def test_grids_that_differ_are_both_shown(tmp_path, layer, rows, place, shown):
    write_raster(tmp_path / "a.tif", layer)
    write_raster(tmp_path / "b.tif", layer[:rows], **place)
    with refused(rf"a: 18 × 36 cells, EPSG:4326.*\n  b: .*{shown}"):
        read(tmp_path, ALL)


def test_extents_that_differ_by_rounding_are_one_grid(tmp_path, layer):
    write_raster(tmp_path / "a.tif", layer)
    write_raster(tmp_path / "b.tif", layer, bounds=(-180.01, -90, 180, 90.01))
    assert read(tmp_path, ALL).values.shape == (648, 2)


def test_cell_areas_are_those_of_the_sphere(tmp_path):
    weights = read(write_raster(tmp_path / "a.tif", np.ones((180, 360))), ALL).areas
    assert weights.sum() == pytest.approx(510.066e6, rel=1e-4)  # the Earth, in km²
    bands = -np.diff(np.sin(np.radians(np.arange(90, -91, -1)))) / 2
    np.testing.assert_allclose(weights.reshape(180, 360).sum(1) / weights.sum(), bands, rtol=1e-9)


@pytest.mark.parametrize("crs", ["EPSG:6933", "EPSG:6931"], ids=["cylinder", "around the pole"])
def test_cells_of_an_equal_area_projection_weigh_alike(tmp_path, crs):
    path = write_raster(tmp_path / "a.tif", np.ones((40, 40)), (-2e6, -2e6, 2e6, 2e6), crs)
    np.testing.assert_allclose(read(path, ALL).areas, 100**2, rtol=0.01)  # sphere, not ellipsoid


def test_a_small_region_gets_smaller_blocks_and_a_notice(tmp_path, layer):
    drawn = split(read(write_raster(tmp_path / "a.tif", layer, (10, 45, 12, 46)), ALL), seed=0)
    assert "region is small" in drawn.warnings[0]
    assert min(len(drawn.validation), len(drawn.test)) > 50


def test_a_raster_without_coordinates_is_still_split_in_blocks(tmp_path, layer):
    dataset = read(write_raster(tmp_path / "a.tif", layer, crs=None), ALL)
    assert "no map coordinates" in dataset.warnings[0]
    assert split(dataset, seed=0).method.endswith("cells")


@pytest.mark.parametrize("name", ["cut.tif", "text.tif", "cut.zip"])
def test_a_damaged_file_is_named(tmp_path, layer, name):
    whole = write_raster(tmp_path / "whole.tif", layer).read_bytes()
    if name == "cut.zip":
        whole = Path(
            shutil.make_archive(tmp_path / "whole", "zip", tmp_path, "whole.tif")
        ).read_bytes()
    (tmp_path / name).write_bytes(b"a,b\n1,2\n" if name == "text.tif" else whole[:1000])
    with refused(name) as caught:
        read(tmp_path / name, ALL)
    assert ("cut short" in str(caught.value)) == name.startswith("cut")


def test_a_missing_extra_gives_the_install_line(tmp_path, layer, monkeypatch):
    write_raster(tmp_path / "a.tif", layer)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with refused("pip install rasterio"):
        read(tmp_path, ALL)


@given(st.integers(0, 2**32 - 1), st.sampled_from(["f4", "i2", "f8"]), st.booleans())
def test_files_of_any_type_and_storage_give_the_cells_of_the_whole(
    tmp_path_factory, seed, dtype, tiled
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("stack")
    bands = rng.integers(-1, 30, (3, *rng.integers(2, 50, 2))).astype(dtype)
    bands[:, 0, 0] = 5
    storage = {"tiled": True, "blockxsize": 16, "blockysize": 16} if tiled else {"blockysize": 3}
    write_raster(folder / "a.tif", bands[:2], nodata=-1, **storage)
    write_raster(folder / "b.tif", bands[2], nodata=-1)
    dataset = read(folder, ALL)
    np.testing.assert_array_equal(dataset.values, bands[:, (bands >= 0).all(axis=0)].T)


@pytest.mark.parametrize(
    ("shape", "storage"),
    [
        ((3, 1700, 1800), {"blockysize": 7}),
        ((3, 1700, 1800), {"tiled": True, "blockxsize": 256, "blockysize": 256}),
        ((3, 4900, 4800), {"tiled": True, "blockxsize": 512, "blockysize": 5120}),
    ],
    ids=["whole strips", "whole tiles", "tiles too tall to hold"],
)
def test_a_grid_read_in_several_strips_gives_the_cells_of_the_whole(tmp_path, rng, shape, storage):
    bands = np.full(shape, -1, np.int8)
    bands[:, :, ::1700] = rng.integers(-1, 30, bands[:, :, ::1700].shape)
    write_raster(tmp_path / "a.tif", bands[:2], nodata=-1, compress="packbits", **storage)
    write_raster(tmp_path / "b.tif", bands[2], nodata=-1, compress="packbits")
    with opened(tmp_path, ALL) as source:
        blocks = list(source.blocks(range(3)))
    assert len(blocks) > 1
    assert len(blocks[0].index) < source.block_rows(3)  # so it was a strip that ended
    index, values = (
        np.concatenate([vars(each)[part] for each in blocks]) for part in ("index", "values")
    )
    np.testing.assert_array_equal(index, np.flatnonzero((bands >= 0).any(axis=0)))
    np.testing.assert_array_equal(np.nan_to_num(values, nan=-1), bands.reshape(3, -1)[:, index].T)


def test_more_layers_than_may_be_open_at_once_are_read(tmp_path, rng):
    bands = rng.normal(size=(300, 2, 3))
    for number, band in enumerate(bands):
        write_raster(tmp_path / f"day_{number}.tif", band)
    np.testing.assert_array_equal(read(tmp_path, ALL).values, bands.reshape(300, -1).T)


def test_memory_follows_the_valid_cells(tmp_path, rng):
    bands = np.full((4, 4000, 3000), np.nan, np.float32)
    bands[:, 300:400, 300:400] = rng.normal(size=(4, 100, 100))
    path = write_raster(tmp_path / "a.tif", bands, compress="deflate", zlevel=1)
    tracemalloc.start()
    rows = len(read(path, ALL).values)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == 10_000
    assert peak < bands.nbytes / 4


@pytest.fixture
def places(tmp_path):
    """Each cell's own longitude and latitude, on a grid of 5°."""
    east, north = np.meshgrid(np.arange(-177.5, 180, 5), np.arange(87.5, -90, -5))
    (tmp_path / "layers").mkdir()
    return write_raster(tmp_path / "layers" / "places.tif", np.stack([east, north]))


@pytest.mark.parametrize(
    ("bounds", "longitudes"),
    [("-10,40,5,50", [-7.5, -2.5, 2.5]), ((175, 40, -175, 50), [-177.5, 177.5])],
)
def test_bounds_keep_the_cells_whose_centres_they_hold(places, bounds, longitudes):
    values = read(places, ReadOptions.of({"bounds": bounds})).values
    assert values.tolist() == [[x, y] for y in (47.5, 42.5) for x in longitudes]


@pytest.mark.parametrize("kind", ["same grid", "other CRS", "polygon"])
def test_a_mask_of_any_kind_keeps_the_cells_under_it(places, kind):
    mask = places.with_name("mask.tif")
    if kind == "same grid":
        marks = np.zeros((36, 72), np.uint8)
        marks[14:18, 36:42] = 1
        write_raster(mask, marks)
    elif kind == "other CRS":
        write_raster(mask, np.ones((7, 9), np.uint8), (0, 0, 3_339_585, 2_273_031), "EPSG:3857")
    else:
        ring = [[0, 0], [30, 0], [30, 20], [0, 20], [0, 0]]
        mask = mask.with_suffix(".geojson")
        mask.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    dataset = read(places.parent, ReadOptions.of({"mask": mask, "bounds": "-20,-20,20,40"}))
    assert dataset.features == ("places_1", "places_2")
    assert dataset.values.tolist() == [
        [x, y] for y in (17.5, 12.5, 7.5, 2.5) for x in (2.5, 7.5, 12.5, 17.5)
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bounds": "1,1,2,2"}, "holds no cell.*x -180 to 180"),
        ({"bounds": "0,50,10,40"}, "west, south, east and north"),
        ({"mask": "absent.tif"}, "absent.tif"),
        ({"mask": "coast.shp"}, r"polygons as \.geojson"),
        ({"sheet": "one"}, "--sheet has no meaning.*takes --bounds, --mask"),
    ],
)
def test_a_region_that_cannot_be_used_says_why(places, options, cause):
    with refused(cause):
        read(places, ReadOptions.of(options))


@pytest.mark.parametrize(
    ("crs", "reach", "unit"),
    [("ESRI:54009", 9e6, "km"), ("EPSG:2263", 1e5, "km"), ("IAU_2015:49910", 1e6, "cells")],
    ids=["edge of the world", "feet", "Mars"],
)
def test_any_crs_is_split_in_blocks(tmp_path, layer, crs, reach, unit):
    x, y = np.meshgrid(np.linspace(-1, 1, 36), np.linspace(-1, 1, 18))
    layer[x**2 + y**2 > 1] = np.nan
    bounds = (-2 * reach, -reach, 2 * reach, reach)
    dataset = read(write_raster(tmp_path / "a.tif", layer, bounds, crs), ALL)
    assert split(dataset, 0).method.endswith(unit)
    assert np.ptp(np.log(dataset.relative_weights())) < 0.5


def test_another_scenario_and_field_sites_get_the_codes_of_their_values(rng, tmp_path):
    bands = rng.normal(size=(11, 8, 12)).astype(np.float32)
    for folder, prefix in (("today", "bio"), ("future", "ssp585")):
        (tmp_path / folder).mkdir()
        for number, band in enumerate(bands, 1):
            write_raster(tmp_path / folder / f"{prefix}_{number}.tif", band, (0, 40, 60, 80))
    run = small_fit(tmp_path / "today", tmp_path / "run")
    expected = run.encode(tmp_path / "today", rank=2)[["z1", "z2"]].to_numpy()

    with refused(r"lacks features.*--by-position"):
        run.encode(tmp_path / "future", rank=2)
    heard, part = Recorder(), {"bounds": "10,40,60,70", "by_position": True}
    assert (
        run.encode_to(tmp_path / "future", tmp_path / "z.tif", rank=2, progress=heard, **part) == 60
    )
    assert "ssp585_2 as bio_2" in heard.notices[0]
    with rasterio.open(tmp_path / "z.tif") as codes:
        assert (tuple(codes.bounds), codes.descriptions) == ((10, 40, 60, 70), ("z1", "z2"))
        np.testing.assert_allclose(codes.read(), expected.T.reshape(2, 8, 12)[:, 2:, 2:], 1e-5)

    sites = pd.DataFrame({f"BIO_{n}": bands[n - 1, 0] for n in range(11, 0, -1)}).assign(site="a")
    np.testing.assert_allclose(run.encode(sites, rank=2)[["z1", "z2"]], expected[:12])
    with refused(r"10 column.*11 features"):
        run.encode(sites, rank=2, by_position=True, exclude="BIO_3")


def test_a_grid_written_in_many_strips_has_nodata_where_it_had(rng, tmp_path):
    bands = np.full((2, 70, 70_000), np.nan, np.float32)  # so wide that a strip has 16 lines
    bands[:, [*range(10, 20), *range(66, 70)], ::14_000] = rng.normal(size=(2, 14, 5))
    run = small_fit(stack := write_raster(tmp_path / "a.tif", bands), tmp_path / "run")
    run.encode_to(stack, tmp_path / "z.tif", rank=2)
    run.decode_to(tmp_path / "z.tif", tmp_path / "back.tif")
    with rasterio.open(tmp_path / "back.tif") as back:
        np.testing.assert_allclose(back.read(), bands, atol=1e-5)
