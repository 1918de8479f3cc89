"""Rasters of any format, and what they declare beside their numbers."""

import json
import re
import shutil
import subprocess
import sys
import zipfile

import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
from helpers import Recorder, as_read, instant, refusal, refused, shown, write_raster
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.warp import transform

import dimscan
from dimscan import InputError
from dimscan.io.raster.layers import reading_raster

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
QUIET = {"progress": Recorder()}
WAVELENGTHS = ("400.5", "410", "420", "430")


@pytest.fixture
def bands(rng):
    return rng.normal(size=(4, 20, 30)).astype(np.float32)


def envi(path, bands, interleave="bsq", more=""):
    order = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    path.write_bytes(bands.transpose(order).astype("<f4").tobytes())
    path.with_suffix(".hdr").write_text(
        f"ENVI\nsamples = 30\nlines = 20\nbands = 4\nheader offset = 0\ndata type = 4\n"
        f"interleave = {interleave}\nbyte order = 0\nwavelength units = Nanometers\n"
        f"wavelength = {{{', '.join(WAVELENGTHS)}}}\n{more}"
    )
    return path


@pytest.mark.parametrize(
    ("name", "interleave"), [("a.dat", "bsq"), ("a", "bil"), ("a.img", "bip"), ("a.raw", "bsq")]
)
def test_envi_is_read_by_its_header_its_data_or_its_folder(bands, tmp_path, name, interleave):
    path = envi(tmp_path / name, bands, interleave)
    for given in (path, path.with_suffix(".hdr"), tmp_path):
        found = as_read(given)
        assert (found.features, found.passed_over) == (WAVELENGTHS, ())
        np.testing.assert_array_equal(found.values, bands.reshape(4, -1).T)


def test_envi_declares_bad_bands_and_a_value_to_ignore(bands, tmp_path):
    bands[:, 0] = -50
    path = envi(tmp_path / "a.dat", bands, more="bbl = {1, 0, 1.0, 1}\ndata ignore value = -50\n")
    found = as_read(path)
    assert (found.values.shape, list(found.dropped_columns)) == ((570, 3), ["410"])
    assert "30 cell(s) that have no value" in found.passed_over[0]
    assert as_read(path, columns=["*", "410"]).features == WAVELENGTHS


def test_a_table_beside_a_header_stays_a_table(bands, tmp_path):
    envi(tmp_path / "a.img", bands)
    for name in ("a.csv", "a.dat"):
        np.savetxt(tmp_path / name, bands[0], delimiter=",")
        assert as_read(tmp_path / name).values.shape == (20, 30)


def test_a_header_alone_and_numbers_alone_are_refused_as_such(bands, tmp_path, capsys):
    path = envi(tmp_path / "a.dat", bands)
    alone = path.rename(tmp_path / "b.dat")
    assert "has no file of numbers beside it" in refusal(capsys, "inspect", tmp_path / "a.hdr")
    said = refusal(capsys, "inspect", alone)
    assert "is not text" in said
    assert "shift_jis" not in said


def converted(folder, bands, driver, suffix):
    """One file for each band."""
    folder.mkdir()
    for number, band in enumerate(bands):
        source = write_raster(folder.parent / f"{number}.tif", band, (0, 0, 30, 20))
        rasterio.shutil.copy(source, folder / f"b{number}{suffix}", driver=driver)
    return folder


FORMATS = {"AAIGrid": ".asc", "HFA": ".img", "EHdr": ".bil", "ENVI": ".bsq", "VRT": ".vrt"}


@pytest.mark.parametrize("driver", FORMATS)
def test_each_format_goes_from_fit_to_maps_and_back(bands, tmp_path, driver):
    bands[0, 0, 0] = np.nan if driver != "AAIGrid" else 0
    folder = converted(tmp_path / "layers", bands, driver, FORMATS[driver])
    run = instant(folder, tmp_path / "run", encoder="pca", missing="keep")
    assert run.summary["features"] == ["b0", "b1", "b2", "b3"]
    run.encode_to(folder, tmp_path / "codes.tif", rank=4, **QUIET)
    run.decode_to(tmp_path / "codes.tif", tmp_path / "back.tif", **QUIET)
    run.impute_to(folder, tmp_path / "filled.tif", **QUIET)
    for name in ("back.tif", "filled.tif"):
        with rasterio.open(tmp_path / name) as raster:
            assert tuple(raster.bounds) == (0, 0, 30, 20)
            values = raster.read()
            assert np.isfinite(values).all()
            np.testing.assert_allclose(values[:, 1:], bands[:, 1:], atol=1e-4)


