"""One finished fit, and its form as a single file."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy

from dimscan.arrays import FloatArray

PCA = "pca"  # in a summary, in place of the name of a fit

_CHECKSUM = "sha256"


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
    checked = {**facts, _CHECKSUM: _checksum(ordered, facts)}
    return safetensors.numpy.save(ordered, {"facts": json.dumps(checked, allow_nan=False)})


def unpack(path: Path) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """The arrays and the facts, or None if the file is missing or damaged."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 - no mapping
            facts = json.loads((file.metadata() or {})["facts"])
    except (safetensors.SafetensorError, OSError, KeyError, ValueError):
        return None
    stored = facts.pop(_CHECKSUM, None)
    return (arrays, facts) if stored in (None, _checksum(arrays, facts)) else None


def read_fit(path: Path) -> Fit | None:
    """The fit stored at `path`, or None if that file is missing or damaged."""
    if (content := unpack(path)) is None:
        return None
    groups: dict[str, dict[str, FloatArray]] = {"measurements": {}, "weights": {}}
    for key, array in content[0].items():
        group, _, name = key.partition("/")
        if group not in groups:
            return None
        groups[group][name] = array
    return Fit(content[1], **groups)


def _checksum(arrays: dict[str, Any], facts: dict[str, Any]) -> str:
    """A changed weight would otherwise give wrong codes, and no error."""
    digest = hashlib.sha256(json.dumps(facts).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
