"""Pseudo-labels for the target, from the clusters that its windows form. No class mix is assumed.

A head trained on the source draws its borders in the wrong places, but the target's classes still form
clusters. So a mixture with one component a class is fitted to the embeddings, starting from the head's
answers and keeping them as a prior. The components' weights are free, so a class may be rare or absent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

from mordjax.adaptation.losses import EXCLUDED_LOGIT
from mordjax.errors import MordjaxError

MIXTURE_ITERATIONS = 10
CROWDING = 3.0
"""Clusters count for nothing once a class exceeds its share of the source by one over this."""


@dataclass(frozen=True)
class SelfTraining:
    """Training in rounds, with new pseudo-labels before each. It adds its term beside any other loss."""

    rounds: int = 10
    warm_up: float = 0.5
    """The share of the rounds that learn no pseudo-label yet, and only settle the target's scaler."""

    def __post_init__(self) -> None:
        if self.rounds < 1 or not 0 <= self.warm_up < 1:
            raise MordjaxError(f"{self} needs at least one round, and a warm_up from 0 to under 1.")


class PseudoLabels(NamedTuple):
    labels: Array
    """(windows,)"""
    rank: Array
    """(windows,) each one's confidence rank within its class, from near 0 to 1."""
    mix: Array
    """(classes,) the share of the windows in each."""

    def weights(self, dropped: ArrayLike, smoothing: ArrayLike) -> Array:
        """Smoothed one-hot rows (windows, classes); zero for the least confident `dropped` of a class."""
        rows = optax.smooth_labels(
            jax.nn.one_hot(self.labels, len(self.mix), dtype=self.mix.dtype), smoothing
        )
        return jnp.where((self.rank >= dropped)[:, None], rows, 0)


def pseudo_label(
    embeddings: Array, logits: Array, origin: Array, source_mix: Array, cluster_weight: ArrayLike
) -> PseudoLabels:
    """Label the target's windows, from their embeddings (windows, width) and logits (windows, classes).

    `origin` (width,) is the source's mean embedding: unlike the target's, it does not move with the class
    mix. `source_mix` (classes,) is the source's share of each class. A `cluster_weight` of 0 keeps the head's
    answers.
    """
    windows, classes = logits.shape
    chex.assert_shape([embeddings, source_mix], [(windows, len(origin)), (classes,)])
    logits = jnp.where(source_mix[None] > 0, logits, EXCLUDED_LOGIT)
    directions = embeddings - origin[None]
    directions /= jnp.linalg.norm(directions, axis=1, keepdims=True) + 1e-12

    def mix_of(labels: Array) -> Array:
        return jax.nn.one_hot(labels, classes, dtype=logits.dtype).mean(axis=0)

    # Spare components would split a class that fills the target, so there clusters count for less.
    excess = jnp.max(mix_of(logits.argmax(axis=1)) - source_mix)
    sharpness = cluster_weight * jnp.maximum(1 - CROWDING * excess, 0)

    def refit(_: int, scores: Array) -> Array:
        membership = jax.nn.softmax(scores)
        mass = membership.sum(axis=0) + 1e-6
        centres = membership.T @ directions / mass[:, None]
        closeness = directions @ centres.T - jnp.sum(centres**2, axis=1)[None] / 2
        return logits + sharpness * closeness + jnp.minimum(sharpness / 10, 1) * jnp.log(mass)[None]

    scores = lax.fori_loop(0, MIXTURE_ITERATIONS, refit, 2 * logits)
    labels = scores.argmax(axis=1)
    runner_up = jnp.where(labels[:, None] == jnp.arange(classes)[None], -jnp.inf, scores).max(axis=1)
    margin = scores.max(axis=1) - runner_up
    rank = jnp.mean(margin[None] <= margin[:, None], axis=1, where=labels[:, None] == labels[None])
    return PseudoLabels(labels, rank, mix_of(labels))
