"""From a stream's frames, as they come, to what the viewer is given."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mordjax.capture.decoder import MAX_LOST_RUN
from mordjax.recording import Frame
from mordjax.view.content import Content, LabelledSpan, TimedFrame

if TYPE_CHECKING:
    from mordjax.classifier import Event
    from mordjax.view.scoring import ScoredStream


@dataclass
class FrameFollower:
    """Times each frame, counts those lost before it, and asks the model's stream about it."""

    stream: "ScoredStream | None" = None
    _last: TimedFrame | None = None

    def add(self, frame: Frame, tick: int | None = None) -> Content:
        """A file knows each frame's `tick`. For a radar it is counted in the same way."""
        jump = frame.number - self._last.frame.number if self._last else 0
        if tick is None:
            tick = self._last.tick + max(jump, 1) if self._last else 0
        lost = max(jump // frame.step - 1, 0) if jump <= MAX_LOST_RUN else 0
        spans = self._spans(self.stream(frame)) if self.stream else []
        self._last = TimedFrame(frame, tick, lost, self.stream.scores if self.stream else None)
        return Content([self._last], spans)

    def finish(self) -> Content:
        return Content(spans=self._spans(self.stream.flush()) if self.stream else [])

    def _spans(self, events: "list[Event]") -> list[LabelledSpan]:
        # The frame that ends an event may follow a reset of the counter. The one before it cannot.
        offset = self._last.tick - self._last.frame.number if self._last else 0
        return [LabelledSpan(e.start, e.end, e.start + offset, e.label, e.confidence) for e in events]
