"""The bytes of one TI packet: its header, its point layouts, and how to write one."""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.capture.profiles import ProfileFormat, encode_profile, simulated_mark
from mordjax.errors import MordjaxError
from mordjax.recording import POSITION, Frame
from mordjax.recording.channels import LIMITS

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
# After the magic word: version, length, platform, frame, clock, points, records, subframe.
HEADER = struct.Struct("<8x8I")
RECORD = struct.Struct("<2I")
PADDING = 32
SIDE_INFO = 7
SIMULATED = 0x4D4953  # Our own record, "SIM": the mark travels with the bytes wherever they are copied.

# Header word: the name that `version` prints, and the SDK major versions whose packets are known.
PLATFORMS = {
    0xA1443: ("xWR14xx", (1, 2)),
    0xA1642: ("xWR16xx", (1, 2, 3)),
    0xA1843: ("xWR18xx", (3,)),
    0xA6843: ("xWR68xx", (3,)),
    0x2943: ("AWR294X", (4,)),
    0x2944: ("AWR294X", (4,)),
    0xA6432: ("XWRL6432", (5,)),
}
AWR2944 = 0x04070001, 0x2944  # The version and platform words.
XWRL6432 = 0x05030002, 0xA6432

Columns = dict[str, NDArray[Any]]


class Layout(NamedTuple):
    """A point record: `prefix` bytes of scales, then `size` bytes a point."""

    prefix: int
    size: int
    convert: Callable[[bytes, bytes], Columns]
    """From each point's bytes and its packet's prefix, repeated for every point."""


def _rows(data: bytes, dtype: str, *names: str) -> Columns:
    table = np.frombuffer(data, dtype)
    return {name: table[field] for name, field in zip(names, table.dtype.names or (), strict=True)}


def _scaled(columns: Columns, units: Columns) -> Columns:
    return {name: values * units[name] for name, values in columns.items()}


def _cartesian(columns: Columns) -> Columns:
    distance, azimuth, elevation = (columns.pop(name) for name in ("range", "azimuth", "elevation"))
    flat = distance * np.cos(elevation)
    x, y, z = flat * np.sin(azimuth), flat * np.cos(azimuth), distance * np.sin(elevation)
    return {"x": x, "y": y, "z": z, **columns}


def _floats(points: bytes, _: bytes) -> Columns:
    return _rows(points, "<f4,<f4,<f4,<f4", *POSITION, "velocity")


def _spherical_floats(points: bytes, _: bytes) -> Columns:
    return _cartesian(_rows(points, "<f4,<f4,<f4,<f4", "range", "azimuth", "elevation", "velocity"))


def _fixed_point(points: bytes, prefixes: bytes) -> Columns:
    raw = _rows(points, "<u2,<i2,<u2,<i2,<i2,<i2", "range_bin", "doppler_bin", "intensity", *POSITION)
    metre = 0.5 ** np.frombuffer(prefixes, "<u2")[1::2]
    position = {axis: raw[axis] * metre for axis in POSITION}
    return {**position, "doppler_bin": raw["doppler_bin"], "intensity": raw["intensity"]}


def _compact(points: bytes, prefixes: bytes) -> Columns:
    units = _rows(prefixes, "<f4,<f4,<f4,<f4,V4", "x", "velocity", "snr", "noise", "counts")
    raw = _rows(points, "<i2,<i2,<i2,<i2,u1,u1", *POSITION, "velocity", "snr", "noise")
    return _scaled(raw, {**units, "y": units["x"], "z": units["x"]})


def _compact_spherical(points: bytes, prefixes: bytes) -> Columns:
    # This firmware's SNR is a power ratio. It is kept as `intensity`, which stored models read.
    names = ("elevation", "azimuth", "velocity", "range", "intensity")
    raw, units = _rows(points, "i1,i1,<i2,<u2,<u2", *names), _rows(prefixes, "<f4,<f4,<f4,<f4,<f4", *names)
    columns = _cartesian(_scaled(raw, units))
    # A ratio of 0 has no logarithm, and is no reason to lose the point.
    return columns | {"snr": np.clip(10 * np.log10(columns["intensity"]), *LIMITS["snr"])}


FIXED_POINT = Layout(4, 12, _fixed_point)
OLD_LAYOUTS = {1: FIXED_POINT}
LAYOUTS = {
    1: Layout(0, 16, _floats),
    301: Layout(20, 10, _compact),
    1000: Layout(0, 16, _spherical_floats),
    1020: Layout(20, 8, _compact_spherical),
}

# Frame number, point count, layout, point record, SNR and noise record, the profile's format and its record.
# A plain tuple, for speed. A count with no layout is of points that the radar kept back.
Packet = tuple[int, int, Layout | None, bytes, bytes, ProfileFormat | None, bytes]


def to_channels(packets: Sequence[Packet], doppler_step: float | None) -> dict[str, NDArray[np.float32]]:
    """The points of packets that share a layout, end to end, in metres, m/s and dB."""
    _, counts, layouts, records, sides, *_ = zip(*packets, strict=True)
    prefix, _, convert = layouts[0]
    prefixes = b""
    if prefix:
        prefixes = b"".join([record[:prefix] * count for record, count in zip(records, counts, strict=True)])
        records = tuple([record[prefix:] for record in records])
    with np.errstate(all="ignore"):  # A garbled scale gives impossible points, which a recording drops.
        columns = convert(b"".join(records), prefixes)
        bins = columns.pop("doppler_bin", None)
        if bins is not None and doppler_step:
            columns["velocity"] = bins * doppler_step
        for name, tenths in _rows(b"".join(sides), "<i2,<i2", "snr", "noise").items() if sides[0] else ():
            columns[name] = tenths / 10
        return {name: values.astype(np.float32) for name, values in columns.items()}


def encode_packet(
    number: int, points: int, records: Sequence[tuple[int, bytes]], firmware: tuple[int, int] = AWR2944
) -> bytes:
    """A padded packet with the 40-byte header, from (type, payload) records."""
    version, platform = firmware
    body = b"".join(RECORD.pack(kind, len(payload)) + payload for kind, payload in records)
    body += bytes(-(HEADER.size + len(body)) % PADDING)
    header = HEADER.pack(
        version, HEADER.size + len(body), platform, number % 2**32, 0, points, len(records), 0
    )
    return MAGIC + header[len(MAGIC) :] + body


def encode_frame(frame: Frame, *, firmware: tuple[int, int] = AWR2944, simulated: bool = False) -> bytes:
    """A frame as SDK 3 and later send it, by default from an AWR2944. SNR and noise round to 0.1 dB."""
    channels = frame.channels
    count = len(channels.get("x", ()))
    records = [(SIMULATED, simulated_mark(frame.profile))] if simulated else []

    def table(*names: str) -> NDArray[np.float64]:
        if missing := [name for name in names if name not in channels]:
            raise MordjaxError(f"frame {frame.number} has no {missing[0]}, which a packet must carry.")
        return np.column_stack([channels[name] for name in names]).astype(np.float64)

    if count:
        records.append((1, table(*POSITION, "velocity").astype("<f4").tobytes()))
        if "snr" in channels:
            records.append((SIDE_INFO, np.rint(table("snr", "noise") * 10).astype("<i2").tobytes()))
    if frame.profile is not None:
        records.append(encode_profile(frame.profile, *firmware))
    return encode_packet(frame.number, count, records, firmware)


def firmware_name(version: int, platform: int) -> str:
    chip = PLATFORMS[platform][0] if platform in PLATFORMS else f"platform 0x{platform:X}"
    return f"{chip}, SDK {'.'.join(map(str, version.to_bytes(4)))}"
