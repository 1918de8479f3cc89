"""A fast scan of many rows chooses on a sample, and reports what all test rows say."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr
from helpers import SMALL_SCAN, read_fit, same_run, undrawn_copy, write_fit

import dimscan
from dimscan.core import evaluation as held_out
from dimscan.core.problem import TEST_ROWS, Problem
from dimscan.core.search import Search
from dimscan.intake.prepare import prepare
from dimscan.intake.read import read
from dimscan.numerics.pca import truncation_errors
from dimscan.numerics.rows import Rows
from dimscan.read_options import ReadOptions
from dimscan.scanning import method as sampling
from dimscan.settings import ReportOptions, ScanSettings

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture
def small_samples(monkeypatch):
    """The surface has 600 rows in each part."""
    monkeypatch.setattr(sampling, "_VALIDATION_ROWS", 200)
    monkeypatch.setattr(sampling, "_TEST_ROWS", 100)


@pytest.fixture
def data(surface):
    return prepare(read(surface, ReadOptions()), 0, True).data


def samples_of(data, **settings):
    """The validation and the test rows that a scan's workers measure on, unless those are all."""
    goal = sampling.ScanGoal.of(ScanSettings(**settings), ReportOptions())
    method = sampling.GridMethod(Search(data, goal.problem(data), goal))
    return method.workload().trainer.arguments[-1]


def test_few_rows_are_all_used(data):
    assert samples_of(data) is None


def test_only_the_fast_protocol_samples(data, small_samples):
    samples = samples_of(data)
    assert [len(rows.values) for rows in samples] == [200, 100]
    assert samples_of(data, protocol="paper") is None


def test_one_extreme_row_keeps_its_share_of_the_error(rng):
    rows = Rows(rng.normal(size=(20_000, 5)).astype(np.float32), rng.dirichlet(np.full(20_000, 9)))
    rows.values[7] = 300  # about four fifths of the whole
    for _ in range(5):
        sample = rows.sample_with_extremes(500, rng)[1]
        assert sample.mean_square() == pytest.approx(rows.mean_square(), rel=0.05)


def test_chosen_models_are_measured_on_all_test_rows_and_only_once(
    surface, surface_options, surface_run, tmp_path, monkeypatch
):
    copy = undrawn_copy(surface_run, tmp_path / "copy")
    for path in (copy / "fits").iterdir():
        fit = read_fit(path)
        fit.measurements["distortion"][:] *= 2
        write_fit(path, replace(fit, facts=fit.facts | {sampling.SAMPLED: True}))
    measured, sums = [], held_out.error_sums

    def counted(model, ranks, problem, part, *rest, **options):
        if part == TEST_ROWS:
            measured.append(b"".join(each.tobytes() for each in model.identity()))
        return sums(model, ranks, problem, part, *rest, **options)

    monkeypatch.setattr(held_out, "error_sums", counted)
    found, wanted = (
        dimscan.scan(surface, copy, report=False, **surface_options).summary,
        surface_run.summary,
    )
    assert len(measured) == len(set(measured)) > 1
    assert found["chosen"] == wanted["chosen"]
    assert (
        found["effective_dimension"][1]["interval"] == wanted["effective_dimension"][1]["interval"]
    )
    # NumPy and JAX round differently in float32.
    np.testing.assert_allclose(found["curves"]["best"], wanted["curves"]["best"], 1e-3)
    for own, other in zip(found["depths"], wanted["depths"], strict=True):
        np.testing.assert_allclose(own["curve"], other["curve"], 1e-3)
        assert own["identity_r2"] == pytest.approx(other["identity_r2"], abs=1e-3)


@pytest.mark.slow
def test_a_sampled_scan_is_the_same_however_it_is_run(table, serial_run, small_samples, tmp_path):
    def scan(name, **options):
        return dimscan.scan(table, tmp_path / name, report=False, **SMALL_SCAN, **options)

    whole = scan("whole", workers=1)
    assert not whole.observables.rate.equals(serial_run.observables.rate)
    xr.testing.assert_equal(whole.observables.local_gain, serial_run.observables.local_gain)

    shutil.copytree(whole.path, tmp_path / "resumed")
    for path in sorted((tmp_path / "resumed" / "fits").iterdir())[::2]:
        path.unlink()
    same_run(scan("resumed", workers=2), whole)

    for number in "12":
        scan(number, shard=f"{number}/2", workers=1)
    shards = [tmp_path / number for number in "12"]
    same_run(dimscan.merge(shards, tmp_path / "merged", report=False), whole)


def test_pca_competes_on_the_same_sample(
    surface, surface_options, surface_run, data, small_samples, tmp_path
):
    """Each fit is given PCA's error on the sample, a hair lower at odd ranks and higher at even."""
    copy = undrawn_copy(surface_run, tmp_path / "copy")
    sample, problem = samples_of(data)[0], Problem.of(data, 0)
    errors = truncation_errors(problem.pca.axes, *sample)[:7] / problem.variance
    for path in (copy / "fits").iterdir():
        fit = read_fit(path)
        fit.measurements["validation_distortion"][:] = errors * (1 + 1e-6 * (-1) ** np.arange(7))
        write_fit(path, replace(fit, facts=fit.facts | {sampling.SAMPLED: True}))
    chosen = dimscan.scan(surface, copy, report=False, **surface_options).summary["chosen"]
    assert [name == "pca" for name in chosen["best"][1:7]] == [False, True] * 3
