"""Events: one answer for each gesture or stay. Files and live streams go through the same two trackers."""

from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.presence import EmptyScene
from mordjax.data import Starts, Timeline
from mordjax.data.frames import stretches
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer
from mordjax.features.scene import featurizer_parts
from mordjax.recording import Recording
from mordjax.recording.counters import MAX_GAP_SECONDS
from mordjax.recording.rates import RateChange

STRAY_SHARE = 0.05
"""A frame with fewer points than all but this share of the training frames may hold only stray ones."""
MAX_STRAY_POINTS = 3
USUAL_SHARE = 0.995
"""The thresholds let this share of the training data's gestures or stays through whole."""
MAX_EXAMINED = 5_000


class Event(NamedTuple):
    start: int
    """The number of its first frame."""
    end: int
    """The number of its last frame."""
    label: str
    confidence: float


def renumbered(events: list[Event], change: RateChange | None, latest: int) -> list[Event]:
    """Events in resampled frames, with the radar's own frame numbers. `latest` is one of those."""
    if change is None:
        return events
    return [
        e._replace(start=change.old_number(e.start, latest), end=change.old_number(e.end, latest))
        for e in events
    ]


class EventRules(NamedTuple):
    """A frame is active if it has at least `min_points`."""

    min_points: int
    min_frames: int
    """Active frames that make an event."""
    pause: int
    """Frame periods without an active frame that end one."""
    max_frames: int = 0
    """For clips: frame periods after which an event ends even without a pause."""
    empty_class: str | None = None
    """The class of an empty scene, which is no event."""

    def changed(
        self, frame_period: float, min_points: int | None, min_frames: int | None, pause: float | None
    ) -> Self:
        """With a user's own thresholds. `pause` is in seconds."""
        for name, value in {"min-points": min_points, "min-frames": min_frames, "pause": pause}.items():
            if value is not None and not 0 < value < np.inf:
                raise MordjaxError(f"--{name} is {value:g}. Give a number above 0.")
        return self._replace(
            min_points=min_points or self.min_points,
            min_frames=min_frames or self.min_frames,
            pause=max(round(pause / frame_period), 1) if pause else self.pause,
        )


