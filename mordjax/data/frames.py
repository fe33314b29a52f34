"""A dataset's frames on one axis, and the windows or clips that fit on it."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Final, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.data.dataset import Dataset
from mordjax.data.examples import UNLABELLED, Examples
from mordjax.errors import MordjaxError
from mordjax.recording import starts_segment
from mordjax.recording.log import count_ticks

WINDOW = 40
MAX_WINDOW = 2_000
"""In frames, for a clip too."""
CLIP: Final = "clip"

Window = int | Literal["clip"]
"""The frames in every example, or `CLIP`: each recording is one example, of its own length."""
Lengths = int | NDArray[np.int32]
"""The length of every example, or for each frame that of the example that begins there."""
Starts = NDArray[np.int32]
"""Windows, each named by the position of its first frame, in rising order."""
Mask = NDArray[np.bool_]


def parse_window(value: object) -> Window:
    """`40`, `"40"` or `"clip"` as a `Window`."""
    text = str(value).strip().lower()
    if text == CLIP:
        return CLIP
    if not re.fullmatch(r"[+-]?[0-9]{1,18}", text):
        raise MordjaxError(f"The window is {value!r}. Give a number of frames, such as {WINDOW}, or {CLIP}.")
    if not 1 <= int(text) <= MAX_WINDOW:
        raise MordjaxError(f"A window holds from 1 to {MAX_WINDOW:,} frames, not {int(text):,}.")
    return int(text)


def spread(firsts: NDArray[np.integer], lengths: NDArray[np.integer]) -> Starts:
    """The ranges `first, first + 1, ...` of the given lengths, end to end."""
    before = np.cumsum(lengths) - lengths
    return (np.repeat(firsts - before, lengths) + np.arange(lengths.sum())).astype(np.int32)


def window_starts(segments: NDArray[np.int64], window: int) -> Starts:
    """Every window that lies within one of the (first, one past last) segments, at stride 1."""
    return spread(segments[:, 0], np.maximum(segments[:, 1] - segments[:, 0] - window + 1, 0))


def lengths_at(starts: Starts, lengths: Lengths) -> NDArray[np.int32]:
    """The length of each of these examples."""
    return lengths[starts] if isinstance(lengths, np.ndarray) else np.full(len(starts), lengths, np.int32)


def stretches(starts: Starts, lengths: Lengths) -> NDArray[np.int64]:
    """(first, one past last) of each run of frames that overlapping examples cover."""
    stops = starts + lengths_at(starts, lengths)
    breaks = np.flatnonzero(starts[1:] >= stops[:-1])
    firsts, ends = np.r_[starts[:1], starts[breaks + 1]], np.r_[stops[breaks], stops[-1:]]
    return np.column_stack([firsts, ends]).astype(np.int64)


def covered_frames(starts: Starts, lengths: Lengths) -> NDArray[np.int32]:
    """The frames that these examples hold, each once."""
    firsts, stops = stretches(starts, lengths).T
    return spread(firsts, stops - firsts)


class Timeline:
    """The frames of all recordings end to end, in manifest order, as `featurize` returns them.

    An example is a window inside one segment or, with `CLIP`, a whole recording even across its gaps.
    """

    def __init__(self, dataset: Dataset, window: Window = WINDOW) -> None:
        self.dataset, self.window = dataset, parse_window(window)
        self.recordings = [entry.recording for entry in dataset.entries]
        self.offsets = np.cumsum([0, *map(len, self.recordings)])
        self.lengths: Lengths
        if self.window == CLIP:
            sizes = np.diff(self.offsets)
            self.starts = self.offsets[:-1][sizes > 0].astype(np.int32)
            self.lengths = np.zeros(len(self), np.int32)
            self.lengths[self.starts] = sizes[sizes > 0]
            self.longest = int(sizes.max(initial=1))
            if self.longest > MAX_WINDOW:
                raise MordjaxError(
                    f"{self.recordings[sizes.argmax()].name} has {self.longest:,} frames, and a clip holds "
                    f"at most {MAX_WINDOW:,}. Cut its row with start and end, or give --window a number."
                )
        else:
            self.starts = window_starts(self.segments, self.window)
            self.lengths = self.longest = self.window
        self._first_window = np.searchsorted(self.starts, self.offsets)

    @property
    def is_clips(self) -> bool:
        return self.window == CLIP

    @property
    def example_name(self) -> str:
        """For messages, as in "holds no whole window of 40 frames"."""
        return CLIP if self.is_clips else f"whole window of {counted(self.longest, 'frame')}"

    @cached_property
    def segments(self) -> NDArray[np.int64]:
        """(first frame, one past the last) of each unbroken stretch of a recording, shape (segments, 2)."""
        is_first = np.ones(len(self) + 1, bool)
        is_first[1:-1] = starts_segment(np.diff(self.numbers), self.by_frame(self._periods)[1:])
        is_first[self.offsets] = True
        edges = np.flatnonzero(is_first)
        return np.column_stack([edges[:-1], edges[1:]])

    @cached_property
    def numbers(self) -> NDArray[np.int64]:
        """Each frame's number in its file."""
        return np.concatenate([np.zeros(0, np.int64), *(r.frame_numbers for r in self.recordings)])

    def __len__(self) -> int:
        return int(self.offsets[-1])

    def span(self, entry: int) -> slice:
        return slice(self.offsets[entry], self.offsets[entry + 1])

    def entry_of(self, frames: NDArray[np.integer]) -> NDArray[np.intp]:
        """The manifest row that each frame comes from."""
        return np.searchsorted(self.offsets, frames, side="right") - 1

    def examples(self, starts: Starts) -> Examples:
        """The examples that begin at these frames."""
        lengths = lengths_at(starts, self.lengths)
        return Examples(starts, lengths, self.frame_labels[starts + lengths - 1], self.entry_of(starts))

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
        labels = self.frame_labels.copy()
        labels[self.starts] = self.examples(self.starts).label
        return labels

    @cached_property
    def frame_labels(self) -> NDArray[np.int32]:
        """Each frame's own label, as a position in `dataset.classes`, or `UNLABELLED`."""
        code = {label: i for i, label in enumerate(self.dataset.classes)} | {"": UNLABELLED}
        labels = self.by_frame(np.array([code[e.label or ""] for e in self.dataset.entries], np.int32))
        for row, entry in enumerate(self.dataset.entries):
            if (own := entry.frame_labels) is not None:
                labels[self.span(row)] = [code[label] for label in own.tolist()]
        return labels

    def classes_at(self, starts: Starts) -> set[str]:
        """The labels of these examples."""
        counts = np.bincount(self.labels[starts[self.labelled[starts]]])
        return {self.dataset.classes[code] for code in np.flatnonzero(counts)}

    def classes_by_row(self, begins: Mask) -> dict[int, list[str]]:
        """The labels of the examples that `begins` marks, for each recording that has one of them."""
        starts = self.starts[(begins & self.labelled)[self.starts]]
        classes, found = self.dataset.classes, defaultdict(list)
        for pair in np.unique(self.entry_of(starts) * len(classes) + self.labels[starts]).tolist():
            found[pair // len(classes)].append(classes[pair % len(classes)])
        return dict(found)

    def by_frame(self, values: ArrayLike) -> NDArray[Any]:
        """A value for each recording, repeated for each of its frames."""
        return np.repeat(values, np.diff(self.offsets))

    def frames_of(self, entries: Sequence[int]) -> Mask:
        return self.marked(self.frames_at(entries))

    def frames_at(self, entries: Sequence[int]) -> NDArray[np.int32]:
        """The positions of these recordings' frames."""
        rows = np.asarray(entries, np.intp)
        return spread(self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows])

    def has_windows(self) -> Mask:
        """For each recording, whether it holds an example."""
        return np.diff(self._first_window) > 0

    def windows_of(self, entries: Sequence[int]) -> Starts:
        rows = np.sort(np.asarray(entries, np.intp))
        return self.starts[spread(self._first_window[rows], np.diff(self._first_window)[rows])]

    def whole(self, frames: Mask) -> Mask:
        """Marks each frame that begins an example made only of the given frames."""
        total = np.r_[0, np.cumsum(frames, dtype=np.int32)]
        begins = np.zeros(len(self), bool)
        lengths = lengths_at(self.starts, self.lengths)
        begins[self.starts] = total[self.starts + lengths] - total[self.starts] == lengths
        return begins

    def marked(self, frames: NDArray[np.integer]) -> Mask:
        """A mask that is true at these frames."""
        mask = np.zeros(len(self), bool)
        mask[frames] = True
        return mask

    def seconds(self, starts: Starts) -> NDArray[np.float64]:
        """The time that each example spans, skipped frames included."""
        return self._elapsed(starts, starts + lengths_at(starts, self.lengths))

    def covered_seconds(self, starts: Starts) -> float:
        """The time that the examples cover together, counting their overlaps once."""
        return float(self._elapsed(*stretches(starts, self.lengths).T).sum())

    def _elapsed(self, firsts: NDArray[np.integer], stops: NDArray[np.integer]) -> NDArray[np.float64]:
        return (self._ticks[stops - 1] - self._ticks[firsts] + 1) * self._periods[self.entry_of(firsts)]

    @cached_property
    def _ticks(self) -> NDArray[np.int64]:
        return count_ticks(self.numbers)

    @cached_property
    def _periods(self) -> NDArray[np.float64]:
        return np.array([recording.frame_period for recording in self.recordings])

    def notes(self) -> list[str]:
        """What was left out, in words."""
        lengths = np.diff(self.segments).ravel()
        short = lengths[lengths < self.longest]
        dropped = sum(recording.dropped_points for recording in self.recordings)
        windowless = int(np.sum(~self.has_windows()))
        notes = []
        if dropped:
            notes.append(f"Dropped {counted(dropped, 'impossible point')}.")
        if windowless:
            lacking = "points" if self.is_clips else "whole window"
            notes.append(f"Left out {counted(windowless, 'recording')} with no {lacking}.")
        if len(short) and not self.is_clips:
            segments, frames = counted(len(short), "segment"), counted(int(short.sum()), "frame")
            notes.append(f"Left out {segments} ({frames}) shorter than a window.")
        return notes


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
