"""What is kept of a finished run: its scores, split and predictions, and a little for the figures."""

import json
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import Starts, Timeline
from mordjax.report.folder import as_ranges
from mordjax.training import Outcome
from mordjax.training.scoring import confusion_counts, f1_scores

BLOCK_WINDOWS = 3
CURVE_POINTS = 60
VIEW_WINDOWS = 150


class Examiner:
    """Marks runs. It is the only reader of test labels."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline = timeline
        self.people = np.array([entry.factors.get("subject", "") for entry in timeline.dataset.entries])

    def record(self, outcome: Outcome, view: bool) -> dict[str, Any]:
        timeline, (split, trained, held_out, test, seconds) = self.timeline, outcome
        assert test is not None, "an empty test part is refused before training"
        classes = len(timeline.dataset.classes)
        labels, predicted = timeline.labels[split.test], test.logits.argmax(axis=1)
        confusion = confusion_counts(labels, predicted, classes)
        micro, macro = f1_scores(confusion)
        status = "ok"
        if not all(np.isfinite(x).all() for x in jax.tree.leaves([trained, test.logits])):
            status = "diverged"
        elif np.ptp(predicted) == 0 and np.ptp(labels) > 0:
            status = "collapsed"
        blocks = self._blocks(split.test, labels == predicted)
        tested = np.unique(timeline.entry_of(blocks[0]))
        measures = {
            "micro_f1": micro,
            "macro_f1": macro,
            "status": status,
            "source_f1": held_out and np.mean(held_out.logits.argmax(1) == timeline.labels[split.validation]),
            "chance": 1 / np.count_nonzero(np.bincount(timeline.labels[split.source])),
            "majority": confusion.sum(axis=1).max() / len(labels),
            "labelled_seconds": timeline.covered_seconds(split.labelled),
            "test_windows": len(labels),
            "test_recordings": len(tested),
            "test_people": len(set(self.people[tested]) - {""}) or None,
            "train_seconds": seconds,
        }
        edges = np.unique(np.arange(CURVE_POINTS) * len(trained.losses) // CURVE_POINTS)
        with np.errstate(all="ignore"):
            curve = np.add.reduceat(trained.losses, edges) / np.diff(edges, append=len(trained.losses))
        compact = np.min_scalar_type(classes)
        return {
            "measures": json.dumps(measures).encode(),
            "blocks": blocks,
            "confusion": confusion.astype(np.int32),
            "losses": curve.astype(np.float32),
            "view": self._view(outcome) if view and status != "diverged" else np.empty((0, 4), np.float32),
            "labels": labels.astype(compact),
            "predicted": predicted.astype(compact),
            **{part: as_ranges(starts) for part, starts in split._asdict().items()},
        }

    def _blocks(self, starts: Starts, correct: NDArray[np.bool_]) -> NDArray[np.int32]:
        """For blocks a few windows long: rows of their first frames, correct windows, and windows."""
        within = starts - self.timeline.offsets[self.timeline.entry_of(starts)]
        firsts = starts - within % (BLOCK_WINDOWS * self.timeline.window)
        edges = np.flatnonzero(np.diff(firsts, prepend=-1))
        counts = np.add.reduceat(correct, edges, dtype=np.int32), np.diff(edges, append=len(starts))
        return np.array([firsts[edges], *counts], np.int32)

    def _view(self, outcome: Outcome) -> NDArray[np.float32]:
        """Held-out windows on their embeddings' first two principal components: x, y, class, is target."""
        embeddings, marks = [], []
        sides = (outcome.split.validation, outcome.validation), (outcome.split.test, outcome.test)
        for is_target, (starts, scores) in enumerate(sides):
            if scores is not None:
                rows = np.linspace(0, len(starts) - 1, min(len(starts), VIEW_WINDOWS)).astype(int)
                embeddings.append(np.nan_to_num(scores.embeddings[rows]).astype(np.float64))
                marks += [(label, is_target) for label in self.timeline.labels[starts[rows]]]
        joint = np.pad(np.concatenate(embeddings), [(0, 0), (0, 1)])
        joint -= joint.mean(axis=0)
        # einsum and a few power steps keep BLAS from waking threads that would spin on the trainer's cores.
        axes = np.random.default_rng(0).normal(size=(joint.shape[1], 2))
        for _ in range(20):
            axes = np.linalg.qr(np.einsum("nd,nk->dk", joint, np.einsum("nd,dk->nk", joint, axes)))[0]
        return np.column_stack([joint @ axes, marks]).astype(np.float32)
