"""New rows are measured, and know when they are unlike the training data."""

import pickle
import shlex

import anndata
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from helpers import Recorder, cli, instant, refused, rings, undrawn_copy, write_raster
from scipy.signal import lfilter

import dimscan
from dimscan import EffectiveRegressor, EffectiveVariables
from dimscan.core.excerpt import Excerpt
from dimscan.core.novelty import Novelty, upper_limit
from dimscan.intake.dataset import Dataset
from dimscan.intake.prepare import prepare_split
from dimscan.intake.splits import split


def climate(rng, rows):
    """`low` and `high` follow `mean` closely. `rain` and `wind` lie on a ring."""
    mean, angle = rng.uniform(0, 20, rows), rng.uniform(0, 2 * np.pi, rows)
    exact = {"mean": mean, "low": mean - 5, "high": mean + 5}
    exact |= {"rain": np.cos(angle), "wind": np.sin(angle), "=sun": rng.uniform(0, 1, rows)}
    return pd.DataFrame(exact) + rng.normal(0, [0.05] * 3 + [0.01] * 3, (rows, 6))


@pytest.fixture(scope="module")
def run(common):
    return instant(climate(np.random.default_rng(1), 1500), common / "climate", once=True)


def heard_from(verb, *arguments, **options):
    verb(*arguments, progress=(heard := Recorder()), **options)
    return heard


def test_one_in_a_hundred_fresh_rows_is_novel(rng):
    values = rng.lognormal(0, 0.5, (40_000, 6)) @ rng.normal(size=(6, 6))
    novelty = novelty_of(values[:20_000])
    assert (novelty.score(values[20_000:]).novelty > 1).mean() == pytest.approx(0.01, abs=0.005)


def novelty_of(values, **related):
    dataset = Dataset(values, tuple(map(str, range(values.shape[1]))), **related)
    data = prepare_split(dataset, split(dataset, 0), standardise=True).data
    return Novelty.of_excerpt(Excerpt.of(data, 0, {}), data.basis.scaler, range(values.shape[1]))


