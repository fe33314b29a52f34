"""The protocol: what is held out, and what a label budget buys."""

import re
from dataclasses import replace
from itertools import combinations, count, cycle, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mordjax import Dataset, Entry, MordjaxError, Recording
from mordjax.data.budget import label_stretches
from mordjax.data.frames import Timeline, covered_frames, stretches
from mordjax.data.splits import Pair, Splitter, check_source, check_target

WINDOW = 4
SEEDS = st.integers(0, 1000)


def dataset(rows):
    """From (room, subject, label, frames, content); rows with one content and length are copies."""
    return Dataset(
        tuple(
            Entry(
                Recording.from_points(np.arange(frames), {"level": np.full(frames, content)}),
                label,
                {"room": room, "subject": subject},
            )
            for room, subject, label, frames, content in rows
        )
    )


def crossed(performed, rooms="ab"):
    """One recording in each room of each class that each subject performed."""
    rows = [(room, subject, label, 20) for room in rooms for subject, labels in performed for label in labels]
    return dataset((*row, i) for i, row in enumerate(rows))


def splitter_of(data, **options):
    return Splitter(Timeline(data, WINDOW), ["room"], **options)


def pair_of(data, source="a", target="b"):
    rows = ([i for i, e in enumerate(data.entries) if e.factors["room"] == r] for r in (source, target))
    return Pair(*map(tuple, rows), source, target)


def entries_in(splitter, starts):
    return [splitter.timeline.dataset.entries[i] for i in np.unique(splitter.timeline.entry_of(starts))]


def subjects_in(splitter, starts):
    return {entry.factors["subject"] for entry in entries_in(splitter, starts)}


def contents_in(splitter, starts):
    """The frames that windows cover, named so that copies of a frame are equal."""
    timeline, frames = splitter.timeline, covered_frames(starts, WINDOW)
    rows = timeline.entry_of(frames)
    return {
        (timeline.recordings[i].fingerprint, f - timeline.offsets[i])
        for i, f in zip(rows, frames, strict=True)
    }


MESSY = st.lists(
    st.tuples(
        st.sampled_from("ab"),
        st.sampled_from(["", "1", "2", "3", "4"]),
        st.sampled_from(["x", "y", None]),
        st.sampled_from([3, 15, 40]),
        st.integers(0, 6),
    ),
    min_size=8,
    max_size=30,
).map(dataset)


@given(MESSY, SEEDS, st.booleans(), st.sampled_from([None, 0, 2]), st.sampled_from("ab"))
def test_no_frame_or_copy_of_one_is_in_two_parts(data, seed, validate, fold, target):
    splitter = splitter_of(data, validate=validate)
    split = splitter.split(pair_of(data, "a", target), seed, 50, fold)
    source, adapted, labelled, validation, test = (contents_in(splitter, part) for part in split)
    assert not (source | adapted) & test
    assert not source & validation
    assert not (validate and validation & test)
    assert labelled <= adapted
    assert all(np.isin(part, splitter.timeline.starts).all() for part in split)


@given(MESSY, SEEDS)
def test_a_held_out_subject_is_in_no_training_part_even_unlabelled(data, seed):
    splitter = splitter_of(data)
    split = splitter.split(pair_of(data), seed)
    trained, tested = np.r_[split.source, split.target], np.r_[split.validation, split.test]
    if "same ones in every domain" in splitter.describe():
        assert subjects_in(splitter, trained) & subjects_in(splitter, tested) <= {""}
    else:
        assert "they occur in both parts" in splitter.describe()


@pytest.mark.parametrize("seed", range(5))
def test_the_same_30_percent_of_subjects_are_held_out_in_every_domain(seed):
    data = crossed([(subject, ["x", "y", None]) for subject in range(10)])
    splitter = splitter_of(data)
    source, target, _, validation, test = (
        subjects_in(splitter, s) for s in splitter.split(pair_of(data), seed)
    )
    assert (len(source), len(test)) == (7, 3)
    assert (source, validation) == (target, test)
    assert not source & test


