"""A TI `.cfg` file: the commands to send, and what they say about the data."""

import math
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from mordjax.errors import MordjaxError

MAX_CONFIG_BYTES = 1 << 20
MAX_COMMAND_BYTES = 255
LIGHT_SPEED = 299_792_458.0
_TI_LIGHT_SPEED = 3e8  # The demos place their points with this, so bins and points agree.


class Command(NamedTuple):
    line: int
    text: str

    @property
    def name(self) -> str:
        return self.text.partition(" ")[0]


class RangeBins(NamedTuple):
    fft_size: int
    """With real samples, the radar sends the first half of these bins."""
    metres: float


@dataclass(frozen=True)
class Config:
    name: str
    text: str
    commands: tuple[Command, ...]

    @classmethod
    def read(cls, path: str | Path) -> Self:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            return cls.parse(file.read(MAX_CONFIG_BYTES + 1), str(path))

    @classmethod
    def parse(cls, text: str, name: str = ".cfg") -> Self:
        """Strips comments and tabs, which the firmware would take for arguments."""
        if len(text) > MAX_CONFIG_BYTES:
            raise MordjaxError(f"{name} is over 1 MB, so it is not a radar's .cfg file.")
        lines = (" ".join(line.partition("%")[0].split()) for line in text.split("\n"))
        commands = tuple(
            Command(number, line) for number, line in enumerate(lines, 1) if line and line[0] not in "$#/"
        )
        for number, line in commands:
            if not (line.isascii() and line.isprintable()) or len(line) > MAX_COMMAND_BYTES:
                raise MordjaxError(
                    f"{name}, line {number}: a command is at most {MAX_COMMAND_BYTES} ASCII characters. "
                    "Save the file as plain UTF-8 text, with % before each comment."
                )
        return cls(name, text, commands)

    def arguments(self, name: str) -> list[list[float]]:
        """The numbers after each command called `name`."""
        found = []
        for command in self.commands:
            if command.name == name:
                try:
                    found.append([float(word) for word in command.text.split()[1:]])
                except ValueError:
                    raise MordjaxError(f"{self.name}, line {command.line}: {name} takes numbers.") from None
        return found

    def _last(self, name: str) -> list[float]:
        found = self.arguments(name)
        return found[-1] if found else []

    def _first_argument(self, name: str) -> float:
        return next(iter(self._last(name)), 0)

    @property
    def _advanced(self) -> bool:
        return self._last("dfeDataOutputMode") == [3]

    @property
    def is_xwrl(self) -> bool:
        """Whether it is written for the low-power xWRL family, which has its own frameCfg."""
        return len(self._last("frameCfg")) == 6

    @property
    def subframes(self) -> int:
        count = self._first_argument("advFrameCfg")
        return int(count) if self._advanced and count in (2, 3, 4) else 1

    @property
    def frame_period(self) -> float | None:
        """Seconds. The count of frameCfg's arguments tells which family's order they are in."""
        if self._advanced:
            periods = list({row[0]: row[9] for row in self.arguments("subFrameCfg") if len(row) > 9}.values())
        else:
            frame = self._last("frameCfg")
            periods = frame[5:6] if len(frame) == 8 else frame[4:5]
        return _positive(round(sum(periods) / 1000, 9))

    @property
    def doppler_step(self) -> float | None:
        """The m/s of one Doppler bin: half a wavelength over the time that a frame's chirps take."""
        frame, profiles = self._last("frameCfg"), {tuple(row[:5]) for row in self.arguments("profileCfg")}
        if self._advanced or len(frame) != 7 or [len(profile) for profile in profiles] != [5]:
            return None
        _, gigahertz, idle, _, ramp = profiles.pop()
        first, last, loops = frame[:3]
        cycles = _positive(gigahertz * 1e3 * (idle + ramp) * (last - first + 1) * loops)
        return cycles and LIGHT_SPEED / (2 * cycles)

    @property
    def range_bins(self) -> RangeBins | None:
        """From the chirp's slope and its samples. None where the .cfg lacks them, or has several chirps."""
        with suppress(MordjaxError, ValueError, IndexError, ArithmeticError):
            if self.is_xwrl:
                common, slope = self._last("chirpComnCfg"), self._last("chirpTimingCfg")[3]
                samples, kilohertz = common[3], 100_000 / common[0]
            else:
                ((slope, samples, kilohertz),) = {(r[7], r[9], r[10]) for r in self.arguments("profileCfg")}
            count = 2 ** math.ceil(math.log2(samples))
            metres = _positive(_TI_LIGHT_SPEED * kilohertz * 1e3 / (2 * abs(slope) * 1e12 * count))
            return RangeBins(count, metres) if metres else None
        return None

    @property
    def antennas(self) -> int | None:
        """The virtual antennas: the receivers, times the transmitters that take turns in a frame."""
        with suppress(MordjaxError, ValueError, IndexError, ArithmeticError):
            receivers, transmitters = (int(mask).bit_count() for mask in self._last("channelCfg")[:2])
            frame = self._last("frameCfg")
            turns = self.arguments("subFrameCfg")[0][3] if self._advanced else frame[1] - frame[0] + 1
            return receivers * min(transmitters, max(int(turns), 1)) or None
        return None

    @property
    def _outputs(self) -> list[list[float]]:
        """The arguments of each guiMonitor from the one for points on, without any subframe before it."""
        return [row[1:] if len(row) == 7 else row for row in self.arguments("guiMonitor")]

    @property
    def sends_points(self) -> bool:
        """False where guiMonitor turns the point records off."""
        return not self._outputs or any(row[:1] != [0] for row in self._outputs)

    @property
    def sends_profile(self) -> bool:
        """Whether guiMonitor asks for the range profile. The xWRL's 2 is another one, of minor motion."""
        return any(row[1:2] in ([1], [3]) for row in self._outputs)

    @property
    def skips_empty_frames(self) -> bool:
        """Whether the board is silent in an empty scene: an xWRL sends no packet that has no record."""
        return self.is_xwrl and any(not any(row[1:8] + row[11:]) for row in self._outputs[-1:])

    def baud(self, command: str) -> int | None:
        """The rate that `baudRate` or `configDataPort` sets."""
        rate = _positive(self._first_argument(command))
        return int(rate) if rate else None


def _positive(value: float) -> float | None:
    return value if 0 < value < math.inf else None
