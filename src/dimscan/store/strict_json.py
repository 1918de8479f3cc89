"""JSON that any reader takes: plain numbers, and null in place of NaN."""

import json
import math
from typing import Any

import numpy as np

Json = dict[str, Any]


def plain(value: Any) -> Any:
    """As strict JSON would hold it: lists, Python numbers, and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def strict_json(content: Json) -> bytes:
    # `default` serves the NumPy scalars that a caller may give as settings.
    text = json.dumps(content, indent=1, allow_nan=False, default=lambda scalar: scalar.item())
    return f"{text}\n".encode()
