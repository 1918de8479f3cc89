"""A codec as two ONNX graphs.

They follow `Codec` step by step, and in its precision: the networks in float32, and all else in
float64, so that a feature with a large offset loses nothing inside the graph.
"""

import json
from collections.abc import Sequence

import numpy as np

from dimscan.data.scaling import Scaler
from dimscan.data.transforms import SEAM, TURN, Angle
from dimscan.distortion.base import Distortion
from dimscan.models.codec import Codec
from dimscan.models.onnx_graph import Graph, Tensor


def graphs(
    codec: Codec, features: Sequence[str], codes: Sequence[str], origin: str
) -> dict[str, bytes]:
    """By file name. Each carries the names of its columns, in order."""
    metadata = {"features": json.dumps(features), "codes": json.dumps(codes), "model": origin}
    result, columns = "features", len(features)
    if targets := codec.targets:
        result = "probabilities" if targets.task.classes else "targets"
        metadata[result], columns = json.dumps(targets.outputs), len(targets.outputs)
    encoder, decoder = Graph("features", len(features)), Graph("codes", len(codes))
    encoded = _encode(codec, encoder.input.cast(np.float64))
    decoded = _decode(codec, decoder.input.cast(np.float64))
    return {
        "encoder.onnx": encoder.to_bytes(encoded, "codes", len(codes), metadata),
        "decoder.onnx": decoder.to_bytes(decoded, result, columns, metadata),
    }


def _encode(codec: Codec, values: Tensor) -> Tensor:
    if (kept := codec.kept_features) is not None:
        return values.columns(kept)
    codes = codec.model.encode_in_onnx(_scale(codec.scaler, values), codec.rank)
    return codes + _nan_if_missing(values)


def _decode(codec: Codec, codes: Tensor) -> Tensor:
    kept = codec.kept_features
    inputs = codes if kept is None else _scale(codec.scaler.of_features(kept), codes)
    scaled = _mean(codec.distortion, codec.model.decode_in_onnx(inputs, codec.rank))
    return _unscale(codec.output_scaler, scaled) + _nan_if_missing(codes)


def _mean(distortion: Distortion, outputs: Tensor) -> Tensor:
    if distortion.is_categorical:
        return outputs.apply("Softmax", axis=1)
    width = sum(len(group.columns or ()) for group in distortion.groups)
    changed = {
        columns: outputs.columns(columns).apply("Softmax", axis=1)
        for loss, columns in distortion.groups
        if columns and loss.link == "softmax"
    }
    return _replaced(outputs, width, changed, width)


def _scale(scaler: Scaler, values: Tensor) -> Tensor:
    logs, angles = scaler.transforms.logs, scaler.transforms.angles
    features, changed = len(scaler.low), {}
    if logs:
        columns, offsets = zip(*logs, strict=True)
        changed[columns] = (values.columns(columns) + offsets).apply("Log")
    for sine, (column, period, _) in enumerate(angles, features):
        # Some runtimes have no cosine in float64.
        phases = values.columns([column]).apply("Mod", period, fmod=1) * (TURN / period)
        changed[column, sine] = (phases + np.array([TURN / 4, 0])).apply("Sin") * (period / TURN)
    keep = scaler.varying
    transformed = _replaced(values, features, changed, len(keep))
    return (transformed.columns(np.flatnonzero(keep)) - scaler.mean[keep]) / scaler.scale[keep]


def _unscale(scaler: Scaler, scaled: Tensor) -> Tensor:
    keep, features, changed = scaler.varying, len(scaler.low), {}
    spread = scaled.columns(np.maximum(np.cumsum(keep) - 1, 0)) * (scaler.scale * keep)
    transformed = spread + scaler.mean
    if logs := scaler.transforms.logs:
        columns, offsets = zip(*logs, strict=True)
        changed[columns] = (transformed.columns(columns).apply("Exp") - offsets).apply("Max", 0)
    for sine, angle in enumerate(scaler.transforms.angles, features):
        if scaler.modelled[angle.column]:
            cosines, sines = transformed.columns([angle.column]), transformed.columns([sine])
            changed[angle.column,] = _angle(cosines, sines, angle)
    values = _replaced(transformed, len(keep), changed, features)
    if scaler.modelled.all():
        return values
    return values * scaler.modelled + (scaler.low + scaler.high) / 2 * ~scaler.modelled


def _angle(cosines: Tensor, sines: Tensor, angle: Angle) -> Tensor:
    """ONNX has no atan2, and its arctangent is float32's."""
    turns = (sines / cosines).cast(np.float32).apply("Atan").cast(np.float64) / TURN
    turns += cosines.apply("Less", 0).cast(np.float64) * 0.5 + (SEAM - angle.start / angle.period)
    return (turns - turns.apply("Floor") - SEAM).apply("Max", 0) * angle.period + angle.start


def _replaced(
    values: Tensor, width: int, changed: dict[tuple[int, ...], Tensor], wanted: int
) -> Tensor:
    """The first `wanted` columns, once those that each key lists are set to its matrix."""
    if not changed and wanted == width:
        return values
    places, targets = np.arange(wanted), [column for columns in changed for column in columns]
    places[targets] = width + np.arange(len(targets))
    return values.beside(*changed.values()).columns(places)


def _nan_if_missing(values: Tensor) -> Tensor:
    """0 for a complete row. A constant feature is otherwise neither read nor computed."""
    sums = values.row_sums()
    return sums - sums
