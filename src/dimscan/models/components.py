"""Principal components as a model, in front of another model, and behind one."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.models.base import LinearTail, Model
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.pca import covariance_signs, principal_components
from dimscan.numerics.rows import Rows

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor

LEAST_SPREAD = 1e-6  # of codes and of scaled rows: anything smaller is float32's rounding


@dataclass(frozen=True)
class PCAModel(Model):
    axes: FloatArray  # (modes, features), orthonormal

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return inputs @ self.axes[:rank].T

    def decode(self, codes: FloatArray) -> FloatArray:
        return codes @ self.axes[: codes.shape[1]]

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"axes": self.axes}

    @property
    def has_linear_encoder(self) -> bool:
        return True

    def identity(self) -> list[FloatArray]:
        """The same at every rank, so that the first columns of its codes can be decoded."""
        return list(self.axes[:1])

    def tail(self, rank: int) -> LinearTail:
        return LinearTail(0, self.axes[:rank])

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self.axes[:rank].T

    def up_to(self, rank: int) -> Self:
        return replace(self, axes=self.axes[:rank])

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return inputs @ self.axes[:rank].T

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        return codes @ self.axes[:rank]


@dataclass(frozen=True)
class OnComponents(Model):
    """A model that was trained on the scores of the leading components, as one of the features."""

    model: Model
    axes: FloatArray  # (components, features)
    rebuilds: bool  # whether its outputs are such scores too; targets never are

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return self.model.encode(inputs @ self.axes.T, rank)

    def decode(self, codes: FloatArray) -> FloatArray:
        outputs = self.model.decode(codes)
        return outputs @ self.axes if self.rebuilds else outputs

    def to_arrays(self) -> dict[str, FloatArray]:
        """The axes are in the run's basis."""
        return self.model.to_arrays()

    @property
    def has_linear_encoder(self) -> bool:
        return self.model.has_linear_encoder

    def identity(self) -> list[FloatArray]:
        return self.model.identity()

    def tail(self, rank: int) -> LinearTail:
        tail = self.model.tail(rank)
        if not len(tail.axes):
            return tail
        readers = None if tail.readers is None else tail.readers @ self.axes
        return LinearTail(tail.start, tail.axes @ self.axes, readers)

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        return self.model.tail_scores(codes)

    def unprojected(self) -> Self:
        return replace(self, model=self.model.unprojected())

    def in_float64(self) -> Self:
        return replace(self, model=self.model.in_float64())

    def compact_decoder(self) -> tuple[Model, FloatArray | None]:
        return self.model, self.axes if self.rebuilds else None

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self.axes.T @ self.model.slopes(self.axes @ row, rank, step)

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return self.model.encode_in_onnx(inputs @ self.axes.T, rank)

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        outputs = self.model.decode_in_onnx(codes, rank)
        return outputs @ self.axes if self.rebuilds else outputs


@dataclass(frozen=True)
class ResidualPCA(Model):
    """A model's `own` variables, and after them the principal components of what it misses."""

    model: Model
    own: int
    axes: FloatArray  # (further variables, inputs), orthonormal
    scale: FloatArray  # (further variables,): which gives each a mean square of 1

    @classmethod
    def fitted(cls, model: Model, own: int, rows: Rows, on: FloatArray | None = None) -> Self:
        """Up to as many variables in all as there are inputs.

        Each further one rises with the feature that it covaries with most. `on` is
        (inputs, features), if the rows are scores and not the features themselves.
        """
        values, weights = rows
        residuals = values - model.decode(model.encode(values, own))
        variances, axes = (
            part[: values.shape[1] - own] for part in principal_components(residuals, weights)
        )
        signs = covariance_signs(residuals @ axes.T, values, weights, on)
        return cls(model, own, axes * signs[:, None], np.maximum(np.sqrt(variances), LEAST_SPREAD))

    @classmethod
    def stored_with(cls, model: Model, own: int, arrays: Mapping[str, FloatArray]) -> Model:
        """The model itself, if it was stored without such components."""
        axes = arrays["residual_axes"]
        return cls(model, own, axes, arrays["residual_scale"]) if len(axes) else model

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        own, axes, scale = self._split(rank)
        codes = self.model.encode(inputs, own)
        if own == rank:
            return codes
        return np.hstack([codes, (inputs - self.model.decode(codes)) @ axes.T / scale])

    def decode(self, codes: FloatArray) -> FloatArray:
        own, axes, scale = self._split(codes.shape[1])
        outputs = self.model.decode(codes[:, :own])
        return outputs + (codes[:, own:] * scale) @ axes if len(axes) else outputs

    def to_arrays(self) -> dict[str, FloatArray]:
        return self.model.to_arrays() | {"residual_axes": self.axes, "residual_scale": self.scale}

    def identity(self) -> list[FloatArray]:
        return self.model.identity()

    def tail(self, rank: int) -> LinearTail:
        return LinearTail(*self._split(rank)[:2])

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        own, _, scale = self._split(codes.shape[1])
        return codes[:, own:] * scale

    def unprojected(self) -> Self:
        return replace(self, model=self.model.unprojected())

    def in_float64(self) -> Self:
        return replace(self, model=self.model.in_float64())

    def _split(self, rank: int) -> tuple[int, FloatArray, FloatArray]:
        further = max(0, rank - self.own)
        return rank - further, self.axes[:further], self.scale[:further]

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        own, axes, scale = self._split(rank)
        codes = self.model.encode_in_onnx(inputs, own)
        if own == rank:
            return codes
        return codes.beside((inputs - self.model.decode_in_onnx(codes, own)) @ (axes.T / scale))

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        own, axes, scale = self._split(rank)
        outputs = self.model.decode_in_onnx(codes.columns(range(own)), own)
        if own == rank:
            return outputs
        return outputs + codes.columns(range(own, rank)) @ (scale[:, None] * axes)
