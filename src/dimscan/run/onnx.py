"""A codec as two ONNX graphs.

They follow `Codec` step by step, in float32, since runtimes for GPUs and browsers lack float64.
That is used only to scale a feature whose logarithm float32 would blur.
"""

import json
from collections.abc import Sequence

import numpy as np

from dimscan.columns.distortion import Distortion
from dimscan.columns.scaling import Scaler
from dimscan.columns.shares import LARGEST_LOGIT, Categories, Counts
from dimscan.columns.transforms import SEAM, TURN, Angle, Category
from dimscan.models.codec import Codec
from dimscan.models.onnx_graph import Graph, Tensor
from dimscan.numerics.arrays import FloatArray

_MOST_LOG_OFFSET = 1e3  # a logarithm's mean over its spread, up to which four digits are kept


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
    result, columns = "features", len(features)
    if targets := codec.targets:
        result = "probabilities" if targets.task.classes else "targets"
        metadata[result], columns = json.dumps(targets.outputs), len(targets.outputs)
    encoder, decoder = Graph("features", len(features)), Graph("codes", len(codes))
    encoded = _encode(codec, encoder.input)
    decoded = _decode(codec, decoder.input)
    return {
        "encoder.onnx": encoder.to_bytes(encoded, "codes", len(codes), metadata),
        "decoder.onnx": decoder.to_bytes(decoded, result, columns, metadata),
    }


def _encode(codec: Codec, values: Tensor) -> Tensor:
    if (kept := codec.kept_features) is not None:
        return (
            values.columns(kept) / values.row_sums()
            if codec.scaler.transforms.depth
            else values.columns(kept)
        )
    codes = codec.model.encode_in_onnx(_scale(codec.scaler, values), codec.rank)
    return codes + _nan_if_missing(values)


def _decode(codec: Codec, codes: Tensor) -> Tensor:
    kept = codec.kept_features
    inputs = codes if kept is None else _scale(codec.scaler.of_features(kept), codes)
    scaled = _mean(codec.distortion, codec.model.decode_in_onnx(inputs, codec.rank))
    return _unscale(codec.output_scaler, scaled).cast(np.float32) + _nan_if_missing(codes)


def _mean(distortion: Distortion, outputs: Tensor) -> Tensor:
    if distortion.is_categorical:
        return outputs.apply("Softmax", axis=1)
    width, changed = sum(len(group.columns or ()) for group in distortion.groups), {}
    for loss, columns in distortion.groups:
        if isinstance(loss, Counts):
            shares = outputs.columns(range(len(loss.mean) - 1)).apply("Softmax", axis=1)
            logs = (shares * loss.depth + 1).apply("Log").beside(outputs.columns([0]))
            return (logs - loss.mean) / loss.scale
        if isinstance(loss, Categories):
            logits = outputs.columns(columns).apply("Clip", -LARGEST_LOGIT, LARGEST_LOGIT)
            own = np.split(np.arange(len(loss.mean)), loss.starts[1:])
            first, *others = (logits.columns(at).apply("Softmax", axis=1) for at in own)
            changed[columns or ()] = (first.beside(*others) - loss.mean) / loss.scale
        elif columns and loss.link == "softmax":
            changed[columns] = outputs.columns(columns).apply("Softmax", axis=1)
    return outputs.replaced(width, changed)


def _level_numbers(category: Category) -> FloatArray:
    """What stands for each level in a graph: its label if that is a number, or its position."""
    numbers = category.levels.numbers()
    exact = numbers is not None and len(np.unique(numbers.astype(np.float32))) == len(numbers)
    found = (
        numbers if exact and numbers is not None else np.arange(len(category.levels.labels) or 1)
    )
    return found.astype(np.float32).astype(np.float64)


def _equals(values: Tensor, numbers: FloatArray) -> Tensor:
    return (values - numbers).apply("Abs").apply("Less", 1e-30).cast(values.dtype)


def _precision(scaler: Scaler) -> type[np.floating]:
    logged = [column for column, _ in scaler.transforms.logs if scaler.varying[column]]
    is_blurred = np.abs(scaler.mean[logged]) > _MOST_LOG_OFFSET * scaler.scale[logged]
    return np.float64 if is_blurred.any() else np.float32


