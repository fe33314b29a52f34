"""What is kept of a finished run: its scores, split and predictions, and a little for the figures."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data import Starts, Timeline
from mordjax.metrics import majority
from mordjax.pipeline import Evaluation, PreparedRun, evaluate_windows
from mordjax.pipeline.execute import has_diverged
from mordjax.report.folder import as_ranges
from mordjax.training import Outcome, Trained
from mordjax.training.eval_data import evenly_spread

BLOCK_WINDOWS = 3
CURVE_POINTS = 60
VIEW_WINDOWS = 150


def evaluate_run(prepared: PreparedRun, outcome: Outcome, view: bool) -> dict[str, Any]:
    """The arrays of a run's file. With `view`, they include a picture of its embeddings."""
    timeline, classes = prepared.timeline, prepared.classes
    split, trained, held_out, test, seconds = outcome
    assert test is not None, "an empty test part is refused before training"
    found = evaluate_windows(timeline, split.test, classes, test.logits)
    labels, confusion = found.examples.label, found.confusion
    status = "ok"
    # A class with a probability of zero has a logit of minus infinity, which is no fault.
    if (trained is not None and has_diverged(trained)) or not np.isfinite(test.logits.max(axis=1)).all():
        status = "diverged"
    elif np.ptp(found.predicted) == 0 and np.ptp(labels) > 0:
        status = "collapsed"
    tested, dataset = np.unique(found.examples.recording), timeline.dataset
    people = {dataset.entries[row].factors.get(dataset.person_factor or "", "") for row in tested} - {""}
    at_source = held_out and evaluate_windows(timeline, split.validation, classes, held_out.logits)
    measures = {
        "micro_f1": found.micro_f1,
        "macro_f1": found.macro_f1,
        "recording_accuracy": found.recording_accuracy,
        "status": status,
        "source_f1": at_source and at_source.micro_f1,
        "chance": 1 / len(classes),
        "majority": majority(confusion),
        "labelled_seconds": timeline.covered_seconds(split.labelled),
        "test_windows": len(labels),
        "test_recordings": len(tested),
        "test_people": len(people) or None,
        "train_seconds": seconds,
    }
    has_view = view and status != "diverged" and test.embeddings.shape[1] > 0
    compact = np.min_scalar_type(len(found.classes))
    return {
        "measures": json.dumps(measures).encode(),
        "blocks": _blocks(timeline, found),
        "confusion": confusion.astype(np.int32),
        "losses": _curve(trained),
        "view": _view(timeline, outcome) if has_view else np.empty((0, 4), np.float32),
        "labels": labels.astype(compact),
        "predicted": found.predicted.astype(compact),
        **{part: _stored_part(timeline, starts) for part, starts in split._asdict().items()},
    }


def _stored_part(timeline: Timeline, starts: Starts) -> NDArray[np.int32] | NDArray[np.bool_]:
    """Windows as ranges. Clips would need a range each, so they are a mask over the recordings."""
    if timeline.window != "clip":
        return as_ranges(starts)
    return np.bincount(timeline.entry_of(starts), minlength=len(timeline.recordings)) > 0


def _curve(trained: Trained | None) -> NDArray[np.float32]:
    """The loss, averaged over stretches of steps. It is empty for a method that takes no steps."""
    if trained is None:
        return np.empty(0, np.float32)
    edges = np.unique(np.arange(CURVE_POINTS) * len(trained.losses) // CURVE_POINTS)
    with np.errstate(all="ignore"):
        curve = np.add.reduceat(trained.losses, edges) / np.diff(edges, append=len(trained.losses))
    return curve.astype(np.float32)


def _blocks(timeline: Timeline, found: Evaluation) -> NDArray[np.int32]:
    """For blocks a few windows long, or clips: rows of first frames, correct examples, and examples."""
    starts = found.examples.start
    within = starts - timeline.offsets[found.examples.recording]
    firsts = starts - within % (BLOCK_WINDOWS * found.examples.length)
    edges = np.flatnonzero(np.diff(firsts, prepend=-1))
    counts = np.add.reduceat(found.correct, edges, dtype=np.int32), np.diff(edges, append=len(starts))
    return np.array([firsts[edges], *counts], np.int32)


def _view(timeline: Timeline, outcome: Outcome) -> NDArray[np.float32]:
    """Held-out windows on their embeddings' first two principal components: x, y, class, is target."""
    embeddings, marks = [], []
    sides = (outcome.split.validation, outcome.validation), (outcome.split.test, outcome.test)
    for is_target, (starts, scores) in enumerate(sides):
        if scores is not None:
            starts = starts[evenly_spread(len(starts), len(scores.embeddings))]
            rows = evenly_spread(len(starts), VIEW_WINDOWS)
            embeddings.append(np.nan_to_num(scores.embeddings[rows]).astype(np.float64))
            marks += [(label, is_target) for label in timeline.labels[starts[rows]]]
    joint = np.pad(np.concatenate(embeddings), [(0, 0), (0, 1)])
    joint -= joint.mean(axis=0)
    # einsum and a few power steps keep BLAS from waking threads that would spin on the trainer's cores.
    axes = np.random.default_rng(0).normal(size=(joint.shape[1], 2))
    for _ in range(20):
        axes = np.linalg.qr(np.einsum("nd,nk->dk", joint, np.einsum("nd,dk->nk", joint, axes)))[0]
    return np.column_stack([joint @ axes, marks]).astype(np.float32)
