"""From a split to the arrays of one run: only the frames and labels that its method may see."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Lengths, Starts, covered_frames
from mordjax.data.splits import Split
from mordjax.features.on_demand import PIECE_FRAMES, FrameFeatures, Views, by_view
from mordjax.training.method import Method
from mordjax.training.streams import RunData, Stream
from mordjax.training.thinning import (
    GOLDEN,
    STRETCH_WINDOWS,
    frame_count,
    in_pieces,
    relocate,
    target_windows,
    thinned,
    training_frames,
)

ALL_VIEWS_FRAMES = 160_000
"""A run with more frames seldom draws one twice. So it holds one degraded view of each, and not them all."""


def round_up(count: int) -> int:
    """The next of four sizes an octave, so that similar data shares a compiled program."""
    step = 1 << max(count.bit_length() - 3, 8)
    return -(-count // step) * step


def packed_shape(seen: Split, window: Lengths, views: int) -> tuple[int, int]:
    """The views and the padded count of frames that hold a `thinned` split, which has fewer windows."""
    frames = training_frames(seen, window)
    return views if frames <= ALL_VIEWS_FRAMES else min(views, 2), round_up(frames)


def frames_of(parts: Sequence[Starts], window: Lengths, total: int) -> NDArray[np.int32]:
    """The frames that each part's windows cover, end to end."""
    rows = np.concatenate([covered_frames(starts, window) for starts in parts])
    if len(rows) and (rows.min() < 0 or rows.max() >= total):
        raise IndexError(f"windows cover frames {rows.min()} to {rows.max() + 1} of {total}")
    return rows


def pack_frames(view: FrameFeatures, rows: NDArray[np.int32], out: NDArray[np.float32]) -> None:
    """Fill `out` with what `frames_of` chose, and then with zeros."""
    out[len(rows) :] = 0
    if isinstance(view, np.ndarray):
        # The rows were checked, and any other mode would copy them through a buffer.
        np.take(view, rows, axis=0, out=out[: len(rows)], mode="clip")
    else:
        _copy(view, rows, np.arange(len(rows)), out)


def at_hand(
    view: FrameFeatures, starts: Starts, window: Lengths
) -> Iterator[tuple[NDArray[np.float32], Starts, Lengths]]:
    """These arguments with the features as an array: piece by piece, where they are computed on demand."""
    if isinstance(view, np.ndarray):
        yield view, starts, window
        return
    for piece in in_pieces(starts, window, PIECE_FRAMES):
        rows = covered_frames(piece, window)
        yield (
            view[rows],
            relocate(piece, piece, window),
            window[rows] if isinstance(window, np.ndarray) else window,
        )


def pack(
    method: Method,
    frames: Views,
    labels: NDArray[np.int32],
    split: Split,
    window: Lengths,
    out: NDArray[np.float32] | None = None,
) -> RunData:
    """Training's arrays, from every frame's features and label. Test frames and hidden labels stay behind.

    `frames` is what `featurize` gives for a `Timeline`'s recordings, and `labels` are the timeline's.
    For clips, `window` is the timeline's `lengths`. A very large split is `thinned`.
    `out` is where the frames go, if it is given. Its length sets the padding.
    """
    views, seen = by_view(frames, method.copies), thinned(method, split, labels, window)
    shape, in_target = packed_shape(seen, window, len(views)), target_windows(seen)
    if out is None:
        out = np.empty((*shape, *views[0].shape[1:]), np.float32)
    rows = frames_of((seen.source, in_target), window, len(views[0]))
    if shape[0] == len(views):
        for view, packed in zip(views, out, strict=True):
            pack_frames(view, rows, packed)
    else:
        pack_frames(views[0], rows, out[0])
        _mix_views(views[1:], rows, window, out[1])
        out[2:] = out[1]  # Only beside a smaller run, which needs the room.
    capacity = out.shape[1]
    offset: Any = np.int32(frame_count(seen.source, window))

    def stream(starts: Starts, extracted: Starts, first: int, revealed: bool) -> Stream:
        if not len(starts):
            raise ValueError(f"{method.name} was given an empty stream of windows")
        padding = (0, capacity - len(starts))
        moved: Any = np.pad(first + relocate(starts, extracted, window), padding)
        shown: Any = np.pad(labels[starts], padding) if revealed else None
        count: Any = np.int32(len(starts))
        lengths: Any = (
            np.pad(window[starts], padding, constant_values=1) if isinstance(window, np.ndarray) else None
        )
        return Stream(moved, shown, count, lengths)

    return RunData(
        out,  # type: ignore[arg-type]
        offset,
        stream(seen.source, seen.source, 0, True) if method.use_source else None,
        stream(seen.labelled, in_target, offset, True) if method.label_percent else None,
        stream(seen.target, in_target, offset, False) if method.adapts else None,
    )


def _mix_views(
    views: Sequence[FrameFeatures], rows: NDArray[np.int32], window: Lengths, out: NDArray[np.float32]
) -> None:
    """Fill `out` with one of the views for each clip or stretch of a few windows, in even shares."""
    stretch: NDArray[np.integer]
    if isinstance(window, np.ndarray):
        stretch = np.cumsum(window[rows] > 0, dtype=np.intp)
    else:
        stretch = np.arange(len(rows)) // (STRETCH_WINDOWS * window)
    chosen = (stretch * GOLDEN % 1 * len(views)).astype(int)
    out[len(rows) :] = 0
    for i, view in enumerate(views):
        _copy(view, rows, np.flatnonzero(chosen == i), out)


def _copy(
    view: FrameFeatures, rows: NDArray[np.int32], places: NDArray[np.intp], out: NDArray[np.float32]
) -> None:
    for first in range(0, len(places), PIECE_FRAMES):
        piece = places[first : first + PIECE_FRAMES]
        out[piece] = view[rows[piece]]
