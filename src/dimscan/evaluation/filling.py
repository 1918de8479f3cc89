"""Which curved model fills holes best, judged on hidden cells of the validation rows."""

from collections.abc import Iterable

import numpy as np

from dimscan.data.rows import Rows
from dimscan.data.scaling import shareable_range
from dimscan.evaluation.hidden import Hidden
from dimscan.models.base import Model
from dimscan.models.filler import Filler, Refinement
from dimscan.stats.comparison import is_clearly_lower
from dimscan.stats.gaussian import MOST_AXES, Gaussian
from dimscan.util.arrays import FloatArray
from dimscan.util.threads import in_threads

_RANKS, _RANKS_IF_WIDE = (1, 2, 3, 4, 6, 8, 12), (1, 2, 4, 8)
_MOST_STEPS = 3  # rows that lie far out can run away in more
_DOUBT = 0.1  # the share of the rebuilt rows' variance by which a row's codes may be wrong
_VALUES, _ROWS = 1 << 19, (500, 4000)
_CLEAR, _LEAST_GAIN = 2.0, 0.02


def ranks_to_try(columns: int, has_levels: bool) -> tuple[int, ...]:
    return _RANKS if columns <= MOST_AXES and not has_levels else _RANKS_IF_WIDE


def best_refinement(
    start: Filler,
    models: Iterable[tuple[Model, int]],
    filled: tuple[Rows, Rows],
    hidden: Hidden,
    threads: int | None,
) -> Refinement | None:
    """Of these models, each with its rank. None unless one clearly improves on `start`.

    `filled` has training and validation rows, with no holes left.
    """
    rng, count = np.random.default_rng(0), int(np.clip(_VALUES // hidden.values.shape[1], *_ROWS))
    samples = [rows.sample(count, rng) for rows in filled]
    ends = shareable_range(filled[0].values)
    first, whole = start.filled(hidden.values, hidden.unseen), hidden.errors(0).sum()

    def errors(guesses: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(hidden.rows, hidden.errors(guesses).sum(axis=1)) / whole)

    def tried(offer: tuple[Model, int]) -> list[tuple[FloatArray, Refinement]]:
        misses = Gaussian.of(
            _misses(*offer, samples[0]),
            _misses(*offer, samples[1]),
            coarse=start.gaussian.is_coarse,
        )
        own = Refinement(*offer, misses, _MOST_STEPS, ends)
        steps = enumerate(own.each_step(first, hidden.unseen), 1)
        return [(errors(guesses), own._replace(steps=number)) for number, guesses in steps]

    if not whole or not (found := [e for own in in_threads(tried, models, threads) for e in own]):
        return None
    before, least = errors(first), min(own.sum() for own, _ in found)
    # Each step takes time for every row that is ever encoded.
    near = (each for each in found if each[0].sum() <= least / (1 - _LEAST_GAIN))
    own, best = min(near, key=lambda each: (each[1].steps, each[0].sum()))
    gains = own.sum() < (1 - _LEAST_GAIN) * before.sum() and is_clearly_lower(own, before, _CLEAR)
    return best if gains else None


def _misses(model: Model, rank: int, rows: Rows) -> Rows:
    """What it misses, and some of another row's rebuilt one, as if the codes were a little off.

    With the misses alone, the row's cells could never correct its codes.
    """
    rebuilt = model.decode(model.encode(rows.values, rank))
    others = np.random.default_rng(0).permutation(rebuilt - rows.weights @ rebuilt)
    return Rows(rows.values - rebuilt + np.sqrt(_DOUBT) * others, rows.weights)
