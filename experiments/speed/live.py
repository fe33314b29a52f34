"""A live frame, with events, beside extra trees that answer one window; and whether a long stream grows."""

import time
from collections.abc import Callable
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import jax
import numpy as np
import psutil
import sklearn
import typer
from harness import compare
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesClassifier

import mordjax as mj
from mordjax.capture import Decoder, encode_frame
from mordjax.features import featurize
from mordjax.models.encoders import WindowStatistics

COMPILATION = "/jax/core/compile/jaxpr_to_mlir_module_duration"
POINTS = (10, 300)
TREES = 150
ROUNDS, CALLS = 10, 30


def medians(calls: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds for each call. They take turns, so that a busy spell of the machine costs all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in calls}
    for name, call in list(calls.items()) * ROUNDS:
        for _ in range(CALLS):
            began = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - began)
    return {name: float(np.median(own)) for name, own in seconds.items()}


def generated_frames(recording: mj.Recording, points: int) -> list[mj.Frame]:
    """Their points are drawn from the recording, because a model refuses points unlike its training data."""
    rng, frames = np.random.default_rng(0), []
    for frame in recording.frames():
        rows = rng.integers(recording.offsets[-1], size=points)
        frames.append(frame._replace(channels={name: x[rows] for name, x in recording.channels.items()}))
    return frames


def fit_trees(model: mj.Model, data: mj.Dataset) -> tuple[ExtraTreesClassifier, NDArray[np.float32]]:
    """On the statistics of the model's own features, as the method `trees` is. Gives a window's features."""
    windows, labels = [], []
    for entry in data.entries:
        features = featurize(model.featurizer, [model.read(entry.recording)])
        for first in range(len(features) - model.window + 1):
            windows.append(features[first : first + model.window])
            labels.append(entry.label)
    statistics = WindowStatistics().apply({}, np.array(windows))
    return ExtraTreesClassifier(TREES, n_jobs=1, random_state=0).fit(statistics, labels), windows[0]


def race(title: str, model: mj.Model, data: mj.Dataset) -> None:
    forest, window = fit_trees(model, data)
    summarise = jax.jit(lambda frames: WindowStatistics().apply({}, frames[None]))
    row, recording = np.asarray(summarise(window)), data.entries[0].recording
    for points in POINTS:
        stream, numbers = model.event_stream(0.05, background=recording.background), count()
        frames = cycle(generated_frames(recording, points))

        def answer(stream=stream, frames=frames, numbers=numbers) -> None:  # noqa: ANN001
            stream(next(frames)._replace(number=next(numbers)))

        while stream.answer.status != "recognised":
            answer()
        with sklearn.config_context(assume_finite=True):
            seconds = medians(
                {
                    "ours": answer,
                    f"{TREES} extra trees, predict_proba": lambda: forest.predict_proba(row),
                    "the same trees, summed by hand without checks": lambda: sum(
                        tree.predict_proba(row, check_input=False) for tree in forest.estimators_
                    ),
                    "statistics": lambda: np.asarray(summarise(window)),
                }
            )
        ours, statistics = seconds.pop("ours"), seconds.pop("statistics")
        compare(f"{title}, {points} points a frame: from a frame to its events", ours, seconds, "ms")
        print(f"  Not counted for the trees: each frame's features, and {statistics * 1e3:.2f} ms a window.")


def long_stream(model: mj.Model, recording: mj.Recording, frames: int) -> None:
    packets = [encode_frame(frame) for points in POINTS for frame in generated_frames(recording, points)]
    stream, decoder = model.event_stream(0.05, background=recording.background), Decoder()
    events: list[str] = []
    jax.monitoring.register_event_duration_secs_listener(lambda event, *_, **__: events.append(event))
    milliseconds, memory = np.ones(frames), []
    for number in range(frames):
        packet = bytearray(packets[number % len(packets)])
        packet[20:24] = number.to_bytes(4, "little")  # the header's frame counter
        began = time.perf_counter()
        (frame,) = decoder.feed(packet) or decoder.pause()
        stream(frame)
        milliseconds[number] = 1e3 * (time.perf_counter() - began)
        if (number + 1) % (frames // 10) == 0:
            memory.append(f"{psutil.Process().memory_info().rss / 1e6:.0f}")
    median, tail, worst = np.percentile(milliseconds, [50, 99, 100])
    print(f"\n{frames:,} packets of both sizes, from bytes to events")
    print(f"  median {median:.2f} ms, 99th percentile {tail:.2f} ms, worst {worst:.1f} ms")
    print(f"  compilations while streaming: {events.count(COMPILATION)}")
    print(f"  resident MB after each tenth: {' '.join(memory)}")


def saved_megabytes(model: mj.Model) -> float:
    with TemporaryDirectory() as folder:
        model.save(folder)
        return sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file()) / 1e6


def main(
    method: str = "robust",
    frames: Annotated[int, typer.Option(min=10, help="The length of the long stream.")] = 100_000,
    steps: Annotated[int, typer.Option(help="Training steps, which do not change a frame's time.")] = 10,
) -> None:
    """Models of simulated objects, without a range profile and with one."""
    whole = mj.load_dataset("sim:static").where(height=7)
    points = whole.without_backgrounds().with_channels(whole.channels)
    for title, data in {"Points": points, "Points and a range profile": whole}.items():
        model = mj.fit(data, method=method, steps=steps)
        race(title, model, data)
        print(f"  The saved model takes {saved_megabytes(model):.1f} MB.")
    long_stream(model, whole.entries[0].recording, frames)


if __name__ == "__main__":
    typer.run(main)
