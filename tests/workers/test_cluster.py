"""A real Dask cluster on this machine gives what one worker gives, whatever is killed."""

import importlib
import os
import pickle
import socket
import subprocess
from unittest import mock

import dask
import distributed
import numpy as np
import psutil
import pytest
from helpers import (
    COMMAND,
    SMALL_FLAGS,
    SMALL_SCAN,
    Recorder,
    cli,
    networks_with,
    refusal,
    refused,
    same_run,
    wait_until,
)

import dimscan
from dimscan import DimscanError
from dimscan.methods.network.jobs import Budget
from dimscan.methods.registry import METHODS
from dimscan.workers import dask_plugins

pytestmark = pytest.mark.slow


def local_cluster(workers):
    return distributed.LocalCluster(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


@pytest.fixture(scope="module")
def shared_client():
    with local_cluster(2) as cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.fixture
def client(shared_client):
    shared_client.wait_for_workers(2, timeout=120)
    return shared_client


class Saboteur(Recorder):
    """Acts once, when the first check of a fit is heard."""

    def __init__(self, action):
        super().__init__()
        self._action = action

    def update(self, done, detail):
        super().update(done, detail)
        if len(self.updates) == 1:
            self._action()


def trainers(client):
    """The processes that the Dask workers train in."""
    pids = client.run(os.getpid).values()
    children = [child for pid in pids for child in psutil.Process(pid).children()]
    return [child for child in children if "LokyProcess" in " ".join(child.cmdline())]


def left_behind(client):
    def ours(names):
        return [name for name in names if name.startswith("dimscan-")]

    held = client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.worker_plugins])
    held += client.run_on_scheduler(lambda dask_scheduler: [*dask_scheduler.plugins])
    on_workers = client.run(lambda dask_worker: [*dask_worker.plugins]).values()
    return [*ours(held), *(name for names in on_workers for name in ours(names)), *trainers(client)]


def test_two_workers_and_dask_give_the_serial_run(table, serial_run, client, tmp_path):
    same_run(
        dimscan.scan(table, tmp_path / "two", report=False, **SMALL_SCAN, workers=2), serial_run
    )
    flags = [*SMALL_FLAGS, "--scheduler", client.scheduler.address]
    done = cli("scan", table, "-o", "dask", *flags, "--no-report", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    same_run(dimscan.load(tmp_path / "dask"), serial_run)
    assert not left_behind(client)


def test_a_dask_worker_killed_in_mid_fit_changes_nothing(table, serial_run, client, tmp_path):
    victims = []

    def kill():
        victims.extend(address for address, tasks in client.processing().items() if tasks)
        for pid in client.run(os.getpid, workers=victims).values():
            psutil.Process(pid).kill()

    run = dimscan.scan(
        table, tmp_path, report=False, **SMALL_SCAN, scheduler=client, progress=Saboteur(kill)
    )
    same_run(run, serial_run)
    # Both were lost with work in hand, so those that replaced them had the data from the scheduler.
    ends = [event for victim in victims for _, event in client.get_events(victim)]
    assert len([end for end in ends if end.get("processing-tasks")]) == 2
    assert client.status == "running"


def test_a_training_process_killed_in_mid_fit_changes_nothing(table, serial_run, client, tmp_path):
    victims = []

    def kill():
        victims.extend(trainers(client))
        for victim in victims:
            victim.kill()

    run = dimscan.scan(
        table, tmp_path, report=False, **SMALL_SCAN, scheduler=client, progress=Saboteur(kill)
    )
    assert victims
    same_run(run, serial_run)


def test_a_fit_gives_the_same_on_dask_and_sends_its_data_once(sheet, client, tmp_path, monkeypatch):
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(0, 6, 200, ())))
    options = {"effort": "quick"}
    here = dimscan.fit(sheet[0], tmp_path / "here", report=False, **options)
    with (
        mock.patch.object(client, "register_plugin", wraps=client.register_plugin) as plugins,
        mock.patch.object(client, "submit", wraps=client.submit) as tasks,
    ):
        there = dimscan.fit(sheet[0], tmp_path / "there", report=False, scheduler=client, **options)
    assert there.summary == here.summary
    assert len({call.kwargs["priority"] for call in tasks.mock_calls}) < tasks.call_count  # rounds
    problem, _ = plugins.call_args.args[0].spec.arguments
    row = problem.parts.train.values[0].tobytes()
    sent = [pickle.dumps(call.args) for call in (*plugins.mock_calls, *tasks.mock_calls)]
    assert sum(row in message for message in sent) == 1


def test_a_client_that_is_killed_leaves_nothing_on_the_cluster(table, client, tmp_path):
    flags = ["--steps", "100000000", "--scheduler", client.scheduler.address]
    with subprocess.Popen(
        [*COMMAND, "scan", "--no-report", table, "-o", tmp_path, *flags]
    ) as process:
        try:
            wait_until(lambda: trainers(client))
        finally:
            process.kill()
    wait_until(lambda: not left_behind(client) and not any(client.processing().values()))


def test_a_scheduler_without_workers_is_waited_for_and_its_loss_is_explained(table, tmp_path):
    class Closing(Recorder):
        def notice(self, message):
            if "no workers yet" in message:
                cluster.close()

    with (
        dask.config.set({"distributed.comm.timeouts.connect": "2s"}),
        local_cluster(0) as cluster,
        pytest.raises(DimscanError, match="scheduler went away"),
    ):
        dimscan.scan(
            table, tmp_path, report=False, scheduler=cluster.scheduler_address, progress=Closing()
        )


def test_a_scheduler_that_is_not_there_is_refused(table, tmp_path, capsys):
    with socket.socket() as silent, dask.config.set({"distributed.comm.timeouts.connect": "0.3s"}):
        silent.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{silent.getsockname()[1]}", "nonsense://", ""):
            said = refusal(capsys, "scan", table, "-o", tmp_path / "run", "--scheduler", address)
            assert "address" in said
    with refused(r"distributed\.Client"):
        dimscan.fit(np.eye(3), tmp_path / "run", report=False, scheduler=8786)
    assert not list(tmp_path.iterdir())


def test_a_worker_that_lacks_a_package_is_explained(table, client, tmp_path, monkeypatch):
    def absent(plugin):
        return importlib.import_module, ("not_on_the_workers",)

    monkeypatch.setattr(dask_plugins.DataPlugin, "__reduce__", absent)
    with refused(r"cannot load dimscan .*not_on_the_workers"):
        dimscan.scan(table, tmp_path, report=False, **SMALL_SCAN, scheduler=client)
    assert not left_behind(client)


def test_a_worker_with_another_dimscan_is_named(table, client, tmp_path, monkeypatch):
    monkeypatch.setattr("dimscan.workers.cluster.version", lambda _: "0.0.0")
    with refused(f"has dimscan {dask_plugins.version('dimscan')}, and this is"):
        dimscan.scan(table, tmp_path, report=False, **SMALL_SCAN, scheduler=client)
    assert not left_behind(client)
