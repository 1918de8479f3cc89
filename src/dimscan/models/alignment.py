"""A smooth shift of each batch's codes, by which rows of one kind get the same ones in all."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, squares

_STEEPEST = 0.6  # of the shift, as a function of the codes: below 1, it can be undone
_LEFT = 1e-5  # of the shift, once it has been
_WIDER, _TESTED_BATCHES = 1.5, 8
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
        if _PREFIX + _ARRAYS[0] not in arrays:
            return None
        own = cls(**{name: arrays[_PREFIX + name] for name in _ARRAYS})
        mix = np.eye(own.centres.shape[1], len(mix)) @ mix
        return replace(own, centres=own.centres @ mix, shifts=own.shifts @ mix)._invertible()

    def to_arrays(self) -> dict[str, Any]:
        return {_PREFIX + name: getattr(self, name) for name in _ARRAYS}

    def _invertible(self) -> Self:
        """As narrow as it can be, and with the steps that it then takes to undo."""
        unevenness = np.var(self.batches @ self.shifts, axis=0).sum(axis=1)
        levels = self.batches[np.argsort(-unevenness)[:_TESTED_BATCHES]]
        gaps = squares(self.centres)[:, None] - 2 * self.centres @ self.centres.T
        gaps += squares(self.centres) + np.diag(np.full(len(gaps), np.inf))
        first, second = np.triu_indices(len(gaps))
        probes = (self.centres[first] + self.centres[second]) / 2
        own = replace(self, width=float(gaps.min(axis=1).mean()) / _WIDER + 1e-12)
        while (slope := max(own._slope(probes, each) for each in levels)) > _STEEPEST:
            own = replace(own, width=_WIDER * own.width)
        return replace(own, steps=int(np.log(_LEFT) / np.log(slope + _LEFT)) + 1)

    def unaligned(self, aligned: FloatArray, given: FloatArray) -> FloatArray:
        return aligned + self._shift(aligned, given[:, self.columns])

    def aligned(self, codes: FloatArray, given: FloatArray) -> FloatArray:
        found, levels = codes, given[:, self.columns]
        for _ in range(self.steps):
            found = codes - self._shift(found, levels)
        return found

    def _shift(self, aligned: FloatArray, levels: FloatArray) -> FloatArray:
        shares = self._shares(aligned, levels)
        each = (levels[:, [at]] * (shares @ self.shifts[:, at]) for at in range(len(self.columns)))
        return sum(each, 0 * aligned)

    def _shares(self, aligned: FloatArray, levels: FloatArray) -> FloatArray:
        """(rows, clusters)"""
        logits = (2 * aligned @ self.centres.T - squares(self.centres)) / self.width
        logits = logits + levels @ self.presence[:-1] + self.presence[-1]
        sizes = np.exp(logits - logits.max(axis=1, keepdims=True))
        shares: FloatArray = sizes / sizes.sum(axis=1, keepdims=True)
        return shares

    def _slope(self, probes: FloatArray, levels: FloatArray) -> float:
        """A bound on the shift's Jacobian, which is the covariance of shifts and centres."""
        shares, shifts = self._shares(probes, levels[None]), levels @ self.shifts
        products = (shifts @ shifts.T) * (self.centres @ self.centres.T)
        mean_shift, mean_centre = shares @ shifts, shares @ self.centres
        squared = np.einsum("ij,ij->i", shares @ products, shares)
        squared -= 2 * np.einsum(
            "ij,ij,ij->i", shares, mean_shift @ shifts.T, mean_centre @ self.centres.T
        )
        squared += squares(mean_shift) * squares(mean_centre)
        return float(2 * np.sqrt(max(squared.max(), 0)) / self.width)
