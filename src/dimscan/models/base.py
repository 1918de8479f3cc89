"""`Model`: what every method trains, and all that the rest of dimscan knows of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from dimscan.errors import InputError
from dimscan.numerics.arrays import FloatArray, IntArray

if TYPE_CHECKING:  # it needs the onnx extra
    from dimscan.models.onnx_graph import Tensor

_NO_ONNX = "This model has no form in ONNX. Export another --rank, or use dimscan encode."


class LinearTail(NamedTuple):
    """The variables after the first `start`: each adds a score of the residual times its axis."""

    start: int
    axes: FloatArray  # (variables, outputs)
    # (variables, outputs), which give the scores. None if the axes are orthonormal, and give them.
    readers: FloatArray | None = None


class Model(ABC):
    """Trained, in NumPy, and in scaled units. It knows nothing of files or of its training.

    One that serves several ranks is nested: its first K variables are its answer for rank K.
    Pickled estimators name its class, so that must stay where it was released.
    """

    @abstractmethod
    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        """(rows, inputs) to (rows, rank)."""

    @abstractmethod
    def decode(self, codes: FloatArray) -> FloatArray:
        """(rows, outputs), from as many variables as `codes` has columns."""

    @abstractmethod
    def to_arrays(self) -> dict[str, FloatArray]:
        """What is stored, and what its method loads it from."""

    # The rest is optional.

    @property
    def has_linear_encoder(self) -> bool:
        """Whether its variables are weighted sums of the inputs."""
        return False

    def identity(self) -> list[FloatArray]:
        """Their hash ties a file of codes to this decoder, so a released model's never change."""
        return [array for _, array in sorted(self.to_arrays().items())]

    def decode_each(self, codes: FloatArray, ranks: Sequence[int]) -> Iterator[FloatArray]:
        """The outputs at each of these ranks, which rise."""
        return (self.decode(codes[:, :rank]) for rank in ranks)

    def curved_variables(self, rank: int) -> int:
        """How many of the first `rank` could fill space. Later ones only correct them linearly."""
        return self.tail(rank).start

    def tail(self, rank: int) -> LinearTail:
        """Of its first `rank` variables. Their errors and effects have closed forms."""
        return LinearTail(rank, np.zeros((0, 0)))

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        """(rows, the tail's variables): what each of its axes is multiplied by."""
        return codes[:, self.tail(codes.shape[1]).start :]

    def kept_features(self, rank: int) -> IntArray | None:
        """If its variables are some of the input's features: which, by their place there."""
        return None

    def up_to(self, rank: int) -> Self:
        """Without what only higher ranks need, which keeps a pickle small."""
        return self

    def unprojected(self) -> Self:
        """With the quicker and rougher encoder that its own starts from, if it has one."""
        return self

    def in_float64(self) -> Self:
        """So that a row's result does not depend on the rows beside it."""
        return self

    def compact_decoder(self) -> tuple["Model", FloatArray | None]:
        """A model that decodes to fewer columns, and the orthonormal axes that those are on."""
        return self, None

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        """(inputs, rank): each variable's derivatives at this row, by central differences."""
        return self._differences(row, rank, np.full(len(row), step))

    def _differences(self, row: FloatArray, rank: int, steps: FloatArray) -> FloatArray:
        above, below = (self.encode(row + sign * np.diag(steps), rank) for sign in (1, -1))
        return np.asarray((above - below) / (2 * steps[:, None]))

    def decode_with_pullback(
        self, codes: FloatArray
    ) -> tuple[FloatArray, Callable[[FloatArray], FloatArray]]:
        """The outputs, and what turns a gradient in those into one in the codes.

        A model that has this, and its like in ONNX, can be `Projected`.
        """
        raise NotImplementedError

    def decode_with_pullback_in_onnx(
        self, codes: "Tensor", rank: int
    ) -> tuple["Tensor", Callable[["Tensor"], "Tensor"]]:
        raise InputError(_NO_ONNX)

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        raise InputError(_NO_ONNX)

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        raise InputError(_NO_ONNX)
