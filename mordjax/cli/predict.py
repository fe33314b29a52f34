"""The command `predict`."""

import csv
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Context, Exit, Option, echo

from mordjax.cli.options import (
    Background,
    Columns,
    Events,
    FramePeriod,
    MinFrames,
    MinPoints,
    ModelFolder,
    Pause,
    Reject,
    Topic,
    Units,
    event_thresholds,
)
from mordjax.cli.waiting import waiting
from mordjax.errors import DataWarning, MordjaxError
from mordjax.files import replacing, safe_cell

if TYPE_CHECKING:
    from mordjax.classifier import Model, Predictions
    from mordjax.data import Dataset, Entry
    from mordjax.recording import Recording

WINDOW_COLUMNS = ("path", "frame", "label", "confidence")
EVENT_COLUMNS = ("path", "start", "end", "label", "confidence")
MAX_VERDICTS = 100
"""A manifest with more rows gets its score and its table, but no line for each row."""


def predict(
    context: Context,
    model: ModelFolder,
    files: Annotated[list[Path], Argument(help="Recordings, or a dataset's folder or manifest.")],
    reject: Reject = None,
    out: Annotated[
        Path | None, Option(metavar="P.csv", help="Where the rows go; by default to standard output.")
    ] = None,
    columns: Columns = None,
    units: Units = None,
    topic: Topic = None,
    frame_period: FramePeriod = None,
    events: Events = False,
    min_points: MinPoints = None,
    min_frames: MinFrames = None,
    pause: Pause = None,
    background: Background = None,
) -> None:
    """Label every window, clip or event of some recordings. A manifest's labels give a score."""
    from mordjax.classifier import load_model
    from mordjax.classifier.applying import evaluate_recordings
    from mordjax.data import read_recording
    from mordjax.runtime.trace_cache import reusing_traces

    context.with_resource(reusing_traces())
    thresholds = event_thresholds(events, min_points=min_points, min_frames=min_frames, pause=pause)
    out = out and out.expanduser()
    _check_replaceable(out)
    loaded = load_model(model)
    loaded.threshold(reject)
    reading: dict[str, Any] = {
        "columns": columns,
        "units": units,
        "topic": topic,
        "frame_period": frame_period,
    }
    empty_scene = loaded.read_background(read_recording(background, **reading)) if background else None
    inputs = _Inputs(loaded, events, empty_scene, **reading)
    datasets = [dataset for file in files if (dataset := inputs.add(file))]
    inputs.print_notes()
    recordings = inputs.recordings

    if events:
        # The warnings were printed as notes.
        with waiting("Finding the events"), warnings.catch_warnings(action="ignore", category=DataWarning):
            found = [loaded.events(recording, reject, **thresholds) for recording in recordings]
        summaries = [f"{len(own):,} event{'' if len(own) == 1 else 's'}" for own in found]
        rows: list[Any] = found
    else:
        with waiting("Predicting"):
            answers = loaded.answer(recordings, reject) if recordings else []
        summaries, rows = list(map(str, answers)), list(map(_window_rows, answers))
    if recordings:
        _write(out, EVENT_COLUMNS if events else WINDOW_COLUMNS, [r.name for r in recordings], rows)
    if not datasets or len(recordings) <= MAX_VERDICTS:
        for recording, summary in zip(recordings, summaries, strict=True):
            echo(f"{recording.name}: {summary}", err=not out)
    for dataset in datasets if not events else ():
        for score in evaluate_recordings(loaded, dataset):
            echo(str(score), err=not out)
    if inputs.failures:
        raise Exit(1)


class _Inputs:
    """The recordings that can be answered. One that cannot is named, and does not cost the others theirs."""

    def __init__(
        self, model: "Model", for_events: bool, background: "Recording | None", **reading: Any
    ) -> None:
        self.background = background
        self.model, self.for_events, self.reading = model, for_events, reading
        self.recordings: list[Any] = []
        self.failures = 0
        self._notes: dict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, file: Path) -> "Dataset | None":
        """Gives a manifest's dataset, to be scored."""
        from mordjax.data import Entry, load_dataset, read_recording
        from mordjax.recording.manifest import is_manifest

        try:
            if not is_manifest(file.expanduser()):
                self._add_entry(Entry(replace(read_recording(file, **self.reading), name=str(file))), False)
                return None
            if any(self.reading.values()):
                raise MordjaxError(
                    f"{file}: a manifest gives its own columns, units, topic and frame_period."
                )
            data = load_dataset(file)
        except (MordjaxError, OSError) as error:
            self._fail(error)
            return None
        entries = (self._add_entry(entry, True) for entry in data.entries)
        return replace(data, entries=tuple(entry for entry in entries if entry))

    def print_notes(self) -> None:
        for first, *others in self._notes.values():
            echo(f"note: {first}" + (f" ({len(others):,} more have a like note)" if others else ""), err=True)

    def _add_entry(self, entry: "Entry", is_listed: bool) -> "Entry | None":
        """Gives the entry as the model reads it, if it belongs in a score."""
        try:
            recording = self.model.read(
                entry.recording, self.background if entry.recording.background is None else None
            )
            notes = [*recording.notes, *self.model.check(recording)]
        except MordjaxError as error:
            self._fail(error)
            return None
        try:
            notes += [] if self.for_events else self.model.check_length(recording)
            self.recordings.append(recording)
        except MordjaxError as error:
            if not is_listed or len(recording) > self.model.network.window:
                self._fail(error)
                return None
            # A dataset may hold short recordings. Its score counts them.
            self._notes["no example", ""].append(str(error))
        for note in notes:
            # What is the same in every file is said once. Lost points and odd values are each file's own.
            is_shared = is_listed or getattr(note, "kind", "") in ("ignored column", "unit")
            key = (
                (getattr(note, "kind", note), getattr(note, "subject", ""))
                if is_shared
                else (recording.name, note)
            )
            self._notes[key].append(f"{recording.name}: {note}")
        return replace(entry, recording=recording)

    def _fail(self, error: Exception) -> None:
        self.failures += 1
        echo(f"error: {error}", err=True)


def _check_replaceable(out: Path | None) -> None:
    if out and out.is_file() and out.stat().st_size:
        with out.open("rb") as old:
            header = old.readline(100).strip()
        if header not in (",".join(columns).encode() for columns in (WINDOW_COLUMNS, EVENT_COLUMNS)):
            raise MordjaxError(
                f"{out} exists and holds something other than predictions. Choose another --out."
            )


def _window_rows(answers: "Predictions") -> Iterator[tuple[Any, ...]]:
    return zip(answers.frames.tolist(), answers.labels, answers.confidence.tolist(), strict=True)


def _write(out: Path | None, columns: Sequence[str], names: Sequence[str], tables: Sequence[Any]) -> None:
    """Each table's rows end in a label and a confidence."""
    safe = cache(safe_cell)
    with ExitStack() as stack:
        path = out and stack.enter_context(replacing(out))
        text = stack.enter_context(path.open("w", encoding="utf-8", newline="")) if path else sys.stdout
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(columns)
        for name, rows in zip(names, tables, strict=True):
            writer.writerows((safe(name), *frames, safe(label), f"{p:.6f}") for *frames, label, p in rows)
