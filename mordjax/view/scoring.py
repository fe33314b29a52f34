"""A model's stream that also tells the probabilities and the novelty behind its answers."""

from typing import Any

import numpy as np

from mordjax.classifier import UNKNOWN, Event, EventStream, Model
from mordjax.recording import Frame, Recording
from mordjax.view.content import Scores


class ScoredStream(EventStream):
    """After each frame, `scores` has those of its window or of its clip so far, or None.

    A frame that is left out, to meet the model's frame rate, has those of the one before.
    """

    def __init__(
        self, model: Model, reject: float | None, background: Recording | None, **thresholds: Any
    ) -> None:
        rules = model.event_rules.changed(model.frame_period, **thresholds)
        super().__init__(
            model, reject, model.frame_period, rules, background if model.needs_background else None
        )
        self.scores: Scores | None = None
        judge, threshold = self._buffer._judge, model.threshold(reject)

        def judge_and_keep(*arguments: Any) -> Any:
            probabilities, novelty = map(np.asarray, judge(*arguments))
            label = UNKNOWN if novelty > threshold else model.classes[probabilities.argmax()]
            self.scores = Scores(label, probabilities, float(novelty))
            return probabilities, novelty

        self._buffer._judge = judge_and_keep  # type: ignore[assignment]

    def _events(self, frame: Frame) -> list[Event]:
        self.scores, position = None, self._buffer.kept
        events = super()._events(frame)
        if self.model.is_clips:
            self.scores = None  # Those of a clip that has ended are not this frame's.
            if (clip := self._clips.open) and clip.last == position:
                self._buffer.recognise_clip(clip)
        return events
