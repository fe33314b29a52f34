"""Clips of any length, from a radar with no elevation, through all that a model does."""

import io
from dataclasses import replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from gestures import GESTURES, clips, frames_of, gesture, joined, strays, with_empty
from manual import examples, invoke

import mordjax as mj
from mordjax.classifier.scores import LEARNED, NOT_LEARNED
from mordjax.data import write_table
from mordjax.training.scoring import BLOCK_CLIPS

LENGTHS = (1, 2, 3, 15, 16, 17, 28, 56)
"""On both sides of the 16 frames that the network sees, up to the most that a model answers for."""


@pytest.fixture(scope="module")
def new():
    return clips(seed=1, takes=10, rooms=["hall"])


@pytest.fixture(scope="module")
def swipes():
    """One of each length, and one with a pause."""
    rng = np.random.default_rng(2)
    return [*(gesture(rng, "swipe", 5, n) for n in LENGTHS), frames_of(rng, "swipe", [3, 4, 9, 10, 12])]


@pytest.fixture(scope="module")
def clip_cnn():
    """With no augmentation, it needs more clips."""
    return mj.fit(clips(takes=50, rooms=["hall"]), method="cnn", steps=600)


@pytest.fixture(scope="module")
def clip_adapt(gestures):
    return mj.fit(gestures, target={"room": "yard"}, method="adapt", steps=150)


@pytest.fixture(scope="module")
def clip_moved(clip_robust, gestures):
    return clip_robust.retarget(gestures, {"room": "yard"})


@pytest.mark.parametrize("name", ["clip_robust", "clip_cnn", "clip_adapt", "clip_moved"])
def test_classes_that_differ_only_in_duration_or_in_a_pause_are_learnt(request, name, new):
    model = request.getfixturevalue(name)
    assert (model.window, model.classes, model.channels) == ("clip", GESTURES, ("x", "y", "velocity"))
    assert min(len(entry.recording) for entry in new.entries) == 1
    answers = [model.predict(entry.recording) for entry in new.entries]
    assert [a.frames.tolist() for a in answers] == [[e.recording.frame_numbers[-1]] for e in new.entries]
    right = pd.Series([a.labels[0] == e.label for a, e in zip(answers, new.entries, strict=True)])
    assert right.groupby([entry.label for entry in new.entries]).mean().min() >= 0.9
    score = model.scores[-1]
    assert (score.measured_on, score.windows, score.is_clips) == ("marked test", 8, True)
    assert score.micro_f1 >= 7 / 8


def test_retargeting_moves_a_model_of_clips_and_keeps_its_thresholds(clip_robust, clip_moved, same):
    assert not same(clip_moved, clip_robust) and clip_moved.event_rules == clip_robust.event_rules


def test_an_answer_depends_on_no_neighbour_and_on_no_frame_number(clip_robust, swipes, new):
    own, others = [joined(frames) for frames in swipes], [entry.recording for entry in new.entries]
    alone = np.vstack([clip_robust.predict(clip).probabilities for clip in own])
    for before in (0, 3, BLOCK_CLIPS - 4):
        crowd = [*np.resize(np.array(others, object), before), *own, *others]
        found = clip_robust.answer(crowd, None)[before : before + len(own)]
        np.testing.assert_allclose(np.vstack([a.probabilities for a in found]), alone, atol=1e-6)
    later = replace(own[-1], frame_numbers=own[-1].frame_numbers + 1_000)
    np.testing.assert_array_equal(clip_robust.predict(later).probabilities[0], alone[-1])


def test_a_saved_model_of_clips_gives_the_same_answers(clip_robust, clip_folder, swipes):
    loaded = mj.load_model(clip_folder)
    assert (str(loaded), loaded.event_rules) == (str(clip_robust), clip_robust.event_rules)
    for clip in map(joined, swipes):
        np.testing.assert_array_equal(*(m.predict(clip).probabilities for m in (loaded, clip_robust)))


@pytest.mark.parametrize("name", ["clip_robust", "clip_cnn"])
def test_the_stream_answers_for_the_gesture_so_far(request, name):
    model, rng = request.getfixturevalue(name), np.random.default_rng(3)
    first, second = gesture(rng, "double", 1), gesture(rng, "swipe", 40, 20)
    stream = model.stream()
    answers = {a.frame: a for a in map(stream, with_empty([*first, *strays(rng, [30]), *second]))}
    for frames in (first, second):
        for count, frame in enumerate(frames, 1):
            expected = model.predict(joined(frames[:count]))
            confidence = pytest.approx(expected.confidence[0], abs=1e-5)
            assert answers.pop(frame.number)[1:] == ("recognised", expected.labels[0], confidence)
    assert {answer.status for answer in answers.values()} == {"nothing detected"}


