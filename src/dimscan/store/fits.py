"""One finished fit, and its form as a single file."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from dimscan.arrays import FloatArray


class Point(NamedTuple):
    """A fit's place in a scan."""

    depth: int
    temperature: float

    @property
    def name(self) -> str:
        return f"depth{self.depth}_T{self.temperature:.5e}"


@dataclass(frozen=True)
class Fit:
    """A diverged fit has facts, but no measurements and no weights."""

    facts: dict[str, Any]  # how the training ended, and what it cost
    measurements: dict[str, FloatArray]
    weights: dict[str, FloatArray]

    def to_bytes(self) -> bytes:
        arrays = {f"measurements/{name}": value for name, value in self.measurements.items()}
        arrays |= {f"weights/{name}": value for name, value in self.weights.items()}
        return pack(arrays, self.facts)


def pack(arrays: dict[str, Any], facts: dict[str, Any]) -> bytes:
    # safetensors writes an array's memory as it lies, whatever its strides say.
    ordered = {name: np.array(value, order="C") for name, value in arrays.items()}
    return safetensors.numpy.save(ordered, {"facts": json.dumps(facts, allow_nan=False)})


def read_fit(path: Path) -> Fit | None:
    """The fit stored at `path`, or None if that file is missing or damaged."""
    groups: dict[str, dict[str, FloatArray]] = {"measurements": {}, "weights": {}}
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            for key in file.keys():  # noqa: SIM118 - it is not a mapping
                group, name = key.split("/")
                groups[group][name] = file.get_tensor(key)
            return Fit(json.loads((file.metadata() or {})["facts"]), **groups)
    except (safetensors.SafetensorError, OSError, KeyError, ValueError):
        return None
