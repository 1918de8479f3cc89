"""Centring and scaling, learnt from the training rows alone."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from dimscan.columns.transforms import Category, Transforms
from dimscan.errors import InputError
from dimscan.io.source import Block
from dimscan.numerics.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    block_rows,
    row_slices,
    shares_of,
)
from dimscan.numerics.holes import zeroed
from dimscan.numerics.rows import Rows
from dimscan.wording import listed

# A column whose whole range is within this many roundings of its size is constant.
_ROUNDINGS = 16
_FEWEST_VALUES = 5  # give a column a spread to be divided by
_LEAST_OF_SHARES = 1e-20  # a smaller variance of log-normalised counts is rounding
_SCALE_OF_TOTAL = 10.0  # the loss reads its logarithm, which must sway no model
FLOAT32_SAFE = 1e12  # scaled values whose squares still sum without overflow
_FLOAT32_ENOUGH = 1e3  # a feature's size over its range, up to which float32 keeps four digits


@dataclass(frozen=True)
class Scaler:
    """scaled = (transformed - mean) / scale, for the columns that vary."""

    mean: FloatArray  # (transformed columns,), like `scale` and `varying`
    scale: FloatArray
    varying: BoolArray
    low: FloatArray  # (features,): the range that the run has seen, in the input's units
    high: FloatArray
    transforms: Transforms = field(default_factory=Transforms)

    @property
    def modelled(self) -> BoolArray:
        """(features,): those that are not constant."""
        return self.varying[: len(self.low)]

    @property
    def ends(self) -> FloatArray:
        """(2, features): `low` and `high`."""
        return np.stack([self.low, self.high])

    @property
    def is_category(self) -> BoolArray:
        """(features,)"""
        return np.isin(np.arange(len(self.low)), self.transforms.category_columns)

    @property
    def owners(self) -> IntArray:
        """(varying columns,): the feature that each comes from. A total goes with the last."""
        total = np.flatnonzero(self.modelled)[-1:] if self.transforms.reads_counts else ()
        return np.array([*range(len(self.low)), *self.transforms.added, *total], np.intp)[
            self.varying
        ]

    def level_columns(self) -> Iterator[tuple[Category, IntArray]]:
        """Each category that varies, with the places of its columns among those that do."""
        places = np.cumsum(self.varying) - 1
        for category, columns in self.transforms.level_columns(len(self.low)):
            if self.modelled[category.column]:
                yield category, places[columns]

    @property
    def beyond_float32(self) -> BoolArray:
        """(features,): those that vary so little for their size that float32 would blur them."""
        spans = self.high - self.low
        return np.asarray((np.abs(self.low) > _FLOAT32_ENOUGH * spans) & (spans > 0))

    def with_range_of(self, values: FloatArray, names: Sequence[str]) -> "Scaler":
        """Errors are measured on held-out rows too, so theirs are no values to warn of later."""
        self.check(ends := shareable_range(values), names)
        low, high = np.where(self.modelled, ends, self.ends)
        sparse = ~self.modelled & (ends[0] != ends[1])
        sparse[sparse.copy()] = np.isnan(values[:, sparse]).any(axis=0)
        low[sparse] = high[sparse] = np.nan  # they have no one value to be restored to
        return replace(self, low=low, high=high)

    def distortion(self, train: Rows) -> Any:
        from dimscan.columns.scaled_columns import distortion_for

        return distortion_for([""] * train.values.shape[1], train, self)

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, varying columns), in float64, so that a large offset costs no precision."""
        keep = self.varying
        return (self.transforms.apply(values)[:, keep] - self.mean[keep]) / self.scale[keep]

    def undo(self, scaled: FloatArray) -> FloatArray:
        """(rows, features) in the input's units, with the constant features put back."""
        transformed = np.tile(self.mean, (len(scaled), 1))
        transformed[:, self.varying] += scaled * self.scale[self.varying]
        values = self.transforms.undo(transformed)
        values[:, ~self.modelled] = self.constants[~self.modelled]
        return values

    @property
    def constants(self) -> FloatArray:
        """(features,): what each is restored to if it is not modelled."""
        if self.transforms.depth:
            return np.asarray(self.transforms.undo(self.mean[None])[0])
        return np.where(self.is_category, self.low, (self.low + self.high) / 2)

    def probabilities(self, scaled: FloatArray) -> FloatArray:
        """(rows, categories): that of the level which `undo` gives for these expected values."""
        mean, scale = self.mean[self.varying], self.scale[self.varying]
        found = {
            each.column: ((scaled[:, at] * scale[at] + mean[at]) * each.shares()).max(axis=1)
            for each, at in self.level_columns()
        }
        sure = np.where(np.isnan(scaled[:, 0]), np.nan, 1)
        return np.column_stack(
            [found.get(each.column, sure) for each in self.transforms.categories]
        ).clip(0, 1)

    def of_features(self, features: Sequence[int] | IntArray) -> "Scaler":
        """For these features alone, in this order."""
        own, columns = np.asarray(features, np.intp), self._transformed(features)
        transforms, varying = self.transforms.of(own.tolist()), self.varying[columns]
        if transforms.reads_counts:  # the total is no feature's
            columns, varying = np.append(columns, -1), np.append(varying, False)
        arrays = self.mean[columns], self.scale[columns], varying, self.low[own], self.high[own]
        return Scaler(*arrays, transforms)

    def columns_of(self, features: Sequence[int] | IntArray) -> IntArray:
        """Where `apply` puts those of these features that vary; and then their added columns."""
        columns = self._transformed(features)
        return np.asarray(np.cumsum(self.varying)[columns[self.varying[columns]]] - 1)

    def _transformed(self, features: Sequence[int] | IntArray) -> IntArray:
        sines = {a.column: [at] for at, a in enumerate(self.transforms.angles, len(self.low))}
        levels = {c.column: at[1:] for c, at in self.transforms.level_columns(len(self.low))}
        own = np.asarray(features, np.intp).tolist()
        added = (at for kind in (sines, levels) if kind for f in own for at in kind.get(f, ()))
        return np.array([*own, *added], np.intp)

    def by_feature(self, amounts: FloatArray) -> FloatArray:
        """(…, varying columns) to (…, modelled features): each feature's columns add up."""
        totals, added = np.split(amounts.copy(), [self.modelled.sum()], axis=-1)
        owners = (np.cumsum(self.modelled) - 1)[self.owners[totals.shape[-1] :]]
        if owners.size and not self.transforms.depth:
            (starts,) = np.nonzero(np.diff(owners, prepend=-1))
            totals[..., owners[starts]] += np.add.reduceat(added, starts, axis=-1)
        return totals

    def screened(
        self, blocks: Iterable[Block], names: Sequence[str], warn: Callable[[str], None]
    ) -> Iterator[Block]:
        """New rows, each block after its `check`, and the `doubts` once all have passed."""
        ends = np.full((2, len(names)), np.nan)
        for block in blocks:
            ends = extremes(np.vstack([ends, block.values]))
            self.check(ends, names)
            yield block
        for warning in self.doubts(ends, names):
            warn(warning)

    def check(self, ends: FloatArray, names: Sequence[str]) -> None:
        """Refuse rows with these `extremes` if no model could compute with them."""
        low, high = ends
        self.transforms.check(low, names)
        absurd = np.isinf(low) | np.isinf(high)
        if not (absurd.any() or self.transforms.depth):
            features = len(low)
            offsets = np.abs(self.transforms.apply(ends) - self.mean) / self.scale
            absurd = (offsets[:, :features] > FLOAT32_SAFE).any(axis=0) & self.modelled
        if absurd.any():
            column = int(absurd.argmax())
            value = max(low[column], high[column], key=abs)
            raise InputError(
                f'"{names[column]}" has a value that is infinite, or vastly outside its training '
                f"range. Correct it, or pass --nodata {value:.9g} if it means missing."
            )

    def doubts(self, ends: FloatArray, names: Sequence[str]) -> list[str]:
        """Warn of features that leave their training range by more than half its width."""
        if self.transforms.depth:  # a count's size says as much about its row's depth
            return []
        low, high = ends
        transformed = self.transforms.apply(np.stack([low, high, self.low, self.high]))
        least, most, floor, ceiling = transformed[:, : len(low)]
        margin = np.where(self.modelled, (ceiling - floor) / 2, 1e-6 * np.abs(floor))
        stray = (least < floor - margin) | (most > ceiling + margin)
        # A code for missing is most often a negative whole number, far out or among amounts.
        coded = (low <= -9) & (low % 1 == 0) & (low < self.low)
        fills = (
            coded & ((self.low >= 0) | (least < floor - 4 * margin)) & (most <= ceiling + margin)
        )
        unranged = self.is_category
        unranged[[angle.column for angle in self.transforms.angles]] = True
        stray[unranged] = fills[unranged] = False
        ranges = [
            f'"{names[i]}" ({low[i]:.4g} to {high[i]:.4g}, against {self.low[i]:.4g} to '
            f"{self.high[i]:.4g})"
            for i in np.flatnonzero(stray | fills).tolist()
        ]
        advice = "Check the units: the model has not seen such values."
        if fills.any():
            advice = f"If {low[fills][0]:g} means missing, pass --nodata {low[fills][0]:g}."
        return [f"Far outside the training range: {listed(ranges)}. {advice}"] if ranges else []


