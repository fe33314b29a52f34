"""Which of the target's training frames a label budget pays for."""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Starts, Timeline, stretches, window_starts
from mordjax.data.holdout import seeded

STRETCH_WINDOWS = 2


def label_stretches(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """The windows inside random stretches that hold at most `percent` of each class's frames.

    Every frame of a stretch counts, so a class whose share is under one window gets no label.
    """
    if percent >= 100:
        return starts
    window, chosen = timeline.window, []
    runs = stretches(starts, window)
    labels = timeline.labels[runs[:, 0]]
    for label in np.unique(labels):
        own = runs[labels == label]
        budget = int(np.diff(own).sum() * percent / 100)
        chosen += _spend(own, budget, window, seeded(seed, "labels", timeline.dataset.classes[label]))
    return window_starts(np.array(sorted(chosen), np.int64).reshape(-1, 2), window)


def _spend(
    runs: NDArray[np.int64], budget: int, window: int, rng: np.random.Generator
) -> list[tuple[int, int]]:
    """Stretches of about two windows, `budget` frames in all unless the runs are too short to allow it."""
    usual = max(budget // max(budget // (STRETCH_WINDOWS * window), 1), window)
    slots: list[tuple[int, int]] = []
    for first, stop in runs.tolist():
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


def label_at_random(timeline: Timeline, starts: Starts, percent: float, seed: int) -> Starts:
    """`percent` of each class's windows, as the `paper` protocol labels them."""
    labels, chosen = timeline.labels[starts], [starts[:0]]
    for label in np.unique(labels):
        members = starts[labels == label]
        chosen.append(
            seeded(seed, "labels", timeline.dataset.classes[label]).permutation(members)[
                : int(len(members) * percent / 100)
            ]
        )
    return np.sort(np.concatenate(chosen))
