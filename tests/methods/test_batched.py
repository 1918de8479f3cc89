"""The path that a GPU takes, on a CPU, against one fit at a time."""

import os
from collections import Counter
from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import Recorder, cli, equal_rows, planted

import dimscan
from dimscan.methods.network.engine import loop
from dimscan.methods.network.engine import training as batched
from dimscan.methods.network.engine.loop import DeviceRows
from dimscan.methods.network.engine.network import initialise
from dimscan.methods.network.engine.training import train_alone, vae_task
from dimscan.methods.network.schedules import Schedule
from dimscan.workers import devices


@pytest.fixture
def training_task(rng):
    values = planted(rng, 2000, [2.5, 1, 0.4, 0.1])
    device_rows, monitor = DeviceRows.of(equal_rows(values[:1500])), equal_rows(values[1500:])

    def made(schedule, depth=1):
        network, beta = initialise(4, depth, 8, 3, rng), rng.uniform(0.01, 0.2)
        return vae_task(network, device_rows, monitor, beta, schedule, int(rng.integers(2**32)))

    return made


def assert_as_if_alone(training_tasks, tolerance):
    checks = []
    together = dict(batched.train_together(training_tasks, lambda *check: checks.append(check)))
    assert sorted(together) == list(range(len(training_tasks)))
    for index, training in together.items():
        heard = []
        alone = train_alone(training_tasks[index], heard.append)
        assert [step for own, step in checks if own == index] == heard
        for name in ("outcome", "steps", "best_step"):
            assert getattr(training, name) == getattr(alone, name)
        for pair in zip(*(jax.tree.leaves(t.network) for t in (training, alone)), strict=True):
            np.testing.assert_allclose(*pair, atol=tolerance)
    return [together[index].outcome for index in range(len(training_tasks))]


@pytest.mark.slow
def test_fits_that_end_in_every_way_leave_each_other_alone(training_task):
    schedule = Schedule("adam", 1e-2, 90, 7, None, 90)
    training_tasks = [
        training_task(schedule),
        training_task(replace(schedule, learning_rate=1e30)),
        training_task(schedule, depth=0),
        training_task(replace(schedule, learning_rate=1e-7, check_every=5, patience=15)),
        training_task(replace(schedule, budget=33, check_every=11, patience=30)),
    ]
    outcomes = assert_as_if_alone(training_tasks, 1e-4)
    assert outcomes == ["completed", "diverged", "completed", "converged", "out of budget"]


@pytest.mark.slow
def test_soap_renews_its_bases_in_lanes_as_it_does_alone(training_task):
    schedules = [Schedule("soap", 1e-2, budget, 25, None, budget) for budget in (70, 100)]
    assert_as_if_alone([training_task(schedule, depth=0) for schedule in schedules], 1e-3)


@pytest.mark.slow
def test_finished_fits_give_up_their_lanes(training_task, monkeypatch):
    monkeypatch.setattr(batched, "_FEWEST_LANES", 2)
    lanes_at = Counter()

    def counted(state, rows, noise, hyperparameters, step):
        # Under vmap, a callback that takes one of a lane's own values is called for each lane.
        jax.debug.callback(lambda at, _: lanes_at.update([int(at)]), step, hyperparameters.beta)
        return loop.vae_slopes(state, rows, noise, hyperparameters, step)

    tasks = [training_task(Schedule("adam", 1e-2, b, 10, None, b)) for b in (10, 40, 10, 20, 30)]
    watched = [replace(task, rule=loop.Rule("adam", counted)) for task in tasks]
    assert_as_if_alone(watched, 1e-4)
    jax.effects_barrier()
    alone = {0: 5, 10: 3, 20: 2, 30: 1}  # the fits that reach each step, in the second training
    assert [lanes_at[step] - count for step, count in alone.items()] == [8, 4, 2, 2]


@pytest.mark.slow
def test_more_fits_than_lanes_take_turns(training_task, monkeypatch):
    monkeypatch.setattr(batched, "_MOST_LANES", 2)
    tasks = [training_task(Schedule("adam", 1e-2, 10, 10, None, 10)) for _ in range(5)]
    assert_as_if_alone(tasks, 1e-4)


@pytest.fixture
def pretended_gpu(monkeypatch):
    """The worker then trains in lanes, on whatever device JAX has."""
    monkeypatch.setattr(devices, "uses_gpu", lambda device: device != "cpu")


@pytest.mark.slow
def test_a_scan_in_lanes_gives_the_curve_of_one_without(surface, tmp_path, pretended_gpu):
    options = {"depths": 0, "latents": 4, "points": 4, "t_min": 1e-3, "steps": 4000}
    heard = Recorder()
    together = dimscan.scan(surface, tmp_path / "auto", report=False, **options, progress=heard)
    assert "Training on the GPU." in heard.notices
    # All four were checked before the first was done.
    assert [detail for _, detail in heard.updates[:60]] == ["0 of 4 fits"] * 60
    alone = dimscan.scan(surface, tmp_path / "cpu", report=False, **options, device="cpu")
    for name in ("validation_objective", "active_count"):
        np.testing.assert_allclose(together.observables[name], alone.observables[name], rtol=1e-3)
    np.testing.assert_allclose(*(r.summary["curves"]["vae"] for r in (together, alone)), rtol=0.02)


@pytest.mark.slow
def test_a_fit_in_lanes_finds_the_dimension(sheet, tmp_path, brief, pretended_gpu):
    run = dimscan.fit(sheet[0], tmp_path, tolerance=0.05, device="gpu", **brief)
    assert run.effective_dimension(0.05) == 2


@pytest.mark.parametrize("verb", ["scan", "fit"])
def test_a_gpu_that_is_not_there_is_refused_before_anything_is_written(tmp_path, verb):
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu"}
    done = cli(verb, "absent.csv", "-o", tmp_path / "run", "--device", "gpu", env=hidden)
    assert done.returncode == 2
    assert 'pip install "jax[cuda12]"' in done.stderr
    assert not list(tmp_path.iterdir())


def test_compiled_code_is_kept_unless_the_user_says_otherwise(tmp_path, monkeypatch):
    name = "JAX_COMPILATION_CACHE_DIR"
    monkeypatch.setattr(devices.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    assert name not in devices.environment(False)  # the tests' own is inherited
    monkeypatch.delenv(name)
    (tmp_path / "cache").write_text("a file, where the folder would go")
    assert name not in devices.environment(False)
    (tmp_path / "cache").unlink()
    assert devices.environment(False)[name].startswith(str(tmp_path / "cache"))
    monkeypatch.setenv("DIMSCAN_NO_CACHE", "1")
    assert name not in devices.environment(False)
