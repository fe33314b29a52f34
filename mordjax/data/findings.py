"""What the audit's checks return, and the phrases that they share with the protocol's messages."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np

from mordjax.data.dataset import Dataset, Entry, natural_order
from mordjax.data.frames import Timeline, counted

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


def group_entries[Key: Hashable](
    entries: Iterable[Entry], key: Callable[[Entry], Key]
) -> dict[Key, list[Entry]]:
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
    text = ("" if shortest == longest else f"{shortest:,} to ") + counted(longest, "frame")
    if (unbroken := longest_segment(entries)) < longest:
        text += f", but at most {unbroken:,} between gaps or resets of the frame counter"
    return text


def longest_segment(entries: Sequence[Entry]) -> int:
    return int(np.diff(Timeline(Dataset(tuple(entries)), 1).segments).max(initial=0))


def window_advice(entries: Sequence[Entry], window: int) -> str:
    """What to do about recordings with too few windows. Recording more does not help a broken counter."""
    if longest_segment(entries) < window <= max(len(entry.recording) for entry in entries):
        return "check that the frame column counts frames and not time, or use a shorter --window"
    return "record more, or use a shorter --window"


def why_no_example(timeline: Timeline, entries: Sequence[Entry], is_test: bool) -> str:
    """Why the training or the test part of these recordings has no example, and the fix."""
    if any(entry.split for entry in timeline.dataset.entries):
        entries = [entry for entry in entries if (entry.split == "test") == is_test]
    if not entries:
        if is_test:
            return "None of its labelled recordings is marked test. Mark some."
        return "All of its recordings are marked test. Unmark some."
    if timeline.is_clips:
        if not any(len(entry.recording) for entry in entries):
            return "Its recordings have no points. Check them, and their start and end."
        return "A clip is never cut, and none that overlaps a held-out one is trained on. Record more clips."
    window = timeline.longest
    advice = window_advice(entries, window)
    cause = f"Its recordings have {frame_lengths(entries)}"
    if longest_segment(entries) >= window and is_test:
        cause += ", of which the test part is a share"
        advice += ", or mark whole recordings as test"
    elif longest_segment(entries) >= window:
        cause += ", but what is held out, and any copy of it, is not trained on"
    return f"{cause}. {advice[0].upper()}{advice[1:]}."
