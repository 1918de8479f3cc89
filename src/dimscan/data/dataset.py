"""The one form that every input takes, and the rules for which rows and columns it keeps."""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dimscan.arrays import FloatArray, IntArray
from dimscan.errors import InputError

EXCLUDED, NOT_SELECTED = "--exclude", "not in --columns"  # why a column was left out

# Fill values that files often use without declaring them.
_SENTINELS = (-999.0, -9999.0, -99999.0, -32768.0)
# Beyond this a value is a float32 fill value, or too large to square.
_LARGEST = 1e38


@dataclass(frozen=True)
class Dataset:
    """Complete numeric rows, in the input's units, with a record of what was left out."""

    values: FloatArray  # (rows, features)
    features: tuple[str, ...]
    weights: FloatArray | None = None  # (rows,), relative; None counts all rows alike
    positions: FloatArray | None = None  # (rows, 2) on an equal-area map; asks for a block split
    position_unit: str = "km"
    dropped_rows: int = 0
    dropped_columns: Mapping[str, str] = field(default_factory=dict)  # name -> reason
    warnings: tuple[str, ...] = ()

    def with_warnings(self, *warnings: str) -> "Dataset":
        return replace(self, warnings=(*self.warnings, *warnings))

    def relative_weights(self) -> FloatArray:
        return np.ones(len(self.values)) if self.weights is None else self.weights

    def take(self, rows: IntArray) -> "Dataset":
        return replace(
            self,
            values=self.values[rows],
            weights=None if self.weights is None else self.weights[rows],
            positions=None if self.positions is None else self.positions[rows],
        )


@dataclass(frozen=True)
class Selection:
    """The columns that the user asked for, or asked to leave out."""

    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()

    def apply(self, names: Sequence[str], source: str) -> tuple[list[int], dict[str, str]]:
        """The positions to keep, in the input's order, and the reason for each name left out."""
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise InputError(
                f'{source}: "{repeated[0]}" names more than one column or layer. '
                "Give each its own name."
            )
        for flag, asked in (("--columns", self.columns), ("--exclude", self.exclude)):
            for name in asked:
                if name not in names:
                    near = difflib.get_close_matches(name, names) or names[:5]
                    raise InputError(
                        f'{source} has no column "{name}". '
                        f"Give {flag} one of its names, such as {', '.join(near)}."
                    )
        dropped = dict.fromkeys(self.exclude, EXCLUDED)
        if self.columns:
            dropped |= {name: NOT_SELECTED for name in names if name not in self.columns}
        kept = [index for index, name in enumerate(names) if name not in dropped]
        if not kept:
            raise InputError(f"{source}: no column is left. Widen --columns, or shorten --exclude.")
        return kept, dropped


def from_matrix(
    values: FloatArray, features: Sequence[str], dropped_columns: Mapping[str, str], source: str
) -> Dataset:
    """A dataset of the rows of `values` that have no NaN; the others are counted."""
    missing = np.isnan(values)
    complete = ~missing.any(axis=1)
    warnings = []
    if not complete.all():
        counts = missing.sum(axis=0)
        worst = features[int(counts.argmax())]
        cause = f'Column "{worst}" is missing in {counts.max():,} of them'
        if not complete.any():
            raise InputError(
                f"{source}: all {len(values):,} rows have a missing value. {cause}. "
                f'Fill it in, or pass --exclude "{worst}".'
            )
        warnings.append(
            f"Left out {(~complete).sum():,} of {len(values):,} rows with missing values. {cause}."
        )
    dataset = Dataset(
        values if complete.all() else values[complete],
        tuple(features),
        dropped_rows=int((~complete).sum()),
        dropped_columns=dropped_columns,
        warnings=tuple(warnings),
    )
    return screened(dataset, source)


def screened(dataset: Dataset, source: str) -> Dataset:
    """Refuse infinite values, and warn of what look like undeclared codes for missing ones."""
    warnings = []
    for name, column in zip(dataset.features, dataset.values.T, strict=True):
        unusable = np.abs(column) > _LARGEST
        if unusable.any():
            raise InputError(
                f'{source}: "{name}" holds {column[unusable][0]:g} in {unusable.sum():,} row(s), '
                f'which is no measurement. Mark those as missing, or pass --exclude "{name}".'
            )
        lowest = column.min()
        rest = column[column > lowest]
        if lowest in _SENTINELS and rest.size and rest.min() - lowest > 0.5 * np.ptp(rest):
            warnings.append(
                f'"{name}" holds {lowest:g} in {len(column) - rest.size:,} row(s), far below its '
                "other values. It was used as a number; if it means missing, mark it so."
            )
    return dataset.with_warnings(*warnings)
