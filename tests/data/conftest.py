from functools import cache

import numpy as np
import pytest

from mordjax import load_dataset
from mordjax.recording import Recording


@pytest.fixture(scope="session")
def load_real(real_data):
    """A public dataset, which is read only once."""
    return cache(lambda name: load_dataset(real_data / name))


@pytest.fixture
def make_recording():
    """Three points a frame, with values that text holds exactly."""

    def make(seed=0, frames=12, name="recording"):
        rng = np.random.default_rng(seed)
        size = 3 * frames
        channels = {axis: rng.integers(-2000, 2000, size) / 1000 for axis in ("x", "y", "z", "velocity")}
        channels |= {"snr": rng.integers(90, 700, size) / 10, "noise": rng.integers(300, 900, size) / 10}
        return Recording.from_points(np.repeat(np.arange(frames) + 5, 3), channels, name=name)

    return make
