"""Steering XLA's CPU compiler towards its fast kernels, without changing a value."""

from functools import partial

import jax
from jax import Array, lax
from jax.experimental.layout import Layout, with_layout_constraint


def stored(x: Array) -> Array:
    """`x`, written to memory in row-major order before it is used.

    XLA would fuse its computation into that of its users, and a loop that is fused through a reshape or a
    transpose is no longer vectorised.
    """
    if not isinstance(x, jax.core.Tracer):
        return x
    row_major = partial(with_layout_constraint, layouts=Layout(tuple(range(x.ndim))))
    # On both sides, because a gradient passes through in the other direction.
    return row_major(lax.optimization_barrier(row_major(x)))