@pytest.mark.parametrize("driver", FORMATS)
def test_a_file_that_is_cut_short_is_refused(bands, tmp_path, capsys, driver):
    folder = converted(tmp_path / "layers", bands, driver, FORMATS[driver])
    path = folder / f"b1{FORMATS[driver]}"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    said = refusal(capsys, "inspect", folder)
    assert path.name in said
    assert "cut short" in said


def test_a_raster_is_known_by_its_content_under_an_unusual_name(bands, tmp_path):
    folder = converted(tmp_path / "layers", bands[:2], "AAIGrid", ".txt")
    other = converted(tmp_path / "others", bands[:2], "PCIDSK", ".pix")
    for paths in (sorted(folder.glob("*.txt")), sorted(other.glob("*.pix"))):
        np.testing.assert_allclose(as_read(paths).values, bands[:2].reshape(2, -1).T, rtol=1e-6)


def test_a_cube_in_hdf5_is_chosen_by_its_name(bands, tmp_path):
    with h5py.File(tmp_path / "a.he5", "w") as file:
        file["grid/radiance"], file["grid/quality"] = bands, bands[0]
    with refused(r"2 \(radiance\)"):
        as_read(tmp_path / "a.he5")
    found = as_read(tmp_path / "a.he5", layer="radiance")
    np.testing.assert_array_equal(found.values, bands.reshape(4, -1).T)


def test_a_zip_of_another_format_is_read(bands, tmp_path):
    folder = converted(tmp_path / "layers", bands, "ENVI", ".bil")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for each in folder.iterdir():
            archive.write(each, each.name)
    np.testing.assert_array_equal(as_read(tmp_path / "a.zip").values, bands.reshape(4, -1).T)


def test_rasters_that_a_folder_holds_besides_are_named(bands, tmp_path, capsys):
    folder = converted(tmp_path / "layers", bands, "GTiff", ".tif")
    assert "Nothing is left out" in shown(capsys, "inspect", folder).out
    rasterio.shutil.copy(folder / "b0.tif", folder / "extra.asc", driver="AAIGrid")
    out = shown(capsys, "inspect", folder).out
    assert "extra.asc" in out
    assert "Nothing is left out" not in out


@pytest.fixture
def server(tmp_path_factory):
    """One of our own, and its log. It needs a process, as GDAL may hold Python's lock."""
    log = tmp_path_factory.mktemp("server") / "log"
    command = [sys.executable, "-u", "-m", "http.server", "--bind", "127.0.0.1", "0"]
    with (
        log.open("w") as errors,
        subprocess.Popen(command, cwd=log.parent, stdout=subprocess.PIPE, stderr=errors) as own,
    ):
        port = re.search(rb"port (\d+)", own.stdout.readline())[1].decode()
        yield f"http://127.0.0.1:{port}", log.read_text
        own.terminate()


def vrt(source, tag="SourceFilename"):
    band = (
        '<VRTRasterBand dataType="Float32" band="{}"><SimpleSource>'
        f'<{tag} relativeToVRT="1">{source}</{tag}></SimpleSource></VRTRasterBand>'
    )
    bands = band.format(1) + band.format(2)
    return f'<VRTDataset rasterXSize="30" rasterYSize="20">{bands}</VRTDataset>'


def service(address):
    return (
        f'<GDAL_WMS><Service name="TMS"><ServerUrl>{address}/${{z}}/${{x}}/${{y}}.png</ServerUrl>'
        "</Service><DataWindow><UpperLeftX>0</UpperLeftX><UpperLeftY>20</UpperLeftY><LowerRightX>30"
        "</LowerRightX><LowerRightY>0</LowerRightY><TileLevel>0</TileLevel></DataWindow></GDAL_WMS>"
    )


