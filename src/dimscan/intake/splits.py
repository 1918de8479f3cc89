"""Training, validation and test rows that do not leak into one another.

Rows that resemble one another too much to lie on two sides make a unit, and units are dealt whole.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset
from dimscan.messages import Message
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray
from dimscan.read_options import FEWEST_ROWS
from dimscan.wording import listed

_BLOCK_SIDE = 500.0  # the paper's, in km
_LEAST_SIDE = 1e-6
_ENOUGH_UNITS = 40  # units: about six each for validation and test
FEWEST_UNITS = 10  # leaves one or two each

_PARTS = 3
_FEW_ROWS, _FEW_VALUES = 2000, 1 << 24
_TRAIN_SHARE = 0.7
_VALIDATION_SHARE = 0.15 / 0.85  # of what a fold does not test on
_TRAIN_CELLS = 500_000  # the paper's target, which is 62% of WorldClim's land
_LEAST_TRAIN_SHARE = 0.6  # a finer grid of the same land trains on as much of it


class Units(NamedTuple):
    """Each row's unit, numbered from 0 with no gap."""

    of_row: IntArray
    kind: str  # what they are called
    method: str
    warnings: tuple[str, ...] = ()

    @property
    def total(self) -> int:
        return int(self.of_row.max()) + 1

    def with_warning(self, warning: str) -> "Units":
        return self._replace(warnings=(*self.warnings, warning))


def _units_of(dataset: Dataset, identity: IntArray) -> Units:
    """Enough to split, with no copies on two sides. `identity` is from `sets_of_copies`."""
    units = _drawn_together(dataset, identity)
    repeats = len(identity) - int(identity.max()) - 1
    repeat = "repeat" if dataset.copies is None else "nearly repeat"
    if not dataset.is_related:
        if dataset.copies is not None:
            units = Units(identity, "sets of near copies", "whole sets of near copies")
        rows = f"{repeats:,} rows {repeat}" if repeats > 1 else f"1 row {repeat}s"
        note = f"{rows} another; each stays on its twin's side of the split."
        return units.with_warning(note) if repeats else units
    if units.total < _PARTS:
        kind = {"groups": "group", "spatial blocks": "place", "blocks of time": "time"}[units.kind]
        raise InputError(
            f"The rows have {units.total} distinct {kind}(s), and training, validation and test "
            "need one each. Give at least 3, or split in another way."
        )
    if dataset.areas is None:  # a grid's cells are each other ground, even where they are alike
        units = _joined_by_duplicates(units, identity, repeat) if repeats else units
    elif units.kind == "spatial blocks" and 2 * units.total > len(identity) > 4 * _ENOUGH_UNITS:
        units = units.with_warning(
            "Most blocks hold one cell, so neighbours lie on both sides of the split and may "
            + Message("flatter the result. Give {--block-km} several times the side of a cell.")
        )
    if units.total < FEWEST_UNITS:
        return units.with_warning(f"The split has only {units.total} units, so errors are rough.")
    return units


def _drawn_together(dataset: Dataset, identity: IntArray) -> Units:
    """Groups, blocks of space or time, or else the rows that share an `identity`."""
    if dataset.groups is not None:
        return Units(pd.factorize(dataset.groups)[0], "groups", "whole groups")
    if dataset.positions is not None:
        return _in_space(dataset.positions, dataset)
    if dataset.times is not None:
        return in_time(np.unique(dataset.times, return_inverse=True)[1])
    kind = "rows" if identity.max() + 1 == len(identity) else "distinct rows"
    return Units(identity, kind, "random rows")


def _in_space(positions: FloatArray, dataset: Dataset) -> Units:
    """Squares of the side asked for, halved for as long as that leaves too few."""
    side = asked = dataset.block_side or _BLOCK_SIDE
    blocks = _squares(positions, side)
    enough = FEWEST_UNITS if dataset.block_side else _ENOUGH_UNITS
    if blocks.max() + 1 < enough:
        enough = min(enough, _squares(positions, _LEAST_SIDE).max() + 1)
    while blocks.max() + 1 < enough and side > _LEAST_SIDE:
        finer = _squares(positions, side / 2)
        # Where halving adds few blocks, they hold clusters of sites, which should stay whole.
        if blocks.max() + 1 >= FEWEST_UNITS and finer.max() < 1.5 * blocks.max():
            break
        side, blocks = side / 2, finer
    method = f"spatial blocks of {float(f'{side:.3g}'):g} {dataset.position_unit}"
    note = f"The region is small, so the split uses {method}, not {asked:g}."
    is_expected = dataset.position_unit == "cells" and not dataset.block_side  # as of any image
    notes = (note,) if side < asked and not is_expected else ()
    return Units(blocks, "spatial blocks", method, notes)


