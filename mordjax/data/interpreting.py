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
from mordjax.data.feature_tables import clock_order, feature_columns, holds_points
from mordjax.data.labels import own_labels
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
from mordjax.recording import POSITION, UNITS, Recording, possible_points
from mordjax.recording.notes import Note
from mordjax.recording.order import order_rows
from mordjax.recording.source import TableSource

Rows = NDArray[np.intp] | slice


@np.errstate(all="ignore")
def interpret(table: Table, units: Mapping[str, str], name: str, frame_period: float) -> Recording:
    """A table of points, or of ready-made features. `units` override those in its header."""
    meanings = [understand_in_points(written) for written in table.names]
    if not (has_points := any(column.channel in POSITION for column in meanings)):
        meanings = [understand(written) for written in table.names]
    known = _known_columns(table, meanings)
    if has_points and (missing := [column for column in ("frame", *POSITION) if column not in known]):
        raise MordjaxError(_missing_columns(table, missing))
    used, unused = (known, _ignored(table, known)) if has_points else feature_columns(table, known)
    if not used:
        raise MordjaxError(_missing_columns(table, ("frame", *POSITION)))

    frame, values, notes = _read_rows(table, used, frame_period)
    if not has_points and (not values or holds_points(frame, values, numbered="frame" in known)):
        raise MordjaxError(_missing_columns(table, POSITION) + " Ready-made features need one row a frame.")

    in_header = {channel: meanings[index].unit for channel, index in known.items() if meanings[index].unit}
    channels, converted, source = _convert(frame, values, in_header, units, _header_key(table))
    recording = Recording.from_runs(frame, channels, name=name)
    if recording.dropped_points:
        _refuse_wholesale_loss(frame, channels)
    labels, mixed = own_labels(table)
    return replace(
        recording,
        frame_period=frame_period,
        notes=(*table.notes, *converted, *notes, *recording.notes, *mixed, *unused),
        source=replace(source, labels=labels),
    )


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


def _read_rows(
    table: Table, used: Mapping[str, int], frame_period: float
) -> tuple[NDArray[np.int64], dict[str, Values], list[Note]]:
    """Each row's frame number and values, in frame order, without blank rows and empty columns."""
    values: dict[str, Values] = {name: table.numbers(index) for name, index in used.items()}
    table.check_decimal_marks(list(used.values()))
    frame, filled, notes = _frame_numbers(table, values.pop("frame", None), values)
    values = {name: column[filled] for name, column in values.items()}
    if not len(frame):
        return frame, values, notes

    empty = [name for name, column in values.items() if np.isnan(column[0]) and np.isnan(column).all()]
    if lacking := [name for name in empty if name in POSITION]:
        raise MordjaxError(f"its {lacking[0]} column is empty. A radar with no such axis gives 0.")
    values = {name: column for name, column in values.items() if name not in empty}
    notes += [Note(f"{name} was left out: its column is empty", "empty column", name) for name in empty]

    # Sorting text takes time, and rows that are plainly in order do not need it.
    steps = np.diff(frame)
    with_text = (steps < 0).any() or (steps > 0).all()
    others = {
        name: column[filled]
        for index, name in enumerate(table.names)
        if index not in used.values() and (with_text or table.is_numeric(index))
        if (column := table.sortable(index)) is not None
    }
    if "frame" not in used:
        rows, ordering = clock_order(others)
        return frame, {name: column[rows] for name, column in values.items()}, notes + ordering
    rows, ordering = order_rows(frame, values, others, frame_period)
    return frame[rows], {name: column[rows] for name, column in values.items()}, notes + ordering


def _frame_numbers(
    table: Table, frame: Values | None, values: Mapping[str, Values]
) -> tuple[NDArray[np.int64], Rows, list[Note]]:
    """The numbers and places of the rows with a measurement. The others are blank, or mark an empty frame."""
    blank = np.logical_and.reduce([np.isnan(column) for column in values.values()])
    is_numbered = frame is not None
    if frame is None:
        frame = np.cumsum(~blank, dtype=np.float64)
    if (wrong := ~blank & ~((frame == np.rint(frame)) & (abs(frame) < 2**63))).any():
        row = int(wrong.argmax())
        found = "missing" if np.isnan(frame[row]) else f"{frame[row]:g}"
        raise MordjaxError(
            f"{table.place(row)}: the frame number is {found}. "
            "Each row needs a whole number that counts frames, not a time stamp."
        )
    if not blank.any():
        return frame.astype(np.int64), slice(None), []
    filled = np.flatnonzero(~blank)
    lost = is_numbered and np.count_nonzero(np.isin(frame[blank], frame[filled]))
    notes = [Note(f"{lost:,} points were dropped, as all their values are blank", "blank")] if lost else []
    return frame[filled].astype(np.int64), filled, notes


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
        "A point table needs frame, x, y and z: rename its columns, or name them in `columns`."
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
