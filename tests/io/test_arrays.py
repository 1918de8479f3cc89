"""Arrays, sparse matrices, typed tables and frames."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import Recorder, refused, small_fit
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from small_blocks import read_in_blocks

from dimscan import EffectiveVariables
from dimscan.intake.read import read
from dimscan.read_options import ReadOptions

ALL = ReadOptions(missing="drop")  # so that a hole shows as a row that is left out


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "i8"])
def test_any_real_array_reads_alike(tmp_path, dtype):
    values = np.asfortranarray([[1, 2, 3], [4, 5, 6]], dtype=dtype)
    np.save(tmp_path / "x.npy", values)
    for source in (tmp_path / "x.npy", str(tmp_path / "x.npy"), values, values.tolist()):
        dataset = read(source, ReadOptions(exclude=("x2",)))
        assert (dataset.features, dataset.values.tolist()) == (("x1", "x3"), [[1, 3], [4, 6]])


def test_masks_and_frame_names_are_honoured():
    assert read(np.ma.masked_equal([[1, 2], [0, 4]], 0), ALL).dropped_rows == 1
    assert read(pd.DataFrame({"rain": [1.0], "sun": [2]}), ALL).features == ("rain", "sun")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), r"shape \(5,\)"),
        (np.zeros((2, 3, 4)), "--sample-dims 0,1"),
        (np.zeros((0, 3)), "shape"),
        (np.zeros((2, 2), complex), "complex numbers"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([[{}]]), "plain numbers"),  # it would have to be unpickled
    ],
)
def test_an_unusable_array_says_why(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with refused(message):
        read(tmp_path / "x.npy", ALL)


@pytest.mark.parametrize("length", [3, 40, 200])
def test_a_cut_npy_is_refused(tmp_path, length):
    np.save(path := tmp_path / "x.npy", np.ones((30, 3)))
    path.write_bytes(path.read_bytes()[:length])
    with refused("not a whole"):
        read(path, ALL)


@given(st.integers(0, 2**32 - 1), st.integers(3, 40), st.integers(1, 9))
def test_every_format_gives_the_same_rows_in_blocks_of_any_size(tmp_path_factory, seed, rows, step):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("formats")
    values = rng.normal(size=(rows, 3)).round(6) * (rng.random((rows, 3)) < 0.7)
    values[1:, 1][rng.random(rows - 1) < 0.2] = np.nan
    frame = pd.DataFrame(values, columns=["x1", "x2", "x3"])
    np.save(folder / "a.npy", values)
    np.savez(folder / "a.npz", values=values, labels=np.arange(rows))
    sparse.save_npz(folder / "b.npz", sparse.csc_array(values))
    frame.to_parquet(folder / "a.parquet", row_group_size=4)
    frame.to_csv(folder / "a.tsv.gz", sep="\t", index=False)
    frame.to_excel(folder / "a.xlsx", index=False)
    in_memory = [
        frame,
        frame.astype(object),
        pl.from_pandas(frame).lazy(),
        sparse.coo_matrix(values),
    ]
    for data in (*folder.iterdir(), *in_memory):
        dataset = read_in_blocks(data, ALL, step)
        np.testing.assert_array_equal(dataset.values, frame.dropna(), str(data))
        assert dataset.dropped_rows == frame.x2.isna().sum()


def test_an_npz_of_several_matrices_asks_which(tmp_path):
    np.savez(path := tmp_path / "a.npz", one=np.eye(2), two=np.eye(3), three=np.array([[{}]]))
    with refused(r"--layer: one \(2 × 2\), two .*, three"):
        read(path, ALL)
    assert read(path, ReadOptions(layer="two")).values.shape == (3, 3)
    with refused("allow_pickle=False"):
        read(path, ReadOptions(layer="three"))


def test_a_sparse_file_whose_indices_are_out_of_bounds_is_refused(tmp_path):
    parts = {"data": [1.0], "indices": [10**6], "indptr": [0, 1, 1], "shape": [2, 2]}
    np.savez(tmp_path / "a.npz", format="csc", **parts)
    with refused("cannot be read"):
        read(tmp_path / "a.npz", ALL)


def test_sparse_input_gives_the_result_of_dense(rng, tmp_path):
    dense = rng.poisson(0.8, (80, 12)).astype(np.float32)
    forms = (dense, sparse.csr_matrix(dense))
    one, other = (small_fit(x, tmp_path / type(x).__name__).summary for x in forms)
    assert one == other
    with pytest.warns(UserWarning, match="held out"):
        codes = [EffectiveVariables(0.3).fit_transform(x) for x in forms]
    np.testing.assert_allclose(*codes, atol=1e-12)  # a dense array takes a shorter way


@pytest.fixture
def typed(rng):
    return pd.DataFrame(
        {
            "rain": rng.normal(size=40),
            "count": pd.array([None, *rng.integers(0, 9, 39)], "Int64"),
            "price": [Decimal(int(cents)) / 100 for cents in rng.integers(1, 999, 40)],
            "plot_id": pd.array([None, *range(2**60, 2**60 + 39)], "Int64"),
            "seen": pd.Timestamp("2020-01-01", tz="UTC")
            + pd.to_timedelta(rng.permutation(40), "D"),
            "soil": pd.Categorical(np.resize([1, 2], 40)),
            "wet": rng.random(40) < 0.5,
            "tags": [[1, 2]] * 40,
        },
        index=pd.Index(rng.permutation(40) + 100, name="site"),
    )


def test_typed_columns_are_sorted_out_and_carried_with_their_types(typed, tmp_path):
    typed["soil"] = typed.soil.cat.rename_categories(["1", "2"])
    typed.to_parquet(path := tmp_path / "a.parquet")
    run = small_fit(path, tmp_path / "run")
    assert run.summary["features"] == ["rain", "count", "price"]
    assert run.summary["dropped_columns"]["site"] == "identifier"
    assert read(typed, ALL).dropped_columns == run.summary["dropped_columns"]
    assert read(typed, ReadOptions(columns=("wet",))).values.sum() == typed.wet.sum()

    carried = ["plot_id", "seen", "soil", "wet"]
    codes = run.encode(typed, tmp_path / "z.csv", rank=3, progress=Recorder())
    pd.testing.assert_frame_equal(codes[carried], typed[carried])
    assert pd.read_csv(tmp_path / "z.csv").site.tolist() == typed.index.tolist()
    run.encode_to(path, tmp_path / "z.parquet", rank=3, progress=Recorder())
    run.decode_to(tmp_path / "z.parquet", tmp_path / "back.parquet")
    back = pd.read_parquet(tmp_path / "back.parquet")
    pd.testing.assert_frame_equal(back[carried], typed[carried])
    np.testing.assert_allclose(back.rain[1:], typed.rain[1:], atol=1e-6)


def test_a_polars_frame_comes_back_as_one(rng, tmp_path):
    frame = pl.DataFrame(rng.normal(size=(40, 2)), ["a", "b"]).with_columns(
        pl.lit("oak").cast(pl.Categorical).alias("tree"), pl.lit("x").alias("z1")
    )
    run = small_fit(frame, tmp_path / "run")
    codes = run.encode(frame, tmp_path / "z.parquet", rank=2, progress=Recorder())
    assert codes.columns == ["tree", "z1_input", "z1", "z2"]
    assert pl.read_parquet(tmp_path / "z.parquet")["z2"].equals(codes["z2"])
    np.testing.assert_allclose(run.decode(codes)["a", "b"], frame["a", "b"], atol=1e-6)