ADDRESSES = {
    "an address": lambda at: {"a.vrt": vrt(f"{at}/a.tif")},
    "GDAL's form of one": lambda at: {"a.vrt": vrt(f"/vsicurl/{at}/a.tif")},
    "one in a zip": lambda at: {"a.vrt": vrt(f"/vsizip//vsicurl/{at}/a.zip/a.tif")},
    "one for netCDF": lambda at: {"a.vrt": vrt(f'NETCDF:"{at}/a.nc":a')},
    "a tag in another case": lambda at: {"a.vrt": vrt(f"{at}/a.tif", "SOURCEFILENAME")},
    "a VRT of a VRT": lambda at: {"a.vrt": vrt("b.bin"), "b.bin": vrt(f"{at}/a.tif")},
    "a service": lambda at: {"a.img": service(at)},
    "a VRT of a service": lambda at: {"a.vrt": vrt("b.xml"), "b.xml": service(at)},
    "a VRT named as a GeoTIFF": lambda at: {"a.tif": vrt(f"{at}/a.tif")},
}


@pytest.mark.parametrize("case", ADDRESSES)
def test_no_file_makes_us_open_an_address(tmp_path, server, case):
    address, requests = server
    for name, text in (files := ADDRESSES[case](address)).items():
        (tmp_path / name).write_text(text)
    with pytest.raises(InputError):
        as_read(tmp_path / next(iter(files)))
    assert not requests()


def test_nor_does_a_sidecar(bands, tmp_path, server):
    address, requests = server
    path = write_raster(tmp_path / "a.tif", bands)
    (tmp_path / "a.tif.msk").write_text(vrt(f"{address}/a.tif"))
    with refused("no network address"):
        as_read(path)
    assert not requests()


def test_gdal_itself_is_kept_offline_only_while_we_read(server):
    address, requests = server
    for location in (f"/vsicurl/{address}/a.tif", f"/vsicurl_streaming/{address}/b.tif"):
        with pytest.raises(InputError), reading_raster(location):
            rasterio.open(location)
    assert not requests()
    with pytest.raises(rasterio.errors.RasterioError):
        rasterio.open(f"/vsicurl/{address}/c.tif")
    assert "c.tif" in requests()


@pytest.mark.parametrize("count", [2, 4, 6])
def test_alpha_masks_and_is_no_feature(rng, tmp_path, count):
    values = rng.integers(1, 200, (count, 20, 30)).astype(np.uint8)
    values[-1, :5] = 0
    path = write_raster(tmp_path / "a.tif", values, photometric="minisblack")
    with rasterio.open(path, "r+") as raster:
        raster.colorinterp = [
            ColorInterp.gray,
            *[ColorInterp.undefined] * (count - 2),
            ColorInterp.alpha,
        ]
    found = as_read(path)
    assert (found.values.shape, found.dropped_columns) == (
        (450, count - 1),
        {f"a_{count}": "alpha"},
    )
    assert as_read(path, columns=["*", f"a_{count}"]).values.shape == (600, count)


@pytest.mark.parametrize("declared_by", ["palette", "names"])
def test_classes_are_no_numbers_but_can_be_categories(rng, bands, tmp_path, declared_by):
    write_raster(tmp_path / "bio.tif", bands)
    path = write_raster(tmp_path / "biome.tif", rng.choice([1, 2, 50], (20, 30)).astype(np.uint8))
    if declared_by == "palette":
        with rasterio.open(path, "r+") as raster:
            raster.write_colormap(1, {1: (255, 0, 0), 2: (0, 255, 0), 50: (0, 0, 255)})
    else:
        (tmp_path / "biome.tif.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><CategoryNames><Category/><Category>crop'
            "</Category></CategoryNames></PAMRasterBand></PAMDataset>"
        )
    found = dimscan.inspect(tmp_path)
    assert found["dropped_columns"] == {"biome": "category"}
    assert 'categories="auto"' in found["offers"][0]
    found = dimscan.inspect(tmp_path, categories="auto")
    assert found["transforms"]["categories"]["biome"]["levels"] == [1, 2, 50]


