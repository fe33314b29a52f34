"""A stretch of a file: how its `start` and `end` are written, and where in the file they lie."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mordjax.errors import MordjaxError
from mordjax.recording.log import EMPTY, FrameLog
from mordjax.recording.sheet import MISSING, value_text

BOUNDS = ("start", "end")

_SAMPLED_CELLS = 2000
_FRAME = re.compile(r"([+-]?[0-9]{1,18})(\.00?)?")
_SECONDS = re.compile(r"([+-]?(?:[0-9]{1,9}(?:[.,][0-9]*)?|[.,][0-9]+)) ?(s|secs?|seconds?)", re.IGNORECASE)
_QUANTITY = re.compile(r"[+-]?[0-9.:]+ ?[a-z]{0,7}", re.IGNORECASE)
# As in 20240131 or 31.1.2024, or the seconds since 1970.
_DATE = re.compile(r"(19|20)\d\d[01]\d[0-3]\d|\d+\.\d+\.\d+|\d{10,}(\.\d*)?")


class Seconds(float):
    """A time from the file's start, as against a frame number."""

    def __str__(self) -> str:
        return f"{self:g}s"


Bound = int | Seconds | None


class Stretch(NamedTuple):
    """Where a recording that was cut from a file lies in it."""

    file: str
    start: int
    """Its first frame's number, even if that frame is empty."""
    end: int
    """Its last frame's number."""
    ticks: tuple[int, int]
    """The time from the file's start to its first frame and to its last, in frame periods."""
    file_id: str
    """Equal for the stretches of one file, whatever they call it."""


def parse_bound(name: str, value: object) -> Bound:
    """A frame number, seconds such as `12.5s`, or None for an empty cell."""
    if value is None or type(value) in (int, Seconds):
        return value  # type: ignore[return-value]
    text = value_text(value)
    if frame := _FRAME.fullmatch(text):
        return int(frame[1])
    if seconds := _SECONDS.fullmatch(text):
        return Seconds(seconds[1].replace(",", "."))
    if not text or text.lower() in MISSING:
        return None
    raise MordjaxError(f"{name} is {text[:40]!r}. Write a frame number, or seconds such as 12.5s.")


def is_quantity(cell: str) -> bool:
    """Whether a cell could have been meant as a place in a file, as `12.5` or `1:30` could."""
    return bool(_QUANTITY.fullmatch(cell)) and not _DATE.fullmatch(cell)


def are_bounds(paths: Sequence[str], columns: Sequence[Sequence[str]]) -> bool:
    """Whether a manifest's `start` and `end`, or the one that it has, cut its files or are factors.

    Most cells decide, so that a slip in one is refused and does not change what the column means.
    """
    cells = [cell for column in columns for cell in column if cell and cell.lower() not in MISSING]
    cells = cells[:: 1 + len(cells) // _SAMPLED_CELLS]
    if len(set(zip(paths, *columns, strict=True))) > len(set(paths)):
        fitting = sum(map(is_quantity, cells))
    else:
        # One column of plain numbers, in a manifest that names each file once, is as likely to be a factor.
        forms = (_SECONDS, _FRAME) if len(columns) == len(BOUNDS) else (_SECONDS,)
        fitting = sum(any(form.fullmatch(c) for form in forms) and not _DATE.fullmatch(c) for c in cells)
    return 2 * fitting >= len(cells)


def blank_log(start: Bound, end: Bound, frame_period: float) -> FrameLog:
    """For a table with no rows: any stretch of it is all empty frames, which count from 0."""
    if end is None:
        raise MordjaxError("has no frames to show where it ends. Give an end.")
    first, last = (round(b / frame_period) if isinstance(b, Seconds) else b or 0 for b in (start, end))
    return FrameLog.of(np.unique(np.maximum([0, first, first + 1, last], 0)), EMPTY)


def find_ticks(
    log: FrameLog, extent: tuple[int, int], start: Bound, end: Bound, frame_period: float
) -> tuple[int, int]:
    """The ticks of a stretch's first and last frame, in a recording that has the ticks of `extent`.

    In seconds, a stretch stops just before its end, so that `0s` to `5s` and `5s` to `9s` share no frame.
    """
    low, high = first, last = extent
    if isinstance(start, Seconds):
        first = low + round(start / frame_period)
    elif start is not None:
        first = _tick_of(log, extent, "start", start)
    if isinstance(end, Seconds):
        last = low + round(end / frame_period) - 1
        if last < first and end >= (start if isinstance(start, Seconds) else (first - low) * frame_period):
            last = first  # Less than a frame period is still one frame.
        if high < last < high + log.step:
            last = high
    elif end is not None:
        last = _tick_of(log, extent, "end", end)
    for name, bound, tick in (("start", start, first), ("end", end, last)):
        if not low <= tick <= high:
            length = (high - low + log.step) * frame_period
            raise MordjaxError(
                f"{name} is {bound}, outside its {length:g} s at {frame_period:g} s a frame. "
                f"Correct {name}, or frame_period."
            )
    if last < first:
        raise MordjaxError(f"the stretch ends at {end}, before it starts at {start}. Correct start or end.")
    return first, last


def _tick_of(log: FrameLog, extent: tuple[int, int], name: str, number: int) -> int:
    ticks = [tick + number - first for tick, first, last in log.parts if first <= number <= last]
    ticks = [tick for tick in ticks if extent[0] <= tick <= extent[1]]
    if len(ticks) > 1:
        raise MordjaxError(
            f"{name} is {number}, which is ambiguous: the frame counter resets, and passes {number} "
            f"{len(ticks):,} times. Give seconds from the file's start, such as 12.5s."
        )
    if not ticks:
        first, last = (locate(log, tick)[1] for tick in extent)
        resets = ", with a reset of the counter" if log.parts[1:] else ""
        raise MordjaxError(
            f"{name} is {number}, outside its frames, {first} to {last}{resets}. Correct {name}."
        )
    return ticks[0]


def locate(log: FrameLog, tick: int) -> tuple[int, int]:
    """Which part between resets a tick is in, and its frame number there."""
    part = max(bisect_right(log.parts, tick, key=lambda part: part[0]) - 1, 0)
    return part, log.parts[part][1] + tick - log.parts[part][0]


def describe_stretch(log: FrameLog, file: str, first: int, last: int, file_id: str) -> tuple[str, Stretch]:
    """A stretch and its name, with zeros in front of the numbers so that names sort by position."""
    (part, start), (_, end) = locate(log, first), locate(log, last)
    digits = len(str(log.parts[part][2]))
    counted = f"part {part + 1:0{len(str(len(log.parts)))}}, " if len(log.parts) > 1 else ""
    name = f"{file} ({counted}frames {start:0{digits}}-{end:0{digits}})"
    return name, Stretch(file, start, end, (first, last), file_id)
