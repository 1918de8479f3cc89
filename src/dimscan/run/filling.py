"""What `impute` fills holes with, and its error on the rows that the run keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.distortion import SQUARED_ERROR, Distortion
from dimscan.core.hidden import in_patterns
from dimscan.core.result import Result
from dimscan.errors import InputError
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.rows import Rows, weighted
from dimscan.numerics.threads import one_thread
from dimscan.run.possible_values import PossibleValues
from dimscan.run.stream import Request
from dimscan.wording import variables

_FEWEST_HIDDEN = 5  # rows, for a column's error to be worth giving


def imputing_codec(selector: Result, request: Request) -> tuple[Codec, bool]:
    """What `impute` uses, and whether the holes are to be rebuilt from its variables."""
    summary, tolerance, rank, progress = (
        selector.summary,
        request.tolerance,
        request.rank,
        request.progress,
    )
    if tolerance is None and rank is None and selector.encoder is None:
        selector.repeat_caveats(progress)
        usual = selector.codec(min(max(1, summary.headline.rank), selector.highest_rank))
        if (
            usual.scaler.transforms.is_relative and not summary.task
        ):  # a mean of logarithms is too low
            progress.notice(f"Holes get the counts that {variables(usual.rank)} expect.")
            return replace(usual, filler=selector.basis.any_filler), True
        return replace(usual, filler=selector.best_filler(progress)), False
    if summary.task:
        raise InputError.of(
            "These variables predict a target and do not rebuild the features, so they fill no "
            "hole. Leave out {--tolerance}, {--rank} and {--encoder}."
        )
    selector.announce(rank := selector.rank_or_usual(tolerance, rank), progress, tolerance)
    return selector.with_filler(selector.codec(rank), progress), True


def held_out_rows(selector: Result) -> Rows | None:
    """The scaled features of the test rows that the run keeps, with NaN in their holes."""
    if not selector.cache.has_excerpt():
        return None
    excerpt, columns = selector.cache.read_excerpt(), selector.basis.scaler.varying.sum()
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
        if (
            not scaler.transforms.is_relative
        ):  # as they will be written; a level keeps its probabilities
            nearest = scaler.apply(possible.nearest(scaler.undo(guesses)))
            guesses = np.where(scaler.is_category[scaler.owners], guesses, nearest)
        outputs = distortion.outputs_for(guesses)
        if rebuilt and scaler.transforms.is_relative:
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
    return codec.scaler.distortion(rows)
