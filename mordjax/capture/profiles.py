"""The range profile in a packet: TI's scale for each family, and how to write one.

Levels follow TI's visualizers, without the Demo Visualizer's constant for the sizes of the FFTs. They are
then on the scale of a point's `snr + noise`.
"""

import math
import struct
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.capture.config import Config
from mordjax.errors import MordjaxError
from mordjax.recording.profile import MAX_LEVEL, MIN_BINS, RangeProfile, Ranges, are_ranges

LOG_PROFILE, LINEAR_PROFILE = 2, 302
DB_PER_BIT = 20 * math.log10(2)
USUAL_ANTENNAS = 8
SIMULATED_BINS = struct.Struct("<2f")
"""What the virtual radar's mark carries: the first bin's range and the size of a bin, in metres."""

_Q8, _Q11 = DB_PER_BIT / 2**8, DB_PER_BIT / 2**11
_HIGHEST_Q8 = 32 * 2**8


class ProfileFormat(NamedTuple):
    """All that a packet says about its profile record."""

    platform: int
    sdk: tuple[int, int]
    size: int
    mark: bytes | None = None
    """The payload of the virtual radar's mark."""


def profile_record(sdk_major: int) -> int:
    """The type of the record that holds the profile."""
    return LINEAR_PROFILE if sdk_major == 5 else LOG_PROFILE


@lru_cache
def _db_per_step(platform: int, sdk: tuple[int, int], antennas: int) -> float:
    """Record 2 sums log2 of each antenna's magnitude. Most chips then divide by the next power of two."""
    if platform == 0xA1642 and sdk < (3, 0):
        return _Q8 / antennas
    is_q9 = platform == 0xA1443 or (platform != 0xA1642 and sdk < (3, 2))
    return _Q8 / (1 + is_q9) * 2 ** math.ceil(math.log2(antennas)) / antennas


def _is_q11(raw: NDArray[Any]) -> NDArray[np.bool_]:
    """No header tells the AWR294x's chains apart, but Q8 cannot reach what is just 24 dB in DDM's Q11."""
    return np.asarray(16 * (raw > _HIGHEST_Q8).sum(axis=-1, keepdims=True) > raw.shape[-1])


class ProfileDecoder:
    """Profile records in dB, with the bins and the antennas of a `.cfg` if there is one."""

    def __init__(self, config: Config | None) -> None:
        self._antennas = (config and config.antennas) or USUAL_ANTENNAS
        self._bins = config and config.range_bins
        self._latest: RangeProfile | None = None
        self._formats: tuple[ProfileFormat | None, ProfileFormat | None] = None, None

    def levels(self, form: ProfileFormat, records: Sequence[bytes]) -> NDArray[np.float32] | None:
        """(records, bins), or None for a size that no profile has."""
        is_linear = profile_record(form.sdk[0]) == LINEAR_PROFILE
        width = 4 if is_linear else 2
        if form.size % width or form.size < MIN_BINS * width:
            return None
        raw = np.frombuffer(b"".join(records), f"<u{width}").reshape(len(records), -1)
        if is_linear:
            return (20 * np.log10(np.maximum(raw, 1))).astype(np.float32)
        antennas = self._antennas if form.mark is None else USUAL_ANTENNAS
        step = np.float32(_db_per_step(form.platform, form.sdk, antennas))
        levels = raw.astype(np.float32)
        levels *= np.where(_is_q11(raw), np.float32(_Q11), step) if form.sdk[0] == 4 else step
        return levels

    def ranges(self, form: ProfileFormat, bins: int) -> Ranges | None:
        """The virtual radar ignores a .cfg's chirp, and a .cfg with too few bins is another capture's."""
        if form.mark is not None and len(form.mark) == SIMULATED_BINS.size:
            first, size = SIMULATED_BINS.unpack(form.mark)
        elif self._bins and bins <= self._bins.fft_size:
            first, size = 0, self._bins.metres
        else:
            return None
        with np.errstate(all="ignore"):
            ranges = np.float32(first) + np.float32(size) * np.arange(bins, dtype=np.float32)
        return ranges if are_ranges(ranges) else None

    def follow(self, form: ProfileFormat | None, record: bytes) -> RangeProfile | None:
        """The next frame's profile: its own, or else the one before. Other bins must come twice to count."""
        current = self._formats[0]
        if form and (form in self._formats or not self._latest):
            levels = self.levels(form, [record])
            if levels is not None and levels.max() <= MAX_LEVEL:
                same = self._latest if form == current else None
                ranges = same.ranges if same else self.ranges(form, levels.shape[1])
                self._latest, current = RangeProfile(levels[0], ranges), form
        self._formats = current, form
        return self._latest


def encode_profile(profile: RangeProfile, version: int, platform: int) -> tuple[int, bytes]:
    """The (type, payload) of one frame's profile, from 8 antennas. A level below 0 dB is sent as 0."""
    levels = np.asarray(profile.levels, np.float64)
    if levels.ndim != 1 or len(levels) < MIN_BINS or not np.isfinite(levels).all():
        raise MordjaxError(f"A frame's profile needs one level in dB for each of {MIN_BINS} or more bins.")
    sdk = version >> 24, version >> 16 & 0xFF
    kind = profile_record(sdk[0])
    if kind == LINEAR_PROFILE:
        return kind, np.rint(10 ** (levels / 20)).clip(0, 2**32 - 1).astype("<u4").tobytes()
    raw = np.rint(levels / _Q11)
    if sdk[0] != 4 or not _is_q11(raw):
        raw = np.rint(levels / _db_per_step(platform, sdk, USUAL_ANTENNAS))
    return kind, raw.clip(0, 2**16 - 1).astype("<u2").tobytes()


def simulated_mark(profile: RangeProfile | None) -> bytes:
    """The payload of the virtual radar's mark, so that its captures need no .cfg."""
    if profile is None or profile.ranges is None:
        return b""
    first, last = profile.ranges[[0, -1]].tolist()
    return SIMULATED_BINS.pack(first, round((last - first) / (profile.bins - 1), 7))
