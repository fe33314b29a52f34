"""A recogniser applied to chosen windows, in blocks of one shape, so that any recording compiles once."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data.frames import Lengths, Starts, covered_frames
from mordjax.features import Featurizer, Scaler
from mordjax.features.blocks import Features
from mordjax.features.on_demand import FrameFeatures
from mordjax.features.windows import window_rows
from mordjax.models import Recogniser
from mordjax.models.tuned import tuned_kernels
from mordjax.runtime import aligned_zeros, block_devices, by_device, get_program, is_own_code, map_blocks
from mordjax.runtime.trace_cache import remembered
from mordjax.training import score_windows
from mordjax.training.packing import at_hand
from mordjax.training.scoring import BLOCK_CLIPS
from mordjax.training.thinning import relocate

SAMPLE_WINDOWS = 4_096
SPARSE = 8
"""Windows are sparse where they cover over this many frames each."""
CALL_WINDOWS = 8_192
"""The most that a device scores in one call."""


@dataclass(frozen=True, eq=False)
class Network:
    """All that leads from a window of unscaled features to its embedding and logits."""

    recogniser: Recogniser
    window: int
    params: Any
    scaler: Scaler
    state: dict[str, Any] = field(default_factory=dict)
    """Flax's other collections, such as `batch_stats`."""

    @property
    def variables(self) -> dict[str, Any]:
        return {"params": self.params, **self.state}

    def __call__(self, window: Array) -> Any:
        """One window (frames, ..., features), as a batch of one."""
        return self.recogniser.apply(self.variables, self.scaler(window[None]))

    def score(
        self,
        frames: Features,
        starts: Starts,
        keep: Callable[..., Any] = lambda *both: both,
        embeddings: bool = True,
        lengths: Lengths | None = None,
    ) -> Any:
        """`keep(embeddings, logits)` for the windows at `starts`, applied block by block to save memory.

        Without `embeddings`, that argument has no columns, which is quicker. Clips need their timeline's
        `lengths`.
        """
        if isinstance(lengths, np.ndarray):
            blocks = self._clip_blocks(frames, starts, lengths, embeddings)
        else:
            blocks = self._window_blocks(frames, starts, embeddings)
        return jax.tree.map(lambda *x: np.concatenate(x), *(keep(*scores) for scores in blocks))

    def _window_blocks(self, frames: Features, starts: Starts, embeddings: bool) -> Iterator[list[Features]]:
        window, devices, program = self.window, block_devices(), self._program(_score_windows, embeddings)
        if (np.diff(starts) > window).any():  # Test frames between the windows would change their rounding.
            frames, starts = frames[covered_frames(starts, window)], relocate(starts, starts, window)

        def launch(blocks: list[Starts]) -> Any:
            # A multiple of 16 frames keeps every device's row aligned.
            length = CALL_WINDOWS + window - 1
            pieces = aligned_zeros(devices, length + -length % 16, *frames.shape[1:])
            needed = np.zeros(devices, np.int32)
            for i, block in enumerate(blocks):
                needed[i] = block[-1] - block[0] + 1
                pieces[i, : needed[i] + window - 1] = frames[block[0] : block[-1] + window]
            return program(pieces, needed)

        for block, scores in map_blocks(launch, _blocks(starts, devices)):
            rows = slice(len(block)) if block[-1] - block[0] < len(block) else block - block[0]
            yield [x[rows] for x in scores]

    def _clip_blocks(
        self, frames: Features, starts: Starts, lengths: Lengths, embeddings: bool
    ) -> Iterator[list[Features]]:
        program = self._program(_score_clips, embeddings)

        def launch(blocks: list[Starts]) -> Any:
            pieces = aligned_zeros(block_devices(), BLOCK_CLIPS, self.window, *frames.shape[1:])
            for piece, block in zip(pieces, blocks, strict=False):
                piece[: len(block)] = frames[window_rows(block, lengths, self.window)]
            return program(pieces)

        blocks = np.split(starts, range(BLOCK_CLIPS, len(starts), BLOCK_CLIPS))
        for block, scores in map_blocks(launch, blocks):
            yield [x[: len(block)] for x in scores]

    def _program(self, function: Callable[..., Any], embeddings: bool) -> Callable[..., Any]:
        """`function` on every device, each with its copy of the weights."""
        devices = block_devices()
        program = get_program(function, self.recogniser, self.window, embeddings, devices=devices)
        copies = jax.tree.map(lambda x: np.stack([x] * devices), (self.params, self.state, self.scaler))
        return partial(program, *jax.device_put(copies, by_device(devices)))


