"""--given: which columns those are, of what kind, and what they must not set off."""

import anndata
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import as_read, refused, write_raster

import dimscan
from dimscan.columns.angles import Angles
from dimscan.columns.logged import Logged
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read_like
from dimscan.read_options import ReadOptions

ROWS = 600


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(rng.normal(size=(ROWS, 4)), columns=list("abcd"))
    return frame.assign(
        lab=rng.choice(["north", "east", "west"], ROWS),
        dose=rng.lognormal(size=ROWS),
        wind=rng.uniform(0, 360, ROWS),
        oven=rng.integers(1, 4, ROWS),
        wet=rng.random(ROWS) < 0.5,
    )


def labels(dataset):
    """The given columns, with each level by its label."""
    names, transforms = dataset.given_columns
    frame = pd.DataFrame(dataset.given, columns=names)
    for column, levels, *_ in transforms.categories:
        frame[names[column]] = np.array(levels.labels)[dataset.given[:, column].astype(int)]
    return frame


def said(dataset):
    return " ".join([*dataset.warnings, *(each.message for each in dataset.stops)])


@pytest.mark.parametrize("suffix", [None, ".csv", ".parquet"])
def test_each_kind_of_given_column_is_read_and_is_no_feature(table, tmp_path, suffix):
    data = table
    if suffix:
        data = tmp_path / f"table{suffix}"
        (table.to_csv if suffix == ".csv" else table.to_parquet)(data, index=False)
    kinds = {"log": "dose", "periodic": "wind", "categories": "oven"}
    dataset = as_read(data, given=["lab", "dose", "w*", "oven"], **kinds)
    names, transforms = dataset.given_columns
    assert (names, dataset.features) == (("lab", "dose", "wind", "wet", "oven"), tuple("abcd"))
    assert (transforms.columns_of(Logged), transforms.columns_of(Angles)) == ([1], [2])
    assert [each.column for each in transforms.categories] == [0, 3, 4]
    assert not dataset.transforms.kinds
    np.testing.assert_allclose(dataset.values, table[list("abcd")])
    found = labels(dataset)
    np.testing.assert_allclose(found[["dose", "wind"]], table[["dose", "wind"]])
    for name in ("lab", "wet", "oven"):
        assert found[name].astype(str).tolist() == table[name].astype(str).tolist()


def test_whole_numbers_are_amounts_with_a_note_unless_they_are_named_as_batches(table):
    dataset = as_read(table, given="oven")
    assert not dataset.given_columns.transforms.kinds
    assert 'taken as amounts. If they are labels, pass --categories "oven"' in said(dataset)
    for name in ("batch", "oven_id"):
        dataset = as_read(table.rename(columns={"oven": name}), given=name)
        assert dataset.given_columns.transforms.categories
    assert as_read(table.astype({"oven": "category"}), given="oven").given_levels()


def test_a_row_without_a_given_value_is_left_out_and_a_fill_value_is_none(table):
    table.loc[:4, "lab"], table.loc[10:16, "dose"], table.loc[20, "a"] = None, -9999, np.nan
    dataset = as_read(table, given=["lab", "dose"], missing=None)
    assert (dataset.dropped_rows, len(dataset.given)) == (12, ROWS - 12)
    assert np.isfinite(dataset.given).all()
    assert dataset.has_holes()
    assert "Left out 12 of 600 rows" in said(dataset)
    assert 'Took -9999 (7 cells) as missing in "dose"' in said(dataset)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"given": "dosis"}, 'no column "dosis"'),
        ({"given": "dose", "target": "dose"}, '"dose" is in both --given and --target'),
        ({"given": "dose", "exclude": "do*"}, '"dose" is in both --given and --exclude'),
        ({"given": "lab", "group": "lab"}, '"lab" are both --given and --group'),
        ({"given": "one"}, '"one" is constant'),
        ({"given": "word"}, '"word" is constant'),
        ({"given": "name"}, '"name" names the rows'),
        ({"given": "row"}, '"row" names the rows.*--time row'),
        ({"given": "sample_id"}, '"sample_id" names the rows'),
        ({"given": "day"}, '"day" names the rows.*--given "day.month"'),
        ({"given": "dose", "categories": "dose"}, '"dose" names the rows'),
        ({"given": "lab", "log": "lab"}, '"lab" is a category'),
        ({"given": "dose", "counts": True, "log": "a"}, "--log has no use"),
        ({"given": "name.month"}, 'no column "name.month"'),
    ],
)
def test_a_given_column_that_will_not_do_is_refused(table, rng, options, message):
    table = table.assign(
        one=1.5,
        word="same",
        name=[f"row {n}" for n in range(ROWS)],
        row=range(ROWS),
        sample_id=rng.permutation(10 * ROWS)[:ROWS],
        day=pd.date_range("2020-01-01", periods=ROWS),
    )
    with refused(message):
        as_read(table, **options)


