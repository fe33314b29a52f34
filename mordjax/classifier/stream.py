"""Recognition frame by frame, with the answers and events that a file of the same frames gives."""

from typing import NamedTuple

from mordjax.classifier.events import ClipTracker, Event, EventRules, Span, StayTracker, renumbered
from mordjax.classifier.frame_buffer import FrameBuffer
from mordjax.classifier.predictor import Predictor, Readable
from mordjax.recording import Frame
from mordjax.recording.rates import RateChange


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
        self._stays = StayTracker(rules)
        self._latest, self._latest_answer = 0, Answer(0, "warming up")
        self._change: RateChange | None = None
        self.frame_period = frame_period

    @property
    def frame_period(self) -> float:
        """In seconds. It times the gaps and sets the resampling, so set it if a radar has another."""
        return self._buffer.radar_period

    @frame_period.setter
    def frame_period(self, seconds: float) -> None:
        self._buffer.radar_period = seconds
        self._set_rate(1)

    def _set_rate(self, step: int) -> None:
        self._step, self._change = step, RateChange.between(self.frame_period, self.model.frame_period, step)
        self._buffer.frame_period = self.model.frame_period if self._change else self.frame_period

    def _resampled(self, frame: Frame) -> list[Frame]:
        """What a frame is at the model's rate: none, one or several."""
        self._latest = int(frame.number)
        if frame.step != self._step:
            self._set_rate(frame.step)
        if self._change is None:
            return [frame]
        return [frame._replace(number=number) for number in range(*self._change.new_numbers(self._latest))]


class Stream(_LiveRecogniser):
    """Call it with each `Frame`, empty ones included. A model of clips answers for the gesture so far.

    A frame that is left out, to meet the model's frame rate, has the answer of the one before.
    """

    def __call__(self, frame: Frame) -> Answer:
        for resampled in self._resampled(frame):
            self._latest_answer = self._answer(resampled)
        return self._latest_answer._replace(frame=self._latest)

    def _answer(self, frame: Frame) -> Answer:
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

    def __call__(self, frame: Frame) -> list[Event]:
        events = [event for resampled in self._resampled(frame) for event in self._events(resampled)]
        return renumbered(events, self._change, self._latest)

    def flush(self) -> list[Event]:
        """The event that is still going on, when the frames have ended."""
        events = self._clip_events(self._clips.flush()) if self.model.is_clips else self._stays.flush()
        return renumbered(events, self._change, self._latest)

    def _events(self, frame: Frame) -> list[Event]:
        number, (points, is_kept) = int(frame.number), self._buffer.add(frame)
        if self.model.is_clips:
            return self._clip_events(self._clips.push(self._buffer.kept - 1, number, points))
        answer = self._buffer.recognise_window() if is_kept else None
        return self._stays.push(number, points, answer)

    def _clip_events(self, span: Span | None) -> list[Event]:
        event = self._buffer.recognise_clip(span) if span else None
        return [event] if event and event.label != self.rules.empty_class else []
