"""The shape of a rank–distortion curve on log–log axes: a head, a power-law tail and a floor."""

from typing import NamedTuple

import numpy as np

from dimscan.util.arrays import FloatArray, IntArray

_NEAR_FLOOR = 2.0  # within this factor of the floor, half the error is the floor's own
_FEWEST_RANKS = 3  # a line through two points tests nothing


class PowerLaw(NamedTuple):
    """value ≈ amplitude · K^(−exponent)."""

    exponent: float = np.nan
    amplitude: float = np.nan
    r2: float = np.nan


def fit_power_law(by_rank: FloatArray, window: tuple[int, int] | None) -> PowerLaw:
    """Least squares on logs, over the positive values whose index K lies in the closed window."""
    if window is None:
        return PowerLaw()
    ranks = np.flatnonzero(by_rank > 0)
    ranks = ranks[(ranks >= window[0]) & (ranks <= window[1])]
    if len(ranks) < _FEWEST_RANKS or np.ptp(by_rank[ranks]) == 0:
        return PowerLaw()
    logs = np.log(by_rank[ranks])
    (intercept, slope), squares = _regress(logs, np.log(ranks))
    return PowerLaw(-slope, np.exp(intercept), 1 - squares / (len(logs) * np.var(logs)))


def find_tail(curve: FloatArray) -> tuple[int, int] | None:
    """The crossover rank and the last rank clear of the floor, or None if there are too few.

    The crossover is the joint of the two connected log–log lines that fit those ranks best.
    """
    if not np.isfinite(curve[1:]).any() or np.nanmin(curve) <= 0:
        return None
    last = int(np.argmax(curve <= _NEAR_FLOOR * np.nanmin(curve))) - 1
    ranks: IntArray = np.arange(1, last + 1)
    joints = range(2, last - _FEWEST_RANKS + 2)
    if not joints:
        return None

    def misfit(joint: int) -> float:
        bend = np.log(np.maximum(ranks / joint, 1))
        return _regress(np.log(curve[ranks]), np.log(ranks), bend)[1]

    return min(joints, key=misfit), last


def _regress(observed: FloatArray, *predictors: FloatArray) -> tuple[FloatArray, float]:
    design = np.column_stack([np.ones(len(observed)), *predictors])
    coefficients = np.linalg.lstsq(design, observed)[0]
    return coefficients, float(np.sum((observed - design @ coefficients) ** 2))
