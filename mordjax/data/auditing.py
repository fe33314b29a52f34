"""What a dataset holds, and what in it would spoil a study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from mordjax.data.dataset import Dataset, Entry
from mordjax.data.defaults import at_one_rate, needs_empty_frames
from mordjax.data.examples import UNLABELLED
from mordjax.data.findings import Finding, found, frame_lengths, group_entries, listing, window_advice
from mordjax.data.frames import WINDOW, Timeline, Window
from mordjax.data.levels import channel_findings
from mordjax.data.profile_tables import bin_channels
from mordjax.data.scenes import background_findings, placement_findings, profile_findings
from mordjax.data.spelling import merged_spellings, similar_names
from mordjax.recording.notes import Note
from mordjax.recording.rates import is_known, periods_differ
from mordjax.recording.stretch import BOUNDS, is_quantity

GIVEAWAY, IGNORED_COLUMN = "giveaway", "ignored column"
SUSPECT_KINDS = (GIVEAWAY, "several labels", "merged frames", "single points", "time stamps")
"""The kinds of a reader's note that bear on a score."""


class Tally(NamedTuple):
    recordings: int
    frames: int
    windows: int


def tally(entries: Sequence[Entry], window: Window) -> Tally:
    """Recordings, frames, and whole windows at stride 1 or clips."""
    timeline = Timeline(Dataset(tuple(entries)), window)
    return Tally(len(entries), len(timeline), len(timeline.starts))


def tally_by_class(timeline: Timeline, rows: Sequence[int]) -> dict[str | None, Tally]:
    """For each class in these rows, and None for no label: its recordings, frames and examples."""
    names = [None, *timeline.dataset.classes]
    frames, starts = timeline.frames_at(rows), timeline.windows_of(rows)
    labels = timeline.frame_labels[frames] - UNLABELLED
    frame_counts = np.bincount(labels, minlength=len(names))
    example_counts = np.bincount(timeline.examples(starts).label - UNLABELLED, minlength=len(names))
    pairs = np.unique(timeline.entry_of(frames) * len(names) + labels)
    recordings = dict(zip(names, np.bincount(pairs % len(names), minlength=len(names)).tolist(), strict=True))
    for entry in (timeline.dataset.entries[row] for row in rows):
        recordings[entry.label] += not len(entry.recording)
    counts = zip(names, frame_counts.tolist(), example_counts.tolist(), strict=True)
    return {name: Tally(recordings[name], *rest) for name, *rest in counts if recordings[name]}


def audit(data: Dataset, window: Window = WINDOW) -> list[Finding]:
    """Everything worth knowing before a study, problems first."""
    findings = []
    if needs_empty_frames(data) and (data.channels or not data.has_profiles):
        data = data.with_empty_frames()
        message = "a class is mostly empty frames, so the empty frames of every recording count"
        findings.append(Finding("empty frames", False, message))
    data = at_one_rate(data)
    timeline = Timeline(data, window)
    findings += [
        *_silent_mismatches(data),
        *(finding for factor in data.factors for finding in similar_names(factor, data.values(factor))),
        *_gaps(timeline),
        *placement_findings(data),
        *_damage(timeline),
        *_reader_notes(data.entries),
    ]
    return sorted(findings, key=lambda finding: not finding.is_problem)


def mismatch_notes(data: Dataset) -> list[str]:
    """A line for each kind of finding that changes what a model learns and that training would not notice."""
    findings = [*_silent_mismatches(data), *(f for f in _reader_notes(data.entries) if f.is_problem)]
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
    return notes + _resampled(data.entries) + _ignored_columns(data.entries)


def _silent_mismatches(data: Dataset) -> Iterator[Finding]:
    filled = [entry for entry in data.entries if entry.recording.offsets[-1]]
    yield from _overlaps(data)
    yield from _unused_bounds(data)
    yield from merged_spellings(data)
    yield from similar_names("label", data.classes)
    yield from _mismatches(filled)
    yield from channel_findings(filled, data.factors)
    yield from profile_findings(data)
    yield from background_findings(data)


