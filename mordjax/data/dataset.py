"""A dataset: recordings with their labels and factors."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mordjax.data.backgrounds import attach_backgrounds
from mordjax.data.entry import Entry as Entry
from mordjax.data.entry import with_first_spellings
from mordjax.data.narrowing import narrow
from mordjax.data.overlap import Overlaps, find_overlaps
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.fields import column_name, names_person
from mordjax.recording.profile import Grid, Ranges, common_grid
from mordjax.recording.sheet import value_key, value_text

Selection = Mapping[str, object]
"""Factor → a value, or a list of values that are pooled."""

MAX_FRAMES_WITH_EMPTY = 50_000_000


def natural_order(value: str) -> tuple[float, str]:
    """Sort key that puts 7 before 53, and numbers before words."""
    try:
        return (float(value), value) if math.isfinite(float(value)) else (math.inf, value)
    except ValueError:
        return math.inf, value


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labels or values that differ only in spelling, such as `7` and `07`, all take the first one.

    An entry of the empty scene becomes the `background` of the recordings that it serves.
    """

    entries: tuple[Entry, ...]
    name: str = "dataset"
    simulated: bool = False
    backgrounds: tuple[Entry, ...] = field(default=(), kw_only=True)
    """The entries of the empty scene, as they were given."""
    unused_backgrounds: tuple[Entry, ...] = field(default=(), kw_only=True)
    """Those of them that served no row."""

    def __post_init__(self) -> None:
        entries = list(self.entries)
        if given := [entry for entry in entries if entry.background]:
            entries, unused = attach_backgrounds([entry for entry in entries if not entry.background], given)
            object.__setattr__(self, "backgrounds", (*self.backgrounds, *given))
            object.__setattr__(self, "unused_backgrounds", (*self.unused_backgrounds, *unused))
        object.__setattr__(self, "entries", tuple(with_first_spellings(entries)))

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, {len(self)} recordings, classes={self.classes}, factors={self.factors})"
        )

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({label for entry in self.entries for label in entry.classes}, key=natural_order))

    @cached_property
    def has_frame_labels(self) -> bool:
        """Whether some entry takes its labels from its frames."""
        return any(entry.frame_labels is not None for entry in self.entries)

    @cached_property
    def factors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for entry in self.entries for name in entry.factors))

    @cached_property
    def person_factor(self) -> str | None:
        """The factor with a usual name for who was recorded, such as `subject` or `participant id`."""
        named = [name for name in self.factors if names_person(name)]
        return min(named, key=lambda name: (not self.values(name), name != "subject"), default=None)

    @cached_property
    def overlaps(self) -> Overlaps:
        """Which recordings share a stretch of frames."""
        return find_overlaps([entry.recording for entry in self.entries], self.channels)

    @cached_property
    def channels(self) -> tuple[str, ...]:
        """The channels that every recording with a point has. There are none beside bare range profiles."""
        recordings = [entry.recording for entry in self.entries if len(entry.recording)]
        filled = [recording for recording in recordings if recording.offsets[-1]]
        if self.has_profiles and len(filled) < len(recordings) and not any(r.has_points for r in filled):
            return ()
        recordings = filled or recordings
        present = list(dict.fromkeys(tuple(recording.channels) for recording in recordings)) or [()]
        return tuple(name for name in present[0] if all(name in other for other in present))

    @cached_property
    def profile_grid(self) -> Grid | None:
        """The bins on which the profiles meet. None unless every recording has one, and they can meet."""
        profiles = [entry.recording.profile for entry in self.entries if entry.recording.profile]
        return common_grid(profiles) if len(profiles) == len(self) else None

    @property
    def has_profiles(self) -> bool:
        return self.profile_grid is not None

    @property
    def profile_ranges(self) -> Ranges | None:
        """For `RangeProfile.on`: the common bins in metres. None too where their size is unknown."""
        return self.profile_grid.ranges if self.profile_grid else None

    @cached_property
    def has_backgrounds(self) -> bool:
        """Whether every recording has an empty scene."""
        return bool(self.entries) and all(entry.recording.background is not None for entry in self.entries)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a result depends on: recordings, timing, labels, factors and splits."""
        rows = [
            (e.recording.fingerprint, e.recording.frame_period, e.label, sorted(e.factors.items()), e.split)
            for e in self.entries
        ]
        return hashlib.sha256(repr(rows).encode()).hexdigest()

    def factor(self, name: str) -> str:
        """A factor's name as the dataset spells it."""
        if column_name(name) not in self.factors:
            known = ", ".join(self.factors) or "none; add a column to the manifest"
            raise MordjaxError(f"{self.name} has no factor {name!r}. Its factors: {known}.")
        return column_name(name)

    @cached_property
    def _rows(self) -> dict[str, dict[str, list[int]]]:
        """Factor → value → the entries that have it, with values in natural order."""
        rows: dict[str, dict[str, list[int]]] = {factor: defaultdict(list) for factor in self.factors}
        for i, entry in enumerate(self.entries):
            for factor, value in entry.factors.items():
                rows[factor][value].append(i)
        return {f: {v: by[v] for v in sorted(by, key=natural_order) if v} for f, by in rows.items()}

    def values(self, factor: str) -> tuple[str, ...]:
        """A factor's values; an empty cell is not one."""
        return tuple(self._rows[self.factor(factor)])

    def _spelling(self, factor: str, given: object) -> str:
        value, known = value_text(given), self._rows[factor]
        if value in known:
            return value
        for spelt in known:
            if value_key(spelt) == value_key(value):
                return spelt
        raise MordjaxError(
            f"{self.name} has no recording with {factor}={value}. Its values: {', '.join(known)}."
        )

    def resolve(self, selection: Selection) -> dict[str, tuple[str, ...]]:
        """A selection in the dataset's own spelling, or an error that lists what there is."""
        resolved = {}
        for name, wanted in selection.items():
            factor, asked = self.factor(name), wanted if isinstance(wanted, list | tuple | set) else [wanted]
            resolved[factor] = tuple(self._spelling(factor, value) for value in asked)
        return resolved

    def indices(self, selection: Selection) -> tuple[int, ...]:
        """The positions of the entries that match every factor of the selection."""
        matches = [
            {i for value in values for i in self._rows[factor][value]}
            for factor, values in self.resolve(selection).items()
        ]
        return tuple(sorted(set.intersection(*matches)) if matches else range(len(self)))

    def subset(self, rows: Iterable[int]) -> Self:
        """The entries at these positions."""
        return replace(self, entries=tuple(self.entries[row] for row in rows))

    def with_recordings(self, recordings: Sequence[Recording]) -> Self:
        """The same rows, each with the recording at its position. One with no background keeps its row's."""
        pairs = []
        for entry, new in zip(self.entries, recordings, strict=True):
            if new.background is None and entry.recording.background is not None:
                new = replace(new, background=entry.recording.background)
            pairs.append((entry, new))
        if all(entry.recording is recording for entry, recording in pairs):
            return self
        return replace(self, entries=tuple(replace(entry, recording=new) for entry, new in pairs))

    def with_channels(self, names: str | Sequence[str]) -> Self:
        """With just these channels or ready-made features, as a list or as `"x,y,velocity"`.

        Points always keep x and y, and z too where no axis is named. The range profile stays if `profile`
        is named, and that word alone leaves no points.
        """
        names = names.split(",") if isinstance(names, str) else names
        recordings = [entry.recording for entry in self.entries]
        return self.with_recordings(narrow(recordings, names, self.channels, self.name))

    def without_backgrounds(self) -> Self:
        """As if no empty scene had been recorded."""
        entries = (replace(e, recording=replace(e.recording, background=None)) for e in self.entries)
        return replace(self, entries=tuple(entries), backgrounds=(), unused_backgrounds=())

    def with_empty_frames(self) -> Self:
        """With each recording's empty frames as frames of no points, so that nothing can be a class."""
        names = dict.fromkeys(name for entry in self.entries for name in entry.recording.channels)
        no_points = {name: np.zeros(0, np.float32) for name in names}
        # Rows that name one file keep sharing one recording, which shows that they are copies.
        filled, frames = {}, 0
        for given in dict.fromkeys(entry.recording for entry in self.entries):
            recording = given.with_empty_frames()
            # A radar that found nothing has not shown which channels it measures.
            if recording.has_points and not recording.offsets[-1] and len(recording.channels) < len(names):
                recording = replace(recording, channels=no_points)
            if (frames := frames + len(recording) - len(given)) > MAX_FRAMES_WITH_EMPTY:
                raise MordjaxError(
                    f"{self.name} has over {MAX_FRAMES_WITH_EMPTY:,} empty frames, the limit. Check that the "
                    "frame columns count frames, or shorten the empty recordings with start and end."
                )
            filled[given] = recording
        return self.with_recordings([filled[entry.recording] for entry in self.entries])

    def where(self, **selection: object) -> Self:
        """The recordings that match, as in `data.where(height=7, ambience=["sunny", "night"])`."""
        return self.subset(self.indices(selection))

    def in_name_order(self) -> Self:
        """The entries sorted by their recordings' names, so that a manifest's order changes no result."""
        entries = tuple(sorted(self.entries, key=lambda entry: entry.recording.name))
        return self if entries == self.entries else replace(self, entries=entries)
