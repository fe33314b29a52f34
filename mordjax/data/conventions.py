"""One decision on the unit of whole numbers, for all the tables that share a header."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, wraps
from typing import Any, TypeVar

import numpy as np

from mordjax.data.columns import BINS
from mordjax.data.units import GUESSES, TENTHS, Values, are_bins, frame_share, to_standard_units
from mordjax.errors import MordjaxError
from mordjax.recording import Recording, possible_points
from mordjax.recording.notes import Note, of_kind
from mordjax.recording.source import TableSource

Conventions = dict[str, dict[str, str]]
"""Header → channel → the unit of whole numbers in it. Where tables differ, their units joined by `EITHER`."""

EITHER = " or "
# No detector's threshold is under 4 dB, so a table below this is as likely to be in whole dB.
_LOWEST_SNR_TENTHS = 40

Tables = Sequence[tuple[str, TableSource]]
Result = TypeVar("Result")


def _once_per_table(function: Callable[..., Result]) -> Callable[..., Result]:
    """Keep a function's result with the table that is its first argument."""

    @wraps(function)
    def remembering(source: TableSource, *arguments: Any) -> Result:
        if (key := (function.__name__, *arguments)) not in source.memo:
            source.memo[key] = function(source, *arguments)
        return source.memo[key]

    return remembering


def settle_units(recordings: Sequence[Recording]) -> tuple[list[Recording], Conventions]:
    """Read whole numbers alike in all the tables that share a header, and say how.

    A weak echo's 75 may be dB or tenths of one, and only a stronger recording's 160 shows which.
    """
    # The stretches of a file share its table, which counts once.
    backgrounds = [recording.background for recording in recordings if recording.background is not None]
    files = {
        recording.source: recording.file for recording in (*recordings, *backgrounds) if recording.source
    }
    groups: dict[str, list[tuple[str, TableSource]]] = defaultdict(list)
    for source, file in files.items():
        groups[source.header].append((file, source))
    conventions: Conventions = {}
    for header, tables in groups.items():
        if units := {channel: unit for channel in GUESSES if (unit := _decide(channel, tables))}:
            conventions[header] = units
    return _apply_to_all(recordings, conventions), conventions


def apply_units(recording: Recording, conventions: Conventions) -> Recording:
    """The recording as `conventions` read its header, where it states no unit and its values allow it."""
    return _apply_to_all([recording], conventions)[0]


def _apply_to_all(recordings: Sequence[Recording], conventions: Conventions) -> list[Recording]:
    applied_once = cache(lambda background: _apply(background, conventions))  # Rows share a background.

    def applied(recording: Recording) -> Recording:
        recording, given = _apply(recording, conventions), recording.background
        if given is None or applied_once(given) is given:
            return recording
        return replace(recording, background=applied_once(given))

    return list(map(applied, recordings))


def _apply(recording: Recording, conventions: Conventions) -> Recording:
    if not (source := recording.source):
        return recording
    changes = {}
    for channel, unit in conventions.get(source.header, {}).items():
        if channel not in source.units or channel in source.stated or unit == source.units[channel]:
            continue
        if EITHER not in unit:
            changes[channel] = unit
        elif not _shows_unit(source, channel, tuple(unit.split(EITHER))):
            raise MordjaxError(
                f"{recording.name}: {channel} is in whole numbers, which other tables with this header give "
                f"in {unit}. Say which in its `units`."
            )
    if not changes:
        return recording
    impossible = {channel for channel, unit in changes.items() if not _is_possible(source, channel, unit)}
    if impossible - {"velocity"}:
        impossible |= {"snr", "noise"}  # They share a unit.
    changes = {channel: unit for channel, unit in changes.items() if channel not in impossible}
    return _reread(recording, source, changes) if changes else recording


@_once_per_table
def _shows_unit(source: TableSource, channel: str, choices: Sequence[str]) -> bool:
    """Whether a table's own values choose among the units that its header stands for."""
    if channel == "velocity":
        return source.units[channel] == BINS or not source.columns[channel].any()
    return source.units[channel] == TENTHS and TENTHS in choices


