"""From a label for each row of a table to a label for each frame."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mordjax.errors import MordjaxError
from mordjax.recording.counters import Numbers, runs
from mordjax.recording.fields import checked_value
from mordjax.recording.notes import Note
from mordjax.recording.sheet import value_key

Labels = NDArray[np.object_]
"""Text for each frame; "" where a frame has no label."""


class RowLabels(NamedTuple):
    """Each row's label, as a position in `names`. The first name is "", for a row with none."""

    codes: NDArray[np.integer]
    names: Sequence[str]

    @classmethod
    def of(cls, labels: ArrayLike, numbers: Numbers, where: str) -> Self:
        """From a label for each of the rows with these frame numbers, or for each frame."""
        given, sizes = np.asarray(labels, object), runs(numbers)[1]
        if given.shape not in (numbers.shape, sizes.shape):
            raise MordjaxError(f"{where}: give one label for every point, or one for every frame.")
        positions: dict[object, int] = {"": 0}
        codes = np.array([positions.setdefault(label, len(positions)) for label in given.tolist()], np.intp)
        names = [checked_value(where, "label", label) for label in positions]
        return cls(codes if len(codes) == len(numbers) else np.repeat(codes, sizes), names)

    def at(self, rows: NDArray[np.intp] | slice) -> Self:
        return self._replace(codes=self.codes[rows])

    def as_text(self) -> Labels:
        return np.array(self.names, object)[self.codes]

    def by_frame(self, starts: NDArray[np.intp]) -> tuple[Labels, list[Note]]:
        """The label of each frame that begins at these rows. One whose rows disagree has none."""
        firsts: dict[str, int] = {}
        classes = np.array([firsts.setdefault(value_key(name), i) for i, name in enumerate(self.names)])
        by_row = classes[self.codes]
        highest = np.maximum.reduceat(by_row, starts)
        disputed = highest > np.minimum.reduceat(np.where(by_row, by_row, len(classes)), starts)
        spelt = np.maximum.reduceat(np.where(by_row, self.codes, 0), starts)
        labels = self._replace(codes=np.where(disputed, 0, spelt)).as_text()
        text = (
            f"the points of a frame have several labels in {disputed.sum():,} of its {len(starts):,} frames, "
            "which therefore have none"
        )
        return labels, [Note(text, "several labels", "label")] if disputed.any() else []
