"""What a run measures of its labelled frames, and the scalers that follow from it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from numpy.typing import NDArray

from mordjax.features import Scaler, fit_scaler
from mordjax.features.featurizers import DRIFTS
from mordjax.features.scaling import winsorise

VARIANCE_FLOOR = 0.01
MATCHING_DECAY = 1.5
NEAR_MIX, FAR_MIX = 0.2, 0.3


class SourceStats(NamedTuple):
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

    def moments(self, mix: Array) -> tuple[Array, Array]:
        """Each feature's mean and variance, if the classes came in these shares."""
        mean = mix @ self.mean
        return mean, jnp.maximum(mix @ self.square - mean**2, 0)

    def within_classes(self, mean: Array) -> Array:
        """The nearest (features,) that lies between the lowest and the highest of the classes' means."""
        means = jnp.where(self.mix[:, None] > 0, self.mean, (self.mix @ self.mean)[None])
        return jnp.clip(mean, means.min(axis=0), means.max(axis=0))


def _class_means(values: Array, labels: Array, classes: int) -> Array:
    members = jax.nn.one_hot(labels, classes, dtype=values.dtype).T
    return members @ values / jnp.maximum(members.sum(axis=1, keepdims=True), 1)


def _row_means(values: Array) -> Array:
    return values.reshape(len(values), -1, values.shape[-1]).mean(axis=1)


def fit_source_stats(
    frames: Array,
    frame_labels: Array,
    windows: Array,
    labels: Array,
    classes: int,
    drift_groups: NDArray[np.float32],
    given: Scaler | None = None,
) -> SourceStats:
    """From a sample of unscaled frames (frames, ..., features), and one of windows, each with its labels.

    A `given` scaler, such as that of pretrained weights, is kept as it is.
    """
    scaler = fit_scaler(frames) if given is None else Scaler._make(map(jnp.asarray, given))
    levels = _row_means(scaler(windows))
    within = levels - _class_means(levels, labels, classes)[labels]
    nuisance = jnp.minimum(2 * within.var(axis=0) / (levels.var(axis=0) + 1e-12), 1)
    drift = np.array(list(DRIFTS.values()), np.float32) @ drift_groups
    if drift.any() and given is None:
        scaler = scaler.no_finer_than(nuisance * drift)
    scaled = scaler(frames)
    mean, square = (_class_means(_row_means(power), frame_labels, classes) for power in (scaled, scaled**2))
    mix = jax.nn.one_hot(frame_labels, classes, dtype=mean.dtype).mean(axis=0)
    return SourceStats(scaler, nuisance, mix, mean, square)


def target_moments(stats: SourceStats, sample: Array) -> tuple[Array, Array]:
    """The winsorised mean and variance of target frames, in the source's scale but not clipped to it."""
    centre, gain = stats.scaler
    rows = (winsorise(sample.reshape(-1, sample.shape[-1])) - centre[None]) * gain[None]
    return rows.mean(axis=0), rows.var(axis=0)


def mix_distance(stats: SourceStats, mix: Array) -> Array:
    """Total variation from the source's class mix: 0 for the same, 0.6 for two of five equal classes."""
    return jnp.abs(mix - stats.mix).sum() / 2


def mix_trust(stats: SourceStats, mix: Array) -> Array:
    """1 while a mix is near the source's, falling to 0 where it is far.

    Far from it, some classes are rare or absent, and the windows given to them are mostly mistakes that
    self-training would learn and spread.
    """
    return jnp.clip((FAR_MIX - mix_distance(stats, mix)) / (FAR_MIX - NEAR_MIX), 0, 1)


def likelier_mix(stats: SourceStats, moments: tuple[Array, Array], mix: Array) -> Array:
    """`mix` or the source's own, whichever better explains the target's variances.

    A shift can make a network answer with few classes, but only a target that has few classes varies less.
    """

    def misfit(candidate: Array) -> Array:
        wanted = stats.moments(candidate)[1]
        return jnp.sum(jnp.log((wanted + VARIANCE_FLOOR) / (moments[1] + VARIANCE_FLOOR)) ** 2)

    return jnp.where(misfit(mix) < misfit(stats.mix), mix, stats.mix)


def unexplained_shift(stats: SourceStats, moments: tuple[Array, Array]) -> Array:
    """How far the target's means lie outside those of all the classes: in deviations, over all features."""
    return jnp.sqrt(jnp.mean((moments[0] - stats.within_classes(moments[0])) ** 2))


def matched_scaler(
    stats: SourceStats, moments: tuple[Array, Array], mix: Array, trust: ArrayLike = 1.0
) -> Scaler:
    """Scales the target to the moments that the source would have with the class mix `mix`.

    With the source's own mix this is per-domain scaling. The further the mix is from that, the less sure is
    its estimate, and the closer the result stays to the source's scaler; but a shift that no mix could
    explain is always taken out.
    """
    mean, variance = moments
    wanted, wanted_variance = stats.moments(mix)
    strength = trust * jnp.maximum(1 - MATCHING_DECAY * mix_distance(stats, mix), 0)
    stretch = ((wanted_variance + VARIANCE_FLOOR) / (variance + VARIANCE_FLOOR)) ** (strength / 2)
    moved = stats.within_classes(mean + strength * (wanted - mean))
    zero = mean - moved / stretch
    centre, gain = stats.scaler
    return Scaler(centre + zero / jnp.where(gain > 0, gain, 1), gain * stretch)
