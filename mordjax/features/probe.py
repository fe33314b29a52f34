"""Fixed made-up points, on which two forms of a featurizer can be compared."""

import numpy as np
from numpy.typing import NDArray

from mordjax.features.featurizers import Featurizer
from mordjax.features.scene import featurizer_parts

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
    if profile := featurizer_parts(featurizer)[1]:
        cells = np.arange((frames + 2) * profile.bins).reshape(-1, profile.bins)
        levels = (40 + 5 * np.sin(cells * 0.7) * np.cos(cells * 0.013)).astype(np.float32)
        points |= {"profile": levels[1:], "background": levels[0] * np.float32(profile.uses_background)}
    return points, frame, np.ones(frames, np.int32)
