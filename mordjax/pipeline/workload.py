"""How prepared runs will be carried out: which share a program, and which features are held in memory."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.features import Featurizer
from mordjax.features.blocks import view_count
from mordjax.pipeline.evaluate import class_positions
from mordjax.pipeline.prepare import PreparedRun, rows_in_use
from mordjax.pipeline.trees import tree_featurizers
from mordjax.training.batching import LARGE_DATASET, Layout

HELD_BYTES = 128 << 20
"""A large dataset's features are held only up to this size. Otherwise each run computes its own."""


class Group(NamedTuple):
    """Runs that can share a `Batch`."""

    positions: list[int]
    runs: list[PreparedRun]
    layout: Layout | None
    """None for `trees`."""


class FeatureSet(NamedTuple):
    """Features that several runs read."""

    featurizer: Featurizer
    copies: int
    rows: tuple[int, ...]
    """The recordings that some run needs."""
    frames: int
    """Of those recordings."""
    in_large_dataset: bool

    @property
    def views(self) -> int:
        return view_count(self.featurizer, self.copies)

    @property
    def size(self) -> int:
        """In bytes."""
        return 4 * self.frames * self.views * math.prod(self.featurizer.shape)

    @property
    def is_held(self) -> bool:
        return not self.in_large_dataset or self.size <= HELD_BYTES


class Workload:
    """The runs are of one dataset. Making one traces and computes nothing. `pad` is as in `Layout`."""

    def __init__(self, runs: Sequence[PreparedRun], pad: Callable[[int], int] = int) -> None:
        self.groups: list[Group] = []
        for positions in group_by_program(runs):
            first, *_ = members = [runs[i] for i in positions]
            layout, batched = None, [prepared.run for prepared in members]
            if not first.run.method.trees:
                layout = Layout(first.task, labels_of(first), batched, first.timeline.lengths, pad=pad)
            self.groups.append(Group(positions, members, layout))
        self._rows: dict[Featurizer, set[int]] = defaultdict(set)
        for featurizer, pair in {(prepared.task.featurizer, prepared.pair) for prepared in runs}:
            self._rows[featurizer].update(rows_in_use(runs[0].timeline.dataset, pair))

    def feature_set(self, prepared: PreparedRun, featurizer: Featurizer | None = None) -> FeatureSet:
        """By default that of the run's own featurizer."""
        timeline, own = prepared.timeline, prepared.task.featurizer
        rows = sorted(self._rows[own])
        frames, is_large = int(np.diff(timeline.offsets)[rows].sum()), len(timeline) > LARGE_DATASET
        return FeatureSet(featurizer or own, prepared.run.method.copies, tuple(rows), frames, is_large)

    def feature_sets(self, group: Group) -> list[FeatureSet]:
        """All that a group's runs read."""
        first = group.runs[0]
        return [
            self.feature_set(first, kind) for kind in ([None] if group.layout else tree_featurizers(first))
        ]


def labels_of(prepared: PreparedRun) -> NDArray[np.int32]:
    """For each frame, the label of the example that begins there, as a position in the run's classes."""
    return class_positions(prepared.timeline.dataset, prepared.classes)[prepared.timeline.labels]


def group_by_program(runs: Sequence[PreparedRun]) -> list[list[int]]:
    """The positions of the runs that can share a `Batch`, each group in the order given."""
    groups = defaultdict(list)
    for i, prepared in enumerate(runs):
        groups[prepared.run.method.program(), prepared.task, prepared.classes, prepared.timeline].append(i)
    return list(groups.values())
