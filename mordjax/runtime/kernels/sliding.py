"""Statistics of every window of a run of frames, which overlapping windows share by merging halves."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import Array

from mordjax.runtime.kernels.arrays import concatenate
from mordjax.runtime.tuning import materialize


def sliding_statistics(frames: Array, window: int) -> Array:
    """`WindowStatistics` of each window of two or more frames: (frames, features) → (windows, statistics)."""
    count, (mean, variance) = len(frames) - window + 1, running_moments(frames, window)
    extremes = [_running(join, frames, window) for join in (jnp.minimum, jnp.maximum)]
    change = _running(jnp.add, jnp.abs(jnp.diff(frames, axis=0)), window - 1) / (window - 1)
    quarters = [
        _running(jnp.add, frames, len(part))[part[0] : part[0] + count] / len(part)
        for part in np.array_split(np.arange(window), min(window, 4))
    ]
    parts = [part[None] for part in (mean, jnp.sqrt(variance), *extremes, change, *quarters)]
    return materialize(concatenate(parts).swapaxes(0, 1)).reshape(count, -1)


def _running(join: Callable[[Array, Array], Array], sequence: Array, count: int) -> Array:
    """`join` over `count` rows, from each row on."""
    if count == 1:
        return sequence
    early = _running(join, sequence, count - 1 if count % 2 else count // 2)
    late, length = sequence if count % 2 else early, len(sequence) - count + 1
    return materialize(join(early[:length], late[-length:]))


def running_moments(sequence: Array, count: int) -> tuple[Array, Array]:
    """Mean and variance of `count` rows, from each row on, by merging halves."""
    if count == 1:
        return sequence, jnp.zeros_like(sequence)
    first = count - 1 if count % 2 else count // 2
    early = running_moments(sequence, first)
    late = running_moments(sequence, 1) if count % 2 else early
    length, share = len(sequence) - count + 1, 1 - first / count
    (mean, variance), (next_mean, next_variance) = (x[:length] for x in early), (x[-length:] for x in late)
    step = next_mean - mean
    return mean + share * step, variance + share * (next_variance - variance + (1 - share) * step**2)
