"""NumPy code does in a graph what it does to an array, or is refused."""

import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import refused

from dimscan.models.tracing import Graph
from dimscan.run.onnx import as_onnx


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


def in_place_by_blocks(x):
    result = np.zeros_like(x, shape=(len(x), 6))
    for start in range(0, len(x), 7):
        block = slice(start, start + 7)
        result[block, 1:5] += x[block]
    result[:, [5, 0]] = x[:, :2]
    result[:, 0] = 3
    before = result.copy()
    np.abs(result, out=result)
    return result - before / 2


def solved(x):
    matrices = x[:, :, None] * x[:, None] + np.eye(4)
    return np.linalg.solve((matrices + matrices.mT) / 2, x[..., None])[..., 0]


FORMULAS = {
    "arithmetic": lambda x: (2 - x) @ np.tri(4) / (1 + x**2) * -np.arange(4),
    "logarithms": lambda x: np.log1p(np.square(x)) + np.expm1(x) + np.log(np.sqrt(abs(x) + 1)),
    "angles": lambda x: np.hstack([np.cos(x), np.sin(x), x % 0.7, np.arctan2(x, x[:, ::-1])]),
    "on the axes": lambda x: np.hstack([np.arctan2(x, 0 * abs(x)), np.arctan2(0 * abs(x), x)]),
    "rounding": lambda x: np.rint(x) + np.floor(x) + x.clip(-1, 0.5) + np.clip(x, None, 0),
    "comparisons": lambda x: np.where((x > 0) & ~(x >= 1) | (x != x[:, :1]), x, 2) + (x <= 0),
    "holes": lambda x: np.isnan(y := np.where(x > 1, np.nan, x)) + 2.0 * np.isfinite(y),
    "any and all": lambda x: np.column_stack([(x > 1).any(axis=1), np.all(x > -1, axis=1)]),
    "levels": lambda x: (x.argmax(axis=1)[:, None] == np.arange(4)) @ np.tri(4),
    "columns": lambda x: np.column_stack([x[:, np.arange(4) > 1], x[:, -1], np.ones(len(x))]),
    "softmax": softmax,
    "in place": in_place_by_blocks,
    "solved": solved,
}


def traced(formula):
    graph = Graph("x", 4)
    return as_onnx(graph.traced(formula(graph.input), "y"), {})


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("rows", [0, 1, 30])
def test_a_graph_gives_what_numpy_gives(name, rows, rng):
    values = rng.normal(size=(rows, 4)).astype(np.float32)
    (found,) = onnxruntime.InferenceSession(traced(FORMULAS[name])).run(None, {"x": values})
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(found, FORMULAS[name](values), 1e-5, 1e-5)


@pytest.mark.parametrize(
    "formula",
    [
        np.asarray,
        np.sort,
        np.cbrt,
        lambda x: x.T,
        lambda x: x - x.sum(axis=0),
        lambda x: x - x[0],
        lambda x: x[1:],
        lambda x: x[x[:, 0] > 0],
        lambda x: np.vstack([x, x]),
        lambda x: x if (x > 0).any(axis=1) else -x,
        lambda x: np.exp(x, out=np.empty((1, 4))),
    ],
)
def test_what_a_graph_cannot_do_is_refused(formula):
    with refused("no form in ONNX. Export another --rank"):
        traced(formula)


@pytest.mark.parametrize("method", ["astype", "cast"])
def test_only_a_cast_widens(method):
    model = onnx.load_from_string(traced(lambda x: getattr(x, method)(np.float64) + np.ones(4)))
    types = {each.data_type for each in model.graph.initializer}
    assert (onnx.TensorProto.DOUBLE in types) == (method == "cast")
