"""Which cells of held-out rows to hide, so that guesses of them can be scored.

Rows here are scaled features with NaN for their own holes. `owners` gives each column's feature, so
that an angle's cosine and sine are hidden together.
"""

from typing import NamedTuple

import numpy as np

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, unit_columns
from dimscan.numerics.rows import Rows, zeroed

_FOLDS = 10
_VALUES, _TRIALS = 1 << 19, (300, 4000)
_FEWEST_IN_RUNS = 20  # features
_SMOOTH = -0.25  # halfway to what a column's own noise gives
_CANDIDATES = 32  # rows, of which one takes a pattern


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


def in_folds(rows: Rows, owners: IntArray, smooth: bool, rng: np.random.Generator) -> Hidden:
    """A tenth of the features at a time; of a few rows, each tenth in turn.

    If the columns are `smooth` that tenth is a run, and a margin beside it is hidden too.
    """
    owners = np.unique(owners, return_inverse=True)[1]
    features, count = int(owners.max()) + 1, _trials(rows)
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
