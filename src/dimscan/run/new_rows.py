"""What a model's held-out error is worth on new rows, measured on a sample of them."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.scaling import Scaler, extremes
from dimscan.core.novelty import QUANTILE, Novelty
from dimscan.core.result import Promise
from dimscan.errors import InputError
from dimscan.intake.categories import read_as
from dimscan.intake.gather import gather
from dimscan.intake.roles import Roles
from dimscan.intake.targets import TargetColumns
from dimscan.io.source import Source
from dimscan.messages import Message
from dimscan.models.codec import Codec
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.rows import Rows, weighted
from dimscan.numerics.threads import one_thread
from dimscan.progress import Progress
from dimscan.read_options import FEWEST_ROWS, Missing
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


def read_again(source: Source, features: Sequence[int], codec: Codec) -> Rows | None:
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
        read_as(source, features, codec.scaler.transforms, codec.scaler.ends)
        task, roles = targets.task if targets else None, Roles(source, {})
        columns = TargetColumns.like(source, task) if task else None
        found = gather(source, features, roles, 0, Progress(), columns, task, limit=limit)
        codec.scaler.check(extremes(found.values), found.features)
        scaled = codec.scaler.apply(found.values)
        if targets and found.targets is not None:
            scaled = np.hstack([scaled, targets.apply(found.targets)])
        return weighted(scaled, found.areas)
    return None


class _Finding(NamedTuple):
    text: str
    alarming: bool
    blame: pd.Series  # by name
    meaningless: bool = False


@dataclass(frozen=True)
class Check:
    """One model, and what new rows are compared with."""

    codec: Codec
    features: Sequence[str]  # all of the model's
    promise: Promise | None  # None is unknown
    novelty: Novelty | None
    read: Sequence[str]  # the features that `novelty` takes

    def report(
        self,
        sample: Rows,
        total: int,
        progress: Progress,
        refuses: bool = False,
        again: Callable[[], Rows | None] = lambda: None,
    ) -> None:
        """`sample` has the features that were read. If the error takes more, they are read `again`.

        If it `refuses`, variables that rebuild the rows worse than their mean does are an error.
        """
        is_enough = self.read == self.features and not self.codec.targets
        scored = (
            sample._replace(values=self.codec.scaler.apply(sample.values)) if is_enough else again()
        )
        sample = sample._replace(values=self.codec.filled(sample.values))
        with one_thread():
            error, novel = self._error(scored), self._novel_share(sample)
        if not (findings := [each for each in (error, novel) if each]):
            return
        count, predicts = len(sample.values), self.codec.targets is not None
        rows = f"these {total:,} row(s)" if total == count else f"{count:,} of these {total:,} rows"
        said = f"On {rows}, {', and '.join(each.text for each in findings)}."
        if scored is None:
            lacking = "the target" if predicts else "all of the features"
            said += f" Their error cannot be measured without {lacking}."
        if not (alarms := [each for each in findings if each.alarming]):
            progress.notice(said)
            return
        results = "predictions" if predicts else "variables"
        cause: str = Message(
            "the {results} are extrapolated, and {--novelty:True} shows for which rows",
            results=results,
        )
        if not predicts:
            blames = [*(each.blame for each in alarms), *self._shifts(sample)]
        elif novel and novel.alarming:
            blames = [novel.blame, *self._shifts(sample)]
        else:
            blames, cause = [alarms[0].blame], "the target follows another rule here"
        blame = pd.concat([each / each.sum() for each in blames]).groupby(level=0).sum()
        leading = blame[blame >= _LEADING * blame.max()].sort_values(ascending=False).index
        names = listed([f'"{name}"' for name in leading], 5)
        said += f" Most to blame: {names}. Check the units."
        if refuses and error and error.meaningless:
            raise InputError(
                said, Message(" The result would mean nothing; {--force:True} gives it anyway.")
            )
        progress.warning(f"{said} If they hold, " + cause + ".")

    def _error(self, scored: Rows | None) -> _Finding | None:
        codec, promise = self.codec, self.promise
        if scored is None or promise is None:
            return None
        codes, d0 = codec.encode_scaled(scored.values), promise.d0
        if (
            codec.scaler.transforms.is_relative and not codec.targets
        ):  # a deviance grows with the depth
            null = codec.distortion.null_outputs(scored.values.shape[1])
            observed, holes = codec.filled_scaled(scored.values), np.isnan(scored.values)
            d0 = float(scored.weights @ codec.distortion.by_row(observed, null, holes)) or d0
        elif not codec.targets:  # these rows may have more holes than the run's, or fewer
            d0 *= float(scored.weights @ np.isfinite(scored.values).mean(axis=1)) / promise.present
        by_cell = codec.errors_by_column(scored.values, codes) / d0
        by_column = scored.weights @ by_cell
        error, slack = float(by_column.sum()), _ERROR_SPREAD / math.sqrt(len(scored.values))
        usual = min(_ERROR_FACTOR * promise.error, (1 + promise.error) / 2)
        least = _LEAST_OF_TARGETS if codec.targets else TOLERANCES[-1]
        limit = max(usual + slack * promise.error, promise.highest, least)
        errors = (percent(round(each, 10)) for each in (error, promise.error))
        text = "the error is {}, against {} on held-out rows".format(*errors)
        if targets := codec.targets:
            blame = pd.Series(1.0 if targets.task.classes else by_column, targets.task.names)
        else:
            blame = _by_name(codec.scaler.by_feature(by_column), self.features, codec.scaler)
        # A few wild rows can carry the mean past 100%, and the others' codes are still sound.
        by_row = np.sort(by_cell.sum(axis=1))
        of_most = by_row[: math.ceil(_MOST_ROWS * len(by_row))].mean()
        meaningless = not targets and error > max(1, limit) and of_most > limit
        return _Finding(text, error > limit, blame, meaningless)

    def _novel_share(self, sample: Rows) -> _Finding | None:
        if self.novelty is None:
            return None
        (novelty, blamed), checked = self.novelty.score(sample.values), self.novelty.held_out
        novel, usual = sample.weights * (novelty > 1), max(1 - QUANTILE, 1 / (checked + 1))
        share, highest = float(novel.sum()), max(_NOVEL_SHARE, _QUANTILE_SLACK / checked)
        limit = min(0.9, highest + 3 * math.sqrt(highest / len(novelty)))
        text = (
            f"{percent(round(share, 3))} are unlike the training data, where {usual:.0%} is usual"
        )
        votes = np.bincount(blamed, novel, len(self.read))
        return _Finding(text, share > limit, pd.Series(votes, self.read))

    def _shifts(self, sample: Rows) -> list[pd.Series]:
        """Features that moved together break no relation, so only this shows them all."""
        if self.novelty is None or len(sample.values) < FEWEST_ROWS:
            return []
        shifts = _by_name(self.novelty.shifts(sample.values), self.read, self.novelty.scaler)
        return [shifts] if shifts.max() > _CLEAR_SHIFT**2 else []


def _by_name(amounts: FloatArray, features: Sequence[str], scaler: Scaler) -> pd.Series:
    return pd.Series(amounts, np.array(features, object)[scaler.modelled])
