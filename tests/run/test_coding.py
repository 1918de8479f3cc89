"""encode and decode: the right model, the user's units and rows, and no silent mistake."""

import re
import shutil
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest
import rasterio
from helpers import Recorder, cli, refused, relative_error, small_fit, write_raster
from hypothesis import given
from hypothesis import strategies as st

import dimscan
from dimscan.names import Features, Numbered

FEATURES = ["rain", "Sun", "=1+1", "flat"]


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    """A table with an ID, text, a constant, a large offset and a gap, and its run."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        rng.normal(size=(80, 4)) * [1, 5, 1, 0] + [0, 0, 1e7, 0.1], columns=FEATURES
    )
    frame.insert(0, "plot_id", [f"{number:03d}" for number in range(80)])
    frame["note"] = np.resize(['a, "b"', "", "NA", "é\nf"], 80)
    frame.loc[5, "rain"] = np.nan
    path = tmp_path_factory.mktemp("sites") / "sites.csv"
    frame.to_csv(path, index=False)
    return frame, path, small_fit(path, path.with_name("run"), missing="drop")


def as_text(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


@pytest.mark.parametrize("kind", ["fit", pytest.param("scan", marks=pytest.mark.slow)])
def test_new_rows_get_the_promised_error_in_a_new_process(kind, request, tmp_path):
    if kind == "fit":
        run, rows = request.getfixturevalue("instant_run"), request.getfixturevalue("sheet")[1]
    else:
        run, rows = request.getfixturevalue("surface_run"), request.getfixturevalue("surface")
    moved = shutil.copytree(run.path, tmp_path / "moved")
    np.save(tmp_path / "rows.npy", rows)
    encoded = cli("encode", moved, "rows.npy", "--tolerance", "1%", "-o", "z.npy", cwd=tmp_path)
    decoded = cli("decode", moved, "z.npy", "-o", "back.npy", cwd=tmp_path)
    assert (encoded.returncode, decoded.returncode) == (0, 0)
    assert "Warning" not in encoded.stderr + decoded.stderr
    rank = run.effective_dimension("1%")
    assert run.summary["chosen"]["best"][rank] != "pca"
    assert np.load(tmp_path / "z.npy").shape == (len(rows), rank)
    error = relative_error(run, rows, np.load(tmp_path / "back.npy"))
    assert error == pytest.approx(run.summary["curves"]["best"][rank], rel=0.3)


def test_encoding_needs_no_jax(instant_run):
    script = (
        "import sys, dimscan; run = dimscan.load(sys.argv[1]); "
        "run.encode(run.decode([[0.0, 0.0]]), rank=2); sys.exit('jax' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script, instant_run.path]).returncode == 0


def test_a_worker_spends_no_memory_on_table_libraries():
    script = (
        "import sys, dimscan.workers.local, "
        "dimscan.methods.network.trainers, dimscan.scanning.trainer; "
        "sys.exit(bool({'pandas', 'pyarrow', 'xarray'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_row_gets_the_same_codes_alone_as_in_any_batch(sheet, instant_run):
    together = instant_run.encode(sheet[1], rank=2).to_numpy()
    for rows in (slice(7, 8), slice(0, 1025), slice(None, None, -1)):
        np.testing.assert_allclose(
            instant_run.encode(sheet[1][rows], rank=2), together[rows], atol=1e-4
        )


def test_nested_variables_stay_when_more_are_added(sheet, sheet_run):
    three, four = (
        sheet_run.encode(sheet[1], rank=k, nested=True, progress=Recorder()) for k in (3, 4)
    )
    assert list(four) == ["n1", "n2", "n3", "n4"]
    pd.testing.assert_frame_equal(four[list(three)], three)
    pd.testing.assert_frame_equal(sheet_run.decode(four[list(three)]), sheet_run.decode(three))


@pytest.mark.parametrize("kind", ["fit", "nested", "scan"])
@pytest.mark.slow
def test_each_variable_rises_with_the_feature_that_it_follows_most(kind, request):
    name = "surface" if kind == "scan" else "sheet"
    run, values = request.getfixturevalue(f"{name}_run"), request.getfixturevalue(name)
    values = values if kind == "scan" else values[0]
    codes = run.encode(values, rank=2, nested=kind == "nested", progress=Recorder()).to_numpy()
    correlations = np.corrcoef(codes.T, values.T)[:2, 2:]
    # Two features can be within sampling error of each other.
    assert np.all(correlations.max(axis=1) > -correlations.min(axis=1) - 0.02)


def test_a_rows_error_shows_what_the_model_does_not_describe(sheet, instant_run, rng):
    rows = np.vstack([sheet[1], rng.permuted(sheet[1], axis=0)[:20]])
    errors = instant_run.encode(rows, rank=2, errors=True, progress=Recorder())[
        "reconstruction_error"
    ]
    assert errors[:-20].mean() == pytest.approx(instant_run.summary["curves"]["best"][2], rel=0.3)
    assert errors[-20:].min() > errors[:-20].max()


def test_a_table_keeps_its_rows_text_and_units(sites, tmp_path):
    frame, path, run = sites
    heard = Recorder()
    run.encode(path, tmp_path / "z.csv", rank=3, errors=True, progress=heard)
    assert heard.warnings == [
        "1 row(s) have a missing value, so their codes are missing. "
        "To use what they have, pass --missing keep."
    ]
    codes = as_text(tmp_path / "z.csv")
    assert list(codes) == ["plot_id", "note", "z1", "z2", "z3", "reconstruction_error"]
    assert codes.index[codes.z1 == ""].tolist() == [5]

    run.decode(tmp_path / "z.csv", tmp_path / "back.csv", progress=heard)
    for name in ("plot_id", "note"):
        assert as_text(tmp_path / "back.csv")[name].tolist() == frame[name].tolist()
    back = pd.read_csv(tmp_path / "back.csv").rename(columns={"'=1+1": "=1+1"})[FEATURES]
    np.testing.assert_allclose(back.drop(5), frame[FEATURES].drop(5), rtol=0, atol=1e-7)
    assert back.loc[5].isna().all()
    assert set(back.flat.drop(5)) == {0.1}


def test_text_never_becomes_a_formula(sites, tmp_path):
    frame, _, run = sites
    notes = ["=A1", "@SUM(1)", "-2+3", "+cmd|x", "-5", "+/-", "a\x1bb", "#N/A"]
    codes = run.encode(frame.dropna()[FEATURES][:8].assign(note=notes), rank=3)
    with pytest.warns(UserWarning, match="^5 name.*would run as a formula"):
        run.decode(codes, tmp_path / "back.csv")
    assert as_text(tmp_path / "back.csv").note.tolist() == [f"'{n}" for n in notes[:4]] + notes[4:]
    np.testing.assert_allclose(run.encode(tmp_path / "back.csv", rank=3).z1, codes.z1, atol=1e-6)

    run.decode(codes, tmp_path / "back.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "back.xlsx").active
    assert {cell.data_type for cell in (*sheet["A"], *sheet[1])} == {"s"}
    assert [cell.value for cell in sheet[1]] == ["note", *FEATURES]


@pytest.mark.parametrize("suffix", [".csv", ".tsv.gz", ".xlsx", ".parquet", ".npy"])
@pytest.mark.parametrize("note", [{}, {"note": ""}])
def test_rows_with_nothing_in_them_keep_their_places(sites, tmp_path, suffix, note):
    frame, _, run = sites
    frame = frame[FEATURES].assign(**note)
    frame.loc[[0, 5, 79], FEATURES] = np.nan
    run.encode_to(frame, tmp_path / f"z{suffix}", rank=2, progress=Recorder())
    assert run.decode(tmp_path / f"z{suffix}").rain.isna().tolist() == frame.rain.isna().tolist()


def test_a_lone_column_of_codes_keeps_its_missing_rows(sites, tmp_path):
    frame, _, run = sites
    run.encode(frame[FEATURES], tmp_path / "z.csv", rank=1, progress=Recorder())
    assert len(pd.read_csv(tmp_path / "z.csv")) == 80
    assert run.decode(tmp_path / "z.csv").rain.isna().tolist() == frame.rain.isna().tolist()


def test_a_frame_is_matched_by_name_and_keeps_its_index(sites):
    frame, _, run = sites
    frame = frame.dropna().set_index("plot_id")
    codes = run.encode(frame.iloc[:, ::-1].rename(columns=str.upper), rank=2)
    assert codes.index.equals(frame.index)
    np.testing.assert_array_equal(
        codes[["z1", "z2"]], run.encode(frame[FEATURES].to_numpy(), rank=2)
    )


def test_a_carried_column_never_passes_for_a_code(sites):
    frame, _, run = sites
    with pytest.warns(UserWarning, match="_input was added to: z3, n1"):
        codes = run.encode(frame.dropna()[FEATURES].assign(z3=1.0, n1=2.0), rank=2)
    assert list(run.decode(codes)) == ["z3_input", "n1_input", *FEATURES]


def test_other_units_are_named(sites):
    frame, _, run = sites
    frame = frame.dropna()
    # With fewer variables, its error would spread to the features that share them.
    run.encode(frame.assign(Sun=10 * frame.Sun), rank=3, force=True, progress=(heard := Recorder()))
    assert [warning.split('"')[1::2] for warning in heard.warnings] == [["Sun"], ["Sun"]]
    assert heard.warnings[0].startswith("Far outside the training range")
    with refused('"Sun" has a value that is infinite'):
        run.encode(frame.assign(Sun=np.inf), rank=2)


@given(st.permutations(["a", "B", "c", "extra"]), st.sampled_from([str, str.upper, str.lower]))
def test_features_are_found_in_any_order_and_case(names, case):
    chosen = Features(("a", "B", "c")).among([case(name) for name in names], "table")
    assert [names[index] for index in chosen] == ["a", "B", "c"]


@pytest.mark.parametrize(
    ("found", "cause"),
    [
        (["T", "rain"], "lacks features of the model: t\\."),
        (["T", "t", "RAIN", "Rain"], 'which column is "rain"'),
        (["T", "t", "rain", "rain"], 'which column is "rain"'),
        (Numbered.of(4), "has 4 column.*in order: T, t, rain"),
    ],
)
def test_a_doubtful_match_is_refused(found, cause):
    with refused(cause):
        Features(("T", "t", "rain"), left_out=1).among(found, "table")


def test_an_array_may_still_hold_the_columns_that_were_excluded():
    features = Features(("x1", "x3"), left_out=1)
    assert (features.among(Numbered.of(3), ""), features.among(Numbered.of(2), "")) == (
        [0, 2],
        [0, 1],
    )


@pytest.mark.parametrize("rank", [1, 3])
def test_rasters_come_back_on_their_grid(rng, tmp_path, rank):
    bands = rng.normal(size=(3, 8, 12)) + np.reshape([0, 0, 1e7], (3, 1, 1))
    bands[:, 0, :4] = np.nan
    stack = write_raster(tmp_path / "stack.tif", bands, bounds=(0, 40, 60, 80))
    run = small_fit(stack, tmp_path / "run")
    codes = run.encode(stack, tmp_path / "n.tif", rank=rank, nested=True)
    assert codes[["x", "y"]].iloc[0].tolist() == [22.5, 77.5]
    run.decode(tmp_path / "n.tif", tmp_path / "back.tif")
    with rasterio.open(stack) as given, rasterio.open(tmp_path / "back.tif") as back:
        assert (back.crs, back.transform) == (given.crs, given.transform)
        assert back.descriptions == ("stack_1", "stack_2", "stack_3")
        np.testing.assert_array_equal(back.read(masked=True).mask, np.isnan(bands))
        assert np.allclose(back.read(), bands, 0, 1e-5, equal_nan=True) == (rank == 3)
    with refused("was not made by the model"):
        small_fit(stack, tmp_path / "other", seed=1).decode(tmp_path / "n.tif")
    with refused("would become a part"):
        run.encode(tmp_path, tmp_path / "more.tif", rank=1)


def test_the_first_columns_of_a_refined_model_do_not_reach_another_decoder(sheet, sheet_run):
    with refused("encode again with --rank"):
        sheet_run.decode(sheet_run.encode(sheet[1], rank=2)[["z1"]])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "either --tolerance or --rank"),
        ({"rank": 1, "tolerance": 0.1}, "either --tolerance or --rank"),
        ({"rank": 0}, "from 1 to 3"),
        ({"rank": 4}, "from 1 to 3"),
        ({"rank": 1, "output": "z.npy", "nested": True}, "no column names"),
        ({"rank": 1, "output": "z.npy", "errors": True}, "no column names"),
        ({"rank": 1, "output": "z.tif"}, "is not a raster"),
        ({"rank": 1, "output": "z.docx"}, "End it in .csv"),
        ({"rank": 1, "output": "link.csv"}, "never replaced"),
    ],
)
def test_a_bad_request_writes_nothing(sites, tmp_path, monkeypatch, options, cause):
    _, path, run = sites
    monkeypatch.chdir(tmp_path)
    (link := tmp_path / "link.csv").symlink_to(path)
    with refused(re.escape(cause)):
        run.encode(path, **options, progress=Recorder())
    assert list(tmp_path.iterdir()) == [link]
    assert link.is_symlink()


@pytest.mark.parametrize("names", ["z1 z3", "z2", "z1 n2", "z1 z1", "a b", "z1 z2 z3 z4"])
def test_codes_with_the_wrong_names_are_refused(sites, names):
    codes = pd.DataFrame([np.zeros(len(names.split()))], columns=names.split())
    with refused(r"with no gap|makes at most 3"):
        sites[2].decode(codes)


def test_a_scan_has_no_nested_variables(surface, serial_run):
    with refused("only a fit has nested"):
        serial_run.encode(surface, rank=2, nested=True)


@pytest.mark.parametrize("part", ["basis.safetensors", "fits"])
def test_a_run_that_lacks_a_file_says_which(sheet, instant_run, tmp_path, part):
    copy = shutil.copytree(instant_run.path, tmp_path / "run", ignore=lambda *_: [part])
    with refused(f"{part}.* is missing or damaged"):
        dimscan.load(copy).encode(sheet[1], rank=2)
