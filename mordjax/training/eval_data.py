"""Scoring a finished run, all at once or piece by piece: the frames in, and the rows out."""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.frames import MAX_WINDOW, Lengths, Starts
from mordjax.data.splits import Split
from mordjax.features.on_demand import PIECE_FRAMES, FrameFeatures
from mordjax.models import Recogniser
from mordjax.runtime import aligned_zeros, get_program
from mordjax.training.packing import frames_of, pack_frames, round_up
from mordjax.training.run import Trained
from mordjax.training.scoring import score_clips, score_windows
from mordjax.training.thinning import frame_count, in_pieces, relocate

KEPT_EMBEDDINGS = 4_096
PIECE_CLIPS = 512


class Scores(NamedTuple):
    """A row for each window of a part. In a large dataset, only `evenly_spread` ones keep an embedding."""

    embeddings: NDArray[np.float32]
    logits: NDArray[np.float32]


class EvalData(NamedTuple):
    """Frames that training is not given: `source_frames` of the source's, and then the targets'."""

    frames: Array
    source_frames: Array
    clips: tuple[Array, Array] | None
    """The start and length of each. Without them, the window at every frame is scored."""


def score_held(recogniser: Recogniser, window: int, trained: Trained, held: EvalData) -> tuple[Array, Array]:
    """The embeddings and logits of the windows that a run was not given."""
    is_source = np.arange(len(held.frames), dtype=np.int32) < held.source_frames
    frames = trained.source_scaler.where(is_source, trained.scaler, held.frames.ndim)(held.frames)
    if held.clips is not None:
        return score_clips(recogniser, trained.variables, frames, *held.clips, window)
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

    def pack(self, plain: FrameFeatures, size: EvalSize) -> EvalData:
        """From the undegraded features of every frame."""
        out = aligned_zeros(size.frames, *plain.shape[1:])
        pack_frames(plain, frames_of((self.validation, self.test), self.lengths, len(plain)), out)
        clips = None
        if isinstance(self.lengths, np.ndarray):
            lengths = self.lengths[np.concatenate([self.validation, self.test])]
            lengths = np.pad(lengths, (0, size.clips - len(lengths)), constant_values=1)
            clips = np.cumsum(lengths, dtype=np.int32) - lengths, lengths
        return EvalData._make((out, np.int32(self.source_frames), clips))

    def scores(self, split: Split, scored: Sequence[NDArray[np.float32]]) -> list[Scores | None]:
        """One split's validation rows and test rows, out of what `score_held` gave."""
        validation: NDArray[np.integer]
        test: NDArray[np.integer]
        if isinstance(self.lengths, np.ndarray):
            validation = np.searchsorted(self.validation, split.validation)
            test = len(self.validation) + np.searchsorted(self.test, split.test)
        else:
            validation = relocate(split.validation, self.validation, self.lengths)
            test = self.source_frames + relocate(split.test, self.test, self.lengths)
        return [Scores(*(x[rows] for x in scored)) if len(rows) else None for rows in (validation, test)]


def evenly_spread(count: int, most: int) -> NDArray[np.intp]:
    """At most so many positions among `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).astype(np.intp)


def score_in_pieces(
    recogniser: Recogniser,
    trained: Trained,
    window: int,
    plain: FrameFeatures,
    starts: Starts,
    lengths: Lengths,
) -> Scores | None:
    """The scores of any number of a target's examples, in little memory and with one compiled program."""
    if not len(starts):
        return None
    pieces, none = in_pieces(starts, lengths, PIECE_FRAMES - MAX_WINDOW), starts[:0]
    size = EvalSize(PIECE_FRAMES, PIECE_CLIPS)
    if isinstance(lengths, np.ndarray):
        pieces = [
            part for piece in pieces for part in np.split(piece, range(size.clips, len(piece), size.clips))
        ]
    program, kept = (
        get_program(score_held, recogniser, window),
        starts[evenly_spread(len(starts), KEPT_EMBEDDINGS)],
    )
    found = []
    for piece in pieces:
        split = Split(none, none, none, none, piece)
        index = EvalIndex([split], lengths)
        _, scores = index.scores(split, jax.device_get(program(trained, index.pack(plain, size))))
        assert scores is not None
        found.append(scores._replace(embeddings=scores.embeddings[np.isin(piece, kept)]))
    return Scores(*map(np.concatenate, zip(*found, strict=True)))
