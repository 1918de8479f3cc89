"""With no option: mend when sure, stop when unsure, and never give a count that is known wrong."""

import json
import shlex
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from helpers import Recorder, instant, planted, refusal, refused, shown, small_fit, with_one_split
from hypothesis import given, settings
from hypothesis import strategies as st

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.datasets.synthetic import curved
from dimscan.errors import InputError
from dimscan.intake.read import read
from dimscan.messages import in_python, spelt
from dimscan.read_options import ReadOptions
from dimscan.wording import quoted, quoted_item, shell_word

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def frame_of(values):
    return pd.DataFrame(values).add_prefix("v")


def of_rank(rng, rank, rows=300, columns=8):
    """With equal variances, so that no count is a close call."""
    return 20 + planted(rng, rows, [1.0] * rank + [1e-5] * (columns - rank))


def count_of(data, folder, **options):
    return instant(data, folder, encoder="pca", **options).effective_dimension("1%")


def said(data, **options):
    return " ".join(dimscan.inspect(data, **options)["warnings"])


def with_wild_row(values, rng):
    return np.insert(values, rng.integers(len(values)), 1000 * values[0], axis=0)


def with_fill_value(values, rng):
    values = values.copy()
    cells = rng.choice(values.size, rng.integers(3, 12), replace=False)
    values.flat[cells] = rng.choice([-9999, -999, -7999, 9999, 1e20, -3.4e38])
    return values


def with_replicates(values, rng):
    copies = np.repeat(values, rng.integers(2, 6), axis=0)
    return rng.permutation(copies + rng.normal(0, 1e-3, copies.shape))


@settings(max_examples=8)
@pytest.mark.parametrize("spoilt", [with_wild_row, with_fill_value, with_replicates])
@given(seed=st.integers(0, 2**32 - 1), rank=st.integers(2, 5))
def test_a_fault_leaves_the_count_unchanged(tmp_path_factory, spoilt, seed, rank):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("fault")
    values = spoilt(of_rank(rng, rank, rows=150), rng)
    with pytest.MonkeyPatch.context() as patch:
        with_one_split(patch)
        assert instant(values, folder, seed=seed).effective_dimension("1%") == rank


@pytest.mark.parametrize("spoilt", [with_wild_row, with_fill_value, with_replicates])
@pytest.mark.usefixtures("one_split")
def test_a_fault_leaves_the_count_of_a_curved_sheet_unchanged(spoilt, rng, tmp_path):
    values = 5 + curved(1000, 2, 12, 0.005, seed=1)
    assert instant(spoilt(values, rng), tmp_path).effective_dimension("1%") == 2


@pytest.mark.parametrize("spoilt", [with_wild_row, with_fill_value])
def test_an_estimator_mends_as_a_fit_does(spoilt, rng, tmp_path):
    values = spoilt(of_rank(rng, 4), rng)
    model, run = EffectiveVariables(0.01, "instant").fit(values), instant(values, tmp_path)
    assert model.summary_["fingerprint"] == run.summary["fingerprint"]
    np.testing.assert_allclose(model.transform(values), run.encode(values, rank=4), atol=1e-3)


def test_a_wild_row_is_named_left_out_and_still_encoded(rng, tmp_path):
    values = rng.normal(size=(90, 6))
    values[3] = 1000 + 100 * values[3]
    run = instant(values, tmp_path, progress=(heard := Recorder()))
    assert (run.effective_dimension("1%"), run.summary["outlier_rows"]) == (6, ["row 4"])
    assert "row 4. To use it, pass --outliers keep." in heard.warnings[0]
    assert run.encode(values, rank=2).notna().all(axis=None)


def test_a_last_row_of_totals_is_left_out(rng):
    values = rng.normal(size=(60, 5))
    assert dimscan.inspect(np.vstack([values, values.sum(axis=0)]))["outlier_rows"] == ["row 61"]


def test_rows_that_dominate_and_may_be_real_stop_the_fit_with_both_options(rng, tmp_path):
    values = rng.normal(size=(200, 5))
    values[:10] += 15  # a rare kind of row
    with refused(r"--outliers drop leaves.*--outliers keep uses"):
        instant(values, tmp_path / "run")
    assert not (tmp_path / "run").exists()
    with pytest.raises(InputError, match=r'outliers="drop" leaves.*outliers="keep" uses'):
        EffectiveVariables(effort="instant").fit(values)
    rows = [dimscan.inspect(values, outliers=each)["rows"] for each in ("drop", "keep")]
    assert rows == [190, 200]


