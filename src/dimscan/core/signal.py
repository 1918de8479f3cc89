"""Where a reconstruction's signal ends, from its error on hidden cells.

A further variable always rebuilds a row better, since it copies some of the row's noise. That is no
help with a cell that the encoder did not see. docs/noise.md outlines the rules here.
"""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import FloatArray, IntArray, shares_of
from dimscan.numerics.gaussian import MOST_AXES
from dimscan.numerics.intervals import LEVEL, is_clearly_lower, resamples

NEGLIGIBLE = 1e-6  # of the variance: a lower floor is rounding
SHARED = 0.9  # below this error, nobody can say that the columns share nothing
_CLEAR, _LUCKY_CELLS = 3.0, 50  # standard errors; the most cells whose error luck can remove
_OF_SIGNAL, _OF_FLOOR = 0.01, 0.5  # an error within both shares of the floor has reached it
_OF_SIGNAL_IF_CURVED = 0.03  # a further variable also mends a curved model's own misfit
_CREEP = 0.1  # of the signal: the most that may be left to small steps
_OF_COLUMN, _LEAST_CLIFF = 0.15, 0.1  # of one column's noise: a small step, and a last cliff
_CLIFF = 5.0  # times all that later ranks save
_OWED_TO_HIDING = 2.0  # times the floor that noise alone would give
_CURVED_GAIN = 0.5
_DROP, _FLAT = 10.0, 0.7  # the error on whole rows before a rank and two after it, over its own
_ROUNDING = 1e-4  # of the error: a smaller gain can be float32's, and alike in every row
_LATE_GAIN = 0.05  # of the error
_RESAMPLES = 400
# Resampling holds the models fixed. Other training rows would about double the variance, and move
# a gain as small as those that are forgiven by half of itself.
_LUCK_OF_FIT, _LENIENCIES = 1.5, (1.5, 0.7)
_ROWS_A_VARIABLE = 3  # of fewer, a curve can flatten just because the rows hold no more


class CellsInRow(NamedTuple):
    features: int
    present: float  # on average, without the row's own holes
    seen: float  # and without the hidden cells
    has_levels: bool
    directions: int  # in which a row can vary: a category has one for each level but the first


def signal_count(
    errors: FloatArray, features: int, curved: IntArray | None = None, whole: float = 1.0
) -> int:
    """Of (units, ranks from 0): the fewest variables that reach the floor, or 0 if none gains.

    `curved` is above 0 where the model is curved. Without it the variables are nested, and a weak
    one counts too if the curve falls off a last cliff there. `whole` is D₀ over the error at rank
    0, which given columns lower: what they explain is signal too.
    """
    totals, shares = errors.sum(axis=0), errors / errors[:, 0].sum()
    floor = int(np.nanargmin(totals))
    # Few units make any gain unsure, but luck cannot give a large one on many cells.
    large = totals[floor] / totals[0] < SHARED - _LUCKY_CELLS / (len(errors) * features)
    slight = totals[floor] > (1 - _ROUNDING) * totals[0]
    if slight or not (large or is_clearly_lower(shares[:, floor], shares[:, 0], _CLEAR)):
        return 0
    count = max(1, int(_first_at_floor(totals[None], _spreads(errors), features, curved, whole)[0]))
    falls = count + int(np.argmin([*(np.diff(totals[count:]) < 0), False]))  # without a pause
    for rank in range(falls, count, -1) if curved is None else ():
        step, later = totals[rank - 1] - totals[rank], totals[rank] - totals[floor]
        least = max(_CLIFF * later, _LEAST_CLIFF * totals[floor] / features, NEGLIGIBLE * totals[0])
        if step > least and is_clearly_lower(shares[:, rank], shares[:, rank - 1], _CLEAR):
            return rank
    return count


