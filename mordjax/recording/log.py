"""Every frame that a file tells of: those that a recording holds, the empty ones and the lost ones."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.counters import Numbers
from mordjax.recording.frame_labels import Labels
from mordjax.recording.profile import RangeProfile, common_grid, latest_rows
from mordjax.recording.sheet import value_key

HELD, EMPTY, LOST = 0, 1, 2
MAX_EMPTY_RUN = 65_536
"""A longer gap is a garbled counter, or a radar that was off."""
MAX_EMPTY_FRAMES = 2_000_000
"""In one file. Past it, the longest gaps stay gaps."""


class EmptyRows(NamedTuple):
    """The rows of a table that have a frame number and no values."""

    before: NDArray[np.intp]
    """The row with values that each one stands before."""
    numbers: Numbers
    labels: Labels | None = None


def count_ticks(numbers: Numbers) -> Numbers:
    """Each frame's time after the first, in frame periods. A reset of the counter takes one."""
    ticks = np.zeros(len(numbers), np.int64)
    np.cumsum(np.maximum(numbers[1:] - numbers[:-1], 1), out=ticks[1:])
    return ticks


@dataclass(frozen=True, eq=False)
class FrameLog:
    """Each array has a value for each frame, in the order of arrival."""

    numbers: Numbers
    ticks: Numbers
    """The time from the file's start, in frame periods. Unlike the counter, it only rises."""
    kinds: NDArray[np.int8]
    labels: Labels | None = None
    is_complete: bool = False
    """Whether every empty frame is listed, as in a raw capture, so that a gap is a loss."""
    profile: RangeProfile | None = None
    """Only a complete log has one: a radar sends a profile with its empty frames too."""

    @classmethod
    def of(
        cls,
        numbers: Numbers,
        kinds: NDArray[np.integer] | int = HELD,
        labels: Labels | None = None,
        *,
        is_complete: bool = False,
    ) -> Self:
        return cls(numbers, count_ticks(numbers), np.full(len(numbers), kinds, np.int8), labels, is_complete)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, frames: slice) -> "FrameLog":
        labels = None if self.labels is None else self.labels[frames]
        profile = self.profile and self.profile.at(frames)
        return FrameLog(
            self.numbers[frames], self.ticks[frames], self.kinds[frames], labels, self.is_complete, profile
        )

    @cached_property
    def held(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.kinds == HELD)

    @cached_property
    def held_ticks(self) -> Numbers:
        return self.ticks[self.held]

    @cached_property
    def parts(self) -> list[tuple[int, int, int]]:
        """(first tick, first number, last number) of each part between resets of the counter."""
        resets = np.flatnonzero(self.numbers[1:] <= self.numbers[:-1])
        firsts, lasts = np.r_[0, resets + 1], np.r_[resets, len(self) - 1]
        return list(map(tuple, np.c_[self.ticks[firsts], self.numbers[firsts], self.numbers[lasts]].tolist()))

    @cached_property
    def step(self) -> int:
        """How far the counter advances from one frame to the next, as where every third frame was saved."""
        steps = np.diff(self.numbers)
        steps = steps[steps > 0]
        common = int(np.gcd.reduce(steps))
        # The few frames of an empty scene may share a divisor by chance.
        return common if np.count_nonzero(steps == common) >= max(2, len(steps) / 2) else 1

    def held_between(self, first: int, last: int) -> list[int]:
        """Among the held frames, the first and one past the last of those from one tick to another."""
        return self.held_ticks.searchsorted((first, last + 1)).tolist()

    def holds(self, numbers: Numbers, ticks: tuple[int, int] | None) -> bool:
        """Whether its held frames, or those from one tick to another, have these numbers."""
        held = self.held[slice(*self.held_between(*ticks))] if ticks else self.held
        return len(held) == len(numbers) and bool((self.numbers[held] == numbers).all())

    def with_labels(self, held: Labels | None) -> "FrameLog":
        """With these labels for the held frames. None takes every label away."""
        if held is None:
            return self if self.labels is None else replace(self, labels=None)
        labels = np.full(len(self), "", object) if self.labels is None else self.labels.copy()
        labels[self.held] = held
        return replace(self, labels=labels)

    def profile_at(self, frames: NDArray[np.intp], held: RangeProfile | None) -> RangeProfile | None:
        """The profile of these frames, given that of the held ones. One with none repeats the one before."""
        if held is None:
            return None
        if self.profile and common_grid([self.profile, held]):
            levels = self.profile.on(held.ranges).levels
            if levels.shape[1] == held.bins:
                levels = levels.copy()
                levels[self.held] = held.levels
                return held._replace(levels=levels[frames])
        return held.at(latest_rows(self.held, frames)) if len(self.held) else None

    def with_rows(self, rows: EmptyRows | None, starts: NDArray[np.intp]) -> "FrameLog":
        """With a table's empty rows. `starts` is the row with which each frame begins."""
        if rows is None or not len(rows.numbers):
            return self
        at, labels = starts.searchsorted(rows.before), None
        if self.labels is not None and rows.labels is not None:
            labels = np.insert(self.labels, at, rows.labels)
        return FrameLog.of(
            np.insert(self.numbers, at, rows.numbers), np.insert(self.kinds, at, EMPTY), labels
        )

    def between(self, first: int, last: int) -> "FrameLog":
        """The frames from one tick to another, with the empty ones in the gaps."""
        filled = self._filled
        return filled[filled.ticks.searchsorted(first) : filled.ticks.searchsorted(last, "right")]

    @cached_property
    def _filled(self) -> "FrameLog":
        return self.filled()

    def filled(self) -> "FrameLog":
        """With an empty frame for each number that the counter skipped."""
        if self.is_complete or not (missing := self._missing()).any():
            return self
        sizes = np.r_[missing, 0] + 1
        listed = np.repeat(np.arange(len(self)), sizes)
        after = (np.arange(len(listed)) - (np.cumsum(sizes) - sizes)[listed]) * self.step
        labels = None
        if self.labels is not None:
            keys = np.array([value_key(label) for label in self.labels], object)
            goes_on = np.r_[keys[:-1] == keys[1:], False]
            labels = np.where((after == 0) | goes_on[listed], self.labels[listed], "")
        kinds = np.where(after == 0, self.kinds[listed], np.int8(EMPTY))
        return FrameLog(self.numbers[listed] + after, self.ticks[listed] + after, kinds, labels, True)

    def _missing(self) -> Numbers:
        """The empty frames between each frame and the next."""
        before, after = self.numbers[:-1], self.numbers[1:]
        missing = np.maximum((after - before) // self.step - 1, 0)
        if not missing.any():
            return missing
        missing[missing > MAX_EMPTY_RUN] = 0
        # One garbled number, as in 7, 4104, 9 or in 7, 0, 9, makes no gap.
        two_before, two_after = self.numbers[:-2], self.numbers[2:]
        goes_on = two_after - two_before == 2 * self.step
        missing[:-1][goes_on] = missing[1:][goes_on] = 0
        if missing.sum() > MAX_EMPTY_FRAMES:
            order = np.argsort(missing, kind="stable")
            missing[order[np.cumsum(missing[order]) > MAX_EMPTY_FRAMES]] = 0
        return missing
