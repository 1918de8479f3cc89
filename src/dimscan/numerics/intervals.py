"""How far a held-out curve may lie from the one that endless new units would give."""

from collections.abc import Sequence
from functools import cache, lru_cache
from statistics import NormalDist

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.numerics.curves import first_within
from dimscan.numerics.threads import one_thread

LEVEL = 0.95
RESAMPLES = 2000
FEWEST_TO_RESAMPLE = 5  # of fewer units, too many resamples hold one alone and have no spread

_MOST_BUNDLES = 500
_ROUNDING = 1e-11  # of the variance: a smaller error is float32's, and no estimate of anything
_WIDEST = 30.0  # on the log scale
_ANGLES = 4000  # which give Student's t to five digits
_LEAST_DIFFERENCE = 1e-9  # of the variance


def bundled(units: IntArray, rng: np.random.Generator) -> IntArray:
    """Each row's unit from 0, with units joined at random if there are very many.

    Sums of independent units are independent, so this changes the cost and not the interval.
    """
    distinct, numbered = np.unique(units, return_inverse=True)
    return np.asarray(rng.permutation(len(distinct))[numbered] % _MOST_BUNDLES)


def sums_by(groups: IntArray, values: FloatArray, count: int) -> FloatArray:
    """(count, columns), in float64: the sums of the rows of each group from 0."""
    places = groups[:, None] * (columns := values.shape[1]) + np.arange(columns)
    sums = np.bincount(places.ravel(), values.ravel(), count * columns)
    return np.asarray(sums, np.float64).reshape(count, columns)


def margins(errors: FloatArray, seed: int, folds: Sequence[int] = (0,)) -> FloatArray:
    """For each K, the factor f by which [R / f, R × f] covers the true R = ΣD_K / ΣD₀.

    `errors` is (units, ranks from 0): each unit's weighted sum. This is the symmetric bootstrap-t
    of ln R. Squared errors are skewed, and the plain percentile interval covers them too seldom.
    `folds` has the first unit of each.
    """
    units, whole = len(errors), errors[:, 0]
    if units < 2:
        return np.full(errors.shape[1], np.nan)
    ratio = errors.sum(axis=0) / whole.sum()
    factors = np.where(np.isnan(ratio), np.nan, 1.0)
    (open_ranks,) = np.nonzero(ratio > _ROUNDING)
    # In these terms the estimate is 1, and its standard error is that of its logarithm.
    shares, base = errors[:, open_ranks] / errors[:, open_ranks].sum(axis=0), whole / whole.sum()
    gaps = shares - base[:, None]
    if units < FEWEST_TO_RESAMPLE:
        critical: FloatArray | float = _student(units)
    else:
        with one_thread():
            critical = np.quantile(_pivots(resamples(units, seed), gaps, base), LEVEL, axis=0)
    widths = np.hypot(critical * np.linalg.norm(gaps, axis=0), _luck_of_fit(gaps, folds))
    factors[open_ranks] = np.exp(np.minimum(widths, _WIDEST))
    return factors


def excess_band(errors: FloatArray, folds: Sequence[int] = (0,)) -> FloatArray:
    """(2, ranks): the edges of an interval on each ΣE_K / ΣE₀, from (units, ranks from 0).

    An excess over another model's error can be negative, so it has no logarithm. This is
    Student's t on the ratio, with the delta method's standard error.
    """
    units, whole = len(errors), errors[:, 0]
    if units < 2:
        return np.full((2, errors.shape[1]), np.nan)
    ratio = errors.sum(axis=0) / whole.sum()
    gaps = (errors - ratio * whole[:, None]) / whole.sum()
    widths = np.hypot(_student(units) * np.linalg.norm(gaps, axis=0), _luck_of_fit(gaps, folds))
    return np.asarray(ratio + np.outer([-1, 1], widths))


def _luck_of_fit(gaps: FloatArray, folds: Sequence[int]) -> FloatArray:
    """The margin for one more fit: how much further the folds differ than their units explain.

    `gaps`, (units, ranks), are the units' parts in an estimate's deviation, and sum to 0.
    """
    count = len(folds)
    between = np.sum(np.add.reduceat(gaps, folds) ** 2, axis=0) * count / max(1, count - 1)
    variance = count * np.maximum(between - np.sum(gaps**2, axis=0), 0)
    return np.asarray(NormalDist().inv_cdf((1 + LEVEL) / 2) * np.sqrt(variance))


def dimension_interval(band: FloatArray, tolerance: float) -> list[int | None] | None:
    """d_eff on each edge of a curve's band, (2, ranks); None for an edge that never gets there."""
    if np.isnan(band[0, 1:]).all():
        return None
    return [first_within(edge, tolerance) for edge in band]


@lru_cache(maxsize=1)
def resamples(units: int, seed: int, count: int = RESAMPLES) -> FloatArray:
    """(resamples, units): how often each is drawn. All of a run's curves share them."""
    return np.random.default_rng(seed).multinomial(units, [1 / units] * units, count).astype(float)


@cache
def _student(units: int, level: float = LEVEL) -> float:
    """The quantile of |t|, times √(n / (n − 1)). SciPy's would take long to import.

    With ν degrees of freedom, t is √ν tan θ, where θ has the density cos^(ν − 1) θ.
    """
    edges = np.linspace(0, min(np.pi / 2, 10 / np.sqrt(units)), _ANGLES + 1)
    mass = np.cumsum(np.append(0, np.cos(edges[:-1] + edges[1] / 2) ** (units - 2)))
    return float(np.sqrt(units) * np.tan(np.interp(level * mass[-1], mass, edges)))


def _pivots(counts: FloatArray, gaps: FloatArray, base: FloatArray) -> FloatArray:
    """|ln R* − ln R| over that resample's own standard error, (resamples, ranks)."""
    tiny = 1e-100
    total = np.maximum(counts @ base, tiny)[:, None]
    shift = counts @ gaps / total
    squares = (
        counts @ gaps**2
        - 2 * shift * (counts @ (gaps * base[:, None]))
        + shift**2 * (counts @ base**2)[:, None]
    )
    ratio = np.maximum(1 + shift, tiny)
    return np.asarray(np.abs(np.log(ratio)) * ratio * total / np.sqrt(np.maximum(squares, tiny)))


def is_clearly_lower(own: FloatArray, other: FloatArray, standard_errors: float) -> bool:
    """From each unit's part in the two errors, which are shares of the variance.

    It is judged on the logarithm of their ratio, with Student's allowance for few units. For a
    small gain that is the usual paired test. But on their difference, a perfect model would be
    one standard error from none whenever one extreme row holds most of the variance.
    """
    own, other = own.astype(np.float64), other.astype(np.float64)
    if (units := len(own)) < 2 or other.sum() - own.sum() <= _LEAST_DIFFERENCE:
        return False
    own, other = own + _LEAST_DIFFERENCE / units, other + _LEAST_DIFFERENCE / units
    spread = np.linalg.norm(other / other.sum() - own / own.sum())
    margin = _student(units, 2 * NormalDist().cdf(standard_errors) - 1) * spread
    return bool(np.log(other.sum() / own.sum()) > margin)
