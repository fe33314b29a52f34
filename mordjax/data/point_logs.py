"""What the readers of ROS data and of replays share: from a list of frames to a recording."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from mordjax.data.units import to_standard_units
from mordjax.errors import MordjaxError
from mordjax.recording import POSITION, Recording
from mordjax.recording.channels import NO_POINTS, Values
from mordjax.recording.counters import Numbers, runs
from mordjax.recording.log import EmptyRows
from mordjax.recording.notes import Note

MAX_POINTS = 50_000_000
MAX_FRAMES = 5_000_000
MAX_TEXT_BYTES = 8 * 2**30


def check_size(points: int, frames: int = 0) -> None:
    """Readers call this as they go, so that they stop at the limit."""
    if points > MAX_POINTS or frames > MAX_FRAMES:
        raise MordjaxError(f"holds over {MAX_POINTS:,} points or {MAX_FRAMES:,} frames, the limit. Split it.")


def check_text_size(path: Path) -> None:
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise MordjaxError(f"holds over {MAX_TEXT_BYTES >> 30} GiB of text, the limit. Split it.")


@np.errstate(all="ignore")
def recording_from_frames(
    numbers: Numbers,
    counts: NDArray[np.integer],
    channels: Mapping[str, Values],
    units: Mapping[str, str],
    *,
    name: str,
    frame_period: float,
    notes: Sequence[str] = (),
) -> Recording:
    """Frame `numbers[i]` has the next `counts[i]` points. Neighbours with one number are one frame."""
    if not counts.any():
        channels = NO_POINTS
        notes = [*notes, Note(f"none of its {len(counts):,} frames has a point", "no points")]
    if length := next((units[axis] for axis in POSITION if axis in units), None):
        units = {**dict.fromkeys(POSITION, length), **units}
    converted, changes = to_standard_units(channels, units)
    firsts, _ = runs(numbers)
    numbers, counts = numbers[firsts], np.add.reduceat(counts, firsts)
    empty = EmptyRows(counts.cumsum()[counts == 0], numbers[counts == 0])
    recording = Recording.from_runs(np.repeat(numbers, counts), converted, name=name, empty_rows=empty)
    if recording.dropped_points > max(10, counts.sum() / 2):
        raise MordjaxError(
            f"{recording.dropped_points:,} of its {counts.sum():,} points are none that a radar could see. "
            "If they are not in metres, m/s and dB, give their `units`."
        )
    return replace(recording, frame_period=frame_period, notes=(*notes, *changes, *recording.notes))
