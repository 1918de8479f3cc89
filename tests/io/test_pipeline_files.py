"""What other programs write, at the edges of each format, is read rightly or refused truly."""

import gzip
import json
import struct

import anndata
import biom
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import Recorder, as_read, cli, instant, refused
from scipy.io import mmwrite, savemat
from scipy.sparse import coo_array, csc_array

from dimscan.io import limits

GENES, CELLS = [f"G{at}" for at in range(6)], [f"cell{at}" for at in range(30)]
KINDS = ["Gene Expression"] * 5 + ["Antibody Capture"]


@pytest.fixture
def values(rng):
    return rng.normal(10, 1, (30, 6))


@pytest.fixture
def counts(rng):
    return rng.poisson(4, (30, 6))


def market(path, values, form="{:.9e}", field="real", end="\n"):
    lines = [f"{i + 1} {j + 1} {form.format(x)}" for (i, j), x in np.ndenumerate(values)]
    head = f"%%MatrixMarket matrix coordinate {field} general\n% é\n30 6 {values.size}\n"
    path.write_text(head + "\n".join(lines) + end, encoding="utf-8")
    return path


@pytest.mark.parametrize("end", ["", " ", "\r", "\t\n\n"])
@pytest.mark.parametrize("field", ["real", "integer"])
def test_a_matrix_market_file_gives_its_true_values(values, tmp_path, field, end):
    path = market(tmp_path / "ü.mtx", values, field=field, end=end)
    np.testing.assert_allclose(as_read(path).values, values)
    path.write_bytes(path.read_bytes().replace(b"e+0", b"D+0"))
    np.testing.assert_allclose(as_read(path).values, values)


@pytest.mark.parametrize("form", ["{:.0f},5", "{:.3f}+100", "{:.0f}x"])
def test_a_number_is_never_read_in_part(values, tmp_path, form):
    with refused('the line "1 1 .*not of plain numbers'):
        as_read(market(tmp_path / "a.mtx", values, form))


def test_a_matrix_that_ends_within_a_number_does_not_crash_python(values, tmp_path):
    path = market(tmp_path / "a.mtx", values)
    path.write_bytes(path.read_bytes()[:900].rpartition(b"+")[0])
    done = cli("inspect", path)
    assert done.returncode == 2
    assert "It is cut short" in " ".join(done.stderr.split())


