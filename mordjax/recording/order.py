"""Rows back in the order of their frames, after a spreadsheet or a program has sorted them."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.errors import MordjaxError
from mordjax.recording.channels import POSITION, has_points
from mordjax.recording.counters import (
    Columns,
    Numbers,
    check_counts_frames,
    check_not_time_stamps,
    merged_frames,
    runs,
    single_point_notes,
)
from mordjax.recording.notes import Note

MAX_MERGED_SHARE = 0.05
_FEW_RESETS = 2
_POINT_QUANTITY = re.compile(r"range|azim|elev|doppler|rcs|power|point|det|obj", re.IGNORECASE)


def order_rows(
    numbers: Numbers, channels: Columns, others: Columns, frame_period: float, empty: Numbers | None = None
) -> tuple[NDArray[np.intp] | slice, list[Note]]:
    """The rows to take, in order, and notes on what was done. A counter that resets is in order.

    `others` are a table's remaining columns. A clock or a count of points among them tells apart two frames
    that have one number. `empty` are the numbers of the frames that the table marks as empty.
    """
    are_points = has_points(channels)
    rows: NDArray[np.intp] | slice = slice(None)
    notes = []
    if (found := _find_order(numbers, channels, others, are_points)) is not None:
        rows, notes = found, [Note("its rows were not in frame order, and were regrouped by frame", "order")]
    ordered, others = numbers[rows], {name: column[rows] for name, column in others.items()}
    starts, sizes = runs(ordered)
    frames = ordered[starts] if empty is None or not len(empty) else np.union1d(ordered[starts], empty)
    notes += check_not_time_stamps(frames, frame_period)
    if are_points:
        notes += single_point_notes(ordered, others)
    merged = merged_frames(starts, sizes, others) if are_points else (sizes > 1) & (found is not None)
    if not merged.any():
        return rows, notes

    fault = f"{merged.sum():,} of its {len(merged):,} frame numbers stand for more than one frame"
    if found is None:
        # A garbled packet does this to a frame or two, and a radar with subframes to all of them.
        doubt = Note(f"{fault}, and each was read as one; was the table sorted?", "merged frames")
        return rows, [*notes, doubt] if merged.mean() > 0.01 else notes
    if merged.mean() > MAX_MERGED_SHARE:
        raise _order_lost(fault)
    return found[np.repeat(~merged, sizes)], [*notes, Note(f"{fault}, and were left out", "merged frames")]


def _find_order(
    numbers: Numbers, channels: Columns, others: Columns, are_points: bool
) -> NDArray[np.intp] | None:
    """None where the rows are in order already."""
    starts, sizes = runs(numbers)
    frames = numbers[starts]
    if not (resets := _resets(frames)):
        return None
    measured = {name: v for name, v in channels.items() if name not in POSITION or resets > _FEW_RESETS}
    repeats = len(frames) - len(np.unique(frames))
    # A feature may be constant in each of several takes, and its frames cannot be split.
    is_sorted = (are_points or not repeats) and _sort_key(measured, resets) is not None
    key = _sort_key(others, resets)
    if key is not None and not repeats:
        is_sorted = True
    is_point_key = are_points and key is not None and bool(_POINT_QUANTITY.search(key))
    if is_point_key and np.mean(sizes == 1) > 0.5:
        is_sorted = True
    if are_points and not is_sorted:
        check_counts_frames(numbers)

    if not is_sorted and _is_newest_first(frames):
        return np.argsort(-np.repeat(np.arange(len(frames)), sizes), kind="stable")
    if is_sorted or _is_scattered(frames):
        if (by_clock := _order_by_clock(numbers, others)) is not None:
            return by_clock
        for column in (*channels.values(), *others.values()):
            _check_ties(numbers, column)
        return np.argsort(numbers, kind="stable")
    if is_point_key or (are_points and key is not None and np.mean(sizes == 1) > 0.9):
        raise MordjaxError(
            f"its frame numbers start again whenever {key!r} changes. If it was sorted by that column, "
            "sort it by frame. If it holds several takes, save each as a file."
        )
    return None


def _order_lost(evidence: str) -> MordjaxError:
    return MordjaxError(
        f"its rows are not in frame order, and {evidence}, so the counter was reset and the order is lost. "
        "Use the table as it was before it was sorted."
    )


def _check_ties(numbers: Numbers, column: NDArray[Any]) -> None:
    """A spreadsheet keeps rows with equal values in their old order, so a reset still shows among them."""
    change, step = np.diff(column), np.diff(numbers)
    if (change > 0).any() and (change < 0).any():
        return
    drops = np.flatnonzero((change == 0) & (step < 0))
    is_stable = len(drops) <= np.count_nonzero((change == 0) & (step > 0)) / 4
    if len(drops) < 3 or not is_stable or len(np.unique(column[drops])) < len(drops):
        return
    starts, sizes = runs(column)
    group = np.searchsorted(starts, drops, side="right") - 1
    # Each tie holds some of the frames before the reset, then some of those after it.
    first = max(numbers[starts[group]].min(), numbers[drops + 1].min())
    last = min(numbers[drops].max(), numbers[(starts + sizes - 1)[group]].max())
    frames = np.unique(numbers)
    if np.mean((frames >= first) & (frames <= last)) > MAX_MERGED_SHARE:
        raise _order_lost(f"it passes twice through frames {first} to {last}")


def _resets(frames: Numbers) -> int:
    return int(np.count_nonzero(frames[1:] < frames[:-1]))


def _is_newest_first(frames: Numbers) -> bool:
    resets, reverse = _resets(frames), frames[::-1]
    return resets >= _FEW_RESETS and _resets(reverse) < resets / 2 and not _is_scattered(reverse)


def _is_scattered(frames: Numbers) -> bool:
    """Whether the numbers jump about. In takes joined end to end, most frames are followed by the next."""
    if _resets(frames) <= _FEW_RESETS:
        return False
    ranks = np.unique(frames, return_inverse=True)[1]
    return bool(np.mean(np.diff(ranks) == 1) <= 0.5)


def _sort_key(columns: Mapping[str, NDArray[Any]], resets: int) -> str | None:
    """A column that moves one way, about as often as the counter goes back: the rows were sorted by it."""
    for name, column in columns.items():
        up, down = np.count_nonzero(column[1:] > column[:-1]), np.count_nonzero(column[1:] < column[:-1])
        if len(column) >= 8 and 0 < up + down <= 5 * resets and max(up, down) >= 0.9 * (up + down):
            return name
    return None


def _order_by_clock(numbers: Numbers, others: Columns) -> NDArray[np.intp] | None:
    """The order of a time stamp or a row number, which is known by putting the frames in order too."""
    for column in others.values():
        if (column[1:] < column[:-1]).any():
            rows = np.lexsort((numbers, column))
            frames = numbers[rows][runs(numbers[rows])[0]]
            ticks = min(len(np.unique(column)), len(frames))
            if 0 < _resets(frames) <= ticks / 10 and not _is_scattered(frames):
                return rows
    return None
