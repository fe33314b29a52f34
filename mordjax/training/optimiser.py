"""The optimiser of a method that names none."""

import jax.numpy as jnp
import optax
from jax import Array

from mordjax.training.method import Hyper, Method


def make_optimiser(method: Method, hyper: Hyper) -> optax.GradientTransformation:
    if method.optimiser is not None:
        return method.optimiser
    adamw = optax.adamw(
        lambda step: hyper.learning_rate * learning_rate_share(method, step), weight_decay=hyper.weight_decay
    )
    return optax.flatten(adamw)  # One update of one long vector, in place of one for each array.


def learning_rate_share(method: Method, step: Array) -> Array:
    """Of the peak rate: constant, or a short warm-up and a cosine, which restart with the pseudo-labels."""
    if method.schedule == "constant":
        return jnp.float32(1)
    now, restart = step.astype(jnp.float32), method.warm_up_rounds * method.steps // method.rounds
    phase = jnp.where(now < restart, now / max(restart, 1), (now - restart) / (method.steps - restart))
    return jnp.minimum(0.1 + 20 * phase, 1) * (0.5 + 0.5 * jnp.cos(jnp.pi * jnp.minimum(phase, 1)))
