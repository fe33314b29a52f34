"""The features of a frame's points and of its range profile, side by side."""

from collections.abc import Mapping
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.features.clips import frame_featurizer
from mordjax.features.featurizers import DRIFTS, Featurizer
from mordjax.features.profile import ProfileFeatures


@dataclass(frozen=True)
class SceneFeatures(Featurizer):
    """`points` is None where there is only a profile.

    Beside its channels, a call is given `profile` (1 + frames, bins), whose first row is the frame before the
    first, and `background` (bins,).
    """

    points: Featurizer | None
    profile: ProfileFeatures

    @property
    def channels(self) -> tuple[str, ...]:
        return self.points.channels if self.points else ()

    @property
    def names(self) -> tuple[str, ...]:
        return *(self.points.names if self.points else ()), *self.profile.names

    @property
    def absolute(self) -> NDArray[np.bool_]:
        return (
            np.concatenate([self.points.absolute, self.profile.absolute])
            if self.points
            else self.profile.absolute
        )

    @property
    def drift_groups(self) -> NDArray[np.float32]:
        of_points = self.points.drift_groups if self.points else np.zeros((len(DRIFTS), 0), np.float32)
        return np.pad(of_points, [(0, 0), (0, len(self.profile.names))])

    def __call__(self, points: Mapping[str, Array], frame: Array, steps: Array) -> Array:
        levels = points["profile"][1:]
        before = jnp.where(steps[:, None] > 0, points["profile"][:-1], levels)
        features = self.profile(levels, before, points["background"][None])
        if self.points is None:
            return features
        own = {name: points[name] for name in self.channels}
        return jnp.concatenate([self.points(own, frame, steps), features], axis=1)


def reads_profile(featurizer: Featurizer) -> bool:
    """Whether a recording must have a range profile of its own."""
    profile = featurizer_parts(featurizer)[1]
    return profile is not None and not profile.from_points


def featurizer_parts(featurizer: Featurizer) -> tuple[Featurizer | None, ProfileFeatures | None]:
    """What works on a frame's channels, and what works on its profile."""
    inner = frame_featurizer(featurizer)
    return (inner.points, inner.profile) if isinstance(inner, SceneFeatures) else (inner, None)
