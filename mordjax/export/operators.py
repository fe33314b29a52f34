"""Each JAX primitive in ONNX operators.

A rule takes the graph, the equation, its inputs and its parameters. It raises `NotImplementedError` for a
form of the primitive that it does not cover, and never guesses.
"""

from collections.abc import Callable
from string import ascii_lowercase
from typing import Any

import numpy as np
from jax.lax import GatherScatterMode

from mordjax.export.graph import Graph

_SAME_NAME = "abs add and asinh cos div erf exp floor log max min mul neg not or pow sign sin sqrt sub tanh"
ELEMENTWISE = {name: name.capitalize() for name in _SAME_NAME.split()} | {
    "eq": "Equal",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "logistic": "Sigmoid",
    "lt": "Less",
}


def _shape(variable: Any) -> tuple[Any, ...]:
    return variable.aval.shape


def _reshape(g: Graph, eq: Any, x: Any, **params: Any) -> str:
    if params.get("new_sizes") is not None and params["dimensions"] is not None:
        raise NotImplementedError
    return g.reshape(x, _shape(eq.outvars[0]))


def _broadcast(g: Graph, eq: Any, x: Any, *, shape: Any, broadcast_dimensions: Any, **_: Any) -> str:
    sizes = dict(zip(broadcast_dimensions, _shape(eq.invars[0]), strict=True))
    return g("Expand", g.reshape(x, [sizes.get(axis, 1) for axis in range(len(shape))]), g.sizes(shape))


def _iota(g: Graph, eq: Any, *, dtype: Any, shape: Any, dimension: int, **_: Any) -> str:
    steps = g.cast(g("Range", 0, g.reshape(g.sizes([shape[dimension]]), []), 1), dtype)
    return g("Expand", g.reshape(steps, [-1, *[1] * (len(shape) - dimension - 1)]), g.sizes(shape))


def _slice(g: Graph, eq: Any, x: Any, *, start_indices: Any, limit_indices: Any, strides: Any) -> str:
    axes = list(range(len(start_indices)))
    return g("Slice", x, g.sizes(start_indices), g.sizes(limit_indices), axes, strides or [1] * len(axes))


def _split(g: Graph, eq: Any, x: Any, *, sizes: Any, axis: int) -> list[str]:
    ends = np.cumsum(sizes).tolist()
    return [g("Slice", x, [end - size], [end], [axis]) for size, end in zip(sizes, ends, strict=True)]


def _pad(g: Graph, eq: Any, x: Any, value: Any, *, padding_config: Any) -> str:
    low, high, interior = zip(*padding_config, strict=True)
    if any(interior):
        raise NotImplementedError
    return g("Pad", x, g.sizes(low + high), value)


def _select(g: Graph, eq: Any, which: Any, *cases: Any) -> str:
    if eq.invars[0].aval.dtype != bool:
        raise NotImplementedError
    return g("Where", which, cases[1], cases[0])


def _dot(g: Graph, eq: Any, x: Any, y: Any, *, dimension_numbers: Any, **_: Any) -> str:
    (summed, batch), ranks = dimension_numbers, [len(_shape(v)) for v in eq.invars]
    left, right = list(ascii_lowercase[: ranks[0]]), list(ascii_lowercase[ranks[0] :][: ranks[1]])
    for i, j in zip(summed[0] + batch[0], summed[1] + batch[1], strict=True):
        right[j] = left[i]
    result = [left[i] for i in batch[0]] + [c for c in left + right if (c in left) != (c in right)]
    return g("Einsum", x, y, equation=f"{''.join(left)},{''.join(right)}->{''.join(result)}")


def _convolve(g: Graph, eq: Any, x: Any, kernel: Any, *, dimension_numbers: Any, **params: Any) -> str:
    if params["batch_group_count"] != 1 or set(params["lhs_dilation"]) != {1}:
        raise NotImplementedError
    # JAX lists each array's axes in the order in which ONNX wants them.
    of_input, of_kernel, of_output = dimension_numbers
    low, high = zip(*params["padding"], strict=True)
    result = g(
        "Conv",
        g("Transpose", x, perm=of_input),
        g("Transpose", kernel, perm=of_kernel),
        strides=params["window_strides"],
        pads=[*map(int, low + high)],
        dilations=params["rhs_dilation"],
        group=params["feature_group_count"],
    )
    return g("Transpose", result, perm=np.argsort(of_output).tolist())


