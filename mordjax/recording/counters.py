"""Whether a column counts frames, or something else: points, rows or milliseconds."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.errors import MordjaxError
from mordjax.recording.notes import Note

Numbers = NDArray[np.int64]
Columns = Mapping[str, NDArray[Any]]

MAX_GAP_SECONDS = 4.0
_ENOUGH_ROWS = 20
_FIX = "The frame column must give all the points of a frame one number, and the next frame the next"


def runs(values: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Where each run of equal values starts, and its length."""
    starts = np.flatnonzero(np.r_[True, values[1:] != values[:-1]][: len(values)])
    return starts, np.diff(starts, append=len(values))


def check_counts_frames(numbers: Numbers) -> None:
    """Refuse a point's place in its frame, or the size of its frame, given as the frame number."""
    if numbers_points(numbers) or counts_points(numbers):
        first = ", ".join(map(str, numbers[:8]))
        raise MordjaxError(
            f"its frame column ({first}, ...) counts the points of each frame, not the frames. {_FIX}: "
            "rename the columns, or name them in `columns`, where `point` is a counter that starts again."
        )


def single_point_notes(numbers: Numbers, others: Columns) -> list[Note]:
    """One point in every frame is a tracker's output, or a row number. Another column may show which."""
    if len(numbers) < _ENOUGH_ROWS or not (np.diff(numbers) == 1).all():
        return []
    for name, column in others.items():
        if numbers_points(column) or counts_points(column) or groups_rows(name, column):
            raise MordjaxError(
                f"its frame column numbers the rows, while {name!r} shows several points in a frame. {_FIX}: "
                "rename the columns, or name them in `columns`."
            )
    text = "every frame holds one point; check that the frame column counts frames, not rows"
    return [Note(text, "single points", "frame")]


def check_not_time_stamps(frames: Numbers, frame_period: float) -> list[Note]:
    """A counter rises by 1, or irregularly where frames are empty. A clock rises by a large, steady step."""
    steps = np.diff(frames)
    if len(steps) < 5 or np.count_nonzero(steps < 10) > len(steps) / 10:
        return []
    low, usual = np.quantile(steps, [0.2, 0.5], method="lower")
    is_steady = low >= 0.7 * usual or frames[0] > 2**32
    if not is_steady or usual * frame_period < 1:
        return []
    fault = f"its frame numbers rise by about {usual:,} at a time, like time stamps in milliseconds"
    fix = "If they are, name the column `time`, in its header or in `columns`"
    if usual * frame_period > MAX_GAP_SECONDS or frames[0] > 2**32:
        raise MordjaxError(f"{fault}, so no frame follows another. {fix}.")
    return [Note(f"{fault}. {fix}", "time stamps", "frame")]


def merged_frames(starts: NDArray[np.intp], sizes: NDArray[np.intp], others: Columns) -> NDArray[np.bool_]:
    """Which frames hold more rows than the table's own count of their points, if it has one."""
    for column in others.values() if len(starts) else ():
        largest = np.maximum.reduceat(column, starts)
        if (sizes <= largest).all():
            continue
        rows = np.add.reduceat(column == np.repeat(largest, sizes), starts, dtype=np.int64)
        if np.ptp(column) > 0 and _are_multiples(rows, largest):
            return np.asarray(sizes > largest)
    return np.zeros(len(starts), bool)


def numbers_points(column: NDArray[Any]) -> bool:
    """As in 0, 1, 2, 0, 1, 0, 1, 2."""
    first, steps = column.min(), np.diff(column)
    follows = (steps == 1) | (column[1:] == first)
    return bool(first in (0, 1) and np.count_nonzero(steps < 0) > 2 and follows.mean() > 0.95)


def counts_points(column: NDArray[Any]) -> bool:
    """As in 3, 3, 3, 2, 2, 4, 4, 4, 4."""
    starts, sizes = runs(column)
    return _are_multiples(sizes, column[starts])


def _are_multiples(sizes: NDArray[Any], counts: NDArray[Any]) -> bool:
    telling = counts > 1
    return bool(telling.sum() >= 8 and np.mean(sizes[telling] % counts[telling] == 0) > 0.9)


def groups_rows(name: str, column: NDArray[Any]) -> bool:
    """Whether a column rises once a frame. A clock that is merely coarse would tick at even intervals."""
    sizes = runs(column)[1][1:-1]
    if len(sizes) < 4 or sizes.mean() < 1.5 or (np.diff(column) < 0).sum() > len(sizes) / 10:
        return False
    return "frame" in name.lower() or bool(sizes.std() > 0.2 * sizes.mean() and np.ptp(sizes) > 1)
