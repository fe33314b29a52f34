"""`explain` finds a planted cause, and `embed` gives what the head answers from."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gestures import frames_of, joined
from manual import examples

import mordjax as mj
from mordjax.data import write_table


def log_odds(probability):
    return np.log(probability / (1 - probability))


def test_a_burst_of_speed_in_a_still_scene_is_found(robust, record):
    still = record("coin", numbers=range(100, 160), seed=70)
    in_burst = np.isin(still.frame_numbers, range(130, 136)).repeat(still.counts)
    moved = replace(
        still, channels=still.channels | {"velocity": still.channels["velocity"] + 0.8 * in_burst}
    )
    before, after = (robust.explain(recording, "Fan") for recording in (still, moved))
    assert after.label == "fan"
    assert set(after.frames.nlargest(4).index) <= set(range(130, 136))
    gained = (after.features - before.features).nlargest(3).index
    assert all(any(word in name for word in ("velocity", "speed", "doppler")) for name in gained)


def test_a_clip_is_explained_by_the_frames_and_the_features_that_tell_it(clip_robust):
    rng = np.random.default_rng(1)
    clip = joined(frames_of(rng, "rest", range(1, 5)) + frames_of(rng, "swipe", range(5, 9)))
    found = clip_robust.explain(clip, "swipe")
    assert found.frames.loc[5:].sum() > 2 * found.frames.loc[:4].sum() and found.frames.idxmax() >= 5
    assert any(word in found.features.index[0] for word in ("velocity", "doppler"))
    assert found.features.sum() == pytest.approx(found.frames.sum(), abs=1e-3)


def test_the_evidence_adds_up_to_the_difference_in_log_odds(robust, record):
    windows = [record(label, numbers=range(robust.window), seed=71) for label in ("coin", "wall")]
    warm = replace(robust, temperature=20.0)
    odds = [log_odds(warm.predict(window).probabilities[0, 0]) for window in windows]
    sums = [warm.explain(window, robust.classes[0]).features.sum() for window in windows]
    assert sums[0] - sums[1] == pytest.approx(odds[0] - odds[1], abs=1e-3) and odds[0] > odds[1]
    with pytest.raises(mj.MordjaxError, match="no class 'cat'"):
        robust.explain(windows[0], "cat")


def test_embeddings_are_the_encoders_for_each_prediction(robust, record):
    recording = record("fan", numbers=[*range(20), *range(100, 115)], seed=72)
    embeddings = robust.embed(recording)
    assert len(embeddings) == len(robust.predict(recording)) == 17
    np.testing.assert_allclose(embeddings[-1:], robust.embed(recording.cut(105, 114)), atol=1e-4)
    distances = np.linalg.norm(embeddings.mean(axis=0) - robust.novelty.centres, axis=1)
    assert robust.classes[distances.argmin()] == "fan"


def test_the_pages_example_runs(saved, record, tmp_path, monkeypatch, capsys, symlinks):
    monkeypatch.chdir(tmp_path)
    Path("model").symlink_to(saved)
    write_table(record("fan", numbers=range(12), seed=73), "new.csv")
    exec(examples("diagnosis", "python")[1], names := {"mj": mj})
    assert capsys.readouterr().out.startswith("For fan\n  features: ") and len(names["embeddings"]) == 3
