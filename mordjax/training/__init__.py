"""Methods, `init` and `step`, one pure run, and the one place that batches runs."""

from mordjax.runtime import setup
from mordjax.training.batching import Batch, Outcome, Run
from mordjax.training.eval_data import Scores
from mordjax.training.loop import Memento
from mordjax.training.losses import DomainLoss, Step, View
from mordjax.training.method import Hyper, Method, Pretrained, Specialists
from mordjax.training.objective import Minibatch
from mordjax.training.packing import pack
from mordjax.training.presets import DEFAULT_METHODS, PAPER_METHODS, get_method
from mordjax.training.run import Trained, remember, train
from mordjax.training.scoring import score_windows
from mordjax.training.streams import RunData, Stream, Task
from mordjax.training.update import StepInfo, TrainState, init, step

__all__ = [
    "DEFAULT_METHODS",
    "PAPER_METHODS",
    "Batch",
    "DomainLoss",
    "Hyper",
    "Memento",
    "Method",
    "Minibatch",
    "Outcome",
    "Pretrained",
    "Run",
    "RunData",
    "Scores",
    "Specialists",
    "Step",
    "StepInfo",
    "Stream",
    "Task",
    "TrainState",
    "Trained",
    "View",
    "get_method",
    "init",
    "pack",
    "remember",
    "score_windows",
    "setup",
    "step",
    "train",
]
