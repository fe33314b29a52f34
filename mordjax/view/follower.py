"""From a stream's frames, as they come, to what the viewer is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mordjax.capture.decoder import MAX_LOST_RUN
from mordjax.recording import Frame
from mordjax.view.content import Content, LabelledSpan, Scores, TimedFrame

if TYPE_CHECKING:
    from mordjax.classifier import Event


@dataclass
class FrameFollower:
    """Times each frame and a model's events, and counts the frames that were lost."""

    _last: TimedFrame | None = None

    def add(
        self,
        frame: Frame,
        scores: Scores | None = None,
        events: "Sequence[Event]" = (),
        tick: int | None = None,
    ) -> Content:
        """`events` ended with this frame. A file knows each frame's `tick`, and a radar's is counted."""
        jump = frame.number - self._last.frame.number if self._last else 0
        if tick is None:
            tick = self._last.tick + max(jump, 1) if self._last else 0
        lost = max(jump // frame.step - 1, 0) if jump <= MAX_LOST_RUN else 0
        spans = self.spans(events)
        self._last = TimedFrame(frame, tick, lost, scores)
        return Content([self._last], spans)

    def spans(self, events: "Sequence[Event]") -> list[LabelledSpan]:
        # The frame that ends an event may follow a reset of the counter. The one before it cannot.
        offset = self._last.tick - self._last.frame.number if self._last else 0
        return [LabelledSpan(e.start, e.end, e.start + offset, e.label, e.confidence) for e in events]
