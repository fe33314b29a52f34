"""A table's time stamps in seconds, whether it writes them as numbers, as clock times or with dates."""

import re
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from mordjax.data.columns import letters
from mordjax.data.tables import Table
from mordjax.errors import MordjaxError
from mordjax.recording.clock import LONGEST_PERIOD, SHORTEST_PERIOD, Times
from mordjax.recording.counters import runs

_DAY = 86_400.0
_DAYS_BEFORE_2000 = 36_526
_UNITS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "millis", "millisecond", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "µs", "μs", "usec", "micros", "microsecond", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nsec", "nsecs", "nanos", "nanosec", "nanosecond", "nanoseconds"], 1e-9),
}
_KIND = "unix|epoch|posix|utc|local|host|pc|sys|system|wall|rel|relative|elapsed|frame|radar|header|ros|date"
_NAME = re.compile(
    rf"(?P<stem>({_KIND})*(timestamps?|time|stamp|clock|elapsed|epoch|date|ts|t)({_KIND})?)?"
    rf"(in)?(?P<unit>{'|'.join(_UNITS)})?"
)
_SINCE_1970 = 1e9, 4e9
"""In seconds: from the year 2001 to 2096."""
_TIMES_OF_DAY = (
    # 9:30:00.055, perhaps after a date; or 30:00.1, which is what a spreadsheet makes of it.
    r"(?:^|[^\d:])(?:(?P<h>\d{1,2}):)?(?P<m>\d{1,2}):(?P<s>\d{1,2})(?:[.,:](?P<f>\d{1,9}))?",
    # 2024-01-31_09-30-00-055 and 20240131T093000.055, which can be part of a file's name.
    r"^\d{4}\D?\d\d\D?\d\d\D(?P<h>\d\d)\D?(?P<m>\d\d)\D?(?P<s>\d\d)(?:\D?(?P<f>\d{1,9}))?Z?$",
)
_SHORTENED = re.compile(r"\d{1,2}:\d\d[.,]\d")


class Clock(NamedTuple):
    """A column of time stamps. `times` has NaN for an empty cell."""

    name: str
    times: Times
    unit: float | None
    """In seconds; None for numbers whose unit only their steps can show."""
    is_shortened: bool = False
    """Whether it is written like 30:00.1, which is all that a spreadsheet saves of a time of day."""

    def at(self, rows: Any) -> "Clock":
        return self._replace(times=self.times[rows])

    def steps(self) -> Times:
        """From each of its different times to the next."""
        return np.diff(np.unique(self.times[runs(self.times)[0]]))

    def ticks_in_tenths(self) -> bool:
        """Whether its times are whole tenths of a second, and some are only one tenth apart."""
        seconds = self.in_seconds()
        tenths = 10 * self._replace(times=self.times[:0] if seconds is None else seconds).steps()
        return bool(len(tenths) and tenths.min() < 1.5 and np.allclose(tenths, np.rint(tenths), 0, 1e-3))

    def counts_cycles(self) -> bool:
        """Whether it may be the radar's own 32-bit count of CPU cycles, which only looks like nanoseconds."""
        if self.unit or not len(steps := np.diff(self.times[runs(self.times)[0]])):
            return False
        return bool(self.times.max() < 2**32 and np.median(steps) * 1e-6 >= LONGEST_PERIOD)

    def in_seconds(self) -> Times | None:
        """None for whole numbers that rise by 1, which count something and may not be times."""
        if self.unit:
            return self.times * self.unit
        steps = self.steps()
        if not len(steps):
            return self.times
        step = np.quantile(steps, 0.5, method="lower")
        if steps.max() < SHORTEST_PERIOD and self.times.min() > _DAYS_BEFORE_2000:
            return self.times * _DAY  # As spreadsheets and MATLAB count time.
        if step < LONGEST_PERIOD and (self.times == np.rint(self.times)).all():
            return None
        return self.times * next((unit for unit in (1, 1e-3, 1e-6) if step * unit < LONGEST_PERIOD), 1e-9)


def names_time(name: str) -> bool:
    return letters(name) not in ("", "s") and bool(_NAME.fullmatch(letters(name)))


def time_columns(table: Table) -> list[int]:
    return [index for index, name in enumerate(table.names) if names_time(name)]


