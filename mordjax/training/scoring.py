"""A trained recogniser applied to every window of a run of frames."""

from typing import Any

import chex
import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.features import Scaler, gather_windows
from mordjax.models import Recogniser
from mordjax.models.tuned import slide, tuned_kernels

BLOCK_WINDOWS = 1_024
BLOCK_CLIPS = 64


def score_windows(
    recogniser: Recogniser,
    params: Any,
    scaler: Scaler | None,
    frames: Array,
    window: int,
    needed: Array | None = None,
    state: dict[str, Any] | None = None,
) -> tuple[Array, Array]:
    """Embeddings (windows, width) and logits (windows, classes) of every window of (frames, ..., features).

    Pure. It works block by block, so memory follows the frames and not frames × window. `scaler` is None for
    frames that are scaled already. With `needed`, rows past that many may be left zero. `state` holds the
    recogniser's other Flax collections, if it has any.
    """
    chex.assert_axis_dimension_gteq(frames, 0, window)
    count = len(frames) - window + 1
    size = min(count, BLOCK_WINDOWS)
    frames = jnp.pad(frames, [(0, -count % size)] + [(0, 0)] * (frames.ndim - 1))

    @jax.jit
    def block(first: Array) -> Any:
        piece = lax.dynamic_slice_in_dim(frames, first, size + window - 1)
        variables = {"params": params, **(state or {})}
        return recogniser.apply(variables, scaler(piece) if scaler else piece, window, method=slide)

    def fill(index: Array, scores: Any) -> Any:
        return tuple(
            lax.dynamic_update_slice_in_dim(*pair, index * size, 0)
            for pair in zip(scores, block(index * size), strict=True)
        )

    blank = tuple(
        jnp.zeros((len(frames) - window + 1, x.shape[1]), x.dtype) for x in block.eval_shape(jnp.int32(0))
    )
    embeddings, logits = lax.fori_loop(0, -(-(count if needed is None else needed) // size), fill, blank)
    return embeddings[:count], logits[:count]


def score_clips(
    recogniser: Recogniser,
    variables: dict[str, Any],
    frames: Array,
    starts: Array,
    lengths: Array,
    window: int,
) -> tuple[Array, Array]:
    """Embeddings and logits of clips of scaled frames, each resampled to `window`. Pure.

    Their number is a multiple of `BLOCK_CLIPS`.
    """

    def block(clips: tuple[Array, Array]) -> Any:
        with tuned_kernels():
            return recogniser.apply(variables, gather_windows(frames, clips[0], window, clips[1]))

    embeddings, logits = lax.map(block, (starts.reshape(-1, BLOCK_CLIPS), lengths.reshape(-1, BLOCK_CLIPS)))
    return embeddings.reshape(len(starts), -1), logits.reshape(len(starts), -1)
