"""--log and --periodic, from what the user typed to transforms that suit the values."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from dimscan.columns.scaling import extremes
from dimscan.columns.transforms import TURN, Angle, Log, Transforms
from dimscan.errors import InputError
from dimscan.io.source import Source
from dimscan.messages import Message
from dimscan.names import matching, with_number
from dimscan.numerics.arrays import FloatArray
from dimscan.wording import listed

_PERIODS = {"degrees": 360.0, "radians": TURN}


class RequestedTransforms:
    """The features that the user named, and the ranges that their values have had so far."""

    _ends: FloatArray
    _least_positive: FloatArray

    def __init__(self, source: Source, names: Sequence[str]) -> None:
        """Among the features that have these `names`. A pattern passes over the categories."""
        log, periodic = source.read_options.log, source.read_options.periodic
        categories = {source.names[column] for column in source.level_readers}
        if taken := [word for word in (*log, *periodic) if word.split("=")[0] in categories]:
            fix = Message("{--log} and {--periodic} are for numbers. Choose one.")
            raise InputError(f'"{taken[0]}" is a category, and ', fix)
        numbers = [name for name in names if name not in categories]
        place, among = {name: at for at, name in enumerate(names)}, f"{source.label}, as read,"
        self.names, self.logs = names, [place[n] for n in matching(log, numbers, "log", among)]
        self.periods = {
            place[name]: None if period is None else _period(period)
            for pattern, period in (with_number(word, place) for word in periodic)
            for name in matching([pattern], numbers, "periodic", among)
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
        return Transforms(tuple(logs), tuple(angles)), notes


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
