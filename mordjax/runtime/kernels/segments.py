"""Per-frame statistics of ragged points.

Points lie in tiles, (depth, tiles), and a tile holds points of one frame. So arithmetic and most of a sum run
on whole registers, and only one value a tile is scattered to its frame. The work follows the number of
points, not the largest frame. Quantities lie along a first axis: (quantities, depth, tiles) for points, and
(quantities, frames) for frames.
"""

from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.runtime.tuning import materialize

DEPTH = 8
"""Points in a tile."""


def lay_out_tiles(values: Array, tiles: Array, frames: int) -> tuple[Array, Array]:
    """Points (channels, points) as (channels, depth, tiles), and each one's frame: `frames` for padding.

    `tiles` holds each tile's first point, the points left in its frame, and that frame. A tile that its
    frame does not fill takes whatever follows, as padding.
    """
    first, left, frame = tiles
    take = partial(lax.dynamic_slice_in_dim, values, slice_size=DEPTH, axis=1, allow_negative_indices=False)
    filled = jnp.arange(DEPTH)[:, None] < left[None]
    tiled = materialize(jax.vmap(take, out_axes=1)(first)).mT
    return materialize(tiled), materialize(jnp.where(filled, frame[None], frames))


class Summary(NamedTuple):
    """Each field is (quantities, frames)."""

    mean: Array
    variance: Array
    low: Array
    high: Array


class PointSegments(NamedTuple):
    """Which frame each point belongs to. Every statistic of a frame without points is 0."""

    frame: Array
    """(tiles,)"""
    present: Array
    """(1, depth, tiles), false for padding."""
    frames: int

    @classmethod
    def of(cls, frame: Array, frames: int) -> Self:
        """From each point's frame, (depth, tiles), which for padding is past the last."""
        return cls(materialize(frame.min(axis=0)), (frame < frames)[None], frames)

    def sum(self, *values: Array) -> list[Array]:
        """Each argument's sum in each frame. Several in one call share a scatter."""
        return self._reduce(lax.add, jax.ops.segment_sum, 0, values)

    def max(self, *values: Array) -> list[Array]:
        highest = self._reduce(lax.max, jax.ops.segment_max, -jnp.inf, values)
        return [jnp.where(x > -jnp.inf, x, 0) for x in highest]

    def per_point(self, values: Array) -> Array:
        """Each tile's copy of its frame's values, shaped to broadcast over its points."""
        return materialize(jnp.take(values, self.frame, axis=1, mode="clip"))[:, None]

    def summarise(self, values: Array) -> tuple[Array, Summary]:
        """The count, (1, frames); and the mean, population variance, minimum and maximum."""
        high, negated = self.max(values, -values)
        # Sums are taken about the middle of the frame's own values, or float32 would lose a small variance.
        middle = (high - negated) / 2
        offset = values - self.per_point(middle)
        count, first, second = self.sum(jnp.ones_like(values[:1]), offset, offset**2)
        # Spelt out, because XLA would round a division in one way on one device and in another on two.
        first, second = (materialize(total * (1 / jnp.maximum(count, 1))) for total in (first, second))
        return count, Summary(middle + first, jnp.maximum(second - first**2, 0), -negated, high)

    def _reduce(
        self,
        join: Callable[..., Array],
        scatter: Callable[..., Array],
        nothing: float,
        values: tuple[Array, ...],
    ) -> list[Array]:
        def by_tile(x: Array) -> Array:
            x = jnp.where(self.present, x, nothing)
            return reduce(join, (lax.index_in_dim(x, row, 1, False) for row in range(x.shape[1])))

        ends = list(accumulate(map(len, values)))
        # XLA scatters a row that fills vector registers much faster than a shorter one.
        spare = -ends[-1] % min(1 << (ends[-1] - 1).bit_length(), 16)
        columns = [*map(by_tile, values), jnp.zeros((spare, *self.frame.shape), values[0].dtype)]
        totals = scatter(materialize(materialize(jnp.concatenate(columns)).T), self.frame, self.frames)
        return jnp.split(materialize(totals.T), ends)[:-1]
