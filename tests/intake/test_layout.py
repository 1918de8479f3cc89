"""Axes, annotations, tallies and totals are no data, and features are not taken for samples."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, as_read, instant, refused
from scipy.spatial.distance import cdist

QUIET = {"progress": Recorder()}
COUNTS = {"transpose": True, "counts": True}


def genes_of(rng, genes=120, samples=40):
    """Two hidden variables, in libraries of uneven depth."""
    logs = rng.normal(size=(genes, 2)) @ rng.normal(size=(2, samples)) / 3
    means = np.exp(logs + rng.normal(3.5, 1, (genes, 1)) + rng.normal(0, 0.4, samples))
    index = pd.Index([f"g{at}" for at in range(genes)], name="Geneid")
    return pd.DataFrame(rng.poisson(means), index, [f"lib{at}" for at in range(samples)])


@pytest.fixture
def genes(rng):
    return genes_of(rng)


@pytest.fixture
def spectra(rng):
    """With a row for each wavelength, whose steps shrink as a grating's do."""
    axis = np.round(900 + np.cumsum(np.linspace(4, 3, 80)), 2)
    peaks = np.exp(-(((axis[:, None] - [960, 1040, 1120]) / 30) ** 2))
    values = peaks @ rng.uniform(0.2, 1, (3, 30)) + rng.normal(0, 1e-3, (80, 30))
    return pd.DataFrame(values, axis).add_prefix("dye", axis=1)


def saved(table, tmp_path, **options):
    table.to_csv(path := tmp_path / "a.csv", **options)
    return path


def words(rng, count):
    return ["".join(rng.choice(list("abcdefghij"), 9)) for _ in range(count)]


@pytest.mark.parametrize("names", [("Start", "End", "Length"), ("von", "bis", "Größe")])
@pytest.mark.parametrize("place", [0, 40])
@pytest.mark.parametrize("in_series", [True, False])
def test_what_describes_the_genes_is_no_sample(genes, rng, tmp_path, names, place, in_series):
    table = genes.copy() if in_series else genes.set_axis(words(rng, 40), axis=1)
    start, length = rng.integers(10**6, 10**7, 120), rng.integers(1000, 9000, 120)
    for name, cells in zip(names, (start, start + length, length), strict=True):
        table.insert(place, name, cells)
    found = as_read(saved(table, tmp_path), **COUNTS)
    np.testing.assert_array_equal(found.values, genes.T)
    assert {found.dropped_columns[name] for name in names} == {"about the features"}
    assert len(as_read(tmp_path / "a.csv", outliers="keep", **COUNTS).values) == 43


@pytest.mark.parametrize("name", ["total", "Gesamt", "lib40"])
@pytest.mark.parametrize("summary", [np.sum, np.mean])
@pytest.mark.parametrize("place", [0, 40])
def test_a_total_is_neither_a_sample_nor_a_count(genes, tmp_path, name, summary, place):
    table = genes.copy()
    table.insert(place, name, summary(genes, axis=1).round(2))
    found = as_read(saved(table, tmp_path), **COUNTS)
    np.testing.assert_array_equal(found.values, genes.T)
    assert name in found.dropped_columns
    found = as_read(table.reset_index(drop=True), counts=True)
    np.testing.assert_array_equal(found.values, genes)


@pytest.mark.parametrize("names", [("__no_feature", "__ambiguous"), ("unplaced", "ties")])
@pytest.mark.parametrize("order", [1, -1])
def test_a_tally_is_no_gene(genes, rng, tmp_path, names, order):
    tallies = pd.DataFrame(rng.integers(9000, 90000, (2, 40)), names, genes.columns)
    path = saved(pd.concat([genes, tallies][::order]), tmp_path)
    found = as_read(path, **COUNTS)
    np.testing.assert_array_equal(found.values, genes.T)
    assert set(names) <= set(found.dropped_columns)
    assert names[0] in as_read(path, columns=["*", names[0]], **COUNTS).features


