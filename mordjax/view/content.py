"""What the viewer is given: frames with their times and a model's scores, and labelled spans of them."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.recording import Frame, RangeProfile, Recording

if TYPE_CHECKING:
    from mordjax.classifier import Model


class Scene(NamedTuple):
    """What holds for all the frames of one file or radar."""

    name: str
    frame_period: float
    empty_profile: RangeProfile | None = None
    labels: tuple[str, ...] = ()
    """Those of the whole dataset, so that each has one colour."""
    classes: tuple[str, ...] = ()
    """The model's, if there is one."""
    novelty_threshold: float = np.inf

    @property
    def lanes(self) -> list[str]:
        """The rows of the timeline."""
        return (["label"] if self.labels else []) + (["answer", "event"] if self.classes else [])

    def with_background(self, background: Recording | None) -> "Scene":
        profile = background.with_empty_frames().profile if background is not None else None
        return self._replace(
            empty_profile=profile and profile._replace(levels=np.median(profile.levels, axis=0))
        )

    def with_model(self, model: "Model | None", reject: float | None) -> "Scene":
        if model is None:
            return self
        return self._replace(classes=model.classes, novelty_threshold=model.threshold(reject))


class Scores(NamedTuple):
    label: str
    probabilities: NDArray[np.float32]
    novelty: float


class TimedFrame(NamedTuple):
    frame: Frame
    tick: int
    """Frame periods from the start. Unlike the frame's number, it only rises."""
    lost: int
    """Frames that were lost just before it."""
    scores: Scores | None = None


class LabelledSpan(NamedTuple):
    """Frames `start` to `end`, both included. With a confidence it is a model's event, and else a label."""

    start: int
    end: int
    first_tick: int
    label: str
    confidence: float | None = None


@dataclass
class Content:
    frames: list[TimedFrame] = field(default_factory=list)
    spans: list[LabelledSpan] = field(default_factory=list)
