"""How well events match the truth, and how late they come, frame by frame as on a live radar.

python experiments/events.py DATA/gestures2d --stream DATA/gestures2d/stream.csv.gz --truth EVENTS.csv
python experiments/events.py DATA/assembly --window 8

The truth is a table of start, end and label. Without one, it is the runs of one frame label in the recordings
that the manifest marks test.
"""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import mordjax as mj
from mordjax.classifier import Event
from mordjax.cli import run


def label_runs(recording: mj.Recording) -> list[Event]:
    if recording.labels is None:
        raise mj.MordjaxError(f"{recording.name} has no label column. Give --stream and --truth.")
    frames = zip(recording.labels.tolist(), recording.frame_numbers.tolist(), strict=True)
    runs = [list(same) for _, same in groupby(frames, lambda frame: frame[0])]
    return [Event(same[0][1], same[-1][1], same[0][0], 1.0) for same in runs if same[0][0]]


def live_events(model: mj.Model, recording: mj.Recording) -> list[tuple[Event, int]]:
    """Each event with the number of the frame that brought it. They must be those of the whole file."""
    stream, frames = model.event_stream(), list(recording.with_empty_frames().frames())
    found = [(event, frame.number) for frame in frames for event in stream(frame)]
    found += [(event, frames[-1].number) for event in stream.flush()]
    assert [event[:3] for event, _ in found] == [event[:3] for event in model.events(recording)]
    return found


def delays(found: Sequence[tuple[Event, int]], truth: Sequence[Event]) -> list[int]:
    """For each event that overlaps a true one of its label, each counted once: the frames it is late."""
    unmatched, late = list(truth), []
    for event, arrival in found:
        for true in unmatched:
            if true.label == event.label and true.start <= event.end and event.start <= true.end:
                unmatched.remove(true)
                late.append(arrival - true.end)
                break
    return late


def main(
    data: str,
    stream: Path | None = None,
    truth: Path | None = None,
    window: str | None = None,
    seeds: int = 3,
) -> None:
    dataset, rows = mj.load_dataset(data), []
    if stream and truth:
        table = pd.read_csv(truth)[["start", "end", "label"]]
        cases = [(mj.read_recording(stream), [Event(*row, 1.0) for row in table.itertuples(index=False)])]
    else:
        cases = [(e.recording, label_runs(e.recording)) for e in dataset.entries if e.split == "test"]
    for seed in range(seeds):
        model = mj.fit(dataset, window=window, seed=seed)
        found = [live_events(model, recording) for recording, _ in cases]
        late = [n for own, (_, true) in zip(found, cases, strict=True) for n in delays(own, true)]
        events, expected = sum(map(len, found)), sum(len(true) for _, true in cases)
        seconds = np.array(late) * model.frame_period
        rows.append(
            (expected, events, 2 * len(late) / (events + expected), np.median(seconds), seconds.max())
        )
    columns = ["true events", "found", "event F1", "median delay (s)", "longest delay (s)"]
    print(f"{dataset.name}{' (simulated data)' if dataset.simulated else ''}")
    print(pd.DataFrame(rows, columns=columns).rename_axis("seed").round(3).to_string())


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command(help=__doc__)(main)
    run(app)
