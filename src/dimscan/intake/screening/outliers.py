"""A few rows that hold most of the variance, so that a count would describe little but them.

Each column is scaled by its ordinary rows, which a few extreme ones cannot move. Far rows are left
out if a gap parts them from the others that no tail could explain. Without such a gap they may be
real, and only the user can say whether the count should be of them.
"""

from collections.abc import Iterator, Sized
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.columns.logged import Logged
from dimscan.columns.transforms import Transforms
from dimscan.intake.counts import are_like_counts
from dimscan.intake.dataset import Caveat, Dataset, sample_of
from dimscan.messages import Message, Option
from dimscan.numerics.arrays import FloatArray, IntArray, cached_slices, shares_of, squares
from dimscan.numerics.rows import zeroed
from dimscan.wording import counted, listed, listed_in_quotes, percent, quoted_list

_CAP = 10.0  # times the upper quartile of a column's deviations: 11 standard deviations if normal
_OF_LEVELS = 6.0  # so that a rare level makes no row extreme, and shared ones make no copies
CEILINGS = (1, 100)  # of shares and percentages, where a value is real however rare it is
_ROUNDING = 1e-14  # of a column's size

MOST = 0.5
_FEW = 0.2  # of the rows
_FAR = 20.0  # times the mean square of the rows that are nearer the centre
_UNUSUAL = 4.0  # times the upper quartile of a column's deviations
_GAP = 5.0  # times the next row's square
_ONE_PART = 0.15  # of all the variance is as much as the test rows have
_TAILS = 1 / 3  # of it; the far rows of ordinary skewed columns hold less
_HEAVY = 0.25  # of the variance of the rest, in rows that are far as well
# A sure gap, in squares. Many rows need a wider one, since they may be a rare kind of real row.
_GAP_IF_FEW, _GAP_IF_MANY, _GAP_OF_ANY_TAIL, _STRAYS = 50.0, 400.0, 1e4, 3
_SURE, _SUSPECT = 1e-4, 1e-3  # the chance that the tail below a gap would leave it
_TAIL_ROWS = 10, 50


