"""A live radar: started from a .cfg or just listened to, for recording and for recognition alike."""

import math
import re
import time
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import serial

from mordjax.capture.config import Config
from mordjax.capture.decoder import Decoder
from mordjax.capture.dialogue import RESET, SINGLE_PORT_BAUD, Dialogue
from mordjax.capture.ports import CLI_BAUD, find_ports, open_port, read_available, try_rate
from mordjax.capture.search import PortSearch, find_packets
from mordjax.errors import MordjaxError, MordjaxWarning
from mordjax.recording import Frame

DATA_RATES = (3_125_000, 921_600, 852_272, SINGLE_PORT_BAUD, CLI_BAUD)
TIMEOUT = 10.0
USELESS_PACKETS = 10


@dataclass
class Radar:
    """A radar whose packets are arriving. `decoder` holds the counts."""

    port: serial.Serial
    decoder: Decoder
    timeout: float
    config: Config | None = None
    version: Mapping[str, str] = field(default_factory=dict)
    first_bytes: bytes = b""
    silence: float = 0.0
    """Seconds spent waiting since the last good packet, for a board that owes one."""

    @property
    def frame_period(self) -> float | None:
        """Seconds, from the .cfg; None when only listening."""
        return self.config.frame_period if self.config else None

    def frames(self) -> Iterator[Frame]:
        """Each frame as its packet completes, empty ones included, until the link fails."""
        decoder, heard = self.decoder, time.monotonic()
        try:
            for data in self.chunks():
                if data:
                    yield from decoder.feed(data)
                    heard = time.monotonic()
                    continue
                yield from decoder.pause()
                if self.frame_period and decoder.last_frame is not None:
                    # Counted a little slowly, so as never to run ahead of the board's own counter.
                    passed = int(0.9 * (time.monotonic() - heard) / self.frame_period)
                    yield from decoder.unsent_frames(decoder.last_frame + passed)
        except MordjaxError:
            yield from self.decoder.flush()
            raise

    def chunks(self) -> Iterator[bytes]:
        """The raw bytes, with an empty chunk after each short wait. The caller gives them to `decoder`."""
        decoder, packets = self.decoder, 0
        data, self.first_bytes = self.first_bytes, b""
        while True:
            yield data
            if decoder.packets > packets:
                packets, self.silence = decoder.packets, 0.0
            is_useless = decoder.withheld >= USELESS_PACKETS and not (decoder.points or decoder.has_profiles)
            is_useless |= decoder.damaged >= USELESS_PACKETS and decoder.is_other_firmware
            if is_useless or (self.silence > self.timeout and not packets):
                raise MordjaxError(f"{self.port.port}: {decoder.problem()}")
            if self.silence > self.timeout:
                raise MordjaxError(
                    f"{self.port.port}: the radar stalled after {packets:,} packets, with none for "
                    f"{self.timeout:g} s. {RESET}. Check its power and cable, that frameCfg asks for endless "
                    "frames (0), and that guiMonitor asks for no more than the port can carry."
                )
            began = time.monotonic()  # A slow caller's time is not the radar's silence.
            data = read_available(self.port)
            if data or not decoder.skips_empty_frames:
                self.silence += time.monotonic() - began


@contextmanager
def open_radar(
    config: str | Path | None = None,
    cli_port: str | None = None,
    data_port: str | None = None,
    *,
    baud: int | None = None,
    skip: Collection[str] | None = None,
    timeout: float = TIMEOUT,
) -> Iterator[Radar]:
    """Start a radar from the .cfg file `config` and stop it on exit; without one, listen and send nothing.

    `baud` fixes the data rate, `skip` names commands to leave out, and `timeout` bounds each wait in seconds.
    """
    if not 0 < timeout < math.inf:
        raise MordjaxError(f"The timeout is {timeout}. Give a number of seconds above 0.")
    with ExitStack() as stack:
        if config is None:
            yield _listen(stack, cli_port, data_port, baud, timeout)
        else:
            yield _start(stack, _runnable(config, skip or ()), cli_port, data_port, baud, timeout)


def _listen(stack: ExitStack, cli: str | None, data: str | None, baud: int | None, timeout: float) -> Radar:
    """On the data port. If that is silent, also on the CLI port, where an xWRL6432 sends."""

    def search(name: str, rates: Sequence[int]) -> PortSearch:
        port = stack.enter_context(open_port(name))
        try_rate(port, baud or rates[0])
        return PortSearch(port, [baud] if baud else rates)

    def search_cli() -> PortSearch | None:
        with suppress(MordjaxError):  # Another program may be configuring the board.
            return search(cli, (SINGLE_PORT_BAUD, CLI_BAUD)) if cli and cli != data else None
        return None

    cli, data = (cli, data) if data else _both_ports(cli, None)
    found = find_packets(search(data, DATA_RATES), timeout, None, search_cli)
    return Radar(found.port, Decoder(), timeout, first_bytes=found.first_bytes)


