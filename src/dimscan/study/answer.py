"""What the summaries of a scan and of a fit have in common."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from dimscan.arrays import FloatArray
from dimscan.settings import Reading
from dimscan.spectrum.curves import effective_dimension


def dimension_table(curves: Mapping[str, FloatArray], reading: Reading) -> list[dict[str, Any]]:
    """d_eff on each curve, at each tolerance."""
    return [
        {
            "tolerance": tolerance,
            **{name: effective_dimension(curve, tolerance) for name, curve in curves.items()},
            "interval": None,
        }
        for tolerance in reading.tolerances
    ]


def plain(value: Any) -> Any:
    """As strict JSON would hold it: lists, Python numbers, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
