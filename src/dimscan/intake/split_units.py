"""The sets of rows that resemble one another too much to lie on two sides of a split."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from dimscan.errors import InputError
from dimscan.intake.dataset import Dataset
from dimscan.numerics.arrays import FloatArray, IntArray

_BLOCK_SIDE = 500.0  # the paper's, in km
_LEAST_SIDE = 1e-6
_ENOUGH_UNITS = 40  # units: about six each for validation and test
FEWEST_UNITS = 10  # leaves one or two each


@dataclass(frozen=True)
class Units:
    """Each row's unit, numbered from 0 with no gap."""

    of_row: IntArray
    kind: str  # what they are called
    method: str
    warnings: tuple[str, ...] = ()

    @property
    def count(self) -> int:
        return int(self.of_row.max()) + 1

    def with_warning(self, warning: str) -> "Units":
        return replace(self, warnings=(*self.warnings, warning))


def units_of(dataset: Dataset, identity: IntArray) -> Units:
    """Groups, blocks of space or time, or else rows. `identity` is from `sets_of_copies`."""
    repeats = len(identity) - int(identity.max()) - 1
    repeat = "repeat" if dataset.copies is None else "nearly repeat"
    if (related := _related(dataset)) is None:
        units = _independent(identity)
        if dataset.copies is not None:
            units = Units(identity, "sets of near copies", "whole sets of near copies")
        rows = f"{repeats:,} rows {repeat}" if repeats > 1 else f"1 row {repeat}s"
        note = f"{rows} another; each stays on its twin's side of the split."
        return units.with_warning(note) if repeats else units
    units, kind = related
    if units.count < 3:
        raise InputError(
            f"The rows have {units.count} distinct {kind}(s), and training, validation and test "
            "need one each. Give at least 3, or split in another way."
        )
    if dataset.areas is None:  # a grid's cells are each other ground, even where they are alike
        units = _joined_by_duplicates(units, identity, repeat) if repeats else units
    elif kind == "place" and 2 * units.count > len(identity) > 4 * _ENOUGH_UNITS:
        units = units.with_warning(
            "Most blocks hold one cell, so neighbours lie on both sides of the split and may "
            "flatter the result. Give --block-km several times the side of a cell."
        )
    if units.count < FEWEST_UNITS:
        return units.with_warning(f"The split has only {units.count} units, so errors are rough.")
    return units


def units_within(dataset: Dataset) -> Units:
    """Of rows that are all held out, so that however few units they have is no error."""
    related = _related(dataset)
    return related[0] if related else _independent(dataset.distinct_rows())


def _independent(identity: IntArray) -> Units:
    kind = "rows" if identity.max() + 1 == len(identity) else "distinct rows"
    return Units(identity, kind, "random rows")


def _related(dataset: Dataset) -> tuple[Units, str] | None:
    """The units, and what tells them apart, unless the rows are independent."""
    if dataset.groups is not None:
        return Units(pd.factorize(dataset.groups)[0], "groups", "whole groups"), "group"
    if dataset.positions is not None:
        return _in_space(dataset.positions, dataset), "place"
    if dataset.times is not None:
        return in_time(np.unique(dataset.times, return_inverse=True)[1]), "time"
    return None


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
    joined = replace(units, of_row=linked(units.of_row, units.of_row, duplicates))
    largest = np.bincount(joined.of_row).max()
    repeat = f"{straddling:,} rows {repeat} one in another group or block"
    if joined.count < 3 or largest > max(
        0.3 * len(duplicates), 2 * np.bincount(units.of_row).max()
    ):
        return units.with_warning(
            f"{repeat}, too widely to keep on one side of the split. If they are copies and not "
            "a value that recurs, remove them, or the held-out error will be too low."
        )
    return joined.with_warning(f"{repeat}; such units stay on one side of the split.")