@given(SEEDS, st.sampled_from([None, 0, 1, 2]))
def test_subjects_who_performed_few_classes_leave_none_untaught_or_untested(seed, fold):
    data = crossed(list(enumerate(["x", "x", "x", "y", "y", "yz", "z", "z"])))
    splitter = splitter_of(data)
    split = splitter.split(pair_of(data), seed, fold=fold)
    assert not subjects_in(splitter, split.source) & subjects_in(splitter, split.test)
    for part in (split.source, split.test) if fold is None else (split.source,):
        assert {entry.label for entry in entries_in(splitter, part)} == set("xyz")


def test_a_class_with_no_subject_is_tested_too():
    data = crossed([(1, "xy"), (2, "xy"), (3, "xy"), ("", ["empty room"] * 3)])
    splitter = splitter_of(data)
    split = splitter.split(pair_of(data), 0)
    assert sorted(entry.label for entry in entries_in(splitter, split.test)) == ["empty room", "x", "y"]
    assert len(subjects_in(splitter, split.test) - {""}) == 1


def test_subjects_who_are_the_classes_are_not_held_out():
    data = crossed([(name, name * 3) for name in "xyz"])
    splitter = splitter_of(data)
    assert [entry.label for entry in entries_in(splitter, splitter.split(pair_of(data), 0).test)] == list(
        "xyz"
    )
    with pytest.raises(MordjaxError, match="Cannot hold out whole values of subject"):
        splitter_of(data, group="subject").split(pair_of(data), 0)


def test_a_lone_recording_is_tested_on_its_end():
    data = crossed([("", "xy")])
    split = splitter_of(data).split(pair_of(data), 0)
    assert stretches(split.target, WINDOW).tolist() == [[40, 54], [60, 74]]
    assert stretches(split.test, WINDOW).tolist() == [[54, 60], [74, 80]]


def test_the_manifests_split_wins_and_refuses_a_group():
    entries = crossed([(subject, "xy") for subject in "123"]).entries
    data = Dataset(
        tuple(replace(e, split="test" if e.factors["subject"] == "2" else "train") for e in entries)
    )
    splitter = splitter_of(data)
    assert all(subjects_in(splitter, splitter.split(pair_of(data), seed).test) == {"2"} for seed in range(4))
    with pytest.raises(MordjaxError, match="Drop --group"):
        splitter_of(data, group="subject")


@pytest.mark.parametrize("subjects", ["12345", [""] * 4, [""], ["1", "2", "3", ""]])
def test_folds_test_every_frame_once(subjects):
    data = crossed([(subject, "xy") for subject in subjects])
    splitter, pair = splitter_of(data), pair_of(data)
    folds = [contents_in(splitter, splitter.split(pair, 1, fold=fold).test) for fold in range(3)]
    assert set().union(*folds) == contents_in(splitter, splitter.timeline.windows_of(pair.target))
    assert not any(one & other for one, other in combinations(folds, 2))


def test_the_paper_protocol_splits_windows_and_so_shares_frames():
    data = dataset((room, "", label, 103, i) for i, (room, label) in enumerate(product("ab", "xy")))
    splitter = splitter_of(data, protocol="paper")
    split = splitter.split(pair_of(data), 0, 10)
    assert (len(split.target), len(split.labelled), len(split.test)) == (140, 14, 60)
    assert not np.isin(split.test, split.target).any()
    assert len(contents_in(splitter, split.test) & contents_in(splitter, split.target)) > 100


def paid_and_allowed(lengths, window, percent, seed):
    timeline = Timeline(dataset(("a", "", label, n, 0) for label in "xy" for n in lengths), window)
    chosen = label_stretches(timeline, timeline.starts, percent, seed)
    assert np.isin(chosen, timeline.starts).all() and (np.diff(chosen) > 0).all()
    paid = np.bincount(timeline.labels[covered_frames(chosen, window)], minlength=2)
    return paid, int(sum(n for n in lengths if n >= window) * percent / 100)


@given(st.lists(st.integers(1, 90), min_size=1, max_size=12), st.integers(1, 20), st.floats(0.5, 100), SEEDS)
def test_a_budget_is_never_exceeded_and_less_than_a_window_is_left(lengths, window, percent, seed):
    paid, allowed = paid_and_allowed(lengths, window, percent, seed)
    assert ((allowed - window < paid) & (paid <= allowed)).all()


