"""From a table's columns to a recording: which column is what, in which order, and in which unit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import (
    BINS,
    SPELLINGS,
    Column,
    feature_name,
    names_bookkeeping,
    understand,
    understand_in_points,
)
from mordjax.data.feature_tables import feature_columns, holds_points
from mordjax.data.labels import label_column, other_labels, row_labels
from mordjax.data.profile_tables import with_table_profile
from mordjax.data.rows import read_rows
from mordjax.data.tables import Table
from mordjax.data.units import (
    GUESSES,
    Values,
    frame_share,
    guess_units,
    to_standard_units,
    unit_name,
    whole_channels,
)
from mordjax.errors import MordjaxError
from mordjax.recording import PLANE, POSITION, UNITS, Recording, possible_points
from mordjax.recording.notes import Note
from mordjax.recording.source import TableSource


@np.errstate(all="ignore")
def interpret(table: Table, units: Mapping[str, str], name: str, frame_period: float) -> Recording:
    """A table of points, or of ready-made features. `units` override those in its header."""
    meanings = [understand_in_points(written) for written in table.names]
    if not (has_points := any(column.channel in POSITION for column in meanings)):
        meanings = [understand(written) for written in table.names]
    known = _known_columns(table, meanings)
    if has_points and (missing := [column for column in ("frame", *PLANE) if column not in known]):
        raise MordjaxError(_missing_columns(table, missing))
    used, unused = (known, _ignored(table, known)) if has_points else feature_columns(table, known)
    if not used:
        raise MordjaxError(_missing_columns(table, ("frame", *PLANE)))

    labelling = label_column(table)
    by_row = None if labelling is None else row_labels(table, labelling)
    unused = [note for note in unused if feature_name(note.subject) != "label"]
    frame, values, labels, empty_rows, notes = read_rows(table, used, by_row, frame_period)
    if not has_points and (not values or holds_points(frame, values, numbered="frame" in known)):
        raise MordjaxError(_missing_columns(table, PLANE) + " Ready-made features need one row a frame.")

    in_header = {channel: meanings[index].unit for channel, index in known.items() if meanings[index].unit}
    channels, converted, source = _convert(frame, values, in_header, units, _header_key(table))
    recording = Recording.from_runs(frame, channels, name=name, labels=labels, empty_rows=empty_rows)
    if recording.dropped_points:
        _refuse_wholesale_loss(frame, channels)
    others, mixed = other_labels(table)
    recording = replace(
        recording,
        frame_period=frame_period,
        notes=(*table.notes, *converted, *notes, *recording.notes, *mixed, *unused),
        source=replace(source, labels=others, empty_rows=empty_rows),
    )
    if has_points:
        return recording
    return with_table_profile(recording, {name: table.names[index] for name, index in used.items()})


def _known_columns(table: Table, meanings: Sequence[Column]) -> dict[str, int]:
    """Where the frame number and each channel stand, in the order of `SPELLINGS`."""
    known = {}
    for channel in SPELLINGS:
        found = sorted((column.rank, i) for i, column in enumerate(meanings) if column.channel == channel)
        # `speed_kph` beside `speed_mph` is one quantity twice, and either will do.
        if len(found) > 1 and found[0][0] == found[1][0] and understand(table.names[found[0][1]]).channel:
            first, second = (table.names[index] for _, index in found[:2])
            raise MordjaxError(f"both {first!r} and {second!r} could be {channel}. Rename one.")
        if found:
            known[channel] = found[0][1]
    return known


def _ignored(table: Table, known: Mapping[str, int]) -> list[Note]:
    names = dict.fromkeys(
        name for index, name in enumerate(table.names) if name and index not in known.values()
    )
    return [Note(f"the column {name!r} was ignored", "ignored column", name) for name in names]


def _header_key(table: Table) -> str:
    """Without the order of the columns, or an index or a label that a user may have added."""
    names = {feature_name(written.lower()) for written in table.names}
    return ",".join(sorted(name for name in names if not names_bookkeeping(name)))


def _convert(
    frame: NDArray[np.int64],
    values: Mapping[str, Values],
    in_header: Mapping[str, str],
    given: Mapping[str, str],
    header: str,
) -> tuple[dict[str, Values], list[Note], TableSource]:
    """The channels in standard units, as far as this table shows them, and the means to decide again."""
    stated = {**in_header, **given}
    stated = dict.fromkeys(POSITION, next((stated[a] for a in POSITION if a in stated), "m")) | stated
    whole = whole_channels(frame, values)
    unstated = {name: column for name, column in values.items() if name not in stated}
    units = stated | guess_units(frame, unstated, whole)
    channels, notes = to_standard_units(values, units)

    # A header that says "bins" leaves their size open.
    undecided = [name for name in whole if in_header.get(name, BINS) == BINS]
    fractional = frozenset(name for name in GUESSES if name in unstated and name not in whole and len(frame))
    source = TableSource(header, fractional=fractional)
    if undecided:
        channels = {name: np.ascontiguousarray(column, np.float32) for name, column in channels.items()}
        source = replace(
            source,
            units={name: unit_name(name, units[name]) for name in undecided},
            stated=frozenset(undecided) & set(given),
            frame=frame,
            columns={
                name: np.asarray(values[name] if name in undecided else channels[name], np.float32)
                for name in values
                if name in undecided or name in channels
            },
        )
    return channels, notes, source


def _missing_columns(table: Table, missing: Sequence[str]) -> str:
    present = ", ".join(repr(name) for name in table.names[:20] if name)
    return (
        f"has no {' or '.join(map(repr, missing))} column, only {present}. "
        "A point table needs frame, x and y: rename its columns, or name them in `columns`."
    )


def _refuse_wholesale_loss(frame: NDArray[np.int64], channels: Mapping[str, Values]) -> None:
    """A serial link spoils a few points. Where it seems to spoil a third, the column is being misread."""
    for channel, values in channels.items():
        impossible = ~possible_points({channel: values})
        share = frame_share(impossible, frame)
        if share > 0.5 or (share > 1 / 3 and impossible.sum() > 10):
            hint = "Rescale it, or take the column out."
            if channel in UNITS:
                hint = f"If it is not in {UNITS[channel]}, give its `units`."
            raise MordjaxError(
                f"{channel} is missing or impossible in {share:.0%} of the rows, "
                f"such as {values[impossible][0]:g}. {hint}"
            )
