"""The empty scene: which rows each recording of it serves."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from mordjax.data.entry import Entry
from mordjax.data.ranges import profile_floor
from mordjax.errors import MordjaxError
from mordjax.recording import RangeProfile, Recording
from mordjax.recording.profile import common_grid
from mordjax.recording.sheet import value_key

FLOOR_MARGIN = 6
"""In dB. A strong echo can raise the noise floor, but no thing lowers it by this much."""
OTHER_FLOOR = (
    f"its range profile lies over {FLOOR_MARGIN} dB under its empty scene at most ranges; "
    "record both with one set-up, and give both in dB"
)


def as_background(recording: Recording) -> Recording:
    """With all its frames, the empty ones included, and with no labels."""
    whole = replace(recording.with_empty_frames(), labels=None, background=None)
    if not len(whole):
        raise MordjaxError(f"{recording.name} has no frames, so it shows no empty scene. Record it again.")
    return whole


def has_other_floor(recording: Recording) -> bool:
    """Whether the noise floor of its range profile is far under that of its empty scene."""
    if recording.background is None:
        return False
    own, empty = profile_floor(recording), profile_floor(recording.background)
    return own is not None and empty is not None and empty - own > FLOOR_MARGIN


def attach_backgrounds(
    entries: Sequence[Entry], backgrounds: Sequence[Entry]
) -> tuple[list[Entry], list[Entry]]:
    """The entries, each with the backgrounds that fill the most of its factors; and those that serve none."""
    # The names of the filled factors → their values → the backgrounds that have them.
    places: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
    for row, background in enumerate(backgrounds):
        names = tuple(sorted(name for name, value in background.factors.items() if value))
        places[names][_values(background, names)].append(row)

    @cache  # The rows of one place share one recording.
    def joined(rows: tuple[int, ...]) -> Recording:
        parts = sorted((backgrounds[row].recording for row in rows), key=lambda recording: recording.name)
        return _join([as_background(part) for part in parts])

    served: list[Entry] = []
    used: set[int] = set()
    for entry in entries:
        matches = [
            (len(names), row)
            for names, by_values in places.items()
            for row in by_values.get(_values(entry, names), ())
        ]
        rows = tuple(row for filled, row in matches if filled == max(matches)[0])
        used.update(rows)
        if rows:
            entry = replace(entry, recording=replace(entry.recording, background=joined(rows)))
        served.append(entry)
    return served, [background for row, background in enumerate(backgrounds) if row not in used]


def _values(entry: Entry, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(value_key(entry.factors.get(name, "")) for name in names)


def _join(parts: Sequence[Recording]) -> Recording:
    """The recordings end to end, with the channels and the bins that they all have."""
    if len(parts) == 1:
        return parts[0]
    filled = [part for part in parts if part.offsets[-1]] or parts
    names = [name for name in filled[0].channels if all(name in part.channels for part in filled)]
    profile, profiles = None, [part.profile for part in parts if part.profile]
    if len(profiles) == len(parts) and (grid := common_grid(profiles)):
        profile = RangeProfile(np.concatenate([own.on(grid.ranges).levels for own in profiles]), grid.ranges)
    return Recording(
        # Each counts from 0, which starts a new segment.
        np.concatenate([part.frame_numbers - part.frame_numbers[0] for part in parts]),
        np.r_[0, np.concatenate([part.counts for part in parts]).cumsum()],
        {name: np.concatenate([part.channels[name] for part in filled]) for name in names},
        parts[0].frame_period,
        " + ".join(part.name for part in parts),
        profile=profile,
    )
