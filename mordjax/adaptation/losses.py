"""Losses on arrays.

Notation: f embeddings of width d, z logits, p = softmax(z), H entropy, K classes, q progress from 0 to 1.
"""

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from mordjax.runtime.kernels.arrays import softmax_cross_entropy
from mordjax.runtime.tuning import full_precision

EXCLUDED_LOGIT = -1e4


def cross_entropy(
    logits: Array, labels: Array, smoothing: ArrayLike = 0.0, among: Array | None = None
) -> Array:
    """Equation 1 of the paper: logits (batch, K) and labels (batch,) → the loss of each window, (batch,).

    `among` (batch, K) marks the classes that compete for each window. The others get no gradient.

    >>> round(float(cross_entropy(jnp.zeros((1, 2)), jnp.array([0]))[0]), 3)
    0.693
    """
    chex.assert_shape([logits, labels], [(len(labels), None), (len(logits),)])
    truth = jax.nn.one_hot(labels, logits.shape[1], dtype=logits.dtype)
    if among is None:
        return softmax_cross_entropy(logits, optax.smooth_labels(truth, smoothing))
    even = among.astype(logits.dtype) / among.sum(axis=1, keepdims=True).astype(logits.dtype)
    competing = jnp.where(among, logits, EXCLUDED_LOGIT)
    return softmax_cross_entropy(competing, truth + smoothing * (even - truth))


def entropy(logits: Array) -> Array:
    """H(p) of each window: (batch, K) → (batch,)."""
    chex.assert_rank(logits, 2)
    return optax.softmax_cross_entropy(logits, jax.nn.softmax(logits))


def reversal_ramp(progress: ArrayLike) -> Array:
    """Ganin's λ = 2 / (1 + exp(−10 q)) − 1, a scalar."""
    return jnp.tanh(5 * jnp.asarray(progress))


def coral(source: Array, target: Array) -> Array:
    """‖Cₛ − Cₜ‖² / 4d², a scalar, for the covariances over n − 1 of two batches of f, each (any, d).

    >>> float(coral(jnp.eye(3), jnp.eye(3) + 5).round(6))
    0.0
    """
    chex.assert_shape([source, target], (None, source.shape[-1]))
    source, target = (f - f.mean(axis=0, keepdims=True) for f in (source, target))
    with full_precision():
        difference = source.T @ source / (len(source) - 1) - target.T @ target / (len(target) - 1)
    return jnp.mean(difference**2) / 4


def mmd(source: Array, target: Array) -> Array:
    """Mean k(s, s′) + mean k(t, t′) − 2 mean k(s, t), a scalar, for two batches of f, each (any, d).

    k(a, b) = Σⱼ exp(−‖a − b‖² / (2 · 2ʲ m)) for j = −3..1, where m is the batch's mean squared distance.
    """
    chex.assert_shape([source, target], (None, source.shape[-1]))
    n, joint = len(source), jnp.concatenate([source, target])
    joint = joint - joint.mean(axis=0, keepdims=True)
    norms = jnp.sum(joint**2, axis=1)
    with full_precision():
        distances = jnp.maximum(norms[:, None] + norms[None] - 2 * joint @ joint.T, 0)
    relative = distances / (stop_gradient(distances.mean()) + 1e-12)
    kernel = jnp.stack([jnp.exp(-relative / 2 ** (j + 1)) for j in range(-3, 2)]).sum(axis=0)
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


def mcc(logits: Array) -> Array:
    """Minimum class confusion, a scalar, for the target's z (batch, K).

    It is the mass off the diagonal of row-normalised Pᵀ diag(w) P, over K, where P = softmax(z / 2.5) and
    w ∝ 1 + exp(−H(P)).
    """
    logits = logits / 2.5
    p, weights = jax.nn.softmax(logits), 1 + jnp.exp(-stop_gradient(entropy(logits)))
    confusion = (p * weights[:, None]).T @ p
    return 1 - jnp.mean(jnp.diag(confusion) / (confusion.sum(axis=1) + 1e-12))
