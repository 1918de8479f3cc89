"""Where a reconstruction's signal ends, from its error on hidden cells.

A further variable always rebuilds a row better, since it copies some of the row's noise. That is no
help with a cell that the encoder did not see. docs/noise.md outlines the rules here.
"""

from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import NUMPY, SQUARED_ERROR, ColumnLoss, Distortion
from dimscan.core.hidden import Hidden
from dimscan.models.base import Model
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, shares_of
from dimscan.numerics.gaussian import MOST_AXES, Gaussian
from dimscan.numerics.intervals import LEVEL, is_clearly_lower
from dimscan.numerics.rows import Rows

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
_MOST_PASSES, _MISFIT = 6, 1.2
_DROP, _FLAT = 10.0, 0.7  # the error on whole rows before a rank and two after it, over its own
_ROUNDING = 1e-4  # of the error: a smaller gain can be float32's, and alike in every row
_LATE_GAIN = 0.05  # of the error
_RESAMPLES = 400
_SPLIT_VALUES, _SPLIT_ROWS = 1 << 20, (600, 4000)


class CellsInRow(NamedTuple):
    features: int
    present: float  # on average, without the row's own holes
    seen: float  # and without the hidden cells
    has_levels: bool = False


class HiddenErrors:
    """Of one set of trials, summed by unit. Hidden cells first get their best linear guess."""

    def __init__(
        self,
        hidden: Hidden,
        units: IntArray,
        gaussian: Gaussian,
        distortion: Distortion = SQUARED_ERROR,
    ) -> None:
        self._gaussian, self._cells = gaussian, np.nonzero(hidden.scored)
        self._filled = gaussian.filled(np.where(hidden.unseen, 0, hidden.values), hidden.unseen)
        self._unseen = hidden.unseen
        self.seen = float(np.mean(np.sum(~hidden.unseen, axis=1)))
        self._wanted, self._weights = hidden.values[self._cells], hidden.weights[self._cells[0]]
        self._units = np.unique(units[hidden.rows], return_inverse=True)[1][self._cells[0]]
        self._distortion = distortion
        if distortion.has_shares:
            # A level is scored beside the others of its category, so the scored cells are packed
            # up their columns, into a matrix a tenth as tall.
            self._packed = (np.cumsum(hidden.scored, axis=0) - 1)[self._cells], self._cells[1]
            self._score = distortion.against(self._in_columns(self._wanted))
        self.of_components = self._of_components()

    def of_model(self, model: Model, rank: int) -> FloatArray:
        """(units,). The model replaces the guesses while they fit it worse than real cells do.

        On a curve with little noise, a linear guess lies far off it, and would mislead the encoder.
        """
        rows, unseen = self._filled, self._unseen
        for _ in range(_MOST_PASSES):
            rebuilt = model.hidden_guesses(model.encode(rows, rank), self._distortion)
            misses = np.square(rebuilt - rows)
            if not misses.mean(where=unseen) > _MISFIT * misses.mean():
                break
            rows = np.where(unseen, rebuilt, rows)
        return self._summed(rebuilt[self._cells])

    def _of_components(self) -> FloatArray:
        """(units, ranks from 0), up to the last component that stands out from those after it.

        Each score is shrunk by its share of noise, as in probabilistic PCA. Unshrunk, a component
        with less signal than noise would predict worse than none.
        """
        (rows, columns), gaussian = self._cells, self._gaussian
        axes, variances = gaussian.axes, gaussian.variances
        left = len(gaussian.mean) - np.arange(len(variances))
        totals = np.append(variances[:-1], variances[-1] * left[-1])
        noises = np.cumsum(totals[::-1])[::-1] / left  # the mean variance after each rank
        scores = axes @ (self._filled - gaussian.mean).T
        whole, whitened = gaussian.mean[columns], np.zeros(len(columns))
        found = [self._summed(whitened)]
        for own, axis, variance, noise in zip(scores, axes, variances, noises[1:], strict=False):
            term = own[rows] * axis[columns]
            whole, whitened = whole + term, whitened + term / variance
            found.append(self._summed(whole - noise * whitened))
        return np.column_stack(found)

    def _summed(self, guesses: FloatArray) -> FloatArray:
        errors = np.square(self._wanted - guesses)
        if self._distortion.has_shares:
            outputs = self._distortion.outputs_for(self._in_columns(guesses))
            errors = self._score(outputs)[self._packed]
        return np.asarray(np.bincount(self._units, self._weights * errors), np.float64)

    def _in_columns(self, cells: FloatArray) -> FloatArray:
        packed = np.zeros((self._packed[0].max(initial=0) + 1, self._unseen.shape[1]))
        packed[self._packed] = cells
        return packed


