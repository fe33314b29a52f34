"""A degraded cloud is one that a worse-placed radar could have reported."""

import jax
import numpy as np
import pytest

from mordjax.features.degrade import DEGRADATIONS, FIELD_OF_VIEW, Degradation, degrade

FRAMES = 400
FRAME = np.repeat(np.arange(FRAMES), 10)
RNG = np.random.default_rng(0)
COLUMNS = RNG.normal([[0], [3], [0], [0], [25]], [[0.2], [0.2], [0.2], [1], [6]], (5, len(FRAME)))
POINTS = dict(zip(("x", "y", "z", "velocity", "snr"), COLUMNS.astype(np.float32), strict=True))
compiled = jax.jit(degrade, static_argnums=2)


def degraded(how, salt=0, **changes):
    moved, frame = jax.device_get(compiled(POINTS | changes, FRAME, FRAMES, how, salt))
    assert ((frame == FRAME) | (frame == FRAMES)).all()
    return moved, frame == FRAME


def ranges(points):
    return np.linalg.norm([points[axis] for axis in "xyz"], axis=0)


@pytest.mark.parametrize("how", DEGRADATIONS)
def test_range_and_doppler_stay_exact_and_no_frame_is_emptied(how):
    moved, kept = degraded(how)
    np.testing.assert_allclose(ranges(moved), ranges(POINTS), rtol=1e-5)
    np.testing.assert_array_equal(moved["velocity"], POINTS["velocity"])
    assert kept.reshape(FRAMES, -1).any(axis=1).all()
    assert (moved["y"] > 0).all()


def test_no_degradation_changes_nothing():
    moved, kept = degraded(Degradation(0.0, 0.0, 0.0))
    assert kept.all()
    np.testing.assert_allclose([moved[name] for name in POINTS], list(POINTS.values()), atol=1e-5)


def test_loss_takes_the_weak_echoes_first():
    mild, harsh, total = (degraded(Degradation(loss, 0.0, 0.0))[1] for loss in (5.0, 15.0, 200.0))
    assert (harsh <= mild).all() and 1 > mild.mean() > harsh.mean() > total.mean()
    assert POINTS["snr"][harsh].mean() > POINTS["snr"][~harsh].mean() + 5
    assert total.mean() == pytest.approx(0.1, abs=0.001)


def test_blur_is_in_metres_and_ghosts_are_a_share():
    blurred, haunted = (degraded(how)[0] for how in (Degradation(0.0, 0.1, 0.0), Degradation(0.0, 0.0, 0.25)))
    errors = np.array([blurred[axis] - POINTS[axis] for axis in "xz"])
    np.testing.assert_allclose(np.cov(errors), 0.01 * np.eye(2), atol=1e-3)
    assert (haunted["x"] != POINTS["x"]).mean() == pytest.approx(0.25, abs=0.02)


def test_a_radar_without_elevation_gains_none():
    assert not degraded(Degradation(5.0, 0.1, 0.2), z=0 * POINTS["z"])[0]["z"].any()


@pytest.mark.parametrize("how", DEGRADATIONS)
def test_points_without_z_stay_in_the_plane_at_their_range(how):
    flat = {name: values for name, values in POINTS.items() if name != "z"}
    moved, frame = jax.device_get(compiled(flat, FRAME, FRAMES, how, 0))
    assert moved.keys() == flat.keys() and (moved["x"] != flat["x"]).mean() > 0.2
    np.testing.assert_allclose(np.hypot(moved["x"], moved["y"]), np.hypot(flat["x"], flat["y"]), rtol=1e-5)
    assert (frame == FRAME).reshape(FRAMES, -1).any(axis=1).all()


def test_each_salt_gives_other_noise():
    first, second = (degraded(Degradation(0.0, 0.1, 0.0), salt)[0]["x"] - POINTS["x"] for salt in (0, 1))
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_ghosts_stay_in_the_field_of_view():
    moved, _ = degraded(Degradation(0.0, 0.0, 1.0))
    assert (np.abs([moved["x"], moved["z"]]) / ranges(moved)).max() == pytest.approx(FIELD_OF_VIEW, abs=1e-4)
