"""Models of range profiles and of the empty scene: in files, live, saved and exported."""

import json
from dataclasses import replace
from itertools import product

import jax
import numpy as np
import onnxruntime
import pytest
from typer.testing import CliRunner

import mordjax as mj
from mordjax.capture import encode_frame
from mordjax.classifier.network import blank_network
from mordjax.cli.app import app
from mordjax.data.auditing import mismatch_notes
from mordjax.data.ranges import DataRanges
from mordjax.features import ProfileFeatures, featurize
from mordjax.features.profile import MOVES

WINDOW, FRAMES = 6, 24
RANGES = np.arange(32, dtype=np.float32) * 0.05
ECHOES = {"cup": (12, 0.2), "tin": (24, 0.2), "plant": (12, 3.0)}
"""Each one's level over the empty scene, and its flicker, in dB."""


def look(label, place, seed, gain=0.0):
    """A thing in a place with clutter of its own. The points say nothing of the class."""
    rng, (level, flicker) = np.random.default_rng(seed), ECHOES.get(label, (0, 0))
    levels = 40 + gain + 10 * np.random.default_rng(place).random(32) + rng.normal(0, 0.2, (FRAMES, 32))
    levels[:, (near := rng.integers(10, 16)) : near + 3] += rng.normal(level, flicker, (FRAMES, 3))
    x, y, z = rng.normal([[0], [1], [0]], 0.1, (3, 3 * FRAMES))
    return mj.Recording.from_points(
        np.repeat(np.arange(FRAMES), 3),
        {"x": x, "y": y, "z": z},
        name=f"{label}-{place}-{seed}.csv",
        profile=mj.RangeProfile(levels, RANGES),
    )


@pytest.fixture(scope="module")
def objects():
    things = [mj.Entry(look(label, 1, i), label) for i, (label, _) in enumerate(product(ECHOES, range(5)))]
    return mj.Dataset((*things, mj.Entry(look("nothing", 1, 99), background=True)))


@pytest.fixture(scope="module")
def model(objects):
    return mj.fit(objects, window=WINDOW, channels="profile")


@pytest.fixture(scope="module")
def elsewhere():
    """Another place's clutter, and 9 dB more gain."""
    return look("plant", 2, 100, gain=9), look("nothing", 2, 101, gain=9)


def with_features(model, featurizer):
    """A model of other features, with random weights. It shows whether two paths agree without training."""
    rng, recogniser = np.random.default_rng(0), mj.get_method("tcn").recogniser(len(model.classes))
    blank = blank_network(recogniser, featurizer, WINDOW)
    params = jax.tree.map(lambda x: rng.normal(0, 0.1, x.shape).astype(np.float32), blank.params)
    network = replace(blank, params=params, scaler=blank.scaler._replace(gain=blank.scaler.gain + 0.05))
    return replace(
        model, featurizer=featurizer, network=network, keeps_empty_frames=False, ranges=DataRanges({})
    )


@pytest.fixture(scope="module", params=["profile", "points and profile", "rebuilt"])
def variant(request, model):
    if request.param == "profile":
        return model
    profile = replace(model.profile_features, from_points=tuple("xyz") if request.param == "rebuilt" else ())
    return with_features(model, mj.get_method("robust").featurizer(("x", "y", "z"), profile))


def test_the_empty_scene_cancels_clutter_and_gain(model):
    nothing = look("nothing", 2, 101, gain=9)
    for seed, label in enumerate(ECHOES):
        answers = model.predict(look(label, 2, 200 + seed, gain=9), background=nothing)
        assert (answers.labels == label).mean() > 0.9


def test_a_model_says_what_it_needs(model, robust, elsewhere):
    seen, nothing = elsewhere
    assert model.needs_background and "needs the empty scene" in repr(model)
    for ask in (lambda: model.predict(seen), model.stream, lambda: model.events(seen)):
        with pytest.raises(mj.MordjaxError, match="--background FILE"):
            ask()
    with pytest.raises(mj.MordjaxError, match="has no range profile"):
        model.predict(replace(seen, profile=None), background=nothing)
    with pytest.raises(mj.MordjaxError, match="trained without the empty scene"):
        robust.predict(seen, background=nothing)


def test_another_level_is_noted(model):
    with pytest.warns(mj.DataWarning, match="range profile is about"):
        model.predict(look("cup", 1, 7, gain=40), background=look("nothing", 1, 8, gain=10))


def test_an_empty_scene_at_another_level_is_noted(model, objects):
    loud = look("nothing", 1, 8, gain=10)
    with pytest.warns(mj.DataWarning, match="under its empty scene"):
        model.predict(look("cup", 1, 7), background=loud)
    with pytest.warns(mj.DataWarning, match="its empty scene is about"):
        model.predict(look("cup", 1, 7), background=look("nothing", 1, 8, gain=-30))
    mismatched = objects.with_recordings([replace(e.recording, background=loud) for e in objects.entries])
    assert any("under its empty scene" in note for note in mismatch_notes(mismatched))


