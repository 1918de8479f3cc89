"""`ColumnLoss`, which scores one kind of column, and `Distortion`, which gives each column one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from dimscan.errors import InputError
from dimscan.numerics import deferred
from dimscan.numerics.arrays import BoolArray, FloatArray, IntArray, in_precision, squares
from dimscan.settings import with_tuples

Array = Any  # NumPy's or JAX's
Link = Literal["identity", "softmax", "shares"]  # from a decoder's outputs to what they expect

LOSSES: dict[str, type["ColumnLoss"]] = {}  # each, once it is defined, by its `kind`
LEAST_GAIN = 0.02  # the share of an error that a model must save, to replace a simpler one
_SOFTNESS, _LEAST_RATIO = 0.1, -20.0  # of `ShareLoss.log_ratios`


class Backend(NamedTuple):
    """NumPy or JAX. A loss is written once for both, so training and measuring cannot disagree."""

    xp: Any
    special: Any  # scipy.special, or its twin
    precise: Any  # the widest float
    axis: int  # along which the columns lie: training keeps a batch as (columns, rows)
    run_sums: Callable[[Array, IntArray], Array]  # of columns that share a number, which rises

    def by_column(self, values: FloatArray) -> FloatArray:
        """One for each column, shaped to combine with a batch."""
        return values if self.axis else values[:, None]

    def columns(self, array: Array, places: Any) -> Array:
        return array[:, places] if self.axis else array[places]


def _run_sums(values: FloatArray, numbers: IntArray) -> FloatArray:
    return np.add.reduceat(values, np.flatnonzero(np.diff(numbers, prepend=-1)), axis=1)


NUMPY = Backend(np, deferred, np.float64, 1, _run_sums)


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

    # How a search treats it. The defaults suit squared error, whose closed forms cost little.
    least_gain: ClassVar[float] = LEAST_GAIN
    precision: ClassVar[type[np.floating]] = np.float64  # of the rows that it scores
    exact_components: ClassVar[int | None] = None  # of more, PCA finds only the leading ones
    ranks_tried: ClassVar[tuple[int, int] | None] = None  # at least and at most, if not all
    most_curved: ClassVar[int | None] = None  # the variables of a curved model, likewise
    hidden: ClassVar[str | None] = None  # what `split` is called, if it takes the place of hiding

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            LOSSES[cls.kind] = cls

    @abstractmethod
    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        """Of each cell, never negative. Training takes half of it as −log-likelihood."""

    def null_outputs(self, columns: int) -> FloatArray:
        """The outputs with no variable, which expect the training mean."""
        return np.zeros(columns)

    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]:
        """`deviance` for these rows, with whatever depends on them alone done once."""
        return lambda outputs: self.deviance(observed, outputs, backend)

    def expected(self, outputs: FloatArray) -> FloatArray:
        """The scaled values that these outputs expect."""
        return outputs

    def outputs_for(self, guesses: FloatArray) -> FloatArray:
        """About the reverse of `expected`, for guesses by least squares."""
        return guesses

    def shifted(self, origin: FloatArray) -> Self:
        """For columns from which this has been subtracted."""
        return self

    @property
    def constraints(self) -> int:
        """How many of its outputs follow from the others, as shares that add up to 1 do."""
        return 0

    def nearest_valid(self, scaled: FloatArray) -> FloatArray | None:
        """To these mixtures of rows, or None if it cannot score any such."""
        return scaled if self.link == "identity" else None

    def mean_of(
        self, scaled: FloatArray, average: Callable[[FloatArray], FloatArray]
    ) -> FloatArray:
        """Of scaled rows, by this `average` of some."""
        return average(scaled)

    @property
    def classed(self) -> IntArray:
        """A column of each thing for which it has an accuracy."""
        return np.zeros(0, np.intp)

    def hits(self, observed: FloatArray, outputs: FloatArray) -> FloatArray:
        """(rows, those things): 1 where the outputs are right."""
        return outputs[:, :0]

    def asked(self, observed: FloatArray) -> FloatArray:
        """The same: 1 where they could be."""
        return np.ones((len(observed), len(self.classed)))

    def split(
        self, scaled: FloatArray, rng: np.random.Generator
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """Rows that know only some of these, and from outputs to each one's error on the rest."""
        raise NotImplementedError


