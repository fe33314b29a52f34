"""Encoders that treat features as channels and convolve over time. They take windows of any length."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from mordjax.compiling import stored
from mordjax.features import gather_windows
from mordjax.models import winograd

REACH = 8
"""Frames that one output of the second convolution sees."""
SHORT, MANY = 32, 8
"""Winograd's transforms pay for sequences no longer than the first, in a batch of at least the second."""
PIECE = 12
"""Outputs that `slide` takes from a piece of a recording. They fill two of Winograd's tiles."""


class _Convolution(nn.Module):
    """ReLU(convolution + bias), on (time, batch, channels). The kernel's rows are its taps, end to end."""

    width: int
    taps: int

    @nn.compact
    def __call__(self, sequence: Array) -> Array:
        (length, batch, channels), count = sequence.shape, len(sequence) - self.taps + 1
        kernel = self.param("kernel", nn.initializers.lecun_normal(), (self.taps * channels, self.width))
        bias = self.param("bias", nn.initializers.zeros, (self.width,))
        # On a GPU, Winograd's transforms would magnify the coarser rounding of its products.
        if length <= SHORT and batch >= MANY and jax.default_backend() == "cpu":
            sums = winograd.convolve(sequence, kernel.reshape(self.taps, channels, -1))
        else:
            neighbours = jnp.concatenate([sequence[tap : tap + count] for tap in range(self.taps)], axis=-1)
            sums = stored((neighbours.reshape(count * batch, -1) @ kernel).reshape(count, batch, -1))
        return nn.relu(sums + bias[None, None])


def _pooled(mean: Array, variance: Array) -> Array:
    return jnp.concatenate([mean, jnp.sqrt(variance + 1e-4)], axis=-1)


def _sliding_moments(sequence: Array, count: int) -> tuple[Array, Array]:
    """Mean and variance of `count` rows, from each row on, by merging halves."""
    if count == 1:
        return sequence, jnp.zeros_like(sequence)
    first = count - 1 if count % 2 else count // 2
    early = _sliding_moments(sequence, first)
    late = _sliding_moments(sequence, 1) if count % 2 else early
    length, share = len(sequence) - count + 1, 1 - first / count
    (mean, variance), (next_mean, next_variance) = (x[:length] for x in early), (x[-length:] for x in late)
    step = next_mean - mean
    return mean + share * step, variance + share * (next_variance - variance + (1 - share) * step**2)


class TCN(nn.Module):
    """Convolutions of 4 frames at stride 2, then of 3; then each channel's mean and deviation over time.

    Deeper networks fitted the source's people and room, and carried over worse.
    """

    width: int = 96

    def setup(self) -> None:
        # The first takes frames in pairs, which gives it its stride.
        self.first, self.second = _Convolution(self.width, 2), _Convolution(self.width, 3)

    def embed_frames(self, frames: Array) -> Array:
        return frames

    def __call__(self, windows: Array) -> Array:
        frames = self.embed_frames(windows)
        if (missing := REACH - frames.shape[1]) > 0:
            frames = jnp.concatenate([frames, *[frames[:, -1:]] * missing], axis=1)
        # Counted from the end, so that an odd window keeps its newest frame.
        hidden = self._convolve(frames[:, frames.shape[1] % 2 :])
        mean = hidden.mean(axis=0)
        # Deviations sum to zero, so no gradient is lost by holding their mean fixed.
        return _pooled(mean, jnp.mean((hidden - lax.stop_gradient(mean)[None]) ** 2, axis=0))

    def slide(self, frames: Array, window: int) -> Array | None:
        if window < REACH:
            return None
        count, frames = len(frames) - window + 1, self.embed_frames(frames[window % 2 :])
        # Short pieces that overlap just enough, from an even frame and from the odd one after it.
        firsts = np.arange(0, len(frames) - REACH + 1, 2 * PIECE)[:, None] + np.arange(2)
        frames = stored(jnp.pad(frames, ((0, 2 * PIECE), (0, 0))))
        pieces = gather_windows(frames, firsts.ravel(), REACH + 2 * (PIECE - 1))
        hidden = stored(self._convolve(pieces).reshape(PIECE, -1, 2, self.width).swapaxes(0, 1))
        moments = _sliding_moments(hidden.reshape(-1, 2, self.width), (window - REACH) // 2 + 1)
        return stored(stored(_pooled(*moments)).reshape(-1, 2 * self.width)[:count])

    def _convolve(self, frames: Array) -> Array:
        """(batch, an even number of frames, features) → (time, batch, width)."""
        batch, _, features = frames.shape
        pairs = stored(frames.reshape(batch, -1, 2, features).swapaxes(0, 1))
        return self.second(stored(self.first(pairs.reshape(len(pairs), batch, -1))))


class PointNet(TCN):
    """One small layer on every point, pooled within each frame by maximum and mean; then the TCN."""

    width: int = 64
    point_width: int = 32

    def setup(self) -> None:
        super().setup()
        self.each_point = nn.Dense(self.point_width)

    def embed_frames(self, frames: Array) -> Array:
        # XLA's fast CPU product takes matrices only.
        rows = nn.relu(self.each_point(frames.reshape(-1, frames.shape[-1])))
        points = rows.reshape(*frames.shape[:-1], -1)
        return jnp.concatenate([points.max(axis=-2), points.mean(axis=-2)], axis=-1)
