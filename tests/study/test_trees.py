"""The baseline makes its choices on training data alone."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from gestures import frames_of, joined
from manual import invoke
from sklearn.ensemble import ExtraTreesClassifier

import mordjax as mj
from mordjax.models.encoders import WindowStatistics

SWAPPED = {"a": "b", "b": "a"}


def rooms(make_points):
    """Two classes by four people in each of two rooms. The last person is marked test."""
    rng, entries = np.random.default_rng(0), []
    for room, subject, label in product(("hall", "yard"), range(4), "ab"):
        recording = joined(frames_of(rng, "rest", range(60), points=(8, 9)), f"{len(entries):02}.csv")
        recording = replace(recording, channels=make_points(dict(recording.channels), label, room, subject))
        split = "test" if subject == 3 else "train"
        entries.append(mj.Entry(recording, label, {"room": room, "subject": subject}, split))
    return mj.Dataset(tuple(entries))


def by_range(points, label, room, subject):
    """Only the plain statistics hold the range."""
    return points | {"x": 0.1 * points["x"], "y": points["y"] + (label == "b")}


def by_turn(points, label, room, subject):
    """Only the rich features hold which side of the cloud recedes."""
    return points | {"velocity": 5 * points["x"] * (1 if label == "a" else -1)}


@pytest.fixture
def run(study):
    return lambda data, method: study(data, "room", source={"room": "hall"}, methods=method, seeds=1)


@pytest.fixture
def forests(monkeypatch):
    """The number of windows and of inputs of each forest that was fitted."""
    shapes, fit = [], ExtraTreesClassifier.fit
    monkeypatch.setattr(ExtraTreesClassifier, "fit", lambda *x: shapes.append(x[1].shape) or fit(*x))
    return shapes


def test_the_window_statistics():
    windows = np.random.default_rng(0).normal(size=(3, 8, 2)).astype(np.float32)
    summary = [statistic(windows, axis=1) for statistic in (np.mean, np.std, np.min, np.max)]
    change, quarters = abs(np.diff(windows, axis=1)).mean(axis=1), windows.reshape(3, 4, 2, 2).mean(axis=2)
    expected = np.hstack([*summary, change, quarters.reshape(3, 8)])
    np.testing.assert_allclose(WindowStatistics().apply({}, windows), expected, atol=1e-6)


@pytest.mark.parametrize("make_points", [by_range, by_turn])
def test_the_features_that_tell_the_classes_apart_are_chosen(make_points, run):
    """With the other set, it would be at chance."""
    assert run(rooms(make_points), "trees").runs["micro_f1"][0] > 0.97


def test_a_source_that_misleads_is_dropped(run, forests):
    def swapped_in_the_yard(points, label, room, subject):
        return by_turn(points, SWAPPED[label] if room == "yard" else label, room, subject)

    data = rooms(swapped_in_the_yard)
    assert run(data, "trees").runs["micro_f1"][0] < 0.03
    results = run(data, "trees@50")
    assert results.runs["micro_f1"][0] > 0.97
    assert forests[-1][0] == (results.split(results.runs["key"][0])["part"] == "labelled").sum()


def test_the_source_is_kept_where_the_labels_lack_a_class(run):
    data = rooms(by_turn)
    hidden = [e.factors["room"] == "yard" and (e.label, e.split) == ("b", "train") for e in data.entries]
    entries = (e.without_labels() if hide else e for e, hide in zip(data.entries, hidden, strict=True))
    assert run(mj.Dataset(tuple(entries)), "trees@50").runs["micro_f1"][0] > 0.97


@pytest.mark.parametrize("method", ["trees", "trees@50"])
def test_test_labels_change_no_answer(method, run):
    """The test part suits the plain statistics, and the training part the rich features."""
    data = rooms(lambda *row: (by_range if row[3] == 3 else by_turn)(*row))
    swapped = (e.with_label(SWAPPED[e.label]) if e.split == "test" else e for e in data.entries)
    both = [run(each, method) for each in (data, mj.Dataset(tuple(swapped)))]
    one, other = (results.predictions(results.runs["key"][0]) for results in both)
    assert list(one["predicted"]) == list(other["predicted"])
    assert 0.2 < both[0].runs["micro_f1"][0] == pytest.approx(1 - both[1].runs["micro_f1"][0])
    assert both[0].runs["micro_f1"][0] < 0.8


def test_trees_make_no_model_and_take_no_loss(lab_folder, tmp_path):
    with pytest.raises(mj.MordjaxError, match=r"trees is a baseline for studies.*robust or adapt"):
        invoke("train", lab_folder, "--method", "trees", "--out", tmp_path / "model")
    with pytest.raises(mj.MordjaxError, match="trees take no loss"):
        mj.get_method("trees+coral")
