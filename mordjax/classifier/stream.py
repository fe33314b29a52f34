"""Recognition frame by frame, with the answers and events that a file of the same frames gives."""

from typing import NamedTuple

from mordjax.classifier.events import ClipTracker, Event, EventRules, Span, StayTracker, renumbered
from mordjax.classifier.frame_buffer import FrameBuffer
from mordjax.classifier.frame_programs import Recognition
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
    """What the two streams share: resampling to the model's frame rate, and each frame's answer."""

    def __init__(
        self,
        model: Predictor,
        reject: float | None,
        frame_period: float,
        rules: EventRules,
        background: Readable,
    ) -> None:
        self.model, self.rules = model, rules
        size = rules.max_frames + rules.pause + 2 if model.is_clips else 1
        empty_scene = None if background is None else model.read_background(background)
        self._buffer = FrameBuffer(model, reject, frame_period, size, empty_scene)
        self.notes = self._buffer.notes
        """By quantity, how the frames so far were unlike the training data. Each is also a `DataWarning`."""
        self._clips, self._stays = ClipTracker(rules), StayTracker(rules)
        self._latest, self._latest_answer = 0, Answer(0, "warming up")
        self.recognition: Recognition | None = None
        """The probabilities and the novelty behind `answer`."""
        self._change: RateChange | None = None
        self.frame_period = frame_period

    @property
    def answer(self) -> Answer:
        """For the latest frame."""
        return self._latest_answer._replace(frame=self._latest)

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

    def _add(self, frame: Frame, answers_open_clip: bool = True) -> tuple[int, Span | None]:
        """Set `answer` and `recognition`. Gives the frame's `activity`, and a clip that has just ended."""
        number, (points, is_kept) = int(frame.number), self._buffer.add(frame)
        ended, found, status = None, None, "nothing detected"
        if self.model.is_clips:
            ended = self._clips.push(self._buffer.kept - 1, number, points)
            if answers_open_clip and self._clips.open and points:
                _, found = self._buffer.recognise_clip(self._clips.open)
        elif is_kept:
            found, status = self._buffer.recognise_window(), "warming up"
        self.recognition = found
        self._latest_answer = Answer(number, "recognised", *found[:2]) if found else Answer(number, status)
        return points, ended


class Stream(_LiveRecogniser):
    """Call it with each `Frame`, empty ones included. A model of clips answers for the gesture so far.

    A frame that is left out, to meet the model's frame rate, has the answer of the one before.
    """

    def __call__(self, frame: Frame) -> Answer:
        for resampled in self._resampled(frame):
            self._add(resampled)
        return self.answer


class EventStream(_LiveRecogniser):
    """Call it with each `Frame`, empty ones included, for the `Event`s that have just ended."""

    answers_open_clips = False
    """Whether a gesture that is still going on has an `answer`. That runs the network for every frame."""

    def __call__(self, frame: Frame) -> list[Event]:
        events = [event for resampled in self._resampled(frame) for event in self._events(resampled)]
        return renumbered(events, self._change, self._latest)

    def flush(self) -> list[Event]:
        """The event that is still going on, when the frames have ended."""
        events = self._clip_events(self._clips.flush()) if self.model.is_clips else self._stays.flush()
        return renumbered(events, self._change, self._latest)

    def _events(self, frame: Frame) -> list[Event]:
        points, ended = self._add(frame, self.answers_open_clips)
        if self.model.is_clips:
            return self._clip_events(ended)
        found = self.recognition
        return self._stays.push(int(frame.number), points, (found.label, found.confidence) if found else None)

    def _clip_events(self, span: Span | None) -> list[Event]:
        event = self._buffer.recognise_clip(span)[0] if span else None
        return [event] if event and event.label != self.rules.empty_class else []
