"""Point statistics, scaling, windows and augmentation, as pure functions."""

from mordjax.features.augment import augment_windows
from mordjax.features.blocks import featurize, require_channels
from mordjax.features.clips import ClipFeatures
from mordjax.features.featurizers import (
    Featurizer,
    FullFeatures,
    GivenFeatures,
    PaperFeatures,
    PointFeatures,
    RichFeatures,
)
from mordjax.features.profile import ProfileFeatures
from mordjax.features.scaling import Scaler, fit_scaler
from mordjax.features.scene import SceneFeatures
from mordjax.features.windows import gather_windows

__all__ = [
    "ClipFeatures",
    "Featurizer",
    "FullFeatures",
    "GivenFeatures",
    "PaperFeatures",
    "PointFeatures",
    "ProfileFeatures",
    "RichFeatures",
    "Scaler",
    "SceneFeatures",
    "augment_windows",
    "featurize",
    "fit_scaler",
    "gather_windows",
    "require_channels",
]
