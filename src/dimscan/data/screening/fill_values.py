"""Undeclared codes for a missing value: any number that repeats far outside the rest."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from dimscan.data.scaling import extremes
from dimscan.data.screening.spread import sample_of
from dimscan.io.names import listed
from dimscan.util.arrays import FloatArray

_FAR = 0.5  # of the rest's range
_COMMON, _FEW_LEVELS = 0.2, 10  # in so many rows, and among so few, a value is one more level
_WIDEST = 3.5  # times any gap within the rest
_MOST_CODES = 3  # at one end of a column, as 97, 98 and 99 are
_ODDS = 1000  # against the evidence arising by chance in any column


class _Code(NamedTuple):
    value: float
    column: int
    rows: int
    coincidences: int  # besides repeating: being the one whole number, or the one negative
    distance: float  # from the rest, over their range
    steps: float  # and over their finest step
    certain: bool = False  # whatever the evidence


def fill_values(values: FloatArray, names: Sequence[str]) -> Iterator[tuple[float, str]]:
    """Each likely code, with a warning. The evidence for a value is pooled over the columns."""
    ends = extremes(values)
    ranked = np.sort(np.fmax(np.vstack([sample_of(values), ends]), ends[0]), axis=0)
    gaps, found = np.diff(ranked, axis=0), defaultdict(list)
    stands_out = gaps.max(axis=0) > _FAR / (1 + _FAR) * np.ptp(ends, axis=0)
    second = ranked.min(axis=0, where=ranked > ends[0], initial=np.inf)
    lone_negative = (ends[0] <= -1) & (second >= 0)
    for column in np.flatnonzero(stands_out | lone_negative).tolist():
        own = values[:, column]
        for code in _codes(*np.unique(own[~np.isnan(own)], return_counts=True), column):
            found[code.value].append(code)
    for value, codes in found.items():
        if _is_code(value, codes, values):
            places = [f'"{names[c.column]}" holds {value:g} in {c.rows:,} row(s)' for c in codes]
            warning = (
                f"{listed(places, 5)}, far from the other values. It was used as a number; if it "
                f"means missing, pass --nodata {value:.9g}."
            )
            yield value, warning


def _is_code(value: float, codes: Sequence[_Code], values: FloatArray) -> bool:
    if any(code.certain for code in codes):
        return True
    farthest = max(code.distance for code in codes)
    repeats = len(codes) > 2 or any(code.rows > 1 for code in codes)
    nines = _nines(value)  # each has odds of ten to one in a measurement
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
            if scaled_zero or abs(nearest) < (1 if whole else 9):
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
