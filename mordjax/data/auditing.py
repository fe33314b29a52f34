"""What a dataset holds, and what in it would spoil a study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mordjax.data.dataset import Dataset, Entry
from mordjax.data.findings import Finding, found, frame_lengths, group_entries, listing, window_advice
from mordjax.data.frames import WINDOW
from mordjax.data.levels import channel_findings
from mordjax.data.spelling import merged_spellings, similar_names
from mordjax.recording.notes import Note

GIVEAWAY, IGNORED_COLUMN = "giveaway", "ignored column"
SUSPECT_KINDS = (GIVEAWAY, "several labels", "merged frames", "single points", "time stamps")
"""Readers' notes that the user should look into."""
"""The kinds of a reader's note that bear on a score."""


class Tally(NamedTuple):
    recordings: int
    frames: int
    windows: int


def tally(entries: Sequence[Entry], window: int) -> Tally:
    """Recordings, frames, and whole windows at stride 1."""
    lengths = [np.diff(entry.recording.segments) for entry in entries]
    windows = sum(int(np.maximum(length - window + 1, 0).sum()) for length in lengths)
    return Tally(len(entries), sum(len(entry.recording) for entry in entries), windows)


def audit(data: Dataset, window: int = WINDOW) -> list[Finding]:
    """Everything worth knowing before a study, problems first."""
    filled = [entry for entry in data.entries if len(entry.recording)]
    findings = [
        *_unnoticed(data, filled),
        *(finding for factor in data.factors for finding in similar_names(factor, data.values(factor))),
        *_gaps(data, window),
        *_damage(filled),
        *_reader_notes(data.entries),
    ]
    return sorted(findings, key=lambda finding: not finding.is_problem)


def mismatch_notes(data: Dataset) -> list[str]:
    """A line for each kind of finding that changes what a model learns and that training would not notice."""
    filled = [entry for entry in data.entries if len(entry.recording)]
    findings = [*_unnoticed(data, filled), *(f for f in _reader_notes(data.entries) if f.is_problem)]
    by_kind = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: not finding.is_problem):
        if finding.is_problem or finding.kind == "merged":
            by_kind[finding.kind].append(finding)
    notes = []
    for (_, _, message, names), *others in by_kind.values():
        where = f" in {names[0]}" if names else ""
        where += f" and {len(names) - 1:,} more" if names[1:] else ""
        more = f" `mordjax inspect` lists {len(others):,} more of this kind." if others else ""
        notes.append(f"Check the data{where}: {message.rstrip('?.')}.{more}")
    return notes + _ignored_columns(data.entries)


def _unnoticed(data: Dataset, filled: Sequence[Entry]) -> Iterator[Finding]:
    yield from _overlaps(data)
    yield from merged_spellings(data)
    yield from similar_names("label", data.classes)
    yield from _mismatches(filled)
    yield from channel_findings(filled, data.factors)


def _overlaps(data: Dataset) -> Iterator[Finding]:
    overlaps = data.overlaps
    for rows in overlaps.clusters:
        entries = [data.entries[row] for row in rows]
        cells = [entry.cells | {"split": entry.split or ""} for entry in entries]
        differing = [name for name in cells[0] if any(row.get(name) != cells[0][name] for row in cells)]
        detail = f" with different {' and '.join(differing)}" if differing else ""
        first, *others = (overlaps.frame_ids[row] for row in rows)
        if all(np.array_equal(first, ids) for ids in others):
            yield from found("duplicate", True, f"identical recordings{detail}; keep one", entries)
        else:
            owners = np.concatenate([np.unique(ids) for ids in (first, *others)])
            shared = np.count_nonzero(np.unique(owners, return_counts=True)[1] > 1)
            message = f"recordings{detail} share {shared:,} frames, which stay on one side of a split"
            yield from found("overlap", True, f"{message}; keep one, or cut them apart", entries)


