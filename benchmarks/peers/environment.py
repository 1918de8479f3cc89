"""Run one of `in_python.py`'s peers in their own environment."""

import subprocess
from pathlib import Path
from typing import Any

import numpy as np


def run_peer(
    python: Path, method: str, given: Path, kept: Path, *settings: object
) -> dict[str, Any]:
    """What it wrote to `kept`, where an earlier call may have left it."""
    if not kept.exists():
        words = [python, "-W", "ignore", Path(__file__).with_name("in_python.py"), method, given]
        subprocess.run(list(map(str, [*words, kept, *settings])), check=True)
    return dict(np.load(kept))
