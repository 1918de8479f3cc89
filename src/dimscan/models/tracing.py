"""Trace NumPy code into a graph of ONNX's operators, for an exported model and for the report.

A `Tensor` looks to that code like an array of one row, and records what is done to it. The graph
then does the same to any number of rows. So the code may work in blocks of rows, and in place. It
may not mix rows, branch on their values, or call `np.asarray`: all of those raise an `InputError`.

It differs from an array in two ways. It keeps its precision, which is float32 unless it is `cast`:
constants are rounded to that, and `astype` never widens it. And an index gives a copy, not a view.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike, NDArray

from dimscan.errors import InputError

_OPERATORS: dict[Any, str] = {
    np.add: "Add",
    np.subtract: "Sub",
    np.multiply: "Mul",
    np.divide: "Div",
    np.matmul: "MatMul",
    np.power: "Pow",
    np.maximum: "Max",
    np.minimum: "Min",
    np.negative: "Neg",
    np.absolute: "Abs",
    np.reciprocal: "Reciprocal",
    np.sqrt: "Sqrt",
    np.exp: "Exp",
    np.log: "Log",
    np.sin: "Sin",
    np.tanh: "Tanh",
    np.floor: "Floor",
    np.rint: "Round",
    np.isnan: "IsNaN",
    np.less: "Less",
    np.less_equal: "LessOrEqual",
    np.greater: "Greater",
    np.greater_equal: "GreaterOrEqual",
    np.equal: "Equal",
    np.bitwise_and: "And",
    np.bitwise_or: "Or",
    np.invert: "Not",
}


class Node(NamedTuple):
    operator: str  # as opset 17 has it
    inputs: tuple[str, ...]
    output: str
    attributes: dict[str, Any]


class Traced(NamedTuple):
    """From one float32 matrix of any number of rows to another, which the last node gives."""

    input: str
    widths: tuple[int, int]  # of those two
    nodes: list[Node]
    constants: dict[str, NDArray[Any]]


class Graph:
    """Records what is done to its `input`."""

    def __init__(self, name: str, columns: int) -> None:
        self._name, self._columns = name, columns
        self._nodes: list[Node] = []
        self._constants: dict[object, tuple[str, NDArray[Any]]] = {}  # by their content
        self.input: Any = Tensor(self, name, (1, columns), np.float32)  # stands in for an array

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(Node(operator, inputs, name, attributes))
        return name

    def constant(self, value: Any, dtype: DTypeLike = np.int64) -> str:
        array, name = np.array(value, dtype), f"constant_{len(self._constants)}"
        key = array.dtype, array.shape, array.tobytes()
        return self._constants.setdefault(key, (name, array))[0]

    def in_each_row(self, value: Any, shape: tuple[int, ...], dtype: DTypeLike) -> "Tensor":
        """A constant or a tensor, broadcast to this shape."""
        if isinstance(value, Tensor) and value.shape == shape:
            return value.cast(dtype)
        rows = self.node("Shape", self._name, end=1)
        sizes = self.node("Concat", rows, self.constant(shape[1:]), axis=0)
        return Tensor(self, self.node("Expand", self.operand(value, dtype), sizes), shape, dtype)

    def operand(self, value: Any, dtype: DTypeLike) -> str:
        return value.cast(dtype).name if isinstance(value, Tensor) else self.constant(value, dtype)

    def traced(self, result: Any, name: str) -> Traced:
        """With only what the result depends on."""
        last = self.in_each_row(result, result.shape, np.float32).name
        nodes, needed = [Node("Identity", (last,), name, {})], {last}
        for node in reversed(self._nodes):
            if node.output in needed:
                nodes.append(node)
                needed.update(node.inputs)
        constants = {name: array for name, array in self._constants.values() if name in needed}
        return Traced(self._name, (self._columns, result.shape[1]), nodes[::-1], constants)


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise InputError.of(
        "This model has no form in ONNX. Export another {--rank}, or use dimscan encode."
    )


class Tensor(NDArrayOperatorsMixin):
    """A value in a graph. Its first axis is that of the rows."""

    def __init__(self, graph: Graph, name: str, shape: tuple[int, ...], dtype: DTypeLike) -> None:
        self.graph, self._name, self.shape, self.dtype = graph, name, shape, np.dtype(dtype)
        self._written: list[tuple[NDArray[np.intp], Tensor]] = []  # since it was last read

    __array__ = __bool__ = __float__ = __iter__ = _refuse

    def __len__(self) -> int:
        return 1

    def __getattr__(self, name: str) -> Any:
        """An array's methods, such as `sum` and `clip`, are NumPy's functions."""
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return partial(_FUNCTIONS.get(getattr(np, name, None)) or _refuse(), self)

    @property
    def name(self) -> str:
        """Of its present value. Cells that were written one after another join it in one step."""
        if self._written:
            (places, values), self._written = zip(*self._written, strict=True), []
            sources, targets = self._places(), np.concatenate(places, axis=None)
            sources.flat[targets] = sources.size + np.arange(targets.size)
            every = _concatenate([each._flat() for each in (self, *values)], axis=1)
            self._name = every._gathered(sources).name
        return self._name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def mT(self) -> "Tensor":
        return self._gathered(self._places().mT) if self.ndim > 2 else _refuse()

    def cast(self, dtype: DTypeLike) -> "Tensor":
        name = self.name
        name = name if dtype == self.dtype else self.graph.node("Cast", name, to=np.dtype(dtype))
        return Tensor(self.graph, name, self.shape, dtype)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Tensor":
        return self.cast(_precision([self]) if np.dtype(dtype) == np.float64 else dtype)

    def __getitem__(self, key: Any) -> "Tensor":
        return self._gathered(self._places(key))

    def __setitem__(self, key: Any, value: Any) -> None:
        places = self._places(key)
        new = self.graph.in_each_row(value, places.shape, self.dtype)
        if np.array_equal(places, self._places()):
            self._name, self._written = new.name, []
        else:
            self._written.append((places, new))

    def _places(self, key: Any = ...) -> NDArray[np.intp]:
        """Of the cells that this index picks, in a row that lies flat."""
        rows, *others = key if isinstance(key, tuple) else (key,)
        if rows is not ... and not (isinstance(rows, slice) and range(1)[rows]):
            _refuse()
        return np.arange(np.prod(self.shape)).reshape(self.shape)[rows, *others]

    def _flat(self) -> "Tensor":
        name = self.name if self.ndim == 2 else self.graph.node("Flatten", self.name)
        return Tensor(self.graph, name, (1, int(np.prod(self.shape))), self.dtype)

    def _gathered(self, places: NDArray[np.intp]) -> "Tensor":
        name, graph = self.name, self.graph
        if not np.array_equal(places, self._places()):
            name = graph.node("Gather", self._flat().name, graph.constant(places[0]), axis=1)
        return Tensor(graph, name, places.shape, self.dtype)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: Any, out: Any = None, **options: Any
    ) -> Any:
        if (ufunc, method, options) == (np.add, "reduceat", {"axis": 1}):
            runs = np.searchsorted(inputs[1], range(self.shape[1]), side="right") - 1
            return self @ np.eye(len(inputs[1]))[runs]
        if method != "__call__" or options or (out and not isinstance(out[0], Tensor)):
            _refuse()
        if ufunc in _OPERATORS:
            result = _elementwise(_OPERATORS[ufunc], ufunc, *inputs)
        else:
            result = _FUNCTIONS.get(ufunc, _refuse)(*inputs)
        if out is None:
            return result
        out[0][...] = result
        return out[0]

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return _FUNCTIONS.get(function, _refuse)(*args, **kwargs)


def looked_up(table: NDArray[Any], places: Any) -> Any:
    """`table[places]`, and NaN for NaN. A product would not do: GPUs round its factors to TF32."""
    graph, known = places.graph, _where(np.isnan(places), 0, places).cast(np.int64)
    name = graph.node("Gather", graph.constant(table, places.dtype), known.name, axis=0)
    return Tensor(graph, name, places.shape, places.dtype) + places * 0


def _graph(values: Sequence[Any]) -> Graph:
    return next(each.graph for each in values if isinstance(each, Tensor))


def _precision(values: Sequence[Any]) -> type[np.floating]:
    is_wide = any(isinstance(each, Tensor) and each.dtype == np.float64 for each in values)
    return np.float64 if is_wide else np.float32


def _samples(values: Sequence[Any]) -> list[NDArray[Any]]:
    """Arrays like these, from which NumPy itself gives a result's shape and type."""
    return [np.ones(x.shape, x.dtype) if isinstance(x, Tensor) else np.asarray(x) for x in values]


