"""Run a featurizer over recordings of any size, in blocks of one shape, so that it compiles once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import cycle

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.frames import spread
from mordjax.errors import MordjaxError
from mordjax.features.clips import ClipFeatures, timing_of
from mordjax.features.degrade import DEGRADATIONS, Degradation, degrade
from mordjax.features.featurizers import Featurizer, GivenFeatures
from mordjax.features.profile import MOVES, ProfileFeatures, frames_before
from mordjax.features.scene import featurizer_parts
from mordjax.features.tiling import BLOCK_FRAMES, PackedPoints
from mordjax.recording import Recording
from mordjax.runtime import aligned_zeros, block_devices, get_program, map_blocks
from mordjax.runtime.kernels.segments import lay_out_tiles

Features = NDArray[np.float32]

PROFILE_FRAMES = 512


def require_channels(
    featurizer: Featurizer, present: Sequence[str] | Mapping[str, object], name: str
) -> None:
    """Raise a `MordjaxError` that names `name`, unless every channel of the featurizer is `present`."""
    if missing := [channel for channel in featurizer.channels if channel not in present]:
        raise MordjaxError(
            f"{name} lacks {', '.join(missing)}, which the model needs. It has {', '.join(present)}. "
            "Record with the same radar settings, or train on recordings like this one."
        )


def featurize(
    featurizer: Featurizer,
    recordings: Sequence[Recording],
    copies: int = 0,
    *,
    only: Collection[int] | None = None,
    view: int | None = None,
) -> Features:
    """The features of every frame of the recordings, end to end: (frames, ..., features).

    With `copies`, the shape is (frames, 1 + copies, ..., features): each frame, then that many degraded
    views of it to train on. Ready-made features have no points to degrade, and so one view. With `only`,
    the positions of some recordings, the frames of the others are left zero. `ClipFeatures` take each
    recording as one clip. With `view`, it gives only `[:, view]` of those copies.
    """
    lengths = np.array([len(recording) for recording in recordings], int)
    wanted = [i for i in (range(len(recordings)) if only is None else sorted(only)) if lengths[i]]
    chosen = [recordings[i] for i in wanted]
    for recording in chosen:
        if recording.offsets[-1]:
            require_channels(featurizer, recording.channels, recording.name)
    # Each view lies whole in memory, as training reads it.
    kinds = range(view_count(featurizer, copies)) if view is None else [view]
    views = aligned_zeros(len(kinds), int(lengths.sum()), *featurizer.shape)
    places = spread((np.cumsum(lengths) - lengths)[wanted], lengths[wanted])
    of_points, of_profile = featurizer_parts(featurizer)

    def fill(first_column: int, blocks: Iterator[tuple[slice, Sequence[Features]]]) -> None:
        for block, found in blocks:
            rows = places[block]
            where = slice(rows[0], rows[-1] + 1) if rows[-1] - rows[0] < len(rows) else rows
            # Where only one view is found, it stands for all.
            for out, features in zip(views, cycle(found), strict=False):
                out[where, ..., first_column : first_column + features.shape[-1]] = features[: len(rows)]

    if of_points and chosen:
        fill(0, _featurize_blocks(of_points, chosen, kinds, of_points.is_quick and not copies))
    if of_profile and chosen:
        fill(len(of_points.names) if of_points else 0, _profile_blocks(of_profile, chosen, kinds))
    if isinstance(featurizer, ClipFeatures) and chosen:
        timing = timing_of(chosen).reshape(len(places), *[1] * (views.ndim - 3), -1)
        fill(len(featurizer.inner.names), iter([(slice(len(places)), [timing])]))
    return views.swapaxes(0, 1) if copies and view is None else views[0]


def view_count(featurizer: Featurizer, copies: int) -> int:
    """How many views of a frame `featurize` gives."""
    return 1 + len(DEGRADATIONS[:copies]) if featurizer.has_points or featurizer_parts(featurizer)[1] else 1


def _featurize_blocks(
    featurizer: Featurizer, recordings: Sequence[Recording], views: Sequence[int], is_quick: bool
) -> Iterator[tuple[slice, Sequence[Features]]]:
    """Stretches of the recordings' frames, with the features of each view. Spare rows may follow them."""
    if isinstance(featurizer, GivenFeatures):
        first = 0
        for recording in recordings:
            columns = [recording.channels[name] for name in featurizer.channels]
            yield slice(first, first := first + len(recording)), [np.column_stack(columns)]
        return

    points, devices = PackedPoints(featurizer.channels, recordings), block_devices()
    program = partial(get_program, devices=devices)
    tile, describe = program(_tile), program(_featurize_tiles, featurizer)
    disturb, in_one_call = program(_degrade, featurizer.channels), program(_tile_and_featurize, featurizer)
    degradations = [
        (np.array([how] * devices, np.float32), np.full(devices, salt, np.int32))
        for salt, how in enumerate(DEGRADATIONS)
    ]

    def launch(blocks: list[slice]) -> list[Array]:
        values, tiles, steps = points.pack(blocks, devices)
        if is_quick:
            return [in_one_call(values, tiles, steps)]
        original = tile(values, tiles)
        clouds = [disturb(*original, *degradations[view - 1]) if view else original for view in views]
        return [describe(*cloud, steps) for cloud in clouds]

    yield from map_blocks(launch, points.blocks())


