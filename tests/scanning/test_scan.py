"""Whole scans from Python: their answers, their files and their flags."""

import json

import numpy as np
import pytest
import reference
import xarray as xr
from helpers import Recorder, planted, read_fit, undrawn_copy, write_fit
from matplotlib.image import imread
from safetensors.numpy import load_file

import dimscan
from dimscan.core.cache import StoredModel
from dimscan.intake.dataset import Dataset
from dimscan.intake.splits import split


@pytest.fixture
def copy(surface_run, tmp_path):
    return undrawn_copy(surface_run, tmp_path / "moved")


def mark(path, outcome):
    fit = read_fit(path)
    rest = ({}, {}) if outcome == "diverged" else (fit.measurements, fit.weights)
    write_fit(path, StoredModel({**fit.facts, "outcome": outcome}, *rest))


def test_a_curved_sheet_needs_two_variables_where_linear_models_need_many(surface_run):
    assert surface_run.effective_dimension("1%") == 2
    assert surface_run.effective_dimension(0.01, "pca") > 5
    linear, deep = surface_run.summary["depths"]
    assert linear["floor"] == pytest.approx(surface_run.summary["curves"]["pca"][6], rel=0.02)
    assert deep["floor"] < linear["floor"] / 10
    coupling = surface_run.observables.coupling.sel(temperature=0.01, rank=2, removed=1)
    assert abs(coupling.sel(depth=2)) > 10 * abs(coupling.sel(depth=0))


@pytest.mark.slow
def test_a_gaussian_of_rank_three_gains_nothing_from_curvature(rng, tmp_path):
    values = planted(rng, 4000, [3, 2, 1, 0, 0, 0, 0])
    options = {"depths": 2, "width": 32, "latents": 6, "points": 7, "t_min": 1e-3, "steps": 2000}
    run = dimscan.scan(values, tmp_path / "run", report=False, **options)
    assert [run.effective_dimension("1%", curve) for curve in ("vae", "pca", "best")] == [3, 3, 3]
    assert run.summary["chosen"]["best"][3] == "pca"


def test_the_summary_is_strict_json_in_the_promised_shape(surface_run):
    text = (surface_run.path / "summary.json").read_text()
    summary = json.loads(text, parse_constant=pytest.fail)
    assert summary == surface_run.summary
    assert summary["format_version"] == 1
    assert summary["features"] == [f"x{i}" for i in range(1, 11)]
    assert summary["rows"] == {"train": 2800, "validation": 600, "test": 600}
    assert {name: (curve[0], len(curve)) for name, curve in summary["curves"].items()} == {
        "pca": (1, 11),
        "vae": (1, 7),
        "best": (1, 11),
    }
    table = summary["effective_dimension"]
    assert [row["tolerance"] for row in table] == [0.05, 0.01, 0.005, 0.001, 0.0001, 0.00001]
    assert set(table[0]) == {
        "tolerance",
        "pca",
        "vae",
        "best",
        "interval",
        "intervals",
        "worst_feature",
    }
    assert table[-1]["vae"] is None
    assert summary["diagnostics"] == summary["depths"][0]  # no depth 4, so the first


