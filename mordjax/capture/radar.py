"""A live radar: started from a .cfg or just listened to, for recording and for recognition alike."""

import math
import re
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import serial

from mordjax.capture.config import Config
from mordjax.capture.decoder import Decoder
from mordjax.capture.dialogue import RESET, SINGLE_PORT_BAUD, Dialogue
from mordjax.capture.packets import MAGIC
from mordjax.capture.ports import CLI_BAUD, find_ports, open_port, read_available, try_rate
from mordjax.errors import MordjaxError
from mordjax.recording import Frame

DATA_RATES = (3_125_000, 921_600, 852_272, SINGLE_PORT_BAUD, CLI_BAUD)
TIMEOUT = 10.0
WITHHELD_PACKETS = 10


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
    """Seconds spent waiting since the last good packet."""

    @property
    def frame_period(self) -> float | None:
        """Seconds, from the .cfg; None when only listening."""
        return self.config.frame_period if self.config else None

    def frames(self) -> Iterator[Frame]:
        """Each frame as its packet completes, empty ones included, until the link fails."""
        try:
            for data in self.chunks():
                yield from self.decoder.feed(data) if data else self.decoder.pause()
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
            is_useless = decoder.withheld >= WITHHELD_PACKETS and not (decoder.points or decoder.has_profiles)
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
            name = data_port or cli_port or find_ports(None, None)[1]
            if not data_port and cli_port:
                with suppress(MordjaxError):  # With no second port, it is a single-port device.
                    name = find_ports(cli_port, None)[1]
            rates = [baud] if baud else list(DATA_RATES)
            radar = Radar(stack.enter_context(open_port(name)), Decoder(), timeout)
            try_rate(radar.port, rates[0])
        else:
            radar, rates = _start(stack, _runnable(config, skip or ()), cli_port, data_port, baud, timeout)
        _find_packets(radar, rates)
        yield radar


def _runnable(path: str | Path, skip: Collection[str]) -> Config:
    """The .cfg as it will be sent, with skipped commands turned into comments."""
    config = Config.read(path)
    skipped = {command.line for command in config.commands if command.name in skip}
    lines = ("% " * (number in skipped) + line for number, line in enumerate(config.text.split("\n"), 1))
    config = Config.parse("\n".join(lines), config.name)
    if not any(command.name == "sensorStart" for command in config.commands):
        raise MordjaxError(f"{path} has no sensorStart line, so the radar would send nothing. Add one.")
    if not (config.sends_points or config.sends_profile):
        raise MordjaxError(f"{path} asks for no points. Set the points argument of guiMonitor to 1.")
    return config


def _start(
    stack: ExitStack, config: Config, cli: str | None, data: str | None, baud: int | None, timeout: float
) -> tuple[Radar, list[int]]:
    """Send the .cfg. Returns the radar and the data rates to try, likeliest first."""
    decoder = Decoder(config=config)
    timeout = max(timeout, 3 * (config.frame_period or 0))
    if config.single_port:
        cli = data = cli or data or find_ports(None, None)[0]
    cli, data = find_ports(cli, data)
    port = stack.enter_context(open_port(cli))
    dialogue = Dialogue(port, timeout)
    # A single port keeps its raised rate from the last run.
    dialogue.greet([CLI_BAUD, baud or config.baud("baudRate") or SINGLE_PORT_BAUD][: 1 + (cli == data)])

    likely = baud or config.baud("configDataPort") or data_rate(dialogue.version)
    for command in config.commands:
        if command.name == "sensorStart":
            if data != port.port:  # Opened no sooner, so that it holds nothing from an earlier run.
                port = stack.enter_context(open_port(data))
                try_rate(port, likely)
            stack.callback(_stop, dialogue, "sensorStop 0" if config.single_port else "sensorStop")
        dialogue.send(config, command)
    radar = Radar(port, decoder, timeout, config, dialogue.version, dialogue.unread() if cli == data else b"")
    return radar, [port.baudrate] if baud or cli == data else list(dict.fromkeys([likely, *DATA_RATES]))


def _stop(dialogue: Dialogue, line: str) -> None:
    with suppress(MordjaxError):  # An unplugged board must not hide the error that ended the capture.
        dialogue.ask(line, min(dialogue.timeout, 1))


def data_rate(version: Mapping[str, str]) -> int:
    """The data port's rate for the firmware that gave this reply to `version`."""
    sdk = tuple(map(int, re.findall(r"\d+", version.get("mmWave SDK Version", ""))[:2]))
    if not version.get("Platform", "").upper().startswith("AWR2"):
        return 921_600
    return 852_272 if () < sdk < (4, 4) else 3_125_000


def _find_packets(radar: Radar, rates: list[int]) -> None:
    """Try each rate until a magic word comes, giving each longer on every round."""
    port, heard, noise = radar.port, radar.first_bytes, 0
    deadline, switch, turns = time.monotonic() + radar.timeout, math.inf, count(1)
    dwell = max(0.25, 1.5 * (radar.frame_period or 0))
    while MAGIC not in heard:
        now = time.monotonic()
        if now > deadline and noise:
            raise MordjaxError(
                f"{port.port}: no packets. {noise:,} bytes came, but never TI's magic word, so suspect the "
                f"baud rate (tried {', '.join(map(str, rates))}). Give the board's with --baud."
            )
        if now > deadline:
            fix = "The board accepted the .cfg" if radar.config else "Start the sensor with --config"
            raise MordjaxError(
                f"{port.port}: no bytes in {radar.timeout:g} s. {fix}; check that this is the data port."
            )
        if now > switch:
            turn = next(turns)
            try_rate(port, rates[turn % len(rates)])
            switch = math.inf
            dwell *= 1 if turn % len(rates) else 2
        if data := read_available(port):
            heard, noise, switch = heard[-7:] + data, noise + len(data), min(switch, now + dwell)
    radar.first_bytes = heard[heard.index(MAGIC) :]
