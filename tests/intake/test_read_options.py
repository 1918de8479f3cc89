"""The read options for splits that do not leak, weights, transforms and the bounded sample."""

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, planted, refused, small_fit
from hypothesis import given
from hypothesis import strategies as st

import dimscan
from dimscan.intake.dataset import Sample
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.intake.splits import split
from dimscan.read_options import ReadOptions

seeds = st.integers(0, 2**32 - 1)


def noise(rng, rows, **more):
    return pd.DataFrame(rng.normal(size=(rows, 2)), columns=["a", "b"]).assign(**more)


def sides(frame, seed=0, **options):
    """Each row's part of the split, as 0, 1 or 2."""
    drawn = split(read(frame, ReadOptions.of(options)), seed)
    side = np.zeros(len(frame), int)
    side[drawn.validation], side[drawn.test] = 1, 2
    assert set(side) == {0, 1, 2}
    return pd.Series(side), drawn


@given(seeds, st.integers(8, 40), st.sampled_from([str, float]))
def test_no_group_and_no_duplicate_lies_on_two_sides(seed, groups, kind):
    rng = np.random.default_rng(seed)
    frame = noise(rng, 200, subject=list(map(kind, rng.permutation(200) % groups)))
    frame.loc[1, ["a", "b"]] = frame.loc[0, ["a", "b"]]
    side, _ = sides(frame, seed, group="subject")
    assert side.groupby(frame.subject).nunique().max() == 1
    assert side[0] == side[1]


def test_a_value_that_recurs_everywhere_does_not_chain_the_groups(rng):
    frame = noise(rng, 200, subject=np.arange(200) % 20)
    frame.loc[:39, ["a", "b"]] = 0
    assert "too widely" in sides(frame, group="subject")[1].warnings[0]


@given(seeds, st.sampled_from([0.5, 100]))
def test_clusters_of_sites_stay_whole_in_a_region_of_any_size(seed, reach):
    rng = np.random.default_rng(seed)
    cluster = np.arange(200) % 16
    east, north = (reach * rng.random((2, 16)) - reach / 2)[:, cluster] + rng.normal(
        0, 1e-8, (2, 200)
    )
    side, drawn = sides(noise(rng, 200, x=east, y=north), seed, lon="x", lat="y")
    assert side.groupby(cluster).nunique().max() == 1
    assert reach > 1 or "region is small" in drawn.warnings[0]