def _gather(g: Graph, eq: Any, x: Any, indices: Any, *, dimension_numbers: Any, **params: Any) -> str:
    """Whole slices along one axis; or one block, which is how JAX slices an array of symbolic size."""
    shape, rank = _shape(eq.invars[0]), len(_shape(eq.invars[1])) - 1
    if not rank and not isinstance(indices, str):
        given = dict(zip(dimension_numbers.start_index_map, indices.tolist(), strict=True))
        starts = [given.get(axis, 0) for axis in range(len(shape))]
        ends = [start + size for start, size in zip(starts, params["slice_sizes"], strict=True)]
        return g.reshape(g("Slice", x, starts, g.sizes(ends)), _shape(eq.outvars[0]))
    axis = dimension_numbers.start_index_map[0]
    if (
        (dimension_numbers.start_index_map, dimension_numbers.collapsed_slice_dims) != ((axis,), (axis,))
        or params["slice_sizes"] != (*shape[:axis], 1, *shape[axis + 1 :])
        or dimension_numbers.offset_dims != (*range(axis), *range(axis + rank, len(shape) + rank - 1))
    ):
        raise NotImplementedError
    rows = g.cast(g("Squeeze", indices, [-1]), np.int64)
    if params["mode"] != GatherScatterMode.FILL_OR_DROP:  # There, onnxruntime refuses a bad index.
        rows = g("Clip", rows, 0, g.reshape(g.sizes([shape[axis] - 1]), []))
    return g("Gather", x, rows, axis=axis)


def _scatter(reduction: str) -> Callable[..., str]:
    def rule(g: Graph, eq: Any, x: Any, indices: Any, rows: Any, **params: Any) -> str:
        """Whole rows. `ScatterND` would be shorter, but onnxruntime's threads race on repeated indices."""
        into, _, given = map(_shape, eq.invars)
        if params["dimension_numbers"].scatter_dims_to_operand_dims != (0,) or into[1:] != given[1:]:
            raise NotImplementedError
        indices = g("Expand", g.reshape(indices, [-1, *[1] * (len(into) - 1)]), g.sizes(given))
        return g("ScatterElements", x, indices, rows, reduction=reduction)

    return rule


def _sort(g: Graph, eq: Any, *columns: Any, num_keys: int, dimension: int, **_: Any) -> list[str]:
    """`TopK` is stable, so sorting by each key, from the last to the first, sorts by them all."""
    rows, length = list(columns), _shape(eq.invars[0])[dimension]
    for key in reversed(range(num_keys)):
        order = g("TopK", rows[key], g.sizes([length]), axis=dimension, largest=0, outputs=2)
        rows = [g("GatherElements", column, order, axis=dimension) for column in rows]
    return rows


def _reduce(operator: str) -> Callable[..., str]:
    return lambda g, eq, x, axes, **_: g(operator, x, axes, keepdims=0, noop_with_empty_axes=1)


RULES: dict[str, Callable[..., Any]] = {
    "argmax": lambda g, eq, x, axes, index_dtype: g.cast(
        g("ArgMax", x, axis=axes[0], keepdims=0), index_dtype
    ),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda g, eq, *x, dimension: g("Concat", *x, axis=dimension),
    "conv_general_dilated": _convolve,
    "convert_element_type": lambda g, eq, x, new_dtype, **_: g.cast(x, new_dtype),
    "cumsum": lambda g, eq, x, axis, reverse: g("CumSum", x, axis, reverse=int(reverse)),
    "dim_as_value": lambda g, eq, dim: g.cast(g.reshape(g.sizes([dim]), []), eq.outvars[0].aval.dtype),
    "dot_general": _dot,
    "expm1": lambda g, eq, x, **_: g("Sub", g("Exp", x), np.float32(1)),
    "gather": _gather,
    "integer_pow": lambda g, eq, x, y: g("Pow", x, np.array(y, eq.invars[0].aval.dtype)),
    "iota": _iota,
    "log1p": lambda g, eq, x, **_: g("Log", g("Add", x, np.float32(1))),
    "ne": lambda g, eq, x, y: g("Not", g("Equal", x, y)),
    "pad": _pad,
    "reduce_max": _reduce("ReduceMax"),
    "reduce_min": _reduce("ReduceMin"),
    "reduce_sum": _reduce("ReduceSum"),
    "rem": lambda g, eq, x, y: g("Mod", x, y, fmod=1),
    "reshape": _reshape,
    "rsqrt": lambda g, eq, x, **_: g("Reciprocal", g("Sqrt", x)),
    "scatter-add": _scatter("add"),
    "scatter-max": _scatter("max"),
    "select_n": _select,
    "slice": _slice,
    "sort": _sort,
    "split": _split,
    "square": lambda g, eq, x: g("Mul", x, x),
    "squeeze": _reshape,
    "stack": lambda g, eq, *x, axis: g("Concat", *(g("Unsqueeze", each, [axis]) for each in x), axis=axis),
    "tile": lambda g, eq, x, reps: g("Tile", x, reps),
    "transpose": lambda g, eq, x, permutation: g("Transpose", x, perm=permutation),
}
