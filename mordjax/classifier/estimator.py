"""`fit` and `Model` as a scikit-learn estimator. It is imported only on use, as scikit-learn loads slowly."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from mordjax.classifier.fitting import fit
from mordjax.classifier.predictor import Readable
from mordjax.data import Dataset, Entry, Window, read_recording
from mordjax.errors import DataWarning, MordjaxError
from mordjax.features import featurize
from mordjax.features.windows import resampled
from mordjax.recording import Recording
from mordjax.recording.fields import checked_value
from mordjax.recording.notes import of_kind
from mordjax.recording.rates import resample
from mordjax.recording.sheet import value_key
from mordjax.training import Method, get_method


class RadarClassifier(ClassifierMixin, BaseEstimator):
    """One sample is one recording: a `Recording`, a path, or a table that `read_recording` reads.

    `method`, `window`, `steps` and `channels` are those of `mordjax.fit`, and `random_state` is its seed.
    `learning_rate` and `weight_decay` replace the method's own; a search over these two compiles once.

    After `fit`, `classes_` holds the labels as they were given, and `model_` is the `Model`. It has no
    held-out score, and its probabilities are not calibrated.
    """

    def __init__(
        self,
        method: str | Method = "robust",
        *,
        window: Window | None = None,
        steps: int | None = None,
        channels: Sequence[str] | str | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.method = method
        self.window = window
        self.steps = steps
        self.channels = channels
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def fit(self, X: Iterable[Readable], y: ArrayLike) -> Self:
        """Learn from the recordings `X`, each with its label in `y`. A table's own labels are ignored."""
        method, samples, labels = self._method(), _samples(X), column_or_1d(y, warn=True)
        check_consistent_length(samples, labels)
        check_classification_targets(labels)
        classes, codes = np.unique(labels, return_inverse=True)
        if len(classes) < 2:
            raise MordjaxError("y holds only one class, and a classifier needs two.")
        names = _class_names(classes)
        entries = map(Entry, _unlabelled(map(read_recording, samples)), (names[code] for code in codes))
        seed = self.random_state
        self.model_ = fit(
            Dataset(tuple(entries), "X"),
            method=method,
            window=self.window,
            steps=self.steps,
            seed=int(seed) if isinstance(seed, Integral) else check_random_state(seed).randint(2**31 - 1),
            channels=self.channels,
            as_fold=True,
        )
        self.classes_ = classes
        self.class_prior_ = np.bincount(codes) / len(codes)
        self._columns = [names.index(name) for name in self.model_.classes]
        if untaught := [name for name in names if name not in self.model_.classes]:
            _warn(f"No recording of {', '.join(untaught)} holds a whole window. Choose a shorter window.")
        return self

    def predict(self, X: Iterable[Readable]) -> NDArray[Any]:
        """One of `classes_` for each recording."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Iterable[Readable]) -> NDArray[np.float64]:
        """(recordings, `classes_`): the mean over each recording's windows.

        Every recording gets an answer, since one refusal would cost a whole fold its score.
        """
        check_is_fitted(self)
        model = self.model_
        recordings = [model.read(sample) for sample in _samples(X)]
        found = np.zeros((len(recordings), len(self.classes_)))
        shortest, whole = 1 if model.is_clips else model.network.window, {}
        for row, recording in enumerate(recordings):
            if not len(recording):
                _warn(f"{recording.name} has no frame with points, so it gets the shares of the classes.")
                found[row] = self.class_prior_
                continue
            model.warn_of(recording)
            recording = resample(recording, model.frame_period)
            if np.diff(recording.segments).max() >= shortest:
                whole[row] = recording
            else:
                _warn(f"{recording.name} holds no whole window of {shortest} frames, and was fitted to one.")
                found[row, self._columns] = self._as_one_window(recording)
        answers = model.answer(list(whole.values()), None) if whole else []
        for row, answer in zip(whole, answers, strict=True):
            found[row, self._columns] = answer.probabilities.mean(axis=0, dtype=float)
        return found / found.sum(axis=1, keepdims=True)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.one_d_array = tags.input_tags.string = True
        return tags

    def _method(self) -> Method:
        method = get_method(self.method)
        if method.sees_target:
            raise MordjaxError(
                f"{method.name} learns from a target, and a fold has none. Choose robust, or use "
                "mordjax.fit or mordjax.run_study."
            )
        given = {"learning_rate": self.learning_rate, "weight_decay": self.weight_decay}
        changes = {name: value for name, value in given.items() if value is not None}
        return replace(method, hyper=method.hyper._replace(**changes))

    def _as_one_window(self, recording: Recording) -> NDArray[np.float32]:
        model, window = self.model_, self.model_.network.window
        frames = featurize(model.featurizer, [recording])[
            resampled(np.arange(window), window, len(recording))
        ]
        _, logits = model.network.score(frames, np.zeros(1, np.int32), embeddings=False)
        return model.probabilities(logits)[0]


def _samples(X: Any) -> list[Readable]:
    is_single = isinstance(X, str | os.PathLike) or getattr(X, "ndim", 1) == 2
    if is_single or not isinstance(X, Iterable) or not (samples := list(X)):
        raise MordjaxError(
            f"X must be a list with a recording, a path or a table for each sample, and is {X!r:.60}. "
            "For a dataset, give [entry.recording for entry in data.entries]."
        )
    return samples


def _class_names(classes: NDArray[Any]) -> list[str]:
    """The labels as text. Where a manifest's rules would merge or refuse some, their positions serve."""
    try:
        names = [checked_value("y", "label", str(label)) for label in classes]
    except MordjaxError:
        names = []
    is_faithful = len({value_key(name) for name in names if name}) == len(classes)
    return names if is_faithful else [str(position) for position in range(len(classes))]


def _unlabelled(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """`y` may be encoded or shuffled, so nothing that a table says of its class may contradict it."""
    unlabelled_table = cache(lambda table: table and replace(table, labels=()))  # Stretches share theirs.
    for recording in recordings:
        several = of_kind(recording.notes, "several labels")
        notes = tuple(note for note in recording.notes if note not in several)
        yield replace(recording, labels=None, notes=notes, source=unlabelled_table(recording.source))


def _warn(text: str) -> None:
    warnings.warn(text, DataWarning, stacklevel=3)
