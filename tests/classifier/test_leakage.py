"""Over clips and frame labels, hidden labels and test frames reach nothing that a model holds."""

from dataclasses import replace

import numpy as np
import pytest
from gestures import activities, clips, gesture, joined, shifts

import mordjax as mj

KINDS = {"clips": (clips, "clip"), "frame labels": (shifts, 6)}


def relabelled(entry, rng, classes):
    """With other labels, or with none."""
    if rng.random() < 0.3:
        return entry.without_labels()
    if entry.label:
        return entry.with_label(str(rng.choice(classes)))
    labels = rng.choice(classes, len(entry.recording)).astype(object)
    return replace(entry, recording=replace(entry.recording, labels=labels))


def rerecorded(entry, rng):
    """With other points, of another length."""
    name, length = entry.recording.name, rng.integers(20, 60)
    other = joined(gesture(rng, "rest", 0, length), name)
    return replace(entry, recording=other if entry.label else activities(rng, [("pull", length)], name))


@pytest.mark.parametrize("method", ["mlp+selftrain", "mlp+dann@50"])
@pytest.mark.parametrize("kind", KINDS)
def test_only_what_a_method_may_see_changes_its_model(kind, method, same):
    make, window = KINDS[kind]

    def fit(data, seed, change=lambda entry: entry):
        changed = replace(data, entries=tuple(map(change, data.entries)))
        return mj.fit(changed, target={"room": "yard"}, method=method, window=window, steps=20, seed=seed)

    def check(seed):
        data, rng = make(seed), np.random.default_rng(100 + seed)

        def unseen(entry):
            if entry.split == "test":
                return relabelled(rerecorded(entry, rng), rng, data.classes)
            is_hidden = entry.factors["room"] == "yard" and "@" not in method
            return relabelled(entry, rng, data.classes) if is_hidden else entry

        def seen(entry):
            return rerecorded(entry, rng) if entry is data.where(room="yard").entries[0] else entry

        before, after = fit(data, seed), fit(data, seed, unseen)
        assert same(after, before) and after.scores != before.scores
        assert (after.event_rules, after.ranges) == (before.event_rules, before.ranges)
        assert seed or not same(fit(data, seed, seen), before)

    for seed in range(3):
        check(seed)
