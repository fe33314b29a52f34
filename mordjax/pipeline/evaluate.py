"""Where answers meet labels. It is the only reader of test labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax import metrics
from mordjax.data import Dataset, Examples, Starts, Timeline
from mordjax.recording.sheet import value_key

NOT_TAUGHT = -1


class Evaluation(NamedTuple):
    """A recogniser's answers for some labelled examples."""

    examples: Examples
    classes: tuple[str, ...]
    """The dataset's, then any that only the recogniser has."""
    logits: NDArray[np.float32]
    """(examples, the recogniser's classes)."""
    taught: NDArray[np.intp]
    """For each column of `logits`, its position in `classes`."""
    unit: NDArray[np.intp]
    """A rising number for each example's recording, or for its unbroken run of one label within it."""

    @property
    def predicted(self) -> NDArray[np.intp]:
        """Each answer's position in `classes`. An example of a class that was never taught is missed."""
        return self.taught[self.logits.argmax(axis=1)]

    @property
    def correct(self) -> NDArray[np.bool_]:
        return self.predicted == self.examples.label

    @property
    def confusion(self) -> NDArray[np.intp]:
        """Examples of each true class (down) by predicted class (across)."""
        return metrics.confusion_matrix(self.examples.label, self.predicted, len(self.classes))

    @property
    def micro_f1(self) -> float:
        return metrics.accuracy(self.confusion)

    @property
    def macro_f1(self) -> float:
        return metrics.macro_f1(self.confusion)

    @property
    def balanced_accuracy(self) -> float:
        return metrics.balanced_accuracy(self.confusion)

    @property
    def per_class(self) -> metrics.ClassScores:
        """Precision, recall, F1 and support, in the order of `classes`."""
        return metrics.class_scores(self.confusion)

    @property
    def recording_confusion(self) -> NDArray[np.intp]:
        """As `confusion`, with one verdict for each `unit`: the class with the highest mean probability."""
        firsts = np.flatnonzero(np.diff(self.unit, prepend=-1))
        with np.errstate(invalid="ignore"):  # A run that diverged is scored too.
            from scipy.special import softmax  # Slow to import, and `predict` seldom needs it.

            totals = np.add.reduceat(softmax(self.logits.astype(float), axis=1), firsts)
        verdicts = self.taught[totals.argmax(axis=1)]
        return metrics.confusion_matrix(self.examples.label[firsts], verdicts, len(self.classes))

    @property
    def recording_accuracy(self) -> float:
        return metrics.accuracy(self.recording_confusion)


def evaluate_windows(
    timeline: Timeline, starts: Starts, classes: Sequence[str], logits: NDArray[np.float32]
) -> Evaluation:
    """Compare the labels of the examples at `starts` with the logits (examples, classes) given for them."""
    names = {value_key(name): name for name in timeline.dataset.classes}
    names |= {value_key(name): name for name in classes if value_key(name) not in names}
    code = {key: position for position, key in enumerate(names)}
    taught = np.array([code[value_key(name)] for name in classes])
    examples = timeline.examples(starts)
    return Evaluation(examples, tuple(names.values()), logits, taught, _units(timeline, examples))


def _units(timeline: Timeline, examples: Examples) -> NDArray[np.intp]:
    """Labels change among all of a recording's examples, so those that are not scored count here too."""
    every = timeline.examples(timeline.windows_of(np.unique(examples.recording).tolist()))
    changes = (np.diff(every.recording) != 0) | (np.diff(every.label) != 0)
    return np.r_[0, np.cumsum(changes)][np.searchsorted(every.start, examples.start)]


def class_positions(dataset: Dataset, classes: Sequence[str]) -> NDArray[np.int32]:
    """For each of the dataset's classes, its position in `classes`, or `NOT_TAUGHT`."""
    position = {value_key(name): i for i, name in enumerate(classes)}
    return np.array([position.get(value_key(name), NOT_TAUGHT) for name in dataset.classes] or [0], np.int32)
