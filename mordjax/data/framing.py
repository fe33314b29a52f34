"""The frames of a table that does not number them: runs of one time stamp, or of a counter of points."""

import re
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import letters
from mordjax.data.tables import Table
from mordjax.data.times import Clock, read_clock, time_columns
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD
from mordjax.recording.channels import Values
from mordjax.recording.clock import SHORTEST_PERIOD, Times, measure_period, number_frames
from mordjax.recording.counters import Numbers, counts_points, groups_rows, numbers_points, runs
from mordjax.recording.notes import Note

Mask = NDArray[np.bool_]

_COUNTER = re.compile(
    r"(det|detected)?(point|pt|obj|object|det|detection)(id|idx|index|no|nr|num|number|counter)?"
)
_COARSE = 1.0
"""In seconds. A clock that ticks no faster than this gives several frames one time."""
_ROUNDED_FIX = (
    "Use the table as the logger saved it, or add a frame column. If each time is one frame, give its "
    "`frame_period`"
)


class Framing(NamedTuple):
    frame: Values
    """Each row's frame number; NaN for a blank row that belongs to no frame."""
    frame_period: float
    notes: list[Note]
    columns: list[str]
    """Those that showed the frames."""


class _Counter(NamedTuple):
    name: str
    starts: Mask


def find_frames(
    table: Table, used: Collection[int], blank: Mask, marked: Mask, period: float | None
) -> Framing | None:
    """None if no column shows them.

    `used` are the columns of measurements, which `blank` rows lack. Some of those are `marked` as empty.
    """
    clock = read_clock(table)
    if blank.all() and not clock:
        return Framing(np.where(marked, marked.cumsum() - 1, np.nan), period or FRAME_PERIOD, [], [])
    rows = np.flatnonzero(~blank | marked)
    if clock:
        # A placeholder has 0 for its time too.
        is_timed = ~np.isnan(clock.times) & ~(blank & (clock.times == 0) & (np.nanmax(clock.times) > 1e9))
        if (untimed := ~is_timed & ~blank).any():
            place = table.place(int(untimed.argmax()))
            raise MordjaxError(f"{place}: {clock.name} is missing. Give every point the time of its frame.")
        rows, times = np.flatnonzero(is_timed), clock.times[is_timed]
        if _is_scattered(times) and not _counts_up(times):
            rows = rows[np.argsort(times, kind="stable")]
        clock = clock.at(rows)
    counter = _find_counter(table, used, rows, blank[rows], clock)
    if clock and not (counter and counter.name == clock.name):
        doubts = [] if counter else _check_tenths(clock, period)
        numbers, period, text = _by_clock(clock, counter, period)
    elif counter:
        numbers, text, doubts = counter.starts.cumsum() - 1, _counter_text(counter), []
    else:
        return None
    frame = np.full(len(blank), np.nan)
    frame[rows] = numbers
    columns = [found.name for found in (clock, counter) if found]
    return Framing(frame, period or FRAME_PERIOD, [Note(text, "frames", columns[-1]), *doubts], columns)


def hides_frames(table: Table, frame: Values) -> bool:
    """Whether the frame column counts points or rows, and time stamps show the frames in its place."""
    if not time_columns(table) or not (numbered := np.isfinite(frame)).any():
        return False
    frame = frame[numbered]
    sizes = runs(frame)[1]
    # Sorted by a counter of points, a table has fewer rows with each further number.
    is_sorted = (np.diff(sizes) <= 0).all() != (np.diff(sizes) >= 0).all()
    is_doubtful = 2 * len(sizes) > len(frame) or is_sorted or counts_points(frame)
    if not is_doubtful or not (clock := _clock_if_sound(table)):
        return False
    times = clock.times[numbered]
    if (np.diff(frame) == 1).all():
        return groups_rows("", times) and not _is_coarse(clock.at(numbered))
    if _is_scattered(times):
        order = np.lexsort((frame, times))
        frame, times = frame[order], times[order]
    restarts, ticks = np.diff(frame) <= 0, np.diff(times) != 0
    return (
        numbers_points(frame)
        or counts_points(frame)
        or (_counts_up(frame) and np.array_equal(restarts, ticks))
    )


