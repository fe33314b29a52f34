"""A radar without hardware, which plays frames or a capture on two virtual ports."""

import re
import struct
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from itertools import count
from typing import Protocol, Self

from mordjax.capture.board import Board
from mordjax.capture.decoder import Decoder
from mordjax.capture.formats import LONG_RANGE_POINTS
from mordjax.capture.loopback import LoopbackLine
from mordjax.capture.packets import (
    AWR2944,
    LOW_POWER_SDK,
    MAGIC,
    XWRL6432,
    XWRL6844,
    encode_frame,
    encode_packet,
)
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, Frame

BURST_BYTES = 512  # One USB transfer.
SETTLE_SECONDS = 0.1  # pyserial empties a port just after opening it.
CATCH_UP_SECONDS = 0.03  # Making up for a longer hiccup of ours would overrun a blameless host.
CHIPS = {"awr2944": AWR2944, "xwrl6432": XWRL6432, "xwrl6844": XWRL6844}
_GARBLE = bytes(byte | 0x80 for byte in range(256))


class Line(Protocol):
    """The board's end of one UART."""

    name: str

    @property
    def connected(self) -> bool: ...
    @property
    def host_baud(self) -> int | None: ...
    def read(self) -> bytes: ...
    def write(self, data: bytes) -> int: ...
    def close(self) -> None: ...


def _new_line(loopback: bool) -> Line:
    if sys.platform == "linux" and not loopback:
        from mordjax.capture.terminal import TerminalLine

        return TerminalLine()
    return LoopbackLine()


def _send(line: Line, data: bytes, baud: int) -> int:
    """Send at `baud`, which garbles the bytes for a host set to another rate. Returns how many fitted."""
    return line.write(data if line.host_baud in (baud, None) else data.translate(_GARBLE))


class VirtualRadar:
    """Plays frames, as one of `CHIPS`, or a capture's bytes, as the board that made them.

    It starts out running, like a board that was left on, and plays only while its data port is open.
    `speed` multiplies the frame rate, `simulated` marks every encoded frame, and `faults` are from `FAULTS`.
    Its ports are pseudo-terminals on Linux. Elsewhere, or with `loopback`, they are local sockets.
    """

    def __init__(
        self,
        source: Iterable[Frame] | bytes,
        *,
        frame_period: float = FRAME_PERIOD,
        speed: float = 1.0,
        loop: bool = True,
        single_port: bool = False,
        simulated: bool = False,
        faults: Collection[str] = (),
        chip: str | None = None,
        loopback: bool = False,
    ) -> None:
        if not speed > 0:
            raise MordjaxError(f"The speed is {speed}. Give a number above 0.")
        if chip and chip.lower() not in CHIPS:
            raise MordjaxError(f"There is no virtual chip {chip!r}. Choose from {', '.join(CHIPS)}.")
        self._firmware = CHIPS[chip.lower()] if chip else XWRL6432 if single_port else AWR2944
        if isinstance(source, bytes):
            decoder = Decoder()
            decoder.split(source[: 1 << 20], final=True)
            self._firmware = decoder.firmware or self._firmware
            source_packets = _replay(source, loop)
        else:
            source_packets = _encode(list(source), loop, self._firmware, simulated, "long-range" in faults)
        self.board = Board(*self._firmware, frame_period, faults)
        self.board.single_port |= single_port
        self._packets = self._with_faults(source_packets)
        self._speed, self._loopback = speed, loopback
        self.sent_bytes = 0
        self.overrun_bytes = 0
        """Bytes lost because the host did not read in time."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._cli = _new_line(self._loopback)
        self._data = self._cli if self.board.single_port else _new_line(self._loopback)
        self.cli_port, self.data_port = self._cli.name, self._data.name
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def wait(self) -> None:
        """Block until the radar is unplugged."""
        while self._thread.is_alive():
            self._thread.join(0.2)  # On Windows, Ctrl-C does not end a wait that has no limit.

    def _with_faults(self, packets: Iterator[bytes]) -> Iterator[bytes]:
        faults = self.board.faults
        for index, packet in enumerate(packets):
            if "silent" in faults or (index == 20 and faults & {"stall", "unplug"}):
                break
            if "no-points" in faults:
                packet = encode_packet(index, 1, [(6, bytes(24))], self._firmware)
            if "drop-bytes" in faults and index % 5 == 4:
                packet = packet[: len(packet) // 2] + packet[len(packet) // 2 + 1 :]
            yield packet.translate(_GARBLE) if "wrong-baud" in faults else packet
        if "unplug" in faults:
            time.sleep(SETTLE_SECONDS)  # Closing throws away what the host has yet to read.
            self._closing.set()

    def _serve(self) -> None:
        board, typed, packet = self.board, b"", b""
        next_frame = line_free = time.perf_counter() + SETTLE_SECONDS
        try:
            while not self._closing.is_set():
                typed += self._cli.read()
                if self._data is not self._cli:
                    self._data.read()
                if not packet:  # A reply never cuts into a packet.
                    *lines, typed = re.split(b"[\r\n]", typed)
                    for line in lines:
                        _send(self._cli, board.answer(line.decode(errors="replace")), board.cli_baud)
                now = time.perf_counter()
                if not (board.running and self._data.connected):
                    packet, next_frame = b"", now + SETTLE_SECONDS
                elif not packet and now >= next_frame:
                    packet = next(self._packets, b"")
                    next_frame = max(next_frame, now - CATCH_UP_SECONDS) + board.frame_period / self._speed
                if packet and now >= line_free:
                    burst, packet = packet[:BURST_BYTES], packet[BURST_BYTES:]
                    self.sent_bytes += len(burst)
                    self.overrun_bytes += len(burst) - _send(self._data, burst, board.data_baud)
                    line_free = max(line_free, now - CATCH_UP_SECONDS) + len(burst) * 10 / board.data_baud
                time.sleep(min(max((line_free if packet else next_frame) - now, 0), 0.002))
        finally:
            for end in {self._cli, self._data}:
                end.close()


def _replay(data: bytes, loop: bool) -> Iterator[bytes]:
    packets = [packet for packet in re.split(b"(?=" + re.escape(MAGIC) + b")", data) if packet]
    yield from packets
    while loop and packets:
        yield from packets


def _encode(
    frames: list[Frame], loop: bool, firmware: tuple[int, int], simulated: bool, long_range: bool
) -> Iterator[bytes]:
    """Packets for `frames`, checked at once. On each repeat the frame counter runs on, as a board's does."""

    def packet(frame: Frame, offset: int) -> bytes:
        moved = Frame(frame.number + offset, frame.channels, frame.profile)
        points = len(frame.channels.get("x", ()))
        if firmware[0] >> 24 >= LOW_POWER_SDK and not points and frame.profile is None:
            return b""  # An xWRL sends no packet that has no record.
        if not long_range:
            return encode_frame(moved, firmware=firmware, simulated=simulated)
        capped = moved._replace(channels={name: v[:LONG_RANGE_POINTS] for name, v in frame.channels.items()})
        data = encode_frame(capped, firmware=firmware, simulated=simulated)
        return data[:28] + struct.pack("<I", points) + data[32:36] + struct.pack("<I", 1) + data[40:]

    for frame in {tuple(frame.channels): frame for frame in frames}.values():
        packet(frame, 0)
    offsets = count(0, frames[-1].number - frames[0].number + 1) if loop and frames else [0]
    return (packet(frame, offset) for offset in offsets for frame in frames)
