"""Patterns that would give a confident wrong count, and ordinary data that must pass in silence."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, cli, instant, refused, small_fit, with_holes
from hypothesis import given
from hypothesis import strategies as st

import dimscan
from benchmarks.common import planted_faults as planted
from dimscan.intake.dataset import distinct_rows
from dimscan.intake.read import read
from dimscan.intake.screening.copies import distances, sets_around
from dimscan.intake.screening.leaks import with_split_tested
from dimscan.intake.splits import folded, split
from dimscan.read_options import ReadOptions
from dimscan.run.inputs import read_inputs
from dimscan.scanning.shards import read_rows, write_rows
from dimscan.settings import ScanSettings
from dimscan.store.folder import RunFolder

seeds = st.integers(0, 2**32 - 1)


def noise(rng, rows=300, columns=4):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("v")


def said(data, **options):
    return " ".join(dimscan.inspect(data, **options)["warnings"])


def doubts(data, **options):
    return " ".join(each["text"] for each in dimscan.inspect(data, **options)["caveats"])


def crossing(drawn, labels):
    labels = np.asarray(labels)
    return np.isin(labels[np.append(drawn.validation, drawn.test)], labels[drawn.train]).mean()


@pytest.mark.parametrize("name", planted.ORDINARY)
def test_ordinary_data_get_no_alarm(name, rng):
    for shape in ((1000, 8), (300, 60)):
        found = dimscan.inspect(planted.ORDINARY[name](rng, *shape))
        assert [
            each for each in found["warnings"] if "its twin" not in each or "nearly" in each
        ] == []
        assert found["split"]["method"] == "random rows"


@pytest.mark.parametrize("name", planted.FAULTY)
def test_a_planted_fault_is_mended_or_stops_the_fit(name, rng):
    found = dimscan.inspect(planted.FAULTY[name](rng, 1000, 8))
    mends = found["outlier_rows"], found["transforms"].get("fill_values")
    is_mended = any(mends) or found["split"]["method"] != "random rows"
    assert is_mended != ("A fit would be refused" in " ".join(found["warnings"]))


@pytest.mark.slow
def test_a_wild_row_that_is_kept_is_named_in_the_headline(rng, tmp_path):
    table = noise(rng, 90, 6).assign(site_id=[f"<s{number}>" for number in range(90)])
    table.iloc[0, :6] = [1000, 800, 1200, 900, 1100, 1000]
    table.to_csv(path := tmp_path / "sites.csv", index=False)
    options = "--effort=instant", "--outliers=keep", "--label=site_id"
    done = cli("fit", path, "-o", tmp_path / "kept", *options)
    assert "Caution: The count is owed to 1 extreme row" in done.stdout
    assert 'row 2 (site_id "<s0>")' in done.stdout
    page = (tmp_path / "kept/report.html").read_text()
    assert "owed to 1 extreme row" in page.partition("<h1")[2].partition("</h1>")[0]
    assert "<s0>" not in page.partition("<script")[0]


@given(seeds, st.integers(1, 30), st.sampled_from([1, 2, 6]), st.sampled_from([-1e3, 1e3, 1e9]))
def test_exactly_the_rows_in_a_wrong_unit_are_dropped(seed, count, columns, factor):
    rng = np.random.default_rng(seed)
    values, wrong = rng.normal(10, 1, (200, 6)), rng.choice(200, count, replace=False)
    values[wrong, :columns] *= factor
    for outliers in ("drop", None):
        kept = read(values, ReadOptions(outliers=outliers)).places()
        assert sorted(wrong) == np.setdiff1d(np.arange(200), kept).tolist()


def test_a_real_row_that_would_dominate_only_the_test_rows_trains(rng):
    values = rng.normal(size=(200, 8))
    drawn = split(read(values, ReadOptions()), 0)
    values[drawn.test[0]] += 7
    assert not doubts(values, outliers="keep")  # folds would test every row
    kept, _ = with_split_tested(read(values, ReadOptions(outliers="keep")), drawn, standardise=True)
    assert "of the test rows' variance" in kept.caveats[0]["text"]
    dataset, traded = with_split_tested(read(values, ReadOptions()), drawn, standardise=True)
    assert (drawn.test[0] in traded.train, dataset.caveats, dataset.stops) == (True, [], ())
    assert sorted([*traded.train, *traded.validation, *traded.test]) == list(range(200))
    assert len(traded.test) == len(drawn.test)


def test_a_row_of_one_wild_value_is_named_as_a_row_too(rng):
    values = rng.normal(size=(90, 6))
    values[4] = 1000
    assert dimscan.inspect(values)["outlier_rows"] == ["row 5"]


def test_a_wild_target_and_a_wild_row_of_your_own_test_file_count_too(rng, tmp_path):
    table = noise(rng)
    wild = table.assign(v3=table.v3.where(table.index != 7, 1234.5))
    assert dimscan.inspect(wild, target="v3")["outlier_rows"] == ["row 8"]
    assert "of the targets' variance" in doubts(wild, target="v3", outliers="keep")
    run = small_fit(noise(rng), tmp_path, effort="instant", test=wild)
    assert (run.summary["rows"]["test"], len(run.summary["outlier_rows"])) == (299, 1)


def test_heavy_tails_get_the_transform_that_cures_them(rng):
    table = noise(rng, 1000).assign(v1=lambda t: np.exp(3 * t.v1), v2=lambda t: np.exp(3 * t.v2))
    assert 'Try log=["v1", "v2"].' in said(table)
    assert not said(table, log=["v1", "v2"])
    assert "asinh" in said(rng.standard_t(1.2, (1000, 8)))


def test_test_rows_that_are_one_offset_are_noticed(rng, tmp_path):
    run = small_fit(noise(rng), tmp_path, effort="instant", test=noise(rng) + 3)
    share = run.summary["caveats"][0]["text"].partition("shift: ")[2].partition("%")[0]
    assert float(share) == pytest.approx(100 * 3**2 / (3**2 + 1), abs=2)


@pytest.mark.parametrize("dimension", [1, 2, 5])
def test_a_manifold_shows_sets_about_as_seldom_as_the_theory_says(dimension, rng):
    points = rng.uniform(size=(1500, dimension)).astype(np.float32)
    sets = sets_around(points, distances(points, np.arange(1500)))
    assert sets.any(axis=1).mean() < 0.025  # Σ 0.01 / k² = 1.6%


@pytest.mark.parametrize(
    ("samples", "times", "columns", "jitter"),
    [
        (60, 50, 6, 1e-7),
        (40, 15, 50, 0.5),
        (45, 3, 200, 0.02),
        (45, 3, 2000, 0.6),
        (2500, 2, 10, 0.01),
        (40, 300, 5, 0.01),
    ],
)
def test_copies_stay_on_one_side_in_any_order(rng, samples, times, columns, jitter):
    sample = rng.permutation(np.repeat(np.arange(samples), times))
    values = rng.normal(size=(samples, columns))[sample]
    dataset = read(values + rng.normal(0, jitter, values.shape), ReadOptions())
    assert dataset.copies.max() + 1 > 0.9 * samples
    assert (
        max(crossing(each, sample) for each in [split(dataset, 0), *folded(dataset, 0, 3)]) < 2e-3
    )


def held_readings(rng, rows):
    """A series in which a third of the instruments give each reading twice."""
    held = rng.normal(size=(rows // 2, 18)).repeat(2, axis=0)
    return np.hstack([held, rng.normal(size=(rows, 8)).cumsum(axis=0), rng.normal(size=(rows, 26))])


@pytest.mark.parametrize(
    "make",
    [
        held_readings,
        lambda rng, rows: rng.normal(size=(rows // 7, 6)).repeat(7, axis=0),
        lambda rng, rows: rng.normal(rng.normal(size=(rows // 7, 6)).repeat(7, axis=0), 1e-3),
    ],
    ids=["held", "exact", "near"],
)
def test_neighbours_that_are_alike_do_not_chain_blocks_of_time(rng, make):
    dataset = read(make(rng, 910), ReadOptions(split="time"))
    drawn = split(dataset, 0)
    assert np.bincount(drawn.units).max() < 0.1 * 910
    assert not drawn.warnings
    assert crossing(drawn, dataset.sets_of_copies()) == 0


def test_a_group_that_repeats_another_joins_it_and_no_other(rng):
    values = held_readings(rng, 800)
    values[-40:] = rng.normal(values[:40], 0.01)
    table = pd.DataFrame(values).add_prefix("v").assign(plate=np.arange(800) // 40)
    units = split(read(table, ReadOptions(group="plate")), 0).units
    assert (units[0] == units[-1], units.max() + 1) == (True, 19)


def test_copies_of_a_seventh_of_the_rows_are_found_in_a_long_table(rng):
    """The search gives up early on a table that shows none."""
    rows = rng.normal(size=(7400, 5))
    tables = (rng.permutation(np.vstack([rows, rows[:600] + 1e-5 * step])) for step in range(1, 11))
    assert all(read(each, ReadOptions()).copies is not None for each in tables)


def test_rows_that_differ_in_any_one_column_are_distinct(rng):
    rows = np.tile(rng.normal(size=60), (61, 1)) + np.eye(61, 60)
    assert distinct_rows(np.vstack([rows, rows[3]])).tolist() == [*range(61), 3]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", ["Unnamed: 0", "datetime", "epoch", "day", "start date", "depth"])
def test_an_estimator_doubts_the_columns_of_fractions_that_a_table_leaves_out(name, rng):
    first = 1.7e9 if name == "epoch" else 45_000
    table = pd.DataFrame(noise(rng)).add_prefix("x").assign(**{name: first + 99 * rng.random(300)})
    model = dimscan.EffectiveVariables(n_components=1).fit(table)
    doubted = any("look like no measurements" in each for each in model.summary_["warnings"])
    assert doubted == (name in read(table, ReadOptions()).dropped_columns) == (name != "depth")


def test_copies_get_their_true_count_and_a_dense_curve_keeps_its_own(rng, tmp_path):
    assert (
        instant(planted.copies(rng, 1200, 6, 30, 1e-6), tmp_path / "a").effective_dimension(0.01)
        == 6
    )
    run = instant(planted.manifold(rng, 3000, 6, 1), tmp_path / "b")
    assert (run.effective_dimension(0.01), run.summary["warnings"]) == (1, [])


def test_copies_that_cannot_be_kept_apart_stand_beside_the_count(rng, tmp_path):
    table = pd.DataFrame(planted.copies(rng, 600, 6, 3, 0.001)).add_prefix("v")
    assert "near copy" in doubts(table, split="rows")
    assert "near copy" in doubts(table.assign(day=np.arange(600) // 20), group="day")
    assert "near copy" in doubts(
        rng.normal(size=(8, 5)).repeat(50, 0) + rng.normal(0, 1e-5, (400, 5))
    )
    train = noise(rng)
    run = small_fit(train, tmp_path, effort="instant", test=train[:100].round(3))
    assert "near copy" in run.summary["caveats"][0]["text"]


@pytest.mark.parametrize(
    ("name", "spelt"),
    [("sample_id", "S{}"), ("Subject", "{}"), ("code", "{:05}"), ("vial", "v{}")],
)
def test_a_label_whose_rows_are_alike_groups_the_split(rng, tmp_path, name, spelt):
    sample = rng.permutation(np.repeat(np.arange(50), 4))
    table = noise(rng, 200) * 0.6 + rng.normal(size=(50, 4))[sample]
    table.assign(**{name: list(map(spelt.format, sample))}).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    assert f'group="{name}"' in said(path)
    assert crossing(split(read(path, ReadOptions()), 0), sample) == 0
    assert not said(noise(rng, 200).assign(sample_id=sample))  # its rows are not alike


DAYS = pd.date_range("2019-11-20", periods=200).repeat(3)
SPELLINGS = {
    "ISO": {"date": DAYS.strftime("%Y-%m-%d")},
    "day first": {"when": DAYS.strftime("%d/%m/%Y")},
    "short": {"when": DAYS.strftime("%d/%m/%y")},
    "in words": {"when": DAYS.strftime("%d%b%Y")},
    "in parts, with words": {"Month": DAYS.month_name(), "Day": DAYS.day, "Year": DAYS.year},
    "with gaps": {"date": DAYS.strftime("%Y-%m-%d").where(np.arange(600) % 100 > 0)},
    "serial": {"Datum": (DAYS - pd.Timestamp("1899-12-30")).days},
    "compact": {"t": DAYS.strftime("%Y%m%d")},
    "compact, to the minute": {"TIMESTAMP_START": DAYS.strftime("%Y%m%d%H%M")},
    "seconds": {"time": (DAYS - pd.Timestamp(0)).total_seconds().astype(int)},
    "in parts": {"Day": DAYS.day, "Year": DAYS.year, "Month": DAYS.month},
    "day of year": {"yr": DAYS.year, "DOY": DAYS.dayofyear},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_time_comes_from_any_column_of_dates_in_any_order(rng, tmp_path, spelling):
    table = noise(rng, 600).assign(**SPELLINGS[spelling]).iloc[order := rng.permutation(600)]
    table.to_csv(path := tmp_path / "t.csv", index=False)
    for options in ({}, {"columns": ("v*",)}):
        dataset = read(path, ReadOptions(**options))
        assert (len(dataset.values), dataset.features) == (600, ("v0", "v1", "v2", "v3"))
        dated = table.notna().all(axis=1).to_numpy()
        np.testing.assert_array_equal(dataset.times[dated], order[dated] // 3)
    assert read(path, ReadOptions(split="rows")).times is None


def test_dates_that_would_leave_a_class_unsplit_are_not_used(rng):
    table = noise(rng, 600).assign(date=DAYS, kind=["rare"] * 6 + ["a", "b"] * 297)
    assert dimscan.inspect(table, target="kind")["split"]["method"] == "random rows"


@pytest.mark.parametrize("shape", [(30, 30), (20, 100), (100, 20)])
def test_a_rolled_sheet_in_the_order_of_its_grid_is_no_series(shape):
    turn, height = np.meshgrid(
        np.linspace(5, 14, shape[0]), np.linspace(0, 21, shape[1]), indexing="ij"
    )
    assert not said(np.stack([turn * np.cos(turn), height, turn * np.sin(turn)], -1).reshape(-1, 3))


@pytest.mark.parametrize("columns", [8, 300])
def test_holes_make_no_series_of_a_smooth_curve_and_hide_none(rng, columns):
    curve, walk = planted.ordered_curve(rng, 300, columns), planted.series(rng, 1000, columns, 1)
    methods = [dimscan.inspect(with_holes(x, 0.1))["split"]["method"] for x in (curve, walk)]
    assert ["blocks of time" in each for each in methods] == [False, True]


def test_a_series_without_dates_is_split_in_blocks_or_else_has_a_caveat(rng):
    walk = rng.normal(size=(300, 3)).cumsum(axis=0)
    assert "blocks of time" in dimscan.inspect(walk)["split"]["method"]
    assert "resembles those near it" in doubts(walk, split="rows")
    assert not said(walk, split="time")
    assert not said(rng.permutation(walk))


@pytest.mark.parametrize(
    ("name", "make", "fate"),
    [
        ("No", lambda rng: np.sort(rng.choice(3000, 300, replace=False)), "left out"),
        ("k", lambda rng: np.delete(np.arange(1, 311), np.arange(5, 305, 30)), "left out"),
        ("k", lambda rng: rng.permutation(300), "left out"),
        ("code", lambda rng: [f"{n:04}" for n in rng.choice(2000, 300, replace=False)], "left out"),
        ("PID", lambda rng: 526_000_000 + 10 * rng.choice(600, 300, replace=False), "warned"),
        ("depth", lambda rng: 10 * np.arange(300), "warned"),
        ("unit", lambda rng: 500 + np.arange(300) // 3, "warned"),
        ("year", lambda rng: rng.integers(1990, 2020, 300), "warned"),
        ("time", lambda rng: 0.1 * np.arange(300), "warned"),
        ("NO", lambda rng: rng.poisson(40, 300), "used"),
        ("counts", lambda rng: rng.poisson(30_000, 300), "used"),
        ("price", lambda rng: rng.integers(180_000, 220_000, 300), "used"),
        ("wind", lambda rng: [f"{n:03}" for n in rng.integers(0, 360, 300)], "used"),
        ("dose", lambda rng: np.tile([1, 10, 100, 1000], 75), "used"),
    ],
)
def test_a_counter_is_left_out_or_named_and_a_measurement_is_neither(
    rng, tmp_path, name, make, fate
):
    noise(rng).assign(**{name: make(rng)}).to_csv(path := tmp_path / "t.csv", index=False)
    found = dimscan.inspect(path)
    warned = any(f'"{name}"' in each for each in found["warnings"])
    assert (
        "left out" if name in found["dropped_columns"] else "warned" if warned else "used"
    ) == fate
    asked = dimscan.inspect(path, columns=["v*", name])
    assert (asked["features"][-1], asked["warnings"]) == (name, [])


def joined(tmp_path, features, targets, **options):
    features.to_csv(tmp_path / "x.csv", index=False)
    targets.to_csv(tmp_path / "y.csv", index=False)
    return read(tmp_path / "x.csv", ReadOptions(target_file=str(tmp_path / "y.csv"), **options))


@pytest.mark.parametrize(
    ("own", "theirs"),
    [
        ({"sample_id": [f"S{n}" for n in range(60)]},) * 2,
        ({"name": [f"S{n}" for n in range(60)]}, {"Name": [f" S{n}" for n in range(60)]}),
        ({"accession": 7 * np.arange(60) ** 2 % 9973},) * 2,
        ({"id": [f"{n:04}" for n in range(1, 61)]}, {"id": range(1, 61)}),
        ({"plot": list("abcdef") * 10, "date": pd.date_range("2020", periods=10).repeat(6)},) * 2,
    ],
)
def test_targets_are_joined_on_what_identifies_their_rows(rng, tmp_path, own, theirs):
    table = noise(rng, 60)
    targets = pd.DataFrame(theirs).assign(ph=table.v0).sample(frac=1, random_state=0)
    dataset = joined(tmp_path, table.assign(**own), targets)
    assert (dataset.task.names, len(dataset.features)) == (("ph",), 4)
    np.testing.assert_array_equal(dataset.targets[:, 0], dataset.values[:, 0])


def test_identifiers_that_do_not_match_are_named(rng, tmp_path):
    table = noise(rng, 80).assign(sample_id=[f"S{n // 2}" for n in range(80)])
    targets = pd.DataFrame({"sample_id": [f"S{n}" for n in range(41, 0, -1)]})
    dataset = joined(tmp_path, table, targets := targets.assign(y=np.arange(41, 0, -1) + 0.5))
    np.testing.assert_array_equal(dataset.targets[:, 0], np.arange(2, 80) // 2 + 0.5)
    assert "have no target: S0." in " ".join(dataset.warnings)
    assert "have no row in the input: S41, S40." in " ".join(dataset.warnings)
    with refused("S41 more than once"):
        joined(tmp_path, table, pd.concat([targets, targets[:1]]))
    others = pd.DataFrame({"sample_id": [f"T{n}" for n in range(80)], "y": table.v0})
    assert "matched by order" in " ".join(joined(tmp_path, table, others).warnings)


def test_a_count_from_the_top_that_has_no_name_joins_nothing(rng, tmp_path):
    table = noise(rng, 60).sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "x.csv")
    table[["v0"]].reset_index(drop=True).add_prefix("y").to_csv(tmp_path / "y.csv")
    dataset = read(tmp_path / "x.csv", ReadOptions(target_file=str(tmp_path / "y.csv")))
    np.testing.assert_array_equal(dataset.targets[:, 0], dataset.values[:, 0])


def test_a_caveat_survives_in_shards(rng, tmp_path):
    values = planted.wrong_unit(rng, 100, 4, 0, None)
    options = ReadOptions(outliers="keep"), ScanSettings(), None, Recorder()
    prepared, folder = read_inputs((values, None, None), *options).prepared, RunFolder(tmp_path)
    folder.write_basis(prepared.data.basis)
    write_rows(folder, prepared)
    assert read_rows(folder).provenance.caveats == prepared.provenance.caveats != []
