"""Range profiles: the level in each range bin of each frame."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.errors import MordjaxError

PROFILE = "profile"
"""The word for it among the names of channels."""
MIN_BINS = 2
MIN_COVERAGE = 0.9
"""A profile that covers less of the ranges in use may miss the object."""
MAX_LEVEL = 200.0
"""In dB. A 32-bit magnitude reaches 193."""

Ranges = NDArray[np.float32]


class RangeProfile(NamedTuple):
    levels: NDArray[np.float32]
    """In dB: (frames, bins) for a recording, and (bins,) for one frame."""
    ranges: NDArray[np.float32] | None = None
    """(bins,) each bin's range in metres, rising. None where the size of a bin is unknown."""

    @property
    def bins(self) -> int:
        return int(self.levels.shape[-1])

    def at(self, frames: Any) -> "RangeProfile":
        """The rows at this position, slice or array of positions."""
        return RangeProfile(self.levels[frames], self.ranges)

    def on(self, ranges: ArrayLike | None) -> "RangeProfile":
        """The levels at these ranges: linear in dB between its bins, and level beyond its first and last.

        None changes nothing. Bins of an unknown size are taken to lie at `ranges`, if they are as many.

        >>> RangeProfile(np.float32([10, 30]), np.float32([1, 2])).on([0.5, 1.25, 3]).levels.tolist()
        [10.0, 15.0, 30.0]
        """
        if ranges is None or ranges is self.ranges:
            return self
        ranges = np.asarray(ranges, np.float32)
        if self.ranges is None and len(ranges) != self.bins:
            raise MordjaxError(
                f"A range profile has {self.bins} bins of an unknown size, where {len(ranges)} are needed. "
                "Give the radar's .cfg, or name a table's columns by their ranges, such as 0.0440m."
            )
        if self.ranges is None or np.array_equal(ranges, self.ranges):
            return RangeProfile(self.levels, ranges)
        places = np.interp(ranges, self.ranges, np.arange(self.bins))
        below = places.astype(np.intp)
        near, far = self.levels.take(below, -1), self.levels.take(below + 1, -1, mode="clip")
        return RangeProfile(near + (far - near) * (places - below).astype(np.float32), ranges)


class Grid(NamedTuple):
    """The bins on which several profiles meet."""

    bins: int
    ranges: Ranges | None


def common_grid(profiles: Iterable[RangeProfile]) -> Grid | None:
    """The finest bins, over the ranges that all the profiles cover. None if they cannot meet.

    Where the size of some bins is unknown, all must have one count of bins, and the known ones one size.
    """
    profiles = list(profiles)
    known = {profile.ranges.tobytes(): profile.ranges for profile in profiles if profile.ranges is not None}
    if any(profile.ranges is None for profile in profiles):
        is_alike = len({profile.bins for profile in profiles}) == 1 and len(known) < 2
        return Grid(profiles[0].bins, next(iter(known.values()), None)) if is_alike else None
    if not known:
        return None
    finest = min(known.values(), key=lambda ranges: (np.ptp(ranges) / (len(ranges) - 1), ranges.tolist()))
    slack = np.diff(finest).min() / 2  # A table's ranges are rounded.
    first, last = max(r[0] for r in known.values()), min(r[-1] for r in known.values())
    shared = finest[(finest >= first - slack) & (finest <= last + slack)]
    return Grid(len(shared), shared) if len(shared) >= MIN_BINS else None


def coverage(ranges: ArrayLike, wanted: ArrayLike) -> float:
    """The share of the `wanted` span that lies between the first and last of `ranges`."""
    (low, high), (first, last) = (np.asarray(each)[[0, -1]] for each in (ranges, wanted))
    return float((min(high, last) - max(low, first)) / (last - first))


def possible_levels(levels: NDArray[np.float32]) -> NDArray[np.bool_]:
    """For each frame, whether all its levels can be in dB."""
    return np.asarray(abs(levels).max(axis=-1) <= MAX_LEVEL)


def latest_rows(present: NDArray[np.integer], wanted: NDArray[np.integer]) -> NDArray[np.intp]:
    """Each wanted frame's row among the `present` ones, else that of the one before, else the first."""
    return np.maximum(present.searchsorted(wanted, "right") - 1, 0)


def checked_profile(profile: RangeProfile, frames: int | None, name: str) -> RangeProfile:
    """A user's profile as float32 arrays. `frames` is how many rows it must have, if that is fixed."""
    if not isinstance(profile, RangeProfile):
        raise MordjaxError(f"{name}: give the profile as RangeProfile(levels, ranges).")
    with np.errstate(over="ignore"):
        levels = np.ascontiguousarray(profile.levels, np.float32)
    if levels.ndim != 2 or levels.shape[1] < MIN_BINS or frames not in (None, len(levels)):
        rows = "each frame" if frames is None else f"each of the {frames:,} frames"
        raise MordjaxError(
            f"{name}: the profile's levels have shape {levels.shape}. "
            f"Give a row for {rows}, and a column for each of {MIN_BINS} or more bins."
        )
    if not (possible := possible_levels(levels)).all():
        raise MordjaxError(
            f"{name}: row {possible.argmin()} of the profile has a level that is missing, or beyond "
            f"±{MAX_LEVEL:g}. Give levels in dB: 20 log10 of a magnitude."
        )
    if profile.ranges is None:
        return RangeProfile(levels)
    ranges = np.ascontiguousarray(profile.ranges, np.float32)
    if ranges.shape != levels.shape[1:] or not are_ranges(ranges):
        raise MordjaxError(
            f"{name}: give the profile a range for each of its {levels.shape[1]:,} bins, in metres, "
            "rising from 0 or more. Give None if they are unknown."
        )
    return RangeProfile(levels, ranges)


def are_ranges(ranges: Ranges) -> bool:
    return bool(np.isfinite(ranges).all() and ranges[0] >= 0 and (ranges[1:] > ranges[:-1]).all())