@given(st.lists(st.integers(80, 400), min_size=5, max_size=8), st.integers(10, 90), SEEDS)
def test_a_budget_is_spent_to_the_frame_where_recordings_hold_two_windows(lengths, percent, seed):
    paid, allowed = paid_and_allowed(lengths, 40, percent, seed)
    assert paid.tolist() == [allowed, allowed]


def worn(factor, people=10, takes=1, split=lambda person: None, **others):
    rows = product(range(1, people + 1), "xy", range(takes))
    recordings = (Recording.from_points(np.arange(20), {"level": np.full(20, i)}) for i in count())
    entries = (Entry(next(recordings), label, {factor: p, **others}, split(p)) for p, label, _ in rows)
    return Timeline(Dataset(tuple(entries)), WINDOW)


@pytest.mark.parametrize("factor", ["subject", "participant", "Participant ID", "user_id", "volunteer"])
def test_people_are_held_out_under_any_usual_name_and_named(factor):
    splitter = Splitter(worn(factor))
    train, _, test = (
        {int(entry.factors[factor.lower()]) for entry in entries_in(splitter, np.flatnonzero(part))}
        for part in splitter.parts(1, None)
    )
    assert (len(train), len(test), train & test) == (7, 3, set())
    assert splitter.held_out(1) == "{} {}, {} and {}".format(factor.lower(), *sorted(test))


@pytest.mark.parametrize(
    ("timeline", "options", "phrase"),
    [
        (worn("wearer", 2, takes=5), {}, "whole recordings; the same values of wearer are in training"),
        (worn("wearer", 10), {"domain_factors": ["Wearer"]}, "the end of each recording"),
        (worn("user", 1, takes=3), {}, "whole recordings; the same values of user are in training"),
        (
            worn("wearer", 2, day=1),
            {"group": "wearer"},
            "wearer [12]; the same values of day are in training",
        ),
        (worn("user"), {"protocol": "paper"}, "random windows, which share frames with those in training"),
        (
            worn("subject", 12, split=lambda person: "test" if person > 8 else "train"),
            {},
            "the recordings marked test: subject 9 to 12",
        ),
    ],
)
def test_what_was_held_out_is_said(timeline, options, phrase):
    assert re.fullmatch(phrase, Splitter(timeline, **options).held_out(0))


def test_a_study_says_what_its_parts_share():
    assert "The same values of wearer are in training" in Splitter(worn("wearer", 2, takes=5)).describe()
    assert (
        Splitter(worn("user", split=lambda p: "test" if p > 8 else None))
        .describe()
        .endswith("user 9 and 10.")
    )
    marks = cycle(["train", "test"])
    mixed = Splitter(worn("user", takes=2, split=lambda _: next(marks)))
    assert mixed.held_out(0) == "the recordings marked test; the same values of user are in training"
    assert "The same values of user are in training" in mixed.describe()


@pytest.mark.parametrize(
    ("step", "frames", "message"),
    [
        (1, 3, r"Its recordings have 3 frames\. Record more"),
        (100, 30, r"30 frames, but at most 1 between gaps.*Check that the frame column counts frames"),
        (1, 10, r"test part of b .* 10 frames, of which the test part is a share"),
    ],
)
def test_a_missing_window_is_explained_by_the_recordings_lengths(step, frames, message):
    entries = (
        Entry(
            Recording(step * np.arange(frames), np.arange(frames + 1), {"level": np.full(frames, i, "f4")}),
            label,
            {"room": r},
        )
        for i, (r, label) in enumerate(product("ab", "xy"))
    )
    data = Dataset(tuple(entries))
    splitter, pair = splitter_of(data), pair_of(data)
    with pytest.raises(MordjaxError, match=message):
        for check in (check_source, check_target):
            check(splitter.timeline, pair, splitter.split(pair, 0))


def test_an_unlabelled_source_is_refused_in_a_sentence():
    splitter = splitter_of(data := crossed([(1, [None])]))
    pair = replace(pair_of(data), source_name="all recordings")
    with pytest.raises(MordjaxError, match=r"The source \(all recordings\) has no labelled recording"):
        check_source(splitter.timeline, pair, splitter.split(pair, 0))
