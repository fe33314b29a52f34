"""The kernel, how an ensemble's members share its answer, and when it keeps its self-training."""

from dataclasses import replace

import jax
import numpy as np
import pytest

from mordjax import Recording, get_method
from mordjax.adaptation import SourceStats
from mordjax.features import Featurizer, Scaler, featurize
from mordjax.models import TCN
from mordjax.models.kernel import fit_kernel, kernel_scores
from mordjax.models.networks import ADAPTED_SHARES, FAR, NEAR, SHARES, blend
from mordjax.training import RunData, Stream, Task, train
from mordjax.training.sampling import _gain_group

PROTOTYPES = 512


def rings(count, seed):
    """Two classes that no straight line divides, among statistics that say nothing."""
    rng = np.random.default_rng(seed)
    labels, statistics = rng.integers(2, size=count), rng.normal(size=(count, 6)).astype(np.float32)
    statistics[:, 0] = rng.normal(np.where(labels, 1, rng.choice([-3, 3], count)), 0.3)
    return statistics, labels


@pytest.fixture(scope="module")
def fit():
    compiled = jax.jit(fit_kernel, static_argnums=3)
    return lambda statistics, labels: compiled(statistics, labels, np.arange(PROTOTYPES) < 300, 2, 300.0)


def test_the_kernel_learns_and_knows_what_is_far(fit):
    params, (statistics, labels) = fit(*rings(PROTOTYPES, 0)), rings(200, 1)
    scores, distance = kernel_scores(params, statistics)
    assert (scores.argmax(axis=1) == labels).mean() > 0.95
    assert distance.max() < NEAR < kernel_scores(params, statistics + 30)[1].min()


def test_unused_rows_change_nothing(fit):
    (statistics, labels), (others, other_labels) = rings(PROTOTYPES, 0), rings(PROTOTYPES, 2)
    others[:300], other_labels[:300] = statistics[:300], labels[:300]
    answers = [
        kernel_scores(fit(*rows), statistics[-50:]) for rows in [(statistics, labels), (others, other_labels)]
    ]
    for one, other in zip(*answers, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


def test_a_drift_that_the_kernel_was_told_of_leaves_a_window_near():
    drift, used = np.float32([0, 6, 6, 6, 0, 0]), np.arange(PROTOTYPES) < 300
    (statistics, labels), fit = rings(PROTOTYPES, 0), jax.jit(fit_kernel, static_argnums=3)
    statistics[:, 1:4] += labels[:, None] * np.float32([1, -1, 0.5])
    told, untold = (fit(statistics, labels, used, 2, 300.0, known) for known in (drift, 0 * drift))
    moved = statistics[300:] + drift
    assert (kernel_scores(told, moved)[0].argmax(axis=1) == labels[300:]).mean() > 0.95
    assert np.median(kernel_scores(told, moved)[1]) < np.median(kernel_scores(untold, moved)[1]) / 2


def test_the_specialists_answer_at_home_and_the_general_network_elsewhere():
    general, specialist = np.float32([[4, 0]] * 2), np.float32([[0, 4]] * 2)
    arguments = general, specialist, specialist / 4, np.float32([NEAR, FAR]), np.float32(SHARES)
    home, elsewhere = blend(*arguments, 1.0)
    assert home.argmax() == 1
    np.testing.assert_allclose(elsewhere, general[1], atol=1e-5)
    np.testing.assert_array_equal(blend(*arguments, 0.0), general)


def test_a_frames_waves_tell_two_clouds_with_the_same_moments_apart():
    """Two points that swap their speeds: every axis keeps its mean, deviation and extremes."""
    place = {"x": [-0.2, 0.2, -0.2, 0.2], "y": [1.0] * 4, "z": [0.0] * 4, "velocity": [1, -1, -1, 1]}
    recording = Recording.from_points([0, 0, 1, 1], place)
    featurizer = Featurizer.for_channels("full", tuple(place))
    differs = np.abs(np.diff(featurize(featurizer, [recording]), axis=0)[0]) > 0.05
    is_wave = np.char.find(featurizer.names, "wave") >= 0
    assert differs[is_wave].mean() > 0.5 and not differs[featurizer.absolute & ~is_wave].any()


def test_a_change_of_gain_shifts_every_level_by_the_same_decibels():
    featurizer = Featurizer.for_channels("full", ("x", "y", "snr"))
    nuisance, gain = np.random.default_rng(0).uniform(0.1, 1, (2, len(featurizer.names))).astype(np.float32)
    stats = SourceStats(Scaler(0 * gain, gain), nuisance, None, None, None)
    decibels = np.asarray(_gain_group(Task(featurizer, 8, 2), stats)) * nuisance / gain
    steadiest = (nuisance / gain)[featurizer.is_level].min()
    np.testing.assert_allclose(decibels, 2 * steadiest * featurizer.is_level, rtol=1e-4)
    assert featurizer.is_level.sum() > 3


@pytest.fixture(scope="module")
def adapt():
    """Runs on ready-made features: three classes along the first, and a target that has moved along it."""
    method = replace(get_method("adapt"), encoder=TCN(16), copies=0, steps=300)
    task, rows = Task(Featurizer.for_channels("full", ("a", "b")), 8, 3), np.arange(600, dtype=np.int32)
    run = jax.jit(lambda data: train(method, task, jax.random.key(0), data))

    def on(shift, noise, target_classes=3, has_labels=False):
        labels = np.r_[rows // 200, rows * target_classes // 600]
        frames = np.random.default_rng(0).normal(0, noise, (1, 1200, 2)).astype(np.float32)
        frames[0, :, 0] += labels + np.repeat([0, shift], 600)
        starts = rows[rows % 200 <= 192]
        source, target = Stream(starts, labels[starts], len(starts)), Stream(600 + starts, None, len(starts))
        labelled = target._replace(labels=labels[target.starts]) if has_labels else None
        trained = run(RunData(frames, 600, source, labelled, target))
        windows = trained.scaler(frames[0, target.starts[:, None] + np.arange(8)])
        logits = jax.jit(method.recogniser(3).apply)(trained.variables, windows)[1]
        return trained, np.mean(logits.argmax(axis=1) == labels[target.starts])

    return on


def test_adapt_follows_a_target_that_has_moved(adapt):
    trained, accuracy = adapt(shift=1, noise=0.1)
    assert accuracy > 0.95
    np.testing.assert_allclose(trained.params["shares"], ADAPTED_SHARES)


def test_adapt_takes_no_pseudo_labels_where_labels_cover_the_target(adapt):
    trained, accuracy = adapt(shift=1, noise=0.1, has_labels=True)
    assert accuracy > 0.95
    np.testing.assert_allclose(trained.params["shares"], SHARES)


@pytest.mark.parametrize(("noise", "classes"), [(1.0, 3), (0.1, 1)], ids=["a weak network", "one class"])
def test_adapt_stays_as_it_was_where_self_training_is_unsafe(adapt, noise, classes):
    trained, accuracy = adapt(shift=0, noise=noise, target_classes=classes)
    assert accuracy > 0.75
    np.testing.assert_allclose(trained.params["shares"], SHARES)
    np.testing.assert_array_equal(trained.scaler, trained.source_scaler)
