"""Run a featurizer over recordings of any size, in blocks of one shape, so that it compiles once."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.compiling import QUICKLY, aligned_empty, block_devices, for_each_row, in_turns, stored
from mordjax.errors import MordjaxError
from mordjax.features.degrade import DEGRADATIONS, Degradation, degrade
from mordjax.features.featurizers import Featurizer
from mordjax.features.tiling import BLOCK_FRAMES, Reel, tile
from mordjax.recording import Recording


def require_channels(
    featurizer: Featurizer, present: Sequence[str] | Mapping[str, object], name: str
) -> None:
    if missing := [channel for channel in featurizer.channels if channel not in present]:
        raise MordjaxError(
            f"{name} lacks {', '.join(missing)}, which the model needs. It has {', '.join(present)}. "
            "Record with the same radar settings, or train on recordings like this one."
        )


def featurize(
    featurizer: Featurizer,
    recordings: Sequence[Recording],
    copies: int = 0,
    out: NDArray[np.float32] | None = None,
) -> NDArray[np.float32]:
    """The features of every frame of the recordings, end to end: (frames, ..., features).

    With `copies`, the shape is (frames, 1 + copies, ..., features): each frame, then that many degraded
    views of it to train on. Ready-made features have no points to degrade, and so one view. `out`, from
    `blank_features`, is filled in place of a new array.
    """
    recordings = [recording for recording in recordings if len(recording)]
    for recording in recordings:
        require_channels(featurizer, recording.channels, recording.name)
    frames = sum(map(len, recordings))
    out = blank_features(featurizer, frames, copies) if out is None else out
    if len(out) != frames:
        raise ValueError(f"out has room for {len(out)} frames, and the recordings hold {frames}")
    views = by_view(out, copies)
    if featurizer.kind == "given":
        for column, name in zip(views[0].T, featurizer.channels, strict=True):
            column[:] = np.concatenate([column[:0], *(recording.channels[name] for recording in recordings)])
        return out

    reel, devices = Reel(featurizer.channels, recordings), block_devices()
    lay_out, spoil, describe, in_one = _programs(featurizer, devices)
    hows = [
        (np.array([how] * devices, np.float32), np.full(devices, i))
        for i, how in enumerate(DEGRADATIONS[:copies])
    ]

    def start(blocks: list[slice]) -> list[Array]:
        if featurizer.kind == "paper" and not copies:  # So quick that a second call would show.
            return [in_one(*reel.pack(blocks, devices))]
        values, frame, steps = lay_out(*reel.pack(blocks, devices))
        clouds = [(values, frame), *(spoil(values, frame, *how) for how in hows)]
        return [describe(*cloud, steps) for cloud in clouds]

    for block, found in in_turns(start, reel.blocks()):
        for view, rows in zip(views, found, strict=True):
            view[block] = rows[: block.stop - block.start]
    return out


def by_view(frames: NDArray[np.float32], copies: int) -> NDArray[np.float32]:
    """What `featurize` gave for that many `copies`, as (views, frames, ..., features)."""
    return frames.swapaxes(0, 1) if copies else frames[None]


def blank_features(featurizer: Featurizer, frames: int, copies: int = 0) -> NDArray[np.float32]:
    """Room in the shape that `featurize` gives. Each view lies whole in memory, as training reads it."""
    views = 1 if featurizer.kind == "given" else 1 + len(DEGRADATIONS[:copies])
    room = aligned_empty(views, frames, *featurizer.shape)
    return room.swapaxes(0, 1) if copies else room[0]


@lru_cache(maxsize=16)
def _programs(featurizer: Featurizer, devices: int) -> list[Any]:
    def degrade_block(values: Array, frame: Array, how: Array, salt: Array) -> tuple[Array, Array]:
        points = dict(zip(featurizer.channels, values, strict=True))
        moved, frame = degrade(points, frame, BLOCK_FRAMES, Degradation(*how), salt)
        return jnp.stack(list(moved.values())), frame

    def featurize_block(values: Array, frame: Array, steps: Array) -> Array:
        return featurizer(dict(zip(featurizer.channels, values, strict=True)), frame, steps)

    def tile_and_featurize(*block: Array) -> Array:
        return featurize_block(*map(stored, tile(*block)))

    steps = tile, degrade_block, featurize_block, tile_and_featurize
    return [for_each_row(step, devices, **QUICKLY) for step in steps]
