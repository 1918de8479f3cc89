"""The losses, and their table. Pickled estimators name these classes."""

from dataclasses import dataclass

import numpy as np

from dimscan.columns.distortion import Array, Backend, ColumnLoss, Distortion
from dimscan.columns.shares import Categories, Counts, DispersedCounts
from dimscan.numerics.arrays import FloatArray


@dataclass(frozen=True)
class Squared(ColumnLoss):
    """For every column of numbers that no other loss claims."""

    kind = "squared"
    error_name, total_name = "mean squared error", "variance"

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        return (observed - outputs) ** 2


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


LOSSES: dict[str, type[ColumnLoss]] = {
    loss.kind: loss for loss in (Squared, Categorical, Categories, Counts, DispersedCounts)
}
SQUARED_ERROR = Distortion.of(Squared())


def of_targets(prior: FloatArray | None) -> Distortion:
    """Of numbers, or of classes with these shares."""
    return SQUARED_ERROR if prior is None else Distortion.of(Categorical(tuple(prior.tolist())))
