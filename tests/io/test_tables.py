"""Text tables and workbooks, as people save them."""

import gzip
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import refused
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from dimscan.intake.read import read
from dimscan.numerics.arrays import block_rows
from dimscan.read_options import ReadOptions

ALL = ReadOptions(missing="drop")  # so that a hole shows as a row that is left out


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
    unguessed = ReadOptions(nodata=("none",))  # -9999 is among the floats
    np.testing.assert_array_equal(read(path, unguessed).values, values)


TITLES = ["", "Survey of 2020\n\n", "# made by hand\n# on 2020-01-02, 12:00\n", "Year{0}2020{0}\n"]
FOOTERS = ["", "\n\n", "{0}{0}\n", "Total{0}1{0}2\n", "\nSource: our own, of 2020\n"]


@settings(max_examples=150)
@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", ".")]),
    st.sampled_from(["", "other", "\u00a0", "'"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.tuples(st.sampled_from(TITLES), st.sampled_from(FOOTERS)),
    st.tuples(st.booleans(), st.booleans(), st.booleans(), st.booleans()),
)
def test_any_mix_of_dialects_gives_the_clean_numbers(
    tmp_path_factory, seed, marks, thousands, encoding, ending, around, extras
):
    (delimiter, decimal), (padded, units, gap, gzipped) = marks, extras
    thousands = {"other": {".": ",", ",": "."}[decimal]}.get(thousands, thousands)
    values = np.random.default_rng(seed).normal(0, [10, 1e4], (12, 2)).round(2)

    def line(*cells):
        quoted = [
            f'"{cell}"' if delimiter in cell else f" {cell} " * padded or cell for cell in cells
        ]
        return delimiter.join(quoted) + "\n"

    spelling = str.maketrans({",": thousands, ".": decimal})
    rows = [line("Säntis 2", *(f"{x:,.2f}".translate(spelling) for x in row)) for row in values]
    rows.insert(5, "\n" * gap)
    title, footer = (part.format(delimiter) for part in around)
    text = title + line("site", "heat °C", "rain") + line("", "°C", "mm") * units + "".join(rows)
    content = (text + footer).replace("\n", ending).encode(encoding)
    path = tmp_path_factory.mktemp("csv") / ("t.txt.gz" if gzipped else "t.csv")
    path.write_bytes(gzip.compress(content) if gzipped else content)

    dataset = read(path, ALL)
    assert (dataset.features, dataset.dropped_rows) == (("heat °C", "rain"), 0)
    np.testing.assert_array_equal(dataset.values, values)
    skipped = " ".join(dataset.warnings)
    assert ("above the table" in skipped, "as units" in skipped) == (bool(title), units)
    assert ("below the data" in skipped) == any(map(str.isalpha, footer))


@pytest.mark.parametrize(
    "text",
    [
        " a , b\n 1.5 ,+2.\n\n-3,.4\n",
        '"a", "b"\n"1.5", "2"\n"−3", "4e-1"',
        "a,b,\n1.5,2,\n-3,0.4,\n",
        "a,b\n1.5,2,\n-3,0.4,\n",
        ",a,b\n,1.5,2\n,-3,0.4\n",
        "sep=;\na;b\n1,5;2\n-3;0,4\n",
        "```csv\na,b\n1.5,2\n-3,0.4\n```\n",
        "   a     b\n 1.5     2\n  -3 \t 0.4\n",
        "# a b\n1.5 2\n-3 0.4\n",
        '"a" "b"\n"x y" 1.5 2\n"z" -3 0.4\n',
        "Values,Values\na,b\n1.5,2\n-3,0.4\n",
        "the site\ta\tb\nplot 1\t1.5\t2\nplot 2\t-3\t0.4\n",
        "note,a,b\nx;1,1.5,2\ny;2,-3,0.4\n",
    ],
)
def test_ordinary_spellings_give_the_clean_result(table, text):
    dataset = table(text)
    assert (dataset.features, dataset.values.tolist()) == (("a", "b"), [[1.5, 2], [-3, 0.4]])


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("a;b\n1.234;5\n980;6\n", 1.234, 1234),
        ("a\tb\n1.234\t5\n980\t6\n", 1.234, 1234),
        ('a,b\n"1,234",5\n980,6\n', 1234, 1.234),
    ],
)
def test_a_number_with_two_readings_is_left_to_the_user(table, text, point, comma):
    with refused(f"point if it is {point}, or --decimal comma .* {comma}"):
        table(text)
    for mark, value in (("point", point), ("comma", comma)):
        assert table(text, ReadOptions.of({"decimal": mark})).values[0, 0] == value


