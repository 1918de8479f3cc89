"""A least-squares model's guesses at levels or counts, turned into logits column by column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from dimscan.columns.distortion import Distortion, ShareLoss
from dimscan.numerics.arrays import FloatArray, IntArray


@dataclass(frozen=True)
class Calibration:
    """logit = a + b × ln(guess / usual) + c × guess, where a guess is the unscaled output.

    The logarithm suits a rare level or a small count, and the guess itself a common or a large one.
    """

    loss: ShareLoss
    columns: IntArray  # the outputs that it scores
    ranks: IntArray  # rising. Each has coefficients, which serve until the next
    coefficients: FloatArray  # (ranks, 3, columns)

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray], distortion: Distortion) -> Self | None:
        """None for a model that was stored without one."""
        if "calibration" not in arrays:
            return None
        ranks = arrays["calibration_ranks"].astype(np.int64)
        return cls(*share_loss(distortion), ranks, arrays["calibration"])

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"calibration": self.coefficients, "calibration_ranks": np.asarray(self.ranks)}

    def logits(self, outputs: FloatArray, rank: int) -> FloatArray:
        whole = len(self.columns) == outputs.shape[1] and (np.diff(self.columns) == 1).all()
        guesses = self.loss.unscaled(outputs if whole else outputs[:, self.columns])
        a, b, c = self.coefficients[np.searchsorted(self.ranks, rank, side="right") - 1]
        logits: FloatArray = a + b * self.loss.log_ratios(guesses) + c * guesses
        if whole:
            return logits
        result = outputs.copy()
        result[:, self.columns] = logits
        return result

    def up_to(self, rank: int) -> Self:
        needed = self.ranks <= max(rank, self.ranks[0])
        return replace(self, ranks=self.ranks[needed], coefficients=self.coefficients[needed])


def share_loss(distortion: Distortion) -> tuple[ShareLoss, IntArray]:
    """With its columns. A run has at most one."""
    loss, columns = distortion.main
    assert isinstance(loss, ShareLoss)
    return loss, np.arange(len(loss.mean)) if isinstance(columns, slice) else columns
