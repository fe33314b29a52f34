"""A trained model: fit, predict, explain, stream, save, load, retarget, export."""

from mordjax.classifier.events import Event
from mordjax.classifier.explaining import Explanation
from mordjax.classifier.fitting import fit
from mordjax.classifier.model import Model, load_model
from mordjax.classifier.predictions import UNKNOWN, Predictions, Verdict
from mordjax.classifier.scores import Score
from mordjax.classifier.storage import check_destination
from mordjax.classifier.stream import Answer, EventStream, Stream

__all__ = [
    "UNKNOWN",
    "Answer",
    "Event",
    "EventStream",
    "Explanation",
    "Model",
    "Predictions",
    "Score",
    "Stream",
    "Verdict",
    "check_destination",
    "fit",
    "load_model",
]
