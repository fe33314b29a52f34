"""What raw bytes cannot say: a JSON Lines file beside a capture, which only ever grows."""

import json
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from mordjax.capture.config import Config
from mordjax.errors import MordjaxError

FORMAT = "mordjax-capture"
VERSION = 1
MARK_SECONDS = 1.0
TIMED_SECONDS = 4.0  # Over less, the host's jitter shows in a measured frame period.


class Sidecar(NamedTuple):
    config: Config | None = None
    frame_period: float | None = None


def sidecar_path(capture: Path) -> Path:
    return capture.with_name(capture.name + ".jsonl")


def head(config: Config | None, firmware: Mapping[str, str], baud: int, row: Mapping[str, str]) -> bytes:
    """The first line."""
    return _line(
        format=FORMAT,
        version=VERSION,
        started=datetime.now().astimezone().isoformat(timespec="milliseconds"),
        firmware=firmware,
        baud=baud,
        config=config.text if config else None,
        row=row,
    )


def mark(seconds: float, frame: int, received: int) -> bytes:
    """A line that ties a frame to the host's clock, as most firmware sends no time."""
    return _line(seconds=round(seconds, 4), frame=frame, bytes=received)


def _line(**fields: object) -> bytes:
    return json.dumps(fields).encode() + b"\n"


def read_sidecar(capture: Path) -> Sidecar:
    """From the capture's sidecar, or else from a `.cfg` of the same name, as other tools' users keep one."""
    path, beside = sidecar_path(capture), capture.with_suffix(".cfg")
    config, measured = None, None
    if path.is_file():
        try:
            config, measured = _parse(path)
        except MordjaxError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
            raise MordjaxError(f"{path} is damaged. Move it away to read the capture without it.") from None
    if not config and beside.is_file():
        config = Config.read(beside)
    return Sidecar(config, (config and config.frame_period) or measured)


def _parse(path: Path) -> tuple[Config | None, float | None]:
    first, *rest = path.read_text(encoding="utf-8-sig").split("\n")
    opening = json.loads(first)
    if (opening["format"], opening["version"]) != (FORMAT, VERSION):
        raise MordjaxError(
            f"{path} has version {opening['version']}, not {VERSION}. Upgrade mordjax to read it."
        )
    config = Config.parse(opening["config"], str(path)) if opening["config"] else None
    # The first frame waited while the files were made, and a crash may have torn the last line.
    marks = [json.loads(line) for line in rest[1:-1] if line.strip()]
    seconds = marks[-1]["seconds"] - marks[0]["seconds"] if marks else 0
    frames = [mark["frame"] for mark in marks]
    if seconds < TIMED_SECONDS or frames != sorted(set(frames)):
        return config, None
    return config, float(f"{seconds / (frames[-1] - frames[0]):.2g}")
