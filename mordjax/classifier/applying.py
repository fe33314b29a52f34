"""A model applied to a whole recording for its events, and to a whole dataset for its scores."""

from dataclasses import replace

import numpy as np

from mordjax.classifier.events import ClipTracker, Event, EventRules, Span, StayTracker, activity, renumbered
from mordjax.classifier.network import Inputs
from mordjax.classifier.predictor import PathLike, Predictor, was_learned
from mordjax.classifier.scores import LEARNED, MAYBE_LEARNED, NOT_LEARNED, Score, Scorer
from mordjax.data import Dataset, Timeline, load_dataset
from mordjax.data.defaults import at_one_rate
from mordjax.features import featurize
from mordjax.recording import Recording
from mordjax.recording.rates import rate_change, resample
from mordjax.runtime import setup


def find_events(
    model: Predictor, recording: Recording, reject: float | None, rules: EventRules
) -> list[Event]:
    """What an `EventStream` gives for the same frames."""
    model.threshold(reject)
    # As in a stream, a stay is followed through every frame at the model's rate, the repeated ones too.
    resampled = replace(resample(recording, model.frame_period), resampled_from=None)
    events = _events(model, resampled, reject, rules)
    change = rate_change(recording, model.frame_period)
    return renumbered(events, change, int(recording.frame_numbers[-1])) if events else []


def _events(model: Predictor, recording: Recording, reject: float | None, rules: EventRules) -> list[Event]:
    frames = list(
        zip(recording.frame_numbers.tolist(), activity(recording, model.featurizer).tolist(), strict=True)
    )
    if model.is_clips:
        tracker = ClipTracker(rules)
        spans = [*(tracker.push(position, *frame) for position, frame in enumerate(frames)), tracker.flush()]
        clips = [_clip(recording, span) for span in spans if span]
        events = [
            Event(
                int(clip.frame_numbers[0]),
                int(clip.frame_numbers[-1]),
                found.labels[0],
                float(found.confidence[0]),
            )
            for clip, found in zip(clips, model.answer(clips, reject) if clips else (), strict=True)
        ]
        return [event for event in events if event.label != rules.empty_class]

    window, answers = model.network.window, {}
    lasts = [last for first, stop in recording.segments.tolist() for last in range(first + window - 1, stop)]
    if lasts:
        (found,) = model.answer([recording], reject)
        answers = dict(zip(lasts, zip(found.labels, found.confidence.tolist(), strict=True), strict=True))
    stays = StayTracker(rules)
    ended = [event for i, frame in enumerate(frames) for event in stays.push(*frame, answers.get(i))]
    return ended + stays.flush()


def _clip(recording: Recording, span: Span) -> Recording:
    """By position, since a counter that was reset gives several frames one number."""
    offsets = recording.offsets[span.first : span.last + 2]
    channels = {name: values[offsets[0] : offsets[-1]] for name, values in recording.channels.items()}
    frames = slice(span.first, span.last + 1)
    clip = Recording(
        recording.frame_numbers[frames],
        offsets - offsets[0],
        channels,
        recording.frame_period,
        recording.name,
    )
    return replace(
        clip, profile=recording.profile and recording.profile.at(frames), background=recording.background
    )


def read_dataset(model: Predictor, source: Dataset | PathLike) -> Dataset:
    data = load_dataset(source)
    return data.with_recordings([model.read(entry.recording) for entry in data.entries])


def evaluate_recordings(model: Predictor, data: Dataset) -> tuple[Score, ...]:
    """Scores on a dataset that was `read`. The recordings that the model learned from are scored apart."""
    setup()
    data = data.subset(i for i, entry in enumerate(data.entries) if entry.classes)
    if not len(data):
        return ()
    timeline = Timeline(at_one_rate(data, model.frame_period), model.window)
    scorer = Scorer(
        timeline, Inputs(featurize(model.featurizer, timeline.recordings), timeline.lengths), model.classes
    )
    is_learned = was_learned(model, timeline.recordings)
    parts = {MAYBE_LEARNED if model.learned is None else NOT_LEARNED: ~is_learned, LEARNED: is_learned}
    scores = []
    for measured_on, chosen in parts.items():
        rows = np.flatnonzero(chosen).tolist()
        scores.append(
            scorer.score(model.network, timeline.windows_of(rows), data.name, measured_on, "", rows)
        )
    return tuple(score for score in scores if score)
