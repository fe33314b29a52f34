"""The rich features: shape, motion and level, from whichever channels there are."""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array

from mordjax.features.cloud import Block, Cloud, Points, centre_cloud, safe_divide, safe_sqrt
from mordjax.runtime.kernels.segments import PointSegments, Summary

SPEED_SCALE = 0.35
"""m/s. Doppler bins are even below this speed and logarithmic above it."""
NEAR_DEPTH = 0.03
"""Metres behind the nearest point that still count as the scene's front."""
EMPTY_COUNT = 0.25
"""Stands in for the count of a frame without points, whose logarithm would be infinite."""


def rich_blocks(points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
    cloud = centre_cloud(points, segments)
    spread = {f"{axis} offset": cloud.offset[i : i + 1] for i, axis in enumerate(cloud.axes)}
    spread |= {"velocity": points["velocity"]} if "velocity" in points else {}
    levels = _levels(cloud, points)
    values = jnp.concatenate([*spread.values(), *levels.values()])
    count, summary = segments.summarise(values)

    def part(first: int, stop: int | None) -> Summary:
        return Summary._make(statistic[first:stop] for statistic in summary)

    yield timing(count, steps)
    yield from _shape(cloud, segments, part(0, len(cloud.axes)))
    if "velocity" in points:
        yield from _motion(cloud, segments, part(len(cloud.axes), len(spread)), points["velocity"], count)
    if levels:
        yield from _level(cloud, segments, part(len(spread), None), values[len(spread) :], list(levels))


def timing(count: Array, steps: Array) -> Block:
    """The logarithms of the point count, and of the frames elapsed since the last frame with points."""
    gap = jnp.maximum(steps, 1).astype(count.dtype)[None]
    return ("count", "gap"), jnp.log(jnp.concatenate([jnp.maximum(count, EMPTY_COUNT), gap]))


def _levels(cloud: Cloud, points: Points) -> dict[str, Array]:
    if cloud.level is None or cloud.cross_section is None:
        return {}
    parts = {name: points[name] for name in ("snr", "noise") if "snr" in points and "noise" in points}
    return {"level": cloud.level, "cross-section": cloud.cross_section, **parts}


def _named(statistic: str, of: Sequence[str]) -> list[str]:
    return [f"{name} {statistic}" for name in of]


def spread_blocks(summary: Summary, of: Sequence[str]) -> Iterator[Block]:
    yield _named("mean", of), summary.mean
    yield _named("std", of), safe_sqrt(summary.variance)
    yield _named("min", of), summary.low
    yield _named("max", of), summary.high


def _soft_bins(values: Array, bins: int, width: float) -> Array:
    """Each quantity's linear shares in `bins` bins about zero; the end bins take what lies beyond."""
    edge = bins // 2
    position = jnp.clip(values / width, -edge, edge)[:, None]
    centres = np.arange(-edge, edge + 1, dtype=np.float32).reshape(1, bins, 1, 1)
    return jnp.maximum(1 - jnp.abs(position - centres), 0).reshape(len(values) * bins, *values.shape[1:])


def _shape(cloud: Cloud, segments: PointSegments, summary: Summary) -> Iterator[Block]:
    moment = cloud.weight * cloud.offset
    square, tilt = segments.sum(moment * cloud.offset, moment * jnp.roll(cloud.offset, 1, axis=0))
    axes = cloud.axes
    yield _named("centre", axes[::2]), cloud.centre[::2]
    yield from spread_blocks(summary, _named("offset", axes))
    yield _named("width", axes), safe_sqrt(square)
    pairs = 3 if "z" in axes else 1
    yield [f"{axes[i]}-{axes[i - 1]} tilt" for i in range(pairs)], tilt[:pairs]


def _motion(
    cloud: Cloud, segments: PointSegments, summary: Summary, velocity: Array, count: Array
) -> Iterator[Block]:
    weight, offset, axes = cloud.weight, cloud.offset, cloud.axes
    away, towards = weight * jnp.maximum(velocity, 0), weight * jnp.maximum(-velocity, 0)
    bins = weight * _soft_bins(jnp.arcsinh(velocity / SPEED_SCALE), 7, 0.8)
    slices = weight * _soft_bins(offset, 5, 0.2)
    sign, bins, moving, slices, receding, approaching, *moments = segments.sum(
        jnp.sign(velocity), bins, slices * velocity, slices, away, towards, away * offset, towards * offset
    )
    centre = receding - approaching
    yield from spread_blocks(summary, ["velocity"])
    yield ("velocity centre",), centre
    yield ("velocity width",), safe_sqrt(*segments.sum(weight * (velocity - segments.per_point(centre)) ** 2))
    yield ("velocity sign",), safe_divide(sign, count)
    yield [f"doppler bin {i}" for i in range(7)], safe_sqrt(bins)

    # Where the parts that recede and approach lie, and how each slice of the cloud moves.
    yield ("speed",), receding + approaching
    yield _named("velocity moment", axes), moments[0] - moments[1]
    yield _named("speed moment", axes), moments[0] + moments[1]
    yield _named("of receding", axes), moments[0] / (receding + 0.02)
    yield _named("of approaching", axes), moments[1] / (approaching + 0.02)
    yield [f"velocity in {axis} slice {i}" for axis in axes for i in range(5)], moving / (slices + 0.03)


def _level(
    cloud: Cloud, segments: PointSegments, summary: Summary, values: Array, names: list[str]
) -> Iterator[Block]:
    # A small object on a floor is the nearest echo, though seldom the strongest.
    depth = cloud.distance + segments.per_point(*segments.max(-cloud.distance))
    nearness = jnp.exp(-jnp.abs(depth) / NEAR_DEPTH)  # Padding may lie nearer, and would overflow.
    centre, front, total = segments.sum(cloud.weight * values, nearness * values[:2], nearness)
    front, peak = safe_divide(front, total), summary.high[:1]
    yield _named("mean (dB)", names), summary.mean
    yield _named("max (dB)", names), summary.high
    yield _named("centre (dB)", names), centre
    yield ("level min (dB)",), summary.low[:1]
    yield ("level std",), safe_sqrt(summary.variance[:1])
    yield ("peak over mean",), peak - summary.mean[:1]
    yield ("front under peak",), front[:1] - peak
    yield ("front cross-section (dB)",), front[1:]
