"""Targets between their own units and what a decoder is compared with."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dimscan.columns.categories import Label
from dimscan.columns.distortion import SQUARED_ERROR, Array, Backend, ColumnLoss, Distortion
from dimscan.columns.scaling import Scaler, extremes, fit_scaler, shareable_range, varies
from dimscan.columns.transforms import Transforms
from dimscan.errors import InputError
from dimscan.numerics.arrays import FloatArray, IntArray
from dimscan.wording import listed


class TargetNames(NamedTuple):
    """What is to be predicted: numbers, or the classes of one column."""

    names: tuple[str, ...]
    classes: tuple[Label, ...] = ()

    def describe(self) -> dict[str, Any]:
        kind = "classification" if self.classes else "regression"
        return {"kind": kind, "targets": list(self.names), "classes": list(self.classes)}


@dataclass(frozen=True)
class Categorical(ColumnLoss):
    """Twice the cross-entropy of logits. Each class has a column, which is 1 in its own rows."""

    kind = "categorical"
    error_name, total_name = "cross-entropy", "entropy"
    link, in_nats = "softmax", True

    prior: tuple[float, ...]  # each class's share of the training weight

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        """A row's lies in the column of its own class."""
        logs = backend.special.log_softmax(outputs.astype(backend.precise), axis=backend.axis)
        return -2 * (observed * logs)

    def null_outputs(self, columns: int) -> FloatArray:
        return np.log(self.prior)

    def expected(self, outputs: FloatArray) -> FloatArray:
        sizes = np.exp((logits := outputs.astype(np.float64)) - logits.max(axis=1, keepdims=True))
        return sizes / sizes.sum(axis=1, keepdims=True)

    @property
    def constraints(self) -> int:
        return 1

    @property
    def classed(self) -> IntArray:
        return np.arange(len(self.prior))

    def asked(self, observed: FloatArray) -> FloatArray:
        return observed

    def hits(self, observed: FloatArray, outputs: FloatArray) -> FloatArray:
        """A row's lies in the column of its own class."""
        return (outputs.argmax(axis=1) == observed.argmax(axis=1))[:, None] * observed


@dataclass(frozen=True)
class Targets:
    """Numbers are scaled as features are. Each class has a column, which is 1 in its own rows."""

    task: TargetNames
    scaler: Scaler  # of those columns; for classes it changes nothing
    prior: FloatArray | None = None  # each class's share of the training weight

    @classmethod
    def fitted(
        cls,
        task: TargetNames,
        values: FloatArray,
        weights: FloatArray,
        rows: IntArray,
        standardise: bool,
    ) -> "Targets":
        """From the training `rows` alone."""
        if not task.classes:
            require_varying(task.names, values[rows], " in the training rows")
            scaler = fit_scaler(values, weights, rows, Transforms(), standardise)
            scaler.check(extremes(values), task.names)
            low, high = shareable_range(values[rows])
            return cls(task, replace(scaler, low=low, high=high))
        count = len(task.classes)
        totals = np.bincount(values[rows, 0].astype(np.intp), weights[rows], count)
        if unseen := [f'"{task.classes[each]}"' for each in np.flatnonzero(totals == 0)]:
            raise InputError(
                f'No training row has the class {listed(unseen)} of "{task.names[0]}", so it '
                "cannot be learnt. Merge it with another class or blank its labels; or split in "
                "another way."
            )
        zeros, ones = np.zeros(count), np.ones(count)
        return cls(task, Scaler(zeros, ones, ones > 0, zeros, ones), totals / totals.sum())

    @property
    def distortion(self) -> Distortion:
        if self.prior is None:
            return SQUARED_ERROR
        return Distortion.of(Categorical(tuple(self.prior.tolist())))

    @property
    def outputs(self) -> list[str]:
        return [str(each) for each in self.task.classes or self.task.names]

    def apply(self, targets: FloatArray) -> FloatArray:
        """From their own units, or positions among the classes, to (rows, outputs)."""
        if self.prior is None:
            return self.scaler.apply(targets)
        return np.asarray(targets == np.arange(len(self.prior)), np.float64)


def require_varying(names: tuple[str, ...], values: FloatArray, where: str = "") -> None:
    if not (varying := varies(*extremes(values))).all():
        column = int(varying.argmin())
        raise InputError(
            f'The target "{names[column]}" is constant{where}: it is always {values[0, column]:g}, '
            "so there is nothing to predict. Choose another target."
        )
