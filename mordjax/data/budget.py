"""Which of the target's training frames a label budget pays for."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Starts, Timeline, covered_frames, lengths_at, stretches, window_starts
from mordjax.data.holdout import seeded
from mordjax.recording.counters import runs

STRETCH_WINDOWS = 2


def label_stretches(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """The examples inside random stretches that hold at most `percent` of each class's frames.

    Every frame of a stretch counts, so a class whose share is under one window gets no label.
    """
    if percent >= 100:
        return starts
    if timeline.is_clips:
        return _label_clips(timeline, starts, percent, seed)
    if timeline.dataset.has_frame_labels:
        return _label_mixed(timeline, starts, percent, seed)
    window, chosen = timeline.longest, []
    covered = stretches(starts, window)
    labels = timeline.labels[covered[:, 0]]
    for label in np.unique(labels):
        own = covered[labels == label]
        budget = int(np.diff(own).sum() * percent / 100)
        chosen += _spend(own, budget, window, seeded(seed, "labels", timeline.dataset.classes[label]))
    return window_starts(np.array(sorted(chosen), np.int64).reshape(-1, 2), window)


def _spend(
    covered: NDArray[np.int64], budget: int, window: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Stretches of about two windows, `budget` frames in all unless the runs are too short to allow it."""
    usual = max(budget // max(budget // (STRETCH_WINDOWS * window), 1), window)
    slots: list[tuple[int, int]] = []
    for first, stop in covered.tolist():
        pieces = max((stop - first) // usual, 1)
        slots += pairwise(first + (stop - first) * piece // pieces for piece in range(pieces + 1))
    slots, chosen = [slots[i] for i in rng.permutation(len(slots))], []
    while slots and budget >= window:
        if budget < 2 * window:  # The last stretch goes where most of it fits.
            slots.sort(key=lambda slot: min(slot[1] - slot[0], budget))
        first, stop = slots.pop()
        length = min(stop - first, budget)
        if slots and 0 < budget - length < window <= budget - window:  # Leave enough to buy one more.
            length = budget - window
        first = int(rng.integers(first, stop - length + 1))
        chosen.append((first, first + length))
        budget -= length
    return chosen


def _label_clips(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """Whole clips in a random order, passing over each that the rest of its class's budget cannot buy."""
    labels, chosen = timeline.labels[starts], []
    for label in np.unique(labels):
        clips = seeded(seed, "labels", timeline.dataset.classes[label]).permutation(starts[labels == label])
        lengths = lengths_at(clips, timeline.lengths)
        budget = int(lengths.sum() * percent / 100)
        for start, length in zip(clips.tolist(), lengths.tolist(), strict=True):
            if length <= budget:
                chosen.append(start)
                budget -= length
    return np.array(sorted(chosen), np.int32)


def _label_mixed(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """Where a window may hold several classes, each frame is charged to its own class, once.

    Frames with no label count as one more class.
    """
    window, account = timeline.longest, timeline.frame_labels + 1
    budgets = (np.bincount(account[covered_frames(starts, window)]) * percent / 100).astype(np.int64)
    paid = np.zeros(len(timeline), bool)
    for first, stop in _pieces_in_turn(timeline, starts, seeded(seed, "labels")):
        due = first + np.flatnonzero(~paid[first:stop])
        costs = np.cumsum(account[due, None] == np.arange(len(budgets)), axis=0)
        affordable = int(np.count_nonzero((costs <= budgets).all(axis=1)))
        if affordable and (affordable == len(due) or due[affordable] >= first + window):
            paid[due[:affordable]] = True
            budgets -= costs[affordable - 1]
    return starts[timeline.whole(paid)[starts]]


def _pieces_in_turn(timeline: Timeline, starts: Starts, rng: np.random.Generator) -> list[list[int]]:
    """(first, one past last frame) of short runs of windows with one label, shuffled.

    Every class has its first turn before any has its second, the rarest first, and then turns by its size.
    """
    window, labels = timeline.longest, timeline.labels[starts]
    edges = np.union1d(runs(labels)[0], runs(starts - np.arange(len(starts)))[0])
    within = np.arange(len(starts)) - np.repeat(edges, np.diff(edges, append=len(starts)))
    firsts = np.flatnonzero(within % ((STRETCH_WINDOWS - 1) * window + 1) == 0)
    lasts = firsts + np.diff(firsts, append=len(starts)) - 1
    sizes, turns = np.bincount(labels[firsts]), np.zeros(len(firsts))
    for label in np.flatnonzero(sizes):
        turns[labels[firsts] == label] = rng.permutation(sizes[label]) / sizes[label]
    order = np.lexsort((sizes[labels[firsts]], turns))
    return np.column_stack([starts[firsts], starts[lasts] + window])[order].tolist()


def label_at_random(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """`percent` of each class's windows, as the `paper` protocol labels them."""
    labels, chosen = timeline.labels[starts], [starts[:0]]
    for label in np.unique(labels):
        members = starts[labels == label]
        shuffled = seeded(seed, "labels", timeline.dataset.classes[label]).permutation(members)
        chosen.append(shuffled[: int(len(members) * percent / 100)])
    return np.sort(np.concatenate(chosen))
