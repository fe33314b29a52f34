"""A dataset's frames on one axis, and the windows that fit on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.data.dataset import Dataset
from mordjax.data.examples import UNLABELLED, Examples
from mordjax.errors import MordjaxError

WINDOW = 40
MAX_WINDOW = 2_000

Starts = NDArray[np.int32]
"""Windows, each named by the position of its first frame, in rising order."""
Mask = NDArray[np.bool_]


def spread(firsts: NDArray[np.integer], lengths: NDArray[np.integer]) -> Starts:
    """The ranges `first, first + 1, ...` of the given lengths, end to end."""
    before = np.cumsum(lengths) - lengths
    return (np.repeat(firsts - before, lengths) + np.arange(lengths.sum())).astype(np.int32)


def window_starts(segments: NDArray[np.int64], window: int) -> Starts:
    """Every window that lies within one of the (first, one past last) segments, at stride 1."""
    return spread(segments[:, 0], np.maximum(segments[:, 1] - segments[:, 0] - window + 1, 0))


def stretches(starts: Starts, window: int) -> NDArray[np.int64]:
    """(first, one past last) of each run of frames that overlapping windows cover."""
    breaks = np.flatnonzero(np.diff(starts) >= window)
    firsts, lasts = np.r_[starts[:1], starts[breaks + 1]], np.r_[starts[breaks], starts[-1:]]
    return np.column_stack([firsts, lasts + window]).astype(np.int64)


def covered_frames(starts: Starts, window: int) -> NDArray[np.int32]:
    """The frames that these windows hold, each once."""
    firsts, stops = stretches(starts, window).T
    return spread(firsts, stops - firsts)


class Timeline:
    """The frames of all recordings end to end, in manifest order, as `featurize` returns them."""

    def __init__(self, dataset: Dataset, window: int = WINDOW) -> None:
        if not 1 <= window <= MAX_WINDOW:
            raise MordjaxError(f"A window holds from 1 to {MAX_WINDOW:,} frames, not {window:,}.")
        self.dataset, self.window = dataset, window
        self.recordings = [entry.recording for entry in dataset.entries]
        self.offsets = np.cumsum([0, *map(len, self.recordings)])
        shifted = [r.segments + offset for r, offset in zip(self.recordings, self.offsets, strict=False)]
        self.segments = np.concatenate([np.empty((0, 2), np.int64), *shifted])
        self.starts = window_starts(self.segments, window)
        self._first_window = np.searchsorted(self.starts, self.offsets)

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def span(self, entry: int) -> slice:
        return slice(self.offsets[entry], self.offsets[entry + 1])

    def entry_of(self, frames: NDArray[np.integer]) -> NDArray[np.intp]:
        """The manifest row that each frame comes from."""
        return np.searchsorted(self.offsets, frames, side="right") - 1

    def examples(self, starts: Starts) -> Examples:
        """The examples that begin at these frames."""
        lengths = np.full(len(starts), self.window, np.int32)
        return Examples(starts, lengths, self._frame_labels[starts + lengths - 1], self.entry_of(starts))

    @cached_property
    def labels(self) -> NDArray[np.int32]:
        """For each frame, the label of the example that begins there, as a position in `dataset.classes`.

        It is meaningful only where `labelled`.
        """
        return np.maximum(self._example_labels, 0)

    @cached_property
    def labelled(self) -> Mask:
        return self._example_labels != UNLABELLED

    @cached_property
    def _example_labels(self) -> NDArray[np.int32]:
        labels = self._frame_labels.copy()
        labels[self.starts] = self.examples(self.starts).label
        return labels

    @cached_property
    def _frame_labels(self) -> NDArray[np.int32]:
        code = {label: i for i, label in enumerate(self.dataset.classes)}
        codes = [UNLABELLED if entry.label is None else code[entry.label] for entry in self.dataset.entries]
        return self.by_frame(np.array(codes, np.int32))

    def by_frame(self, values: ArrayLike) -> NDArray[Any]:
        """A value for each recording, repeated for each of its frames."""
        return np.repeat(values, np.diff(self.offsets))

    def frames_of(self, entries: Sequence[int]) -> Mask:
        return self.by_frame(np.isin(np.arange(len(self.dataset)), entries))

    def has_windows(self) -> Mask:
        """For each recording, whether it holds an example."""
        return np.diff(self._first_window) > 0

    def windows_of(self, entries: Sequence[int]) -> Starts:
        rows = np.sort(np.asarray(entries, np.intp))
        return self.starts[spread(self._first_window[rows], np.diff(self._first_window)[rows])]

    def whole(self, frames: Mask) -> Mask:
        """Marks each frame that begins a window made only of the given frames."""
        total = np.r_[0, np.cumsum(frames, dtype=np.int32)]
        begins = np.zeros(len(self), bool)
        begins[self.starts] = total[self.starts + self.window] - total[self.starts] == self.window
        return begins

    def seconds(self, starts: Starts) -> NDArray[np.float64]:
        """The time that each window spans, skipped frames included."""
        return self._elapsed(starts, starts + self.window)

    def covered_seconds(self, starts: Starts) -> float:
        """The time that the windows cover together, counting their overlaps once."""
        return float(self._elapsed(*stretches(starts, self.window).T).sum())

    def _elapsed(self, firsts: NDArray[np.integer], stops: NDArray[np.integer]) -> NDArray[np.float64]:
        periods = np.array([recording.frame_period for recording in self.recordings])
        return (self._numbers[stops - 1] - self._numbers[firsts] + 1) * periods[self.entry_of(firsts)]

    @cached_property
    def _numbers(self) -> NDArray[np.int64]:
        return np.concatenate([recording.frame_numbers for recording in self.recordings])

    def notes(self) -> list[str]:
        """What was left out, in words."""
        lengths = np.diff(self.segments).ravel()
        short = lengths[lengths < self.window]
        dropped = sum(recording.dropped_points for recording in self.recordings)
        windowless = int(np.sum(~self.has_windows()))
        notes = []
        if dropped:
            notes.append(f"Dropped {_counted(dropped, 'impossible point')}.")
        if windowless:
            notes.append(f"Left out {_counted(windowless, 'recording')} with no whole window.")
        if len(short):
            segments, frames = _counted(len(short), "segment"), _counted(short.sum(), "frame")
            notes.append(f"Left out {segments} ({frames}) shorter than a window.")
        return notes


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
