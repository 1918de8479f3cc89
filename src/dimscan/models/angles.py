"""Variables of which the first are angles, each the direction of a row in a plane."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from dimscan.columns.angles import Angle, Angles
from dimscan.models.base import Arrays, Pair
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.cycles import HARMONICS, harmonics

DEGREES = 360.0
TERMS_A_CYCLE = 1 + 2 * HARMONICS


class Polar(NamedTuple):
    angles: FloatArray  # (rows, cycles), in radians
    radii: FloatArray
    terms: FloatArray  # the leading scores, a constant, and each plane's radius and harmonics

    @classmethod
    def of(cls, scores: FloatArray, planes: FloatArray) -> Self:
        """`planes` is (terms, 2 × cycles). Each reads only the terms before its own."""
        terms = scores[:, : len(planes) - 1 - TERMS_A_CYCLE * planes.shape[1] // 2]
        terms, angles, radii = np.hstack([terms, 0 * terms[:, :1] + 1]), [], []
        for place in range(0, planes.shape[1], 2):
            x, y = (terms @ planes[: terms.shape[1], [place + each]] for each in range(2))
            angles.append(np.arctan2(y, x))
            radii.append(np.sqrt(x * x + y * y))
            terms = np.hstack([terms, radii[-1], harmonics(angles[-1][:, 0])])
        return cls(np.hstack(angles or [terms[:, :0]]), np.hstack(radii or [terms[:, :0]]), terms)

    def sums(self, weights: FloatArray) -> FloatArray:
        """Of the angles and the terms."""
        return np.hstack([self.angles, self.terms]) @ weights


def on_circles(radians: FloatArray) -> FloatArray:
    return np.hstack([np.cos(radians), np.sin(radians)])


@dataclass(frozen=True)
class AngleVariables(Pair):
    """Each variable is one of `Polar.sums`. Those of an angle set its zero and its pace."""

    planes: FloatArray
    weights: FloatArray  # (cycles + terms, variables)
    kernel: KernelDecoder  # which reads the other variables, and then the cosines and sines

    @classmethod
    def of(cls, arrays: Arrays) -> Self:
        return cls(arrays["planes"], arrays["weights"], KernelDecoder.of(arrays))

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"planes": self.planes, "weights": self.weights} | self.kernel.to_arrays()

    def in_float64(self) -> Self:
        return replace(self, kernel=self.kernel.in_float64())

    @property
    def angles(self) -> int:
        return int(min(self.planes.shape[1] // 2, self.weights.shape[1]))

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        sums, count = Polar.of(inputs, self.planes).sums(self.weights), self.angles
        kind = Angles(tuple(Angle(place, DEGREES, 0.0) for place in range(count)))
        return np.hstack([kind.collapse(on_circles(sums[:, :count])), sums[:, count:]])

    def decode(self, codes: FloatArray) -> FloatArray:
        radians = codes[:, : self.angles] * (2 * np.pi / DEGREES)
        return self.kernel.decode(np.hstack([codes[:, self.angles :], on_circles(radians)]))
