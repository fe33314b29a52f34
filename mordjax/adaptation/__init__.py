"""Adaptation as functions of arrays: losses, self-training, and statistics of the source."""

from mordjax.adaptation.losses import coral, cross_entropy, entropy, mcc, mmd, reversal_ramp
from mordjax.adaptation.self_training import PseudoLabels, SelfTraining, pseudo_label
from mordjax.adaptation.source_stats import SourceStats

__all__ = [
    "PseudoLabels",
    "SelfTraining",
    "SourceStats",
    "coral",
    "cross_entropy",
    "entropy",
    "mcc",
    "mmd",
    "pseudo_label",
    "reversal_ramp",
]