@pytest.mark.parametrize("name", ["clip_robust", "clip_cnn"])
def test_onnx_takes_a_clip_of_any_length_and_its_padding_changes_nothing(
    request, name, swipes, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (model := request.getfixturevalue(name)).export("model.onnx")
    session, manual = onnxruntime.InferenceSession("model.onnx"), {}
    exec(next(code for code in examples("deployment", "python") if "onnxruntime" in code), manual)
    assert (manual["facts"]["clips"], manual["facts"]["window"]) == (True, max(LENGTHS))
    assert manual["facts"]["events"] == model.event_rules._asdict()
    for frames in swipes:
        expected = model.predict(clip := joined(frames))
        inputs = {
            "points": np.column_stack([clip.channels[channel] for channel in model.channels]),
            "frame": np.repeat(np.arange(len(clip), dtype=np.int32), clip.counts),
            "steps": np.r_[clip.steps, [-1] * (max(LENGTHS) - len(clip))].astype(np.int32),
        }
        probabilities, novelty = session.run(None, inputs)
        np.testing.assert_allclose(probabilities, expected.probabilities[0], atol=1e-4)
        np.testing.assert_allclose(novelty, model.novelty_of(clip)[0], rtol=1e-3)
        assert manual["recognise"](frames, None) == (expected.labels[0], pytest.approx(probabilities.max()))


def test_a_recording_far_longer_than_any_clip_is_noted_and_then_refused(clip_robust):
    def swipe(length):
        return clip_robust.predict(joined(gesture(np.random.default_rng(0), "swipe", 0, length)))

    assert swipe(28).notes == ()
    assert "longest clip in training had 14. If it holds several, use --events" in swipe(29).notes[0]
    with pytest.raises(mj.MordjaxError, match=r"scene is no single clip: it has 57 frames.*--events"):
        swipe(57)


def test_train_picks_clips_by_itself_and_keeps_to_its_channels(gestures, edit, write_dataset, tmp_path):
    def with_more(entry):
        channels = entry.recording.channels
        more = {"z": channels["x"][::-1].copy(), "snr": 20.5 + channels["x"]}
        return {"recording": replace(entry.recording, channels=channels | more)}

    write_dataset(edit(gestures, with_more), data := tmp_path / "gestures")
    options = "--source", "room=hall", "--method", "cnn", "--steps", 600, "--channels", "x,y,doppler"
    shown = invoke("train", data, *options, "--out", tmp_path / "model").stdout
    assert shown.startswith("cnn: double, hold, swipe, tap; clips")
    assert "a clip, because a window of 40 frames would leave out 32 of the 32 labelled" in shown
    model, tap = mj.load_model(tmp_path / "model"), joined(gesture(np.random.default_rng(0), "tap"))
    assert (model.channels, model.predict(tap).verdict.label) == (("x", "y", "velocity"), "tap")


def test_predict_on_a_manifest_scores_what_was_learned_apart(
    clip_robust, clip_folder, gestures, write_dataset, tmp_path
):
    """It learned the hall's 24 training clips. Here one has another name, and one test label is wrong."""
    first, *entries, last = gestures.entries
    renamed = replace(first, recording=replace(first.recording, name="copy.csv"))
    unlabelled = mj.Entry(joined(gesture(np.random.default_rng(0), "hold"), "new.csv"))
    data = mj.Dataset((renamed, *entries, replace(last, label="hold"), unlabelled))
    write_dataset(data, tmp_path / "all")
    result = invoke("predict", clip_folder, tmp_path / "all")
    rows = pd.read_csv(io.StringIO(result.stdout))
    assert list(rows["path"]) == [entry.recording.name for entry in data.entries]
    assert list(rows["label"]) == [*(entry.label for entry in gestures.entries), "hold"]
    scores = clip_robust.evaluate(tmp_path / "all")
    assert [(s.measured_on, s.windows, s.micro_f1) for s in scores] == [
        (NOT_LEARNED, 40, 39 / 40),
        (LEARNED, 24, 1),
    ]
    assert result.exit_code == 0 and result.stderr.endswith("\n".join(map(str, scores)) + "\n")


def test_predict_answers_each_stretch_of_a_file(clip_folder, tmp_path):
    rng = np.random.default_rng(0)
    write_table(joined(gesture(rng, "tap", 3, 2) + gesture(rng, "hold", 30, 12)), tmp_path / "long.csv")
    (tmp_path / "list.csv").write_text("path,start,end\nlong.csv,3,4\nlong.csv,30,41\n")
    result = invoke("predict", clip_folder, tmp_path / "list.csv")
    rows = pd.read_csv(io.StringIO(result.stdout))
    assert rows[["frame", "label"]].values.tolist() == [[4, "tap"], [41, "hold"]]
    assert result.exit_code == 0 and "micro-F1" not in result.stderr
