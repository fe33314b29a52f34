"""A radar on pseudo-terminals, which any serial program can open. Linux only."""

import os
import re
import select
import struct
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import count
from typing import Self

from mordjax.capture.board import Board
from mordjax.capture.decoder import Decoder
from mordjax.capture.packets import AWR2944, MAGIC, XWRL6432, encode_frame, encode_packet
from mordjax.errors import MordjaxError
from mordjax.recording import FRAME_PERIOD, Frame

BURST_BYTES = 512  # One USB transfer.
SETTLE_SECONDS = 0.1  # pyserial empties a port just after opening it.
CATCH_UP_SECONDS = 0.03  # Making up for a longer hiccup of ours would overrun a blameless host.
_TCGETS2 = 0x802C542A
_GARBLE = bytes(byte | 0x80 for byte in range(256))


class _Line:
    """The board's end of one UART. Like a real one, it never waits for a slow host."""

    def __init__(self) -> None:
        import tty

        self.fd, host = os.openpty()
        tty.setraw(host)
        self.name = os.ttyname(host)
        os.close(host)
        os.set_blocking(self.fd, False)
        self._poll = select.poll()
        self._poll.register(self.fd, select.POLLHUP)

    @property
    def connected(self) -> bool:
        return not self._poll.poll(0)

    def read(self) -> bytes:
        try:
            return os.read(self.fd, 4096)
        except OSError:  # Nothing was sent, or no program has the port open.
            return b""

    def write(self, data: bytes, baud: int) -> int:
        """Send at `baud`, which garbles the bytes for a host set to another rate. Returns how many fitted."""
        import fcntl

        (host_baud,) = struct.unpack_from("40xI", fcntl.ioctl(self.fd, _TCGETS2, bytes(44)))
        with suppress(BlockingIOError):
            return os.write(self.fd, data if host_baud == baud else data.translate(_GARBLE))
        return 0


class VirtualRadar:
    """Plays frames, as an AWR2944, or a capture's bytes, as the board that made them.

    It starts out running, like a board that was left on, and plays only while its data port is open.
    `speed` multiplies the frame rate, `simulated` marks every encoded frame, and `faults` are from `FAULTS`.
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
    ) -> None:
        if sys.platform != "linux":
            raise MordjaxError("The virtual radar needs Linux's pseudo-terminals. On Windows, use WSL.")
        if not speed > 0:
            raise MordjaxError(f"The speed is {speed}. Give a number above 0.")
        self._firmware = XWRL6432 if single_port else AWR2944
        if isinstance(source, bytes):
            decoder = Decoder()
            decoder.split(source[: 1 << 20], final=True)
            self._firmware = decoder.firmware or self._firmware
            source_packets = _replay(source, loop)
        else:
            source_packets = _encode(list(source), loop, self._firmware, simulated)
        self.board = Board(*self._firmware, frame_period, faults)
        self.board.single_port |= single_port
        self._packets = self._with_faults(source_packets)
        self._speed = speed
        self.sent_bytes = 0
        self.overrun_bytes = 0
        """Bytes lost because the host did not read in time."""
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._cli = _Line()
        self._data = self._cli if self.board.single_port else _Line()
        self.cli_port, self.data_port = self._cli.name, self._data.name
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._thread.join()

    def wait(self) -> None:
        """Block until the radar is unplugged."""
        self._thread.join()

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
        next_frame = line_free = time.monotonic() + SETTLE_SECONDS
        try:
            while not self._closing.is_set():
                if not packet:  # A reply never cuts into a packet.
                    *lines, typed = re.split(b"[\r\n]", typed + self._cli.read())
                    for line in lines:
                        self._cli.write(board.answer(line.decode(errors="replace")), board.cli_baud)
                now = time.monotonic()
                if not (board.running and self._data.connected):
                    packet, next_frame = b"", now + SETTLE_SECONDS
                elif not packet and now >= next_frame:
                    packet = next(self._packets, b"")
                    next_frame = max(next_frame, now - CATCH_UP_SECONDS) + board.frame_period / self._speed
                if packet and now >= line_free:
                    burst, packet = packet[:BURST_BYTES], packet[BURST_BYTES:]
                    self.sent_bytes += len(burst)
                    self.overrun_bytes += len(burst) - self._data.write(burst, board.data_baud)
                    line_free = max(line_free, now - CATCH_UP_SECONDS) + len(burst) * 10 / board.data_baud
                time.sleep(min(max((line_free if packet else next_frame) - now, 0), 0.002))
        finally:
            for fd in {self._cli.fd, self._data.fd}:
                os.close(fd)


def _replay(data: bytes, loop: bool) -> Iterator[bytes]:
    packets = [packet for packet in re.split(b"(?=" + re.escape(MAGIC) + b")", data) if packet]
    yield from packets
    while loop and packets:
        yield from packets


def _encode(frames: list[Frame], loop: bool, firmware: tuple[int, int], simulated: bool) -> Iterator[bytes]:
    """Packets for `frames`, checked at once. On each repeat the frame counter runs on, as a board's does."""

    def packet(frame: Frame, offset: int) -> bytes:
        moved = Frame(frame.number + offset, frame.channels, frame.profile)
        return encode_frame(moved, firmware=firmware, simulated=simulated)

    for frame in {tuple(frame.channels): frame for frame in frames}.values():
        packet(frame, 0)
    offsets = count(0, frames[-1].number - frames[0].number + 1) if loop and frames else [0]
    return (packet(frame, offset) for offset in offsets for frame in frames)
