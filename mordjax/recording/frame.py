"""One frame, as a live radar gives it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.profile import RangeProfile


class _Points(NamedTuple):
    number: int
    channels: Mapping[str, NDArray[np.float32]]


class Frame(_Points):
    """One frame as the radar sent it. An empty scene has channels of length 0, or none.

    It unpacks and compares as `(number, channels)`. Its range profile and step are attributes beside them.
    """

    profile: RangeProfile | None = None
    step: int = 1
    """How far the counter advances from frame to frame: 3 in a file that kept only every third."""

    def __new__(
        cls,
        number: int,
        channels: Mapping[str, NDArray[np.float32]],
        profile: RangeProfile | None = None,
        step: int = 1,
    ) -> Self:
        frame = tuple.__new__(cls, (number, channels))
        frame.profile, frame.step = profile, step
        return frame

    def _replace(self, **changes: Any) -> Self:  # type: ignore[override]
        return type(self)(**{**self._asdict(), "profile": self.profile, "step": self.step, **changes})
