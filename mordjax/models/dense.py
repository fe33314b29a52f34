"""A dense layer that keeps the batch last, where XLA's CPU kernels are fastest for narrow layers."""

import flax.linen as nn
import jax
from jax import Array, lax

from mordjax.compiling import stored


@jax.custom_vjp
def _by_columns(kernel: Array, columns: Array) -> Array:
    return stored(kernel.T) @ columns


def _forward(kernel: Array, columns: Array) -> tuple[Array, tuple[Array, Array]]:
    return _by_columns(kernel, columns), (kernel, columns)


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    kernel, columns = saved
    to_kernel = lax.dot_general(columns, gradient, (((1,), (1,)), ((), ())))
    return stored(to_kernel), stored(kernel @ gradient)


_by_columns.defvjp(_forward, _backward)


class Dense(nn.Module):
    """`nn.Dense`, with the same parameters, on (inputs, batch).

    The fast product must contract its left operand's last axis. With the batch last, both gradients do.
    """

    features: int

    @nn.compact
    def __call__(self, columns: Array) -> Array:
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (len(columns), self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        return _by_columns(kernel, columns) + bias[:, None]