def test_the_count_is_that_of_the_clean_table_and_new_files_lose_the_same(genes, rng, tmp_path):
    table = genes.assign(Length=rng.integers(1000, 9000, 120))
    table.loc["__no_feature"] = rng.integers(9000, 90000, 41)
    run = instant(path := saved(table, tmp_path), tmp_path / "run", **COUNTS)
    assert run.summary["signal"]["count"] == 2
    assert list(run.encode(path, rank=2, **QUIET).index) == list(genes)


def test_a_doubtful_margin_stops_until_it_is_settled(genes, rng, tmp_path):
    path = saved(genes.assign(GC=rng.integers(30, 70, 120)), tmp_path)
    with refused('"GC" may be no sample.*--exclude "GC".*--outliers keep'):
        as_read(path, **COUNTS)
    assert len(as_read(path, outliers="keep", **COUNTS).values) == 41
    run = instant(path, tmp_path / "run", exclude="GC", encoder="pca", **COUNTS)
    assert len(run.encode(path, rank=2, exclude="GC", **QUIET)) == 40

    table = genes.set_axis(words(rng, 120)).T.assign(rest=rng.integers(10**5, 10**6, 40))
    with refused('"rest" holds most of the counts'):
        as_read(table, counts=True)


@pytest.mark.parametrize("seed", range(20))
def test_ordinary_counts_lose_nothing(seed):
    """With libraries that are deep, failed or sorted, and names in a series or not."""
    rng = np.random.default_rng(seed)
    table = genes_of(rng, rng.integers(30, 300), rng.integers(20, 60))
    table.iloc[:, 0] *= 30
    table.iloc[:, -1] = 1 + rng.binomial(table.iloc[:, -1], 0.05)
    if seed % 2:
        table = table.set_axis(words(rng, table.shape[1]), axis=1).set_axis(words(rng, len(table)))
    if seed % 3:
        table = table.sort_values(table.columns[0], ascending=False)
    np.testing.assert_array_equal(as_read(table, **COUNTS).values, table.T)


def test_what_mothur_puts_before_the_taxa_is_no_count(genes, tmp_path):
    table = genes.T.rename_axis("Group", axis=0).reset_index()
    table.insert(0, "label", 0.03)
    table.insert(2, "numOtus", 120)
    table.to_csv(path := tmp_path / "taxa.shared", sep="\t", index=False)
    np.testing.assert_array_equal(as_read(path, counts=True).values, genes.T)


@pytest.mark.parametrize("counter", [False, True])
@pytest.mark.parametrize("name", ["Wavelength (nm)", "Wellenlänge"])
def test_an_axis_names_the_features(spectra, tmp_path, name, counter):
    path = saved(spectra.rename_axis(name).reset_index(), tmp_path, index=counter)
    options = {}
    if name == "Wellenlänge":
        with refused("runs like the axis of a spectrum.*--transpose.*--no-transpose"):
            as_read(path)
        options = {"transpose": True}
    found = as_read(path, **options)
    assert found.features == tuple(map(str, spectra.index))
    np.testing.assert_allclose(found.values, spectra.T)
    assert len(as_read(path, transpose=False).values) == 80


def test_a_series_in_time_is_left_as_it_is(spectra):
    assert len(as_read(spectra.rename_axis("time (s)").reset_index()).values) == 80


def paired(spectra, tmp_path, shift=0.0, named=True):
    parts = [(spectra.index + shift * at, spectra[name]) for at, name in enumerate(spectra)]
    header = ",,".join(spectra) + ",\n" if named else ""
    header += ",".join(["Wavelength (nm),Abs"] * spectra.shape[1])
    np.savetxt(
        path := tmp_path / "a.csv", np.vstack(parts).T, "%.6f", ",", header=header, comments=""
    )
    return path


@pytest.mark.parametrize("named", [True, False])
def test_spectra_that_each_follow_their_axis_are_the_samples(spectra, tmp_path, named):
    path = paired(spectra, tmp_path, named=named)
    np.testing.assert_allclose(as_read(path).values, spectra.T, atol=1e-6)
    run = instant(path, tmp_path / "run", scale="center", encoder="pca")
    assert run.effective_dimension(0.01) == 3
    codes = run.encode(path, rank=3, **QUIET)
    assert list(codes.index) == (list(spectra) if named else ["Abs"] * 30)
    with refused("has an axis.*for each spectrum, and they differ"):
        as_read(paired(spectra, tmp_path, shift=2.0, named=named))


