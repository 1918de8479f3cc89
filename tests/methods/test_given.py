"""What is left beyond given columns, against planted truth and NumPy."""

import numpy as np
import pandas as pd
import pytest
from helpers import instant
from scipy.spatial import KDTree

import dimscan
from dimscan.methods.kernel.ridge import Sample, beside_given
from dimscan.methods.kernel.weight_search import Objective

FEATURES = [f"x{number}" for number in range(16)]
BATCHES = np.array(["A", "B", "C"])


def sheet(rows=2400, dimension=3, seed=0):
    """A curved sheet, and the factors behind it."""
    rng = np.random.default_rng(seed)
    hidden = rng.uniform(-1, 1, (rows, dimension))
    slopes = rng.normal(size=(dimension, len(FEATURES)))
    slopes *= 1.4 / np.linalg.norm(slopes, axis=0)
    values = np.sin(hidden @ slopes + rng.uniform(0, 6, len(FEATURES)))
    return pd.DataFrame(values + 0.02 * rng.normal(size=values.shape), columns=FEATURES), hidden


def kinds_in_batches(shares, rows=1500, own_shift=0.5):
    """Clusters in each batch's `shares`. With each row's kind, and each batch's centres."""
    rng, shares = np.random.default_rng(1), np.array(shares, float)
    batches = rng.integers(len(shares), size=rows)
    kinds = np.array([rng.choice(len(own), p=own / own.sum()) for own in shares[batches]])
    centres = rng.normal(0, 2, (shares.shape[1], 16)) + rng.normal(size=(len(shares), 1, 16))
    centres += rng.normal(0, own_shift, centres.shape)
    values = centres[batches, kinds] + rng.normal(0, 0.5, (rows, 16))
    return pd.DataFrame(values, columns=FEATURES).assign(batch=BATCHES[batches]), kinds, centres


def codes_of(run, table, **which):
    return run.encode(table, **which).filter(regex=r"^(z|w|pc)\d").to_numpy()


@pytest.fixture(scope="module")
def given_one(tmp_path_factory):
    """A run with one true factor and a batch given, its training rows and its test rows."""
    table, hidden = sheet(3000)
    rng = np.random.default_rng(0)
    batches = rng.integers(3, size=len(table))
    table += rng.normal(0, 0.3, (3, 16))[batches]
    table = table.assign(t=hidden[:, 0], batch=BATCHES[batches])
    train, test = table[:2400], table[2400:]
    options = {"given": ["t", "batch"], "test": test, "scale": "center"}
    return instant(train, tmp_path_factory.mktemp("given"), **options), train, test


def test_the_curve_of_pca_is_that_of_linear_regression_and_then_pca(given_one):
    run, train, test = given_one
    design = [
        np.c_[each["t"], pd.get_dummies(each["batch"])].astype(float) for each in (train, test)
    ]
    slopes = np.linalg.lstsq(design[0], train[FEATURES])[0]
    left = [
        each[FEATURES].to_numpy() - own @ slopes
        for each, own in zip((train, test), design, strict=True)
    ]
    axes = np.linalg.svd(left[0], full_matrices=False)[2]
    errors = [np.sum((left[1] - left[1] @ axes[:k].T @ axes[:k]) ** 2) for k in range(6)]
    whole = np.sum((test[FEATURES] - train[FEATURES].mean()).to_numpy() ** 2)

    assert run.summary["given"]["curved"]
    assert run.summary["curves"]["pca"][:6] == pytest.approx(np.array(errors) / whole, rel=1e-3)
    assert run.summary["curves"]["best"][0] < run.summary["curves"]["pca"][0]


def test_curves_start_at_what_the_given_columns_leave(given_one):
    summary = given_one[0].summary
    assert summary["curves"]["best"][0] == pytest.approx(1 - summary["given"]["explained"])
    assert sum(summary["given"]["added"]) == pytest.approx(summary["given"]["explained"])
    low, high = (summary["intervals"]["curves"]["best"][edge][0] for edge in ("low", "high"))
    assert low < summary["curves"]["best"][0] < high < 1


@pytest.mark.parametrize("rank", [1, 2, 7])
@pytest.mark.parametrize(
    ("encoder", "curve"),
    [(None, "best"), ("pca", "pca"), ("linear", "linear_encoder"), ("columns", "columns")],
)
def test_each_kind_of_variable_has_the_error_that_is_reported(given_one, encoder, curve, rank):
    run, train, test = given_one
    rebuilt = run.decode(run.encode(test, rank=rank, encoder=encoder), encoder=encoder)
    lost, whole = (
        np.sum((test[FEATURES].to_numpy() - guess.to_numpy()) ** 2)
        for guess in (rebuilt[FEATURES], train[FEATURES].mean())
    )
    assert lost / whole == pytest.approx(run.summary["curves"][curve][rank], rel=0.01)