def test_a_first_row_of_numbers_is_judged_by_those_below_it(table, rng):
    values = rng.normal(size=(30, 4))
    body = pd.DataFrame(values).to_csv(index=False, header=False)
    np.testing.assert_array_equal(table(body).values, values)
    assert "--header 1" in table(body).warnings[0]
    for header in ("850,852.5,854,856", "0,1,2,3", "fat,850,852,854"):
        dataset = table(f"{header}\n{body}")
        assert (dataset.features, len(dataset.values)) == (tuple(header.split(",")), 30)
        assert "--header 0" in dataset.warnings[0]
    with refused(r"--header 1 if it is the names, or --header 0"):
        table(f"700,300,900,500\n{body}")
    assert [len(table(f"7,3,9,5\n{body}", ReadOptions(header=h)).values) for h in (0, 1)] == [
        31,
        30,
    ]


def test_what_shows_only_after_the_first_batch_still_counts(table):
    late = block_rows(1) + 100  # no batch has as many rows
    lines = [
        f"{i if i < late - 40 else 0};{i % 7};{'' if i < late else f'{i},5'}"
        for i in range(late + 10)
    ]
    dataset = table("\n".join(["a;b;late", *lines]), ReadOptions(missing="drop"))
    assert dataset.features == ("a", "b", "late")
    assert dataset.values[0].tolist() == [0, late % 7, late + 0.5]
    assert 'pass --exclude "late"' in dataset.warnings[0]
    with refused(f'column "b", row {late + 13:,}: "x"'):
        table("\n".join(["a;b;late", *lines, "", "1;x;2"]))


