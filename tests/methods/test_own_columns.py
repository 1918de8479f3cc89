"""Own columns: planted drivers, forced columns, substitutes, and encoding from the kept alone."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from helpers import Recorder, cli, core_fit, instant, refused, write_raster

from dimscan import EffectiveClassifier, EffectiveRegressor, EffectiveVariables


def driven(seed, rows=2500, drivers=3, columns=30, noise=0.03):
    """The drivers, hidden at random places among noisy, curved functions of them."""
    rng = np.random.default_rng(seed)
    hidden, count = rng.uniform(-1, 1, (rows, drivers)), columns - drivers
    mixed = hidden @ rng.normal(scale=1.3, size=(drivers, count)) + rng.uniform(0, 6, count)
    values = np.hstack([hidden, np.sin(mixed) + noise * rng.normal(size=mixed.shape)])
    names = [*(f"driver{k}" for k in range(drivers)), *(f"effect{k}" for k in range(count))]
    return pd.DataFrame(values, columns=names).iloc[:, rng.permutation(columns)]


@pytest.fixture(scope="module")
def frame():
    values = driven(0, 1500, 2, 10, noise=0.01)
    twin = values.driver0 + 1e-3 * np.random.default_rng(1).normal(size=len(values))
    return values.assign(twin=1e6 + 5 * twin, site=[f"s{n}" for n in range(len(values))])


@pytest.fixture(scope="module")
def run(frame, tmp_path_factory):
    return instant(frame, tmp_path_factory.mktemp("columns"), encoder="columns")


@pytest.mark.parametrize(
    ("seed", "drivers"),
    [(0, 2), (1, 3), (2, 3), *(pytest.param(n - 1, n, marks=pytest.mark.slow) for n in (4, 5))],
)
def test_planted_drivers_among_thirty_columns_are_found(seed, drivers):
    sets = core_fit(driven(seed, drivers=drivers)).summary.column_sets
    assert sorted(sets[drivers - 1]) == [f"driver{k}" for k in range(drivers)]


def test_the_columns_that_predict_a_target_are_found_though_none_correlates(rng, tmp_path):
    frame = pd.DataFrame(rng.uniform(-1, 1, (2500, 30))).add_prefix("x")
    target = 2 * frame.x7**2 + np.cos(3 * frame.x19) + frame.x7 * frame.x23
    run = instant(frame, tmp_path, target=target + 0.05 * rng.normal(size=2500), encoder="columns")
    assert run.effective_dimension("1%") == 3
    assert sorted(run.encode(frame, tolerance="1%")) == ["x19", "x23", "x7"]
    predicted = run.predict(frame[["x7", "x19", "x23"]]).iloc[:, -1]
    assert np.corrcoef(predicted, target)[0, 1] > 0.99


def test_encode_needs_only_the_kept_columns_and_decode_rebuilds_the_others(frame, run, tmp_path):
    kept = run.summary["effective_dimension"][1]["kept_columns"]
    assert len(kept) == 2
    codes = run.encode(frame[["site", *kept[::-1]]], tmp_path / "kept.csv", tolerance="1%")
    pd.testing.assert_frame_equal(codes, frame[["site", *kept]])
    pd.testing.assert_frame_equal(codes, run.encode(frame, tolerance="1%"))
    for given in (codes, tmp_path / "kept.csv", frame[["site", *kept[::-1]]]):
        rebuilt, values = run.decode(given).drop(columns="site"), frame.drop(columns="site")
        pd.testing.assert_frame_equal(rebuilt[kept], values[kept], check_exact=True)
        assert (((rebuilt - values) / values.std()) ** 2).mean(axis=None) < 0.01
    with refused(f"lacks features of the model: {kept[0]}\\."):
        run.encode(frame.drop(columns=kept[0]), tolerance="1%")


def test_a_near_copy_is_named_as_a_substitute_and_nothing_else_is(run):
    found = run.explain(rank=2).substitutes
    assert [{found.index[0], *found.substitute}] == [{"driver0", "twin"}]
    assert found.error_ratio.iloc[0] == pytest.approx(1, abs=0.05)
    assert "Would serve about as well" in run.report().read_text()


def test_forced_columns_are_in_every_answer(frame, tmp_path):
    run = instant(frame, tmp_path, keep=["effect0", "effect1", "effect2"], tolerance="60%")
    rows = run.summary["effective_dimension"]
    assert run.summary["curves"]["columns"][2] < rows[0]["tolerance"] == 0.6
    assert rows[0]["columns"] == run.effective_dimension("60%", "columns") == 3
    assert {tuple(row["kept_columns"][:3]) for row in rows} == {("effect0", "effect1", "effect2")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": "efect0"}, 'no column "efect0".*such as effect0'),
        ({"keep": "site"}, 'among its features, has no column "site"'),
        ({"keep": "fixed"}, "constant in the training rows"),
        ({"keep": "twin", "encoder": "pca"}, "no use for --keep"),
    ],
)
def test_a_column_that_cannot_be_kept_is_refused_before_a_folder_is_made(
    frame, options, cause, tmp_path
):
    with refused(cause):
        instant(frame.assign(fixed=1.0), tmp_path / "run", **options)
    assert not (tmp_path / "run").exists()


def test_an_angle_is_one_column_and_a_logged_one_keeps_its_units(rng, tmp_path):
    angle, size = rng.uniform(0, 360, 1200), rng.lognormal(size=1200)
    turn = np.radians(angle)
    frame = pd.DataFrame({"a": np.cos(turn) + np.log(size), "b": np.sin(2 * turn) * np.log(size)})
    frame = frame.assign(c=np.cos(3 * turn), d=np.sin(2 * turn), angle=angle, size=size)
    run = instant(frame, tmp_path, periodic="angle", log="size", encoder="columns")
    codes = run.encode(frame, tolerance="1%")
    pd.testing.assert_frame_equal(codes[["angle", "size"]], frame[["angle", "size"]])
    assert len(codes.columns) == 2
    assert np.abs(run.decode(codes) - frame).mean(axis=None) < 0.02
    assert np.isfinite(run.explain().variables.utility).all()


def test_columns_that_are_named_like_codes_are_told_apart_or_asked_about(rng, tmp_path):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["w1", "w2", "w3"])
    run = instant(frame, tmp_path / "run", keep="w1")
    tagged = run.encode(frame, tmp_path / "kept.csv", rank=1, encoder="columns")
    np.testing.assert_allclose(run.decode(tmp_path / "kept.csv").w1, frame.w1)
    (tmp_path / "kept.csv.dimscan.json").unlink()
    with refused("could be codes or the input's own"):
        run.decode(tmp_path / "kept.csv")
    for rebuilt in (run.decode(tagged), run.decode(tmp_path / "kept.csv", encoder="columns")):
        np.testing.assert_allclose(rebuilt.w1, frame.w1)


def test_kept_layers_are_written_as_they_are_and_rebuild_the_rest(rng, tmp_path):
    u, v = rng.uniform(-1, 1, (2, 40, 80)).astype(np.float32)
    layers = {"heat": 20 + 9 * u, "rain": 900 + 500 * v, "mix": u * v, "bend": u**2 + v**2}
    for folder, names in (("all", layers), ("few", ["heat", "rain"])):
        (tmp_path / folder).mkdir()
        for name in names:
            write_raster(tmp_path / folder / f"{name}.tif", layers[name])
    run = instant(tmp_path / "all", tmp_path / "run")
    run.encode_to(tmp_path / "few", tmp_path / "kept.tif", tolerance="1%", encoder="columns")
    run.decode_to(tmp_path / "kept.tif", tmp_path / "back.tif", progress=Recorder())
    with rasterio.open(tmp_path / "kept.tif") as kept, rasterio.open(tmp_path / "back.tif") as back:
        assert sorted(kept.descriptions) == ["heat", "rain"]
        for name, band in zip(kept.descriptions, kept.read(), strict=True):
            np.testing.assert_array_equal(band, layers[name])
        missed = back.read(back.descriptions.index("mix") + 1) - u * v
    assert np.sqrt(np.mean(missed**2)) < 0.002


@pytest.mark.slow
def test_the_command_line_says_which_to_keep(frame, tmp_path):
    frame.to_csv(tmp_path / "sites.csv", index=False)
    words = [
        "fit",
        "sites.csv",
        "-o",
        "run",
        "--effort=instant",
        "--encoder=columns",
        "--no-report",
    ]
    done = cli(*words, "--keep", "driver1,twin", cwd=tmp_path)
    lines = [line.split() for line in done.stdout.splitlines()]
    assert "2 columns to keep" in done.stdout
    assert ["twin", "driver0"] in lines


@pytest.mark.parametrize("rows", [12, 1500])
def test_the_transformer_is_a_selector(frame, rows):
    values = frame.drop(columns=["site", "twin"])[:rows]
    selector = EffectiveVariables(effort="instant", encoder="columns", keep=["driver1"])
    with pytest.warns(UserWarning, match="too few rows") if rows < 20 else np.errstate():
        kept = selector.set_output(transform="pandas").fit_transform(values)
    pd.testing.assert_frame_equal(kept, values.loc[:, selector.get_support()])
    assert list(kept) == list(values.columns[selector.get_support(indices=True)])
    assert "driver1" in kept
    rebuilt = selector.inverse_transform(kept)
    assert (((rebuilt - values) / values.std()) ** 2).mean(axis=None) < 0.02


def test_the_predictors_select_too(rng):
    X = rng.uniform(-1, 1, (800, 6))
    y = X[:, 4] ** 2 + X[:, 1]
    regressor = EffectiveRegressor(effort="instant", encoder="columns").fit(X, y)
    classifier = EffectiveClassifier("10%", "instant", encoder="columns", keep=[4]).fit(X, y > 0.3)
    for fitted, wanted in ((regressor, y), (classifier, y > 0.3)):
        assert fitted.get_support(indices=True).tolist() == [1, 4]
        np.testing.assert_array_equal(fitted.transform(X), X[:, [1, 4]])
        assert fitted.score(X, wanted) > 0.95


def test_a_kept_category_has_the_utility_of_what_it_tells_alone(rng, tmp_path, one_split):
    """The town decides itself and eight other features, and the size the last three."""
    town, size = rng.integers(5, size=900), rng.normal(size=900)
    values = np.hstack([rng.normal(size=(5, 8))[town], np.outer(size, np.ones(3))])
    table = pd.DataFrame(values + rng.normal(0, 0.05, values.shape)).add_prefix("f")
    table = table.assign(town=np.array(list("abcde"))[town])
    run = instant(table, tmp_path, categories="town", keep="town")
    found = run.explain(rank=2, encoder="columns").variables.utility
    np.testing.assert_allclose(found, [9 / 12, 3 / 12], atol=0.04)
