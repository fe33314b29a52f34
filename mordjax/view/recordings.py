"""Showing a file, or the rows of a dataset. Each file is one recording in the viewer."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mordjax.data import Entry
from mordjax.errors import MordjaxError
from mordjax.recording import Recording
from mordjax.recording.log import LOST
from mordjax.view.content import Content, LabelledSpan, Scene
from mordjax.view.drawing import Drawing
from mordjax.view.follower import FrameFollower
from mordjax.view.layout import HISTORY_SECONDS, Layout

if TYPE_CHECKING:
    from mordjax.view.scoring import ScoredStream

BATCH_FRAMES = 2_000

StreamMaker = Callable[[Recording], "ScoredStream | None"]


def draw_entries(entries: Sequence[Entry], common: Scene, make_stream: StreamMaker) -> Iterator[bytes]:
    """`common` has what all the files share. `make_stream` gives a new stream of the model for each row."""
    files: dict[object, list[Entry]] = {}
    for row, entry in enumerate(entries):
        recording = entry.recording
        if not (recording.has_points or recording.profile):
            raise MordjaxError(
                f"{recording.name} holds ready-made features, so there is nothing to draw. "
                "Give points or range profiles."
            )
        stretch = recording.stretch
        files.setdefault(
            (stretch.file, stretch.file_id, recording.background) if stretch else row, []
        ).append(entry)
    common = common._replace(labels=tuple(dict.fromkeys(name for entry in entries for name in entry.classes)))
    layout = _shared_layout([entry.recording for entry in entries], common)
    # The viewer shows the recording that comes last.
    for index, rows in enumerate(reversed(files.values())):
        first = rows[0].recording
        scene = common._replace(name=first.file, frame_period=first.frame_period)
        drawing = Drawing(scene.with_background(first.background))
        if not index:
            drawing.arrange(layout)
        yield drawing.take()
        for content in _batches(rows, make_stream):
            drawing.draw(content, layout)
            yield drawing.take()


def _shared_layout(recordings: Sequence[Recording], common: Scene) -> Layout:
    background = next((r.background for r in recordings if r.background is not None), None)
    scene = common._replace(frame_period=recordings[0].frame_period).with_background(background)
    # One layout serves all the files, so a reset in one does not take the frame numbers from the others.
    counter_resets = all(len(recording.file_log) and recording.file_log.parts[1:] for recording in recordings)
    layout = Layout(
        scene,
        has_many=len({recording.file for recording in recordings}) > 1,
        is_long=any(len(r.file_log) * r.frame_period > HISTORY_SECONDS for r in recordings),
        counter_resets=counter_resets,
    )
    layout = layout.fitted_to_points([recording.channels for recording in recordings])
    return layout.fitted_to_profiles([recording.profile for recording in recordings if recording.profile])


def _batches(rows: Sequence[Entry], make_stream: StreamMaker) -> Iterator[Content]:
    batch = Content()
    for entry in sorted(
        rows, key=lambda row: row.recording.stretch.ticks if row.recording.stretch else (0, 0)
    ):
        for content in _contents(entry, make_stream(entry.recording)):
            batch.frames += content.frames
            batch.spans += content.spans
            if len(batch.frames) >= BATCH_FRAMES:
                yield batch
                batch = Content()
    yield batch


def _contents(entry: Entry, stream: "ScoredStream | None") -> Iterator[Content]:
    log, recording = entry.recording.all_frames(), entry.recording.with_empty_frames()
    ticks = log.ticks[log.kinds != LOST].tolist()
    follower = FrameFollower()
    for frame, tick in zip(recording.frames(), ticks, strict=False):
        events = stream(frame) if stream else []
        yield follower.add(frame, stream.scores if stream else None, events, tick)
    yield Content(spans=follower.spans(stream.flush() if stream else []))
    labels = recording.labels if entry.label is None else np.full(len(ticks), entry.label, object)
    if labels is not None and ticks:
        numbers = recording.frame_numbers
        breaks = np.flatnonzero((labels[1:] != labels[:-1]) | (numbers[1:] <= numbers[:-1])) + 1
        yield Content(
            spans=[
                LabelledSpan(int(numbers[first]), int(numbers[stop - 1]), ticks[first], labels[first])
                for first, stop in zip([0, *breaks], [*breaks, len(labels)], strict=True)
                if labels[first]
            ]
        )
