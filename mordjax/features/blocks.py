"""Run a featurizer over recordings of any size, in blocks of one shape, so that it compiles once."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.errors import MordjaxError
from mordjax.features.degrade import DEGRADATIONS, Degradation, degrade
from mordjax.features.featurizers import Featurizer
from mordjax.recording import MAX_FRAME_POINTS, Recording

BLOCK_POINTS = 2 * MAX_FRAME_POINTS
BLOCK_FRAMES = 2_048

# Points are finite, so a maximum need not look out for NaN; and each core has its own block.
_OPTIONS = {"xla_cpu_enable_fast_min_max": True, "xla_disable_hlo_passes": "cpu-parallel-task-assigner"}
_compile = partial(jax.jit, static_argnums=0, compiler_options=_OPTIONS)

Pieces = list[tuple[Recording, int, int]]
"""The recordings in a block, each with its first frame and one past its last."""


def require_channels(
    featurizer: Featurizer, present: Sequence[str] | Mapping[str, object], name: str
) -> None:
    if missing := [channel for channel in featurizer.channels if channel not in present]:
        raise MordjaxError(
            f"{name} lacks {', '.join(missing)}, which the model needs. It has {', '.join(present)}. "
            "Record with the same radar settings, or train on recordings like this one."
        )


@_compile
def _featurize_block(featurizer: Featurizer, points: Array, frame: Array, steps: Array) -> Array:
    return featurizer(dict(zip(featurizer.channels, points, strict=True)), frame, steps)


@_compile
def _degrade_block(
    channels: tuple[str, ...], points: Array, frame: Array, how: Degradation, salt: int
) -> tuple[Array, Array]:
    moved, frame = degrade(dict(zip(channels, points, strict=True)), frame, BLOCK_FRAMES, how, salt)
    return jnp.stack([moved[name] for name in channels]), frame


def featurize(
    featurizer: Featurizer, recordings: Sequence[Recording], copies: int = 0
) -> NDArray[np.float32]:
    """The features of every frame of the recordings, end to end: (frames, ..., features).

    With `copies`, the shape is (frames, 1 + copies, ..., features): each frame, then that many degraded
    views of it to train on. Ready-made features have no points to degrade, and so one view.
    """
    recordings = [recording for recording in recordings if len(recording)]
    for recording in recordings:
        require_channels(featurizer, recording.channels, recording.name)
    degradations = () if featurizer.kind == "given" else DEGRADATIONS[:copies]

    blocks = list(_blocks(recordings))
    edges = np.cumsum([0, *(sum(stop - first for _, first, stop in pieces) for pieces in blocks)])

    def views(index: int) -> list[NDArray[np.float32]]:
        points, frame, steps = _pack(featurizer, blocks[index])
        clouds = [(points, frame)]
        clouds += [
            _degrade_block(featurizer.channels, points, frame, how, i) for i, how in enumerate(degradations)
        ]
        return [np.asarray(_featurize_block(featurizer, *cloud, steps)) for cloud in clouds]

    def store(index: int, found: list[NDArray[np.float32]]) -> None:
        for view, rows in enumerate(found):
            out[edges[index] : edges[index + 1], view] = rows[: edges[index + 1] - edges[index]]

    # The first block compiles the program, and tells the shape.
    first = views(0)
    # Each view lies whole in memory, as training reads it.
    out = np.empty((len(first), edges[-1], *first[0].shape[1:]), np.float32).swapaxes(0, 1)
    store(0, first)
    with ThreadPoolExecutor(jax.local_device_count()) as pool:
        list(pool.map(lambda index: store(index, views(index)), range(1, len(blocks))))
    return out if copies else out[:, 0]


def _blocks(recordings: Sequence[Recording]) -> Iterator[Pieces]:
    pieces, points_left, frames_left = [], BLOCK_POINTS, BLOCK_FRAMES
    for recording in recordings:
        first, offsets = 0, recording.offsets
        while first < len(recording):
            stop = min(
                int(np.searchsorted(offsets, offsets[first] + points_left, "right")) - 1, first + frames_left
            )
            pieces.append((recording, first, stop))
            points_left -= offsets[stop] - offsets[first]
            frames_left -= stop - first
            if (first := stop) < len(recording):
                yield pieces
                pieces, points_left, frames_left = [], BLOCK_POINTS, BLOCK_FRAMES
    yield pieces


def _pack(
    featurizer: Featurizer, pieces: Pieces
) -> tuple[NDArray[np.float32], NDArray[np.int32], NDArray[np.int32]]:
    points = np.zeros((len(featurizer.channels), BLOCK_POINTS), np.float32)
    counts, steps = np.zeros(BLOCK_FRAMES + 1, np.int32), np.zeros(BLOCK_FRAMES, np.int32)
    row = frame = 0
    for recording, first, stop in pieces:
        offsets = recording.offsets[first : stop + 1]
        for packed, name in zip(points, featurizer.channels, strict=True):
            packed[row : row + offsets[-1] - offsets[0]] = recording.channels[name][offsets[0] : offsets[-1]]
        counts[frame : frame + stop - first] = offsets[1:] - offsets[:-1]
        steps[frame : frame + stop - first] = recording.steps[first:stop]
        row, frame = row + offsets[-1] - offsets[0], frame + stop - first
    counts[-1] = BLOCK_POINTS - row
    return points, np.repeat(np.arange(BLOCK_FRAMES + 1, dtype=np.int32), counts), steps
