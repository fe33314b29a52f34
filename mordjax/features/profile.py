"""Features of range profiles: a thing from its own range, against the empty scene, with its flicker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple, Self

import chex
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data import Dataset
from mordjax.errors import MordjaxError
from mordjax.features.cloud import NEAREST_RANGE, safe_sqrt
from mordjax.recording import POSITION, RangeProfile, Recording
from mordjax.recording.profile import MIN_COVERAGE, coverage

Levels = NDArray[np.float32]

REACH = 12
"""Bins on each side of the strongest change that count as the object's."""
SMOOTHING_BINS = 2
LEVEL_BANDS, FLICKER_BANDS = 9, 5
WHOLE_LEVEL_BANDS, WHOLE_FLICKER_BANDS = 24, 8
SHARES = (0.0, 0.1, 0.25, 0.5, 0.75, 0.9, 1.0)
REBUILT_BINS = 64
CLUTTER_REACH = 2
"""Bins by which an echo of the empty scene may seem to move, as it fades or the radar is nudged."""
ECHO_REACH, STRONGEST_BINS = 3, 5
ECHO_DB = 6.0
"""A change of this size is wholly an echo, and follows the radar equation when a view moves it."""


class Move(NamedTuple):
    """Another view of the same thing."""

    range_factor: float
    gain: float
    """In dB."""


MOVES = (Move(0.85, 0.0), Move(1.2, 0.0), Move(1.0, 2.0), Move(0.93, -2.0), Move(1.1, -1.0))


