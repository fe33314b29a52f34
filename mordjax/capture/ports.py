"""Finding and opening a board's serial ports."""

import errno
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import serial
from serial.tools import list_ports

from mordjax.capture.loopback import SCHEME, LoopbackPort
from mordjax.errors import MordjaxError

BRIDGES = {(0x0451, 0xBEF3), (0x10C4, 0xEA70)}  # XDS110, CP2105
CLI_BAUD = 115_200
RECEIVE_BYTES = 1 << 20  # 3 s of the fastest port. pyserial asks for 4,096, which is 13 ms.
POLL_SECONDS = 0.05
GATHER_SECONDS = 0.005  # Waking for every USB transfer would cost several times the CPU.


def find_ports(cli_port: str | None, data_port: str | None) -> tuple[str, str]:
    """The (CLI, data) ports, completing what was not given from the USB ids."""
    if cli_port and data_port:
        return cli_port, data_port
    boards = _boards()
    for ports in boards:
        if len(ports) > 2 and {cli_port, data_port} <= {None, *ports}:
            raise MordjaxError(
                f"Several radars are plugged in, and their ports ({', '.join(ports)}) cannot be told apart. "
                "Give both --cli-port and --data-port, or unplug all but one."
            )
    pairs = [(ports[0], ports[-1]) for ports in boards]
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


def _boards() -> list[list[str]]:
    """The ports of each board, with its CLI port first."""
    found = [port for port in list_ports.comports() if (port.vid, port.pid) in BRIDGES]
    # Windows tells the two apart by name; elsewhere the CLI is on the lower USB interface.
    found.sort(
        key=lambda p: (not re.search("Application|Enhanced", p.description), p.location or "", p.device)
    )
    # Many boards have the serial number 00000000. Their USB sockets differ, but Windows may not give them.
    unplaced = {(port.pid, port.serial_number) for port in found if not port.location}
    boards: dict[object, list[str]] = {}
    for port in found:
        identity = port.pid, port.serial_number
        socket = "" if identity in unplaced else str(port.location).partition(":")[0]
        boards.setdefault((identity, socket), []).append(port.device)
    return list(boards.values())


def linked_port(name: str | Path) -> str | None:
    """The virtual port that this file names, if `virtual-radar --link` wrote it."""
    if os.path.isfile(name) and os.path.getsize(name) < 100:
        text = Path(name).read_bytes().decode("ascii", "replace").strip()
        return text if text.startswith(SCHEME) else None
    return None


def open_port(name: str) -> serial.Serial:
    try:
        # On Windows, asking whether COM3 is a file may open the port.
        name = name if re.search(r"(?i)COM\d+$", name) else linked_port(name) or name
        kind: Callable[..., Any] = LoopbackPort if name.startswith(SCHEME) else serial.Serial
        port: serial.Serial = kind(name, CLI_BAUD, timeout=POLL_SECONDS, write_timeout=1, exclusive=True)
        if hasattr(port, "set_buffer_size"):  # Only Windows has it, and needs it.
            port.set_buffer_size(rx_size=RECEIVE_BYTES, tx_size=4096)
        return port
    except (OSError, ValueError) as error:
        fixes = {
            errno.EACCES: "Join the dialout group (sudo usermod -aG dialout $USER), then log in again.",
            errno.ENOENT: "Check the port's name and the cable.",
            errno.ECONNREFUSED: "Start the virtual radar, and give the ports that it prints.",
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