@pytest.mark.parametrize(
    ("rest", "codes", "rows"),
    [
        (lambda rng: rng.normal(15, 2, 300), [-200], 20),
        (lambda rng: rng.normal(15, 2, 300), [6999.5], 3),
        (lambda rng: rng.normal(-200, 30, 300), [-7999], 260),
        (lambda rng: rng.normal(0, 1, 300), [1e20], 1),
        (lambda rng: rng.normal(0, 1, 300), [float(np.float32(1e20))], 5),
        (lambda rng: rng.normal(0, 1, 300), [-1.7976931348623157e308], 5),
        (lambda rng: np.zeros(300), [-9999], 30),
        (lambda rng: rng.integers(1, 8, 300), [98, 99], 5),
        (lambda rng: rng.normal(20, 5, 300), [-9999, 77777], 10),
        (lambda rng: rng.exponential(40_000, 300).round(), [-999], 1),
    ],
)
def test_a_sure_fill_value_is_missing(rng, rest, codes, rows):
    table = frame_of(rng.normal(size=(300, 4))).assign(x=rest(rng).astype(float))
    table.loc[: rows * len(codes) - 1, "x"] = np.repeat(codes, rows)
    dataset = read(table, ReadOptions())
    np.testing.assert_array_equal(dataset.values, table.mask(table.isin(codes)))
    assert "pass --nodata none" in dataset.warnings[0]
    assert not dataset.stops
    assert len(read(table, ReadOptions(missing="drop")).values) == 300 - rows * len(codes)
    assert "x" in read(table, ReadOptions(missing="drop-columns")).dropped_columns


def test_rows_of_fill_values_change_no_count_at_any_seed(rng, tmp_path):
    values = of_rank(rng, 4, 200)
    values[::20] = -9999
    assert [count_of(values, tmp_path / f"{seed}", seed=seed) for seed in range(4)] == [4] * 4
    found = dimscan.inspect(values, nodata="none")
    assert (found["rows"], min(found["min"])) == (200, -9999)
    assert "treats -9999 as measured" in found["caveats"][0]["text"]


def test_a_fill_value_stays_a_number_where_it_is_an_ordinary_one(rng, tmp_path):
    table = frame_of(rng.normal(15, 2, (200, 3))).assign(depth=rng.uniform(-900, 0, 200))
    table.loc[:9, "v0"] = table.loc[20, "depth"] = -200
    filled = instant(table, tmp_path, log="v0").impute(table)
    assert (filled.depth[20], filled.v0[:10].between(5, 25).all()) == (-200, True)


def test_a_fill_value_is_missing_in_a_target_and_in_new_rows(rng, tmp_path):
    table = frame_of(of_rank(rng, 2, 200))
    coded = table.assign(v7=table.v7.mask(table.index < 5, -9999))
    assert dimscan.inspect(coded, target="v7")["task"]["missing_rows"] == 5
    run, heard = instant(table, tmp_path), Recorder()
    codes = run.encode(coded, rank=2, progress=heard)
    np.testing.assert_allclose(codes, run.encode(table, rank=2), atol=0.05)
    assert any("Took -9999 (5 cells) as missing" in each for each in heard.warnings)


def test_an_unsure_fill_value_stops_the_fit_with_both_options(rng, tmp_path):
    genotypes = rng.integers(0, 3, (80, 30)).astype(float)
    genotypes.flat[rng.choice(genotypes.size, 20, replace=False)] = 9
    with refused(r"--nodata=9 if .* or --nodata=none if"):
        instant(genotypes, tmp_path)
    with pytest.raises(InputError, match=r'nodata=9 if .* or nodata="none" if'):
        EffectiveVariables(effort="instant").fit(genotypes)
    for nodata, most in ((9, 2), ("none", 9)):
        found = dimscan.inspect(genotypes, nodata=nodata)
        assert (max(found["max"]), found["rows"], found["caveats"]) == (most, 80, [])


def twin_peaks(rng):
    values = rng.lognormal(10, 0.4, (70, 9))
    values[5, 0] = 2.5 * values[:, 0].max()
    return values[:, [0, 0, 0, *range(9)]]


def one_negative_count(rng):
    values = rng.integers(300, 12_000, (200, 40)).astype(float)
    values[[3, 50, 90], [1, 2, 3]] = -113
    return values


