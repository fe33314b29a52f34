"""What a run is given of a split: the parts that its method may see, thinned evenly if very large."""

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Lengths, Starts, lengths_at, stretches
from mordjax.data.splits import Split
from mordjax.training.method import Method

MAX_FRAMES = 450_000
"""The most that a run is given. Its steps draw far fewer windows than these hold."""
UNLABELLED_FRAMES = 100_000
"""How many of them a thinned run keeps for the target's unlabelled windows."""
STRETCH_WINDOWS = 8
"""Windows are kept or left in stretches of this many times their length. A clip is its own stretch."""
GOLDEN = (5**0.5 - 1) / 2
"""The fractional parts of its multiples spread evenly, and keep in step with no pattern in the data."""


def visible(method: Method, split: Split) -> Split:
    """The split with every part emptied that the method does not train on."""
    none = split.source[:0]
    return Split(
        split.source if method.use_source else none,
        split.target if method.adapts else split.labelled if method.label_percent else none,
        split.labelled if method.label_percent else none,
        none,
        none,
    )


def thinned(method: Method, split: Split, labels: NDArray[np.int32], window: Lengths) -> Split:
    """The `visible` windows, within `MAX_FRAMES`. Each class keeps its share, and at least one stretch."""
    seen = visible(method, split)
    if training_frames(seen, window) <= MAX_FRAMES:
        return seen
    unlabelled = seen.target if method.adapts else seen.target[:0]
    target = _thin(unlabelled, np.zeros_like(unlabelled), window, UNLABELLED_FRAMES)
    room = MAX_FRAMES - frame_count(target, window)
    # The source and the target's labels each get half of the room, and what the other leaves.
    share = max(room // 2, room - frame_count(seen.source, window))
    labelled = _thin(seen.labelled, labels[seen.labelled], window, share)
    source = _thin(seen.source, labels[seen.source], window, room - frame_count(labelled, window))
    return seen._replace(source=source, target=target if method.adapts else labelled, labelled=labelled)


def target_windows(seen: Split) -> Starts:
    """With labels or without. Only thinning leaves a labelled window out of `target`."""
    return np.union1d(seen.target, seen.labelled) if len(seen.labelled) else seen.target


def training_frames(seen: Split, window: Lengths) -> int:
    return frame_count(seen.source, window) + frame_count(target_windows(seen), window)


def frame_count(starts: Starts, window: Lengths) -> int:
    return int(np.diff(stretches(starts, window)).sum())


def relocate(starts: Starts, extracted: Starts, window: Lengths) -> Starts:
    """Where `starts` lie among the frames extracted for the windows `extracted`."""
    firsts, stops = stretches(extracted, window).T
    skipped = firsts - (np.cumsum(stops - firsts) - (stops - firsts))
    return (starts - skipped[np.searchsorted(firsts, starts, "right") - 1]).astype(np.int32)


def in_pieces(starts: Starts, window: Lengths, frames: int) -> list[Starts]:
    """The examples in order, in pieces that each cover under `frames` and one more example."""
    return np.split(starts, 1 + np.flatnonzero(np.diff(relocate(starts, starts, window) // frames)))


def _thin(starts: Starts, labels: NDArray[np.int32], window: Lengths, frames: int) -> Starts:
    if frame_count(starts, window) <= frames:
        return starts
    # Positions among these frames alone, so that test frames between them have no say.
    places = relocate(starts, starts, window)
    stretch = places if isinstance(window, np.ndarray) else places // (STRETCH_WINDOWS * window)
    firsts = np.flatnonzero(np.r_[True, (np.diff(stretch) != 0) | (np.diff(labels) != 0)])
    counts = np.diff(firsts, append=len(starts))
    lasts = firsts + counts - 1
    sizes = places[lasts] + lengths_at(starts[lasts], window) - places[firsts]
    by_class = np.argsort(labels[firsts], kind="stable")
    classes = labels[firsts][by_class]
    rank_in_class = np.arange(len(classes)) - np.searchsorted(classes, classes)
    order = by_class[np.argsort(rank_in_class * GOLDEN % 1, kind="stable")]
    is_kept = np.zeros(len(firsts), bool)
    is_kept[order] = np.cumsum(sizes[order]) <= frames
    return starts[np.repeat(is_kept, counts)]