@pytest.mark.parametrize(
    ("rows", "group", "memory"),
    [
        (50, 1, 0),
        (150, 1, 0),
        (600, 1, 0),
        (100, 5, 0),
        (600, 40, 0),
        (150, 1, 0.8),
        (600, 1, 0.95),
    ],
)
def test_the_limit_of_novelty_holds_however_few_or_related_the_rows(rng, rows, group, memory):
    shares, total = [], 6000
    related = {"groups": np.arange(rows) // group} if group > 1 else {}
    related |= {"times": np.arange(rows)} if memory else {}
    for _ in range(20):
        shared = rng.normal(size=(total // group, 3)).repeat(group, axis=0)
        sources = lfilter([np.sqrt(1 - memory**2)], [1, -memory], shared, axis=0)
        values = rng.normal(sources @ rng.normal(size=(3, 10)), 0.3)
        novelty, fresh = novelty_of(values[:rows], **related), values[rows:]
        faulty = fresh[:100] + 5 * values.std(axis=0) * np.eye(10)[0]
        shares.append([(novelty.score(each).novelty > 1).mean() for each in (fresh, faulty)])
    false_alarms, found = np.mean(shares, axis=0)
    assert 0.001 < false_alarms < 0.025
    assert found > 0.9


@pytest.mark.parametrize(("units", "size"), [(12, 1), (12, 30), (60, 1), (400, 1)])
def test_an_exponential_score_passes_the_upper_limit_once_in_a_hundred(rng, units, size):
    own = np.arange(units).repeat(size)
    samples = rng.exponential(size=(1500, units))[:, own]
    limits = np.array([upper_limit(each, 0.99, np.ones(len(own)), own) for each in samples])
    assert np.exp(-limits).mean() == pytest.approx(0.01, rel=0.25)


@pytest.mark.parametrize(
    ("change", "blamed"),
    [
        (lambda t: t.assign(**{"=sun": 1.3}), {"=sun"}),
        (lambda t: t.assign(low=t.low + np.where(t.low > 5, -1, 1)), {"low"}),  # within its range
        (lambda t: t.assign(rain=t.rain / 10, wind=t.wind / 10), {"rain", "wind"}),  # the hole
    ],
    ids=["range", "relation", "hole"],
)
def test_novel_rows_are_marked_with_their_feature(run, rng, change, blamed):
    heard = Recorder()
    codes = run.encode(change(climate(rng, 200)), rank=4, novelty=True, progress=heard)
    assert (codes.novelty > 1).mean() > 0.95
    assert codes.most_novel.isin(blamed).mean() > 0.9
    assert heard.warnings[-1].partition('Most to blame: "')[2].partition('"')[0] in blamed


def test_the_error_on_new_rows_is_printed_beside_the_promise(run, rng):
    fresh = climate(rng, 300)
    heard = heard_from(run.encode, fresh, tolerance=0.01)
    assert (heard.warnings, "on held-out rows, and" in heard.notices[-1]) == ([], True)

    tenths = fresh.assign(high=fresh.high / 10)
    error = run.encode(tenths, rank=4, errors=True, progress=Recorder()).reconstruction_error.mean()
    for kind in (None, "columns"):
        warning = heard_from(run.encode, tenths, rank=4, encoder=kind, force=True).warnings[-1]
        assert '"high"' in warning
        assert '"rain"' not in warning
    warning = heard_from(run.encode, tenths, rank=4, force=True).warnings[-1]
    assert f"the error is {100 * error:.3g}%" in warning


def test_own_columns_alone_are_checked_as_far_as_they_can_be(run, rng):
    kept = run.encode(climate(rng, 100), rank=3, encoder="columns", progress=Recorder())
    heard = heard_from(run.encode, kept, rank=3, encoder="columns")
    assert "cannot be measured without all of the features" in heard.notices[-1]
    assert (
        "100% are unlike"
        in heard_from(run.encode, kept + 30, rank=3, encoder="columns").warnings[-1]
    )


def test_a_rows_novelty_is_the_same_alone_and_missing_if_it_is_incomplete(run, rng, tmp_path):
    table = climate(rng, 50)
    table.iloc[3] = np.nan
    together = run.encode(table, rank=2, novelty=True, errors=True, progress=Recorder())
    alone = run.encode(table[7:8], rank=2, novelty=True, errors=True, progress=Recorder())
    pd.testing.assert_frame_equal(alone, together[7:8])
    for suffix, reader in (
        ("csv", pd.read_csv),
        ("parquet", pd.read_parquet),
        ("xlsx", pd.read_excel),
    ):
        run.encode_to(
            table, path := tmp_path / f"z.{suffix}", rank=2, novelty=True, progress=Recorder()
        )
        back = reader(path)
        np.testing.assert_allclose(back.novelty, together.novelty)
        guarded = together.most_novel.replace("=sun", "'=sun" if suffix == "csv" else "=sun")
        assert back.most_novel.fillna("").tolist() == guarded.fillna("").tolist()
        assert "mean" in run.decode(path, progress=Recorder())
    with refused("no column names, so with --novelty"):
        run.encode_to(table, tmp_path / "z.npy", rank=2, novelty=True)


def test_grids_and_cells_hold_novelty_in_their_own_ways(run, rng, tmp_path):
    table = climate(rng, 48).assign(rain=9.0)
    options = {"rank": 2, "novelty": True, "progress": Recorder()}
    layers = table.to_numpy().T.reshape(6, 6, 8)
    path = write_raster(tmp_path / "in.tif", layers)
    run.encode_to(path, tmp_path / "z.tif", by_position=True, **options)
    with rasterio.open(tmp_path / "z.tif") as raster:
        assert raster.descriptions == ("z1", "z2", "novelty", "most_novel")
        assert {raster.tags(4)[f"{each:g}"] for each in raster.read(4).ravel()} == {"rain"}
        novelty = raster.read(3)

    cube = xr.Dataset(
        {name: (("lat", "lon"), each) for name, each in zip(table, layers, strict=True)}
    )
    codes = run.encode(cube, tmp_path / "z.nc", **options)
    np.testing.assert_allclose(codes.novelty, novelty, rtol=1e-6)
    stored = xr.load_dataset(tmp_path / "z.nc").most_novel
    assert stored.flag_meanings.split()[int(stored[0, 0]) - 1] == "rain"

    cells = run.encode(
        anndata.AnnData(table.set_axis(map(str, table.index))), tmp_path / "z.h5ad", **options
    )
    assert (cells.obsm["X_dimscan"].shape, set(cells.obs.dimscan_most_novel)) == ((48, 2), {"rain"})
    for name in ("z.tif", "z.nc", "z.h5ad"):
        assert len(run.decode(tmp_path / name, progress=Recorder())) == 48


@pytest.mark.parametrize("name", ["novelty", "most_novel"])
@pytest.mark.usefixtures("one_split")
def test_a_kept_column_may_be_named_like_one_that_novelty_adds(rng, tmp_path, name):
    table = pd.DataFrame(rng.normal(size=(60, 3)), list(map(str, range(60))), [name, "b", "c"])
    encode, options = instant(table, tmp_path, keep=[name]).encode, {"encoder": "columns"}
    cells = encode(anndata.AnnData(table), rank=2, progress=Recorder(), **options)
    kept = list(cells.uns["dimscan"]["names"])
    assert (len(kept), name in kept, list(cells.obs)) == (2, True, [])
    np.testing.assert_allclose(cells.obsm["X_dimscan"], table[kept])
    with refused(f'kept column is called "{name}"'):
        encode(table, rank=2, novelty=True, progress=Recorder(), **options)


def test_a_run_without_its_rows_still_measures_the_error(run, rng, tmp_path):
    (undrawn_copy(run, tmp_path / "run") / "excerpt.safetensors").unlink()
    bare, table = dimscan.load(tmp_path / "run"), climate(rng, 100)
    assert "the error is" in heard_from(bare.encode, table.assign(low=0.0), rank=4).warnings[-1]
    with refused("keeps none of its rows"):
        bare.encode(table, rank=2, novelty=True)


def test_predictions_are_measured_where_the_target_is_there(instant_rings_run, rng):
    predict, table = instant_rings_run.predict, rings(rng, 600)
    heard = heard_from(predict, table)
    assert (heard.warnings, "the error is" in heard.notices[-1]) == ([], True)
    for unknown in (table.drop(columns="zone"), table.assign(zone="?")):
        assert "without the target" in heard_from(predict, unknown).notices[-1]
    assert "another rule" in heard_from(predict, table.assign(zone="edge")).warnings[-1]
    far = predict(table.assign(c=9.0), novelty=True, progress=Recorder())
    assert (set(far.most_novel), far.novelty.min() > 1) == ({"c"}, True)
    assert far.zone_predicted.isin(table.zone).all()


def test_a_prediction_leaves_what_encode_put_in_obs(instant_rings_run, rng):
    table = rings(rng, 30).drop(columns="zone").rename(index=str)
    cells = anndata.AnnData(table, pd.DataFrame({"dimscan_reconstruction_error": 0.5}, table.index))
    predicted = instant_rings_run.predict(cells, progress=Recorder())
    assert predicted.obs.dimscan_reconstruction_error.tolist() == [0.5] * 30


@pytest.mark.slow
def test_the_suggested_command_keeps_to_the_region(rng, tmp_path):
    path = write_raster(tmp_path / "in.tif", rng.normal(size=(3, 18, 36)))
    mask = write_raster(tmp_path / "my mask.tif", np.tile([1.0, 0], (18, 18)))
    region = "--bounds=-60,-30,60,30", "--mask", mask, "--effort", "instant", "--no-report"
    done = cli("fit", path, "-o", tmp_path / "run", *region)
    words = shlex.split(done.stdout.partition("For the variables: dimscan")[2].splitlines()[0])
    assert "Wrote 36 row(s)" in cli(*words, cwd=tmp_path).stdout


@pytest.mark.parametrize("step", [45, 360 / 7])
@pytest.mark.usefixtures("one_split")
def test_longitudes_match_by_place(rng, tmp_path, step):
    east = np.arange(0, 359, step)
    field = xr.DataArray(
        rng.normal(size=(40, len(east))), {"time": range(40), "lon": east}, name="t"
    )
    run = instant(field, tmp_path, sample_dims="time")
    turned = field.assign_coords(lon=np.float32((east + 180) % 360 - 180)).sortby("lon")
    xr.testing.assert_allclose(*(run.encode(each, rank=2) for each in (field, turned)))


@pytest.mark.parametrize("west", [0, -180])
@pytest.mark.parametrize("kind", ["polygon", "raster", "raster from 0"])
def test_a_mask_covers_the_same_places_on_either_grid(rng, tmp_path, west, kind):
    path = write_raster(
        tmp_path / "in.tif", rng.normal(size=(2, 18, 36)), (west, -90, west + 360, 90)
    )
    mask = tmp_path / "mask.geojson"
    ring = [[-20, -30], [40, -30], [40, 30], [-20, 30], [-20, -30]]
    mask.write_text(f'{{"type": "Polygon", "coordinates": [{ring}]}}')
    if kind == "raster":
        mask = write_raster(tmp_path / "mask.tif", np.ones((3, 3)), (-20, -30, 40, 30))
    elif kind == "raster from 0":
        marks = np.roll(np.tile(1.0 * (np.arange(18) < 3), (3, 1)), -1, axis=1)
        mask = write_raster(tmp_path / "mask.tif", marks, (0, -30, 360, 30))
    assert dimscan.inspect(path, mask=mask)["rows"] == 36


class TestEstimators:
    pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

    @staticmethod
    def fitted(table, kind=EffectiveVariables, *y, split="auto", outliers="keep", **given):
        return kind(effort="instant", split=split, outliers=outliers).fit(table, *y, **given)

    def test_they_split_by_groups_times_order_or_an_index_of_dates(self, rng):
        table, days = climate(rng, 90), pd.date_range("2020", periods=30).repeat(3)
        splits = [
            self.fitted(table, groups=np.arange(90) // 3),
            self.fitted(table, EffectiveRegressor, table.low, groups=list("abcdefghi") * 10),
            self.fitted(table, times=rng.permutation(days)),
            self.fitted(table, split="time"),
            self.fitted(table.set_axis(days)),
            self.fitted(table.assign(Year=days.year, Month=days.month, Day=days.day)),
            self.fitted(table.set_axis(days), split="rows"),
        ]
        expected = [*["whole groups"] * 2, *["10 contiguous blocks of time"] * 4, "random rows"]
        assert [each.summary_["split"] for each in splits] == expected
        with refused("groups= and times= each decide"):
            self.fitted(table, groups=days, times=days)
        with refused("groups must be 90 values"):
            self.fitted(table, groups=[1, 2, 3])

    def test_they_screen_rows_and_advise_in_python(self, rng):
        values = rng.normal(size=(90, 6))
        assert (
            self.fitted(values[:40].repeat(5, 0) + rng.normal(0, 1e-6, (200, 6))).n_components_ == 6
        )
        values[0] = rng.normal(1000, 100, 6)
        with pytest.warns(UserWarning, match='row 1. .* outliers="drop" leaves it out'):
            self.fitted(values)
        assert self.fitted(values, outliers="drop").n_components_ == 6
        with pytest.warns(UserWarning, match=r'"plot_id" \(identifier\)'):
            self.fitted(climate(rng, 90).assign(plot_id=rng.permutation(90)))

    def test_they_measure_new_rows_and_decode_by_name(self, rng):
        model = pickle.loads(pickle.dumps(self.fitted(climate(rng, 90))))
        fresh = climate(rng, 50).set_axis(range(100, 150))
        with pytest.warns(UserWarning, match=r'Most to blame: "low".*novelty\(X\)'):
            model.transform(fresh.assign(low=fresh.low / 10))
        novel = model.novelty(fresh.assign(wind=4.0))
        assert (set(novel.most_novel), novel.index[0], novel.novelty.min() > 1) == (
            {"wind"},
            100,
            True,
        )

        codes = model.set_output(transform="pandas").transform(fresh)
        rebuilt = model.inverse_transform(codes.to_numpy())
        np.testing.assert_array_equal(
            model.inverse_transform(codes.iloc[:, ::-1].assign(site="a")), rebuilt
        )
        with refused(r"lacks .* z2"):
            model.inverse_transform(codes.rename(columns={"z2": "other"}))
        with pytest.warns(UserWarning, match="taken in order"):
            np.testing.assert_array_equal(model.inverse_transform(codes.add_prefix("my")), rebuilt)
