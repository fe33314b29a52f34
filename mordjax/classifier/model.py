"""A trained model, and all that a user can ask of it."""

from typing import Self

import flax.linen as nn
import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.applying import evaluate_recordings, find_events, read_dataset
from mordjax.classifier.events import Event
from mordjax.classifier.explaining import Explanation, explain
from mordjax.classifier.exporting import export_model
from mordjax.classifier.predictor import PathLike, Predictor, Readable
from mordjax.classifier.retargeting import retarget
from mordjax.classifier.scores import Score
from mordjax.classifier.storage import read_model, save_model
from mordjax.classifier.stream import EventStream, Stream
from mordjax.data.dataset import Dataset, Selection
from mordjax.features import Featurizer
from mordjax.training import Pretrained


class Model(Predictor):
    """Made by `fit` or `load_model`. It never changes: `retarget` returns another."""

    def __repr__(self) -> str:
        examples = "clips" if self.is_clips else f"windows of {self.window} frames"
        method = self.provenance.get("method", "model")
        title = f"{method}: {', '.join(self.classes)}; {examples}"
        if self.needs_background:
            title += "; needs the empty scene (--background)"
        if self.provenance.get("simulated"):
            title += ", trained on simulated data"
        return "\n".join([title, *map(str, self.scores), *(f"note: {note}" for note in self.notes)])

    def explain(
        self, recording: Readable, label: object = None, *, background: Readable = None
    ) -> Explanation:
        """The features and frames that speak for the recording's verdict, or for the class `label`."""
        return explain(self, self._read_examples(recording, background), label)

    def embed(self, recording: Readable, *, background: Readable = None) -> NDArray[np.float32]:
        """The encoder's output, (examples, width), with a row for each row of `predict`."""
        recording = self._read_examples(recording, background)
        return self._each_example([recording], lambda embeddings, _: [embeddings])[0][1]

    def stream(
        self, reject: float | None = None, frame_period: float | None = None, *, background: Readable = None
    ) -> Stream:
        """Takes one frame at a time. It compiles now, so make it before starting the radar."""
        return Stream(self, reject, frame_period or self.frame_period, self.event_rules, background)

    def events(
        self,
        recording: Readable,
        reject: float | None = None,
        *,
        background: Readable = None,
        min_points: int | None = None,
        min_frames: int | None = None,
        pause: float | None = None,
    ) -> list[Event]:
        """One answer for each gesture or stay in anything that `read_recording` reads.

        A frame is active if it has `min_points`. An event has `min_frames` active frames, and `pause` seconds
        without one end it. By default all three come from the training data.
        """
        rules = self.event_rules.changed(self.frame_period, min_points, min_frames, pause)
        recording = self.read(recording, background)
        self.warn_of(recording)
        return find_events(self, recording, reject, rules)

    def event_stream(
        self,
        reject: float | None = None,
        frame_period: float | None = None,
        *,
        background: Readable = None,
        min_points: int | None = None,
        min_frames: int | None = None,
        pause: float | None = None,
    ) -> EventStream:
        """Gives the same events, one frame at a time. It compiles now."""
        rules = self.event_rules.changed(self.frame_period, min_points, min_frames, pause)
        return EventStream(self, reject, frame_period or self.frame_period, rules, background)

    def evaluate(self, data: Dataset | PathLike) -> tuple[Score, ...]:
        """Scores on a dataset's labelled recordings: those that are new to it, then those that it learned."""
        data = read_dataset(self, data)
        for entry in data.entries:
            self.warn_of(entry.recording)
        return evaluate_recordings(self, data)

    def retarget(self, data: Dataset | PathLike, target: Selection | None = None, seed: int = 0) -> Self:
        """This model moved to the place where `data` was recorded. It needs no labels and no source data."""
        return retarget(self, data, target or {}, seed)

    def pretrained(self, head: bool = False) -> Pretrained:
        """The encoder's weights and scaling, for a `Method` to start from. With `head`, the head's too."""
        parts = ("encoder", "head") if head else ("encoder",)
        network = self.network
        params = {part: tree for part, tree in network.params.items() if part in parts}
        state = {
            name: {part: tree[part] for part in parts if part in tree} for name, tree in network.state.items()
        }
        return Pretrained(params, state, network.scaler)

    def save(self, folder: PathLike) -> None:
        """Write a folder that `load_model` opens. It replaces a model, and nothing else."""
        save_model(self, folder)

    def export(self, path: PathLike) -> None:
        """Write an ONNX graph from a window of points to probabilities. It needs the `onnx` extra."""
        export_model(self, path)


def load_model(
    folder: PathLike, encoder: nn.Module | None = None, featurizer: Featurizer | None = None
) -> Model:
    """Open a saved model. It holds no code, so an encoder or featurizer of your own must be passed in."""
    return Model(**vars(read_model(folder, encoder, featurizer)))
