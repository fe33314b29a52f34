"""Scoring a finished run inside its own program: the frames that go in, and the rows that come out."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.frames import Lengths
from mordjax.data.splits import Split
from mordjax.models import Recogniser
from mordjax.training.packing import frame_count, pack_frames, relocate, round_up
from mordjax.training.run import Trained
from mordjax.training.scoring import score_clips, score_windows


class Scores(NamedTuple):
    """A row for each window of a part."""

    embeddings: NDArray[np.float32]
    logits: NDArray[np.float32]


class EvalData(NamedTuple):
    """Frames that training is not given: `source_frames` of the source's, and then the targets'."""

    frames: Array
    source_frames: Array
    clips: tuple[Array, Array] | None
    """The start and length of each. Without them, the window at every frame is scored."""

    def score(self, recogniser: Recogniser, trained: Trained, window: int) -> tuple[Array, Array]:
        is_source = np.arange(len(self.frames), dtype=np.int32) < self.source_frames
        frames = trained.source_scaler.where(is_source, trained.scaler, self.frames.ndim)(self.frames)
        if self.clips is not None:
            return score_clips(recogniser, trained.variables, frames, *self.clips, window)
        return score_windows(recogniser, trained.params, None, frames, window, state=trained.state)


class EvalSize(NamedTuple):
    """How many frames and clips an `EvalData` is padded to."""

    frames: int = 0
    clips: int = 0


class EvalIndex:
    """The validation and test windows of all the splits that one trained recogniser is scored on."""

    def __init__(self, splits: Sequence[Split], lengths: Lengths) -> None:
        self.splits, self.lengths = splits, lengths
        self.validation = reduce(np.union1d, (split.validation for split in splits))
        self.test = reduce(np.union1d, (split.test for split in splits))
        self.source_frames = frame_count(self.validation, lengths)
        clips = len(self.validation) + len(self.test) if isinstance(lengths, np.ndarray) else 0
        self.size = EvalSize(round_up(self.source_frames + frame_count(self.test, lengths)), round_up(clips))

    def pack(self, plain: NDArray[np.float32], size: EvalSize) -> EvalData:
        """From the undegraded features of every frame."""
        out: Any = np.empty((1, size.frames, *plain.shape[1:]), np.float32)
        pack_frames(plain[None], (self.validation, self.test), self.lengths, out)
        clips = None
        if isinstance(self.lengths, np.ndarray):
            lengths = self.lengths[np.concatenate([self.validation, self.test])]
            lengths = np.pad(lengths, (0, size.clips - len(lengths)), constant_values=1)
            clips = np.cumsum(lengths, dtype=np.int32) - lengths, lengths
        return EvalData._make((out[0], np.int32(self.source_frames), clips))

    def scores(self, split: Split, scored: Sequence[NDArray[np.float32]]) -> list[Scores | None]:
        """One split's validation rows and test rows, out of what `EvalData.score` gave."""
        validation: NDArray[np.integer]
        test: NDArray[np.integer]
        if isinstance(self.lengths, np.ndarray):
            validation = np.searchsorted(self.validation, split.validation)
            test = len(self.validation) + np.searchsorted(self.test, split.test)
        else:
            validation = relocate(split.validation, self.validation, self.lengths)
            test = self.source_frames + relocate(split.test, self.test, self.lengths)
        return [Scores(*(x[rows] for x in scored)) if len(rows) else None for rows in (validation, test)]
