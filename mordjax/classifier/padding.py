"""Padding with room to spare, so that the folds of a cross-validation share one compiled program."""

from collections.abc import Sequence
from functools import partial

from mordjax.features.blocks import Features, by_view
from mordjax.pipeline import Executor, PreparedRun
from mordjax.pipeline.evaluate import class_positions
from mordjax.runtime import aligned_zeros
from mordjax.training import Batch
from mordjax.training.batching import Start

ROOM = 2
"""The first fold is padded to this many times its frames, which holds the others and a last fit on all."""
MAX_PADDING = 4
_SIZES: list[int] = []


def shared_size(needed: int) -> int:
    """The first size that this process has padded to and that suits. Padding changes no weight."""
    for size in _SIZES:
        if needed <= size <= MAX_PADDING * needed:
            return size
    _SIZES.append(ROOM * needed)
    return shared_size(needed)


def padded_frames(frames: Features, copies: int, needed: int, runs: int) -> Features:
    """Room for `pack` to put that many of these frames in: (runs, views, `shared_size`, ..., features)."""
    views, _, *features = by_view(frames, copies).shape
    return aligned_zeros(runs, views, shared_size(needed), *features)


class _PaddedBatch(Batch):
    def _buffer(self, frames: Features, rows: int) -> Features:
        return padded_frames(frames, self.method.copies, self._capacity, rows)


class PaddedExecutor(Executor):
    def _launch(self, runs: Sequence[PreparedRun], start: Start | None) -> Batch:
        timeline, _, _, task, classes = runs[0]
        labels = class_positions(timeline.dataset, classes)[timeline.labels]
        frames, batched = partial(self.features, runs[0]), [prepared.run for prepared in runs]
        return _PaddedBatch(task, frames, labels, batched, start=start, lengths=timeline.lengths)
