"""The input of `pointnet`: a fixed number of each frame's own points."""

from collections.abc import Iterator

import jax.numpy as jnp
from jax import Array

from mordjax.features.cloud import Block, Points, centre_cloud, safe_sqrt
from mordjax.features.rich import timing
from mordjax.runtime.kernels.segments import PointSegments

POINTS = 16


def point_blocks(points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
    """Values of shape (names, 16, frames): the strongest points, repeated in turn where a frame has fewer.

    Ties are broken by the points' values, so the order in which the radar listed them does not matter.
    """
    cloud = centre_cloud(points, segments)
    strength = cloud.distance if cloud.level is None else -cloud.level
    frame = jnp.where(segments.present, segments.frame[None, None], segments.frames)
    order = jnp.lexsort([key.ravel() for key in (*points.values(), strength, frame)])
    (count,) = segments.sum(jnp.ones_like(frame))
    rows = jnp.cumsum(count, axis=1) - count + jnp.arange(POINTS)[:, None] % jnp.maximum(count, 1)
    chosen = jnp.take(order, rows, mode="clip")

    names, values = timing(count.astype(cloud.centre.dtype), steps)
    whole_frame = jnp.concatenate([values, cloud.centre[::2]])
    yield (
        (*names, *(f"{axis} centre" for axis in cloud.axes[::2])),
        jnp.repeat(whole_frame[:, None], POINTS, axis=1),
    )
    each_point = {
        tuple(f"{axis} offset" for axis in cloud.axes): cloud.offset,
        ("weight",): safe_sqrt(cloud.weight),
        ("velocity",): points.get("velocity"),
        ("level (dB)",): cloud.level,
        ("cross-section (dB)",): cloud.cross_section,
    }
    for names, column in each_point.items():
        if column is not None:
            values = jnp.take(column.reshape(len(names), -1), chosen, axis=1, mode="clip")
            yield names, jnp.where(count[None] > 0, values, 0)