@dataclass(frozen=True)
class ProfileFeatures:
    """`ranges` are the bins' in metres, or None where their size is unknown.

    With `uses_background`, levels are taken against the empty scene, which removes the clutter and cancels
    the set-up's gain. Without, nothing says which echo is the object, so the whole profile is described as
    well. The profile is rebuilt from any channels of a radar's points that `from_points` names.
    """

    bins: int
    ranges: tuple[float, ...] | None
    uses_background: bool = False
    from_points: tuple[str, ...] = ()

    @classmethod
    def suited_to(cls, data: Dataset) -> Self | None:
        """Points are rebuilt into a profile only to be compared with an empty scene."""
        if grid := data.profile_grid:
            ranges = None if grid.ranges is None else tuple(grid.ranges.tolist())
            return cls(grid.bins, ranges, data.has_backgrounds)
        recordings = [entry.recording for entry in data.entries if entry.split != "test"]
        filled = [recording for recording in recordings if recording.has_points and recording.offsets[-1]]
        if not (data.has_backgrounds and filled):
            return None
        farthest = np.quantile(
            [np.quantile(_distances(recording.channels), 0.95) for recording in filled], 0.95
        )
        # A power of two, so that the grid seldom depends on which recordings there are.
        extent = 2 ** np.ceil(np.log2(1.2 * farthest))
        grid_ranges = tuple(np.linspace(0, extent, REBUILT_BINS, endpoint=False).tolist())
        level = [name for name in ("snr", "intensity") if name in data.channels][:1]
        return cls(
            REBUILT_BINS, grid_ranges, True, (*(axis for axis in POSITION if axis in data.channels), *level)
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        counts = {"level near the object": LEVEL_BANDS, "flicker near the object": FLICKER_BANDS}
        names = [f"{what} {band}" for what, count in counts.items() for band in range(count)]
        names += [f"level quantile {share:g}" for share in SHARES]
        names += [f"flicker quantile {share:g}" for share in SHARES[2:]]
        names += ["mean flicker", "peak flicker", "peak", "peak cross-section", "peak over median"]
        names += ["roughness", "curvature", "spread", "mean size"]
        return tuple(f"profile {name}" for name in (*names, *self._absolute_names))

    @property
    def _absolute_names(self) -> list[str]:
        if self.uses_background:
            names = [f"excess near the echo {i}" for i in range(2 * ECHO_REACH + 1)]
            names += [f"strongest excess {i}" for i in range(STRONGEST_BINS)]
            return names + [f"under the echo {i}" for i in range(1, STRONGEST_BINS)]
        counts = {"level": WHOLE_LEVEL_BANDS, "flicker": WHOLE_FLICKER_BANDS}
        bands = [f"{what} {band}" for what, count in counts.items() for band in range(min(count, self.bins))]
        return [*bands, "object's range"]

    @property
    def absolute(self) -> NDArray[np.bool_]:
        return np.arange(len(self.names)) >= len(self.names) - len(self._absolute_names)

    def __call__(self, levels: Array, before: Array, background: Array) -> Array:
        """Each frame's levels and those of the frame before, both (frames, bins) → (frames, names).

        `background` is (frames or 1, bins), and zeros where none is used.
        """
        chex.assert_shape([levels, before, background], (None, self.bins))
        change, flicker, smooth = levels - background, jnp.abs(levels - before), _smoothing(self.bins)
        peak_bin = jnp.argmax(change @ smooth, axis=1)
        near_levels, near_change, near_flicker = (
            _around(x, peak_bin, REACH) for x in (levels, change, flicker)
        )

        distance = jnp.take(jnp.maximum(self._metres, NEAREST_RANGE), peak_bin, mode="clip")
        peak = near_levels[:, REACH - 1 : REACH + 2].max(axis=1)
        over_floor = peak - _quantiles(background, [0.5])[:, 0]
        slope, median = jnp.diff(change, axis=1), _quantiles(levels, [0.5])[:, 0]
        single = [flicker.mean(axis=1), (flicker @ smooth).max(axis=1)]
        single += [over_floor, over_floor + 40 * jnp.log10(distance), peak - median]
        single += [
            jnp.abs(slope).mean(axis=1),
            jnp.abs(jnp.diff(slope, axis=1)).sum(axis=1) / max(self.bins - 2, 1),
        ]
        single += [safe_sqrt(change.var(axis=1)), jnp.abs(change).mean(axis=1)]
        parts = [_bands(near_change, LEVEL_BANDS), _bands(near_flicker, FLICKER_BANDS)]
        parts += [_quantiles(change, SHARES), _quantiles(flicker, SHARES[2:]), jnp.stack(single, axis=1)]
        if self.uses_background:
            parts += _excess_over_clutter(levels, background)
        else:
            parts += [
                _bands(change, WHOLE_LEVEL_BANDS),
                _bands(flicker, WHOLE_FLICKER_BANDS),
                distance[:, None],
            ]
        return jnp.concatenate(parts, axis=1)

    def moved(self, levels: Array, before: Array, background: Array, move: Array) -> tuple[Array, Array]:
        """Both frames with the object at another range, by the radar equation, and with another gain."""
        factor, gain = move
        overall_gain: Array | float
        if self.uses_background:
            floor, echo_gain, overall_gain = background, gain - 40 * jnp.log10(factor), 0.0
        else:
            floor, echo_gain, overall_gain = _quantiles(levels, [0.1]), -40 * jnp.log10(factor), gain
        peak_bin = jnp.argmax((levels - floor) @ _smoothing(self.bins), axis=1)
        bin_size = self._metres[1] - self._metres[0]
        shift = jnp.round((factor - 1) * jnp.asarray(self._metres)[peak_bin] / bin_size).astype(jnp.int32)
        origin = jnp.clip(jnp.arange(self.bins)[None] - shift[:, None], 0, self.bins - 1)

        def apply(frames: Array) -> Array:
            change = jnp.take_along_axis(frames - floor, origin, axis=1)
            return floor + change + echo_gain * jnp.clip(change / ECHO_DB, 0, 1) + overall_gain

        return apply(levels), apply(before)

    def levels_of(self, recording: Recording) -> Levels:
        """A recording's profile on these bins: (frames, bins)."""
        if self.from_points:
            return self._rebuilt(recording)
        return self.on_bins(recording.profile, recording.name)

    def on_bins(self, profile: RangeProfile | None, name: str) -> Levels:
        if profile is None:
            raise MordjaxError(
                f"{name} has no range profile, which the model needs. Turn it on in the .cfg's "
                "guiMonitor, or train with --channels that leave the profile out."
            )
        if (
            self.ranges
            and profile.ranges is not None
            and coverage(profile.ranges, self.ranges) < MIN_COVERAGE
        ):
            raise MordjaxError(
                f"{name} has a range profile from {profile.ranges[0]:.3g} to {profile.ranges[-1]:.3g} "
                f"m, and the model needs {self.ranges[0]:.3g} to {self.ranges[-1]:.3g} m. Use the "
                "same .cfg, and give ranges in metres."
            )
        try:
            levels = profile.on(self.ranges).levels
        except MordjaxError as error:
            raise MordjaxError(f"{name}: {error}") from None
        if levels.shape[-1] != self.bins:
            raise MordjaxError(f"{name} has {levels.shape[-1]} range bins, and the model needs {self.bins}.")
        return levels

    def background_of(self, empty_scene: Recording | None, name: str) -> Levels:
        """The mean level of each bin in the empty scene: (bins,)."""
        if not self.uses_background:
            return np.zeros(self.bins, np.float32)
        if empty_scene is None:
            raise MordjaxError(
                f"The model needs the empty scene of {name}: a few seconds of the same place with "
                "nothing in it. Give it as --background FILE, or as a background row of the manifest."
            )
        return self.levels_of(empty_scene).mean(axis=0)

    @property
    def _metres(self) -> NDArray[np.float32]:
        """Bins of an unknown size get a usual one, which only offsets the cross-section."""
        return (
            np.float32(0.044) * np.arange(self.bins, dtype=np.float32)
            if self.ranges is None
            else np.array(self.ranges, np.float32)
        )

    def _rebuilt(self, recording: Recording) -> Levels:
        """The strongest point in each bin, in dB over the noise; 0 where there is none."""
        levels = np.zeros((len(recording), self.bins), np.float32)
        if recording.offsets[-1]:
            if lacking := [name for name in self.from_points if name not in recording.channels]:
                raise MordjaxError(
                    f"{recording.name} lacks {lacking[0]}. Record it with the same radar settings."
                )
            points = {name: recording.channels[name] for name in self.from_points}
            bins = np.rint(_distances(points) / self._metres[1]).astype(np.intp)
            strength = (
                points["snr"]
                if "snr" in points
                else 20 * np.log10(1 + points.get("intensity", np.full(len(bins), 9.0)))
            )
            frames, inside = np.repeat(np.arange(len(recording)), recording.counts), bins < self.bins
            np.maximum.at(levels, (frames[inside], bins[inside]), strength[inside])
        return levels


def frames_before(levels: Levels, steps: NDArray[np.integer]) -> Levels:
    """For each frame, the levels of the one before it. The first of a segment has its own."""
    return levels[np.arange(len(levels)) - (steps > 0)]


def _distances(points: Mapping[str, Any]) -> Any:
    return np.sqrt(sum(points[axis] ** 2 for axis in POSITION if axis in points))


def _excess_over_clutter(levels: Array, background: Array) -> list[Array]:
    """Bin by bin, what rises above all the empty scene's echoes nearby. It shows a small object's depth."""
    bins = np.arange(levels.shape[1])
    shifts = range(-CLUTTER_REACH, CLUTTER_REACH + 1)
    excess = levels - reduce(jnp.maximum, (background[:, np.clip(bins + i, 0, bins[-1])] for i in shifts))
    echo_bin, excess = jnp.argmax(excess, axis=1), jnp.maximum(excess, 0)
    strongest = _largest(_around(levels, echo_bin, ECHO_REACH))
    return [_around(excess, echo_bin, ECHO_REACH), _largest(excess), strongest[:, 1:] - strongest[:, :1]]


def _around(values: Array, centres: Array, reach: int) -> Array:
    """Each frame's bins within `reach` of its centre. The outermost stand for those beyond them."""
    frames, bins = values.shape
    near = jnp.clip(centres[:, None] + np.arange(-reach, reach + 1, dtype=np.int32)[None], 0, bins - 1)
    return jnp.take(values.ravel(), near + bins * jnp.arange(frames, dtype=np.int32)[:, None], mode="clip")


def _largest(values: Array) -> Array:
    """In falling order. Where there are too few bins, the smallest is repeated."""
    return _ranked(values, [max(values.shape[1] - 1 - rank, 0) for rank in range(STRONGEST_BINS)])


def _smoothing(bins: int) -> NDArray[np.float32]:
    weights = np.exp(-0.5 * (np.subtract.outer(np.arange(bins), np.arange(bins)) / SMOOTHING_BINS) ** 2)
    return np.where(weights > 1e-6, weights / weights.sum(axis=0), 0).astype(np.float32)


def _bands(values: Array, count: int) -> Array:
    """The means of `count` groups of neighbouring bins."""
    bins = values.shape[1]
    members = np.eye(min(count, bins), dtype=np.float32)[np.arange(bins) * min(count, bins) // bins]
    return values @ (members / members.sum(axis=0))


def _quantiles(values: Array, shares: Sequence[float]) -> Array:
    return _ranked(values, [round(share * (values.shape[1] - 1)) for share in shares])


def _ranked(values: Array, ranks: Sequence[int]) -> Array:
    ordered = jnp.sort(values, axis=1, stable=False)
    return jnp.stack([ordered[:, rank] for rank in ranks], axis=1)
