"""Columns that every decoder gets for free, so that the variables need hold only what is left."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from dimscan.columns.scaling import Scaler, fit_scaler
from dimscan.columns.transforms import Transforms
from dimscan.models.base import NOTHING_GIVEN, GivenEffects
from dimscan.models.kernel import KernelDecoder
from dimscan.numerics.arrays import FloatArray, IntArray

_KNOTS = 12
_EVEN = 0.95  # a column's correlation with its ranks; a normal one's is 0.98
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
    effects: GivenEffects = NOTHING_GIVEN  # a search finds these

    @classmethod
    def of(cls, columns: GivenColumns, values: FloatArray, weights: FloatArray) -> Self:
        """From all rows, so that every fold reads them alike. A level is 1 above the others."""
        scaler = fit_scaler(values, weights, np.arange(len(values)), columns.transforms, True)
        for _, places in scaler.transforms.level_columns(len(columns.names)):
            scaler.scale[places] = 1
        scaler = scaler.with_range_of(values, columns.names)
        scaled = scaler.apply(values)
        plain = np.flatnonzero(
            scaler.transforms.trait("has_range", len(columns.names))[scaler.owners]
        )
        knots = np.quantile(scaled[:, plain], (np.arange(_KNOTS) + 0.5) / _KNOTS, axis=0).T
        spread = np.count_nonzero(np.diff(knots), axis=1) > _KNOTS // 2
        own = cls(columns.names, scaler, plain[spread], knots[spread])
        ranks = own.expanded(scaled)[:, scaled.shape[1] :].T
        alike = [np.corrcoef(*pair)[0, 1] for pair in zip(ranks, scaled.T[own.uneven], strict=True)]
        kept = np.array(alike) < _EVEN
        own = replace(own, uneven=own.uneven[kept], knots=own.knots[kept])
        return replace(own, effects=GivenEffects(len(own.owners)))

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
            steps = np.tanh((scaled[:, [column]] - distinct) / np.gradient(distinct))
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
        own = cls(tuple(facts["names"]), scaler, arrays["uneven"], arrays["knots"])
        effects = (KernelDecoder.of(arrays, f".{name}") for name in _EFFECTS)
        return replace(own, effects=GivenEffects(len(own.owners), *effects))
