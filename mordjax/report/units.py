"""What a study's intervals rest on beside seeds and recordings: the people or places that were held out."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.fields import names_person, names_place
from mordjax.report.folder import Index, recordings_in


class Groups(NamedTuple):
    """A factor whose tested values were in no training part."""

    noun: str
    """Its values in words: `people`, or `values of item`."""
    values: NDArray[np.str_]
    """Each recording's value, or "" where it has none."""


def plural(factor: str) -> str:
    return "people" if names_person(factor) else f"values of {factor}"


def has_clips(index: Index) -> bool:
    """Whether each recording is one example. A sweep of the window replaces the setting."""
    settings = index["settings"]
    return settings.get("window") == "clip" and "window" not in settings.get("sweep", ())


def examples_noun(index: Index) -> str:
    return "clips" if has_clips(index) else "windows"


def recordings_noun(index: Index) -> str:
    return "clips" if has_clips(index) else "recordings"


def samples_targets(index: Index) -> bool:
    """Whether the targets stand for others like them. Heights and distances, say, are chosen, and do not."""
    vary = index["settings"].get("vary") or ""
    return bool(index["settings"].get("leave_one_out")) or names_person(vary) or names_place(vary)


def held_out_groups(index: Index, splits: Iterable[Mapping[str, NDArray[np.integer]]]) -> Groups | None:
    """The study's group, or else its people, if these stored splits keep the test part's out of training.

    The splits decide, because a study falls back on recordings where it has too few people to spare one.
    """
    recordings, settings = index["recordings"], index["settings"]
    if index.get("group") and recordings.get("groups"):
        groups = Groups(plural(index["group"]), np.array(recordings["groups"]))
    elif not any(map(names_person, (settings["vary"] or "", *settings["within"]))):
        groups = Groups("people", np.array(recordings["people"]))
    else:
        return None
    if not any(groups.values):
        return None
    offsets, has_value = np.array(recordings["offsets"]), groups.values != ""
    codes = np.unique(groups.values, return_inverse=True)[1]
    for split in splits:
        trained, tested = (recordings_in(offsets, split[part]) for part in ("source", "test"))
        if np.isin(codes[tested[has_value[tested]]], codes[trained]).any():
            return None
    return groups
