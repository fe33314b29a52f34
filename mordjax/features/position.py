"""Where the points are. That tells the place as much as the class, so the rich features leave it out."""

from collections.abc import Iterator
from functools import reduce
from operator import add
from statistics import NormalDist

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.features.cloud import Block, Points, distance_of, safe_divide
from mordjax.features.rich import spread_blocks
from mordjax.recording import POSITION
from mordjax.runtime.kernels.arrays import concatenate
from mordjax.runtime.kernels.segments import PointSegments

PREFIX = "position "
WAVES = 16
RESOLUTION = {"x": 0.15, "y": 0.15, "z": 0.15, "velocity": 0.7}
"""Points nearer to each other than about this, in metres or m/s, give alike waves."""
HALTON_BASES = {"x": 2, "y": 3, "z": 5, "velocity": 7}


def position_blocks(points: Points, segments: PointSegments) -> Iterator[Block]:
    columns = {axis: points[axis] for axis in POSITION if axis in points} | {"range": distance_of(points)}
    count, summary = segments.summarise(jnp.concatenate(list(columns.values())))
    yield from spread_blocks(summary, [f"{PREFIX}{name}" for name in columns])
    yield [f"{PREFIX}wave {i}" for i in range(2 * WAVES)], safe_divide(_wave_sums(points, segments), count)


def _wave_sums(points: Points, segments: PointSegments) -> Array:
    """Fourier features of each point, summed in its frame. Their means describe the whole cloud.

    Unlike a mean and a deviation, they keep apart two things in one frame, each with its own speed.
    """
    cycles = reduce(add, (points[name] * _frequencies(name) for name in RESOLUTION if name in points))
    return segments.sum(_triangle(concatenate([cycles, cycles + 0.25])))[0]


def _triangle(cycles: Array) -> Array:
    """Much like a cosine, and far cheaper."""
    return 4 * jnp.abs(cycles - jnp.floor(cycles) - 0.5) - 1


def _frequencies(channel: str) -> NDArray[np.float32]:
    """Cycles for each unit, (`WAVES`, 1, 1): normal quantiles of a Halton sequence, which no seed changes."""
    base = HALTON_BASES[channel]
    digits = [np.base_repr(index, base) for index in range(1, WAVES + 1)]
    quantiles = [NormalDist().inv_cdf(int(text[::-1], base) / base ** len(text)) for text in digits]
    return (np.array(quantiles) / (2 * np.pi * RESOLUTION[channel])).astype(np.float32).reshape(-1, 1, 1)
