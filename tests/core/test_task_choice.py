"""The linear models against their closed forms, and the rules that choose among predictors."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import (
    Recorder,
    candidate,
    core_fit,
    equal_rows,
    planted,
    problem_of,
    small_fit,
    split_of,
)
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression, LogisticRegression

from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.core.folding import PredictionFoldingTest
from dimscan.core.leaderboard import Leaderboard, PredictionRule
from dimscan.methods.variables import most_predictive_first
from dimscan.models.networks import Autoencoder, NetworkVariables
from dimscan.numerics.intervals import excess_band
from dimscan.numerics.regression import Line, logistic, modes, ridge

pytestmark = pytest.mark.usefixtures("untrained")


@given(st.integers(0, 1000), st.integers(1, 3))
def test_the_leading_modes_are_the_best_fit_of_their_rank(seed, rank):
    rng = np.random.default_rng(seed)
    scores = PCA().fit_transform(rng.normal(size=(50, 6)))
    targets = scores @ rng.normal(size=(6, 4)) + rng.normal(size=(50, 4))
    targets -= targets.mean(axis=0)
    variances = scores.var(axis=0)
    found = modes(ridge(scores.T @ targets / 50, variances, 0), variances)

    fitted = LinearRegression().fit(scores, targets).predict(scores)
    left, singular, right = np.linalg.svd(fitted, full_matrices=False)
    codes = scores @ found.weights[:, :rank]
    np.testing.assert_allclose(
        codes @ found.patterns[:rank], left[:, :rank] * singular[:rank] @ right[:rank], atol=1e-8
    )
    np.testing.assert_allclose(found.variances, singular**2 / 50)
    np.testing.assert_allclose(codes.T @ codes / 50, np.eye(rank), atol=1e-8)


def test_logistic_regression_is_scikit_learns_and_a_lower_rank_is_refitted(rng):
    scores = PCA().fit_transform(planted(rng, 600, [9, 4, 1, 0.2, 0.05]))
    labels = np.argmax(scores @ rng.normal(size=(5, 4)) + rng.gumbel(size=(600, 4)), axis=1)
    classes, weights = np.eye(4)[labels], rng.dirichlet(np.full(600, 5))
    full = logistic(scores, classes, weights, 0.01, Line(np.zeros((5, 4)), np.zeros(4)))
    peer = LogisticRegression(C=1 / 0.01, tol=1e-10).fit(scores, labels, sample_weight=weights)
    np.testing.assert_allclose(full.slopes, peer.coef_.T, atol=5e-3)

    def objective(line):
        logits = line(scores)
        surprise = np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(600), labels]
        return weights @ surprise + 0.005 * np.sum(line.slopes**2)

    low, found = logistic(scores, classes, weights, 0.01, full, 1), modes(full, scores.var(axis=0))
    cut = Line(found.weights[:, :1] @ found.patterns[:1], full.intercept)
    assert np.linalg.matrix_rank(low.slopes) == 1
    assert objective(full) < objective(low) < objective(cut) - 1e-3


def test_curves_are_test_errors_and_counts_apply_to_their_excess(rng, tmp_path):
    def rows(count):
        features = planted(np.random.default_rng(count), count, np.ones(5)) * [9, 5, 3, 2, 1]
        targets = features[:, 3:] @ [[1, 1, 0], [0.5, 0, 0.9]] + rng.normal(size=(count, 3))
        return pd.DataFrame(np.hstack([features, targets]), columns=list("abcdeuvw"))

    train, checked, test = rows(3000), rows(1000), rows(2000)
    options = {"target": list("uvw"), "validation": checked, "test": test, "scale": "center"}
    run, train = small_fit(train, tmp_path / "run", **options), pd.concat([train, checked])
    wanted, curves = test[list("uvw")].to_numpy(), run.summary["curves"]
    whole = np.sum((wanted - train[list("uvw")].mean().to_numpy()) ** 2)
    for rank in range(4):
        predicted = run.predict(test[list("abcde")], rank=rank, progress=Recorder()).to_numpy()
        assert curves["best"][rank] == pytest.approx(
            np.sum((wanted - predicted) ** 2) / whole, 1e-5
        )
    for rank in range(1, 6):
        pca = PCA(rank).fit(train[list("abcde")])
        peer = LinearRegression().fit(pca.transform(train[list("abcde")]), train[list("uvw")])
        missed = wanted - peer.predict(pca.transform(test[list("abcde")]))
        assert curves["pca"][rank] == pytest.approx(np.sum(missed**2) / whole, 1e-5)

    floor = run.summary["task"]["irreducible"]
    excess = (np.array(curves["best"]) - floor) / (1 - floor)
    np.testing.assert_allclose(run.summary["excess"]["best"], excess, atol=1e-9)
    assert [run.effective_dimension(each) for each in (1.01 * excess[1], 0.99 * excess[1])] == [
        1,
        2,
    ]
    assert run.effective_dimension("1%", "pca") == 5


def test_test_rows_choose_no_model(rng, tmp_path):
    table = pd.DataFrame(rng.normal(size=(300, 4)), columns=list("abcd")).eval("y = a + b + d / 9")
    table["y"] += rng.normal(size=300)
    one, other = (
        small_fit(
            table[:200], tmp_path / f"{sign}", target="y", test=table[200:].eval(f"y = {sign} * y")
        )
        for sign in (1, -1)
    )
    for key in ("reference_rank", "linear_penalty", "validation_error"):
        assert one.summary["task"][key] == other.summary["task"][key]
    assert (one.effective_dimension("5%"), other.effective_dimension("5%")) == (1, 0)
    assert "did worse than the mean on the test rows" in other.summary["findings"][0]


@pytest.mark.parametrize("classes", [False, True])
@pytest.mark.slow
def test_noise_is_seldom_found_predictable(tmp_path, classes):
    found = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        target = rng.choice(list("xyz"), 200) if classes else rng.normal(size=(200, 3))
        run = small_fit(rng.normal(size=(200, 6)), tmp_path / f"{seed}", target=target)
        found += run.summary["task"]["reference_rank"] > 0
    assert found <= 1


@pytest.mark.parametrize("seed", range(5))
def test_a_few_extreme_rows_do_not_hide_a_close_fit(seed):
    rng = np.random.default_rng(seed)
    features = rng.lognormal(0, 2, (200, 3))
    data = split_of(features, target=features[:, :2] + rng.normal(0, 0.1, (200, 2)))
    assert core_fit(data).summary.task.reference_rank == 2


@pytest.mark.slow
def test_folds_test_every_row_and_repeats_share_the_split(rng, tmp_path):
    features = rng.normal(size=(240, 4))
    labels = np.where(features[:, 0] + rng.normal(0, 0.5, 240) > 1.2, "rare", "common")
    run = small_fit(features, tmp_path / "run", target=labels, folds=4, repeats=2)
    summary = run.summary
    assert (summary["intervals"]["units"], summary["folds"]["count"]) == (240, 4)
    assert summary["task"]["scores"]["best"]["accuracy"][0] == pytest.approx(
        np.mean(labels == "common")
    )
    assert summary["folds"]["effective_dimension"][0]["best"] == [1] * 4
    assert summary["repeats"]["variables"][0]["correlation"] == pytest.approx([1])
    assert "4-fold" in run.report().read_text()


def test_the_interval_on_an_excess_covers_it(rng):
    """Three models of y = s + t + noise: none, s alone, and both."""
    covered = 0
    for _ in range(1000):
        s, t, noise = rng.normal(0, [[2], [1], [1]], (3, 150))
        errors = np.column_stack([s + t + noise, t + noise, noise]) ** 2
        low, high = excess_band(errors - errors[:, [2]])[:, 1]
        covered += low <= 1 / 5 <= high
    assert 920 < covered < 975


def measured(*errors, rng, **more):
    """A model with these mean errors from K = 0, each known to about 0.01."""
    by_unit = np.array(errors)[:, None] / 100 + rng.normal(0, 7e-4, (len(errors), 100))
    by_unit += (np.array(errors) - by_unit.sum(axis=1))[:, None] / 100
    own = {"validation_by_unit": by_unit, "validation_distortion": np.array(errors)}
    return own | {name: np.full(len(errors), value) for name, value in more.items()}


@pytest.mark.parametrize(
    ("linear", "network", "signs", "leaders", "reference"),
    [
        ([1, 0.5, 0.3], [1, 0.49, 0.29], {}, "lll", 2),
        ([1, 0.5, 0.3], [1, 0.45, 0.29], {}, "lnl", 2),
        ([1, 0.5, 0.3], [1, 0.205, 0.2], {}, "lnn", 1),
        ([1, 0.5, 0.3], [1, 0.1, 0.1], {"torn": 0.15}, "lll", 2),
        ([1, 0.5, 0.3], [1, 0.1, 0.1], {"kept_gain": 0.9}, "lll", 2),
        ([1, 0.5], [1, 0.5, 0.485], {}, "lln", 1),
        ([1, 0.99, 0.985], [1, 1, 1], {}, "lll", 0),
    ],
)
def test_only_a_clear_gain_adds_a_network_or_a_variable(
    rng, linear, network, signs, leaders, reference
):
    found = measured(*linear, rng=rng)
    lines = [candidate(f"linear{k}", found, [k], "baseline") for k in range(len(linear))]
    rival = candidate("n", measured(*network, rng=rng, **signs), range(len(network)))
    board = Leaderboard(PredictionRule(1000), [*lines, rival])
    assert "".join(each.name[0] for each in board.leaders) == leaders
    assert board.floor_rank == reference


@pytest.mark.parametrize(("sums", "leader"), [(0.205, "sums"), (0.215, "n"), (0.3, "n")])
def test_preferring_a_simpler_model_never_costs_a_variable(rng, sums, leader):
    found = measured(1, 0.9, rng=rng)
    lines = [candidate(f"linear{k}", found, [k], "baseline") for k in range(2)]
    simple = replace(candidate("sums", measured(1, sums, rng=rng), [1]), complexity=0)
    network = candidate("n", measured(1, 0.201, 0.2, rng=rng), range(3))
    board = Leaderboard(PredictionRule(1000), [*lines, simple, network])
    assert (board.leaders[1].name, board.floor_rank) == (leader, 1)


def test_the_variable_that_tells_most_comes_first(rng):
    values = rng.normal(size=(500, 3))
    rows = equal_rows(np.column_stack([values, values @ [0.1, 3, 1]]))
    encoder, decoder = np.eye(4, 6), np.array([[0.1], [3], [1], [0]])
    model = NetworkVariables.plain(
        Autoencoder((encoder,), (decoder,), (), np.ones(3)), np.arange(3)
    )
    codes = most_predictive_first(model, rows, SQUARED_ERROR).encode(rows.values, 3)
    np.testing.assert_allclose(codes, values[:, [1, 2, 0]], atol=1e-6)


class Known:
    """A predictor, from its two halves."""

    has_linear_encoder = False

    def __init__(self, encode, decode):
        self.encode, self.decode = lambda rows, rank: encode(rows), decode


def test_a_snake_through_the_targets_is_torn_and_a_noisy_sheet_is_not(rng):
    def bent(points):
        return np.column_stack([points, np.cos(3 * points)])

    def along(rows):  # six passes, every other one backward
        passes = np.clip(np.floor(3 * rows[:, 1] + 3), 0, 5)
        return (passes + (0.5 + 0.499 * rows[:, 0] * (-1) ** passes))[:, None]

    def back(codes):
        passes, part = np.divmod(codes[:, 0], 1)
        return bent(np.column_stack([(2 * part - 1) * (-1) ** passes, (passes - 2.5) / 3]))

    def teacher(rows):
        return bent(rows[:, :2])

    points = rng.uniform(-1, 1, (6000, 3))  # the third tells nothing
    targets = teacher(points) + rng.normal(0, 0.5, (6000, 4))
    test = PredictionFoldingTest(problem_of(np.hstack([points, targets]), 4), rng)
    assert test(Known(along, back), 1, teacher).torn > 0.2
    assert test(Known(lambda rows: rows[:, :2], bent), 2, teacher) == (0, 0)
