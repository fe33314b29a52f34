"""What the audit's checks return, and the phrases that they share with the protocol's messages."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple, TypeVar

import numpy as np

from mordjax.data.dataset import Entry, natural_order

Key = TypeVar("Key", bound=Hashable)

MAX_LISTED = 8


class Finding(NamedTuple):
    """A problem is for the user to fix. The other findings say what mordjax has dealt with."""

    kind: str
    is_problem: bool
    message: str
    recordings: tuple[str, ...] = ()


def found(kind: str, is_problem: bool, message: str, entries: Iterable[Entry]) -> Iterator[Finding]:
    """A finding about these entries, if there are any."""
    if names := tuple(entry.recording.name for entry in entries):
        yield Finding(kind, is_problem, message, names)


def group_entries(entries: Iterable[Entry], key: Callable[[Entry], Key]) -> dict[Key, list[Entry]]:
    groups = defaultdict(list)
    for entry in entries:
        groups[key(entry)].append(entry)
    return dict(groups)


def listing(words: Sequence[str]) -> str:
    """As in `a, b and c`. A long list ends in a count."""
    if len(words) > MAX_LISTED + 1:
        words = [*words[:MAX_LISTED], f"{len(words) - MAX_LISTED:,} more"]
    return f"{', '.join(words[:-1])} and {words[-1]}" if len(words) > 1 else "".join(words)


def value_listing(values: Iterable[str]) -> str:
    """As in `3, 7 and 9`, or `9 to 12` where three or more whole numbers follow each other."""
    ordered = sorted(values, key=natural_order)
    if all(value.isdecimal() and len(value) < 10 for value in ordered):
        runs = [[v for _, v in run] for _, run in groupby(enumerate(ordered), lambda at: int(at[1]) - at[0])]
        phrases = [word for run in runs for word in ([f"{run[0]} to {run[-1]}"] if len(run) > 2 else run)]
        if len(phrases) <= MAX_LISTED + 1:
            return listing(phrases)
    return listing(ordered)


def frame_lengths(entries: Sequence[Entry]) -> str:
    """How long recordings are, as in `3 to 12 frames`, and how long unbroken if that is less."""
    lengths = [len(entry.recording) for entry in entries]
    shortest, longest = min(lengths), max(lengths)
    text = f"{longest:,}" if shortest == longest else f"{shortest:,} to {longest:,}"
    text += " frame" if longest == 1 else " frames"
    if (unbroken := longest_segment(entries)) < longest:
        text += f", but at most {unbroken:,} between gaps or resets of the frame counter"
    return text


def longest_segment(entries: Sequence[Entry]) -> int:
    return max(int(np.diff(entry.recording.segments).max(initial=0)) for entry in entries)


def window_advice(entries: Sequence[Entry], window: int) -> str:
    """What to do about recordings with too few windows. Recording more does not help a broken counter."""
    if longest_segment(entries) < window <= max(len(entry.recording) for entry in entries):
        return "check that the frame column counts frames and not time, or use a shorter --window"
    return "record more, or use a shorter --window"
