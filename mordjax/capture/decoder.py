"""The one incremental decoder, for files and live ports alike."""

import struct
from functools import lru_cache

from mordjax.capture.config import Config
from mordjax.capture.packets import (
    FIXED_POINT,
    HEADER,
    LAYOUTS,
    MAGIC,
    OLD_LAYOUTS,
    PADDING,
    PLATFORMS,
    RECORD,
    SIDE_INFO,
    SIMULATED,
    Packet,
    firmware_name,
    to_channels,
)
from mordjax.capture.profiles import ProfileDecoder, ProfileFormat, profile_record
from mordjax.recording import MAX_FRAME_POINTS, Frame
from mordjax.recording.notes import Note

MAX_PACKET_BYTES = 1 << 22  # 13 s of the fastest port.
MAX_RECORDS = 64
MAX_LOST_RUN = 1 << 16  # A longer jump is a garbled counter, not a loss.

# (platform, SDK major version): header bytes, point layouts, the type of the profile's record.
_FAMILIES = {
    (platform, major): (
        36 if platform == 0xA1443 else 40,
        OLD_LAYOUTS if major < 3 else LAYOUTS,
        profile_record(major),
    )
    for platform, (_, majors) in PLATFORMS.items()
    for major in majors
}
_MAGIC_STARTS = tuple(MAGIC[:size] for size in range(1, len(MAGIC)))


