"""Getting fast programs out of XLA, and one on every core."""

import math
import mmap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.custom_batching import custom_vmap
from jax.experimental.layout import Layout, with_layout_constraint
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import ArrayLike
from numpy.typing import NDArray

MAX_BLOCK_DEVICES = 4
"""One thread feeds them blocks, and could not keep more busy."""
ALIGNMENT, LARGE = 64, 1 << 22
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


def aligned_empty(*shape: int) -> Any:
    """A float32 array that a CPU device can use in place. It would copy one that is not aligned."""
    size = math.prod(shape)
    if size > LARGE:  # NumPy would ask for huge pages, which a virtual machine can be far slower to supply.
        return np.frombuffer(mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY), np.float32).reshape(shape)
    room = np.empty(size + ALIGNMENT, np.float32)
    return room[-room.ctypes.data % ALIGNMENT // room.itemsize :][:size].reshape(shape)


def by_device(devices: int) -> NamedSharding:
    """The first axis shared out among the first `devices`."""
    return NamedSharding(Mesh(np.array(jax.local_devices()[:devices]), "rows"), PartitionSpec("rows"))


def for_each_row(function: Callable[..., Any], devices: int, **options: Any) -> Any:
    """`function` compiled to map over the first axis of its arguments: within a device, and across them."""
    mesh, spec = by_device(devices).mesh, by_device(devices).spec

    def on_device(*rows: Any) -> Any:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(function)(*rows)
        # A `vmap` of one row does the same, but takes longer to trace and compile.
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], rows)))

    mapped = jax.shard_map(on_device, mesh=mesh, in_specs=spec, out_specs=spec, check_vma=False)
    mapped.__name__ = function.__name__
    return jax.jit(mapped, compiler_options=compiler_options() | options)


def block_devices() -> int:
    return min(jax.local_device_count(), MAX_BLOCK_DEVICES)


def in_turns(start: Callable[[list[Any]], Any], blocks: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Each block with its row of what `start` gives for a block a device.

    JAX does not wait for a result, so the next turn is started before this one is fetched.
    """
    remaining, running = iter(blocks), deque[Any]()
    while (turn := list(islice(remaining, block_devices()))) or running:
        if turn:
            running.append((turn, start(turn)))
        if len(running) > 2 or not turn:
            turn, results = running.popleft()
            leaves, tree = jax.tree.flatten(results)
            for block, *shards in zip(turn, *(leaf.addressable_shards for leaf in leaves), strict=False):
                yield block, jax.tree.unflatten(tree, [np.asarray(shard.data)[0] for shard in shards])
