"""The teacher of `adapt`, on clusters whose classes are known."""

import jax
import numpy as np
import pytest
from mordjax.training.profile import Profile, matched_scaler, mix_trust
from mordjax.training.teacher import teach

from mordjax.features import Scaler
from mordjax.training import Hyper

CLASSES = 4
EVEN = np.full(CLASSES, 1 / CLASSES, np.float32)
compiled = jax.jit(teach)


def lesson_for(counts, source_mix=EVEN, cluster_weight=Hyper().cluster_weight):  # noqa: B008
    """Clean clusters, and a noisy head that leans towards class 0."""
    rng, truth = np.random.default_rng(0), np.repeat(np.arange(CLASSES), counts)
    embeddings = np.eye(CLASSES, 8)[truth] + rng.normal(0, 0.1, (len(truth), 8))
    logits = 2 * np.eye(CLASSES)[truth] + rng.normal([0.6, 0, 0, 0], 0.8, (len(truth), CLASSES))
    profile = Profile(None, None, source_mix, None, None)
    lesson = compiled(embeddings, logits, np.eye(CLASSES, 8).mean(axis=0), profile, cluster_weight)
    return truth, logits.argmax(axis=1), jax.device_get(lesson)


@pytest.mark.parametrize(
    "counts",
    [(100, 100, 100, 100), (20, 40, 60, 280), (0, 0, 200, 200)],
    ids=["even", "skewed", "two missing"],
)
def test_clusters_mend_the_heads_mistakes_whatever_the_mix(counts):
    truth, head, lesson = lesson_for(counts)
    assert (head == truth).mean() < 0.9
    assert (lesson.labels == truth).mean() > 0.95
    np.testing.assert_allclose(lesson.mix, np.divide(counts, 400), atol=0.05)


def test_cluster_weight_0_leaves_the_heads_answers():
    _, head, lesson = lesson_for((20, 40, 60, 280), cluster_weight=0.0)
    np.testing.assert_array_equal(lesson.labels, head)


def test_a_class_that_the_source_lacks_is_never_taught():
    _, head, lesson = lesson_for((100,) * 4, source_mix=np.float32([0, 1, 1, 1]) / 3)
    assert 0 in head and 0 not in lesson.labels


def test_doubt_drops_the_same_share_of_a_rare_class_and_a_common_one():
    *_, lesson = lesson_for((20, 40, 60, 280))
    kept = np.asarray(lesson.weights(0.5, 0.0)).sum(axis=0)
    np.testing.assert_allclose(kept, 400 * lesson.mix / 2, atol=1.01)


def test_matched_scaling_undoes_a_shift_but_not_a_missing_class():
    means = np.float32([[-1.2], [-0.4], [0.4], [1.2]])
    profile = Profile(Scaler(np.float32([10]), np.float32([0.5])), None, EVEN, means, means**2 + 0.2)
    frames = np.float32([[10], [14]])
    shifted = matched_scaler(profile, (np.float32([3]), np.float32([1])), EVEN)
    np.testing.assert_allclose(shifted(frames + 6), profile.scaler(frames), atol=1e-5)
    partial = matched_scaler(profile, (np.float32([0.8]), np.float32([0.36])), np.float32([0, 0, 0.5, 0.5]))
    np.testing.assert_allclose(partial(frames), profile.scaler(frames), atol=1e-5)


def test_a_class_that_fills_the_target_is_not_split_between_spare_components():
    _, head, lesson = lesson_for((0, 400, 0, 0))
    assert (lesson.labels == head).all()


@pytest.mark.parametrize(
    ("mix", "trust"), [((0.25, 0.25, 0.25, 0.25), 1), ((0.5, 0.25, 0.25, 0), 0.5), ((0.5, 0.5, 0, 0), 0)]
)
def test_adaptation_fades_out_as_the_mix_leaves_the_sources(mix, trust):
    source = Profile(None, None, np.full(4, 0.25), None, None)
    assert mix_trust(source, np.array(mix)) == pytest.approx(trust, abs=1e-5)
