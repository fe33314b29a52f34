"""The optimiser of a method that names none."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax.numpy as jnp
import optax
from jax import Array
from jax.flatten_util import ravel_pytree

from mordjax.runtime.kernels.arrays import ravel_tree
from mordjax.training.method import Hyper, Method


def make_optimiser(method: Method, hyper: Hyper) -> optax.GradientTransformation:
    if method.optimiser is not None:
        return method.optimiser
    return _adamw(hyper, lambda step: learning_rate_share(method, step))


def with_schedule(
    method: Method,
    hyper: Hyper,
    phase: Callable[[Array], Array],
    peak: Callable[[Array], Any] = lambda step: 1,
) -> Method:
    """For one stage of a run, whose length may be traced. `phase` takes a step to between 0 and 1."""
    if method.optimiser is not None:
        return method
    return replace(
        method, optimiser=_adamw(hyper, lambda step: peak(step) * _warm_up_and_decay(method, phase(step)))
    )


def learning_rate_share(method: Method, step: Array) -> Array:
    """Of the peak rate: constant, or a short warm-up and a decay, which restart with the pseudo-labels."""
    now, restart = step.astype(jnp.float32), method.warm_up_rounds * method.steps // method.rounds
    return _warm_up_and_decay(
        method, jnp.where(now < restart, now / max(restart, 1), (now - restart) / (method.steps - restart))
    )


def _warm_up_and_decay(method: Method, phase: Array) -> Array:
    if method.schedule == "constant":
        return jnp.float32(1)
    warm_up = jnp.minimum(0.1 + 20 * phase, 1)
    if method.schedule == "trapezoid":
        return warm_up * jnp.clip(2 * (1 - phase), 0, 1)
    return warm_up * (0.5 + 0.5 * jnp.cos(jnp.pi * jnp.minimum(phase, 1)))


def _adamw(hyper: Hyper, share: Callable[[Array], Array]) -> optax.GradientTransformation:
    adamw = optax.adamw(
        lambda step: hyper.learning_rate * share(jnp.asarray(step, jnp.float32)),
        weight_decay=hyper.weight_decay,
    )
    return _flattened(adamw)


def _flattened(inner: optax.GradientTransformation) -> optax.GradientTransformation:
    """As `optax.flatten`: one update of one long vector. That one's copying takes longer than the update."""

    def update(gradient: Any, state: optax.OptState, params: Any = None) -> Any:
        updates, state = inner.update(ravel_tree(gradient), state, ravel_tree(params))
        return ravel_pytree(gradient)[1](updates), state

    return optax.GradientTransformation(lambda params: inner.init(ravel_tree(params)), update)
