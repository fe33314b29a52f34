"""The features and frames behind an answer, as Shapley values. They need only the network's answers."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.classifier.network import sample
from mordjax.classifier.predictor import Predictor
from mordjax.data import Dataset, Entry, Starts, Timeline
from mordjax.errors import MordjaxError
from mordjax.features import Scaler, featurize
from mordjax.features.windows import window_rows
from mordjax.models import Recogniser
from mordjax.recording import Recording
from mordjax.recording.rates import original, original_rows, resample
from mordjax.recording.sheet import value_key, value_text
from mordjax.runtime import get_program

if TYPE_CHECKING:
    import pandas as pd

ORDERS = 32
"""The fewest random orders in which features, or frames, are revealed."""
FEATURE_WINDOWS, FRAME_WINDOWS = 32, 128
MAX_FRAME_GROUPS = 64
"""The frames of a longer window are revealed in this many groups of neighbours."""
BLOCK = 16
SHOWN = 5


@dataclass(frozen=True, eq=False)
class Explanation:
    """What each feature and each frame adds to the log-odds of `label`. Evidence against it is negative."""

    label: str
    features: "pd.Series[float]"
    """By the feature's name, the greatest first."""
    frames: "pd.Series[float]"
    """By the frame's number, in the order of the recording."""

    def __repr__(self) -> str:
        def listed(evidence: "pd.Series[float]") -> str:
            return ", ".join(f"{name} ({value:+.2f})" for name, value in evidence.nlargest(SHOWN).items())

        return f"For {self.label}\n  features: {listed(self.features)}\n  frames: {listed(self.frames)}"


def explain(model: Predictor, recording: Recording, label: object | None) -> Explanation:
    """For a recording that was `read` and checked. A hidden value is the training data's mean."""
    import pandas as pd

    position = _position(model, model.answer([recording], None)[0].verdict.label if label is None else label)
    recording = resample(recording, model.frame_period)
    timeline = Timeline(Dataset((Entry(recording).without_labels(),)), model.window)
    frames, window, network = featurize(model.featurizer, [recording]), model.network.window, model.network
    weights = jax.device_put((network.variables, network.scaler))
    program = get_program(_log_odds, network.recogniser)
    log_odds = partial(program, *weights, np.float32(model.temperature), np.int32(position))

    def evidence(starts: Starts, groups: NDArray[np.integer]) -> tuple[NDArray[np.integer], NDArray[Any]]:
        rows = window_rows(starts, timeline.lengths, window)
        orders, rng = -(-ORDERS // len(rows)), np.random.default_rng(0)
        return rows, np.array([_shapley(log_odds, frames[own], groups, orders, rng) for own in rows])

    names = model.featurizer.names
    _, by_feature = evidence(sample(timeline.starts, FEATURE_WINDOWS), np.arange(len(names)))

    group = np.arange(window) * min(window, MAX_FRAME_GROUPS) // window
    rows, by_group = evidence(_covering(timeline), group.reshape(-1, *[1] * (frames.ndim - 1)))
    shares = (by_group / np.bincount(group))[:, group] / len(rows)
    numbers = original(recording).frame_numbers
    by_frame = np.bincount(original_rows(recording)[rows].ravel(), shares.ravel(), len(numbers))
    return Explanation(
        model.classes[position],
        pd.Series(by_feature.mean(axis=0), pd.Index(names, name="feature")).sort_values(ascending=False),
        pd.Series(by_frame, pd.Index(numbers, name="frame")),
    )


def _position(model: Predictor, label: object) -> int:
    keys = [value_key(name) for name in model.classes]
    if (key := value_key(value_text(label))) not in keys:
        raise MordjaxError(f"The model has no class {label!r}. Choose from {', '.join(model.classes)}.")
    return keys.index(key)


def _covering(timeline: Timeline) -> Starts:
    """Few windows, but enough to hold every frame that any window holds."""
    starts = timeline.starts
    step = min(-(-len(starts) // FRAME_WINDOWS), timeline.longest)
    edges = np.flatnonzero(np.diff(starts) > 1)
    return starts[np.unique(np.r_[0 : len(starts) : step, edges, edges + 1, len(starts) - 1])]


def _shapley(
    log_odds: Any,
    window: NDArray[np.float32],
    groups: NDArray[np.integer],
    orders: int,
    rng: np.random.Generator,
) -> NDArray[np.float64]:
    """What each group of a window's values adds when it is revealed, averaged over random orders."""
    count = int(groups.max()) + 1
    revealed = np.arange(count + 1 + -(count + 1) % BLOCK, dtype=np.int32).reshape(-1, BLOCK)
    total = np.zeros(count)
    for _ in range(orders):
        turn = rng.permutation(count).astype(np.int32)
        turns = np.broadcast_to(turn[groups], window.shape)
        path = np.concatenate(jax.device_get([log_odds(window, turns, block) for block in revealed]))
        total += np.diff(path)[turn]
    return total / orders


def _log_odds(
    recogniser: Recogniser,
    variables: Any,
    scaler: Scaler,
    temperature: Array,
    label: Array,
    window: Array,
    turns: Array,
    revealed: Array,
) -> Array:
    """Of `label`, for each count in `revealed`: with only the values whose turn comes before it."""
    is_shown = turns[None] < revealed.reshape(-1, *[1] * window.ndim)
    found: Any = recogniser.apply(variables, jnp.where(is_shown, scaler(window[None]), 0))
    logits = found[1] / temperature
    others = jnp.where(jnp.arange(logits.shape[1])[None] == label, -jnp.inf, logits)
    return logits[:, label] - jax.nn.logsumexp(others, axis=1)