def _mismatches(entries: Sequence[Entry]) -> Iterator[Finding]:
    for channel in dict.fromkeys(name for entry in entries for name in entry.recording.channels):
        lacking = [entry for entry in entries if channel not in entry.recording.channels]
        message = f"channels differ: {channel} is absent from some recordings, so no method can use it"
        yield from found("channels", True, message, lacking)
    by_period = group_entries(entries, lambda entry: float(f"{entry.recording.frame_period:.2g}"))
    usual, *others = sorted(by_period, key=lambda period: -len(by_period[period])) or [0.0]
    for period in others:
        message = f"frame_period is {period:g} s here and {usual:g} s elsewhere, so windows span other times"
        yield from found("frame period", True, message, by_period[period])


def _gaps(data: Dataset, window: int) -> Iterator[Finding]:
    by_label = group_entries(data.entries, lambda entry: entry.label)
    for label in data.classes:
        if not tally(entries := by_label[label], window).windows:
            message = (
                f"class {label!r} has no window of {window} frames: its recordings have "
                f"{frame_lengths(entries)}; {window_advice(entries, window)}"
            )
            yield from found("no windows", True, message, entries)
    if short := [entry for entry in data.entries if not tally([entry], window).windows]:
        message = f"shorter than a window of {window} frames, and left out: they have {frame_lengths(short)}"
        yield from found("short", False, message, short)
    yield from found("unlabelled", False, "no label", by_label.get(None, []))
    for factor in data.factors:
        blank = (entry for entry in data.entries if not entry.factors.get(factor))
        yield from found("no value", False, f"no value of {factor}", blank)


def _damage(entries: Sequence[Entry]) -> Iterator[Finding]:
    corrupt = [entry for entry in entries if entry.recording.dropped_points]
    dropped = sum(entry.recording.dropped_points for entry in corrupt)
    yield from found("corrupt", False, f"{dropped:,} corrupt points were dropped", corrupt)
    swollen = (
        e for e in entries if e.recording.counts.max() > max(256, 10 * np.percentile(e.recording.counts, 90))
    )
    yield from found(
        "swollen", False, "a frame holds ten times the usual points, and may be garbled", swollen
    )
    reset = (entry for entry in entries if (np.diff(entry.recording.frame_numbers) <= 0).any())
    yield from found("counter reset", False, "the frame counter resets; no window spans a reset", reset)
    paused = (
        entry
        for entry in entries
        if ((np.diff(entry.recording.frame_numbers) > 0) & (entry.recording.steps[1:] == 0)).any()
    )
    yield from found("gap", False, "a gap of over 4 s; no window spans it", paused)


def _reader_notes(entries: Sequence[Entry]) -> Iterator[Finding]:
    """One finding for each kind and subject of note. A note of no known kind stands for itself."""
    groups: dict[tuple[str, str], list[tuple[str, Entry]]] = defaultdict(list)
    for entry in entries:
        for note in entry.recording.notes:
            typed = note if isinstance(note, Note) else Note(note)
            if typed.kind == "corrupt":  # The audit adds these up itself.
                continue
            groups[typed.kind, note if typed.kind == "other" else typed.subject].append((note, entry))
    for (kind, _), noted in groups.items():
        first = str(noted[0][0])
        message = first if all(note == first for note, _ in noted) else f"{first}, and the like in the others"
        distinct = {id(entry): entry for _, entry in noted}.values()
        name = kind if kind in (*SUSPECT_KINDS, IGNORED_COLUMN) else "reading"
        yield from found(name, kind in SUSPECT_KINDS, message, distinct)


def _ignored_columns(entries: Sequence[Entry]) -> list[str]:
    notes = (note for entry in entries for note in entry.recording.notes if isinstance(note, Note))
    names = dict.fromkeys(
        note.subject or str(note) for note in notes if note.kind in (IGNORED_COLUMN, "identifier")
    )
    return (
        [f"Columns that were not used: {listing(list(names))}. `mordjax inspect` says why."] if names else []
    )
