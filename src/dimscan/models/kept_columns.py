"""Some of the input's own columns as the variables, under a curved decoder."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from dimscan.columns.scaling import Scaler
from dimscan.models.base import LinearTail, Model
from dimscan.models.kernel_decoder import KernelDecoder
from dimscan.models.residual_regression import ResidualRegression
from dimscan.numerics.arrays import FloatArray, IntArray

if TYPE_CHECKING:
    from dimscan.models.onnx_graph import Tensor


@dataclass(frozen=True)
class KeptColumns(Model):
    """Its codes are in the input's units, so that an angle's cosine and sine are one variable.

    The decoder reads the leading features. Any others, none of which is an angle, correct what it
    gives. A reconstruction gives the kept features back as they are.
    """

    features: IntArray  # among the input's, most useful first
    scaler: Scaler  # of all the features
    decoder: KernelDecoder
    further: ResidualRegression
    axes: FloatArray | None  # (components, columns), of which the decoder gives the scores

    @classmethod
    def of(cls, arrays: Mapping[str, FloatArray], scaler: Scaler, axes: FloatArray | None) -> Self:
        """`axes` are all of PCA's, or None for a prediction."""
        decoder, features = KernelDecoder.of(arrays), arrays["features"].astype(np.int64)
        used = None if axes is None else axes[: decoder.slopes.shape[1]]
        return cls(features, scaler, decoder, ResidualRegression.of(arrays), used)

    def to_arrays(self) -> dict[str, FloatArray]:
        own: dict[str, FloatArray] = {"features": np.asarray(self.features, np.dtype("int64"))}
        return own | self.decoder.named() | self.further.named()

    def kept_features(self, rank: int) -> IntArray:
        return self.features[:rank]

    def encode(self, inputs: FloatArray, rank: int) -> FloatArray:
        kept = self.features[:rank]
        return self.scaler.of_features(kept).undo(inputs[:, self.scaler.columns_of(kept)])

    def decode(self, codes: FloatArray) -> FloatArray:
        outputs, scores = self._head_and_scores(codes)
        return outputs + scores @ self.further.axes[: scores.shape[1]] if scores.size else outputs

    def tail(self, rank: int) -> LinearTail:
        columns = self.scaler.columns_of(self.features[self._own : rank])
        if len(columns) > max(0, rank - self._own):  # a category adds several scores
            return super().tail(rank)
        picks = np.zeros((self.further.axes.shape[1], len(columns)))
        picks[columns, np.arange(len(columns))] = 1
        return self.further.tail(self._own, picks)

    def tail_scores(self, codes: FloatArray) -> FloatArray:
        return self._head_and_scores(codes)[1]

    def in_float64(self) -> Self:
        return replace(self, decoder=self.decoder.in_float64())

    def decode_in_onnx(self, codes: "Tensor", rank: int) -> "Tensor":
        """From the kept features as their own scaler gives them."""
        own, later, columns = self._places(rank)
        outputs = self.decoder.in_onnx(codes.columns(own))
        if self.axes is None:
            return outputs
        width = self.axes.shape[1]
        outputs, sources = outputs @ self.axes, np.arange(width)
        sources[columns[own]] = width + own
        outputs = outputs.beside(codes).columns(sources)
        if not later.size:
            return outputs
        missed = codes.columns(later) - outputs.columns(columns[later])
        return outputs + missed @ self.further.corrections(len(later))

    @cached_property
    def _own(self) -> int:
        owners = np.sort(self._all_kept.owners)
        return int(owners[len(owners) - len(self.further.axes) - 1]) + 1

    @cached_property
    def _all_kept(self) -> Scaler:
        return self.scaler.of_features(self.features)

    def _places(self, rank: int) -> tuple[IntArray, IntArray, IntArray]:
        """Among the kept columns, the decoder's and the others; and each one's place among all."""
        owners = self._all_kept.owners[self._all_kept.owners < rank]
        own = np.flatnonzero(owners < self._own)
        later = np.argsort(owners, kind="stable")[len(own) :]
        return own, later, self.scaler.columns_of(self.features[:rank])

    def _head_and_scores(self, codes: FloatArray) -> tuple[FloatArray, FloatArray]:
        own, later, columns = self._places(codes.shape[1])
        kept = self.scaler.of_features(self.features[: codes.shape[1]]).apply(codes)
        outputs = self.decoder(kept[:, own])
        if self.axes is not None:
            outputs = outputs @ self.axes
            outputs[:, columns[own]] = kept[:, own]
        return outputs, self.further.scores(kept[:, later] - outputs[:, columns[later]])
