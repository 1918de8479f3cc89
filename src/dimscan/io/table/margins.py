"""The lines at a table's edges that are no data: axes, annotations, tallies and totals.

A line is a row or a column. Each function takes `values` as (lines, cells), with NaN for no number.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, unit_columns

AXIS, ANNOTATION, TALLY = "an axis", "about the features", "a tally, not a count"
TOTAL = "a summary of the others"

# These only add to the tests of the numbers. HTSeq and STAR write the tallies.
TALLY_NAME = re.compile(
    r"_*(no_feature|too_low_aQual|not_aligned|alignment_not_unique)|__ambiguous|"
    r"N_(unmapped|multimapping|noFeature|ambiguous)"
)
_TOTAL_NAME = re.compile(r"(?i)((row|grand).?)?(total|sum)s?(.?(count|read)s?)?:?")
_ANNOTATION_NAME = re.compile(
    r"(?i)chr(om(osome)?)?|strand|position|(base.?)?mean|average|median|sd|std(ev)?|"
    r"((chrom|gene|transcript|eff(ective)?).?)?(start|end|stop|length|width)"
)

_EDGE = 8  # lines at each end
_GAP = 5.0  # from the largest of the data to the smallest line that is out of scale
_FEWEST_CELLS, _FEWEST_COUNTS = 20, 50  # to judge likeness by, and to be surprised by a giant
_COMPARED = 50  # samples, to learn how alike they are


class Margins(NamedTuple):
    sure: dict[int, str]  # by position, with what each is
    doubtful: list[int]


def in_order(line: FloatArray) -> bool:
    steps = np.diff(line[np.isfinite(line)])
    return len(steps) >= 7 and bool(abs(np.sign(steps).sum()) == len(steps))


def is_even(line: FloatArray) -> bool:
    steps = np.diff(line[np.isfinite(line)])
    return len(steps) >= 2 and bool(np.ptp(steps) < 0.01 * abs(steps.mean()))


def is_axis(line: FloatArray) -> bool:
    """Its steps change little from one to the next. Those of sorted measurements are random."""
    steps = np.diff(line[np.isfinite(line)])
    return is_even(line) or (
        in_order(line) and bool(np.median(np.abs(np.diff(steps))) <= np.median(np.abs(steps)) / 2)
    )


def counts_rows(line: FloatArray) -> bool:
    """As 0, 1, 2, … does."""
    return len(line) > 1 and line[0] in (0, 1) and bool((np.diff(line) == 1).all())


def repeated_axes(values: FloatArray) -> list[int]:
    """Those of spectra that each have their own: many the same, or all at regular places."""
    axes = [at for at, line in enumerate(values) if in_order(line) and is_axis(line)]
    if not 2 <= len(axes) <= len(values) * 2 / 3:
        return []
    is_regular = axes == list(range(0, len(values), axes[1]))
    same = sum(are_one_axis(values[[axes[0], at]]) for at in axes)
    if (is_regular and same == len(axes)) or same > max(2, min(10, len(values) / 4)):
        return axes
    steps = np.abs(np.diff(values[axes]))
    are_steady = (np.nanmax(steps, axis=1) < 2 * np.nanmin(steps, axis=1)).all()
    low, high = np.nanmin(values[axes], axis=1), np.nanmax(values[axes], axis=1)
    overlap = np.mean((low[1:] < high[:-1]) & (low[:-1] < high[1:])) > 0.5
    return axes if is_regular and len(axes) > 2 and are_steady and overlap else []


def are_one_axis(axes: FloatArray) -> bool:
    """To within a quarter of a step, since an instrument does not stop at the very same places."""
    slack = np.nanmedian(np.abs(np.diff(axes[0]))) / 4
    return np.allclose(axes, axes[0], rtol=0, atol=slack, equal_nan=True)


def have_one_form(names: Sequence[str]) -> BoolArray:
    """Which differ from two others only in their digits, as the names in a series do."""
    forms = [re.sub(r"\d+", "0", name) for name in names]
    counts = Counter(forms)
    return np.array([counts[form] > 2 for form in forms], bool)


def are_in_series(of_one_form: BoolArray) -> bool:
    """Whether the names as a whole follow a pattern, so that one which does not stands out."""
    return bool(3 * of_one_form.sum() > 2 * len(of_one_form))


def among_samples(values: FloatArray, names: Sequence[str]) -> Margins:
    """Samples are on one scale, and mostly agree on which features are large."""
    sure = _by_name(names, {TOTAL: _TOTAL_NAME, ANNOTATION: _ANNOTATION_NAME})
    edges = _Edges.of(values, names).without(sure)
    if len(edges.inner) < 2:
        return Margins(sure, [])
    alike, unlike = _likeness(values, edges)
    inner = values[edges.inner[:_COMPARED]]
    # A table may be sorted by one of its samples, so order alone counts only for some lines.
    strangers = [at for at in edges.odd or edges.outer[:1] if at not in alike]
    for test, lines in ((is_even, edges.outer), (is_axis, edges.outer), (in_order, strangers)):
        if not any(map(test, inner)):
            sure |= {at: AXIS for at in lines if test(values[at])}
    far = edges.without(sure).out_of_scale()
    sure |= dict.fromkeys(far & unlike, ANNOTATION)
    sure |= _totals(values, edges := edges.without(sure))
    doubtful = (far | (unlike & {*edges.odd})) if edges.are_in_series else far - alike
    return Margins(sure, sorted(doubtful - {*sure}))


def among_counts(values: FloatArray, names: Sequence[str]) -> Margins:
    """One taxon may hold most counts, but seldom at the very end of a list that is not sorted."""
    sure = _by_name(names, {TOTAL: _TOTAL_NAME, TALLY: TALLY_NAME})
    edges = _Edges.of(values, names).without(sure)
    if values.shape[1] >= _FEWEST_CELLS and edges.are_in_series:
        constant = (at for at in edges.odd if np.ptp(values[at]) == 0 and values[at, 0])
        sure |= dict.fromkeys(constant, "the same in every row")
    sure |= _totals(values, edges.without(sure))
    edges = edges.without(sure)
    far, lines = edges.out_of_scale(), edges.lines.tolist()
    ends = [{*lines[:first], *lines[len(lines) - len(far) + first :]} for first in range(_EDGE + 1)]
    if len(lines) < _FEWEST_COUNTS or far not in ends:
        return Margins(sure, [])
    if edges.are_in_series:
        return Margins(sure | dict.fromkeys(far, TALLY), [])
    is_sorted = np.mean(np.diff(edges.sizes) <= 0) > 0.7
    dominate = 2 * edges.sizes[np.isin(lines, list(far))].sum() > edges.sizes.sum()
    return Margins(sure, sorted(far) if dominate and not is_sorted else [])


def _by_name(names: Sequence[str], patterns: Mapping[str, re.Pattern[str]]) -> dict[int, str]:
    ends = {*range(len(names))[:_EDGE], *range(len(names))[-_EDGE:]}
    return {at: why for at in ends for why, each in patterns.items() if each.fullmatch(names[at])}


class _Edges:
    """The `outer` lines are the first, the last, and those near them that have `odd` names."""

    def __init__(self, lines: IntArray, sizes: FloatArray, in_series: BoolArray) -> None:
        self.lines, self.sizes, self._in_series = lines, sizes, in_series
        depth = np.minimum(place := np.arange(len(lines)), place[::-1])
        is_odd = ~in_series & (depth < _EDGE)
        is_odd &= (depth == 0) | (np.sum(~is_odd & (depth > 0)) >= 2)  # some must be inner
        self.odd: list[int] = lines[is_odd].tolist()
        self.outer: list[int] = lines[is_odd | (depth == 0)].tolist()
        self.inner: list[int] = lines[~is_odd & (depth > 0)].tolist()
        self.are_in_series = are_in_series(in_series)

    @classmethod
    def of(cls, values: FloatArray, names: Sequence[str]) -> "_Edges":
        return cls(np.arange(len(names)), np.nansum(np.abs(values), axis=1), have_one_form(names))

    def without(self, taken: Collection[int]) -> "_Edges":
        kept = ~np.isin(self.lines, list(taken))
        return _Edges(self.lines[kept], self.sizes[kept], self._in_series[kept])

    def out_of_scale(self) -> set[int]:
        """The odd ones that lie above a gap, which no other line does."""
        order, found = np.argsort(-self.sizes), set()
        for count, (at, below) in enumerate(pairwise(order), 1):
            if self.lines[at] not in self.odd:
                break
            if self.sizes[at] > _GAP * self.sizes[below] > 0:
                found = set(self.lines[order[:count]].tolist())
        return found


def _totals(values: FloatArray, edges: _Edges) -> dict[int, str]:
    """Equal to the sum or the mean of the others, to within a small part of their spread."""
    if len(edges.inner) < 2:
        return {}
    found, cells = {}, np.nan_to_num(values[:, :200])
    inner = cells[edges.inner]
    varied = (spread := inner.std(axis=0)) > 0
    cells, sums, slack = cells[:, varied], inner.sum(axis=0)[varied], spread[varied] / 100
    for at in edges.outer if varied.sum() >= 5 else ():
        for others in ({at}, {at, *edges.odd}):  # a total may have a mean beside it
            rest = [each for each in edges.outer if each not in others]
            total, count = sums + cells[rest].sum(axis=0), len(inner) + len(rest)
            misses = np.abs(cells[at] - total) / np.sqrt(count), np.abs(cells[at] - total / count)
            if any(np.mean(each <= slack) >= 0.9 for each in misses):
                found[at] = TOTAL
    return found


def _likeness(values: FloatArray, edges: _Edges) -> tuple[set[int], set[int]]:
    """The outer lines that rank the features as the inner ones do, and those that clearly do not.

    Both are empty if the inner ones do not agree among themselves.
    """
    inner = edges.inner[:: 1 + len(edges.inner) // _COMPARED]
    ranks = pd.DataFrame(np.nan_to_num(values[[*inner, *edges.outer]]).T).rank().to_numpy()
    own, outer = np.split(unit_columns(ranks), [len(inner)], axis=1)
    profile = own.sum(axis=1, keepdims=True)
    usual = np.quantile(np.sum(own * unit_columns(profile - own), axis=0), 0.1)
    if usual < 0.2 or values.shape[1] < _FEWEST_CELLS:
        return set(), set()
    is_alike = (unit_columns(profile).T @ outer)[0] > usual / 2
    alike = {at for at, each in zip(edges.outer, is_alike, strict=True) if each}
    return alike, {*edges.outer} - alike
