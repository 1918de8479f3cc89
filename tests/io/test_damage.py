"""Files that are empty, cut, mislabelled or too large; damaged runs; a full disk."""

import gzip
import json
import pickle
import shutil
import signal
import sys
import zipfile
from contextlib import contextmanager, suppress

import anndata
import numpy as np
import pandas as pd
import pytest
import rasterio
import toy_format
import xarray as xr
from helpers import Recorder, refused, small_fit, snapshot, write_raster
from hypothesis import given, settings
from hypothesis import strategies as st

import dimscan
from dimscan import DimscanError, InputError
from dimscan.io import limits
from dimscan.io.formats import FORMATS
from dimscan.numerics.arrays import block_rows

NAMES = ["a.csv", "a.csv.gz", "a.parquet", "a.xlsx", "a.npy", "a.npz", "a.tif", "a.zip"]
NAMES += ["a.nc", "classic.nc", "a.h5ad"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The same 120 rows in each format, and a run that encodes any of them."""
    folder, values = (
        tmp_path_factory.mktemp("whole"),
        np.random.default_rng(0).normal(size=(120, 3)),
    )
    frame = pd.DataFrame(values, columns=["x1", "x2", "x3"])
    for name in ("a.csv", "a.csv.gz"):
        frame.to_csv(folder / name, index=False)
    frame.to_parquet(folder / "a.parquet")
    frame.to_excel(folder / "a.xlsx", index=False)
    np.save(folder / "a.npy", values)
    np.savez_compressed(folder / "a.npz", values)
    write_raster(folder / "a.tif", values.T.reshape(3, 10, 12))
    shutil.make_archive(folder / "a", "zip", folder, "a.tif")
    frame.to_xarray().to_netcdf(folder / "a.nc", engine="netcdf4")
    frame.to_xarray().to_netcdf(folder / "classic.nc", engine="scipy")
    anndata.AnnData(frame.set_axis(frame.index.astype(str))).write_h5ad(folder / "a.h5ad")
    return folder, small_fit(values, folder / "run")


@pytest.mark.parametrize("name", NAMES)
def test_a_file_cut_anywhere_is_refused_by_name(files, tmp_path, name):
    whole = (files[0] / name).read_bytes()
    assert dimscan.inspect(files[0] / name)["rows"] == 120
    # A table that ends within its last cell is a whole table, so these cuts end before it.
    for length in (0, 3, 9, len(whole) // 3, len(whole) // 2, len(whole) - 30):
        if name == "a.csv" and length > 9:
            length = whole.rindex(b"\n", 0, length) + 5
        (tmp_path / name).write_bytes(whole[:length])
        with refused(name):
            dimscan.inspect(tmp_path / name)


@pytest.mark.parametrize("name", NAMES)
def test_a_file_under_the_name_of_any_other_format_is_refused(files, tmp_path, name):
    others = [files[0] / other for other in NAMES if not other.endswith(name.rpartition(".")[2])]
    contents = [path.read_bytes() for path in others] + [pickle.dumps([1]), b"<html>Not found"]
    for content in contents:
        (tmp_path / name).write_bytes(content)
        with refused(name):
            dimscan.inspect(tmp_path / name)


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from([*'1209.,;\t "\n\n\r-e#a', "NA", "Total", "inf", "\0"]), max_size=60)
)
def test_any_text_is_read_or_explained(tmp_path_factory, pieces):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("".join(pieces).encode())
    with suppress(InputError):
        found = dimscan.inspect(path)
        assert np.isfinite(found["mean"]).all()
        assert found["rows"] + found["dropped_rows"] <= 1 + pieces.count("\n") + pieces.count("\r")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.npy", "a.npz", "a.nc", "a.h5ad"])
def test_too_many_columns_are_refused(tmp_path, name):
    path, values = tmp_path / name, np.ones((2, limits.COLUMNS + 1), np.int8)
    writers = {
        ".npy": lambda: np.save(path, values),
        ".npz": lambda: np.savez(path, values),
        ".nc": lambda: xr.DataArray(values, dims=("row", "band"), name="v").to_netcdf(path),
        ".h5ad": lambda: anndata.AnnData(values).write_h5ad(path),
    }
    writers.get(path.suffix, lambda: np.savetxt(path, values, "%d", ","))()
    with refused("200,001 columns, and the limit is 200,000"):
        dimscan.inspect(path, sample_dims="row" if name == "a.nc" else None)


@pytest.mark.parametrize(
    ("limit", "name", "cause"),
    [
        *(("COLUMNS", name, "3 columns, and the limit is 2") for name in NAMES),
        *(("STREAMED_BYTES", name, "unpacks to") for name in ("a.csv.gz", "a.zip")),
    ],
)
def test_every_format_is_held_to_the_limits_that_they_share(files, monkeypatch, limit, name, cause):
    monkeypatch.setattr(limits, limit, 2)
    with refused(cause):
        dimscan.inspect(files[0] / name)


def test_too_many_columns_are_refused_in_a_format_that_does_not_count_them(tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", toy_format.TOY)
    count = limits.COLUMNS + 1
    path = toy_format.save(tmp_path / "a.toy", map(str, range(count)), np.ones((1, count)))
    with refused("200,001 columns, and the limit is 200,000"):
        dimscan.inspect(path)


@pytest.mark.parametrize(("name", "gib"), [("a.zip", 256), ("a.npz", 16), ("a.xlsx", 1)])
def test_an_archive_that_declares_too_large_a_member_is_refused(tmp_path, name, gib):
    with zipfile.ZipFile(tmp_path / name, "w") as archive:
        archive.writestr("a.tif", b"cells")
        archive.getinfo("a.tif").file_size = gib * limits.GIB + 1
    with refused(f"unpacks to .* the limit is {gib} GiB"):
        dimscan.inspect(tmp_path / name)


def test_an_endless_line_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("1," * (limits.LINE_CHARACTERS // 2 + 1))
    with refused("line 1: it is longer than the limit"):
        dimscan.inspect(tmp_path / "a.csv")


def test_a_raster_of_too_many_cells_asks_for_bounds(tmp_path):
    size = {"height": 300_000, "width": 400_000, "count": 1, "dtype": "uint8"}
    place = {"crs": "EPSG:3857", "transform": rasterio.Affine.scale(10, -10)}
    unwritten = {"sparse_ok": True, "tiled": True, "blockxsize": 4096, "blockysize": 4096}
    rasterio.open(tmp_path / "a.tif", "w", driver="GTiff", **size, **place, **unwritten).close()
    with refused(r"120,000,000,000 cells.*--bounds"):
        dimscan.inspect(tmp_path / "a.tif")


def test_a_cell_may_be_long_but_not_endless(tmp_path):
    (path := tmp_path / "a.csv").write_text(f'a,shape\n5,"{"x" * 500_000}"\n7,y\n')
    assert dimscan.inspect(path)["rows"] == 2
    path.write_text(f'a,shape\n5,"{"x" * (limits.CELL_CHARACTERS + 1)}"\n7,y\n')
    with refused("row 2: a cell is longer than the limit"):
        dimscan.inspect(path)


def test_an_archive_of_nothing_but_padding_is_refused(tmp_path):
    padding = gzip.compress(b"\n" * limits.MIB)  # the parts of a .gz are read end to end
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n") + padding * 260)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/sharedStrings.xml", b" ")
        archive.getinfo("xl/sharedStrings.xml").file_size = 260 * limits.MIB
    for path in tmp_path.iterdir():
        with refused("200 times the packed size"):
            dimscan.inspect(path)


@pytest.mark.parametrize(("name", "module"), [("a.tif", "rasterio"), ("a.h5ad", "anndata")])
def test_a_missing_extra_gives_the_install_line(files, monkeypatch, name, module):
    monkeypatch.setitem(sys.modules, module, None)
    with refused(f"pip install {module}"):
        dimscan.inspect(files[0] / name)


DAMAGE = {
    "gone": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:-40]),
    "other": lambda path: path.write_bytes(b'{"kind": "fit", "format_version": 1}'),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("part", ["manifest.json", "summary.json", "basis.safetensors", "fit.nc"])
def test_a_damaged_run_names_the_file_and_is_left_alone(files, tmp_path, part, damage):
    copy = shutil.copytree(files[1].path, tmp_path / "run")
    DAMAGE[damage](copy / part)
    before = snapshot(tmp_path)
    with refused(rf"damaged \({part}|{part} is missing or damaged"):
        dimscan.load(copy).encode_to(files[0] / "a.csv", tmp_path / "z.csv", rank=1)
    assert snapshot(tmp_path) == before


def test_one_changed_bit_of_a_model_is_noticed(files, tmp_path):
    basis = shutil.copytree(files[1].path, tmp_path / "run") / "basis.safetensors"
    content = bytearray(basis.read_bytes())
    content[-20] ^= 1
    basis.write_bytes(content)
    with refused("damaged"):
        dimscan.load(tmp_path / "run").encode(files[0] / "a.csv", rank=1)


@pytest.mark.parametrize("part", ["manifest.json", "summary.json"])
def test_a_run_of_a_newer_format_asks_for_an_upgrade(files, tmp_path, part):
    path = shutil.copytree(files[1].path, tmp_path / "run") / part
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with refused(r"run format 2.*Upgrade dimscan"):
        dimscan.load(tmp_path / "run")


@contextmanager
def room_for(size):
    """The system refuses to let any file grow past `size`, as it does when the disk is full."""
    resource = pytest.importorskip("resource")
    before, handler = (
        resource.getrlimit(resource.RLIMIT_FSIZE),
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


@pytest.mark.parametrize("name", [name for name in NAMES if name not in ("a.npz", "a.zip")])
def test_a_full_disk_keeps_the_old_output_and_leaves_no_piece(files, tmp_path, name):
    (folder, run), output = files, tmp_path / f"z{name}"
    options = {"rank": 3, "by_position": True, "progress": Recorder()}
    run.encode_to(folder / name, output, **options)
    whole, before = output.read_bytes(), {path: path.read_bytes() for path in tmp_path.iterdir()}
    for size in (100, len(whole) // 2, len(whole) - 50):
        with pytest.raises(DimscanError, match=f"Could not write.*z{name}"), room_for(size):
            run.encode_to(folder / name, output, **options)
        assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    back = run.decode(output)[["x1", "x2", "x3"]]
    np.testing.assert_allclose(back, np.load(folder / "a.npy"), atol=1e-5)


def test_a_bad_row_far_down_leaves_the_old_output(files, tmp_path):
    rows = 2 * block_rows(3)
    (bad := tmp_path / "bad.csv").write_text("x1,x2,x3\n" + "1,0.5,-1\n" * rows + "1,2,x\n")
    (tmp_path / "z.csv").write_text("old")
    with refused(f"row {rows + 2:,}"):
        files[1].encode_to(bad, tmp_path / "z.csv", rank=1)
    assert {path.name: path.read_text()[:3] for path in tmp_path.iterdir()} == {
        "z.csv": "old",
        "bad.csv": "x1,",
    }


def test_neither_the_run_nor_its_input_is_ever_replaced(files, tmp_path):
    source = shutil.copy(files[0] / "a.nc", tmp_path)
    run = small_fit(source, tmp_path / "run")
    run.encode_to(source, tmp_path / "z.nc", rank=1, progress=Recorder())
    for target in (source, run.path / "fit.nc", tmp_path / "z.nc"):
        with refused("never replaced"):
            run.decode_to(tmp_path / "z.nc", target)
    xr.testing.assert_identical(xr.load_dataset(source), xr.load_dataset(files[0] / "a.nc"))
