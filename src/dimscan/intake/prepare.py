"""A dataset split, scaled and ready for any model."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.losses import SQUARED_ERROR, of_targets
from dimscan.columns.scaled_columns import column_names, distortion_for
from dimscan.columns.scaling import Scaler, fit_scaler, shareable_range
from dimscan.columns.targets import Targets, fit_targets
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.intake.dataset import Caveat, Dataset
from dimscan.intake.left_out import left_out
from dimscan.intake.screening.leaks import with_split_tested
from dimscan.intake.splits import Split, split_with
from dimscan.messages import storable
from dimscan.numerics.arrays import BoolArray, IntArray, row_slices
from dimscan.numerics.holes import HoleCounts, counts_of
from dimscan.numerics.rows import Parts, Rows
from dimscan.wording import listed, percent

_FEW_TEST_ROWS = 100  # below this a mean squared error is uncertain by well over a tenth


class Origins(NamedTuple):
    """Where each row came from, for the three parts end to end."""

    inputs: IntArray  # 0 is the data; your own held-out rows count on from 1
    places: IntArray  # in that input


@dataclass(frozen=True)
class Prepared:
    """The three parts, and what a reader needs to know of how they were made."""

    parts: Parts  # any targets are the last columns
    part_weights: tuple[float, ...]  # each part's share of all the weight
    origins: Origins
    validation_units: IntArray  # of each row: those that share one are not independent
    test_units: IntArray
    unit: str  # what those are called
    scaler: Scaler
    targets: Targets | None
    distortion: Distortion  # of the targets, or else of the features
    input_features: tuple[str, ...]  # what the scaler reads, constant columns included
    split_method: str
    weighted_by_area: bool
    layout: str | None
    reading: Mapping[str, Any]
    dropped_rows: int
    untargeted_rows: int
    unsampled_rows: int
    dropped_columns: Mapping[str, str]
    warnings: tuple[str, ...]
    fingerprint: str  # of the raw values, names, transforms, losses, weights and split
    train_units: IntArray | None = None  # None if each row is its own; a shard does not keep them
    outlier_rows: tuple[str, ...] = ()
    caveats: tuple[Caveat, ...] = ()
    hole_counts: HoleCounts | None = None
    empty_rows: int = 0  # those of the dropped rows that have no counts
    # Each part's holes are NaN until `study.filling` fills them. These then say where they were.
    holes: tuple[BoolArray, ...] = ()

    def with_caveat(self, caveat: Caveat) -> "Prepared":
        warnings = (*self.warnings, " ".join(caveat))
        return replace(self, warnings=warnings, caveats=(*self.caveats, caveat))

    def account(self) -> str:
        """What was used, in a sentence."""
        aim = ""
        if self.targets:
            names, classes = self.targets.task
            aim = f" to predict {listed(names, 5)}{f' ({len(classes)} classes)' if classes else ''}"
        if counts := self.hole_counts:
            aim = f", with {percent(counts['share'])} of their cells missing{',' * bool(aim)}{aim}"
        train, validation, test = (len(rows.values) for rows in self.parts)
        return (
            f"Using {train + validation + test:,} rows of {self.scaler.modelled.sum():,} features"
            f"{aim}: {train:,} train, {validation:,} validate and {test:,} test, "
            f"by {self.split_method}."
        )

    def describe(self) -> dict[str, object]:
        """What was used and what was left out, as plain values."""
        varying = zip(self.input_features, self.scaler.modelled, strict=True)
        missing = {"missing_rows": self.untargeted_rows}
        return {
            **({"task": self.targets.describe() | missing} if self.targets else {}),
            "features": [name for name, varies in varying if varies],
            "input_features": list(self.input_features),
            "rows": {name: len(rows.values) for name, rows in self.parts._asdict().items()},
            "split": self.split_method,
            "weighted_by_area": self.weighted_by_area,
            "transforms": self.scaler.transforms.describe(self.input_features),
            "reading": dict(self.reading),
            "dropped_rows": self.dropped_rows,
            "empty_rows": self.empty_rows,
            "holes": self.hole_counts,
            "outlier_rows": list(self.outlier_rows),
            "unsampled_rows": self.unsampled_rows,
            "dropped_columns": dict(self.dropped_columns),
            "warnings": list(map(storable, self.warnings)),
            "caveats": [each._asdict() for each in self.caveats],
            "fingerprint": self.fingerprint,
        }


def prepare(
    dataset: Dataset,
    seed: int,
    standardise: bool,
    validation: Dataset | None = None,
    test: Dataset | None = None,
    cross_validated: bool = False,
) -> Prepared:
    """Split the rows, and scale all of them by the training rows."""
    dataset, drawn = split_with(dataset, seed, validation, test)
    prepared = prepare_split(*with_split_tested(dataset, drawn, standardise), standardise)
    if (tested := len(dataset.values if cross_validated else drawn.test)) >= _FEW_TEST_ROWS:
        return prepared
    rough = f"Only {tested} rows are held out to test, so errors are rough."
    return replace(prepared, warnings=(*prepared.warnings, rough))


def prepare_split(dataset: Dataset, drawn: Split, standardise: bool) -> Prepared:
    if dataset.stops:
        raise InputError("\n".join(" ".join(each) for each in dataset.stops))
    weights = dataset.relative_weights()
    scaler = fit_scaler(dataset, drawn.train, standardise)
    ends = shareable_range(dataset.values)
    scaler.check(ends, dataset.features)
    # Errors are measured on the held-out rows, so theirs are no values to warn of later.
    low, high = np.where(scaler.modelled, ends, scaler.ends)
    sparse = ~scaler.modelled & (ends[0] != ends[1])
    sparse[sparse.copy()] = np.isnan(dataset.values[:, sparse]).any(axis=0)
    low[sparse] = high[sparse] = np.nan  # they have no one value to be restored to
    scaler = replace(scaler, low=low, high=high)
    targets, columns = fit_targets(dataset, drawn.train, standardise), scaler.varying.sum()

    def part(rows: IntArray) -> Rows:
        scaled = np.empty(
            (len(rows), columns + len(targets.outputs if targets else ())), np.float32
        )
        for block in row_slices(scaled):
            scaled[block, :columns] = scaler.apply(dataset.values[rows[block]])
            if targets and dataset.targets is not None:
                scaled[block, columns:] = targets.apply(dataset.targets[rows[block]])
        return Rows(scaled, weights[rows] / weights[rows].sum())

    names = np.array(dataset.features, dtype=object)
    constant = dict.fromkeys(names[~scaler.modelled], "constant in the training rows")
    constant |= dict.fromkeys(names[sparse], "too few different values in the training rows")
    dropped = {**dataset.dropped_columns, **constant}
    warnings = [
        *left_out(dropped, dataset.usable_columns, len(names), dataset.reading.get("options", {})),
        *dataset.warnings,
        *drawn.warnings,
    ]
    # Not of the areas: they come from sines, whose last bit differs between machines.
    digest = hashlib.sha256(repr(dataset.features).encode())
    for array in (dataset.values, drawn.train, drawn.test):
        digest.update(np.ascontiguousarray(array).data)
    if dataset.weights is not None:
        digest.update(dataset.weights.tobytes())
    if dataset.targets is not None:
        digest.update(repr(tuple(dataset.task or ())).encode() + dataset.targets.tobytes())
    if scaler.transforms != Transforms():
        digest.update(repr(scaler.transforms.describe(dataset.features)).encode())
    each = (drawn.train, drawn.validation, drawn.test)
    parts, distortion = Parts(*map(part, each)), of_targets(targets.prior if targets else None)
    if distortion == SQUARED_ERROR:
        outputs = targets.outputs if targets else column_names(scaler, dataset.features)
        observed = parts.train._replace(values=parts.train.values[:, -len(outputs) :])
        distortion = distortion_for(outputs, observed, targets.scaler if targets else scaler)
        if not distortion.suits_least_squares:
            digest.update(repr(distortion).encode())
    used = np.concatenate(each)
    inputs = np.zeros(len(used), np.int8) if dataset.inputs is None else dataset.inputs[used]
    return Prepared(
        parts,
        tuple(float(weights[rows].sum() / weights[used].sum()) for rows in each),
        Origins(inputs, dataset.places()[used]),
        drawn.validation_units,
        drawn.test_units,
        drawn.unit,
        scaler,
        targets,
        distortion,
        dataset.features,
        drawn.method,
        dataset.areas is not None,
        dataset.layout,
        dataset.reading,
        dataset.dropped_rows,
        dataset.untargeted_rows,
        dataset.unsampled_rows,
        dropped,
        tuple(warnings),
        digest.hexdigest(),
        drawn.train_units,
        dataset.outlier_rows,
        dataset.caveats,
        counts_of(dataset.values, scaler.modelled) if dataset.has_holes() else None,
        dataset.empty_rows,
    )
