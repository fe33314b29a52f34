"""What sits on an encoder: the class heads, the domain discriminator, and the recogniser that joins them."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mordjax.compiling import stored
from mordjax.models.dense import Dense
from mordjax.models.reversal import reverse_gradient

COSINE_TEMPERATURE = 0.05


class Head(nn.Module):
    """Dense layers with ReLU between them; or, with `cosine`, MME's bias-free layer on a unit vector."""

    outputs: int
    hidden: tuple[int, ...] = ()
    cosine: bool = False

    @nn.compact
    def __call__(self, embeddings: Array) -> Array:
        if self.hidden:
            columns, leading = stored(embeddings.reshape(-1, embeddings.shape[-1]).T), embeddings.shape[:-1]
            for width in self.hidden:
                columns = nn.relu(Dense(width)(columns))
            if not self.cosine:
                return Dense(self.outputs)(columns).T.reshape(*leading, -1)
            embeddings = columns.T.reshape(*leading, -1)
        if self.cosine:
            unit = embeddings / jnp.sqrt(jnp.sum(embeddings**2, axis=-1, keepdims=True) + 1e-12)
            return nn.Dense(self.outputs, use_bias=False)(unit) / COSINE_TEMPERATURE
        return nn.Dense(self.outputs)(embeddings)


class Discriminator(nn.Module):
    """The paper's domain classifier, width → 32 → 2, behind a gradient reversal."""

    @nn.compact
    def __call__(self, embeddings: Array, strength: ArrayLike) -> Array:
        return Head(2, (32,))(reverse_gradient(embeddings, strength))


class Recogniser(nn.Module):
    """An encoder and a head: windows → (embeddings, logits)."""

    encoder: nn.Module
    head: nn.Module

    def __call__(self, windows: Array) -> tuple[Array, Array]:
        embeddings = self.encoder(windows)
        return embeddings, self.head(embeddings)

    def slide(self, frames: Array, window: int) -> tuple[Array, Array]:
        """The same for every window of `frames`, at stride 1."""
        embeddings = self.encoder.slide(frames, window) if hasattr(self.encoder, "slide") else None
        if embeddings is None:
            return self(frames[jnp.arange(len(frames) - window + 1)[:, None] + jnp.arange(window)[None]])
        return embeddings, self.head(embeddings)
