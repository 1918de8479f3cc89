"""Encoding by projection: a row's codes move to the nearest point that the decoder can give."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from dimscan.models.base import Arrays, Model, Pair, ResidualPCA, central_differences
from dimscan.numerics.arrays import FloatArray, slices, squares

_BLOCK = 2048  # rows whose activations stay in a core's cache
_LONGEST_MOVE = 1.0  # in one step, of codes whose variance is 1
_LARGEST_SIZE = 10.0  # of a step, against Gauss-Newton's at the decoder's mean slope
_SLOPE_ROWS, _NUDGE = 256, 0.02
_TINY = 1e-30
_ARRAYS = ("preconditioner", "centre", "mix")


@dataclass(frozen=True)
class Projected(Pair):
    """A `model` of one rank, whose codes take `steps` downhill on each row's squared error.

    A step follows the gradient, at the length that the last step's curvature suggests (Barzilai
    and Borwein 1988), and is kept only where it lowers the error. Three such steps gain as much as
    two of Gauss-Newton, and their cost does not grow with the rank.
    The variables are (those codes − centre) @ mix.
    """

    model: Model
    steps: int
    preconditioner: FloatArray  # the inverse of the mean of J·Jᵀ, for the decoder's Jacobian J
    centre: FloatArray
    mix: FloatArray

    @classmethod
    def onto(cls, model: Model, rank: int, typical: FloatArray, steps: int) -> Self:
        """The model's variables should have a variance of about 1."""
        spaced = typical[:: math.ceil(len(typical) / _SLOPE_ROWS)]
        codes = model.encode(spaced, rank)
        outputs, nudges = model.decode(codes), _NUDGE * np.eye(rank, codes.shape[1])
        slopes = np.array([model.decode(codes + each) - outputs for each in nudges])
        slopes = slopes.reshape(rank, -1).astype(np.float64) / _NUDGE
        inverse = np.linalg.pinv(slopes @ slopes.T / len(codes), 1e-10, hermitian=True)
        return cls(model, steps, inverse, np.zeros(rank), np.eye(rank))

    @classmethod
    def of(cls, model: Model, arrays: Arrays) -> Self:
        steps = int(arrays["projection_steps"][0])
        return cls(model, steps, *(arrays[f"projection_{name}"] for name in _ARRAYS))

    def to_arrays(self) -> dict[str, FloatArray]:
        own = {f"projection_{name}": getattr(self, name) for name in _ARRAYS}
        return self.model.to_arrays() | own | {"projection_steps": np.array([float(self.steps)])}

    @property
    def given(self) -> int:
        return self.model.given.columns

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        codes = self.model.encode(inputs, len(self.mix)).astype(np.float64)
        rows = self.model.given.left(inputs)
        for block in slices(len(inputs), _BLOCK) if self.steps else ():
            codes[block] = self._descended(rows[block], codes[block])
        return ((codes[:, : len(self.mix)] - self.centre) @ self.mix)[:, :rank]

    def decode(self, codes: FloatArray) -> FloatArray:
        codes, given = self.model.given.split(codes)
        own = codes @ np.linalg.inv(self.mix)[: codes.shape[1]] + self.centre
        return self.model.decode(self.model.given.joined(own, given))

    def identity(self, arrays: Arrays) -> list[FloatArray]:
        return [*self.model.identity(), self.mix]

    def unprojected(self) -> Self:
        return replace(self, steps=0)

    def in_float64(self) -> Self:
        return replace(self, model=self.model.in_float64())

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        """A step that is kept or not would make float32's rounding look like a slope."""
        return central_differences(partial(self.in_float64().encode, rank=rank), row, step)

    def _descended(self, rows: FloatArray, codes: FloatArray) -> FloatArray:
        outputs, pullback = self.model.decoder.decode_with_pullback(codes)
        residuals = rows.astype(outputs.dtype) - outputs
        errors, gradient, size = _squares(residuals), pullback(residuals), np.ones((len(rows), 1))
        for left in reversed(range(self.steps)):
            direction = gradient @ self.preconditioner
            size = np.minimum(size, _LONGEST_MOVE / np.sqrt(_squares(direction) + _TINY))
            tried = codes + size * direction @ np.eye(len(self.mix), codes.shape[1])
            outputs, pullback = self.model.decoder.decode_with_pullback(tried)
            residuals = rows.astype(outputs.dtype) - outputs
            rise = _squares(residuals) - errors
            codes = np.where(rise < 0, tried, codes)
            if left:
                fall = size * np.sum(gradient * direction, axis=1, keepdims=True)
                bend = np.maximum(rise + 2 * fall, size * fall / _LARGEST_SIZE + _TINY)
                size = size * fall / bend
                gradient = np.where(rise < 0, pullback(residuals), gradient)
                errors = errors + np.minimum(rise, 0)
        return codes


def with_projection(model: Model, rank: int, arrays: Arrays) -> Model:
    """A model of one rank, with any projection and further variables that were stored with it."""
    model = Model.of(Projected.of(model, arrays)) if "projection_steps" in arrays else model
    return replace(model, further=ResidualPCA.of(rank, arrays))


def _squares(values: FloatArray) -> FloatArray:
    return squares(values).astype(np.float64)[:, None]
