"""Splits, folds and label budgets over clips, overlapping rows and frame labels."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mordjax import Dataset, Entry, MordjaxError, Recording
from mordjax.data import CLIP, CrossValidator, Pair, Splitter, Timeline, covered_frames
from mordjax.data.budget import label_stretches
from mordjax.data.splits import check_source, check_target

SEEDS = st.integers(0, 10_000)
WINDOWS = st.sampled_from([1, 4, CLIP])


def take(seed, frames=30, labels=None):
    """One point a frame, whose x tells the frame from every other."""
    x = seed + np.random.default_rng(seed).permutation(frames) / 1024
    channels = {"x": x, "y": np.ones(frames)}
    return Recording.from_points(np.arange(frames), channels, name=f"{seed:03}", labels=labels)


def messy(seed):
    """Stretches of three files, which may overlap, with a label of their own, of their frames, or none."""
    rng = np.random.default_rng(seed)
    files = [take(k, 200, rng.choice(["a", "b", "c", ""], 40).repeat(5)) for k in range(3)]
    entries, people = [], ["", "1", "2", "3"][: rng.choice([1, 4])]
    for _ in range(rng.integers(4, 25)):
        start = int(rng.integers(170))
        part = files[rng.integers(3)].cut(start, start + int(rng.integers(30)))
        entry = Entry(part, None, {"subject": rng.choice(people)})
        entries.append(
            [entry, entry.with_label(rng.choice(["a", "b"])), entry.without_labels()][rng.integers(5) % 3]
        )
    return Dataset(tuple(entries))


def everything(timeline):
    rows = tuple(range(len(timeline.dataset)))
    return Pair(rows, rows, "all", "all")


def frames_in(timeline, starts):
    x = np.concatenate([recording.channels["x"] for recording in timeline.recordings])
    return set(x[covered_frames(starts, timeline.lengths)].tolist())


def splits(timeline, seed=0, percent=0, **options):
    validator = CrossValidator(timeline, **options)
    return [validator.split(everything(timeline), seed, percent, fold) for fold in validator.folds]


def labels_of(timeline, starts):
    return "".join(sorted(timeline.dataset.classes[code] for code in timeline.labels[starts]))


@given(SEEDS, WINDOWS, st.booleans(), st.sampled_from([None, 0, 2]), st.booleans())
def test_a_split_puts_no_frame_in_two_parts(seed, window, validate, fold, is_paper):
    timeline = Timeline(messy(seed), window)
    protocol = "paper" if is_paper and window == CLIP else "strict"
    split = Splitter(timeline, validate=validate, protocol=protocol).split(
        everything(timeline), seed, 50, fold
    )
    source, target, labelled, validation, test = (frames_in(timeline, part) for part in split)
    assert not (source | target) & (test | validation)
    assert not (validate and validation & test)
    assert labelled <= target
    assert all(np.isin(part, timeline.starts).all() for part in split)


@given(SEEDS, WINDOWS, st.booleans(), st.sampled_from([0, 30]))
def test_a_fold_puts_no_frame_in_two_parts_and_no_example_in_two_folds(seed, window, validate, percent):
    timeline = Timeline(messy(seed), window)
    folds = splits(timeline, seed, percent, validate=validate)
    for split in folds:
        source, target, labelled, validation, test = (frames_in(timeline, part) for part in split)
        assert not (source | validation) & target and not source & validation and not labelled & test
        assert labelled | test <= target and (validate or not validation)
        assert timeline.labelled[np.r_[split.source, split.labelled, split.validation, split.test]].all()
    tested = np.concatenate([split.test for split in folds])
    assert len(set(tested)) == len(tested)


@given(SEEDS, WINDOWS, st.floats(1, 99))
def test_each_class_keeps_to_its_budget(seed, window, percent):
    timeline = Timeline(messy(seed), window)
    offered = timeline.starts[timeline.labelled[timeline.starts]]
    bought = label_stretches(timeline, offered, percent, seed)

    def frames_by_class(starts):
        if window == CLIP:
            return np.bincount(timeline.labels[starts], timeline.lengths[starts], 3)
        return np.bincount(timeline.frame_labels[covered_frames(starts, window)] + 1, minlength=4)

    assert np.isin(bought, offered).all() and (np.diff(bought) > 0).all()
    assert (frames_by_class(bought) <= frames_by_class(offered) * percent / 100).all()


def test_a_budget_on_frame_labels_is_spent_and_reaches_a_rare_class():
    labels = list(("i" * 12 + "a" * 6) * 40 + ("i" * 12 + "r" * 6) * 5)
    timeline = Timeline(Dataset((Entry(take(0, len(labels), labels)),)), 8)
    for seed in range(5):
        bought = label_stretches(timeline, timeline.starts, 20, seed)
        assert timeline.classes_at(bought) == set("air")
        assert len(covered_frames(bought, 8)) > 0.15 * len(labels)


def rows(labels, frames=30, **factors):
    cells = enumerate(zip(labels, *factors.values(), strict=True))
    return Dataset(
        tuple(
            Entry(take(i, frames), label, dict(zip(factors, own, strict=True))) for i, (label, *own) in cells
        )
    )


def test_a_class_with_one_clip_trains_on_it_and_one_with_two_tests_one():
    timeline = Timeline(rows("abbcccccccccc"), CLIP)
    split = Splitter(timeline).split(everything(timeline), 0)
    assert (labels_of(timeline, split.source), labels_of(timeline, split.test)) == ("abccccccc", "bccc")


def test_a_chain_of_overlapping_clips_is_split_between_clips():
    file = take(0, 201)
    chain = (Entry(file.cut(10 * k, 10 * k + 10), "ab"[k // 10]) for k in range(20))
    timeline = Timeline(Dataset(tuple(chain)), CLIP)
    split = Splitter(timeline).split(everything(timeline), 0)
    assert labels_of(timeline, split.test) == "aaabbb"
    assert [labels_of(timeline, split.test) for split in splits(timeline)] == ["aabb"] * 5


def test_a_lone_recording_of_several_classes_is_tested_on_the_end_of_each():
    timeline = Timeline(Dataset((Entry(take(0, 30, list("a" * 10 + "b" * 20))),)), 1)
    assert Splitter(timeline).split(everything(timeline), 0).test.tolist() == [7, 8, 9, *range(24, 30)]


def test_the_manifests_split_is_the_one_fold():
    data = rows("abab", subject="1122")
    marked = (replace(e, split="test" if e.factors["subject"] == "2" else None) for e in data.entries)
    timeline = Timeline(Dataset(tuple(marked)), CLIP)
    (split,) = splits(timeline)
    assert (split.source.tolist(), split.test.tolist()) == ([0, 30], [60, 90])
    assert CrossValidator(timeline).held_out(0) == "the recordings marked test: subject 2"
    with pytest.raises(MordjaxError, match="Drop --group"):
        CrossValidator(timeline, group="subject")


def test_each_person_is_held_out_in_turn_even_with_a_class_of_their_own():
    data = rows("abababcab", subject=["10", "10", "2", "2", "3", "3", "3", "", ""])
    timeline = Timeline(Dataset(tuple(replace(entry, split="train") for entry in data.entries)), CLIP)
    validator, folds = CrossValidator(timeline), splits(timeline)
    assert [validator.fold_name(fold) for fold in validator.folds] == ["subject 2", "subject 3", "subject 10"]
    assert [timeline.entry_of(split.test).tolist() for split in folds] == [[2, 3], [4, 5, 6], [0, 1]]
    assert [len(split.source) for split in folds] == [7, 6, 7]
    assert "no subject are always trained on" in validator.describe()
    for split, check in product(folds, (check_source, check_target)):
        check(timeline, everything(timeline), split)
    (validated, *_) = splits(timeline, validate=True)
    assert set(timeline.entry_of(validated.validation)) >= {0, 1}


def test_people_who_are_the_classes_are_held_out_only_on_request():
    timeline = Timeline(rows("aabb", subject="1122", room="1111"), 4)
    assert "would leave its classes out of training" in CrossValidator(timeline).describe()
    with pytest.raises(MordjaxError, match="fewer than two classes"):
        check_source(timeline, everything(timeline), splits(timeline, group="subject")[0])
    with pytest.raises(MordjaxError, match="at least two"):
        CrossValidator(timeline, group="room")


def test_five_folds_of_recordings_are_stratified_and_drawn_by_the_seed():
    timeline = Timeline(rows("a" * 10 + "b" * 5), CLIP)
    assert [labels_of(timeline, split.test) for split in splits(timeline)] == ["aab"] * 5
    draws = [[split.test.tolist() for split in splits(timeline, seed)] for seed in (0, 0, 1)]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    ("labels", "window", "count", "phrase"),
    [
        ("aaabbb", 4, 3, "too little data for 5 folds"),
        ("ab", 4, 5, "a part of every recording"),
        ("ab", 10, 3, "a part of every recording"),
        ("aaaaab", 4, 5, "parts of the recording where a class has only one"),
    ],
)
def test_too_few_recordings_make_fewer_folds_or_parts(labels, window, count, phrase):
    timeline = Timeline(rows(labels), window)
    folds = splits(timeline)
    assert len(folds) == count and phrase in CrossValidator(timeline).describe()
    assert all(timeline.classes_at(s.source) == timeline.classes_at(s.test) == {"a", "b"} for s in folds)
