"""Clips. A network sees each resampled to one length, so its timing is added to its features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.features.featurizers import Featurizer
from mordjax.recording import Recording

TIMING = ("clip duration", "clip fill", "clip progress")
CLIP_WINDOWS = (16, 32, 64, 128)
"""A clip is resampled to the first of these that holds three quarters of the training clips."""


@dataclass(frozen=True)
class ClipFeatures(Featurizer):
    """The features of `inner`, then `TIMING`. A call's frames are one clip; a step of -1 is padding."""

    inner: Featurizer

    @property
    def channels(self) -> tuple[str, ...]:
        return self.inner.channels

    @property
    def names(self) -> tuple[str, ...]:
        return *self.inner.names, *TIMING

    @property
    def shape(self) -> tuple[int, ...]:
        return *self.inner.shape[:-1], len(self.names)

    @property
    def absolute(self) -> NDArray[np.bool_]:
        return np.pad(self.inner.absolute, (0, len(TIMING)))

    @property
    def drift_groups(self) -> NDArray[np.float32]:
        return np.pad(self.inner.drift_groups, [(0, 0), (0, len(TIMING))])

    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        return self.with_timing(self.inner(points, frame, steps), steps)

    def with_timing(self, features: Any, steps: Any) -> Any:
        """One clip's features from `inner`, (frames, ..., features), with its timing. NumPy or JAX."""
        xp, is_real = features.__array_namespace__(), (steps >= 0).astype(np.float32)
        elapsed = xp.cumsum(xp.maximum(steps, 1).astype(np.float32) * is_real)
        timing = _timing(elapsed, elapsed.max(), is_real.sum())
        columns = timing.reshape(len(timing), *[1] * (features.ndim - 2), len(TIMING))
        return xp.concatenate(
            [features, xp.broadcast_to(columns, (*features.shape[:-1], len(TIMING)))], axis=-1
        )


def frame_featurizer(featurizer: Featurizer) -> Featurizer:
    """The part that works on each frame alone."""
    return featurizer.inner if isinstance(featurizer, ClipFeatures) else featurizer


def timing_of(clips: Sequence[Recording]) -> NDArray[np.float32]:
    """`TIMING` for the frames of many clips, end to end: (frames, 3)."""
    counts = np.array([len(clip) for clip in clips])
    total = np.cumsum(np.maximum(np.concatenate([clip.steps for clip in clips]), 1))
    ends = total[np.cumsum(counts) - 1]
    before = np.r_[0, ends[:-1]]
    columns = total - before.repeat(counts), (ends - before).repeat(counts), counts.repeat(counts)
    return _timing(*(column.astype(np.float32) for column in columns))


def clip_window(lengths: NDArray[np.integer]) -> int:
    usual = np.quantile(lengths, 0.75)
    return next((window for window in CLIP_WINDOWS if window >= usual), CLIP_WINDOWS[-1])


def _timing(elapsed: Any, duration: Any, count: Any) -> Any:
    """In frame periods: the duration's logarithm, the share with a frame, and how far each frame is along."""
    xp = jnp if isinstance(elapsed, Array) else np
    everywhere = xp.ones_like(elapsed)
    return xp.stack(
        [xp.log(duration) * everywhere, count / duration * everywhere, (elapsed - 0.5) / duration], 1
    )