def default_rules(window: int, frame_period: float) -> EventRules:
    """For a model that keeps no record of its training data's gestures."""
    return EventRules(1, max(window // 2, 1), max(round(MAX_GAP_SECONDS / frame_period), 1))


def empty_scene_of(featurizer: Featurizer, background: Recording | None) -> EmptyScene | None:
    """What a model of range profiles alone compares each frame with, if it learned with an empty scene."""
    profile = featurizer_parts(featurizer)[1]
    if featurizer.channels or background is None or not (profile and profile.uses_background):
        return None
    return EmptyScene.of(profile.levels_of(background))


def activity(recording: Recording, featurizer: Featurizer) -> NDArray[np.int64]:
    """Each frame's count of points. A profile alone counts as one, unless it is like the empty scene's."""
    if featurizer.channels:
        return recording.counts
    profile, empty = featurizer_parts(featurizer)[1], empty_scene_of(featurizer, recording.background)
    if profile and empty:
        return empty.differs_from(profile.levels_of(recording)).astype(np.int64)
    return np.ones(len(recording), np.int64)


def fit_event_rules(timeline: Timeline, starts: Starts, featurizer: Featurizer) -> EventRules:
    """From the labelled examples that a model learned from."""
    counts = np.concatenate([activity(recording, featurizer) for recording in timeline.recordings])
    numbers = timeline.numbers
    labels = timeline.labels[starts]
    emptiness = np.bincount(labels, _empty_shares(timeline, starts, counts)) / np.bincount(labels).clip(1)
    empty_class = None
    if emptiness.max() > 0.5 and len(others := starts[labels != emptiness.argmax()]):
        empty_class, starts = timeline.dataset.classes[emptiness.argmax()], others
    spans = _gestures(timeline, starts)
    spans = spans[:: 1 + len(spans) // MAX_EXAMINED]
    filled = np.concatenate([[1], *(counts[first:stop] for first, stop in spans)])
    min_points = int(min(np.quantile(filled[filled > 0], STRAY_SHARE), MAX_STRAY_POINTS))
    active = [numbers[first:stop][counts[first:stop] >= min_points] for first, stop in spans]
    sizes = np.array([len(frames) for frames in active])
    if timeline.is_clips:
        gaps = [np.diff(frames).max(initial=1) for frames in active]
        min_frames = float(np.quantile(sizes, 1 - USUAL_SHARE))
        longest = np.max(numbers[spans[:, 1] - 1] - numbers[spans[:, 0]])
        max_frames = 2 * (int(longest) + 1)
    else:
        gaps = np.concatenate([[1], *map(np.diff, active)]).tolist()
        # Half a window of one answer is no flicker, however long the stays in training were.
        min_frames, max_frames = min(float(np.quantile(sizes, 0.1)), timeline.longest / 2), 0
    pause = int(np.quantile(gaps, USUAL_SHARE, method="higher")) + 1
    return EventRules(min_points, max(int(min_frames), 1), pause, max_frames, empty_class)


def _empty_shares(timeline: Timeline, starts: Starts, counts: np.ndarray) -> np.ndarray:
    """The share of empty frames in what each label describes: a whole clip, or a window's last frame."""
    stops = timeline.examples(starts).last + 1
    firsts, empty_before = starts if timeline.is_clips else stops - 1, np.r_[0, np.cumsum(counts == 0)]
    return (empty_before[stops] - empty_before[firsts]) / (stops - firsts)


def _gestures(timeline: Timeline, starts: Starts) -> np.ndarray:
    """(first, one past last) frame of each clip, or of each run of windows' last frames with one label."""
    if timeline.is_clips:
        return stretches(starts, timeline.lengths)
    examples = timeline.examples(starts)
    breaks = np.flatnonzero(
        (np.diff(starts) != 1) | (np.diff(examples.label) != 0) | (np.diff(examples.recording) != 0)
    )
    return np.column_stack([examples.last[np.r_[0, breaks + 1]], examples.last[np.r_[breaks, -1]] + 1])


class Span(NamedTuple):
    """Frames by their position in the order of arrival, both ends included."""

    first: int
    last: int


@dataclass
class ClipTracker:
    """Finds clips between pauses. Sparse frames belong to one only inside it, or right beside its ends."""

    rules: EventRules
    open: Span | None = None
    _active: int = 0
    _first_number: int = 0
    _active_number: int = 0
    _last_number: int = 0
    _previous: int | None = None
    _sparse_from: int | None = None

    def push(self, position: int, number: int, points: int) -> Span | None:
        """Take the next frame, which may be empty. Gives a clip that this frame shows to have ended."""
        ended, is_reset = None, self._previous is not None and number <= self._previous
        is_active, is_next = points >= self.rules.min_points, number - 1 == self._previous
        quiet = number - self._active_number - is_active
        if is_reset or quiet >= self.rules.pause or number - self._first_number >= self.rules.max_frames:
            ended = self.flush()
        lead = self._sparse_from if is_next and not ended else None
        if is_active:
            if not self.open:
                self._first_number, self._active = number, 0
                self.open = Span(position if lead is None else lead, position)
            self.open, self._last_number = self.open._replace(last=position), number
            self._active, self._active_number = self._active + 1, number
        elif points and self.open and number == self._last_number + 1:
            self.open, self._last_number = self.open._replace(last=position), number
        # One sparse frame may lead into a clip.
        self._sparse_from = position if points and not self.open else None
        self._previous = number
        return ended

    def flush(self) -> Span | None:
        ended, self.open = self.open, None
        return ended if self._active >= self.rules.min_frames else None


@dataclass
class _Stay:
    label: str
    start: int
    end: int
    confidences: list[float] = field(default_factory=list)

    def event(self) -> Event:
        return Event(self.start, self.end, self.label, float(np.mean(self.confidences)))


@dataclass
class StayTracker:
    """Turns an answer for each frame into stays. A label that does not last `min_frames` is a flicker."""

    rules: EventRules
    _current: _Stay | None = None
    _rival: _Stay | None = None
    _previous: int | None = None
    _active_number: int = 0

    def push(self, number: int, points: int, answer: tuple[str, float] | None) -> list[Event]:
        """Take the next frame, with its label and confidence if it has any. Gives any events that ended."""
        is_reset, is_active = (
            self._previous is not None and number <= self._previous,
            points >= self.rules.min_points,
        )
        self._previous = number
        ended = (
            self.flush() if is_reset or number - self._active_number - is_active >= self.rules.pause else []
        )
        if is_active:
            self._active_number = number
        if answer is None or not (is_active or answer[0] == self.rules.empty_class):
            return ended
        label, confidence = answer
        if self._current and label == self._current.label:
            stay, self._rival = self._current, None
        else:
            stay = self._rival if self._rival and self._rival.label == label else _Stay(label, number, number)
            self._rival = stay
        stay.end = number
        stay.confidences.append(confidence)
        if stay is self._rival and len(stay.confidences) >= self.rules.min_frames:
            ended += self.flush()
            self._current = stay
        return ended

    def flush(self) -> list[Event]:
        stay, self._current, self._rival = self._current, None, None
        return [stay.event()] if stay and stay.label != self.rules.empty_class else []
