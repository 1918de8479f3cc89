"""Small files, planted data and the command line, for several test modules."""

import re
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from filelock import FileLock
from rasterio.transform import from_bounds
from safetensors.numpy import load_file

import dimscan
from dimscan import Progress
from dimscan.cli.app import main
from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.columns.targets import TargetNames
from dimscan.core import fit as core
from dimscan.core.cache import StoredModel
from dimscan.core.data import SplitData
from dimscan.core.leaderboard import Candidate
from dimscan.core.problem import Problem
from dimscan.intake.read import read
from dimscan.methods.network.jobs import shortened
from dimscan.methods.network.method import NetworkMethod
from dimscan.methods.registry import fit_goal
from dimscan.numerics.pca import principal_components
from dimscan.numerics.rows import Parts, Rows
from dimscan.read_options import ReadOptions
from dimscan.settings import Compute, FitSettings
from dimscan.store.folder import RunFolder
from dimscan.workers.local import executors_for

COMMAND = [sys.executable, "-m", "dimscan"]
SMALL_SCAN = {"depths": 0, "latents": 4, "points": 6, "t_min": 1e-3, "steps": 4000}
SMALL_FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL_SCAN.items()]


def same_run(first, second):
    assert first.summary == second.summary
    xr.testing.assert_identical(*(r.observables.drop_vars("seconds") for r in (first, second)))


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def cli(*arguments, command=COMMAND, **options):
    return subprocess.run(
        [*command, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )


def undrawn_copy(run, folder):
    """Without its report and figures, which a repeat of its command would spend seconds on."""
    return shutil.copytree(
        run.path, folder, ignore=shutil.ignore_patterns("report.html", "figures")
    )


def snapshot(folder):
    """Every name below `folder`, with its time of change and its bytes."""
    return {
        str(path.relative_to(folder)): (
            path.stat().st_mtime_ns,
            path.is_file() and path.read_bytes(),
        )
        for path in [folder, *folder.rglob("*")]
    }


def planted(rng, rows, variances):
    """Gaussian rows with these variances along random axes."""
    rotation = np.linalg.qr(rng.normal(size=(len(variances),) * 2))[0]
    return rng.normal(size=(rows, len(variances))) * np.sqrt(variances) @ rotation


def with_holes(values, share):
    """An array or a frame, with that share of its cells removed at random."""
    return values + np.where(np.random.default_rng(0).random(values.shape) < share, np.nan, 0)


def two_causes(rng, rows):
    """Twenty features, whose two weakest directions alone decide six curved targets."""
    hidden = rng.uniform(-1.7, 1.7, (rows, 2))
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(20, 20)))[0]
    features = np.hstack([hidden, 5 * rng.normal(size=(rows, 18))]) @ rotation
    u, v = hidden.T
    curved = [np.sin(1.5 * u), np.cos(1.5 * v), u * v, u**2, np.tanh(2 * v), np.sin(u + v)]
    return features, np.column_stack(curved) + 0.07 * rng.normal(size=(rows, 6))


def rings(rng, rows):
    """Classes of about 86%, 10% and 4% by the distance from the origin in `a` and `b`."""
    frame = pd.DataFrame(rng.normal(size=(rows, 5)), columns=list("abcde"))
    zones = np.searchsorted([2.0, 2.55], np.hypot(frame.a, frame.b))
    return frame.assign(zone=np.array(["core", "edge", "<b>far</b>"])[zones])


def equal_rows(values):
    return Rows(np.asarray(values, np.float32), np.full(len(values), 1 / len(values)))


def problem_of(values, targets=0, distortion=SQUARED_ERROR):
    """In three equal parts, whose every row is a unit. Any targets are the last columns."""
    parts = Parts(*map(equal_rows, np.split(values, 3)))
    (train, weights), inputs = parts.train, values.shape[1] - targets
    outputs, units = targets or inputs, np.arange(len(train))
    variance = weights @ distortion.by_row(train[:, -outputs:], distortion.null_outputs(outputs))
    pca = principal_components(train[:, :inputs], weights)
    return Problem(parts, inputs, outputs, distortion, variance, pca, units, units, seed=0)


def candidate(name, measurements, ranks, role="rival", nested=False, complexity=1, **facts):
    family = "network" if role == "rival" else "linear"
    stored = StoredModel(facts, measurements, {})
    return Candidate(name, family, role, ranks, stored, nested, complexity)


def small_fit(data, folder, **options):
    """A fit of so few rows that it is PCA, and trains nothing."""
    return dimscan.fit(data, folder, progress=Recorder(), **{"report": False} | options)


def instant(data, folder, once=False, **options):
    """With `once`, a folder that several tests share is made by the first."""
    options = {"effort": "instant", "report": False, "progress": Recorder()} | options
    if once:
        return made_once(folder, dimscan.fit, data, **options)
    return dimscan.fit(data, folder, **options)


def made_once(folder, verb, data, **options):
    """With two workers, so that the tests which resume it with one compare the two."""
    with FileLock(folder.with_suffix(".lock")):
        options = {"workers": 2} | options
        return dimscan.load(folder) if folder.exists() else verb(data, folder, **options)


