"""Rows with holes, made whole once for all methods. The filled cells are never scored."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from dimscan.columns.losses import SQUARED_ERROR
from dimscan.columns.scaling import shareable_range
from dimscan.core.basis import Basis
from dimscan.core.hidden import Hidden, in_patterns
from dimscan.core.leaderboard import Leaderboard
from dimscan.core.method import Job, Workspace
from dimscan.core.problem import Problem
from dimscan.core.rules import ReconstructionRule
from dimscan.intake.prepare import Prepared
from dimscan.methods.kernel.linear import FirstLinearMethod
from dimscan.models.base import Model
from dimscan.models.filler import Filler, Refinement
from dimscan.numerics.arrays import BoolArray, FloatArray, row_slices
from dimscan.numerics.gaussian import MOST_AXES, Gaussian
from dimscan.numerics.intervals import is_clearly_lower
from dimscan.numerics.pca import principal_components
from dimscan.numerics.rows import Parts, Rows
from dimscan.numerics.threads import in_threads, one_thread
from dimscan.settings import FitSettings

_VALUES, _ROWS = 1 << 23, (1000, 20_000)  # of the training rows that a first model learns from

_RANKS, _RANKS_IF_WIDE = (1, 2, 3, 4, 6, 8, 12), (1, 2, 4, 8)
_MOST_STEPS = 3  # rows that lie far out can run away in more
_DOUBT = 0.1  # the share of the rebuilt rows' variance by which a row's codes may be wrong
_TRIED_VALUES, _TRIED_ROWS = 1 << 19, (500, 4000)
_CLEAR, _LEAST_GAIN = 2.0, 0.02


def filler_for(prepared: Prepared, curved: bool, threads: int | None) -> Filler:
    """It takes no seed, so that every repeat of a run trains on the same rows."""
    columns, rng = prepared.scaler.varying.sum(), np.random.default_rng(0)
    count = int(np.clip(_VALUES // columns, *_ROWS))
    train, checked = (
        Rows(rows.values[:, :columns], rows.weights).sample(count, rng)
        for rows in prepared.parts[:2]
    )
    with one_thread():
        linear = Filler(
            Gaussian.fitted(train, checked, rng, bool(prepared.scaler.transforms.categories))
        )
    patterns = np.isnan(train.values)[np.isnan(train.values).any(axis=1)]
    if not (curved and len(patterns)) or prepared.scaler.transforms.depth:
        return linear
    first, second = (_filled(linear, rows, threads)[0] for rows in (train, checked))
    models = _first_models(prepared, first, second, threads)
    hidden = in_patterns(checked, patterns, rng)
    best = Filler(linear.start, best_refinement(linear, models, (first, second), hidden, threads))
    # As a resumed run reads it, since the order in memory changes how a product is rounded.
    return Filler.of({name: np.array(each, order="C") for name, each in best.to_arrays().items()})


def with_holes_filled(
    prepared: Prepared, filler: Filler, threads: int | None
) -> tuple[Prepared, Filler]:
    """The rows are centred again, since a column's holes need not be typical of it."""
    filler, scaler = replace(filler, origin=0.0), prepared.scaler
    parts, holes = zip(*(_filled(filler, rows, threads) for rows in prepared.parts), strict=True)
    columns = holes[0].shape[1]
    origin = np.einsum("i,ij->j", parts[0].weights, parts[0].values[:, :columns])
    for rows in parts:
        rows.values[:, :columns] -= origin
    mean = scaler.mean.copy()
    mean[scaler.varying] += origin * scaler.scale[scaler.varying]
    filled = replace(prepared, parts=Parts(*parts), holes=holes, scaler=replace(scaler, mean=mean))
    if not prepared.targets:
        filled = replace(filled, distortion=prepared.distortion.shifted(origin))
    return filled, replace(filler, origin=origin)


def _filled(filler: Filler, rows: Rows, threads: int | None) -> tuple[Rows, BoolArray]:
    """With where the holes were. Any targets follow the features, and have none."""
    values = rows.values.copy()
    features = values[:, : len(filler.gaussian.mean)]
    holes = np.isnan(features)

    def fill(block: slice) -> None:
        features[block] = filler.filled(features[block], holes[block])

    in_threads(fill, row_slices(features), threads)
    return Rows(values, rows.weights), holes


def _first_models(
    prepared: Prepared, train: Rows, checked: Rows, threads: int | None
) -> Iterator[tuple[Model, int]]:
    """Linear variables at a few ranks, from rows that were filled linearly."""
    columns, units = train.values.shape[1], np.arange(len(checked.values))
    parts, pca = Parts(train, checked, checked), principal_components(*train)
    problem = Problem(
        parts, columns, columns, SQUARED_ERROR, train.mean_square(), pca, units, units, 0
    )
    workspace = Workspace(None, Basis.of(replace(prepared, parts=parts), pca), threads)
    method = FirstLinearMethod(problem, FitSettings(), Leaderboard(ReconstructionRule()), workspace)
    method.most_curved = max(
        ranks := ranks_to_try(columns, bool(prepared.scaler.transforms.categories))
    )
    ranks = tuple(sorted({min(rank, method.reach.curved) for rank in ranks} - {0}))
    models = in_threads(method.train, (Job("first", [rank]) for rank in ranks), threads)
    return zip(models, ranks, strict=True)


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
    rng = np.random.default_rng(0)
    count = int(np.clip(_TRIED_VALUES // hidden.values.shape[1], *_TRIED_ROWS))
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
