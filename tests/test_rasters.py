import shutil
import sys

import numpy as np
import pytest
import rasterio
from helpers import write_raster

from dimscan import InputError
from dimscan.data.dataset import Selection
from dimscan.data.read import read
from dimscan.data.splits import split

ALL = Selection()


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
    assert "a 648, b 576" in dataset.warnings[0]


def test_layers_with_no_cell_in_common_are_named(tmp_path, layer):
    write_raster(tmp_path / "land.tif", np.where(layer > 0, layer, np.nan))
    write_raster(tmp_path / "sea.tif", np.where(layer > 0, np.nan, layer))
    with pytest.raises(InputError, match="sea has no valid cell in common with land"):
        read(tmp_path, ALL)
    assert read(tmp_path, Selection(exclude=("sea",))).features == ("land",)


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
    with pytest.raises(InputError, match=rf"a: 18 × 36 cells, EPSG:4326.*\n  b: .*{shown}"):
        read(tmp_path, ALL)


def test_extents_that_differ_by_rounding_are_one_grid(tmp_path, layer):
    write_raster(tmp_path / "a.tif", layer)
    write_raster(tmp_path / "b.tif", layer, bounds=(-180.01, -90, 180, 90.01))
    assert read(tmp_path, ALL).values.shape == (648, 2)


def test_cell_areas_are_those_of_the_sphere(tmp_path):
    weights = read(write_raster(tmp_path / "a.tif", np.ones((180, 360))), ALL).weights
    assert weights.sum() == pytest.approx(510.066e6, rel=1e-4)  # the Earth, in km²
    bands = -np.diff(np.sin(np.radians(np.arange(90, -91, -1)))) / 2
    np.testing.assert_allclose(weights.reshape(180, 360).sum(1) / weights.sum(), bands, rtol=1e-9)


@pytest.mark.parametrize("crs", ["EPSG:6933", "EPSG:6931"], ids=["cylinder", "around the pole"])
def test_cells_of_an_equal_area_projection_weigh_alike(tmp_path, crs):
    path = write_raster(tmp_path / "a.tif", np.ones((40, 40)), (-2e6, -2e6, 2e6, 2e6), crs)
    np.testing.assert_allclose(read(path, ALL).weights, 100**2, rtol=0.01)  # sphere, not ellipsoid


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
    (tmp_path / name).write_bytes(b"a,b\n1,2\n" if name == "text.tif" else whole[:1000])
    with pytest.raises(InputError, match=f"{name}.*cut short"):
        read(tmp_path / name, ALL)


def test_a_missing_extra_gives_the_install_line(tmp_path, layer, monkeypatch):
    write_raster(tmp_path / "a.tif", layer)
    monkeypatch.setitem(sys.modules, "rasterio", None)
    with pytest.raises(InputError, match="pip install rasterio"):
        read(tmp_path, ALL)