def networks_with(budget):
    """The family of networks, with this budget whatever the effort."""

    class Networks(NetworkMethod):
        def budget(self, effort):
            return shortened(budget, len(self.problem.parts.train.values))

    return Networks


def with_one_split(patch):
    """Fits then treat few rows as they do many, which would take too long to test."""
    patch.setattr("dimscan.intake.prepare._MOST_REFITTED", 0)


def refusal(capsys, *arguments):
    """What the command line says to these arguments, which it must refuse as bad input."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["dimscan", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
    out, err = capsys.readouterr()
    assert (ending.value.code, out) == (2, "")
    return err


def relative_error(run, values, rebuilt):
    """D / D₀ from the input's units, as the summary defines it."""
    basis = load_file(run.path / "basis.safetensors")
    missed, whole = (values - rebuilt) / basis["scale"], (values - basis["mean"]) / basis["scale"]
    return np.sum(missed**2) / np.sum(whole**2)


def write_raster(path, values, bounds=(-180, -90, 180, 90), crs="EPSG:4326", **profile):
    bands = values[None] if values.ndim == 2 else values
    count, height, width = bands.shape
    shape = {"count": count, "height": height, "width": width, "dtype": bands.dtype}
    place = {"crs": crs, "transform": from_bounds(*bounds, width, height)}
    with rasterio.open(path, "w", driver="GTiff", **shape, **place, **profile) as raster:
        raster.write(bands)
    return path


class Recorder(Progress):
    def __init__(self):
        self.notices, self.warnings, self.updates, self.total = [], [], [], None

    def begin(self, label, total, done=0.0):
        self.total = total

    def update(self, done, detail):
        self.updates.append((done, detail))

    def notice(self, message):
        self.notices.append(message)

    def warning(self, message):
        self.warnings.append(message)


def as_read(data, **options):
    """The complete rows and the features that a fit would use."""
    return read(data, ReadOptions.of({"missing": "drop"} | options))


def shown(capsys, *arguments):
    """What the command line prints for these arguments: its results, and its warnings."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["dimscan", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
    assert ending.value.code == 0, capsys.readouterr().err
    return capsys.readouterr()


@contextmanager
def refused(match):
    """As `pytest.raises` of an `InputError`, whose options are spelt as on the command line."""
    with pytest.raises(dimscan.InputError) as caught:
        yield caught
    assert re.search(match, caught.value.message), caught.value.message


def read_fit(path):
    """The model in this file of a run's `fits` folder."""
    return RunFolder(path.parents[1]).read_model(path.stem)


def write_fit(path, fit):
    RunFolder(path.parents[1]).write_model(path.stem, fit)


def split_of(values, *more, target=None, **options):
    """An array or a frame in three parts: the first 70%, and half of the rest each.

    `more` are your own validation and test rows, and then `values` all train. A `target` is
    of numbers.
    """
    every = np.vstack([np.asarray(each, np.float64) for each in (values, *more)])
    ends = (
        np.cumsum([len(values), len(more[0])]) if more else len(every) * np.array([70, 85]) // 100
    )
    rows = np.split(np.arange(len(every)), ends)
    if target is not None:
        options["targets"] = np.asarray(target).reshape(len(every), -1)
        options["task"] = TargetNames(tuple(f"y{n}" for n in range(options["targets"].shape[1])))
    return SplitData.of(every, rows, list(getattr(values, "columns", ())), **options)


def core_fit(data, cache=None, **settings):
    """The `Result` for rows, or for what `split_of` gave. It reads, screens and writes nothing."""
    goal = fit_goal(FitSettings(**{"effort": "instant"} | settings))
    if not isinstance(data, SplitData):
        data = split_of(data, standardise=goal.settings.scale == "standard")
    with executors_for(Compute().for_effort(goal.settings.effort), Recorder()) as executors:
        return core.fit(data, goal, cache=cache, executors=executors, progress=Recorder())


def files_in(folder):
    """The bytes of each file below it, by name."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".dimscan-lock")
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def in_batches(rows=400, seed=0):
    """Two hidden variables in six features, which a `lab` shifts and a `heat` bends."""
    rng = np.random.default_rng(seed)
    lab, heat = rng.integers(3, size=rows), rng.uniform(10, 30, rows)
    values = rng.normal(size=(rows, 2)) @ np.cos(np.outer([1, 2], range(6))) + LAB_SHIFTS[lab]
    values += np.outer(np.tanh((heat - 20) / 5), np.sin(range(6))) + rng.normal(0, 0.01, (rows, 6))
    frame = pd.DataFrame(values, columns=list("abcdef")).assign(heat=heat)
    frame.insert(2, "lab", np.array(list("ABC"))[lab])
    return frame


LAB_SHIFTS = np.array([[0, 0, 0, 0, 0, 0], [3, -2, 0, 1, 4, -3], [-1, 3, 3, -4, 0, 1.0]])
