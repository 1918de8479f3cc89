"""A few rows that hold most of the variance, so that a count would describe little but them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dimscan.data.dataset import Caveat, Dataset
from dimscan.data.screening.spread import Deviations
from dimscan.data.transforms import Transforms
from dimscan.io.names import listed, quoted_list
from dimscan.util.arrays import FloatArray, IntArray, squares
from dimscan.util.wording import counted, percent

MOST = 0.5
_FEW = 0.2  # of the rows
_FAR = 20.0  # times the mean square of the rows that are nearer the centre
_UNUSUAL = 4.0  # times the upper quartile of a column's deviations
_GAP = 5.0  # times the next row's square
_ONE_PART = 0.15  # of all the variance is as much as the test rows have
_TAILS = 1 / 3  # of it; the far rows of ordinary skewed columns hold less
_HEAVY = 0.25  # of the variance of the rest, in rows that are far as well


class Outliers(NamedTuple):
    rows: IntArray  # the farthest first
    share: float  # of the variance
    heavy_tails: bool  # if not, a gap parts them from the other rows
    columns: IntArray  # that hold most of theirs, the most first


def outliers_in(deviations: Deviations, weights: FloatArray) -> Outliers | None:
    """Far rows that hold most of the variance, or that stand apart and could do so in one part."""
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
    if (share := float(1 - mass[count] / mass[0])) < _ONE_PART:
        return None
    by_column = np.square(deviations.scaled(deviations.values[order[:count]]))
    # Each row has one vote, or the farthest alone would decide which columns have long tails.
    votes = (by_column / sizes[:count, None]).mean(axis=0)[: deviations.values.shape[1]]
    blamed = np.argsort(-votes, kind="stable")[: np.count_nonzero(votes >= votes.max() / 10)]
    return Outliers(order[:count], share, heavy, blamed)


def with_outliers(dataset: Dataset, deviations: Deviations, drop: bool) -> Dataset:
    """Without them, or with a warning. Those that hold less are kept in mind for the split."""
    if not (found := list(_of_features_and_targets(dataset, deviations))):
        return dataset
    rows = np.array(list(dict.fromkeys(row for each, _ in found for row in each.rows.tolist())))
    if drop:
        listing = [dataset.row_name(row) for row in rows.tolist()]
        return replace(
            dataset.take(np.delete(np.arange(len(dataset.values)), rows)),
            dropped_rows=dataset.dropped_rows + len(rows),
            outlier_rows=tuple(listing),
        ).with_warnings(
            f"Left out {counted(len(rows), 'extreme row')}, as --outliers drop asks: "
            f"{listed(listing, 10, '; ')}."
        )
    for each, of_targets in found:
        explained = each.heavy_tails and dataset.fill_values  # those look like tails
        if each.share > MOST and not explained:
            names = dataset.task.names if dataset.task and of_targets else dataset.features
            whole = "the targets' variance" if of_targets else "the variance"
            tails = _tails(dataset, each, names, of_targets)
            return owed_to(dataset, each.rows, f"{_share(each.share)} of {whole}", tails)
    return replace(dataset, extreme=np.isin(np.arange(len(dataset.values)), rows))


def owed_to(dataset: Dataset, rows: IntArray, amount: str, advice: str = "") -> Dataset:
    """With the warning and the caveat for these rows."""
    them, hold = ("it", "holds") if len(rows) == 1 else ("them", "hold")
    count, fix = counted(len(rows), "extreme row"), f"--outliers drop leaves {them} out."
    shown = [dataset.row_name(row) for row in rows[:5].tolist()]
    more = f" and {len(rows) - len(shown):,} more" if len(rows) > len(shown) else ""
    names = "; ".join(shown) + more
    text = f"The count is owed to {count}, which {hold} {amount}."
    caveat = Caveat(text, f"See {names}. {advice}{fix}")
    return dataset.with_caveat(caveat)


def _of_features_and_targets(
    dataset: Dataset, deviations: Deviations
) -> Iterator[tuple[Outliers, bool]]:
    weights = dataset.relative_weights()
    if dataset.targets is not None and dataset.class_numbers() is None:
        targets = Deviations.of(dataset.targets, Transforms(), standardise=True)
        if found := outliers_in(targets, weights):
            yield found, True
    if found := outliers_in(deviations, weights):
        yield found, False


def _tails(dataset: Dataset, found: Outliers, names: tuple[str, ...], of_targets: bool) -> str:
    columns = found.columns.tolist()
    shown = listed([f'"{names[column]}"' for column in columns], 5)
    if not found.heavy_tails:
        return f"Check for a wrong unit or a slip in {shown}. "
    values = dataset.targets if of_targets and dataset.targets is not None else dataset.values
    logged = {each.column for each in dataset.transforms.logs}
    positive = np.asarray(~(values < 0).any(axis=0))
    if of_targets or not positive[columns].all() or logged & set(columns):
        fix = "Transform them in the file: asinh(x) is like a logarithm, and takes negative values"
    else:
        every = len(columns) > 12 and positive.all()
        fix = f"Try --log {quoted_list(['*'] if every else [names[c] for c in sorted(columns)])}"
    return f"The tails of {shown} are heavy, so new rows may have far more error. {fix}. Or "


def _share(share: float) -> str:
    return "over 99.9%" if share > 0.999 else percent(share)
