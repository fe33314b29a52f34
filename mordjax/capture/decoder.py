"""The one incremental decoder, for files and live ports alike."""

from functools import partial

from mordjax.capture.config import Config
from mordjax.capture.formats import AREA_SCANNER, PacketFormat, formats_of, unpack
from mordjax.capture.packets import HEADER, MAGIC, PADDING, PLATFORMS, Packet, firmware_of, to_channels
from mordjax.capture.profiles import ProfileDecoder, ProfileFormat
from mordjax.capture.subframes import Subframes
from mordjax.capture.tally import Tally
from mordjax.recording import Frame

MAX_PACKET_BYTES = 1 << 22  # 13 s of the fastest port.
MAX_LOST_RUN = 1 << 16  # A longer jump is a garbled counter, not a loss.
MAX_FILLED_RUN = 256  # Of the empty frames that a board did not send, `feed` gives the latest.

_MAGIC_STARTS = tuple(MAGIC[:size] for size in range(1, len(MAGIC)))
_new_packet = partial(tuple.__new__, Packet)  # Calling Packet itself slows the decoding of small frames.


class Decoder(Tally):
    """Turns a TI data stream into frames: the same ones however the bytes are chunked.

    A packet is accepted when its records fill it, its point count agrees with its header and no other packet
    starts inside it. SDK 1 and 2 give velocity only with `doppler_step`, the m/s of one Doppler bin.
    `config` gives that step, the ranges and the scale of the profile, and the number of subframes. Without
    it, the very first frame lacks the subframes that come in a later chunk.
    """

    def __init__(self, doppler_step: float | None = None, config: Config | None = None) -> None:
        super().__init__(doppler_step, config)
        self.profile_decoder = ProfileDecoder(config)
        self._subframes = Subframes(config.subframes if config else 1)
        self._subframe = 0
        self._formats: list[PacketFormat] = []
        self._formats_for = 0, 0
        self._profile_form: ProfileFormat | None = None
        self._last_given: int | None = None
        self._damage_so_far = 0, 0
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

    def unsent_frames(self, before: int) -> list[Frame]:
        """The empty frames up to this number, from a board that sends no packet for them."""
        if self._last_given is None:
            return []
        numbers = range(self._last_given + 1, before)[-MAX_FILLED_RUN:]
        if numbers:
            self._last_given = numbers[-1]
        return [Frame(number, {}) for number in numbers]

    def _frames(self, packets: list[Packet]) -> list[Frame]:
        frames = []
        for packet in packets:
            if packet.skips_empty_frames:
                frames += self.unsent_frames(packet.number)
            self._last_given = packet.number if packet.skips_empty_frames else None
            channels = to_channels([packet], self.doppler_step) if packet.layout else {}
            frames.append(
                Frame(
                    packet.number,
                    channels,
                    self.profile_decoder.follow(packet.profile_format, packet.profile),
                )
            )
        return frames

    def split(self, data: bytes, *, quiet: bool = False, final: bool = False) -> list[Packet]:
        """As `feed`, but leaves the points as bytes, for a caller that converts many packets at once."""
        self.received_bytes += len(data)
        buffer, searched = self._buffer, self._searched
        buffer += data
        size, done = len(buffer), 0
        packets: list[Packet] = []
        start = buffer.find(MAGIC)
        while start >= 0:
            if start != done:
                self.discarded_bytes += start - done
                done = start
            following = buffer.find(MAGIC, searched if searched > start else start + 8)
            room = (size if following < 0 else following) - start
            header = HEADER.unpack_from(buffer, start) if room >= 40 else ()
            # In the 52-byte header, the platform stands where the others have their length.
            stated = (header[3] if header[1] in PLATFORMS else header[1]) if header else 0
            length = stated if 40 <= stated <= MAX_PACKET_BYTES else 40 + PADDING
            if following < 0:
                beyond = room - length
                if not final and (beyond < 0 or (not quiet and buffer.endswith(_MAGIC_STARTS[beyond:]))):
                    break
                if beyond < 0:
                    self.cut_at_end = True
                    start = -1
                    break
            if length == stated <= room and self._accept(header, start, start + length, packets):
                done += length
            else:
                self.count_refused(header, is_whole=length == stated <= room)
            start = following
        if start < 0:  # Keep only what could be the beginning of a magic word.
            start = size if final else max(done, size - 7)
            self._searched = 0
        else:
            self._searched = max(8, size - 7 - start)
        self.discarded_bytes += start - done
        del buffer[:start]
        if final:
            self._subframes.release(packets)
        return packets

    def _accept(self, header: tuple[int, ...], start: int, end: int, packets: list[Packet]) -> bool:
        """Check and count the whole packet at `start`, adding it to `packets` if it stands for a frame."""
        if (key := (header[0], header[1] if header[1] in PLATFORMS else -header[2])) != self._formats_for:
            self._formats_for, self._formats = key, formats_of(header)
            self.last_records = self._profile_form = None
        for form in self._formats:
            if contents := unpack(form, self._buffer, start, end, header):  # type: ignore[arg-type]
                break
        else:
            return False
        number, subframe, counted, count, layout, points, side, profile, mark, kinds = contents
        if form is not self._formats[0] and (count or profile):
            self._formats.sort(key=lambda other: other is not form)

        self.packets += 1
        if kinds != self.last_records:
            self.count_records(kinds, firmware_of(header))
        step = 1 if self.last_frame is None else number - self.last_frame
        self.last_frame = number
        if step > 1 or self.skips_empty_frames:
            self._count_gap(step - 1)
        if form is AREA_SCANNER:
            self.static_points += int.from_bytes(self._buffer[start + 40 : start + 44], "little")
        if subframe > 3:  # The xWRL chips have none, and send all ones.
            subframe = 0
        if continues := (not step and subframe > self._subframe):
            self.later_subframes += 1
        self._subframe = subframe

        scales, profile_form = b"", None
        if layout:
            self.points += count
            self.layout = layout
            if counted > count:
                self.capped += 1
            if prefix := layout.prefix:
                scales, points = points[:prefix] * count, points[prefix:]
        elif counted:
            self.withheld += 1
            # Among packets with points, this one is garbled. With none, the radar sends profiles alone.
            if self.points or subframe or not profile:
                return True
        if profile and not subframe:  # Each subframe has its own chirp, and so its own bins.
            self.profiles += 1
            profile_form = self._profile_form
            if not profile_form or profile_form.size != len(profile) or profile_form.mark != mark:
                sdk = divmod(header[0] >> 16, 256)
                profile_form = self._profile_form = ProfileFormat(header[2], sdk, len(profile), mark)
        count, skips = count or counted, self.skips_empty_frames
        packet = _new_packet((number, count, layout, points, scales, side, profile_form, profile, skips))
        if continues or self._subframes.last:
            self._subframes.add(packet, subframe, continues, packets)
            self.unread_subframes = self._subframes.left_out
        else:
            packets.append(packet)
        return True

    def _count_gap(self, frames: int) -> None:
        """Where a board skips its empty frames, a gap is a loss only as far as it holds damage."""
        if self.skips_empty_frames:
            damaged, discarded = self._damage_so_far
            frames = min(frames, max(self.damaged - damaged, int(self.discarded_bytes > discarded)))
            self._damage_so_far = self.damaged, self.discarded_bytes
        if 0 < frames < MAX_LOST_RUN:
            self.lost_frames += frames
