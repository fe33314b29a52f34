"""A frame's points as seen from their own centre, which is what carries over to a new place."""

from collections.abc import Mapping, Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from mordjax.recording import POSITION
from mordjax.runtime.kernels.arrays import concatenate
from mordjax.runtime.kernels.segments import PointSegments

REACH = 0.5
"""Metres from a frame's centre at which a point starts to count as clutter or a ghost."""
NEAREST_RANGE = 0.05

Points = Mapping[str, Array]
"""Each channel as (1, depth, tiles)."""
Block = tuple[Sequence[str], Array]
"""The names of some features, and their values as (names, ..., frames)."""


class Cloud(NamedTuple):
    """The quantities of `centre` and `offset` are its `axes`."""

    distance: Array
    """Range in metres."""
    level: Array | None
    """Received power in dB, on the recording's own scale."""
    weight: Array
    """Sums to 1 in each frame: large for strong points near the centre."""
    centre: Array
    """Of each frame."""
    offset: Array
    """From the centre, squashed to within `REACH` so that no ghost can dominate."""

    @property
    def axes(self) -> tuple[str, ...]:
        """A radar that measures no elevation has no z."""
        return ("x", "range", "z")[: len(self.centre)]

    @property
    def cross_section(self) -> Array | None:
        """The level with the radar equation's R⁴ loss added back, in dB."""
        if self.level is None:
            return None
        return self.level + 40 * jnp.log10(jnp.maximum(self.distance, NEAREST_RANGE))


def safe_sqrt(x: Array) -> Array:
    """The root, with a gradient of 0 at 0, where a frame of one point has its spread."""
    return jnp.where(x > 0, jnp.sqrt(jnp.where(x > 0, x, 1)), 0)


def safe_divide(total: Array, weight: Array) -> Array:
    """`total / weight`, which is 0 for a frame without points."""
    return total / jnp.where(weight > 0, weight, 1)


def distance_of(points: Points) -> Array:
    return safe_sqrt(reduce(add, (points[axis] ** 2 for axis in POSITION if axis in points)))


def level_of(points: Points) -> Array | None:
    if "snr" in points:
        return points["snr"] + points["noise"] if "noise" in points else points["snr"]
    return 20 * jnp.log10(1 + points["intensity"]) if "intensity" in points else None


def centre_cloud(points: Points, segments: PointSegments) -> Cloud:
    distance, level = distance_of(points), level_of(points)
    amplitude = jnp.ones_like(distance)
    if level is not None:
        amplitude = jnp.exp((level - segments.per_point(*segments.max(level))) * (jnp.log(10) / 20))
    height = [points["z"]] if "z" in points else []
    position = jnp.concatenate([points["x"], points["y"], *height])
    power, moment = segments.sum(amplitude**2, amplitude**2 * position)
    astray = jnp.split(position - segments.per_point(safe_divide(moment, power)), len(position))
    weight = amplitude / (1 + reduce(add, (part**2 for part in astray)) / REACH**2)
    place = concatenate([points["x"], distance, *height])
    total, moment = segments.sum(weight, weight * place)
    centre = safe_divide(moment, total)
    offset = place - segments.per_point(centre)
    offset /= jnp.sqrt(1 + (offset / REACH) ** 2)
    return Cloud(distance, level, safe_divide(weight, segments.per_point(total)), centre, offset)
