"""What a run measures of its labelled frames, and the scalers that follow from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from mordjax.features import Scaler, fit_scaler
from mordjax.features.featurizers import DRIFTS
from mordjax.features.scaling import winsorise
from mordjax.training.streams import SAMPLE_FRAMES, Stream, Task

NUISANCE_WINDOWS = 512
VARIANCE_FLOOR = 0.01
MATCHING_DECAY = 1.5
NEAR_MIX, FAR_MIX = 0.2, 0.3


class Profile(NamedTuple):
    """All that adaptation needs to know of the source. It holds no frame."""

    scaler: Scaler
    nuisance: Array
    """(features,) near 1 where a feature wanders within a class, near 0 where it alone tells the classes."""
    mix: Array
    """(classes,) the share of windows in each."""
    mean: Array
    """(classes, features), after scaling."""
    square: Array
    """The mean square, likewise."""


def _class_means(values: Array, labels: Array, classes: int) -> Array:
    members = jax.nn.one_hot(labels, classes, dtype=values.dtype).T
    return members @ values / jnp.maximum(members.sum(axis=1, keepdims=True), 1)


def _row_means(values: Array) -> Array:
    return values.reshape(len(values), -1, values.shape[-1]).mean(axis=1)


def fit_profile(task: Task, frames: Array, stream: Stream) -> Profile:
    sample, labels = stream.sample_frames(frames, task.window), stream.sample(SAMPLE_FRAMES).labels
    few = stream.sample(NUISANCE_WINDOWS)
    assert labels is not None and few.labels is not None
    scaler = fit_scaler(sample)
    levels = _row_means(scaler(few.windows(frames, task.window)))
    within = levels - _class_means(levels, few.labels, task.classes)[few.labels]
    nuisance = jnp.minimum(2 * within.var(axis=0) / (levels.var(axis=0) + 1e-12), 1)
    drift = np.array(list(DRIFTS.values()), np.float32) @ task.featurizer.drift_groups
    if drift.any():
        scaler = scaler.no_finer_than(nuisance * drift)
    scaled = scaler(sample)
    mean, square = (_class_means(_row_means(power), labels, task.classes) for power in (scaled, scaled**2))
    return Profile(scaler, nuisance, jax.nn.one_hot(labels, task.classes).mean(axis=0), mean, square)


def target_moments(profile: Profile, sample: Array) -> tuple[Array, Array]:
    """The winsorised mean and variance of target frames, in the source's scale but not clipped to it."""
    centre, gain = profile.scaler
    rows = (winsorise(sample.reshape(-1, sample.shape[-1])) - centre[None]) * gain[None]
    return rows.mean(axis=0), rows.var(axis=0)


def mix_distance(profile: Profile, mix: Array) -> Array:
    """Total variation from the source's class mix: 0 for the same, 0.6 for two of five equal classes."""
    return jnp.abs(mix - profile.mix).sum() / 2


def mix_trust(profile: Profile, mix: Array) -> Array:
    """1 while a mix is near the source's, falling to 0 where it is far.

    Far from it, some classes are rare or absent, and the windows given to them are mostly mistakes that
    self-training would learn and spread.
    """
    return jnp.clip((FAR_MIX - mix_distance(profile, mix)) / (FAR_MIX - NEAR_MIX), 0, 1)


def matched_scaler(
    profile: Profile, moments: tuple[Array, Array], mix: Array, trust: ArrayLike = 1.0
) -> Scaler:
    """Scales the target to the moments that the source would have with the class mix `mix`.

    With the source's own mix this is per-domain scaling. The further the mix is from that, the less sure is
    its estimate, and the closer the result stays to the source's scaler; but a shift that no mix could
    explain is always taken out.
    """
    mean, variance = moments
    wanted = mix @ profile.mean
    wanted_variance = jnp.maximum(mix @ profile.square - wanted**2, 0)
    strength = trust * jnp.maximum(1 - MATCHING_DECAY * mix_distance(profile, mix), 0)
    stretch = ((wanted_variance + VARIANCE_FLOOR) / (variance + VARIANCE_FLOOR)) ** (strength / 2)
    means = jnp.where(profile.mix[:, None] > 0, profile.mean, wanted[None])
    moved = jnp.clip(mean + strength * (wanted - mean), means.min(axis=0), means.max(axis=0))
    zero = mean - moved / stretch
    centre, gain = profile.scaler
    return Scaler(centre + zero / jnp.where(gain > 0, gain, 1), gain * stretch)
