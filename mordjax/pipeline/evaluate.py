"""Where answers meet labels. It is the only reader of test labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data import Dataset, Examples, Starts, Timeline
from mordjax.recording.sheet import value_key

NOT_TAUGHT = -1


class Evaluation(NamedTuple):
    """A recogniser's answers for some labelled examples."""

    examples: Examples
    classes: tuple[str, ...]
    """The dataset's, then any that only the recogniser has."""
    predicted: NDArray[np.intp]
    """Each answer's position in `classes`. An example of a class that was never taught counts as missed."""

    @property
    def correct(self) -> NDArray[np.bool_]:
        return self.predicted == self.examples.label

    @property
    def confusion(self) -> NDArray[np.intp]:
        """Examples of each true class (down) by predicted class (across)."""
        count = len(self.classes)
        return np.bincount(self.examples.label * count + self.predicted, minlength=count**2).reshape(
            count, count
        )

    @property
    def micro_f1(self) -> float:
        return float(self.correct.mean())

    @property
    def macro_f1(self) -> float:
        """Over the classes that occur."""
        confusion = self.confusion
        hits, true, predicted = np.diag(confusion), confusion.sum(axis=1), confusion.sum(axis=0)
        return float(np.mean(2 * hits[true > 0] / (true + predicted)[true > 0]))


def evaluate_windows(
    timeline: Timeline, starts: Starts, classes: Sequence[str], logits: NDArray[np.float32]
) -> Evaluation:
    """Compare the labels of the examples at `starts` with the logits (examples, classes) given for them."""
    names = {value_key(name): name for name in timeline.dataset.classes}
    names |= {value_key(name): name for name in classes if value_key(name) not in names}
    code = {key: position for position, key in enumerate(names)}
    predicted = np.array([code[value_key(name)] for name in classes])[logits.argmax(axis=1)]
    return Evaluation(timeline.examples(starts), tuple(names.values()), predicted)


def class_positions(dataset: Dataset, classes: Sequence[str]) -> NDArray[np.int32]:
    """For each of the dataset's classes, its position in `classes`, or `NOT_TAUGHT`."""
    position = {value_key(name): i for i, name in enumerate(classes)}
    return np.array([position.get(value_key(name), NOT_TAUGHT) for name in dataset.classes] or [0], np.int32)
