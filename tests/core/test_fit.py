"""Whole fits: known answers, promises kept on new rows, and resuming."""

import json

import numpy as np
import pytest
import xarray as xr
from helpers import Recorder, refused, relative_error, small_fit, snapshot, undrawn_copy
from matplotlib.image import imread
from sklearn.datasets import make_swiss_roll

import dimscan
from dimscan.datasets.synthetic import curved
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import split

QUICK = {"effort": "quick", "report": False}


def counts(run, curve="best"):
    return [row[curve] for row in run.summary["effective_dimension"]]


def test_a_sheet_in_twenty_columns_has_two_variables_and_then_noise(sheet_run):
    assert counts(sheet_run)[:3] == [2, 2, 2]
    assert sheet_run.effective_dimension("1%", "pca") > 5
    assert 2 <= sheet_run.summary["diagnostics"]["noise_after"] < 15
    assert any("looks like noise" in finding for finding in sheet_run.summary["findings"])


def test_the_summary_has_the_promised_form(sheet_run):
    summary = json.loads((sheet_run.path / "summary.json").read_text(), parse_constant=pytest.fail)
    curves, diagnostics = summary["curves"], summary["diagnostics"]
    assert set(curves) == {
        "pca",
        "columns",
        "linear_encoder",
        "ordered",
        "projected",
        "refined",
        "best",
    }
    assert (curves["best"][0], curves["refined"][0]) == (1, None)
    for rank, best in enumerate(curves["best"]):
        assert best in [curves[name][rank] for name in ("linear_encoder", "projected", "refined")]
    for name in curves:
        assert sheet_run.effective_dimension(0.01, name) == counts(sheet_run, name)[1]
    assert all(rate is None or rate > 0 for rate in diagnostics["rate"][1:])
    assert np.all(np.greater(diagnostics["perturbed_error"], curves["best"])[1:])
    assert np.all(np.less_equal(*(diagnostics[f"{p}validation_error"] for p in ("", "pca_"))))
    # Each rank has its own model, so within the noise one can be a little worse than the last.
    assert np.all(np.diff(np.log(diagnostics["validation_error"][:-1])) < 0.05)


def test_every_rank_delivers_the_error_on_its_curve(sheet, sheet_run):
    test = sheet[0][split(Dataset(sheet[0], ()), seed=0).test]
    for curve, nested in (("best", False), ("ordered", True)):
        for rank, promised in list(enumerate(sheet_run.summary["curves"][curve]))[1:]:
            if promised is not None:
                codes = sheet_run.encode(test, rank=rank, nested=nested)
                error = relative_error(sheet_run, test, sheet_run.decode(codes).to_numpy())
                assert error == pytest.approx(promised, rel=1e-3, abs=1e-12)


@pytest.mark.slow
def test_progress_says_what_is_trained_and_the_count_so_far(sheet, brief, tmp_path):
    dimscan.fit(sheet[0][:600], tmp_path, **brief)
    details = [detail for _, detail in brief["progress"].updates]
    assert details[0].startswith("for 1, 2 and 3 variables; best so far, about ")
    assert details[-1].endswith("best so far, about 2 at 1%")


def test_perturbed_codes_give_the_error_in_the_summary(sheet, sheet_run, rng):
    for rank in (2, 5, 20):
        codes = sheet_run.encode(sheet[1], rank=rank).to_numpy()
        noisy = codes + 0.01 * codes.std(axis=0) * rng.normal(size=codes.shape)
        error = relative_error(sheet_run, sheet[1], sheet_run.decode(noisy).to_numpy())
        assert error == pytest.approx(
            sheet_run.summary["diagnostics"]["perturbed_error"][rank], 0.2
        )


def test_the_figure_shows_the_summary(sheet_run):
    assert imread(sheet_run.path / "figures" / "rank_distortion.png").std() > 0.05
    lines = {
        line.get_label(): line for line in sheet_run.figures()["rank_distortion"].axes[0].lines
    }
    shown = lines["dimscan"].get_ydata()
    np.testing.assert_array_equal(shown, sheet_run.summary["curves"]["best"][: len(shown)])


@pytest.mark.slow
def test_a_rank_five_gaussian_gives_five_and_its_folded_models_are_named(rng, tmp_path):
    axes = np.linalg.qr(rng.normal(size=(12, 5)))[0].T
    run = dimscan.fit(rng.normal(size=(6000, 5)) @ axes, tmp_path / "run", **QUICK)
    assert counts(run) == [5] * 6
    assert set(run.summary["chosen"]["best"]) == {run.summary["chosen"]["nested"]} == {"pca"}
    assert "the data are linear" in run.summary["findings"][0]
    assert any(each["rank"] == 4 for each in run.summary["rejected"])


