"""The two compiled programs of a live stream: the features of one frame, and the answer for one window."""

from bisect import bisect_left
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.predictions import UNKNOWN
from mordjax.classifier.predictor import Predictor
from mordjax.features import Featurizer, Scaler
from mordjax.features.blocks import Features
from mordjax.features.clips import frame_featurizer
from mordjax.features.scene import featurizer_parts
from mordjax.models import Recogniser
from mordjax.recording import MAX_FRAME_POINTS
from mordjax.runtime import get_program, setup
from mordjax.runtime.kernels.segments import DEPTH
from mordjax.runtime.tuning import LATENCY_OPTIONS

POINT_CAPACITIES = (128, 1_024, MAX_FRAME_POINTS)
"""A frame is padded to the first of these that holds it. Each has its program, compiled in advance."""


class Recognition(NamedTuple):
    """The model's answer for one window or clip, and the scores behind it."""

    label: str
    confidence: float
    probabilities: Features
    novelty: float


class FramePrograms:
    """Making one compiles all that a stream will need. `empty_levels` is the empty scene's range profile."""

    def __init__(self, model: Predictor, reject: float | None, empty_levels: Features) -> None:
        setup()
        self._classes, self._threshold = model.classes, model.threshold(reject)
        self._empty_levels = empty_levels
        network, featurizer = model.network, frame_featurizer(model.featurizer)
        self.blank = np.zeros((1 if model.is_clips else network.window, *featurizer.shape), np.float32)
        """The features that `append` starts from."""

        append = get_program(_append, featurizer, options=LATENCY_OPTIONS)
        others = np.stack([empty_levels] * 3), np.zeros(2, np.int32)
        compiling = [
            append.compile(self.blank, np.zeros((len(model.channels), size), np.float32), *others)
            for size in (POINT_CAPACITIES if model.channels else POINT_CAPACITIES[:1])
        ]
        weights = network.variables, network.scaler, model.novelty, np.float32(model.temperature)
        self._weights = jax.device_put(weights)
        window = np.zeros((network.window, *model.featurizer.shape), np.float32)
        judge = get_program(_judge, network.recogniser, options=LATENCY_OPTIONS)
        self._judge = judge.compile(*self._weights, window).result()
        self._appenders = [future.result() for future in compiling]

    def append(
        self, features: Array | Features, points: Features, levels: Features, before: Features, step: int
    ) -> Array:
        """`features` without their first row, and with a row for this frame. It does not wait for the result.

        `points` is (channels, points). `levels` and `before` are the profiles of this frame and the last.
        """
        count = points.shape[1]
        program = bisect_left(POINT_CAPACITIES, count)
        padded = np.zeros((len(points), POINT_CAPACITIES[program]), np.float32)
        padded[:, :count] = points
        profiles = np.array([self._empty_levels, before, levels], np.float32)
        return self._appenders[program](features, padded, profiles, np.array([count, step], np.int32))

    def recognise(self, window: Array | Features) -> Recognition:
        scores = np.asarray(self._judge(*self._weights, window))
        probabilities, novelty = scores[:-1], float(scores[-1])
        best = probabilities.argmax()
        label = UNKNOWN if novelty > self._threshold else self._classes[best]
        return Recognition(label, float(probabilities[best]), probabilities, novelty)


def _append(featurizer: Featurizer, features: Array, points: Array, profiles: Array, sizes: Array) -> Array:
    """`profiles` holds the empty scene's, the last frame's and this one's; `sizes`, the count and step."""
    of_points, of_profile = featurizer_parts(featurizer)
    parts = []
    if of_points:
        tiles = dict(zip(of_points.channels, points.reshape(len(points), DEPTH, -1), strict=True))
        is_padding = jnp.arange(points.shape[1], dtype=np.int32).reshape(DEPTH, -1) >= sizes[0]
        parts.append(of_points.on_tiles(tiles, is_padding.astype(np.int32), sizes[1:]))
    if of_profile:
        parts.append(of_profile(profiles[2:], profiles[1:2], profiles[:1]))
    return jnp.concatenate([features[1:], jnp.concatenate(parts, axis=-1).astype(np.float32)])


def _judge(
    recogniser: Recogniser,
    variables: Any,
    scaler: Scaler,
    novelty: Novelty,
    temperature: Array,
    window: Array,
) -> Array:
    """The probabilities and then the novelty, as one array, because fetching each result takes time."""
    outputs: Any = recogniser.apply(variables, scaler(window[None]))
    return jnp.concatenate([softmax(outputs[1] / temperature)[0], novelty(*outputs)])
