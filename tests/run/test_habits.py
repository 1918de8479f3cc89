"""Calls that users of scikit-learn and xarray make by habit, and the places that they run in."""

import errno
import subprocess
import sys
import time

import filelock
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import Recorder, as_read, instant, planted, refused

import dimscan
from dimscan.core.method import TrainerSpec
from dimscan.settings import Compute
from dimscan.workers.local import Workers

QUIET = {"progress": Recorder()}


@pytest.fixture
def table(rng):
    frame = pd.DataFrame(planted(rng, 60, [4, 2, 1e-4, 1e-4, 1e-4]), columns=list("abcde"))
    return frame.assign(f=rng.integers(3, size=60), g=rng.integers(2, size=60))


MASK = np.arange(7) > 4
LAST_TWO = [MASK, MASK.tolist(), pd.Series(MASK), pd.Index(["f", "g"]), np.array(["f", "g"])]


@pytest.mark.parametrize("asked", [*LAST_TWO, np.array([5, 6]), [-2, -1]])
def test_columns_are_named_as_in_scikit_learn(table, tmp_path, asked):
    def fitted(**options):
        return dimscan.EffectiveVariables(n_components=2, **options).fit(table)

    found, named = (fitted(categories=each, encoder="pca") for each in (asked, ["f", "g"]))
    np.testing.assert_array_equal(found.transform(table), named.transform(table))
    assert set(fitted(keep=asked, encoder="columns").get_feature_names_out()) == {"f", "g"}
    run = instant(table, tmp_path / "run", categories=asked, keep=asked, encoder="columns", rank=2)
    assert set(run.summary["transforms"]["categories"]) == {"f", "g"}


def test_a_mask_of_the_wrong_length_is_refused(table):
    with refused("--categories is a mask of 2 value.*7 columns"):
        dimscan.EffectiveVariables(categories=[True, False]).fit(table)


def test_workers_count_back_from_all_cores(table, monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 8)
    assert [Compute(each).workers for each in (-1, -2, -99)] == [None, 7, 1]
    assert dimscan.EffectiveVariables(workers=-1).fit(table.iloc[:, :5]).n_components_ == 2


def test_dimensions_are_named_as_on_the_command_line(rng):
    cube = rng.normal(size=(6, 7, 3))
    np.testing.assert_array_equal(as_read(cube, sample_dims="0, 1").values, cube.reshape(-1, 3))


@pytest.mark.parametrize("space", [{"lat": 2, "lon": 3}, {"station": 6}])
def test_a_data_array_comes_back_as_one_and_a_step_is_a_row(rng, tmp_path, space):
    values = planted(rng, 60, [4, 2, *[1e-8] * 4]).reshape(60, *space.values())
    coords = {"time": pd.date_range("2020", periods=60)} | {k: range(n) for k, n in space.items()}
    field = xr.DataArray(values, coords, name="sst")
    run = instant(
        field, tmp_path / "run", encoder="pca", sample_dims="time" if "lat" in space else ()
    )
    codes = run.encode(field, rank=2, **QUIET)
    xr.testing.assert_allclose(run.decode(codes, **QUIET), field, atol=1e-2)
    whole = run.encode(field.to_dataset(), rank=2, **QUIET)
    assert isinstance(run.decode(whole, **QUIET), xr.Dataset)

    steps = [field[7], field[7].to_dataset(), field.isel(time=7, drop=True)]
    if "lat" in space:
        field[7].to_netcdf(path := tmp_path / "step.nc")
        steps.append(path)
    for step in steps:
        found = run.encode(step, rank=2, **QUIET)
        np.testing.assert_allclose(found["pc1"], codes["pc1"][7:8], rtol=1e-5)


@pytest.mark.parametrize("counts", [True, False])
def test_absent_features_are_holes_if_that_is_asked(rng, tmp_path, counts):
    means = np.exp(3 + rng.normal(size=(200, 2)) @ rng.normal(size=(2, 20)) / 3)
    genes = pd.DataFrame(rng.poisson(means)).add_prefix("g")
    run, fewer = instant(genes, tmp_path / "run", counts=counts), genes.drop(columns=["g0", "g7"])
    with refused("lacks features of the model: g0, g7.*--missing keep"):
        run.encode(fewer, rank=2, **QUIET)
    found = run.encode(fewer, rank=2, missing="keep", progress=(heard := Recorder()))
    assert any("lacks 2 of the model's 20 features" in each for each in heard.warnings)
    gappy = genes.assign(g0=np.nan, g7=np.nan)
    pd.testing.assert_frame_equal(found, run.encode(gappy, rank=2, missing="keep", **QUIET))
    with refused("lacks features"):
        run.encode(genes.iloc[:, :9], rank=2, missing="keep", **QUIET)


@pytest.mark.parametrize("number", [errno.ENOLCK, errno.EOPNOTSUPP, errno.ENOSYS])
def test_a_fit_needs_no_locks(table, tmp_path, monkeypatch, number):
    def fail(*_, **__):
        raise OSError(number, "No locks")

    monkeypatch.setattr(filelock.FileLock, "acquire", fail)
    run = instant(table.iloc[:, :5], tmp_path / "run", progress=(heard := Recorder()))
    assert run.effective_dimension(0.01) == 2
    assert any("has no locks" in each for each in heard.notices)


class Growing:
    """A trainer that gains 400 MB once loky has measured it, and gives each job back."""

    def fits(self, jobs, on_check):
        for index, job in enumerate(jobs):
            self.held = np.ones(index and 50_000_000)
            time.sleep(1.1 * (index == 1))
            yield index, job


def trained(jobs, gpu):
    found = []
    with Workers(TrainerSpec(f"{__name__}:Growing", ()), 1, gpu) as workers:
        workers.run(jobs, print, lambda _, fit: found.append(fit))
    return sorted(found)


def test_a_worker_for_a_gpu_may_grow():
    assert trained([1, 2, 3], gpu=True) == [1, 2, 3]


@pytest.mark.slow
def test_a_fit_trains_within_a_pool(tmp_path):
    (script := tmp_path / "pooled.py").write_text(
        "import multiprocessing, numpy as np, dimscan\n"
        "def models(folder):\n"
        "    turns = np.random.default_rng(0).uniform(0, 5, (3000, 1)) * [1, 2]\n"
        "    rows = np.hstack([np.sin(turns), np.cos(turns)])\n"
        "    small = {'depths': 0, 'temperature': 0.1, 'steps': 200, 'latents': 2}\n"
        "    run = dimscan.scan(rows, folder, report=False, **small)\n"
        "    return len(run.observables.temperature)\n"
        "if __name__ == '__main__':\n"
        "    with multiprocessing.get_context('spawn').Pool(1) as pool:\n"
        "        print(pool.map(models, ['run']))\n"
    )
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[1]", done.stderr


@pytest.mark.parametrize(("rows", "delivered"), [(2500, 2500), (4000, 1750)])
def test_a_sample_of_many_rows_is_not_fitted_twice(rng, tmp_path, rows, delivered):
    run = instant(planted(rng, rows, [4, 2, 1]), tmp_path / "run", max_rows=2500, encoder="pca")
    assert run.summary["trained_rows"]["delivered"] == delivered
