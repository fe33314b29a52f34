"""What a loss sees of one training step, and the built-in losses in that form.

Each returns the scalar that is added to the cross-entropy. The notation is that of `adaptation/losses.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array
from jax.lax import stop_gradient

from mordjax.adaptation import coral, cross_entropy, entropy, mcc, mmd, reversal_ramp
from mordjax.models import Discriminator, reverse_gradient

MIX_MOMENTUM = 0.97


class View(NamedTuple):
    """A batch of windows after the network: (batch, width) and (batch, classes)."""

    embeddings: Array
    logits: Array


@dataclass
class Step:
    """`source` and `target` are the augmented views in a method that augments. Target labels are not here."""

    source: View
    labels: Array
    target: View
    progress: Array
    """From 0 at the first step towards 1 at the last."""
    pseudo_labels: Array | None
    """In self-training, the class weights (batch, classes) of the target's windows."""
    head: Callable[[Array], Array]
    plain: Callable[[str], View]

    @cached_property
    def plain_source(self) -> View:
        """The same source windows without augmentation. The extra pass is paid for only if this is read."""
        return self.plain("source")

    @cached_property
    def plain_target(self) -> View:
        return self.plain("target")


class DomainLoss(nn.Module):
    """DANN: the discriminator's cross-entropy on reversed f. `strength` fixes λ in place of the ramp."""

    strength: float | None = None

    @nn.compact
    def __call__(self, step: Step) -> Array:
        source, target = self.inputs(step.source), self.inputs(step.target)
        strength = reversal_ramp(step.progress) if self.strength is None else self.strength
        logits = Discriminator(name="discriminator")(jnp.concatenate([source, target]), strength)
        return cross_entropy(logits, (jnp.arange(len(logits)) >= len(source)).astype(jnp.int32)).mean()

    def inputs(self, view: View) -> Array:
        return view.embeddings


class ConditionalDomainLoss(DomainLoss):
    """CDAN: DANN on the flattened outer product of f and p, with no gradient through p."""

    def inputs(self, view: View) -> Array:
        probabilities = stop_gradient(jax.nn.softmax(view.logits))
        return (probabilities[:, :, None] * view.embeddings[:, None]).reshape(len(probabilities), -1)


def coral_loss(step: Step) -> Array:
    return coral(step.source.embeddings, step.target.embeddings)


def mmd_loss(step: Step) -> Array:
    return mmd(step.source.embeddings, step.target.embeddings)


def mcc_loss(step: Step) -> Array:
    return mcc(step.target.logits)


def mme_loss(step: Step) -> Array:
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
