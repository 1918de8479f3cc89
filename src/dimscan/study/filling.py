"""Rows with holes, made whole once for all families. The filled cells are never scored."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dimscan.data.prepare import Prepared
from dimscan.data.rows import Parts, Rows
from dimscan.distortion.losses import SQUARED_ERROR
from dimscan.evaluation.filling import best_refinement, ranks_to_try
from dimscan.evaluation.hidden import in_patterns
from dimscan.evaluation.leaderboard import Leaderboard
from dimscan.evaluation.problem import Problem
from dimscan.evaluation.rules import ReconstructionRule
from dimscan.families.base import Job, Workspace
from dimscan.families.kernel.linear import FirstLinearFamily
from dimscan.models.base import Model
from dimscan.models.filler import Filler
from dimscan.settings import FitSettings
from dimscan.stats.gaussian import Gaussian
from dimscan.stats.pca import principal_components
from dimscan.store.basis import Basis
from dimscan.util.arrays import BoolArray, row_slices
from dimscan.util.threads import in_threads, one_thread

_VALUES, _ROWS = 1 << 23, (1000, 20_000)  # of the training rows that a first model learns from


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
    family = FirstLinearFamily(problem, FitSettings(), Leaderboard(ReconstructionRule()), workspace)
    family.most_curved = max(
        ranks := ranks_to_try(columns, bool(prepared.scaler.transforms.categories))
    )
    ranks = tuple(sorted({min(rank, family.reach.curved) for rank in ranks} - {0}))
    models = in_threads(family.train, (Job("first", [rank]) for rank in ranks), threads)
    return zip(models, ranks, strict=True)
