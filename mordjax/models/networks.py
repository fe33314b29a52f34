"""Whole networks: an encoder with its class head, the same with a domain head, and the ensemble."""

import inspect

import chex
import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mordjax.models.heads import Discriminator, Head
from mordjax.models.kernel import KernelRidge

NEAR, FAR = 0.8, 1.05
"""Specialists count in full up to the first of these distances, and not at all from the second."""
SHARES = 0.4, 0.5, 4.0
"""Of the general network, the specialist and the kernel, near the training data."""
NETWORK_LEAD = 4.0
"""The right class leads by about this in a network's logits, and by about 1 in a kernel's scores."""
ADAPTED_SHARES = 0.5, 0.0, 3.0
"""The same after self-training, which the specialist takes no part in."""


def accepts(encoder: nn.Module, argument: str) -> bool:
    return argument in inspect.signature(type(encoder).__call__).parameters


def encode(encoder: nn.Module, windows: Array, mask: Array | None, train: bool) -> Array:
    """Call a bound encoder, with `mask` and `train` if its `__call__` has arguments of those names."""
    chex.assert_shape(windows, (None, None, ..., None))
    offered = {"mask": mask, "train": train}
    embeddings = encoder(
        windows, **{name: value for name, value in offered.items() if accepts(encoder, name)}
    )
    chex.assert_shape(embeddings, (len(windows), None), custom_message="An encoder gives (batch, width).")
    return embeddings


class Recogniser(nn.Module):
    """Windows (batch, frames, ..., features) → embeddings (batch, width) and logits (batch, classes)."""

    encoder: nn.Module
    head: nn.Module

    def __call__(self, windows: Array, mask: Array | None = None, train: bool = False) -> tuple[Array, Array]:
        embeddings = encode(self.encoder, windows, mask, train)
        return embeddings, self.head(embeddings)


class DANN(nn.Module):
    """The paper's Figure 8b: windows → class logits (batch, classes) and domain logits (batch, 2).

    The domain head's gradient reaches the encoder times `-strength`. `uda` trains these same parts.
    """

    encoder: nn.Module
    head: nn.Module
    discriminator: nn.Module = Discriminator()

    def __call__(
        self, windows: Array, strength: ArrayLike = 1.0, mask: Array | None = None, train: bool = False
    ) -> tuple[Array, Array]:
        embeddings = encode(self.encoder, windows, mask, train)
        return self.head(embeddings), self.discriminator(embeddings, strength)


class Ensemble(Recogniser):
    """A general network, and two specialists that count only where a window is like the training data.

    `encoder` and `head` are the general network. It is not shown where things are, and is trained to bear a
    change of place. The `specialist` network and the `kernel` use all that tells the classes at home. The
    embeddings are the general network's.
    """

    specialist: Recogniser
    kernel: KernelRidge

    @nn.compact
    def __call__(self, windows: Array, mask: Array | None = None, train: bool = False) -> tuple[Array, Array]:
        if not self.is_initializing() and not self.has_variable("params", "kernel"):
            return super().__call__(windows, mask, train)  # The general network alone, as `step` trains it.
        shown = self.param("general_inputs", nn.initializers.ones, windows.shape[-1:])
        shares = self.param("shares", nn.initializers.ones, (len(SHARES),))
        weight = self.param("specialist_weight", nn.initializers.ones, ())
        reach = self.param("reach", nn.initializers.ones, ())
        embeddings, logits = super().__call__(windows * jnp.broadcast_to(shown, windows.shape), mask, train)
        specialist = self.specialist(windows, mask, train)[1]
        kernel, distance = self.kernel(windows)
        return embeddings, blend(logits, specialist, kernel, distance / reach, shares, weight)


def nearness(distance: Array) -> Array:
    """From 1 for a window that is like the training data, to 0."""
    return jnp.clip((FAR - distance) / (FAR - NEAR), 0, 1)


def blend(
    general: Array, specialist: Array, kernel: Array, distance: Array, shares: Array, weight: ArrayLike
) -> Array:
    """The members' logits as one: (batch, classes). `distance` (batch,) is to the nearest training window."""
    trust = weight * nearness(distance)[:, None]
    near = shares[0] * general + shares[1] * specialist + shares[2] * kernel
    # One temperature must suit windows near and far, so the logits keep one network's size.
    size = shares[0] + shares[1] + shares[2] / NETWORK_LEAD
    return ((1 - trust) * general + trust * near) / (1 - trust + trust * size)


def make_recogniser(encoder: nn.Module, head: Head, is_ensemble: bool) -> Recogniser:
    if not is_ensemble:
        return Recogniser(encoder, head)
    # Flax would share the weights of one module that is used twice.
    return Ensemble(encoder, head, Recogniser(encoder.clone(), head.clone()), KernelRidge(head.outputs))
