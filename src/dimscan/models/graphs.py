"""A codec's two halves as graphs, traced from the code that `encode` and `decode` run.

They compute in float32, since runtimes for GPUs and browsers lack float64. That is used only to
scale a transformed feature that float32 would blur.
"""

from dataclasses import fields, replace
from typing import Any, Self, cast

import numpy as np

from dimscan.columns.categories import Category
from dimscan.columns.scaling import Scaler
from dimscan.models.codec import Codec
from dimscan.models.kernel import OwnColumns
from dimscan.models.tracing import looked_up
from dimscan.numerics.arrays import FloatArray

_MOST_OFFSET = 1e3  # a column's mean over its spread, up to which four digits are kept


class InGraph(Scaler):
    """It takes and gives a number for each level, and loses nothing of an offset in float32."""

    @classmethod
    def of(cls, scaler: Scaler) -> Self:
        return cls(*(getattr(scaler, each.name) for each in fields(Scaler)))

    @staticmethod
    def level_numbers(category: Category) -> FloatArray:
        """What stands for each level: its label if that is a number, or else its position."""
        numbers = category.levels.numbers()
        if numbers is None or len(np.unique(numbers.astype(np.float32))) < len(numbers):
            numbers = np.arange(len(category.levels.labels) or 1.0)
        return numbers.astype(np.float32).astype(np.float64)

    def apply(self, values: Any) -> Any:
        values = values.cast(self._precision)
        for each in self._numbered:
            numbers = self.level_numbers(each)
            own = (values[:, [each.column]] == numbers).astype(values.dtype)
            positions = (own * np.arange(len(numbers))).sum(1, keepdims=True)
            values[:, [each.column]] = positions / own.sum(1, keepdims=True)  # NaN for a new level
        keep, (mean, rest) = self.varying, self._mean_in_parts
        centred = self.transforms.apply(values)[:, keep] - mean[keep] - rest[keep]
        return cast(Any, centred / self.scale[keep]).cast(np.float32)

    def undo(self, scaled: Any) -> Any:
        keep, (mean, rest) = self.varying, self._mean_in_parts
        spread = scaled.cast(self._precision)[:, np.maximum(np.cumsum(keep) - 1, 0)]
        values = self.transforms.undo(spread * (self.scale * keep) + rest + mean)
        values[:, ~self.modelled] = self.constants[~self.modelled]
        for each in self._numbered:
            values[:, [each.column]] = looked_up(self.level_numbers(each), values[:, [each.column]])
        return values

    @property
    def _numbered(self) -> tuple[Category, ...]:
        return self.transforms.categories

    @property
    def _mean_in_parts(self) -> tuple[FloatArray, FloatArray]:
        """As float32 holds it, and what that leaves."""
        rounded = self.mean.astype(np.float32).astype(np.float64)
        return rounded, self.mean - rounded

    @property
    def _precision(self) -> type[np.floating]:
        is_blurred = self.varying & (np.abs(self.mean) > _MOST_OFFSET * self.scale)
        own = (at for kind, at in self.transforms.places(len(self.low)) if kind.has_range)
        return np.float64 if any(is_blurred[at].any() for at in own) else np.float32


class ByPosition(InGraph):
    """Its levels are positions, as a codec's own are."""

    _numbered = ()


def encoded(codec: Codec, inputs: Any) -> Any:
    """From a graph's features, which any given columns follow."""
    scaler, kept, rank = InGraph.of(codec.scaler), codec.kept_features, codec.rank
    if kept is not None and not scaler.transforms.is_relative:
        return inputs[:, kept]
    values = inputs[:, : len(scaler.low)]
    whole = _with_given(codec, scaled := scaler.apply(values), inputs, InGraph)
    codes = (
        codec.model.encode(whole, rank)[:, :rank] if kept is None else scaler.undo(scaled)[:, kept]
    )
    codes = np.where(scaler.transforms.is_empty(values)[:, None], np.nan, codes)
    return codes + _nan_if_missing(inputs) + _nan_if_missing(whole)


def decoded(codec: Codec, inputs: Any, form: type[InGraph] = InGraph) -> Any:
    """From a graph's variables, which any given columns follow."""
    model, codes = codec.model, _with_given(codec, inputs[:, : codec.rank], inputs, form)
    if isinstance(own := model.encoder, OwnColumns):  # whose codes have numbers for levels too
        own = replace(own, scaler=form.of(own.scaler))
        model = replace(model, encoder=own, decoder=own)
    scaled = codec.distortion.mean(model.decode(codes))
    return form.of(codec.output_scaler).undo(scaled).astype(np.float32) + _nan_if_missing(codes)


def _with_given(codec: Codec, first: Any, inputs: Any, form: type[InGraph]) -> Any:
    """`first`, followed by the given columns at the end of a graph's `inputs`, expanded."""
    if not (given := codec.given):
        return first
    scaled = form.of(given.scaler).apply(inputs[:, -len(given.names) :])
    return np.hstack([first, given.expanded(scaled)])


def _nan_if_missing(values: Any) -> Any:
    """0 for a complete row. A constant feature is otherwise neither read nor computed."""
    sums = values.sum(axis=1, keepdims=True)
    return sums - sums
