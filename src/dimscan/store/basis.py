"""What all of a run's models share: the features' names, their scaling, and their PCA."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import safetensors

from dimscan.arrays import FloatArray
from dimscan.data.scaling import Scaler
from dimscan.store.fits import pack


@dataclass(frozen=True)
class Basis:
    """`input_features` and the scaler cover every column; PCA covers those that vary."""

    input_features: tuple[str, ...]
    scaler: Scaler
    pca_axes: FloatArray  # (modes, varying features)
    pca_weights: FloatArray  # λ/V

    def to_bytes(self) -> bytes:
        arrays = {**vars(self.scaler), "pca_axes": self.pca_axes, "pca_weights": self.pca_weights}
        return pack(arrays, {"input_features": self.input_features})


def read_basis(path: Path) -> Basis | None:
    """The basis stored at `path`, or None if that file is missing or damaged."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            return Basis(
                tuple(json.loads((file.metadata() or {})["facts"])["input_features"]),
                Scaler(*(file.get_tensor(field.name) for field in fields(Scaler))),
                file.get_tensor("pca_axes"),
                file.get_tensor("pca_weights"),
            )
    except (safetensors.SafetensorError, OSError, KeyError, ValueError):
        return None
