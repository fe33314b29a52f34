"""Recordings cut into blocks of one shape, and each block's points laid out in tiles."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.recording import MAX_FRAME_POINTS, Recording
from mordjax.runtime import aligned_zeros
from mordjax.runtime.kernels.segments import DEPTH

BLOCK_POINTS = 4 * MAX_FRAME_POINTS
BLOCK_TILES = BLOCK_POINTS // DEPTH
BLOCK_FRAMES = 4_096
NO_VALUES = np.zeros(0, np.float32)
"""A recording with no point has not shown which channels its radar has."""


class PackedPoints:
    """The points of some recordings end to end, without a copy."""

    def __init__(self, channels: Sequence[str], recordings: Sequence[Recording]) -> None:
        self.columns = [
            [recording.channels.get(name, NO_VALUES) for recording in recordings] for name in channels
        ]
        self.firsts = np.cumsum([0, *(recording.offsets[-1] for recording in recordings)]).tolist()
        self.steps = np.concatenate([np.zeros(0, int), *(recording.steps for recording in recordings)])
        ends = (
            recording.offsets[1:] + first for recording, first in zip(recordings, self.firsts, strict=False)
        )
        self.offsets = np.concatenate([[0], *ends])
        self.sizes = (np.diff(self.offsets) + DEPTH - 1) // DEPTH
        self.tiles = np.r_[0, np.cumsum(self.sizes)]

    def blocks(self) -> Iterator[slice]:
        """As many frames as fit, each time."""
        first = 0
        while first < len(self.steps):
            full = int(self.tiles.searchsorted(self.tiles[first] + BLOCK_TILES, "right")) - 1
            stop = min(full, first + BLOCK_FRAMES)
            yield slice(first, stop)
            first = stop

    def pack(self, blocks: Sequence[slice], rows: int) -> tuple[NDArray[Any], ...]:
        """The points and tiles that `lay_out_tiles` takes, and the steps: a row a block, then empty rows."""
        values = aligned_zeros(rows, len(self.columns), BLOCK_POINTS + 2 * DEPTH)
        tiles, steps = np.zeros((rows, 3, BLOCK_TILES), np.int32), np.zeros((rows, BLOCK_FRAMES), np.int32)
        for row, block in enumerate(blocks):
            self._copy(int(self.offsets[block.start]), int(self.offsets[block.stop]), values[row])
            offsets = self.offsets[block.start : block.stop + 1] - self.offsets[block.start]
            frame = np.repeat(np.arange(len(offsets) - 1), self.sizes[block])
            padding = DEPTH * (self.tiles[block] - self.tiles[block.start]) - offsets[:-1]
            first = DEPTH * np.arange(len(frame)) - padding[frame]
            tiles[row, :, : len(frame)] = first, offsets[1:][frame] - first, frame
            steps[row, : len(offsets) - 1] = self.steps[block]
        return values, tiles, steps

    def _copy(self, first: int, stop: int, out: NDArray[np.float32]) -> None:
        for i in range(bisect_right(self.firsts, first) - 1, bisect_left(self.firsts, stop)):
            origin = self.firsts[i]
            begin, end = max(origin, first), min(self.firsts[i + 1], stop)
            for packed, column in zip(out, self.columns, strict=True):
                packed[begin - first : end - first] = column[i][begin - origin : end - origin]
