"""One row of a dataset, and the one spelling that a dataset gives each label and value."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from mordjax.recording import Recording
from mordjax.recording.fields import checked_factors, checked_split, checked_value
from mordjax.recording.frame_labels import Labels
from mordjax.recording.sheet import value_key


@dataclass(frozen=True)
class Entry:
    """One row of a manifest, checked by a manifest's rules.

    `label` is that of all its frames. Where it is None, the recording's own labels count, if it has any.
    """

    recording: Recording
    label: str | None = None
    factors: Mapping[str, str] = field(default_factory=dict)
    split: str | None = None
    background: bool = field(default=False, kw_only=True)
    """The place with nothing in it. A dataset gives it to the rows that share all its filled factors."""
    respelt: tuple[tuple[str, str, str], ...] = field(default=(), kw_only=True, repr=False, compare=False)
    """(`label` or a factor, its value as it was given, the earlier spelling that a dataset put for it)."""

    def __post_init__(self) -> None:
        where = self.recording.name
        object.__setattr__(self, "label", checked_value(where, "label", self.label) or None)
        object.__setattr__(self, "factors", checked_factors(where, self.factors))
        object.__setattr__(self, "split", checked_split(where, self.split))

    @property
    def cells(self) -> dict[str, str]:
        """The label and the factors, by column."""
        return {"label": self.label or "", **self.factors}

    @property
    def frame_labels(self) -> Labels | None:
        """The recording's own labels, where they count."""
        return self.recording.labels if self.label is None else None

    @property
    def classes(self) -> tuple[str, ...]:
        """Its label, or those of its frames in the order in which they occur. Empty if it is unlabelled."""
        return self._frame_classes if self.label is None else (self.label,)

    @cached_property
    def _frame_classes(self) -> tuple[str, ...]:
        labels = self.recording.labels
        return () if labels is None else tuple(filter(None, dict.fromkeys(labels.tolist())))

    def with_label(self, label: str | None) -> Self:
        """With this label for all its frames, in place of any that they had."""
        recording = self.recording if self.recording.labels is None else replace(self.recording, labels=None)
        return replace(self, recording=recording, label=label)

    def without_labels(self) -> Self:
        return self.with_label(None)


def with_first_spellings(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each label and value as it was spelt where it first occurred."""
    firsts: dict[tuple[str, str], str] = {}
    for entry in entries:
        changes = [
            (column, value, first)
            for column, value in (*[("label", label) for label in entry.classes], *entry.factors.items())
            if value != (first := firsts.setdefault((column, value_key(value)), value))
        ]
        yield _respelt(entry, changes) if changes else entry


def _respelt(entry: Entry, changes: list[tuple[str, str, str]]) -> Entry:
    labels = {given: first for column, given, first in changes if column == "label"}
    factors = {column: first for column, _, first in changes if column != "label"}
    recording = entry.recording
    if labels and (own := entry.frame_labels) is not None:
        recording = replace(recording, labels=np.array([labels.get(label, label) for label in own], object))
    return replace(
        entry,
        recording=recording,
        label=entry.label and labels.get(entry.label, entry.label),
        factors={**entry.factors, **factors},
        respelt=(*entry.respelt, *changes),
    )
