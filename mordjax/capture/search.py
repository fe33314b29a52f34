"""Finding the port and the baud rate at which a board's packets come."""

import math
import time
from collections.abc import Callable, Sequence

import serial

from mordjax.capture.config import Config
from mordjax.capture.packets import MAGIC
from mordjax.capture.ports import read_available, try_rate
from mordjax.errors import MordjaxError

SILENT_SECONDS = 1.0
REPLY_BYTES = 64  # What is left of a reply on a single port.


class PortSearch:
    """Tries each rate on one port until a magic word comes, giving each longer on every round."""

    def __init__(
        self, port: serial.Serial, rates: Sequence[int], frame_period: float | None = None, heard: bytes = b""
    ) -> None:
        self.port, self.rates, self.noise = port, rates, 0
        self._heard, self._turn, self._switch = heard, 0, math.inf
        self._dwell = max(0.25, 1.5 * (frame_period or 0))

    @property
    def first_bytes(self) -> bytes:
        """From the magic word on; nothing until one has come."""
        return self._heard[self._heard.index(MAGIC) :] if MAGIC in self._heard else b""

    def listen(self) -> None:
        now = time.monotonic()
        if now > self._switch:
            self._turn, self._switch = (self._turn + 1) % len(self.rates), math.inf
            try_rate(self.port, self.rates[self._turn])
            self._dwell *= 1 if self._turn else 2
        if data := read_available(self.port):
            self._heard, self._switch = self._heard[-7:] + data, min(self._switch, now + self._dwell)
            self.noise += len(data)


def find_packets(
    first: PortSearch,
    timeout: float,
    config: Config | None,
    second: Callable[[], PortSearch | None] | None = None,
) -> PortSearch:
    """The search that meets a magic word. `second` begins another, once the first has heard nothing."""
    searches, began = [first], time.monotonic()
    while True:
        for search in searches:
            if search.first_bytes:
                return search
        waited = time.monotonic() - began
        if waited > min(SILENT_SECONDS, timeout / 2):
            if config and config.skips_empty_frames and first.noise < REPLY_BYTES:
                return first
            if second and not first.noise:
                searches, second = [*searches, *filter(None, [second()])], None
        if waited > timeout:
            raise MordjaxError(_failure(max(searches, key=lambda search: search.noise), timeout, config))
        for search in searches:
            search.listen()


def _failure(search: PortSearch, timeout: float, config: Config | None) -> str:
    if search.noise:
        rates = ", ".join(map(str, search.rates))
        return (
            f"{search.port.port}: no packets. {search.noise:,} bytes came, but never TI's magic word, so "
            f"suspect the baud rate (tried {rates}). Give the board's with --baud."
        )
    fix = "The board accepted the .cfg" if config else "Start the sensor with --config"
    return f"{search.port.port}: no bytes in {timeout:g} s. {fix}; check that this is the data port."