def test_a_scan_refuses_given_columns(table, tmp_path):
    with refused("Use dimscan fit with --given"):
        dimscan.scan(table, tmp_path, given="lab")


def test_a_time_or_a_place_can_be_given_and_also_split(table, rng):
    table = table.assign(step=range(ROWS), x=rng.uniform(0, 50, ROWS), y=rng.uniform(0, 50, ROWS))
    timed = as_read(table, given="step", time="step")
    np.testing.assert_array_equal(timed.given[:, 0], timed.times)
    placed = as_read(table, given="y", lon="x", lat="y")
    np.testing.assert_array_equal(placed.given[:, 0], table["y"])
    assert placed.positions is not None


def test_two_hundred_levels_stand_alone_and_the_rest_are_pooled(rng):
    frame = pd.DataFrame(rng.normal(size=(1260, 3))).assign(batch=rng.permutation(1260) % 210)
    dataset = as_read(frame, given="batch")
    assert dataset.given_columns.transforms.categories[0].unpooled == 200
    assert 'beyond the 200 commonest, were pooled into one for each column: 10 of "b' in said(
        dataset
    )


def test_obs_is_given_beside_counts(table, rng):
    counts = rng.poisson(3.0, (ROWS, 12))
    obs = table.astype({"lab": "category"}).set_axis(map(str, range(ROWS)))
    cells = anndata.AnnData(counts, obs.loc[:, "lab":])
    kinds = {"log": "dose", "periodic": "wind", "categories": "oven"}
    dataset = as_read(cells, counts=True, given=["lab", "dose", "wind", "oven"], **kinds)
    np.testing.assert_array_equal(dataset.values, counts)
    assert dataset.transforms.is_relative
    assert len(dataset.given_columns.transforms.kinds) == 3
    assert labels(dataset).to_numpy().tolist() == table.loc[:, "lab":"oven"].to_numpy().tolist()


def test_a_raster_layer_is_given(tmp_path, rng):
    layers = rng.normal(size=(3, 12, 24)).astype(np.float32)
    for name, layer in zip(("a", "height", "b"), layers, strict=True):
        write_raster(tmp_path / f"{name}.tif", layer)
    dataset = as_read(tmp_path, given=["height", "y"])
    assert dataset.features == ("a", "b")
    np.testing.assert_array_equal(dataset.given[:, 0], layers[1].ravel())
    np.testing.assert_allclose(dataset.given[::24, 1], np.arange(82.5, -90, -15))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
@pytest.mark.parametrize("part", ["month", "time.month", "year", "hour", "dayofyear", "season"])
def test_the_parts_of_a_date_are_those_of_xarray(tmp_path, rng, part, calendar):
    times = xr.date_range("2001-01-01", periods=200, freq="101h", calendar=calendar)
    cube = xr.Dataset({"heat": (("time", "depth"), rng.normal(size=(200, 4)))}, {"time": times})
    cube.to_netcdf(tmp_path / "cube.nc")
    dataset = as_read(tmp_path / "cube.nc", sample_dims="time", given=part)
    own = part.removeprefix("time.")
    assert labels(dataset)[part].tolist() == cube[f"time.{own}"].values.tolist()
    angles = dataset.given_columns.transforms.find(Angles)
    periods = {"month": 12, "hour": 24, "dayofyear": 365}
    assert (angles and angles.items[0].period) == periods.get(own)


