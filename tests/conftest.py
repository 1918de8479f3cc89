import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import dimscan
from dimscan.data.synthetic import curved

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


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
def surface_options():
    return {"depths": (0, 2), "width": 32, "latents": 6, "points": 9, "t_min": 1e-4, "steps": 2000}


@pytest.fixture(scope="session")
def surface_run(surface, surface_options, tmp_path_factory):
    return dimscan.scan(surface, tmp_path_factory.mktemp("surface") / "run", **surface_options)


@pytest.fixture
def rng():
    return np.random.default_rng(0)