def _split(numbers: FloatArray) -> tuple[FloatArray, FloatArray]:
    """As float32 holds them, and what that leaves. In turn, they lose nothing of an offset."""
    rounded = numbers.astype(np.float32).astype(np.float64)
    return rounded, numbers - rounded


def _scale(scaler: Scaler, values: Tensor) -> Tensor:
    values = values.cast(_precision(scaler))
    logs, angles = scaler.transforms.logs, scaler.transforms.angles
    features, changed = len(scaler.low), {}
    if logs:
        columns, offsets = zip(*logs, strict=True)
        changed[columns] = (values.columns(columns) + offsets).apply("Log")
    for sine, (column, period, _) in enumerate(angles, features):
        # Some runtimes have no cosine in float64.
        phases = values.columns([column]).apply("Mod", period, fmod=1) * (TURN / period)
        changed[column, sine] = (phases + np.array([TURN / 4, 0])).apply("Sin") * (period / TURN)
    for category, places in scaler.transforms.level_columns(features):
        numbers = _level_numbers(category)
        own = _equals(values.columns([category.column]), numbers)
        pooling = np.minimum(np.arange(len(numbers)), category.width - 1)[:, None] == range(
            len(places)
        )
        changed[tuple(places)] = own @ pooling / own.row_sums()  # a new level gives NaN
    keep = scaler.varying
    transformed = values.replaced(features, changed, len(keep) - scaler.transforms.reads_counts)
    if depth := scaler.transforms.depth:
        totals = values.row_sums()
        transformed = ((values / totals if depth.shares else values) * depth.usual + 1).apply("Log")
        transformed = transformed.beside(totals.apply("Log")) if depth.shares else transformed
    mean, rest = _split(scaler.mean[keep])
    scaled = (transformed.columns(np.flatnonzero(keep)) - mean - rest) / scaler.scale[keep]
    return scaled.cast(np.float32)


def _unscale(scaler: Scaler, scaled: Tensor) -> Tensor:
    keep, features, changed = scaler.varying, len(scaler.low), {}
    scaled, (mean, rest) = scaled.cast(_precision(scaler)), _split(scaler.mean)
    spread = scaled.columns(np.maximum(np.cumsum(keep) - 1, 0)) * (scaler.scale * keep)
    transformed = spread + rest + mean
    if logs := scaler.transforms.logs:
        columns, offsets = zip(*logs, strict=True)
        changed[columns] = (transformed.columns(columns).apply("Exp") - offsets).apply("Max", 0)
    for sine, angle in enumerate(scaler.transforms.angles, features):
        if scaler.modelled[angle.column]:
            cosines, sines = transformed.columns([angle.column]), transformed.columns([sine])
            changed[angle.column,] = _angle(cosines, sines, angle)
    for category, places in scaler.transforms.level_columns(features):
        shares = (transformed.columns(places) * category.shares()).cast(np.float32)
        likeliest = _equals(
            shares.apply("ArgMax", axis=1).cast(scaled.dtype), np.arange(len(places) + 0.0)
        )
        changed[category.column,] = likeliest @ _level_numbers(category)[: len(places), None]
    values = transformed.replaced(len(keep), changed, features)
    if depth := scaler.transforms.depth:
        values = (values.apply("Exp") - 1).apply("Max", 0) / depth.usual
    if scaler.modelled.all():
        return values
    constants = scaler.constants
    for each in scaler.transforms.categories:
        if np.isfinite(place := constants[each.column]):
            constants[each.column] = _level_numbers(each)[int(place)]
    return values * scaler.modelled + constants * ~scaler.modelled


def _angle(cosines: Tensor, sines: Tensor, angle: Angle) -> Tensor:
    """ONNX has no atan2, and its arctangent is float32's."""
    turns = (sines / cosines).cast(np.float32).apply("Atan").cast(sines.dtype) / TURN
    turns += cosines.apply("Less", 0).cast(sines.dtype) * 0.5 + (SEAM - angle.start / angle.period)
    return (turns - turns.apply("Floor") - SEAM).apply("Max", 0) * angle.period + angle.start


def _nan_if_missing(values: Tensor) -> Tensor:
    """0 for a complete row. A constant feature is otherwise neither read nor computed."""
    sums = values.row_sums()
    return sums - sums
