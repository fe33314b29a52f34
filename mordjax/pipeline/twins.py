"""The two splits behind a single model: its own, and that of a twin which holds a part out."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mordjax.data import Pair, Splitter, Timeline
from mordjax.data.frames import Starts, spread
from mordjax.data.holdout import with_copies
from mordjax.data.sides import Sides
from mordjax.data.splits import Parts, marked_parts


class TwinParts(NamedTuple):
    parts: Parts
    held_out: str
    """What the twin leaves out of the source, in words."""
    held_out_of_target: str


def twin_parts(
    timeline: Timeline,
    pair: Pair,
    factors: Sequence[str],
    group: str | None,
    target_labels: bool,
    classes: int,
    seed: int,
) -> TwinParts:
    """Hold a part of the pair's training recordings out, by a study's rule. `factors` make the domains.

    Without `target_labels`, the target's labels have no say in what is held out.
    """
    learnable = marked_parts(timeline).train
    usable = set(np.unique(timeline.entry_of(np.flatnonzero(learnable))).tolist())
    source = [i for i in pair.source if i in usable and timeline.dataset.entries[i].classes]
    target = [i for i in pair.target if i in usable]
    hidden = {i for i in target if not target_labels or not timeline.dataset.entries[i].classes}

    def splitter(rows: Sequence[int], asked: str | None) -> Splitter:
        # Unlabelled recordings count as one class or, where they are too few to spare whole ones, as one
        # each.
        is_few = len(hidden) < 3 * classes
        entries = [replace(timeline.dataset.entries[i], split=None) for i in rows]
        for k, i in enumerate(rows):
            if i in hidden:
                entries[k] = entries[k].with_label(f"(unlabelled {k if is_few else 'all'})")
        own = Timeline(replace(timeline.dataset, entries=tuple(entries)), timeline.window)
        return Splitter(own, [factor for factor in factors if factor in own.dataset.factors], group=asked)

    # One draw for both sides keeps a held-out person out of the target too. But a target with too few people
    # must not stop the source's from being held out.
    together = splitter(source + target, group)
    sides = [(source + target, together)]
    if source and target and not together.holds_out_groups(seed):
        sides = [(source, splitter(source, group)), (target, splitter(target, None))]
    held = np.zeros(len(timeline), bool)
    for rows, side in sides:
        held[spread(timeline.offsets[rows], np.diff(timeline.offsets)[rows])] = side.test_frames(seed)
    test = learnable & timeline.whole(held)
    parts = Parts(learnable & timeline.whole(~with_copies(timeline, held)), test, test)
    return TwinParts(parts, sides[0][1].held_out(seed), sides[-1][1].held_out(seed))


def describe_sides(timeline: Timeline, trained: Starts, tested: Starts, factors: Sequence[str]) -> str:
    """Whom a score on whole recordings held out, and which factors it did not. `factors` make domains."""
    train, test = np.zeros((2, len(timeline)), bool)
    train[trained], test[tested] = True, True
    sides = Sides(timeline, train, test)
    return sides.with_shared(sides.new_people() or "whole recordings", factors)
