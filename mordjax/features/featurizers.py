"""Featurizers: pure functions from points to one row a frame."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import ClassVar, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.errors import MordjaxError
from mordjax.features.cloud import Block, Points
from mordjax.features.paper import PREFERENCE, paper_blocks
from mordjax.features.points import POINTS, point_blocks
from mordjax.features.position import PREFIX as POSITION_PREFIX
from mordjax.features.position import position_blocks
from mordjax.features.rich import rich_blocks
from mordjax.recording import CHANNELS, PLANE, POSITION, has_points
from mordjax.runtime import is_own_code
from mordjax.runtime.kernels.arrays import concatenate
from mordjax.runtime.kernels.segments import PointSegments
from mordjax.runtime.trace_cache import remembered

DRIFTS = {"x centre": 0.15, "z centre": 0.15, "(dB)": 16.0, "count": 0.0}
"""Features that move together when the set-up changes, by the end of their names, and by about how much."""


class Featurizer(ABC):
    """To write one, give a subclass `channels`, `names` and `__call__`. It must be hashable."""

    is_quick: ClassVar[bool] = False
    """Whether it costs so little that `featurize` should lay the points out in the same program."""

    @property
    @abstractmethod
    def channels(self) -> tuple[str, ...]:
        """What a recording must have."""

    @property
    @abstractmethod
    def names(self) -> tuple[str, ...]:
        """One name for each feature, the last axis of the result."""

    @abstractmethod
    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        """Features of shape (frames, *shape).

        `points` maps each of `channels` to (points,), in any order. `frame` (points,) is each point's frame,
        counted from 0; a number past the last frame marks padding. `steps` (frames,) is `Recording.steps`.
        """

    @property
    def shape(self) -> tuple[int, ...]:
        """Of one frame's features."""
        return (len(self.names),)

    @property
    def has_points(self) -> bool:
        """Whether it is given positions, which augmentation can degrade."""
        return has_points(self.channels)

    @property
    def absolute(self) -> NDArray[np.bool_]:
        """(features,) whether each holds in one place only. An ensemble's general network sees none."""
        return np.zeros(len(self.names), bool)

    @property
    def drift_groups(self) -> NDArray[np.float32]:
        """(`DRIFTS`, features): 1 where a feature belongs to the group."""
        return np.zeros((len(DRIFTS), len(self.names)), np.float32)

    @property
    def is_level(self) -> NDArray[np.bool_]:
        """(features,) whether each is in dB, and follows the radar's gain."""
        return self.drift_groups[list(DRIFTS).index("(dB)")] > 0

    def on_tiles(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        """The same for arrays of (depth, tiles), with one frame's points in each tile."""
        return self({name: values.ravel() for name, values in points.items()}, frame.ravel(), steps)

    @staticmethod
    def for_channels(kind: str, channels: Sequence[str]) -> "Featurizer":
        """The built-in `paper`, `rich`, `full` or `points` featurizer that suits these channels.

        Ready-made features pass through unchanged.
        """
        if kind not in BUILT_IN:
            raise MordjaxError(f"Unknown features {kind!r}. Choose from {', '.join(BUILT_IN)}.")
        if not channels:
            raise MordjaxError("The recordings share no channel. Do not mix points with ready-made features.")
        if has_points(channels):
            return BUILT_IN[kind].suited_to(channels)
        if BUILT_IN[kind] is PointFeatures:
            raise MordjaxError("These recordings hold ready-made features, and pointnet needs points.")
        return GivenFeatures.suited_to(channels)


@dataclass(frozen=True)
class BuiltInFeaturizer(Featurizer):
    """One that a model's folder describes in full, by its `kind` and the `quantities` that it summarises."""

    kind: ClassVar[str]
    quantities: tuple[str, ...]
    planar: bool = False
    """Whether the points have no z."""

    @classmethod
    def suited_to(cls, channels: Sequence[str]) -> Self:
        return cls(tuple(channels))


class GivenFeatures(BuiltInFeaturizer):
    """Ready-made features, one row a frame, as they are."""

    kind = "given"

    @property
    def channels(self) -> tuple[str, ...]:
        return self.quantities

    @property
    def names(self) -> tuple[str, ...]:
        return self.quantities

    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        return jnp.take(
            jnp.stack([points[name] for name in self.quantities], axis=1),
            jnp.arange(len(steps)),
            0,
            mode="clip",
        )


class _PointStatistics(BuiltInFeaturizer):
    """Features that are computed in named blocks."""

    @abstractmethod
    def blocks(self, points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]: ...

    @property
    def channels(self) -> tuple[str, ...]:
        axes = PLANE if self.planar else POSITION
        return tuple(name for name in CHANNELS if name in axes or name in self.quantities)

    @property
    def names(self) -> tuple[str, ...]:
        return _block_names(self)

    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        chex.assert_equal_shape([frame, *(points[name] for name in self.channels)])
        chex.assert_rank(steps, 1)
        tiles = {name: jnp.atleast_2d(points[name])[None] for name in self.channels}
        segments = PointSegments.of(jnp.atleast_2d(frame), len(steps))
        return concatenate([values for _, values in self.blocks(tiles, segments, steps)]).T

    on_tiles = __call__


class PaperFeatures(_PointStatistics):
    """The count, and five statistics of each quantity: a channel, or `range`."""

    kind = "paper"
    is_quick = True

    @classmethod
    def suited_to(cls, channels: Sequence[str]) -> Self:
        return cls(
            tuple(name for name in PREFERENCE if name in ("range", *channels))[:3], "z" not in channels
        )

    def blocks(self, points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
        return paper_blocks(points, segments, self.quantities)


class _CentredFeatures(_PointStatistics):
    """Features of each frame as seen from its own centre."""

    @classmethod
    def suited_to(cls, channels: Sequence[str]) -> Self:
        unused = "intensity" if "snr" in channels else "noise"
        return cls(
            tuple(name for name in CHANNELS if name in channels and name != unused), "z" not in channels
        )

    @property
    def drift_groups(self) -> NDArray[np.float32]:
        return np.array([[name.endswith(end) for name in self.names] for end in DRIFTS], np.float32)


class RichFeatures(_CentredFeatures):
    """Shape, motion and level."""

    kind = "rich"

    def blocks(self, points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
        return rich_blocks(points, segments, steps)


class FullFeatures(RichFeatures):
    """The rich features, and where the points are."""

    kind = "full"

    @property
    def absolute(self) -> NDArray[np.bool_]:
        return np.array([name.startswith(POSITION_PREFIX) for name in self.names])

    def blocks(self, points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
        yield from rich_blocks(points, segments, steps)
        yield from position_blocks(points, segments)


class PointFeatures(_CentredFeatures):
    """A row for each of a frame's 16 strongest points."""

    kind = "points"

    @property
    def shape(self) -> tuple[int, ...]:
        return POINTS, len(self.names)

    def blocks(self, points: Points, segments: PointSegments, steps: Array) -> Iterator[Block]:
        return point_blocks(points, segments, steps)


BUILT_IN: dict[str, type[BuiltInFeaturizer]] = {
    featurizer.kind: featurizer
    for featurizer in (PaperFeatures, RichFeatures, FullFeatures, PointFeatures, GivenFeatures)
}


@cache
def _block_names(featurizer: _PointStatistics) -> tuple[str, ...]:
    return remembered(_trace_names, featurizer) if is_own_code(featurizer) else _trace_names(featurizer)


def _trace_names(featurizer: _PointStatistics) -> tuple[str, ...]:
    names: list[str] = []

    def collect(values: Array, frame: Array) -> None:
        points, segments = dict.fromkeys(featurizer.channels, values), PointSegments.of(frame, 1)
        for block, _ in featurizer.blocks(points, segments, frame[0]):
            names.extend(block)

    jax.eval_shape(collect, np.zeros((1, 1, 1), np.float32), np.zeros((1, 1), np.int32))
    return tuple(names)
