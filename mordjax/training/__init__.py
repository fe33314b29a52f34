"""Methods, losses, one pure run, and the one place that batches runs."""

from mordjax.training.batching import Batch, Outcome, Run
from mordjax.training.devices import setup
from mordjax.training.exam import Scores
from mordjax.training.method import Hyper, Method
from mordjax.training.packing import pack
from mordjax.training.presets import DEFAULT_METHODS, PAPER_METHODS, get_method
from mordjax.training.run import Memento, Trained, remember, train
from mordjax.training.scoring import score_windows
from mordjax.training.step import Step, View
from mordjax.training.streams import RunData, Stream, Task

__all__ = [
    "DEFAULT_METHODS",
    "PAPER_METHODS",
    "Batch",
    "Hyper",
    "Memento",
    "Method",
    "Outcome",
    "Run",
    "RunData",
    "Scores",
    "Step",
    "Stream",
    "Task",
    "Trained",
    "View",
    "get_method",
    "pack",
    "remember",
    "score_windows",
    "setup",
    "train",
]
