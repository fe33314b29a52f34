"""What sits on an encoder: the class head and the domain discriminator."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from mordjax.models.reversal import reverse_gradient

COSINE_TEMPERATURE = 0.05


class Head(nn.Module):
    """Embeddings (..., width) → logits (..., outputs).

    Dense layers with ReLU between them. With `cosine`, the last is MME's bias-free layer on a unit vector.
    """

    outputs: int
    hidden: tuple[int, ...] = ()
    cosine: bool = False

    @nn.compact
    def __call__(self, embeddings: Array) -> Array:
        for width in self.hidden:
            embeddings = nn.relu(nn.Dense(width)(embeddings))
        if self.cosine:
            unit = embeddings / jnp.sqrt(jnp.sum(embeddings**2, axis=-1, keepdims=True) + 1e-12)
            return nn.Dense(self.outputs, use_bias=False)(unit) / COSINE_TEMPERATURE
        return nn.Dense(self.outputs)(embeddings)


class Discriminator(nn.Module):
    """The paper's domain classifier behind a gradient reversal: (..., width) → 32 → logits (..., 2)."""

    @nn.compact
    def __call__(self, embeddings: Array, strength: ArrayLike) -> Array:
        return Head(2, (32,))(reverse_gradient(embeddings, strength))
