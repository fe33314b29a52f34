"""What a trained model holds, and its answers for a recording."""

import hashlib
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.classifier.confidence import Novelty, softmax
from mordjax.classifier.events import EventRules
from mordjax.classifier.network import Network
from mordjax.classifier.predictions import UNKNOWN, Predictions
from mordjax.classifier.scores import Score
from mordjax.data import CLIP, Dataset, Entry, Timeline, Window, read_recording
from mordjax.data.backgrounds import OTHER_FLOOR, as_background, has_other_floor
from mordjax.data.conventions import Conventions, apply_units
from mordjax.data.identifiers import restore_columns
from mordjax.data.ranges import DataRanges
from mordjax.errors import DataWarning, MordjaxError
from mordjax.features import ClipFeatures, Featurizer, ProfileFeatures, featurize, require_channels
from mordjax.features.scene import featurizer_parts
from mordjax.recording import Recording
from mordjax.recording.notes import Note
from mordjax.recording.rates import RateChange, is_known, original, original_rows, periods_differ, resample
from mordjax.runtime import setup
from mordjax.training import Memento

PathLike = str | os.PathLike[str]
Readable = Recording | PathLike | Any
"""Anything that `read_recording` reads."""

LONG_CLIP = 2
"""A recording this many times longer than the longest event is refused as a clip."""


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
    keeps_empty_frames: bool = False
    """Whether frames without points are part of its windows, as they are when a class is an empty scene."""
    event_rules: EventRules = EventRules(1, 1, 1)  # noqa: RUF009 (a tuple, so safe to share)
    learned: NDArray[np.uint32] | None = None
    """A `content_id` for each recording whose labels it learned; None if that was not kept."""

    @property
    def is_clips(self) -> bool:
        return isinstance(self.featurizer, ClipFeatures)

    @property
    def window(self) -> Window:
        """Frames in a window, or `"clip"`."""
        return CLIP if self.is_clips else self.network.window

    @property
    def channels(self) -> tuple[str, ...]:
        """What a recording must have. A model of range profiles alone has none."""
        return self.featurizer.channels

    @property
    def profile_features(self) -> ProfileFeatures | None:
        return featurizer_parts(self.featurizer)[1]

    @property
    def needs_background(self) -> bool:
        """Whether it must be given a recording of the empty scene."""
        return self.profile_features is not None and self.profile_features.uses_background

    def predict(
        self, recording: Readable, reject: float | None = None, *, background: Readable = None
    ) -> Predictions:
        """A label and a confidence for each window of anything that `read_recording` reads.

        With `reject`, a window unlike every class is `unknown`; so is at most about that share of known ones.
        A recording far outside the training data is refused, or answered with a `DataWarning`.
        `background` is the empty scene, for a model that `needs_background`.
        """
        self.threshold(reject)
        recording = self.read(recording, background)
        notes = (*recording.notes, *self.warn_of(recording), *self.check_length(recording))
        return replace(self.answer([recording], reject)[0], notes=notes)

    def answer(self, recordings: Sequence[Recording], reject: float | None) -> list[Predictions]:
        """The predictions of recordings that were `read` and checked. Many are quicker together."""
        threshold = self.threshold(reject)

        def judge(embeddings: Any, logits: Any) -> Any:
            strange = self.novelty(embeddings, logits) > threshold if reject else np.zeros(len(logits), bool)
            return self.probabilities(logits), strange

        return [
            Predictions(self.classes, *columns)
            for columns in self._each_example(recordings, judge, bool(reject))
        ]

    def novelty_of(self, recording: Readable, *, background: Readable = None) -> NDArray[np.float32]:
        """For each window, the number that `reject` compares with `threshold`."""
        recording = self._read_examples(recording, background)
        return self._each_example([recording], lambda *scores: [self.novelty(*scores)])[0][1]

    def read(self, source: Readable, background: Readable = None) -> Recording:
        """A recording as the model's training data was read: the same units, columns and empty frames."""
        recording = restore_columns(apply_units(read_recording(source), self.conventions), self.channels)
        if self.channels and not recording.offsets[-1]:  # A radar that found nothing has shown no channels.
            recording = replace(recording, channels=dict.fromkeys(self.channels, np.zeros(0, np.float32)))
        if background is not None:
            recording = replace(recording, background=self.read_background(background))
        return recording.with_empty_frames() if self.keeps_empty_frames else recording.without_empty_frames()

    def read_background(self, source: Readable) -> Recording:
        if not self.needs_background:
            raise MordjaxError(
                "This model was trained without the empty scene, so it cannot use one. Leave "
                "--background out, or train it again with a background row for every place."
            )
        return as_background(apply_units(read_recording(source), self.conventions))

    def check(self, recording: Recording) -> list[Note]:
        """Notes on how a recording is unlike the training data. Raises where an answer would mean nothing."""
        if recording.offsets[-1]:
            require_channels(self.featurizer, recording.channels, recording.name)
        notes = self.ranges.check(recording, self.channels) + self.check_frame_period(recording.frame_period)
        if profile := self.profile_features:
            profile.levels_of(recording)
            profile.background_of(recording.background, recording.name)
            if profile.uses_background and not profile.from_points and has_other_floor(recording):
                notes.append(Note(OTHER_FLOOR, "out of range", "background"))
        return notes

    def check_frame_period(self, seconds: float) -> list[Note]:
        """A window is counted in frames, so at another frame rate every motion looks different."""
        if not periods_differ(seconds, self.frame_period):
            return []
        own, learned = (
            f"{p:g} s" if is_known(p) else f"{p:g} s (assumed)" for p in (seconds, self.frame_period)
        )
        text = f"it has a frame every {own}, but the model learned from one every {learned}"
        if change := RateChange.between(seconds, self.frame_period):
            text += f", so {change.describe()}. The same radar settings for both would be better."
        elif is_known(seconds):
            text += ". Use the same radar settings for both."
        else:
            text += ". Give its frame_period."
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

    def warn_of(self, recording: Recording) -> list[Note]:
        """`check`, with a `DataWarning` for each note."""
        notes = self.check(recording)
        for note in notes:
            warnings.warn(f"{recording.name}: {note}", DataWarning, stacklevel=3)
        return notes

    def check_length(self, recording: Recording) -> list[Note]:
        """Raise if a recording holds no example, and note what has no answer."""
        recording = resample(recording, self.frame_period)
        if self.is_clips:
            longest = self.event_rules.max_frames // 2
            text = f"it has {len(recording):,} frames, and the longest clip in training had {longest:,}"
            if not len(recording):
                raise MordjaxError(f"{recording.name} has no frame with points.")
            if len(recording) > self.event_rules.max_frames * LONG_CLIP:
                raise MordjaxError(
                    f"{recording.name} is no single clip: {text}. To find the clips in it, use --events."
                )
            if len(recording) > self.event_rules.max_frames:
                return [Note(f"{text}. If it holds several, use --events", "out of range", "duration")]
            return []
        window, lengths = self.network.window, np.diff(recording.segments).ravel()
        if lengths.max(initial=0) < window:
            advice = "Record for longer, or train with a shorter --window."
            if len(recording) >= window:
                advice = f"Gaps or resets break up its {len(recording):,} frames. Check the frame column."
            raise MordjaxError(
                f"{recording.name} has at most {lengths.max(initial=0)} unbroken frames with points, and the "
                f"model needs {window}. {advice}"
            )
        if skipped := int(lengths[lengths < window].sum()):
            return [
                Note(
                    f"{skipped:,} of {len(recording):,} frames have no answer: no whole window holds them",
                    "short",
                )
            ]
        return []

    def _read_examples(self, source: Readable, background: Readable) -> Recording:
        recording = self.read(source, background)
        self.warn_of(recording)
        self.check_length(recording)
        return recording

    def _each_example(
        self, recordings: Sequence[Recording], judge: Callable[..., Any], embeddings: bool = True
    ) -> list[tuple[Any, ...]]:
        """For each recording: the number of each example's last frame, and then what `judge` gives."""
        setup()
        recordings = [resample(recording, self.frame_period) for recording in recordings]
        timeline = Timeline(
            Dataset(tuple(Entry(recording).without_labels() for recording in recordings)), self.window
        )
        frames, examples = featurize(self.featurizer, recordings), timeline.examples(timeline.starts)
        judged = self.network.score(frames, timeline.starts, judge, embeddings, timeline.lengths)
        rows = [original_rows(recording) for recording in recordings]
        numbers = np.concatenate(
            [original(r).frame_numbers[own] for r, own in zip(recordings, rows, strict=True)]
        )
        # A frame that was repeated is answered once, as it is in a stream.
        is_last = np.concatenate([np.diff(own, append=-1) != 0 for own in rows])[examples.last]
        edges = np.searchsorted(examples.recording[is_last], np.arange(1, len(recordings)))
        columns = (np.split(column[is_last], edges) for column in (numbers[examples.last], *judged))
        return list(zip(*columns, strict=True))


def was_learned(model: Predictor, recordings: Sequence[Recording]) -> NDArray[np.bool_]:
    """For each recording, whether the model is known to have learned its labels."""
    known = set() if model.learned is None else {row.tobytes() for row in model.learned}
    return np.array([content_id(recording, model.channels).tobytes() in known for recording in recordings])


def content_id(recording: Recording, channels: Sequence[str]) -> NDArray[np.uint32]:
    """Two numbers that are equal for copies of a recording, whatever their names and other channels."""
    recording = original(recording)
    if channels or recording.profile is None:
        values = recording.channels.get(channels[0] if channels else "", np.zeros(0, np.float32))
    else:
        values = recording.profile.levels
    content = values.tobytes() or recording.name.encode()  # Empty scenes are alike, without being copies.
    return np.frombuffer(hashlib.sha256(content).digest()[:8], "<u4")