def shows_points(table: Table) -> bool:
    """Whether time stamps or a counter of points show several rows to a frame."""
    for index, name in enumerate(table.names):
        if _COUNTER.fullmatch(letters(name)) and table.is_numeric(index) and len(table.columns[index]):
            column = table.numbers(index)
            if not np.isnan(column).all() and numbers_points(column[~np.isnan(column)]):
                return True
    if not (clock := _clock_if_sound(table)):
        return False
    clock = clock.at(~np.isnan(clock.times))
    sizes = np.unique(clock.times, return_counts=True)[1]
    if len(sizes) < 2 or sizes.mean() < 1.25:
        return False
    return not _is_coarse(clock) or (clock.in_seconds() is None and groups_rows("", clock.times))


def timed_period(table: Table, rows: NDArray[np.intp], frames: Numbers) -> float | None:
    """The period that the time stamps in these rows give to the frames with these numbers."""
    columns = time_columns(table)
    stamps = Table([table.names[i] for i in columns], [table.columns[i].take(rows) for i in columns])
    if not (clock := _clock_if_sound(stamps)):
        return None
    timed = ~np.isnan(clock.times)
    clock, frames = clock.at(timed), frames[timed]
    steps = np.diff(clock.times)[np.diff(frames) > 0]
    # A duration, such as the time that a frame took to compute, falls as often as it rises.
    is_duration = 4 * np.count_nonzero(steps < 0) > np.count_nonzero(steps)
    if len(frames) < 3 or is_duration or clock.counts_cycles():
        return None
    seconds = clock.in_seconds()
    return None if seconds is None else measure_period(seconds, frames)


def _clock_if_sound(table: Table) -> Clock | None:
    """A table that can be read without its times is not refused for a slip in them."""
    try:
        return read_clock(Table(table.names, table.columns))
    except MordjaxError:
        return None


def _is_coarse(clock: Clock) -> bool:
    seconds = clock.in_seconds()
    return seconds is None or bool((clock._replace(times=seconds).steps() >= 0.99 * _COARSE).all())


def _is_scattered(times: Times) -> bool:
    """Whether the rows were sorted by another column, as against a clock that starts again now and then."""
    if not (back := np.count_nonzero(np.diff(times) < 0)):
        return False
    stamps = times[runs(times)[0]]
    return bool(back > max(2, len(stamps) / 4) or len(np.unique(stamps)) < 0.7 * len(stamps))


def _counts_up(column: Values) -> bool:
    """As in 0, 1, 2, 0, 1 or in 1, 2, 1, 2, 3, whether or not it starts again."""
    rises, restarts = np.diff(column) == 1, (column[1:] == 0) | (column[1:] == 1)
    return bool(len(column) and column.min() in (0, 1) and rises.any() and np.mean(rises | restarts) > 0.95)


def _find_counter(
    table: Table, used: Collection[int], rows: NDArray[np.intp], blank: Mask, clock: Clock | None
) -> _Counter | None:
    """A column that numbers the points of each frame. Its name may say so, or only its values."""
    names = [letters(name) for name in table.names]
    others = [
        i for i in range(len(names)) if i not in used and table.columns[i].null_count < len(table.columns[i])
    ]
    for index in sorted(others, key=lambda i: not _COUNTER.fullmatch(names[i])):
        if table.holds_text(index):
            continue
        try:
            column = Table(table.names, table.columns).numbers(index)[rows]
        except MordjaxError:
            continue
        known = ~np.isnan(column)
        is_named = bool(_COUNTER.fullmatch(names[index]))
        if (~known & ~blank).any() or not _counts_up(column[known]):
            continue
        # A row with no count marks an empty frame.
        starts = np.r_[True, ~(np.diff(column) > 0)]
        if np.mean(column[starts & known] == 1) > 0.5:
            starts |= column == 1
        if clock and table.names[index] == clock.name:
            is_counter = np.mean(np.diff(column) == 0) < 0.5 or numbers_points(column)
        elif _is_flag(column[~blank], is_named):
            continue
        elif not clock:
            is_counter = is_named or numbers_points(column[known])
        else:
            is_counter = starts[1:].any() and (is_named or _agree(starts, clock))
        if is_counter:
            return _Counter(table.names[index], starts)
    return None


