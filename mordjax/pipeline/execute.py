"""Training prepared runs: one batch for each compiled program, and features computed once for all of them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

import jax
import numpy as np

from mordjax.features import Featurizer, featurize
from mordjax.features.blocks import Features
from mordjax.pipeline.evaluate import class_positions
from mordjax.pipeline.prepare import PreparedRun, rows_in_use
from mordjax.pipeline.trees import run_trees
from mordjax.training import Batch, Outcome, Trained
from mordjax.training.batching import Start


class Executor:
    """Making one traces every program, which refuses a network that does not fit, and starts compiling them.

    The runs are of one dataset. `announce` is told of each stage. With `start`, they go on from those
    weights.
    """

    def __init__(
        self,
        runs: Sequence[PreparedRun],
        announce: Callable[[str], object] = lambda stage: None,
        start: Start | None = None,
    ) -> None:
        self.runs, self._announce = runs, announce
        self._features: dict[tuple[Featurizer, int, Featurizer], Features] = {}
        self._groups: list[tuple[list[int], Iterable[Outcome]]] = []
        for members in group_by_program(runs):
            announce(f"preparing {self._names(members)}")
            self._groups.append((members, self._launch([runs[i] for i in members], start)))

    def __iter__(self) -> Iterator[tuple[int, Outcome]]:
        """Each run's position in `runs` and its outcome, as they finish."""
        for members, _ in self._groups:  # The programs are still compiling.
            self.features(self.runs[members[0]])
        for members, outcomes in self._groups:
            self._announce(f"training {self._names(members)}")
            yield from zip(members, outcomes, strict=True)

    def features(self, prepared: PreparedRun, featurizer: Featurizer | None = None) -> Features:
        """What `featurize` gives for a run's timeline, by default with the run's own featurizer.

        Recordings that no run with those features needs are left as zeros.
        """
        own, copies = prepared.task.featurizer, prepared.run.method.copies
        key = featurizer or own, copies, own
        if key not in self._features:
            pairs = {other.pair for other in self.runs if other.task.featurizer == own}
            rows = {row for pair in pairs for row in rows_in_use(prepared.timeline.dataset, pair)}
            self._features[key] = featurize(key[0], prepared.timeline.recordings, copies, only=rows)
        return self._features[key]

    def _launch(self, runs: Sequence[PreparedRun], start: Start | None) -> Iterable[Outcome]:
        timeline, _, run, task, classes = runs[0]
        if run.method.trees:
            return run_trees(runs, self.features)
        labels = class_positions(timeline.dataset, classes)[timeline.labels]
        frames, batched = partial(self.features, runs[0]), [prepared.run for prepared in runs]
        return Batch(task, frames, labels, batched, start=start, lengths=timeline.lengths)

    def _names(self, members: Sequence[int]) -> str:
        return ", ".join(dict.fromkeys(self.runs[i].run.method.name for i in members))


def group_by_program(runs: Sequence[PreparedRun]) -> list[list[int]]:
    """The positions of the runs that can share a `Batch`, each group in the order given."""
    groups = defaultdict(list)
    for i, prepared in enumerate(runs):
        groups[prepared.run.method.program(), prepared.task, prepared.classes, prepared.timeline].append(i)
    return list(groups.values())


def without_scoring(prepared: PreparedRun) -> PreparedRun:
    """The same training, for a caller that will score the finished model itself."""
    split = prepared.run.get_split()
    unscored = split._replace(validation=split.validation[:0], test=split.test[:0])
    return prepared._replace(run=prepared.run._replace(split=unscored))


def has_diverged(trained: Trained | None) -> bool:
    return not all(np.isfinite(x).all() for x in jax.tree.leaves(trained))
