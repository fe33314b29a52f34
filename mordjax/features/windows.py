"""Windows, gathered by index from frames that are stored once."""

from functools import partial

import chex
import jax
from jax import Array, lax


@partial(jax.jit, static_argnames="window")
def gather_windows(frames: Array, starts: Array, window: int) -> Array:
    """`frames[start : start + window]` for each start: (frames, ...) → (starts, window, ...).

    JAX clamps a start that is out of range, so check them where they are made.
    """
    chex.assert_rank(starts, 1)
    chex.assert_axis_dimension_gteq(frames, 0, window)
    return jax.vmap(
        lambda start: lax.dynamic_slice_in_dim(frames, start, window, allow_negative_indices=False)
    )(starts)
