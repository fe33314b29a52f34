"""The one way from a dataset to trained and scored runs, which `study`, `fit` and `retarget` all take."""

from mordjax.pipeline.evaluate import Evaluation, evaluate_windows
from mordjax.pipeline.execute import Executor
from mordjax.pipeline.prepare import PreparedRun, prepare_dataset, prepare_run

__all__ = ["Evaluation", "Executor", "PreparedRun", "evaluate_windows", "prepare_dataset", "prepare_run"]
