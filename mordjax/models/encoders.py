"""Encoders: Flax modules from windows (batch, frames, ..., features) to embeddings (batch, width).

An encoder may also define `slide(frames, window)`, which gives the embedding of every window of a run of
frames while sharing the work between them, or None where it cannot.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.compiling import stored
from mordjax.errors import MordjaxError
from mordjax.models.convolution import KERNEL, STRIDE, convolve_stack, output_length


class MLP(nn.Module):
    """The paper's FCL: two layers of 16 on a single frame, the window's last."""

    @nn.compact
    def __call__(self, windows: Array) -> Array:
        return nn.relu(nn.Dense(16)(nn.relu(nn.Dense(16)(windows[:, -1]))))


def _zero_sum_kernel(key: Array, shape: tuple[int, ...]) -> Array:
    """A layer's input is never negative, so a lone kernel that sums below zero would leave its ReLU dead."""
    kernel = jax.random.normal(key, shape) * (2 / KERNEL) ** 0.5
    return kernel - kernel.mean()


class _Filter(nn.Module):
    """The parameters of `nn.Conv(1, (20,), 2, "VALID")`."""

    @nn.compact
    def __call__(self) -> tuple[Array, Array]:
        kernel = self.param("kernel", _zero_sum_kernel, (KERNEL, 1, 1))
        return kernel.ravel(), self.param("bias", nn.initializers.zeros, (1,))[0]


class Conv1D(nn.Module):
    """The paper's feature extractor: three one-channel convolutions over the flattened window."""

    def setup(self) -> None:
        self.filters = [_Filter(name=f"Conv_{index}") for index in range(3)]

    def __call__(self, windows: Array) -> Array:
        signals = stored(windows).reshape(len(windows), -1)
        if output_length(signals.shape[1], len(self.filters)) < 1:
            width = windows[0, 0].size
            raise MordjaxError(
                f"The paper's CNN needs 134 inputs, and {windows.shape[1]} frames of {width} features give "
                f"{signals.shape[1]}. Use a --window of at least {-(-134 // width)}, or another method."
            )
        return convolve_stack(signals, [layer() for layer in self.filters])

    def slide(self, frames: Array, window: int) -> Array | None:
        width = frames[0].size
        per_frame, misaligned = divmod(width, STRIDE ** len(self.filters))
        if misaligned:
            return None
        outputs, count = output_length(window * width, len(self.filters)), len(frames) - window + 1
        signal = self(frames[None])[0]
        by_frame = jnp.pad(signal, (0, -len(signal) % per_frame)).reshape(-1, per_frame)
        # An output's values in all the windows are one stretch of its phase, and heads want them in a row.
        by_phase, hops = stored(by_frame.T), -(-outputs // per_frame)
        stretches = jax.vmap(lambda hop: lax.dynamic_slice_in_dim(by_phase, hop, count, 1))(jnp.arange(hops))
        return stored(stretches).reshape(-1, count)[:outputs].T
