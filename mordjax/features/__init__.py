"""Point statistics, scaling, windows and augmentation, as pure functions."""

from mordjax.features.augment import augment_windows
from mordjax.features.blocks import blank_features, featurize, require_channels
from mordjax.features.featurizers import Featurizer
from mordjax.features.scaling import Scaler, fit_scaler
from mordjax.features.windows import gather_windows

__all__ = [
    "Featurizer",
    "Scaler",
    "augment_windows",
    "blank_features",
    "featurize",
    "fit_scaler",
    "gather_windows",
    "require_channels",
]