def test_repeated_axes_that_are_few_or_out_of_turn_stop(spectra, rng, tmp_path):
    with refused("an axis that is repeated for each spectrum.*--no-transpose"):
        as_read(paired(spectra.iloc[:, :4], tmp_path))
    table = pd.read_csv(paired(spectra, tmp_path), skiprows=1)
    with refused("an axis.*for each spectrum"):
        as_read(table[rng.permutation(table.columns)])
    np.testing.assert_allclose(as_read(saved(table, tmp_path)).values, spectra.T, atol=1e-6)
    table.iloc[40:, -2] += 50  # beyond the columns that are looked at first
    with refused("they differ"):
        as_read(table)


def test_curves_that_rise_are_no_axes():
    t = np.linspace(0, 1, 3000)
    curves = [t, np.sin(9 * t), t**2, np.cos(9 * t), np.sin(t), np.sin(20 * t)]
    assert as_read(pd.DataFrame(np.column_stack(curves))).values.shape == (3000, 6)


def test_a_list_of_features_stops_unless_its_columns_are_traits(genes, rng, tmp_path):
    with refused('"Geneid" seems to list features.*--no-transpose'):
        as_read(saved(genes, tmp_path))
    assert len(as_read(tmp_path / "a.csv", transpose=False).values) == 120
    traits = rng.normal(size=(120, 6)) * 10.0 ** np.arange(6)
    found = as_read(pd.DataFrame(traits, genes.index, list("abcdef")))
    assert any("pass --transpose" in each for each in found.warnings)


@pytest.mark.parametrize("half", [None, np.tril, np.triu])
@pytest.mark.parametrize("kind", ["labelled", "bare", "array"])
def test_a_table_of_distances_stops(rng, tmp_path, half, kind):
    points, names = rng.normal(size=(30, 2)), [f"S{at}" for at in range(30)]
    values = cdist(points, points)
    if half:
        values[half(np.ones_like(values)) == 0] = np.nan
    table, labelled = pd.DataFrame(values, names, names), kind == "labelled"
    data = values if kind == "array" else saved(table, tmp_path, index=labelled)
    with refused(f"square and {'triangular' if half else 'symmetric'}"):
        as_read(data, missing=None)
    assert as_read(data, transpose=False, missing=None).values.shape[1] == 30


def test_a_square_table_of_measurements_is_read(rng):
    assert as_read(rng.normal(size=(30, 30))).values.shape == (30, 30)


def test_names_alone_do_not_cost_a_table_most_of_its_numbers(genes, rng, tmp_path):
    table = genes.T.add_prefix("id_", axis=1).assign(age=rng.normal(size=40))
    with refused("120 columns of numbers look like identifiers, which leaves 1"):
        as_read(table)
    assert as_read(table, exclude="id_*").features == ("age",)
    values = rng.normal(size=(30, 3))
    np.savetxt(path := tmp_path / "a.csv", values, delimiter=",", header="a,,c", comments="")
    np.testing.assert_allclose(as_read(path).values, values)


def test_estimated_counts_are_used_and_normalised_ones_are_not(genes, rng, tmp_path):
    estimated = genes.T + rng.random((40, 120)) * (rng.random((40, 120)) < 0.7)
    run = instant(estimated, tmp_path / "run", counts=True)
    assert run.summary["signal"]["count"] == 2
    for most in (None, 50):
        found = as_read(estimated, counts=True, max_features=most)
        np.testing.assert_array_equal(found.values, estimated[list(found.features)])
        with refused("look like logarithms"):
            as_read(np.log1p(genes.T), counts=True, max_features=most)
        with refused("look like shares"):
            as_read((1e6 * genes / genes.sum()).T, counts=True, max_features=most)
