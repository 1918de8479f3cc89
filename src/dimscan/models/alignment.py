"""A smooth shift of each batch's codes, by which rows of one kind get the same ones in all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, squares

_PROBES, _MOST_STEPS, _SPARE_STEPS = 600, 16, 4
_LEFT = 1e-4  # of the distance between clusters, once a shift has been undone
_WIDER = 1.6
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
        """Just wide enough to be undone between clusters, where it changes fastest."""
        rng, centres = np.random.default_rng(0), self.centres
        first, second = centres[rng.integers(len(centres), size=(2, _PROBES))]
        probes = first + rng.uniform(0.25, 0.75, (_PROBES, 1)) * (second - first)
        levels = self.batches[rng.integers(len(self.batches), size=_PROBES)]
        gaps = np.sort(np.square(centres[:, None] - centres).sum(axis=2))[:, 1]
        own = replace(self, width=float(gaps.mean()) / _WIDER + 1e-12)
        while (steps := own._steps_to_undo(probes, levels)) is None:
            own = replace(own, width=_WIDER * own.width)
        return replace(own, steps=steps + _SPARE_STEPS)

    def _steps_to_undo(self, aligned: FloatArray, levels: FloatArray) -> int | None:
        found = codes = aligned + self._shift(aligned, levels)
        limit = _LEFT**2 * np.var(codes, axis=0).sum()
        for steps in range(1, _MOST_STEPS + 1):
            found = codes - self._shift(found, levels)
            if squares(found - aligned).max() <= limit:
                return steps
        return None

    def unaligned(self, aligned: FloatArray, given: FloatArray) -> FloatArray:
        return aligned + self._shift(aligned, given[:, self.columns])

    def aligned(self, codes: FloatArray, given: FloatArray) -> FloatArray:
        found, levels = codes, given[:, self.columns]
        for _ in range(self.steps):
            found = codes - self._shift(found, levels)
        return found

    def _shift(self, aligned: FloatArray, levels: FloatArray) -> FloatArray:
        logits = (2 * aligned @ self.centres.T - squares(self.centres)) / self.width
        logits = logits + levels @ self.presence[:-1] + self.presence[-1]
        sizes = np.exp(logits - logits.max(axis=1, keepdims=True))
        clusters, count, rank = self.shifts.shape
        by_level = sizes @ self.shifts.reshape(clusters, -1) / sizes.sum(axis=1, keepdims=True)
        own: FloatArray = by_level * levels[:, np.repeat(range(count), rank)]
        return own @ np.tile(np.eye(rank), (count, 1))
