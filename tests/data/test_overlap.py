"""Recordings that share a stretch of frames are found and kept together; chance repeats are not."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest

from mordjax import Dataset, Entry, Recording
from mordjax.data import Splitter, Timeline, audit, covered_frames
from mordjax.data.auditing import mismatch_notes
from mordjax.data.holdout import with_copies

WINDOW = 5


def take(seed, frames=100):
    rng = np.random.default_rng(seed)
    numbers = np.repeat(np.arange(frames), rng.integers(3, 20, frames))
    channels = {name: rng.normal(1, 0.3, len(numbers)) for name in ("x", "y", "z", "velocity")}
    return Recording.from_points(numbers, channels, name=f"{seed}.csv")


def copy_of(recording, frames=slice(None), renumber=0, change=lambda values: values, without=""):
    numbers = np.repeat(recording.frame_numbers, recording.counts)
    kept = np.isin(numbers, recording.frame_numbers[frames])
    channels = {name: change(v[kept]) for name, v in recording.channels.items() if name != without}
    return Recording.from_points(numbers[kept] + renumber, channels, name=f"copy of {recording.name}")


def one_point_frames(places):
    return Recording.from_points(range(len(places)), {"x": places * 0 + 0.1, "y": places, "z": places * 0})


def dataset(recordings, labels=None):
    return Dataset(tuple(map(Entry, recordings, labels or ["a"] * len(recordings))))


def frames_of(timeline, begins):
    """Frames as (take, frame number), which a copy that is not renumbered shares."""
    frames = covered_frames(np.flatnonzero(begins), timeline.window)
    names = np.array([recording.name.removeprefix("copy of ") for recording in timeline.recordings])
    numbers = np.concatenate([recording.frame_numbers for recording in timeline.recordings])
    return set(zip(names[timeline.entry_of(frames)], numbers[frames], strict=True))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"frames": slice(1, None)},
        {"frames": slice(40, 44), "renumber": 1000},
        {"frames": np.r_[0:30, 31:60, 70:100]},
        {"frames": slice(5, 90), "without": "velocity"},
        {"frames": slice(1, None), "change": lambda values: values.round(2)},
        {"frames": slice(None, -1), "change": lambda values: values.round(1)},
    ],
    ids=["whole", "less its first frame", "a short cut", "gaps", "fewer channels", "2 decimals", "1 decimal"],
)
def test_a_held_frame_is_held_in_every_copy(options):
    data = dataset([take(0), take(1), copy_of(take(0), **options)])
    timeline = Timeline(data, WINDOW)
    copied = np.arange(100)[options.get("frames", slice(None))]
    assert data.overlaps.clusters == [[0, 2]]
    expected = np.r_[np.arange(100) % 3 == 0, np.zeros(100, bool), copied % 3 == 0]
    assert (with_copies(timeline, expected & (np.arange(len(timeline)) < 100)) == expected).all()
    assert np.flatnonzero(with_copies(timeline, np.arange(len(timeline)) >= 200)[:200]).tolist() == list(
        copied
    )


def test_static_scenes_repeat_frames_by_chance_and_their_copies_are_still_found():
    rng = np.random.default_rng(0)
    scenes = [np.ones(50 + i) for i in range(5)]
    scenes += [1 + 0.04 * rng.integers(bins, size=300) for bins in (2, 3, 10, 40) for _ in range(20)]
    scenes += [1 + 0.04 * (np.cumsum(rng.random(300) < 0.05) % 2) for _ in range(20)]
    scenes += [5 + 0.04 * np.cumsum(rng.integers(-1, 2, 300)) for _ in range(20)]
    scenes += [1 + 0.04 * (np.arange(200 + i) % period) for period in (2, 3) for i in range(3)]
    recordings = [one_point_frames(scene) for scene in scenes]
    assert dataset(recordings).overlaps.frame_ids == {}
    assert dataset([*recordings, copy_of(recordings[30], slice(1, None))]).overlaps.clusters == [[30, 131]]


def test_takes_of_one_steady_movement_are_no_copies():
    rng, swing = np.random.default_rng(0), 1 + 0.5 * np.sin(np.arange(400) * np.pi / 4)
    recordings = [one_point_frames(swing + rng.normal(0, 0.01, 400)) for _ in range(6)]
    assert dataset(recordings).overlaps.frame_ids == {}


@pytest.mark.parametrize("name", ["objects", "exercise", "mars"])
def test_real_recordings_do_not_overlap(load_real, name):
    assert load_real(name).overlaps.frame_ids == {}


@pytest.mark.parametrize("fold", [None, 0, 1, 2])
@pytest.mark.parametrize("seed", range(3))
def test_overlapping_recordings_are_held_out_as_one_whatever_their_labels(seed, fold):
    takes = [take(i) for i in range(12)]
    copies = [copy_of(recording, slice(1, None)) for recording in takes]
    timeline = Timeline(dataset(takes + copies, list("aaaaaabbbbbb" + "aaaabbbbbbaa")), WINDOW)
    splitter = Splitter(timeline)
    parts = splitter.parts(seed, fold)
    trained, tested = (set(timeline.entry_of(np.flatnonzero(part))) for part in (parts.train, parts.test))
    assert trained | tested == set(range(24)) and 4 <= len(tested) <= 10
    assert {row % 12 for row in trained}.isdisjoint(row % 12 for row in tested)
    assert splitter.held_out(seed, fold) == "whole recordings"


def test_a_take_cut_into_overlapping_files_is_tested_on_its_end():
    cuts = [copy_of(take(i), slice(first, first + 20)) for i in (0, 1) for first in range(80, -1, -10)]
    timeline = Timeline(dataset(cuts, ["a"] * 9 + ["b"] * 9), WINDOW)
    splitter = Splitter(timeline)
    train, _, test = (frames_of(timeline, part) for part in splitter.parts(0, None))
    assert train == {(name, n) for name in ("0.csv", "1.csv") for n in range(70)}
    assert test == {(name, n) for name in ("0.csv", "1.csv") for n in range(70, 100)}
    assert splitter.held_out(0) == "the end of each recording"
    folds = [frames_of(timeline, splitter.parts(0, fold).test) for fold in range(3)]
    assert sum(map(len, folds)) == 200 and not any(one & other for one, other in combinations(folds, 2))


def test_a_cut_of_a_recording_marked_test_is_not_trained_on():
    entries = Entry(take(0), "a", split="train"), Entry(copy_of(take(0), slice(60, None)), "a", split="test")
    timeline = Timeline(Dataset(entries), WINDOW)
    assert frames_of(timeline, Splitter(timeline).parts(0, None).train) == {("0.csv", n) for n in range(60)}


@pytest.mark.parametrize("factors", [[], ["subject"]])
def test_copies_of_real_recordings_leave_the_split_as_it_was(load_real, factors):
    entries = load_real("mars").entries
    entries = [replace(entry, factors={name: entry.factors[name] for name in factors}) for entry in entries]
    copies = [Entry(copy_of(entry.recording, slice(1, None)), entry.label) for entry in entries]
    sides = []
    for data in (entries, entries + copies):
        timeline = Timeline(Dataset(tuple(data)))
        parts = Splitter(timeline).parts(0, None)
        sides.append([frames_of(timeline, parts.train), frames_of(timeline, parts.test)])
    assert sides[0] == sides[1]


def test_the_audit_and_a_models_notes_report_an_overlap():
    data = dataset([take(0), take(1), copy_of(take(0), slice(1, None))], list("abb"))
    (finding,) = audit(data, WINDOW)
    assert (finding.kind, finding.is_problem) == ("overlap", True)
    assert finding.recordings == ("0.csv", "copy of 0.csv")
    assert "with different label share 99 frames" in finding.message
    assert mismatch_notes(data) == [f"Check the data in 0.csv and 1 more: {finding.message}."]


def test_one_file_under_two_labels_is_reported():
    data = dataset([recording := take(0), replace(recording, name="again")], list("ab"))
    assert "identical recordings with different label" in mismatch_notes(data)[0]
