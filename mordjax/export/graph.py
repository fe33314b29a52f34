"""An ONNX graph under construction. One dimension may be symbolic: the rows of the first input."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper, numpy_helper


class Graph:
    """Calling it adds a node, and returns the name of the node's output."""

    def __init__(self, symbol: object, first_input: str) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[tuple[object, ...], onnx.TensorProto] = {}
        self._symbol, self._rows = symbol, self("Shape", first_input, end=1)

    def __call__(self, operator: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> str:
        names = [f"{operator}_{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(operator, [*map(self._name, inputs)], names, **attributes))
        return names[-1]

    def _name(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        array = np.array(value, np.int64) if isinstance(value, int | list | tuple) else np.asarray(value)
        key = array.dtype, array.shape, array.tobytes()
        return self.constants.setdefault(key, numpy_helper.from_array(array, f"c{len(self.constants)}")).name

    def sizes(self, sizes: Sequence[Any]) -> Any:
        """A vector of sizes, which may include the symbolic one, or that plus a constant."""
        if not any(map(jax.export.is_symbolic_dim, sizes)):
            return list(sizes)
        parts = (
            self("Add", self._rows, int(size - self._symbol)) if jax.export.is_symbolic_dim(size) else [size]
            for size in sizes
        )
        return self("Concat", *parts, axis=0)

    def cast(self, value: Any, dtype: Any) -> str:
        return self("Cast", value, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape(self, value: Any, shape: Sequence[Any]) -> str:
        return self("Reshape", value, self.sizes(shape), allowzero=1)
