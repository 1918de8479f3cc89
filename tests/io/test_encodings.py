"""Bytes to text: a name is read as it was written, or else a message says what was assumed."""

import codecs
import gzip
import tracemalloc

import numpy as np
import pytest
import xarray as xr
from helpers import Recorder, refused, small_fit
from hypothesis import given, settings
from hypothesis import strategies as st

import dimscan
from dimscan.io.open import opened
from dimscan.read_options import ReadOptions

UNICODE = {
    "utf-8": b"",
    "utf-8-sig": b"",
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
}
GUESSED = "It is not UTF-8, and was read as Windows-1252. --encoding names another."


def saved(path, text, encoding):
    content = UNICODE.get(encoding, b"") + text.encode(encoding)
    path.write_bytes(gzip.compress(content, 1) if path.suffix == ".gz" else content)
    return path


def names_and_warnings(path, **options):
    with opened(path, ReadOptions.of(options)) as source:
        return list(source.names), source.warnings


def last_label(path):
    with opened(path, ReadOptions()) as source:
        *_, block = source.blocks([0], [1])
        return block.carried[0][-1].as_py(), source.warnings


@pytest.mark.parametrize("encoding", [*UNICODE, "cp1252"])
@pytest.mark.parametrize("name", ["é", "µ", "°", "°C", "µg/m³", "±‰", "€", "“Ø”", "½×÷"])
@pytest.mark.parametrize("file", ["a.csv", "a.csv.gz"])
def test_a_short_table_keeps_its_one_unusual_name(tmp_path, file, name, encoding):
    path = saved(tmp_path / file, f"{name},b\n1.5,2\n", encoding)
    assert names_and_warnings(path) == ([name, "b"], [GUESSED] * (encoding == "cp1252"))


@settings(max_examples=200)
@given(
    st.text(st.characters(min_codepoint=0xA1, categories=("L", "P", "S")), min_size=1),
    st.sampled_from(list(UNICODE)),
)
def test_any_name_in_unicode_is_read_as_written(tmp_path_factory, name, encoding):
    path = saved(tmp_path_factory.getbasetemp() / "any.csv", f"{name},b\n1.5,2\n3,4\n", encoding)
    assert names_and_warnings(path) == ([name, "b"], [])


def test_a_line_that_speaks_of_an_encoding_does_not_set_it(tmp_path):
    path = saved(tmp_path / "a.csv", "# charset=cp1252\né,b\n1.5,2\n", "utf-8")
    assert names_and_warnings(path)[0] == ["é", "b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("file", ["a.csv", "a.csv.gz"])
def test_a_first_accent_many_megabytes_in_still_decides(tmp_path, file, encoding):
    text = "a,site\n" + f"1.5,{'x' * 1000}\n" * 12_000 + "2.5,Säntis\n"
    found = last_label(saved(tmp_path / file, text, encoding))
    assert found == ("Säntis", [GUESSED] * (encoding == "cp1252"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-32-be"])
@pytest.mark.parametrize("shift", range(4))
def test_a_large_table_of_wide_characters_is_not_cut_within_one(tmp_path, encoding, shift):
    label = "🌧" * 50
    text = f"a{'a' * shift},site\n" + f"1.5,{label}\n" * 50_000
    assert last_label(saved(tmp_path / "a.csv", text, encoding)) == (label, [])


@pytest.mark.parametrize("label", ["x", "é"])
def test_a_large_table_is_not_loaded_to_find_its_encoding(tmp_path, label):
    with (path := tmp_path / "a.csv").open("wb") as file:
        file.writelines([b"a,site\n", *[f"1.5,{label}{'x' * 95}\n".encode() * 1000] * 1000])
    tracemalloc.start()
    names, _ = names_and_warnings(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert names == ["a", "site"]
    assert peak < path.stat().st_size / 2


@pytest.mark.parametrize(("name", "encoding"), [("wilgotność", "cp1250"), ("влага", "cp1251")])
def test_another_code_page_is_warned_of_until_it_is_named(tmp_path, name, encoding):
    path = saved(tmp_path / "a.csv", f"{name},b\n1.5,2\n", encoding)
    assert names_and_warnings(path)[1] == [GUESSED]
    assert names_and_warnings(path, encoding=encoding) == ([name, "b"], [])


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + "a,é\n1.5,2\n".encode("cp1252"),
        "a,b\n1.5,2\n".encode("utf-16")[:-1],
        "a,気温、℃\n1.5,2\n".encode("shift_jis"),
    ],
)
def test_bytes_that_belie_their_mark_or_fit_no_encoding_are_refused(tmp_path, content):
    (path := tmp_path / "a.csv").write_bytes(content)
    with refused(r"a\.csv is not text in.*--encoding"):
        dimscan.inspect(path)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_classes_that_are_bytes_are_decoded(rng, encoding):
    target = np.char.encode(["forêt", "pré"] * 20, encoding)
    found = dimscan.inspect(rng.normal(size=(40, 3)), target=target)
    assert list(found["task"]["classes"]) == ["forêt", "pré"]
    assert ("Windows-1252" in " ".join(found["warnings"])) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_coordinates_that_are_bytes_are_decoded(rng, tmp_path, encoding):
    sites, winds = [f"Säntis {number}" for number in range(30)], ["föhn", "bise"]
    coordinates = {"site": np.char.encode(sites, encoding), "wind": np.char.encode(winds, encoding)}
    xr.DataArray(rng.normal(size=(30, 2)), coordinates, name="v").to_netcdf(tmp_path / "a.nc")
    run, heard = small_fit(tmp_path / "a.nc", tmp_path / "run", sample_dims="site"), Recorder()
    assert run.summary["features"] == ["v[wind=föhn]", "v[wind=bise]"]
    codes = run.encode(tmp_path / "a.nc", tmp_path / "z.nc", rank=1, progress=heard)
    assert codes.site.tolist() == xr.load_dataset(tmp_path / "z.nc").site.values.tolist() == sites
    assert ("Windows-1252" in " ".join(heard.warnings)) == (encoding == "cp1252")
