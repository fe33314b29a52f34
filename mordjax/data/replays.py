"""The `replay_N.json` files that TI's Industrial and Applications Visualizers save."""

import json
import re
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from mordjax.capture.config import Config
from mordjax.data.point_logs import (
    MAX_POINTS,
    check_size,
    check_text_size,
    recording_from_frames,
)
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, Recording
from mordjax.recording.channels import Values, ratio_channels
from mordjax.recording.clock import measure_period
from mordjax.recording.notes import Note

MAX_VALUE_CHARACTERS = 16 * 2**20
"""For one frame, or the .cfg."""
CHUNK_CHARACTERS = 2**20

_COLUMNS = ("x", "y", "z", "velocity", "snr", "noise")
_WRONG_LENGTH = 3
"""The one error after which the visualizer has parsed the whole packet. Some firmware always causes it."""
_LONGEST_STATED_PERIOD = 3600.0
"""In seconds. A .cfg that states more is damaged."""
_SPACE = re.compile(r"\s*")
_NOT_A_REPLAY = (
    "is JSON, but no replay of TI's Industrial or Applications Visualizer, whose frames each have a "
    "frameData. Save its points as a table with the columns frame, x, y and z."
)


class _CutShortError(Exception):
    """The text ended inside a value."""


class _JsonStream:
    """Parses JSON one value at a time. A replay takes about ten times the space of its points."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self._text, self._at = file, "", 0
        self._decode = json.JSONDecoder().raw_decode

    def _read_more(self) -> bool:
        if (held := len(self._text) - self._at) > MAX_VALUE_CHARACTERS:
            raise MordjaxError(
                f"has a frame or other value of over {MAX_VALUE_CHARACTERS >> 20} MiB, the limit."
            )
        if more := self._file.read(max(CHUNK_CHARACTERS, held)):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def peek(self) -> str:
        """The next character that is no white space, or "" at the end."""
        while True:
            self._at = _SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def expect(self, marks: str) -> str:
        if not (mark := self.peek()):
            raise _CutShortError
        if mark not in marks:
            raise self._invalid(self._at)
        self._at += 1
        return mark

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                # A number at the end of what was read may go on.
                if end < len(self._text) - 2 or not self._read_more():
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                rest = self._text[error.pos :].strip()
                if len(rest) > len("-Infinity") and not error.msg.startswith("Unterminated string"):
                    raise self._invalid(error.pos) from None
                if not self._read_more():
                    raise _CutShortError from None
            except (RecursionError, ValueError):
                raise MordjaxError(
                    "is nested too deeply, or has too long a number, to be a replay."
                ) from None

    def members(self, brackets: str) -> Iterator[None]:
        """Stops before each member of a list or an object, which the caller then takes."""
        self.expect(brackets[0])
        if self.peek() == brackets[1]:
            self.expect(brackets[1])
            return
        yield
        while self.expect("," + brackets[1]) == ",":
            yield

    def _invalid(self, position: int) -> MordjaxError:
        near = " ".join(self._text[position : position + 200].split())[:40]
        return MordjaxError(f"is not valid JSON at {near!r}. Fix it there, or save it again.")


def _entries(stream: _JsonStream, about: dict[str, Any]) -> Iterator[Any]:
    """Each member of `data`, or of a bare list. The `cfg` and the `device` go to `about`."""
    if stream.peek() not in ("[", "{"):
        raise MordjaxError("is not JSON, or is empty. Give a replay as the visualizer saved it.")
    if stream.peek() == "[":
        yield from (stream.value() for _ in stream.members("[]"))
    else:
        for _ in stream.members("{}"):
            key = stream.value()
            stream.expect(":")
            if key == "data" and stream.peek() == "[":
                yield from (stream.value() for _ in stream.members("[]"))
            else:
                value = stream.value()
                if key in ("cfg", "device"):
                    about[key] = value
    if stream.peek():
        raise MordjaxError("holds more than one JSON document. Give each replay as a file of its own.")


class _Frames:
    """The frames read so far, packed."""

    def __init__(self) -> None:
        self.numbers, self.counts, self.times, self.points = array("q"), array("q"), array("d"), array("f")
        self.entries = self.unreadable = 0

    def add(self, entry: Any) -> None:
        if not isinstance(entry, dict) or not isinstance(frame := entry.get("frameData"), dict):
            raise MordjaxError(_NOT_A_REPLAY)
        self.entries += 1
        check_size(len(self.points) // len(_COLUMNS), self.entries)
        try:
            if not frame or int(frame.get("error", 0)) not in (0, _WRONG_LENGTH):
                self.unreadable += 1
                return
            # Rows are made for the count in the packet's header, and those past the parsed points stay blank.
            rows = frame.get("pointCloud", [])[: int(frame.get("numDetectedPoints", MAX_POINTS))]
            rows = [row[:6] if len(row) > 5 else [*row, 0, 0][:6] for row in rows if row[0] or row[1]]
            points = array("f", chain.from_iterable(rows))
            if len(points) != len(_COLUMNS) * len(rows):
                raise ValueError
            self.numbers.append(int(frame.get("frameNum", self.entries)) % 2**32)
            time = entry.get("timestamp")
            self.times.append(time if isinstance(time, int | float) else 0)
        except (TypeError, ValueError, LookupError, OverflowError):
            raise MordjaxError(
                f"entry {self.entries:,} of its data is not as the visualizer saves it, with a frameNum "
                "and a pointCloud whose rows begin with x, y, z and Doppler. Fix it or delete it."
            ) from None
        self.points += points
        self.counts.append(len(rows))

    def period(self) -> float | None:
        """Some versions count their time in seconds, and some in milliseconds."""
        times, numbers = np.asarray(self.times), np.asarray(self.numbers)
        return measure_period(times / 1000, numbers) or measure_period(times, numbers)


@np.errstate(all="ignore")
def read_replay(path: Path, units: Mapping[str, str], frame_period: float | None) -> Recording:
    check_text_size(path)
    about: dict[str, Any] = {}
    frames, notes = _Frames(), []
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        try:
            for entry in _entries(_JsonStream(file), about):
                frames.add(entry)
        except _CutShortError:
            if not frames.numbers:
                raise MordjaxError("is cut short before its first whole frame. Save it again.") from None
            notes.append(Note("it is cut short; its whole frames were read", "cut line"))
    if not frames.numbers:
        raise MordjaxError(
            "has no frame that the visualizer could parse." if frames.entries else _NOT_A_REPLAY
        )
    if frames.unreadable:
        notes.append(
            Note(f"{frames.unreadable:,} frames that the visualizer could not parse were left out", "lost")
        )
    values = dict(zip(_COLUMNS, np.asarray(frames.points).reshape(-1, len(_COLUMNS)).T, strict=True))
    channels, read_as = _channels(values, str(about.get("device")), "snr" in units)
    stated_period, mounting = _from_config(about.get("cfg"))
    recording = recording_from_frames(
        np.asarray(frames.numbers),
        np.asarray(frames.counts),
        channels,
        units,
        name=str(path),
        frame_period=frame_period or stated_period or frames.period() or FRAME_PERIOD,
        notes=[*notes, *read_as, *mounting],
    )
    # A replay lists its empty frames, so a number that is missing was lost.
    return replace(recording, log=replace(recording.file_log, is_complete=True))


def _channels(
    values: dict[str, Values], device: str, is_stated: bool
) -> tuple[dict[str, Values], list[Note]]:
    """A level that the radar did not send stays 0. Only the tracking firmware sends an SNR and no noise."""
    channels = {
        name: column for name, column in values.items() if name not in ("snr", "noise") or column.any()
    }
    if is_stated or "snr" not in channels or "noise" in channels or re.search(r"L[\dx]{4}", device):
        return channels, []
    note = Note("snr was read as the tracking firmware's power ratio, and converted to dB", "unit", "snr")
    return channels | ratio_channels(channels["snr"]), [note]


def _from_config(lines: Any) -> tuple[float | None, list[Note]]:
    """The frame period, and a note on the radar's mounting. A replay is of use without its .cfg."""
    with suppress(MordjaxError, TypeError):
        config = Config.parse(lines if isinstance(lines, str) else "\n".join(lines))
        text = (
            "its .cfg has a sensorPosition, so the visualizer may have saved the points tilted and raised "
            "by it, unlike those of a live radar"
        )
        notes = [Note(text, "axes")] if any(map(any, config.arguments("sensorPosition"))) else []
        period = config.frame_period
        return (period if period and period <= _LONGEST_STATED_PERIOD else None), notes
    return None, []
