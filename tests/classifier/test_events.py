"""Events are the same in a file, in a stream and through both commands."""

import io
import json
import runpy
from functools import partial

import numpy as np
import pandas as pd
import pytest
from gestures import PAUSE, activities, frames_of, gesture, joined, session, shifts, with_empty, write_frames
from manual import ROOT, invoke

import mordjax as mj
from mordjax.classifier.events import EventRules

WINDOW = 6
STAYS = [("push", 20), ("pull", 20), ("push", 2), ("pull", 20), (None, 30), ("pull", 15), ("rest", 20)]
"""The second `push` is a flicker."""


@pytest.fixture(autouse=True)
def keep_signals(monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.fixture(scope="module")
def stays():
    """A model of frame labels. It sees the last frame of a window alone, so its events are never late."""
    return mj.fit(shifts(), method="mlp", window=WINDOW)


@pytest.fixture(scope="module")
def stays_folder(stays, tmp_path_factory):
    stays.save(folder := tmp_path_factory.mktemp("stays") / "model")
    return folder


def spans(events):
    return [tuple(event[:3]) for event in events]


def assert_same(events, expected):
    assert spans(events) == spans(expected)
    np.testing.assert_allclose([e[3] for e in events], [e[3] for e in expected], atol=1e-5)


def streamed(model, frames, **thresholds):
    stream = model.event_stream(**thresholds)
    return [event for frame in frames for event in stream(frame)] + stream.flush()


def assert_commands_give(expected, folder, file, *options):
    table = pd.read_csv(io.StringIO(invoke("predict", folder, file, "--events", *options).stdout))
    live = invoke("live", folder, "--replay", file, "--speed", "inf", "--events", "--json", *options)
    assert "Ready." in live.stderr
    for rows in (table.to_dict("records"), [json.loads(line) for line in live.stdout.splitlines()]):
        assert all(list(row) == ["path", "start", "end", "label", "confidence"] for row in rows)
        assert all(row.pop("path") == str(file) for row in rows)
        assert_same([tuple(row.values()) for row in rows], expected)


def test_the_thresholds_come_from_the_training_data(clip_robust, stays):
    """Frames have four points or more, a tap may be one frame, and the longest clip has 14."""
    assert clip_robust.event_rules == EventRules(3, 1, PAUSE + 2, 2 * 14, None)
    assert stays.event_rules == EventRules(3, WINDOW // 2, 2, 0, None)


@pytest.mark.parametrize("suffix", [".csv", ".dat"])
def test_each_gesture_is_one_event_and_stray_points_are_none(suffix, clip_robust, clip_folder, tmp_path):
    frames, truth = session(5, ["hold", "tap", "double", "swipe", "tap", "tap", "double"])
    events = clip_robust.events(recording := joined(frames))
    assert spans(events) == truth
    as_clips = [clip_robust.predict(recording.cut(start, end)).confidence[0] for start, end, _ in truth]
    np.testing.assert_allclose([event.confidence for event in events], as_clips, atol=1e-5)
    for given in (frames, with_empty(frames)):
        assert_same(streamed(clip_robust, given), events)
    write_frames(frames, file := tmp_path / f"session{suffix}")
    assert_commands_give(events, clip_folder, file)


def test_a_live_gesture_is_reported_as_soon_as_its_pause_has_passed(clip_robust):
    stream, (frames, truth) = clip_robust.event_stream(), session(6, ["double", "tap"])
    arrivals = [frame.number for frame in with_empty(frames) if stream(frame)]
    assert arrivals == [end + clip_robust.event_rules.pause for _, end, _ in truth]
    assert stream.flush() == []


def test_a_reset_and_endless_motion_both_end_a_gesture(clip_robust):
    rng = np.random.default_rng(0)
    frames = gesture(rng, "hold", 1, 12) + gesture(rng, "swipe", 1, 70)
    events = clip_robust.events(joined(frames))
    assert spans(events) == [(1, 12, "hold"), (1, 28, "swipe"), (29, 56, "swipe"), (57, 70, "swipe")]
    assert_same(streamed(clip_robust, frames), events)


@pytest.mark.parametrize(
    ("thresholds", "expected"),
    [
        ({}, [(1, 12), (40, 41)]),
        ({"min_points": 2}, [(1, 12), (25, 27), (40, 41)]),
        ({"min_points": 50}, []),
        ({"min_frames": 3}, [(1, 12)]),
        ({"pause": PAUSE / 10}, [(1, 4), (9, 12), (40, 41)]),
        ({"pause": (PAUSE + 1) / 10}, [(1, 12), (40, 41)]),
    ],
    ids=str,
)
def test_each_threshold_can_be_changed(thresholds, expected, clip_robust, clip_folder, tmp_path):
    rng = np.random.default_rng(0)
    faint = frames_of(rng, "swipe", [25, 26, 27], points=(2, 3))
    frames = gesture(rng, "double", 1, 12) + faint + gesture(rng, "tap", 40, 2)
    events = clip_robust.events(joined(frames), **thresholds)
    assert [event[:2] for event in events] == expected
    assert_same(streamed(clip_robust, frames, **thresholds), events)
    write_frames(frames, file := tmp_path / "session.csv")
    options = [f"--{name.replace('_', '-')}={value}" for name, value in thresholds.items()]
    assert_commands_give(events, clip_folder, file, *options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--pause 1", "--pause is a threshold of events. Add --events"),
        ("--events --min-points 0", "--min-points is 0"),
        ("--events --min-frames -1", "--min-frames is -1"),
        ("--events --pause nan", "--pause is nan"),
    ],
)
@pytest.mark.parametrize("command", [["predict"], ["live", "--replay"]], ids=["predict", "live"])
def test_a_bad_threshold_is_refused(command, options, message, stays_folder, tmp_path):
    write_frames(session(0, ["hold"])[0], file := tmp_path / "session.csv")
    with pytest.raises(mj.MordjaxError, match=message):
        invoke(command[0], stays_folder, *command[1:], file, *options.split())


def test_a_model_of_frame_labels_answers_for_the_last_frame_of_each_window(stays):
    recording = activities(9, STAYS[:4])
    assert stays.classes == ("pull", "push", "rest")
    assert stays.predict(recording).labels.tolist() == recording.labels[WINDOW - 1 :].tolist()
    (score,) = stays.evaluate(mj.Dataset((mj.Entry(recording),)))
    assert (score.micro_f1, score.windows, score.untested) == (1, 62 - WINDOW + 1, ("rest",))


@pytest.mark.parametrize("suffix", [".csv", ".dat"])
def test_each_stay_is_one_event_and_a_flicker_or_stray_points_none(suffix, stays, stays_folder, tmp_path):
    recording = activities(9, STAYS)
    events, frames = stays.events(recording), list(recording.frames())
    assert spans(events) == [(WINDOW, 20, "push"), (21, 62, "pull"), (93, 107, "pull"), (108, 127, "rest")]
    assert events[0].confidence == pytest.approx(stays.predict(recording.cut(1, 20)).confidence.mean())
    for given in (frames, with_empty(frames)):
        assert_same(streamed(stays, given), events)
    write_frames(frames, file := tmp_path / f"shift{suffix}")
    assert_commands_give(events, stays_folder, file)


def test_the_thresholds_decide_what_a_flicker_and_a_pause_are(stays):
    def labels(**thresholds):
        return " ".join(event.label for event in stays.events(activities(9, STAYS), **thresholds))

    assert labels(min_frames=2) == "push pull push pull pull rest"
    assert labels(pause=4) == "push pull rest"
    assert labels(min_points=50) == ""


def test_a_recording_too_short_for_a_window_has_no_event(stays):
    assert stays.events(activities(0, [("push", WINDOW - 1)])) == []


def test_the_script_that_measures_events(write_dataset, tmp_path, monkeypatch, capsys):
    """The two test recordings hold three stays each, and the next stay shows in three frames."""
    monkeypatch.setattr(mj, "fit", partial(mj.fit, method="mlp"), raising=False)
    write_dataset(shifts(), tmp_path)
    runpy.run_path(str(ROOT / "experiments" / "events.py"))["main"](str(tmp_path), window=WINDOW, seeds=1)
    assert capsys.readouterr().out.split()[-5:] == ["6", "6", "1.0", "0.3", "0.3"]
