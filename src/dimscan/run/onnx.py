"""A codec as two ONNX files."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from importlib.metadata import version
from itertools import compress
from pathlib import Path

import numpy as np

from dimscan.columns.categories import Category
from dimscan.columns.scaling import Scaler
from dimscan.errors import InputError, require
from dimscan.io.atomic import atomically
from dimscan.models.codec import Codec
from dimscan.models.graphs import InGraph, decoded, encoded
from dimscan.models.tracing import Graph, Traced
from dimscan.progress import Progress
from dimscan.wording import listed

_OPSET, _IR_VERSION = 17, 8  # of 2022, so that older runtimes in R and the browser can read them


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
    metadata = {"features": json.dumps(features), "codes": json.dumps(codes), "model": origin}
    if given := codec.given.names if codec.given else ():
        metadata["given"] = json.dumps(given)
    if categories := _categories(codec, features):
        levels = {
            name: list(zip(InGraph.level_numbers(each).tolist(), each.levels.labels, strict=False))
            for name, each in categories.items()
        }
        metadata["levels"] = json.dumps(levels)
    result = "features"
    if targets := codec.targets:
        result = "probabilities" if targets.task.classes else "targets"
        metadata[result] = json.dumps(targets.outputs)
    encoder = Graph("features", len(features) + len(given))
    decoder = Graph("codes", width := len(codes) + len(given))
    found, inputs = encoded(codec, encoder.input), decoder.input
    if list(order) != sorted(order):
        found = found[:, list(order)]
        inputs = inputs[:, [*np.argsort(order), *range(len(codes), width)]]
    return {
        "encoder.onnx": as_onnx(encoder.traced(found, "codes"), metadata),
        "decoder.onnx": as_onnx(decoder.traced(decoded(codec, inputs), result), metadata),
    }


def as_onnx(graph: Traced, metadata: dict[str, str]) -> bytes:
    from onnx import TensorProto, checker, helper, numpy_helper  # an extra

    nodes = []
    for operator, inputs, output, attributes in graph.nodes:
        if operator == "Cast":
            attributes = {"to": helper.np_dtype_to_tensor_dtype(attributes["to"])}
        # onnxruntime 1.20 names the nodes that it fuses after these, and refuses two of one name.
        nodes.append(helper.make_node(operator, inputs, [output], output, **attributes))
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
        for name, width in zip((graph.input, graph.nodes[-1].output), graph.widths, strict=True)
    )
    constants = [numpy_helper.from_array(array, name) for name, array in graph.constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "dimscan", [first], [last], constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="dimscan",
        producer_version=version("dimscan"),
    )
    helper.set_model_props(model, metadata)
    checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _sides(codec: Codec, features: Sequence[str]) -> list[tuple[Sequence[str], Scaler]]:
    """The names and the scaler of the features, and of any given columns."""
    given = [(codec.given.names, codec.given.scaler)] if codec.given else []
    return [(features, codec.scaler), *given]


def _categories(codec: Codec, features: Sequence[str]) -> dict[str, Category]:
    sides = _sides(codec, features)
    return {names[each.column]: each for names, own in sides for each in own.transforms.categories}
