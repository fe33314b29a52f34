"""`trees`: extra trees on window statistics, the ten lines of scikit-learn that every method has to beat."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, islice, product
from typing import Any, NamedTuple

import numpy as np
from jax import Array
from numpy.typing import NDArray

from mordjax.data import Split, Starts
from mordjax.data.frames import covered_frames, stretches
from mordjax.data.holdout import hold_out_groups, hold_out_recordings, with_copies
from mordjax.features import Featurizer, PaperFeatures, RichFeatures
from mordjax.features.clips import ClipFeatures
from mordjax.features.on_demand import FrameFeatures, Views, by_view
from mordjax.features.scene import SceneFeatures, featurizer_parts
from mordjax.features.windows import window_rows
from mordjax.pipeline.evaluate import class_positions
from mordjax.pipeline.prepare import PreparedRun
from mordjax.runtime import get_program
from mordjax.runtime.memory import release_memory
from mordjax.runtime.threads import in_background
from mordjax.training import Outcome, Scores
from mordjax.training.batching import LARGE_DATASET
from mordjax.training.packing import at_hand

MAX_WINDOWS = 4_000
"""Overlapping windows add little, so no more are learnt from. Clips and single frames are all used."""
TRIAL_SHARE = 1 / 3
"""Of the trees, for the forests that only serve to choose."""
BLOCK_WINDOWS = 256
SCORED_WINDOWS = 8_192


def tree_featurizers(prepared: PreparedRun) -> list[Featurizer]:
    """The method's own features; and beside the rich ones, plain statistics of each raw channel."""
    featurizer = prepared.task.featurizer
    of_points, of_profile = featurizer_parts(featurizer)
    if not isinstance(of_points, RichFeatures):
        return [featurizer]
    plain: Featurizer = PaperFeatures(of_points.channels, of_points.planar)
    plain = SceneFeatures(plain, of_profile) if of_profile else plain
    return [featurizer, ClipFeatures(plain) if prepared.task.is_clips else plain]


