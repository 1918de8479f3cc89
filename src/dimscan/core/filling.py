"""Holes, filled once for all methods by whatever does best on hidden validation cells.

The filled cells are never scored.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from dimscan.columns.distortion import SQUARED_ERROR
from dimscan.columns.scaling import shareable_range
from dimscan.core.data import Basis, SplitData
from dimscan.core.excerpt import Excerpt
from dimscan.core.hidden import Hidden, in_folds, in_patterns, is_smooth
from dimscan.core.problem import Problem
from dimscan.models.base import Model
from dimscan.models.filler import Filler, Refinement
from dimscan.numerics.arrays import BoolArray, FloatArray, row_slices
from dimscan.numerics.gaussian import FEW_AXES, MOST_AXES, Gaussian
from dimscan.numerics.intervals import is_clearly_lower
from dimscan.numerics.pca import principal_components
from dimscan.numerics.rows import Parts, Rows
from dimscan.numerics.threads import in_threads, one_thread

_VALUES, _ROWS = 1 << 23, (1000, 20_000)  # of the training rows that a first model learns from
_RANKS, _RANKS_IF_WIDE = (1, 2, 3, 4, 6, 8, 12), (1, 2, 4, 8)
_MOST_STEPS = 3  # rows that lie far out can run away in more
_DOUBT = 0.1  # the share of the rebuilt rows' variance by which a row's codes may be wrong
_TRIED_VALUES, _TRIED_ROWS = 1 << 19, (500, 4000)
_HASTY_TRIALS = 600
_CLEAR, _LEAST_GAIN = 2.0, 0.02

# Given a problem with holes filled linearly, and some ranks: curved models, each with its rank.
Offer = Callable[[Problem, Sequence[int]], list[tuple[Model, int]]]


def filler_for(
    data: SplitData,
    offer: Offer,
    threads: int | None,
    rank: int | None,
    patterns: BoolArray | None = None,
) -> Filler:
    """It takes no seed, so that every repeat of a run trains on the same rows.

    If only one low `rank` is wanted, smaller samples will do, and one model with a variable more.
    It is chosen for holes in these `patterns`, or else in those of the training rows.
    """
    scaler, rng = data.basis.scaler, np.random.default_rng(0)
    columns, has_levels = scaler.varying.sum(), bool(scaler.transforms.categories)
    rank = None if data.basis.targets else rank
    rank = min(rank + 1, int(columns) - 1) if rank and rank <= _RANKS[-1] else None
    count = int(np.clip(_VALUES // columns, *_ROWS))
    train, checked = (
        Rows(rows.values[:, :columns], rows.weights).sample(count, rng)
        for rows in data.tuning.parts[:2]
    )
    with one_thread():
        linear = Filler(Gaussian.fitted(train, checked, rng, has_levels, hasty=bool(rank)))
    patterns = np.isnan(train.values) if patterns is None else patterns
    patterns = patterns[patterns.any(axis=1)]
    if not len(patterns) or scaler.transforms.is_relative:
        return linear
    first, second = (_filled(linear, rows, threads)[0] for rows in (train, checked))
    parts, units = Parts(first, second, second), np.arange(len(second.values))
    pca = principal_components(*first)
    variance = first.mean_square()
    problem = Problem(parts, columns, columns, SQUARED_ERROR, variance, pca, units, units, seed=0)
    ranks = [rank] if rank else ranks_to_try(columns, has_levels)
    if not (models := offer(replace(problem, rank=rank), ranks)):
        return linear
    hidden = in_patterns(checked, patterns, rng)
    hidden = Hidden._make(each[:_HASTY_TRIALS] for each in hidden) if rank else hidden
    axes = FEW_AXES if rank else MOST_AXES
    refinement = best_refinement(linear, models, (first, second), hidden, threads, axes)
    best = Filler(linear.start, refinement)
    # As a resumed run reads it, since the order in memory changes how a product is rounded.
    return Filler.of({name: np.array(each, order="C") for name, each in best.to_arrays().items()})


def with_holes_filled(data: SplitData, filler: Filler, threads: int | None) -> SplitData:
    """The rows are centred again, since a column's holes need not be typical of it."""
    filler, basis, scaler = replace(filler, origin=0.0), data.basis, data.basis.scaler
    parts, holes = zip(*(_filled(filler, rows, threads) for rows in data.parts), strict=True)
    columns = holes[0].shape[1]
    data = replace(data, parts=Parts(*parts), holes=holes)
    values, weights = data.arranged().parts.train
    origin = np.einsum("i,ij->j", weights, values[:, :columns])
    for rows in parts:
        rows.values[:, :columns] -= origin
    mean = scaler.mean.copy()
    mean[scaler.varying] += origin * scaler.scale[scaler.varying]
    return data.with_basis(
        scaler=replace(scaler, mean=mean),
        distortion=basis.distortion if basis.targets else basis.distortion.shifted(origin),
        filler=replace(filler, origin=origin),
    )