@dataclass(frozen=True)
class Squared(ColumnLoss):
    """For every column whose kind has no other."""

    kind = "squared"
    error_name, total_name = "mean squared error", "variance"

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        return (observed - outputs) ** 2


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

    def describe(self) -> list[dict[str, Any]]:
        return [
            {"loss": loss.kind, "parameters": asdict(loss), "columns": at}
            for loss, at in self.groups
        ]

    @classmethod
    def described(cls, groups: Sequence[Mapping[str, Any]]) -> "Distortion":
        def group(loss: str, parameters: dict[str, Any], columns: Sequence[int] | None) -> Group:
            if loss not in LOSSES:
                raise InputError(f'This dimscan does not have the loss "{loss}". Upgrade dimscan.')
            own = LOSSES[loss](**with_tuples(parameters))
            return Group(own, tuple(columns) if columns else None)

        return cls(tuple(group(**each) for each in groups))

    @cached_property
    def main(self) -> tuple[ColumnLoss, Any]:
        """The loss that decides how a search goes, with an index of its columns.

        That is the first, unless it is squared error and there is another.
        """
        return min(self._places, key=lambda each: each[0].kind == Squared.kind)

    @property
    def loss(self) -> ColumnLoss:
        return self.main[0]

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

    @property
    def has_shares(self) -> bool:
        """Whether some columns are levels or counts, for which least squares needs calibrating."""
        return any(group.loss.link == "shares" for group in self.groups)

    @property
    def suits_least_squares(self) -> bool:
        return all(g.loss.kind == "squared" or g.loss.link == "shares" for g in self.groups)

    def by_column(self, observed: Array, outputs: Array, backend: Backend = NUMPY) -> Array:
        return self.against(observed, backend)(outputs)

    def against(self, observed: Array, backend: Backend = NUMPY) -> Callable[[Array], Array]:
        """From outputs to the error of each cell of these rows."""
        own = [loss.against(backend.columns(observed, at), backend) for loss, at in self._places]

        def errors(outputs: Array) -> Array:
            pairs = zip(own, self._places, strict=True)
            return self._joined([f(backend.columns(outputs, at)) for f, (_, at) in pairs], backend)

        return errors

    def by_row(
        self, observed: FloatArray, outputs: FloatArray, holes: BoolArray | None = None
    ) -> FloatArray:
        """Cells in `holes` add nothing."""
        if holes is not None:
            return np.einsum("ij,ij->i", self.by_column(observed, outputs), ~holes)
        if self.is_plain_squared:
            return squares(observed - outputs)
        return self.by_column(observed, outputs).sum(axis=1, dtype=np.float64)

    def mean(self, outputs: FloatArray) -> FloatArray:
        """What the outputs expect: a scaled value, or each class's probability."""
        return self._joined([loss.expected(outputs[:, at]) for loss, at in self._places])

    def hits(
        self, observed: FloatArray, outputs: FloatArray, holes: BoolArray | None
    ) -> FloatArray:
        """(rows, classes or categories): 1 where the likeliest is the one that was observed."""
        loss, at = self.main
        return loss.hits(observed[:, at], outputs[:, at]) * self._present(holes)

    def scored_cells(self, observed: FloatArray, holes: BoolArray | None) -> FloatArray:
        """The same: 1 where there was one to get right."""
        loss, at = self.main
        return loss.asked(observed[:, at]) * self._present(holes)

    def _present(self, holes: BoolArray | None) -> BoolArray | bool:
        loss, at = self.main
        return holes is None or ~holes[:, at][:, loss.classed]

    def nearest_valid(self, scaled: FloatArray) -> FloatArray | None:
        parts = [loss.nearest_valid(scaled[:, at]) for loss, at in self._places]
        if any(each is None for each in parts):
            return None
        return np.asarray(self._joined(parts), scaled.dtype)

    def outputs_for(self, guesses: FloatArray) -> FloatArray:
        """Those that expect about these scaled values."""
        return self._joined([loss.outputs_for(guesses[:, at]) for loss, at in self._places])

    def null_outputs(self, columns: int) -> FloatArray:
        """(1, columns): the outputs with no variable."""
        every = np.arange(columns)
        return self._joined([loss.null_outputs(len(every[at]))[None] for loss, at in self._places])

    def free_outputs(self, columns: int) -> int:
        """How many can vary on their own."""
        return columns - sum(group.loss.constraints for group in self.groups)

    def shifted(self, origin: FloatArray) -> "Distortion":
        """For columns from which this has been subtracted."""
        losses = (loss.shifted(origin[at]) for loss, at in self._places)
        return Distortion(tuple(map(Group, losses, (each.columns for each in self.groups))))

    @cached_property
    def _places(self) -> list[tuple[ColumnLoss, Any]]:
        return [(loss, np.array(own) if own else slice(None)) for loss, own in self.groups]

    def _joined(self, parts: Sequence[Array], backend: Backend = NUMPY) -> Array:
        """The groups' results side by side, in the order of the columns."""
        if self.groups[0].columns is None:
            return parts[0]
        joined = backend.xp.concatenate(parts, axis=backend.axis)
        return backend.columns(joined, np.argsort(np.concatenate([at for _, at in self._places])))


