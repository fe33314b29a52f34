"""The same scene as a worse-placed radar would report it: augmentation on points, before any statistic."""

from collections.abc import Mapping
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from mordjax.features.cloud import distance_of, level_of
from mordjax.runtime.kernels.segments import PointSegments
from mordjax.runtime.random import scramble, uniforms

FADING_DB = 2.0
FIELD_OF_VIEW = 0.7
"""The largest sine of azimuth or elevation that a disturbance pushes a point to."""


class Degradation(NamedTuple):
    loss: ArrayLike
    """dB of echo lost, as with distance: points this close to the frame's weakest go undetected."""
    blur: ArrayLike
    """Metres of error across the beam. Range stays exact, as it does on a radar."""
    ghosts: ArrayLike
    """The share of points that appear at the right range and a wrong angle."""


DEGRADATIONS = (
    Degradation(0.0, 0.10, 0.10),
    Degradation(12.0, 0.20, 0.10),
    Degradation(5.0, 0.0, 0.25),
    Degradation(25.0, 0.15, 0.0),
    Degradation(18.0, 0.30, 0.15),
)


def degrade(
    points: Mapping[str, Array], frame: Array, frames: int, how: Degradation, salt: ArrayLike
) -> tuple[dict[str, Array], Array]:
    """The disturbed points, and their frames with lost points turned to padding. No frame loses them all."""
    shape, segments = frame.shape, PointSegments.of(jnp.atleast_2d(frame), frames)
    points = {name: jnp.atleast_2d(values)[None] for name, values in points.items()}
    chance, fading, across, up = _noise(points, salt)
    distance, level = distance_of(points), level_of(points)
    error = how.blur + jnp.where(chance < how.ghosts, distance / 2, 0)

    def disturb(position: Array, noise: Array) -> Array:
        limit = jnp.maximum(FIELD_OF_VIEW * distance, jnp.abs(position))
        return jnp.clip(position + noise * error, -limit, limit)

    echo = FADING_DB * fading + points.get("snr", 0 if level is None else level)
    z = points.get("z", jnp.zeros_like(distance))
    height, high, negated = map(segments.per_point, segments.max(jnp.abs(z), echo, -echo))
    # A radar that measures no elevation reports none, however poor its view.
    x, z = disturb(points["x"], across), jnp.where(height > 0, disturb(z, up), 0)
    position = {"x": x, "y": jnp.sqrt(jnp.maximum(distance**2 - x**2 - z**2, 0)), "z": z}
    moved = {name: position.get(name, values) for name, values in points.items()}
    heard = (echo >= jnp.minimum(how.loss - negated, high - 1e-3)).reshape(shape)
    return {name: values.reshape(shape) for name, values in moved.items()}, jnp.where(heard, frame, frames)


def _noise(points: Mapping[str, Array], salt: ArrayLike) -> list[Array]:
    """A uniform and three bell-shaped unit draws a point, hashed from its own values.

    With a key, a point's noise would depend on how many points came before it, test recordings included.
    """
    bits = jnp.asarray(salt).astype(jnp.uint32)
    for values in points.values():
        bits = scramble(bits + lax.bitcast_convert_type(values.astype(jnp.float32), jnp.uint32))
    bells = (reduce(lax.add, uniforms(scramble(bits + i))) for i in (1, 2, 3))
    return [uniforms(bits)[0], *((total - 2) * 3**0.5 for total in bells)]
