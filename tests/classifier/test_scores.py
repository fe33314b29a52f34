"""A score says what it rests on: what was held out, which classes it covers, and what it leaves out."""

import re
from dataclasses import replace

import numpy as np
import pytest
from manual import invoke

import mordjax as mj
from mordjax.classifier import plan


@pytest.fixture
def unmarked(lab, edit):
    """Three recordings of each class in one place: one by each participant, and each on another day."""

    def change(entry):
        rank, take = divmod(int(entry.recording.name.removesuffix(".csv")), 4)
        factors = {"participant": f"p{take}", "day": f"d{(rank + take) % 3}"}
        return None if entry.split == "test" else {"split": None, "factors": factors}

    return edit(lab.where(height=7), change)


@pytest.fixture
def twin_sides(monkeypatch):
    """The entries that the last `fit` trained its twin on, and those that it scored it on."""
    plans, plan_fit = [], plan.plan_fit
    monkeypatch.setattr(plan, "plan_fit", lambda *x: plans.append(plan_fit(*x)) or plans[-1])

    def sides():
        timeline, split = plans[-1].twin.timeline, plans[-1].twin.run.get_split()
        rows = (np.unique(timeline.entry_of(starts)) for starts in (split.source, split.validation))
        return [[timeline.dataset.entries[row] for row in side] for side in rows]

    return sides


@pytest.mark.parametrize(
    ("options", "group", "shared"), [([], "participant", "day"), (["--group", "day"], "day", "participant")]
)
def test_whole_people_or_groups_are_held_out_and_named(
    options, group, shared, unmarked, twin_sides, write_dataset, tmp_path
):
    write_dataset(unmarked, data := tmp_path / "lab")
    shown = invoke("train", data, "--method", "cnn", "--window", 10, *options, "--out", tmp_path / "model")
    trained, (tested,) = ({entry.factors[group] for entry in side} for side in twin_sides())
    assert len(trained) == 2 and tested not in trained
    assert f"held out: {group} {tested}; the same values of {shared} are in training" in shown.stdout
    assert shown.stdout.splitlines()[1].startswith("micro-F1")
    assert mj.load_model(tmp_path / "model").scores[0].held_out.startswith(f"{group} {tested}")


def test_a_recording_and_its_shorter_copy_stay_on_one_side_and_are_reported(fit, record, twin_sides):
    entries = []
    for seed in range(9):
        label = ("coin", "fan", "wall")[seed % 3]
        whole = replace(record(label, numbers=range(25), seed=seed), name=f"{seed}.csv")
        frame, first = np.repeat(whole.frame_numbers, whole.counts), whole.offsets[1]
        cut = {name: values[first:] for name, values in whole.channels.items()}
        copy = mj.Recording.from_points(frame[first:], cut, name=f"{seed} cut.csv")
        entries += [mj.Entry(whole, label), mj.Entry(copy, label)]
    model = fit(mj.Dataset(tuple(entries)), source={}, method="cnn")
    trained, tested = ({entry.recording.name[0] for entry in side} for side in twin_sides())
    assert (len(trained), len(tested), trained & tested) == (6, 3, set())
    assert model.scores[0].recordings == 6 and "share 24 frames" in str(model)


def test_a_file_under_two_labels_is_reported(fit, unmarked, twin_sides):
    first = unmarked.entries[0]
    model = fit(
        replace(unmarked, entries=(*unmarked.entries, replace(first, label="fan"))), source={}, method="cnn"
    )
    assert sorted(sum(e.recording.name == "0.csv" for e in side) for side in twin_sides()) == [0, 2]
    assert "identical recordings with different label" in str(model)


def test_test_recordings_too_short_for_a_window_are_counted_beside_the_score(fit, lab, record):
    short = (
        mj.Entry(record("fan", numbers=range(9), seed=i), "fan", {"height": 7}, "test") for i in (90, 91)
    )
    (score,) = fit(replace(lab, entries=(*lab.entries, *short)), method="cnn").scores
    assert (score.recordings, score.left_out) == (3, 2)
    assert "leaves out 2 of 5 recordings" in str(score) and "covers all 3 classes" in str(score)


@pytest.mark.parametrize("labelled", [("fan",), ("coin", "fan")], ids="+".join)
def test_labels_for_some_classes_spare_the_others_and_the_score_says_which(
    labelled, fit, lab, edit, record, convert, cnn, accuracy
):
    """The noise gives the new place away, so a network could learn that only these classes occur there."""

    def moved(entry):
        if entry.factors["height"] == "7":
            return {}
        same_scene = record(entry.label, seed=int(entry.recording.name.removesuffix(".csv")))
        noisier = convert(same_scene, noise=lambda noise: noise + 1)
        return {"recording": replace(noisier, name=entry.recording.name)}

    def hidden(entry):
        return {"label": None} if entry.factors["height"] == "53" and entry.label not in labelled else {}

    data = edit(lab, moved)
    model, there = fit(edit(data, hidden), target={"height": 53}, method="cnn@100"), data.where(height=53)
    assert accuracy(model, there) >= accuracy(cnn, there) - 0.02 > 0.6
    score, others = model.scores[-1], tuple(name for name in model.classes if name not in labelled)
    assert (score.place, score.classes, score.untested) == ("height=53", labelled, others)
    assert re.search(f"covers only {labelled[0]}.*says nothing of {others[0]}", str(model))
