"""The board's end of a virtual UART on a pseudo-terminal, which any serial program can open. Linux only."""

import fcntl
import os
import select
import struct
import tty
from contextlib import suppress

_TCGETS2 = 0x802C542A


class TerminalLine:
    """Like a real UART, it never waits for a slow host."""

    def __init__(self) -> None:
        self._fd, host = os.openpty()
        tty.setraw(host)
        self.name = os.ttyname(host)
        os.close(host)
        os.set_blocking(self._fd, False)
        self._poll = select.poll()
        self._poll.register(self._fd, select.POLLHUP)

    @property
    def connected(self) -> bool:
        return not self._poll.poll(0)

    @property
    def host_baud(self) -> int:
        return int(struct.unpack_from("40xI", fcntl.ioctl(self._fd, _TCGETS2, bytes(44)))[0])

    def read(self) -> bytes:
        try:
            return os.read(self._fd, 4096)
        except OSError:  # Nothing was sent, or no program has the port open.
            return b""

    def write(self, data: bytes) -> int:
        with suppress(BlockingIOError):
            return os.write(self._fd, data)
        return 0

    def close(self) -> None:
        os.close(self._fd)
