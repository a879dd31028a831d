"""Build an ONNX graph with array expressions. Tensors are float64 matrices unless they are cast."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partialmethod
from typing import Any

import numpy as np

OPSETS = {"": 21, "ai.onnx.ml": 5}


@dataclass(eq=False)
class Graph:
    """The `nodes` so far. Generated names start with `prefix`, which no column name does."""

    prefix: str
    nodes: list[Any] = field(default_factory=list)
    opsets: dict[str, int] = field(default_factory=OPSETS.copy)

    def add_node(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> Tensor:
        """Return the result of `operator`. Of `inputs`, numbers and arrays become constants."""
        from onnx import helper, numpy_helper

        names = [(x if isinstance(x, Tensor) else self._add_constant(x)).name for x in inputs]
        attributes = {
            name: numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
            for name, value in attributes.items()
        }
        output = output or f"{self.prefix}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return Tensor(self, output)

    def _add_constant(self, value: Any) -> Tensor:
        array = np.asarray(value)
        is_float = np.isscalar(value) or array.dtype.kind == "f"
        return self.add_node("Constant", value=array.astype(float) if is_float else array)

    def concatenate(self, tensors: Sequence[Tensor]) -> Tensor:
        """Return the columns of `tensors` side by side."""
        return self.add_node("Concat", *tensors, axis=1)


@dataclass(frozen=True)
class Tensor:
    """The value called `name` in `graph`."""

    graph: Graph
    name: str
    __array_ufunc__ = None  # an array on the left then defers to the reflected operator

    def apply(self, operator: str, *others: Any, **attributes: Any) -> Tensor:
        """Return the result of `operator` on this tensor and `others`, with `attributes`."""
        return self.graph.add_node(operator, self, *others, **attributes)

    __add__ = __radd__ = partialmethod(apply, "Add")
    __mul__ = __rmul__ = partialmethod(apply, "Mul")
    __sub__ = partialmethod(apply, "Sub")
    __truediv__ = partialmethod(apply, "Div")
    __matmul__ = partialmethod(apply, "MatMul")
    __gt__ = partialmethod(apply, "Greater")
    __lt__ = partialmethod(apply, "Less")

    def __floordiv__(self, divisor: Any) -> Tensor:
        return (self / divisor).apply("Floor")

    def __mod__(self, divisor: Any) -> Tensor:
        return self - self // divisor * divisor

    def cast(self, dtype: Any) -> Tensor:
        """Return the values as the NumPy type `dtype`."""
        from onnx import helper

        return self.apply("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def round_to_float32(self) -> Tensor:
        """Return the nearest float32 values, as float64."""
        return self.cast(np.float32).cast(float)

    def take(self, columns: Any) -> Tensor:
        """Return the `columns`, given by index."""
        return self.apply("Gather", np.asarray(columns, np.int64), axis=1)

    def clip(self, low: Any, high: Any) -> Tensor:
        """Return the values limited to the range from `low` to `high`."""
        return self.apply("Max", low).apply("Min", high)

    def sum_columns(self) -> Tensor:
        """Return each row's sum, as one column."""
        return self.apply("ReduceSum", np.array([1]))

    def select(self, if_true: Any, if_false: Any) -> Tensor:
        """Return `if_true` where this boolean tensor is true, and elsewhere `if_false`."""
        return self.apply("Where", if_true, if_false)

    def compute_arcsinh(self) -> Tensor:
        """Return the inverse hyperbolic sine, which onnxruntime has for float32 alone."""
        return self.cast(np.float32).apply("Asinh").cast(float)
