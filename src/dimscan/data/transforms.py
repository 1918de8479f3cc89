"""--log and --periodic: what is done to features before they are scaled, and undone after."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dimscan.errors import InputError
from dimscan.io.names import listed, matching
from dimscan.util.arrays import FloatArray

TURN = 2 * math.pi
_PERIODS = {"degrees": 360.0, "radians": TURN}
SEAM = 1e-6  # of a period: rounding must not carry an angle of 0 round to 359.9999


class Log(NamedTuple):
    """x becomes ln(x + offset)."""

    column: int
    offset: float


class Angle(NamedTuple):
    """x becomes a point on a circle whose length is the period, so small steps keep their size."""

    column: int
    period: float
    start: float  # decoded values lie in [start, start + period)


@dataclass(frozen=True)
class Transforms:
    """Each feature keeps its place. An angle's holds the cosine, and the sines come last."""

    logs: tuple[Log, ...] = ()
    angles: tuple[Angle, ...] = ()

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, features) to (rows, features + angles)."""
        if not (self.logs or self.angles):
            return values
        result = np.hstack([values, np.empty((len(values), len(self.angles)))])
        columns, offsets = self._logged()
        result[:, columns] = np.log(values[:, columns] + offsets)
        for sine, (column, period, _) in enumerate(self.angles, values.shape[1]):
            phase, radius = np.mod(values[:, column], period) * (TURN / period), period / TURN
            result[:, column], result[:, sine] = radius * np.cos(phase), radius * np.sin(phase)
        return result

    def undo(self, transformed: FloatArray) -> FloatArray:
        features = transformed.shape[1] - len(self.angles)
        values = transformed[:, :features].copy()
        columns, offsets = self._logged()
        with np.errstate(over="ignore"):
            values[:, columns] = np.maximum(np.exp(values[:, columns]) - offsets, 0)
        for sine, (column, period, start) in enumerate(self.angles, features):
            turns = np.arctan2(transformed[:, sine], values[:, column]) / TURN - start / period
            values[:, column] = start + period * np.maximum(np.mod(turns + SEAM, 1) - SEAM, 0)
        return values

    def of(self, features: Sequence[int]) -> "Transforms":
        """For these features alone, in this order."""
        logs, angles = ({each.column: each for each in kind} for kind in (self.logs, self.angles))
        places = list(enumerate(features))
        return Transforms(
            tuple(Log(place, *logs[f][1:]) for place, f in places if f in logs),
            tuple(Angle(place, *angles[f][1:]) for place, f in places if f in angles),
        )

    def check(self, low: FloatArray, names: Sequence[str]) -> None:
        """Refuse new rows whose least values, `low`, have no logarithm."""
        for column, offset in self.logs:
            if low[column] + offset <= 0:
                raise InputError(
                    f'"{names[column]}" holds {low[column]:g}, and the model takes its logarithm. '
                    f"Correct it, or pass --nodata {low[column]:g} if it means missing."
                )

    def describe(self, names: Sequence[str]) -> dict[str, Any]:
        return {
            "log": {names[column]: {"offset": offset} for column, offset in self.logs},
            "periodic": {
                names[column]: {"period": period, "start": start}
                for column, period, start in self.angles
            },
        }

    @classmethod
    def described(cls, content: Mapping[str, Any], names: Sequence[str]) -> "Transforms":
        place = {name: column for column, name in enumerate(names)}
        return cls(
            tuple(Log(place[name], **each) for name, each in content.get("log", {}).items()),
            tuple(Angle(place[name], **each) for name, each in content.get("periodic", {}).items()),
        )

    def _logged(self) -> tuple[list[int], FloatArray]:
        return [log.column for log in self.logs], np.array([log.offset for log in self.logs])


@dataclass(frozen=True)
class RequestedTransforms:
    """The features that the user named, before their values are known."""

    names: Sequence[str]
    logs: list[int]
    periods: dict[int, float | None]

    @classmethod
    def of(
        cls, log: Sequence[str], periodic: Sequence[str], names: Sequence[str], source: str
    ) -> "RequestedTransforms":
        place, among = {name: column for column, name in enumerate(names)}, f"{source}, as read,"
        logs = [place[name] for name in matching(log, names, "--log", among)]
        periods: dict[int, float | None] = {}
        for word in periodic:
            plain = word in place or "=" not in word
            pattern, period = (word, None) if plain else word.rsplit("=", 1)
            for name in matching([pattern], names, "--periodic", among):
                periods[place[name]] = None if period is None else _period(period)
        if both := set(logs) & set(periods):
            raise InputError(f'"{names[min(both)]}" is in both --log and --periodic. Choose one.')
        return cls(names, logs, periods)

    def settled(
        self, low: FloatArray, high: FloatArray, least_positive: FloatArray
    ) -> tuple[Transforms, list[str]]:
        """The transforms for features of these ranges, and what had to be assumed."""
        logs, angles, notes = [], [], []
        for column, least in zip(self.logs, least_positive.tolist(), strict=True):
            if low[column] < 0:
                raise InputError(
                    f'"{self.names[column]}" holds {low[column]:g}, which has no logarithm. Take '
                    f"it out of --log, or pass --nodata {low[column]:g} if it means missing."
                )
            # For counts this is the usual ln(x + 1), and unlike that it suits any unit.
            offset = 0.0 if low[column] > 0 else least if math.isfinite(least) else 1.0
            logs.append(Log(column, offset))
        if added := [f'"{self.names[column]}" {offset:g}' for column, offset in logs if offset]:
            notes.append(
                f"Zero has no logarithm, so --log first adds the least positive value: "
                f"{listed(added, 5)}."
            )
        for column, given in self.periods.items():
            name, least, most = self.names[column], float(low[column]), float(high[column])
            reach = max(-least, most)
            period = given or (TURN if reach <= 1.001 * TURN else 360.0)
            if given is None and not 90 <= reach <= 360:
                notes.append(
                    f'"{name}" runs from {least:.4g} to {most:.4g}, and was taken to be in '
                    f"{'radians' if period == TURN else 'degrees'}. If it is not, give its "
                    f'period, as in --periodic "{name}=24".'
                )
            angles.append(Angle(column, period, _start(least, most, period)))
        return Transforms(tuple(logs), tuple(angles)), notes


def _period(text: str) -> float:
    try:
        period = _PERIODS.get(text.strip()) or float(text)
    except ValueError:
        period = math.nan
    if not 0 < period < math.inf:
        raise InputError(
            f'--periodic cannot have the period "{text}". Give a positive number, degrees or '
            "radians, as in --periodic hour=24."
        )
    return period


def _start(low: float, high: float, period: float) -> float:
    """Keep the input's convention: 0 to 360, -180 to 180, or months from 1 to 12."""
    if low >= 0 and high < period:
        return 0.0
    return -period / 2 if max(-low, high) <= period / 2 else (low + high - period) / 2
