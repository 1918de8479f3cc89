"""`ColumnLoss`, which scores one kind of column, and `Distortion`, which gives each column one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import scipy.special

from dimscan.util.arrays import BoolArray, FloatArray, squares

Array = Any  # NumPy's or JAX's
Link = Literal["identity", "softmax"]  # from a decoder's outputs to the values that they expect


class Backend(NamedTuple):
    """NumPy or JAX. A loss is written once for both, so training and measuring cannot disagree."""

    xp: Any
    special: Any  # scipy.special, or its twin
    precise: Any  # the widest float
    axis: int  # along which the columns lie: training keeps a batch as (columns, rows)

    def columns(self, array: Array, places: Any) -> Array:
        return array[:, places] if self.axis else array[places]


NUMPY = Backend(np, scipy.special, np.float64, axis=1)


@dataclass(frozen=True)
class ColumnLoss(ABC):
    """It scores some of the scaled columns, each against one of the decoder's outputs.

    Any parameters are fields that hold numbers or tuples of them: a run stores those as JSON.
    """

    kind: ClassVar[str]  # as it is stored
    error_name: ClassVar[str]  # in a sentence, such as "mean squared error"
    total_name: ClassVar[str]  # that error with no variable, such as "variance"
    link: ClassVar[Link] = "identity"
    in_nats: ClassVar[bool] = False  # or else its unit depends on a noise level that is not known

    @classmethod
    def claim(cls, names: Sequence[str], observed: FloatArray) -> "Group | None":
        """Those that it scores among the columns still free, given their scaled training rows."""
        return None

    @abstractmethod
    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        """Of each cell, never negative. Training takes half of it as −log-likelihood."""

    def null_outputs(self, columns: int) -> FloatArray:
        """The outputs with no variable, which expect the training mean."""
        return np.zeros(columns)


class Group(NamedTuple):
    """Columns that are scored together."""

    loss: ColumnLoss
    columns: tuple[int, ...] | None = None  # None is all of them


@dataclass(frozen=True)
class Distortion:
    """Each column is in exactly one group. NumPy's arrays are (rows, columns)."""

    groups: tuple[Group, ...]

    @classmethod
    def of(cls, loss: ColumnLoss) -> "Distortion":
        """The same loss for every column."""
        return cls((Group(loss),))

    @property
    def is_plain_squared(self) -> bool:
        """Rotating the columns then changes no error, which allows the short cuts through PCA."""
        return all(group.loss.kind == "squared" for group in self.groups)

    @property
    def is_categorical(self) -> bool:
        """Whether the columns are the classes of one target."""
        return [group.loss.link for group in self.groups] == ["softmax"]

    @property
    def outputs_are_means(self) -> bool:
        return all(group.loss.link == "identity" for group in self.groups)

    @property
    def in_nats(self) -> bool:
        return all(group.loss.in_nats for group in self.groups)

    def by_column(self, observed: Array, outputs: Array, backend: Backend = NUMPY) -> Array:
        def of(loss: ColumnLoss, at: Any) -> Array:
            return loss.deviance(
                backend.columns(observed, at), backend.columns(outputs, at), backend
            )

        return self._by_group(of, backend)

    def by_row(
        self, observed: FloatArray, outputs: FloatArray, holes: BoolArray | None = None
    ) -> FloatArray:
        """Cells in `holes` add nothing."""
        if holes is not None:
            return np.asarray(np.einsum("ij,ij->i", self.by_column(observed, outputs), ~holes))
        if self.is_plain_squared:
            return squares(observed - outputs)
        return np.asarray(self.by_column(observed, outputs).sum(axis=1))

    def mean(self, outputs: FloatArray) -> FloatArray:
        """What the outputs expect: a number itself, or each class's probability."""

        def of(loss: ColumnLoss, at: Any) -> FloatArray:
            if loss.link == "identity":
                return outputs[:, at]
            return np.asarray(scipy.special.softmax(outputs[:, at].astype(np.float64), axis=1))

        return np.asarray(self._by_group(of, NUMPY))

    def null_outputs(self, columns: int) -> FloatArray:
        """(1, columns): the outputs with no variable."""
        places = np.arange(columns)
        return np.asarray(
            self._by_group(lambda loss, at: loss.null_outputs(len(places[at]))[None], NUMPY)
        )

    def free_outputs(self, columns: int) -> int:
        """How many can vary on their own: the probabilities of a set of classes add up to 1."""
        return columns - sum(group.loss.link == "softmax" for group in self.groups)

    def _by_group(self, compute: Callable[[ColumnLoss, Any], Array], backend: Backend) -> Array:
        """The groups' results side by side, in the order of the columns."""
        if len(self.groups) == 1:
            return compute(self.groups[0].loss, slice(None))
        places = [np.array(group.columns) for group in self.groups]
        parts = [compute(group.loss, at) for group, at in zip(self.groups, places, strict=True)]
        joined = backend.xp.concatenate(parts, axis=backend.axis)
        return backend.columns(joined, np.argsort(np.concatenate(places)))
