"""A range profile as a table: a row for each frame, and a column for each bin."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mordjax.data.units import metres_in
from mordjax.recording import RangeProfile, Recording
from mordjax.recording.notes import Note
from mordjax.recording.profile import MAX_LEVEL, MIN_BINS, are_ranges, possible_levels

_IN_DB = r"(?:[ _]*[(\[]?db[)\]]?)?"
_RANGE = re.compile(
    r"(?:r|range)?[ _=]*([0-9]{1,9}(?:[.,][0-9]*)?|[.,][0-9]+)[ _]*[(\[]?([a-z]+)[)\]]?" + _IN_DB
)
_INDEX = re.compile(r"(?:range)?[ _]*bin[ _#]*([0-9]{1,9})" + _IN_DB)


@lru_cache(4096)
def _bin_of(name: str) -> tuple[float | None, int | None]:
    """The metres in a column's name such as `23,7 mm`, and the index in one such as `Bin 3`."""
    name = " ".join(name.lower().split())
    if (found := _RANGE.fullmatch(name)) and (unit := metres_in(found[2])):
        return float(found[1].replace(",", ".")) * unit, None
    return None, int(found[1]) if (found := _INDEX.fullmatch(name)) else None


def with_table_profile(recording: Recording, written: Mapping[str, str]) -> Recording:
    """Ready-made features, with the profile that they hold, if any. `written` is each one's column name."""
    bins = {name: _bin_of(written[name]) for name in recording.channels}
    by_range = sorted((metres, name) for name, (metres, _) in bins.items() if metres is not None)
    by_index = sorted((index, name) for name, (_, index) in bins.items() if index is not None)
    has_ranges = len(by_range) >= len(by_index)
    names = [name for _, name in (by_range if has_ranges else by_index)]
    if len(names) < MIN_BINS or not recording.source:
        return recording
    levels = np.column_stack([recording.channels[name] for name in names])
    ranges = np.array([metres for metres, _ in by_range], np.float32) if has_ranges else None
    if not possible_levels(levels).all():
        fault = f"some levels are beyond ±{MAX_LEVEL:g}, and a profile is in dB"
    elif ranges is not None and not are_ranges(ranges):
        fault = "two columns name the same range"
    else:
        source = replace(recording.source, bins=frozenset(names))
        return replace(recording, profile=RangeProfile(levels, ranges), source=source)
    note = Note(f"its bins were read as features, but not as a range profile: {fault}", "no profile")
    return replace(recording, notes=(*recording.notes, note))


def bin_channels(recording: Recording) -> frozenset[str]:
    """Those of its ready-made features that are the bins of its profile."""
    return recording.source.bins if recording.source else frozenset()


def bin_names(profile: RangeProfile) -> list[str]:
    """A column name for each bin, which reads back as the same range."""
    if profile.ranges is None:
        return [f"bin{index}" for index in range(profile.bins)]
    return [f"{np.format_float_positional(metres, min_digits=4)}m" for metres in profile.ranges]
