"""What all of a run's models share: the features' names, their scaling, and their PCA."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dimscan.data.dataset import Task
from dimscan.data.scaling import Scaler
from dimscan.data.targets import Targets
from dimscan.data.transforms import Transforms
from dimscan.models.codec import Codec
from dimscan.models.variables import Model
from dimscan.store.packing import pack, unpack
from dimscan.store.stored_model import StoredModel
from dimscan.util.arrays import FloatArray

_OF_SCALER = ("mean", "scale", "varying", "low", "high")


@dataclass(frozen=True)
class Basis:
    """`input_features` and the scaler cover every column; PCA covers those that vary."""

    input_features: tuple[str, ...]
    scaler: Scaler
    pca_axes: FloatArray  # (modes, varying features)
    pca_weights: FloatArray  # λ/V
    layout: str | None = None  # of a NetCDF's features
    targets: Targets | None = None

    def codec(self, fit: StoredModel | None, rank: int) -> Codec:
        """A fit's model at this rank, or else PCA's."""
        if fit is None:
            return Codec(rank, self.scaler, self.pca_axes[:rank], None)
        axes = self.pca_axes[: fit.facts["inputs"]] if "inputs" in fit.facts else None
        return Codec(rank, self.scaler, axes, Model.of(fit.weights), self.targets)

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self.scaler, name) for name in _OF_SCALER}
        facts: dict[str, Any] = {
            "input_features": self.input_features,
            "transforms": self.scaler.transforms.describe(self.input_features),
            "layout": self.layout,
        }
        if targets := self.targets:
            arrays |= {f"targets/{name}": getattr(targets.scaler, name) for name in _OF_SCALER}
            arrays |= {} if targets.prior is None else {"targets/prior": targets.prior}
            facts["task"] = targets.task
        return pack({**arrays, "pca_axes": self.pca_axes, "pca_weights": self.pca_weights}, facts)


def read_basis(path: Path) -> Basis | None:
    """The basis stored at `path`, or None if that file is missing or damaged."""
    if (content := unpack(path)) is None:
        return None
    arrays, facts = content
    try:
        names = tuple(facts["input_features"])
        transforms = Transforms.described(facts.get("transforms", {}), names)
        scaler = Scaler(**{name: arrays[name] for name in _OF_SCALER}, transforms=transforms)
        targets = None
        if "task" in facts:
            own = Scaler(**{name: arrays[f"targets/{name}"] for name in _OF_SCALER})
            targets = Targets(Task(*map(tuple, facts["task"])), own, arrays.get("targets/prior"))
        pca = arrays["pca_axes"], arrays["pca_weights"]
        return Basis(names, scaler, *pca, facts.get("layout"), targets)
    except KeyError:
        return None
