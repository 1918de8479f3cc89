"""Raw counts: how to tell them, and which of very many features are worth a model's time."""

from collections.abc import Iterator, Sequence

import numpy as np

from dimscan.columns.logged import Logged
from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset, sample_of
from dimscan.io.features import are_no_counts, require_counts
from dimscan.io.source import Source
from dimscan.messages import Message
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.deferred import xlogy
from dimscan.numerics.rows import zeroed

MOST_FEATURES = 2000
NO_COUNTS, UNINFORMATIVE = "never counted", "less informative"  # why a column is no feature
_TINY = 1e-30  # in place of 0, under a logarithm
_FEWEST_TO_HINT = 10  # features
_ZEROS, _UNEVEN_CEILINGS, _UNEVEN_DEPTHS = 0.001, 3.0, 1.5
_NO_CEILING, _VERY_UNEVEN_DEPTHS = 1.2, 10.0  # which will do where there are no zeros
_STEADY, _MOST_STEADY = 0.8, 0.05  # a variance over its mean; the share of columns below that


def uninformative(source: Source, chosen: Sequence[int]) -> dict[str, str]:
    """Those beyond --max-features, with reasons. The others have the largest deviances."""
    if len(chosen) < 2:
        raise InputError(
            f"{source.label} has one column of counts, which is then all of each row's total. ",
            Message("Give more columns, or leave out {--counts:True}."),
        )
    most = source.read_options.max_features or MOST_FEATURES
    if len(chosen) <= most:
        return {}
    deviances, totals = null_deviances(source, chosen)
    order = np.argsort(-np.where(totals > 0, deviances, -np.inf), kind="stable")
    kept = max(2, min(most, int(np.count_nonzero(totals))))
    return {
        source.names[chosen[at]]: UNINFORMATIVE if totals[at] else NO_COUNTS
        for at in order[kept:].tolist()
    }


def null_deviances(source: Source, chosen: Sequence[int]) -> tuple[FloatArray, FloatArray]:
    """Each feature's Poisson deviance if its share of every row were the same, and its total.

    That is 2 Σ c ln(c / (depth × share)) (Townes et al. 2019), to which a zero adds nothing.
    """
    sums, totals = np.zeros((2, len(chosen)))
    for index, counts in source.sparse_blocks(chosen):
        require_counts(source, counts, index, chosen)
        # One product gives each feature's total, and its Σ c ln(depth).
        log_depths = np.log(np.maximum(counts.sum(axis=1), _TINY))
        own, by_depth = (counts.T @ np.column_stack([np.ones(len(index)), log_depths])).T
        counts.data *= np.log(np.maximum(counts.data, _TINY), dtype=np.float32)
        sums, totals = sums + counts.sum(axis=0) - by_depth, totals + own
    return 2 * (sums - xlogy(totals, totals / max(1, totals.sum()))), totals


def are_like_counts(dataset: Dataset) -> bool:
    """Pixels and genotypes are whole numbers too, but their columns share a ceiling. Years and
    ratings vary less than any count does."""
    if not dataset.transforms.is_numeric or dataset.transforms.find(Logged):
        return False
    if len(dataset.features) < _FEWEST_TO_HINT or are_no_counts(dataset.values[:10]).any():
        return False
    values = zeroed(np.array(sample_of(dataset.values)))
    ceilings, (shallow, deep) = values.max(axis=0), _depths(values)
    uneven = ceilings.max() / (np.median(ceilings) or np.inf)
    sparse = (
        uneven > _UNEVEN_CEILINGS
        and deep > _UNEVEN_DEPTHS * shallow
        and np.mean(values == 0) > _ZEROS
    )
    deep_and_full = uneven > _NO_CEILING and deep > _VERY_UNEVEN_DEPTHS * shallow > 0
    if not (sparse or deep_and_full) or are_no_counts(values).any():
        return False
    return bool(np.mean(values.var(axis=0) < _STEADY * values.mean(axis=0)) <= _MOST_STEADY)


def hint(dataset: Dataset) -> Iterator[str]:
    if are_like_counts(dataset):
        shallow, deep = _depths(sample_of(dataset.values))
        yield (
            f"These look like raw counts, with totals from {shallow:,.0f} to {deep:,.0f} in most "
            "rows, and that depth will take up variables. "
            + Message("To allow for it, pass {--counts:True}.")
        )


def _depths(counts: FloatArray) -> FloatArray:
    return np.quantile(np.nansum(counts, axis=1), [0.05, 0.95])
