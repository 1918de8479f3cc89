"""The real data sets in $DIMSCAN_DATA/corpus.

Each .npz has `X`, its `part` (0 trains, 1 validates, 2 tests), its `scale` and any `groups`.
"""

import os
import sys
from pathlib import Path
from typing import Any

import numpy as np


def real_data(name: str) -> Path:
    if not (path := Path(os.environ.get("DIMSCAN_DATA", "."), name)).exists():
        sys.exit(f"Set DIMSCAN_DATA to a folder that holds {name}.")
    return path


def of_numbers() -> dict[str, dict[str, Any]]:
    """By name, without those of counts."""
    every = {path.stem: dict(np.load(path)) for path in sorted(real_data("corpus").glob("*.npz"))}
    return {name: data for name, data in every.items() if data["scale"] != "counts"}
