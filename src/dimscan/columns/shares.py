"""What the losses of categories and of counts share: a row is shared out among some columns.

Their outputs are logits. They compute in float32, since each cell takes an exponential.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from dimscan.columns.distortion import NUMPY, Array, Backend, ColumnLoss
from dimscan.numerics.arrays import FloatArray

SOFTNESS, LEAST_RATIO = 0.1, -20.0


@dataclass(frozen=True)
class ShareLoss(ColumnLoss):
    """A scaled column times `scale`, plus `mean`, is the transformed one."""

    link, in_nats = "shares", True
    calibrated_ranks: ClassVar[int]  # past these, ranks share their calibrations

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    prior: tuple[float, ...]  # each column's share in the training rows, never 0

    @abstractmethod
    def values(self, observed: Array, backend: Backend = NUMPY) -> Array:
        """What was observed: 1 for a row's own level, or counts."""

    @abstractmethod
    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]: ...

    @abstractmethod
    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cell's slope and curvature of the log-likelihood, for a Newton step by column."""

    @property
    @abstractmethod
    def usual(self) -> FloatArray:
        """The size of each transformed column."""

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        return self.against(observed, backend)(outputs)

    def null_outputs(self, columns: int) -> FloatArray:
        return np.log(self.prior)

    def shifted(self, origin: FloatArray) -> Self:
        return replace(self, mean=tuple((self.mean + origin * self.scale).tolist()))

    def outputs_for(self, guesses: FloatArray) -> FloatArray:
        return self.log_ratios(self.unscaled(guesses)) + np.log(self.prior)

    def unscaled(self, scaled: Array, backend: Backend = NUMPY) -> Array:
        mean, scale = map(backend.by_column, self._scaling)
        return scaled.astype(np.float32, copy=False) * scale + mean

    def log_ratios(self, guesses: FloatArray) -> FloatArray:
        """ln(guess / usual), softened near 0: a least-squares guess at a share can be negative."""
        halves = np.maximum(guesses * (0.5 / self.usual), LEAST_RATIO)
        return np.log(halves + np.sqrt(halves * halves + SOFTNESS**2))

    @cached_property
    def _stored(self) -> FloatArray:
        return np.array([self.mean, self.scale])

    @cached_property
    def _scaling(self) -> FloatArray:
        return self._stored.astype(np.float32)


def as_tuple(values: FloatArray) -> tuple[float, ...]:
    """As a loss holds them."""
    return tuple(values.tolist())
