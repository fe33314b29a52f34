"""A recogniser applied to chosen windows, in blocks of one shape, so that any recording compiles once."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from mordjax.compiling import QUICKLY, aligned_empty, block_devices, by_device, for_each_row, in_turns
from mordjax.data.frames import Starts
from mordjax.features import Featurizer, Scaler
from mordjax.models import Recogniser
from mordjax.training import score_windows

SAMPLE_WINDOWS = 4_096
TURN_WINDOWS = 8_192
"""The most that a device scores in one call."""


class Network(NamedTuple):
    """All that leads from a window of unscaled features to its embedding and logits."""

    recogniser: Recogniser
    window: int
    params: Any
    scaler: Scaler

    def __call__(self, window: Any) -> tuple[Any, Any]:
        """One window, as a batch of one."""
        return self.recogniser.apply({"params": self.params}, self.scaler(window[None]))  # type: ignore[return-value]

    def score(
        self,
        frames: NDArray[np.float32],
        starts: Starts,
        keep: Callable[..., Any] = lambda *both: both,
        embeddings: bool = True,
    ) -> Any:
        """`keep(embeddings, logits)` for the windows at `starts`, applied block by block to save memory.

        Without `embeddings`, that argument has no columns, which is quicker.
        """
        devices, length = block_devices(), TURN_WINDOWS + self.window - 1
        program = _program(self.recogniser, self.window, devices, embeddings)
        copies = jax.tree.map(lambda x: np.stack([x] * devices), (self.params, self.scaler))
        weights = jax.device_put(copies, by_device(devices))

        def start(blocks: list[Starts]) -> Any:
            # A multiple of 16 frames keeps every device's row aligned.
            pieces = aligned_empty(devices, length + -length % 16, *frames.shape[1:])
            needed = np.zeros(devices, np.int32)
            for i, starts in enumerate(blocks):
                found, needed[i] = frames[starts[0] : starts[-1] + self.window], starts[-1] - starts[0] + 1
                pieces[i, : len(found)], pieces[i, len(found) :] = found, 0
            return program(*weights, pieces, needed)

        kept = []
        for block, scores in in_turns(start, _blocks(starts, devices)):
            rows = slice(len(block)) if block[-1] - block[0] < len(block) else block - block[0]
            kept.append(keep(*(x[rows] for x in scores)))
        return jax.tree.map(lambda *x: np.concatenate(x), *kept)


@lru_cache(maxsize=16)
def _program(recogniser: Recogniser, window: int, devices: int, embeddings: bool) -> Any:
    def score_block(params: Any, scaler: Scaler, frames: Any, needed: Any) -> Any:
        frames = frames[: TURN_WINDOWS + window - 1]
        found, logits = score_windows(recogniser, params, scaler, frames, window, needed)
        return found if embeddings else found[:, :0], logits

    return for_each_row(score_block, devices, **QUICKLY)


def _blocks(starts: Starts, devices: int) -> Iterator[Starts]:
    """Of like length, so that no device waits for another."""
    span = int(starts[-1] - starts[0]) + 1
    turns = -(-span // (devices * TURN_WINDOWS))
    length = -(-span // (devices * turns))
    while len(starts):
        block, starts = np.split(starts, [np.searchsorted(starts, starts[0] + length)])
        yield block


def sample(starts: Starts) -> Starts:
    """At most `SAMPLE_WINDOWS`, spread evenly."""
    return starts[:: -(-len(starts) // SAMPLE_WINDOWS) or 1]


def blank_network(recogniser: Recogniser, featurizer: Featurizer, window: int) -> Network:
    """A network of zeros. It compiles nothing."""

    def initialise(values: Any, rows: Any) -> Any:
        frames = featurizer(dict.fromkeys(featurizer.channels, values), rows, rows)
        return recogniser.init(jax.random.key(0), frames[None])

    shapes = jax.eval_shape(initialise, np.zeros(window, np.float32), np.zeros(window, np.int32))
    variables = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    scaler = Scaler._make(np.zeros((2, len(featurizer.names)), np.float32))
    return Network(recogniser, window, variables["params"], scaler)
