"""Fixed made-up points, on which two forms of a featurizer can be compared."""

import numpy as np
from numpy.typing import NDArray

from mordjax.features.featurizers import Featurizer

PROBE_POINTS = 5


def probe_points(
    featurizer: Featurizer, frames: int
) -> tuple[dict[str, NDArray[np.float32]], NDArray[np.int32], NDArray[np.int32]]:
    """A featurizer's three arguments for that many frames. The values never change between releases."""
    frame = np.repeat(np.arange(frames, dtype=np.int32), PROBE_POINTS if featurizer.has_points else 1)
    points = {
        name: (1.5 + np.sin(np.arange(len(frame)) * (1.3 + i) + i)).astype(np.float32)
        for i, name in enumerate(featurizer.channels)
    }
    return points, frame, np.ones(frames, np.int32)
