"""The latest frames of a live stream, with their features, and a model's answer for some of them."""

import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.events import Event, Span, empty_scene_of
from mordjax.classifier.predictions import UNKNOWN
from mordjax.classifier.predictor import Predictor
from mordjax.errors import DataWarning
from mordjax.features import ClipFeatures, Featurizer, Scaler, require_channels
from mordjax.features.blocks import Features
from mordjax.features.clips import frame_featurizer
from mordjax.features.windows import resampled
from mordjax.models import Recogniser
from mordjax.recording import MAX_FRAME_POINTS, Frame, RangeProfile, Recording, starts_segment
from mordjax.runtime import get_program, setup

NAME = "The stream"
POINT_CAPACITIES = (128, 1_024, MAX_FRAME_POINTS)
"""A frame is padded to the first of these that holds it. Each has its program, compiled in advance."""
NO_LEVELS = np.zeros(0, np.float32)
GARBLED_FRAMES = 10
ENOUGH_POINTS = 40
"""The first frames are compared with the training data once they hold this many."""
CHECKED_FRAMES, CHECK_INTERVAL = 100, 300
"""From then on, the latest frames are compared at intervals, both counted in frames with points."""


class Recognition(NamedTuple):
    """The model's answer for one window or clip, and the scores behind it."""

    label: str
    confidence: float
    probabilities: Features
    novelty: float


class _Seen(NamedTuple):
    """A frame that was kept. `points` is (channels, points), and `levels` is (bins,)."""

    number: int
    step: int
    points: Features
    levels: Features
    features: Features


