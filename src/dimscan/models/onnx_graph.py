"""Just enough of ONNX's graphs to write arithmetic in them as it is written in NumPy."""

from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import numpy as np
from onnx import TensorProto, checker, helper, numpy_helper

_OPSET, _IR_VERSION = 17, 8  # of 2022, so that older runtimes in R and the browser can read them
_RESULTS: dict[str, type[np.generic]] = {"Less": np.bool_, "ArgMax": np.int64}


class Graph:
    """From one float32 matrix of any number of rows to another."""

    def __init__(self, name: str, columns: int) -> None:
        self.nodes: list[Any] = []
        self.constants: dict[object, Any] = {}  # by their content
        self.input = Tensor(self, name, np.float32)
        self._input = _matrix(name, columns)

    def to_bytes(
        self, result: "Tensor", name: str, columns: int, metadata: dict[str, str]
    ) -> bytes:
        last = helper.make_node("Identity", [result.name], [name])
        graph = helper.make_graph(
            [*self.nodes, last],
            "dimscan",
            [self._input],
            [_matrix(name, columns)],
            [*self.constants.values()],
        )
        model = helper.make_model(
            graph,
            opset_imports=[helper.make_opsetid("", _OPSET)],
            ir_version=_IR_VERSION,
            producer_name="dimscan",
            producer_version=version("dimscan"),
        )
        helper.set_model_props(model, metadata)
        checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())


@dataclass(frozen=True)
class Tensor:
    """A matrix in a graph. An array or a number beside it becomes a constant of its type."""

    graph: Graph
    name: str
    dtype: type[np.generic]

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        inputs = [self.name, *(self._operand(other) for other in others)]
        name = f"{operator.lower()}_{len(self.graph.nodes)}"
        self.graph.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return Tensor(self.graph, name, _RESULTS.get(operator, self.dtype))

    def cast(self, dtype: type[np.generic]) -> "Tensor":
        if dtype == self.dtype:
            return self
        cast = self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        return Tensor(self.graph, cast.name, dtype)

    def columns(self, places: Any) -> "Tensor":
        return self.apply("Gather", self._constant(places, np.int64), axis=1)

    def beside(self, *others: "Tensor") -> "Tensor":
        return self.apply("Concat", *others, axis=1)

    def replaced(
        self, width: int, changed: dict[tuple[int, ...], "Tensor"], wanted: int = 0
    ) -> "Tensor":
        """All of its `width` columns, or the first `wanted`, with each key's set to its matrix."""
        if not changed and wanted in (0, width):
            return self
        places, targets = np.arange(wanted or width), [at for columns in changed for at in columns]
        places[targets] = width + np.arange(len(targets))
        return self.beside(*changed.values()).columns(places)

    def choose(self, if_true: "Tensor", if_false: "Tensor") -> "Tensor":
        """By this one, which is the result of a comparison."""
        return replace(self.apply("Where", if_true, if_false), dtype=if_true.dtype)

    def row_sums(self) -> "Tensor":
        return self.apply("ReduceSum", self._constant([1], np.int64))

    def squares(self) -> "Tensor":
        return (self * self).row_sums()

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def _operand(self, value: Any) -> str:
        return (value if isinstance(value, Tensor) else self._constant(value, self.dtype)).name

    def _constant(self, value: Any, dtype: type[np.generic]) -> "Tensor":
        array, constants = np.asarray(value, dtype), self.graph.constants
        if (key := (dtype, array.shape, array.tobytes())) not in constants:
            constants[key] = numpy_helper.from_array(array, f"constant_{len(constants)}")
        return Tensor(self.graph, constants[key].name, dtype)


def _matrix(name: str, columns: int) -> Any:
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", columns])
