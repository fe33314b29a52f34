"""Finding and opening a board's serial ports."""

import errno
import re
import time
from contextlib import suppress

import serial
from serial.tools import list_ports

from mordjax.errors import MordjaxError

BRIDGES = {(0x0451, 0xBEF3), (0x10C4, 0xEA70)}  # XDS110, CP2105
CLI_BAUD = 115_200
POLL_SECONDS = 0.05
GATHER_SECONDS = 0.005  # Waking for every USB transfer would cost several times the CPU.


def find_ports(cli_port: str | None, data_port: str | None) -> tuple[str, str]:
    """The (CLI, data) ports, completing what was not given from the USB ids."""
    if cli_port and data_port:
        return cli_port, data_port
    boards: dict[object, list[str]] = {}
    found = [port for port in list_ports.comports() if (port.vid, port.pid) in BRIDGES]
    # Windows tells the two apart by name; elsewhere the CLI is on the lower USB interface.
    found.sort(
        key=lambda p: (not re.search("Application|Enhanced", p.description), p.location or "", p.device)
    )
    for port in found:
        boards.setdefault(port.serial_number, []).append(port.device)
    pairs = [(ports[0], ports[-1]) for ports in boards.values()]
    pairs = [pair for pair in pairs if cli_port in (None, pair[0]) and data_port in (None, pair[1])]
    if len(pairs) == 1:
        return pairs[0]
    if pairs:
        choices = " or ".join(f"--cli-port {cli} --data-port {data}" for cli, data in pairs)
        raise MordjaxError(f"{len(pairs)} radars are plugged in. Choose {choices}.")
    if cli_port or data_port:
        raise MordjaxError(
            f"Found no second port beside {cli_port or data_port}. "
            "Give both --cli-port and --data-port, the same one twice if the board has only one."
        )
    raise MordjaxError(
        "No TI radar found on USB. Check its power and cable (socket J8 on the AWR2944 EVM), "
        "or give --cli-port and --data-port. With no radar, try mordjax virtual-radar sim:static."
    )


def open_port(name: str) -> serial.Serial:
    try:
        return serial.Serial(name, CLI_BAUD, timeout=POLL_SECONDS, write_timeout=1, exclusive=True)
    except (OSError, ValueError) as error:
        fixes = {
            errno.EACCES: "Join the dialout group (sudo usermod -aG dialout $USER), then log in again.",
            errno.ENOENT: "Check the port's name and the cable.",
        }
        # On Windows pyserial gives no errno, whatever the cause.
        fix = fixes.get(getattr(error, "errno", 0), "Check its name. Close any other program that uses it.")
        raise MordjaxError(f"Cannot open {name}: {error}. {fix}") from None


def try_rate(port: serial.Serial, baud: int) -> None:
    """Not every bridge takes every rate. One that is refused shows as a missing prompt or magic word."""
    with suppress(Exception):  # pyserial lets several kinds through, and termios.error is no OSError.
        port.baudrate = baud


def read_available(port: serial.Serial) -> bytes:
    """What has arrived, after at most one short wait."""
    try:
        if not port.in_waiting:
            time.sleep(GATHER_SECONDS)
        # Asking for more would make pyserial gather bytes, and drop them if the cable is pulled meanwhile.
        return port.read(port.in_waiting or 1)
    except OSError as error:
        raise MordjaxError(f"{port.port} was disconnected ({error}). Check the cable and power.") from None
