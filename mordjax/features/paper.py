"""The paper's 16 features of a frame."""

from collections.abc import Iterator, Sequence

import jax.numpy as jnp

from mordjax.features.cloud import Block, Points, distance_of, safe_sqrt
from mordjax.runtime.kernels.segments import PointSegments

PREFERENCE = ("range", "snr", "noise", "intensity", "velocity", "x", "z", "y")
"""The paper summarises the first three. A radar that lacks one of them gives the next in its place."""
STATISTICS = ("mean", "std", "variance", "min", "max")


def paper_blocks(points: Points, segments: PointSegments, quantities: Sequence[str]) -> Iterator[Block]:
    """The point count, then the mean, std, variance, min and max of each quantity."""
    columns = {**points, "range": distance_of(points)}
    count, (mean, variance, low, high) = segments.summarise(jnp.concatenate([columns[q] for q in quantities]))
    yield ("count",), count
    names = [f"{quantity} {statistic}" for quantity in quantities for statistic in STATISTICS]
    yield names, jnp.stack([mean, safe_sqrt(variance), variance, low, high], axis=1).reshape(len(names), -1)
