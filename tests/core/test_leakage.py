"""Hidden labels and test frames cannot reach the weights."""

from dataclasses import replace

import chex
import numpy as np
import pytest

from mordjax import Dataset, get_method
from mordjax.data.frames import covered_frames
from mordjax.training import pack

METHODS = ["uda", "ssda@10", "tcn+selftrain"]


@pytest.fixture(scope="module", params=METHODS)
def baseline(request, objects, make_trainer):
    return request.param, make_trainer(objects, request.param).train()[0]


def differ(one, other):
    return not np.array_equal(one.trained.losses, other.trained.losses)


def test_other_test_frames_leave_the_weights_unchanged(baseline, objects, make_trainer, make_object):
    method, before = baseline
    # With 50 frames the program has another shape, which is tried for one method.
    entries = [
        replace(entry, recording=make_object(60, i, frames=50 if method == "uda" else 42, points=150))
        if entry.split == "test"
        else entry
        for i, entry in enumerate(objects.entries)
    ]
    after = make_trainer(Dataset(tuple(entries)), method).train()[0]
    assert len(after.test.logits) != len(before.test.logits)
    chex.assert_trees_all_equal(after.trained, before.trained)


def test_other_hidden_labels_leave_the_weights_unchanged(baseline, objects, make_trainer):
    method, before = baseline
    trainer = make_trainer(objects, method)
    hidden = np.ones(len(trainer.labels), bool)
    for shown in (before.split.source, before.split.labelled):
        hidden[covered_frames(shown, trainer.task.window)] = False
    trainer.labels[hidden] = np.random.default_rng(0).integers(3, size=hidden.sum())
    chex.assert_trees_all_equal(trainer.train()[0].trained, before.trained)


@pytest.mark.parametrize("method", ["uda", "tcn+selftrain"])
def test_a_target_without_labels_gives_the_same_weights(method, objects, make_trainer):
    before = make_trainer(objects, method).train()[0]
    entries = [
        replace(e, label=None) if (e.factors["place"], e.split) == ("far", "train") else e
        for e in objects.entries
    ]
    chex.assert_trees_all_equal(
        make_trainer(Dataset(tuple(entries)), method).train()[0].trained, before.trained
    )


def test_what_a_method_may_see_does_change_the_weights(baseline, objects, make_trainer):
    method, before = baseline
    trainer = make_trainer(objects, method)
    trainer.frames[before.split.target[::2]] *= 1.1
    assert differ(trainer.train()[0], before)
    if trainer.method.label_percent:
        trainer = make_trainer(objects, method)
        trainer.labels[before.split.labelled] = 0
        assert differ(trainer.train()[0], before)


@pytest.mark.parametrize(
    ("name", "source", "target"),
    [
        ("cnn", "source", None),
        ("cnn@10", "source", "labelled"),
        ("uda", "source", "target"),
        ("cnn+target@10", None, "labelled"),
    ],
)
def test_a_method_is_given_just_the_frames_that_its_name_says(name, source, target, objects, make_trainer):
    trainer = make_trainer(objects, "cnn@10")
    split, window = trainer.run(0).split(), trainer.task.window
    numbered = 1 + np.arange(len(trainer.labels), dtype=np.float32)[:, None]
    data = pack(get_method(name), numbered, trainer.labels, split, window)
    for frames, part in zip(np.split(data.frames[0], [data.source_frames]), (source, target), strict=True):
        given = frames[frames > 0] - 1
        np.testing.assert_array_equal(given, covered_frames(getattr(split, part), window) if part else [])
    for part in ("source", "labelled", "target"):
        if (stream := getattr(data, part)) is not None:
            np.testing.assert_array_equal(
                data.frames[0, stream.starts[: stream.count], 0] - 1, getattr(split, part)
            )
            assert (stream.labels is None) == (part == "target")
