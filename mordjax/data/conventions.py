"""One decision on the unit of whole numbers, for all the tables that share a header."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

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


def settle_units(recordings: Sequence[Recording]) -> tuple[list[Recording], Conventions]:
    """Read whole numbers alike in all the tables that share a header, and say how.

    A weak echo's 75 may be dB or tenths of one, and only a stronger recording's 160 shows which.
    """
    groups: dict[str, list[tuple[str, TableSource]]] = defaultdict(list)
    for recording in recordings:
        if recording.source:
            groups[recording.source.header].append((recording.name, recording.source))
    conventions: Conventions = {}
    for header, tables in groups.items():
        if units := {channel: unit for channel in GUESSES if (unit := _decide(channel, tables))}:
            conventions[header] = units
    return [apply_units(recording, conventions) for recording in recordings], conventions


def apply_units(recording: Recording, conventions: Conventions) -> Recording:
    """The recording as `conventions` read its header, where it states no unit and its values allow it."""
    if not (source := recording.source):
        return recording
    changes = {}
    for channel, unit in conventions.get(source.header, {}).items():
        if channel not in source.units or channel in source.stated or unit == source.units[channel]:
            continue
        if EITHER not in unit:
            changes[channel] = unit
        elif not _shows_unit(source, channel, unit.split(EITHER)):
            raise MordjaxError(
                f"{recording.name}: {channel} is in whole numbers, which other tables with this header give "
                f"in {unit}. Say which in its `units`."
            )
    impossible = {channel for channel, unit in changes.items() if not _is_possible(source, channel, unit)}
    if impossible - {"velocity"}:
        impossible |= {"snr", "noise"}  # They share a unit.
    changes = {channel: unit for channel, unit in changes.items() if channel not in impossible}
    return _reread(recording, source, changes) if changes else recording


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


@np.errstate(all="ignore")
def _is_possible(source: TableSource, channel: str, unit: str) -> bool:
    written = source.columns[channel]
    converted, _ = to_standard_units({channel: written}, {channel: unit})
    return not converted or frame_share(~possible_points(converted) & ~np.isnan(written), source.frame) < 0.25


@np.errstate(all="ignore")
def _reread(recording: Recording, source: TableSource, changes: Mapping[str, str]) -> Recording:
    settled = replace(
        source,
        units={**source.units, **changes},
        stated=source.stated | {channel for channel, unit in changes.items() if unit != GUESSES[channel]},
    )
    before, _ = _build(source, recording.name)
    after, unit_notes = _build(settled, recording.name)
    stale = [note for note in of_kind(recording.notes, "unit") if note.subject in changes]
    fresh = [note for note in unit_notes if note.subject in changes]
    if before.fingerprint == recording.fingerprint:
        # The unit decides which points are impossible, so they are counted again.
        stale += of_kind(before.notes, "blank", "corrupt")
        fresh += of_kind(after.notes, "blank", "corrupt")
        renumbered = recording.frame_numbers[0] - before.frame_numbers[0] if len(before) else 0
        recording = replace(
            recording,
            frame_numbers=after.frame_numbers + renumbered,
            offsets=after.offsets,
            channels=after.channels,
            dropped_points=after.dropped_points,
        )
    else:
        channels, rescaled = _rescale_edited(recording, before, after, source, changes)
        stale, fresh = ([note for note in notes if note.subject in rescaled] for notes in (stale, fresh))
        recording = replace(recording, channels=channels)
    kept = (note for note in recording.notes if note not in stale)
    return replace(recording, notes=(*fresh, *kept), source=settled)


def _build(source: TableSource, name: str) -> tuple[Recording, list[Note]]:
    channels, notes = to_standard_units(source.columns, source.units)
    return Recording.from_runs(source.frame, channels, name=name), notes


def _rescale_edited(
    recording: Recording, before: Recording, after: Recording, source: TableSource, changes: Mapping[str, str]
) -> tuple[dict[str, Values], set[str]]:
    """A user may have cut or changed the recording since it was read. Their own values stay as they are."""
    channels: dict[str, Values] = dict(recording.channels)
    rescaled = set()
    for channel, unit in changes.items():
        if channel not in channels:
            same_points = np.array_equal(recording.offsets, after.offsets)
            if channel not in before.channels and channel in after.channels and same_points:
                channels[channel] = after.channels[channel]
                rescaled.add(channel)
        elif channel in before.channels and np.isin(channels[channel], before.channels[channel]).all():
            written = np.rint(channels[channel] * (10 if source.units[channel] == TENTHS else 1))
            converted, _ = to_standard_units({channel: written}, {channel: unit})
            if converted:
                channels[channel] = np.ascontiguousarray(converted[channel], np.float32)
            else:
                del channels[channel]
            rescaled.add(channel)
    return channels, rescaled
