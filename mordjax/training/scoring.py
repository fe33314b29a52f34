"""A trained recogniser applied to every window of a run of frames."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from numpy.typing import NDArray

from mordjax.compiling import stored
from mordjax.features import Scaler
from mordjax.models import Recogniser

BLOCK_WINDOWS = 1_024


def score_windows(
    recogniser: Recogniser,
    params: Any,
    scaler: Scaler | None,
    frames: Array,
    window: int,
    needed: Array | None = None,
) -> tuple[Array, Array]:
    """(embeddings, logits) of the window that begins at each frame but the last `window - 1`.

    Pure. It works block by block, so memory follows the frames and not frames × window. `scaler` is None for
    frames that are scaled already. With `needed`, rows past that many may be left zero.
    """
    count = len(frames) - window + 1
    size = min(count, BLOCK_WINDOWS)
    frames = jnp.pad(frames, [(0, -count % size)] + [(0, 0)] * (frames.ndim - 1))

    @jax.jit
    def block(first: Array) -> Any:
        piece = lax.dynamic_slice_in_dim(frames, first, size + window - 1)
        scaled = stored(scaler(piece) if scaler else piece)
        return recogniser.apply({"params": params}, scaled, window, method="slide")

    def fill(index: Array, scores: Any) -> Any:
        return tuple(
            lax.dynamic_update_slice_in_dim(*pair, index * size, 0)
            for pair in zip(scores, block(index * size), strict=True)
        )

    blank = tuple(
        jnp.zeros((len(frames) - window + 1, x.shape[1]), x.dtype) for x in block.eval_shape(jnp.int32(0))
    )
    embeddings, logits = lax.fori_loop(0, -(-(count if needed is None else needed) // size), fill, blank)
    return embeddings[:count], logits[:count]


def confusion_counts(
    true: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> NDArray[np.intp]:
    """Windows of each true class (down) by predicted class (across)."""
    return np.bincount(true * classes + predicted, minlength=classes**2).reshape(classes, classes)


def f1_scores(confusion: NDArray[np.integer]) -> tuple[float, float]:
    """Micro-F1, and macro-F1 over the classes that occur, from `confusion_counts`."""
    hits, true, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
    return float(hits.sum() / true.sum()), float(np.mean(2 * hits[true > 0] / (true + predicted)[true > 0]))
