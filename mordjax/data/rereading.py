"""A recording read again in another unit, from the rows that it kept of its table."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data.units import GUESSES, TENTHS, to_standard_units
from mordjax.recording import POSITION, Recording
from mordjax.recording.notes import Note, of_kind
from mordjax.recording.source import TableSource


def once_per_table[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep a function's result with the table that is its first argument."""

    @wraps(function)
    def remembering(source: TableSource, *arguments: Any) -> Result:
        if (key := (function.__name__, *arguments)) not in source.memo:
            source.memo[key] = function(source, *arguments)
        return source.memo[key]

    return remembering


@np.errstate(all="ignore")
def reread(recording: Recording, source: TableSource, changes: Mapping[str, str]) -> Recording:
    settled = _settled(source, tuple(changes.items()))
    before, _ = _build(source, recording.file)
    after, unit_notes = _build(settled, recording.file)
    stale = [note for note in of_kind(recording.notes, "unit") if note.subject in changes]
    fresh = [note for note in unit_notes if note.subject in changes]
    points = replace(recording, labels=None, profile=None, background=None)
    if not recording.stretch and before.fingerprint == points.fingerprint:
        # The unit decides which points are impossible, so they are counted again.
        stale += of_kind(before.notes, "blank", "corrupt")
        fresh += of_kind(after.notes, "blank", "corrupt")
        recording = _with_frames(recording, before, after)
    else:
        channels, rescaled = _rescale_edited(recording, before, after, source, changes)
        stale, fresh = ([note for note in notes if note.subject in rescaled] for notes in (stale, fresh))
        recording = replace(recording, channels=channels)
    kept = (note for note in recording.notes if note not in stale)
    return replace(recording, notes=(*fresh, *kept), source=settled)


@once_per_table
def _settled(source: TableSource, changes: Sequence[tuple[str, str]]) -> TableSource:
    stated = source.stated | {channel for channel, unit in changes if unit != GUESSES.get(channel)}
    return replace(source, units={**source.units, **dict(changes)}, stated=stated, unclear=frozenset())


@once_per_table
def _build(source: TableSource, name: str) -> tuple[Recording, list[Note]]:
    channels, notes = to_standard_units(source.columns, source.units)
    return Recording.from_runs(source.frame, channels, name=name, empty_rows=source.empty_rows), notes


def _with_frames(recording: Recording, before: Recording, after: Recording) -> Recording:
    """`recording`, which has the points of `before`, with those of `after`. Its labels and numbers stay."""
    renumbered = recording.frame_numbers[0] - before.frame_numbers[0] if len(before) else 0
    own = recording.file_log
    if len(own) != len(before.file_log):
        own = before.file_log.with_labels(recording.labels)
    log = replace(after.file_log, numbers=after.file_log.numbers + renumbered, labels=own.labels)
    return replace(
        recording,
        frame_numbers=log.numbers[log.held],
        offsets=after.offsets,
        channels=after.channels,
        dropped_points=after.dropped_points,
        labels=None if log.labels is None else log.labels[log.held],
        log=log,
        profile=own.profile_at(log.held, recording.profile),
    )


@once_per_table
def _distinct(source: TableSource, name: str, channel: str) -> frozenset[float]:
    return frozenset(np.unique(_build(source, name)[0].channels[channel]).tolist())


def _rescale_edited(
    recording: Recording, before: Recording, after: Recording, source: TableSource, changes: Mapping[str, str]
) -> tuple[dict[str, NDArray[np.float32]], set[str]]:
    """A user may have cut or changed the recording since it was read. Their own values stay as they are."""
    channels: dict[str, NDArray[np.float32]] = dict(recording.channels)
    rescaled = set()
    for channel, unit in changes.items():
        if channel == "azimuth":
            points = _same_points(recording, after)
            if points is not None and np.array_equal(channels.get("x", ()), before.channels["x"][points]):
                channels |= {axis: after.channels[axis][points] for axis in POSITION if axis in channels}
                rescaled.add(channel)
        elif channel not in channels:
            if channel in before.channels or channel not in after.channels:
                continue
            if (points := _same_points(recording, after)) is not None:
                channels[channel] = after.channels[channel][points]
                rescaled.add(channel)
        elif channel in before.channels and _distinct(source, recording.file, channel).issuperset(
            channels[channel].tolist()
        ):
            written = np.rint(channels[channel] * (10 if source.units[channel] == TENTHS else 1))
            converted, _ = to_standard_units({channel: written}, {channel: unit})
            if converted:
                channels[channel] = np.ascontiguousarray(converted[channel], np.float32)
            else:
                del channels[channel]
            rescaled.add(channel)
    return channels, rescaled


def _same_points(recording: Recording, whole: Recording) -> slice | None:
    """Which of the points of its file a recording has, or None where they were changed."""
    first, stop = 0, len(whole)
    if recording.stretch:
        first, stop = whole.file_log.held_between(*recording.stretch.ticks)
    counts = recording.counts
    if not np.array_equal(counts[counts > 0], np.diff(whole.offsets[first : stop + 1])):
        return None
    return slice(whole.offsets[first], whole.offsets[stop])
