"""Pseudo-labels, on clusters whose classes are known, and self-training in a run."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from mordjax.adaptation import SourceStats, pseudo_label
from mordjax.adaptation.source_stats import matched_scaler, mix_trust
from mordjax.features import Scaler
from mordjax.training import Hyper, pack, train

CLASSES = 4
EVEN = np.full(CLASSES, 1 / CLASSES, np.float32)
compiled = jax.jit(pseudo_label)


def labels_for(counts, source_mix=EVEN, cluster_weight=Hyper().cluster_weight):  # noqa: B008
    """Clean clusters, and a noisy head that leans towards class 0."""
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(CLASSES), counts)
    embeddings = np.eye(CLASSES, 8)[truth] + rng.normal(0, 0.1, (len(truth), 8))
    logits = 2 * np.eye(CLASSES)[truth] + rng.normal([0.6, 0, 0, 0], 0.8, (len(truth), CLASSES))
    found = compiled(embeddings, logits, np.eye(CLASSES, 8).mean(axis=0), source_mix, cluster_weight)
    return truth, logits.argmax(axis=1), jax.device_get(found)


@pytest.mark.parametrize(
    "counts",
    [(100, 100, 100, 100), (20, 40, 60, 280), (0, 0, 200, 200)],
    ids=["even", "skewed", "two missing"],
)
def test_clusters_fix_the_heads_mistakes_whatever_the_mix(counts):
    truth, head, found = labels_for(counts)
    assert (head == truth).mean() < 0.9
    assert (found.labels == truth).mean() > 0.95
    np.testing.assert_allclose(found.mix, np.divide(counts, 400), atol=0.05)


def test_cluster_weight_0_leaves_the_heads_answers():
    _, head, found = labels_for((20, 40, 60, 280), cluster_weight=0.0)
    np.testing.assert_array_equal(found.labels, head)


def test_a_class_that_the_source_lacks_is_never_a_pseudo_label():
    _, head, found = labels_for((100,) * 4, source_mix=np.float32([0, 1, 1, 1]) / 3)
    assert 0 in head and 0 not in found.labels


def test_a_rare_class_and_a_common_one_lose_the_same_share():
    *_, found = labels_for((20, 40, 60, 280))
    kept = np.asarray(found.weights(0.5, 0.0)).sum(axis=0)
    np.testing.assert_allclose(kept, 400 * found.mix / 2, atol=1.01)


def test_matched_scaling_undoes_a_shift_but_not_a_missing_class():
    means = np.float32([[-1.2], [-0.4], [0.4], [1.2]])
    stats = SourceStats(Scaler(np.float32([10]), np.float32([0.5])), None, EVEN, means, means**2 + 0.2)
    frames = np.float32([[10], [14]])
    shifted = matched_scaler(stats, (np.float32([3]), np.float32([1])), EVEN)
    np.testing.assert_allclose(shifted(frames + 6), stats.scaler(frames), atol=1e-5)
    partial = matched_scaler(stats, (np.float32([0.8]), np.float32([0.36])), np.float32([0, 0, 0.5, 0.5]))
    np.testing.assert_allclose(partial(frames), stats.scaler(frames), atol=1e-5)


def test_a_class_that_fills_the_target_is_not_split_between_spare_components():
    _, head, found = labels_for((0, 400, 0, 0))
    assert (found.labels == head).all()


@pytest.mark.parametrize(
    ("mix", "trust"), [((0.25, 0.25, 0.25, 0.25), 1), ((0.5, 0.25, 0.25, 0), 0.5), ((0.5, 0.5, 0, 0), 0)]
)
def test_adaptation_fades_out_as_the_mix_leaves_the_sources(mix, trust):
    source = SourceStats(None, None, np.full(4, 0.25), None, None)
    assert mix_trust(source, np.array(mix)) == pytest.approx(trust, abs=1e-5)


@pytest.fixture(scope="module")
def losses(objects, make_trainer):
    """Of 19 steps in 10 rounds: alone, and beside a loss that has no gradient and counts the steps."""
    trainer = make_trainer(objects, "mlp+selftrain@10")
    alone = replace(trainer.method, steps=19)
    data = pack(alone, trainer.frames, trainer.labels, trainer.run(0).split(), trainer.task.window)

    def run(method):
        return np.asarray(jax.jit(lambda *x: train(method, trainer.task, *x).losses)(jax.random.key(0), data))

    return run(alone), run(replace(alone, loss=lambda step: 19 * step.progress))


def test_steps_that_the_rounds_do_not_divide_are_all_taken(losses):
    alone, counted = losses
    assert (counted - alone).round().tolist() == list(range(19))


def test_leaving_the_target_out_of_warm_up_rounds_changes_nothing(losses):
    """Beside a loss, the target goes through the network in every round."""
    alone, counted = losses
    np.testing.assert_allclose(counted - np.arange(19), alone, rtol=1e-3)
