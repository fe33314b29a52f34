"""A trained model, and all that a user can ask of it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.network import Network
from mordjax.classifier.predictions import UNKNOWN, Predictions
from mordjax.classifier.stream import Stream
from mordjax.data import read_recording
from mordjax.data.frames import window_starts
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer, featurize, require_channels
from mordjax.recording import Recording
from mordjax.training import Memento, setup

if TYPE_CHECKING:
    from mordjax.data.dataset import Dataset, Selection

PathLike = str | os.PathLike[str]


class Score(NamedTuple):
    place: str
    measured_on: str
    micro_f1: float
    macro_f1: float
    windows: int
    recordings: int

    def __str__(self) -> str:
        return (
            f"{self.place}: micro-F1 {self.micro_f1:.3f}, macro-F1 {self.macro_f1:.3f} on {self.windows:,} "
            f"windows of {self.recordings:,} recordings ({self.measured_on})"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Made by `fit` or `load_model`. It never changes: `retarget` returns another."""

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

    @property
    def window(self) -> int:
        return self.network.window

    @property
    def channels(self) -> tuple[str, ...]:
        """What a recording must have."""
        return self.featurizer.channels

    def __repr__(self) -> str:
        simulated = ", trained on simulated data" * bool(self.provenance.get("simulated"))
        method = self.provenance.get("method", "model")
        title = f"{method}: {', '.join(self.classes)}; windows of {self.window} frames{simulated}"
        return "\n".join([title, *map(str, self.scores), *(f"note: {note}" for note in self.notes)])

    def predict(self, recording: Recording | PathLike | Any, reject: float | None = None) -> Predictions:
        """A label and a confidence for each window of anything that `read_recording` reads.

        With `reject`, a window unlike every class is `unknown`; so is about that share of known ones.
        """
        threshold, recording = self.threshold(reject), read_recording(recording)

        def judge(embeddings: Any, logits: Any) -> Any:
            strange = self.novelty(embeddings, logits) > threshold if reject else np.zeros(len(logits), bool)
            return self.probabilities(logits), strange

        return Predictions(self.classes, *self._each_window(recording, judge, bool(reject)))

    def novelty_of(self, recording: Recording | PathLike | Any) -> NDArray[np.float32]:
        """For each window, the number that `reject` compares with `threshold`."""
        return self._each_window(read_recording(recording), lambda *scores: [self.novelty(*scores)])[1]

    def _each_window(self, recording: Recording, judge: Any, embeddings: bool = True) -> list[Any]:
        require_channels(self.featurizer, recording.channels, recording.name)
        if not len(starts := window_starts(recording.segments, self.window)):
            longest = np.diff(recording.segments).max(initial=0)
            raise MordjaxError(
                f"{recording.name} has at most {longest} unbroken frames with points, and the model needs "
                f"{self.window}. Record for longer, or train with a shorter --window."
            )
        setup()
        judged = self.network.score(featurize(self.featurizer, [recording]), starts, judge, embeddings)
        return [recording.frame_numbers[starts + self.window - 1], *judged]

    def probabilities(self, logits: Any) -> Any:
        return softmax(logits / self.temperature)

    def threshold(self, reject: float | None) -> float:
        """The novelty that the share `reject` of held-out windows exceed."""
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

    def stream(self, reject: float | None = None, frame_period: float | None = None) -> Stream:
        """Takes one frame at a time. It compiles now, so make it before starting the radar."""
        return Stream(self, reject, frame_period or self.frame_period)

    def retarget(
        self, data: "Dataset | PathLike", target: "Selection | None" = None, seed: int = 0
    ) -> "Model":
        """This model moved to the place where `data` was recorded. It needs no labels and no source data."""
        from mordjax.classifier.retargeting import retarget

        return retarget(self, data, target or {}, seed)

    def save(self, folder: PathLike) -> None:
        """Write a folder that `load_model` opens. It replaces a model, and nothing else."""
        from mordjax.classifier.storage import save_model

        save_model(self, folder)

    def export(self, path: PathLike) -> None:
        """Write an ONNX graph from a window of points to probabilities. It needs the `onnx` extra."""
        try:
            from mordjax.classifier.export import export_model
        except ModuleNotFoundError as error:
            raise MordjaxError(f"Export needs {error.name}. Run: pip install 'mordjax[onnx]'") from None

        export_model(self, path)
