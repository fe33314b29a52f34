"""Steering XLA's CPU compiler towards its fast kernels."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import ArrayLike
from numpy.typing import NDArray

QUICKLY = {"xla_cpu_use_fusion_emitters": False} if jax.__version_info__ < (0, 11) else {}
"""For short jobs: XLA's older code generator, where it still exists, compiles in half the time."""


def compiler_options() -> dict[str, int | str]:
    """For `jax.jit`. On a CPU: use the whole of an AVX-512 register, honour `stored`, and split no kernel.

    Each core has its own work, and a split kernel of odd length is left unvectorised, ten times as slow.
    Features are finite, so a maximum need not look out for NaN. A run's weights are checked afterwards.
    """
    options: dict[str, int | str] = {
        "xla_cpu_prefer_vector_width": 512,
        "xla_cpu_enable_fast_min_max": True,
        "xla_disable_hlo_passes": "cse_barrier_expander,cpu-parallel-task-assigner",
    }
    return options if jax.default_backend() == "cpu" else {}


def stored(x: Array) -> Array:
    """`x`, which a CPU is to write to memory in row-major order before it is used.

    XLA would fuse its computation into that of its users, and a loop that is fused through a reshape or a
    transpose is no longer vectorised.
    """
    return _store(x) if isinstance(x, jax.core.Tracer) and jax.default_backend() == "cpu" else x


@partial(jax.jit, inline=True)
def _store(x: Array) -> Array:
    row_major = partial(with_layout_constraint, layouts=Layout(tuple(range(x.ndim))))
    # On both sides, because a gradient passes through in the other direction.
    return row_major(lax.optimization_barrier(row_major(x)))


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
    return stored(jnp.broadcast_to(matrix, (*x.shape[:-2], *matrix.shape[-2:]))) @ x, True
