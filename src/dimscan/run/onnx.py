"""A codec as two ONNX graphs, traced from the code that `encode` and `decode` run.

They compute in float32, since runtimes for GPUs and browsers lack float64. That is used only to
scale a transformed feature that float32 would blur.
"""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import fields, replace
from itertools import compress
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from dimscan.columns.categories import Category
from dimscan.columns.scaling import Scaler
from dimscan.errors import InputError, require
from dimscan.io.atomic import atomically
from dimscan.models.codec import Codec
from dimscan.models.kernel import OwnColumns
from dimscan.numerics.arrays import FloatArray
from dimscan.progress import Progress
from dimscan.wording import listed

_MOST_OFFSET = 1e3  # a column's mean over its spread, up to which four digits are kept


def export_onnx(
    codec: Codec,
    features: Sequence[str],
    codes: Sequence[str],
    origin: str,
    folder: Path,
    progress: Progress,
    order: Sequence[int] = (),
) -> list[Path]:
    """The encoder's file and the decoder's. Neither takes its name until both are written.

    The graphs have the variables in any `order` that is given, and `codes` names them in that.
    """
    if folder.is_file() or (folder.suffix == ".onnx" and not folder.is_dir()):
        raise InputError.of(
            "{--onnx} takes a folder, for encoder.onnx and decoder.onnx, and {path} names a file. "
            "For example: {--onnx:model}.",
            path=folder,
        )
    require("onnx", "onnx", "Exporting to ONNX")
    if codec.filler:
        progress.warning(
            "The graphs fill no holes, and give NaN for a row that has one. Run dimscan impute on "
            "such rows first."
        )
    categories = _categories(codec, features)
    if texts := [name for name, each in categories.items() if each.levels.numbers() is None]:
        progress.notice(
            f"The graphs take and give a number for each level of {listed(texts)}. Their metadata "
            'lists those, under "levels".'
        )
    sides = _sides(codec, features)
    if blurred := [name for names, own in sides for name in compress(names, own.beyond_float32)]:
        progress.warning(
            f"The graphs take and give float32, which keeps fewer than four digits of the range of "
            f"{listed(blurred)}. If that is too few, subtract their offsets and fit again."
        )
    files = graphs(codec, features, codes, origin, order)
    with ExitStack() as unfinished:
        for name, content in files.items():
            unfinished.enter_context(atomically(folder / name)).write_bytes(content)
    return [folder / name for name in files]


def graphs(
    codec: Codec,
    features: Sequence[str],
    codes: Sequence[str],
    origin: str,
    order: Sequence[int] = (),
) -> dict[str, bytes]:
    """By file name. Each carries the names of its columns, in order."""
    from dimscan.models.onnx_graph import Graph  # which needs the extra

    metadata = {"features": json.dumps(features), "codes": json.dumps(codes), "model": origin}
    if given := codec.given.names if codec.given else ():
        metadata["given"] = json.dumps(given)
    if categories := _categories(codec, features):
        levels = {
            name: list(zip(_level_numbers(each).tolist(), each.levels.labels, strict=False))
            for name, each in categories.items()
        }
        metadata["levels"] = json.dumps(levels)
    result = "features"
    if targets := codec.targets:
        result = "probabilities" if targets.task.classes else "targets"
        metadata[result] = json.dumps(targets.outputs)
    encoder = Graph("features", len(features) + len(given))
    decoder = Graph("codes", width := len(codes) + len(given))
    encoded, inputs = _encode(codec, encoder.input), decoder.input
    if list(order) != sorted(order):
        encoded = encoded[:, list(order)]
        inputs = inputs[:, [*np.argsort(order), *range(len(codes), width)]]
    return {
        "encoder.onnx": encoder.to_bytes(encoded, "codes", metadata),
        "decoder.onnx": decoder.to_bytes(_decode(codec, inputs), result, metadata),
    }


def _sides(codec: Codec, features: Sequence[str]) -> list[tuple[Sequence[str], Scaler]]:
    """The names and the scaler of the features, and of any given columns."""
    given = [(codec.given.names, codec.given.scaler)] if codec.given else []
    return [(features, codec.scaler), *given]


