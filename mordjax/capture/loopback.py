"""Both ends of a virtual UART over this computer's loopback address, which every system has.

pyserial's `socket://` opens one too. Our own `virtual://` adds the host's baud rate, as SOH digits STX.
"""

import re
import select
import socket
from contextlib import suppress

from serial import SerialException
from serial.urlhandler import protocol_socket

SCHEME = "virtual://"
_ADDRESS = "127.0.0.1"
_GREETING = b"\n"
_RATE = re.compile(rb"\x01(\d{1,10})\x02")
_RATE_BEGUN = re.compile(rb"\x01\d{0,10}\Z|\Z")
_READ_BYTES = 1 << 16


class LoopbackLine:
    """The board's end. Like a serial port, it serves one program at a time and never waits for it."""

    def __init__(self) -> None:
        self._server = socket.create_server((_ADDRESS, 0))
        self._server.setblocking(False)
        self.name = f"{SCHEME}{self._server.getsockname()[1]}"
        self._host: socket.socket | None = None
        self._begun = b""
        self.host_baud: int | None = None

    @property
    def connected(self) -> bool:
        return self._host is not None

    def read(self) -> bytes:
        """What the host has typed. This is also when hosts come and go."""
        typed = b""
        if self._host:
            with suppress(BlockingIOError):
                with suppress(ConnectionError):
                    typed = self._host.recv(_READ_BYTES)
                if not typed:
                    self._hang_up()
        if not typed:  # Otherwise the host's leaving may not have been read yet.
            self._accept()
        typed, self._begun = self._begun + typed, b""
        for rate in _RATE.findall(typed):
            self.host_baud = int(rate)
        typed = _RATE.sub(b"", typed)
        if begun := _RATE_BEGUN.search(typed):
            typed, self._begun = typed[: begun.start()], begun[0]
        return typed

    def write(self, data: bytes) -> int:
        with suppress(OSError):
            return self._host.send(data) if self._host else 0
        return 0

    def close(self) -> None:
        self._hang_up()
        self._server.close()

    def _accept(self) -> None:
        with suppress(OSError):  # Nobody is waiting, or has given up.
            newcomer, _ = self._server.accept()
            if self._host:
                newcomer.close()
            else:
                self._host, self.host_baud = _without_delays(newcomer), None
                self.write(_GREETING)

    def _hang_up(self) -> None:
        if self._host:
            self._host.close()
        self._host, self._begun = None, b""


class LoopbackPort(protocol_socket.Serial):
    """The host's end. pyserial's own reads a byte at a time, and keeps its rate to itself."""

    _socket: socket.socket

    def open(self) -> None:
        number = str(self.portstr).removeprefix(SCHEME)
        if not (number.isdecimal() and int(number) < 1 << 16):
            raise SerialException(f"{SCHEME} takes the number that the virtual radar printed")
        self._socket = socket.create_connection((_ADDRESS, int(number)), protocol_socket.POLL_TIMEOUT)
        try:
            if self._socket.recv(1) != _GREETING:
                raise SerialException("it is in use")
        except OSError:
            self._socket.close()
            raise
        _without_delays(self._socket)
        self.logger, self.is_open = None, True
        self._reconfigure_port()

    def _reconfigure_port(self) -> None:
        self.write(b"\x01%d\x02" % self.baudrate)

    @property
    def in_waiting(self) -> int:
        is_ready = select.select([self._socket], [], [], 0)[0]
        return len(self._socket.recv(_READ_BYTES, socket.MSG_PEEK)) if is_ready else 0

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._socket.close()


def _without_delays(connection: socket.socket) -> socket.socket:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return connection
