"""Training, validation and test rows that do not leak into one another."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset, distinct_rows
from dimscan.intake.split_units import Units, units_of, units_within
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed

_PARTS = 3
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
    validation_units: IntArray  # each row's unit
    test_units: IntArray
    unit: str  # what those are called
    method: str
    warnings: tuple[str, ...] = ()
    train_units: IntArray | None = None  # None if each row is its own


def split(dataset: Dataset, seed: int) -> Split:
    """Deal whole units to the three parts."""
    identity = dataset.sets_of_copies()
    require_rows(int(identity.max()) + 1)
    units = units_of(dataset, identity)
    rows = len(dataset.values)
    target = _TRAIN_SHARE * rows
    if dataset.positions is not None:
        target = float(np.clip(_TRAIN_CELLS, _LEAST_TRAIN_SHARE * rows, target))
    part = np.zeros(rows, np.int8)
    strata = _strata(dataset, units)[units.of_row]
    for stratum in range(strata.max() + 1):
        (own,) = np.nonzero(strata == stratum)
        distinct, numbered = np.unique(units.of_row[own], return_inverse=True)
        if len(distinct) >= _PARTS:  # fewer all train; their class is in other strata too
            part[own] = _assign_parts(numbered, target * (len(own) / rows), int(seed) + stratum)
    return replace(_split(part, units), warnings=units.warnings)


def folded(dataset: Dataset, seed: int, folds: int) -> list[Split]:
    """Splits whose test parts hold each unit once. The other units train and validate as usual."""
    units = units_of(dataset, dataset.sets_of_copies())
    if units.count < folds or units.count - math.ceil(units.count / folds) < 2:
        raise InputError(
            f"The data have {units.count:,} {units.kind}, and each fold needs one to test, one to "
            f"validate and one to train on. Give --folds {min(units.count, 5)}."
        )
    order = np.random.default_rng(seed).permutation(units.count)
    # Each stratum is spread evenly along the order, so that every fold has its share.
    strata = pd.Series(_strata(dataset, units)[order])
    along = (strata.groupby(strata).cumcount() + 0.5) / strata.map(strata.value_counts())
    order = order[np.argsort(along.to_numpy(), kind="stable")]
    splits = []
    for tested in np.array_split(np.arange(units.count), folds):
        turned = np.roll(order, -tested[0])  # so that each fold validates on other units too
        checked = max(1, round(_VALIDATION_SHARE * (units.count - len(tested))))
        place = np.argsort(turned)[units.of_row]
        part = np.searchsorted([len(tested), len(tested) + checked], place, side="right")
        splits.append(_split(2 - part, units))
    return splits


def trained_on(drawn: Split, marked: BoolArray) -> Split | None:
    """Each test unit that has a marked row trades places with a training unit that has none."""
    assert drawn.train_units is not None
    rows = np.concatenate([drawn.train, drawn.test])
    units = np.concatenate([drawn.train_units, drawn.test_units])[np.argsort(rows)]
    rows, tested = np.sort(rows), np.unique(drawn.test_units)
    leaving = np.intersect1d(tested, units[marked[rows]])
    free = np.setdiff1d(drawn.train_units, units[marked[rows]])
    if len(free) < 2 * len(leaving):
        return None
    coming = np.random.default_rng(leaving).choice(free, len(leaving), replace=False)
    test = np.isin(units, np.union1d(np.setdiff1d(tested, leaving), coming))
    drawn = replace(drawn, train=rows[~test], train_units=units[~test])
    return replace(drawn, test=rows[test], test_units=units[test])


def can_hold_out(dataset: Dataset) -> bool:
    """Whether there are enough distinct rows to split."""
    return int(dataset.distinct_rows().max()) + 1 >= FEWEST_ROWS


def require_rows(distinct: int) -> None:
    if distinct < FEWEST_ROWS:
        raise InputError(
            f"The data have {distinct} distinct usable row(s), too few to hold any out. "
            f"Give at least {FEWEST_ROWS}, one sample to a row."
        )


def _split(part: IntArray, units: Units) -> Split:
    """From each row's part: 0 trains, 1 validates and 2 tests."""
    train, validation, test = (np.flatnonzero(part == each) for each in range(_PARTS))
    of_rows = units.of_row[validation], units.of_row[test]
    return Split(
        train, validation, test, *of_rows, units.kind, units.method, (), units.of_row[train]
    )