def training_windows(prepared: PreparedRun, starts: Starts) -> Starts:
    overlap = 1 if prepared.task.is_clips else prepared.task.window
    return starts[:: min(1 + len(starts) // MAX_WINDOWS, overlap)]


def forests_at_once(prepared: PreparedRun) -> int:
    """A small forest spends much time in Python, and leaves cores idle. A large one needs the memory."""
    timeline = prepared.timeline
    is_small = len(training_windows(prepared, timeline.starts)) <= 2 * MAX_WINDOWS
    return 2 if is_small and len(timeline) <= LARGE_DATASET else 1


def run_trees(
    runs: Sequence[PreparedRun], features: Callable[[PreparedRun, Featurizer], Views]
) -> Iterator[Outcome]:
    """An outcome for each run, in order. Neighbours that learn from the same windows share a forest."""

    def training(item: tuple[PreparedRun, Split]) -> tuple[object, ...]:
        prepared, split = item
        return prepared.run.seed, split.source.tobytes(), split.labelled.tobytes()

    frame_sets = [by_view(features(runs[0], kind), 0)[0] for kind in tree_featurizers(runs[0])]
    given = ((prepared, prepared.run.get_split()) for prepared in runs)
    groups = (list(alike) for _, alike in groupby(given, training))
    while together := list(islice(groups, forests_at_once(runs[0]))):
        release_memory()
        began = time.perf_counter()
        with warnings.catch_warnings():  # scikit-learn's threads can leave the user's filters changed.
            running = [in_background(_train_and_score, members, frame_sets) for members in together]
            scored = [each for future in running for each in future.result()]
        seconds = (time.perf_counter() - began) / len(scored)
        yield from (Outcome(split, None, validation, test, seconds) for split, validation, test in scored)


def _train_and_score(
    members: Sequence[tuple[PreparedRun, Split]], frame_sets: Sequence[FrameFeatures]
) -> list[tuple[Split, Scores | None, Scores | None]]:
    """Each member's split, with the scores of its validation part and of its test part."""
    prepared, split = members[0]
    forest = _best_forest(prepared, split, frame_sets)
    at_source = forest.scores(split.validation)

    def validation(own: Split) -> Scores | None:
        return (
            at_source if np.array_equal(own.validation, split.validation) else forest.scores(own.validation)
        )

    return [(own, validation(own), forest.scores(own.test)) for _, own in members]


class _Forest(NamedTuple):
    prepared: PreparedRun
    frames: FrameFeatures
    trees: Any = None

    def fit(self, parts: Sequence[Starts], count: int) -> "_Forest":
        """The parts weigh the same, as the source and the target's labels do in a network's batches."""
        from sklearn.ensemble import ExtraTreesClassifier

        parts = [training_windows(self.prepared, part) for part in parts if len(part)]
        starts, weights = np.concatenate(parts), np.concatenate([np.full(len(p), 1 / len(p)) for p in parts])
        statistics = np.concatenate([self.statistics(part) for part in parts])
        if len(self.prepared.timeline) > LARGE_DATASET:  # The threads of earlier forests keep their memory.
            release_memory()
        trees = ExtraTreesClassifier(count, n_jobs=-1, random_state=self.prepared.run.seed)
        return self._replace(trees=trees.fit(statistics, self.labels(starts), weights))

    def labels(self, starts: Starts) -> NDArray[np.int32]:
        timeline = self.prepared.timeline
        return class_positions(timeline.dataset, self.prepared.classes)[timeline.labels[starts]]

    def probabilities(self, starts: Starts) -> NDArray[np.float32]:
        found = np.zeros((len(starts), len(self.prepared.classes)), np.float32)
        for first in range(0, len(starts), SCORED_WINDOWS):
            piece = slice(first, first + SCORED_WINDOWS)
            found[piece, self.trees.classes_] = self.trees.predict_proba(self.statistics(starts[piece]))
        return found

    def scores(self, starts: Starts) -> Scores | None:
        if not len(starts):
            return None
        return Scores(np.empty((len(starts), 0), np.float32), np.log(self.probabilities(starts) + 1e-6))

    def merit(self, starts: Starts) -> tuple[float, float]:
        """Accuracy; and where that ties, the mean probability of the right class."""
        found, labels = self.probabilities(starts), self.labels(starts)
        of_right_class = found[np.arange(len(found)), labels]
        return float(np.mean(found.argmax(axis=1) == labels)), float(of_right_class.mean())

    def statistics(self, starts: Starts) -> NDArray[np.float32]:
        timeline, task = self.prepared.timeline, self.prepared.task
        program, blocks = get_program(_statistics, self.prepared.run.method.encoder), []
        for frames, piece, lengths in at_hand(self.frames, starts, timeline.lengths):
            for block in np.split(piece, range(BLOCK_WINDOWS, len(piece), BLOCK_WINDOWS)):
                windows = frames[window_rows(np.resize(block, BLOCK_WINDOWS), lengths, task.window)]
                blocks.append(np.asarray(program(windows))[: len(block)])
        return np.concatenate(blocks)


def _statistics(encoder: Any, windows: Array) -> Array:
    return encoder.apply({}, windows)


def _best_forest(prepared: PreparedRun, split: Split, frame_sets: Sequence[FrameFeatures]) -> _Forest:
    """The features, and with labels whether to use the source, are chosen on held-out training windows."""
    count = prepared.run.method.trees
    choices = list(product(frame_sets, (True, False) if len(split.labelled) else (True,)))
    if len(split.labelled):
        source, (labelled, held) = split.source, _hold_out_stretches(prepared, split.labelled)
    else:
        labelled, (source, held) = split.labelled, _hold_out_source(prepared, split.source)
    timeline = prepared.timeline
    # Without the source, a class that the labels do not cover could never be answered.
    if len(np.unique(timeline.labels[split.labelled])) < len(prepared.classes):
        choices = [choice for choice in choices if choice[1]]

    def merit(choice: tuple[FrameFeatures, bool]) -> tuple[float, float]:
        frames, with_source = choice
        parts = [source, labelled] if with_source else [labelled]
        return _Forest(prepared, frames).fit(parts, max(round(TRIAL_SHARE * count), 1)).merit(held)

    frames, with_source = max(choices, key=merit) if len(held) and len(choices) > 1 else choices[0]
    return _Forest(prepared, frames).fit(
        [split.source, split.labelled] if with_source else [split.labelled], count
    )


def _hold_out_source(prepared: PreparedRun, starts: Starts) -> tuple[Starts, Starts]:
    """Whole people if there are enough, else whole recordings, else their ends."""
    timeline, seed = prepared.timeline, prepared.run.seed
    available, domains = np.zeros(len(timeline), bool), [np.unique(timeline.entry_of(starts)).tolist()]
    available[covered_frames(starts, timeline.lengths)] = True
    person = timeline.dataset.person_factor
    held = hold_out_groups(timeline, available, domains, person, seed, None) if person else None
    held = hold_out_recordings(timeline, available, domains, seed, None) if held is None else held
    kept = starts[timeline.whole(~with_copies(timeline, held))[starts]]
    return (kept, starts[timeline.whole(held)[starts]]) if len(kept) else (starts, kept)


def _hold_out_stretches(prepared: PreparedRun, starts: Starts) -> tuple[Starts, Starts]:
    """Every third labelled stretch of each class, from its second on."""
    timeline = prepared.timeline
    firsts = stretches(starts, timeline.lengths)[:, 0]
    labels, is_held = timeline.labels[firsts], np.zeros(len(firsts), bool)
    for label in np.unique(labels):
        is_held[np.flatnonzero(labels == label)[1::3]] = True
    held = is_held[np.searchsorted(firsts, starts, "right") - 1]
    return starts[~held], starts[held]
