"""The arrays that a run is given, and even samples of them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from mordjax.features import Featurizer, gather_windows

SAMPLE_FRAMES = 4_096


class Task(NamedTuple):
    """What a run's shapes depend on, beside its method."""

    featurizer: Featurizer
    window: int
    classes: int


class Stream(NamedTuple):
    """Windows to draw from: the first `count` rows are real, the rest padding."""

    starts: Array
    labels: Array | None
    count: Array  # type: ignore[assignment]

    def sample(self, size: int) -> "Stream":
        """`size` windows, spread evenly."""
        positions = (jnp.arange(size, dtype=jnp.float32) + 0.5) / size
        rows = (positions * self.count.astype(jnp.float32)).astype(jnp.int32)
        return Stream(self.starts[rows], None if self.labels is None else self.labels[rows], jnp.int32(size))

    def in_pieces(self, size: int) -> "Stream":
        """A stream without padding, cut into streams of `size` along a new first axis."""
        rows = jax.tree.map(lambda x: x.reshape(-1, size), self._replace(count=jnp.zeros_like(self.starts)))
        return rows._replace(count=jnp.full(len(rows.starts), size))

    def classes_present(self, classes: int) -> Array:
        """(classes,) whether each has a window."""
        is_real = jnp.arange(len(self.starts)) < self.count
        return jnp.zeros(classes, bool).at[self.labels].max(is_real)

    def windows(self, frames: Array, window: int) -> Array:
        """The undegraded windows."""
        # The first view leads the array, so it need not be copied out.
        return gather_windows(frames.reshape(-1, *frames.shape[2:]), self.starts, window)

    def sample_frames(self, frames: Array, window: int) -> Array:
        """One undegraded frame from each of `SAMPLE_FRAMES` windows."""
        return frames[0, self.sample(SAMPLE_FRAMES).starts + jnp.arange(SAMPLE_FRAMES) % window]


class RunData(NamedTuple):
    """All that training is given: unscaled frames, and the streams that the method may see.

    `frames` is (views, frames, ..., features), the first view undegraded. The first `source_frames` frames
    are the source's, the rest the target's. `labelled` is the target's revealed part; `target` has no labels.
    """

    frames: Array
    source_frames: Array
    source: Stream | None
    labelled: Stream | None = None
    target: Stream | None = None
