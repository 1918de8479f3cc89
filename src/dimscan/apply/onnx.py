"""A codec as two ONNX graphs.

They follow `Codec` step by step, and in its precision: the networks in float32, and all else in
float64, so that a feature with a large offset loses nothing inside the graph.
"""

import json
from collections.abc import Sequence

import numpy as np

from dimscan.data.scaling import Scaler
from dimscan.data.transforms import SEAM, TURN, Angle
from dimscan.models.codec import Codec
from dimscan.models.onnx_graph import Graph, Tensor
from dimscan.models.variables import Model
from dimscan.util.arrays import FloatArray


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
    scaled, model = _scale(codec.scaler, values), codec.model
    codes = inputs = scaled if codec.axes is None else scaled @ codec.axes.T
    if model is not None:
        network, own = model.autoencoder, codec.head.rank
        heads = _forward(network.encoder, network.skip[:1], inputs / network.input_scale)
        codes = (heads.columns(model.kept) - model.centre) @ model.mix[:, :own]
        if further := codec.rank - own:
            axes = model.residual_axes[:further].T / model.residual_scale[:further]
            codes = codes.beside((inputs - _from_own(model, codes, own)) @ axes)
    return codes + _nan_if_missing(values)


def _decode(codec: Codec, codes: Tensor) -> Tensor:
    inputs, model = codes, codec.model
    if model is not None:
        own = codec.head.rank
        inputs = _from_own(model, codes.columns(range(own)), own)
        if further := codec.rank - own:
            axes = model.residual_scale[:further, None] * model.residual_axes[:further]
            inputs += codes.columns(range(own, codec.rank)) @ axes
    scaled = inputs if codec.output_axes is None else inputs @ codec.output_axes
    if codec.distortion.prior is not None:
        scaled = scaled.apply("Softmax", axis=1)
    return _unscale(codec.output_scaler, scaled) + _nan_if_missing(codes)


def _from_own(model: Model, codes: Tensor, own: int) -> Tensor:
    network = model.autoencoder
    places = np.eye(network.latents)[model.kept[:own]]
    latents = codes @ (np.linalg.inv(model.mix[:own, :own]) @ places) + model.centre[:own] @ places
    return _forward(network.decoder, network.skip[1:], latents)


def _forward(layers: Sequence[FloatArray], skip: Sequence[FloatArray], inputs: Tensor) -> Tensor:
    values = narrow = inputs.cast(np.float32)
    for index, layer in enumerate(layers):
        if index:
            values *= values.apply("Sigmoid")
        values = values @ layer[:-1] + layer[-1]
    return (values + narrow @ skip[0] if skip else values).cast(np.float64)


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
