"""One trained model with its measurements, and its form as a single file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dimscan.numerics.arrays import FloatArray
from dimscan.store.packing import pack, unpack

REPEATABILITY = "repeatability"  # the one measurement that is by variable, and not by rank


class Point(NamedTuple):
    """A fit's place in a scan."""

    depth: int
    temperature: float

    @property
    def name(self) -> str:
        return f"depth{self.depth}_T{self.temperature:.5e}"


@dataclass(frozen=True)
class StoredModel:
    """One that diverged has facts, but no measurements and no weights."""

    facts: dict[str, Any]  # how the training ended, and what it cost
    measurements: dict[str, FloatArray]
    weights: dict[str, FloatArray]

    def to_bytes(self) -> bytes:
        arrays = {f"measurements/{name}": value for name, value in self.measurements.items()}
        arrays |= {f"weights/{name}": value for name, value in self.weights.items()}
        return pack(arrays, self.facts)


def read_model(path: Path) -> StoredModel | None:
    """The model stored at `path`, or None if that file is missing or damaged."""
    if (content := unpack(path)) is None:
        return None
    groups: dict[str, dict[str, FloatArray]] = {"measurements": {}, "weights": {}}
    for key, array in content[0].items():
        group, _, name = key.partition("/")
        if group not in groups:
            return None
        groups[group][name] = array
    return StoredModel(content[1], **groups)
