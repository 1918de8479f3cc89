"""A run is never lost, and never harms a folder that is not its own."""

import contextlib
import errno
import json
import os
import re
import signal
import subprocess
from pathlib import Path

import psutil
import pytest
from helpers import (
    COMMAND,
    SMALL_FLAGS,
    Recorder,
    cli,
    refused,
    same_run,
    snapshot,
    undrawn_copy,
    wait_until,
)

import dimscan
from dimscan import DimscanError
from dimscan.io.atomic import write_atomically
from dimscan.store.lock import claimed, locked


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def workers_of(process):
    children = psutil.Process(process.pid).children()
    return [child for child in children if "LokyProcess" in " ".join(child.cmdline())]


@contextlib.contextmanager
def running(table, folder):
    """The command with one worker, in a process group of its own, as a shell would start it."""
    arguments = [
        *COMMAND,
        "scan",
        "--no-report",
        table,
        "-o",
        folder,
        *SMALL_FLAGS,
        "--workers",
        "1",
    ]
    # A shell starts a background job with Ctrl-C ignored, which the command would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(
        arguments,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize(
    ("stop", "status", "message"),
    [
        (lambda process: os.killpg(process.pid, signal.SIGINT), 130, "Interrupted"),
        (lambda process: process.kill(), -signal.SIGKILL, ""),
        (lambda process: workers_of(process)[0].kill(), 1, "A worker process was killed"),
    ],
    ids=["Ctrl-C", "kill -9", "worker killed"],
)
@pytest.mark.slow
def test_a_stopped_run_resumes_to_the_same_result(
    table, serial_run, tmp_path, stop, status, message
):
    folder = tmp_path / "run"
    with running(table, folder) as process:
        wait_until(lambda: list(folder.glob("fits/*.safetensors")))
        (worker,) = workers_of(process)
        stop(process)
        assert process.wait(60) == status
        wait_until(lambda: is_gone(worker))
        complaints = process.stderr.read()
    assert message in complaints
    assert "Traceback" not in complaints
    stored = {path: path.stat().st_mtime_ns for path in folder.glob("fits/*.safetensors")}
    assert 0 < len(stored) < 6
    with refused("unfinished"):
        dimscan.load(folder)

    resumed = cli("scan", table, "-o", folder, *SMALL_FLAGS, "--workers", 1, "--no-report")
    assert f"Resuming: {len(stored)} fits" in resumed.stderr
    assert all(path.stat().st_mtime_ns == written for path, written in stored.items())
    same_run(dimscan.load(folder), serial_run)


def test_ctrl_c_while_workers_start_is_as_quiet(table, tmp_path):
    with running(table, tmp_path / "run") as process:
        wait_until(lambda: workers_of(process))
        # Whether a traceback would show is a race, so look at its cause as well.
        status = Path(f"/proc/{workers_of(process)[0].pid}/status").read_text()
        assert int(re.search(r"SigBlk:\s+(\w+)", status)[1], 16) >> (signal.SIGINT - 1) & 1
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(60) == 130
        assert "Traceback" not in process.stderr.read()


@pytest.mark.slow
def test_a_second_writer_is_refused_while_the_first_goes_on(table, serial_run, tmp_path):
    folder = tmp_path / "run"
    with running(table, folder) as process:
        wait_until((folder / "basis.safetensors").exists)
        process.send_signal(signal.SIGSTOP)
        second = cli("scan", table, "-o", folder, *SMALL_FLAGS)
        process.send_signal(signal.SIGCONT)
        assert process.wait(120) == 0
    assert second.returncode == 2
    assert "Another dimscan is writing" in second.stderr
    assert dimscan.load(folder).summary == serial_run.summary


def test_a_damaged_fit_is_trained_again(surface, surface_options, surface_run, tmp_path):
    folder = undrawn_copy(surface_run, tmp_path / "run")
    damaged = folder / "fits" / "depth0_T1.00000e-02.safetensors"
    damaged.write_bytes(damaged.read_bytes()[:-10])
    heard = Recorder()
    run = dimscan.scan(surface, folder, report=False, **surface_options, progress=heard)
    assert run.summary == surface_run.summary
    assert any(f"{damaged} is damaged" in line for line in heard.notices)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"t_min": 1e-3}, "t-min is 0.0001 there"),
        ({"ranking": "rate"}, "ranking is signal-fraction there"),
        ({"exclude": "x3"}, "rows or columns differ"),
    ],
)
def test_another_run_is_refused_untouched(surface, surface_options, surface_run, change, cause):
    before = snapshot(surface_run.path)
    with refused(cause):
        dimscan.scan(surface, surface_run.path, report=False, **surface_options | change)
    assert snapshot(surface_run.path) == before


def test_one_changed_cell_makes_another_run(surface, surface_options, surface_run):
    changed = surface.copy()
    changed[17, 3] += 1e-9
    with refused("rows or columns differ"):
        dimscan.scan(changed, surface_run.path, report=False, **surface_options)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("thesis.tex", "text", "holds other files"),
        (".hidden", "", "holds other files"),
        ("summary.json", "{}", "holds other files"),
        ("manifest.json", '{"name": "a web app"}', "holds other files"),
        ("manifest.json", "[1, 2", "holds other files"),
        ("manifest.json", '{"program": "dimscan", "format_version": 2}', "Upgrade dimscan"),
    ],
)
def test_a_foreign_folder_is_refused_untouched(surface, tmp_path, name, content, cause):
    (tmp_path / name).write_text(content)
    before = snapshot(tmp_path)
    with refused(cause):
        dimscan.scan(surface, tmp_path, report=False)
    for output in (tmp_path / name, tmp_path / name / "run"):
        with refused("cannot hold a run"):
            dimscan.scan(surface, output, report=False)
    assert snapshot(tmp_path) == before


def test_what_a_kill_before_the_manifest_leaves_is_cleared(tmp_path):
    (tmp_path / ".dimscan-lock").touch()
    (leftover := tmp_path / ".manifest.json.dimscan-partial").write_text('{"prog')
    with locked(tmp_path, manifest := {"program": "dimscan"}) as found:
        assert not leftover.exists()
        claimed(tmp_path, found, manifest, Recorder())
    assert json.loads((tmp_path / "manifest.json").read_text()) == manifest


def test_a_full_disk_keeps_the_old_file_and_leaves_no_piece(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    (path := tmp_path / "summary.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(DimscanError, match="No space left"):
        write_atomically(path, b"new")
    assert [(item, item.read_text()) for item in tmp_path.iterdir()] == [(path, "old")]
