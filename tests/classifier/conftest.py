import json
from dataclasses import replace
from itertools import product

import jax
import numpy as np
import onnx
import onnxruntime
import pytest
from gestures import clips, joined

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.classifier.description import arrays
from mordjax.recording import MAX_FRAME_POINTS
from mordjax.training import presets

CLASSES = {"coin": (0.03, 0.0), "fan": (0.1, 0.8), "wall": (0.3, -0.5)}
"""Each one's size and speed."""
WINDOW = 10


def build_scene(label, height=7, numbers=range(50), seed=0, points=(4, 9)):
    """Frames as a packet can carry them: SNR and noise lie on a grid of 0.1 dB."""
    rng, (size, speed) = np.random.default_rng(seed), CLASSES.get(label, (1.5, 6.0))

    def frame(number):
        count = rng.integers(*points)
        x, y, z = rng.normal([[0], [1 + height / 50], [0]], size, (3, count))
        snr, noise = rng.normal([[250 - height], [500]], 20, (2, count)).round() / 10
        channels = {
            "x": x,
            "y": y,
            "z": z,
            "velocity": rng.normal(speed, 0.2, count),
            "snr": snr,
            "noise": noise,
        }
        return mj.Frame(number, {name: values.astype(np.float32) for name, values in channels.items()})

    return [frame(number) for number in numbers]


@pytest.fixture(scope="session")
def scene():
    return build_scene


@pytest.fixture(scope="session")
def record():
    return lambda *arguments, **options: joined(build_scene(*arguments, **options))


@pytest.fixture(scope="session")
def lab():
    """Three recordings of each class at each height, and a fourth that is marked test."""
    entries = [
        mj.Entry(
            joined(build_scene(label, height, seed=i), f"{i}.csv"),
            label,
            {"height": height},
            "test" if take == 3 else "train",
        )
        for i, (height, label, take) in enumerate(product((7, 53), CLASSES, range(4)))
    ]
    return mj.Dataset(tuple(entries), "lab")


@pytest.fixture(scope="session")
def edit():
    """A dataset with each entry's fields replaced as `change(entry)` says; None drops the entry."""

    def edited(data, change):
        changes = ((entry, change(entry)) for entry in data.entries)
        return replace(data, entries=tuple(replace(e, **new) for e, new in changes if new is not None))

    return edited


@pytest.fixture(scope="session")
def convert():
    """A recording with some channels put through functions. None drops a channel."""

    def converted(recording, **changes):
        channels = {name: changes.get(name, np.copy) for name in recording.channels}
        kept = {name: change(recording.channels[name]) for name, change in channels.items() if change}
        return replace(recording, channels=kept)

    return converted


@pytest.fixture(scope="session")
def same():
    """Whether two models hold the very same numbers."""

    def compare(one, other):
        numbers = (jax.tree.leaves([arrays(m), m.network.scaler, m.temperature]) for m in (one, other))
        return all(np.array_equal(a, b) for a, b in zip(*numbers, strict=True))

    return compare


@pytest.fixture(scope="session")
def accuracy():
    """On the recordings marked test."""
    return lambda model, data: np.mean(
        [model.predict(e.recording).labels == e.label for e in data.entries if e.split == "test"]
    )


@pytest.fixture(scope="session")
def assert_onnx_agrees():
    """Compare an exported file with its model on every window of a recording, and give its metadata."""

    def check(model, seen, path):
        onnx.checker.check_model(path, full_check=True)
        session, results = onnxruntime.InferenceSession(path), []
        points = np.column_stack([seen.channels[name] for name in model.channels])
        for first in (i for begin, end in seen.segments for i in range(begin, end - model.window + 1)):
            frames = slice(first, first + model.window)
            inputs = {
                "points": points[seen.offsets[first] : seen.offsets[frames.stop]],
                "frame": np.repeat(np.arange(model.window, dtype=np.int32), seen.counts[frames]),
                "steps": seen.steps[frames].astype(np.int32),
            }
            results.append(session.run(["probabilities", "novelty"], inputs))
        probabilities, novelty = zip(*results, strict=True)
        np.testing.assert_allclose(probabilities, model.predict(seen).probabilities, atol=1e-4, rtol=0)
        np.testing.assert_allclose(novelty, model.novelty_of(seen), rtol=1e-3)
        return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}

    return check


@pytest.fixture(scope="package", autouse=True)
def short_training(pad_to, small_blocks):
    """The presets with fewer steps, so that the commands' defaults share the fixtures' compiled programs."""
    with pytest.MonkeyPatch.context() as patch:
        for name, method in presets.MODELS.items():
            patch.setitem(presets.MODELS, name, replace(method, steps=60 if method.augment else 300))
        patch.setitem(presets.OTHER_CHANGES["selftrain"], "steps", 59)
        patch.setattr("mordjax.classifier.retargeting.STEPS", 30)
        # A stream compiles a program for each capacity, and two suffice to test the choice between them.
        patch.setattr("mordjax.classifier.frame_programs.POINT_CAPACITIES", (128, MAX_FRAME_POINTS))
        small_blocks(patch)
        pad_to(patch, 2_048)
        yield


@pytest.fixture(scope="session")
def fit():
    """From height 7, with short windows."""
    return lambda data, **options: mj.fit(data, **{"source": {"height": 7}, "window": WINDOW} | options)


@pytest.fixture(scope="package")
def robust(fit, lab):
    return fit(lab)


@pytest.fixture(scope="package")
def adapt(fit, lab):
    return fit(lab, target={"height": 53}, method="adapt")


@pytest.fixture(scope="package")
def cnn(fit, lab):
    return fit(lab, method="cnn")


@pytest.fixture(scope="package")
def saved(robust, tmp_path_factory):
    robust.save(folder := tmp_path_factory.mktemp("saved") / "model")
    return folder


@pytest.fixture(scope="session")
def gestures():
    return clips()


@pytest.fixture(scope="package")
def clip_robust(gestures):
    return mj.fit(gestures, {"room": "hall"}, steps=150)


@pytest.fixture(scope="package")
def clip_folder(clip_robust, tmp_path_factory):
    clip_robust.save(folder := tmp_path_factory.mktemp("clips") / "model")
    return folder


@pytest.fixture(scope="session")
def troubled():
    """A capture with empty, garbled and crowded frames, a gap of 4 s and a longer one, and resets."""
    numbers = [*range(1, 30), *range(69, 90), *range(131, 160), *range(3, 40), *range(39, 52)]
    frames = build_scene("fan", numbers=numbers, seed=99)
    for i in (5, 14, 15, 16, 60):
        frames[i] = mj.Frame(numbers[i], {})
    for i, count in {20: 128, 40: 129, 70: 1_500}.items():
        (frames[i],) = build_scene("coin", numbers=[numbers[i]], points=(count, count + 1))
    frames[22].channels["x"][0] = np.nan
    frames[25].channels["velocity"][1:] = 3e4
    frames[100] = mj.Frame(
        numbers[100], {name: frames[100].channels[name] for name in ("x", "y", "z", "velocity")}
    )
    return b"".join(map(encode_frame, frames))
