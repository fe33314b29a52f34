"""Large datasets and runs. The limits are lowered, so that small data takes their paths."""

import chex
import jax
import numpy as np
import pytest

from mordjax import Recording, fit, get_method
from mordjax.data import Split
from mordjax.data.frames import covered_frames
from mordjax.features import (
    ClipFeatures,
    Featurizer,
    ProfileFeatures,
    SceneFeatures,
    featurize,
)
from mordjax.features.augment import augment_windows
from mordjax.features.on_demand import OnDemand, on_demand
from mordjax.recording import RangeProfile
from mordjax.training import Batch, Task, pack
from mordjax.training.batching import Layout
from mordjax.training.thinning import thinned, training_frames

NONE = np.zeros(0, np.int32)


@pytest.fixture
def lower(monkeypatch):
    def set_limits(**limits):
        for name, value in limits.items():
            for module in MODULES[name].split():
                monkeypatch.setattr(f"mordjax.{module}.{name}", value)

    return set_limits


MODULES = {
    "MAX_FRAMES": "training.thinning",
    "UNLABELLED_FRAMES": "training.thinning",
    "ALL_VIEWS_FRAMES": "training.packing",
    "LARGE_DATASET": "training.batching pipeline.workload",
    "HELD_BYTES": "pipeline.workload",
    "PIECE_FRAMES": "training.packing",
    "KEPT_EMBEDDINGS": "training.eval_data",
    "LARGE_DEVICE_BYTES": "training.batching",
}


@pytest.mark.parametrize("is_clips", [False, True])
def test_features_on_demand_are_those_of_the_whole(is_clips):
    rng, recordings = np.random.default_rng(0), []
    for _ in range(3):
        numbers = np.cumsum(rng.choice([1, 2, 90], 30, p=[0.7, 0.2, 0.1]))
        frame = np.repeat(numbers, rng.integers(1, 12, 30))
        points = dict(zip("xyz", rng.uniform(0.5, 2, (3, len(frame))), strict=True))
        profile = RangeProfile(rng.normal(40, 5, (30, 16)).astype(np.float32), None)
        recordings.append(Recording.from_points(frame, points, profile=profile))
    featurizer = SceneFeatures(Featurizer.for_channels("paper", "xyz"), ProfileFeatures(16, None))
    featurizer = ClipFeatures(featurizer) if is_clips else featurizer
    whole, wanted = featurize(featurizer, recordings, 2), rng.integers(90, size=(6, 5))
    assert not np.array_equal(whole[:, 1], whole[:, 2])
    for i, view in enumerate(on_demand(featurizer, recordings, 2)):
        np.testing.assert_array_equal(view[wanted], whole[wanted, i])


@pytest.mark.parametrize("window", [1, 10, "clip"])
def test_thinning_keeps_to_its_limit_and_keeps_every_class_in_its_share(window, lower):
    lower(MAX_FRAMES=20_000, UNLABELLED_FRAMES=4_000)
    frames = np.arange(200_000, dtype=np.int32)
    # Classes that alternate would trap a fixed stride, and one has a single example.
    labels, starts = frames // 200 % 2, frames[frames % 200 <= 190]
    labels[50_000] = 2
    if window == "clip":
        starts, window = frames[::10], np.where(frames % 10, 0, 10).astype(np.int32)
    source, target = starts[starts < 100_000], starts[starts >= 100_000]
    split = Split(source, target, target[:100], NONE, NONE)
    seen = thinned(get_method("adapt@1"), split, labels, window)
    assert 18_000 < training_frames(seen, window) <= 20_000
    np.testing.assert_array_equal(seen.labelled, split.labelled)
    assert 2 in labels[seen.source]
    for part in (seen.source, seen.target):
        assert np.mean(labels[part] == 1) == pytest.approx(0.5, abs=0.1)
        assert np.mean(part % 100_000 < 50_000) == pytest.approx(0.5, abs=0.1)


