"""What `impute` fills holes with, and its error on the rows that the run keeps."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.angles import Angles
from dimscan.columns.distortion import SQUARED_ERROR, Distortion
from dimscan.columns.scaling import Scaler, extremes
from dimscan.core.data import SplitData
from dimscan.core.hidden import in_patterns
from dimscan.core.result import Result
from dimscan.core.search import fitted_filler
from dimscan.errors import InputError
from dimscan.intake.screening.outliers import CEILINGS
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.numerics.rows import Parts, Rows, weighted
from dimscan.numerics.threads import one_thread
from dimscan.run.stream import Request
from dimscan.wording import variables

_MOST_LEVELS, _ROWS_A_LEVEL = 12, 5  # of a rating or a code
_AT_A_BOUND, _FEWEST_AT_A_BOUND = 0.02, 3  # of the rows
_NEAR_A_CEILING = 0.8
_DIGITS = 4  # of a column's width, which survive scaling in float32

_FEWEST_HIDDEN = 5  # rows, for a column's error to be worth giving


class PossibleValues(NamedTuple):
    low: FloatArray  # (features,)
    high: FloatArray
    whole: BoolArray
    levels: dict[int, FloatArray]  # by feature, if it has only these few

    @classmethod
    def of(
        cls, scaler: Scaler, ends: FloatArray, exact: FloatArray, kept: FloatArray, gappy: BoolArray
    ) -> "PossibleValues":
        """From an input's `ends` and an `exact` sample of it, and the rows that its run has `kept`.

        A hole may hold a column's most extreme value, so its range is widened. But a column that
        has only ever had one sign keeps it, and an end that many rows share is a bound.
        """
        least, most = extremes(np.vstack([ends, scaler.ends]))
        low, high = 2 * least - most, 2 * most - least
        low = np.where(least >= 0, np.maximum(low, 0), low)
        high = np.where(most <= 0, np.minimum(high, 0), high)
        whole, levels = np.zeros(len(low), bool), {}
        if scaler.transforms.is_relative:  # rounding would turn most sparse expected counts into 0
            return cls(low, high, whole, {})
        for ceiling in CEILINGS:
            high[(least >= 0) & (most <= ceiling) & (most >= _NEAR_A_CEILING * ceiling)] = ceiling
        for at in np.flatnonzero(gappy & (most > least) & ~scaler.is_category).tolist():
            digits = _DIGITS - int(np.floor(np.log10(most[at] - least[at])))
            seen = np.concatenate([exact[:, at], kept[:, at].round(digits)])
            seen = seen[~np.isnan(seen)]
            _, first, rows = np.unique(seen.round(digits), return_index=True, return_counts=True)
            if not rows.size:
                continue
            whole[at] = not (seen % 1).any() and not (np.nan_to_num(ends[:, at]) % 1).any()
            if len(rows) <= _MOST_LEVELS and np.median(rows) >= _ROWS_A_LEVEL:
                levels[at] = seen[first]
            for bound, end, own in ((low, least, 0), (high, most, -1)):
                if rows[own] >= max(_FEWEST_AT_A_BOUND, _AT_A_BOUND * len(seen)):
                    bound[at] = end[at]
        low = np.where(whole & (least > 0), np.maximum(low, 1), low)
        angles = scaler.transforms.columns_of(Angles)
        low[angles], high[angles] = -np.inf, np.inf
        return cls(low, high, whole, {at: x for at, x in levels.items() if at not in angles})

    def nearest(self, values: FloatArray) -> FloatArray:
        """To each of these, (rows, features). NaN stays so."""
        values = np.clip(values, self.low, self.high)
        for at, levels in self.levels.items():
            own = levels[np.abs(values[:, [at]] - levels).argmin(axis=1)]
            values[:, at] = np.where(np.isnan(values[:, at]), np.nan, own)
        return np.where(self.whole, values.round() + 0.0, values)  # adding zero turns -0.0 into 0.0


def imputing_codec(result: Result, request: Request) -> tuple[Codec, bool]:
    """What `impute` uses, and whether the holes are to be rebuilt from its variables."""
    summary, progress = result.summary, request.progress
    tolerance, rank = request.tolerance, request.rank
    if tolerance is None and rank is None and result.encoder is None:
        result.repeat_caveats(progress)
        usual = result.codec(min(max(1, summary.headline.rank), result.highest_rank))
        if usual.scaler.transforms.is_relative and not summary.task:  # a mean of logs is too low
            progress.notice(f"Holes get the counts that {variables(usual.rank)} expect.")
            return replace(usual, filler=result.basis.any_filler), True
        return replace(usual, filler=result.best_filler(progress)), False
    if summary.task:
        raise InputError.of(
            "These variables predict a target and do not rebuild the features, so they fill no "
            "hole. Leave out {--tolerance}, {--rank} and {--encoder}."
        )
    result.announce(rank := result.rank_or_usual(tolerance, rank), progress, tolerance)
    return result.with_filler(result.codec(rank), progress), True


def expected_errors(
    result: Result,
    codec: Codec,
    rebuilt: bool,
    rows: Rows,
    patterns: BoolArray,
    possible: PossibleValues,
) -> FloatArray:
    """As `_filling_errors`, where the run's own models may have learnt from these test rows.

    A filler of the other rows is then tested in place of its own. Variables are charged with the
    error that they have on new rows beyond that on these.
    """
    if not (result.summary.learnt_from_all and result.cache.has_excerpt()):
        return _filling_errors(codec, rebuilt, rows, patterns, possible)
    kept = result.cache.read_excerpt()
    own = (kept.typical[kept.parts[kept.typical] == part] for part in range(2))
    left = result.basis.effects.left(kept.observed[:, : patterns.shape[1]])  # as a filler sees them
    train, checked = (weighted(left[at], kept.weights[at]) for at in own)
    units = np.arange(len(checked.values))
    others = SplitData(Parts(train, checked, checked), result.basis, (), (None, units, units))
    filler = fitted_filler(others, result.methods, None, patterns=patterns[:, : left.shape[1]])
    codec = replace(codec, filler=filler)
    found = _filling_errors(codec, rebuilt, rows, patterns, possible)
    if rebuilt and (promise := result.promise(codec.rank)):
        seen = codec.errors_by_column(rows.values, codec.encode_scaled(rows.values))
        added = (
            max(0, promise.error * promise.d0 - rows.weights @ seen.sum(axis=1)) / promise.present
        )
        found[[0, 2]] *= 1 + added / (np.nansum(found[0]) or 1)
    return found


def _filling_errors(
    codec: Codec, rebuilt: bool, rows: Rows, patterns: BoolArray, possible: PossibleValues
) -> FloatArray:
    """(4, modelled features) where these scaled rows get such holes; NaN if too few were tested.

    They are the mean distortion, that with no variable, the mean squared error on the same scale,
    and a category's accuracy.
    """
    hidden, scaler = in_patterns(rows, patterns, np.random.default_rng(0)), codec.scaler
    seen, width = np.where(hidden.unseen, np.nan, hidden.values), scaler.varying.sum()
    hidden = hidden._replace(values=hidden.values[:, :width], scored=hidden.scored[:, :width])
    distortion = distortion_of_features(codec, rows)
    with one_thread():
        guesses = codec.guesses(seen, rebuilt)
        if not scaler.transforms.is_relative:  # as written, but a level keeps its probabilities
            nearest = scaler.apply(possible.nearest(scaler.undo(guesses)))
            guesses = np.where(scaler.is_category[scaler.owners], guesses, nearest)
        outputs = distortion.outputs_for(guesses)
        if rebuilt and scaler.transforms.is_relative:
            outputs = codec.model.decode(codec.encode_scaled(seen))
    scored, score = hidden.scored[:, : scaler.modelled.sum()], distortion.against(hidden.values)
    different = pd.DataFrame(scored).groupby(hidden.rows).any().sum()
    null, squares = distortion.null_outputs(width), (hidden.values - guesses) ** 2
    missed, whole, squared = (
        scaler.by_feature(hidden.weights @ (cells * hidden.scored))
        for cells in (score(outputs), score(null), squares)
    )
    right = scaler.undo(guesses) == scaler.undo(hidden.values)
    hits = hidden.weights @ (right[:, scaler.modelled] * scored)
    hits[~scaler.is_category[scaler.modelled]] = np.nan
    weights = np.where((different >= _FEWEST_HIDDEN) & (whole > 0), hidden.weights @ scored, np.nan)
    return np.array([missed, whole, squared, hits]) / weights


def distortion_of_features(codec: Codec, rows: Rows) -> Distortion:
    """A prediction's own is that of its targets."""
    if codec.scaler.transforms.is_numeric:
        return SQUARED_ERROR
    features = rows._replace(values=rows.values[:, : codec.scaler.varying.sum()])
    return codec.scaler.distortion(features) if codec.targets else codec.distortion
