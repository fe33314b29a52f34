"""The packet format of each demo and lab, and the check that a packet is in one.

No header names its lab, so the formats of a chip are tried in turn. Only the right one adds up.
"""

import struct
from collections.abc import Mapping
from dataclasses import dataclass

from mordjax.capture import layouts
from mordjax.capture.layouts import Layout
from mordjax.capture.packets import PADDING, PLATFORMS, RECORD, SIDE_INFO, SIMULATED, firmware_of
from mordjax.capture.profiles import profile_record
from mordjax.recording import MAX_FRAME_POINTS

MAX_RECORDS = 64
LONG_RANGE_POINTS = 250
"""Long Range People Detection sends no more than these, though its header counts them all."""


@dataclass(frozen=True, slots=True)
class PacketFormat:
    header_size: int
    points: Mapping[int, tuple[Layout, ...]]
    """For each type of record that holds points, the layouts that it may have."""
    side_info: int | None = None
    profile: int | None = None
    counts_record_headers: bool = False
    """Whether a record's length includes its own 8 bytes. Such packets have no padding."""


_unpack_record = RECORD.unpack_from
_DEMO_POINTS = {
    1: (layouts.FLOATS,),
    301: (layouts.COMPACT,),
    1000: (layouts.SPHERICAL_FLOATS,),
    1020: (layouts.COMPACT_SPHERICAL,),
}
AREA_SCANNER = PacketFormat(44, {1: (layouts.SPHERICAL_FLOATS,)}, SIDE_INFO, profile_record(3))
_PEOPLE_COUNTING = PacketFormat(48, {6: (layouts.COMPACT_SPHERICAL,)}, counts_record_headers=True)
_SHORT_RANGE = PacketFormat(40, {1: layouts.AUTOMOTIVE})
_OLDER_COUNTING = PacketFormat(52, {6: layouts.OLDER_COUNTING}, counts_record_headers=True)
_OLDER_LONG_RANGE = PacketFormat(52, {6: (layouts.SPHERICAL_FLOATS,)}, side_info=9)


def formats_of(header: tuple[int, ...]) -> list[PacketFormat]:
    """The formats to try for a packet with this header, the likeliest first."""
    version, platform = firmware_of(header)
    major = version >> 24
    if platform not in PLATFORMS or major not in PLATFORMS[platform][1]:
        return []
    if header[1] == platform:
        return [_OLDER_COUNTING, _OLDER_LONG_RANGE]
    if major < 3:
        has_subframes = platform != 0xA1443 and version >> 16 != 0x0100
        demo = PacketFormat(36 + 4 * has_subframes, {1: (layouts.FIXED_POINT,)}, None, profile_record(major))
        return [demo, _SHORT_RANGE]
    # The scale of the xWRL6844's profile is not known.
    demo = PacketFormat(40, _DEMO_POINTS, SIDE_INFO, None if platform == 0xA6844 else profile_record(major))
    # A header with a checksum goes first, as an empty packet of that lab can pass for the demo's.
    return [_PEOPLE_COUNTING, demo, AREA_SCANNER, _SHORT_RANGE] if major == 3 else [demo]


# Frame, subframe, points counted, points sent, their layout, their record, the SNR and noise record,
# the profile's record, the virtual radar's mark, the types of all records. A plain tuple, for speed.
Contents = tuple[int, int, int, int, Layout | None, bytes, bytes, bytes, bytes | None, list[int]]


def unpack(
    form: PacketFormat, buffer: bytes, start: int, end: int, header: tuple[int, ...]
) -> Contents | None:
    """What the packet holds, if its records fill it and its points agree with its header."""
    header_size, point_records, counts_headers = form.header_size, form.points, form.counts_record_headers
    at = start + header_size
    _, _, _, number, _, counted, records, subframe = header
    if header_size != 40:
        if at > end or (header_size >= 48 and not _has_checksum(buffer, start, header_size)):
            return None
        if header_size >= 48:
            number, subframe, records = struct.unpack_from("<2I16xH", buffer, at - 28)
            counted = -1  # These headers have no count.
        elif header_size == 36:
            subframe = 0
    if records > MAX_RECORDS or counted > MAX_FRAME_POINTS:
        return None

    points = side = profile = b""
    candidates, mark, kinds, overhead = None, None, [], 0 if counts_headers else 8
    for _ in range(records):
        if (payload := at + 8) > end:
            return None
        kind, size = _unpack_record(buffer, at)
        at += size + overhead
        kinds.append(kind)
        if kind in point_records:
            candidates, points = point_records[kind], buffer[payload:at]
        elif kind == form.side_info:
            side = buffer[payload:at]
        elif kind == form.profile and not profile:
            profile = buffer[payload:at]
        elif kind == SIMULATED:
            mark = bytes(buffer[payload:at][:16])
    if not 0 <= end - at < (1 if counts_headers else PADDING):
        return None
    if not candidates or not (counted or len(points) > candidates[0].prefix):
        return number, subframe, max(counted, 0), 0, None, b"", b"", profile, mark, kinds

    for layout in candidates:
        prefix, size, fits = layout.prefix, layout.size, layout.fits
        count = counted
        if count < 0 or len(points) != prefix + count * size:
            count, rest = divmod(len(points) - prefix, size)
            is_capped = count == LONG_RANGE_POINTS < counted
            if rest or not (is_capped or (counted < 0 <= count <= MAX_FRAME_POINTS)):
                continue
        if not count:
            return number, subframe, 0, 0, None, b"", b"", profile, mark, kinds
        if (not side or len(side) == 4 * count) and (not fits or fits(points, count)):
            return number, subframe, counted, count, layout, points, side, profile, mark, kinds
    return None


def _has_checksum(buffer: bytes, start: int, size: int) -> bool:
    *words, checksum = struct.unpack_from(f"<{size // 2}H", buffer, start)
    total = sum(words)
    return bool(checksum == ~((total >> 16) + total) & 0xFFFF)
