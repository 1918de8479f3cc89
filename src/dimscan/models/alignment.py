"""A smooth shift of each batch's codes, by which rows of one kind get the same ones in all."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, squares

_PROBES, _MOST_STEPS, _SPARE_STEPS = 600, 16, 4
_LEFT = 1e-4  # of the distance between clusters, once a shift has been undone
_WIDTHS = 2.0 ** np.array([3, 1, 0, -1, -2, -2.7, -3.4, -4, -5, -6, -7])  # of the centres' variance
_PREFIX, _ARRAYS = "alignment_", ("columns", "centres", "shifts", "presence", "batches")


@dataclass(frozen=True)
class Alignment:
    """A model's own codes = aligned codes + their shift, so it changes no reconstruction.

    The shift is that of the clusters near the aligned codes in which the row's levels occur.
    """

    columns: IntArray  # the levels, among the given columns
    centres: FloatArray  # (clusters, rank), aligned
    shifts: FloatArray  # (clusters, levels, rank)
    presence: FloatArray  # (levels + 1, clusters): the logarithm of a cluster's rows, as a line
    batches: FloatArray  # (batches, levels): the combinations of levels that occur
    width: float = 1.0  # a squared distance
    steps: int = 0

    @classmethod
    def of(cls, arrays: Mapping[str, Any], mix: FloatArray) -> Self | None:
        """For a model with these arrays, whose first variables are mixed so. It may have none."""
        if not cls.is_among(arrays):
            return None
        own = cls(**{name: arrays[_PREFIX + name] for name in _ARRAYS})
        mix = np.eye(own.centres.shape[1], len(mix)) @ mix
        return replace(own, centres=own.centres @ mix, shifts=own.shifts @ mix)._invertible()

    @staticmethod
    def is_among(arrays: Mapping[str, Any]) -> bool:
        return _PREFIX + _ARRAYS[0] in arrays

    def to_arrays(self) -> dict[str, Any]:
        return {_PREFIX + name: getattr(self, name) for name in _ARRAYS}

    def _invertible(self) -> Self:
        """The narrowest that can still be undone between clusters, where it changes fastest."""
        rng, centres = np.random.default_rng(0), self.centres
        first, second = centres[rng.integers(len(centres), size=(2, _PROBES))]
        probes = first + rng.uniform(0.25, 0.75, (_PROBES, 1)) * (second - first)
        levels = self.batches[rng.integers(len(self.batches), size=_PROBES)]
        found = replace(self, width=np.inf, steps=_MOST_STEPS)  # whose shift is the same everywhere
        for width in _WIDTHS * (np.var(centres, axis=0).sum() + 1e-30):
            own = replace(self, width=float(width))
            if (steps := own._steps_to_undo(probes, levels)) is None:
                break
            found = replace(own, steps=steps + _SPARE_STEPS)
        return found

    def _steps_to_undo(self, aligned: FloatArray, levels: FloatArray) -> int | None:
        shift = self._shift(levels)
        found = codes = aligned + shift(aligned)
        limit = _LEFT**2 * np.var(codes, axis=0).sum()
        for steps in range(1, _MOST_STEPS + 1):
            if squares((found := codes - shift(found)) - aligned).max() <= limit:
                return steps
        return None

    def unaligned(self, aligned: FloatArray, given: FloatArray) -> FloatArray:
        return aligned + self._shift(given[:, self.columns])(aligned)

    def aligned(self, codes: FloatArray, given: FloatArray) -> FloatArray:
        found, shift = codes, self._shift(given[:, self.columns])
        for _ in range(self.steps):
            found = codes - shift(found)
        return found

    def _shift(self, levels: FloatArray) -> Callable[[FloatArray], FloatArray]:
        """Of rows with these levels, as a function of their aligned codes."""
        clusters, count, rank = self.shifts.shape
        own = levels @ self.shifts.transpose(1, 2, 0).reshape(count, -1)  # by variable and cluster
        usual = levels @ self.presence[:-1] + self.presence[-1] - squares(self.centres) / self.width

        def shift(aligned: FloatArray) -> FloatArray:
            logits = aligned @ (2 * self.centres.T / self.width) + usual
            sizes = np.exp(logits - logits.max(axis=1, keepdims=True))
            each = (own[:, k * clusters : (k + 1) * clusters] for k in range(rank))
            sums = np.column_stack([np.einsum("ij,ij->i", sizes, shifts) for shifts in each])
            means: FloatArray = sums / sizes.sum(axis=1, keepdims=True)
            return means

        return shift
