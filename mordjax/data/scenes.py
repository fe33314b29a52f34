"""The audit of what object recognition rests on: range profiles, the empty scene and enough placements."""

from collections import defaultdict
from collections.abc import Iterator
from functools import reduce

import numpy as np

from mordjax.data.backgrounds import OTHER_FLOOR, has_other_floor
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.findings import Finding, found, listing
from mordjax.data.frames import counted
from mordjax.recording import POSITION, RangeProfile, Recording
from mordjax.recording.fields import BACKGROUND, yes_or_no
from mordjax.recording.profile import MIN_COVERAGE, common_grid, coverage

ENOUGH_PLACEMENTS = 10

_ENOUGH_FRAMES = 5
_MOVING_SHARE = 0.1  # Of the frames. A false alarm has a velocity too.
_STEADY_DB = 1.0
_STEADY_SHARE = 0.8
_RANGE_CELL = 0.05


def profile_findings(data: Dataset) -> Iterator[Finding]:
    lacking = [entry for entry in data.entries if entry.recording.profile is None]
    if lacking:
        if len(lacking) < len(data):
            message = "no range profile here, although others have one, so no method can use any"
            yield from found("profiles", True, f"{message}; turn it on in guiMonitor", lacking)
        return
    by_bins = defaultdict(list)
    for entry in data.entries:
        if profile := entry.recording.profile:
            by_bins[describe_bins(profile.bins, profile.ranges)].append(entry)
    usual, *others = sorted(by_bins, key=lambda bins: -len(by_bins[bins])) or [""]
    for bins in others:
        message = f"the range profile has {bins} here and {usual} elsewhere"
        if data.profile_grid:
            message += f"; all are read on {describe_bins(*data.profile_grid)}"
        else:
            message += ", which cannot meet, so no method can use any; give each capture its .cfg"
        yield from found("profile bins", not data.has_profiles or _loses_range(data), message, by_bins[bins])
    unmet = (entry for entry in data.entries if not meets_background(entry.recording))
    message = "its empty scene has no range profile, or one with bins that cannot meet its own"
    yield from found("profiles", True, f"{message}; record both with one .cfg", unmet)


def _loses_range(data: Dataset) -> bool:
    """Whether the bins that all the profiles share leave out much of any one."""
    shared, profiles = data.profile_ranges, (entry.recording.profile for entry in data.entries)
    spans = (profile.ranges for profile in profiles if profile and profile.ranges is not None)
    return shared is not None and any(coverage(shared, span) < MIN_COVERAGE for span in spans)


def describe_bins(bins: int, ranges: np.ndarray | None) -> str:
    if ranges is None:
        return f"{bins:,} bins of an unknown size"
    return f"{bins:,} bins from {ranges[0]:.4g} to {ranges[-1]:.4g} m"


def meets_background(recording: Recording) -> bool:
    """False where it has a profile and an empty scene, and cannot compare the two."""
    if recording.background is None or recording.profile is None:
        return True
    empty = recording.background.profile
    return bool(empty and common_grid([recording.profile, empty]))


def background_findings(data: Dataset) -> Iterator[Finding]:
    lacking = [entry for entry in data.entries if entry.recording.background is None]
    if len(lacking) < len(data):
        message = "no empty scene serves these rows, although others have one"
        yield from found("background", True, f"{message}; record one with their factors", lacking)
    mismatched = (entry for entry in data.entries if has_other_floor(entry.recording))
    yield from found("background level", True, OTHER_FLOOR, mismatched)
    message = "this empty scene serves no row; give it the factors of its place, and leave the others empty"
    yield from found("unused background", True, message, data.unused_backgrounds)
    message = f"an empty scene has a label, which is ignored; take it out, or the yes in {BACKGROUND}"
    yield from found(
        "labelled background", True, message, (entry for entry in data.backgrounds if entry.label)
    )
    if BACKGROUND in data.factors:
        words = [repr(value) for value in data.values(BACKGROUND) if yes_or_no(value) is None]
        meant = (e for e in data.entries if not e.classes and yes_or_no(e.factors.get(BACKGROUND, "")))
        cause = f"it holds {listing(words)}" if words else "its rows with a yes have the other rows' labels"
        message = f"{BACKGROUND} was read as a factor, and marks no empty scene, because {cause}"
        yield from found("background factor", True, message, meant)


def placement_findings(data: Dataset) -> Iterator[Finding]:
    """A thing at rest gives one sample for each time that it was put down, however long it was recorded."""
    by_class: dict[str, list[Entry]] = defaultdict(list)
    for entry in data.entries:
        if entry.label is not None:
            by_class[entry.label].append(entry)
    by_count = defaultdict(list)
    for label in data.classes:
        entries = by_class[label]
        if len(entries) < ENOUGH_PLACEMENTS and _are_mostly_at_rest(entries):
            by_count[len(entries)].append(label)
    for count, labels in sorted(by_count.items()):
        message = (
            f"only {counted(count, 'placement')} of {listing([repr(label) for label in labels])}: the "
            "frames of a thing at rest are nearly alike, so a recording is one sample; "
            f"record {ENOUGH_PLACEMENTS} or more of each class, and move and turn the thing between them"
        )
        yield from found("placements", True, message, (e for label in labels for e in by_class[label]))


def _are_mostly_at_rest(entries: list[Entry]) -> bool:
    return 2 * sum(is_at_rest(entry.recording) for entry in entries) > len(entries)


def is_at_rest(recording: Recording) -> bool:
    """Whether its frames are nearly alike: no point moves, and its echoes stay at their ranges."""
    if len(recording) < _ENOUGH_FRAMES:
        return False
    if not (recording.has_points and recording.offsets[-1]):
        return recording.profile is not None and _is_steady(recording.profile)
    channels, frame = recording.channels, np.repeat(np.arange(len(recording)), recording.counts)
    moving = np.unique(frame[channels["velocity"] != 0]) if "velocity" in channels else ()
    if len(moving) > _MOVING_SHARE * len(recording):
        return False
    distance = reduce(np.hypot, [channels[axis] for axis in POSITION if axis in channels])
    # Each range cell counts once in each frame.
    pairs = np.unique(np.rint(distance / _RANGE_CELL).astype(np.int64) * len(recording) + frame)
    cells = pairs // len(recording)
    frames_in_cell = np.bincount(cells)[cells]
    return bool(np.mean(2 * frames_in_cell > len(recording)) >= _STEADY_SHARE)


def _is_steady(profile: RangeProfile) -> bool:
    """Only the strongest bins count, since the others hold noise."""
    level = profile.levels.mean(axis=0)
    return bool(np.median(profile.levels[:, level >= np.quantile(level, 0.9)].std(axis=0)) < _STEADY_DB)
