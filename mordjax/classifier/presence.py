"""Whether a range profile shows anything that the empty scene does not."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from mordjax.features.profile import Levels

ECHO_BINS = 5
"""An echo spreads over neighbouring bins, so their mean shows it above the noise."""
DEVIATIONS = 4.0
"""Noise alone seldom goes this far, and never for the many frames that make an event."""
LEAST_DEVIATION_DB = 0.05


class EmptyScene(NamedTuple):
    """The mean level at each range, and how far it wanders from frame to frame."""

    mean: Levels
    deviation: Levels

    @classmethod
    def of(cls, levels: Levels) -> Self:
        smooth = _smoothed(levels)
        deviation = smooth.std(axis=0)
        # A few seconds leave some ranges looking steadier than they are.
        return cls(smooth.mean(axis=0), np.maximum(deviation, max(np.median(deviation), LEAST_DEVIATION_DB)))

    def differs_from(self, levels: Levels) -> NDArray[np.bool_]:
        """(..., bins) → (...). A shadow counts as well as an echo."""
        return np.any(np.abs(_smoothed(levels) - self.mean) > DEVIATIONS * self.deviation, axis=-1)


def _smoothed(levels: Levels) -> Levels:
    return sliding_window_view(levels, min(ECHO_BINS, levels.shape[-1]), axis=-1).mean(axis=-1)
