"""What all of a run's models share: the features' names, scaling, losses and PCA."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dimscan.columns.distortion import Distortion, Group
from dimscan.columns.losses import LOSSES, of_targets
from dimscan.columns.scaling import Scaler
from dimscan.columns.targets import Targets
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.dataset import Task
from dimscan.intake.prepare import Prepared
from dimscan.models.filler import Filler
from dimscan.numerics.arrays import FloatArray, block_rows
from dimscan.numerics.gaussian import MOST_AXES, Gaussian
from dimscan.numerics.pca import Components, truncation_errors
from dimscan.settings import with_tuples
from dimscan.store.packing import RUN, pack, unpack

_OF_SCALER = ("mean", "scale", "varying", "low", "high")
_FILLER = "filler/"


@dataclass(frozen=True)
class Basis:
    """`input_features` and the scaler cover every column; PCA covers those that vary."""

    input_features: tuple[str, ...]
    scaler: Scaler
    distortion: Distortion
    pca_axes: FloatArray  # (modes, varying features)
    pca_weights: FloatArray  # λ/V
    layout: str | None = None  # of a NetCDF's features
    targets: Targets | None = None
    pca_errors: FloatArray | None = None  # on validation rows, from rank 0; an old run has none
    filler: Filler | None = None  # if the rows had holes

    @classmethod
    def of(cls, prepared: Prepared, pca: Components, filler: Filler | None = None) -> "Basis":
        (values, weights), checked, _ = prepared.parts
        checked = checked.sample(block_rows(values.shape[1] // 4), np.random.default_rng(0))
        features = values[:, : pca.axes.shape[1]]
        return cls(
            prepared.input_features,
            prepared.scaler,
            prepared.distortion,
            pca.axes,
            pca.variances / np.einsum("i,ij,ij->", weights, features, features),
            prepared.layout,
            prepared.targets,
            truncation_errors(
                pca.axes[:MOST_AXES], checked.values[:, : features.shape[1]], checked.weights
            ),
            filler,
        )

    @property
    def any_filler(self) -> Filler:
        """Its own; or for a run of complete rows, the linear one that PCA implies."""
        if self.filler:
            return self.filler
        errors = self.pca_errors
        if errors is None:  # of wide rows, the later components would be those of the sample alone
            modes, columns = self.pca_axes.shape
            weights = self.pca_weights[: modes if modes == columns else modes // 2]
            errors = columns * np.maximum(1 - np.cumsum([0, *weights]), 0)
        return Filler(
            Gaussian.of_errors(self.pca_axes, errors, bool(self.scaler.transforms.categories))
        )

    def to_bytes(self, run: str | None) -> bytes:
        arrays = {name: getattr(self.scaler, name) for name in _OF_SCALER}
        facts: dict[str, Any] = {
            "input_features": self.input_features,
            "transforms": self.scaler.transforms.describe(self.input_features),
            "layout": self.layout,
            "distortion": [
                {"loss": loss.kind, "parameters": asdict(loss), "columns": columns}
                for loss, columns in self.distortion.groups
            ],
        }
        if targets := self.targets:
            arrays |= {f"targets/{name}": getattr(targets.scaler, name) for name in _OF_SCALER}
            arrays |= {} if targets.prior is None else {"targets/prior": targets.prior}
            facts["task"] = targets.task
        if self.pca_errors is not None:
            arrays["pca_errors"] = self.pca_errors
        if self.filler:
            arrays |= {_FILLER + name: each for name, each in self.filler.to_arrays().items()}
        return pack(
            {**arrays, "pca_axes": self.pca_axes, "pca_weights": self.pca_weights}, facts, run
        )


def read_basis(path: Path, run: str | None) -> Basis | None:
    """The basis stored at `path`, or None if that is missing, damaged or not of `run`."""
    if (content := unpack(path)) is None or content[1].get(RUN) != run:
        return None
    arrays, facts = content
    try:
        names = tuple(facts["input_features"])
        transforms = Transforms.described(facts.get("transforms", {}), names)
        scaler = Scaler(**{name: arrays[name] for name in _OF_SCALER}, transforms=transforms)
        targets = None
        if "task" in facts:
            scaling = Scaler(**{name: arrays[f"targets/{name}"] for name in _OF_SCALER})
            targets = Targets(
                Task(*map(tuple, facts["task"])), scaling, arrays.get("targets/prior")
            )
        pca = arrays["pca_axes"], arrays["pca_weights"]
        distortion = of_targets(targets.prior if targets else None)  # where none is named
        if "distortion" in facts:
            distortion = Distortion(tuple(_group(path, **each) for each in facts["distortion"]))
        own = {n.removeprefix(_FILLER): each for n, each in arrays.items() if n.startswith(_FILLER)}
        errors, filler = arrays.get("pca_errors"), Filler.of(own) if own else None
        return Basis(names, scaler, distortion, *pca, facts.get("layout"), targets, errors, filler)
    except KeyError:
        return None


def _group(path: Path, loss: str, parameters: dict[str, Any], columns: list[int] | None) -> Group:
    if loss not in LOSSES:
        raise InputError(
            f'{path} names the loss "{loss}", which this dimscan does not have. Upgrade dimscan.'
        )
    return Group(
        LOSSES[loss](**with_tuples(parameters)), None if columns is None else tuple(columns)
    )