def _filled(filler: Filler, rows: Rows, threads: int | None) -> tuple[Rows, BoolArray]:
    """With where the holes were. Any other columns follow the features, and have none."""
    values = rows.values.copy()
    features = values[:, : len(filler.gaussian.mean)]
    holes = np.isnan(features)

    def fill(block: slice) -> None:
        features[block] = filler.filled(features[block], holes[block])

    in_threads(fill, row_slices(features), threads)
    return Rows(values, rows.weights), holes


def kept_rows_filler(basis: Basis, excerpt: Excerpt, load: Callable[[int], Model | None]) -> Filler:
    """A finished fit's filler, refined by whichever of its models does best on the rows it keeps.

    `load` gives the curved model of a rank, if there is one.
    """
    start, rng, scaler = basis.any_filler, np.random.default_rng(0), basis.scaler
    has_levels = bool(scaler.transforms.categories)
    # Only least-squares models can refine levels, and a fit with holes has tried those already.
    refinable = not basis.filler if has_levels else basis.distortion.is_plain_squared
    own = [excerpt.typical[excerpt.parts[excerpt.typical] == part] for part in range(2)]
    if basis.targets or basis.given or not refinable or min(map(len, own)) < 2:
        return start
    loaded = ((load(k), k) for k in ranks_to_try(int(scaler.varying.sum()), has_levels))
    offers = [(m.uncalibrated(), k) for m, k in loaded if m and bool(m.calibration) == has_levels]
    if not offers:
        return start
    train, checked = map(excerpt.rows, own)
    gappy = checked._replace(values=excerpt.observed[own[1]])
    if excerpt.holes is not None and excerpt.holes.any():
        hidden = in_patterns(gappy, excerpt.holes[excerpt.holes.any(axis=1)], rng)
    else:
        hidden = in_folds(gappy, scaler.owners, is_smooth(train.values), rng)
    with one_thread():
        refinement = best_refinement(start, offers, (train, checked), hidden, None)
    return Filler(start, refinement) if refinement else start


def ranks_to_try(columns: int, has_levels: bool) -> tuple[int, ...]:
    return _RANKS if columns <= MOST_AXES and not has_levels else _RANKS_IF_WIDE


def best_refinement(
    start: Filler,
    models: Iterable[tuple[Model, int]],
    filled: tuple[Rows, Rows],
    hidden: Hidden,
    threads: int | None,
    axes: int = MOST_AXES,
) -> Refinement | None:
    """Of these models, each with its rank. None unless one clearly improves on `start`.

    `filled` has training and validation rows, with no holes left.
    """
    rng = np.random.default_rng(0)
    count = int(np.clip(_TRIED_VALUES // hidden.values.shape[1], *_TRIED_ROWS))
    samples = [rows.sample(count, rng) for rows in filled]
    ends = shareable_range(filled[0].values)
    first, whole = start.filled(hidden.values, hidden.unseen), hidden.errors(0).sum()

    def errors(guesses: FloatArray) -> FloatArray:
        return np.asarray(np.bincount(hidden.rows, hidden.errors(guesses).sum(axis=1)) / whole)

    def tried(offer: tuple[Model, int]) -> list[tuple[FloatArray, Refinement]]:
        trained, checked = (_misses(*offer, rows) for rows in samples)
        misses = Gaussian.of(trained, checked, axes, start.gaussian.is_coarse)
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
