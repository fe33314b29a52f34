"""Windows, gathered by index from frames that are stored once."""

from functools import partial
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from mordjax.data.frames import Lengths
from mordjax.runtime.kernels.arrays import take_rows


@partial(jax.jit, static_argnames="window")
def gather_windows(frames: Array, starts: Array, window: int, lengths: Array | None = None) -> Array:
    """`frames[start : start + window]` for each start: (frames, ...) → (starts, window, ...).

    With `lengths` (starts,), each is a clip of that many frames, which is resampled to `window`.
    JAX clamps a start that is out of range, so check them where they are made.
    """
    chex.assert_rank(starts, 1)
    if lengths is not None:
        chex.assert_equal_shape([starts, lengths])
        return take_rows(
            frames, starts[:, None] + resampled(jnp.arange(window)[None], window, lengths[:, None])
        )
    chex.assert_axis_dimension_gteq(frames, 0, window)
    return jax.vmap(
        lambda start: lax.dynamic_slice_in_dim(frames, start, window, allow_negative_indices=False)
    )(starts)


def resampled(position: Any, window: int, length: Any) -> Any:
    """The frame of a clip of `length` that lies at a position of `window`. NumPy and JAX integers alike.

    The first and last frames always meet, and the rest are the nearest.

    >>> resampled(np.arange(5), 5, 3).tolist()
    [0, 1, 1, 2, 2]
    """
    span = max(window - 1, 1)
    return (2 * position * (length - 1) + span) // (2 * span)


def window_rows(starts: NDArray[np.integer], lengths: Lengths, window: int) -> NDArray[np.integer]:
    """On the host, the frames of each window or resampled clip: (starts, window)."""
    length = lengths[starts, None] if isinstance(lengths, np.ndarray) else lengths
    return starts[:, None] + resampled(np.arange(window)[None], window, length)
