"""The audit of channels: units that differ between recordings, and radars that differ between domains."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from statistics import median, median_low

import numpy as np

from mordjax.data.dataset import Entry
from mordjax.data.findings import Finding, found, group_entries
from mordjax.recording import POSITION, UNITS, Recording

# A new place or board changes a level by less than this; a wrong unit changes it by more.
_UNIT_RATIOS = {"range": 20, "snr": 6, "noise": 4, "intensity": 1000}
# In dB. A new room or person changes a level by less than this; another radar or gain may by more.
_RADAR_STEPS = {"snr": 15, "noise": 20, "intensity": 8}
_SAME_RANGE_RATIO = 1.5
_SPREAD_VALUES = 10

Levels = dict[Recording, float]
Domains = dict[str, list[Entry]]
"""A name such as `radar=b` → its entries, for the values of one factor."""


def channel_findings(entries: Sequence[Entry], factors: Sequence[str]) -> Iterator[Finding]:
    """For entries that hold points. Each factor in turn makes the domains, and so does the split."""
    levels = {quantity: _levels(entries, quantity) for quantity in _UNIT_RATIOS}
    views = [_domains(entries, factor) for factor in (*factors, "split")]
    views = [domains for domains in views if len(domains) > 1]
    for quantity, by_recording in levels.items():
        if odd := list(_odd_units(entries, quantity, by_recording)):
            yield from odd
        elif quantity in _RADAR_STEPS and len(by_recording) == len(levels["range"]) == len(entries):
            for domains in views:
                yield from _level_step(domains, quantity, by_recording, levels["range"])
    if len(levels["range"]) == len(entries):
        for channel in UNITS:
            yield from _constant_channel(entries, views, channel)


def _domains(entries: Sequence[Entry], factor: str) -> Domains:
    groups = group_entries(entries, lambda e: e.split if factor == "split" else e.factors.get(factor))
    return {f"{factor}={value}": members for value, members in groups.items() if value}


def _levels(entries: Sequence[Entry], quantity: str) -> Levels:
    """The median of a channel, or of the range, in each recording that has it."""
    levels = {}
    for recording in (entry.recording for entry in entries):
        channels = recording.channels
        if recording.has_points if quantity == "range" else quantity in channels:
            sample = slice(None, None, 1 + int(recording.offsets[-1]) // 1000)
            if quantity == "range":
                axes = [channels[axis][sample] for axis in POSITION if axis in channels]
                values = reduce(np.hypot, axes)
            else:
                values = channels[quantity][sample].copy()
            values.partition(len(values) // 2)
            levels[recording] = float(values[len(values) // 2])
    return levels


def _odd_units(entries: Sequence[Entry], quantity: str, levels: Levels) -> Iterator[Finding]:
    if sizes := {recording: abs(level) for recording, level in levels.items() if level}:
        usual, ratio = median_low(sizes.values()), _UNIT_RATIOS[quantity]
        if odd := [e for e in entries if not 1 / ratio < sizes.get(e.recording, usual) / usual < ratio]:
            here = sizes[odd[0].recording]
            message = f"units may differ: {quantity} is about {here:.3g} here and {usual:.3g} elsewhere"
            yield from found("units", True, f"{message}; check `units`", odd)


def _typical(entries: Sequence[Entry], levels: Levels) -> float:
    return median(levels[entry.recording] for entry in entries)


def _level_step(domains: Domains, channel: str, levels: Levels, ranges: Levels) -> Iterator[Finding]:
    """The weakest domain against the strongest. A step that their ranges can explain is only a note."""
    weak, *_, strong = sorted(domains, key=lambda name: _typical(domains[name], levels))
    decibels = levels
    if UNITS[channel] == "linear":
        recordings = [entry.recording for name in (weak, strong) for entry in domains[name]]
        decibels = {recording: 20 * np.log10(max(levels[recording], 1e-30)) for recording in recordings}
    if _step_for_like_classes(domains[weak], domains[strong], decibels) < _RADAR_STEPS[channel]:
        return
    low, high = (_typical(domains[name], levels) for name in (weak, strong))
    far, near = (_typical(domains[name], ranges) for name in (weak, strong))
    message = f"median {channel} is {high:,.4g} in {strong} and {low:,.4g} in {weak}"
    if far > _SAME_RANGE_RATIO * near:
        yield Finding("levels", False, f"{message}, whose points lie at {far:.1f} m against {near:.1f} m")
    else:
        advice = "if the radar or its settings differ, train on both or adapt to the target"
        yield Finding("levels", True, f"{message}, which range does not explain; {advice}")


def _step_for_like_classes(weak: Sequence[Entry], strong: Sequence[Entry], decibels: Levels) -> float:
    """How much stronger one domain is, or 0 where that cannot be told from a difference between classes."""
    lows, highs = (group_entries(entries, _classes) for entries in (weak, strong))
    shared = (lows.keys() & highs.keys()) - {frozenset()}
    if len(shared) > 1:
        return median(_typical(highs[label], decibels) - _typical(lows[label], decibels) for label in shared)
    apart = max(decibels[e.recording] for e in weak) < min(decibels[e.recording] for e in strong)
    if apart and _may_mix_classes(weak) and _may_mix_classes(strong):
        return _typical(strong, decibels) - _typical(weak, decibels)
    return 0.0


def _may_mix_classes(entries: Sequence[Entry]) -> bool:
    """False for a domain such as one item, whose channels tell of its class and not of the radar."""
    kinds = set(map(_classes, entries))
    return len(kinds) > 1 or len(kinds.pop()) != 1


def _classes(entry: Entry) -> frozenset[str]:
    return frozenset(entry.classes)


def _constant_channel(entries: Sequence[Entry], views: Sequence[Domains], channel: str) -> Iterator[Finding]:
    """A channel that one radar measures and another only fills in, as a board with no elevation does z."""
    having = [entry for entry in entries if channel in entry.recording.channels]
    constants = {
        entry.recording: float(values[0]) + 0.0
        for entry in having
        if (values := entry.recording.channels[channel])[0] == values[-1] and (values == values[0]).all()
    }
    if len(constants) in (0, len(having)):
        return
    advice = "check that the radars and their settings are alike, or leave the column out of every file"
    if channel in POSITION:
        advice = "check that the radars and their settings are alike, or make it constant in every file"
    total = Counter(map(_classes, having))
    varying = Counter(_classes(entry) for entry in having if entry.recording not in constants)
    for domains in views:
        for name, members in domains.items():
            value, *others = {constants.get(entry.recording) for entry in members}
            if value is None or others or not _may_mix_classes(members):
                continue
            # Things at rest have no velocity anywhere, so only the same classes are compared.
            labels = {label for entry in members for label in entry.classes}
            is_unlabelled = not all(entry.classes for entry in members)
            alike = [classes for classes in total if is_unlabelled or classes & labels]
            peers = sum(total[classes] for classes in alike) - len(members)
            if sum(varying[classes] for classes in alike) >= max(peers / 2, 1):
                message = f"{channel} is always {value:g} in {name} but varies elsewhere; {advice}"
                yield from found("constant channel", True, message, members)
                return
    if channel in POSITION:
        flat = [e for e in having if constants.get(e.recording) == 0 and _is_spread(e.recording)]
        message = f"{channel} is always 0 here but varies elsewhere; {advice}"
        yield from found("constant channel", True, message, flat)


def _is_spread(recording: Recording) -> bool:
    """Whether the points take many places on two axes, so that one value on the third is no accident."""
    axes = [recording.channels[axis] for axis in POSITION if axis in recording.channels]
    return sum(len(np.unique(values)) >= _SPREAD_VALUES for values in axes) == 2