SQUARED_ERROR = Distortion.of(Squared())


@dataclass(frozen=True)
class ShareLoss(ColumnLoss):
    """Of a row that is shared out among some columns, as by categories or counts.

    Its outputs are logits. It computes in float32, since each cell takes an exponential. A scaled
    column times `scale`, plus `mean`, is the transformed one.
    """

    link, in_nats = "shares", True
    calibrated_ranks: ClassVar[int]  # past these, ranks share their calibrations

    mean: tuple[float, ...]
    scale: tuple[float, ...]
    prior: tuple[float, ...]  # each column's share in the training rows, never 0

    @abstractmethod
    def values(self, observed: Array, backend: Backend = NUMPY) -> Array:
        """What was observed: 1 for a row's own level, or counts."""

    @abstractmethod
    def against(self, observed: Array, backend: Backend) -> Callable[[Array], Array]: ...

    @abstractmethod
    def working(self, values: FloatArray, outputs: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Each cell's slope and curvature of the log-likelihood, for a Newton step by column."""

    @property
    @abstractmethod
    def usual(self) -> FloatArray:
        """The size of each transformed column."""

    def deviance(self, observed: Array, outputs: Array, backend: Backend) -> Array:
        return self.against(observed, backend)(outputs)

    def null_outputs(self, columns: int) -> FloatArray:
        return np.log(self.prior)

    def shifted(self, origin: FloatArray) -> Self:
        return replace(self, mean=tuple((self.mean + origin * self.scale).tolist()))

    def outputs_for(self, guesses: FloatArray) -> FloatArray:
        return self.log_ratios(self.unscaled(guesses)) + np.log(self.prior)

    def unscaled(self, scaled: Array, backend: Backend = NUMPY) -> Array:
        mean, scale = map(backend.by_column, self._scaling)
        return in_precision(scaled, np.float32) * scale + mean

    def log_ratios(self, guesses: FloatArray) -> FloatArray:
        """ln(guess / usual), softened near 0: a least-squares guess at a share can be negative."""
        halves = np.maximum(guesses * (0.5 / self.usual), _LEAST_RATIO)
        return np.log(halves + np.sqrt(halves * halves + _SOFTNESS**2))

    @cached_property
    def _stored(self) -> FloatArray:
        return np.array([self.mean, self.scale])

    @cached_property
    def _scaling(self) -> FloatArray:
        return self._stored.astype(np.float32)


def as_tuple(values: FloatArray) -> tuple[float, ...]:
    """As a loss holds them."""
    return tuple(values.tolist())