def test_a_row_of_totals_is_named_wherever_it_is(table):
    assert "sum of the others" in table("a,b\n1,5\n4,2\n3,9\n8,16\n").warnings[0]
    assert 'Row 3 begins "Total"' in table("s,a\nx,1\nTotal,1\ny,7\n").warnings[0]
    assert len(table("grade,a\naverage,5\ngood,2\naverage,4\n").values) == 3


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
        "day": "date",
        "plot_id": "identifier",
        "n": "row number",
        "notes": "empty",
    }
    assert table(text, ReadOptions(columns=("n", "plot_id"))).features == ("plot_id", "n")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,rain\n5,2\n3,12..5\n4,1\n", r'sites.csv, column "rain", row 3: "12..5".*--exclude'),
        ("a,rain\n5,oops\n3,2\n4,1\n", 'column "rain", row 2: "oops"'),
        ("a,rain\n5,<0.1\n3,<0.1\n4,1\n", 'column "rain", row 2: "<0.1"'),
        ('a,rain\n5.5,1.25\n3.5,"2,5"\n', 'column "rain", row 3: "2,5"'),
        ("a,rain\n5,inf\n3,1\n", 'row 2: "rain" holds inf.*--nodata inf'),
        ("a,b\n1,2\n3\n", r"row 3.* 1 cell.*has 2"),
        ("a,b\n1,2\n3,4,5\n6,7\n", r"row 3.* 3 cell.*has 2"),
        ("a,b\n1,5,2,5\n3,5,4,5\n", r"2 name.*4 cells"),
        ('a,note\n1,"open\n2,x\n3,y\n', "row 2: a quote opens and never closes"),
        ("a,a\n1,2\n", '"a" names more than one'),
        ("a,b\n", "no rows"),
        ("", "is empty"),
        ("a,b\nx,y\n", "no column of measurements"),
        ("a,b\n1,\n,2\n", "all 2 rows have a missing value"),
        ("a,b\n1,2\n".encode("utf-16-le"), "--encoding utf-16-le"),
        (b"a,\x81\xff\n1,2\n", "--encoding"),
        (" \n\n", "is empty"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(table, text, message):
    with refused(message):
        table(text)


def test_doubtful_readings_are_warned_of(table):
    for code in ("-999", "-9999", "-3.4e+38"):
        assert f"Took {code} (1 cell)" in table(f"a,b\n5,{code}\n3,0\n8,6000\n").warnings[0]
    with refused(r'"b" holds -3.4e\+38, which is no measurement'):
        table("a,b\n5,-3.4e38\n3,1\n", ReadOptions(nodata=("none",)))
    assert not table("a,b\n5,-999\n3,-900\n8,6000\n").warnings


def test_nodata_takes_numbers_and_words(table):
    dataset = table(
        "a,b\n5,-999.0\n3,n.d.\n8,6\n2,-inf\n",
        ReadOptions(nodata=("-999", "N.D.", "inf"), missing="drop"),
    )
    assert (dataset.values.tolist(), dataset.dropped_rows) == ([[8, 6]], 3)


def test_columns_are_selected_by_name(table):
    text = "a,rain,c\n5,oops,3\n7,1,9\n"
    assert table(text, ReadOptions(exclude=("rain",))).dropped_columns == {"rain": "--exclude"}
    assert table(text, ReadOptions(columns=("c",))).values.tolist() == [[3], [9]]
    assert table("x_1,y,x_[2]\n5,7,3\n", ReadOptions(columns=("x_*",))).features == ("x_1", "x_[2]")
    with refused(r'no column "rian".*such as rain'):
        table(text, ReadOptions(exclude=("rian",)))
    with refused("no column is left"):
        table(text, ReadOptions(columns=("a",), exclude=("a",)))


@pytest.fixture
def book(tmp_path):
    def read_sheets(read_options=ALL, **sheets):
        workbook = openpyxl.Workbook()
        for title, rows in sheets.items():
            sheet = workbook.create_sheet(title)
            for row in rows:
                sheet.append(row)
        workbook.save(tmp_path / "book.xlsx")
        return read(tmp_path / "book.xlsx", read_options)

    return read_sheets


def test_a_sheet_is_read_whatever_lies_round_its_table(book):
    day = datetime(2020, 1, 2)
    rows = [["day", "=1+1", "b"], [day, 1.234, "2,5"], [], [day, -3, 4], ["Total", 1, 2]]
    dataset = book(notes=[["Made in"], [2020]], data=[["Survey"], [], *([None, *r] for r in rows)])
    assert (dataset.features, dataset.values.tolist()) == (("=1+1", "b"), [[1.234, 2.5], [-3, 4]])
    assert dataset.dropped_columns == {"Unnamed: 0": "empty", "day": "date"}
    assert 'Read sheet "data"' in dataset.warnings[0]


def test_of_several_tables_the_user_chooses(book):
    sheets = {name: [[name], [1.5], [2.5]] for name in ("north", "south")}
    with refused("--sheet one of: north, south"):
        book(**sheets)
    assert book(ReadOptions(sheet="south"), **sheets).features == ("south",)
    assert book(ReadOptions(sheet="2"), **sheets).features == (
        "north",
    )  # a blank sheet comes first
    with refused('no sheet "east"'):
        book(ReadOptions(sheet="east"), **sheets)


@pytest.mark.parametrize("cell", ["#DIV/0!", "=A2*2", "12..5", datetime(2020, 5, 1), "1,5"])
def test_a_cell_of_a_sheet_that_is_no_number_is_named(book, cell):
    with refused('sheet "data", column "b", row 3'):
        book(data=[["a", "b"], [5, 1.234], [3, cell], [4, 2.5]])


def test_paths_that_lead_to_no_data_say_why(table, tmp_path):
    with refused(r"absent\.csv cannot be read"):
        read(tmp_path / "absent.csv", ALL)
    with refused("not of a kind"):
        table("text", name="notes.docx")
    with refused("only rasters can be combined"):
        read([tmp_path / "notes.docx"] * 2, ALL)
    with refused(r"holds no \.tif"):
        read(tmp_path, ALL)
