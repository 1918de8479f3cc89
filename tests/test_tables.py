"""CSV files and arrays."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dimscan import InputError
from dimscan.data.dataset import Selection
from dimscan.data.read import read

ALL = Selection()


@pytest.fixture
def table(tmp_path):
    def read_text(text, selection=ALL, name="sites.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read(tmp_path / name, selection)

    return read_text


@given(
    arrays(np.float64, (2, 3), elements=st.floats(-1e30, 1e30)), st.sampled_from(["%r", "%.17E"])
)
def test_written_numbers_come_back_exactly(tmp_path_factory, values, form):
    path = tmp_path_factory.mktemp("csv") / "t.csv"
    path.write_text(
        "a,b,c\n" + "\n".join(",".join(form % x for x in row) for row in values.tolist())
    )
    np.testing.assert_array_equal(read(path, ALL).values, values)


@pytest.mark.parametrize(
    "text",
    [
        "a,b\r\n1.5,2\r\n-3,0.4\r\n",
        "\ufeffa,b\n1.5,2\n-3,0.4",
        " a , b\n 1.5 ,+2.\n\n-3,.4\n",
        '"a","b"\n"1.5","2"\n"-3","4e-1"\n',
    ],
)
def test_ordinary_spellings_give_the_clean_result(table, text):
    dataset = table(text)
    assert (dataset.features, dataset.values.tolist()) == (("a", "b"), [[1.5, 2], [-3, 0.4]])


@pytest.mark.parametrize("mark", ["NA", "NaN", "n/a", "null", ".", ""])
def test_incomplete_rows_are_counted_and_their_cause_named(table, mark):
    dataset = table(f"a,rain\n7,2\n3,{mark}\n5,6\n")
    assert (dataset.values.tolist(), dataset.dropped_rows) == ([[7, 2], [5, 6]], 1)
    assert '"rain" is missing in 1' in dataset.warnings[0]


def test_columns_that_are_no_measurement_are_listed(table):
    lines = [f"{i},oak,2020-01-0{i},{9 * i},{i},,{i * i},{-i}" for i in (1, 2, 3)]
    text = "\n".join([",species,day,plot_id,n,notes,humid,[b]x", *lines])
    dataset = table(text)
    assert dataset.features == ("humid", "[b]x")
    assert dataset.dropped_columns == {
        "Unnamed: 0": "identifier",
        "species": "text",
        "day": "text",
        "plot_id": "identifier",
        "n": "row number",
        "notes": "empty",
    }
    assert table(text, Selection(columns=("n", "plot_id"))).features == ("plot_id", "n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,rain\n5,2\n3,12..5\n4,1\n", r'sites.csv, column "rain", row 3: "12..5".*--exclude'),
        ('a,rain\n5,"1,200"\n3,"2,5"\n4,"3 100"\n', r'column "rain", row 2: "1,200"'),
        ("a,rain\n5,inf\n3,1\n", '"rain" holds inf'),
        ("a,rain\n5,-3.4e38\n3,1\n", '"rain" holds -3.4e'),
        ("a;b\n1.5;2\n", "not separated by commas"),
        ("a;b\n1,5;2,5\n", "comma-separated"),
        ("a,b\n1,2\n3\n", "Expected 2 columns, got 1"),
        ("a,a\n1,2\n", '"a" names more than one'),
        ("a,b\n", "no rows"),
        ("", "is empty"),
        ("a,b\nx,y\n", "no column of measurements"),
        ("a,b\n1,\n,2\n", "all 2 rows have a missing value"),
        ("a,b\n1,2\n".encode("utf-16"), "UTF-8"),
        ("a,°C\n1,2\n".encode("cp1252"), "UTF-8"),
        (b"\x89PNG\r\n\x1a\n\0\0", "UTF-8"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(table, text, message):
    with pytest.raises(InputError, match=message):
        table(text)


def test_doubtful_readings_are_warned_of(table):
    assert "taken as the column names" in table("850,852\n3,4\n").warnings[0]
    assert '"b" holds -9999 in 1 row' in table("a,b\n5,-9999\n3,4\n8,6\n").warnings[0]
    assert not table("a,b\n5,-999\n3,-900\n8,6000\n").warnings


def test_columns_are_selected_by_name(table):
    text = "a,rain,c\n5,oops,3\n7,1,9\n"
    assert table(text, Selection(exclude=("rain",))).dropped_columns == {"rain": "--exclude"}
    assert table(text, Selection(columns=("c",))).values.tolist() == [[3], [9]]
    with pytest.raises(InputError, match=r'no column "rian".*such as rain'):
        table(text, Selection(exclude=("rian",)))
    with pytest.raises(InputError, match="no column is left"):
        table(text, Selection(("a",), ("a",)))


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "u1", "i8"])
def test_any_real_array_reads_alike(tmp_path, dtype):
    values = np.asfortranarray([[1, 2, 3], [4, 5, 6]], dtype=dtype)
    np.save(tmp_path / "x.npy", values)
    for source in (tmp_path / "x.npy", str(tmp_path / "x.npy"), values, values.tolist()):
        dataset = read(source, Selection(exclude=("x2",)))
        assert (dataset.features, dataset.values.tolist()) == (("x1", "x3"), [[1, 3], [4, 6]])


def test_masks_and_frame_names_are_honoured():
    assert read(np.ma.masked_equal([[1, 2], [0, 4]], 0), ALL).dropped_rows == 1
    assert read(pd.DataFrame({"rain": [1.0], "sun": [2]}), ALL).features == ("rain", "sun")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.zeros(5), r"shape \(5,\)"),
        (np.zeros((2, 3, 4)), "reshape"),
        (np.zeros((0, 3)), "shape"),
        (np.zeros((2, 2), complex), "not real numbers"),
        (np.array([["a"]]), "not real numbers"),
        (np.array([[{}]]), "plain numbers"),  # it would have to be unpickled
    ],
)
def test_an_unusable_array_says_why(tmp_path, array, message):
    np.save(tmp_path / "x.npy", array)
    with pytest.raises(InputError, match=message):
        read(tmp_path / "x.npy", ALL)


@pytest.mark.parametrize("length", [3, 40, 200])
def test_a_cut_npy_is_refused(tmp_path, length):
    np.save(path := tmp_path / "x.npy", np.ones((30, 3)))
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(InputError, match="not a whole"):
        read(path, ALL)


def test_paths_that_lead_to_no_data_say_why(table, tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv cannot be read"):
        read(tmp_path / "absent.csv", ALL)
    with pytest.raises(InputError, match="not of a kind"):
        table("text", name="notes.docx")
    with pytest.raises(InputError, match="only rasters can be combined"):
        read([tmp_path / "notes.docx"] * 2, ALL)
    with pytest.raises(InputError, match=r"holds no \.tif"):
        read(tmp_path, ALL)