def percentages(rng):
    values = rng.uniform(0, 5, (200, 4)).round(1)
    values[rng.choice(200, 6, replace=False), 0] = 100
    return values


@pytest.mark.parametrize("real", [twin_peaks, one_negative_count, percentages])
@pytest.mark.parametrize("scale", ["standard", "center"])
def test_real_values_stay_with_no_alarm(real, scale, rng):
    dataset = read(values := real(rng), ReadOptions(), standardise=scale == "standard")
    np.testing.assert_array_equal(dataset.values, values)
    assert (dataset.warnings, dataset.stops) == ([], ())


def test_a_kind_of_row_that_lacks_a_column_still_counts(rng, tmp_path):
    hidden = rng.normal(size=(600, 6))
    hidden[:240, 2:] = 0
    values = hidden @ np.linalg.qr(rng.normal(size=(12, 12)))[0][:6]
    values[240:, -1] = np.nan
    assert count_of(values, tmp_path / "all") == 6
    assert count_of(values, tmp_path / "complete", missing="drop") == 2


def test_animals_that_differ_are_no_signal(rng, tmp_path):
    animal = rng.permutation(np.repeat(np.arange(40), 15))
    table = frame_of(rng.normal(size=(40, 20))[animal] + 0.7 * rng.normal(size=(600, 20)))
    run = instant(table.assign(animal=[f"cow {n}" for n in animal]), tmp_path)
    assert (run.summary["split"], run.effective_dimension("auto")) == ("whole groups", 0)


@pytest.fixture
def regions(rng):
    region = np.resize(["EU", "NA", "APAC"], 150)
    values = rng.normal(size=(150, 3)) + 3 * (region == "NA")[:, None]
    return frame_of(values).assign(region=region)


def levels_in(path, **options):
    found = dimscan.inspect(path, categories="auto", **options)
    return found["transforms"]["categories"]["region"]["levels"]


def test_na_is_a_level_where_holes_are_marked_otherwise(regions, tmp_path):
    regions.to_parquet(typed := tmp_path / "a.parquet")
    gappy = regions.assign(v0=regions.v0.mask(regions.index < 4))
    gappy.to_csv(blanks := tmp_path / "blanks.csv", index=False)
    gappy.to_excel(sheet := tmp_path / "a.xlsx", index=False)
    for path in (typed, blanks, sheet):
        assert levels_in(path) == ["APAC", "EU", "NA"]
        assert dimscan.inspect(path, target="region")["task"]["classes"] == ["APAC", "EU", "NA"]
    assert levels_in(blanks, nodata="NA") == ["APAC", "EU"]
    run = instant(blanks, tmp_path / "run", categories="auto")
    assert list(run.impute(blanks).region) == list(regions.region)


def test_na_is_a_hole_where_the_numbers_have_it_too(regions, tmp_path):
    table = regions.replace({"EU": "west", "APAC": "east"}).astype(str)
    table.loc[0, "v0"] = "NA"
    table.to_csv(path := tmp_path / "a.csv", index=False)
    run = instant(path, tmp_path / "run", categories="auto", encoder="pca")
    assert set(run.impute(path).region) == {"east", "west"}


def test_impute_stops_before_it_overwrites_what_may_be_a_level(regions, tmp_path, capsys):
    regions.to_csv(path := tmp_path / "a.csv", index=False)
    run, out = instant(path, tmp_path / "run", categories="auto"), tmp_path / "filled.csv"
    message = refusal(capsys, "impute", run.path, path, "-o", out)
    assert '--nodata none if it is a level, or --nodata "NA" if' in message
    assert not out.exists()
    assert list(run.impute(path, nodata="none").region) == list(regions.region)
    assert set(run.impute(path, nodata="NA").region) == {"APAC", "EU"}
    assert levels_in(path, nodata="none") == ["APAC", "EU", "NA"]
    with refused("may be a level"):
        dimscan.inspect(path, target="region")


def test_impute_counts_the_cells_of_each_spelling(rng, tmp_path):
    values = of_rank(rng, 2, 100)
    table = frame_of(values).astype(str)
    table.loc[:2, "v0"], table.loc[3:4, "v1"], table.loc[5:8, "v2"] = "", "n/a", "-9999"
    table.to_csv(path := tmp_path / "a.csv", index=False)
    run = instant(path, tmp_path / "run")
    run.impute(path, progress=(heard := Recorder()))
    assert '9 cells: 4 "-9999", 3 blank, 2 "n/a".' in " ".join(heard.notices)
    values[:2, 0], values[2:5, 1] = np.nan, -9999
    run.impute(values, progress=(heard := Recorder()))
    assert "5 cells: 3 -9999, 2 marked as missing." in " ".join(heard.notices)


