"""A study of one domain, and its choice of window and channels."""

import re
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from gestures import clips, shifts

import mordjax as mj
from mordjax.study import plan_study

pytestmark = pytest.mark.usefixtures("no_figures")


def without_people(data):
    return replace(data, entries=tuple(replace(entry, factors={}) for entry in data.entries))


def sides(results, key):
    """The names of the recordings that a run learned from, and of those that it was tested on."""
    parts = results.split(key).groupby("part")["recording"].agg(set)
    return parts["source"], parts["test"]


def names(data):
    return {entry.recording.name for entry in data.entries}


@pytest.mark.parametrize(
    ("group", "factor", "values"), [(None, "subject", "abc"), ("height", "height", ["7", "53"])]
)
def test_each_person_or_group_is_held_out_in_turn(group, factor, values, study, lab, tmp_path):
    results = study(vary=None, group=group, methods="mlp,trees", out=tmp_path)
    rows = pd.read_csv(tmp_path / "results.csv")
    runs = product(["mlp", "trees"], range(2), [f"{factor} {value}" for value in values])
    assert sorted(rows[["method", "seed", "fold_name"]].itertuples(index=False)) == sorted(runs)
    assert set(zip(rows["source"], rows["target"], rows["status"], strict=True)) == {("train", "test", "ok")}
    assert rows.groupby("method")["micro_f1"].mean().min() > 0.75
    for run in rows.itertuples():
        held = names(lab.where(**{factor: values[run.fold]}))
        assert sides(results, run.key) == (names(lab) - held, held)
    assert f"each of the {len(values)} values of {factor} in turn" in repr(results)


def test_a_manifests_split_comes_before_the_people(study, lab):
    marked = tuple(replace(e, split="test" if i in (0, 3) else "train") for i, e in enumerate(lab.entries))
    results = study(replace(lab, entries=marked), None, methods="trees")
    assert list(results.runs["seed"]) == [0, 1]
    for key in results.runs["key"]:
        assert sides(results, key) == (names(lab) - {"0.csv", "3.csv"}, {"0.csv", "3.csv"})


def test_without_groups_five_folds_test_every_recording_once(study, lab):
    results = study(without_people(lab), None, methods="trees", seeds=1)
    folds = [sides(results, key) for key in results.runs["key"]]
    assert len(folds) == 5 and all(trained == names(lab) - tested for trained, tested in folds)
    assert sorted(name for _, tested in folds for name in tested) == sorted(names(lab))
    assert results.confusion("trees").to_numpy().sum() == 12 * 26


def test_a_method_that_adapts_is_marked_and_labels_that_were_bought_are_not_tested(study):
    results = study(vary=None, methods="mlp+dann,trees@50", seeds=1)
    assert list(results.table().index) == ["mlp+dann*", "trees@50‡"]
    for run in results.runs.itertuples():
        frames = {
            part: {(row.recording, row.start + i) for row in rows.itertuples() for i in range(5)}
            for part, rows in results.split(run.key).groupby("part")
        }
        assert frames["target"].isdisjoint(frames["source"]) and len(frames["target"]) == 4 * 30
        if run.method == "trees@50":
            assert 40 <= len(frames["labelled"]) <= 60 and frames["labelled"].isdisjoint(frames["test"])
        else:
            assert "labelled" not in frames and frames["test"] == frames["target"]


def test_clips_are_chosen_by_themselves_and_each_is_one_example(study):
    results = study(data := clips(), None, methods="trees", window=None, seeds=1)
    assert "a clip, because a window of 40 frames would leave out 64 of the 64" in repr(results)
    answers = results.predictions(results.runs["key"][0])
    tested = [(entry.recording.name, entry.label) for entry in data.entries if entry.split == "test"]
    assert list(zip(answers["recording"], answers["predicted"], strict=True)) == tested
    assert results.per_class()["support"].tolist() == [4] * 4


def test_frame_labels_are_scored_window_by_window(study):
    results = study(data := shifts(), None, methods="trees", window=1, seeds=1)
    labels = np.concatenate([entry.recording.labels for entry in data.entries if entry.split == "test"])
    answers = results.predictions(results.runs["key"][0])
    assert list(answers["label"]) == list(answers["predicted"]) == list(labels)


@pytest.mark.parametrize(("window", "left_out"), [(9, []), (5, ["cnn", "uda"])])
def test_the_default_methods_buy_no_labels_and_those_that_do_not_fit_are_left_out(window, left_out, lab):
    index = plan_study(lab, window=window, seeds=1).index
    defaults = ["mlp", "cnn", "uda", "robust", "adapt", "trees"]
    assert list(index["methods"]) == [name for name in defaults if name not in left_out]
    assert sorted(re.findall(r"Left out (\w+): .*at least 9", "\n".join(index["notes"]))) == left_out
    assert index["ceilings"] == []


@pytest.mark.parametrize(
    "option",
    [
        {"within": "room"},
        {"source": {"height": 7}},
        {"target": {"height": 7}},
        {"folds": True},
        {"same_domain": True},
        {"leave_one_out": True},
        {"protocol": "paper"},
    ],
    ids=lambda option: next(iter(option)),
)
def test_the_options_of_pairs_are_refused(option, lab):
    name = next(iter(option)).replace("_", "-")
    with pytest.raises(mj.MordjaxError, match=f"--{name} applies to pairs of domains.*--vary"):
        plan_study(lab, **option)


def test_a_group_with_one_value_is_refused(lab):
    with pytest.raises(mj.MordjaxError, match="Cannot hold out each value of room"):
        plan_study(lab, group="room", window=5)


def test_a_channel_that_is_left_out_cannot_help(study):
    """The activities differ only in their velocity."""

    def accuracy(channels):
        return study(shifts(), None, methods="trees", window=1, seeds=1, channels=channels).runs["micro_f1"][
            0
        ]

    assert accuracy("x,y") < 0.5 and accuracy(["x", "y", "doppler"]) == 1
    with pytest.raises(mj.MordjaxError, match=r"snr.*x, y"):
        accuracy("x,y,snr")
