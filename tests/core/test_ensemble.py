"""The kernel, and how an ensemble's members share its answer."""

import jax
import numpy as np
import pytest

from mordjax.models.kernel import fit_kernel, kernel_scores
from mordjax.models.networks import FAR, NEAR, SHARES, blend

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


def test_the_specialists_answer_at_home_and_the_general_network_elsewhere():
    general, specialist = np.float32([[4, 0]] * 2), np.float32([[0, 4]] * 2)
    arguments = general, specialist, specialist / 4, np.float32([NEAR, FAR]), np.float32(SHARES)
    home, elsewhere = blend(*arguments, 1.0)
    assert home.argmax() == 1
    np.testing.assert_allclose(elsewhere, general[1], atol=1e-5)
    np.testing.assert_array_equal(blend(*arguments, 0.0), general)