def _decide(channel: str, tables: Tables) -> str | None:
    """None where the tables have nothing to say about whole numbers in this channel."""
    whole = [(name, source) for name, source in tables if channel in source.units]
    if not whole:
        return None
    fractional = [name for name, source in tables if channel in source.fractional]
    return (
        _decide_velocity(whole, fractional)
        if channel == "velocity"
        else _decide_level(channel, whole, fractional)
    )


def _decide_level(channel: str, whole: Tables, fractional: Sequence[str]) -> str | None:
    shown = {s.units[channel] for _, s in whole if channel in s.stated or s.units[channel] == TENTHS}
    if not shown:
        return None if fractional else "dB"
    if shown == {TENTHS}:
        _check_not_whole_db(whole, next(name for name, s in whole if s.units[channel] == TENTHS))
    elif any(s.units[channel] == "dB" for _, s in whole):
        # A rare unit may have been given for the one table that differs from the rest.
        shown.add("dB")
    return EITHER.join(sorted(shown))


def _decide_velocity(whole: Tables, fractional: Sequence[str]) -> str | None:
    stated = {source.units["velocity"] for _, source in whole if "velocity" in source.stated}
    in_bins = [name for name, source in whole if source.units["velocity"] == BINS]
    if stated:
        # The size of a bin explains the other tables' bins, but plain m/s does not.
        return EITHER.join(sorted(stated | ({BINS} if in_bins and "m/s" in stated else set())))
    if in_bins and fractional:
        raise MordjaxError(
            f"{in_bins[0]}: velocity is in whole numbers, like Doppler bins, but {fractional[0]} has "
            "fractions under the same header. Give its `units`: velocity=m/s, or a bin's size, such as "
            "velocity=0.12m/s."
        )
    if fractional:
        return None
    values = np.concatenate([np.unique(source.columns["velocity"]) for _, source in whole])
    return BINS if in_bins or are_bins(values) else "m/s"


def _check_not_whole_db(tables: Tables, in_tenths: str) -> None:
    for name, source in tables:
        if source.units.get("snr") == "dB" and "snr" not in source.stated:
            usual = np.nanmedian(source.columns["snr"])
            if usual < _LOWEST_SNR_TENTHS:
                raise MordjaxError(
                    f"{name}: an snr of about {usual:g} looks like dB, but {in_tenths} has tenths of a dB "
                    "under the same header. Give its `units`: snr=dB or snr=0.1dB, and noise likewise."
                )


@_once_per_table
@np.errstate(all="ignore")
def _is_possible(source: TableSource, channel: str, unit: str) -> bool:
    written = source.columns[channel]
    converted, _ = to_standard_units({channel: written}, {channel: unit})
    return not converted or frame_share(~possible_points(converted) & ~np.isnan(written), source.frame) < 0.25


@np.errstate(all="ignore")
def _reread(recording: Recording, source: TableSource, changes: Mapping[str, str]) -> Recording:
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


@_once_per_table
def _settled(source: TableSource, changes: Sequence[tuple[str, str]]) -> TableSource:
    stated = source.stated | {channel for channel, unit in changes if unit != GUESSES[channel]}
    return replace(source, units={**source.units, **dict(changes)}, stated=stated)


@_once_per_table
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


@_once_per_table
def _distinct(source: TableSource, name: str, channel: str) -> frozenset[float]:
    return frozenset(np.unique(_build(source, name)[0].channels[channel]).tolist())


def _rescale_edited(
    recording: Recording, before: Recording, after: Recording, source: TableSource, changes: Mapping[str, str]
) -> tuple[dict[str, Values], set[str]]:
    """A user may have cut or changed the recording since it was read. Their own values stay as they are."""
    channels: dict[str, Values] = dict(recording.channels)
    rescaled = set()
    for channel, unit in changes.items():
        if channel not in channels:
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