def test_a_large_run_holds_its_own_frames_once_plain_and_once_degraded(lower):
    lower(MAX_FRAMES=3_000, UNLABELLED_FRAMES=500, ALL_VIEWS_FRAMES=1_000)
    method, rng = get_method("adapt@10"), np.random.default_rng(0)

    def packed(gap):
        """Test frames lie between the source's two halves, and the target's labels are hidden or random."""
        kept = np.r_[:4_000, 4_000 + gap : 12_000 + gap].astype(np.int32)
        frames, labels = np.full((12_000 + gap, 6, 2), np.nan, np.float32), rng.integers(3, size=12_000 + gap)
        frames[kept, :, 0], frames[kept, :, 1] = np.arange(12_000)[:, None], np.arange(6)
        labels[kept[:9_000]] = np.arange(9_000) // 1_000 % 3
        starts = kept[np.arange(12_000) % 1_000 < 996]
        split = Split(starts[: 8 * 996], starts[8 * 996 :], starts[8 * 996 : 9 * 996], NONE, NONE)
        return pack(method, frames, labels, split, 5)

    data = packed(7)
    chex.assert_trees_all_equal(data, packed(333))
    plain, degraded = data.frames
    used = covered_frames(np.union1d(data.source.starts, data.labelled.starts), 5)
    np.testing.assert_array_equal(plain[:, 0], degraded[:, 0])
    assert not plain[:, 1].any() and set(degraded[used, 1]) == {1, 2, 3, 4, 5}
    for stream in (data.source, data.labelled, data.target):
        firsts = plain[stream.starts[: stream.count], 0]
        np.testing.assert_array_equal(plain[stream.starts[: stream.count] + 4, 0], firsts + 4)
        if stream.labels is not None:
            np.testing.assert_array_equal(stream.labels[: stream.count], firsts // 1_000 % 3)


def test_one_degraded_view_is_drawn_as_often_as_the_five_that_it_stands_for():
    def drawn(views):
        frames = np.minimum(np.arange(views, dtype=np.float32), 1).reshape(-1, 1, 1)
        rest = np.zeros(300, np.int32), 1, 1, np.zeros(1), np.zeros((1, 1))
        return jax.jit(lambda x: augment_windows(jax.random.key(0), x, *rest, copies=5))(frames)

    np.testing.assert_array_equal(found := drawn(2), drawn(6))
    assert found.mean() == pytest.approx(5 / 6, abs=0.06)


def test_a_large_datasets_runs_take_turns_and_give_the_same_answers(objects, make_trainer, lower):
    trainer = make_trainer(objects, "mlp")
    runs = [trainer.run(seed) for seed in range(5)]
    expected = trainer.train(runs)
    lower(LARGE_DATASET=0, LARGE_DEVICE_BYTES=1, PIECE_FRAMES=100, KEPT_EMBEDDINGS=2)
    frames = on_demand(trainer.task.featurizer, trainer.timeline.recordings, 0)
    batch = Batch(trainer.task, frames, trainer.labels, runs)
    assert (batch.layout.devices, batch.layout.buffers, batch.layout.eval_size.frames) == (1, 1, 0)
    for outcome, usual in zip(batch, expected, strict=True):
        chex.assert_trees_all_close(outcome.trained, usual.trained, atol=1e-5)
        for found, wanted in zip(outcome[2:4], usual[2:4], strict=True):
            np.testing.assert_allclose(found.logits, wanted.logits, atol=1e-4)
            np.testing.assert_allclose(found.embeddings, wanted.embeddings[[0, -1]], atol=1e-4)


def test_a_model_is_the_same_from_features_on_demand(objects, lower, monkeypatch):
    def model():
        return fit(objects, {"place": "near"}, method="mlp", window=12, steps=20)

    expected, asked, compute = model(), [], OnDemand.__getitem__
    lower(LARGE_DATASET=0, HELD_BYTES=0, PIECE_FRAMES=100)
    monkeypatch.setattr(OnDemand, "__getitem__", lambda *x: asked.append(x[1].size) or compute(*x))
    found = model()
    assert 0 < max(asked) <= 100 + 12 and found.scores == expected.scores
    chex.assert_trees_all_equal(
        (found.network.params, found.memento), (expected.network.params, expected.memento)
    )
    chex.assert_trees_all_close(found.novelty, expected.novelty, rtol=1e-3, atol=1e-4)


def test_a_million_frames_are_laid_out_in_little_memory(objects, make_trainer):
    trainer, starts = make_trainer(objects, "mlp"), np.arange(1_000_000 - 40, dtype=np.int32)
    task = Task(Featurizer.for_channels("full", ("x", "y", "z", "doppler", "snr")), 40, 3)
    split = Split(starts, NONE, NONE, NONE, NONE)
    runs = [trainer.run(seed)._replace(method=get_method("robust"), split=split) for seed in range(2)]
    layout = Layout(task, np.zeros(1_000_000, np.int32), runs, 40)
    assert layout.buffers * layout.chunk * layout.views * layout.capacity * layout.frame_bytes < 300e6 * max(
        jax.local_device_count(), 2
    )
