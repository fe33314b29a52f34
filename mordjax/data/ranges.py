"""What a model's training data was like, and whether other recordings lie far outside that.

A new room or distance moves these measures by little, or by what the radar equation explains. Another unit,
a missing axis or another radar moves them by more.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from mordjax.errors import MordjaxError
from mordjax.recording import POSITION, UNITS, Recording, has_points
from mordjax.recording.notes import Note
from mordjax.recording.profile import PROFILE

MAX_RECORDINGS, MAX_POINTS, MAX_PROFILES = 1_000, 2_000, 20
"""Larger sets are sampled evenly."""
REFUSED_RATIO = 25
"""No radar's place changes range or speed by this much. Inches for metres are 39 times."""
NOTED_RATIOS = {"range": 10, "velocity": 3}
LEVEL_MARGINS = {"snr": 12, "noise": 15, "intensity": 5.5}
"""In dB. A room, a person or the weather changes a recording's median by less."""
PROFILE_MARGIN = 15
"""In dB, for the median of a range profile, which is its noise floor."""
FEATURE_MARGIN = 5
"""For a ready-made feature, in widths of its range in training."""
ENOUGH_VALUES = 10
"""Points that take this many places on one axis do not lie at 0 on another by chance."""
SEVERAL_POINTS = 4
OTHER_UNITS = {
    "range": {"mm": 1000, "cm": 100, "in": 39.37},
    "velocity": {"mm/s": 1000, "cm/s": 100, "km/h": 3.6},
}

Bounds = tuple[float, float]


class Departure(NamedTuple):
    """One way in which a recording is unlike the training data."""

    quantity: str
    text: str
    is_fatal: bool = False


