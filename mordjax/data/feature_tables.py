"""The columns and rows of one table of ready-made features."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import feature_name, may_name_bookkeeping, names_bookkeeping, names_measurement
from mordjax.data.tables import Table
from mordjax.errors import MordjaxError
from mordjax.recording import possible_points
from mordjax.recording.channels import Values
from mordjax.recording.notes import Note

_CLOCK = re.compile(r"(time(stamp)?|date_?time|elapsed|t|ts)(_(s|sec|seconds|ms|us|ns))?")


def feature_columns(table: Table, known: Mapping[str, int]) -> tuple[dict[str, int], list[Note]]:
    """Where each feature stands, without text and the columns that can only be a label, a clock or a code.

    How the others behave is for a dataset to judge: a model must find its columns in any one table.
    """
    channel_at = {index: channel for channel, index in known.items()}
    used: dict[str, int] = {}
    notes = []
    for index, written in enumerate(table.names):
        name = channel_at.get(index) or feature_name(written)
        if name in used:
            raise MordjaxError(f"has two columns named {name!r}. Rename one.")
        if index in channel_at or _may_be_measurement(table, index, name):
            used[name] = index
        elif name:
            text = f"{name} is not a measurement, and was left out of the features"
            notes.append(Note(text, "ignored column", name))
    return used, notes


def _may_be_measurement(table: Table, index: int, name: str) -> bool:
    if names_bookkeeping(name) or table.holds_text(index):
        return False
    if not may_name_bookkeeping(name):
        return True
    # A column that may be no feature at all must not cost the table any rows.
    column = table.sortable(index)
    return column is not None and bool(possible_points({name: column[~_blank_rows(table)]}).all())


def _blank_rows(table: Table) -> NDArray[np.bool_]:
    numeric = [np.isnan(table.numbers(i)) for i in range(len(table.names)) if table.is_numeric(i)]
    return np.logical_and.reduce(numeric) if numeric else np.zeros(len(table.columns[0]), bool)


def holds_points(frame: NDArray[np.int64], values: Mapping[str, Values], numbered: bool) -> bool:
    """Whether a table without x and y holds points after all, in polar form or under other names."""
    if numbered:
        return bool((frame[1:] == frame[:-1]).any())
    # A frame counter under another name comes first. Further along, such a column is a coarse clock.
    name, first = next(iter(values.items()))
    steps = np.diff(first)
    is_counter = (steps >= 0).all() and 4 < np.count_nonzero(steps) < 0.7 * len(steps)
    is_clock = names_measurement(name) or may_name_bookkeeping(name)
    return bool(is_counter and not is_clock) or {"range", "azimuth"} <= set(values)


def clock_order(others: Mapping[str, Values]) -> tuple[NDArray[np.intp] | slice, list[Note]]:
    """With no frame column, only a clock can show that the rows were sorted, and put them back."""
    for name, column in others.items():
        if not _CLOCK.fullmatch(feature_name(name)) or np.isnan(column).any():
            continue
        back, forward = np.count_nonzero(np.diff(column) < 0), np.count_nonzero(np.diff(column) > 0)
        if back <= max(2, forward / 3):
            break
        if len(np.unique(column)) < len(column):
            raise MordjaxError(
                f"its rows are not in the order of {name!r}, and some share a time, so the order is lost. "
                "Use the table as it was before it was sorted, or add a frame column."
            )
        return np.argsort(column), [Note(f"its rows were put in the order of {name!r}", "order")]
    return slice(None), []