def extremes(values: FloatArray) -> FloatArray:
    """(2, features): the least and greatest values that are not missing, or NaN if none is."""
    return np.stack([f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)])


def shareable_range(values: FloatArray) -> FloatArray:
    """Their `extremes`. An end that is mostly one row's is rounded outwards, to hide that row."""
    ends = extremes(values)
    width, varying = ends[1] - ends[0], ends[1] > ends[0]
    for end, outwards in zip(ends, (np.floor, np.ceil), strict=True):
        held = max(((values[at] == end) & varying).sum(1).max() for at in row_slices(values))
        if 2 * held > varying.sum():
            own = varying & (end != 0)  # and no other value is rounded to 0, or past it
            step = 10 ** np.floor(np.log10(np.minimum(width / 10, np.abs(end))[own]))
            end[own] = outwards(np.round(end[own] / step, 9)) * step
    return ends


def varies(low: FloatArray, high: FloatArray) -> BoolArray:
    """Whether columns of these ranges hold more than rounding."""
    return high - low > _ROUNDINGS * np.finfo(np.float64).eps * np.abs(low + high) / 2


def fit_scaler(
    values: FloatArray,
    weights: FloatArray,
    rows: IntArray,
    transforms: Transforms,
    standardise: bool,
) -> Scaler:
    """Give each feature unit variance, or else keep their proportions with a mean variance of 1.

    One common factor changes no normalised result, and lets the same initialisation and learning
    rate serve data in any units. Counts always get that one. A level is divided by the root of its
    share, as in the factor analysis of mixed data (Pagès 2004).
    """
    features, shares = values.shape[1], weights / weights[rows].sum()
    step = block_rows(features)
    pieces = np.split(rows, range(step, len(rows), step))

    def total(function: Callable[[FloatArray], Any]) -> FloatArray:
        """Weighted, over the cells that are there."""
        terms = (shares[at, None] * function(transforms.apply(values[at])) for at in pieces)
        return np.asarray(np.sum([zeroed(each).sum(axis=0) for each in terms], axis=0))

    present: FloatArray = np.ones(1)
    if has_holes := bool(np.isnan(values.min())):
        present = np.where(total(np.isnan) > 0, total(np.isfinite), 1)
    mean = shares_of(total(lambda block: block), present)
    variance = shares_of(total(lambda block: (block - mean) ** 2), present)
    low, high = extremes(np.vstack([extremes(values[at]) for at in pieces]))

    # An angle is one feature: its cosine and sine share a scale, which keeps the circle round.
    cosines = [angle.column for angle in transforms.angles]
    variance[cosines] += variance[features : features + len(cosines)]
    levels = [columns for _, columns in transforms.level_columns(features)]
    for columns in levels:
        variance[columns[0]] = variance[columns].sum() if np.count_nonzero(mean[columns]) > 1 else 0
    variance = variance[:features]
    varying = (
        variance > _LEAST_OF_SHARES if transforms.depth else varies(low, high) & (variance > 0)
    )
    if has_holes:
        counts = np.sum([np.isfinite(values[at]).sum(axis=0) for at in pieces], axis=0)
        varying &= counts >= min(_FEWEST_VALUES, len(rows) // 2)
    for angle in transforms.angles:  # 0 and 360 are far apart, and the same
        varying[angle.column] &= variance[angle.column] > (1e-12 * angle.period) ** 2
    if not varying.any():
        raise InputError(
            "Every column is constant in the training rows, so there is nothing to describe. "
            "Check that this is the right file and the right --columns."
        )
    numbers = varying & ~np.isin(np.arange(features), transforms.category_columns)
    if numbers.any() and (transforms.depth or not standardise):
        variance = np.full(features, variance[numbers].mean())
    owners = [*range(features), *transforms.added]
    scale, varying = np.where(varying, np.sqrt(variance), 1.0)[owners], varying[owners]
    for columns in levels:
        scale[columns] = np.sqrt(np.where(mean[columns] > 0, mean[columns], 1))
    if transforms.weights:
        scale /= np.sqrt(transforms.weights)[owners]
    if transforms.reads_counts:
        scale, varying = np.append(scale, _SCALE_OF_TOTAL), np.append(varying, True)
    return Scaler(mean, scale, varying, low, high, transforms)
