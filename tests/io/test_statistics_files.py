"""The files of R, SPSS, Stata and SAS give what the same table gives as a data frame."""

import bz2
import gzip
import lzma
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from helpers import Recorder, as_read, instant, refused, shown
from scipy.sparse import csc_array

from dimscan.io import limits

NA = -(2**31)
NULL = struct.pack(">i", 254)


def whole(*numbers):
    return struct.pack(f">{len(numbers)}i", *numbers)


def text(word):
    return whole(9, -1) if word is None else whole(9, len(word.encode())) + word.encode()


def pairs(**items):
    return b"".join(whole(0x402, 1) + text(name) + item for name, item in items.items()) + NULL


def vector(values, **attributes):
    """As R serialises one: R Internals, section 1.8. A list holds other objects."""
    if isinstance(values, list) and isinstance(values[0], bytes):
        kind, body = 19, b"".join(values)
    elif isinstance(values, list):
        kind, body = 16, b"".join(map(text, values))
    else:
        kind, form = {"f": (14, ">f8"), "i": (13, ">i4")}[values.dtype.kind]
        body = values.astype(form).tobytes("F")
    own = {name.rstrip("_"): item for name, item in attributes.items()}
    return whole(kind | 0x200 * bool(own), np.size(values)) + body + (pairs(**own) if own else b"")


def matrix(values, rows=None, columns=None):
    names = vector([vector(list(each)) if each else NULL for each in (rows, columns)])
    return vector(values, dim=vector(np.array(values.shape)), dimnames=names)


def frame(columns, rows):
    names, items = map(list, zip(*columns, strict=True))
    row_names = vector(np.array([NA, -rows]) if isinstance(rows, int) else rows)
    return vector(
        items, names=vector(names), class_=vector(["data.frame"]), **{"row.names": row_names}
    )


def saved(path, item, pack=gzip.compress):
    start = b"" if path.suffix == ".rds" else b"RDX3\n"
    path.write_bytes(pack(start + b"X\n" + whole(3, 0x40300, 0x30500, 5) + b"UTF-8" + item))
    return path


@pytest.fixture
def values(rng):
    return rng.normal(size=(40, 4))


def plain(values):
    return [(name, vector(cells)) for name, cells in zip("abcd", values.T, strict=True)]


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, bytes])
def test_an_r_data_frame_keeps_its_types_and_its_holes(values, rng, tmp_path, pack):
    counts, kinds = np.r_[NA, rng.integers(9, size=39)], np.r_[NA, np.arange(39) % 2 + 1]
    others = {
        "größe": vector(counts),
        "kind": vector(kinds, levels=vector(["NA", "EU"]), class_=vector(["factor"])),
        "when": vector(18262.0 + np.arange(40), class_=vector(["Date"])),
        "note": vector([None, *"xyz" * 13]),
        "shape": vector([vector(values[0])] * 40),
    }
    path = saved(tmp_path / "a.rds", frame([*plain(values), *others.items()], 40), pack)
    found = as_read(path, missing="keep")
    assert found.features == (*"abcd", "größe")
    np.testing.assert_array_equal(found.values, np.c_[values, np.r_[np.nan, counts[1:]]])
    reasons = {"kind": "category", "when": "date", "note": "text", "shape": "not numbers"}
    assert found.dropped_columns == reasons
    found = as_read(path, categories="kind", missing="keep")
    assert set(found.transforms.categories[0].levels.labels) == {"NA", "EU"}
    assert np.isnan(found.values[:, -1]).sum() == 1


def test_a_run_passes_on_the_row_names_and_dates_of_r(values, tmp_path):
    when = vector(18262.0 + np.arange(40), class_=vector(["Date"]))
    rows = [f"plot {n}" for n in range(40)]
    path = saved(tmp_path / "a.rds", frame([*plain(values), ("when", when)], rows))
    run = instant(path, tmp_path / "run", encoder="pca")
    run.encode_to(path, tmp_path / "codes.csv", rank=4, progress=Recorder())
    back = run.decode(tmp_path / "codes.csv", progress=Recorder())
    assert list(back.rownames) == rows
    assert back.when[1].startswith("2020-01-02")
    np.testing.assert_allclose(back[list("abcd")], values, atol=1e-4)


def test_a_matrix_among_the_columns_is_spread_out(values, tmp_path):
    spectra = matrix(values[:, 1:], None, ["900", "902", "904"])
    found = as_read(saved(tmp_path / "a.rds", frame([*plain(values)[:1], ("NIR", spectra)], 40)))
    assert found.features == ("a", "NIR.900", "NIR.902", "NIR.904")
    np.testing.assert_array_equal(found.values, values)


def test_a_repeated_name_loses_no_column_in_silence(values, tmp_path):
    with refused('"a" names more than one column'):
        as_read(saved(tmp_path / "a.rds", frame(plain(values) + plain(values)[:1], 40)))


def test_one_object_of_a_workspace_is_chosen(values, tmp_path):
    function = whole(0x403, 253) + NULL + NULL
    study = vector([matrix(values.T, "abcd")], names=vector(["counts"]))
    path = saved(tmp_path / "a.RData", pairs(f=function, sites=frame(plain(values), 40), s=study))
    with refused(r"--layer: sites \(40 × 4\), s.counts \(4 × 40\)"):
        as_read(path)
    for options in ({"layer": "sites"}, {"layer": "s.counts", "transpose": True}):
        found = as_read(path, **options)
        assert found.features == tuple("abcd")
        np.testing.assert_array_equal(found.values, values)
    with refused("holds no data frame"):
        as_read(saved(tmp_path / "b.rda", pairs(f=function)))