@dataclass(frozen=True)
class Deviations:
    """Transformed values less their medians, over their winsorised spreads. A hole is 0."""

    values: FloatArray
    transforms: Transforms
    centre: FloatArray
    factor: FloatArray  # 0 for a constant column
    quartile: FloatArray  # the upper one of each column's deviations, before the factor

    @classmethod
    def of(cls, values: FloatArray, transforms: Transforms, standardise: bool) -> "Deviations":
        sample = np.array(transforms.apply(sample_of(values)), order="F")  # for the columns' sake
        sample.sort(axis=0)
        present = np.isfinite(sample).sum(axis=0)  # sorting has put NaN last
        columns = np.arange(sample.shape[1])
        centre = zeroed(sample[present // 2, columns])
        low, top = sample[0].copy(), sample[present - 1, columns]
        sizes = np.abs(np.subtract(sample, centre, out=sample), out=sample)
        sizes.sort(axis=0)
        # The quartile is of the cells that deviate at all: most of a sparse column's do not.
        deviating = np.count_nonzero(sizes > _ROUNDING * np.abs(centre), axis=0)
        quartile = sizes[present - 1 - deviating // 4, columns]
        quartile = np.where((low >= 0) & np.isin(top, CEILINGS), top, quartile)
        cap = np.where(deviating > 0, _CAP * quartile, np.inf)
        variance = np.zeros(len(centre))
        for block in cls(values, transforms, centre, np.ones(len(centre)), quartile).blocks():
            capped = np.minimum(np.abs(block, out=block), cap, out=block)
            variance += np.einsum("ij,ij->j", capped, capped) / len(values)
        variance *= len(sample) / np.maximum(present, 1)
        varying = variance > (_ROUNDING * centre) ** 2
        by_column = standardise and not transforms.is_relative
        spread = np.sqrt(variance if by_column else variance.mean()) * varying
        for _, places in transforms.level_columns(values.shape[1]):
            spread[places] = _OF_LEVELS
        if transforms.offsets:  # nor does depth set a row apart
            spread[-1] = 0
        return cls(values, transforms, centre, shares_of(np.ones(len(centre)), spread), quartile)

    def scaled(self, rows: FloatArray) -> FloatArray:
        deviations = self.transforms.apply(rows) - self.centre
        deviations *= self.factor
        return zeroed(deviations)

    def blocks(self) -> Iterator[FloatArray]:
        return (self.scaled(self.values[rows]) for rows in cached_slices(self.values))


class Outliers(NamedTuple):
    rows: IntArray  # the farthest first
    share: float  # of the variance
    heavy_tails: bool  # if not, a gap parts them from the other rows
    columns: IntArray  # that hold most of theirs, the most first
    chance: float  # of that gap
    sure: int  # how many of the rows are surely wrong
    of_targets: bool = False


def outliers_in(deviations: Deviations, weights: FloatArray) -> Outliers | None:
    """Far rows that are surely wrong, or hold most of the variance, or could do so in one part."""
    sizes = np.concatenate([squares(block) for block in deviations.blocks()])
    order = np.argsort(-sizes)
    few, sizes = int(_FEW * len(sizes)), sizes[order]
    mass, weight = (np.cumsum(x[::-1])[::-1] for x in (sizes * weights[order], weights[order]))
    (far,) = np.nonzero(sizes[:few] * weight[1 : few + 1] > _FAR * mass[1 : few + 1])
    # Where most cells are zero, any row that is not lies far out. Its cells need not be unusual.
    cells = np.abs(deviations.scaled(deviations.values[order[far]]))
    far = far[(cells > _UNUSUAL * deviations.quartile * deviations.factor).any(axis=1)]
    if not far.size:
        return None
    count = int(far[-1]) + 1
    apart = int(np.flatnonzero(sizes[:count] > _GAP * sizes[1 : count + 1]).max(initial=-1)) + 1
    heavy = not apart or (count - apart > 2 and mass[count] < (1 - _HEAVY) * mass[apart])
    if not heavy or mass[count] > (1 - _TAILS) * mass[0]:
        count, heavy = apart, False
    gaps = far[sizes[far] >= _GAP_IF_FEW * sizes[far + 1]] + 1
    sure = max((each for each in gaps.tolist() if _is_sure(sizes, each)), default=0)
    if 1 - mass[count] / mass[0] < _ONE_PART or count < sure:
        count, heavy = sure, False
    if not count:
        return None
    by_column = np.square(deviations.scaled(deviations.values[order[:count]]))
    # Each row has one vote, or the farthest alone would decide which columns have long tails.
    votes = (by_column / sizes[:count, None]).mean(axis=0)[: deviations.values.shape[1]]
    blamed = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= votes.max() / 10)]
    share = float(1 - mass[count] / mass[0])
    return Outliers(order[:count], share, heavy, blamed, _chance_of_gap(sizes, count), sure)


def _is_sure(sizes: FloatArray, count: int) -> bool:
    if not sizes[count]:  # the other rows are all alike
        return False
    gap = sizes[count - 1] / sizes[count]
    enough = gap >= (_GAP_IF_FEW if count <= _STRAYS else _GAP_IF_MANY)
    return bool(gap >= _GAP_OF_ANY_TAIL or (enough and _chance_of_gap(sizes, count) < _SURE))


def _chance_of_gap(sizes: FloatArray, count: int) -> float:
    """After the first `count` of these falling sizes, under the power law of the next ones.

    Its exponent is Hill's estimate from m rows. The logarithm of the gap after k rows is then
    exponential, with a mean of that exponent over k (Rényi 1953).
    """
    rows = min(int(np.clip(len(sizes) // 5, *_TAIL_ROWS)), len(sizes) - count - 1)
    if not sizes[count + rows]:
        return 1.0
    logs = np.log(sizes[count - 1 : count + rows + 1])
    exponent = max(float(np.mean(logs[1:-1] - logs[-1])), 1e-9)
    return float((1 + count * (logs[0] - logs[1]) / exponent / rows) ** -rows)


def with_outliers(
    dataset: Dataset, standardise: bool, drop_all: bool
) -> tuple[Dataset, Deviations]:
    """Without those that are surely wrong, and with a doubt of any others that dominate.

    Those that hold less are kept in mind for the split.
    """
    found, deviations = _of_features_and_targets(dataset, standardise)
    rows = [row for each in found for row in each.rows[: None if drop_all else each.sure].tolist()]
    if rows and (drop_all or not (dataset.keeps_outliers or dataset.has_fill_values)):
        rows = [*dict.fromkeys(rows)]
        dataset = _without(dataset, rows, counted(len(rows), "extreme row"))
        found, deviations = _of_features_and_targets(dataset, standardise)
    if drop_all or not found:
        return dataset, deviations
    extreme = np.isin(np.arange(len(dataset.values)), [r for each in found for r in each.rows])
    dataset = replace(dataset, extreme=extreme)
    dominant = [each for each in found if each.share > MOST]
    if dominant and not dataset.has_fill_values:  # which would explain them
        dataset = _with_doubt(dataset, dominant[0], standardise)
    return dataset, deviations


def _with_doubt(dataset: Dataset, found: Outliers, standardise: bool) -> Dataset:
    """Each column's scale grows with these rows, so they may own a few columns but not all."""
    of_targets = found.of_targets
    values = dataset.targets if of_targets and dataset.targets is not None else dataset.values
    names = dataset.task.names if dataset.task and of_targets else dataset.features
    shown = listed_in_quotes((names[column] for column in found.columns), 5)
    advice = _advice(dataset, found, values, shown)
    as_scaled = _share_as_scaled(values, found.rows, standardise or of_targets)
    if as_scaled > MOST or (not found.heavy_tails and found.chance < _SUSPECT):
        whole = "the targets' variance" if of_targets else "the variance"
        is_skew = of_targets and found.heavy_tails  # as prices and claims are
        return owed_to(dataset, found.rows, f"{_share(found.share)} of {whole}", advice, is_skew)
    if as_scaled < _ONE_PART or not (standardise or of_targets):
        return dataset
    count = counted(len(found.rows), "extreme row")
    text = f"The count may be too low: the scale of {shown} is set by {count}."
    return dataset.with_caveat(Caveat(text, _fix(dataset, found.rows, advice) + "."))


def without_totals(dataset: Dataset) -> Dataset:
    """A last row that sums the others is no sample."""
    values = dataset.values
    if dataset.keeps_outliers or len(values) <= 3:
        return dataset
    sums = sum(np.einsum("ij->j", zeroed(values[:-1][at].copy())) for at in cached_slices(values))
    summed = np.isclose(sums, values[-1], rtol=1e-3, atol=0)
    if np.sum(summed & (values[-1] != 0)) <= max(1, values.shape[1] / 2):
        return dataset
    return _without(dataset, [len(values) - 1], "a row that is the sum of the others")


def _without(dataset: Dataset, rows: list[int], what: str) -> Dataset:
    listing = [dataset.row_name(row) for row in rows]
    kept = replace(dataset.without(np.array(rows)), outlier_rows=dataset.outlier_rows + listing)
    fix = Message("To use {them}, pass {--outliers:keep}.", them=_them(rows))
    return kept.with_warnings(f"Left out {what}: {listed(listing, 10, '; ')}. " + fix)


def owed_to(
    dataset: Dataset, rows: IntArray, amount: str, advice: str = "", are_real: bool = False
) -> Dataset:
    """With a stop for these rows; or a caveat, if they `are_real` or the user keeps them."""
    count, fix = counted(len(rows), "extreme row"), _fix(dataset, rows, advice)
    owed = f"owed to {count}, which {'holds' if len(rows) == 1 else 'hold'} {amount}."
    if dataset.keeps_outliers or are_real:
        return dataset.with_caveat(Caveat(f"The count is {owed}", fix + "."))
    fix += Message(", and {--outliers:keep} uses {them}.", them=_them(rows))
    return dataset.with_stop(Caveat(f"The count would be {owed}", fix))


def _fix(dataset: Dataset, rows: IntArray, advice: str) -> str:
    shown = "; ".join(dataset.row_name(row) for row in rows[:5].tolist())
    more = f" and {len(rows) - 5:,} more" if len(rows) > 5 else ""
    drop = Message("{--outliers:drop} leaves {them} out", them=_them(rows))
    return f"See {shown}{more}. " + advice + drop


def _them(rows: Sized) -> str:
    return "it" if len(rows) == 1 else "them"


def _share_as_scaled(values: FloatArray, rows: IntArray, standardise: bool) -> float:
    """Of the variance, once each column is scaled with these rows in it."""
    centred = zeroed(values - pd.DataFrame(values).mean().to_numpy())
    own, whole = np.square(centred[rows]).sum(axis=0), np.square(centred).sum(axis=0)
    if standardise:
        return float(np.mean(own[whole > 0] / whole[whole > 0]))
    return float(own.sum() / whole.sum())


def _of_features_and_targets(
    dataset: Dataset, standardise: bool
) -> tuple[list[Outliers], Deviations]:
    """The targets' come first. The deviations are the features'."""
    weights, found = dataset.relative_weights(), []
    deviations = Deviations.of(dataset.values, dataset.transforms, standardise)
    if dataset.targets is not None and dataset.class_numbers() is None:
        targets = Deviations.of(dataset.targets, Transforms(), standardise=True)
        if own := _beyond_given(dataset, targets, weights):
            found.append(own._replace(of_targets=True))
    if own := _beyond_given(dataset, deviations, weights):
        found.append(own)
    return found, deviations


def _beyond_given(dataset: Dataset, deviations: Deviations, weights: FloatArray) -> Outliers | None:
    """A given level most of whose rows are far explains them, and the others are judged alone."""
    if not (found := outliers_in(deviations, weights)):
        return None
    explained = np.zeros(len(weights), bool)
    for levels in dataset.given_levels().values():
        rows = np.bincount(levels)
        far = np.bincount(levels[found.rows], minlength=len(rows))
        explained |= ((2 * far > rows) & (far > _STRAYS))[levels]
    if not explained.any():
        return found
    (rest,) = np.nonzero(~explained)
    found = outliers_in(replace(deviations, values=deviations.values[rest]), weights[rest])
    return found and found._replace(rows=rest[found.rows])


def _advice(dataset: Dataset, found: Outliers, values: FloatArray, shown: str) -> str:
    if not found.heavy_tails:
        return f"Check for a wrong unit or a slip in {shown}. "
    columns, names = found.columns.tolist(), dataset.features
    logged = {*dataset.transforms.columns_of(Logged)}
    positive = np.asarray(~(values < 0).any(axis=0))
    if not found.of_targets and are_like_counts(dataset):
        fix: str = Message("They look like raw counts, so try {--counts:True}")
    elif found.of_targets or not positive[columns].all() or logged & set(columns):
        fix = "Transform them in the file: asinh(x) is like a logarithm, and takes negative values"
    else:
        every = len(columns) > 12 and positive.all()
        words = ["*"] if every else [names[column] for column in sorted(columns)]
        fix = Message.of("Try ", Option("log", words, quoted_list(words)))
    return f"The tails of {shown} are heavy, so new rows may have far more error. " + fix + ". Or "


def _share(share: float) -> str:
    return "over 99.9%" if share > 0.999 else percent(share)
