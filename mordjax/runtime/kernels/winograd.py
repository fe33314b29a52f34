"""Convolution over a short stretch of time with about 40% fewer multiplications (Winograd, 1980).

A convolution multiplies two polynomials. So a tile of the sequence and the kernel are each evaluated at eight
points, multiplied there, channels by channels, and the result is interpolated. The values are those of the
direct sum, but for rounding.
"""

from functools import cache

import jax
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from mordjax.runtime.kernels.arrays import fixed_product
from mordjax.runtime.tuning import materialize

POINTS = (0, 1, -1, 2, -2, 0.5, -0.5)
"""And infinity. Small powers of two keep the rounding near that of the direct sum."""


def convolve(sequence: Array, kernel: Array) -> Array:
    """(time, batch, inputs) and (taps, inputs, outputs) → (time − taps + 1, batch, outputs)."""
    to_points, kernel_to_points, from_points = _transforms(len(sequence), len(kernel))
    values = _mix(to_points, materialize(sequence)).reshape(len(kernel_to_points), -1, sequence.shape[-1])
    products = _multiply(values, _mix(kernel_to_points, materialize(kernel)))
    return materialize(_mix(from_points, products.reshape(from_points.shape[1], sequence.shape[1], -1)))


@jax.custom_vjp
def _multiply(values: Array, weights: Array) -> Array:
    return values @ weights


def _backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    # Autodiff would find the weights' gradient transposed, and copy it.
    values, weights = saved
    return (
        lax.dot_general(gradient, weights, (((2,), (2,)), ((0,), (0,)))),
        lax.dot_general(values, gradient, (((1,), (1,)), ((0,), (0,)))),
    )


_multiply.defvjp(lambda *both: (_multiply(*both), both), _backward)


def _mix(matrix: NDArray[np.float32], x: Array) -> Array:
    """`matrix` applied along the first axis."""
    return fixed_product(matrix, x.reshape(len(x), -1)).reshape(-1, *x.shape[1:])


@cache
def _transforms(length: int, taps: int) -> tuple[NDArray[np.float32], ...]:
    """Matrices from time to (point, tile), from taps to points, and from (point, tile) back to time."""

    def powers(count: int) -> NDArray[np.float64]:
        return np.vstack([np.vander(POINTS, count, increasing=True), np.eye(count)[-1]])

    points, outputs = len(POINTS) + 1, length - taps + 1
    hop = points - taps + 1
    firsts = range(0, outputs, hop)
    into = np.stack([np.linalg.inv(powers(points)).T @ np.eye(points, length, first) for first in firsts], 1)
    back = np.stack([np.eye(outputs, hop, -first) @ powers(hop).T for first in firsts], 2)
    return tuple(
        x.astype(np.float32) for x in (into.reshape(-1, length), powers(taps), back.reshape(outputs, -1))
    )