def test_impute_gives_only_values_that_a_column_can_take(rng, tmp_path):
    trait = rng.normal(size=(400, 1)) + rng.normal(0, 0.3, (400, 8))
    table = frame_of(np.clip(np.rint(3 + 1.5 * trait[:, :4]), 1, 5)).assign(
        yes=1.0 * (trait[:, 4] > 0),
        halves=np.clip(np.rint(2 * trait[:, 5]) / 2, -1, 1),
        age=np.rint(50 + 10 * trait[:, 6]),
        cover=np.clip(70 + 30 * trait[:, 7], 0, 100),
    )
    gappy = table.mask(rng.random(table.shape) < 0.15)
    run = instant(gappy, tmp_path)
    for filled in (run.impute(gappy), run.impute(gappy, rank=1), run.impute(gappy[:6])):
        for name in ("v0", "v1", "v2", "v3", "yes", "halves"):
            assert set(filled[name]) <= set(table[name])
        assert (filled.age % 1 == 0).all()
        assert filled.cover.between(0, 100).all()
    assert (run.impute(gappy).yes == table.yes).mean() > 0.97


def test_zarrs_default_fill_makes_no_zero_a_hole(rng, tmp_path):
    rain = rng.gamma(2, size=(60, 4)) * (rng.random((60, 4)) < 0.7)
    for name, fill, holes in (("default", 0, 0), ("declared", rain[0].max(), 1)):
        group = zarr.open_group(path := tmp_path / f"{name}.zarr", mode="w", zarr_format=2)
        array = group.create_array("rain", data=rain, fill_value=fill)
        array.attrs["_ARRAY_DIMENSIONS"] = ["day", "gauge"]
        assert sum(dimscan.inspect(path, sample_dims="day")["missing"]) == holes


def test_an_inherited_valid_range_is_ignored_alike_in_a_file_and_in_memory(rng, tmp_path):
    attrs = {"valid_range": np.array([0.0, 500.0])}
    anomalies = xr.Dataset({name: ("day", rng.normal(size=200), attrs) for name in "ab"})
    anomalies.to_netcdf(path := tmp_path / "a.nc")
    positive = int((anomalies.to_array() >= 0).all("variable").sum())
    for data in (path, anomalies):
        found = dimscan.inspect(data)
        assert (found["rows"], found["holes"]) == (200, None)
        assert "valid_range, too many to be errors" in found["warnings"][0]
        assert dimscan.inspect(data, nodata="valid_range", missing="drop")["rows"] == positive
    flagged = xr.Dataset({name: ("day", abs(x.values), attrs) for name, x in anomalies.items()})
    flagged.a[:5] = 600
    assert "valid_range, and were taken as missing. To ignore that, pass" in said(flagged)
    assert dimscan.inspect(flagged, nodata="none")["holes"] is None


def test_an_estimator_takes_masked_cells_as_missing(rng):
    values = of_rank(rng, 2)
    mask = rng.random(values.shape) < 0.05
    masked = np.ma.array(np.where(mask, 0, values), mask=mask)
    model = EffectiveVariables(0.01, "instant").fit(masked)
    assert model.n_components_ == 2
    np.testing.assert_allclose(model.transform(masked), model.transform(values), atol=0.05)
    with pytest.raises(ValueError, match="NaN"):
        EffectiveRegressor(effort="instant").fit(values, masked[:, 0])


def test_a_caution_is_repeated_by_whatever_uses_the_model(rng, tmp_path, capsys):
    table = frame_of(with_wild_row(of_rank(rng, 3, 90), rng))
    run = small_fit(table, tmp_path / "run", outliers="keep")
    predictor = small_fit(table, tmp_path / "target", outliers="keep", target="v0")
    model = EffectiveVariables(effort="instant", outliers="keep").fit(table)
    for use in (
        lambda: run.encode(table, rank=1),
        lambda: run.explain(rank=1),
        lambda: run.impute(table),
        lambda: predictor.predict(table),
        lambda: model.transform(table),
    ):
        with warnings.catch_warnings(record=True) as heard:
            warnings.simplefilter("always")
            use()
        assert any("Caution from the fit: The count is owed" in str(w.message) for w in heard)
    assert "Caution from the fit" in shown(capsys, "explain", run.path).out


