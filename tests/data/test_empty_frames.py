"""Frames with no points: which they are, and when they count."""

import numpy as np
import pytest
from manual import invoke

from mordjax import Dataset, Entry, Frame, MordjaxError, Recording, load_dataset, read_recording
from mordjax.capture import encode_frame
from mordjax.data import CLIP, Timeline, audit, choose_window, needs_empty_frames, tally, write_table
from mordjax.recording import log


def sparse(numbers, labels=None, seed=0):
    channels = dict(zip("xy", 1 + np.random.default_rng(seed).random((2, 2 * len(numbers))), strict=True))
    return Recording.from_points(np.repeat(numbers, 2), channels, labels=labels)


def counts(recording):
    filled = recording.with_empty_frames()
    assert filled.with_empty_frames() is filled
    return list(zip(filled.frame_numbers.tolist(), filled.counts.tolist(), strict=True))


@pytest.mark.parametrize(
    ("numbers", "empty"),
    [
        ([1, 2, 5], [3, 4]),
        ([7, 9, 1, 2, 4], [8, 3]),
        ([0, 3, 6, 12, 15], [9]),
        ([0, 4], [1, 2, 3]),
        ([1, 2, 10**9, 10**9 + 2], [10**9 + 1]),
        ([6, 7, 4104, 9, 10], []),
    ],
    ids=["gap", "reset", "every third frame", "two frames", "absurd gap", "garbled number"],
)
def test_the_numbers_that_a_counter_skips_are_empty_frames(numbers, empty):
    assert [number for number, count in counts(sparse(numbers)) if not count] == empty


def test_the_empty_frames_of_a_file_are_bounded(monkeypatch):
    monkeypatch.setattr(log, "MAX_EMPTY_FRAMES", 10)
    assert [number for number, count in counts(sparse([0, 10, 13, 15])) if not count] == [11, 12, 14]


def test_a_stretch_has_empty_ends_and_the_step_of_its_file():
    whole = sparse([0, 1, 4, 6, 8, 20])
    assert counts(whole.cut(3, 9)) == [(3, 0), (4, 2), (5, 0), (6, 2), (7, 0), (8, 2), (9, 0)]
    assert (len(whole.cut(10, 11)), counts(whole.cut(10, 11))) == (0, [(10, 0), (11, 0)])


def test_a_table_marks_empty_frames_and_their_labels(tmp_path):
    rows = "0,,,none\n2,0,0,none\n4,1,1,a\n5,1,1e9,a\n7,1,2,A\n9,1,3,b\n10,,,none\n"
    (tmp_path / "a.csv").write_text("frame,x,y,label\n" + rows)
    recording = read_recording(tmp_path / "a.csv")
    filled = recording.with_empty_frames()
    assert recording.frame_numbers.tolist() == [4, 7, 9]
    assert filled.frame_numbers.tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 9, 10]  # Frame 5 was garbled.
    assert filled.labels.tolist() == ["none", "none", "none", "", "a", "a", "A", "", "b", "none"]
    data = Dataset((Entry(recording),))
    assert (data.classes, data.with_empty_frames().classes) == (("a", "b"), ("a", "b", "none"))
    assert needs_empty_frames(data)
    assert data.entries[0].without_labels().recording.with_empty_frames().labels is None
    write_table(recording.cut(6), tmp_path / "b.csv")
    assert read_recording(tmp_path / "b.csv").with_empty_frames().fingerprint == filled.cut(6).fingerprint


def test_regular_stray_points_among_marked_frames_are_no_time_stamps(tmp_path):
    rows = (f"{n},1,1\n" if n % 50 == 0 else f"{n},,\n" for n in range(400))
    (tmp_path / "a.csv").write_text("frame,x,y\n" + "".join(rows))
    assert len(read_recording(tmp_path / "a.csv").with_empty_frames()) == 400


def test_a_capture_tells_empty_frames_from_lost_ones(tmp_path, make_recording):
    points = next(make_recording().frames()).channels
    frames = [Frame(1, {}), Frame(2, points), Frame(5, points), Frame(6, {})]
    (tmp_path / "a.dat").write_bytes(b"".join(map(encode_frame, frames)))
    assert counts(read_recording(tmp_path / "a.dat")) == [(1, 0), (2, 3), (5, 3), (6, 0)]


def test_an_empty_scene_is_a_class(tmp_path, make_recording):
    write_table(make_recording(frames=50), tmp_path / "ball.csv")
    (tmp_path / "room.dat").write_bytes(b"".join(encode_frame(Frame(n, {})) for n in range(60)))
    (tmp_path / "bare.csv").write_text("frame,x,y,z\n")
    manifest = "path,label,start,end\nball.csv,ball,,\nroom.dat,none,,\nbare.csv,none,0s,4.5s\n"
    (tmp_path / "recordings.csv").write_text(manifest)
    data = load_dataset(tmp_path)
    filled = data.with_empty_frames()
    assert needs_empty_frames(data) and needs_empty_frames(filled)
    assert (tally(data.entries, 40), tally(filled.entries, 40)) == ((3, 50, 11), (3, 155, 38))
    assert {tuple(entry.recording.channels) for entry in filled.entries} == {data.channels}
    assert (choose_window(data)[0], filled.overlaps.clusters) == (40, [])
    assert not [finding for finding in audit(data) if finding.is_problem]
    assert "155 frames, 38 windows" in invoke("inspect", tmp_path, "--out", tmp_path / "out").output
    with pytest.raises(MordjaxError, match=r"room\.dat: no points.*scene is empty"):
        invoke("convert", tmp_path / "room.dat", tmp_path / "room.csv")


@pytest.mark.parametrize(
    ("last", "split", "needed"), [(14, None, True), (13, None, False), (99, "test", False)]
)
def test_empty_frames_are_needed_from_four_fifths_of_a_class(last, split, needed):
    entries = Entry(sparse(range(99)), "a"), Entry(sparse([0, 1, last]), "b", split=split)
    assert needs_empty_frames(Dataset(entries)) == needed


def test_the_labels_of_rows_marked_test_decide_neither_the_empty_frames_nor_the_window():
    clips = [Entry(sparse(range(9), [label] * 9)) for label in "ab"]
    for labels in ("aaaa", "abab", "cccc", "acbc"):
        data = Dataset((*clips, Entry(sparse([0, 1, 20, 30], list(labels)), split="test")))
        assert (needs_empty_frames(data), choose_window(data)[0]) == (False, CLIP)


def test_copies_and_overlaps_share_their_empty_frames():
    numbers = [0, 1, 5, 9, 10, 20, 21, 40]
    whole = sparse(numbers, seed=1)
    recordings = sparse(numbers), sparse(numbers), whole.cut(0, 15), whole.cut(15, 30), whole.cut(31, 39)
    data = Dataset(tuple(Entry(recording, "a") for recording in recordings)).with_empty_frames()
    assert data.overlaps.clusters == [[0, 1], [2, 3]]
    assert data.overlaps.frame_ids[0].tolist() == data.overlaps.frame_ids[1].tolist()
    assert Timeline(data, CLIP).starts.tolist() == [0, 41, 82, 98, 114]


@pytest.mark.parametrize("name", ["exercise", "objects", "assembly"])
def test_real_data_needs_no_empty_frames(load_real, name):
    assert not needs_empty_frames(load_real(name))