def test_a_variable_that_lacks_a_dimension_of_the_rows_is_given_as_a_coordinate(rng):
    dims = "time", "site"
    cube = xr.Dataset({name: (dims, rng.normal(size=(15, 20))) for name in "ab"})
    cube["height"] = "site", rng.normal(size=20)
    with refused("make it a coordinate"):
        as_read(cube, sample_dims=dims, given="height")
    dataset = as_read(cube.set_coords("height"), sample_dims=dims, given="height")
    np.testing.assert_array_equal(dataset.given[:, 0], np.tile(cube["height"], 15))


def test_the_month_of_a_table_comes_from_its_dates_and_can_be_a_category(table, tmp_path):
    days = pd.date_range("2020-01-01", periods=ROWS)
    table.assign(date=days).iloc[:, ::-1].to_csv(tmp_path / "days.csv", index=False)
    dataset = as_read(tmp_path / "days.csv", given="date.month", categories="date.month")
    assert labels(dataset)["date.month"].tolist() == days.month.tolist()
    assert dataset.given_levels()


def test_held_out_rows_get_the_levels_of_the_input_and_may_have_no_other(table):
    options = ReadOptions.of({"given": ["lab", "dose"]})
    dataset = as_read(table[:400], given=["lab", "dose"])
    held = table[400:].query("lab != 'east'")
    tested = read_like(held.iloc[:, ::-1], dataset, options)
    assert labels(tested)["lab"].tolist() == held["lab"].tolist()
    np.testing.assert_array_equal(dataset.followed_by(tested).given[400:], tested.given)
    with refused('has the level "south".*It knows "east", "north", "west"'):
        read_like(held.assign(lab="south"), dataset, options)
    with refused('no column "dose", which the model was given'):
        read_like(held.drop(columns="dose"), dataset, options)


@pytest.mark.parametrize("in_order", [False, True])
def test_a_batch_decides_no_split_by_its_label_its_twin_or_its_order(rng, in_order):
    batch = np.repeat(np.arange(60), 20) if in_order else rng.integers(60, size=1200)
    values = rng.normal(size=(1200, 6)) + 4 * rng.normal(size=(60, 6))[batch]
    frame = pd.DataFrame(values).assign(lot=[f"L{n}" for n in batch], site_id=batch + 100)
    assert as_read(frame).is_related
    dataset = as_read(frame, given="lot", label="lot")
    assert not dataset.is_related
    assert dataset.copies is None
    assert not prepare(dataset, 0, True).provenance.caveats
    nested = prepare(
        as_read(frame.assign(site_id=batch // 2), given="lot", group="site_id"), 0, True
    ).provenance
    assert 'have a level of "lot" that no training row has' in " ".join(nested.warnings)


def test_a_small_far_batch_is_no_outlier_and_a_wild_row_still_is(table):
    table.loc[:11, "lab"], table.loc[:11, list("abcd")] = "far", table.loc[:11, list("abcd")] + 300
    table = table[[*"abcd", "lab"]]
    assert len(as_read(table).outlier_rows) == 12
    assert not said(as_read(table, given="lab"))
    table.loc[100, "a"] = 200
    assert as_read(table, given="lab").outlier_rows == ["row 101"]


def test_the_fingerprint_covers_given_values_and_their_kinds(table):
    def fingerprint(frame, **options):
        return prepare(as_read(frame, given="dose", **options), 0, True).provenance.fingerprint

    changed = fingerprint(table.assign(dose=table["dose"] + 1)), fingerprint(table, log="dose")
    assert len({fingerprint(table), fingerprint(table.copy()), *changed}) == 3
