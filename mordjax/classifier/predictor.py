"""What a trained model holds, and its answers for a recording."""

import os
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.network import Network
from mordjax.classifier.predictions import UNKNOWN, Predictions
from mordjax.classifier.scores import Score
from mordjax.data import read_recording
from mordjax.data.conventions import Conventions, apply_units
from mordjax.data.frames import window_starts
from mordjax.data.identifiers import restore_columns
from mordjax.data.ranges import DataRanges
from mordjax.errors import DataWarning, MordjaxError
from mordjax.features import Featurizer, featurize, require_channels
from mordjax.recording import Recording
from mordjax.recording.notes import Note
from mordjax.runtime import setup
from mordjax.training import Memento

PathLike = str | os.PathLike[str]

PERIOD_TOLERANCE = 0.15


@dataclass(frozen=True, eq=False, repr=False)
class Predictor:
    """The part of a `Model` that the stream, storage, export and retargeting work from."""

    classes: tuple[str, ...]
    featurizer: Featurizer
    network: Network
    memento: Memento
    novelty: Novelty
    frame_period: float
    """Of the recordings that it learned from, in seconds."""
    temperature: float = 1.0
    familiar: NDArray[np.float32] | None = None
    """Quantiles of `novelty` over held-out windows of known classes; None where none could be held out."""
    scores: tuple[Score, ...] = ()
    notes: tuple[str, ...] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    ranges: DataRanges = DataRanges({})  # noqa: RUF009 (never changed)
    """What its training data was like."""
    conventions: Conventions = field(default_factory=dict)
    """The units in which its training tables held whole numbers."""

    @property
    def window(self) -> int:
        return self.network.window

    @property
    def channels(self) -> tuple[str, ...]:
        """What a recording must have."""
        return self.featurizer.channels

    def predict(self, recording: Recording | PathLike | Any, reject: float | None = None) -> Predictions:
        """A label and a confidence for each window of anything that `read_recording` reads.

        With `reject`, a window unlike every class is `unknown`; so is at most about that share of known ones.
        A recording far outside the training data is refused, or answered with a `DataWarning`.
        """
        threshold, recording = self.threshold(reject), self.read(recording)

        def judge(embeddings: Any, logits: Any) -> Any:
            strange = self.novelty(embeddings, logits) > threshold if reject else np.zeros(len(logits), bool)
            return self.probabilities(logits), strange

        notes = (*recording.notes, *self._checked(recording), *self._unanswered(recording))
        frames, probabilities, rejected = self._each_window(recording, judge, bool(reject))
        return Predictions(self.classes, frames, probabilities, rejected, notes)

    def novelty_of(self, recording: Recording | PathLike | Any) -> NDArray[np.float32]:
        """For each window, the number that `reject` compares with `threshold`."""
        recording = self.read(recording)
        self._checked(recording)
        return self._each_window(recording, lambda *scores: [self.novelty(*scores)])[1]

    def read(self, source: Recording | PathLike | Any) -> Recording:
        """A recording as the model's training data was read: the same units, and the same columns."""
        return restore_columns(apply_units(read_recording(source), self.conventions), self.channels)

    def check(self, recording: Recording) -> list[Note]:
        """Notes on how a recording is unlike the training data. Raises where an answer would mean nothing."""
        require_channels(self.featurizer, recording.channels, recording.name)
        return self.ranges.check(recording, self.channels) + self.check_frame_period(recording.frame_period)

    def check_frame_period(self, seconds: float) -> list[Note]:
        """A window is counted in frames, so at another frame rate every motion looks different."""
        if abs(seconds - self.frame_period) <= PERIOD_TOLERANCE * max(seconds, self.frame_period):
            return []
        text = (
            f"it has a frame every {seconds:g} s, but the model learned from one every "
            f"{self.frame_period:g} s. Use the same radar settings for both."
        )
        return [Note(text, "out of range", "frame_period")]

    def probabilities(self, logits: Any) -> Any:
        return softmax(logits / self.temperature)

    def threshold(self, reject: float | None) -> float:
        """The novelty that at most the share `reject` of held-out windows exceed."""
        if not reject:
            return np.inf
        if not 0 < reject < 1:
            raise MordjaxError(f"--reject is {reject:g}. Give a share below 1, such as 0.05 for 5%.")
        if self.familiar is None:
            raise MordjaxError(
                "--reject needs held-out windows, and this model's recordings were too few to spare any. "
                "Train it again with three recordings of each class, or a shorter --window."
            )
        if UNKNOWN in self.classes:
            raise MordjaxError(
                f"--reject answers {UNKNOWN!r}, which is one of the classes. Rename the class."
            )
        return float(np.interp(1 - reject, np.linspace(0, 1, len(self.familiar)), self.familiar))

    def _checked(self, recording: Recording) -> list[Note]:
        notes = self.check(recording)
        for note in notes:
            warnings.warn(f"{recording.name}: {note}", DataWarning, stacklevel=3)
        return notes

    def _unanswered(self, recording: Recording) -> list[Note]:
        lengths = np.diff(recording.segments).ravel()
        if not (skipped := int(lengths[lengths < self.window].sum())):
            return []
        text = f"{skipped:,} of {len(recording):,} frames have no answer: no whole window holds them"
        return [Note(text, "short")]

    def _each_window(
        self, recording: Recording, judge: Callable[..., Any], embeddings: bool = True
    ) -> list[Any]:
        if not len(starts := window_starts(recording.segments, self.window)):
            longest = np.diff(recording.segments).max(initial=0)
            advice = "Record for longer, or train with a shorter --window."
            if len(recording) >= self.window:
                advice = f"Gaps or resets break up its {len(recording):,} frames. Check the frame column."
            raise MordjaxError(
                f"{recording.name} has at most {longest} unbroken frames with points, and the model needs "
                f"{self.window}. {advice}"
            )
        setup()
        judged = self.network.score(featurize(self.featurizer, [recording]), starts, judge, embeddings)
        return [recording.frame_numbers[starts + self.window - 1], *judged]
