"""What tables and arrays declare, and what their refusals blame."""

import subprocess
import zipfile
from datetime import datetime
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xarray as xr
from helpers import COMMAND, Recorder, as_read, instant, refusal, refused, shown, write_raster
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import dimscan
from dimscan.explain.explanation import as_csv
from dimscan.names import made_unique

QUIET = {"progress": Recorder()}


@pytest.fixture(scope="module")
def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=list("abc"))


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    return instant(frame, tmp_path_factory.mktemp("declared") / "run", encoder="pca")


@pytest.mark.parametrize(("kind", "mark"), [("f4", 1e20), ("f4", 99999999), ("f2", -9999)])
def test_nodata_is_compared_in_the_stored_type(frame, tmp_path, kind, mark):
    values = frame.to_numpy(kind)
    values[:4, 1] = mark
    inputs = [values, xr.DataArray(values), pa.table(dict(zip("abc", values.T, strict=True)))]
    if kind == "f4":
        inputs += [
            sparse.csr_array(values),
            write_raster(tmp_path / "a.tif", values.T.reshape(3, 6, 10)),
        ]
    assert [as_read(each, nodata=mark).dropped_rows for each in inputs] == [4] * len(inputs)
    assert as_read(values.reshape(6, 10, 3), nodata=mark, sample_dims=[0, 1]).dropped_rows == 4


def test_a_category_of_whole_numbers_is_no_measurement(frame, tmp_path):
    frame.assign(soil=pd.Categorical([10, 20, 70] * 20)).to_parquet(path := tmp_path / "a.parquet")
    assert as_read(path).dropped_columns == {"soil": "category"}
    found = dimscan.inspect(path, categories="auto")["transforms"]["categories"]
    assert found["soil"]["levels"] == [10, 20, 70]


@pytest.mark.parametrize("index", [pd.RangeIndex(60, name="plot"), pd.RangeIndex(500, 620, 2)])
def test_an_index_that_is_stored_as_a_range_is_kept(frame, run, tmp_path, index):
    frame.set_axis(index).to_parquet(tmp_path / "a.parquet")
    run.encode_to(tmp_path / "a.parquet", tmp_path / "codes.parquet", rank=1, **QUIET)
    pd.testing.assert_index_equal(pd.read_parquet(tmp_path / "codes.parquet").index, index)


