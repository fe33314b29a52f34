"""Scaling, windows and their augmentation."""

import jax
import numpy as np
import pytest
from scipy.stats.mstats import winsorize

from mordjax.features import augment_windows, fit_scaler, gather_windows

FRAMES = np.random.default_rng(0).normal([0, 1000, -5], [1, 0.5, 30], (1000, 3)).astype(np.float32)
fit = jax.jit(fit_scaler)
augment = jax.jit(augment_windows, static_argnums=(3, 4))


def test_the_scaler_is_the_winsorised_mean_and_deviation():
    tamed = winsorize(FRAMES.astype(float), (0.01, 0.01), axis=0).data
    centre, gain = fit(FRAMES)
    np.testing.assert_allclose(centre, tamed.mean(axis=0), rtol=1e-5, atol=1e-5)
    np.testing.assert_allclose(gain, 1 / tamed.std(axis=0), rtol=1e-4)


@pytest.mark.parametrize("wild", [1e6, -3e38])
def test_wild_values_neither_move_the_scaler_nor_pass_through_it(wild):
    spoilt = FRAMES.copy()
    spoilt[::200] = wild
    scaler = fit(spoilt)
    np.testing.assert_allclose(scaler(FRAMES), fit(FRAMES)(FRAMES), atol=0.1)
    assert (scaler(spoilt)[::200] == 5 * np.sign(wild)).all()


def test_a_feature_that_never_varied_is_ignored_when_it_does():
    still = np.full_like(FRAMES, [0, 0.1, 12345.678])
    assert not fit(still)(FRAMES).any()


def test_windows_are_consecutive_frames():
    starts = np.array([0, 1, 500, 960])
    np.testing.assert_array_equal(gather_windows(FRAMES, starts, 40), [FRAMES[s : s + 40] for s in starts])


@pytest.mark.parametrize(("window", "length"), [(40, 28), (5, 5), (1, 1)])
def test_augmentation_reads_one_view_forwards_and_never_past_its_window(window, length):
    """Past a window may lie the test part."""
    time, view = np.meshgrid(np.arange(100, dtype=np.float32), np.arange(3, dtype=np.float32))
    starts, size, groups = np.arange(500) % 60, np.zeros(2, np.float32), np.ones((1, 2), np.float32)
    read = np.asarray(
        augment(jax.random.key(0), np.dstack([time, view]), starts, window, length, size, groups)
    )
    offsets = read[..., 0] - starts[:, None]
    assert (offsets.min(), offsets.max()) == (0, window - 1)
    assert (np.diff(offsets) >= 0).all()
    assert set(read[:, 0, 1]) == {0, 1, 2} and not np.diff(read[..., 1]).any()


def test_augmentation_is_unbiased_and_spares_features_of_size_0():
    frames, size = np.ones((1, 1, 2), np.float32), np.array([1, 0], np.float32)
    read = augment(jax.random.key(0), frames, np.zeros(20_000, int), 1, 1, size, np.ones((1, 2), np.float32))
    disturbed, spared = np.asarray(read)[:, 0].T
    assert disturbed.mean() == pytest.approx(1, abs=0.03)
    assert disturbed.std() > 0.3 and (spared == 1).all()


def test_augmenting_a_clip_takes_only_its_own_frames_in_order():
    lengths = np.arange(1, 50)
    starts, frames = np.cumsum(lengths) - lengths, np.arange(lengths.sum(), dtype=np.float32)[None, :, None]
    calm = np.zeros(1), np.zeros((1, 1))
    for seed in range(5):
        windows = augment(jax.random.key(seed), frames, starts, 16, 11, *calm, None, lengths)
        rows = np.asarray(windows)[..., 0] - starts[:, None]
        assert (rows >= 0).all() and (rows < lengths[:, None]).all() and (np.diff(rows) >= 0).all()
        assert (np.ptp(rows, axis=1) >= 0.4 * (lengths - 1) - 1).all()
