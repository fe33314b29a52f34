"""Examples: the stretches of frames that a model learns from and answers for."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

UNLABELLED = -1


class Examples(NamedTuple):
    """Each field has one value for each example."""

    start: NDArray[np.int32]
    """Its first frame's position on the timeline, which is also its name in a split."""
    length: NDArray[np.int32]
    """In frames."""
    label: NDArray[np.int32]
    """The position in `dataset.classes` of its last frame's label, or `UNLABELLED`."""
    recording: NDArray[np.intp]
    """Its row of the dataset."""

    @property
    def last(self) -> NDArray[np.int32]:
        """Its last frame's position."""
        return self.start + self.length - 1
