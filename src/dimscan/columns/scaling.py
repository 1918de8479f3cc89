"""Centring and scaling, learnt from the training rows alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import compress, count
from typing import Any, Protocol, TypeVar

import numpy as np

from dimscan.columns.categories import Categories, Category
from dimscan.columns.distortion import SQUARED_ERROR, Distortion, Group, Squared
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.messages import Message
from dimscan.numerics.arrays import (
    BoolArray,
    FloatArray,
    IntArray,
    cached_slices,
    shares_of,
)
from dimscan.numerics.rows import Rows, zeroed
from dimscan.wording import listed

# A column whose whole range is within this many roundings of its size is constant.
_ROUNDINGS = 16
_FEWEST_VALUES = 5  # give a column a spread to be divided by
_FOLD = 64  # rows
_ARRAYS = ("mean", "scale", "varying", "low", "high")
FLOAT32_SAFE = 1e12  # scaled values whose squares still sum without overflow
_FLOAT32_ENOUGH = 1e3  # a feature's size over its range, up to which float32 keeps four digits


class _HasValues(Protocol):
    @property
    def values(self) -> FloatArray: ...


_Block = TypeVar("_Block", bound=_HasValues)


@dataclass(frozen=True)
class Scaler:
    """scaled = (transformed - mean) / scale, for the columns that vary."""

    mean: FloatArray  # (transformed columns,), like `scale` and `varying`
    scale: FloatArray
    varying: BoolArray
    low: FloatArray  # (features,): the range that the run has seen, in the input's units
    high: FloatArray
    transforms: Transforms = field(default_factory=Transforms)

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Any], transforms: Transforms) -> "Scaler":
        return cls(**{name: arrays[name] for name in _ARRAYS}, transforms=transforms)

    def to_arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ARRAYS}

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
        return np.isin(np.arange(len(self.low)), self.transforms.columns_of(Categories))

    @property
    def owners(self) -> IntArray:
        """(varying columns,): the feature that each comes from. An offset goes with the last."""
        offsets = np.repeat(np.flatnonzero(self.modelled)[-1:], self.transforms.offsets)
        every = np.array([*range(len(self.low)), *self.transforms.added, *offsets], np.intp)
        return every[self.varying]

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
        return (np.abs(self.low) > _FLOAT32_ENOUGH * spans) & (spans > 0)

    def with_range_of(self, values: FloatArray, names: Sequence[str]) -> "Scaler":
        """Errors are measured on held-out rows too, so theirs are no values to warn of later."""
        self.check(ends := shareable_range(values), names)
        low, high = np.where(self.modelled, ends, self.ends)
        sparse = ~self.modelled & (ends[0] != ends[1])
        sparse[sparse.copy()] = np.isnan(values[:, sparse]).any(axis=0)
        low[sparse] = high[sparse] = np.nan  # they have no one value to be restored to
        return replace(self, low=low, high=high)

    def names(self, features: Sequence[str]) -> list[str]:
        """Of the varying columns."""
        return list(compress(self.transforms.names(features), self.varying))

    def distortion(self, train: Rows) -> Distortion:
        """Each kind's own loss, from these scaled rows, and squared error for the other columns."""
        (features,), groups = np.nonzero(self.modelled), []
        own, weights = self.transforms.of(features.tolist()), self.transforms.weights
        weighting = np.array(weights)[features] if weights else np.ones(len(features))
        mean, scale = self.mean[self.varying], self.scale[self.varying]
        if self.transforms.is_relative:
            own = self.transforms  # whose offsets stay, though some of its features are constant
        for kind, places in own.places(len(features)):
            values = train.values if len(places) == len(mean) else train.values[:, places]
            rows = Rows(values, train.weights)
            if loss := kind.loss(mean[places], scale[places], weighting[kind.columns], rows):
                if kind.is_relative:
                    return Distortion.of(loss)
                groups.append(Group(loss, tuple(places[kind.scored_order].tolist())))
        if not groups:
            return SQUARED_ERROR
        free = np.delete(np.arange(len(mean)), [at for _, places in groups for at in places or ()])
        return Distortion((*groups, *[Group(Squared(), tuple(free.tolist()))] * bool(free.size)))

    def apply(self, values: FloatArray) -> FloatArray:
        """(rows, varying columns), in float64, so that a large offset costs no precision."""
        is_long = isinstance(values, np.ndarray) and len(values) > next(cached_slices(values)).stop
        if is_long and self.transforms.kinds:  # which make several copies
            return np.vstack([self.apply(values[at]) for at in cached_slices(values)])
        keep, columns = self.varying, self.transforms.apply(values)
        return ((columns if keep.all() else columns[:, keep]) - self.mean[keep]) / self.scale[keep]

    def undo(self, scaled: FloatArray) -> FloatArray:
        """(rows, features) in the input's units, with the constant features put back."""
        transformed = np.tile(self.mean.astype(np.result_type(scaled, float)), (len(scaled), 1))
        transformed[:, self.varying] += scaled * self.scale[self.varying]
        values = self.transforms.undo(transformed)
        values[:, ~self.modelled] = self.constants[~self.modelled]
        return values

    @property
    def constants(self) -> FloatArray:
        """(features,): what each is restored to if it is not modelled."""
        found = (self.low + self.high) / 2
        for kind, places in self.transforms.places(len(found)):
            found[kind.columns] = kind.constants(self.ends[:, kind.columns], self.mean[places])
        return found

    @property
    def units(self) -> FloatArray:
        """(varying columns,): what each is divided by, to be the one that `names` speaks of."""
        found = np.ones(len(self.mean))
        for kind, places in self.transforms.places(len(self.low)):
            found[places] = kind.units()
        return found[self.varying]

    def probabilities(self, scaled: FloatArray) -> FloatArray:
        """(rows, categories): that of the level which `undo` gives for these expected values."""
        mean, scale = self.mean[self.varying], self.scale[self.varying]
        found = {
            each.column: ((scaled[:, at] * scale[at] + mean[at]) * each.shares()).max(axis=1)
            for each, at in self.level_columns()
        }
        sure = np.where(np.isnan(scaled[:, 0]), np.nan, 1)
        columns = [found.get(each.column, sure) for each in self.transforms.categories]
        return np.column_stack(columns).clip(0, 1)

    def of_features(self, features: Sequence[int] | IntArray) -> "Scaler":
        """For these features alone, in this order."""
        own, columns = np.asarray(features, np.intp), self._transformed(features)
        transforms, varying = self.transforms.of(own.tolist()), self.varying[columns]
        for offset in range(-transforms.offsets, 0):  # which is no feature's
            columns, varying = np.append(columns, offset), np.append(varying, False)
        arrays = self.mean[columns], self.scale[columns], varying, self.low[own], self.high[own]
        return type(self)(*arrays, transforms)

    def columns_of(self, features: Sequence[int] | IntArray) -> IntArray:
        """Where `apply` puts those of these features that vary; and then their added columns."""
        columns = self._transformed(features)
        return np.cumsum(self.varying)[columns[self.varying[columns]]] - 1

    def _transformed(self, features: Sequence[int] | IntArray) -> IntArray:
        own = np.asarray(features, np.intp).tolist()
        added = (at for kind in self._added for f in own for at in kind.get(f, ()))
        return np.array([*own, *added], np.intp)

    @cached_property
    def _added(self) -> list[dict[int, list[int]]]:
        """For each kind: the places of its added columns, by feature."""
        found: list[dict[int, list[int]]] = [{} for _ in self.transforms.kinds]
        places = count(len(self.low))
        for kind, own in zip(self.transforms.kinds, found, strict=True):
            for feature in kind.added:
                own.setdefault(feature, []).append(next(places))
        return found

    def by_feature(self, amounts: FloatArray) -> FloatArray:
        """(…, varying columns) to (…, modelled features): each feature's columns add up."""
        totals, added = np.split(amounts.copy(), [self.modelled.sum()], axis=-1)
        owners = (np.cumsum(self.modelled) - 1)[self.owners[totals.shape[-1] :]]
        if self.transforms.added and owners.size:
            (starts,) = np.nonzero(np.diff(owners, prepend=-1))
            totals[..., owners[starts]] += np.add.reduceat(added, starts, axis=-1)
        return totals

    def screened(
        self,
        blocks: Iterable[_Block],
        names: Sequence[str],
        warn: Callable[[str], None],
        start: int = 0,
    ) -> Iterator[_Block]:
        """New rows, each block after its `check`, and the `doubts` once all have passed.

        Its own columns begin at `start`.
        """
        ends = np.full((2, len(names)), np.nan)
        for block in blocks:
            ends = extremes(np.vstack([ends, block.values[:, start : start + len(names)]]))
            self.check(ends, names)
            yield block
        for warning in self.doubts(ends, names):
            warn(warning)

    def check(self, ends: FloatArray, names: Sequence[str]) -> None:
        """Refuse rows with these `extremes` if no model could compute with them."""
        low, high = ends
        self.transforms.check(low, names)
        absurd = np.isinf(low) | np.isinf(high)
        if not (absurd.any() or self.transforms.is_relative):
            offsets = np.abs(self.transforms.apply(ends) - self.mean) / self.scale
            absurd = (offsets[:, : len(low)] > FLOAT32_SAFE).any(axis=0) & self.modelled
        if absurd.any():
            column = int(absurd.argmax())
            value = max(low[column], high[column], key=abs)
            raise InputError.of(
                '"{name}" has a value that is infinite, or vastly outside its training range. '
                "Correct it, or pass {--nodata} if it means missing.",
                name=names[column],
                nodata=float(value),
            )

    def doubts(self, ends: FloatArray, names: Sequence[str]) -> list[str]:
        """Warn of features that leave their training range by more than half its width."""
        if not (ranged := self.transforms.trait("has_range", len(names))).any():
            return []
        low, high = ends
        transformed = self.transforms.apply(np.stack([low, high, self.low, self.high]))
        least, most, floor, ceiling = transformed[:, : len(low)]
        margin = np.where(self.modelled, (ceiling - floor) / 2, 1e-6 * np.abs(floor))
        stray = (least < floor - margin) | (most > ceiling + margin)
        # A code for missing is most often a negative whole number, far out or among amounts.
        coded = (low <= -9) & (low % 1 == 0) & (low < self.low)
        fills = coded & (most <= ceiling + margin)
        fills &= (self.low >= 0) | (least < floor - 4 * margin)
        stray[~ranged] = fills[~ranged] = False
        ranges = [
            f'"{names[i]}" ({low[i]:.4g} to {high[i]:.4g}, against {self.low[i]:.4g} to '
            f"{self.high[i]:.4g})"
            for i in np.flatnonzero(stray | fills).tolist()
        ]
        advice = "Check the units: the model has not seen such values."
        if fills.any():
            code = float(low[fills][0])
            advice = Message("If {nodata:g} means missing, pass {--nodata}.", nodata=code)
        return [f"Far outside the training range: {listed(ranges)}. " + advice] if ranges else []


