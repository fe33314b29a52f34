"""Range profiles: the level in each range bin of each frame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class RangeProfile(NamedTuple):
    levels: NDArray[np.float32]
    """In dB: (frames, bins) for a recording, and (bins,) for one frame."""
    ranges: NDArray[np.float32] | None = None
    """(bins,) each bin's range in metres, rising. None where the size of a bin is unknown."""
