"""What a study's intervals rest on beside seeds and recordings: the people or places that were held out."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.fields import names_person, names_place
from mordjax.report.folder import Index


class Groups(NamedTuple):
    """A factor whose tested values were in no training part."""

    noun: str
    """Its values in words: `people`, or `values of item`."""
    values: NDArray[np.str_]
    """Each recording's value, or "" where it has none."""


def plural(factor: str) -> str:
    return "people" if names_person(factor) else f"values of {factor}"


def recording_of(index: Index, frames: NDArray[np.integer]) -> NDArray[np.intp]:
    return np.searchsorted(index["recordings"]["offsets"], frames, "right") - 1


def samples_targets(index: Index) -> bool:
    """Whether the targets stand for others like them. Heights and distances, say, are chosen, and do not."""
    vary = index["settings"].get("vary", "")
    return bool(index["settings"].get("leave_one_out")) or names_person(vary) or names_place(vary)


def held_out_groups(index: Index, splits: Iterable[Mapping[str, NDArray[np.integer]]]) -> Groups | None:
    """The study's group, or else its people, if these stored splits keep the test part's out of training.

    The splits decide, because a study falls back on recordings where it has too few people to spare one.
    """
    recordings, settings = index["recordings"], index["settings"]
    if index.get("group") and recordings.get("groups"):
        groups = Groups(plural(index["group"]), np.array(recordings["groups"]))
    elif not any(map(names_person, (settings["vary"], *settings["within"]))):
        groups = Groups("people", np.array(recordings["people"]))
    else:
        return None
    if not any(groups.values):
        return None
    for split in splits:
        trained, tested = (_values_in(index, groups, split[part]) for part in ("source", "test"))
        if trained & tested:
            return None
    return groups


def _values_in(index: Index, groups: Groups, ranges: NDArray[np.integer]) -> set[str]:
    """The values under windows that are stored as rows of (first, count)."""
    firsts, lasts = recording_of(index, ranges[:, 0]), recording_of(index, ranges.sum(axis=1) - 1)
    spans = zip(firsts, lasts, strict=True)
    return {value for first, last in spans for value in groups.values[first : last + 1]} - {""}
