"""Recognition frame by frame, with the answers that `predict` gives for the same frames."""

import warnings
from collections import deque
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.predictions import UNKNOWN
from mordjax.classifier.predictor import Predictor
from mordjax.errors import DataWarning
from mordjax.features import Featurizer, Scaler, require_channels
from mordjax.models import Recogniser
from mordjax.recording import MAX_FRAME_POINTS, Frame, Recording, starts_segment
from mordjax.runtime import get_program, setup

NAME = "The stream"
CHECKED_FRAMES = 100
"""The latest this many are compared with the training data before the first answer, and then this often."""
POINT_CAPACITIES = (128, 1_024, MAX_FRAME_POINTS)
"""A frame is padded to the first of these that holds it. Each has its program, compiled in advance."""
GARBLED_FRAMES = 10


class Answer(NamedTuple):
    """`label` and `confidence` are None unless `status` is `recognised`."""

    frame: int
    status: str
    """`recognised`, `nothing detected`, or `warming up` until a window is full."""
    label: str | None = None
    confidence: float | None = None


class Stream:
    """Call it with each `Frame`, empty ones included. It keeps one window of features, and never learns."""

    def __init__(self, model: Predictor, reject: float | None, frame_period: float) -> None:
        setup()
        self.model, self.frame_period, self._threshold = model, frame_period, model.threshold(reject)
        self.notes: dict[str, str] = {}
        """By quantity, how the frames so far were unlike the training data. Each is also a `DataWarning`."""
        self._window: deque[Any] = deque(maxlen=model.window)
        self._recent: deque[Recording] = deque(maxlen=CHECKED_FRAMES)
        self._last_number: int | None = None
        self._lacking = self._answered = 0

        network, describe = model.network, get_program(_describe, model.featurizer)
        self._weights = jax.device_put(
            (
                {"params": network.params, **network.state},
                network.scaler,
                model.novelty,
                np.float32(model.temperature),
            )
        )
        compiling = [
            describe.compile(np.zeros((len(model.channels), size), np.float32), *np.zeros(2, np.int32))
            for size in POINT_CAPACITIES
        ]
        window = np.zeros((model.window, *model.featurizer.shape), np.float32)
        self._judge = get_program(_judge, network.recogniser).compile(*self._weights, window).result()
        self._describers = [future.result() for future in compiling]

    def __call__(self, frame: Frame) -> Answer:
        number = int(frame.number)
        if (points := self._points(frame)) is None:
            return Answer(number, "nothing detected")
        step = 0 if self._last_number is None else number - self._last_number
        if starts_segment(step, self.frame_period):
            step = 0
            self._window.clear()
        self._last_number = number
        self._recent.append(points)

        count = int(points.offsets[1])
        program = int(np.searchsorted(POINT_CAPACITIES, count))
        padded = np.zeros((len(self.model.channels), POINT_CAPACITIES[program]), np.float32)
        padded[:, :count] = [points.channels[name] for name in self.model.channels]
        self._window.append(np.asarray(self._describers[program](padded, np.int32(count), np.int32(step))))
        if len(self._window) < self.model.window:
            return Answer(number, "warming up")
        if self._answered % CHECKED_FRAMES == 0:
            self._check()
        self._answered += 1
        probabilities, novelty = map(np.asarray, self._judge(*self._weights, np.array(self._window)))
        label = UNKNOWN if novelty > self._threshold else self.model.classes[probabilities.argmax()]
        return Answer(number, "recognised", label, float(probabilities.max()))

    def _check(self) -> None:
        """A wrong unit or a missing axis is there from the start, and is refused. Later ones are noted."""
        model, frames = self.model, self._recent
        channels = {
            name: np.concatenate([frame.channels[name] for frame in frames]) for name in model.channels
        }
        offsets = np.cumsum([0, *(frame.offsets[-1] for frame in frames)])
        recent = Recording(np.arange(len(frames)), offsets, channels, self.frame_period, NAME)
        if self._answered:
            found = {quantity: text for quantity, text, _ in model.ranges.departures(recent, model.channels)}
        else:
            found = {note.subject: note for note in model.check(recent)}
        for quantity in found.keys() - self.notes.keys():
            self.notes[quantity] = found[quantity]
            warnings.warn(f"{NAME}: {found[quantity]}", DataWarning, stacklevel=3)

    def _points(self, frame: Frame) -> Recording | None:
        """The frame as a file's reader would keep it, or None where that would skip it."""
        if not (count := max(map(len, frame.channels.values()), default=0)):
            return None
        # A garbled packet can lose a channel. A radar that never sends it is refused.
        self._lacking = 0 if frame.channels.keys() >= set(self.model.channels) else self._lacking + 1
        if self._lacking:
            if self._last_number is None or self._lacking > GARBLED_FRAMES:
                require_channels(self.model.featurizer, frame.channels, NAME)
            return None
        points = Recording.from_runs(np.full(count, frame.number), frame.channels, name=NAME)
        return points if len(points) else None


def _describe(featurizer: Featurizer, points: Array, count: Array, step: Array) -> Array:
    frame = (count <= np.arange(points.shape[1], dtype=np.int32)).astype(np.int32)
    features = featurizer(dict(zip(featurizer.channels, points, strict=True)), frame, step[None])
    return features[0].astype(np.float32)


def _judge(
    recogniser: Recogniser,
    variables: Any,
    scaler: Scaler,
    novelty: Novelty,
    temperature: Array,
    window: Array,
) -> tuple[Array, Array]:
    outputs: Any = recogniser.apply(variables, scaler(window[None]))
    return softmax(outputs[1] / temperature)[0], novelty(*outputs)[0]
