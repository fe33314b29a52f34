"""Augmentation of windows: another view of the scene, another pace, another set-up."""

import chex
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mordjax.features.scaling import Scaler
from mordjax.runtime.kernels.arrays import random_bits, scale_and_shift, take_rows
from mordjax.runtime.random import cheap_key, uniforms

PACE = 0.25
GAIN = 0.3
OFFSET = 0.3
DROPOUT = 0.1


def window_noise(key: Array, windows: int, columns: int) -> list[Array]:
    """Four arrays of uniform draws, each (windows, columns)."""
    return uniforms(random_bits(cheap_key(key), windows, columns))


def augment_windows(
    key: Array,
    frames: Array,
    starts: Array,
    window: int,
    length: int,
    size: ArrayLike,
    groups: ArrayLike,
    scaler: Scaler | None = None,
    lengths: Array | None = None,
    keep_last: bool = False,
    copies: int = 0,
) -> Array:
    """A disturbed stretch of `length` frames from within each window: (starts, length, ..., features).

    `frames` is (views, frames, ..., features): the original and its degraded copies. Each window takes one
    view at a random pace, and goes through `scaler` unless the frames are scaled already. Each of `groups`
    (groups, features) then shifts as one, as when the radar is moved or its gain drifts, and every feature
    gets its own gain, offset and chance of dropping out. `size` (features,) scales all of those.
    With `lengths` (starts,), each window is a clip of that many frames, resampled. With `keep_last`, a
    stretch ends where its window does. If there are fewer degraded views than `copies`, the last stands for
    the rest.
    """
    count, views, features = len(starts), len(frames), frames.shape[-1]
    groups, size = jnp.asarray(groups), jnp.asarray(size)[None]
    chex.assert_shape([frames, starts], [(views, None, ..., features), (count,)])
    chex.assert_shape([groups, size[0]], [(None, features), (features,)])
    uniform = window_noise(key, count, features + len(groups) + 1)
    unit = [(draw - 0.5) * 12**0.5 for draw in uniform]

    span = jnp.minimum(jnp.exp(PACE * unit[0][:, -1:]) * (length - 1), window - 1)
    times = (1 if keep_last else uniform[1][:, -1:]) * (window - 1 - span) + span * jnp.linspace(
        0, 1, length
    )[None]
    if lengths is not None:
        times *= (lengths[:, None] - 1).astype(times.dtype) / max(window - 1, 1)
    view = jnp.minimum((uniform[2][:, -1:] * max(views, 1 + copies)).astype(jnp.int32), views - 1)
    rows = view * frames.shape[1] + starts[:, None] + jnp.round(times).astype(jnp.int32)
    windows = take_rows(frames.reshape(-1, *frames.shape[2:]), rows)

    dropout = jnp.minimum(DROPOUT * size, 0.5)
    kept = jnp.where(uniform[2][:, :features] >= dropout, 1 / (1 - dropout), 0)
    gain = kept * (1 + GAIN * size * unit[0][:, :features])
    offset = kept * size * (OFFSET * unit[1][:, :features] + unit[0][:, features:-1] @ groups)
    shape = (count, *[1] * (windows.ndim - 2), features)
    windows = scaler(windows) if scaler else windows
    return scale_and_shift(windows, gain.reshape(shape), offset.reshape(shape))