def test_a_profile_that_ends_early_is_refused_and_noted_in_training(model, objects):
    first, *others = (entry.recording for entry in objects.entries)
    short = replace(first, profile=mj.RangeProfile(first.profile.levels[:, :10], RANGES[:10]))
    with pytest.raises(mj.MordjaxError, match=r"from 0 to 0\.45 m, and the model needs 0 to 1\.55 m"):
        model.predict(short)
    assert any("10 bins" in note for note in mismatch_notes(objects.with_recordings([short, *others])))


def test_the_stream_gives_the_answers_of_the_file(variant, elsewhere):
    seen, nothing = elsewhere
    seen = replace(
        seen, channels={**seen.channels, "snr": np.full(3 * FRAMES, 50, np.float32)}
    )  # It is not used.
    stream, expected = variant.stream(background=nothing), variant.predict(seen, background=nothing)
    answers = [answer for answer in map(stream, seen.frames()) if answer.label]
    assert [answer.label for answer in answers] == list(expected.labels)
    np.testing.assert_allclose([answer.confidence for answer in answers], expected.confidence, atol=1e-3)


def test_onnx_gives_the_answers_of_the_file(variant, elsewhere, tmp_path):
    seen, nothing = elsewhere
    variant.export(tmp_path / "model.onnx")
    session, profile = onnxruntime.InferenceSession(tmp_path / "model.onnx"), variant.profile_features
    given = {
        "points": np.column_stack([seen.channels[axis][3 : 3 + 3 * WINDOW] for axis in "xyz"]),
        "frame": np.repeat(np.arange(WINDOW, dtype=np.int32), 3),
        "steps": np.ones(WINDOW, np.int32),
        "profile": profile.levels_of(seen)[: 1 + WINDOW],
        "background": profile.levels_of(nothing).mean(axis=0),
    }
    found, _ = session.run(None, {each.name: given[each.name] for each in session.get_inputs()})
    np.testing.assert_allclose(found, variant.predict(seen, background=nothing).probabilities[1], atol=1e-3)


def test_a_saved_model_gives_the_same_answers(variant, elsewhere, tmp_path):
    seen, nothing = elsewhere
    variant.save(tmp_path / "model")
    answers = (
        each.predict(seen, background=nothing) for each in (variant, mj.load_model(tmp_path / "model"))
    )
    np.testing.assert_array_equal(*(each.probabilities for each in answers))


def test_a_stay_is_one_event_in_a_file_and_live(model, elsewhere):
    seen, nothing = elsewhere
    stream, events = model.event_stream(background=nothing), model.events(seen, background=nothing)
    live = [event for frame in seen.frames() for event in stream(frame)] + stream.flush()
    assert (
        [event[:3] for event in events]
        == [event[:3] for event in live]
        == [(WINDOW - 1, FRAMES - 1, "plant")]
    )


def test_an_empty_scene_makes_no_event_and_ends_a_stay(model, elsewhere):
    (seen, nothing), later = elsewhere, look("nothing", 2, 102, gain=9)
    assert model.events(later, background=nothing) == []
    stream = model.event_stream(background=nothing)
    frames = [*later.frames(), *seen.frames(), *later.frames()]
    live = [event for i, frame in enumerate(frames) for event in stream(frame._replace(number=i))]
    assert (live[-1].label, live[-1].end, stream.flush()) == ("plant", 2 * FRAMES - 1, [])
    assert live[0].start >= FRAMES


def test_the_commands_take_a_background(model, elsewhere, tmp_path):
    model.save(folder := tmp_path / "model")
    seen, nothing = paths = tmp_path / "seen.dat", tmp_path / "nothing.dat"
    for path, recording in zip(paths, elsewhere, strict=True):
        frames = (f._replace(channels={**f.channels, "velocity": np.zeros(3)}) for f in recording.frames())
        path.write_bytes(b"".join(map(encode_frame, frames)))

    def run(*words):
        return (
            CliRunner()
            .invoke(app, [*map(str, words), "--background", str(nothing)], catch_exceptions=False)
            .output
        )

    assert f"{seen}: plant" in run("predict", folder, seen)
    last = run("live", folder, "--replay", seen, "--speed", "inf", "--json").splitlines()[-1]
    assert json.loads(last)["label"] == "plant"


def test_a_moved_view_follows_the_radar_equation():
    profile, floor = ProfileFeatures(32, tuple(RANGES.tolist()), True), np.full((1, 32), 40, np.float32)
    levels = floor + 20 * (np.arange(32) == 10).astype(np.float32)
    moved, _ = profile.moved(levels, levels, floor, np.float32([2, 1]))
    np.testing.assert_allclose(moved[0], 40 + (21 - 40 * np.log10(2)) * (np.arange(32) == 20), atol=1e-4)


def test_features_do_not_depend_on_the_gain(model):
    quiet, loud = (
        replace(look("tin", 1, 5, gain), background=look("nothing", 1, 6, gain)) for gain in (0, 9)
    )
    features = [featurize(model.featurizer, [recording], len(MOVES))[:, 0] for recording in (quiet, loud)]
    np.testing.assert_allclose(*features, atol=1e-3)