class Decoder:
    """Turns a TI data stream into frames: the same ones however the bytes are chunked.

    A packet is accepted when its records fill it, its point count agrees with its header and no other packet
    starts inside it. SDK 1 and 2 give velocity only with `doppler_step`, the m/s of one Doppler bin.
    `config` gives that step, and the ranges and the scale of the profile.
    """

    def __init__(self, doppler_step: float | None = None, config: Config | None = None) -> None:
        self.doppler_step = doppler_step or (config.doppler_step if config else None)
        self.profile_decoder = ProfileDecoder(config)
        self.received_bytes = 0
        self.discarded_bytes = 0
        self.packets = 0
        self.points = 0
        self.profiles = 0
        self.damaged = 0
        self.lost_frames = 0
        self.withheld = 0
        """Packets that count points in their header and carry no record of them."""
        self.later_subframes = 0
        self.cut_at_end = False
        self.simulated = False
        self.last_frame: int | None = None
        self.firmware: tuple[int, int] | None = None
        """The version and platform words of the last good packet."""
        self.record_types: set[int] = set()
        self._fixed_point = False
        self._unsupported = ""
        self._buffer = bytearray()
        self._searched = 0  # No second magic word starts before here, so a trickle is not searched twice.

    def feed(self, data: bytes) -> list[Frame]:
        """The frames that `data` completes, empty ones included."""
        return self._frames(self.split(data))

    def pause(self) -> list[Frame]:
        """Say that the line has gone quiet, giving a frame that was waiting to see the bytes after it.

        A packet whose last bytes look like the start of a magic word may be short, and filled up by the next
        one. The rest of that word would have followed at once.
        """
        return self._frames(self.split(b"", quiet=True))

    def flush(self) -> list[Frame]:
        """As `pause`, at the end of the stream: what is left is counted as discarded."""
        return self._frames(self.split(b"", final=True))

    def _frames(self, packets: list[Packet]) -> list[Frame]:
        follow, step = self.profile_decoder.follow, self.doppler_step
        return [Frame(p[0], to_channels([p], step) if p[1] and p[2] else {}, follow(*p[5:])) for p in packets]

    def split(self, data: bytes, *, quiet: bool = False, final: bool = False) -> list[Packet]:
        """As `feed`, but leaves the points as bytes, for a caller that converts many packets at once."""
        self.received_bytes += len(data)
        buffer, searched = self._buffer, self._searched
        buffer += data
        size, done = len(buffer), 0
        packets: list[Packet] = []
        start = buffer.find(MAGIC)
        while start >= 0:
            self.discarded_bytes += start - done
            done = start
            following = buffer.find(MAGIC, searched if searched > start else start + 8)
            room = (size if following < 0 else following) - start
            header = HEADER.unpack_from(buffer, start) if room >= HEADER.size else None
            length = header[1] if header and header[1] <= MAX_PACKET_BYTES else HEADER.size + PADDING
            if following < 0:
                beyond = room - max(length, HEADER.size)
                if not final and (beyond < 0 or (not quiet and buffer.endswith(_MAGIC_STARTS[beyond:]))):
                    break
                if room < length:
                    self.cut_at_end = True
                    start = -1
                    break
            if header and header[1] <= room and self._accept(header, start, packets):
                done += length
            else:
                self.damaged += 1
                self._unsupported = self._unsupported or _unsupported(buffer, start, min(room, length))
            start = following
        if start < 0:  # Keep only what could be the beginning of a magic word.
            start = size if final else max(done, size - 7)
            self._searched = 0
        else:
            self._searched = max(8, size - 7 - start)
        self.discarded_bytes += start - done
        del buffer[:start]
        return packets

    def _accept(self, header: tuple[int, ...], start: int, packets: list[Packet]) -> bool:
        """Check and count the whole packet at `start`, adding it to `packets` if it stands for a frame."""
        version, length, platform, number, _, count, records, subframe = header
        family = _FAMILIES.get((platform, version >> 24))
        if not family or records > MAX_RECORDS or count > MAX_FRAME_POINTS:
            return False
        if not HEADER.size <= length <= MAX_PACKET_BYTES:
            return False
        header_size, layouts, profile_kind = family
        buffer, at, end = self._buffer, start + header_size, start + length
        layout, points, side, kinds = None, b"", b"", []
        profile, mark = b"", None
        for _ in range(records):
            if at + 8 > end:
                return False
            kind, size = RECORD.unpack_from(buffer, at)
            at += 8 + size
            kinds.append(kind)
            if kind in layouts:
                layout = layouts[kind]
                points = buffer[at - size : at]  # type: ignore[assignment]
            elif kind == SIDE_INFO and layouts is LAYOUTS:
                side = buffer[at - size : at]  # type: ignore[assignment]
            elif kind == profile_kind and not profile:
                profile = buffer[at - size : at]  # type: ignore[assignment]
            elif kind == SIMULATED:
                mark = bytes(buffer[at - size : at][:16])
        if not 0 <= end - at < PADDING:
            return False
        if layout and count:
            if len(points) != layout.prefix + count * layout.size or (side and len(side) != 4 * count):
                return False
            if layout is FIXED_POINT and points[0] + 256 * points[1] != count:
                return False
        elif layout and len(points) > layout.prefix:
            return False

        self.packets += 1
        self.firmware = version, platform
        self.record_types.update(kinds)
        if self.last_frame is not None and 1 < number - self.last_frame <= MAX_LOST_RUN:
            self.lost_frames += number - self.last_frame - 1
        self.last_frame = number
        if mark is not None:
            self.simulated = True
        is_later = header_size == 40 and 0 < subframe < 4
        if count and not layout:
            self.withheld += 1
            # Among packets with points, this one is garbled. With none, the radar sends profiles alone.
            if self.points or is_later or not profile:
                return True
        elif is_later:
            self.later_subframes += 1
            return True
        else:
            self.points += count
            self._fixed_point |= layout is FIXED_POINT
        form = None
        if profile:
            self.profiles += 1
            form = _profile_format(platform, version >> 16, len(profile), mark)
        packets.append((number, count, layout, points, side, form, profile))
        return True

    @property
    def has_profiles(self) -> bool:
        """Whether most frames carry a range profile. A stray one is another record with a garbled type."""
        return 2 * self.profiles > self.packets - self.later_subframes

    def problem(self) -> str:
        """Why the bytes so far gave no point, and the fix."""
        if not self.received_bytes:
            return "no bytes."
        if not self.packets and self._unsupported:
            return f"unsupported firmware: {self._unsupported}. Flash TI's out-of-box demo."
        if not self.firmware:
            if self.damaged or self.cut_at_end:
                return "no packets: every one is damaged or cut short. Check the cable and its hub."
            return (
                f"no packets in {self.received_bytes:,} bytes: TI's magic word never appears. "
                "The baud rate was wrong, or this is not the output of a radar's data port."
            )
        stream = f"no points in {self.packets:,} packets ({firmware_name(*self.firmware)})"
        if self.withheld:
            return (
                f"{stream}: the radar detects some but sends only records of type "
                f"{', '.join(map(str, sorted(self.record_types)[:MAX_RECORDS])) or 'none'}. "
                "Set the points argument of guiMonitor to 1 in the .cfg."
            )
        return f"{stream}. The scene is empty, or clutterRemoval or the cfarCfg threshold hides it."

    def notes(self) -> list[Note]:
        """What a user should know about the stream. Starting or ending inside a packet is normal."""
        notes = []
        if self.simulated:
            notes.append(Note("simulated data, from the virtual radar", "simulated"))
        if self.damaged or self.lost_frames:
            text = (
                f"{self.lost_frames:,} frames lost, {self.damaged:,} packets damaged, "
                f"{self.discarded_bytes:,} bytes discarded"
            )
            notes.append(Note(text, "lost frames"))
        if self.withheld:
            text = f"{self.withheld:,} packets count points that they do not carry"
            notes.append(Note(text, "withheld points"))
        if self.later_subframes:
            text = f"only the first subframe is read; {self.later_subframes:,} later ones are left out"
            notes.append(Note(text, "subframes"))
        if self._fixed_point and not self.doppler_step:
            text = "no velocity: this firmware sends Doppler bins, and converting them takes the .cfg"
            notes.append(Note(text, "unit", "velocity"))
        return notes


@lru_cache(16)  # Quicker than making one for each packet.
def _profile_format(platform: int, sdk: int, size: int, mark: bytes | None) -> ProfileFormat:
    return ProfileFormat(platform, divmod(sdk, 256), size, mark)


def _unsupported(buffer: bytearray, start: int, size: int) -> str:
    """The name of the firmware behind a refused packet, or nothing where it just looks damaged."""
    if size < 48:
        return ""
    version, length, platform, *_, records, _ = HEADER.unpack_from(buffer, start)
    if length in PLATFORMS:
        return "an Industrial Toolbox lab with a 52-byte header, such as Sense and Direct"
    if (platform, version >> 24) not in _FAMILIES:
        return firmware_name(version, platform)
    if sum(struct.unpack_from("<24H", buffer, start)) % 0xFFFF == 0:
        return "an Industrial Toolbox lab with a 48-byte header, such as 3D people counting"
    at = 44
    for _ in range(min(records, MAX_RECORDS)):
        at += 8 + (RECORD.unpack_from(buffer, start + at)[1] if at + 8 <= size else size)
    if records and size == length and 0 <= length - at < PADDING:
        return "an Industrial Toolbox lab with a 44-byte header, such as the area scanner"
    return ""
