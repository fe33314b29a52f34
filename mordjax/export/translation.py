"""From a JAX function to an ONNX graph, for the primitives that features and networks are made of.

One dimension may be symbolic: the number of rows of the first input. Whatever does not depend on the inputs
is computed here, and stored as a constant.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from onnx import helper

from mordjax.errors import MordjaxError
from mordjax.export.graph import Graph
from mordjax.export.operators import ELEMENTWISE, RULES

OPSET = 18
IR_VERSION = 8
CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call")
IDENTITIES = ("copy", "layout_constraint", "optimization_barrier", "stop_gradient")

Value = str | np.ndarray
"""The name of a tensor in the graph, or a constant."""


def _run(graph: Graph, jaxpr: Any, constants: Sequence[Any], arguments: Sequence[Value]) -> list[Value]:
    known: dict[Any, Value] = dict(zip(jaxpr.constvars, map(np.asarray, constants), strict=True))
    known |= zip(jaxpr.invars, arguments, strict=True)

    def read(atom: Any) -> Value:
        return np.asarray(atom.val, atom.aval.dtype) if hasattr(atom, "val") else known[atom]

    for equation in jaxpr.eqns:
        results = _apply(graph, equation, [*map(read, equation.invars)])
        known |= zip(equation.outvars, results if isinstance(results, list) else [results], strict=True)
    return [*map(read, jaxpr.outvars)]


def _apply(graph: Graph, equation: Any, inputs: list[Value]) -> Any:
    name, params = equation.primitive.name, equation.params
    if name in IDENTITIES:
        return inputs
    if name in CALLS:
        inner = params.get("jaxpr") or params["call_jaxpr"]
        return _run(graph, inner.jaxpr, inner.consts, inputs)
    shapes = [size for variable in equation.outvars for size in variable.aval.shape]
    dynamic = name == "dim_as_value" or any(map(jax.export.is_symbolic_dim, shapes))
    if not dynamic and not any(isinstance(value, str) for value in inputs):
        return jax.device_get(equation.primitive.bind(*inputs, **params))
    try:
        if name in ELEMENTWISE:
            return graph(ELEMENTWISE[name], *inputs)
        return RULES[name](graph, equation, *inputs, **params)
    except (KeyError, NotImplementedError):
        raise MordjaxError(
            f"The model uses {name} in a way that export cannot translate. Build the encoder from dense "
            "layers, convolutions, slices and reductions, or run it with mordjax."
        ) from None


def translate(
    function: Callable[..., Sequence[Any]], inputs: Mapping[str, Any], outputs: Sequence[str]
) -> onnx.ModelProto:
    """`inputs` holds the shape and type of each argument, and `outputs` names the results."""

    def declare(name: str, like: Any) -> onnx.ValueInfoProto:
        shape = [str(size) if jax.export.is_symbolic_dim(size) else size for size in like.shape]
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), shape)

    traced, (first, like) = jax.make_jaxpr(function)(*inputs.values()), next(iter(inputs.items()))
    graph = Graph(like.shape[0], first)
    for name, result in zip(outputs, _run(graph, traced.jaxpr, traced.consts, list(inputs)), strict=True):
        graph("Identity", result)
        graph.nodes[-1].output[0] = name
    body = helper.make_graph(
        graph.nodes,
        "mordjax",
        [declare(*item) for item in inputs.items()],
        [declare(*item) for item in zip(outputs, traced.out_avals, strict=True)],
        list(graph.constants.values()),
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
