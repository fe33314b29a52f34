"""The cheap generator is good enough to draw weights and batches."""

import jax
import numpy as np
from scipy import stats

from mordjax.runtime.random import cheap_key

DRAWS = 20_000


@jax.jit
def related_streams(seed):
    """Uniform draws from keys that lie as close together as any in a study."""
    key = cheap_key(jax.random.key(seed))
    keys = [key, *jax.random.split(key, 3), *(jax.random.fold_in(key, i) for i in range(3))]
    return [jax.random.uniform(each, (DRAWS,)) for each in keys]


def test_draws_are_uniform_and_unrelated_across_keys_and_positions():
    streams = np.concatenate([related_streams(seed) for seed in range(3)])
    assert min(stats.kstest(stream, "uniform").pvalue for stream in streams) > 1e-4
    shifted = np.concatenate([np.roll(streams, lag, axis=1) for lag in (0, 1, 2, 64)])
    assert np.abs(np.corrcoef(shifted) - np.eye(len(shifted))).max() < 5 / DRAWS**0.5


def test_64_bit_draws_fill_every_bit():
    with jax.enable_x64():
        draws = np.asarray(jax.random.uniform(cheap_key(jax.random.key(0)), (DRAWS,), np.float64))
    assert stats.kstest(draws, "uniform").pvalue > 1e-4
    assert stats.kstest(draws * 2**32 % 1, "uniform").pvalue > 1e-4
