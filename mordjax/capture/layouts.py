"""The layouts of TI's point records, and their conversion to metres, m/s and dB."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.recording import POSITION
from mordjax.recording.channels import ratio_channels

Columns = dict[str, NDArray[Any]]


@dataclass(frozen=True, slots=True)
class Layout:
    """A point record: `prefix` bytes of scales, then `size` bytes a point."""

    prefix: int
    size: int
    convert: Callable[[bytes, bytes], Columns]
    """From each point's bytes and its packet's prefix, repeated for every point."""
    fits: Callable[[bytes, int], bool] | None = None
    """Whether a record of the right size for this many points is in this layout, and not in another."""


def rows(data: bytes, dtype: str, *names: str) -> Columns:
    table = np.frombuffer(data, dtype)
    return {name: table[field] for name, field in zip(names, table.dtype.names or (), strict=True)}


def _float_rows(data: bytes, *names: str) -> Columns:
    return rows(data, ",".join(["<f4"] * len(names)), *names)


def _scaled(columns: Columns, units: Columns) -> Columns:
    return {name: values * units[name] for name, values in columns.items()}


def _cartesian(columns: Columns) -> Columns:
    distance, azimuth, elevation = columns.pop("range"), columns.pop("azimuth"), columns.pop("elevation", 0)
    flat = distance * np.cos(elevation)
    x, y, z = flat * np.sin(azimuth), flat * np.cos(azimuth), distance * np.sin(elevation)
    return {"x": x, "y": y, "z": z, **columns}


def _with_snr(columns: Columns) -> Columns:
    return columns | ratio_channels(columns["intensity"])


def _floats(points: bytes, _: bytes) -> Columns:
    return _float_rows(points, *POSITION, "velocity")


def _spherical_floats(points: bytes, _: bytes) -> Columns:
    return _cartesian(_float_rows(points, "range", "azimuth", "elevation", "velocity"))


def _q_step(prefixes: bytes) -> NDArray[np.float64]:
    return 0.5 ** np.frombuffer(prefixes, "<u2")[1::2]


def _repeats_count(record: bytes, count: int) -> bool:
    return record[0] + 256 * record[1] == count


def _fixed_point(points: bytes, prefixes: bytes) -> Columns:
    raw = rows(points, "<u2,<i2,<u2,<i2,<i2,<i2", "range_bin", "doppler_bin", "intensity", *POSITION)
    step = _q_step(prefixes)
    position = {axis: raw[axis] * step for axis in POSITION}
    return {**position, "doppler_bin": raw["doppler_bin"], "intensity": raw["intensity"]}


def _automotive(axes: int, points: bytes, prefixes: bytes) -> Columns:
    raw = rows(points, "<i2,<u2" + ",<i2" * axes, "velocity", "intensity", *POSITION[:axes])
    step = _q_step(prefixes)
    scaled = {name: raw.get(name, 0) * step for name in (*POSITION, "velocity")}
    return scaled | {"intensity": raw["intensity"]}


def _compact(points: bytes, prefixes: bytes) -> Columns:
    units = rows(prefixes, "<f4,<f4,<f4,<f4,V4", "x", "velocity", "snr", "noise", "counts")
    raw = rows(points, "<i2,<i2,<i2,<i2,u1,u1", *POSITION, "velocity", "snr", "noise")
    return _scaled(raw, {**units, "y": units["x"], "z": units["x"]})


def _compact_spherical(points: bytes, prefixes: bytes) -> Columns:
    names = ("elevation", "azimuth", "velocity", "range", "intensity")
    raw = rows(points, "i1,i1,<i2,<u2,<u2", *names)
    return _with_snr(_cartesian(_scaled(raw, _float_rows(prefixes, *names))))


def _compact_polar(points: bytes, prefixes: bytes) -> Columns:
    names = ("azimuth", "velocity", "range", "intensity")
    columns = _scaled(rows(points, "i1,i1,<u2,<u2", *names), _float_rows(prefixes, *names))
    return _with_snr(_cartesian(columns | {"azimuth": np.radians(columns["azimuth"])}))


def _starts_with_units(record: bytes, _: int) -> bool:
    *others, snr = struct.unpack_from("<4f", record)
    return 0 < snr < 1 and all(1e-6 < unit < 10 for unit in others)


def _counting_floats(*angles: str) -> Layout:
    """No header tells these labs apart, and 80 bytes are five points of one and four of the other."""
    names = ("range", *angles, "velocity", "intensity")

    def fits(record: bytes, count: int) -> bool:
        table = np.frombuffer(record, "<f4").reshape(count, -1)
        return bool((abs(table[:, 1:-2]) <= math.pi).all() and (table[:, -1] >= 1).all())

    return Layout(0, 4 * len(names), lambda data, _: _with_snr(_cartesian(_float_rows(data, *names))), fits)


FLOATS = Layout(0, 16, _floats)
SPHERICAL_FLOATS = Layout(0, 16, _spherical_floats)
FIXED_POINT = Layout(4, 12, _fixed_point, _repeats_count)
COMPACT = Layout(20, 10, _compact)
COMPACT_SPHERICAL = Layout(20, 8, _compact_spherical)
AUTOMOTIVE = tuple(Layout(4, 4 + 2 * axes, partial(_automotive, axes), _repeats_count) for axes in (2, 3))
OLDER_COUNTING = (
    _counting_floats("azimuth"),
    _counting_floats("azimuth", "elevation"),
    Layout(16, 6, _compact_polar, _starts_with_units),
)
