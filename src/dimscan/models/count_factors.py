"""Variables of counts that are fitted to each row, so that its depth sways none of them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.columns.shares import Counts
from dimscan.models.base import Model
from dimscan.models.kernel_decoder import KernelDecoder
from dimscan.numerics.arrays import FloatArray
from dimscan.numerics.glm_pca import LONGEST_STEP, MOST_STEPS, RETREAT, SETTLED, SLACK, projected

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class CountFactors(Model):
    """The codes are weighted sums of the likeliest factors under `loadings`.

    To find those is a convex problem, so the codes cannot tear.
    """

    loss: Counts
    loadings: FloatArray  # (factors + 1, features)
    weights: FloatArray  # (factors, rank)
    decoder: KernelDecoder

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray], loss: Counts) -> Self:
        return cls(loss, arrays["loadings"], arrays["weights"], KernelDecoder.of(arrays))

    def to_arrays(self) -> dict[str, FloatArray]:
        return {"loadings": self.loadings, "weights": self.weights} | self.decoder.named()

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        counts = self.loss.values(inputs)[:, :-1]
        return projected(counts, self.loadings, self.loss.dispersion) @ self.weights

    def decode(self, codes: FloatArray) -> FloatArray:
        """With an output for the column of totals, which nothing reads."""
        return np.pad(self.decoder(codes), ((0, 0), (0, 1)))

    def in_float64(self) -> Self:
        return replace(
            self, loadings=self.loadings.astype(np.float64), decoder=self.decoder.in_float64()
        )

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        return self.decoder.in_onnx(codes).beside(codes.columns([0]))

    def encode_in_onnx(self, inputs: "Tensor", rank: int) -> "Tensor":
        """The steps of `projected`, written out. A row that has settled moves no more."""
        logs, features = inputs * self.loss.scale + self.loss.mean, self.loadings.shape[1]
        factors = logs.columns([features]).apply("Exp") / self.loss.depth
        counts = (logs.columns(range(features)).apply("Exp") - 1).apply("Max", 0) * factors
        rank = len(self.weights)
        codes = moves = counts.columns([0] * rank) * 0
        least, slack = codes.columns([0]) + 1e38, counts.row_sums() * SLACK
        unsettled = slack * 0 + 1
        for _ in range(MOST_STEPS):
            tried = codes + moves
            losses, slopes, ahead = self._newton_step(counts, tried, rank)
            better = losses.apply("Less", least + slack)
            near = (slopes * ahead).row_sums().apply("Less", SETTLED).cast(np.float32)
            ahead /= ((ahead * ahead).row_sums().apply("Sqrt") / LONGEST_STEP).apply("Max", 1)
            done = better.choose(near, near * 0) * unsettled
            codes, least = better.choose(tried, codes) + ahead * done, better.choose(losses, least)
            moves = better.choose(ahead, moves * RETREAT) * (unsettled := unsettled - done)
        return codes @ self.weights

    def _newton_step(
        self, counts: "Tensor", codes: "Tensor", rank: int
    ) -> tuple["Tensor", "Tensor", "Tensor"]:
        """Each row's matrix lies flat in a row, as its lines end to end."""
        loadings, alpha = self.loadings.astype(np.float64), self.loss.dispersion
        terms, (first, second) = loadings[:-1].T, np.indices((rank, rank)).reshape(2, -1)
        logs = (codes @ terms.T + loadings[-1]).apply("LogSoftmax", axis=1)
        shares = logs.apply("Exp")
        means = shares * counts.row_sums()
        losses = (codes * codes).row_sums() / 2 - (counts * logs).row_sums()
        residuals, weights = counts - means, means
        if alpha:
            spreads = means * alpha + 1
            losses += ((counts + 1 / alpha) * spreads.apply("Log")).row_sums()
            residuals = residuals / spreads
            weights = means * (counts * alpha + 1) / spreads / spreads
        centres, pulls = shares @ terms, weights @ terms
        slopes = residuals @ terms - centres * residuals.row_sums() - codes
        crossed = (centres * weights.row_sums() - pulls).columns(first) * centres.columns(second)
        curvatures = weights @ (terms[:, first] * terms[:, second]) + np.eye(rank).ravel()
        curvatures += crossed - centres.columns(first) * pulls.columns(second)
        ahead = slopes
        for k in range(rank):  # Gauss–Jordan elimination
            pivot = curvatures.columns([k * rank + k])
            factors = (curvatures.columns(np.arange(rank) * rank + k) - np.eye(rank)[k]) / pivot
            ahead -= factors * ahead.columns([k])
            curvatures -= factors.columns(first) * curvatures.columns(k * rank + second)
        return losses, slopes, ahead
