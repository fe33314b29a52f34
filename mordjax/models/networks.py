"""Whole networks: an encoder with its class head, and the same with a domain head."""

import inspect

import chex
import flax.linen as nn
from jax import Array
from jax.typing import ArrayLike

from mordjax.models.heads import Discriminator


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
