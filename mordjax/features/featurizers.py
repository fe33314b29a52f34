"""Featurizers: pure functions from points to one row a frame, described by a few plain values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.compiling import stored
from mordjax.errors import MordjaxError
from mordjax.features.cloud import Points, distance_of
from mordjax.features.points import POINTS, point_blocks
from mordjax.features.rich import Block, rich_blocks
from mordjax.features.statistics import Owners
from mordjax.recording import CHANNELS, POSITION

KINDS = ("paper", "rich", "points", "given")
PAPER_PREFERENCE = ("range", "snr", "noise", "intensity", "velocity", "x", "z")
PAPER_STATISTICS = ("mean", "std", "variance", "min", "max")
DRIFTS = {"x centre": 0.15, "z centre": 0.15, "(dB)": 16.0, "count": 0.0}
"""Features that move together when the set-up changes, by the end of their names, and by about how much."""


@dataclass(frozen=True)
class Featurizer:
    """`kind` is one of `KINDS`; `quantities` are the channels it summarises, and for `paper` also `range`."""

    kind: str
    quantities: tuple[str, ...]

    @classmethod
    def for_channels(cls, kind: str, channels: Sequence[str]) -> Self:
        """The featurizer of a kind that suits these channels. Ready-made features pass through unchanged."""
        if kind not in KINDS:
            raise MordjaxError(f"Unknown features {kind!r}. Choose from {', '.join(KINDS)}.")
        if not channels:
            raise MordjaxError("The recordings share no channel. Do not mix points with ready-made features.")
        if not set(POSITION) <= set(channels):
            if kind == "points":
                raise MordjaxError("These recordings hold ready-made features, and pointnet needs points.")
            return cls("given", tuple(channels))
        if kind == "paper":
            return cls(kind, tuple(name for name in PAPER_PREFERENCE if name in ("range", *channels))[:3])
        unused = "intensity" if "snr" in channels else "noise"
        return cls(kind, tuple(name for name in CHANNELS if name in channels and name != unused))

    @property
    def channels(self) -> tuple[str, ...]:
        """What a recording must have."""
        if self.kind == "given":
            return self.quantities
        return tuple(name for name in CHANNELS if name in POSITION or name in self.quantities)

    @property
    def names(self) -> tuple[str, ...]:
        """One name for each feature, the last axis of the result."""
        return self.quantities if self.kind == "given" else _names(self)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame's features."""
        return (POINTS, len(self.names)) if self.kind == "points" else (len(self.names),)

    @property
    def drift_groups(self) -> NDArray[np.float32]:
        """(`DRIFTS`, features): 1 where a feature belongs to the group."""
        known = self.kind in ("rich", "points")
        return np.array([[known and name.endswith(end) for name in self.names] for end in DRIFTS], np.float32)

    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        """Features of shape (frames, ..., names).

        `points` maps each of `channels` to (points,). `frame` (points,) is each point's frame; rows past the
        last frame are padding. `steps` (frames,) is `Recording.steps`. The row of a frame without points
        means nothing. It is faster to give both as (depth, tiles), with one frame's points in each tile.
        """
        if self.kind == "given":
            return jnp.stack([points[name].ravel()[: len(steps)] for name in self.quantities], axis=1)
        blocks = [values for _, values in self._blocks(points, frame, steps)]
        # XLA compiles each part of a longer concatenation on its own, which is slow.
        parts = [stored(jnp.concatenate(blocks[i : i + 8])) for i in range(0, len(blocks), 8)]
        return stored(jnp.concatenate(parts)).T

    def _blocks(self, points: Points, frame: Array, steps: Array) -> Iterator[Block]:
        points = {name: jnp.atleast_2d(points[name])[None] for name in self.channels}
        owners = Owners.of(jnp.atleast_2d(frame), len(steps))
        if self.kind == "paper":
            return paper_blocks(points, owners, self.quantities)
        return (rich_blocks if self.kind == "rich" else point_blocks)(points, owners, steps)


def paper_blocks(points: Points, owners: Owners, quantities: Sequence[str]) -> Iterator[Block]:
    """The point count, then the mean, std, variance, min and max of each quantity."""
    columns = {**points, "range": distance_of(points)}
    count, (mean, variance, low, high) = owners.summarise(jnp.concatenate([columns[q] for q in quantities]))
    yield ("count",), count
    names = [f"{quantity} {statistic}" for quantity in quantities for statistic in PAPER_STATISTICS]
    yield names, jnp.stack([mean, jnp.sqrt(variance), variance, low, high], axis=1).reshape(len(names), -1)


@cache
def _names(featurizer: Featurizer) -> tuple[str, ...]:
    names: list[str] = []

    def collect(values: Array, rows: Array) -> None:
        for block, _ in featurizer._blocks(dict.fromkeys(featurizer.channels, values), rows, rows):
            names.extend(block)

    jax.eval_shape(collect, np.zeros(1, np.float32), np.zeros(1, np.int32))
    return tuple(names)