def extremes(values: FloatArray) -> FloatArray:
    """(2, features): the least and greatest values that are not missing, or NaN if none is."""
    if values.flags.c_contiguous and len(values) > 16 * _FOLD and 0 < values.shape[1] < _FOLD:
        # NumPy is slow to go down short rows, so many are laid side by side.
        folded, rest = np.split(values, [len(values) // _FOLD * _FOLD])
        wide = extremes(folded.reshape(-1, _FOLD * values.shape[1]))
        values = np.vstack([wide.reshape(2 * _FOLD, -1), rest])
    return np.stack([f.reduce(values, initial=np.nan) for f in (np.fmin, np.fmax)])


def shareable_range(values: FloatArray) -> FloatArray:
    """Their `extremes`. An end that is mostly one row's is rounded outwards, to hide that row."""
    ends = extremes(values)
    width, varying = ends[1] - ends[0], ends[1] > ends[0]
    counted = varying.astype(np.float32)
    for end, outwards in zip(ends, (np.floor, np.ceil), strict=True):
        held = max(((values[at] == end) @ counted).max() for at in cached_slices(values))
        if 2 * held > varying.sum():
            own = varying & (end != 0)  # and no other value is rounded to 0, or past it
            step = 10 ** np.floor(np.log10(np.minimum(width / 10, np.abs(end))[own]))
            end[own] = outwards(np.round(end[own] / step, 9)) * step
    return ends


def varies(low: FloatArray, high: FloatArray) -> BoolArray:
    """Whether columns of these ranges hold more than rounding."""
    return high - low > _ROUNDINGS * np.finfo(np.float64).eps * np.abs(low + high) / 2


def _moments(block: FloatArray, weights: FloatArray, has_holes: bool) -> FloatArray:
    """(3, columns): the weight, mean and variance of the cells that are there."""
    total = partial(np.einsum, "i,ij->j", weights)
    present = total(np.isfinite(block)) if has_holes else np.full(block.shape[1], weights.sum())
    mean = shares_of(total(zeroed(block.copy()) if has_holes else block), present)
    return np.stack([present, mean, shares_of(total(zeroed((block - mean) ** 2)), present)])


def fit_scaler(
    values: FloatArray,
    weights: FloatArray,
    rows: IntArray,
    transforms: Transforms,
    standardise: bool,
) -> Scaler:
    """Give each feature unit variance, or else keep their proportions with a mean variance of 1.

    One common factor changes no normalised result, and lets the same initialisation and learning
    rate serve data in any units. Relative values always get that one.
    """
    features, shares = values.shape[1], weights / weights[rows].sum()
    pieces = [rows[at] for at in cached_slices(values) if at.start < len(rows)]
    has_holes, ends, moments = bool(np.isnan(values.min())), [], []
    for at in pieces:
        ends.append(extremes(block := values.take(at, axis=0)))
        moments.append(_moments(transforms.apply(block), shares[at], has_holes))
    present, means, variances = np.stack(moments, axis=1)
    present = shares_of(present, present.sum(axis=0))
    mean = np.sum(present * means, axis=0)
    variance = np.sum(present * (variances + (means - mean) ** 2), axis=0)
    low, high = extremes(np.vstack(ends))

    varying = varies(low, high)
    spreads = variance[:features] * varying
    for kind, places in transforms.places(features):
        spreads[kind.columns] = kind.spreads(mean[places], variance[places], varying[kind.columns])
    varying = spreads > 0
    if has_holes:
        counts = np.sum([np.isfinite(values[at]).sum(axis=0) for at in pieces], axis=0)
        varying &= counts >= min(_FEWEST_VALUES, len(rows) // 2)
    if not varying.any():
        raise InputError.of(
            "Every column is constant in the training rows, so there is nothing to describe. "
            "Check that this is the right file and the right {--columns}."
        )
    is_number = transforms.trait("is_number", features)
    shared = varying & (transforms.is_relative | (is_number & (not standardise)))
    if shared.any():
        spreads = np.full(features, spreads[shared].mean())
    owners = [*range(features), *transforms.added, *[int(varying.argmax())] * transforms.offsets]
    scale, varying = np.where(varying, np.sqrt(spreads), 1.0)[owners], varying[owners]
    for kind, places in transforms.places(features):
        scale[places] = kind.scales(scale[places], mean[places])
    if transforms.weights:
        scale /= np.sqrt(transforms.weights)[owners]
    return Scaler(mean, scale, varying, low, high, transforms)