def test_the_stored_models_give_the_reported_curve(surface, surface_run):
    """From the run's files and the raw test rows alone, in float64."""
    basis = load_file(surface_run.path / "basis.safetensors")
    test = (surface[split(Dataset(surface, ()), seed=0).test] - basis["mean"]) / basis["scale"]
    for rank, name in enumerate(surface_run.summary["chosen"]["best"]):
        if name == "pca":
            rebuilt = test @ basis["pca_axes"][:rank].T @ basis["pca_axes"][:rank]
        else:
            fit = read_fit(surface_run.path / "fits" / f"{name}.safetensors")
            layers = [fit.weights[key] for key in sorted(fit.weights) if "coder." in key]
            network = [layers[len(layers) // 2 :], layers[: len(layers) // 2]]
            codes = reference.encode(network, test)[0]
            codes[:, fit.measurements["latent"][rank:].astype(int)] = 0
            rebuilt = reference.decode(network, codes)
        error = np.sum((test - rebuilt) ** 2) / np.sum(test**2)
        assert error == pytest.approx(surface_run.summary["curves"]["best"][rank], 1e-3, 1e-12)


@pytest.mark.slow
def test_test_rows_decide_nothing(surface, tmp_path, rng):
    altered = surface.copy()
    altered[split(Dataset(surface, ()), seed=0).test] = 3 * rng.normal(size=(600, 10))
    options = {"depths": 0, "latents": 4, "points": 4, "t_min": 1e-3, "steps": 300}
    first, second = (
        dimscan.scan(values, tmp_path / name, report=False, **options)
        for name, values in (("a", surface), ("b", altered))
    )
    assert first.summary["chosen"] == second.summary["chosen"]
    for name in ("latent", "best_step", "validation_distortion", "local_gain"):
        xr.testing.assert_equal(first.observables[name], second.observables[name])
    assert first.summary["curves"]["vae"] != second.summary["curves"]["vae"]


def test_a_moved_run_opens_whole(surface_run, copy):
    loaded = dimscan.load(copy)
    assert loaded.summary == surface_run.summary
    xr.testing.assert_identical(loaded.observables, surface_run.observables)
    assert loaded.observables.rate.dims == ("depth", "temperature", "rank")


def test_six_figures_are_written_in_both_formats(surface_run):
    figures = surface_run.figures()
    assert len(figures) == 6
    for name in figures:
        path = surface_run.path / "figures" / name
        assert imread(path.with_suffix(".png")).std() > 0.05
        assert b"/Type3" not in path.with_suffix(".pdf").read_bytes()
    pca = figures["5_rank_distortion"].axes[0].lines[0].get_ydata()
    np.testing.assert_array_equal(pca, surface_run.summary["curves"]["pca"][: len(pca)])


def test_another_reading_needs_no_training(surface, surface_options, copy):
    heard = Recorder()
    reading = {"tolerance": "20%", "power_window": (1, 4)}
    run = dimscan.scan(surface, copy, report=False, **surface_options, **reading, progress=heard)
    assert not heard.updates
    assert run.summary["effective_dimension"][0]["tolerance"] == 0.2
    slope = np.polyfit(np.log([1, 2, 3, 4]), np.log(run.summary["diagnostics"]["curve"][1:5]), 1)[0]
    assert run.summary["diagnostics"]["power_law_exponent"] == pytest.approx(-slope)


def test_rounding_noise_past_the_last_rank_gives_no_utility_exponent(
    surface, surface_options, copy
):
    for path in (copy / "fits").iterdir():
        fit = read_fit(path)
        fit.measurements["distortion"][1:] = 0.01 + 1e-9 / np.arange(1, 7)
        fit.measurements["validation_distortion"][1:] = 0.01
        write_fit(path, fit)
    run = dimscan.scan(surface, copy, report=False, **surface_options, power_window=(2, 6))
    assert min(run.summary["diagnostics"]["utilities"]) > 0
    assert run.summary["diagnostics"]["utility_exponent"] is None


def test_a_diverged_fit_is_named_and_left_out(surface, surface_options, surface_run, copy):
    name = surface_run.summary["chosen"]["vae"][2]
    mark(copy / "fits" / f"{name}.safetensors", "diverged")
    heard = Recorder()
    summary = dimscan.scan(surface, copy, report=False, **surface_options, progress=heard).summary
    assert summary["fits"]["diverged"] == [name]
    assert name not in summary["chosen"]["vae"]
    assert None not in summary["curves"]["vae"]
    assert any("1 of 18 fits" in line and "diverged" in line for line in heard.warnings)


def test_when_every_fit_diverges_the_answer_is_pca(surface, surface_options, copy):
    for path in (copy / "fits").iterdir():
        mark(path, "diverged")
    summary = dimscan.scan(surface, copy, report=False, **surface_options).summary
    assert summary["curves"]["vae"] == [1] + [None] * 6
    assert summary["curves"]["best"] == summary["curves"]["pca"]


def test_a_vae_that_needs_more_variables_than_pca_is_said_to(surface, surface_options, copy):
    for path in (copy / "fits").iterdir():
        fit = read_fit(path)
        fit.measurements["distortion"][1:6] = 0.9
        write_fit(path, fit)
    with pytest.warns(UserWarning, match="PCA needs fewer variables"):
        dimscan.scan(surface, copy, report=False, **surface_options, tolerance=0.5)


@pytest.mark.slow
def test_a_starved_fit_is_flagged_and_a_single_point_fits_no_threshold(surface, tmp_path):
    heard = Recorder()
    options = {"protocol": "paper", "depths": 1, "temperature": 1e-3, "steps": 150}
    run = dimscan.scan(surface, tmp_path / "run", report=False, **options, progress=heard)
    flags = run.summary["fits"]
    assert flags["out_of_budget"] == flags["not_at_equilibrium"] == ["depth1_T1.00000e-03"]
    assert heard.warnings == run.summary["warnings"]
    assert ["out of budget" in line for line in heard.warnings[:2]] == [True, False]
    assert set(run.summary["diagnostics"]["thresholds"]) == {None}
    done = [done for done, _ in heard.updates]
    assert done == sorted(done)
    assert heard.updates[-1] == (heard.total, "1 of 1 fits")


def test_too_few_latents_are_flagged(surface_run):
    flagged = surface_run.summary["fits"]["all_latents_active"]
    assert "depth0_T1.00000e-04" in flagged
    assert "depth0_T1.00000e+00" not in flagged


@pytest.mark.parametrize("shape", [(20, 1), (25, 300)], ids=["one column", "wide"])
@pytest.mark.slow
def test_the_smallest_and_widest_data_give_finite_curves(rng, tmp_path, shape):
    options = {"depths": 1, "width": 4, "latents": 1, "points": np.int64(2), "steps": 50}
    with (
        pytest.warns(UserWarning, match="rows are tested, so the intervals"),
        pytest.warns(UserWarning, match="rows are held out to test"),
    ):
        run = dimscan.scan(
            rng.normal(size=shape), tmp_path / "run", report=False, **options, workers=1
        )
    assert all(np.min(curve) >= 0 for curve in run.summary["curves"].values())