class SplitErrors:
    """The same, under a loss that can `split` a row, in place of hiding some of its cells.

    Errors are given as on a second draw of the whole row, so that they compare with the usual ones.
    """

    def __init__(
        self, rows: Rows, units: IntArray, loss: ColumnLoss, baseline: Model, ranks: int, seed: int
    ) -> None:
        self.seen = columns = rows.values.shape[1]
        rng, count = np.random.default_rng(seed), np.clip(_SPLIT_VALUES // columns, *_SPLIT_ROWS)
        chosen, self._weights = rows.sample_places(int(count), rng)
        self._units = np.unique(units[chosen], return_inverse=True)[1]
        self._inputs, self._errors = loss.split(values := rows.values[chosen], rng)
        # Any outputs that do not depend on the split give the same offset, on average. Good ones
        # cancel most of the split's luck.
        usual = baseline.decode(baseline.encode(values, ranks))
        self._offset = loss.deviance(values, usual, NUMPY).sum(axis=1) - self._errors(usual)
        each = baseline.decode_each(baseline.encode(self._inputs, ranks), range(ranks + 1))
        self.of_components = np.column_stack(list(map(self._summed, each)))

    def of_model(self, model: Model, rank: int) -> FloatArray:
        return self._summed(model.decode(model.encode(self._inputs, rank)))

    def _summed(self, outputs: FloatArray) -> FloatArray:
        errors = self._weights * (self._offset + self._errors(outputs))
        found = np.asarray(np.bincount(self._units, errors), np.float64)
        return found if found.sum() > 0 else np.abs(found)  # by the luck of a few rows


def signal_count(errors: FloatArray, features: int, curved: BoolArray | None = None) -> int:
    """Of (units, ranks from 0): the fewest variables that reach the floor, or 0 if none gains.

    `curved` says which ranks have a curved model. Without it the variables are nested, and a weak
    one counts too if the curve falls off a last cliff there.
    """
    totals, shares = errors.sum(axis=0), errors / errors[:, 0].sum()
    floor = int(np.nanargmin(totals))
    # Few units make any gain unsure, but luck cannot give a large one on many cells.
    large = totals[floor] / totals[0] < SHARED - _LUCKY_CELLS / (len(errors) * features)
    slight = totals[floor] > (1 - _ROUNDING) * totals[0]
    if slight or not (large or is_clearly_lower(shares[:, floor], shares[:, 0], _CLEAR)):
        return 0
    count = max(1, int(_first_at_floor(totals[None], _spreads(errors), features, curved)[0]))
    falls = count + int(np.argmin([*(np.diff(totals[count:]) < 0), False]))  # without a pause
    for rank in range(falls, count, -1) if curved is None else ():
        step, later = totals[rank - 1] - totals[rank], totals[rank] - totals[floor]
        least = max(_CLIFF * later, _LEAST_CLIFF * totals[floor] / features, NEGLIGIBLE * totals[0])
        if step > least and is_clearly_lower(shares[:, rank], shares[:, rank - 1], _CLEAR):
            return rank
    return count


def count_interval(
    errors: FloatArray, count: int, features: int, curved: BoolArray, seed: int
) -> list[int] | None:
    """The counts that resampling the units gives. None if there is only one unit."""
    if (units := len(errors)) < 2:
        return None
    times = np.random.default_rng(seed).multinomial(units, [1 / units] * units, _RESAMPLES)
    counts = _first_at_floor(times @ errors, _spreads(errors), features, curved)
    low, high = np.quantile(counts, [(1 - LEVEL) / 2, (1 + LEVEL) / 2], method="nearest").tolist()
    return [min(low, count), max(high, count)]


def unshared(count: int, floor: float, whole: float, cells: CellsInRow) -> float:
    """The floor; or if that is mostly information that hiding took away, the noise alone.

    Noise of variance s leaves s × (1 − count / present) of a `whole` row, and of a hidden cell
    s / (1 − count / seen). No such rule holds for a level, which a slight shift of a code can copy.
    """
    kept = 1 - count / cells.present
    explained = floor * kept * (1 - count / cells.seen) <= _OWED_TO_HIDING * whole + NEGLIGIBLE
    return floor if explained or cells.has_levels else whole / kept


def is_floor(
    count: int, floor: float, errors: FloatArray, pca: FloatArray, cells: CellsInRow
) -> bool:
    """Whether what is left at this count behaves as noise does.

    `errors` and `pca` are the leaders' and PCA's errors on whole rows. All are over D₀.
    """
    features, seen = cells.features, cells.seen
    if (features - count) ** 2 < features + count or features < 3 or 2 * count > MOST_AXES:
        return False  # so many variables can fit any correlations at all (Ledermann 1937)
    # However much hiding costs, a manifold is complete where the error drops and then lies flat.
    before, later = errors[max(0, count - 1)], errors[min(count + 2, len(errors) - 1)]
    complete = before / _DROP > errors[count] and later > _FLAT * errors[count]
    if count >= seen or not (complete or unshared(count, floor, errors[count], cells) == floor):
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
    totals: FloatArray, spreads: FloatArray, features: int, curved: BoolArray | None
) -> IntArray:
    """For each of (curves, ranks from 0): the first near its least, or sooner if it only creeps on.

    Every pair of related columns adds a little, so in a table the last steps are many and small.
    """
    curves = shares_of(totals, totals[:, :1])
    floors = np.nanmin(curves, axis=1, keepdims=True)
    allowed = _OF_SIGNAL if curved is None else np.where(curved, _OF_SIGNAL_IF_CURVED, _OF_SIGNAL)
    margins = np.minimum(allowed * (1 - floors), _OF_FLOOR * floors + NEGLIGIBLE)
    near = curves <= np.maximum(floors + margins, floors * np.exp(spreads))
    priced = curves + _OF_COLUMN * floors / features * np.arange(curves.shape[1])
    priced[~(curves <= floors + _CREEP * np.abs(1 - floors))] = np.inf
    return np.asarray(np.minimum(near.argmax(axis=1), priced.argmin(axis=1)))
