import os
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock
from helpers import (
    SMALL_SCAN,
    Recorder,
    instant,
    made_once,
    networks_with,
    rings,
    two_causes,
    with_one_split,
)
from hypothesis import settings

import dimscan
from dimscan.datasets.synthetic import curved
from dimscan.methods.network.jobs import Budget, Polish
from dimscan.methods.network.method import NetworkMethod
from dimscan.methods.registry import METHODS

SHEET_BUDGET = Budget(2500, 2, 1500, ())

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SLOW_FIXTURES = {"surface_run", "linear_scan", "causes_run", "rings_run", "worldclim_run"}


def pytest_itemcollected(item):
    if SLOW_FIXTURES.intersection(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def common(tmp_path_factory):
    """A folder for all of pytest's processes."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own


@pytest.fixture(scope="session", autouse=True)
def few_compilations(common):
    """Compile each shape once in all. A second worker would only do so again beside the first."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_COMPILATION_CACHE_DIR", str(common / "compiled"))
        patch.setenv("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
        patch.setenv("LOKY_MAX_CPU_COUNT", "1")  # the default for `workers`
        patch.setenv("PJRT_NPROC", "1")  # with more, a batched QR can deadlock XLA on a CPU
        yield


@pytest.fixture(scope="session")
def real_data():
    """Looks a name up under $DIMSCAN_DATA, and skips the test if it is not there."""

    def find(name):
        folder = os.environ.get("DIMSCAN_DATA")
        if not folder or not Path(folder, name).exists():
            pytest.skip(f"real data: set DIMSCAN_DATA to a folder that holds {name}")
        return Path(folder, name).resolve()

    return find


@pytest.fixture(scope="session")
def surface():
    """A curved sheet of two variables in ten columns."""
    return curved(rows=4000, dimension=2, features=10, noise=0.005, seed=1)


@pytest.fixture(scope="session")
def table(surface, common):
    with FileLock(common / "table.lock"):
        if not (path := common / "surface.npy").exists():
            np.save(path, surface)
    return path


@pytest.fixture(scope="session")
def serial_run(table, common):
    """What every other way of running the small scan has to give."""
    with FileLock(common / "serial.lock"):
        return dimscan.scan(table, common / "serial", **SMALL_SCAN, workers=1, report=False)


@pytest.fixture(scope="session")
def surface_options():
    return {"depths": (0, 2), "width": 32, "latents": 6, "points": 9, "t_min": 1e-4, "steps": 2000}


@pytest.fixture(scope="session")
def surface_run(surface, surface_options, common):
    return made_once(common / "surface", dimscan.scan, surface, **surface_options)


@pytest.fixture(scope="session")
def sheet():
    """4,000 rows to fit and 4,000 more, of two variables, each column in units of its own."""
    values = curved(rows=8000, dimension=2, features=20, noise=0.005, seed=2)
    return np.split(values * np.geomspace(1e-2, 1e3, 20) + np.linspace(-50, 1e5, 20), 2)


@pytest.fixture(scope="session")
def sheet_run(sheet, common):
    """For the tests that need networks. Any curved model is cheaper from `instant_run`.

    It has one split, so its errors are those of the delivered models.
    """
    with pytest.MonkeyPatch.context() as patch:
        with_one_split(patch)
        patch.setitem(METHODS, "network", networks_with(SHEET_BUDGET))
        return made_once(common / "sheet", dimscan.fit, sheet[0], effort="quick")


@pytest.fixture
def sheet_budget(monkeypatch):
    with_one_split(monkeypatch)
    monkeypatch.setitem(METHODS, "network", networks_with(SHEET_BUDGET))


@pytest.fixture(scope="session")
def instant_run(sheet, common):
    return instant(sheet[0], common / "instant", once=True, report=True)


@pytest.fixture
def one_split(monkeypatch):
    with_one_split(monkeypatch)


@pytest.fixture
def brief(monkeypatch):
    """Options for a fit of a few seconds."""
    monkeypatch.setitem(METHODS, "network", networks_with(Budget(1000, 2, 1500, (Polish(2, 300),))))
    return {"effort": "quick", "progress": Recorder(), "report": False}


@pytest.fixture(scope="session")
def predictor(common):
    """Makes a supervised fit of a few seconds, once for each name unless it is run `again`."""

    def made(name, data, again=False, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(
                METHODS, "network", networks_with(Budget(1600, 2, 800, (Polish(1, 400),)))
            )
            options = {"effort": "quick", "progress": Recorder(), "workers": 1} | options
            if again:
                return dimscan.fit(data, common / name, report=False, **options)
            return made_once(common / name, dimscan.fit, data, **options)

    return made


@pytest.fixture(scope="session")
def causes_run(predictor):
    features, targets = two_causes(np.random.default_rng(0), 1400)
    return predictor("causes", features, target=targets)


@pytest.fixture(scope="session")
def rings_run(predictor):
    return predictor(
        "rings", rings(np.random.default_rng(0), 1400), target="zone", encoder="linear"
    )


@pytest.fixture(scope="session")
def instant_rings_run(common):
    data = rings(np.random.default_rng(0), 1400)
    return instant(data, common / "zones", once=True, report=True, target="zone", encoder="linear")


@pytest.fixture
def untrained(monkeypatch):
    """A fit then has its linear models alone, however many rows there are."""

    class NoNetworks(NetworkMethod):
        def rounds(self):
            return iter(())

    monkeypatch.setitem(METHODS, "network", NoNetworks)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
