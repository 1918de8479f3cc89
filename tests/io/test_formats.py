"""The table of formats: one entry is all that a new format needs."""

import re
import sys
from pkgutil import resolve_name

import numpy as np
import pytest
import toy_format
from helpers import Recorder, as_read, cli, refused, small_fit

import dimscan
from dimscan.io.formats import FORMATS
from dimscan.io.open import suggested_suffix

NAMES = ["heat", "rain", "wind"]


@pytest.fixture
def values(rng):
    return rng.normal(size=(40, 3))


@pytest.fixture
def toy(values, tmp_path, monkeypatch):
    monkeypatch.setitem(FORMATS, "toy", toy_format.TOY)
    return toy_format.save(tmp_path / "sites.toy", NAMES, values)


def test_a_new_format_is_inspected_fitted_encoded_and_decoded(toy, values, tmp_path):
    found = dimscan.inspect(toy)
    assert (found["rows"], found["features"]) == (40, NAMES)
    run = small_fit(toy, tmp_path / "run")
    codes = run.encode(toy, tmp_path / "codes.toy", rank=3, progress=Recorder())
    assert list(codes) == ["z1", "z2", "z3"]
    assert run.decode_to(tmp_path / "codes.toy", tmp_path / "back.toy") == 40
    np.testing.assert_allclose(dimscan.inspect(tmp_path / "back.toy")["max"], values.max(0), 1e-5)
    np.testing.assert_allclose(run.decode(tmp_path / "codes.toy")[NAMES], values, atol=1e-5)
    with refused("was not made by the model"):
        small_fit(values[:30], tmp_path / "other").decode(tmp_path / "codes.toy")


def test_error_messages_name_a_new_format(toy, tmp_path):
    (tmp_path / "sites.docx").write_text("text")
    with refused(r"not of a kind.*a toy \(\.toy\)"):
        dimscan.inspect(tmp_path / "sites.docx")
    (tmp_path / "sites.csv").write_bytes(toy.read_bytes())
    with refused(r"is a toy file.*End its name in \.toy"):
        dimscan.inspect(tmp_path / "sites.csv")
    run = small_fit(toy, tmp_path / "run")
    for name, cause in (("z.docx", "not a file that dimscan writes"), ("z.tif", "not a raster")):
        with refused(rf"{cause}.*\.toy"):
            run.encode_to(toy, tmp_path / name, rank=1, progress=Recorder())


def test_help_names_a_new_format_as_input_and_as_output():
    shown = cli("encode", "--help", command=[sys.executable, toy_format.__file__]).stdout
    inputs, _, outputs = re.sub(r"\x1b\[[\d;]*m", "", shown).partition("--output")
    assert ".toy" in inputs
    assert ".toy" in outputs


@pytest.mark.parametrize("name", FORMATS)
def test_an_entry_names_code_that_exists_and_suffixes_of_its_own(name):
    form = FORMATS[name]
    for code in filter(None, (form.reader, form.writer, form.codes_reader, *form.objects)):
        assert callable(resolve_name(code))
    others = {suffix for each in FORMATS.values() if each != form for suffix in each.all_suffixes}
    assert not others & set(form.all_suffixes)


@pytest.mark.parametrize(
    ("given", "suffix"),
    [
        *((name, ".tif") for name in (".", "a.zip", "a.TIFF")),
        *((name, ".csv") for name in ("a.tsv", "a.csv.gz", "a.npy", "a.npz")),
        *((f"a{suffix}", suffix) for suffix in (".parquet", ".xlsx", ".nc", ".h5ad")),
    ],
)
def test_the_suggested_output_keeps_a_format_that_records_the_model(given, suffix, tmp_path):
    assert suggested_suffix(tmp_path / given) == suffix


@pytest.mark.parametrize(
    ("text", "options", "in_python", "in_a_shell"),
    [
        ("a;b\n1,234;2\n5;7\n", {}, 'Pass decimal="point" if', "Pass --decimal point if"),
        ("a,b c\n1,2\n5,x\n3,8\n4,1\n", {}, 'exclude="b c" in', '--exclude "b c" in'),
        ("a,b\n1,2\n5,7\n", {"sheet": 1}, "format takes header=, ", "format takes --header, "),
    ],
)
def test_advice_is_spelt_for_its_reader(tmp_path, text, options, in_python, in_a_shell):
    (tmp_path / "t.csv").write_text(text)
    with refused(in_a_shell) as caught:
        as_read(tmp_path / "t.csv", **options)
    assert in_python in str(caught.value)
