"""A recording: frames of points with named, optional channels."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.errors import MordjaxError
from mordjax.recording.channels import POSITION, at_origin, possible_points
from mordjax.recording.counters import MAX_GAP_SECONDS, runs
from mordjax.recording.notes import Note, loss_notes
from mordjax.recording.order import order_rows
from mordjax.recording.source import TableSource

FRAME_PERIOD = 0.1
MAX_FRAME_POINTS = 16_384


class Frame(NamedTuple):
    """One frame as the radar sent it. An empty scene has channels of length 0, or none."""

    number: int
    channels: Mapping[str, NDArray[np.float32]]


def starts_segment(step: Any, frame_period: float) -> Any:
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
    recording without `x, y, z`: one row a frame, one channel a feature.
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

    @classmethod
    def from_points(
        cls,
        frame: ArrayLike,
        channels: Mapping[str, ArrayLike],
        *,
        frame_period: float = FRAME_PERIOD,
        name: str = "recording",
        notes: tuple[str, ...] = (),
    ) -> Self:
        """Build from a frame number and channel values per point, dropping impossible points.

        Rows that were sorted or shuffled are regrouped by frame. A counter that resets starts a new segment.
        """
        numbers, values = _as_arrays(frame, channels, name)
        try:
            rows, ordering = order_rows(numbers, values, {}, frame_period)
        except MordjaxError as error:
            raise MordjaxError(f"{name}: {error}") from None
        recording = cls.from_runs(numbers[rows], {key: v[rows] for key, v in values.items()}, name=name)
        return replace(recording, frame_period=frame_period, notes=(*notes, *ordering, *recording.notes))

    @classmethod
    def from_runs(cls, frame: ArrayLike, channels: Mapping[str, ArrayLike], *, name: str) -> Self:
        """As `from_points`, for rows that are known to be in order: a frame is a run of one number.

        Where most of a frame is impossible the link garbled it, and the rest goes too. Rows at the origin may
        be padding, so they say nothing against their frame.
        """
        numbers, values = _as_arrays(frame, channels, name)
        starts, counts = runs(numbers)
        frame_numbers = numbers[starts]

        notes: list[Note] = []
        keep = possible_points(values)
        if not keep.all():
            possible = np.add.reduceat(keep, starts, dtype=np.int64)
            garbled = np.add.reduceat(~(keep | at_origin(values)), starts, dtype=np.int64)
            intact = possible >= np.maximum(garbled, 1)
            # A sound point that goes with its frame is lost for the same cause as the others there.
            blank = np.logical_or.reduce([np.isnan(column) for column in values.values()])
            blank |= keep & np.repeat(np.logical_or.reduceat(blank, starts) & ~intact, counts)
            keep &= np.repeat(intact, counts)
            notes = loss_notes(values, int(blank.sum()), int((~keep & ~blank).sum()))
            values = {key: column[keep] for key, column in values.items()}
            frame_numbers, counts = frame_numbers[intact], possible[intact]
        if counts.max(initial=0) > MAX_FRAME_POINTS:
            raise MordjaxError(
                f"{name}: frame {frame_numbers[counts.argmax()]} has {counts.max():,} points, over the limit "
                f"of {MAX_FRAME_POINTS:,}. Check that the frame column counts frames."
            )
        offsets = np.r_[0, np.cumsum(counts)]
        dropped = len(numbers) - int(offsets[-1])
        return cls(frame_numbers, offsets, values, name=name, dropped_points=dropped, notes=tuple(notes))

    def __len__(self) -> int:
        return len(self.frame_numbers)

    @property
    def has_points(self) -> bool:
        """False for ready-made per-frame features."""
        return all(axis in self.channels for axis in POSITION)

    @property
    def counts(self) -> NDArray[np.int64]:
        """Points in each frame."""
        return np.diff(self.offsets)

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
        """A hash of the points, equal for copies whatever their name, format or first frame number."""
        digest = hashlib.sha256(self.offsets.tobytes())
        digest.update(np.diff(self.frame_numbers).tobytes())
        for key in sorted(self.channels):
            digest.update(key.encode())
            digest.update(self.channels[key].data)
        return digest.hexdigest()

    def frames(self) -> Iterator[Frame]:
        for number, start, stop in zip(self.frame_numbers, self.offsets[:-1], self.offsets[1:], strict=True):
            yield Frame(int(number), {key: values[start:stop] for key, values in self.channels.items()})
