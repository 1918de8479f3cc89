"""--log, --periodic and --column-weight, from what the user typed to what suits the values."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from dimscan.columns.angles import TURN, Angle, Angles
from dimscan.columns.logged import Log, Logged
from dimscan.columns.scaling import extremes
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.io.source import Source
from dimscan.messages import Message, Option
from dimscan.names import matching, with_number
from dimscan.numerics.arrays import FloatArray
from dimscan.wording import listed

_PERIODS = {"degrees": 360.0, "radians": TURN}

AREA = "area"
_RANGE = 1e-6, 1e6  # which float32 still tells apart from the other columns
_UNEVEN = 1.1  # the largest cell over the smallest


class RequestedTransforms:
    """The features that the user named, and the ranges that their values have had so far."""

    _ends: FloatArray
    _least_positive: FloatArray

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        """Among these columns. A pattern passes over categories, and a bare * over given ones."""
        log, periodic = source.read_options.log, source.read_options.periodic
        categories = set(map(source.name_of, source.level_readers))
        if taken := [word for word in (*log, *periodic) if word.split("=")[0] in categories]:
            fix = Message("{--log} and {--periodic} are for numbers. Choose one.")
            raise InputError(f'"{taken[0]}" is a category, and ', fix)
        others = {*categories, *map(source.name_of, source.count_columns)}
        numbers, given = [n for n in names if n not in others], {*map(source.name_of, source.given)}
        place, among = {name: at for at, name in enumerate(names)}, f"{source.label}, as read,"

        def named(word: str, option: str) -> list[int]:
            own = [n for n in numbers if n not in given] if word == "*" else numbers
            return [place[name] for name in matching([word], own, option, among)]

        self.names, self.logs = names, [*dict.fromkeys(at for x in log for at in named(x, "log"))]
        self.periods = {
            at: None if period is None else _period(period)
            for pattern, period in (with_number(word, place) for word in periodic)
            for at in named(pattern, "periodic")
        }
        if both := set(self.logs) & set(self.periods):
            fix = Message("{--log} and {--periodic}. Choose one.")
            raise InputError(f'"{names[min(both)]}" is in both ', fix)
        self.start_again(np.zeros((0, len(names))))

    def add(self, values: FloatArray) -> None:
        if self.logs or self.periods:
            self._ends, logged = extremes(np.vstack([self._ends, values])), values[:, self.logs]
            least = logged.min(axis=0, initial=np.inf, where=logged > 0)
            self._least_positive = np.minimum(self._least_positive, least)

    def start_again(self, values: FloatArray) -> None:
        self._ends = np.full((2, len(self.names)), np.nan)
        self._least_positive = np.full(len(self.logs), np.inf)
        self.add(values)

    def settled(self) -> tuple[Transforms, list[str]]:
        """The transforms that suit those ranges, and what had to be assumed."""
        (low, high), logs, angles = self._ends, [], []
        notes: list[str] = []
        for column, least in zip(self.logs, self._least_positive.tolist(), strict=True):
            if low[column] < 0:
                raise InputError.of(
                    '"{name}" holds {low:g}, which has no logarithm. Take it out of {--log}, or '
                    "pass {--nodata} if it means missing.",
                    name=self.names[column],
                    low=low[column],
                    nodata=float(f"{low[column]:g}"),
                )
            # For counts this is the usual ln(x + 1), and unlike that it suits any unit.
            offset = 0.0 if low[column] > 0 else least if math.isfinite(least) else 1.0
            logs.append(Log(column, offset))
        if added := [f'"{self.names[column]}" {offset:g}' for column, offset in logs if offset]:
            notes.append(
                Message("Zero has no logarithm, so {--log} first adds the least positive value: ")
                + listed(added, 5)
                + Message(". If a zero means that nothing was measured, pass {--nodata:0}.")
            )
        for column, given in self.periods.items():
            name, least, most = self.names[column], float(low[column]), float(high[column])
            reach = max(-least, most)
            period = given or (TURN if reach <= 1.001 * TURN else 360.0)
            if given is None and not 90 <= reach <= 360:
                notes.append(
                    f'"{name}" runs from {least:.4g} to {most:.4g}, and was taken to be in '
                    f"{'radians' if period == TURN else 'degrees'}. If it is not, give its "
                    + Message("period, as in {--periodic}.", periodic=[f"{name}=24"])
                )
            angles.append(Angle(column, period, _start(least, most, period)))
        return Transforms().with_kinds(Logged(tuple(logs)), Angles(tuple(angles))), notes


def _period(text: str) -> float:
    with suppress(ValueError):
        if 0 < (period := _PERIODS.get(text.strip()) or float(text)) < math.inf:
            return period
    raise InputError.of(
        '{--periodic} cannot have the period "{text}". Give a positive number, degrees or '
        "radians, as in {--periodic:hour=24}.",
        text=text,
    )


def _start(low: float, high: float, period: float) -> float:
    """Keep the input's convention: 0 to 360, -180 to 180, or months from 1 to 12."""
    if low >= 0 and high < period:
        return 0.0
    return -period / 2 if max(-low, high) <= period / 2 else (low + high - period) / 2


def column_weights(source: Source, chosen: Sequence[int]) -> tuple[float, ...]:
    """One for each feature, or none if all are 1. The weights of a column's matches multiply."""
    names = list(map(source.name_of, chosen))
    weights, place = np.ones(len(names)), {name: at for at, name in enumerate(names)}
    for word in source.read_options.column_weight:
        if word == AREA:
            if (areas := source.feature_areas(chosen)) is None:
                raise InputError(
                    f"The features of {source.label} are not the cells of a grid with latitudes, ",
                    Message("so they have no areas. Leave out {--column-weight:area}."),
                )
            weights *= areas / areas.mean()
            continue
        pattern, weight = with_number(word, place)
        found = matching([pattern], names, "column_weight", f"{source.label}, among its features,")
        factor = 1 / len(found) if weight is None else _weight(weight)
        weights[[place[name] for name in found]] *= factor
    # A cosine's last bits differ between machines, and a run is known by its weights too.
    rounded = tuple(float(f"{each:.6g}") for each in np.clip(weights, *_RANGE))
    return rounded if set(rounded) != {1} else ()


def area_offer(source: Source, chosen: Sequence[int]) -> Iterator[str]:
    if source.read_options.column_weight or source.read_options.counts:
        return
    if (areas := source.feature_areas(chosen)) is not None and areas.max() > _UNEVEN * areas.min():
        yield Message(
            "The features are grid cells of unequal area, and each counts alike. To weight them as "
            "EOF analysis does, pass {--column-weight:area}."
        )


def _weight(text: str) -> float:
    with suppress(ValueError):
        if _RANGE[0] <= float(text) <= _RANGE[1]:
            return float(text)
    raise InputError(
        Option("column_weight"),
        f' cannot be "{text}". Give a number from {_RANGE[0]:g} to {_RANGE[1]:g}, as in ',
        Message("{--column-weight:ph=2}; or to leave a column out, use {--exclude}."),
    )
