"""Dense layers that keep the batch last, where XLA's CPU kernels are fastest for narrow layers.

The fast product must contract its left operand's last axis. With the batch last, both gradients do.
"""

from collections.abc import Sequence

import jax
from jax import Array, lax

from mordjax.runtime.tuning import materialize


def dense_stack(inputs: Array, layers: Sequence[tuple[Array, Array]]) -> Array:
    """Each (kernel, bias) in turn, with ReLU between them: (..., inputs) → (..., outputs)."""
    columns = materialize(inputs.reshape(-1, inputs.shape[-1]).T)
    for depth, (kernel, bias) in enumerate(layers):
        columns = _by_columns(kernel, jax.nn.relu(columns) if depth else columns) + bias[:, None]
    return columns.T.reshape(*inputs.shape[:-1], -1)


@jax.custom_vjp
def _by_columns(kernel: Array, columns: Array) -> Array:
    return materialize(kernel.T) @ columns


def _forward(kernel: Array, columns: Array) -> tuple[Array, tuple[Array, Array]]:
    return _by_columns(kernel, columns), (kernel, columns)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    kernel, columns = saved
    to_kernel = lax.dot_general(columns, gradient, (((1,), (1,)), ((), ())))
    return materialize(to_kernel), materialize(kernel @ gradient)


_by_columns.defvjp(_forward, _backward)
