"""Networks take too long for several folds, so they are tried on one split, beside the others.

A network is then credited with another model's cross-validated errors, times the ratio of the two
models' errors in that trial. Below, `own` are the network's there, and `other` that model's.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from dimscan.core.evaluation import HeldOut, Measurements
from dimscan.core.leaderboard import VALIDATION, Candidate, Leaderboard
from dimscan.numerics.arrays import FloatArray

if TYPE_CHECKING:
    from dimscan.core.search import Search

BY_UNIT, UNSURE, TESTED = "validation_by_unit", "gain_uncertainty", "distortion"


class NetworkTrial(NamedTuple):
    search: "Search"
    others: Leaderboard  # the delivered models that the folds have tested

    def judges(self, model: Candidate) -> bool:
        return not self.others.of_method(model.method)

    def compared_with(self, rank: int) -> tuple[Candidate, int]:
        """The leader at that rank, or with a target the reference model."""
        leaders = self.others.leaders
        rank = self.others.floor_rank or min(rank, len(leaders) - 1)
        return leaders[rank], rank


def credited(pooled: Measurements, own: Measurements, other: Measurements) -> Measurements:
    ratios = [name for name in pooled if name.endswith(TESTED) or name == "hits"]
    found = own | {name: scaled(pooled[name], own[name], other[name]) for name in ratios}
    found[BY_UNIT] = _by_unit(pooled[BY_UNIT].T, own[BY_UNIT].T, other[BY_UNIT].T).T
    doubt = found[BY_UNIT].T - scaled(pooled[BY_UNIT].T, own[VALIDATION], other[VALIDATION])
    return found | {UNSURE: np.hypot(pooled[UNSURE], np.linalg.norm(doubt, axis=0))}


def credited_curves(pooled: HeldOut, own: HeldOut, other: HeldOut) -> HeldOut:
    def each(part: str, combine: Callable[..., FloatArray]) -> dict[str, FloatArray]:
        parts = [getattr(held, part) for held in (pooled, own, other)]
        return {name: combine(*(curves[name] for curves in parts)) for name in parts[0]}

    return replace(
        pooled,
        by_unit=each("by_unit", _by_unit),
        by_feature=each("by_feature", scaled),
        hits=each("hits", lambda *hits: np.minimum(scaled(*hits), pooled.class_weights)),
    )


def scaled(values: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
    return values * np.divide(own, other, out=np.ones_like(own), where=other > 0)


def _by_unit(pooled: FloatArray, own: FloatArray, other: FloatArray) -> FloatArray:
    """Each is (units, ranks). The units carry the ratio's doubt into any test or interval."""
    whole, mine, others = (each.sum(axis=0) for each in (pooled, own, other))
    found, doubt = scaled(pooled, mine, others), own - scaled(other, mine, others)
    np.add.at(found, np.arange(len(own)) % len(found), scaled(doubt, whole, others))
    return found