def _profile_blocks(
    profile: ProfileFeatures, recordings: Sequence[Recording], views: Sequence[int]
) -> Iterator[tuple[slice, Sequence[Features]]]:
    levels = np.concatenate([profile.levels_of(recording) for recording in recordings])
    before = frames_before(levels, np.concatenate([recording.steps for recording in recordings]))
    scenes = {recording.background: recording.name for recording in reversed(recordings)}
    means = np.array([profile.background_of(scene, name) for scene, name in scenes.items()])
    position = {scene: i for i, scene in enumerate(scenes)}
    scene_of = np.repeat([position[r.background] for r in recordings], [len(r) for r in recordings])
    devices = block_devices()
    program = partial(get_program, devices=devices)
    describe, move = program(ProfileFeatures.__call__, profile), program(ProfileFeatures.moved, profile)
    moves = [np.array([how] * devices, np.float32) for how in MOVES]

    def launch(blocks: list[slice]) -> list[Array]:
        rows = np.minimum(blocks[0].start + np.arange(devices * PROFILE_FRAMES), len(levels) - 1).reshape(
            devices, -1
        )
        original, background = (levels[rows], before[rows]), means[scene_of[rows]]
        moved = [move(*original, background, moves[view - 1]) if view else original for view in views]
        return [describe(*jax.device_get(view), background) for view in moved]

    blocks = (slice(first, first + PROFILE_FRAMES) for first in range(0, len(levels), PROFILE_FRAMES))
    yield from map_blocks(launch, blocks)


def _tile(values: Array, tiles: Array) -> tuple[Array, Array]:
    return lay_out_tiles(values, tiles, BLOCK_FRAMES)


def _degrade(
    channels: Sequence[str], values: Array, frame: Array, how: Array, salt: Array
) -> tuple[Array, Array]:
    moved, frame = degrade(
        dict(zip(channels, values, strict=True)), frame, BLOCK_FRAMES, Degradation(*how), salt
    )
    return jnp.stack(list(moved.values())), frame


def _featurize_tiles(featurizer: Featurizer, values: Array, frame: Array, steps: Array) -> Array:
    features = featurizer.on_tiles(dict(zip(featurizer.channels, values, strict=True)), frame, steps)
    if features.shape != (len(steps), *featurizer.shape):
        raise MordjaxError(
            f"{type(featurizer).__name__} gave an array of {features.shape} for {len(steps)} frames. "
            f"It must give {(len(steps), *featurizer.shape)}: a row a frame, and a column for each of "
            "its names."
        )
    return features


def _tile_and_featurize(featurizer: Featurizer, values: Array, tiles: Array, steps: Array) -> Array:
    return _featurize_tiles(featurizer, *_tile(values, tiles), steps)