def _common_type(values: Sequence[Any]) -> DTypeLike:
    common = np.result_type(*_samples(values))
    return _precision(values) if common.kind == "f" else common


def _elementwise(operator: str, ufunc: Any, *inputs: Any, **attributes: Any) -> Any:
    with np.errstate(all="ignore"):
        like = ufunc(*_samples(inputs))
    if like.shape[:1] != (1,) or any(x.ndim < like.ndim for x in inputs if isinstance(x, Tensor)):
        _refuse()  # the rows would no longer be its first axis
    graph, dtype = _graph(inputs), _common_type([*inputs, like])
    name = graph.node(operator, *(graph.operand(x, dtype) for x in inputs), **attributes)
    return Tensor(graph, name, like.shape, bool if like.dtype == bool else dtype)


def _where(condition: Any, *choices: Any) -> Any:
    every = (condition, *choices)
    graph, like = _graph(every), np.where(*_samples(every))
    dtype = _precision(choices) if like.dtype.kind == "f" else like.dtype
    operands = graph.operand(condition, bool), *(graph.operand(x, dtype) for x in choices)
    return Tensor(graph, graph.node("Where", *operands), like.shape, dtype)


def _concatenate(parts: Sequence[Any], axis: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    graph, like, common = _graph(parts), np.concatenate(_samples(parts), axis), _common_type(parts)
    names = (graph.in_each_row(x, x.shape, common).name for x in parts)
    name = graph.node("Concat", *names, axis=_within_rows(axis, like.ndim))
    return Tensor(graph, name, like.shape, common).astype(common if dtype is None else dtype)


def _within_rows(axis: Any, ndim: int) -> int:
    return axis % ndim if isinstance(axis, int) and axis % ndim else _refuse()


def _reduced(operator: str, values: Tensor, axis: Any = None, keepdims: bool = False) -> Any:
    values = values.cast(np.float32) if values.dtype == bool else values
    graph, axis = values.graph, _within_rows(axis, values.ndim)
    if operator == "ReduceSum":  # in this opset, each takes the axis in its own way
        name = graph.node(operator, values.name, graph.constant([axis]), keepdims=keepdims)
    elif operator == "ArgMax":
        name = graph.node(operator, values.cast(np.float32).name, axis=axis, keepdims=keepdims)
    else:
        name = graph.node(operator, values.name, axes=[axis], keepdims=keepdims)
    shape = np.ones(values.shape).sum(axis, keepdims=keepdims).shape
    return Tensor(graph, name, shape, np.int64 if operator == "ArgMax" else values.dtype)


def _full_like(
    like: Tensor, fill_value: Any, dtype: Any = None, order: str = "K", shape: Any = None
) -> Tensor:
    common = like.astype(like.dtype if dtype is None else dtype).dtype
    return like.graph.in_each_row(fill_value, shape or like.shape, common)


def _clip(values: Any, low: Any, high: Any) -> Any:
    values = values if low is None else np.maximum(values, low)
    return values if high is None else np.minimum(values, high)


def _remainder(values: Any, period: Any) -> Any:
    left = np.fmod(values, period)
    return np.where(left * np.sign(period) < 0, left + period, left)


def _arctan2(sines: Any, cosines: Any) -> Any:
    """ONNX has none, and its arctangent is float32's."""
    ratios: Any = np.where(sines == 0, 0, sines / cosines)
    angles = _elementwise("Atan", np.arctan, ratios.cast(np.float32)).cast(ratios.dtype)
    return np.where(cosines < 0, np.where(sines < 0, angles - np.pi, angles + np.pi), angles)


def _solve(matrices: Any, columns: Any) -> Any:
    """By Gauss–Jordan elimination with no exchange of lines, which suits positive definite ones."""
    count = matrices.shape[-1]
    both = np.concatenate([matrices, columns], axis=-1)
    for k, unit in enumerate(np.eye(count)):
        both -= (both[:, :, [k]] - unit[:, None]) / both[:, [k]][:, :, [k]] * both[:, [k]]
    return both[:, :, count:]


def _einsum(subscripts: str, *operands: Any) -> Any:
    return np.vecdot(*operands) if subscripts == "ij,ij->i" else _refuse()


# Each takes the arguments of NumPy's function.
_FUNCTIONS: dict[Any, Callable[..., Any]] = {
    np.cos: lambda x: np.sin(x + np.pi / 2),  # some runtimes have no cosine in float64
    np.square: lambda x: x * x,
    np.log1p: lambda x: np.log(x + 1),
    np.expm1: lambda x: np.exp(x) - 1,
    np.not_equal: lambda x, y: ~(x == y),
    np.isfinite: lambda x: ~np.isnan(x - x),
    np.fmod: partial(_elementwise, "Mod", np.fmod, fmod=1),
    np.remainder: _remainder,
    np.arctan2: _arctan2,
    np.clip: _clip,
    np.where: _where,
    np.vecdot: lambda x, y: np.sum(x * y, axis=-1),
    np.einsum: _einsum,
    np.linalg.solve: _solve,
    np.sum: partial(_reduced, "ReduceSum"),
    np.max: partial(_reduced, "ReduceMax"),
    np.min: partial(_reduced, "ReduceMin"),
    np.argmax: partial(_reduced, "ArgMax"),
    np.any: lambda x, *axis, **options: np.max(x, *axis, **options) > 0,
    np.all: lambda x, *axis, **options: np.min(x, *axis, **options) > 0,
    np.copy: lambda x: x[...],
    np.take: lambda x, places, axis=None: x[:, places] if axis == 1 else _refuse(),
    np.concatenate: _concatenate,
    np.hstack: partial(_concatenate, axis=1),
    np.column_stack: lambda parts: np.hstack([x[:, None] if x.ndim < 2 else x for x in parts]),
    np.full_like: _full_like,
    np.zeros_like: lambda x, *dtype, **options: _full_like(x, 0, *dtype, **options),
    np.empty_like: lambda x, *dtype, **options: _full_like(x, 0, *dtype, **options),
}
