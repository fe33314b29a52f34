"""Cheap random bits. On a CPU, JAX's own generator would be a tenth of a step and half of a compilation."""

import math
from functools import cache
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.random import define_prng_impl

_SPLIT, _FOLD = 0x9E3779B9, 0x7F4A7C15
"""Keep the keys that are made in these two ways apart from each other, and from a key's own draws."""


def scramble(bits: Array) -> Array:
    """An integer hash of uint32 values: neighbouring inputs give unrelated outputs."""
    for multiplier in (0x7FEB352D, 0x846CA68B):
        bits = (bits ^ bits >> 16) * jnp.uint32(multiplier)
    return bits ^ bits >> 16


def uniforms(bits: Array) -> list[Array]:
    """Four draws from (0, 1) for each uint32, one from each byte."""
    return [((bits >> shift & 255).astype(jnp.float32) + 0.5) / 256 for shift in (0, 8, 16, 24)]


def cheap_key(key: Array) -> Array:
    """A key for `jax.random` that draws by hashing a counter, made from any key or from a key's data."""
    data = jax.random.key_data(key) if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) else key
    return jax.random.wrap_key_data(data[:2], impl=_generator())


def _words(key: Array, *shape: int) -> Array:
    counter = lax.iota(jnp.uint32, math.prod(shape)).reshape(shape)
    return scramble(scramble(counter + key[0]) ^ key[1])


def _bits(key: Array, width: int, shape: tuple[int, ...]) -> Array:
    if width == 64:
        return lax.bitcast_convert_type(_words(key, *shape, 2), jnp.uint64)
    return _words(key, *shape).astype(f"uint{width}")


@cache
def _generator() -> Any:
    return define_prng_impl(
        key_shape=(2,),
        seed=lambda seed: scramble(seed.astype(jnp.uint32) + lax.iota(jnp.uint32, 2)),
        split=lambda key, shape: _words(key ^ jnp.uint32(_SPLIT), *shape, 2),
        random_bits=_bits,
        fold_in=lambda key, data: _words(key ^ scramble(data ^ jnp.uint32(_FOLD)), 2),
        name="mordjax",
    )
