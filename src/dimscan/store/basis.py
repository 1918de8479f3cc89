"""What all of a run's models share: the features' names, their scaling, and their PCA."""

from dataclasses import dataclass
from pathlib import Path

from dimscan.arrays import FloatArray
from dimscan.data.scaling import Scaler
from dimscan.data.transforms import Transforms
from dimscan.models.codec import Codec
from dimscan.models.variables import Model
from dimscan.store.fits import Fit, pack, unpack

_OF_SCALER = ("mean", "scale", "varying", "low", "high")


@dataclass(frozen=True)
class Basis:
    """`input_features` and the scaler cover every column; PCA covers those that vary."""

    input_features: tuple[str, ...]
    scaler: Scaler
    pca_axes: FloatArray  # (modes, varying features)
    pca_weights: FloatArray  # λ/V
    layout: str | None = None  # of a NetCDF's features

    def codec(self, fit: Fit | None, rank: int) -> Codec:
        """A fit's model at this rank, or else PCA's."""
        if fit is None:
            return Codec(rank, self.scaler, self.pca_axes[:rank], None)
        axes = self.pca_axes[: fit.facts["inputs"]] if "inputs" in fit.facts else None
        return Codec(rank, self.scaler, axes, Model.of(fit.weights))

    def to_bytes(self) -> bytes:
        arrays = {name: getattr(self.scaler, name) for name in _OF_SCALER}
        facts = {
            "input_features": self.input_features,
            "transforms": self.scaler.transforms.describe(self.input_features),
            "layout": self.layout,
        }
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
        return Basis(names, scaler, arrays["pca_axes"], arrays["pca_weights"], facts.get("layout"))
    except KeyError:
        return None
