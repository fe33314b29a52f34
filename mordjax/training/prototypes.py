"""The windows that an ensemble's kernel learns from."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mordjax.features import Scaler
from mordjax.models.encoders import WindowStatistics
from mordjax.models.kernel import fit_kernel, prototype_count
from mordjax.training.streams import RunData, Stream, Task, either

OVERLAP = 6
"""Prototypes are at most this many times as many as the windows that do not overlap."""


class Candidates(NamedTuple):
    """A stream with labels or pseudo-labels, which the kernel learns from if it `is_used`."""

    stream: Stream
    independent: Array
    """About how many of its windows do not overlap."""
    is_used: ArrayLike = True


def independent_windows(task: Task, stream: Stream) -> Array:
    """The frames that a stream's windows cover, in windows. Clips never overlap."""
    if task.is_clips:
        return stream.count.astype(jnp.float32)
    new_frames = jnp.minimum(jnp.diff(stream.starts, prepend=-task.window), task.window)
    covered = jnp.sum(new_frames, where=jnp.arange(len(new_frames)) < stream.count)
    return covered.astype(jnp.float32) / task.window


def learn_kernel(
    task: Task, data: RunData, parts: Sequence[Candidates], scalers: tuple[Scaler, Scaler], drift: Array
) -> dict[str, Array]:
    """`KernelRidge`'s parameters. The parts in use share its room equally.

    `scalers` are the source's and the target's. `drift` (features,) is a shift of scaled features to bear.
    """
    rows = jnp.arange(prototype_count(task.window), dtype=jnp.float32)
    room = len(rows) // sum(jnp.asarray(part.is_used, jnp.float32) for part in parts)
    chosen, filled, independent = None, jnp.float32(0), jnp.float32(0)
    for stream, own_independent, is_used in parts:
        available = stream.count.astype(jnp.float32)
        count = jnp.where(
            is_used, jnp.minimum(available, jnp.ceil(OVERLAP * own_independent)).clip(0, room), 0
        )
        evenly = (rows - filled + 0.5) / jnp.maximum(count, 1) * available
        taken = stream.take(evenly.clip(0, available - 1).astype(jnp.int32))
        if chosen is not None:
            taken = either(rows >= filled, taken, chosen)._replace(count=taken.count)
        chosen = taken
        filled, independent = filled + count, independent + jnp.minimum(own_independent, count)
    assert chosen is not None and chosen.labels is not None
    summarise: Any = partial(WindowStatistics().apply, {})
    statistics = data.map_windows(summarise, chosen, task.window, scalers)
    shift = summarise(jnp.broadcast_to(drift, (1, task.window, *task.featurizer.shape)))
    return fit_kernel(statistics, chosen.labels, rows < filled, task.classes, independent, shift[0])