def _categories(codec: Codec, features: Sequence[str]) -> dict[str, Category]:
    sides = _sides(codec, features)
    return {names[each.column]: each for names, own in sides for each in own.transforms.categories}


def _with_given(codec: Codec, first: Any, inputs: Any) -> Any:
    """`first`, followed by the given columns at the end of a graph's `inputs`, expanded."""
    if not (given := codec.given):
        return first
    scaled = _InGraph.of(given.scaler).apply(inputs[:, -len(given.names) :])
    return np.hstack([first, given.expanded(scaled)])


def _encode(codec: Codec, inputs: Any) -> Any:
    scaler, kept, rank = _InGraph.of(codec.scaler), codec.kept_features, codec.rank
    if kept is not None and not scaler.transforms.is_relative:
        return inputs[:, kept]
    values = inputs[:, : len(scaler.low)]
    whole = _with_given(codec, scaled := scaler.apply(values), inputs)
    codes = (
        codec.model.encode(whole, rank)[:, :rank] if kept is None else scaler.undo(scaled)[:, kept]
    )
    codes = np.where(scaler.transforms.is_empty(values)[:, None], np.nan, codes)
    return codes + _nan_if_missing(inputs) + _nan_if_missing(whole)


def _decode(codec: Codec, inputs: Any) -> Any:
    model, codes = codec.model, _with_given(codec, inputs[:, : codec.rank], inputs)
    if isinstance(own := model.encoder, OwnColumns):  # whose codes have numbers for levels too
        own = replace(own, scaler=_InGraph.of(own.scaler))
        model = replace(model, encoder=own, decoder=own)
    scaled = codec.distortion.mean(model.decode(codes))
    return _InGraph.of(codec.output_scaler).undo(scaled).astype(np.float32) + _nan_if_missing(codes)


class _InGraph(Scaler):
    """It takes and gives a number for each level, and loses nothing of an offset in float32."""

    @classmethod
    def of(cls, scaler: Scaler) -> Self:
        return cls(*(getattr(scaler, each.name) for each in fields(Scaler)))

    def apply(self, values: Any) -> Any:
        values = values.cast(self._precision)
        for each in self.transforms.categories:
            numbers = _level_numbers(each)
            own = (values[:, [each.column]] == numbers).astype(values.dtype)
            positions = own @ np.arange(len(numbers))[:, None]
            values[:, [each.column]] = positions / own.sum(1, keepdims=True)  # NaN for a new level
        keep, (mean, rest) = self.varying, self._mean_in_parts
        centred = self.transforms.apply(values)[:, keep] - mean[keep] - rest[keep]
        return cast(Any, centred / self.scale[keep]).cast(np.float32)

    def undo(self, scaled: Any) -> Any:
        keep, (mean, rest) = self.varying, self._mean_in_parts
        spread = scaled.cast(self._precision)[:, np.maximum(np.cumsum(keep) - 1, 0)]
        values = self.transforms.undo(spread * (self.scale * keep) + rest + mean)
        values[:, ~self.modelled] = self.constants[~self.modelled]
        for each in self.transforms.categories:
            numbers, own = _level_numbers(each), values[:, [each.column]]
            chosen = (own == np.arange(len(numbers))).astype(own.dtype)
            values[:, [each.column]] = chosen @ numbers[:, None] + own * 0  # NaN stays so
        return values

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


def _level_numbers(category: Category) -> FloatArray:
    """What stands for each level in a graph: its label if that is a number, or its position."""
    numbers = category.levels.numbers()
    if numbers is None or len(np.unique(numbers.astype(np.float32))) < len(numbers):
        numbers = np.arange(len(category.levels.labels) or 1.0)
    return numbers.astype(np.float32).astype(np.float64)


def _nan_if_missing(values: Any) -> Any:
    """0 for a complete row. A constant feature is otherwise neither read nor computed."""
    sums = values.sum(axis=1, keepdims=True)
    return sums - sums
