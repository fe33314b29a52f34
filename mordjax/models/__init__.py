"""Plain Flax Linen modules, and the gradient reversal."""

from mordjax.models.encoders import MLP, TCN, BottleneckTCN, Conv1D, PointNet
from mordjax.models.heads import Discriminator, Head
from mordjax.models.networks import DANN, Ensemble, Recogniser
from mordjax.models.reversal import reverse_gradient

__all__ = [
    "DANN",
    "MLP",
    "TCN",
    "BottleneckTCN",
    "Conv1D",
    "Discriminator",
    "Ensemble",
    "Head",
    "PointNet",
    "Recogniser",
    "reverse_gradient",
]
