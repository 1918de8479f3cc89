"""Arrays of many dimensions, and MATLAB, Matrix Market, 10x, Zarr and folders of Parquet."""

import gzip

import anndata
import h5py
import numcodecs
import numpy as np
import pandas as pd
import pytest
import scipy.io
import xarray as xr
import zarr
from helpers import Recorder, as_read, instant, refusal, refused, shown, write_raster
from scipy import sparse

import dimscan
from dimscan.intake.labels import pixels_of
from dimscan.intake.splits import split
from dimscan.io import limits
from dimscan.io.open import opened
from dimscan.read_options import ReadOptions
from dimscan.report.maps import Maps
from dimscan.run.run import explained_model

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")
QUIET = {"progress": Recorder()}


def save_v73(path, **arrays):
    """As MATLAB does: HDF5 after a header of 512 bytes, with each array stored by column."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            if sparse.issparse(array):
                item, array = file.create_group(name), array.tocsc()
                item.attrs["MATLAB_sparse"] = np.uint64(array.shape[0])
                item["data"] = array.data
                item["ir"], item["jc"] = np.uint64(array.indices), np.uint64(array.indptr)
            else:
                item = file.create_dataset(name, data=array.T)
            item.attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


def save_10x(folder, values, names=None, kinds=None, prefix=""):
    folder.mkdir()
    names = names or [f"g{at}" for at in range(values.shape[1])]
    kinds = kinds or ["Gene Expression"] * len(names)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as file:
        scipy.io.mmwrite(file, sparse.coo_array(values.T))
    lines = [f"ID{at}\t{name}\t{kinds[at]}\n" for at, name in enumerate(names)]
    (folder / f"{prefix}features.tsv.gz").write_bytes(gzip.compress("".join(lines).encode()))
    (folder / f"{prefix}barcodes.tsv").write_text("".join(f"c{at}\n" for at in range(len(values))))
    return folder


def save_parts(path, values):
    frame = pd.DataFrame(values).add_prefix("f").assign(k=np.arange(len(values)) // 5)
    frame.to_parquet(path, partition_cols=["k"])


def as_dataset(values):
    return xr.Dataset({f"v{at}": ("row", column) for at, column in enumerate(values.T)})


WRITERS = {
    "old.mat": lambda path, x: scipy.io.savemat(path, {"X": x, "n": 3, "about": "text"}),
    "packed.mat": lambda path, x: scipy.io.savemat(path, {"s": {"data": x}}, do_compression=True),
    "sparse.mat": lambda path, x: scipy.io.savemat(path, {"X": sparse.csc_array(x)}),
    "new.mat": lambda path, x: save_v73(path, X=x, y=x[:, :1]),
    "new_sparse.mat": lambda path, x: save_v73(path, X=sparse.csc_array(x)),
    "sparse.mtx": lambda path, x: scipy.io.mmwrite(path, sparse.coo_array(x)),
    "dense.mtx": scipy.io.mmwrite,
    "tenx": save_10x,
    "tenx_of_geo": lambda path, x: save_10x(path, x, prefix="GSM1_"),
    "array.zarr": lambda path, x: zarr.create_array(path, data=x, chunks=(16, 2)),
    "second_format": lambda path, x: zarr.save_array(path, x, zarr_format=2),
    "group.zarr": lambda path, x: zarr.save_group(path, X=x, y=x[:, 0]),
    "xarray.zarr": lambda path, x: as_dataset(x).to_zarr(path),
    "xarray2.zarr": lambda path, x: as_dataset(x).to_zarr(path, zarr_format=2),
    "cells.zarr": lambda path, x: anndata.AnnData(sparse.csr_matrix(x)).write_zarr(path),
    "parts.parquet": save_parts,
    "parts": save_parts,
}


@pytest.fixture(scope="module")
def values():
    return np.random.default_rng(0).normal(size=(60, 5))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_each_format_goes_through_every_command(values, tmp_path, name):
    gappy = values.copy()
    gappy[3, 1] = np.nan
    WRITERS[name](path := tmp_path / name, gappy)
    np.testing.assert_array_equal(as_read(path, missing="keep").values, gappy)
    run = instant(path, tmp_path / "run", encoder="pca", missing="keep")
    run.encode_to(path, tmp_path / "codes.parquet", rank=5, **QUIET)
    run.decode_to(tmp_path / "codes.parquet", tmp_path / "back.npy", **QUIET)
    run.impute_to(path, tmp_path / "filled.csv", **QUIET)
    filled = pd.read_csv(tmp_path / "filled.csv")[run.summary["features"]].to_numpy()
    for found in (np.load(tmp_path / "back.npy"), filled):
        assert np.isfinite(found).all()
        np.testing.assert_allclose(np.delete(found, 3, 0), np.delete(values, 3, 0), atol=1e-4)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_one_that_is_cut_short_is_refused(values, tmp_path, capsys, name):
    WRITERS[name](path := tmp_path / name, values)
    files = [
        each for each in (path, *path.rglob("*")) if each.is_file() and "json" not in each.name
    ]
    largest = max((x for x in files if x.name[0] != "."), key=lambda each: each.stat().st_size)
    largest.write_bytes(largest.read_bytes()[: largest.stat().st_size * 2 // 3])
    said = refusal(capsys, "inspect", path)
    assert "cut short" in said or "Zstd decompression error" in said  # which cannot tell why


@pytest.mark.parametrize(
    "name", ["a.mat", "a.mtx", "a.mtx.gz", "a.zarr", "a.hdr", "a.asc", "a.vrt"]
)
def test_a_table_under_another_name_is_refused(values, tmp_path, capsys, name):
    np.savetxt(tmp_path / "a.csv", values, delimiter=",")
    assert name in refusal(capsys, "inspect", (tmp_path / "a.csv").rename(tmp_path / name))


@pytest.mark.parametrize(("name", "suffix"), [("old.mat", ".mat"), ("dense.mtx", ".mtx")])
def test_and_the_reverse(values, tmp_path, capsys, name, suffix):
    WRITERS[name](tmp_path / name, values)
    said = refusal(capsys, "inspect", (tmp_path / name).rename(tmp_path / "a.csv"))
    assert f"End its name in {suffix}" in said


def test_sizes_past_a_limit_are_refused_unread(values, tmp_path, monkeypatch):
    (path := tmp_path / "a.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n9000000000 5 1\n1 1 1\n"
    )
    zarr.create_array(tmp_path / "a.zarr", shape=(10**12, 3), dtype="f4", chunks=(100, 3))
    zarr.create_array(tmp_path / "b.zarr", shape=(10**6, 10**6, 3), dtype="f4", chunks=(9, 9, 3))
    scipy.io.savemat(tmp_path / "a.mat", {"X": values})
    monkeypatch.setattr(limits, "ARRAY_BYTES", 1000)
    for name in (path.name, "a.zarr", "b.zarr", "a.mat"):
        with refused("the limit is"):
            as_read(tmp_path / name, sample_dims=[0, 1] if name == "b.zarr" else ())


@pytest.mark.parametrize("save", [lambda path, **arrays: scipy.io.savemat(path, arrays), save_v73])
def test_layer_chooses_among_matlab_arrays(values, tmp_path, capsys, save):
    save(path := tmp_path / "a.mat", X=values, cube=values.reshape(6, 10, 5), tiny=values[:2])
    assert "X (60 × 5), cube (6 × 10 × 5)" in refusal(capsys, "inspect", path)
    np.testing.assert_array_equal(as_read(path, layer="cube", sample_dims=[0, 1]).values, values)
    np.testing.assert_array_equal(as_read(path, layer="X", transpose=True).values, values.T)
    assert "cube" in shown(capsys, "inspect", path, "--layer", "X").out
    assert "20" in refusal(capsys, "fit", path, "--layer", "tiny", "-o", tmp_path / "run")


def test_a_10x_folder_names_its_cells_and_genes(rng, tmp_path, capsys):
    counts, kinds = rng.poisson(3, (40, 4)), [*["Gene Expression"] * 3, "Antibody Capture"]
    folder = save_10x(tmp_path / "sample", counts, ["NA", "B", "NA", "CD4"], kinds)
    for given in (folder, folder / "matrix.mtx.gz"):
        found = as_read(given, counts=True)
        assert found.features == ("NA", "B", "NA-1")
        assert found.dropped_columns == {"CD4": "Antibody Capture"}
    run = instant(folder, tmp_path / "run", encoder="pca")
    assert list(run.encode(folder, rank=1, **QUIET)["barcode"][:2]) == ["c0", "c1"]
    assert "--transpose has no meaning" in refusal(capsys, "inspect", folder, "--transpose")
    (folder / "barcodes.tsv").write_text("c0\n")
    assert "barcodes.tsv has 1" in refusal(capsys, "inspect", folder)
    (folder / "barcodes.tsv").unlink()
    assert "has no barcodes.tsv" in refusal(capsys, "inspect", folder)


def test_a_pickle_in_a_zarr_store_is_never_loaded(values, tmp_path):
    zarr.create_array(tmp_path / "a.zarr", data=values, zarr_format=2, filters=[numcodecs.Pickle()])
    with refused("pickle"):
        as_read(tmp_path / "a.zarr")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_codes_go_back_among_the_coordinates_or_cells_of_a_store(values, tmp_path):
    for name, suffix in (("xarray.zarr", "nc"), ("cells.zarr", "h5ad")):
        WRITERS[name](path := tmp_path / name, values)
        run = instant(path, tmp_path / f"run_{suffix}", encoder="pca")
        run.encode_to(path, codes := tmp_path / f"codes.{suffix}", rank=5, **QUIET)
        np.testing.assert_allclose(run.decode(codes, **QUIET).iloc[:, -5:], values, atol=1e-4)


def test_a_folder_of_parquet_loses_no_column_and_takes_no_output(values, tmp_path, capsys):
    save_parts(folder := tmp_path / "parts", values)
    (folder / "_SUCCESS").touch()
    assert as_read(folder).dropped_columns == {"k": "category"}
    run = instant(folder, tmp_path / "run", encoder="pca")
    assert list(run.encode(folder, rank=1, **QUIET)["k"]) == list(np.arange(60) // 5)
    said = refusal(capsys, "encode", run.path, folder, "--rank", 1, "-o", folder / "k=1/a.parquet")
    assert "would become a part of the input" in said
    (last,) = (folder / "k=11").iterdir()
    pd.read_parquet(last).assign(late="yes").to_parquet(last)
    (folder / "notes.csv").write_text("a\n")
    out = shown(capsys, "inspect", folder).out
    assert "late" in out
    assert "notes.csv" in out
    pd.read_parquet(last).assign(f0="text").to_parquet(last)
    assert "not parts of one table" in refusal(capsys, "inspect", folder)


CUBES = {
    "an image": ((12, 14, 5), (0, 1), "spatial blocks"),
    "bands first": ((5, 12, 14), (1, 2), "spatial blocks"),
    "a trajectory": ((90, 4, 3), (0,), "blocks of time"),
    "time last": ((4, 3, 90), (-1,), "blocks of time"),
    "a volume": ((3, 8, 9, 4), (0, 1, 2), "spatial blocks"),
}


@pytest.mark.parametrize("case", CUBES)
def test_a_cube_keeps_its_shape(rng, tmp_path, case):
    shape, dims, method = CUBES[case]
    cube, path = rng.normal(size=shape), tmp_path / "cube.npy"
    np.save(path, cube)
    rows = tuple(shape[dim] for dim in dims)
    flat = np.moveaxis(cube, dims, range(len(dims))).reshape(np.prod(rows), -1)
    np.testing.assert_array_equal(as_read(path, sample_dims=dims).values, flat)
    assert method in dimscan.inspect(path, sample_dims=dims)["split"]["method"]

    run, rank = instant(path, tmp_path / "run", encoder="pca", sample_dims=dims), flat.shape[1]
    for name in ("codes.npy", "codes.nc"):
        run.encode_to(path, tmp_path / name, rank=rank, **QUIET)
        run.decode_to(tmp_path / name, tmp_path / "back.npy", **QUIET)
        np.testing.assert_allclose(np.load(tmp_path / "back.npy"), cube, atol=1e-4)
    codes = run.encode(cube, rank=rank, **QUIET)
    assert codes.shape == (*rows, rank)
    np.testing.assert_array_equal(np.load(tmp_path / "codes.npy"), codes)
    np.testing.assert_allclose(run.decode(codes, **QUIET), cube, atol=1e-4)

    gappy = np.where(rng.random(shape) < 0.02, np.nan, cube)
    filled = run.impute(gappy, tmp_path / "filled.npy", **QUIET)
    np.testing.assert_array_equal(filled, np.load(tmp_path / "filled.npy"))
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[np.isfinite(gappy)], cube[np.isfinite(gappy)])


def test_a_band_that_was_left_out_keeps_its_place(rng, tmp_path):
    cube = rng.normal(size=(12, 14, 5))
    run = instant(cube, tmp_path / "run", encoder="pca", sample_dims=[0, 1], exclude="x2")
    run.decode_to(run.encode(cube, rank=4, **QUIET), tmp_path / "back.npy", **QUIET)
    cube[..., 1] = np.nan
    np.testing.assert_allclose(np.load(tmp_path / "back.npy"), cube, atol=1e-4)


def test_an_image_is_mapped_upright_and_may_have_an_image_as_its_target(rng):
    cube = rng.normal(size=(12, 14, 5))
    with opened(cube, ReadOptions.of({"sample_dims": [0, 1]})) as source:
        pixels, frame = pixels_of(source.plane(np.arange(168)), 1000, sampled=False)
    assert (frame.top, frame.bottom) == (0, 12)
    np.testing.assert_array_equal(pixels, np.arange(168).reshape(12, 14))
    found = as_read(cube, sample_dims=[0, 1], target=cube[..., 0] * 2)
    np.testing.assert_array_equal(found.targets[:, 0], 2 * found.values[:, 0])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_an_image_is_split_alike_as_an_array_and_as_a_raster(rng, tmp_path):
    bands = rng.normal(size=(3, 30, 50)).astype(np.float32)
    path = write_raster(tmp_path / "a.tif", bands, crs=None)
    array, raster = (split(each, 0) for each in (as_read(bands, sample_dims=[1, 2]), as_read(path)))
    np.testing.assert_array_equal(array.test, raster.test)
    assert array.warnings == ()


def test_a_stack_of_images_is_mapped_upright(rng, tmp_path):
    images = rng.normal(0, 0.01, (80, 4, 6))
    images[:, 0] += rng.normal(size=(80, 1))
    run = instant(images, tmp_path, sample_dims=[0], scale="center")
    (drawn,) = Maps(explained_model(run, rank=1)).of_variable(0)
    assert np.abs(drawn.values).sum(axis=1).argmax() == 0
    assert drawn.frame.top < drawn.frame.bottom


@pytest.mark.parametrize("dims", [(), (3,), ("time",), (0, 1, 2)])
def test_a_cube_needs_to_be_told_its_rows(rng, dims):
    with refused(r"--sample-dims 0,1 \(168 rows\)"):
        as_read(rng.normal(size=(12, 14, 5)), sample_dims=dims)
