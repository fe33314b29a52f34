"""One recording from a file, or from a table in memory."""

import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from mordjax.capture import read_capture
from mordjax.data.backgrounds import as_background
from mordjax.data.bags import METADATA_NAME, read_bag
from mordjax.data.containers import table_from_npy, table_from_workbook
from mordjax.data.interpreting import interpret
from mordjax.data.replays import read_replay
from mordjax.data.ros_messages import Messages, recording_from_messages
from mordjax.data.rostopic import (
    TOP_BYTES,
    read_printed_messages,
    scans_from_table,
    tabulates_scans,
)
from mordjax.data.tables import Table, table_from_memory, table_from_parquet
from mordjax.data.text import table_from_text
from mordjax.data.text_blocks import open_bytes
from mordjax.data.units import parse_units
from mordjax.data.unreadable import TEXT_SUFFIXES, describe_unreadable, packets_as_text
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.fields import BAG_SUFFIXES
from mordjax.recording.workbook import WORKBOOK_SUFFIXES

CAPTURE_SUFFIXES = (".dat", ".bin")


class ReadOptions(NamedTuple):
    """What the user said about a file. A format that describes itself may ignore `columns` and `units`."""

    columns: Sequence[str]
    units: str
    frame_period: float | None
    topic: str | None = None


def _read_capture(path: Path, options: ReadOptions) -> Recording:
    return read_capture(path, frame_period=options.frame_period)


@contextmanager
def _naming(name: str, kind: str = "a table") -> Iterator[None]:
    try:
        yield
    except MordjaxError as error:
        raise MordjaxError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except (pa.ArrowException, OSError, EOFError, zlib.error) as error:
        raise MordjaxError(f"{name}: cannot be read as {kind} ({error!s:.200}). Export it again.") from None


def _read_table(parse: Callable[[Any, Sequence[str]], Table], source: Any, options: ReadOptions) -> Recording:
    name = str(source) if isinstance(source, Path) else type(source).__name__
    with _naming(name):
        table = parse(source, options.columns)
        if tabulates_scans(table.names):
            return _read_ros(scans_from_table(table), name, options)
        return interpret(table, parse_units(options.units), name, options.frame_period)


def _read_ros(messages: Messages, name: str, options: ReadOptions) -> Recording:
    sensor = (options.topic or "").partition("@")[2]
    return recording_from_messages(messages, sensor, parse_units(options.units), name, options.frame_period)


def _read_bag(path: Path, options: ReadOptions) -> Recording:
    with _naming(str(path), "a ROS bag"):
        return _read_ros(read_bag(path, (options.topic or "").partition("@")[0]), str(path), options)


def _read_text(path: Path, options: ReadOptions) -> Recording:
    """A table, or what ROS printed. With `columns`, it is always a table."""
    top = _top_of(path)
    with _naming(str(path), "text"):
        if not options.columns and (messages := read_printed_messages(path, top)):
            return _read_ros(messages, str(path), options)
        recording = _read_table(table_from_text, path, options)
        # Rows of bytes can pass for ready-made features.
        if not recording.has_points and (fault := packets_as_text(top)):
            raise MordjaxError(fault)
        return recording


def _read_replay(path: Path, options: ReadOptions) -> Recording:
    with _naming(str(path), "a replay"):
        return read_replay(path, parse_units(options.units), options.frame_period)


def _top_of(path: Path) -> bytes:
    """The first bytes, which show a file's kind. Its reader reports what keeps it from opening."""
    with suppress(OSError, EOFError, zlib.error), open_bytes(path) as file:
        return file.read(TOP_BYTES)
    return b""


READERS: dict[str, Callable[[Path, ReadOptions], Recording]] = {
    **dict.fromkeys(TEXT_SUFFIXES, _read_text),
    ".parquet": partial(_read_table, table_from_parquet),
    ".npy": partial(_read_table, table_from_npy),
    **dict.fromkeys(WORKBOOK_SUFFIXES, partial(_read_table, table_from_workbook)),
    **dict.fromkeys(CAPTURE_SUFFIXES, _read_capture),
    **dict.fromkeys(BAG_SUFFIXES, _read_bag),
    ".json": _read_replay,
}
"""The reader for each suffix. A format that is a table needs only a function that gives its `Table`."""


def read_recording(
    source: str | os.PathLike[str] | Recording | Any,
    *,
    columns: str | Sequence[str] | None = None,
    units: str | Mapping[str, str] | None = None,
    frame_period: float | None = None,
    topic: str | None = None,
) -> Recording:
    """Read a TI capture or replay, ROS data, a point table or per-frame features, into metres, m/s and dB.

    Args:
        source: a file with a suffix in `READERS`, a ROS 2 bag's folder, a pandas frame or a NumPy array.
        columns: a table's column names in order, such as `"frame x y z snr"`, in place of its header.
        units: a table's units, such as `"snr=0.1dB x=mm"`.
        frame_period: seconds from one frame to the next; by default what the file shows, or 0.1.
        topic: which topic of a ROS bag to read, where several hold points.

    >>> import numpy as np
    >>> len(read_recording(np.array([[1, 0.0, 1.0, 0.0], [2, 0.1, 1.0, 0.0]]), columns="frame x y z"))
    2
    """
    if frame_period is not None and not 0 < frame_period < math.inf:
        raise MordjaxError(f"frame_period is {frame_period}. Give it in seconds, such as 0.1.")
    if isinstance(source, Recording):
        return source if frame_period is None else replace(source, frame_period=frame_period)
    names = columns.replace(",", " ").split() if isinstance(columns, str) else list(columns or ())
    if isinstance(units, Mapping):
        units = " ".join(f"{channel}={unit}" for channel, unit in units.items())
    options = ReadOptions(names, units or "", frame_period, topic)
    if not isinstance(source, str | os.PathLike):
        return _read_table(table_from_memory, source, options)

    path = Path(source).expanduser()
    if (path / METADATA_NAME).is_file():
        return _read_bag(path, options)
    if path.is_dir():
        raise MordjaxError(f"{path} is not a file but a folder, and no ROS 2 bag. Name each recording in it.")
    if not path.is_file():
        raise MordjaxError(
            f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path."
        )
    suffix = path.suffix.lower()
    try:
        if suffix not in READERS:
            raise MordjaxError(
                f"{path}: is of an unknown kind. Give a file that ends in {', '.join(READERS)}."
            )
        return READERS[suffix](path, options)
    except MordjaxError:
        # A reader explains a file as one of its own kind, which misleads where it is of another.
        if fault := describe_unreadable(_top_of(path), suffix):
            raise MordjaxError(f"{path}: {fault}") from None
        raise


def read_background(source: str | os.PathLike[str] | Recording | Any, **options: Any) -> Recording:
    """Read a recording of the empty scene, with all its frames. The options are those of `read_recording`."""
    return as_background(read_recording(source, **options))