def test_nested_variables_have_the_error_that_is_promised(given_one):
    run, _, test = given_one
    errors = run.encode(test, rank=2, nested=True, errors=True).iloc[:, -1]
    assert errors.mean() == pytest.approx(run.summary["curves"]["pca"][2], rel=0.01)


def test_the_variables_do_not_repeat_what_is_given(given_one):
    run, _, test = given_one
    codes = codes_of(run, test, rank=2)
    design = np.c_[np.vander(test["t"], 5), test["batch"] == "A", test["batch"] == "B"]
    missed = codes - design @ np.linalg.lstsq(design, codes)[0]
    assert (missed.var(axis=0) > 0.96 * codes.var(axis=0)).all()


@pytest.mark.parametrize(
    "bend", [lambda u: np.exp(5 * u), lambda u: -(u**3), lambda u: np.tanh(3 * u)]
)
def test_the_count_falls_by_one_for_each_true_factor_however_it_is_bent(tmp_path, bend):
    table, hidden = sheet()
    run = instant(table.assign(a=bend(hidden[:, 0]), b=hidden[:, 1]), tmp_path, given=["a", "b"])
    assert run.effective_dimension("1%") == run.effective_dimension("auto") == 1
    assert run.summary["given"]["without"] == {"error": 0.01, "count": 3}


def test_irrelevant_columns_explain_nothing_and_change_no_count(tmp_path, rng):
    table = sheet()[0].assign(other=rng.normal(size=2400), label=rng.choice(BATCHES, 2400))
    run = instant(table, tmp_path, given=["other", "label"])
    assert run.effective_dimension("1%") == run.effective_dimension("auto") == 3
    assert abs(run.summary["given"]["explained"]) < 0.01
    assert not run.summary["given"]["aligned"]


def test_columns_that_leave_only_noise_need_no_variable(tmp_path):
    table, hidden = sheet(600, dimension=2)
    run = instant(table.assign(a=hidden[:, 0], b=hidden[:, 1]), tmp_path, given=["a", "b"])
    assert run.effective_dimension("1%") == run.effective_dimension("auto") == 0


def test_a_level_that_a_fold_never_trains_on_does_no_harm(tmp_path):
    table, hidden = sheet(400, dimension=2)
    sites = np.arange(400) // 10
    table = table.assign(site=sites, batch=np.where(sites == 0, "C", BATCHES[sites % 2]))
    run = instant(table.assign(t=hidden[:, 0]), tmp_path, given=["batch", "t"], group="site")
    assert run.effective_dimension("1%") == 1


def test_holes_bias_neither_the_effect_nor_the_count(tmp_path, rng):
    table, hidden = sheet(dimension=2)
    whole = instant(table.assign(t=hidden[:, 0]), tmp_path / "whole", given="t")
    gappy = table.mask(rng.random(table.shape) < 0.25).assign(t=hidden[:, 0])
    run = instant(gappy, tmp_path / "gappy", given="t")
    explained = (each.summary["given"]["explained"] for each in (run, whole))
    assert next(explained) == pytest.approx(next(explained), abs=0.02)
    assert run.effective_dimension("1%") == 1


def test_a_category_that_follows_from_a_given_column_takes_no_variable(tmp_path):
    table, hidden = sheet(dimension=2)
    table = table.assign(t=hidden[:, 0], side=np.where(hidden[:, 0] > 0, "up", "down"))
    run = instant(table, tmp_path, given="t", categories="side")
    assert run.effective_dimension("5%") == 1
    assert run.summary["accuracy"]["best"][0] > 0.97


@pytest.mark.parametrize("is_class", [False, True])
@pytest.mark.parametrize("further", [0, 1])
def test_a_target_needs_only_the_variables_that_the_given_column_lacks(
    tmp_path, rng, is_class, further
):
    table, hidden = sheet()
    y = np.sin(2 * hidden[:, 0]) + further * hidden[:, 1] + 0.2 * rng.normal(size=len(table))
    table = table.assign(t=hidden[:, 0], y=np.where(y > 0, "up", "down") if is_class else y)
    run = instant(table, tmp_path, given="t", target="y")
    assert run.summary["task"]["predictable"]
    assert run.effective_dimension("5%") == run.effective_dimension("auto") == further