class Inputs(NamedTuple):
    """A timeline's features, and the `lengths` of its examples."""

    frames: FrameFeatures
    lengths: Lengths

    def score(self, network: Network, starts: Starts, keep: Callable[..., Any] = lambda *both: both) -> Any:
        kept = []
        for frames, piece, lengths in at_hand(self.frames, starts, self.lengths):
            # A sample of a large dataset hardly overlaps, and is scored far sooner one by one, as clips are.
            if frames is not self.frames and isinstance(lengths, int) and len(frames) > SPARSE * len(piece):
                lengths = np.full(len(frames), lengths, np.int32)
            kept.append(network.score(frames, piece, keep, lengths=lengths))
        return jax.tree.map(lambda *x: np.concatenate(x), *kept)

    def logits(self, network: Network, starts: Starts) -> NDArray[np.float32]:
        """(examples, classes). It shares the program that also gives embeddings."""
        return self.score(network, starts, lambda _, logits: logits)


def _score_clips(
    recogniser: Recogniser,
    window: int,
    embeddings: bool,
    params: Any,
    state: Any,
    scaler: Scaler,
    clips: Array,
) -> tuple[Array, Array]:
    with tuned_kernels():
        found: Any = recogniser.apply({"params": params, **state}, scaler(clips))
    return found[0] if embeddings else found[0][:, :0], found[1]


def _score_windows(
    recogniser: Recogniser,
    window: int,
    embeddings: bool,
    params: Any,
    state: dict[str, Any],
    scaler: Scaler,
    frames: Array,
    needed: Array,
) -> tuple[Array, Array]:
    frames = frames[: CALL_WINDOWS + window - 1]
    found, logits = score_windows(recogniser, params, scaler, frames, window, needed, state)
    return found if embeddings else found[:, :0], logits


def _blocks(starts: Starts, devices: int) -> Iterator[Starts]:
    """Of like length, so that no device waits for another."""
    span = int(starts[-1] - starts[0]) + 1
    calls = -(-span // (devices * CALL_WINDOWS))
    length = -(-span // (devices * calls))
    while len(starts):
        block, starts = np.split(starts, [np.searchsorted(starts, starts[0] + length)])
        yield block


def sample(starts: Starts, size: int = SAMPLE_WINDOWS) -> Starts:
    """At most `size`, spread evenly."""
    return starts[:: -(-len(starts) // size) or 1]


def _shapes(recogniser: Recogniser, of_windows: tuple[int, ...]) -> dict[str, Any]:
    windows = jax.ShapeDtypeStruct(of_windows, np.float32)
    return dict(jax.eval_shape(lambda x: recogniser.init(jax.random.key(0), x), windows))


def blank_network(recogniser: Recogniser, featurizer: Featurizer, window: int) -> Network:
    """A network of zeros. It compiles nothing."""
    shape = 1, window, *featurizer.shape
    shapes = remembered(_shapes, recogniser, shape) if is_own_code(recogniser) else _shapes(recogniser, shape)
    state = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    state.pop("intermediates", None)
    scaler = Scaler._make(np.zeros((2, len(featurizer.names)), np.float32))
    return Network(recogniser, window, state.pop("params"), scaler, state)
