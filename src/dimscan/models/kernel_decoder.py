"""A curved decoder with a closed form: a linear map, plus radial functions of the codes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.numerics.arrays import FloatArray, squares

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor

_BLOCK = 384  # rows whose radial functions stay in a core's cache
_ARRAYS = ("metric", "centres", "coefficients", "slopes")


def radial(
    points: FloatArray, centres: FloatArray, weights: FloatArray | None = None
) -> FloatArray:
    """(points, centres): the multiquadric √(1 + ‖z − c‖²), times the root of each row's weight.

    It grows only linearly, so a decoder made of it stays tame far from the data.
    """
    terms = _terms(points)
    return _roots((terms if weights is None else terms * weights[:, None]) @ _expanded(centres))


def _terms(points: FloatArray) -> FloatArray:
    return np.column_stack([points, squares(points), np.ones(len(points), points.dtype)])


def _roots(values: FloatArray) -> FloatArray:
    """In place. Rounding can carry a square below 0."""
    np.sqrt(np.abs(values, out=values), out=values)
    return values


def with_ones(points: FloatArray) -> FloatArray:
    return np.column_stack([points, np.ones(len(points), points.dtype)])


def _expanded(centres: FloatArray) -> FloatArray:
    """What turns [z, ‖z‖², 1] into 1 + ‖z − c‖² with one product."""
    return np.vstack([-2 * centres.T, np.ones(len(centres), centres.dtype), 1 + squares(centres)])


@dataclass(frozen=True)
class KernelDecoder:
    """outputs = radial(z, centres) @ coefficients + [z, 1] @ slopes, where z = codes @ metric.

    The radial function is √(1 + ‖z − centre‖²).
    """

    metric: FloatArray  # (codes, codes), in float64; the others are float32
    centres: FloatArray  # (centres, codes)
    coefficients: FloatArray  # (centres, outputs)
    slopes: FloatArray  # (codes + 1, outputs)

    def __call__(self, codes: FloatArray) -> FloatArray:
        points = (codes @ self.metric).astype(self.centres.dtype)
        outputs, terms = with_ones(points) @ self.slopes, _terms(points)
        expanded = _expanded(self.centres)
        for start in range(0, len(points), _BLOCK):
            block = slice(start, start + _BLOCK)
            outputs[block] += _roots(terms[block] @ expanded) @ self.coefficients
        return outputs.astype(np.float64)

    def with_pullback(
        self, codes: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """For one block of rows."""
        points = (codes @ self.metric).astype(self.centres.dtype)
        functions = radial(points, self.centres)

        def pullback(gradient: FloatArray) -> FloatArray:
            pulls = gradient @ self.coefficients.T
            pulls /= functions
            sums = pulls @ with_ones(self.centres)
            curved = points * sums[:, -1:] - sums[:, :-1]
            return np.asarray((curved + gradient @ self.slopes[:-1].T) @ self.metric.T)

        return functions @ self.coefficients + with_ones(points) @ self.slopes, pullback

    def followed_by(self, slopes: FloatArray, intercept: FloatArray) -> Self:
        """With its outputs passed through a linear map."""
        linear = self.slopes @ slopes
        linear[-1] += intercept
        return replace(
            self,
            coefficients=(self.coefficients @ slopes).astype(np.float32),
            slopes=linear.astype(np.float32),
        )

    def in_float64(self) -> Self:
        return type(self)(*(getattr(self, name).astype(np.float64) for name in _ARRAYS))

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray], suffix: str = "") -> Self:
        return cls(*(arrays[name + suffix] for name in _ARRAYS))

    def named(self, suffix: str = "") -> dict[str, FloatArray]:
        return {name + suffix: getattr(self, name) for name in _ARRAYS}

    def in_onnx(self, codes: "Tensor") -> "Tensor":
        if len(self.centres):
            return self.with_pullback_in_onnx(codes)[0]
        outputs: Tensor = codes @ self.metric @ self.slopes[:-1] + self.slopes[-1]
        return outputs

    def with_pullback_in_onnx(
        self, codes: "Tensor"
    ) -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
        points, expanded = codes @ self.metric, _expanded(self.centres.astype(np.float64))
        squared = points @ expanded[:-2] + points.squares() + expanded[-1]
        functions = squared.apply("Abs").apply("Sqrt")

        def pullback(gradient: "Tensor") -> "Tensor":
            pulls = gradient @ self.coefficients.T / functions
            curved = points * pulls.row_sums() - pulls @ self.centres
            in_codes: Tensor = (curved + gradient @ self.slopes[:-1].T) @ self.metric.T
            return in_codes

        return functions @ self.coefficients + points @ self.slopes[:-1] + self.slopes[-1], pullback