def read_clock(table: Table) -> Clock | None:
    """Of the columns with the name of a time, the one that rises most often."""
    clocks, slip = [], None
    for index in time_columns(table):
        try:
            clocks += [clock] if (clock := _read(table, index)) else []
        except MordjaxError as error:
            slip = error
    if slip and not clocks:
        raise slip
    units = [clock.unit for clock in clocks]
    if units in ([1, 1e-9], [1, 1e-6]):
        seconds, fraction = clocks[0].times, clocks[1].times * (units[1] or 0)
        if np.nanmax(fraction) < 1 and not (seconds % 1 > 0).any():
            return clocks[0]._replace(times=seconds + fraction)
    return max(clocks, key=_rises, default=None)


def _rises(clock: Clock) -> float:
    """A duration, such as the time that a frame took to compute, falls as often as it rises."""
    steps = np.diff(clock.times)
    return abs(np.count_nonzero(steps > 0) - np.count_nonzero(steps < 0)) + 0.5 * bool((steps > 0).any())


def _read(table: Table, index: int) -> Clock | None:
    name, column = table.names[index], table.columns[index]
    if pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type):
        clock = Clock(name, _as_floats(column.cast(pa.int64())), _UNITS[column.type.unit])
    elif table.holds_text(index) and (times := _times_of_day(table, index)) is not None:
        first = str(column[int(np.isnan(times).argmin())].as_py())
        clock = Clock(name, times, 1.0, bool(_SHORTENED.fullmatch(first.strip())))
    elif table.holds_text(index):
        return None
    else:
        times = table.numbers(index)
        times[np.isinf(times)] = np.nan
        clock = Clock(name, times, _unit_of(name, times))
    return None if np.isnan(clock.times).all() else clock


def _unit_of(name: str, times: Times) -> float | None:
    latest, named = np.fmax.reduce(times, initial=0), _NAME.fullmatch(letters(name))
    if named and named["unit"]:
        return _UNITS[named["unit"]]
    unit = next((u for u in (1, 1e-3, 1e-6, 1e-9) if _SINCE_1970[0] < latest * u < _SINCE_1970[1]), None)
    # Nanoseconds since the start reach such numbers too, but then they span much of their own size.
    return unit if unit and latest - np.fmin.reduce(times[times > 0]) < latest / 1000 else None


def _times_of_day(table: Table, index: int) -> Times | None:
    """Seconds since midnight, which run on past the next. Dates are not read: 01/02 can be either of two."""
    import pyarrow.compute as pc

    try:
        runs = pc.run_end_encode(table.columns[index].cast(pa.string()).combine_chunks())
    except pa.ArrowException:
        return None
    ends = np.from_dlpack(runs.run_ends)
    if (times := _seconds_since_midnight(runs.values)) is None:
        return None
    unread = np.flatnonzero(np.isnan(times))
    if (slip := pc.index(pc.match_substring_regex(runs.values.take(unread), r"\d"), True).as_py()) >= 0:
        run = unread[slip]
        raise MordjaxError(
            f"{table.place(ends[run - 1] if run else 0)}: {table.names[index]} is "
            f"{runs.values[run].as_py()[:40]!r}, unlike the other times. Fix the cell or delete the row."
        )
    known = times[~np.isnan(times)]
    # A clock starts again at midnight, or after 12 hours or one where it shows no more than that.
    turns = np.zeros(len(known))
    for cycle in (_DAY, _DAY / 2, 3600):
        turns[1:][abs(np.diff(known) + cycle) < 60] = cycle
    times[~np.isnan(times)] = known + turns.cumsum()
    return np.repeat(times, np.diff(ends, prepend=0))


def _seconds_since_midnight(cells: Any) -> Times | None:
    """NaN for a cell with no time in it, and None if no cell has one."""
    import pyarrow.compute as pc

    with suppress(pa.ArrowInvalid):  # The usual form is much quicker this way.
        if pc.all(pc.equal(pc.count_substring(cells, ":"), 2)).as_py():
            dated = pc.binary_join_element_wise("1970-01-01 ", cells, "")
            return _as_floats(dated.cast(pa.timestamp("ns")).cast(pa.int64())) / 1e9
    attempts = (pc.extract_regex(cells, pattern) for pattern in _TIMES_OF_DAY)
    if (parts := next((parts for parts in attempts if parts.null_count < len(parts)), None)) is None:
        return None
    *whole, fraction = (pc.struct_field(parts, name) for name in "hmsf")
    digits = (*(pc.utf8_lpad(part, 2, "0") for part in whole), pc.utf8_rpad(fraction, 9, "0"))
    return np.array([3600, 60, 1, 1e-9]) @ [_as_floats(part.cast(pa.int64())) for part in digits]


def _as_floats(column: Any) -> Times:
    return Table([""], [pa.chunked_array(column)]).numbers(0)
