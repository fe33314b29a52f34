"""A model's answers for the windows of one recording."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "unknown"


class Verdict(NamedTuple):
    label: str
    agreement: float
    """The share of the recording's windows that have this label."""


@dataclass(frozen=True, eq=False)
class Predictions:
    """A row for each window, or one for a clip, in the order they were recorded."""

    classes: tuple[str, ...]
    frames: NDArray[np.int64]
    """The number of each window's last frame."""
    probabilities: NDArray[np.float32]
    """(windows, classes), calibrated."""
    rejected: NDArray[np.bool_]
    notes: tuple[str, ...] = ()
    """What was left out or changed, and how the recording is unlike the training data."""

    def __len__(self) -> int:
        return len(self.frames)

    def __repr__(self) -> str:
        if len(self) == 1:
            return f"{self.verdict.label} ({self.confidence[0]:.0%})"
        return f"{self.verdict.label} ({self.verdict.agreement:.0%} of {len(self):,} windows)"

    @cached_property
    def labels(self) -> NDArray[Any]:
        """The likeliest class, or `unknown` where the window was rejected."""
        names = np.array([*self.classes, UNKNOWN], object)
        return names[np.where(self.rejected, len(self.classes), self.probabilities.argmax(axis=1))]

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """The probability of the likeliest class, supposing that the object is of a known one."""
        return self.probabilities.max(axis=1)

    @cached_property
    def verdict(self) -> Verdict:
        """`unknown` if most windows are; else the class with the highest mean probability in the others."""
        label = UNKNOWN
        if self.rejected.mean() <= 0.5:
            label = self.classes[self.probabilities[~self.rejected].mean(axis=0, dtype=float).argmax()]
        return Verdict(label, float(np.mean(self.labels == label)))
