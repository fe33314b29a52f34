"""Frames at another frame rate: each new frame is the latest one that the radar had sent by then.

Points cannot be interpolated, so frames are left out or repeated. Which ones depends only on their numbers,
so a file, a stretch of it and a live stream agree.
"""

from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np

from mordjax.recording.clock import AssumedPeriod
from mordjax.recording.cloud import Recording
from mordjax.recording.log import HELD, FrameLog
from mordjax.recording.notes import Note

PERIOD_TOLERANCE = 0.15
"""Periods that differ by no more than this share are one rate."""
MAX_REPEATS = 10
"""A radar that is slower than this has missed the motion, and its frames are left as they are."""
_LARGEST_NUMBER = 2**45
"""Beyond any counter that was not garbled, and small enough to multiply in 64 bits."""


def periods_differ(one: float, other: float) -> bool:
    return abs(one - other) > PERIOD_TOLERANCE * max(one, other)


def is_known(period: float) -> bool:
    return not isinstance(period, AssumedPeriod)


def usual_known_period(periods: Iterable[float]) -> float | None:
    """The median. Of two it is the longer, since leaving frames out is better than repeating them."""
    known = sorted(filter(is_known, periods))
    return known[len(known) // 2] if known else None


class RateChange(NamedTuple):
    ratio: Fraction
    """New frames for each old one."""
    step: int = 1
    """How far the old counter advances from one frame to the next."""

    @classmethod
    def between(cls, old: float, new: float, step: int = 1) -> Self | None:
        """None where the frames stay as they are, as they do if either period is only assumed."""
        if not (is_known(old) and is_known(new) and periods_differ(old, new)):
            return None
        ratio = Fraction(min(old * step / new, 2 * MAX_REPEATS)).limit_denominator(1000)
        return cls(ratio, step) if 0 < ratio <= MAX_REPEATS else None

    def new_numbers(self, numbers: Any) -> tuple[Any, Any]:
        """(first, one past the last) number of the new frames that each old one becomes."""
        counted = np.clip(numbers, -_LARGEST_NUMBER, _LARGEST_NUMBER) // self.step
        first, stop = (-(-n * self.ratio.numerator // self.ratio.denominator) for n in (counted, counted + 1))
        return first, stop

    def old_number(self, new: int, other: int) -> int:
        """The number of the frame that a new one is. `other` is that of any frame in the same file."""
        return int(new // self.ratio) * self.step + other % self.step

    def describe(self) -> str:
        return "frames were left out" if self.ratio < 1 else "frames were repeated"


def rate_change(recording: Recording, period: float) -> RateChange | None:
    if not (len(recording) and RateChange.between(recording.frame_period, period)):
        return None
    return RateChange.between(recording.frame_period, period, recording.file_log.step)


def resample(recording: Recording, period: float) -> Recording:
    """With a frame every `period` seconds, or the recording itself if its rate needs no change.

    Empty frames that it does not hold are gaps from then on, so add them first if they are needed.
    """
    if not (change := rate_change(recording, period)):
        return recording
    first, stop = change.new_numbers(recording.frame_numbers)
    copies = stop - first
    copies[0] += not copies.any()  # A clip may be shorter than a new frame.
    rows = np.repeat(np.arange(len(recording)), copies)
    numbers = np.repeat(first - (copies.cumsum() - copies), copies) + np.arange(len(rows))
    counts = recording.counts[rows]
    offsets = np.r_[0, counts.cumsum()]
    points = np.repeat(recording.offsets[rows] - offsets[:-1], counts) + np.arange(offsets[-1])
    labels = None if recording.labels is None else recording.labels[rows]
    log = FrameLog.of(numbers, HELD, labels, is_complete=True)
    text = f"{change.describe()}, to give one every {period:g} s in place of {recording.frame_period:g} s"
    return replace(
        recording,
        frame_numbers=numbers,
        offsets=offsets,
        channels={name: values[points] for name, values in recording.channels.items()},
        frame_period=period,
        notes=(*recording.notes, Note(text, "resampled")),
        left_out={},
        labels=labels,
        stretch=recording.stretch and recording.stretch._replace(ticks=(0, int(log.ticks[-1]))),
        log=log,
        profile=recording.profile and recording.profile.at(rows),
        resampled_from=(original(recording), original_rows(recording)[rows]),
    )


def original(recording: Recording) -> Recording:
    """The recording at its file's own rate."""
    return recording.resampled_from[0] if recording.resampled_from else recording


def original_rows(recording: Recording) -> Any:
    """Where each of its frames stands in its `original`."""
    return recording.resampled_from[1] if recording.resampled_from else np.arange(len(recording))
