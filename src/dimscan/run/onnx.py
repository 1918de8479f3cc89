"""A codec as two ONNX graphs.

They follow `Codec` step by step, in float32, since runtimes for GPUs and browsers lack float64.
That is used only to scale a feature whose logarithm float32 would blur.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.scaling import Scaler
from dimscan.columns.shares import LARGEST_LOGIT, Categories, Counts
from dimscan.columns.transforms import SEAM, TURN, Angle, Category
from dimscan.models.codec import Codec
from dimscan.models.kernel import OwnColumns
from dimscan.models.onnx_graph import Graph
from dimscan.numerics.arrays import FloatArray, IntArray

_MOST_LOG_OFFSET = 1e3  # a logarithm's mean over its spread, up to which four digits are kept

Tensor = Any  # of a `Graph`, which stands in for an array


def graphs(
    codec: Codec, features: Sequence[str], codes: Sequence[str], origin: str
) -> dict[str, bytes]:
    """By file name. Each carries the names of its columns, in order."""
    metadata = {"features": json.dumps(features), "codes": json.dumps(codes), "model": origin}
    if categories := codec.scaler.transforms.categories:
        metadata["levels"] = json.dumps(
            {
                features[each.column]: list(
                    zip(_level_numbers(each).tolist(), each.levels.labels, strict=False)
                )
                for each in categories
            }
        )
    result = "features"
    if targets := codec.targets:
        result = "probabilities" if targets.task.classes else "targets"
        metadata[result] = json.dumps(targets.outputs)
    encoder, decoder = Graph("features", len(features)), Graph("codes", len(codes))
    encoded = _encode(codec, encoder.input)
    decoded = _decode(codec, decoder.input)
    return {
        "encoder.onnx": encoder.to_bytes(encoded, "codes", metadata),
        "decoder.onnx": decoder.to_bytes(decoded, result, metadata),
    }


class _TracedScaler(Scaler):
    """For own columns, whose decoder scales its codes."""

    def of_features(self, features: Sequence[int] | IntArray) -> Scaler:
        return _TracedScaler(**vars(super().of_features(features)))

    def apply(self, values: Tensor) -> Tensor:
        return _scale(self, values)


def _encode(codec: Codec, values: Tensor) -> Tensor:
    if (kept := codec.kept_features) is not None:
        is_counts = codec.scaler.transforms.depth
        return values[:, kept] / _row_sums(values) if is_counts else values[:, kept]
    return codec.model.encode(_scale(codec.scaler, values), codec.rank) + _nan_if_missing(values)


def _decode(codec: Codec, codes: Tensor) -> Tensor:
    model = codec.model
    if isinstance(model.encoder, OwnColumns):
        own = replace(model.encoder, scaler=_TracedScaler(**vars(codec.scaler)))
        model = replace(model, encoder=own, decoder=own)
    scaled = _mean(codec.distortion, model.decode(codes))
    return _unscale(codec.output_scaler, scaled).cast(np.float32) + _nan_if_missing(codes)


def _mean(distortion: Distortion, outputs: Tensor) -> Tensor:
    if distortion.is_categorical:
        return _softmax(outputs)
    for loss, columns in distortion.groups:
        if isinstance(loss, Counts):
            logs = np.log1p(_softmax(outputs[:, :-1]) * loss.depth)
            return (np.hstack([logs, outputs[:, :1]]) - loss.mean) / loss.scale
        if isinstance(loss, Categories):
            logits = outputs[:, columns].clip(-LARGEST_LOGIT, LARGEST_LOGIT)
            own = np.split(np.arange(len(loss.mean)), loss.starts[1:])
            shares = np.hstack([_softmax(logits[:, at]) for at in own])
            outputs[:, columns] = (shares - loss.mean) / loss.scale
        elif columns and loss.link == "softmax":
            outputs[:, columns] = _softmax(outputs[:, columns])
    return outputs


def _softmax(logits: Tensor) -> Tensor:
    powers = np.exp(logits - logits.max(axis=1, keepdims=True))
    return powers / _row_sums(powers)


def _row_sums(values: Tensor) -> Tensor:
    return values.sum(axis=1, keepdims=True)


def _level_numbers(category: Category) -> FloatArray:
    """What stands for each level in a graph: its label if that is a number, or its position."""
    numbers = category.levels.numbers()
    exact = numbers is not None and len(np.unique(numbers.astype(np.float32))) == len(numbers)
    found = (
        numbers if exact and numbers is not None else np.arange(len(category.levels.labels) or 1)
    )
    return found.astype(np.float32).astype(np.float64)


def _precision(scaler: Scaler) -> type[np.floating]:
    logged = [column for column, _ in scaler.transforms.logs if scaler.varying[column]]
    is_blurred = np.abs(scaler.mean[logged]) > _MOST_LOG_OFFSET * scaler.scale[logged]
    return np.float64 if is_blurred.any() else np.float32


def _split(numbers: FloatArray) -> tuple[FloatArray, FloatArray]:
    """As float32 holds them, and what that leaves. In turn, they lose nothing of an offset."""
    rounded = numbers.astype(np.float32).astype(np.float64)
    return rounded, numbers - rounded


def _scale(scaler: Scaler, values: Tensor) -> Tensor:
    values, features, keep = values.cast(_precision(scaler)), len(scaler.low), scaler.varying
    added = np.zeros((len(values), len(keep) - scaler.transforms.reads_counts - features))
    transformed: Tensor = np.hstack([values, added]) if added.size else values.copy()
    if logs := scaler.transforms.logs:
        columns, offsets = zip(*logs, strict=True)
        transformed[:, columns] = np.log(values[:, columns] + offsets)
    for sine, (column, period, _) in enumerate(scaler.transforms.angles, features):
        phases = np.fmod(values[:, [column]], period) * (TURN / period)
        transformed[:, [column, sine]] = np.hstack([np.cos(phases), np.sin(phases)]) * (
            period / TURN
        )
    for category, places in scaler.transforms.level_columns(features):
        numbers = _level_numbers(category)
        own = (values[:, [category.column]] == numbers).cast(values.dtype)
        pooling = np.minimum(np.arange(len(numbers)), category.width - 1)[:, None] == range(
            len(places)
        )
        transformed[:, places] = own @ pooling / _row_sums(own)  # a new level gives NaN
    if depth := scaler.transforms.depth:
        totals = _row_sums(values)
        transformed = np.log1p((values / totals if depth.shares else values) * depth.usual)
        transformed = np.hstack([transformed, np.log(totals)]) if depth.shares else transformed
    mean, rest = _split(scaler.mean[keep])
    scaled = (transformed[:, np.flatnonzero(keep)] - mean - rest) / scaler.scale[keep]
    return scaled.cast(np.float32)


def _unscale(scaler: Scaler, scaled: Tensor) -> Tensor:
    keep, features = scaler.varying, len(scaler.low)
    scaled, (mean, rest) = scaled.cast(_precision(scaler)), _split(scaler.mean)
    spread = scaled[:, np.maximum(np.cumsum(keep) - 1, 0)] * (scaler.scale * keep)
    transformed = spread + rest + mean
    values = transformed[:, :features]
    if logs := scaler.transforms.logs:
        columns, offsets = zip(*logs, strict=True)
        values[:, columns] = np.maximum(np.exp(transformed[:, columns]) - offsets, 0)
    for sine, angle in enumerate(scaler.transforms.angles, features):
        if scaler.modelled[angle.column]:
            cosines, sines = transformed[:, angle.column], transformed[:, sine]
            values[:, angle.column] = _angle(cosines, sines, angle)
    for category, places in scaler.transforms.level_columns(features):
        likeliest = (transformed[:, places] * category.shares()).argmax(axis=1, keepdims=True)
        is_level = (likeliest == np.arange(len(places))).cast(values.dtype)
        values[:, [category.column]] = is_level @ _level_numbers(category)[: len(places), None]
    if depth := scaler.transforms.depth:
        values = np.maximum(np.expm1(values), 0) / depth.usual
    if scaler.modelled.all():
        return values
    constants = scaler.constants
    for each in scaler.transforms.categories:
        if np.isfinite(place := constants[each.column]):
            constants[each.column] = _level_numbers(each)[int(place)]
    return values * scaler.modelled + constants * ~scaler.modelled


def _angle(cosines: Tensor, sines: Tensor, angle: Angle) -> Tensor:
    turns = np.arctan2(sines, cosines) / TURN + (SEAM - angle.start / angle.period)
    return np.maximum(turns - np.floor(turns) - SEAM, 0) * angle.period + angle.start


def _nan_if_missing(values: Tensor) -> Tensor:
    """0 for a complete row. A constant feature is otherwise neither read nor computed."""
    sums = _row_sums(values)
    return sums - sums