def test_the_side_of_a_block_is_the_users_to_set(rng):
    frame = noise(rng, 500, lon=rng.uniform(0, 10, 500), lat=rng.uniform(40, 50, 500))
    drawn = sides(frame, lon="lon", lat="lat", block_km=250)[1]
    assert (drawn.method, drawn.warnings) == ("spatial blocks of 250 km", ())
    assert 'lon="lon" lat="lat"' in dimscan.inspect(frame)["warnings"][0]


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y", None])
def test_a_series_is_held_out_in_contiguous_blocks(rng, form):
    days = pd.date_range("2020-01-01", periods=400)
    frame = noise(rng, 400, when=days.strftime(form) if form else days)
    side, _ = sides(frame)
    assert side.groupby(np.arange(400) // 20).nunique().max() == 1
    order = rng.permutation(400)
    assert sides(frame.iloc[order], time="when")[0].tolist() == side[order].tolist()
    assert sides(frame[["a", "b"]].to_numpy(), split="time")[0].equals(side)
    assert sides(frame, split="rows")[1].method == "random rows"


def test_a_weight_counts_as_so_many_copies(rng):
    frame = noise(rng, 200, w=rng.integers(0, 4, 200))
    dataset = read(frame, ReadOptions(weight="w"))
    assert (dataset.features, dataset.dropped_rows) == (("a", "b"), (frame.w == 0).sum())
    train = frame[frame.w > 0].iloc[split(dataset, 0).train]
    copies = train.loc[train.index.repeat(train.w), ["a", "b"]]
    prepared = prepare(dataset, 0, True)
    np.testing.assert_allclose(prepared.data.basis.scaler.scale, copies.std(ddof=0))
    other = read(frame.assign(w=frame.w**2), ReadOptions(weight="w"))
    assert prepare(other, 0, True).provenance.fingerprint != prepared.provenance.fingerprint


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weight": "a"}, r'column "a", row \d+: -.* is not a weight'),
        ({"weight": "kind"}, '"north" is not a number'),
        ({"group": "kind"}, r"2 distinct group.*at least 3"),
        ({"group": "kind", "time": "when"}, "--group and --time each decide"),
        ({"lon": "a"}, "go together"),
        ({"lon": "a", "lat": "big"}, "not a latitude"),
        ({"block_km": 10}, "give --lon and --lat"),
        ({"time": "when"}, "day or the month first"),
        ({"time": "kind"}, "not all times"),
        ({"log": "a"}, "no logarithm"),
        ({"log": "big", "periodic": "big"}, "both --log and --periodic"),
        ({"periodic": "a=0"}, "cannot have the period"),
        ({"periodic": "c"}, 'no column "c"'),
        ({"max_rows": 5}, "from 20"),
        ({"delimiter": "ab"}, "one character"),
        ({"encoding": "zip"}, "such as utf-8"),
    ],
)
def test_an_option_that_cannot_be_met_says_why(rng, tmp_path, options, cause):
    when = [f"{1 + i % 12:02}/{1 + i // 12:02}/2020" for i in range(60)]
    frame = noise(rng, 60, kind=["north", "south"] * 30, big=rng.uniform(100, 200, 60), when=when)
    with refused(cause):
        small_fit(frame, tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_a_power_law_is_one_variable_after_log_and_decodes_in_its_units(rng, tmp_path):
    size = rng.lognormal(0, 2, 90)
    frame = pd.DataFrame({"length": size, "mass": 3 * size**3})
    assert small_fit(frame, tmp_path / "raw", outliers="keep").effective_dimension("0.1%") == 2
    small_fit(frame, tmp_path / "run", log=["length", "mass"])
    run = dimscan.load(tmp_path / "run")
    assert run.effective_dimension("0.001%") == 1
    np.testing.assert_allclose(run.decode(run.encode(frame, rank=1)), frame, rtol=1e-5)
    with refused('"mass" holds 0, and the model takes its logarithm'):
        run.encode(frame.assign(mass=0), rank=1)
    with refused("holds another run"):
        small_fit(frame, tmp_path / "run", outliers="keep")


def test_log_with_zeros_does_not_depend_on_the_unit(rng):
    counts = rng.poisson(2, (100, 2)).astype(float)
    one, other = (
        prepare(read(x, ReadOptions(log=("*",))), 0, True) for x in (counts, counts * 1e-6)
    )
    np.testing.assert_allclose(one.data.parts.test.values, other.data.parts.test.values, atol=1e-5)
    np.testing.assert_allclose(one.data.basis.scaler.transforms.apply(counts), np.log1p(counts))


@pytest.mark.parametrize(
    ("word", "period", "angles"),
    [
        ("wind", 360, np.arange(0, 360, 5)),
        ("wind", 360, np.arange(-180, 180, 5)),
        ("wind", 2 * np.pi, np.linspace(-3, 3, 72)),
        ("wind=12", 12, np.arange(72) % 12 + 1),
    ],
)
def test_an_angle_has_no_seam_and_comes_back_in_its_own_range(rng, tmp_path, word, period, angles):
    frame = noise(rng, 72, wind=rng.permutation(angles).astype(float))
    run = small_fit(frame, tmp_path / "run", periodic=word)
    assert run.summary["features"] == ["a", "b", "wind"]
    assert run.summary["total_variance"] == pytest.approx(3)  # the angle counts as one feature
    codes = run.encode(frame, rank=4)
    np.testing.assert_allclose(run.decode(codes), frame, atol=1e-4)
    turned = run.encode(frame.assign(wind=frame.wind - 2 * period), rank=4)
    np.testing.assert_allclose(turned, codes, atol=1e-9)


def drawn(rows, limit, seed, step):
    sample = Sample(limit, seed)
    for start in range(0, rows, step):
        index = np.arange(start, min(rows, start + step))
        sample.add({"index": index}, np.ones(len(index), bool))
    return sample.finish()["index"].tolist()


@given(seeds, st.integers(1, 300), st.integers(1, 300), st.integers(1, 50))
def test_a_sample_is_bounded_in_order_and_blind_to_blocks(seed, rows, limit, step):
    index = drawn(rows, limit, seed, step)
    assert index == sorted(set(index)) == drawn(rows, limit, seed, rows)
    assert len(index) == min(rows, limit)


def test_every_row_is_as_likely_to_be_sampled():
    counts = np.bincount(np.concatenate([drawn(20, 5, seed, 3) for seed in range(1000)]))
    assert np.abs(counts - 250).max() < 4 * np.sqrt(1000 * 0.25 * 0.75)


def test_a_fit_says_that_it_sampled_and_encode_takes_all(rng, tmp_path):
    values, heard = planted(rng, 500, [4, 1, 0.1]), Recorder()
    run = dimscan.fit(values, tmp_path / "run", report=False, max_rows=100, seed=3, progress=heard)
    assert (sum(run.summary["rows"].values()), run.summary["unsampled_rows"]) == (100, 400)
    assert "sample of 100 of the 500" in heard.warnings[0]
    assert len(run.encode(values, rank=1, progress=heard)) == 500
    means = [dimscan.inspect(values, max_rows=100, seed=seed)["mean"] for seed in (3, 3, 4)]
    assert means[0] == means[1] != means[2]


def test_encode_reads_a_file_as_the_fit_did(rng, tmp_path):
    frame = noise(rng, 50)
    frame.loc[7, "a"] = -999
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as book:
        noise(rng, 30).to_excel(book, sheet_name="old")
        frame.to_excel(book, sheet_name="new")
    run = small_fit(path, tmp_path / "run", sheet="new", nodata=-999, missing="drop")
    for data in (path, frame):
        codes = run.encode(data, rank=1, progress=Recorder())
        assert (len(codes), codes.index[codes.z1.isna()].tolist()) == (50, [7])
    assert len(run.encode(path, rank=1, sheet="old", progress=Recorder())) == 30
    with refused("several sheets"):
        run.encode(path.rename(tmp_path / "other.xlsx"), rank=1)
