"""New rows on their way through a model, and what its held-out error is worth on them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.scaling import Scaler, extremes
from dimscan.core.novelty import QUANTILE, Novelty
from dimscan.core.result import Promise
from dimscan.errors import InputError
from dimscan.intake.dataset import Sample
from dimscan.intake.gather import gather
from dimscan.intake.roles import Roles
from dimscan.intake.targets import TargetColumns
from dimscan.io.source import Source
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.models.filler import Filler
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.numerics.rows import Rows, weighted
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.read_options import FEWEST_ROWS, Missing
from dimscan.run.given import read_for
from dimscan.settings import TOLERANCES
from dimscan.wording import listed, percent

_VALUES, _ROWS = 1 << 21, (200, 4000)  # of the sample
# A row's error varies widely: a mean of n is seldom more than 10/√n of itself too high.
_ERROR_FACTOR, _ERROR_SPREAD = 2.0, 10.0
_LEAST_OF_TARGETS = 0.02  # where the test rows had no miss, one or two are no alarm
# A quantile of m held-out rows may leave 5/m of new ones above it.
_NOVEL_SHARE, _QUANTILE_SLACK = 0.1, 5.0
_CLEAR_SHIFT = 0.5  # standard deviations
_MOST_ROWS = 0.8  # the best of them, whose mean error no wild row sways
_LEADING = 1 / 8  # of the greatest blame


def sample_size(features: int) -> int:
    return int(np.clip(_VALUES // features, *_ROWS))


def usual_error(promise: Promise) -> float:
    """Up to which a large sample of new rows raises no alarm."""
    return max(min(_ERROR_FACTOR * promise.error, (1 + promise.error) / 2), TOLERANCES[-1])


def has_holes(values: FloatArray) -> bool:
    """In a row that has any value. The sea around a map is no hole."""
    holes = np.isnan(values)
    return bool(holes.any() and (holes.any(axis=1) & ~holes.all(axis=1)).any())


def _read_again(source: Source, features: Sequence[int], codec: Codec) -> Rows | None:
    """A scaled sample of all the features and any targets, if the input has them.

    The result needs none of these, so it is no fault if they are absent or cannot be read.
    """
    targets, limit = codec.targets, sample_size(len(features))
    if not len(features) == len(set(features)) == len(codec.scaler.low):
        return None
    if targets and source.grid and not set(targets.task.names) <= set(source.names):
        return None  # or a target called y would be read from the cells' coordinates
    with suppress(InputError):
        missing: Missing = "keep" if codec.filler else "drop"
        source.read_options = replace(source.read_options, missing=missing)
        read_for(source, features, codec.scaler, codec.given)
        task, roles = targets.task if targets else None, Roles(source, {})
        columns = TargetColumns.like(source, task) if task else None
        found = gather(source, features, roles, 0, Progress(), columns, limit=limit)
        codec.scaler.check(extremes(found.values), found.features)
        given = [] if found.given is None else [found.given]
        scaled = codec.scaled(np.hstack([found.values, *given]))
        if targets and found.targets is not None:
            scaled = np.hstack([scaled, targets.apply(found.targets)])
        return weighted(scaled, found.areas)
    return None


class _Finding(NamedTuple):
    text: str
    alarming: bool
    blame: pd.Series  # by name
    meaningless: bool = False


class NewRows:
    """It counts and samples them, a block at a time, and at last compares them with the fit's."""

    def __init__(
        self,
        codec: Codec,
        features: Sequence[str],
        read: Sequence[str] | None = None,
        filler: Callable[[], Filler | None] | None = None,
    ) -> None:
        """The rows have the model's `features`, or only those that are `read`.

        A `filler` takes time to choose, so the codec gets it only once a hole appears.
        """
        self.codec, self._features, self._read = codec, features, read or features
        self._filler, self._sample = filler, Sample(sample_size(len(features)), seed=0)
        self.unplaced = 0  # rows that cannot be encoded, though they have any given values

    def add(self, values: FloatArray, index: IntArray) -> BoolArray:
        """Which of these rows its `codec` can encode."""
        if self._filler and not self.codec.filler and has_holes(values[:, : len(self._read)]):
            self.codec = replace(self.codec, filler=self._filler())
        placed = self.codec.can_encode(values)
        self._sample.add({"values": values, "index": index}, placed)
        self.unplaced += int((~placed & self._has_given(values)).sum())
        return placed

    def computed(
        self, compute: Callable[[Codec, FloatArray], FloatArray], values: FloatArray
    ) -> FloatArray:
        """Even own columns are missing in a row that lacks a given value."""
        found = compute(self.codec, values)
        return (
            np.where(self._has_given(values)[:, None], found, np.nan) if self.codec.given else found
        )

    def _has_given(self, values: FloatArray) -> BoolArray:
        return np.asarray(~np.isnan(values[:, len(self._read) :]).any(axis=1))

    @cached_property
    def drawn(self) -> dict[str, Any]:
        """The values and the index of a sample of those that can be, once all were added."""
        return self._sample.finish()

    def check(
        self,
        promise: Promise | None,
        novelty: Novelty | None,
        progress: Progress,
        refuses: bool = False,
        only_alarms: bool = False,
        origin: tuple[Source, Sequence[int]] | None = None,
    ) -> None:
        """If it `refuses`, variables that rebuild the rows worse than their mean does are an error.

        `origin` is their source and its columns of features. That gives the areas of cells, and is
        read again if the error takes more than was read.
        """
        if not (total := self._sample.seen):
            return
        areas = origin[0].locate(self.drawn["index"], ()).areas if origin else None
        codec, sample = self.codec, weighted(self.drawn["values"], areas)
        scored = None
        if self._read == self._features and not codec.targets:
            scored = sample._replace(values=codec.scaled(sample.values))
        elif origin:
            scored = _read_again(*origin, codec)
        sample = sample._replace(values=codec.filled(sample.values)[:, : len(self._read)])
        with one_thread():
            error = self._error(promise, scored) if promise and scored else None
            novel = self._novel_share(novelty, sample) if novelty else None
        if not (findings := [each for each in (error, novel) if each]):
            return
        count, predicts = len(sample.values), codec.targets is not None
        rows = f"these {total:,} row(s)" if total == count else f"{count:,} of these {total:,} rows"
        said = f"On {rows}, {', and '.join(each.text for each in findings)}."
        if scored is None:
            lacking = "the target" if predicts else "all of the features"
            said += f" Their error cannot be measured without {lacking}."
        if not (alarms := [each for each in findings if each.alarming]):
            if not only_alarms:
                progress.notice(said)
            return
        results = "predictions" if predicts else "variables"
        cause = f"the {results} are extrapolated, and " + Message(
            "{--novelty:True} shows for which rows"
        )
        if predicts and not (novel and novel.alarming):
            blames, cause = [alarms[0].blame], Message("the target follows another rule here")
        else:  # a prediction's error blames its targets, and no feature
            of_features = alarms[-1:] if predicts else alarms
            blames = [*(each.blame for each in of_features), *self._shifts(novelty, sample)]
        blame = pd.concat([each / each.sum() for each in blames]).groupby(level=0).sum()
        leading = blame[blame >= _LEADING * blame.max()].sort_values(ascending=False).index
        names = listed([f'"{name}"' for name in leading], 5)
        said += f" Most to blame: {names}. Check the units."
        if refuses and error and error.meaningless:
            raise InputError(
                said, Message(" The result would mean nothing; {--force:True} gives it anyway.")
            )
        progress.warning(f"{said} If they hold, " + cause + ".")

    def _error(self, promise: Promise, scored: Rows) -> _Finding:
        codec, d0 = self.codec, promise.d0
        codes, holes = codec.encode_scaled(scored.values), np.isnan(codec.observed(scored.values))
        if codec.scaler.transforms.is_relative and not codec.targets:  # a deviance grows with depth
            null = codec.distortion.null_outputs(holes.shape[1])
            observed = codec.observed(codec.filled_scaled(scored.values))
            d0 = float(scored.weights @ codec.distortion.by_row(observed, null, holes)) or d0
        elif not codec.targets:  # these rows may have more holes than the run's, or fewer
            d0 *= float(scored.weights @ (~holes).mean(axis=1)) / promise.present
        by_cell = codec.errors_by_column(scored.values, codes) / d0
        by_column = scored.weights @ by_cell
        error, slack = float(by_column.sum()), _ERROR_SPREAD / math.sqrt(len(scored.values))
        least = _LEAST_OF_TARGETS if codec.targets else 0
        limit = max(usual_error(promise) + slack * promise.error, promise.highest, least)
        errors = (percent(round(each, 10)) for each in (error, promise.error))
        text = "the error is {}, against {} on held-out rows".format(*errors)
        if targets := codec.targets:
            blame = pd.Series(1.0 if targets.task.classes else by_column, targets.task.names)
        else:
            blame = _by_name(codec.scaler.by_feature(by_column), self._features, codec.scaler)
        # A few wild rows can carry the mean past 100%, and the others' codes are still sound.
        by_row = np.sort(by_cell.sum(axis=1))
        of_most = by_row[: math.ceil(_MOST_ROWS * len(by_row))].mean()
        meaningless = not targets and error > max(1, limit) and of_most > limit
        return _Finding(text, error > limit, blame, meaningless)

    def _novel_share(self, novelty: Novelty, sample: Rows) -> _Finding:
        (scores, blamed), checked = novelty.score(sample.values), novelty.held_out
        novel, usual = sample.weights * (scores > 1), max(1 - QUANTILE, 1 / (checked + 1))
        share, highest = float(novel.sum()), max(_NOVEL_SHARE, _QUANTILE_SLACK / checked)
        limit = min(0.9, highest + 3 * math.sqrt(highest / len(scores)))
        text = (
            f"{percent(round(share, 3))} are unlike the training data, where {usual:.0%} is usual"
        )
        votes = np.bincount(blamed, novel, len(self._read))
        return _Finding(text, share > limit, pd.Series(votes, self._read))

    def _shifts(self, novelty: Novelty | None, sample: Rows) -> list[pd.Series]:
        """Features that moved together break no relation, so only this shows them all."""
        if novelty is None or len(sample.values) < FEWEST_ROWS:
            return []
        shifts = _by_name(novelty.shifts(sample.values), self._read, novelty.scaler)
        return [shifts] if shifts.max() > _CLEAR_SHIFT**2 else []


def _by_name(amounts: FloatArray, features: Sequence[str], scaler: Scaler) -> pd.Series:
    return pd.Series(amounts, np.array(features, object)[scaler.modelled])
