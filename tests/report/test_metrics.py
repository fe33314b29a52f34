"""The formulas against scikit-learn, and the verdicts on recordings against hand-made cases."""

from types import SimpleNamespace

import numpy as np
import pytest
from sklearn import metrics as reference

from mordjax import metrics
from mordjax.data import Examples
from mordjax.pipeline import evaluate_windows


@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_scores_agree_with_scikit_learn():
    """Class 2 is never predicted, 3 never occurs, and 4 does neither."""
    rng = np.random.default_rng(0)
    true = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    predicted = np.where((rng.random(300) < 0.5) & (true < 2), true, rng.choice([0, 1, 3], 300))
    confusion = metrics.confusion_matrix(true, predicted, 5)
    np.testing.assert_array_equal(confusion, reference.confusion_matrix(true, predicted, labels=range(5)))
    expected = reference.precision_recall_fscore_support(
        true, predicted, labels=range(5), average=None, zero_division=np.nan
    )
    np.testing.assert_allclose(metrics.class_scores(confusion), expected)
    assert metrics.accuracy(confusion) == pytest.approx(reference.f1_score(true, predicted, average="micro"))
    assert metrics.balanced_accuracy(confusion) == pytest.approx(
        reference.balanced_accuracy_score(true, predicted)
    )
    assert metrics.macro_f1(confusion) == pytest.approx(
        reference.f1_score(true, predicted, labels=range(3), average="macro")
    )
    assert metrics.majority(confusion) == pytest.approx(np.mean(true == 0))


def evaluate(recordings, labels, chance_of_b, scored=None, classes="ab"):
    """Examples of one frame, on a timeline of the classes a and b."""
    recordings, labels = np.array(recordings), np.array(labels)
    timeline = SimpleNamespace(
        dataset=SimpleNamespace(classes=("a", "b")),
        examples=lambda starts: Examples(starts, np.ones_like(starts), labels[starts], recordings[starts]),
        windows_of=lambda rows: np.flatnonzero(np.isin(recordings, rows)),
    )
    chances = {"a": 1 - np.array(chance_of_b), "b": np.array(chance_of_b)}
    logits = np.log(np.column_stack([chances[name] for name in classes]))
    return evaluate_windows(timeline, np.array(scored or range(len(labels))), classes, logits)


@pytest.mark.parametrize("classes", ["ab", "ba"])
def test_a_verdict_is_the_highest_mean_probability(classes):
    # A vote would get the first recording wrong, and the mean logit the second.
    found = evaluate(
        [0, 0, 0, 1, 1, 1, 2], [1, 1, 1, 1, 1, 1, 0], [0.4, 0.4, 0.9, 0.9, 0.9, 1e-6, 0.6], None, classes
    )
    assert found.recording_confusion.tolist() == [[0, 1], [0, 2]]
    assert (found.recording_accuracy, found.micro_f1, found.balanced_accuracy) == pytest.approx(
        (2 / 3, 3 / 7, 1 / 4)
    )
    assert found.per_class.precision.tolist() == [0, 3 / 4]


def test_each_unbroken_run_of_one_label_has_a_verdict():
    labels = [0, 0, 0, 1, 1, -1, 1, 0, 0]
    # The second example is not scored and breaks nothing. The unlabelled one does, as does a new recording.
    found = evaluate([0] * 8 + [1], labels, [0.6, 0.1, 0.9, 0.9, 0.2, 0.1, 0.7], [0, 2, 3, 4, 6, 7, 8])
    assert found.recording_confusion.tolist() == [[2, 1], [1, 1]]