def tenx(folder, counts, prefix="", lists=None):
    mmwrite(folder / f"{prefix}matrix.mtx", coo_array(counts.T))
    for name, lines in ({f"{prefix}barcodes.tsv": CELLS} | (lists or {})).items():
        content = "\n".join(lines).encode()
        (folder / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return folder


def test_cells_are_the_rows_whatever_lists_lie_beside_their_matrix(counts, tmp_path):
    for name in "abc":
        (tmp_path / name).mkdir()
    shared = tenx(tmp_path / "a", counts, "S1-", {"study_features.tsv.gz": GENES})
    peaks = tenx(tmp_path / "b", counts, lists={"peaks.bed": [f"chr1\t{n}\t9" for n in range(6)]})
    bare = tenx(tmp_path / "c", counts) / "matrix.mtx"
    inputs = {shared: "G0", shared / "S1-matrix.mtx": "G0", peaks: "chr1:0-9", bare: "x1"}
    for path, first in inputs.items():
        found = as_read(path)
        assert found.features[0] == first
        np.testing.assert_array_equal(found.values, counts)
    np.testing.assert_array_equal(as_read(bare, transpose=True).values, counts)


def test_another_samples_genes_are_not_borrowed(counts, tmp_path):
    tenx(tenx(tmp_path, counts, "S1-"), counts, "S2-", {"S2-features.tsv": GENES})
    assert as_read(tmp_path / "S1-matrix.mtx").features[0] == "x1"


def h5(path, counts, group="matrix"):
    matrix = csc_array(counts.T)
    names = {"features/name": GENES, "features/feature_type": KINDS}
    names = names if group == "matrix" else {"gene_names": GENES}
    with h5py.File(path, "a") as file:
        for key in ("data", "indices", "indptr", "shape"):
            file[f"{group}/{key}"] = getattr(matrix, key)
        for key, words in (names | {"barcodes": CELLS}).items():
            file[f"{group}/{key}"] = np.array(words, "S")
    return path


def test_antibodies_are_no_genes_in_any_format(counts, tmp_path):
    adata = anndata.AnnData(counts, var=pd.DataFrame({"feature_types": KINDS}, GENES))
    adata.write_h5ad(tmp_path / "a.h5ad")
    lines = [f"id\t{name}\t{kind}" for name, kind in zip(GENES, KINDS, strict=True)]
    folder = tenx(tmp_path, counts, lists={"features.tsv": lines})
    for data in (adata, tmp_path / "a.h5ad", folder, h5(tmp_path / "a.h5", counts)):
        found = as_read(data)
        assert found.dropped_columns == {"G5": "Antibody Capture"}
        np.testing.assert_array_equal(found.values, counts[:, :5])


def test_an_older_h5_has_a_matrix_for_each_genome(counts, tmp_path):
    path = h5(h5(tmp_path / "a.h5", counts, "hg19"), counts + 1, "mm10")
    with refused("--layer one of: hg19, mm10"):
        as_read(path)
    np.testing.assert_array_equal(as_read(path, layer="mm10").values, counts + 1)


def as_biom(path, counts, binary):
    table = biom.Table(counts.T, GENES, CELLS, None, [{"site": f"s{n // 3}"} for n in range(30)])
    if binary:
        with h5py.File(path, "w") as file:
            table.to_hdf5(file, "a test")
    else:
        path.write_text(table.to_json("a test"))
    return path


@pytest.mark.parametrize("binary", [True, False])
def test_the_samples_of_a_biom_table_are_the_rows(counts, tmp_path, binary):
    path = as_biom(tmp_path / "a.biom", counts, binary)
    found = as_read(path, group="site")
    assert found.features == tuple(GENES)
    np.testing.assert_array_equal(found.values, counts)
    np.testing.assert_array_equal(found.groups, np.arange(30) // 3)
    run = instant(path, tmp_path / "run", counts=True, encoder="pca")
    assert list(run.encode(path, rank=1, progress=Recorder())["sample"]) == CELLS


def test_counts_past_the_limit_are_refused_unread(counts, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MATRIX_ENTRIES", 100)
    monkeypatch.setattr(limits, "JSON_BYTES", 100)
    tables = [as_biom(tmp_path / f"{each}.biom", counts, each) for each in (True, False)]
    for path in (h5(tmp_path / "a.h5", counts), *tables):
        with refused("the limit is 100"):
            as_read(path)


@pytest.mark.parametrize("name", ["taxa.shared", "table", "run.2024-01", "a.out.gz"])
def test_a_text_table_is_read_under_any_name(values, tmp_path, name):
    pd.DataFrame(values, columns=GENES).to_csv(tmp_path / name, sep="\t", index=False)
    np.testing.assert_allclose(as_read(tmp_path / name).values, values)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("cells.loom", b"\x89HDF\r\n\x1a\n", "a loom file"),
        ("library.sli", bytes(99), "an ENVI spectral library"),
        ("a.json", json.dumps([{"a": 1, "b": 2}]).encode(), "is JSON"),
        ("a.bin", bytes(range(256)), "is not text"),
        ("a.txt", b"$FL2" + bytes(99), "a file of SPSS.*End its name in .sav"),
        ("a.csv", b"a,b\n1,2\n3,4\n5\n6,7\n", "it has 1 cell"),
        (
            "a.mtx",
            b"%%MatrixMarket matrix coordinate real general\n1 1 1\n2 2 1\n",
            "out of bounds",
        ),
        ("a.sav", b"a,b\n" * 99, "cannot be read as a .sav file"),
        ("a.rds", b"a,b\n" * 99, "does not begin as saveRDS"),
        ("a.biom", b'{"a": 1}', "cannot be read as a BIOM table"),
    ],
)
def test_a_whole_file_is_refused_for_its_true_reason(tmp_path, name, content, reason):
    (tmp_path / name).write_bytes(content)
    with refused(reason) as caught:
        as_read(tmp_path / name)
    assert "cut short" not in str(caught.value)


@pytest.mark.parametrize("suffix", [".parquet", ".xlsx"])
def test_a_file_that_lacks_its_ending_is_called_cut_short(values, tmp_path, suffix):
    frame, path = pd.DataFrame(values, columns=GENES), tmp_path / f"a{suffix}"
    (frame.to_excel if suffix == ".xlsx" else frame.to_parquet)(path)
    path.write_bytes(path.read_bytes()[:-200])
    with refused("is cut short"):
        as_read(path)


def parts(folder, values, names, **more):
    for name, part in zip(names, np.split(values, len(names)), strict=True):
        (path := folder / name / "0.parquet").parent.mkdir(parents=True, exist_ok=True)
        key, _, value = name.partition("=")
        own = {key: int(value)} if more.get("repeats") else {}
        pd.DataFrame(part, columns=GENES).assign(**own).to_parquet(path)
    return folder


def test_partitions_keep_their_keys_apart(values, tmp_path):
    folder = parts(tmp_path / "a", values, ["site=007", "site=01", "site=1"])
    (category,) = as_read(folder, categories="site").transforms.categories
    assert set(category.levels.labels) == {"007", "01", "1"}
    folder = parts(tmp_path / "b", values, ["year=2020", "year=2021"], repeats=True)
    np.testing.assert_array_equal(as_read(folder, exclude="year").values, values)


@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_a_table_whose_log_decides_its_rows_is_refused_by_name(values, tmp_path, log, name):
    (parts(tmp_path, values, ["year=2020", "year=2021"]) / log).parent.mkdir()
    (tmp_path / log).write_text("{}")
    for path in (tmp_path, tmp_path / "year=2020"):
        with refused(name):
            as_read(path)


def with_object(path, arrays):
    """As MATLAB stores a string or a table: three names, and then numbers that point to it."""

    def element(kind, content):
        return struct.pack("<2i", kind, len(content)) + content + bytes(-len(content) % 8)

    def array(kind, *parts):
        return element(14, element(6, struct.pack("<2i", kind, 0)) + b"".join(parts))

    shape = element(5, struct.pack("<2i", 3, 2))
    pointer = array(13, shape, element(1, b""), element(6, bytes(24)))
    savemat(path, arrays)
    with path.open("ab") as file:
        file.write(array(17, *(element(1, x) for x in (b"note", b"MCOS", b"string")), pointer))
    return path


def test_an_object_does_not_hide_the_matrix_beside_it(values, tmp_path):
    found = as_read(with_object(tmp_path / "a.mat", {"X": values}))
    np.testing.assert_array_equal(found.values, values)
    with refused("no array of numbers.*writetable"):
        as_read(with_object(tmp_path / "b.mat", {}))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("packing", [{"dtype": "i2", "scale_factor": 0.001, "add_offset": 10}, {}])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_array_of_a_zarr_store_has_its_physical_values(values, tmp_path, version, packing):
    values[3, 2] = np.nan
    content, encoding = (
        xr.Dataset({"t": (("site", "band"), values)}),
        packing | {"_FillValue": -31111},
    )
    content.to_zarr(tmp_path / "a.zarr", zarr_format=version, encoding={"t": encoding})
    found = as_read(tmp_path / "a.zarr/t", missing="keep", nodata="none")
    np.testing.assert_allclose(found.values, values, atol=1e-3)


def test_a_level_of_a_pyramid_is_chosen(rng, tmp_path):
    image, group = rng.normal(size=(5, 12, 12)), zarr.open_group(path := tmp_path / "a.zarr")
    for name, level in {"0": image, "1": image[:, ::2, ::2]}.items():
        group.create_array(name, data=level, dimension_names=list("cyx"))
    with refused(r"--layer: 0 \(5 × 12 × 12\), 1"):
        as_read(path)
    for dims in (None, "y,x", "1,2"):
        found = as_read(path, layer="0", sample_dims=dims)
        np.testing.assert_array_equal(found.values, image.reshape(5, -1).T)


@pytest.mark.parametrize("line", ["bbl = {1.0E+00, 0.0E+00, 1.0e-00}", "BBL = {1, 0,\n 1}"])
def test_bad_bands_are_left_out_however_they_are_spelt(rng, tmp_path, line):
    (image := rng.normal(size=(3, 6, 6))).tofile(tmp_path / "a.img")
    sizes = "samples = 6\nlines = 6\nbands = 3\ndata type = 5\ninterleave = bsq\nbyte order = 0"
    (tmp_path / "a.hdr").write_text(f"ENVI\n{sizes}\n{line}\n")
    np.testing.assert_array_equal(as_read(tmp_path / "a.hdr").values, image[::2].reshape(2, -1).T)
