"""Standard scaling that a few wild values cannot move."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

TAIL = 0.01
CLIP = 5.0


class Scaler(NamedTuple):
    """`(frames - centre) * gain`, clipped at ±5. A feature that never varied has gain 0."""

    centre: Array
    gain: Array

    def __call__(self, frames: Array) -> Array:
        centre, gain = (jnp.broadcast_to(part, frames.shape) for part in self)
        return jnp.clip((frames - centre) * gain, -CLIP, CLIP)

    def where(self, rows: ArrayLike, other: "Scaler", ndim: int) -> "Scaler":
        """For arrays of `ndim` axes: this scaler in the chosen `rows` of the first, and `other` elsewhere."""
        chosen, lift = jnp.reshape(rows, (-1, *[1] * (ndim - 1))), (None,) * (ndim - 1)
        return Scaler._make(jnp.where(chosen, a[lift], b[lift]) for a, b in zip(self, other, strict=True))

    def no_finer_than(self, spread: Array) -> "Scaler":
        """Keep a feature that held still in one place from being magnified in the next."""
        return Scaler(self.centre, self.gain / jnp.maximum(self.gain * spread, 1))


def winsorise(rows: Array) -> Array:
    """Pull the lowest and highest 1% of each column of (rows, features) in to the value beside them."""
    rank = int(TAIL * len(rows)) + 1
    high, low = jnp.split(lax.top_k(jnp.concatenate([rows.T, -rows.T]), rank)[0].min(axis=1), 2)
    return jnp.clip(rows, -low[None], high[None])


def fit_scaler(frames: Array) -> Scaler:
    """The winsorised mean and standard deviation of each feature of (frames, ..., features).

    Returns a `Scaler` whose two fields are (features,).
    """
    chex.assert_shape(frames, (None, ..., None))
    rows = winsorise(frames.reshape(-1, frames.shape[-1]))
    offsets = rows - rows[:1]  # exactly zero for a constant, whatever the rounding of a mean
    centre, spread = rows[0] + offsets.mean(axis=0), offsets.std(axis=0)
    varies = spread > 1e-6 * jnp.abs(centre) + 1e-20
    return Scaler(centre, jnp.where(varies, 1 / jnp.where(varies, spread, 1), 0))
