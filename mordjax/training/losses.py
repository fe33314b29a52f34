"""Adaptation losses. Each takes a `Step` and returns what is added to the cross-entropy.

Notation: f embeddings of width d, z logits, p = softmax(z), H entropy, K classes, q progress.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.lax import stop_gradient
from jax.typing import ArrayLike

from mordjax.compiling import stored
from mordjax.models import Discriminator, reverse_gradient
from mordjax.training.step import Step

MIX_MOMENTUM = 0.97


def cross_entropy(logits: Array, labels: Array, smoothing: ArrayLike = 0.0) -> Array:
    """Equation 1 of the paper, for each window."""
    # With the batch last, each window has a lane of a register.
    truth = jax.nn.one_hot(labels, logits.shape[-1], dtype=logits.dtype, axis=0)
    return optax.softmax_cross_entropy(
        stored(logits.T), optax.smooth_labels(truth, smoothing, axis=0), axis=0
    )


def entropy(logits: Array) -> Array:
    return optax.softmax_cross_entropy(logits, jax.nn.softmax(logits))


def reversal_ramp(progress: Array) -> Array:
    """Ganin's λ = 2 / (1 + exp(−10 q)) − 1."""
    return jnp.tanh(5 * progress)


class DANN(nn.Module):
    """The discriminator's cross-entropy on reversed f. `strength` holds λ constant in place of the ramp."""

    strength: float | None = None

    @nn.compact
    def __call__(self, step: Step) -> Array:
        source, target = self.evidence(step)
        strength = reversal_ramp(step.progress) if self.strength is None else self.strength
        logits = Discriminator(name="discriminator")(jnp.concatenate([source, target]), strength)
        return cross_entropy(logits, (jnp.arange(len(logits)) >= len(source)).astype(jnp.int32)).mean()

    def evidence(self, step: Step) -> list[Array]:
        return [step.source.embeddings, step.target.embeddings]


class CDAN(DANN):
    """DANN on the flattened outer product of f and p, with no gradient through p."""

    def evidence(self, step: Step) -> list[Array]:
        views = (step.source, step.target)
        return [
            (stop_gradient(jax.nn.softmax(z))[:, :, None] * f[:, None]).reshape(len(f), -1) for f, z in views
        ]


def coral(step: Step) -> Array:
    """‖Cₛ − Cₜ‖² / 4d², for covariances of f over n − 1."""
    source, target = (f - f.mean(axis=0, keepdims=True) for f, _ in (step.source, step.target))
    difference = source.T @ source / (len(source) - 1) - target.T @ target / (len(target) - 1)
    return jnp.mean(difference**2) / 4


def mmd(step: Step) -> Array:
    """Mean k(s, s′) + mean k(t, t′) − 2 mean k(s, t).

    k(a, b) = Σⱼ exp(−‖a − b‖² / (2 · 2ʲ m)) for j = −3..1, where m is the batch's mean squared distance.
    """
    n, joint = len(step.source.embeddings), jnp.concatenate([step.source.embeddings, step.target.embeddings])
    joint = joint - joint.mean(axis=0, keepdims=True)
    norms = jnp.sum(joint**2, axis=1)
    distances = jnp.maximum(norms[:, None] + norms[None] - 2 * joint @ joint.T, 0)
    relative = distances / (stop_gradient(distances.mean()) + 1e-12)
    kernel = jnp.stack([jnp.exp(-relative / 2 ** (j + 1)) for j in range(-3, 2)]).sum(axis=0)
    return kernel[:n, :n].mean() + kernel[n:, n:].mean() - 2 * kernel[:n, n:].mean()


def mcc(step: Step) -> Array:
    """Minimum class confusion: the mass off the diagonal of row-normalised Pᵀ diag(w) P, over K.

    P = softmax(z / 2.5) on the target, and w ∝ 1 + exp(−H(P)).
    """
    logits = step.target.logits / 2.5
    p, weights = jax.nn.softmax(logits), 1 + jnp.exp(-stop_gradient(entropy(logits)))
    confusion = (p * weights[:, None]).T @ p
    return 1 - jnp.mean(jnp.diag(confusion) / (confusion.sum(axis=1) + 1e-12))


def mme(step: Step) -> Array:
    """Minimax entropy: −0.1 mean H(p) on the target, with a unit reversal before the (cosine) head."""
    return -0.1 * entropy(step.head(reverse_gradient(step.target.embeddings, 1.0))).mean()


class AdaMatch(nn.Module):
    """Cross-entropy on the plain source view, and on the augmented target view against pseudo-labels.

    A pseudo-label is the plain view's p times the ratio of the running means of p in source and target. It is
    kept above 0.9 times the source's mean top probability, and weighted ½ − ½ cos(min(π, 2πq)).
    """

    @nn.compact
    def __call__(self, step: Step) -> Array:
        source, target = (stop_gradient(jax.nn.softmax(z)) for _, z in (step.plain_source, step.plain_target))
        classes = source.shape[1]
        means = self.variable("memory", "means", jnp.full, (2, classes), 1 / classes, source.dtype)
        latest = jnp.stack([source.mean(axis=0), target.mean(axis=0)])
        if not self.is_initializing():
            means.value = MIX_MOMENTUM * means.value + (1 - MIX_MOMENTUM) * latest
        aligned = target * (means.value[:1] + 1e-6) / (means.value[1:] + 1e-6)
        aligned = aligned / aligned.sum(axis=1, keepdims=True)
        kept = aligned.max(axis=1) >= 0.9 * source.max(axis=1).mean()
        pseudo = jnp.where(kept, cross_entropy(step.target.logits, aligned.argmax(axis=1)), 0).mean()
        weight = 0.5 - 0.5 * jnp.cos(jnp.pi * jnp.minimum(1, 2 * step.progress))
        return cross_entropy(step.plain_source.logits, step.labels).mean() + weight * pseudo


def self_training(step: Step) -> Array:
    """Cross-entropy on the target against the teacher's pseudo-labels; see `teacher.py`."""
    assert step.pseudo_labels is not None
    return optax.softmax_cross_entropy(step.target.logits, step.pseudo_labels).mean()
