"""Everyday operations on arrays, with hints that keep their loops vectorised."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike
from numpy.typing import NDArray

from mordjax.runtime.tuning import materialize

MAX_CONCATENATED = 8
"""XLA compiles each part of a longer concatenation on its own, which is slow."""


def concatenate(parts: Sequence[Array]) -> Array:
    """`jnp.concatenate` along the first axis."""
    if len(parts) > MAX_CONCATENATED:
        parts = [concatenate(parts[i : i + MAX_CONCATENATED]) for i in range(0, len(parts), MAX_CONCATENATED)]
    return materialize(jnp.concatenate(parts))


def ravel_tree(tree: Any) -> Array:
    """The leaves of a tree, end to end."""
    return concatenate([materialize(leaf.ravel()) for leaf in jax.tree.leaves(tree)])


def take_rows(array: Array, rows: Array) -> Array:
    """`array[rows]`."""
    return array.at[materialize(rows)].get(mode="clip")


def scale_and_shift(x: Array, gain: Array, offset: Array) -> Array:
    """`x * gain + offset`, where the last two are much smaller than `x`."""
    return x * materialize(gain) + materialize(offset)


def inner_products(rows: Array, others: Array) -> Array:
    """`rows @ others.T`. Fused with what uses it, it would take three times as long."""
    return materialize(rows @ others.T)


def random_bits(key: Array, *shape: int) -> Array:
    """`jax.random.bits` as uint32, drawn once however often they are used."""
    return materialize(jax.random.bits(key, shape, jnp.uint32))


def softmax_cross_entropy(logits: Array, targets: Array) -> Array:
    """`optax.softmax_cross_entropy` of (batch, classes). With the batch last, each row has its own lane."""
    return optax.softmax_cross_entropy(materialize(logits.T), targets.T, axis=0)


@jax.custom_vjp
def narrowing_product(rows: Array, kernel: Array) -> Array:
    """`rows @ kernel`. Its gradient transposes the narrow result, which is cheaper than the wide `rows`."""
    return rows @ kernel


def _narrowing_backward(saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    rows, kernel = saved
    return gradient @ kernel.T, materialize(materialize(materialize(gradient).T) @ rows).T


narrowing_product.defvjp(lambda *both: (narrowing_product(*both), both), _narrowing_backward)


def fixed_product(matrix: NDArray[np.float32], x: Array) -> Array:
    """`matrix @ x` for a constant matrix, with no transpose in its gradient or under `vmap`."""
    product = jax.custom_vjp(lambda x: _product(matrix, x))
    product.defvjp(lambda x: (product(x), None), lambda _, gradient: (fixed_product(matrix.T, gradient),))
    return product(x)


@custom_vmap
def _product(matrix: ArrayLike, x: Array) -> Array:
    return jnp.matmul(matrix, x)


@_product.def_vmap
def _product_for_each(size: int, mapped: list[bool], matrix: Array, x: Array) -> tuple[Array, bool]:
    return materialize(jnp.broadcast_to(matrix, (*x.shape[:-2], *matrix.shape[-2:]))) @ x, True
