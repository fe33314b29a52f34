"""The latest frames of a live stream, with their features, and a model's answer for some of them."""

import warnings
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from jax import Array

from mordjax.classifier.events import Event, Span, empty_scene_of
from mordjax.classifier.frame_programs import FramePrograms, Recognition
from mordjax.classifier.predictor import Predictor
from mordjax.errors import DataWarning
from mordjax.features import ClipFeatures, require_channels
from mordjax.features.blocks import Features
from mordjax.features.windows import resampled
from mordjax.recording import MAX_FRAME_POINTS, Frame, RangeProfile, Recording, starts_segment
from mordjax.recording.channels import possible_points

NAME = "The stream"
NO_LEVELS = np.zeros(0, np.float32)
GARBLED_FRAMES = 10
ENOUGH_POINTS = 40
"""The first frames are compared with the training data once they hold this many."""
CHECKED_FRAMES, CHECK_INTERVAL = 100, 300
"""From then on, the latest frames are compared at intervals, both counted in frames with points."""


class _Seen(NamedTuple):
    """A frame that was kept. `points` is (channels, points), and `levels` is (bins,)."""

    number: int
    step: int
    points: Features
    levels: Features
    features: Array
    """Of the window that ends with it; for a model of clips, of this frame alone."""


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
        self.model, self.frame_period = model, frame_period
        self.radar_period = frame_period
        """It differs from `frame_period` where the frames were resampled on their way here."""
        self.notes: dict[str, str] = {}
        self._frames: deque[_Seen] = deque(maxlen=size)
        self._recent: deque[Features] = deque(maxlen=CHECKED_FRAMES)
        self.kept = self._unbroken = 0
        self._lacking = self._lacking_profile = 0
        self._checks = self._unchecked = 0
        self._profile, self._background = model.profile_features, background
        self._empty_scene = empty_scene_of(model.featurizer, background)
        empty_levels = self._profile.background_of(background, "the radar") if self._profile else NO_LEVELS
        self._programs = FramePrograms(model, reject, empty_levels)

    def add(self, frame: Frame) -> tuple[int, bool]:
        """Keep a frame's features. Gives its `activity`, and whether it was kept."""
        number, points = int(frame.number), self._points(frame)
        if points is None or not (points.size or self.model.keeps_empty_frames):
            return 0, False
        step = number - self._frames[-1].number if self._frames else 0
        if starts_segment(step, self.frame_period):
            step = self._unbroken = 0
        levels = self._levels(frame, points)
        last = self._frames[-1] if step else None
        earlier, before = (last.features, last.levels) if last else (self._programs.blank, levels)
        features = self._programs.append(earlier, points, levels, before, step)
        self._frames.append(_Seen(number, step, points, levels, features))
        self.kept, self._unbroken = self.kept + 1, self._unbroken + 1
        if points.size or not self.model.channels:
            self._watch(points)
        if self._empty_scene:
            return int(self._empty_scene.differs_from(levels)), True
        return points.shape[1] if self.model.channels else 1, True

    def recognise_window(self) -> Recognition | None:
        """Of the latest window; None until one is full."""
        if self._unbroken < self.model.network.window:
            return None
        return self._programs.recognise(self._frames[-1].features)

    def recognise_clip(self, span: Span) -> tuple[Event, Recognition]:
        """`span` counts the frames that were kept."""
        featurizer, window = self.model.featurizer, self.model.network.window
        gone = self.kept - len(self._frames)
        assert isinstance(featurizer, ClipFeatures)
        first, *rest = clip = list(islice(self._frames, span.first - gone, span.last + 1 - gone))
        # As a clip of its own, it has no frame before its first.
        alone = self._programs.append(self._programs.blank, first.points, first.levels, first.levels, 0)
        features = np.concatenate([alone, *(seen.features for seen in rest)])
        timed = featurizer.with_timing(features, np.array([0, *(seen.step for seen in rest)]))
        answer = self._programs.recognise(timed[resampled(np.arange(window), window, len(clip))])
        return Event(first.number, clip[-1].number, answer.label, answer.confidence), answer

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
        columns = {name: np.asarray(values) for name, values in frame.channels.items()}
        is_regular = count <= MAX_FRAME_POINTS and all(x.shape == (count,) for x in columns.values())
        if is_regular and possible_points(columns).all():  # Most frames are, and need no more work.
            return np.array([columns[name] for name in channels], np.float32)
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
