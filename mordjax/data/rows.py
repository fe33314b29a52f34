"""A table's rows in the order of their frames: those with values, and those that mark an empty frame."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.feature_tables import clock_order
from mordjax.data.framing import Mask, find_frames, hides_frames, timed_period
from mordjax.data.tables import Table
from mordjax.data.times import time_columns
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, PLANE
from mordjax.recording.channels import Values
from mordjax.recording.counters import Numbers, runs
from mordjax.recording.frame_labels import RowLabels
from mordjax.recording.log import EmptyRows
from mordjax.recording.notes import Note
from mordjax.recording.order import order_rows

Selection = NDArray[np.intp] | slice


class Rows(NamedTuple):
    frame: Numbers
    values: dict[str, Values]
    labels: RowLabels | None
    empty: EmptyRows | None
    notes: list[Note]
    frame_period: float
    framed_by: Sequence[str] = ()
    """The columns that showed the frames or their period, other than the frame number."""


def read_rows(
    table: Table,
    used: Mapping[str, int],
    labels: RowLabels | None,
    frame_period: float | None,
    are_points: bool,
) -> Rows | None:
    """Each row's frame number, values and label, in frame order, without blank rows and empty columns.

    None for points whose frames no column shows.
    """
    values: dict[str, Values] = {name: table.numbers(index) for name, index in used.items()}
    table.check_decimal_marks(list(used.values()))
    numbers, framing = values.pop("frame", None), None
    blank = np.logical_and.reduce([np.isnan(column) for column in values.values()])
    zeros = _rows_of_zeros(values) & ~blank if are_points else np.zeros(len(blank), bool)
    if are_points and (numbers is None or hides_frames(table, np.where(blank | zeros, np.nan, numbers))):
        measured = [used[name] for name in values]
        marked = zeros | (blank & table.says_none(measured[0]))
        if not (framing := find_frames(table, measured, blank | zeros, marked, frame_period)):
            return None
        numbers, frame_period = framing.frame, framing.frame_period
    frame, filled, empty, notes = _frame_numbers(table, numbers, blank, zeros, labels)
    values = {name: column[filled] for name, column in values.items()}
    labels, period = labels and labels.at(filled), frame_period or FRAME_PERIOD
    if not len(frame):
        return Rows(frame, values, labels, empty, notes, period)

    unfilled = [name for name, column in values.items() if np.isnan(column[0]) and np.isnan(column).all()]
    needed = ("range", "azimuth") if are_points and "azimuth" in values else PLANE
    if lacking := [name for name in unfilled if name in needed]:
        raise MordjaxError(f"its {lacking[0]} column is empty. Every point needs {' and '.join(needed)}.")
    values = {name: column for name, column in values.items() if name not in unfilled}
    notes += [Note(f"{name} was left out: its column is empty", "empty column", name) for name in unfilled]

    # Sorting text takes time, and rows that are plainly in order do not need it.
    steps = np.diff(frame)
    with_text = (steps < 0).any() or (steps > 0).all()
    others = {
        name: column[filled]
        for index, name in enumerate(table.names)
        if index not in used.values() and (with_text or table.is_numeric(index))
        if (column := table.sortable(index)) is not None
    }
    if numbers is not None:
        # What showed the frames has no second say on them.
        others = {
            name: column for name, column in others.items() if not framing or name not in framing.columns
        }
        rows, ordering = order_rows(frame, values, others, period, empty.numbers if empty else None)
        frame = frame[rows]
    else:
        rows, ordering = clock_order(others)
    if empty and not isinstance(rows, slice):
        empty = _placed_by_number(empty, frame)
    values = {name: column[rows] for name, column in values.items()}
    found = Rows(frame, values, labels and labels.at(rows), empty, notes + ordering, period)
    if framing:
        return found._replace(notes=framing.notes + found.notes, framed_by=framing.columns)
    if are_points and not frame_period and (stamps := time_columns(table)):
        starts = runs(frame)[0]
        if timed := timed_period(table, np.arange(len(blank))[filled][rows][starts], frame[starts]):
            return found._replace(frame_period=timed, framed_by=[table.names[index] for index in stamps])
    return found


def _rows_of_zeros(values: Mapping[str, Values]) -> Mask:
    """A logger writes them in place of a frame with no point, or to fill a frame up."""
    first, *others = values.values()
    rows = np.flatnonzero(first == 0)
    for column in others:
        rows = rows[~(abs(column[rows]) > 0)]
    zeros = np.zeros(len(first), bool)
    zeros[rows] = True
    return zeros


def _frame_numbers(
    table: Table, frame: Values | None, blank: Mask, zeros: Mask, labels: RowLabels | None
) -> tuple[Numbers, Selection, EmptyRows | None, list[Note]]:
    """The numbers and places of the rows with a measurement. The others are blank, or mark an empty frame."""
    unfilled, blank = blank, blank | zeros
    is_numbered = frame is not None
    if frame is None:
        frame = np.cumsum(~blank, dtype=np.float64)
    is_whole = (frame == np.rint(frame)) & (abs(frame) < 2**63)
    if (wrong := ~blank & ~is_whole).any():
        row = int(wrong.argmax())
        found = "missing" if np.isnan(frame[row]) else f"{frame[row]:g}"
        raise MordjaxError(
            f"{table.place(row)}: the frame number is {found}. "
            "Each row needs a whole number that counts frames. Name a column of time stamps `time`."
        )
    if not blank.any():
        return frame.astype(np.int64), slice(None), None, []
    filled = np.flatnonzero(~blank)
    if not is_numbered:
        return frame[filled].astype(np.int64), filled, None, []
    lost = np.count_nonzero(np.isin(frame[unfilled], frame[filled][runs(frame[filled])[0]]))
    notes = [Note(f"{lost:,} points were dropped, as all their values are blank", "blank")] if lost else []

    numbered = np.flatnonzero(is_whole)
    starts = runs(frame[numbered])[0]
    marks = numbered[starts[np.logical_and.reduceat(blank[numbered], starts)]]
    own = labels.at(marks).as_text() if labels else None
    empty = EmptyRows(filled.searchsorted(marks), frame[marks].astype(np.int64), own)
    return frame[filled].astype(np.int64), filled, empty, notes


def _placed_by_number(empty: EmptyRows, frame: Numbers) -> EmptyRows | None:
    """In a table that was sorted, only its number places an empty row, and not even that after a reset."""
    if (frame[1:] < frame[:-1]).any():
        return None
    numbers, rows = np.unique(empty.numbers, return_index=True)
    rows = rows[~np.isin(numbers, frame)]
    labels = None if empty.labels is None else empty.labels[rows]
    return EmptyRows(frame.searchsorted(empty.numbers[rows]), empty.numbers[rows], labels)
