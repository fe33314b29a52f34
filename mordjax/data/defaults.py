"""What the data decides where the user says nothing: whether empty frames count, the rate and the window."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np

from mordjax.data.dataset import Dataset, Entry
from mordjax.data.frames import CLIP, MAX_WINDOW, WINDOW, Timeline, Window, counted
from mordjax.recording import Recording
from mordjax.recording.log import EMPTY, LOST
from mordjax.recording.rates import is_known, periods_differ, resample, usual_known_period
from mordjax.recording.sheet import value_key

EMPTY_SHARE = 0.8
MAX_LEFT_OUT = 0.1


def needs_empty_frames(dataset: Dataset) -> bool:
    """Whether some class is an empty scene, over the rows that are not marked test.

    It is if 80% or more of its frames are empty, unless the other classes are nearly as sparse.
    """
    entries = [e for e in dataset.entries if e.split != "test" and e.recording.has_points]
    empty: Counter[str] = Counter()
    total: Counter[str] = Counter()
    for entry in entries:
        for label, empty_frames, frames in _frames_by_class(entry):
            empty[value_key(label)] += empty_frames
            total[value_key(label)] += frames
    filled = [1 - empty[label] / frames for label, frames in total.items() if frames] or [1]
    return min(filled) <= 1 - EMPTY_SHARE + 1e-9 and min(filled) <= max(filled) / 2


def with_needed_empty_frames(dataset: Dataset) -> Dataset:
    """The dataset as training sees it: with its empty frames if some class needs them, and at one rate."""
    return at_one_rate(dataset.with_empty_frames() if needs_empty_frames(dataset) else dataset)


def at_one_rate(dataset: Dataset, period: float | None = None) -> Dataset:
    """With a frame every `period` seconds; by default, the usual period of the rows not marked test."""
    entries = dataset.entries
    period = period or _usual_period([entry.recording for entry in entries if entry.split != "test"])
    if period is None:
        return dataset
    resampled = cache(partial(resample, period=period))  # Rows that share a recording keep sharing it.
    return dataset.with_recordings([resampled(entry.recording) for entry in entries])


def _usual_period(recordings: Sequence[Recording]) -> float | None:
    """Where periods differ, that of the frames which were saved: a logger may keep only every third."""
    known = [recording for recording in recordings if is_known(recording.frame_period)]
    usual = usual_known_period(recording.frame_period for recording in known)
    if usual and any(periods_differ(usual, recording.frame_period) for recording in known):
        return usual_known_period(recording.frame_period * recording.file_log.step for recording in known)
    return usual


def _frames_by_class(entry: Entry) -> Iterator[tuple[str, int, int]]:
    """(label, empty frames, frames) for each class of an entry."""
    if entry.label is None and entry.frame_labels is None:
        return
    log = entry.recording.all_frames()
    is_empty, was_received = log.kinds == EMPTY, log.kinds != LOST
    is_empty[log.held] = entry.recording.counts == 0
    if entry.label is not None:
        yield entry.label, int(np.count_nonzero(is_empty)), int(np.count_nonzero(was_received))
    elif log.labels is not None:
        empty, known = (Counter(log.labels[frames].tolist()) for frames in (is_empty, was_received))
        yield from ((label, empty[label], frames) for label, frames in known.items() if label)


def choose_window(dataset: Dataset, rows: Sequence[int] | None = None) -> tuple[Window, str]:
    """40 frames, or clips where that would leave out over a tenth of the labelled `rows`; and why, in words.

    Recordings that cannot be clips get the longest window that leaves out at most a tenth.
    """
    dataset = with_needed_empty_frames(dataset)
    entries, timeline = dataset.entries, Timeline(dataset, 1)
    unbroken = np.zeros(len(dataset), np.int64)
    np.maximum.at(unbroken, timeline.entry_of(timeline.segments[:, 0]), np.diff(timeline.segments).ravel())
    # A recording with no frames is left out whatever the window.
    labelled = [
        i for i in (range(len(dataset)) if rows is None else rows) if entries[i].classes and unbroken[i]
    ]
    lengths = np.sort(unbroken[labelled])
    short, spared = int(np.count_nonzero(lengths < WINDOW)), int(MAX_LEFT_OUT * len(lengths))
    share = f"{short:,} of the {len(lengths):,} labelled recordings"
    # A long recording that gaps break up is no clip.
    too_few_frames = np.count_nonzero(np.diff(timeline.offsets)[labelled] < WINDOW)
    if too_few_frames <= spared and short <= len(lengths) // 2:
        cost = f", which leaves out {share}" if short else ""
        return WINDOW, f"An example is a window of {WINDOW} frames, the default{cost}."
    reason = f"a window of {WINDOW} frames would leave out {share}"
    if _labels_may_change([entries[i] for i in labelled]):
        obstacle = "labels change inside a recording"
    elif np.diff(timeline.offsets).max() > MAX_WINDOW:
        obstacle = f"a clip holds at most {MAX_WINDOW:,} frames"
    else:
        return CLIP, f"Each recording is one example, a clip, because {reason}."
    window = int(lengths[spared])
    frames = counted(window, "frame")
    return window, f"An example is a window of {frames}, because {reason}, and {obstacle}."


def _labels_may_change(entries: Sequence[Entry]) -> bool:
    """Inside a recording. The labels of rows marked test are not read, so the other rows stand for them."""
    by_frame = [(own, entry.split) for entry in entries if (own := entry.frame_labels) is not None]
    readable = [labels for labels, split in by_frame if split != "test"]
    return any(len(set(labels)) > 1 for labels in readable) if readable else bool(by_frame)
