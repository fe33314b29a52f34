"""Encoders: Flax modules from windows (batch, frames, ..., features) to embeddings (batch, width).

`mask` (batch, frames) is true for an example's own frames, which come first, and false for padding.
"""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from mordjax.errors import MordjaxError

CNN_INPUTS = 134
"""The fewest from which the paper's three convolutions give an output."""
RECEPTIVE_FIELD = 8
"""Frames that one output of the TCN's second convolution sees."""


class MLP(nn.Module):
    """The paper's FCL: two layers of 16 on a single frame, the example's last."""

    @nn.compact
    def __call__(self, windows: Array, mask: Array | None = None) -> Array:
        last = windows[:, -1] if mask is None else windows[jnp.arange(len(windows)), mask.sum(axis=1) - 1]
        return nn.relu(nn.Dense(16)(nn.relu(nn.Dense(16)(last))))


def _zero_sum_kernel(key: Array, shape: tuple[int, ...], dtype: jnp.dtype) -> Array:
    """A layer's input is never negative, so a lone kernel that sums below zero would leave its ReLU dead."""
    kernel = jax.random.normal(key, shape, dtype) * (2 / shape[0]) ** 0.5
    return kernel - kernel.mean()


def check_cnn_inputs(frames: int, width: int) -> None:
    if frames * width < CNN_INPUTS:
        raise MordjaxError(
            f"The paper's CNN needs {CNN_INPUTS} inputs, and {frames} frames of {width} features give "
            f"{frames * width}. Use a --window of at least {-(-CNN_INPUTS // width)}, or another method."
        )


class Conv1D(nn.Module):
    """The paper's feature extractor: three one-channel convolutions over the flattened window."""

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        check_cnn_inputs(windows.shape[1], windows[0, 0].size)
        signals = windows.reshape(len(windows), -1, 1)
        for _ in range(3):
            signals = nn.relu(nn.Conv(1, (20,), 2, "VALID", kernel_init=_zero_sum_kernel)(signals))
        return signals[..., 0]


class TCN(nn.Module):
    """Convolutions of 4 frames at stride 2, then of 3; then each channel's mean and deviation over time.

    It takes windows of any length. Deeper networks fitted the source's people and room, and carried over
    worse.
    """

    width: int = 96

    def setup(self) -> None:
        self.first = nn.Conv(self.width, (4,), 2, "VALID")
        self.second = nn.Conv(self.width, (3,), 1, "VALID")

    def __call__(self, windows: Array, mask: Array | None = None) -> Array:
        frames = self.embed_frames(windows)
        chex.assert_rank(frames, 3)
        return join_moments(*self.convolve_and_pool(*_align_to_stride(frames, mask)))

    def embed_frames(self, frames: Array) -> Array:
        """(..., features) → (..., channels), each frame alone."""
        return frames

    def convolve_and_pool(self, frames: Array, weights: Array | None) -> tuple[Array, Array]:
        """The outputs' mean and variance over time. `weights` (batch, outputs) leaves the padding out."""
        hidden = nn.relu(self.second(nn.relu(self.first(frames))))
        if weights is None:
            return hidden.mean(axis=1), hidden.var(axis=1)
        mean = (weights[..., None] * hidden).sum(axis=1)
        return mean, (weights[..., None] * (hidden - mean[:, None]) ** 2).sum(axis=1)


class BottleneckTCN(TCN):
    """A narrow layer on each pair of frames, and then a convolution over four of its outputs.

    It sees as many frames at once as `TCN`, with about half the multiplications.
    """

    bottleneck: int = 48

    def setup(self) -> None:
        self.first = nn.Conv(self.bottleneck, (2,), 2, "VALID")
        self.second = nn.Conv(self.width, (4,), 1, "VALID")


class PointNet(TCN):
    """One small layer on every point, pooled within each frame by maximum and mean; then the TCN."""

    width: int = 64
    point_width: int = 32

    def setup(self) -> None:
        super().setup()
        self.each_point = nn.Dense(self.point_width)

    def embed_frames(self, frames: Array) -> Array:
        """(..., points, features) → (..., channels)."""
        rows = nn.relu(self.each_point(frames.reshape(-1, frames.shape[-1])))
        points = rows.reshape(*frames.shape[:-1], -1)
        return jnp.concatenate([points.max(axis=-2), points.mean(axis=-2)], axis=-1)


class WindowStatistics(nn.Module):
    """Each feature's mean, deviation, extremes, mean change and four quarter means. It has no weights."""

    def __call__(self, windows: Array) -> Array:
        windows = windows.reshape(*windows.shape[:2], -1)
        if windows.shape[1] == 1:
            return windows[:, 0]
        change = jnp.abs(jnp.diff(windows, axis=1)).mean(axis=1)
        quarters = [part.mean(axis=1) for part in jnp.array_split(windows, min(windows.shape[1], 4), axis=1)]
        summary = [statistic(windows, axis=1) for statistic in (jnp.mean, jnp.std, jnp.min, jnp.max)]
        return jnp.concatenate([*summary, change, *quarters], axis=1)


def join_moments(mean: Array, variance: Array) -> Array:
    return jnp.concatenate([mean, jnp.sqrt(variance + 1e-4)], axis=-1)


def _align_to_stride(frames: Array, mask: Array | None) -> tuple[Array, Array | None]:
    """An even number of frames, at least `RECEPTIVE_FIELD`; and with a mask, each output's weight.

    An example of odd length loses its oldest frame, and a short one repeats its newest.
    """
    if mask is None:
        missing = max(RECEPTIVE_FIELD - frames.shape[1], 0)
        frames = jnp.concatenate([frames, *[frames[:, -1:]] * missing], axis=1)
        return frames[:, frames.shape[1] % 2 :], None
    chex.assert_shape(mask, frames.shape[:2])
    times = jnp.arange(max(frames.shape[1], RECEPTIVE_FIELD) // 2 * 2)[None]
    lengths = mask.sum(axis=1, keepdims=True)
    filled = jnp.maximum(lengths, RECEPTIVE_FIELD)
    rows = jnp.minimum(times + filled % 2, lengths - 1)
    is_output = times[:, RECEPTIVE_FIELD - 1 :: 2] < filled
    weights = is_output.astype(frames.dtype) / is_output.sum(axis=1, keepdims=True)
    return frames[jnp.arange(len(frames))[:, None], rows], weights