def test_an_arrow_table_has_the_names_of_its_columns(frame, run):
    table = pa.Table.from_pandas(frame.assign(site="x").iloc[:, ::-1])
    for each in (table, table.to_batches()[0]):
        assert as_read(each).features == ("c", "b", "a")
        found, expected = (run.encode(data, rank=2, **QUIET)["pc2"] for data in (each, frame))
        np.testing.assert_allclose(found, expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_genes_of_one_name_are_kept_apart(frame, tmp_path):
    cells = anndata.AnnData(frame.to_numpy(), var=pd.DataFrame(index=["TBCE", "TBCE", "TBCE-1"]))
    cells.write_h5ad(tmp_path / "a.h5ad")
    found = as_read(tmp_path / "a.h5ad")
    assert found.features == ("TBCE", "TBCE-2", "TBCE-1")
    assert any("TBCE-2" in each for each in found.warnings)


@given(st.lists(st.sampled_from(["a", "a-1", "a-2", "a-1-1", "b", ""])))
def test_the_first_of_each_name_keeps_it(names):
    unique = made_unique(names)
    assert len(set(unique)) == len(names)
    assert all(unique[names.index(name)] == name for name in names)


def test_a_merged_cell_holds_for_all_its_rows(frame, tmp_path):
    sites = pd.MultiIndex.from_product([[f"s{at}" for at in range(12)], list("vwxyz")])
    frame.set_axis(sites.set_names(["site", "core"])).to_excel(tmp_path / "a.xlsx")
    found = as_read(tmp_path / "a.xlsx", group="site")
    np.testing.assert_array_equal(found.groups, np.arange(60) // 5)


def test_a_strict_workbook_is_refused_by_name(frame, tmp_path, capsys):
    frame.to_excel(tmp_path / "a.xlsx")
    usual = b"schemas.openxmlformats.org/spreadsheetml/2006/main"
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx") as old,
        zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new,
    ):
        for name in old.namelist():
            new.writestr(
                name, old.read(name).replace(usual, b"purl.oclc.org/ooxml/spreadsheetml/main")
            )
    assert "Strict Open XML" in refusal(capsys, "inspect", tmp_path / "b.xlsx")


def test_dates_before_1900_are_text_in_a_workbook(frame, run, tmp_path):
    dates = pd.to_datetime(["1850-03-01 00:00", "1899-12-31 06:30", "1950-01-01 00:00"] * 20)
    run.encode_to(frame.assign(t=dates, d=dates.date), tmp_path / "a.xlsx", rank=1, **QUIET)
    rows = list(openpyxl.load_workbook(tmp_path / "a.xlsx").active.values)[1:4]
    assert [row[:2] for row in rows] == [
        ("1850-03-01", "1850-03-01"),
        ("1899-12-31T06:30:00", "1899-12-31"),
        (datetime(1950, 1, 1), datetime(1950, 1, 1)),
    ]


def test_signed_formulas_are_guarded_and_signed_numbers_are_not(frame, run, tmp_path):
    formulas = ["-A1*2", "+B2", "=1+1", "-2+3", " -x", "+SUM(A:A)"]
    plain = ["-5", "+3.2e-4", "-1,5", "-", "+/-", "-12%"]
    run.encode_to(frame.assign(n=(formulas + plain) * 5), tmp_path / "a.csv", rank=1, **QUIET)
    written = pd.read_csv(tmp_path / "a.csv", dtype=str)["n"]
    assert list(written[:12]) == [*(f"'{each}" for each in formulas), *plain]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_nothing_is_left_out_only_if_so(frame, tmp_path, capsys):
    frame.to_csv(tmp_path / "whole.csv", index=False)
    assert "Nothing is left out" in shown(capsys, "inspect", tmp_path / "whole.csv").out
    (tmp_path / "a.csv").write_text("A title\n" + frame.to_csv(index=False) + "Total,1,2\n")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        for name in ("one", "two"):
            frame.to_excel(book, sheet_name=name, index=False)
    anndata.AnnData(frame.values, layers={"spliced": frame.values}).write_h5ad(tmp_path / "a.h5ad")
    write_raster(tmp_path / "a.tif", frame.to_numpy().T.reshape(3, 6, 10))
    for expected, name, *options in (
        ("skipped", "a.csv"),
        ("other sheets, two", "a.xlsx", "--sheet", "one"),
        ("spliced", "a.h5ad"),
        ("30 cell(s)", "a.tif", "--bounds=0,-90,180,90"),
    ):
        assert (
            expected
            in shown(capsys, "inspect", tmp_path / name, *options).out.split("Left out:")[1]
        )


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("options", [[], ["--json"]])
def test_a_full_disk_under_the_results_is_one_line(frame, tmp_path, options):
    frame.to_csv(tmp_path / "a.csv", index=False)
    with Path("/dev/full").open("w") as full:
        command = [*COMMAND, "inspect", tmp_path / "a.csv", *options]
        ended = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (ended.returncode, ended.stderr) == (1, "Error: No space left on device.\n")


def test_complex_numbers_are_to_be_given_as_both_parts(frame):
    for values in (frame.to_numpy() * 1j, frame.to_numpy().reshape(6, 10, 3) * 1j):
        with refused("both parts as columns"):
            as_read(values)


def test_every_level_of_an_explanations_index_is_guarded():
    index = pd.MultiIndex.from_tuples([("=a", -1), ("b", -2)], names=["variable", "value"])
    table = pd.DataFrame({"-c1": ["@d", "-5"]}, index)
    assert as_csv(table) == b"variable,value,'-c1\n'=a,-1,'@d\nb,-2,-5\n"
