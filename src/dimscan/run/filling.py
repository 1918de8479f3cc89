"""The best filler that a finished run can offer, chosen and tested on the rows that it keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.distortion import Distortion
from dimscan.columns.losses import SQUARED_ERROR
from dimscan.columns.scaled_columns import distortion_for
from dimscan.core.curve import PCA
from dimscan.core.filling import best_refinement, ranks_to_try
from dimscan.core.hidden import in_folds, in_patterns, is_smooth
from dimscan.core.result import Selector
from dimscan.errors import InputError
from dimscan.methods.registry import load_model
from dimscan.models.calibrated import Calibrated, uncalibrated
from dimscan.models.codec import Codec
from dimscan.models.filler import Filler
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.rows import Rows
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.run.new_rows import weighted
from dimscan.run.possible_values import PossibleValues
from dimscan.wording import variables

_FEWEST_HIDDEN = 5  # rows, for a column's error to be worth giving


def best_filler(selector: Selector, progress: Progress) -> Filler:
    """The run's own, refined by whichever of its models does best on hidden validation cells.

    The choice does not depend on the rows to be filled.
    """
    summary, folder, basis = selector.summary, selector.folder, selector.basis
    start, models = basis.any_filler, summary.best.models
    columns = int(basis.scaler.varying.sum())
    has_levels = bool(basis.scaler.transforms.categories)
    ranks = [k for k in ranks_to_try(columns, has_levels) if k < len(models) and models[k] != PCA]
    refinement = None
    # Only least-squares models can refine levels, and a run with holes has tried those already.
    refinable = not basis.filler if has_levels else basis.distortion.is_plain_squared
    if ranks and folder.has_excerpt() and refinable and not summary.task:
        excerpt, rng = folder.read_excerpt(), np.random.default_rng(0)
        own = [excerpt.typical[excerpt.parts[excerpt.typical] == part] for part in range(2)]
        if all(len(rows) > 1 for rows in own):
            train, checked = (weighted(excerpt.values[at], excerpt.weights[at]) for at in own)
            gappy = checked._replace(values=excerpt.observed[own[1]])
            if excerpt.holes is not None and excerpt.holes.any():
                hidden = in_patterns(gappy, excerpt.holes[excerpt.holes.any(axis=1)], rng)
            else:
                hidden = in_folds(gappy, basis.scaler.owners, is_smooth(train.values), rng)
            loaded = [(load_model(folder, basis, str(models[k])), k) for k in ranks]
            offers = [
                (uncalibrated(m), k) for m, k in loaded if isinstance(m, Calibrated) == has_levels
            ]
            with one_thread():
                refinement = best_refinement(start, offers, (train, checked), hidden, None)
    how = "by regression on the row's other cells"
    if used := refinement or start.refinement:
        how = f"through a curved model of {variables(used.rank)}, and {how}"
    progress.notice(f"Holes are filled {how}.")
    return Filler(start, refinement) if refinement else start


def with_filler(selector: Selector, codec: Codec, progress: Progress) -> Codec:
    """A run that had holes keeps its own, since its errors were measured with that one."""
    return codec if codec.filler else replace(codec, filler=best_filler(selector, progress))


def imputing_codec(
    selector: Selector, tolerance: float | str | None, rank: int | None, progress: Progress
) -> tuple[Codec, bool]:
    """What `impute` uses, and whether the holes are to be rebuilt from its variables."""
    summary = selector.summary
    if tolerance is None and rank is None and selector.encoder is None:
        selector.repeat_caveats(progress)
        usual = selector.codec(min(max(1, summary.headline.rank), selector.highest_rank))
        if usual.scaler.transforms.depth and not summary.task:  # a mean of logarithms is too low
            progress.notice(f"Holes get the counts that {variables(usual.rank)} expect.")
            return replace(usual, filler=selector.basis.any_filler), True
        return replace(usual, filler=best_filler(selector, progress)), False
    if summary.task:
        raise InputError(
            "These variables predict a target and do not rebuild the features, so they fill no "
            "hole. Leave out --tolerance, --rank and --encoder."
        )
    selector.announce(rank := selector.rank_or_usual(tolerance, rank), progress, tolerance)
    return with_filler(selector, selector.codec(rank), progress), True


def held_out_rows(selector: Selector) -> Rows | None:
    """The scaled features of the test rows that the run keeps, with NaN in their holes."""
    if not selector.folder.has_excerpt():
        return None
    excerpt, columns = selector.folder.read_excerpt(), selector.basis.scaler.varying.sum()
    return weighted(excerpt.observed[excerpt.tested, :columns], excerpt.weights[excerpt.tested])


class FillingErrors(NamedTuple):
    """By feature, and NaN where too few cells were tested."""

    missed: FloatArray  # the mean distortion
    whole: FloatArray  # that with no variable
    squared: FloatArray  # the mean squared error, scaled
    accuracy: FloatArray  # of a category


def filling_errors(
    codec: Codec, rebuilt: bool, rows: Rows, patterns: BoolArray, possible: PossibleValues
) -> FillingErrors:
    """Where these scaled rows get such holes."""
    hidden, scaler = in_patterns(rows, patterns, np.random.default_rng(0)), codec.scaler
    given = np.where(hidden.unseen, np.nan, hidden.values)
    distortion = distortion_of_features(codec, rows)
    with one_thread():
        guesses = codec.guesses(given, rebuilt)
        if not scaler.transforms.depth:  # as they will be written; a level keeps its probabilities
            nearest = scaler.apply(possible.nearest(scaler.undo(guesses)))
            guesses = np.where(scaler.is_category[scaler.owners], guesses, nearest)
        outputs = distortion.outputs_for(guesses)
        if rebuilt and scaler.transforms.depth:
            outputs = codec.model.decode(codec.encode_scaled(given))
    scored, score = hidden.scored[:, : scaler.modelled.sum()], distortion.against(hidden.values)
    different = pd.DataFrame(scored).groupby(hidden.rows).any().sum()
    cells = (
        score(outputs),
        score(distortion.null_outputs(given.shape[1])),
        (hidden.values - guesses) ** 2,
    )
    missed, whole, squared = (
        scaler.by_feature(hidden.weights @ (x * hidden.scored)) for x in cells
    )
    right = scaler.undo(guesses) == scaler.undo(hidden.values)
    hits = np.where(
        scaler.is_category[scaler.modelled],
        hidden.weights @ (right[:, scaler.modelled] * scored),
        np.nan,
    )
    weights = np.where((different >= _FEWEST_HIDDEN) & (whole > 0), hidden.weights @ scored, np.nan)
    return FillingErrors(*(each / weights for each in (missed, whole, squared, hits)))


def distortion_of_features(codec: Codec, rows: Rows) -> Distortion:
    """A prediction's own is that of its targets."""
    if codec.scaler.transforms.is_numeric:
        return SQUARED_ERROR
    if not codec.targets:
        return codec.distortion
    return distortion_for([""] * rows.values.shape[1], rows, codec.scaler)