def _overlaps(data: Dataset) -> Iterator[Finding]:
    overlaps, meant = data.overlaps, []
    if not overlaps.clusters:
        return
    timeline = Timeline(data, 1)
    for rows in overlaps.clusters:
        entries = [data.entries[row] for row in rows]
        cells = [entry.cells | {"split": entry.split or ""} for entry in entries]
        differing = [name for name in cells[0] if any(row.get(name) != cells[0][name] for row in cells)]
        first, *others = (overlaps.frame_ids[row] for row in rows)
        is_copy = all(np.array_equal(first, ids) for ids in others)
        if not is_copy and _are_of_one_file(entries):
            # The manifest asks for these frames twice, which does harm only where it contradicts itself.
            differing = ["label"] if _labels_disagree(timeline, rows) else []
            differing += ["split"] if len({entry.split == "test" for entry in entries}) > 1 else []
            if not differing:
                meant += entries
                continue
        detail = f" with different {' and '.join(differing)}" if differing else ""
        if is_copy:
            yield from found("duplicate", True, f"identical recordings{detail}; keep one", entries)
        else:
            owners = np.concatenate([np.unique(ids) for ids in (first, *others)])
            shared = np.count_nonzero(np.unique(owners, return_counts=True)[1] > 1)
            frames = "1 frame, which stays" if shared == 1 else f"{shared:,} frames, which stay"
            message = f"recordings{detail} share {frames} on one side of a split"
            yield from found("overlap", True, f"{message}; keep one, or cut them apart", entries)
    yield from found("overlapping rows", False, "rows overlap, and stay on one side of a split", meant)


def _are_of_one_file(entries: Sequence[Entry]) -> bool:
    files = {entry.recording.stretch and entry.recording.file for entry in entries}
    return len(files) == 1 and None not in files


def _labels_disagree(timeline: Timeline, rows: Sequence[int]) -> bool:
    """Whether these overlapping rows give one frame two labels."""
    ids = np.concatenate([timeline.dataset.overlaps.frame_ids[row] for row in rows])
    labels = np.concatenate([timeline.frame_labels[timeline.span(row)] for row in rows])
    ids, labels = ids[labels != UNLABELLED], labels[labels != UNLABELLED]
    _, firsts, same = np.unique(ids, return_index=True, return_inverse=True)
    return bool((labels != labels[firsts[same]]).any())


def _unused_bounds(data: Dataset) -> Iterator[Finding]:
    for name in BOUNDS:
        if name in data.factors and any(map(is_quantity, data.values(name))):
            message = (
                f"{name} was read as a factor, and cuts no file; for stretches, give both start and end as "
                "frame numbers or as seconds such as 12.5s, and for a factor, rename the column"
            )
            yield Finding("start and end", True, message)


def _mismatches(entries: Sequence[Entry]) -> Iterator[Finding]:
    layouts = dict.fromkeys(tuple(entry.recording.channels) for entry in entries)
    bins = frozenset().union(*{bin_channels(entry.recording) for entry in entries})  # They meet in metres.
    for channel in dict.fromkeys(name for names in layouts for name in names):
        if channel in bins or all(channel in names for names in layouts):
            continue
        lacking = [entry for entry in entries if channel not in entry.recording.channels]
        message = f"channels differ: {channel} is absent from some recordings, so no method can use it"
        yield from found("channels", True, message, lacking)
    by_period = group_entries(entries, lambda entry: float(f"{entry.recording.frame_period:.2g}"))
    usual, *others = sorted(by_period, key=lambda period: -len(by_period[period])) or [0.0]
    for period in (period for period in others if periods_differ(period, usual)):
        message = f"frame_period is {period:g} s here and {usual:g} s elsewhere, so windows span other times"
        if not all(is_known(entry.recording.frame_period) for entry in entries):
            message += "; give every row its frame_period, and they are brought to one rate"
        yield from found("frame period", True, message, by_period[period])


