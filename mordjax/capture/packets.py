"""The bytes of one TI packet: its header, its points, and how to write one."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.capture.layouts import Layout, rows
from mordjax.capture.profiles import ProfileFormat, encode_profile, simulated_mark
from mordjax.errors import MordjaxError
from mordjax.recording import POSITION, Frame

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
    0x2E44: ("AWR2X44P", (4,)),
    0xA6432: ("XWRL6432", (5,)),
    0xA6844: ("XWRL684x", (5, 6)),
}
AWR2944 = 0x04070001, 0x2944  # The version and platform words.
XWRL6432 = 0x05030002, 0xA6432
XWRL6844 = 0x06000005, 0xA6844
LOW_POWER_SDK = 5  # The first major version of the SDK for the xWRL chips.


class Packet(NamedTuple):
    """An accepted packet, with its records still as bytes."""

    number: int
    point_count: int
    layout: Layout | None
    """None where it carries no point. A count beside it is of points that the radar kept back."""
    points: bytes
    scales: bytes
    """The prefix of the points' record, once for each point."""
    side_info: bytes
    """The record of SNR and noise."""
    profile_format: ProfileFormat | None
    profile: bytes
    skips_empty_frames: bool


def to_channels(packets: Sequence[Packet], doppler_step: float | None) -> dict[str, NDArray[np.float32]]:
    """The points of packets that share a layout, end to end, in metres, m/s and dB."""
    _, _, layouts, points, scales, sides, *_ = zip(*packets, strict=True)
    with np.errstate(all="ignore"):  # A garbled scale gives impossible points, which a recording drops.
        columns = layouts[0].convert(b"".join(points), b"".join(scales))
        bins = columns.pop("doppler_bin", None)
        if bins is not None and doppler_step:
            columns["velocity"] = bins * doppler_step
        if sides[0]:
            tenths = rows(b"".join(sides), "<i2,<i2", "snr", "noise")
            columns |= {name: values / 10 for name, values in tenths.items()}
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


def firmware_of(header: tuple[int, ...]) -> tuple[int, int]:
    """The version and platform words. The 52-byte header has its platform where others have their length."""
    return header[0], header[1 if header[1] in PLATFORMS else 2]


def firmware_name(version: int, platform: int) -> str:
    chip = PLATFORMS[platform][0] if platform in PLATFORMS else f"platform 0x{platform:X}"
    return f"{chip}, SDK {'.'.join(map(str, version.to_bytes(4)))}"
