"""The TCN's two convolutions and its pooling, with time as the first axis."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mordjax.runtime.kernels import winograd
from mordjax.runtime.kernels.arrays import narrowing_product
from mordjax.runtime.kernels.sliding import running_moments
from mordjax.runtime.tuning import materialize

RECEPTIVE_FIELD = 8
SHORT, MANY = 32, 8
"""Winograd's transforms pay for sequences no longer than the first, in a batch of at least the second."""
PIECE = 12
"""Outputs that `sliding_moments` takes from a piece of a recording. They fill two of Winograd's tiles."""

Layers = Sequence[tuple[Array, Array]]
"""The kernel and bias of each convolution, as `nn.Conv` holds them."""


def moments(frames: Array, layers: Layers, weights: Array | None) -> tuple[Array, Array]:
    """The mean and variance over time of the second convolution's outputs, each (batch, width).

    `frames` is (batch, an even number of frames, features). `weights` is (batch, outputs), and sums to 1.
    """
    hidden = _convolve(frames, layers)

    def average(x: Array) -> Array:
        return x.mean(axis=0) if weights is None else (x * materialize(weights.T)[..., None]).sum(axis=0)

    mean = average(hidden)
    # Deviations sum to zero, so no gradient is lost by holding their mean fixed.
    return mean, average((hidden - lax.stop_gradient(mean)[None]) ** 2)


def sliding_moments(frames: Array, layers: Layers, window: int) -> tuple[Array, Array]:
    """`moments` for every window of (frames, features), which share the convolutions. Spare rows follow."""
    frames = frames[window % 2 :]
    # Short pieces that overlap just enough, from an even frame and from the odd one after it.
    firsts = np.arange(0, len(frames) - RECEPTIVE_FIELD + 1, 2 * PIECE)[:, None] + np.arange(2)
    padded, length = materialize(jnp.pad(frames, ((0, 2 * PIECE), (0, 0)))), RECEPTIVE_FIELD + 2 * (PIECE - 1)
    pieces = jax.vmap(
        lambda first: lax.dynamic_slice_in_dim(padded, first, length, allow_negative_indices=False)
    )(firsts.ravel())
    hidden = _convolve(pieces, layers)
    width = hidden.shape[-1]
    in_order = materialize(hidden.reshape(PIECE, -1, 2, width).swapaxes(0, 1)).reshape(-1, 2, width)
    return running_moments(in_order, (window - RECEPTIVE_FIELD) // 2 + 1)


def window_rows(pooled: Array, count: int) -> Array:
    """What was made of `sliding_moments`, (pairs, 2, width), as a row for each of `count` windows."""
    return materialize(materialize(pooled).reshape(-1, pooled.shape[-1])[:count])


def _convolve(frames: Array, layers: Layers) -> Array:
    """(batch, an even number of frames, features) → (time, batch, width)."""
    (first, first_bias), second = layers
    batch, _, features = frames.shape
    # Taking frames in pairs gives the first convolution its stride.
    pairs = materialize(frames.reshape(batch, -1, 2, features).swapaxes(0, 1))
    hidden = _layer(
        pairs.reshape(len(pairs), batch, -1), first.reshape(len(first) // 2, 2 * features, -1), first_bias
    )
    return _layer(materialize(hidden), *second)


def _layer(sequence: Array, kernel: Array, bias: Array) -> Array:
    """ReLU(convolution + bias), on (time, batch, channels)."""
    (length, batch, _), (taps, _, width) = sequence.shape, kernel.shape
    if taps > 1 and length <= SHORT and batch >= MANY:
        sums = winograd.convolve(sequence, kernel)
    else:
        count = length - taps + 1
        neighbours = jnp.concatenate([sequence[tap : tap + count] for tap in range(taps)], axis=-1)
        products = narrowing_product(neighbours.reshape(count * batch, -1), kernel.reshape(-1, width))
        sums = materialize(products.reshape(count, batch, width))
    return jax.nn.relu(sums + bias[None, None])
