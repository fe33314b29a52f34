"""From a split to the arrays of one run: only the frames and labels that its method may see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Lengths, Starts, spread, stretches
from mordjax.data.splits import Split
from mordjax.features.blocks import by_view
from mordjax.training.method import Method
from mordjax.training.streams import RunData, Stream


def round_up(count: int) -> int:
    """The next of four sizes an octave, so that similar data shares a compiled program."""
    step = 1 << max(count.bit_length() - 3, 8)
    return -(-count // step) * step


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


def frame_count(starts: Starts, window: Lengths) -> int:
    return int(np.diff(stretches(starts, window)).sum())


def capacity(method: Method, split: Split, window: Lengths) -> int:
    """The padded count of a run's frames, which fixes its shapes. It has fewer windows than that."""
    seen = visible(method, split)
    return round_up(frame_count(seen.source, window) + frame_count(seen.target, window))


def pack_frames(views: NDArray[np.float32], parts: Sequence[Starts], window: Lengths, out: Any) -> Any:
    """Fill `out` (views, frames, ...) with the frames that each part's windows cover, and then with zeros."""
    firsts, stops = np.concatenate([stretches(starts, window) for starts in parts]).T
    if len(firsts) and (firsts.min() < 0 or stops.max() > views.shape[1]):
        raise IndexError(f"windows cover frames {firsts.min()} to {stops.max()} of {views.shape[1]}")
    rows = spread(firsts, stops - firsts)
    for view, packed in zip(views, out, strict=True):
        # The rows were checked, and any other mode would copy them through a buffer.
        np.take(view, rows, axis=0, out=packed[: len(rows)], mode="clip")
        packed[len(rows) :] = 0
    return out


def relocate(starts: Starts, extracted: Starts, window: Lengths) -> Starts:
    """Where `starts` lie among the frames extracted for the windows `extracted`."""
    firsts, stops = stretches(extracted, window).T
    skipped = firsts - (np.cumsum(stops - firsts) - (stops - firsts))
    return (starts - skipped[np.searchsorted(firsts, starts, "right") - 1]).astype(np.int32)


def pack(
    method: Method,
    frames: NDArray[np.float32],
    labels: NDArray[np.int32],
    split: Split,
    window: Lengths,
    out: NDArray[np.float32] | None = None,
) -> RunData:
    """Training's arrays, from every frame's features and label. Test frames and hidden labels stay behind.

    `frames` is what `featurize` gives for a `Timeline`'s recordings, and `labels` are the timeline's.
    For clips, `window` is the timeline's `lengths`.
    `out` is where the frames go, if it is given. Its length sets the padding.
    """
    views, seen = by_view(frames, method.copies), visible(method, split)
    if out is None:
        out = np.empty((len(views), capacity(method, split, window), *views.shape[2:]), np.float32)
    rows = out.shape[1]
    offset: Any = np.int32(frame_count(seen.source, window))

    def stream(starts: Starts, extracted: Starts, first: int, revealed: bool) -> Stream:
        if not len(starts):
            raise ValueError(f"{method.name} was given an empty stream of windows")
        padding = (0, rows - len(starts))
        moved: Any = np.pad(first + relocate(starts, extracted, window), padding)
        shown: Any = np.pad(labels[starts], padding) if revealed else None
        count: Any = np.int32(len(starts))
        lengths: Any = (
            np.pad(window[starts], padding, constant_values=1) if isinstance(window, np.ndarray) else None
        )
        return Stream(moved, shown, count, lengths)

    return RunData(
        pack_frames(views, (seen.source, seen.target), window, out),
        offset,
        stream(seen.source, seen.source, 0, True) if method.use_source else None,
        stream(seen.labelled, seen.target, offset, True) if method.label_percent else None,
        stream(seen.target, seen.target, offset, False) if method.adapts else None,
    )