@pytest.mark.parametrize(
    "shares",
    [
        pytest.param([[1, 1, 1, 1]] * 3, id="alike"),
        pytest.param([[8, 1, 1], [1, 1, 8], [1, 8, 1]], id="another commonest kind in each"),
        pytest.param([[1, 1, 0], [1, 1, 4]], id="a large kind in one alone"),
        pytest.param([[1, 1, 1, 0], [1, 1, 0, 1]], id="a kind of its own in each"),
    ],
)
def test_rows_of_one_kind_mix_across_batches_and_other_kinds_stay_apart(tmp_path, shares):
    table, kinds, centres = kinds_in_batches(shares)
    run = instant(table, tmp_path, given="batch", rank=4, scale="center", split="rows")
    codes, batches = run.encode(table), table["batch"].to_numpy()
    points = codes.filter(regex=r"^z\d").to_numpy()
    near = KDTree(points).query(points, 16)[1][:, 1:]
    by_chance = sum(np.mean(batches[kinds == k] != b) for k, b in zip(kinds, batches, strict=True))

    assert np.mean(kinds[near] == kinds[:, None]) > 0.99
    assert np.mean(batches[near] != batches[:, None], axis=1).sum() > 0.8 * by_chance
    moved = run.decode(codes.assign(batch="A"))[FEATURES].to_numpy()
    for kind in (0, 1):
        missed = moved[(batches == "B") & (kinds == kind)].mean(axis=0) - centres[0, kind]
        assert missed @ missed < 0.05 * np.sum((centres[1, kind] - centres[0, kind]) ** 2)


def test_aligning_batches_changes_no_rebuilt_row(tmp_path):
    table, _, _ = kinds_in_batches([[1, 1, 1, 1]] * 3)
    run = instant(table, tmp_path, given="batch", rank=3, scale="center", split="rows")
    aligned, plain = (run.encode(table, encoder=each) for each in (None, "linear"))
    assert run.summary["given"]["aligned"]
    assert np.abs(aligned["z1"] - plain["w1"]).max() > 0.1
    np.testing.assert_allclose(
        run.decode(aligned)[FEATURES], run.decode(plain)[FEATURES], atol=1e-3
    )


def test_batches_that_differ_only_by_their_means_are_not_aligned(tmp_path, rng):
    batches = rng.integers(3, size=900)
    values = (
        rng.normal(size=(900, 3)) @ rng.normal(size=(3, 16)) + rng.normal(size=(3, 16))[batches]
    )
    table = pd.DataFrame(values, columns=FEATURES).assign(batch=BATCHES[batches])
    run = instant(table, tmp_path, given="batch", rank=2)
    assert not run.summary["given"]["aligned"]
    np.testing.assert_allclose(codes_of(run, table), codes_of(run, table, encoder="pca"), atol=1e-4)


def test_the_gradient_in_the_scale_of_a_given_column_is_its_slope(rng):
    table, hidden = sheet(300)
    values = table.to_numpy(np.float32)
    rows = Sample(
        np.c_[values[:, :4], hidden[:, :2]].astype(np.float32),
        values,
        np.full(300, 1 / 300, np.float32),
    )
    objective = Objective(rows, rows.inputs[:30], rows, 4.0, 1.0, 0.4, np.array([0.5, 0.3]))
    point = beside_given(rng.normal(0, 0.5, (4, 1)), objective.scales)
    step = beside_given(np.zeros((4, 1)), np.array([0.01, -0.02]))
    rise = (objective(point + step).value - objective(point - step).value) / 2
    assert np.vdot(objective(point).gradient, step) == pytest.approx(rise, rel=0.05)
    assert not objective(point).gradient[:4, 1:].any()


@pytest.mark.slow
@pytest.mark.parametrize("task", ["numbers", "categories", "targets", "classes"])
def test_networks_read_the_given_columns(tmp_path, rng, task):
    table, hidden = sheet(3000, dimension=2)
    t, u = hidden.T
    options = {"given": "t"}
    if task == "numbers" or task == "categories":
        table = table.assign(t=t, side=np.where(t * u > 0, "up", "down"))
        options |= {"categories": "side"} if task == "categories" else {"exclude": "side"}
    else:
        noisy = t * u + 0.02 * rng.normal(size=(3, len(t)))
        own = {"y": noisy[0], "y2": noisy[1] + t, "y3": noisy[2] + u}
        own = own if task == "targets" else {"y": np.where(t * u > 0, "up", "down")}
        table, options = table.assign(t=t, **own), options | {"target": list(own)}
    train, checked, test = table[:2000], table[2000:2500], table[2500:]
    run = dimscan.fit(
        train, tmp_path, effort="quick", validation=checked, test=test, report=False, **options
    )
    networks = run.observables.where(run.observables["family"] == "network", drop=True)
    errors = networks["distortion"].min("model").dropna("kept")
    least = errors[0] * run.summary["total_variance"] / run.summary["test_d0"]
    assert least < 0.3 * run.summary["curves"]["pca"][int(errors["kept"][0])]
    assert run.effective_dimension("10%") == 1
