"""One recording from a file, or from a table in memory."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from mordjax.data.backgrounds import as_background
from mordjax.data.interpreting import interpret
from mordjax.data.tables import Table, table_from_memory, table_from_parquet
from mordjax.data.text import table_from_text
from mordjax.data.units import parse_units
from mordjax.errors import MordjaxError
from mordjax.recording import Recording

CAPTURE_SUFFIXES = (".dat", ".bin")


class ReadOptions(NamedTuple):
    """What the user said about a file. A format that describes itself may ignore `columns` and `units`."""

    columns: Sequence[str]
    units: str
    frame_period: float | None
    topic: str | None = None


def _read_capture(path: Path, options: ReadOptions) -> Recording:
    from mordjax.capture import read_capture

    return read_capture(path, frame_period=options.frame_period)


def _read_table(parse: Callable[[Any, Sequence[str]], Table], source: Any, options: ReadOptions) -> Recording:
    name = str(source) if isinstance(source, Path) else type(source).__name__
    try:
        table = parse(source, options.columns)
        return interpret(table, parse_units(options.units), name, options.frame_period)
    except MordjaxError as error:
        raise MordjaxError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None
    except (pa.ArrowException, OSError) as error:
        raise MordjaxError(f"{name}: cannot be read as a table ({error!s:.200}). Export it again.") from None


READERS: dict[str, Callable[[Path, ReadOptions], Recording]] = {
    **dict.fromkeys((".csv", ".tsv", ".txt", ".gz"), partial(_read_table, table_from_text)),
    ".parquet": partial(_read_table, table_from_parquet),
    **dict.fromkeys(CAPTURE_SUFFIXES, _read_capture),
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
    """Read a raw TI capture, a point table or a table of per-frame features, into metres, m/s and dB.

    Args:
        source: a `.dat`, `.bin`, `.csv`, `.csv.gz` or `.parquet` file, a pandas frame or a NumPy array.
        columns: a table's column names in order, such as `"frame x y z snr"`, in place of its header.
        units: a table's units, such as `"snr=0.1dB x=mm"`.
        frame_period: seconds from one frame to the next; by default a capture's own, or 0.1.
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
    if path.is_dir():
        raise MordjaxError(f"{path} is not a file but a folder. Name each recording in it.")
    if not path.is_file():
        raise MordjaxError(
            f"{path} {'is not a file' if path.exists() else 'does not exist'}. Check the path."
        )
    if path.suffix.lower() not in READERS:
        raise MordjaxError(f"{path}: is of an unknown kind. Give a file that ends in {', '.join(READERS)}.")
    return READERS[path.suffix.lower()](path, options)


def read_background(source: str | os.PathLike[str] | Recording | Any, **options: Any) -> Recording:
    """Read a recording of the empty scene, with all its frames. The options are those of `read_recording`."""
    return as_background(read_recording(source, **options))
