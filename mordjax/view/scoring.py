"""A model's streams for the viewer, which shows every frame's scores as well as the events."""

from typing import Any

from mordjax.classifier import Event, EventStream, Model
from mordjax.recording import Frame, Recording
from mordjax.view.content import Scores
from mordjax.view.live import LiveView


class ScoredStream(EventStream):
    """With a `view`, it shows each frame there."""

    answers_open_clips = True

    def __init__(
        self, model: Model, reject: float | None, background: Recording | None, **thresholds: Any
    ) -> None:
        rules = model.event_rules.changed(model.frame_period, **thresholds)
        super().__init__(
            model, reject, model.frame_period, rules, background if model.needs_background else None
        )
        self.view: LiveView | None = None

    @property
    def scores(self) -> Scores | None:
        """Of the latest frame's window, or of its clip so far."""
        found = self.recognition
        return Scores(found.label, found.probabilities, found.novelty) if found else None

    def __call__(self, frame: Frame) -> list[Event]:
        events = super().__call__(frame)
        if self.view:
            self.view.show(frame, self.scores, events)
        return events

    def flush(self) -> list[Event]:
        events = super().flush()
        if self.view:
            self.view.show_last(events)
        return events