def test_a_sparse_matrix_of_cells_is_not_fitted_the_wrong_way(rng, tmp_path):
    counts = csc_array(rng.poisson(2, (6, 40)).astype(float))
    cells = ["".join(rng.choice(list("ACGT"), 16)) + "-1" for _ in range(40)]
    slots = {"i": counts.indices, "p": counts.indptr, "x": counts.data, "Dim": np.array([6, 40])}
    slots = {name: vector(each) for name, each in slots.items()} | {"class": vector(["dgCMatrix"])}
    names = vector([vector(list("abcdef")), vector(cells)])
    path = saved(tmp_path / "a.rds", whole(0x319) + pairs(**slots, Dimnames=names))
    with refused("barcodes.*pass --transpose"):
        as_read(path)
    found = as_read(path, transpose=True)
    assert found.features == tuple("abcdef")
    np.testing.assert_array_equal(found.values, counts.toarray().T)


def test_what_r_would_unpack_past_the_limit_is_refused(values, tmp_path, monkeypatch):
    info = b"".join(whole(2, 1) + text(each) for each in ("compact_intseq", "base"))
    sequence = whole(238) + info + NULL + vector(np.array([2e9, 1, 1])) + NULL
    with refused("the limit is 2 GiB"):
        as_read(saved(tmp_path / "a.rds", sequence))
    with refused("does not begin as saveRDS"):
        as_read(saved(tmp_path / "b.rds", matrix(values), lambda x: bz2.compress(gzip.compress(x))))
    monkeypatch.setattr(limits, "R_BYTES", 1000)
    with refused("the limit is"):
        as_read(saved(tmp_path / "c.rds", matrix(values)))


@pytest.fixture
def survey(values, rng):
    table = pd.DataFrame(values, columns=list("abcd"))
    return table.assign(sex=[1.0, 2.0] * 20, mood=rng.permutation(np.arange(40) % 7 + 1.0))


LABELS = {"sex": {1: "male", 2: "female"}, "mood": {1: "low", 7: "high"}}


def as_sav(table, path):
    pyreadstat.write_sav(
        table.fillna(99), path, variable_value_labels=LABELS, missing_ranges={"a": [99]},
        compress=path.suffix == ".zsav",
    )  # fmt: skip


def as_dta(table, path):
    table = table.astype({"a": object, "sex": np.int32, "mood": np.int32}).fillna("a")
    pyreadstat.write_dta(
        table, path, variable_value_labels=LABELS, missing_user_values={"a": ["a"]}
    )


def as_haven(table, path):
    def column(name, cells):
        own = LABELS.get(name, {99: "refused"})
        labels = vector(np.array(list(own), float), names=vector(list(own.values())))
        return name, vector(cells.to_numpy(), labels=labels, na_values=vector(np.array([99.0])))

    saved(path, frame([column(*each) for each in table.fillna(99).items()], 40))


@pytest.mark.parametrize(
    ("name", "write"),
    {"a.sav": as_sav, "a.zsav": as_sav, "a.dta": as_dta, "a.rds": as_haven}.items(),
)
def test_labelled_values_are_categories_and_declared_holes_are_holes(survey, tmp_path, name, write):
    survey.loc[3, "a"] = np.nan
    write(survey, path := tmp_path / name)
    found = as_read(path, missing="keep")
    assert found.dropped_columns == {"sex": "category"}
    np.testing.assert_array_equal(found.values, survey.drop(columns="sex"))
    (category,) = as_read(path, categories="auto").transforms.categories
    assert set(category.levels.labels) == {"male", "female"}

    run = instant(path, tmp_path / "run", columns=["b", "s*"], encoder="pca")
    back = run.decode(run.encode(path, rank=2, progress=Recorder()), progress=Recorder())
    np.testing.assert_allclose(back.sex, survey.sex, atol=1e-4)


@pytest.mark.parametrize("suffix", ["sav", "por", "dta", "xpt"])
def test_a_statistics_file_is_fitted_unless_it_is_too_large(
    values, tmp_path, capsys, monkeypatch, suffix
):
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(pd.DataFrame(values, columns=list("ABCD")), path := tmp_path / f"ä.{suffix}")
    np.testing.assert_allclose(as_read(path).values, values)
    assert "40 rows of 4 features" in shown(capsys, "inspect", path).out
    monkeypatch.setattr(limits, "TABLE_CELLS", 159)
    with refused("160 cells.*the limit is 159"):
        as_read(path)


@pytest.mark.parametrize("suffix", ["sav", "dta", "xpt"])
def test_one_that_lacks_its_last_bytes_is_refused(values, tmp_path, suffix):
    write = getattr(pyreadstat, "write_xport" if suffix == "xpt" else f"write_{suffix}")
    write(pd.DataFrame(values, columns=list("ABCD")), path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[:-32])
    with refused("cut short|expected number of rows"):
        as_read(path)


def test_a_sas_data_set_is_read(tmp_path):
    """No Python library writes one, so R's haven wrote these squares and roots of 1 to 30."""
    packed = Path(__file__).with_name("powers.sas7bdat.xz").read_bytes()
    (path := tmp_path / "a.sas7bdat").write_bytes(lzma.decompress(packed))
    expected = np.arange(1.0, 31)[:, None] ** [2, 0.5]
    expected[4, 1] = np.nan
    np.testing.assert_allclose(as_read(path, missing="keep").values, expected)
