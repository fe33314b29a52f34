"""A dataset: recordings with their labels and factors."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from mordjax.data.overlap import Overlaps, find_overlaps
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.fields import checked_factors, checked_split, checked_value, column_name, names_person
from mordjax.recording.sheet import value_key, value_text

Selection = Mapping[str, object]
"""Factor → a value, or a list of values that are pooled."""


@dataclass(frozen=True)
class Entry:
    """One row of a manifest, checked by a manifest's rules. `label` is None where it is unlabelled."""

    recording: Recording
    label: str | None = None
    factors: Mapping[str, str] = field(default_factory=dict)
    split: str | None = None
    respelt: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False, compare=False)
    """`label` or a factor → its value as it was given, where a dataset has put an earlier spelling for it."""

    def __post_init__(self) -> None:
        where = self.recording.name
        object.__setattr__(self, "label", checked_value(where, "label", self.label) or None)
        object.__setattr__(self, "factors", checked_factors(where, self.factors))
        object.__setattr__(self, "split", checked_split(where, self.split))

    @property
    def cells(self) -> dict[str, str]:
        """The label and the factors, by column."""
        return {"label": self.label or "", **self.factors}


def _with_first_spellings(entries: Iterable[Entry]) -> Iterator[Entry]:
    firsts: dict[tuple[str, str], str] = {}
    for entry in entries:
        given = entry.cells
        cells = {name: firsts.setdefault((name, value_key(value)), value) for name, value in given.items()}
        if cells == given:
            yield entry
        else:
            respelt = {name: value for name, value in given.items() if value != cells[name]}
            label = cells.pop("label")
            yield replace(entry, label=label, factors=cells, respelt={**respelt, **entry.respelt})


def natural_order(value: str) -> tuple[float, str]:
    """Sort key that puts 7 before 53, and numbers before words."""
    try:
        return (float(value), value) if math.isfinite(float(value)) else (math.inf, value)
    except ValueError:
        return math.inf, value


@dataclass(frozen=True, eq=False)
class Dataset:
    """Labels or values that differ only in spelling, such as `7` and `07`, all take the first one."""

    entries: tuple[Entry, ...]
    name: str = "dataset"
    simulated: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "entries", tuple(_with_first_spellings(self.entries)))

    def __len__(self) -> int:
        return len(self.entries)

    def __repr__(self) -> str:
        return (
            f"Dataset({self.name!r}, {len(self)} recordings, classes={self.classes}, factors={self.factors})"
        )

    @cached_property
    def classes(self) -> tuple[str, ...]:
        return tuple(sorted({e.label for e in self.entries if e.label is not None}, key=natural_order))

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
        """The channels that every recording with a frame has."""
        present = [entry.recording.channels for entry in self.entries if len(entry.recording)] or [{}]
        return tuple(name for name in present[0] if all(name in other for other in present))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of all that a result depends on: points, timing, labels, factors and splits."""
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
        """The same rows, each with the recording at its position."""
        pairs = list(zip(self.entries, recordings, strict=True))
        if all(entry.recording is recording for entry, recording in pairs):
            return self
        return replace(self, entries=tuple(replace(entry, recording=new) for entry, new in pairs))

    def where(self, **selection: object) -> Self:
        """The recordings that match, as in `data.where(height=7, ambience=["sunny", "night"])`."""
        return self.subset(self.indices(selection))

    def in_name_order(self) -> Self:
        """The entries sorted by their recordings' names, so that a manifest's order changes no result."""
        entries = tuple(sorted(self.entries, key=lambda entry: entry.recording.name))
        return self if entries == self.entries else replace(self, entries=entries)