def _is_flag(column: Values, is_named: bool) -> bool:
    """Whether it may be a label, a yes or no, or an object's number, which rise in at most half the rows.

    So does a counter where most frames hold one point. Its name must then say so, and only its first value
    may repeat.
    """
    steps = np.diff(column)
    if 2 * np.count_nonzero(steps == 1) > len(steps):
        return False
    repeated = column[1:][steps == 0]
    return not is_named or bool(20 * np.count_nonzero(repeated != column.min(initial=1)) > len(repeated))


def _agree(starts: Mask, clock: Clock) -> bool:
    """Whether the clock's long steps lie where the counter starts again."""
    steps = np.diff(clock.times)
    if np.count_nonzero(steps) < np.count_nonzero(starts) / 2:  # It is too coarse to show every frame.
        return bool(starts[1:][steps > 0].mean() > 0.9) if (steps > 0).any() else False
    return bool(np.median(steps[starts[1:]]) > 3 * np.quantile(np.r_[0, steps[~starts[1:]]], 0.9))


def _counter_text(counter: _Counter) -> str:
    if counter.starts[1:].any():
        return f"a frame begins wherever {counter.name!r} starts again"
    return f"it was read as one frame, since {counter.name!r} only numbers its points"


def _by_clock(
    clock: Clock, counter: _Counter | None, period: float | None
) -> tuple[Numbers, float | None, str]:
    steps = np.diff(clock.times, prepend=np.nan)
    if counter:
        starts, text = counter.starts, _counter_text(counter)
        if np.count_nonzero(steps[~starts]) < 0.05 * np.count_nonzero(starts) and not _is_coarse(clock):
            starts = starts | (steps != 0)
    else:
        starts, text = _stamp_starts(clock, period), f"a frame is a run of one time in {clock.name!r}"
    seconds = clock.at(starts).in_seconds()
    if clock.counts_cycles() or (seconds is None and counter):
        return starts.cumsum() - 1, period, text
    if seconds is None:
        return clock.times.astype(np.int64), period, f"{clock.name!r} was read as the frame number"
    numbers, period = number_frames(seconds, period)
    return numbers[starts.cumsum() - 1], period, text


def _check_tenths(clock: Clock, period: float | None) -> list[Note]:
    """Times in tenths of a second merge the frames of a faster radar, but are exact at TI's usual rate."""
    if not clock.ticks_in_tenths() or (period and period > 0.099):
        return []
    text = (
        f"its times in {clock.name!r} are whole tenths of a second, so several frames may share one. "
        f"{_ROUNDED_FIX}"
    )
    if period or clock.is_shortened:
        raise MordjaxError(f"{text}.")
    return [Note(text, "merged frames", clock.name)]


def _stamp_starts(clock: Clock, period: float | None) -> Mask:
    """Where frames begin, when only the times show it."""
    seconds = clock.in_seconds()
    if seconds is None:
        return np.r_[True, np.diff(clock.times) != 0]
    steps = abs(np.diff(seconds))
    ticks = steps[steps > 0]
    # A spreadsheet turns 1700000123456 into 1.70E+12.
    is_rounded = not len(ticks) and clock.times[0] > 1e9 and clock.times[0] % 1e6 == 0
    if is_rounded or (len(ticks) and _is_coarse(clock) and (period or 0) < ticks.min() / 2):
        raise MordjaxError(
            f"its times in {clock.name!r} are a second or more apart, so several frames may share one. "
            f"{_ROUNDED_FIX}."
        )
    if 5 * np.count_nonzero(ticks < SHORTEST_PERIOD) <= len(ticks):
        return np.r_[True, steps > 0]
    # Each point was stamped as it was written, so a frame is a burst of them.
    pauses = ticks[ticks >= SHORTEST_PERIOD]
    pause = np.median(pauses) / 3 if len(pauses) else np.inf
    never_pauses = not len(pauses) and np.ptp(seconds) > FRAME_PERIOD
    if never_pauses or np.count_nonzero(pauses < pause) > len(pauses) / 4:
        raise MordjaxError(
            f"its times in {clock.name!r} do not show where each frame begins. "
            "Add a frame column, or name the right one `frame` in `columns`."
        )
    return np.r_[True, steps > pause]