def _squares(positions: FloatArray, side: float) -> IntArray:
    east, north = (pd.factorize(axis, sort=True)[0] for axis in np.floor(positions / side).T)
    return np.asarray(pd.factorize(east * (north.max() + 1) + north, sort=True)[0])


def time_blocks(times: int) -> int:
    """√n blocks of n times, within limits: both their number and their length grow with n."""
    return min(times, max(FEWEST_UNITS, min(_ENOUGH_UNITS, math.isqrt(times))))


def in_time(steps: IntArray) -> Units:
    count = time_blocks(times := int(steps.max()) + 1)
    return Units(steps * count // times, "blocks of time", f"{count} contiguous blocks of time")


def linked(sets: IntArray, first: IntArray, second: IntArray) -> IntArray:
    """Each row's set, once each set in `first` has been joined to its partner in `second`."""
    from scipy.sparse import coo_array, csgraph

    links = coo_array((np.ones(len(first), bool), (first, second)), (int(sets.max()) + 1,) * 2)
    return np.asarray(csgraph.connected_components(links, directed=False)[1][sets])


def _joined_by_duplicates(units: Units, identity: IntArray, repeat: str) -> Units:
    """Join the units that share a row, unless a common value would chain most of them together."""
    duplicates = units.of_row[np.unique(identity, return_index=True)[1][identity]]
    if not (straddling := int((duplicates != units.of_row).sum())):
        return units
    joined = units._replace(of_row=linked(units.of_row, units.of_row, duplicates))
    repeat = f"{straddling:,} rows {repeat} one in another group or block"
    most = max(0.3 * len(duplicates), 2 * np.bincount(units.of_row).max())
    if joined.total < _PARTS or np.bincount(joined.of_row).max() > most:
        return units.with_warning(
            f"{repeat}, too widely to keep on one side of the split. If they are copies and not "
            "a value that recurs, remove them, or the held-out error will be too low."
        )
    return joined.with_warning(f"{repeat}; such units stay on one side of the split.")


@dataclass(frozen=True)
class Split:
    """Row numbers of the three parts, and how they were drawn."""

    train: IntArray
    validation: IntArray
    test: IntArray
    units: IntArray  # of all the rows. Those of different inputs may share a number.
    unit: str  # what they are called
    method: str
    warnings: tuple[str, ...] = ()

    @property
    def parts(self) -> tuple[IntArray, IntArray, IntArray]:
        return self.train, self.validation, self.test

    def among(self, rows: IntArray) -> "Split":
        """Of a larger dataset, in which its own rows have these numbers."""
        units = np.zeros(rows.max() + 1, np.intp)
        units[rows] = self.units
        train, validation, test = (rows[each] for each in self.parts)
        return Split(train, validation, test, units, self.unit, self.method)


def split(dataset: Dataset, seed: int) -> Split:
    """Deal whole units to the three parts."""
    identity = dataset.sets_of_copies()
    require_rows(int(identity.max()) + 1)
    units = _units_of(dataset, identity)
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
    return _split(part, units)


def has_few_rows(rows: int, features: int) -> bool:
    """Whether a fit cross-validates them unasked. All of its folds are then in memory at once."""
    return rows <= _FEW_ROWS and rows * features <= _FEW_VALUES


def folded(dataset: Dataset, seed: int, folds: int, or_fewer: bool = False) -> list[Split]:
    """Splits whose test parts hold each unit once. The other units train and validate as usual."""
    units = _units_of(dataset, dataset.sets_of_copies())
    folds = min(folds, units.total) if or_fewer else folds
    if units.total < folds or units.total - math.ceil(units.total / folds) < 2:
        raise InputError(
            f"The data have {units.total:,} {units.kind}, and each fold needs one to test, one to ",
            Message("validate and one to train on. Give {--folds}.", folds=min(units.total, 5)),
        )
    order = np.random.default_rng(seed).permutation(units.total)
    # Each stratum is spread evenly along the order, so that every fold has its share.
    strata = pd.Series(_strata(dataset, units)[order])
    along = (strata.groupby(strata).cumcount() + 0.5) / strata.map(strata.value_counts())
    order = order[np.argsort(along.to_numpy(), kind="stable")]
    splits = []
    for tested in np.array_split(np.arange(units.total), folds):
        turned = np.roll(order, -tested[0])  # so that each fold validates on other units too
        checked = max(1, round(_VALIDATION_SHARE * (units.total - len(tested))))
        place = np.argsort(turned)[units.of_row]
        part = np.searchsorted([len(tested), len(tested) + checked], place, side="right")
        splits.append(_split(2 - part, units._replace(warnings=())))
    return splits


def trained_on(drawn: Split, marked: BoolArray) -> Split | None:
    """Each test unit that has a marked row trades places with a training unit that has none."""
    units, tested = drawn.units, drawn.units[drawn.test]
    leaving = np.intersect1d(tested, units[marked])
    free = np.setdiff1d(units[drawn.train], units[marked])
    if len(free) < 2 * len(leaving):
        return None
    coming = np.random.default_rng(leaving).choice(free, len(leaving), replace=False)
    rows = np.union1d(drawn.train, drawn.test)
    test = np.isin(units[rows], np.union1d(np.setdiff1d(tested, leaving), coming))
    return replace(drawn, train=rows[~test], test=rows[test])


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
    return Split(train, validation, test, *units)


def _strata(dataset: Dataset, units: Units) -> IntArray:
    """For each unit, its rarest class by order of rarity. Without classes, all are 0."""
    if dataset.task is None or (numbers := dataset.class_numbers()) is None:
        return np.zeros(units.total, np.intp)
    classes = dataset.task.classes
    holders, held = np.divmod(np.unique(units.of_row * len(classes) + numbers), len(classes))
    counts = np.bincount(held, minlength=len(classes))
    if rare := [f'"{classes[each]}" ({counts[each]})' for each in np.flatnonzero(counts < _PARTS)]:
        raise InputError(
            f'"{dataset.task.names[0]}" has a class too rare to split: {listed(rare, 5)}. A class '
            f"must be in {_PARTS} {units.kind}, one each to train, validate and test. Merge it "
            "with another class, or blank its labels so that its rows are left out."
        )
    strata = np.full(units.total, len(classes))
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
    whole = dataset.followed_by(*given.values())
    identity = whole.distinct_rows()
    own, *others = (np.flatnonzero(whole.inputs == each) for each in range(1 + len(given)))
    parts = dict(zip(given, others, strict=True))
    method, notes = f"your own {' and '.join(given)} rows", []

    # The user's held-out rows stay whole; their duplicates in the input are left out.
    duplicates = np.isin(identity[own], identity[len(own) :])
    if duplicates.any():
        note = f"{duplicates.sum():,} of the input's {len(own):,} rows are also among {method}"
        if len(np.unique(identity[own[~duplicates]])) < FEWEST_ROWS:
            raise InputError(f"{note}, which leaves too few to train on. Hold out other rows.")
        notes.append(f"{note}, and were left out of training.")
        whole = replace(whole, dropped_rows=whole.dropped_rows + int(duplicates.sum()))
    own = own[~duplicates]
    require_rows(len(own))

    # However few units the held-out rows have is no error.
    within = [_drawn_together(each, each.distinct_rows()) for each in (dataset, *given.values())]
    units, kind = np.concatenate([each.of_row for each in within]), within[-1].kind
    if lacking := {"validation", "test"} - set(given):
        drawn = split(dataset.take(own), seed)
        (name,) = lacking
        parts[name] = own[getattr(drawn, name)]
        units[parts[name]] = drawn.units[getattr(drawn, name)]
        own, kind = np.setdiff1d(own, parts[name]), kind if test else drawn.unit
        method = f"{drawn.method} and {method}"
        notes += drawn.warnings
    elif shared := np.isin(identity[parts["test"]], identity[parts["validation"]]).sum():
        notes.append(
            f"{shared:,} test rows are also validation rows. Models are chosen on those, so the "
            "reported errors may be too low."
        )
    return whole, Split(own, parts["validation"], parts["test"], units, kind, method, tuple(notes))
