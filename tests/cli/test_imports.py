"""A command imports no large library that it has no use for."""

import subprocess
import sys

import pytest

_LISTING = """
import atexit, sys
from dimscan.cli.app import main
atexit.register(lambda: print(*(name for name, module in sys.modules.items() if module)))
main()
"""


@pytest.mark.parametrize(
    ("command", "unused"),
    [
        ("inspect", {"scipy", "loky", "xarray", "matplotlib", "sklearn"}),
        ("fit --effort instant -o run", {"dask", "distributed", "sklearn", "jax"}),
    ],
)
def test_a_small_table_needs_few_libraries(rng, tmp_path, command, unused):
    lines = [",".join(map(str, row)) for row in rng.normal(size=(60, 3))]
    (tmp_path / "table.csv").write_text("\n".join(["a,b,c", *lines]))
    words = [sys.executable, "-c", _LISTING, *command.split(), "table.csv"]
    done = subprocess.run(words, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True)
    loaded = set(done.stdout.splitlines()[-1].split())
    assert "numpy" in loaded
    assert not loaded & unused
