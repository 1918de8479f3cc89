"""A least-squares model's guesses at levels or counts, turned into logits column by column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.shares import LEAST_RATIO, SOFTNESS, Categories, ShareLoss
from dimscan.models.base import Model
from dimscan.numerics.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor

CALIBRATION = "calibration"


@dataclass(frozen=True)
class Calibrated(Model):
    """logit = a + b × ln(guess / usual) + c × guess, where a guess is the unscaled output.

    The logarithm suits a rare level or a small count, and the guess itself a common or a large one.
    """

    model: Model
    loss: ShareLoss
    columns: IntArray  # the outputs that it scores
    ranks: IntArray  # rising. Each has coefficients, which serve until the next
    coefficients: FloatArray  # (ranks, 3, columns)

    @classmethod
    def of(cls, model: Model, distortion: Distortion, arrays: Mapping[str, FloatArray]) -> Self:
        ranks = arrays[f"{CALIBRATION}_ranks"].astype(np.int64)
        return cls(model, *share_loss(distortion), ranks, arrays[CALIBRATION])

    def to_arrays(self) -> dict[str, FloatArray]:
        own = {CALIBRATION: self.coefficients, f"{CALIBRATION}_ranks": self.ranks}
        return self.model.to_arrays() | own  # type: ignore[return-value]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        return self.model.encode(inputs, rank)

    def decode(self, codes: FloatArray) -> FloatArray:
        return self._logits(self.model.decode(codes), codes.shape[1])

    def decode_each(self, codes: FloatArray, ranks: Sequence[int]) -> Iterator[FloatArray]:
        return map(self._logits, guesses_by_rank(self.model, codes, ranks), ranks)

    def _logits(self, outputs: FloatArray, rank: int) -> FloatArray:
        whole = len(self.columns) == outputs.shape[1] and (np.diff(self.columns) == 1).all()
        guesses = self.loss.unscaled(outputs if whole else outputs[:, self.columns])
        a, b, c = self._at(rank)
        logits: FloatArray = a + b * self.loss.log_ratios(guesses) + c * guesses
        if whole:
            return logits
        result = outputs.copy()
        result[:, self.columns] = logits
        return result

    def _at(self, rank: int) -> FloatArray:
        return np.asarray(self.coefficients[np.searchsorted(self.ranks, rank, side="right") - 1])

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        outputs, (a, b, c) = self.model.decode_in_onnx(codes, rank), self._at(rank)
        guesses = outputs.columns(self.columns) * self.loss.scale + self.loss.mean
        halves = (guesses * (0.5 / self.loss.usual)).apply("Max", LEAST_RATIO)
        logs = (halves + (halves * halves + SOFTNESS**2).apply("Sqrt")).apply("Log")
        width = self.model.decode(np.zeros((1, rank))).shape[1]
        return outputs.replaced(width, {tuple(self.columns): logs * b + guesses * c + a})

    # Its variables are the model's.

    @property
    def has_linear_encoder(self) -> bool:
        return self.model.has_linear_encoder

    def identity(self) -> list[FloatArray]:
        return self.model.identity()

    def curved_variables(self, rank: int) -> int:
        return self.model.tail(rank).start

    def kept_features(self, rank: int) -> IntArray | None:
        return self.model.kept_features(rank)

    def up_to(self, rank: int) -> Self:
        needed = self.ranks <= max(rank, self.ranks[0])
        return type(self)(
            self.model.up_to(rank),
            self.loss,
            self.columns,
            self.ranks[needed],
            self.coefficients[needed],
        )

    def in_float64(self) -> Self:
        return replace(self, model=self.model.in_float64())

    def slopes(self, row: FloatArray, rank: int, step: float) -> FloatArray:
        return self.model.slopes(row, rank, step)

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        return self.model.encode_in_onnx(inputs, rank)


def share_loss(distortion: Distortion) -> tuple[ShareLoss, IntArray]:
    """With its columns. A run has at most one."""
    ((loss, columns),) = (each for each in distortion.groups if isinstance(each.loss, ShareLoss))
    assert isinstance(loss, ShareLoss)
    return loss, np.array(columns or range(len(loss.mean)))


def category_loss(distortion: Distortion) -> tuple[Categories, IntArray]:
    """The same, of a run that has categories."""
    loss, columns = share_loss(distortion)
    assert isinstance(loss, Categories)
    return loss, columns


def uncalibrated(model: Model) -> Model:
    return model.model if isinstance(model, Calibrated) else model


def hidden_guesses(model: Model, distortion: Distortion, codes: FloatArray) -> FloatArray:
    """Scaled values for cells that the encoder did not see.

    A calibration was fitted to levels that it saw, and would be far too sure of these.
    """
    if isinstance(model, Calibrated):
        return model.model.decode(codes)
    return distortion.mean(model.decode(codes))


def guesses_by_rank(model: Model, codes: FloatArray, ranks: Sequence[int]) -> Iterator[FloatArray]:
    """A least-squares model's outputs at these rising ranks. A linear tail is added bit by bit."""
    tail, scores, done = model.tail(ranks[-1]), None, 0
    for rank in ranks:
        if rank <= tail.start:
            yield model.decode(codes[:, :rank])
            continue
        if scores is None:
            scores, outputs = model.tail_scores(codes), model.decode(codes[:, : tail.start])
        added = slice(done, done := rank - tail.start)
        yield (outputs := outputs + scores[:, added] @ tail.axes[added])
