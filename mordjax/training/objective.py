"""The quantity that one step descends: cross-entropy on what is labelled, plus the adaptation terms."""

from collections.abc import Callable
from typing import NamedTuple

import flax.linen as nn
import jax.numpy as jnp
import optax
from jax import Array

from mordjax.adaptation import cross_entropy
from mordjax.models.networks import encode
from mordjax.training.losses import Step, View
from mordjax.training.method import Hyper


class Minibatch(NamedTuple):
    """Scaled windows: first the labelled ones, source before target, and then any unlabelled ones."""

    windows: Array
    """(batch, frames, ..., features)"""
    labels: Array
    """(labelled,)"""
    augmented: Array | None = None
    """What the network learns from in place of `windows`. It may have fewer frames."""
    pseudo_labels: Array | None = None
    """(unlabelled, classes), in self-training."""
    among: Array | None = None
    """(labelled, classes): the classes that compete for each labelled window. By default, all."""
    mask: Array | None = None
    """(batch, frames), false for the padding. `augmented` must then have as many frames as `windows`."""


class Objective(nn.Module):
    """A minibatch → the loss, a scalar, and the logits of its labelled windows."""

    encoder: nn.Module
    head: nn.Module
    loss: Callable[[Step], Array] | None

    def __call__(self, batch: Minibatch, progress: Array, hyper: Hyper) -> tuple[Array, Array]:
        is_plain, labelled = batch.augmented is None, len(batch.labels)
        windows = batch.windows if is_plain else batch.augmented
        embeddings = encode(self.encoder, jnp.asarray(windows), batch.mask, train=True)
        logits = self.head(embeddings[:labelled])
        total = cross_entropy(logits, batch.labels, hyper.label_smoothing, batch.among).sum() / max(
            labelled, 1
        )
        if len(embeddings) == labelled:
            return total, logits

        size = min(len(embeddings) - labelled, labelled)
        rows = {"source": slice(size), "target": slice(labelled, None)}
        views = {
            "source": View(embeddings[:size], logits[:size]),
            "target": View(embeddings[labelled:], self.head(embeddings[labelled:])),
        }

        def plain(name: str) -> View:
            if is_plain:
                return views[name]
            own_mask = None if batch.mask is None else batch.mask[rows[name]]
            found = encode(self.encoder, batch.windows[rows[name]], own_mask, train=True)
            return View(found, self.head(found))

        source, target, weight = views["source"], views["target"], jnp.asarray(hyper.loss_weight)
        if batch.pseudo_labels is not None:
            total += weight * optax.softmax_cross_entropy(target.logits, batch.pseudo_labels).mean()
        if self.loss is not None:
            step = Step(source, batch.labels[:size], target, progress, batch.pseudo_labels, self.head, plain)
            total += weight * self.loss(step)
        return total, logits
