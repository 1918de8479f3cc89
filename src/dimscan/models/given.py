"""Columns that every decoder gets for free, so that the variables need hold only what is left."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from dimscan.columns.scaling import Scaler, fit_scaler
from dimscan.columns.transforms import Transforms
from dimscan.models.base import GivenEffects
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray, IntArray

_KNOTS, _SOFTNESS = 32, 1.25
_COARSE, _UNEVEN = 4, 3.5  # every so many knots; the ratio of their gaps, which is 2 if normal
_EFFECTS = ("on_inputs", "on_outputs")


class GivenColumns(NamedTuple):
    names: tuple[str, ...]
    transforms: Transforms


@dataclass(frozen=True)
class Given:
    """A scaled row has the features, then these columns `expanded`, and then any targets.

    Radial functions cannot follow a column whose rows crowd into a small part of its range. So
    such a column comes twice: as it is, and as a smooth curve through its ranks.
    """

    names: tuple[str, ...]
    scaler: Scaler
    uneven: IntArray  # those of the scaled columns
    knots: FloatArray  # (uneven, knots): their quantiles
    effects: GivenEffects  # a search finds their regressions

    @classmethod
    def of(cls, columns: GivenColumns, values: FloatArray, weights: FloatArray) -> Self:
        """From all rows, so that every fold reads them alike. A level is 1 above the others."""
        scaler = fit_scaler(values, weights, np.arange(len(values)), columns.transforms, True)
        for _, places in scaler.transforms.level_columns(len(columns.names)):
            scaler.scale[places] = 1
        scaler = scaler.with_range_of(values, columns.names)
        scaled = scaler.apply(values)
        (plain,) = np.nonzero(
            scaler.transforms.trait("has_range", len(columns.names))[scaler.owners]
        )
        knots = np.quantile(scaled[:, plain], (np.arange(_KNOTS) + 0.5) / _KNOTS, axis=0).T
        gaps = (np.diff(np.unique(each[_COARSE // 2 :: _COARSE])) for each in knots)
        uneven = np.array(
            [each.max(initial=0) > _UNEVEN * each.min(initial=np.inf) for each in gaps], bool
        )
        count = scaled.shape[1] + int(uneven.sum())
        return cls(columns.names, scaler, plain[uneven], knots[uneven], GivenEffects(count))

    @property
    def owners(self) -> IntArray:
        """The given column behind each expanded one."""
        return np.append(self.scaler.owners, self.scaler.owners[self.uneven])

    @property
    def levels(self) -> IntArray:
        """The expanded columns that stand for levels."""
        return np.flatnonzero(self.scaler.is_category[self.owners])

    def apply(self, values: FloatArray) -> FloatArray:
        """From the input's units."""
        return self.expanded(self.scaler.apply(values))

    def undo(self, expanded: FloatArray) -> FloatArray:
        return self.scaler.undo(expanded[:, : self.scaler.varying.sum()])

    def expanded(self, scaled: FloatArray) -> FloatArray:
        """From what its scaler gives."""
        parts = [scaled]
        for column, knots in zip(self.uneven.tolist(), self.knots, strict=True):
            distinct, counts = np.unique(knots, return_counts=True)
            gaps = np.pad(np.diff(distinct), 1, "edge")
            widths = _SOFTNESS * np.sqrt(gaps[1:] * gaps[:-1])
            steps = np.tanh((scaled[:, [column]] - distinct) / widths)
            parts.append(steps @ (np.sqrt(3) * counts[:, None] / _KNOTS))
        return np.hstack(parts)

    def plain(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its arrays, and the facts that JSON can hold."""
        arrays = self.scaler.to_arrays() | {"uneven": self.uneven, "knots": self.knots}
        for name in _EFFECTS:
            if decoder := getattr(self.effects, name):
                arrays |= {f"{key}.{name}": each for key, each in decoder.to_arrays().items()}
        return arrays, {
            "names": self.names,
            "transforms": self.scaler.transforms.describe(self.names),
        }

    @classmethod
    def of_plain(cls, arrays: Mapping[str, Any], facts: Mapping[str, Any]) -> Self:
        scaler = Scaler.of_arrays(arrays, Transforms.described(facts["transforms"], facts["names"]))
        count = int(scaler.varying.sum()) + len(arrays["uneven"])
        effects = (KernelDecoder.of(arrays, f".{name}") for name in _EFFECTS)
        own = arrays["uneven"], arrays["knots"], GivenEffects(count, *effects)
        return cls(tuple(facts["names"]), scaler, *own)
