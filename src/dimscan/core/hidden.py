"""Which cells of held-out rows to hide, and the errors of a model's guesses at them.

Rows here are scaled features with NaN for their own holes. `owners` gives each column's feature, so
that an angle's cosine and sine are hidden together.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimscan.columns.distortion import NUMPY, SQUARED_ERROR, ColumnLoss, Distortion
from dimscan.models.base import NOTHING_GIVEN, GivenEffects, Model
from dimscan.models.projected import Projected
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, unit_columns
from dimscan.numerics.gaussian import Gaussian
from dimscan.numerics.rows import Rows, zeroed

_FOLDS = 10
_VALUES, _TRIALS = 1 << 19, (300, 4000)
_FEWEST_IN_RUNS = 20  # features
_SMOOTH = -0.25  # halfway to what a column's own noise gives
_CANDIDATES = 32  # rows, of which one takes a pattern
_MOST_PASSES, _MISFIT = 6, 1.2
_STEPS = 4  # of a projection
_SPLIT_VALUES, _SPLIT_ROWS = 1 << 20, (600, 4000)


class Hidden(NamedTuple):
    """Trials, each of which is one row with some cells hidden. A row can be in several."""

    rows: IntArray  # (trials,)
    weights: FloatArray  # (trials,)
    values: FloatArray  # (trials, columns), with 0 in the row's own holes
    unseen: BoolArray  # (trials, columns): those holes, and the hidden cells
    scored: BoolArray  # the hidden cells that count

    def errors(self, guesses: FloatArray | float) -> FloatArray:
        """(trials, columns), weighted."""
        return np.asarray(np.square(self.values - guesses) * self.scored * self.weights[:, None])


def is_smooth(values: FloatArray) -> bool:
    """Whether neighbouring columns share their noise, as in a smoothed spectrum.

    Noise that is a column's own makes one step to the next column tend to undo the last: the two
    correlate at −½.
    """
    if values.shape[1] < _FEWEST_IN_RUNS:
        return False
    steps = unit_columns(zeroed(np.diff(values.astype(np.float64), axis=1)))
    turns = np.einsum("ij,ij->j", steps[:, 1:], steps[:, :-1])
    return bool(turns.any() and np.median(turns[turns != 0]) > _SMOOTH)


def in_folds(
    rows: Rows, owners: IntArray, smooth: bool, rng: np.random.Generator, sets: int = 1
) -> Hidden:
    """A tenth of the features at a time; of a few rows, each tenth in turn.

    If the columns are `smooth` that tenth is a run, and a margin beside it is hidden too. The
    trials are shared among so many `sets` of rows.
    """
    owners = np.unique(owners, return_inverse=True)[1]
    features, count = int(owners.max()) + 1, _trials(rows) // sets
    folds = min(_FOLDS, features)
    turns = int(np.clip(count // len(rows.values), 1, folds))
    chosen, weights = rows.sample_places(count, rng)
    order = np.tile(np.arange(features), (len(chosen), 1))
    if smooth:
        order += rng.integers(features, size=(len(chosen), 1))
    else:
        order = rng.permuted(order, axis=1)
    # Where each feature lies, in folds from the start of this trial's.
    turn = np.repeat(range(turns), len(chosen))[:, None]
    places = (np.tile(order / features * folds, (turns, 1)) + turn) % folds
    scored = places[:, owners] < 1
    hidden = (places[:, owners] + 0.5) % folds < 2 if smooth else scored
    return _hidden(rows, np.tile(chosen, turns), np.tile(weights, turns), hidden, scored)


def in_patterns(rows: Rows, patterns: BoolArray, rng: np.random.Generator) -> Hidden:
    """As other rows have their holes. `patterns` is (those rows, columns).

    A row's own holes would come on top, and make the guess harder than a real one. So each pattern
    goes to a row that has few outside it.
    """
    count, own = _trials(rows), np.isnan(rows.values)
    patterns = patterns[rng.integers(len(patterns), size=count)]
    chosen, least = np.zeros(count, np.intp), np.full(count, np.inf)
    for offered in rng.choice(len(own), (_CANDIDATES, count), p=rows.weights):
        holes = own[offered]
        outside = np.where((patterns & ~holes).any(axis=1), (holes & ~patterns).sum(axis=1), np.inf)
        chosen, least = np.where(outside < least, offered, chosen), np.minimum(outside, least)
    return _hidden(rows, chosen, np.full(count, 1 / count), patterns, patterns)


def _trials(rows: Rows) -> int:
    return int(np.clip(_VALUES // rows.values.shape[1], *_TRIALS))


def _hidden(
    rows: Rows, chosen: IntArray, weights: FloatArray, hidden: BoolArray, scored: BoolArray
) -> Hidden:
    values = rows.values[chosen].astype(np.float64)
    own = np.isnan(values)
    return Hidden(chosen, weights, zeroed(values), own | hidden, scored & ~own)


class HiddenErrors:
    """Of one set of trials, summed by unit. Hidden cells first get their best linear guess.

    The trials hold what any given columns leave. `given` has those columns, for each row.
    """

    def __init__(
        self,
        hidden: Hidden,
        units: IntArray,
        gaussian: Gaussian,
        distortion: Distortion = SQUARED_ERROR,
        effects: GivenEffects = NOTHING_GIVEN,
        given: FloatArray | None = None,
    ) -> None:
        self._given = hidden.values[:, :0] if given is None else given[hidden.rows]
        self._effect = effects.split(effects.restored(0 * hidden.values, self._given))[0]
        self._gaussian, self._cells = gaussian, np.nonzero(hidden.scored)
        self._filled = gaussian.filled(np.where(hidden.unseen, 0, hidden.values), hidden.unseen)
        self._unseen = hidden.unseen
        self.seen = float(np.mean(np.sum(~hidden.unseen, axis=1)))
        self._added, self._weights = self._effect[self._cells], hidden.weights[self._cells[0]]
        self._wanted = hidden.values[self._cells] + self._added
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
            codes = model.encode(model.given.joined(rows + self._effect, self._given), rank)
            rebuilt = model.hidden_guesses(codes, self._distortion) - self._effect
            misses = np.square(rebuilt - rows)
            if not np.vdot(misses, unseen) > _MISFIT * misses.sum() * unseen.mean():
                break
            rows = np.where(unseen, rebuilt, rows)
        return self._summed(rebuilt[self._cells])

    def of_projection(self, model: Model, rank: int) -> FloatArray:
        """The same, with each row's weighted sums moved to the decoder's nearest point."""
        own, axes = model.of_scores().uncalibrated(), model.input_axes
        if axes is not None and own.tail(rank).start == rank:
            scores = own.given.joined(self._filled @ axes.T, self._given)
            pair = Projected.onto(own, rank, scores, _STEPS)
            model = replace(model, encoder=pair, decoder=pair)
        return self.of_model(model, rank)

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
        guesses = guesses + self._added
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
        self.seen = columns = rows.values.shape[1] - baseline.given.columns
        rng, count = np.random.default_rng(seed), np.clip(_SPLIT_VALUES // columns, *_SPLIT_ROWS)
        chosen, self._weights = rows.sample_places(int(count), rng)
        self._units = np.unique(units[chosen], return_inverse=True)[1]
        values, given = baseline.given.split(rows.values[chosen])
        part, self._errors = loss.split(values, rng)
        self._inputs = baseline.given.joined(part, given)
        # Any outputs that do not depend on the split give the same offset, on average. Good ones
        # cancel most of the split's luck.
        usual = baseline.decode(baseline.encode(rows.values[chosen], ranks))
        self._offset = loss.deviance(values, usual, NUMPY).sum(axis=1) - self._errors(usual)
        each = baseline.decode_each(baseline.encode(self._inputs, ranks), range(ranks + 1))
        self.of_components = np.column_stack(list(map(self._summed, each)))

    def of_model(self, model: Model, rank: int) -> FloatArray:
        return self._summed(model.decode(model.encode(self._inputs, rank)))

    def _summed(self, outputs: FloatArray) -> FloatArray:
        errors = self._weights * (self._offset + self._errors(outputs))
        found = np.asarray(np.bincount(self._units, errors), np.float64)
        return found if found.sum() > 0 else np.abs(found)  # by the luck of a few rows