def _both_ports(cli: str | None, data: str | None) -> tuple[str, str]:
    """As `find_ports`, but a port with no other beside it is both."""
    try:
        return find_ports(cli, data)
    except MordjaxError:
        if only := cli or data:
            return only, only
        raise


def _runnable(path: str | Path, skip: Collection[str]) -> Config:
    """The .cfg as it will be sent, with skipped commands turned into comments."""
    config = Config.read(path)
    lines = config.text.split("\n")
    for command in config.commands:
        if command.name in skip:
            lines[command.line - 1] = f"% {lines[command.line - 1]}"
        elif command.name == "lowPowerCfg" and command.text != "lowPowerCfg 0":
            lines[command.line - 1] = f"lowPowerCfg 0 % in place of: {command.text}"
            _warn(f"lowPowerCfg 0 is sent for `{command.text}`, after which only a reset stops the board.")
    config = Config.parse("\n".join(lines), config.name)
    if not any(command.name == "sensorStart" for command in config.commands):
        raise MordjaxError(f"{path} has no sensorStart line, so the radar would send nothing. Add one.")
    if not (config.sends_points or config.sends_profile):
        raise MordjaxError(f"{path} asks for no points. Set the points argument of guiMonitor to 1.")
    return config


def _start(
    stack: ExitStack, config: Config, cli: str | None, data: str | None, baud: int | None, timeout: float
) -> Radar:
    """Send the .cfg, and wait for the packets."""
    decoder = Decoder(config=config)
    timeout = max(timeout, 3 * (config.frame_period or 0))
    given = data
    cli, data = _both_ports(cli, data) if config.is_xwrl else find_ports(cli, data)
    port = stack.enter_context(open_port(cli))
    dialogue = Dialogue(port, timeout)
    # A single port keeps its raised rate from the last run.
    raised = baud or config.baud("baudRate") or SINGLE_PORT_BAUD
    dialogue.greet([CLI_BAUD, raised] if cli == data or config.is_xwrl else [CLI_BAUD])

    # The xWRL6844 has the same commands as the xWRL6432, and a second UART.
    platform = dialogue.version.get("Platform", "").upper()
    if platform.startswith("XWRL684"):
        data = given or find_ports(cli, None)[1]
    elif platform.startswith(("XWRL64", "XWRL14")) or (config.is_xwrl and not given):
        if given not in (None, cli):
            _warn(f"the {platform} sends on its CLI port, so {given} is not read.")
        data = cli

    likely = baud or config.baud("configDataPort") or data_rate(dialogue.version)
    for command in config.commands:
        if command.name == "sensorStart" and port is dialogue.port:
            if data != cli:  # Opened no sooner, so that it holds nothing from an earlier run.
                port = stack.enter_context(open_port(data))
                try_rate(port, likely)
            stack.callback(_stop, dialogue, "sensorStop 0" if config.is_xwrl else "sensorStop")
        dialogue.send(config, command)
    rates = [port.baudrate] if baud or cli == data else list(dict.fromkeys([likely, *DATA_RATES]))
    search = PortSearch(port, rates, config.frame_period, dialogue.unread() if cli == data else b"")
    first_bytes = find_packets(search, timeout, config).first_bytes
    return Radar(port, decoder, timeout, config, dialogue.version, first_bytes)


def _stop(dialogue: Dialogue, line: str) -> None:
    with suppress(MordjaxError):  # An unplugged board must not hide the error that ended the capture.
        reply = dialogue.ask(line, min(dialogue.timeout, 1))
        if reply and "Done" not in reply:  # The first line after streaming often arrives garbled.
            reply = dialogue.ask(line, min(dialogue.timeout, 1))
        if "Done" not in (reply or ""):
            _warn(f"the board did not answer `{line}`, and may still be running. {RESET} to start it again.")


def _warn(message: str) -> None:
    warnings.warn(message, MordjaxWarning, stacklevel=2)


def data_rate(version: Mapping[str, str]) -> int:
    """The data port's rate for the firmware that gave this reply to `version`."""
    sdk = tuple(map(int, re.findall(r"\d+", version.get("mmWave SDK Version", ""))[:2]))
    platform = version.get("Platform", "").upper()
    if platform.startswith("XWRL"):
        return SINGLE_PORT_BAUD
    if not platform.startswith("AWR2"):
        return 921_600
    return 852_272 if sdk and sdk < (4, 4) else 3_125_000
