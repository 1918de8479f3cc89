"""--transpose gives the result of the table that has its samples as rows."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, as_read, instant, refusal, refused, shown

import dimscan

QUIET = {"progress": Recorder()}


@pytest.fixture
def taxa(rng):
    index = pd.Index([f"otu{at}" for at in range(8)], name="#OTU ID")
    return pd.DataFrame(rng.poisson(6, (8, 30)), index, [f"S{at}" for at in range(30)])


def saved(frame, path):
    if path.suffix == ".tsv":
        path.write_text("# Constructed from biom file\n" + frame.to_csv(sep="\t"))
    else:
        {".csv": frame.to_csv, ".xlsx": frame.to_excel, ".parquet": frame.to_parquet}[path.suffix](
            path
        )
    return path


@pytest.mark.parametrize("suffix", [".tsv", ".csv", ".xlsx", ".parquet", ""])
def test_every_kind_of_table_is_stopped_or_turned(taxa, tmp_path, suffix):
    table = taxa.assign(taxonomy="k__Bacteria")
    data = saved(table, tmp_path / f"a{suffix}") if suffix else table
    with refused("pass --transpose"):
        as_read(data)
    found = as_read(data, transpose=True)
    assert found.features == tuple(taxa.index)
    assert found.dropped_columns["taxonomy"] == "text"
    assert not any("--transpose" in each for each in found.warnings)
    np.testing.assert_array_equal(found.values, taxa.T)


def test_samples_get_no_hint(taxa):
    table = taxa.T.reset_index(drop=True).assign(taxon=["a", "b"] * 15).iloc[:, ::-1]
    for each in (taxa.T, table):
        assert not any("--transpose" in warning for warning in as_read(each).warnings)


@pytest.mark.parametrize("header", ["nm", "Wavelength (nm)", None])
def test_wavelengths_name_the_features(rng, tmp_path, header):
    spectra = pd.DataFrame(rng.normal(size=(12, 25)), np.arange(12) * 2.5 + 400.5).add_prefix(
        "s", 1
    )
    spectra.rename_axis(header).to_csv(tmp_path / "a.csv", header=bool(header))
    found = as_read(tmp_path / "a.csv", transpose=True)
    assert found.features[:2] == ("400.5", "403.0")
    np.testing.assert_allclose(found.values, spectra.T)


def test_a_first_column_like_the_others_is_a_sample(taxa, tmp_path):
    taxa.to_csv(tmp_path / "a.csv", index=False)
    found = as_read(tmp_path / "a.csv", transpose=True)
    assert found.features[0] == "x1"
    assert "No column was found to name the features" in found.warnings[0]
    np.testing.assert_array_equal(found.values, taxa.T)


@pytest.mark.parametrize("place", [0, 30])
@pytest.mark.parametrize(
    "labels", [list("abcdefghijkl"), np.arange(12) + 400.5, [np.nan, *np.arange(11) + 400.5]]
)
def test_labels_at_either_end_are_no_sample(rng, tmp_path, labels, place):
    values = rng.normal(size=(12, 30))
    table = pd.DataFrame(values).add_prefix("s")
    table.insert(place, "band", labels)
    table.to_csv(tmp_path / "a.csv", index=False)
    found = as_read(tmp_path / "a.csv", transpose=True)
    assert found.features[-1] == str(labels[-1])
    np.testing.assert_allclose(found.values, values.T)


def test_wavelengths_are_found_below_a_row_of_words(rng, tmp_path):
    spectra = pd.DataFrame(rng.normal(size=(12, 30)), np.arange(12) + 400.5).add_prefix("s", 1)
    kinds = pd.DataFrame([["oak", "ash"] * 15], ["species"], spectra.columns)
    path = saved(pd.concat([kinds, spectra]).rename_axis("nm"), tmp_path / "a.csv")
    found = as_read(path, transpose=True)
    assert found.features[0] == "400.5"
    np.testing.assert_allclose(found.values, spectra.T)


def test_a_row_of_words_can_be_a_group_and_a_column_can_be_excluded(taxa, tmp_path):
    site = pd.DataFrame([[f"p{at // 3}" for at in range(30)]], ["site"], taxa.columns)
    path = saved(pd.concat([site, taxa]).assign(Length=900), tmp_path / "a.csv")
    found = as_read(path, transpose=True, group="site", exclude=["Length", "otu0"])
    np.testing.assert_array_equal(found.groups, np.arange(30) // 3)
    np.testing.assert_array_equal(found.values, taxa.T.iloc[:, 1:])


def test_a_wrong_cell_is_placed_and_repeated_names_are_kept_apart(taxa, tmp_path):
    table = taxa.rename({"otu1": "otu0"}).astype(object)
    found = as_read(saved(table, tmp_path / "a.csv"), transpose=True)
    assert found.features[:2] == ("otu0", "otu0-1")
    table.loc["otu5", "S3"] = "1..2"
    with refused(r'"otu5", sample "S3": "1..2" is not a number'):
        as_read(saved(table, tmp_path / "a.csv"), transpose=True)


def test_a_run_remembers_it(taxa, tmp_path, capsys):
    path, turned = saved(taxa, tmp_path / "a.tsv"), saved(taxa.T, tmp_path / "b.csv")
    run = instant(path, tmp_path / "run", transpose=True, encoder="pca")
    encode = ["encode", run.path, "--rank", 8, "-o", tmp_path / "codes.csv"]
    shown(capsys, *encode, saved(taxa[::-1], tmp_path / "other.csv"))
    rebuilt = run.decode(tmp_path / "codes.csv", **QUIET).set_index("sample")
    np.testing.assert_allclose(rebuilt.loc[taxa.columns, taxa.index], taxa.T, atol=1e-4)
    codes = pd.read_csv(tmp_path / "codes.csv").iloc[:, 1:]
    assert "pass --no-transpose" in refusal(capsys, *encode, turned)
    shown(capsys, *encode, turned, "--no-transpose")
    np.testing.assert_allclose(pd.read_csv(tmp_path / "codes.csv").iloc[:, 1:], codes)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ""])
def test_impute_keeps_the_features_as_rows(taxa, tmp_path, suffix):
    run = instant(taxa, tmp_path / "run", transpose=True, encoder="pca")
    gappy = taxa.astype(float).assign(taxonomy="k__Bacteria")
    gappy.iloc[2, 4] = np.nan
    if suffix:
        run.impute_to(saved(gappy, tmp_path / f"a{suffix}"), tmp_path / "b.csv", **QUIET)
        filled = pd.read_csv(tmp_path / "b.csv", index_col="#OTU ID")
    else:
        filled = run.impute(gappy, **QUIET)
    assert filled.iloc[2, 4] >= 0
    filled.iloc[2, 4] = np.nan
    pd.testing.assert_frame_equal(filled, gappy, check_dtype=False, check_index_type=False)


def test_an_array_is_turned_and_turned_back(rng, tmp_path):
    values = rng.normal(size=(5, 40))
    np.save(path := tmp_path / "a.npy", values)
    assert dimscan.inspect(path, transpose=True)["rows"] == 40
    run = instant(path, tmp_path / "run", transpose=True, encoder="pca")
    np.testing.assert_array_equal(run.impute(values, tmp_path / "b.npy", **QUIET), values)
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), values)
