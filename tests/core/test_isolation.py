"""The core takes arrays and gives models, with nothing of the layers above it."""

import subprocess
import sys

A_FIT = """
import sys
import numpy as np
from dimscan.core.data import SplitData
from dimscan.core.fit import fit
from dimscan.methods.registry import fit_goal
from dimscan.settings import FitSettings

values = np.random.default_rng(0).normal(size=(300, 2)) @ np.arange(8.0).reshape(2, 4)
values[::9, 1] = np.nan
data = SplitData.of(values, np.split(np.arange(300), [200, 250]))
assert fit(data, fit_goal(FitSettings("instant"))).codec(2).encode(values).shape == (300, 2)
print(*sys.modules)
"""
# `import dimscan` loads store.legacy, by which old pickles open. That needs nothing else here.
OWN = ("io", "intake", "store.folder", "run", "report", "scanning", "estimator", "cli")
OTHERS = ("pandas", "xarray", "pyarrow", "safetensors", "filelock", "rasterio", "sklearn", "jax")


def test_a_fit_imports_no_format_no_folder_and_no_table_library():
    done = subprocess.run([sys.executable, "-c", A_FIT], capture_output=True, text=True)
    loaded = set(done.stdout.split())
    assert "dimscan.core.fit" in loaded, done.stderr
    assert not loaded & {*OTHERS, *(f"dimscan.{name}" for name in OWN)}