@pytest.mark.slow
def test_a_swiss_roll_is_unrolled(tmp_path):
    values, angle = make_swiss_roll(6000, random_state=0)
    run = dimscan.fit(values, tmp_path / "run", tolerance="1%", **QUICK)
    assert (counts(run)[1], counts(run, "pca")[1]) == (2, 3)
    codes = np.column_stack([run.encode(values, rank=2), np.ones(len(values))])
    length = angle**2  # along the spiral, nearly
    assert np.linalg.lstsq(codes, length)[1][0] < 0.1 * len(length) * length.var()


@pytest.mark.slow
def test_skewed_noise_gives_pca(rng, tmp_path, brief):
    run = dimscan.fit(rng.lognormal(size=(6000, 3)), tmp_path / "run", **brief)
    assert run.summary["curves"]["best"] == run.summary["curves"]["pca"]
    assert any(each["kept_gain"] > 0.5 for each in run.summary["rejected"])


@pytest.mark.slow
@pytest.mark.usefixtures("one_split")
def test_wide_data_count_what_the_projection_discards(tmp_path, brief):
    values = curved(rows=200, dimension=1, features=3000, noise=0.1, seed=0)
    run = dimscan.fit(values, tmp_path / "run", tolerance="0.5%", **brief)
    assert run.observables.inputs[run.observables.family == "network"].max() <= 70
    noise = np.mean(0.1**2 / values.var(axis=0))
    assert 0.95 * noise < run.summary["diagnostics"]["floor"] < 1.3 * noise
    test = values[split(Dataset(values, ()), seed=0).test]
    assert run.summary["chosen"]["best"][1] != "pca"
    rebuilt = run.decode(run.encode(test, rank=1)).to_numpy()
    assert relative_error(run, test, rebuilt) == pytest.approx(
        run.summary["curves"]["best"][1], 1e-3
    )
    assert "An error of 1% or less is out of reach. The floor is" in " ".join(
        run.summary["findings"]
    )
    with refused(r"0\.5% is out of reach\. The floor is \d"):
        run.encode(values, tolerance=0.005)


def test_too_few_rows_give_pca_and_say_so(rng, tmp_path):
    run = small_fit(rng.normal(size=(60, 3)), tmp_path / "run")
    assert run.summary["curves"]["best"] == run.summary["curves"]["pca"]
    assert "48 training rows are too few" in run.summary["findings"][0]
    assert dimscan.load(run.path).observables.family.values.tolist() == ["pca", *["columns"] * 3]


@pytest.mark.slow
def test_test_rows_decide_nothing(sheet, tmp_path, brief, rng):
    tests = {"like": sheet[1], "unlike": rng.permuted(sheet[1], axis=0)}
    like, unlike = (
        dimscan.fit(sheet[0][:600], tmp_path / name, test=test, tolerance=0.01, **brief)
        for name, test in tests.items()
    )
    assert like.summary["chosen"] == unlike.summary["chosen"]
    xr.testing.assert_equal(*(run.observables.validation_distortion for run in (like, unlike)))
    assert like.summary["curves"]["best"][2] < unlike.summary["curves"]["best"][2] / 2


@pytest.mark.usefixtures("sheet_budget")
@pytest.mark.slow
def test_a_broken_off_fit_resumes_to_the_same_result_with_one_worker(sheet, sheet_run, tmp_path):
    folder = undrawn_copy(sheet_run, tmp_path / "run")
    (folder / "summary.json").unlink()
    damaged = folder / "fits" / "network02_01.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-10])
    others = {path: path.stat().st_mtime_ns for path in damaged.parent.iterdir() if path != damaged}
    heard = Recorder()
    run = dimscan.fit(sheet[0], folder, report=False, effort="quick", workers=1, progress=heard)
    assert run.summary == sheet_run.summary
    assert all(path.stat().st_mtime_ns == written for path, written in others.items())
    assert any(f"{damaged} is damaged" in notice for notice in heard.notices)
    assert any(notice.startswith("Resuming") for notice in heard.notices)
    done = [done for done, _ in heard.updates]
    assert done == sorted(done)
    assert 0 < done[-1] <= heard.total


@pytest.mark.parametrize(
    ("verb", "options", "cause"),
    [
        (dimscan.fit, {"effort": "instant"}, "effort is quick there"),
        (dimscan.fit, {"effort": "quick", "tolerance": 0.02}, "tolerance is .* there"),
        (dimscan.fit, {"effort": "lazy"}, "quick, standard, thorough"),
        (dimscan.scan, {}, "made by dimscan fit"),
    ],
)
def test_another_run_is_refused_untouched(sheet, sheet_run, verb, options, cause):
    before = snapshot(sheet_run.path)
    with refused(cause):
        verb(sheet[0], sheet_run.path, report=False, **options)
    assert snapshot(sheet_run.path) == before