class DataRanges(NamedTuple):
    """`bounds` holds the lowest and highest of each measure over the recordings that a model learned from."""

    bounds: Mapping[str, Bounds]

    @classmethod
    def of(cls, recordings: Sequence[Recording], channels: Sequence[str], profile: bool = False) -> Self:
        """With `profile`, the range profile's level is one of the measures."""
        filled = [recording for recording in recordings if channels and recording.offsets[-1]]
        sampled = recordings[:: 1 + len(recordings) // MAX_RECORDINGS] if profile else ()
        floors = [floor for floor in map(profile_floor, sampled) if floor is not None]
        ranges = cls({PROFILE: (min(floors), max(floors))} if floors else {})
        for recording in filled[:: 1 + len(filled) // MAX_RECORDINGS]:
            ranges = ranges.union(cls(_own_bounds(recording, channels)))
        return ranges

    def union(self, other: "DataRanges") -> Self:
        joined = dict(self.bounds)
        for name, (low, high) in other.bounds.items():
            known = joined.get(name, (low, high))
            joined[name] = min(low, known[0]), max(high, known[1])
        return type(self)(joined)

    def check(self, recording: Recording, channels: Sequence[str]) -> list[Note]:
        """Notes on what is unusual in a recording. Raises where any answer would mean nothing."""
        departures = self.departures(recording, channels)
        for departure in departures:
            if departure.is_fatal:
                raise MordjaxError(f"{recording.name}: {departure.text}")
        return [Note(text, "out of range", quantity) for quantity, text, _ in departures]

    def departures(self, recording: Recording, channels: Sequence[str]) -> list[Departure]:
        return [*self._odd_channels(recording, channels), *self._odd_profile(recording, channels)]

    def _odd_profile(self, recording: Recording, channels: Sequence[str]) -> Iterator[Departure]:
        if PROFILE in channels or PROFILE not in self.bounds:
            return
        low, high = self.bounds[PROFILE]
        for name, seen in {"range profile": recording, "empty scene": recording.background}.items():
            floor = None if seen is None else profile_floor(seen)
            if floor is not None and not low - PROFILE_MARGIN <= floor <= high + PROFILE_MARGIN:
                text = f"its {name} is about {floor:.3g} dB, but {_span(low, high)} dB in training."
                yield Departure(name, f"{text} Check that it is in dB, and the radar's settings.")

    def _odd_channels(self, recording: Recording, channels: Sequence[str]) -> list[Departure]:
        if not (channels and recording.offsets[-1]) or self.bounds.keys() <= {PROFILE} - {*channels}:
            return []
        seen = _measures(recording, channels)
        if not has_points(channels):
            return [*self._odd_features(seen)]
        found = [*self._odd_sizes(seen), *self._odd_constants(recording, seen), *self._odd_levels(seen)]
        if seen["count"] == 1 and (fewest := self.bounds["count"][0]) > SEVERAL_POINTS:
            text = f"every frame has one point, but frames had {fewest:.3g} or more on average in training."
            found.append(Departure("count", f"{text} Check that the frame column counts frames."))
        return found

    def _odd_sizes(self, seen: Mapping[str, float]) -> Iterator[Departure]:
        for name, noted in NOTED_RATIOS.items():
            low, high = self.bounds.get(name, (0, 0))
            if not high or not (size := seen[name]):
                continue
            # A thing may be as slow as it likes, but not as near.
            ratio = max(size / high, low / size if name == "range" else 0)
            if ratio > noted:
                unit = "m" if name == "range" else UNITS[name]
                text = f"{name} is about {size:.3g} {unit}, but {_span(low, high)} {unit} in training. "
                advice = "The model may have been trained on tables in another unit."
                if size > high:
                    advice = _likely_unit(name, size / (math.sqrt(low * high) or high))
                    advice = advice if name == "range" else f"It may be of no known class. {advice}"
                # Clutter at rest can have the smallest of speeds, so no speed is too high to be real.
                yield Departure(name, text + advice, name == "range" and ratio > REFUSED_RATIO)

    def _odd_constants(self, recording: Recording, seen: Mapping[str, float]) -> Iterator[Departure]:
        for name in (*POSITION, "velocity", *LEVEL_MARGINS):
            if (share := seen.get(f"{name} varies")) is None:
                continue
            always, ever = self.bounds[f"{name} varies"]
            if always and not share and _is_spread(recording):
                value = recording.channels[name][0] + 0.0
                text = (
                    f"{name} is always {value:g}, but it varied in all of the model's training data. "
                    f"If this radar does not measure {name}, train on recordings like this one."
                )
                # A thing straight ahead has one x, and a thing at rest one velocity.
                yield Departure(name, text, is_fatal=name in ("y", "z") and value == 0)
            elif share and not ever and name in POSITION:
                text = f"{name} varies, but it never did in the model's training data. Is this another radar?"
                yield Departure(name, text)

    def _odd_levels(self, seen: Mapping[str, float]) -> Iterator[Departure]:
        nearest, farthest = self.bounds["range"]
        # The radar equation's R⁴: how much weaker or stronger this range alone can make an echo.
        weaker, stronger = (
            40 * math.log10(max(r, 1)) for r in (seen["range"] / farthest, nearest / seen["range"])
        )
        for name, margin in LEVEL_MARGINS.items():
            if name not in seen:
                continue
            level, (low, high) = seen[name], self.bounds[name]
            if low - margin - weaker <= level <= high + margin + stronger:
                continue
            shown = [10 ** (x / 20) - 1 if UNITS[name] == "linear" else x for x in (level, low, high)]
            text = f"{name} is about {shown[0]:.4g}, but {_span(*shown[1:])} in training. "
            if UNITS[name] == "dB" and level > 3 * high and low - 3 <= level / 10 <= high + margin:
                yield Departure(name, f"{text}If it is in tenths of a dB, give the units {name}=0.1dB.", True)
            else:
                advice = "If this is another radar or gain, retarget the model, or train on such recordings."
                yield Departure(name, text + advice)

    def _odd_features(self, seen: Mapping[str, float]) -> Iterator[Departure]:
        distances = {
            name: max(low - seen[name], seen[name] - high) / (high - low)
            for name, (low, high) in self.bounds.items()
            if high > low  # A model ignores a feature that never varied.
        }
        if far := [name for name, distance in distances.items() if distance > FEATURE_MARGIN]:
            name = max(far, key=distances.__getitem__)
            others = f" {len(far) - 1:,} more features are far outside their range." if far[1:] else ""
            text = f"{name} is about {seen[name]:.4g}, but {_span(*self.bounds[name])} in training.{others}"
            yield Departure(name, f"{text} Check its unit, and the radar's settings.")


def check_same_units(
    source: Sequence[Recording], target: Sequence[Recording], channels: Sequence[str]
) -> None:
    """Refuse a target whose positions are in another unit than its source's."""
    if has_points(channels):
        axes = [axis for axis in POSITION if axis in channels]
        ranges = DataRanges.of(source, axes)
        for recording in target[:: 1 + len(target) // MAX_RECORDINGS]:
            for quantity, text, is_fatal in ranges.departures(recording, axes):
                if is_fatal and quantity == "range":
                    raise MordjaxError(f"{recording.name}: {text}")


def _sample(recording: Recording, name: str) -> np.ndarray:
    return recording.channels[name][:: 1 + int(recording.offsets[-1]) // MAX_POINTS]


def profile_floor(recording: Recording) -> float | None:
    """The median level of its range profile, if it has one."""
    if recording.profile is None or not len(recording):
        return None
    return float(np.median(recording.profile.levels[:: 1 + len(recording) // MAX_PROFILES]))


def _quantile(values: np.ndarray, share: float) -> float:
    rank = int(share * len(values))
    return float(np.partition(values, rank)[rank])


def _measures(recording: Recording, channels: Sequence[str]) -> dict[str, float]:
    """Typical values, which a few corrupt points cannot move. Intensity is in dB."""
    values = {name: _sample(recording, name) for name in channels}
    if not has_points(channels):
        return {name: _quantile(column, 0.5) for name, column in values.items()}
    found = {f"{name} varies": float((column != column[0]).any()) for name, column in values.items()}
    found["range"] = math.sqrt(_quantile(values["x"] ** 2 + values["y"] ** 2 + values.get("z", 0) ** 2, 0.5))
    found["count"] = float(recording.offsets[-1] / np.count_nonzero(recording.counts))
    if "velocity" in values:
        found["velocity"] = _quantile(np.abs(values["velocity"]), 0.9)
    for name in LEVEL_MARGINS.keys() & values.keys():
        level = _quantile(values[name], 0.5)
        found[name] = 20 * math.log10(1 + level) if UNITS[name] == "linear" else level
    return found


def _own_bounds(recording: Recording, channels: Sequence[str]) -> dict[str, Bounds]:
    if has_points(channels):
        return {name: (value, value) for name, value in _measures(recording, channels).items()}
    columns = {name: _sample(recording, name) for name in channels}
    return {name: (_quantile(column, 0.01), _quantile(column, 0.99)) for name, column in columns.items()}


def _is_spread(recording: Recording) -> bool:
    return any(
        len(np.unique(_sample(recording, axis))) >= ENOUGH_VALUES
        for axis in POSITION
        if axis in recording.channels
    )


def _span(low: float, high: float) -> str:
    return " to ".join(dict.fromkeys(f"{bound:.3g}" for bound in (low, high)))


def _likely_unit(quantity: str, ratio: float) -> str:
    unit = min(OTHER_UNITS[quantity], key=lambda name: abs(math.log(ratio / OTHER_UNITS[quantity][name])))
    word, channel = "inches" if unit == "in" else unit, "x" if quantity == "range" else quantity
    return f"If it is a table in {word}, give the units {channel}={unit}."
