"""A model and a radar at different frame rates."""

import json
from dataclasses import replace

import numpy as np
import pytest
from gestures import joined, session, with_empty

import mordjax as mj
from mordjax.classifier.scores import LEARNED

pytestmark = pytest.mark.filterwarnings("ignore::mordjax.errors.DataWarning")


def doubled(recording):
    """What a radar would send at twice the rate, if nothing moved in between."""
    frames = [mj.Frame(2 * number + i, channels) for number, channels in recording.frames() for i in (0, 1)]
    return replace(joined(frames, recording.name), frame_period=0.05)


def test_a_faster_radar_gets_the_same_answers_under_its_own_frame_numbers(robust, record):
    model, recording = replace(robust, frame_period=0.1), record("fan", seed=99)
    expected = model.predict(recording)
    with pytest.warns(mj.DataWarning, match="frames were left out"):
        found = model.predict(doubled(recording))
    np.testing.assert_array_equal(found.probabilities, expected.probabilities)
    np.testing.assert_array_equal(found.frames, 2 * expected.frames)
    assert len(robust.predict(doubled(recording))) == 91  # Its own period was only assumed.


@pytest.mark.parametrize(("period", "step"), [(0.033, 1), (0.25, 1), (0.025, 2)])
def test_a_stream_resamples_as_a_file_does(robust, record, period, step):
    numbers = [step * number + 1 for number in (*range(50), *range(53, 70), *range(5, 45))]
    model, recording = replace(robust, frame_period=0.1), record("fan", numbers=numbers, seed=99)
    expected = model.predict(replace(recording, frame_period=period))
    answers = iter(map(model.stream(frame_period=period), recording.frames()))
    for frame, confidence in zip(expected.frames, expected.confidence, strict=True):
        answer = next(answer for answer in answers if answer.frame == frame)
        assert answer.confidence == pytest.approx(confidence, abs=1e-5)


@pytest.mark.parametrize("period", [0.07, 0.13])
def test_events_keep_the_radars_frame_numbers(clip_robust, period):
    model, (frames, truth) = (
        replace(clip_robust, frame_period=0.1),
        session(3, ["hold", "double", "hold"], 30),
    )
    events = model.events(replace(joined(frames), frame_period=period), min_frames=3, pause=0.7)
    np.testing.assert_allclose([event[:2] for event in events], [row[:2] for row in truth], atol=1)
    stream = model.event_stream(frame_period=period, min_frames=3, pause=0.7)
    live = [event for frame in with_empty(frames) for event in stream(frame)] + stream.flush()
    assert [event[:3] for event in live] == [event[:3] for event in events]


def test_training_brings_recordings_to_one_rate(fit, lab, edit, cnn, same):
    def at_two_rates(entry):
        slow = replace(entry.recording, frame_period=0.1)
        return {"recording": doubled(slow) if entry.label == "fan" else slow}

    mixed = edit(lab, at_two_rates)
    model = fit(mixed, method="cnn")
    assert same(replace(model, learned=cnn.learned), cnn)
    assert "Brought to a frame every 0.1 s" in str(model)
    scores = {score.measured_on: score for score in model.evaluate(mixed.where(height=7))}
    assert scores[LEARNED].recordings == 9
    assert scores[LEARNED].windows == 9 * 41


def test_retargeting_keeps_the_models_rate(robust, lab, edit, same):
    model, place = replace(robust, frame_period=0.1), lab.where(height=53)
    moved = model.retarget(edit(place, lambda entry: {"recording": doubled(entry.recording)}))
    assert moved.frame_period == 0.1 and same(moved, model.retarget(place))


def test_a_stored_model_knows_whether_its_period_was_assumed(robust, record, tmp_path):
    faster = doubled(record("fan", seed=99))
    replace(robust, frame_period=0.1).save(tmp_path / "model")
    assert len(mj.load_model(tmp_path / "model").predict(faster)) == 41
    (description,) = (tmp_path / "model").glob("*.json")
    older = json.loads(description.read_text())
    del older["frame_period_known"]
    description.write_text(json.dumps(older))
    assert len(mj.load_model(tmp_path / "model").predict(faster)) == 91


def test_a_faster_radar_gets_the_same_explanation_under_its_own_frame_numbers(robust, record):
    model, recording = replace(robust, frame_period=0.1), record("fan", numbers=range(11), seed=99)
    expected, found = model.explain(recording), model.explain(doubled(recording))
    np.testing.assert_array_equal(found.features, expected.features)
    np.testing.assert_array_equal(found.frames.loc[2 * expected.frames.index], expected.frames)
    assert not found.frames.iloc[1::2].any()
    np.testing.assert_array_equal(model.embed(doubled(recording)), model.embed(recording))


@pytest.mark.parametrize("period", [0.04, 0.25])
def test_stays_at_another_rate_are_those_of_a_stream(robust, record, period):
    model, recording = replace(robust, frame_period=0.1), record("fan", numbers=range(3, 90), seed=99)
    events, stream = model.events(replace(recording, frame_period=period)), model.event_stream(None, period)
    live = [event for frame in recording.frames() for event in stream(frame)] + stream.flush()
    assert events and [event[:3] for event in events] == [event[:3] for event in live]
    assert events[0].confidence == pytest.approx(live[0].confidence, abs=1e-5)
