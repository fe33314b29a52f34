"""Recognition from millimetre-wave radar point clouds that survives a change of place.

Names load on first use, so that capture needs neither JAX nor pandas.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mordjax.version import __version__ as __version__

if TYPE_CHECKING:
    from mordjax.classifier import Model, fit, load_model
    from mordjax.classifier.estimator import RadarClassifier
    from mordjax.data import Dataset, Entry, load_dataset, read_recording
    from mordjax.errors import DataWarning, MordjaxError
    from mordjax.recording import Frame, RangeProfile, Recording
    from mordjax.report import Results, load_results
    from mordjax.study import run_study
    from mordjax.training import Method, get_method, setup

__all__ = [
    "DataWarning",
    "Dataset",
    "Entry",
    "Frame",
    "Method",
    "Model",
    "MordjaxError",
    "RadarClassifier",
    "RangeProfile",
    "Recording",
    "Results",
    "fit",
    "get_method",
    "load_dataset",
    "load_model",
    "load_results",
    "read_recording",
    "run_study",
    "setup",
]

_HOMES = {
    "errors": ("DataWarning", "MordjaxError"),
    "recording": ("Frame", "RangeProfile", "Recording"),
    "data": ("Dataset", "Entry", "load_dataset", "read_recording"),
    "classifier": ("Model", "fit", "load_model"),
    "classifier.estimator": ("RadarClassifier",),
    "report": ("Results", "load_results"),
    "study": ("run_study",),
    "training": ("Method", "get_method", "setup"),
}


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"mordjax.{home}"), name)
    raise AttributeError(f"module 'mordjax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