NAMES = ["pen $(date)", "cost $US", "a `id`", 'say "hi"', "it's", "x, y", "wow!", "a\\b", "p; q"]


@pytest.mark.parametrize("name", NAMES)
def test_a_suggested_option_can_be_pasted(name, rng, tmp_path, capsys):
    def pasted(option):
        line = f"printf '%s\\0' {option}"
        return subprocess.check_output(["bash", "-c", line], text=True).split("\0")[:-1]

    table = frame_of(rng.normal(size=(60, 3)))
    table.assign(**{name: table.v0}).to_csv(path := tmp_path / "a.csv", index=False)
    printed = json.loads(shown(capsys, "inspect", path, "--target=v0", "--json").out)
    advice = printed["warnings"][0].partition("pass ")[2].removesuffix(".")
    assert "gives away" not in shown(capsys, "inspect", path, "--target=v0", *pasted(advice)).err
    assert pasted(f"{quoted(name)} {shell_word(name)}") == [name, name]
    assert shlex.split(quoted(name)) == [name]


@pytest.mark.parametrize(
    ("spoilt", "options", "advice"),
    [
        (lambda t: t.assign(twin=t.v0), {"target": "v0"}, 'pass exclude="twin".'),
        (lambda t: t.mask(t > 2), {}, 'pass missing="drop".'),
        (lambda t: t.add(15 * (t.index < 10), axis=0), {}, 'and outliers="keep" uses them.'),
        (lambda t: np.exp(3 * t), {}, 'Try log=["v0", '),
        (lambda t: t.assign(No=t.index), {}, 'pass columns=["*", "No"].'),
        (lambda t: t.assign(cow=t.index // 5 * 3), {}, 'pass group="cow".'),
        (lambda t: t.cumsum(), {}, 'split="rows" would draw'),
        (lambda t: t, {"max_rows": 50}, "pass max_rows=200."),
    ],
)
def test_advice_can_be_spelt_for_python(spoilt, options, advice, rng):
    found = dimscan.inspect(spoilt(frame_of(rng.normal(size=(200, 5)))), **options)
    fixes = [each["fix"] for each in found["caveats"]]
    text = " ".join(spelt(x, in_python) for x in (*found["warnings"], *found["offers"], *fixes))
    assert advice in text
    assert "--" not in text


def test_on_windows_an_option_is_quoted_for_powershell(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    found = quoted("soil ph"), quoted("it's $US"), quoted_item("x, y"), shell_word(r"C:\a\b.csv")
    assert found == ('"soil ph"', "'it''s $US'", "'\"x, y\"'", r"C:\a\b.csv")


@pytest.mark.parametrize("options", [{}, {"categories": "auto"}])
def test_true_and_false_of_a_csv_become_booleans(options, rng, tmp_path):
    table = frame_of(of_rank(rng, 2, 90)).assign(wet=lambda t: t.v0 > 20, word="true story")
    table.to_csv(path := tmp_path / "a.csv", index=False)
    run = small_fit(path, tmp_path / "run", **options)
    run.encode_to(path, tmp_path / "codes.csv", rank=3)
    run.decode_to(tmp_path / "codes.csv", tmp_path / "back.parquet")
    back = pd.read_parquet(tmp_path / "back.parquet")
    assert (back.wet.dtype, set(back.word)) == (bool, {"true story"})
    assert (back.wet == table.wet).mean() > 0.9


def test_advice_names_counts_and_zeros(rng):
    depths = rng.lognormal(4.5, 1.3, (300, 1))
    counts = rng.poisson(depths * rng.lognormal(0, 0.4, (300, 30)))
    assert "try counts=True" in dimscan.inspect(counts)["caveats"][0]["fix"]
    intensities = rng.lognormal(15, 0.5, (60, 5)) * (rng.random((60, 5)) > 0.1)
    assert "pass nodata=0" in said(intensities, log="*")


def test_the_advice_for_an_infinite_cell_is_valid_python(rng):
    values = np.vstack([rng.normal(size=(60, 3)), [np.inf, 0, 0]])
    with pytest.raises(dimscan.InputError, match='pass nodata="inf" if'):
        dimscan.inspect(values)
    assert dimscan.inspect(values, nodata="inf")["missing"] == [1, 0, 0]
