"""The error on hidden cells, the signal count, and what is said of noisy data."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from helpers import Recorder, cli, core_fit, equal_rows, instant, refusal, refused, undrawn_copy
from scipy.optimize import isotonic_regression

import dimscan
from dimscan import EffectiveVariables
from dimscan.core.hidden import HiddenErrors, in_folds, in_patterns, is_smooth
from dimscan.core.signal import count_interval, signal_count
from dimscan.core.summary import just_above
from dimscan.datasets.synthetic import curved
from dimscan.numerics.gaussian import Gaussian
from dimscan.report.sentences import answer
from dimscan.store.summary_json import from_json


def noisy(rng, rows, columns, rank, noise):
    """Of unit variance in all, in equal components and the same noise in every column."""
    axes = np.linalg.qr(rng.normal(size=(columns, columns)))[0][:rank]
    signal = rng.normal(size=(rows, rank)) @ axes * np.sqrt((1 - noise) * columns / max(1, rank))
    return signal + np.sqrt(noise) * rng.normal(size=(rows, columns))


@pytest.fixture(scope="module")
def values():
    return noisy(np.random.default_rng(0), 1500, 40, rank=4, noise=0.6)


@pytest.fixture(scope="module")
def noisy_run(values, tmp_path_factory):
    return instant(values, tmp_path_factory.mktemp("noisy") / "run", scale="center")


def test_the_floor_is_the_noise_and_what_it_costs_the_codes(noisy_run):
    signal = noisy_run.summary["signal"]
    # Each score is known from 36 of 40 cells, up to this variance.
    doubt = 1 / (1 / 4 + 0.9 / 0.6)
    assert signal["floor"] == pytest.approx(0.6 + 4 * doubt / 40, abs=0.03)
    assert signal["floor_interval"][0] < signal["floor"] < signal["floor_interval"][1]
    assert signal["count"] == signal["pca_count"] == 4
    assert signal["interval"][0] <= 4 <= signal["interval"][1]
    assert noisy_run.summary["diagnostics"]["noise_after"] == 4
    assert signal["curve"][0] == 1
    assert signal["curve"][4] == signal["floor"]


@pytest.mark.parametrize(
    ("rows", "columns", "rank", "noise"),
    [(600, 20, 1, 0.1), (600, 50, 7, 0.5), (120, 300, 3, 0.8), (600, 25, 0, 1), (80, 200, 0, 1)],
)
def test_the_count_is_the_planted_rank(rng, rows, columns, rank, noise):
    summary = core_fit(noisy(rng, rows, columns, rank, noise), encoder="pca").summary
    assert summary.best.count("auto") == summary.signal_count == rank


@pytest.mark.parametrize("rank", [0, 3])
def test_holes_neither_make_signal_nor_hide_it(rng, rank):
    values = noisy(rng, 800, 30, rank, 0.5)
    values[rng.random(values.shape) < 0.3] = np.nan
    assert core_fit(values).summary.signal_count == rank


def test_a_sheet_with_little_noise_has_its_floor_at_that_noise(instant_run):
    signal, whole = instant_run.summary["signal"], instant_run.summary["curves"]["best"]
    assert signal["count"] in (2, 3, 4)
    assert signal["floor"] < 4 * whole[signal["count"]]


@pytest.mark.slow
def test_what_hiding_costs_is_not_called_noise(rng):
    centre, height = rng.uniform([20, 0.3], [35, 1], (1500, 2)).T[..., None]
    peaks = height * np.exp(-(((np.arange(60) - centre) / 4) ** 2))
    values = peaks + 0.002 * rng.normal(size=peaks.shape)
    summary = core_fit(values, scale="center").summary
    signal, noise = summary.signal, 0.002**2 / values.var(axis=0).mean()
    assert signal["count"] in (2, 3)
    assert signal["unshared"] == pytest.approx(noise, rel=0.3)
    assert signal["floor"] > 10 * noise
    assert any("the cost of hiding" in each for each in summary.findings)


def test_a_spectrum_that_only_fades_has_no_floor(rng, tmp_path):
    axes = np.linalg.qr(rng.normal(size=(12, 12)))[0]
    run = instant(rng.normal(size=(1200, 12)) * 0.55 ** np.arange(12) @ axes, tmp_path)
    summary, said = run.summary, Recorder()
    assert summary["signal"]["count"] is summary["signal"]["floor"] is None
    assert summary["diagnostics"]["noise_after"] is run.effective_dimension("auto") is None
    assert any("claims no noise" in each for each in summary["findings"])
    codes = run.encode(np.zeros((3, 12)), tolerance="auto", progress=said)
    assert codes.shape[1] == run.effective_dimension(0.01)
    assert "auto takes 1% instead" in said.warnings[0]


def test_components_on_hidden_cells_match_a_direct_solve(rng):
    axes, variances = np.linalg.qr(rng.normal(size=(12, 12)))[0][:2], np.array([9, 4, 0.5])
    gaussian, rows = Gaussian(np.zeros(12), axes, variances), equal_rows(rng.normal(size=(30, 12)))
    hidden = in_folds(rows, np.arange(12), False, rng)
    covariance = axes.T * (variances[:2] - 0.5) @ axes + 0.5 * np.eye(12)
    expected = 0
    for row, unseen, weight in zip(hidden.values, hidden.unseen, hidden.weights, strict=True):
        slopes = np.linalg.solve(covariance[~unseen][:, ~unseen], covariance[~unseen][:, unseen])
        expected += weight * np.sum((row[unseen] - row[~unseen] @ slopes) ** 2)
    found = HiddenErrors(hidden, np.arange(30), gaussian).of_components
    assert found[:, 2].sum() == pytest.approx(expected, rel=1e-3)


def errors_of(curve, rng):
    return np.array(curve) * rng.uniform(0.5, 1.5, (300, 1))


def test_a_change_of_model_within_the_noise_does_not_move_its_onset(rng):
    errors = errors_of([1, 0.6, 0.4, *[0.2] * 9, *[0.199] * 4], rng)
    assert signal_count(errors, 24, np.ones(16, bool)) == 3


@pytest.mark.parametrize("gain", [4, 8, 100])
def test_an_even_misfit_is_no_noise_if_the_next_rank_removes_it(rng, gain):
    errors = errors_of([1, 0.3, 2e-3, *[2e-3 / gain] * 9], rng)
    assert signal_count(errors, 24, np.ones(12, bool)) == 3


def test_smoothed_noise_is_hidden_in_runs_with_a_margin(rng):
    white = rng.normal(size=(200, 104))
    smoothed = np.lib.stride_tricks.sliding_window_view(white, 5, axis=1).mean(axis=2)
    assert is_smooth(smoothed)
    assert not is_smooth(white)
    hidden = in_folds(equal_rows(smoothed), np.arange(100), True, rng)
    for shift in range(-4, 5):
        assert hidden.unseen[np.roll(hidden.scored, shift, axis=1)].all()


def test_each_cell_of_a_few_rows_is_hidden_once_and_an_angle_whole(rng):
    owners = np.array([*range(20), 3])
    hidden = in_folds(equal_rows(rng.normal(size=(9, 21))), owners, False, rng)
    assert (pd.DataFrame(hidden.scored).groupby(hidden.rows).sum() == 1).all(axis=None)
    assert (hidden.scored[:, 3] == hidden.scored[:, 20]).all()


def test_cells_are_hidden_in_the_patterns_that_holes_have(rng):
    values, patterns = rng.normal(size=(60, 8)), np.zeros((2, 8), bool)
    patterns[0, :4] = patterns[1, 6:] = True
    values[:20, :4] = np.nan
    hidden = in_patterns(equal_rows(values), patterns, rng)
    assert {tuple(each) for each in hidden.scored} == {tuple(each) for each in patterns}
    assert (hidden.unseen == hidden.scored).all()  # and on top of no other hole


def test_auto_is_taken_wherever_a_tolerance_is(noisy_run, values, tmp_path):
    assert noisy_run.encode(values, tolerance="auto").shape == (1500, 4)
    assert noisy_run.encode(values, tolerance="AUTO", encoder="pca").shape == (1500, 4)
    assert noisy_run.explain(tolerance="auto").rank == 4
    assert len(noisy_run.export(tmp_path, tolerance="auto")) == 2
    model = EffectiveVariables("auto", effort="instant", encoder="pca").fit(values)
    assert model.n_components_ == 4


@pytest.mark.slow
def test_the_answer_for_noisy_data_has_no_dash_and_ends_with_a_command(values, tmp_path):
    np.save(tmp_path / "x.npy", values)
    said = cli("fit", "x.npy", "-o", "run", "--effort=instant", "--no-report", cwd=tmp_path).stdout
    assert re.search(r"4 variables carry what the columns share; the other (6[4-9]|70)%", said)
    table = [line.split() for line in said.splitlines() if line.strip()[:1].isdigit()]
    assert not any("-" in cells or "–" in cells for cells in table)
    command = shlex.split(said.splitlines()[-1].split(": dimscan ")[1])
    assert "auto" in command
    assert cli(*command, cwd=tmp_path).returncode == 0
    assert pd.read_csv(tmp_path / command[-1]).shape == (1500, 4)


def test_no_message_advises_a_rank_in_the_noise(rng, tmp_path):
    values = noisy(rng, 100, 300, 3, 0.6)
    run = instant(values, tmp_path)
    with refused(r"out of reach.*or --tolerance auto") as caught:
        run.encode(values, tolerance="1%")
    assert "--rank" not in str(caught.value)
    run.encode(values, rank=40, progress=(said := Recorder()))
    assert "After 3 they copy noise" in " ".join(said.notices)


@pytest.mark.slow
def test_pure_noise_is_an_answer_of_no_variable(rng, tmp_path, capsys):
    np.save(path := tmp_path / "x.npy", rng.normal(size=(400, 12)))
    run = instant(path, tmp_path / "run", report=True)
    assert "the columns share nothing" in (run.path / "report.html").read_text()
    said = refusal(capsys, "encode", run.path, path, "--tolerance=auto", "-o", tmp_path / "z.npy")
    assert "0 variables" in said
    assert "--rank 1" in said


def test_a_nearly_constant_feature_is_not_named_as_the_worst(rng, tmp_path):
    frame = pd.DataFrame(noisy(rng, 600, 10, 2, 0.002), columns=list("abcdefghij"))
    frame /= frame.std()
    frame["corner"] = 1e-3 * rng.normal(size=600)
    run = instant(frame, tmp_path, scale="center", encoder="pca")
    worst, errors = run.summary["effective_dimension"][1]["worst_feature"], run.explain().features
    assert errors["error"].idxmax() == "corner" == errors.index[-1]
    assert worst["name"] == errors["error"].drop("corner").idxmax()


def test_a_run_without_a_signal_says_how_to_get_one(noisy_run, values, tmp_path):
    folder = undrawn_copy(noisy_run, tmp_path / "old")
    stored = pd.read_json(folder / "summary.json", typ="series", precise_float=True)
    (folder / "summary.json").write_text(stored.drop("signal").to_json(double_precision=15))
    with refused("no signal count.*Fit its data again"):
        dimscan.load(folder).encode(values, tolerance="auto")
    assert instant(values, folder, scale="center").effective_dimension("auto") == 4


@pytest.mark.slow
def test_networks_are_trained_at_the_signal_count_and_none_above(rng, tmp_path, brief):
    train, validation, test = np.split(noisy(rng, 900, 24, 5, 0.4), [600, 750])
    run = dimscan.fit(train, tmp_path, validation=validation, test=test, **brief)
    ranks = {int(path.name[7:9]) for path in run.path.rglob("fits/network*")}
    assert {1, 2, 3, 5} <= ranks <= {1, 2, 3, 4, 5}


@pytest.mark.parametrize("axes", [4, 11])
def test_held_out_variances_are_made_to_fall_by_isotonic_regression(rng, axes):
    found = np.linspace(3, 1, 12) + rng.uniform(0, 1, 12)
    errors = np.cumsum(found[::-1])[::-1]
    variances = Gaussian.of_errors(np.eye(axes, 12), errors).variances
    pooled, weights = np.append(found[:axes], found[axes:].mean()), [1] * axes + [12 - axes]
    expected = isotonic_regression(pooled, weights=weights, increasing=False).x
    np.testing.assert_allclose(np.pad(variances, (0, axes + 1 - len(variances)), "edge"), expected)


def noisy_sheet(rng, rows, dimension, noise):
    sheet = curved(rows, dimension, 60, 0, seed=int(rng.integers(2**31)))
    return np.sqrt(1 - noise) * sheet / sheet.std(axis=0) + noise**0.5 * rng.normal(
        size=sheet.shape
    )


@pytest.mark.parametrize(("rows", "dimension"), [(300, 2), (300, 3), (2100, 2), (2100, 4)])
def test_the_count_of_a_noisy_sheet_is_its_dimension(rng, tmp_path, rows, dimension):
    signal = instant(noisy_sheet(rng, rows, dimension, 0.1), tmp_path).summary["signal"]
    assert signal["count"] == dimension
    assert signal["interval"][0] <= dimension <= signal["interval"][1] <= dimension + 2
    assert signal["pca_count"] >= dimension + 2


def test_a_count_that_weighted_sums_miss_names_the_ways_to_all_of_the_signal(rng, tmp_path):
    run = instant(values := noisy_sheet(rng, 400, 2, 0.25), tmp_path)
    linear, summary = run.summary["signal"]["linear_count"], from_json(run.summary)
    codes = run.encode(values, tolerance="auto", progress=(said := Recorder()))
    assert codes.shape[1] == 2
    for text in (said.warnings[0], answer(summary, "auto")):
        assert re.search(f"--effort quick.*need {linear} .*--encoder linear", text)
    assert run.encode(values, tolerance="auto", encoder="linear").shape[1] == linear > 2
    assert not summary.in_noise(just_above(summary.best.errors[linear]))


def test_a_curve_that_ends_only_with_the_rows_has_no_floor(rng):
    values = rng.normal(size=(50, 200)) / np.arange(1, 201) ** 0.6 @ rng.normal(size=(200, 300))
    assert core_fit(values, encoder="pca").summary.signal_count is None


@pytest.mark.parametrize(("agreement", "has_count"), [(0.7, True), (1, False)])
def test_a_mixed_table_has_a_count_if_its_curve_only_creeps(rng, tmp_path, agreement, has_count):
    """Each pair of categories shares seven directions, which all together outnumber the columns."""
    table = pd.DataFrame(noisy(rng, 2500, 12, 2, 0.2)).add_prefix("x")
    for pair, own in enumerate(rng.integers(8, size=(4, 2500))):
        for side in "ab":
            levels = np.where(rng.random(2500) < agreement, own, rng.integers(8, size=2500))
            table[f"{side}{pair}"] = np.array(list("abcdefgh"))[levels]
    summary = from_json(instant(table, tmp_path, categories="auto", encoder="pca").summary)
    assert (summary.signal_count is not None) == has_count
    assert summary.headline.rank < table.shape[1]
    if has_count:
        low, high = summary.signal["interval"]
        assert f"cannot tell {low} from {high}" in answer(summary, summary.headline.tolerance)


def test_the_interval_holds_a_count_that_a_slightly_other_fit_would_give(rng):
    def interval(gain):
        errors = errors_of([1, 0.5, 0.2 + 0.8 * gain, *[0.2] * 9], rng)  # alike in every unit
        curved = np.ones(12, int)
        return count_interval(errors, signal_count(errors, 100, curved), 100, curved, 0)

    assert list(map(interval, (0.001, 0.025, 0.035, 0.1))) == [[2, 2], [2, 3], [2, 3], [3, 3]]


def test_the_interval_of_pure_noise_is_no_variable(rng):
    assert core_fit(rng.normal(size=(600, 40)), encoder="pca").summary.signal["interval"] == [0, 0]