def _gaps(timeline: Timeline) -> Iterator[Finding]:
    data, window = timeline.dataset, timeline.longest
    with_examples = timeline.classes_at(timeline.starts)
    lacking = defaultdict(list)
    for entry in data.entries:
        for label in entry.classes:
            if label not in with_examples:
                lacking[label].append(entry)
    for label in (label for label in data.classes if label in lacking):
        entries = lacking[label]
        message = f"class {label!r} has no clip: its recordings have no points, or end in another class"
        if not timeline.is_clips:
            message = (
                f"class {label!r} has no window of {window} frames: its recordings have "
                f"{frame_lengths(entries)}; {window_advice(entries, window)}"
            )
        yield from found("no windows", True, message, entries)
    if short := list(compress(data.entries, ~timeline.has_windows())):
        message = f"shorter than a window of {window} frames, and left out: they have {frame_lengths(short)}"
        yield from found("short", False, "no points, and left out" if timeline.is_clips else message, short)
    yield from found("unlabelled", False, "no label", (entry for entry in data.entries if not entry.classes))
    for factor in data.factors:
        blank = (entry for entry in data.entries if not entry.factors.get(factor))
        yield from found("no value", False, f"no value of {factor}", blank)


def _damage(timeline: Timeline) -> Iterator[Finding]:
    entries = timeline.dataset.entries
    corrupt = [entry for entry in entries if entry.recording.dropped_points]
    dropped = sum(entry.recording.dropped_points for entry in corrupt)
    yield from found("corrupt", False, f"{dropped:,} corrupt points were dropped", corrupt)
    message = "a frame holds ten times the usual points, and may be garbled"
    yield from found("swollen", False, message, (entry for entry in entries if _has_oversized_frame(entry)))
    breaks = np.setdiff1d(timeline.segments[:, 0], timeline.offsets)
    is_reset = timeline.numbers[breaks] <= timeline.numbers[breaks - 1]
    reset, paused = (
        [entries[i] for i in np.unique(timeline.entry_of(breaks[at]))] for at in (is_reset, ~is_reset)
    )
    if timeline.is_clips:
        yield from found("counter reset", False, "the frame counter resets inside a clip", reset)
        yield from found("gap", False, "a gap of over 4 s inside a clip", paused)
    else:
        yield from found("counter reset", False, "the frame counter resets; no window spans a reset", reset)
        yield from found("gap", False, "a gap of over 4 s; no window spans it", paused)


def _has_oversized_frame(entry: Entry) -> bool:
    counts = entry.recording.counts
    largest = counts.max(initial=0)
    return bool(largest > 256 and largest > 10 * np.percentile(counts[counts > 0], 90))


def _reader_notes(entries: Sequence[Entry]) -> Iterator[Finding]:
    """One finding for each kind and subject of note. A note of no known kind stands for itself."""
    groups: dict[tuple[str, str], list[tuple[str, Entry]]] = defaultdict(list)
    for entry in entries:
        for note in entry.recording.notes:
            typed = note if isinstance(note, Note) else Note(note)
            if typed.kind == "corrupt":  # The audit adds these up itself.
                continue
            if typed.kind == "several labels" and entry.label and entry.recording.stretch:
                continue  # The manifest has cut that file into its classes.
            groups[typed.kind, note if typed.kind == "other" else typed.subject].append((note, entry))
    for (kind, _), noted in groups.items():
        first = str(noted[0][0])
        message = first if all(note == first for note, _ in noted) else f"{first}, and the like in the others"
        distinct = {id(entry): entry for _, entry in noted}.values()
        name = kind if kind in (*SUSPECT_KINDS, IGNORED_COLUMN) else "reading"
        yield from found(name, kind in SUSPECT_KINDS, message, distinct)


def _resampled(entries: Sequence[Entry]) -> list[str]:
    changed = [entry.recording for entry in entries if entry.recording.resampled_from]
    if not changed:
        return []
    others = f" and {len(changed) - 1:,} more" if changed[1:] else ""
    return [f"Brought to a frame every {changed[0].frame_period:g} s: {changed[0].name}{others}."]


def _ignored_columns(entries: Sequence[Entry]) -> list[str]:
    notes = (note for entry in entries for note in entry.recording.notes if isinstance(note, Note))
    names = dict.fromkeys(
        note.subject or str(note) for note in notes if note.kind in (IGNORED_COLUMN, "identifier")
    )
    return (
        [f"Columns that were not used: {listing(list(names))}. `mordjax inspect` says why."] if names else []
    )
