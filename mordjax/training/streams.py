"""The arrays that a run is given, and even samples of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from mordjax.features import ClipFeatures, Featurizer, Scaler, gather_windows

SAMPLE_FRAMES = 4_096
PIECE_WINDOWS = 64
"""So many stay in a core's cache."""


class Task(NamedTuple):
    """What a run's shapes depend on, beside its method."""

    featurizer: Featurizer
    window: int
    """The frames that the network sees. Clips are resampled to this many."""
    classes: int
    labels_last_frame: bool = False
    """Whether labels change within a recording, so that a window's belongs to its last frame alone."""

    @property
    def is_clips(self) -> bool:
        return isinstance(self.featurizer, ClipFeatures)


class Stream(NamedTuple):
    """Windows to draw from: the first `count` rows are real, the rest padding. Clips have `lengths`."""

    starts: Array
    labels: Array | None
    count: Array  # type: ignore[assignment]
    lengths: Array | None = None

    def take(self, rows: Array) -> "Stream":
        """The windows at these positions. Any leading axes of `rows` make it a stack of streams."""
        count = jnp.full(rows.shape[:-1], rows.shape[-1], jnp.int32)
        return jax.tree.map(lambda x: x[rows], self._replace(count=self.starts))._replace(count=count)

    def sample(self, size: int) -> "Stream":
        """`size` windows, spread evenly."""
        positions = (jnp.arange(size, dtype=jnp.float32) + 0.5) / size
        return self.take((positions * self.count.astype(jnp.float32)).astype(jnp.int32))

    def classes_present(self, classes: int) -> Array:
        """(classes,) whether each has a window."""
        is_real = jnp.arange(len(self.starts)) < self.count
        return jnp.zeros(classes, bool).at[self.labels].max(is_real)

    def windows(self, frames: Array, window: int) -> Array:
        """The undegraded windows."""
        # The first view leads the array, so it need not be copied out.
        return gather_windows(frames.reshape(-1, *frames.shape[2:]), self.starts, window, self.lengths)

    def sample_frames(self, frames: Array, window: int) -> Array:
        """One undegraded frame from each of `SAMPLE_FRAMES` windows."""
        sample = self.sample(SAMPLE_FRAMES)
        lengths = window if sample.lengths is None else sample.lengths
        return frames[0, sample.starts + jnp.arange(SAMPLE_FRAMES, dtype=jnp.int32) % lengths]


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

    @property
    def taught(self) -> Stream:
        """The source, or without one the target's labelled windows."""
        stream = self.source or self.labelled
        assert stream is not None, "without labelled windows, a run needs `start`"
        return stream

    def labels_every_class(self, classes: int) -> Array:
        """Whether the target has labels, and they cover the source's classes."""
        if self.labelled is None:
            return jnp.bool_(False)
        return (self.labelled.classes_present(classes) >= self.taught.classes_present(classes)).all()

    def map_windows(
        self, function: Callable[[Array], Any], stream: Stream, window: int, scalers: tuple[Scaler, Scaler]
    ) -> Any:
        """`function` of a stream's scaled windows, piece by piece. The stream has no padding.

        `scalers` are the source's and the target's.
        """

        def apply(piece: Stream) -> Any:
            scaler = scalers[0].where(piece.starts < self.source_frames, scalers[1], self.frames.ndim)
            return function(scaler(piece.windows(self.frames, window)))

        pieces = stream.take(jnp.arange(len(stream.starts)).reshape(-1, PIECE_WINDOWS))
        return jax.tree.map(lambda rows: rows.reshape(-1, *rows.shape[2:]), lax.map(apply, pieces))


def either(is_first: Array, first: Any, second: Any) -> Any:
    """One of two trees of arrays."""
    return jax.tree.map(lambda a, b: jnp.where(is_first, a, b), first, second)