def count_interval(
    errors: FloatArray, count: int, features: int, curved: IntArray, seed: int, whole: float = 1.0
) -> list[int] | None:
    """The counts that other units and other fits could give. None if there is only one unit."""
    if (units := len(errors)) < 2:
        return None
    totals, spreads = errors.sum(axis=0), _spreads(errors)
    drawn = resamples(units, seed, _RESAMPLES) @ errors
    drawn = totals * shares_of(drawn, totals) ** _LUCK_OF_FIT
    ends = []
    for leniency, quantile in zip(_LENIENCIES, ((1 - LEVEL) / 2, (1 + LEVEL) / 2), strict=True):
        counts = _first_at_floor(drawn, spreads, features, curved, whole, leniency)
        if not count:  # what is gained is then luck, unless it is clear
            least = np.exp(-_CLEAR * spreads[0]) * (1 - _OF_SIGNAL) * drawn[:, 0]
            counts *= np.nanmin(drawn, axis=1) < least
        ends.append(int(np.quantile(counts, quantile, method="nearest")))
    return [min(ends[0], count), max(ends[1], count)]


def unshared(count: int, floor: float, whole: float, cells: CellsInRow) -> float:
    """The floor; or if that is mostly information that hiding took away, the noise alone.

    Noise of variance s leaves s × (1 − count / present) of a `whole` row, and of a hidden cell
    s / (1 − count / seen). No such rule holds for a level, which a slight shift of a code can copy.
    """
    kept = 1 - count / cells.present
    explained = floor * kept * (1 - count / cells.seen) <= _OWED_TO_HIDING * whole + NEGLIGIBLE
    return floor if explained or cells.has_levels else whole / kept


def is_floor(
    count: int, floor: float, errors: FloatArray, pca: FloatArray, cells: CellsInRow, rows: int
) -> bool:
    """Whether what is left at this count behaves as noise does.

    `errors` and `pca` are the leaders' and PCA's errors on whole rows. All are over D₀. The
    models learnt from so many `rows`.
    """
    directions, seen = cells.directions, cells.seen
    if (
        (directions - count) ** 2 < directions + count
        or cells.features < 3
        or 2 * count > MOST_AXES
    ):
        return False  # so many variables can fit any correlations at all (Ledermann 1937)
    # However much hiding costs, a manifold is complete where the error drops and then lies flat.
    before, later = errors[max(0, count - 1)], errors[min(count + 2, len(errors) - 1)]
    complete = before / _DROP > errors[count] and later > _FLAT * errors[count]
    is_noise = (
        _ROWS_A_VARIABLE * count <= rows and unshared(count, floor, errors[count], cells) == floor
    )
    if count >= seen or not (complete or is_noise):
        return False
    ranks = slice(count, min(len(errors), len(pca)))
    ratios = (errors[ranks] + NEGLIGIBLE) / (pca[ranks] + NEGLIGIBLE)
    return bool(ratios.min() > _CURVED_GAIN * ratios[0])  # no curve can compress noise


def still_falls(curve: FloatArray) -> bool:
    """Whether the last quarter of its ranks saves much, so that its floor may lie beyond them."""
    return bool(np.nanmin(curve) < (1 - _LATE_GAIN) * np.nanmin(curve[: 3 * len(curve) // 4]))


def _spreads(errors: FloatArray) -> FloatArray:
    """The standard error of the logarithm of each rank's error over the least."""
    shares = shares_of(errors, totals := errors.sum(axis=0))
    return np.asarray(np.linalg.norm(shares - shares[:, [np.nanargmin(totals)]], axis=0))


def _first_at_floor(
    totals: FloatArray,
    spreads: FloatArray,
    features: int,
    curved: IntArray | None,
    whole: float,
    leniency: float = 1.0,
) -> IntArray:
    """For each of (curves, ranks from 0): the first near its least, or sooner if it only creeps on.

    Every pair of related columns adds a little, so in a table the last steps are many and small.
    """
    curves = shares_of(totals, totals[:, :1])
    floors = np.nanmin(curves, axis=1, keepdims=True)
    allowed = np.maximum(_OF_SIGNAL, 0 if curved is None else _OF_SIGNAL_IF_CURVED * curved)
    margins = leniency * np.minimum(allowed * (whole - floors), _OF_FLOOR * floors + NEGLIGIBLE)
    near = curves <= np.maximum(floors + margins, floors * np.exp(spreads))
    priced = curves + leniency * _OF_COLUMN * floors / features * np.arange(curves.shape[1])
    priced[~(curves <= floors + _CREEP * np.abs(whole - floors))] = np.inf
    return np.asarray(np.minimum(near.argmax(axis=1), priced.argmin(axis=1)))
