"""Training, validation and test rows that do not leak into one another."""

import math
from dataclasses import dataclass, replace

import numpy as np

from dimscan.arrays import FloatArray, IntArray
from dimscan.data.dataset import Dataset
from dimscan.data.units import Units, distinct_rows, units_of, units_within
from dimscan.errors import InputError
from dimscan.intake import FEWEST_ROWS

_TRAIN_SHARE = 0.7
_VALIDATION_SHARE = 0.15 / 0.85  # of what a fold does not test on
_TRAIN_CELLS = 500_000  # the paper's target, which is 62% of WorldClim's land
_LEAST_TRAIN_SHARE = 0.6  # a finer grid of the same land trains on as much of it


@dataclass(frozen=True)
class Split:
    """Row numbers of the three parts, and how they were drawn."""

    train: IntArray
    validation: IntArray
    test: IntArray
    test_units: IntArray  # each test row's unit
    unit: str  # what those are called
    method: str
    warnings: tuple[str, ...] = ()


def split(dataset: Dataset, seed: int) -> Split:
    """Deal whole units to the three parts."""
    identity = distinct_rows(dataset.values)
    _require_rows(int(identity.max()) + 1)
    units = units_of(dataset, identity)
    rows = len(dataset.values)
    target = _TRAIN_SHARE * rows
    if dataset.positions is not None:
        target = float(np.clip(_TRAIN_CELLS, _LEAST_TRAIN_SHARE * rows, target))
    train, validation, test = _deal(units, target, seed)
    return Split(
        train, validation, test, units.of_row[test], units.kind, units.method, units.warnings
    )


def folded(dataset: Dataset, seed: int, folds: int) -> list[Split]:
    """Splits whose test parts hold each unit once. The other units train and validate as usual."""
    units = units_of(dataset, distinct_rows(dataset.values))
    if units.count < folds or units.count - math.ceil(units.count / folds) < 2:
        raise InputError(
            f"The data have {units.count:,} {units.kind}, and each fold needs one to test, one to "
            f"validate and one to train on. Give --folds {min(units.count, 5)}."
        )
    order = np.random.default_rng(seed).permutation(units.count)
    splits = []
    for tested in np.array_split(np.arange(units.count), folds):
        turned = np.roll(order, -tested[0])  # so that each fold validates on other units too
        checked = max(1, round(_VALIDATION_SHARE * (units.count - len(tested))))
        place = np.argsort(turned)[units.of_row]
        part = np.searchsorted([len(tested), len(tested) + checked], place, side="right")
        train, validation, test = (np.flatnonzero(part == each) for each in (2, 1, 0))
        splits.append(Split(train, validation, test, units.of_row[test], units.kind, units.method))
    return splits


def split_with(
    dataset: Dataset, seed: int, validation: Dataset | None, test: Dataset | None
) -> tuple[Dataset, Split]:
    """All the rows as one dataset, and its split. A part that is not given is drawn as usual."""
    given = {name: rows for name, rows in (("validation", validation), ("test", test)) if rows}
    if not given:
        return dataset, split(dataset, seed)
    sources = [dataset, *given.values()]
    whole = replace(
        dataset,
        values=np.vstack([source.values for source in sources]),
        weights=_joined([source.weights for source in sources], sources),
        areas=_joined([source.areas for source in sources], sources),
        index=np.concatenate([source.places() for source in sources]),
        inputs=np.repeat(np.arange(len(sources), dtype=np.int8), [len(s.values) for s in sources]),
        groups=None,
        positions=None,
        times=None,
        unsampled_rows=sum(source.unsampled_rows for source in sources),
        dropped_rows=sum(source.dropped_rows for source in sources),
        warnings=tuple(warning for source in sources for warning in source.warnings),
    )
    ends = np.cumsum([len(source.values) for source in sources])
    own, *others = np.split(np.arange(ends[-1]), ends[:-1])
    parts = dict(zip(given, others, strict=True))
    method, notes = f"your own {' and '.join(given)} rows", []

    # The user's held-out rows stay whole; it is their twins in the input that give way.
    identity = distinct_rows(whole.values)
    twins = np.isin(identity[own], identity[ends[0] :])
    if twins.any():
        note = f"{twins.sum():,} of the input's {len(own):,} rows are also among {method}"
        if len(np.unique(identity[own[~twins]])) < FEWEST_ROWS:
            raise InputError(f"{note}, which leaves too few to train on. Hold out other rows.")
        notes.append(f"{note}, and were left out of training.")
        whole = replace(whole, dropped_rows=whole.dropped_rows + int(twins.sum()))
    own = own[~twins]
    _require_rows(len(own))

    if lacking := {"validation", "test"} - set(given):
        drawn = split(dataset.take(own), seed)
        (name,) = lacking
        parts[name] = own[getattr(drawn, name)]
        own = np.setdiff1d(own, parts[name])
        method = f"{drawn.method} and {method}"
        notes += drawn.warnings
    elif shared := np.isin(identity[parts["test"]], identity[parts["validation"]]).sum():
        notes.append(
            f"{shared:,} test rows are also validation rows. Models are chosen on those, so the "
            "reported errors may be too low."
        )
    if test is None:
        units, kind = drawn.test_units, drawn.unit
    else:
        within = units_within(test)
        units, kind = within.of_row, within.kind
    return whole, Split(own, parts["validation"], parts["test"], units, kind, method, tuple(notes))


def can_hold_out(dataset: Dataset) -> bool:
    """Whether there are enough distinct rows to split."""
    return int(distinct_rows(dataset.values).max()) + 1 >= FEWEST_ROWS


def _require_rows(distinct: int) -> None:
    if distinct < FEWEST_ROWS:
        raise InputError(
            f"The data have {distinct} distinct complete row(s), too few to hold any out. "
            f"Give at least {FEWEST_ROWS}, one sample to a row."
        )


def _joined(factors: list[FloatArray | None], sources: list[Dataset]) -> FloatArray | None:
    if all(factor is None for factor in factors):
        return None
    pairs = zip(factors, sources, strict=True)
    return np.concatenate([np.ones(len(each.values)) if f is None else f for f, each in pairs])


def _deal(units: Units, target: float, seed: int) -> tuple[IntArray, IntArray, IntArray]:
    """Shuffle whole units, fill training to `target` rows, and halve the other units."""
    sizes = np.bincount(units.of_row)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled = int(np.searchsorted(np.cumsum(sizes[order]), target)) + 1
    train_end = min(filled, len(sizes) - 2)
    validation_end = (train_end + len(sizes)) // 2
    place = np.argsort(order)[units.of_row]
    return (
        np.flatnonzero(place < train_end),
        np.flatnonzero((place >= train_end) & (place < validation_end)),
        np.flatnonzero(place >= validation_end),
    )
