"""Undeclared codes for a missing value: any number that repeats far outside the rest.

A code is sure if programs are known to write it, or if no measurement could be so far out again
and again. Any other may be a real value, so it is never taken for missing.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from dimscan.columns.scaling import extremes
from dimscan.intake.dataset import Caveat, Dataset, sample_of
from dimscan.intake.screening.outliers import CEILINGS
from dimscan.io.features import taken_as_missing
from dimscan.io.nodata import LARGEST, FillValues, is_nodata
from dimscan.messages import Message, Option
from dimscan.numerics.arrays import BoolArray, FloatArray
from dimscan.read_options import NO_GUESS
from dimscan.wording import listed, listed_in_quotes, word_list

_FAR = 0.5  # of the rest's range
_COMMON, _FEW_LEVELS = 0.2, 10  # in so many rows, and among so few, a value is one more level
_WIDEST = 3.5  # times any gap within the rest
_MOST_CODES = 3  # at one end of a column, as 97, 98 and 99 are
_GLANCE = 16  # one row in so many clears most columns
_ODDS = 1000  # against the evidence arising by chance in any column

# Such as 999, 9998, -99.9, -7999, -9900 and 77777, the limits of 16 bits, and 1e20.
_USUAL = re.compile(
    r"9{3,}[6-9]?(\.9+)?|-\d?9{2,}\d?0*(\.9+|\.25)?|-9\.99+|-?(7{4,}|8{4,})|-?3276[78]|65535|"
    r"-?(1|9\.9+|9\.96921)e\+[1-9]\d+"
)
_SHORT = re.compile("9[6-9]")  # the codes of surveys, which can be ages too
_REPEATED = 3  # rows
_SURE_IF_SHORT, _SURE_IF_NEGATIVE, _SURE = 2.0, 3.0, 50.0  # distances, over the rest's range
_MATTERS = 0.01  # of the variance: the usual tolerance


class _Code(NamedTuple):
    value: float
    column: int
    rows: int
    coincidences: int  # besides repeating: being the one whole number, or the one negative
    distance: float  # from the rest, over their range
    steps: float  # and over their finest step
    certain: bool = False  # whatever the evidence


class Findings(NamedTuple):
    """What became of the likely codes among some columns."""

    taken: tuple[float, ...] = ()  # for missing
    warnings: tuple[str, ...] = ()
    caveat: Caveat | None = None
    stops: bool = False  # for that caveat
    measured: bool = False  # whether the user says so of some, whose rows are then no outliers

    def added_to(self, dataset: Dataset) -> Dataset:
        dataset = dataset.with_warnings(*self.warnings)
        if self.caveat:
            dataset = (dataset.with_stop if self.stops else dataset.with_caveat)(self.caveat)
        return replace(
            dataset,
            keeps_outliers=dataset.keeps_outliers or self.measured,
            has_fill_values=dataset.has_fill_values or bool(self.caveat),
        )


def screen_fill_values(
    values: FloatArray, names: Sequence[str], numbers: BoolArray, guesses: bool
) -> Findings:
    """Among the columns that hold `numbers`. If it `guesses`, the sure ones become NaN in place."""
    taken: dict[float, int] = {}
    changed = np.zeros(len(names), bool)
    while found := _likely_codes(values, numbers):
        sure = [value for value, codes in found.items() if _is_sure(value, codes, values)]
        if not (guesses and (missing := _missing_cells(values, numbers, sure))):
            break
        for value, cells in missing.items():  # another code may show once these have gone
            values[cells], taken[value] = np.nan, taken.get(value, 0) + int(cells.sum())
            changed |= cells.any(axis=0)
    shown = listed_in_quotes(compress(names, changed), 5)
    warnings = (taken_as_missing(taken, f" in {shown}"),) if taken else ()
    findings = Findings(tuple(taken), warnings)
    if not found:
        return findings

    codes = [f"{value:.9g}" for value in found]
    places = [
        f'"{names[code.column]}" holds {value:.9g} in {code.rows:,} row(s)'
        for value in found
        for code in found[value]
    ]
    said = f"{listed(places, 5)}, far from the other values."
    option = _nodata(*found)
    if not guesses:
        text = f"The count treats {word_list(codes, 'and')} as measured, which may mean missing."
        caveat = Caveat(text, Message.of("If so, pass ", option, ".")) if sure else None
        return findings._replace(caveat=caveat, measured=True)
    if _share_of_variance(values, found) < _MATTERS:
        used = Message.of(" It was used as a number; if it means missing, pass ", option, ".")
        return findings._replace(warnings=(*warnings, said + used))
    measured = Message.of(_nodata(*taken, NO_GUESS), " if it was measured.")
    fix = Message.of("Pass ", option, " if that means missing, or ", measured)
    return findings._replace(caveat=Caveat(said, fix), stops=True)


def _nodata(*marks: float | str) -> Option:
    """Attached to its flag, or a list that begins with a minus would pass for another option."""
    typed = ",".join(mark if isinstance(mark, str) else f"{mark:.9g}" for mark in marks)
    return Option("nodata", list(marks), f"={typed}")


def _likely_codes(values: FloatArray, numbers: BoolArray) -> dict[float, list[_Code]]:
    """The evidence for a value is pooled over the columns."""
    ends, found = extremes(values), defaultdict(list)
    for side, column in np.argwhere((np.abs(ends) > LARGEST) & numbers).tolist():
        value = float(ends[side, column])  # the arithmetic below would overflow
        rows = int(np.sum(values[:, column] == value))
        found[value].append(_Code(value, column, rows, 0, math.inf, 1.0, certain=True))
    if found:
        return found
    sample, (columns,) = sample_of(values), np.nonzero(numbers)
    for seen in (sample[::_GLANCE], sample):  # more rows can only fill the gaps
        low, high = ends[:, columns]
        ranked = np.sort(np.fmax(np.vstack([seen[:, columns], low, high]), low), axis=0)
        stands_out = np.diff(ranked, axis=0).max(axis=0) > _FAR / (1 + _FAR) * (high - low)
        lone_negative = (low <= -1) & ~((ranked > low) & (ranked < 0)).any(axis=0)
        columns = columns[stands_out | lone_negative]
    for column in columns.tolist():
        own = values[:, column]
        for code in _codes(*np.unique(own[~np.isnan(own)], return_counts=True), column):
            found[code.value].append(code)
    return {value: codes for value, codes in found.items() if _is_code(value, codes, values)}


def _is_code(value: float, codes: Sequence[_Code], values: FloatArray) -> bool:
    if any(code.certain for code in codes):
        return True
    # Columns that are copies of one another are one piece of evidence.
    codes = list({(values[:, each.column] == value).tobytes(): each for each in codes}.values())
    farthest = max(code.distance for code in codes)
    if _is_usual(value) and farthest >= _SURE:
        return True
    nines = _nines(value)  # each has odds of ten to one in a measurement
    repeats = any(code.rows > 1 for code in codes) or (len(codes) > 2 and farthest > _FAR)
    if not farthest or not (repeats or nines > 1):
        return False
    # A tail may reach so far, with odds that fall as the square. It seldom hits one spot twice.
    evidence = sum((code.rows + code.coincidences) * math.log(code.steps) for code in codes)
    evidence += 2 * math.log(max(1, farthest)) - max(math.log(code.steps) for code in codes)
    needed = math.log(_ODDS * values.shape[1] / 10**nines)
    if evidence <= needed:
        return False
    # Among many columns of counts, some will end in a value that is ordinary in the others.
    return bool(evidence * len(codes) / (values == value).any(axis=0).sum() > needed)


def _is_usual(value: float) -> bool:
    """A float32 holds only the first six digits of a code."""
    return any(_USUAL.fullmatch(f"{value:.{digits}g}") for digits in (6, 10))


def _is_sure(value: float, codes: Sequence[_Code], values: FloatArray) -> bool:
    if _is_usual(value) or any(code.certain for code in codes):
        return True
    rows = (values[:, [code.column for code in codes]] == value).any(axis=1).sum()
    enough = _SURE_IF_SHORT if _SHORT.fullmatch(f"{value:g}") else _SURE
    farthest = max(code.distance for code in codes)
    return bool(rows >= _REPEATED and farthest >= (_SURE_IF_NEGATIVE if value < 0 else enough))


def _missing_cells(
    values: FloatArray, numbers: BoolArray, codes: Sequence[float]
) -> dict[float, BoolArray]:
    """A code stays a number in a column whose other values come near it, or that has no others."""
    if not codes:
        return {}
    others = values.copy()
    for code in codes:
        others[is_nodata(values, code)] = np.nan
    ends = extremes(others)
    ends[:, ~numbers | np.isnan(ends[0])] = [[-np.inf], [np.inf]]
    return FillValues(codes, ends).found_in(values)


def _share_of_variance(values: FloatArray, found: dict[float, list[_Code]]) -> float:
    """That these codes hold, once each column is standardised."""
    total = 0.0
    for code in (code for codes in found.values() for code in codes):
        own = values[:, code.column]
        total += code.rows * (code.value - np.nanmean(own)) ** 2 / np.nanvar(own) / len(own)
    return float(total / values.shape[1])


def _nines(value: float) -> int:
    """Its digits, if all are nines."""
    digits = f"{abs(value):g}".replace(".", "")
    return 0 if digits.strip("9") else len(digits)


def _codes(levels: FloatArray, counts: np.ndarray, column: int) -> Iterator[_Code]:
    """From a column's distinct values, and how often each occurs."""
    for sign in (-1, 1):
        own, times = (sign * levels)[::sign], counts[::sign]  # so that the codes come last
        for number in range(1, min(_MOST_CODES, len(own) - 1) + 1):
            rest, nearest = own[:-number], own[-number]
            gap, span, steps = nearest - rest[-1], rest[-1] - rest[0], np.diff(rest)
            whole = nearest % 1 == 0
            negative = sign < 0 and rest[-1] <= 0 and nearest >= 1
            # At the low end, zero is common in its own right, and so is what scaling makes of it.
            scaled_zero = sign < 0 and (nearest < 0 or (not whole and nearest < -rest[0]))
            is_ceiling = sign > 0 and rest[0] >= 0 and own[-1] in CEILINGS
            if scaled_zero or is_ceiling or abs(nearest) < (1 if whole else 9):
                continue
            if negative and number == 1 and _nines(nearest) > 2 and nearest > 99:
                yield _Code(-nearest, column, times[-1], 1, 0.0, 1.0, certain=True)  # among amounts
                levels, counts = levels[1:], counts[1:]
                break
            if not span:  # of two values, neither is far, unless it is a row of nines
                plain = _nines(nearest) > 2
                code = _Code(sign * nearest, column, times[-number], 0, float(plain), gap**plain)
                yield from [code] if gap > 1 else []
                continue
            common = times[-number:].sum() > _COMMON * times.sum() and sign * nearest > 0
            far = gap > _FAR * span and gap >= _WIDEST * steps.max()
            far &= not common or len(rest) > _FEW_LEVELS or _nines(nearest) > 0
            # Doses of 1, 10 and 100 are evenly spaced, on their own scale.
            far &= not (rest[-2] > 0 and max(2, nearest / rest[-1]) < 1.2 * rest[-1] / rest[-2])
            among_amounts = negative and whole and len(rest) > _FEW_LEVELS
            if far or (among_amounts and gap >= _WIDEST * steps.min()):
                odd = int(negative) + int(whole and bool((rest % 1).any()))
                for value, rows in zip(own[-number:], times[-number:], strict=True):
                    yield _Code(sign * value, column, rows, odd, gap / span, gap / steps.min())
                levels, counts = levels[number:], counts[number:]  # the other end is judged without
                break
