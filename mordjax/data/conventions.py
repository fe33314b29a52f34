"""One decision on the unit of whole numbers and of bare angles, for all the tables that share a header."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mordjax.data.columns import BINS
from mordjax.data.polar import (
    ASK_FOR_ANGLES,
    DEGREES,
    MANY_ANGLES,
    RADIANS,
    SEVERAL_ANGLES,
    UNCLEAR_ANGLES,
    angles_of,
    shown_unit,
)
from mordjax.data.rereading import once_per_table, reread
from mordjax.data.units import GUESSES, TENTHS, are_bins, frame_share, to_standard_units
from mordjax.errors import MordjaxError
from mordjax.recording import Recording, possible_points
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
        units = {channel: unit for channel in (*GUESSES, "azimuth") if (unit := _decide(channel, tables))}
        if units:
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
    changes, decided = {}, dict(conventions.get(source.header, {}))
    if "azimuth" in source.units and "azimuth" not in source.stated:
        unit = _angle_unit(recording.name, source, decided.pop("azimuth", None))
        changes = {"azimuth": unit} if unit != source.units["azimuth"] or source.unclear else {}
    for channel, unit in decided.items():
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
    impossible = {
        channel
        for channel, unit in changes.items()
        if channel in GUESSES and not _is_possible(source, channel, unit)
    }
    if impossible - {"velocity"}:
        impossible |= {"snr", "noise"}  # They share a unit.
    changes = {channel: unit for channel, unit in changes.items() if channel not in impossible}
    return reread(recording, source, changes) if changes else recording


@once_per_table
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
    if channel == "azimuth":
        return _decide_angles([source for _, source in whole])
    fractional = [name for name, source in tables if channel in source.fractional]
    if channel == "velocity":
        return _decide_velocity(whole, fractional)
    return _decide_level(channel, whole, fractional)


def _decide_angles(tables: Sequence[TableSource]) -> str | None:
    """Angles that look like radians may be small ones in degrees, but not the other way round."""
    if stated := {source.units["azimuth"] for source in tables if "azimuth" in source.stated}:
        return EITHER.join(sorted(stated))
    if any(_shown_angles(source, SEVERAL_ANGLES) == DEGREES for source in tables):
        return DEGREES
    return shown_unit(np.concatenate([angles_of(source.columns)[:1000] for source in tables]))


@once_per_table
def _shown_angles(source: TableSource, enough: int) -> str | None:
    return shown_unit(angles_of(source.columns), enough)


def _angle_unit(name: str, source: TableSource, decided: str | None) -> str:
    """The unit of a table's angles, where other tables with its header have the `decided` one."""
    if decided is None or EITHER in decided or _shown_angles(source, SEVERAL_ANGLES) == DEGREES:
        if source.unclear:
            raise MordjaxError(f"{name}: {UNCLEAR_ANGLES}. {ASK_FOR_ANGLES}")
        return source.units["azimuth"]
    if decided == DEGREES and _shown_angles(source, MANY_ANGLES) == RADIANS:
        raise MordjaxError(
            f"{name}: its angles look like radians, but other tables with this header have degrees. "
            + ASK_FOR_ANGLES
        )
    return decided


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


@once_per_table
@np.errstate(all="ignore")
def _is_possible(source: TableSource, channel: str, unit: str) -> bool:
    written = source.columns[channel]
    converted, _ = to_standard_units({channel: written}, {channel: unit})
    return not converted or frame_share(~possible_points(converted) & ~np.isnan(written), source.frame) < 0.25