def _strata(dataset: Dataset, units: Units) -> IntArray:
    """For each unit, its rarest class by order of rarity. Without classes, all are 0."""
    if dataset.task is None or (numbers := dataset.class_numbers()) is None:
        return np.zeros(units.count, np.intp)
    classes = dataset.task.classes
    holders, held = np.divmod(np.unique(units.of_row * len(classes) + numbers), len(classes))
    counts = np.bincount(held, minlength=len(classes))
    if rare := [f'"{classes[each]}" ({counts[each]})' for each in np.flatnonzero(counts < _PARTS)]:
        raise InputError(
            f'"{dataset.task.names[0]}" has a class too rare to split: {listed(rare, 5)}. A class '
            f"must be in {_PARTS} {units.kind}, one each to train, validate and test. Merge it "
            "with another class, or blank its labels so that its rows are left out."
        )
    strata = np.full(units.count, len(classes))
    np.minimum.at(strata, holders, np.argsort(np.argsort(counts, kind="stable"))[held])
    return strata


def _assign_parts(units: IntArray, target: float, seed: int) -> IntArray:
    """Shuffle whole units, fill training to `target` rows, and halve the other units."""
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled = int(np.searchsorted(np.cumsum(sizes[order]), target)) + 1
    train_end = min(filled, len(sizes) - 2)
    validation_end = (train_end + len(sizes)) // 2
    return np.searchsorted([train_end, validation_end], np.argsort(order)[units], side="right")


def split_with(
    dataset: Dataset, seed: int, validation: Dataset | None, test: Dataset | None
) -> tuple[Dataset, Split]:
    """All the rows as one dataset, and its split. A part that is not given is drawn as usual."""
    given = {name: rows for name, rows in (("validation", validation), ("test", test)) if rows}
    if not given:
        return dataset, split(dataset, seed)
    sources = [dataset, *given.values()]
    values = np.vstack([source.values for source in sources])
    identity = distinct_rows(values)
    whole = replace(
        dataset,
        values=values,
        targets=dataset.task and np.vstack([np.asarray(source.targets) for source in sources]),
        weights=_joined([source.weights for source in sources], sources),
        areas=_joined([source.areas for source in sources], sources),
        index=np.concatenate([source.places() for source in sources]),
        inputs=np.repeat(np.arange(len(sources), dtype=np.int8), [len(s.values) for s in sources]),
        groups=None,
        positions=None,
        times=None,
        labels={},
        named_by=(),
        points=None,
        distinct=identity,
        copies=None,
        extreme=None,
        outlier_rows=tuple(row for source in sources for row in source.outlier_rows),
        caveats=tuple(dict.fromkeys(each for source in sources for each in source.caveats)),
        stops=tuple(each for source in sources for each in source.stops),
        unsampled_rows=sum(source.unsampled_rows for source in sources),
        dropped_rows=sum(source.dropped_rows for source in sources),
        untargeted_rows=sum(source.untargeted_rows for source in sources),
        warnings=tuple(warning for source in sources for warning in source.warnings),
    )
    ends = np.cumsum([len(source.values) for source in sources])
    own, *others = np.split(np.arange(ends[-1]), ends[:-1])
    parts = dict(zip(given, others, strict=True))
    method, notes = f"your own {' and '.join(given)} rows", []

    # The user's held-out rows stay whole; their duplicates in the input are left out.
    duplicates = np.isin(identity[own], identity[ends[0] :])
    if duplicates.any():
        note = f"{duplicates.sum():,} of the input's {len(own):,} rows are also among {method}"
        if len(np.unique(identity[own[~duplicates]])) < FEWEST_ROWS:
            raise InputError(f"{note}, which leaves too few to train on. Hold out other rows.")
        notes.append(f"{note}, and were left out of training.")
        whole = replace(whole, dropped_rows=whole.dropped_rows + int(duplicates.sum()))
    own = own[~duplicates]
    require_rows(len(own))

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
    checked = drawn.validation_units if validation is None else units_within(validation).of_row
    held_out = parts["validation"], parts["test"], checked, units
    trained = units_within(dataset).of_row[own]
    return whole, Split(own, *held_out, kind, method, tuple(notes), trained)


def _joined(factors: list[FloatArray | None], sources: list[Dataset]) -> FloatArray | None:
    if all(factor is None for factor in factors):
        return None
    pairs = zip(factors, sources, strict=True)
    return np.concatenate([np.ones(len(each.values)) if f is None else f for f, each in pairs])
