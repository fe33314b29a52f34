"""Logs of TI's people-counting firmware in which a `type` column tells points from tracks.

Each row is one record of a packet, and is named after its number: v6 is a point, v7 a track, v8 an index.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

from mordjax.data.columns import letters
from mordjax.errors import MordjaxError
from mordjax.recording.notes import Note
from mordjax.recording.sheet import split_line

UNITS = {"snr": "linear", "azimuth": "rad", "elevation": "rad"}
NOTE = Note("only the rows of type v6, which are points, were read", "record types")

_TYPE = re.compile(r"v[6-9]", re.IGNORECASE)
_RENAMED = {"sx": "x", "sy": "y", "sz": "z", "na": ""}


def type_column(header: Sequence[str], lines: Sequence[str], separator: str) -> int | None:
    """Where the column stands, if these first lines are from such a log."""
    index = next((index for index, name in enumerate(header) if letters(name) == "type"), None)
    rows = (split_line(line, separator) for line in lines) if index is not None else ()
    return index if any(_TYPE.fullmatch("".join(row[index:][:1])) for row in rows) else None


def point_names(header: Sequence[str], width: int) -> list[str]:
    """A header such as `elv/px` names a point's cell, and then a track's. A point's row has `width` cells."""
    if not any("/" in name for name in header):
        raise MordjaxError(
            "mixes points (type v6) with tracks (v7), and its header does not name the cells of a point. "
            'Name them in `columns`, in order, such as "time frame type elv azimuth doppler range snr".'
        )
    names = [name.partition("/")[0].strip() for name in header]
    return [_RENAMED.get(name.lower(), name) for name in names][: width or None]


def points_filter(index: int, separator: str) -> Callable[[bytes], bytes]:
    """It empties the lines of other types, so that the rest keep their line numbers."""
    between = re.escape(separator)
    other = re.compile(rf'\n(?:[^{between}\n]*+{between}){{{index}}}[ "]*+[vV][7-9]\b[^\r\n]*'.encode())
    return partial(_emptied, other)


def _emptied(other: re.Pattern[bytes], block: bytes) -> bytes:
    return other.sub(b"\n", b"\n" + (block if b"\n" in block else block.replace(b"\r", b"\n")))[1:]
