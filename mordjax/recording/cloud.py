"""A recording: frames of points with named, optional channels."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.errors import MordjaxError
from mordjax.recording.channels import NO_POINTS, has_points
from mordjax.recording.clock import FRAME_PERIOD
from mordjax.recording.counters import MAX_GAP_SECONDS, runs
from mordjax.recording.damage import drop_impossible
from mordjax.recording.frame import Frame
from mordjax.recording.frame_labels import Labels, RowLabels
from mordjax.recording.log import EMPTY, HELD, LOST, EmptyRows, FrameLog
from mordjax.recording.order import order_rows
from mordjax.recording.profile import RangeProfile, checked_profile
from mordjax.recording.source import TableSource
from mordjax.recording.stretch import Bound, Stretch, blank_log, describe_stretch, find_ticks, parse_bound

MAX_FRAME_POINTS = 16_384


def starts_segment(step: Any, frame_period: Any) -> Any:
    """Whether a step of the frame counter breaks the recording: it did not advance, or skipped over 4 s."""
    return (step <= 0) | ((step > 1) & (step * frame_period > MAX_GAP_SECONDS + 1e-9))


def _as_arrays(
    frame: ArrayLike, channels: Mapping[str, ArrayLike], name: str
) -> tuple[NDArray[np.int64], dict[str, NDArray[np.float32]]]:
    numbers = np.asarray(frame, np.int64)
    with np.errstate(over="ignore"):
        values = {key: np.ascontiguousarray(column, np.float32) for key, column in channels.items()}
    if not values or any(column.shape != numbers.shape for column in values.values()):
        raise MordjaxError(f"{name}: give one frame number and one value of each channel for every point.")
    return numbers, values


@dataclass(frozen=True, eq=False)
class Recording:
    """The frames that hold points, in the order they arrived, in metres, m/s and dB.

    Frame `i` owns rows `offsets[i]:offsets[i + 1]` of every channel. Ready-made per-frame features are a
    recording without `x` and `y`: one row a frame, one channel a feature. Empty frames are known, but are
    held only after `with_empty_frames`, or where it has a range profile and no point at all.
    """

    frame_numbers: NDArray[np.int64]
    offsets: NDArray[np.int64]
    channels: Mapping[str, NDArray[np.float32]]
    frame_period: float = FRAME_PERIOD
    name: str = "recording"
    dropped_points: int = 0
    notes: tuple[str, ...] = ()
    """What the reader did or saw that a user should know, such as a converted unit."""
    source: TableSource | None = field(default=None, repr=False)
    left_out: Mapping[str, NDArray[np.float32]] = field(default_factory=dict, repr=False)
    """Ready-made features that a dataset set aside, for a stored model that needs them."""
    labels: Labels | None = field(default=None, repr=False)
    """Each frame's own label, or "" for a frame with none. None where no frame has one."""
    stretch: Stretch | None = None
    """Where it lies in its file, if it was cut from one."""
    log: FrameLog | None = field(default=None, repr=False)
    """All the frames of its file, where it does not hold them all."""
    profile: RangeProfile | None = field(default=None, repr=False)
    """A row for each of its frames, where the radar sent one."""
    background: "Recording | None" = field(default=None, repr=False)
    """The same place with nothing in it."""
    resampled_from: "tuple[Recording, NDArray[np.intp]] | None" = field(default=None, repr=False)
    """Where it was brought to another frame rate: what it was, and each of its frames' position there."""

    @classmethod
    def from_points(
        cls,
        frame: ArrayLike,
        channels: Mapping[str, ArrayLike],
        *,
        frame_period: float = FRAME_PERIOD,
        name: str = "recording",
        notes: tuple[str, ...] = (),
        labels: ArrayLike | None = None,
        profile: RangeProfile | None = None,
    ) -> Self:
        """Build from a frame number and channel values per point, dropping impossible points.

        Rows that were sorted or shuffled are regrouped by frame. A counter that resets starts a new segment.
        `labels` has a label for each point, or for each frame. `profile` has a row for each frame, in order.
        """
        numbers, values = _as_arrays(frame, channels, name)
        by_row = None if labels is None else RowLabels.of(labels, numbers, name)
        try:
            rows, ordering = order_rows(numbers, values, {}, frame_period)
        except MordjaxError as error:
            raise MordjaxError(f"{name}: {error}") from None
        values = {key: column[rows] for key, column in values.items()}
        recording = cls.from_runs(numbers[rows], values, name=name, labels=by_row and by_row.at(rows))
        if profile is not None:
            log = recording.file_log
            recording = replace(recording, profile=checked_profile(profile, len(log), name).at(log.held))
        return replace(recording, frame_period=frame_period, notes=(*notes, *ordering, *recording.notes))

    @classmethod
    def from_profile(
        cls, profile: RangeProfile, *, frame_period: float = FRAME_PERIOD, name: str = "recording"
    ) -> Self:
        """Build from a range profile alone. Its frames count from 0, and hold no points."""
        profile = checked_profile(profile, None, name)
        numbers = np.arange(len(profile.levels), dtype=np.int64)
        offsets = np.zeros(len(numbers) + 1, np.int64)
        return cls(numbers, offsets, dict(NO_POINTS), frame_period, name, profile=profile)

    @classmethod
    def from_runs(
        cls,
        frame: ArrayLike,
        channels: Mapping[str, ArrayLike],
        *,
        name: str,
        labels: RowLabels | None = None,
        empty_rows: EmptyRows | None = None,
    ) -> Self:
        """As `from_points`, for rows that are known to be in order: a frame is a run of one number."""
        numbers, values = _as_arrays(frame, channels, name)
        starts, counts = runs(numbers)
        values, counts, kinds, notes = drop_impossible(values, starts, counts)
        if counts.max(initial=0) > MAX_FRAME_POINTS:
            raise MordjaxError(
                f"{name}: frame {numbers[starts[counts.argmax()]]} has {counts.max():,} points, over the "
                f"limit of {MAX_FRAME_POINTS:,}. Check that the frame column counts frames."
            )
        own, disputes = labels.by_frame(starts) if labels else (None, [])
        log = FrameLog.of(numbers[starts], kinds, own).with_rows(empty_rows, starts)
        offsets = np.r_[0, np.cumsum(counts[kinds == HELD])]
        return cls(
            log.numbers[log.held],
            offsets,
            values,
            name=name,
            dropped_points=len(numbers) - int(offsets[-1]),
            notes=(*notes, *disputes),
            labels=log.labels[log.held] if log.labels is not None and log.labels.any() else None,
            log=log if len(log.held) < len(log) else None,
        )

    def __len__(self) -> int:
        return len(self.frame_numbers)

    @property
    def has_points(self) -> bool:
        """False for ready-made per-frame features."""
        return has_points(self.channels)

    @property
    def counts(self) -> NDArray[np.int64]:
        """Points in each frame."""
        return self.offsets[1:] - self.offsets[:-1]

    @cached_property
    def steps(self) -> NDArray[np.int64]:
        """How far the counter advanced to each frame; 0 where a segment starts."""
        step = np.diff(self.frame_numbers, prepend=self.frame_numbers[:1])
        return np.where(starts_segment(step, self.frame_period), 0, step)

    @cached_property
    def segments(self) -> NDArray[np.int64]:
        """(first frame, one past the last) of each unbroken stretch, shape (segments, 2)."""
        edges = np.r_[np.flatnonzero(self.steps == 0), len(self)]
        return np.column_stack([edges[:-1], edges[1:]])

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that it holds, equal for copies whatever their name, format or first number."""
        digest = hashlib.sha256(self.offsets.tobytes())
        digest.update((self.frame_numbers[1:] - self.frame_numbers[:-1]).tobytes())
        for key in sorted(self.channels):
            digest.update(key.encode())
            digest.update(self.channels[key].data)
        if self.labels is not None:
            digest.update(repr(self.labels.tolist()).encode())
        for values in self.profile or ():
            digest.update(b"" if values is None else values.tobytes())
        if self.background is not None:
            digest.update(self.background.fingerprint.encode())
        return digest.hexdigest()

    def frames(self) -> Iterator[Frame]:
        for row, (start, stop) in enumerate(pairwise(self.offsets)):
            channels = {key: values[start:stop] for key, values in self.channels.items()}
            profile = self.profile and self.profile.at(row)
            yield Frame(int(self.frame_numbers[row]), channels, profile, self.file_log.step)

    @property
    def file(self) -> str:
        """The name of the file that it was cut from, or else its own."""
        return self.stretch.file if self.stretch else self.name

    def cut(self, start: Bound | str = None, end: Bound | str = None) -> Self:
        """The stretch from one frame number to another, both included, which shares these points.

        Seconds from this recording's start, such as `"12.5s"`, serve too. None is its start, or its end.

        >>> whole = Recording.from_points([4, 5, 7, 8], {"x": [1, 2, 3, 4], "y": [1, 1, 1, 1]}, name="a.csv")
        >>> part = whole.cut(5, "0.4s")
        >>> part.name, part.frame_numbers.tolist()
        ('a.csv (frames 5-7)', [5, 7])
        """
        try:
            start, end = parse_bound("start", start), parse_bound("end", end)
            log = self.file_log if len(self.file_log) else blank_log(start, end, self.frame_period)
            extent = self.stretch.ticks if self.stretch else (int(log.ticks[0]), int(log.ticks[-1]))
            first, last = find_ticks(log, extent, start, end, self.frame_period)
        except MordjaxError as error:
            raise MordjaxError(f"{self.name}: {error}") from None
        before, begin, stop = log.held_ticks.searchsorted((extent[0], first, last + 1)).tolist()
        frames = slice(begin - before, stop - before)
        offsets = self.offsets[frames.start : frames.stop + 1]
        points = slice(int(offsets[0]), int(offsets[-1]))
        name, stretch = describe_stretch(log, self.file, first, last, self._file_id)
        return type(self)(
            self.frame_numbers[frames],
            offsets - points.start,
            {key: values[points] for key, values in self.channels.items()},
            self.frame_period,
            name,
            notes=self.notes,
            source=self.source,
            left_out={key: values[points] for key, values in self.left_out.items()},
            labels=None if self.labels is None else self.labels[frames],
            stretch=stretch,
            log=log,
            profile=self.profile and self.profile.at(frames),
            background=self.background,
        )

    def with_empty_frames(self) -> Self:
        """With its empty frames as frames of no points. Ready-made features have no empty frames.

        These are the frames that its file marks as empty, and in a table the numbers that the counter skips.
        """
        log = self.all_frames()
        if not self.has_points or not (log.kinds == EMPTY).any():
            return self
        counts, kept = np.zeros(len(log), np.int64), log.kinds != LOST
        counts[log.held] = self.counts
        return replace(
            self,
            frame_numbers=log.numbers[kept],
            offsets=np.concatenate([[0], counts[kept].cumsum()]),
            labels=None if log.labels is None else log.labels[kept],
            log=replace(log, kinds=np.where(kept, np.int8(HELD), log.kinds), is_complete=True),
            profile=log.profile_at(np.flatnonzero(kept), self.profile),
        )

    def without_empty_frames(self) -> Self:
        """With just the frames that hold points. It still knows the others."""
        if (filled := self.counts > 0).all():
            return self
        log = self.all_frames()
        kinds = log.kinds.copy()
        kinds[log.held[~filled]] = EMPTY
        return replace(
            self,
            frame_numbers=self.frame_numbers[filled],
            offsets=np.r_[0, self.offsets[1:][filled]],
            labels=None if self.labels is None else self.labels[filled],
            log=replace(log, kinds=kinds, profile=log.profile_at(np.arange(len(log)), self.profile)),
            profile=self.profile and self.profile.at(filled),
        )

    def all_frames(self) -> FrameLog:
        """Its own frames, with the empty and the lost ones among them."""
        if self.stretch:
            return self.file_log.between(*self.stretch.ticks).with_labels(self.labels)
        return self.file_log.filled()

    @cached_property
    def file_log(self) -> FrameLog:
        """`log`, or where there is none or the frames were changed by hand, a log of these frames alone."""
        if self.log is not None and self.log.holds(self.frame_numbers, self.stretch and self.stretch.ticks):
            return self.log if self.stretch else self.log.with_labels(self.labels)
        log = FrameLog.of(self.frame_numbers, HELD, self.labels)
        return replace(log, ticks=log.ticks + self.stretch.ticks[0]) if self.stretch else log

    @cached_property
    def _file_id(self) -> str:
        if self.stretch:
            return self.stretch.file_id
        # Empty scenes are all alike, without being copies.
        if not (self.offsets[-1] or (self.profile and len(self))):
            return self.name
        return replace(self, labels=None, background=None).fingerprint
