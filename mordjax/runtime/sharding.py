"""Running one function on every device at once, and feeding them."""

import math
import mmap
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

MAX_BLOCK_DEVICES = 4
"""One thread feeds them blocks, and could not keep more busy."""
ALIGNMENT = 64
LARGE = 1 << 22


def aligned_zeros(*shape: int) -> NDArray[np.float32]:
    """An array that a CPU device can use in place. It would copy one that is not aligned."""
    size = math.prod(shape)
    if size > LARGE:  # NumPy would ask for huge pages, which a virtual machine can be far slower to supply.
        return np.frombuffer(mmap.mmap(-1, 4 * size, access=mmap.ACCESS_COPY), np.float32).reshape(shape)
    memory = np.zeros(size + ALIGNMENT, np.float32)
    return memory[-memory.ctypes.data % ALIGNMENT // memory.itemsize :][:size].reshape(shape)


def by_device(devices: int) -> NamedSharding:
    """The first axis shared out among the first `devices`."""
    return NamedSharding(Mesh(np.array(jax.local_devices()[:devices]), "rows"), PartitionSpec("rows"))


def map_rows(function: Callable[..., Any], devices: int) -> Callable[..., Any]:
    """`function` mapped over the first axis of its arguments: by `vmap` within a device, and across them."""
    sharding = by_device(devices)

    def on_device(*rows: Any) -> Any:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(function)(*rows)
        # A `vmap` of one row does the same, but takes longer to trace and compile.
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], rows)))

    return jax.shard_map(
        on_device, mesh=sharding.mesh, in_specs=sharding.spec, out_specs=sharding.spec, check_vma=False
    )


def block_devices() -> int:
    return min(jax.local_device_count(), MAX_BLOCK_DEVICES)


def map_blocks[Block](
    launch: Callable[[list[Block]], Any], blocks: Iterable[Block]
) -> Iterator[tuple[Block, Any]]:
    """Each block with its result. `launch` is given a block for each device, and gives a row for each.

    JAX does not wait for a result, so the next blocks are launched before these are fetched.
    """
    remaining, running = iter(blocks), deque[Any]()
    while (group := list(islice(remaining, block_devices()))) or running:
        if group:
            running.append((group, launch(group)))
        if len(running) > 2 or not group:
            group, results = running.popleft()
            leaves, tree = jax.tree.flatten(results)
            for block, *shards in zip(group, *(leaf.addressable_shards for leaf in leaves), strict=False):
                yield block, jax.tree.unflatten(tree, [np.asarray(shard.data)[0] for shard in shards])
