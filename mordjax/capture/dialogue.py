"""The host's side of the conversation on a board's CLI port."""

import re
import time
from collections.abc import Collection

import serial

from mordjax.capture.config import Command, Config
from mordjax.capture.packets import MAGIC
from mordjax.capture.ports import CLI_BAUD, read_available, try_rate
from mordjax.errors import MordjaxError

SINGLE_PORT_BAUD = 1_250_000
PROMPT = b"mmwDemo:/>"
RESET = "Reset the board (press NRST, or switch it off and on)"
PROMPT_SECONDS = 0.3

_PROMPT = re.compile(re.escape(PROMPT))
_VERDICT = re.compile(rb"Done[\r\n]|not recognized as a CLI command|(Error\b|Exception).*[\r\n]")
_REFUSAL = re.compile(r"\bError\b|not recognized|Exception|Ignored(?!.*already stopped)")


class Dialogue:
    """Sends one line at a time and reads its reply. No wait is longer than `timeout` seconds."""

    def __init__(self, port: serial.Serial, timeout: float) -> None:
        self.port = port
        self.timeout = timeout
        self.version: dict[str, str] = {}
        """The board's reply to `version`, by field."""
        self._heard = bytearray()

    @property
    def firmware(self) -> str:
        fields = (self.version.get(name) for name in ("Platform", "ProcChain", "mmWave SDK Version"))
        return " ".join(filter(None, fields)) or "unknown"

    def greet(self, rates: Collection[int]) -> None:
        """Find the prompt at one of `rates` and ask what the firmware is."""
        self._find_prompt(rates)
        reply = self.ask("version", min(self.timeout, 2)) or ""
        self.version = dict(re.findall(r"^(\w[^:\n]*?) *: *(.+)$", reply, re.MULTILINE))

    def _find_prompt(self, rates: Collection[int]) -> None:
        # An empty line also clears stray bytes from the board's input.
        is_sending = False
        for rate in [*rates] * 3:
            try_rate(self.port, rate)
            self._write("")
            if self._wait_for(_PROMPT, min(self.timeout / 3, 0.5)):
                return
            is_sending |= MAGIC in self._heard
        if is_sending:
            raise MordjaxError(
                f"No prompt on {self.port.port}, though packets are coming. An xWRL board that was started "
                f"with lowPowerCfg 1 takes no more commands. {RESET}, or leave out --config to listen. "
                "On other boards, this is the data port, and not the CLI port."
            )
        raise MordjaxError(
            f"No prompt on {self.port.port}. {RESET}, and check that this is its CLI port and that its "
            "jumpers are set to run, not to flash. If it is already sending, leave out --config to listen."
        )

    def ask(self, line: str, seconds: float) -> str | None:
        """The reply without its echo and prompt, or None where the board gave no verdict in time."""
        self._write(line)
        verdict = self._wait_for(_VERDICT, seconds)
        if not verdict:
            return None
        # A reply may go on after its verdict, and the board is deaf until it has prompted.
        end = self._wait_for(_PROMPT, PROMPT_SECONDS, verdict) or verdict
        reply = self._heard[:end].rpartition(line.encode() + b"\r")[2].replace(PROMPT, b"")
        # On a single port, packets share the stream: only printable text may reach the terminal.
        lines = re.findall(rb"[ -~]{4,}", reply[-2000:].replace(b"\t", b" "))
        return "\n".join(text.decode().strip() for text in lines if text != line.encode())

    def send(self, config: Config, command: Command) -> None:
        """Send one line of a .cfg, and stop unless the board accepts it."""
        where = f"{config.name}, line {command.line}"
        # This reply comes at the new rate, unless it is a refusal.
        new_rate = config.baud("baudRate") if command.name == "baudRate" else None
        reply = self.ask(command.text, PROMPT_SECONDS if new_rate else self.timeout)
        if reply and _REFUSAL.search(reply) and command.name == "sensorStop":
            reply = self.ask(command.text, self.timeout)  # Often garbled, and the only line safe to repeat.
        if reply and _REFUSAL.search(reply):
            raise MordjaxError(
                f"{where}: the board (firmware {self.firmware}) refused `{command.text}`:\n"
                f"  {' / '.join(reply.splitlines())}\n{_fix_for(command, reply)}"
            )
        if new_rate:
            self._find_prompt([new_rate])
        elif reply is None:
            raise MordjaxError(
                f"{where}: no answer to `{command.text}` in {self.timeout:g} s (firmware {self.firmware}). "
                f"{RESET}, and check its power supply."
            )

    def unread(self) -> bytes:
        """The start of the data, where it came on this port together with the last reply."""
        start = self._heard.find(MAGIC)
        return bytes(self._heard[start:] if start >= 0 else self._heard.rpartition(PROMPT)[2])

    def _write(self, line: str) -> None:
        self._heard.clear()
        data = line.encode() + b"\n"
        try:
            self.port.read(self.port.in_waiting)
            if self.port.baudrate == CLI_BAUD:
                self.port.write(data)
                return
            for byte in data:  # At a raised rate the board drops characters that come back to back.
                self.port.write(bytes([byte]))
                time.sleep(0.001)
        except OSError as error:
            raise MordjaxError(f"Cannot write to {self.port.port} ({error}). Check the cable.") from None

    def _wait_for(self, pattern: re.Pattern[bytes], seconds: float, start: int = 0) -> int:
        """Where the pattern ends in what was heard; 0 if it did not come in time."""
        deadline = time.monotonic() + seconds
        while not (match := pattern.search(self._heard, start)):
            if time.monotonic() > deadline:
                return 0
            start = max(start, len(self._heard) - 500)
            self._heard += read_available(self.port)
        return match.end()


def _fix_for(command: Command, reply: str) -> str:
    if "Exception" in reply:
        return f"{RESET}. Once it has run, only a reset lets channelCfg, adcCfg or lowPower change."
    if "Ignored" in reply:
        return "Put sensorStop at the top of the .cfg."
    if "not recognized" in reply:
        return f"Use a .cfg made for this firmware, or leave the command out with --skip {command.name}."
    return "Use a .cfg made for this firmware."
