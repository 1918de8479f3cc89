"""Each column's centre and spread in its ordinary rows, which a few extreme ones cannot move."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from dimscan.columns.transforms import Transforms
from dimscan.intake.sample import sample_of
from dimscan.numerics.arrays import FloatArray, row_slices, shares_of
from dimscan.numerics.holes import zeroed

_CAP = 10.0  # times the upper quartile of a column's deviations: 11 standard deviations if normal
_OF_LEVELS = 6.0  # so that a rare level makes no row extreme, and shared ones make no copies
CEILINGS = (1, 100)  # of shares and percentages, where a value is real however rare it is
_ROUNDING = 1e-14  # of a column's size


@dataclass(frozen=True)
class Deviations:
    """Transformed values less their medians, over their winsorised spreads. A hole is 0."""

    values: FloatArray
    transforms: Transforms
    centre: FloatArray
    factor: FloatArray  # 0 for a constant column
    quartile: FloatArray  # the upper one of each column's deviations, before the factor

    @classmethod
    def of(cls, values: FloatArray, transforms: Transforms, standardise: bool) -> "Deviations":
        sample = np.sort(transforms.apply(sample_of(values)), axis=0)
        present = np.isfinite(sample).sum(axis=0)  # sorting has put NaN last
        columns = np.arange(sample.shape[1])
        centre = zeroed(sample[present // 2, columns])
        sizes = np.sort(np.abs(sample - centre), axis=0)
        # The quartile is of the cells that deviate at all: most of a sparse column's do not.
        deviating = np.count_nonzero(sizes > _ROUNDING * np.abs(centre), axis=0)
        quartile = sizes[present - 1 - deviating // 4, columns]
        top = sample[present - 1, columns]
        quartile = np.where((sample[0] >= 0) & np.isin(top, CEILINGS), top, quartile)
        cap = np.where(deviating > 0, _CAP * quartile, np.inf)
        variance = np.zeros(len(centre))
        for block in cls(values, transforms, centre, np.ones(len(centre)), quartile).blocks():
            capped = np.minimum(np.abs(block, out=block), cap, out=block)
            variance += np.einsum("ij,ij->j", capped, capped) / len(values)
        variance *= len(sample) / np.maximum(present, 1)
        varying = variance > (_ROUNDING * centre) ** 2
        spread = (
            np.sqrt(variance if standardise and not transforms.depth else variance.mean()) * varying
        )
        for _, places in transforms.level_columns(values.shape[1]):
            spread[places] = _OF_LEVELS
        if transforms.reads_counts:  # nor does depth set a row apart
            spread[-1] = 0
        return cls(values, transforms, centre, shares_of(np.ones(len(centre)), spread), quartile)

    def scaled(self, rows: FloatArray) -> FloatArray:
        deviations = self.transforms.apply(rows) - self.centre
        deviations *= self.factor
        return zeroed(deviations)

    def blocks(self) -> Iterator[FloatArray]:
        return (self.scaled(self.values[rows]) for rows in row_slices(self.values))
