"""Recognition frame by frame, with the answers and events that a file of the same frames gives."""

from typing import NamedTuple

from mordjax.classifier.events import ClipTracker, Event, EventRules, Span, StayTracker
from mordjax.classifier.frame_buffer import FrameBuffer
from mordjax.classifier.predictor import Predictor, Readable
from mordjax.recording import Frame


class Answer(NamedTuple):
    """`label` and `confidence` are None unless `status` is `recognised`."""

    frame: int
    status: str
    """`recognised`, `nothing detected`, or `warming up` until a window is full."""
    label: str | None = None
    confidence: float | None = None


class _LiveRecogniser:
    """It never learns."""

    def __init__(
        self,
        model: Predictor,
        reject: float | None,
        frame_period: float,
        rules: EventRules,
        background: Readable,
    ) -> None:
        self.model, self.rules = model, rules
        size = rules.max_frames + rules.pause + 2 if model.is_clips else model.network.window
        empty_scene = None if background is None else model.read_background(background)
        self._buffer, self._clips = (
            FrameBuffer(model, reject, frame_period, size, empty_scene),
            ClipTracker(rules),
        )
        self.notes = self._buffer.notes
        """By quantity, how the frames so far were unlike the training data. Each is also a `DataWarning`."""

    @property
    def frame_period(self) -> float:
        """In seconds. It times the gaps, so set it if a radar turns out to have another."""
        return self._buffer.frame_period

    @frame_period.setter
    def frame_period(self, seconds: float) -> None:
        self._buffer.frame_period = seconds


class Stream(_LiveRecogniser):
    """Call it with each `Frame`, empty ones included. A model of clips answers for the gesture so far."""

    def __call__(self, frame: Frame) -> Answer:
        number, (points, is_kept) = int(frame.number), self._buffer.add(frame)
        if self.model.is_clips:
            self._clips.push(self._buffer.kept - 1, number, points)
            if not self._clips.open or not points:
                return Answer(number, "nothing detected")
            so_far = self._buffer.recognise_clip(self._clips.open)
            return Answer(number, "recognised", so_far.label, so_far.confidence)
        if not is_kept:
            return Answer(number, "nothing detected")
        answer = self._buffer.recognise_window()
        return Answer(number, "recognised", *answer) if answer else Answer(number, "warming up")


class EventStream(_LiveRecogniser):
    """Call it with each `Frame`, empty ones included, for the `Event`s that have just ended."""

    def __init__(
        self,
        model: Predictor,
        reject: float | None,
        frame_period: float,
        rules: EventRules,
        background: Readable,
    ) -> None:
        super().__init__(model, reject, frame_period, rules, background)
        self._stays = StayTracker(rules)

    def __call__(self, frame: Frame) -> list[Event]:
        number, (points, is_kept) = int(frame.number), self._buffer.add(frame)
        if self.model.is_clips:
            return self._clip_events(self._clips.push(self._buffer.kept - 1, number, points))
        answer = self._buffer.recognise_window() if is_kept else None
        return self._stays.push(number, points, answer)

    def flush(self) -> list[Event]:
        """The event that is still going on, when the frames have ended."""
        return self._clip_events(self._clips.flush()) if self.model.is_clips else self._stays.flush()

    def _clip_events(self, span: Span | None) -> list[Event]:
        event = self._buffer.recognise_clip(span) if span else None
        return [event] if event and event.label != self.rules.empty_class else []