def test_pages_are_named_and_can_be_chosen(bands, tmp_path, capsys):
    for name, own in (("a", bands), ("b", -bands)):
        first, *others = map(Image.fromarray, own)
        first.save(tmp_path / f"{name}.tif", save_all=True, append_images=others)
    out, err = shown(capsys, "inspect", tmp_path)
    assert "Nothing is left out" not in out
    assert "a.tif has 4" in out
    assert "--layer all" in err
    every = as_read(tmp_path, layer="all")
    assert (every.features[:2], every.passed_over) == (("a_page1", "a_page2"), ())
    np.testing.assert_array_equal(every.values[:, :4], bands.reshape(4, -1).T)
    np.testing.assert_array_equal(as_read(tmp_path, layer=3).values[:, 1], -bands[2].ravel())
    assert "the number of one" in refusal(capsys, "inspect", tmp_path, "--layer", "5")


@pytest.mark.parametrize("mark", [-9999, -99.99])
def test_nodata_is_compared_before_and_after_scaling(rng, tmp_path, mark):
    values = rng.integers(1, 99, (2, 20, 30)).astype(np.int16)
    values[:, :2], values[:, 2] = -9999, -9998
    with rasterio.open(write_raster(tmp_path / "a.tif", values), "r+") as raster:
        raster.scales = [0.01, 0.01]
    assert len(as_read(tmp_path / "a.tif", nodata=[mark, "none"]).values) == 540


def box(path, west, south, east, north):
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    return path


def test_a_mask_west_of_greenwich_finds_a_grid_from_0_to_360(rng, tmp_path):
    path = write_raster(tmp_path / "a.tif", rng.normal(size=(2, 180, 360)), (0, -90, 360, 90))
    raster = write_raster(tmp_path / "m.tif", np.ones((30, 40), np.uint8), (-20, 0, 20, 30))
    rasterio.shutil.copy(raster, tmp_path / "m.asc", driver="AAIGrid")
    for mask in (box(tmp_path / "m.geojson", -20, 0, 20, 30), raster, tmp_path / "m.asc"):
        assert len(as_read(path, mask=mask).values) == 1200


def test_a_polygon_has_edges_that_are_straight_in_degrees(rng, tmp_path):
    bounds = (-2.4e6, 0.2e6, 2.4e6, 3.4e6)
    path = write_raster(tmp_path / "a.tif", rng.normal(size=(2, 100, 150)), bounds, "EPSG:5070")
    found = as_read(path, mask=box(tmp_path / "m.geojson", -120, 40, -75, 45)).index
    with rasterio.open(path) as raster:
        centres = raster.xy(*np.divmod(np.arange(15_000), 150))
    east, north = np.array(transform("EPSG:5070", "EPSG:4326", *centres))
    inside = (east > -120) & (east < -75) & (north > 40) & (north < 45)
    np.testing.assert_array_equal(found, np.flatnonzero(inside))


def test_sidecars_move_or_go_with_their_file(bands, tmp_path):
    pole = "+proj=ob_tran +o_proj=longlat +o_lon_p=0 +o_lat_p=39.25 +lon_0=18 +R=6371229"
    rotated = write_raster(tmp_path / "rotated.tif", bands, (0, 0, 30, 20), pole)
    plain = write_raster(tmp_path / "plain.tif", bands, (0, 0, 30, 20))
    run, codes = instant(plain, tmp_path / "run", encoder="pca"), tmp_path / "out" / "codes.tif"
    run.encode_to(rotated, codes, rank=2, by_position=True, **QUIET)
    assert sorted(each.name for each in codes.parent.iterdir()) == [
        "codes.tif",
        "codes.tif.aux.xml",
    ]
    with rasterio.open(codes) as written, rasterio.open(rotated) as given:
        assert written.crs == given.crs != "EPSG:4326"
    shutil.copy(codes, f"{codes}.ovr")
    run.encode_to(plain, codes, rank=2, **QUIET)
    assert list(codes.parent.iterdir()) == [codes]
