"""An empty or nearly empty scene as a class."""

import io
import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from gestures import frames_of, gesture, joined, session, strays, with_empty, write_frames
from manual import invoke

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.classifier.scores import LEARNED, NOT_LEARNED

WINDOW, FRAMES = 10, 40


def write_scene(label, path, seed):
    """`empty` has no point at all, and `strays` one in a tenth of its frames."""
    rng, numbers = np.random.default_rng(seed), np.arange(1, FRAMES + 1)
    if label == "empty":
        path.write_bytes(b"".join(encode_frame(mj.Frame(int(number), {})) for number in numbers))
    elif label == "strays":
        write_frames(strays(rng, [1, *np.sort(rng.choice(numbers[1:-1], 2, replace=False)), FRAMES]), path)
    else:
        write_frames(frames_of(rng, label, numbers), path)
    return path


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("captures"), ["path,label,split"]
    for seed, (scene, take) in enumerate(product(("empty", "strays", "push", "pull"), range(4))):
        write_scene(scene, folder / f"{scene}{take}.dat", seed)
        label = "nothing" if scene in ("empty", "strays") else scene
        rows.append(f"{scene}{take}.dat,{label},{'test' if take == 3 else 'train'}")
    (folder / "recordings.csv").write_text("\n".join(rows))
    return folder


@pytest.fixture(scope="module")
def folder(captures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nothing") / "model"
    mj.fit(captures, method="tcn", window=WINDOW, channels="x,y,velocity").save(folder)
    return folder


@pytest.fixture(scope="module")
def model(folder):
    return mj.load_model(folder)


@pytest.fixture
def visit(tmp_path, monkeypatch):
    """Stray points, a push in frames 31 to 60, and stray points again."""
    monkeypatch.setattr("signal.signal", lambda *_: None)
    rng = np.random.default_rng(0)
    frames = strays(rng, [1, 14]) + frames_of(rng, "push", range(31, 61)) + strays(rng, [80, 100])
    for suffix in ("csv", "dat"):
        write_frames(frames, tmp_path / f"visit.{suffix}")
    return frames


def test_the_score_counts_the_empty_recordings(model):
    (score,) = model.scores
    assert (model.keeps_empty_frames, model.event_rules.empty_class) == (True, "nothing")
    assert (score.micro_f1, score.windows, score.recordings) == (1, 4 * (FRAMES - WINDOW + 1), 4)


@pytest.mark.parametrize(("scene", "label"), [("empty", "nothing"), ("strays", "nothing"), ("pull", "pull")])
def test_a_file_and_its_replay_get_an_answer_for_every_window(scene, label, model, folder, visit, tmp_path):
    file = write_scene(scene, tmp_path / "new.dat", 100)
    answers = model.predict(file)
    assert (answers.verdict, answers.frames.tolist()) == ((label, 1), list(range(WINDOW, FRAMES + 1)))
    lines = invoke("live", folder, "--replay", file, "--speed", "inf", "--json").stdout.splitlines()
    assert [json.loads(line)["label"] for line in lines] == [None] * (WINDOW - 1) + [label] * len(answers)
    assert [event.label for event in model.events(file)] == [label] * (label != "nothing")


def test_the_stream_and_onnx_agree_with_the_file(model, visit, tmp_path, assert_onnx_agrees):
    expected = model.predict(tmp_path / "visit.csv")
    answers = list(map(model.stream(), with_empty(visit)))[WINDOW - 1 :]
    assert [answer.label for answer in answers] == expected.labels.tolist()
    np.testing.assert_allclose([answer.confidence for answer in answers], expected.confidence, atol=1e-5)
    model.export(path := tmp_path / "model.onnx")
    assert assert_onnx_agrees(model, model.read(tmp_path / "visit.csv"), path)["keeps_empty_frames"]


@pytest.mark.parametrize("file", ["visit.csv", "visit.dat"])
def test_the_empty_scene_is_no_event(file, model, folder, visit, tmp_path):
    ((start, end, label, _),) = model.events(file := tmp_path / file)
    assert 31 <= start < 31 + WINDOW and (end, label) == (60, "push")
    table = pd.read_csv(io.StringIO(invoke("predict", folder, file, "--events").stdout))
    assert table[["start", "end", "label"]].values.tolist() == [[start, 60, "push"]]
    shown = invoke("live", folder, "--replay", file, "--speed", "inf", "--events").stdout
    assert shown == f"frames {start} to 60: push ({table['confidence'][0]:.0%})\n"


def test_a_new_empty_recording_is_not_taken_for_one_that_was_learned(model, captures):
    scores = model.evaluate(captures)
    assert [(score.measured_on, score.recordings) for score in scores] == [(NOT_LEARNED, 4), (LEARNED, 12)]


def test_a_model_without_such_a_class_refuses_an_empty_capture(clip_robust, tmp_path):
    with pytest.raises(mj.MordjaxError, match=r"new\.dat has no frame with points"):
        clip_robust.predict(write_scene("empty", tmp_path / "new.dat", 0))


def test_clips_of_nothing_are_a_class_too():
    rng, entries = np.random.default_rng(0), []
    for take, label in product(range(8), ("swipe", "double", "nothing")):
        frames = strays(rng, [0, 5 + take, 6 + take, 19]) if label == "nothing" else gesture(rng, label)
        entries.append(mj.Entry(joined(frames, f"{len(entries)}.csv"), label))
    model = mj.fit(mj.Dataset(tuple(entries)), method="mlp")
    assert (model.is_clips, model.keeps_empty_frames, model.event_rules.empty_class) == (
        True,
        True,
        "nothing",
    )
    assert model.predict(joined(strays(rng, [3, 4, 12, 20]))).verdict.label == "nothing"
    frames, truth = session(1, ["double", "swipe", "double"])
    stream = model.event_stream()
    live = [event for frame in with_empty(frames) for event in stream(frame)] + stream.flush()
    assert [event[:3] for event in model.events(joined(frames))] == [event[:3] for event in live] == truth
