"""Scores from a confusion matrix, which counts each true class (down) by predicted class (across)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Confusion = NDArray[np.integer] | NDArray[np.floating]
"""(classes, classes). The counts may be means over seeds, and so need not be whole."""


class ClassScores(NamedTuple):
    """A value for each class. A ratio with nothing to divide by is NaN."""

    precision: NDArray[np.float64]
    """The share of the answers of this class that are right."""
    recall: NDArray[np.float64]
    """The share of the examples of this class that are found."""
    f1: NDArray[np.float64]
    """The harmonic mean of the two: 2 × hits / (examples + answers)."""
    support: NDArray[np.integer] | NDArray[np.floating]
    """The number of examples of this class."""


def confusion_matrix(
    true: NDArray[np.integer], predicted: NDArray[np.integer], classes: int
) -> NDArray[np.intp]:
    """From each example's true and predicted class, as numbers below `classes`."""
    cells = true.astype(np.intp) * classes + predicted
    return np.bincount(cells, minlength=classes**2).reshape(classes, classes)


def class_scores(confusion: Confusion) -> ClassScores:
    hits, support, answers = np.diag(confusion).astype(float), confusion.sum(axis=1), confusion.sum(axis=0)
    with np.errstate(invalid="ignore"):
        return ClassScores(hits / answers, hits / support, 2 * hits / (support + answers), support)


def accuracy(confusion: Confusion) -> float:
    """The share of examples that are right. With one label for each example, it equals micro-F1."""
    return float(np.trace(confusion) / confusion.sum())


def balanced_accuracy(confusion: Confusion) -> float:
    """The mean recall of the classes that have examples."""
    scores = class_scores(confusion)
    return float(scores.recall[scores.support > 0].mean())


def macro_f1(confusion: Confusion) -> float:
    """The mean F1 of the classes that have examples."""
    scores = class_scores(confusion)
    return float(scores.f1[scores.support > 0].mean())


def majority(confusion: Confusion) -> float:
    """The accuracy of always answering with the commonest class."""
    return float(confusion.sum(axis=1).max() / confusion.sum())