class FrameBuffer:
    """It keeps the latest `size` frames. Making one compiles all that it will need."""

    def __init__(
        self,
        model: Predictor,
        reject: float | None,
        frame_period: float,
        size: int,
        background: Recording | None,
    ) -> None:
        setup()
        self.model, self.frame_period, self._threshold = model, frame_period, model.threshold(reject)
        self.radar_period = frame_period
        """It differs from `frame_period` where the frames were resampled on their way here."""
        self.notes: dict[str, str] = {}
        network, inner = model.network, frame_featurizer(model.featurizer)
        self._frames: deque[_Seen] = deque(maxlen=size)
        self._recent: deque[Features] = deque(maxlen=CHECKED_FRAMES)
        self.kept = self._unbroken = self._lacking = self._lacking_profile = self._checks = (
            self._unchecked
        ) = 0
        self._profile, self._background = model.profile_features, background
        self._empty_levels = (
            self._profile.background_of(background, "the radar") if self._profile else NO_LEVELS
        )
        self._empty_scene = empty_scene_of(model.featurizer, background)

        variables = {"params": network.params, **network.state}
        self._weights = jax.device_put(
            (variables, network.scaler, model.novelty, np.float32(model.temperature))
        )
        describe, profiles = get_program(_describe, inner), np.stack([self._empty_levels] * 3)
        compiling = [
            describe.compile(
                np.zeros((len(model.channels), size), np.float32), profiles, *np.zeros(2, np.int32)
            )
            for size in POINT_CAPACITIES[: None if model.channels else 1]
        ]
        window = np.zeros((network.window, *model.featurizer.shape), np.float32)
        self._judge = get_program(_judge, network.recogniser).compile(*self._weights, window).result()
        self._describers = [future.result() for future in compiling]

    def add(self, frame: Frame) -> tuple[int, bool]:
        """Keep a frame's features. Gives its `activity`, and whether it was kept."""
        number, points = int(frame.number), self._points(frame)
        if points is None or not (points.size or self.model.keeps_empty_frames):
            return 0, False
        step = number - self._frames[-1].number if self._frames else 0
        if starts_segment(step, self.frame_period):
            step = self._unbroken = 0
        levels = self._levels(frame, points)
        features = self._features(points, levels, self._frames[-1].levels if step else levels, step)
        self._frames.append(_Seen(number, step, points, levels, features))
        self.kept, self._unbroken = self.kept + 1, self._unbroken + 1
        if points.size or not self.model.channels:
            self._watch(points)
        if self._empty_scene:
            return int(self._empty_scene.differs_from(levels)), True
        return points.shape[1] if self.model.channels else 1, True

    def recognise_window(self) -> Recognition | None:
        """Of the latest window; None until one is full."""
        window = self.model.network.window
        if self._unbroken < window:
            return None
        latest = islice(self._frames, len(self._frames) - window, None)
        return self._recognise(np.array([seen.features for seen in latest]))

    def recognise_clip(self, span: Span) -> tuple[Event, Recognition]:
        """`span` counts the frames that were kept."""
        featurizer, window = self.model.featurizer, self.model.network.window
        gone = self.kept - len(self._frames)
        assert isinstance(featurizer, ClipFeatures)
        first, *rest = clip = list(islice(self._frames, span.first - gone, span.last + 1 - gone))
        # As a clip of its own, it has no frame before its first.
        alone = self._features(first.points, first.levels, first.levels, 0)
        features = np.array([alone, *(seen.features for seen in rest)])
        timed = featurizer.with_timing(features, np.array([0, *(seen.step for seen in rest)]))
        answer = self._recognise(timed[resampled(np.arange(window), window, len(clip))])
        return Event(first.number, clip[-1].number, answer.label, answer.confidence), answer

    def _features(self, points: Features, levels: Features, before: Features, step: int) -> Features:
        count = points.shape[1]
        program = int(np.searchsorted(POINT_CAPACITIES, count))
        padded = np.zeros((len(points), POINT_CAPACITIES[program]), np.float32)
        padded[:, :count] = points
        profiles = np.stack([self._empty_levels, before, levels])
        return np.asarray(self._describers[program](padded, profiles, np.int32(count), np.int32(step)))

    def _levels(self, frame: Frame, points: Features) -> Features:
        """Its range profile on the model's bins. One that was lost is the one before, as in a file."""
        if self._profile is None:
            return NO_LEVELS
        if self._profile.from_points:
            return self._profile.levels_of(self._recording([points]))[0]
        self._lacking_profile = 0 if frame.profile else self._lacking_profile + 1
        if self._frames and 0 < self._lacking_profile <= GARBLED_FRAMES:
            return self._frames[-1].levels
        return self._profile.on_bins(frame.profile, NAME)

    def _recording(self, frames: Sequence[Features]) -> Recording:
        offsets = np.cumsum([0, *(frame.shape[1] for frame in frames)])
        channels = dict(zip(self.model.channels, np.concatenate(frames, axis=1), strict=True))
        return Recording(np.arange(len(frames)), offsets, channels, self.radar_period, NAME)

    def _recognise(self, window: Features) -> Recognition:
        probabilities, novelty = map(np.asarray, self._judge(*self._weights, window))
        label = UNKNOWN if novelty > self._threshold else self.model.classes[probabilities.argmax()]
        return Recognition(label, float(probabilities.max()), probabilities, float(novelty))

    def _points(self, frame: Frame) -> Features | None:
        """The frame's points as a file's reader would keep them, or None if it was garbled."""
        channels = self.model.channels
        if not (channels and (count := max(map(len, frame.channels.values()), default=0))):
            return np.zeros((len(channels), 0), np.float32)
        # A garbled packet can lose a channel. A radar that never sends it is refused.
        self._lacking = 0 if frame.channels.keys() >= set(channels) else self._lacking + 1
        if self._lacking:
            if not self._recent or self._lacking > GARBLED_FRAMES:
                require_channels(self.model.featurizer, frame.channels, NAME)
            return None
        kept = Recording.from_runs(np.full(count, frame.number), frame.channels, name=NAME)
        return np.array([kept.channels[name] for name in channels]) if len(kept) else None

    def _watch(self, points: Features) -> None:
        """A wrong unit or a missing axis is there from the start, and is refused. Later ones are noted."""
        self._recent.append(points)
        self._unchecked += 1
        counts = [recent.shape[1] or ENOUGH_POINTS for recent in self._recent] if not self._checks else []
        is_first = (
            sum(counts) >= ENOUGH_POINTS
            and len(counts) >= min(self.model.network.window, CHECKED_FRAMES) // 2
        )
        if not (is_first or self._unchecked >= CHECK_INTERVAL):
            return
        model, recent = self.model, self._recording(self._recent)
        if self._profile:
            levels = np.tile(self._frames[-1].levels, (len(recent), 1))
            recent = replace(recent, profile=RangeProfile(levels), background=self._background)
        if self._checks:
            found = {quantity: text for quantity, text, _ in model.ranges.departures(recent, model.channels)}
        else:
            found = {note.subject: note for note in model.check(recent)}
        self._checks, self._unchecked = self._checks + 1, 0
        # Stray points in an empty scene come one to a frame, which in a file would mean a misread column.
        for quantity in found.keys() - self.notes.keys() - {"count"}:
            self.notes[quantity] = found[quantity]
            warnings.warn(f"{NAME}: {found[quantity]}", DataWarning, stacklevel=5)


def _describe(featurizer: Featurizer, points: Array, profiles: Array, count: Array, step: Array) -> Array:
    """`profiles` holds the empty scene's, that of the frame before, and this frame's."""
    frame = (count <= np.arange(points.shape[1], dtype=np.int32)).astype(np.int32)
    inputs = dict(zip(featurizer.channels, points, strict=True))
    if profiles.size:
        inputs |= {"background": profiles[0], "profile": profiles[1:]}
    features = featurizer(inputs, frame, step[None])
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
