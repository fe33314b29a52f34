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

from mordjax.compiling.hints import compiler_options

MAX_BLOCK_DEVICES = 4
"""One thread feeds them blocks, and could not keep more busy."""
ALIGNMENT = 64
LARGE = 1 << 22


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
    sharding = by_device(devices)

    def on_device(*rows: Any) -> Any:
        if len(jax.tree.leaves(rows)[0]) > 1:
            return jax.vmap(function)(*rows)
        # A `vmap` of one row does the same, but takes longer to trace and compile.
        return jax.tree.map(lambda x: x[None], function(*jax.tree.map(lambda x: x[0], rows)))

    mapped = jax.shard_map(
        on_device, mesh=sharding.mesh, in_specs=sharding.spec, out_specs=sharding.spec, check_vma=False
    )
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
