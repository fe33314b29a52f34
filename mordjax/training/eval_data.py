"""Scoring a finished run inside its own program: the frames that go in, and the rows that come out."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.splits import Split
from mordjax.models import Recogniser
from mordjax.training.packing import frame_count, pack_frames, relocate
from mordjax.training.run import Trained
from mordjax.training.scoring import score_windows


class Scores(NamedTuple):
    """A row for each window of a part."""

    embeddings: NDArray[np.float32]
    logits: NDArray[np.float32]


class EvalData(NamedTuple):
    """Frames that training is not given: `source_frames` of the source's, and then the targets'."""

    frames: Array
    source_frames: Array

    def score(self, recogniser: Recogniser, trained: Trained, window: int) -> tuple[Array, Array]:
        is_source = np.arange(len(self.frames), dtype=np.int32) < self.source_frames
        scaler = trained.source_scaler.where(is_source, trained.scaler, self.frames.ndim)
        return score_windows(
            recogniser, trained.params, None, scaler(self.frames), window, state=trained.state
        )


class EvalIndex:
    """The validation and test windows of all the splits that one trained recogniser is scored on."""

    def __init__(self, splits: Sequence[Split], window: int) -> None:
        self.splits, self.window = splits, window
        self.validation = reduce(np.union1d, (split.validation for split in splits))
        self.test = reduce(np.union1d, (split.test for split in splits))
        self.source_frames = frame_count(self.validation, window)
        self.frames = self.source_frames + frame_count(self.test, window)

    def pack(self, plain: NDArray[np.float32], size: int) -> EvalData:
        """From the undegraded features of every frame, padded to `size` of them."""
        out: Any = np.empty((1, size, *plain.shape[1:]), np.float32)
        pack_frames(plain[None], (self.validation, self.test), self.window, out)
        return EvalData._make((out[0], np.int32(self.source_frames)))

    def scores(self, split: Split, scored: Sequence[NDArray[np.float32]]) -> list[Scores | None]:
        """One split's validation rows and test rows, out of what `EvalData.score` gave."""
        parts = (split.validation, self.validation, 0), (split.test, self.test, self.source_frames)
        return [
            Scores(*(x[first + relocate(own, whole, self.window)] for x in scored)) if len(own) else None
            for own, whole, first in parts
        ]
