"""A table's rows in the order of their frames: those with values, and those that mark an empty frame."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.feature_tables import clock_order
from mordjax.data.tables import Table
from mordjax.data.units import Values
from mordjax.errors import MordjaxError
from mordjax.recording import PLANE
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


def read_rows(table: Table, used: Mapping[str, int], labels: RowLabels | None, frame_period: float) -> Rows:
    """Each row's frame number, values and label, in frame order, without blank rows and empty columns."""
    values: dict[str, Values] = {name: table.numbers(index) for name, index in used.items()}
    table.check_decimal_marks(list(used.values()))
    frame, filled, empty, notes = _frame_numbers(table, values.pop("frame", None), values, labels)
    values = {name: column[filled] for name, column in values.items()}
    labels = labels and labels.at(filled)
    if not len(frame):
        return Rows(frame, values, labels, empty, notes)

    unfilled = [name for name, column in values.items() if np.isnan(column[0]) and np.isnan(column).all()]
    if lacking := [name for name in unfilled if name in PLANE]:
        raise MordjaxError(f"its {lacking[0]} column is empty. Every point needs x and y.")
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
    if "frame" in used:
        rows, ordering = order_rows(frame, values, others, frame_period, empty.numbers if empty else None)
        frame = frame[rows]
    else:
        rows, ordering = clock_order(others)
    if empty and not isinstance(rows, slice):
        empty = _placed_by_number(empty, frame)
    values = {name: column[rows] for name, column in values.items()}
    return Rows(frame, values, labels and labels.at(rows), empty, notes + ordering)


def _frame_numbers(
    table: Table, frame: Values | None, values: Mapping[str, Values], labels: RowLabels | None
) -> tuple[Numbers, Selection, EmptyRows | None, list[Note]]:
    """The numbers and places of the rows with a measurement. The others are blank, or mark an empty frame."""
    blank = np.logical_and.reduce([np.isnan(column) for column in values.values()])
    is_numbered = frame is not None
    if frame is None:
        frame = np.cumsum(~blank, dtype=np.float64)
    is_whole = (frame == np.rint(frame)) & (abs(frame) < 2**63)
    if (wrong := ~blank & ~is_whole).any():
        row = int(wrong.argmax())
        found = "missing" if np.isnan(frame[row]) else f"{frame[row]:g}"
        raise MordjaxError(
            f"{table.place(row)}: the frame number is {found}. "
            "Each row needs a whole number that counts frames, not a time stamp."
        )
    if not blank.any():
        return frame.astype(np.int64), slice(None), None, []
    filled = np.flatnonzero(~blank)
    if not is_numbered:
        return frame[filled].astype(np.int64), filled, None, []
    lost = np.count_nonzero(np.isin(frame[blank], frame[filled]))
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
