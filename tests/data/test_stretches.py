"""Rows that are stretches of a file, and tables that label their own frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from manual import examples, invoke, page

from mordjax import Dataset, Entry, MordjaxError, Recording, load_dataset, read_recording
from mordjax.data import CLIP, Timeline, audit, choose_window, is_manifest, tally, write_table
from mordjax.data.auditing import tally_by_class
from mordjax.data.conventions import apply_units, settle_units
from mordjax.data.readers import READERS
from mordjax.recording.manifest import check_new_row

pytestmark = pytest.mark.usefixtures("scratch")


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(numbers, labels=None, seed=0):
    """Two points a frame."""
    frame, rng = np.repeat(numbers, 2), np.random.default_rng(seed)
    points = pd.DataFrame({"frame": frame, "x": rng.random(len(frame)), "y": 1 + rng.random(len(frame))})
    return points if labels is None else points.assign(label=np.repeat(labels, 2))


def load(manifest, numbers=range(10, 110), labels=None):
    table(numbers, labels).to_csv("a.csv", index=False)
    table(numbers, labels, seed=1).to_csv("b.csv", index=False)
    Path("recordings.csv").write_text(manifest)
    return load_dataset(".")


def cut(rows, *arguments):
    return load("path,label,start,end\n" + rows, *arguments)


def test_rows_are_stretches_of_a_file_that_is_read_once(monkeypatch):
    reads, reader = [], READERS[".csv"]
    monkeypatch.setitem(READERS, ".csv", lambda path, options: reads.append(path) or reader(path, options))
    data = cut('a.csv,u,100,\na.csv,u,20,29.0\na.csv,v,,12\na.csv,v,"2,5s",3 s\na.csv,v,3s,10s\n')
    recordings = [entry.recording for entry in data.in_name_order().entries]
    spans = [(10, 12), (20, 29), (35, 39), (40, 109), (100, 109)]
    assert [r.frame_numbers.tolist() for r in recordings] == [list(range(a, b + 1)) for a, b in spans]
    assert [r.stretch[:3] for r in recordings] == [("a.csv", *span) for span in spans]
    assert (recordings[0].name, data.factors, len(reads)) == ("a.csv (frames 010-012)", (), 1)
    assert np.shares_memory(recordings[3].channels["x"], recordings[4].channels["x"])


def test_the_pages_stretches_load():
    table(range(300)).to_csv("session.csv", index=False)
    data = load(examples("datasets", "csv")[1])
    assert [len(entry.recording) for entry in data.entries] == [27, 30, 25, 100]
    assert f"`{data.entries[1].recording.name}`" in page("datasets")


@given(st.lists(st.integers(1, 6), min_size=2, max_size=30), st.data())
def test_the_two_sides_of_a_cut_make_the_whole(steps, data):
    numbers = np.cumsum(steps)
    points = table(
        numbers, data.draw(st.lists(st.sampled_from("ab"), min_size=len(steps), max_size=len(steps)))
    )
    whole = Recording.from_points(points.frame, dict(points[["x", "y"]]), labels=points.label)
    at = data.draw(st.integers(int(numbers[0]), int(numbers[-1]) - 1))
    for made in (lambda r: r, Recording.with_empty_frames):
        sides = [made(whole.cut(None, at)), made(whole.cut(at + 1))]
        for read in (
            lambda r: r.frame_numbers,
            lambda r: r.counts,
            lambda r: r.labels,
            lambda r: r.channels["x"],
        ):
            assert np.concatenate([read(side) for side in sides]).tolist() == read(made(whole)).tolist()
    assert whole.cut(at).cut(at + 1).fingerprint == whole.cut(at + 1).fingerprint
    assert whole.cut().fingerprint == whole.fingerprint


RESET = [*range(30, 60), *range(50)]


@pytest.mark.parametrize(
    ("bounds", "numbers", "message"),
    [
        ("5,20", range(10, 110), "start is 5, outside its frames, 10 to 109"),
        ("100,110", range(10, 110), "end is 110, outside"),
        ("9s,10.2s", range(10, 110), "end is 10.2s, outside its 10 s"),
        ("30,29", range(10, 110), "ends at 29, before it starts at 30"),
        ("3s,2s", range(10, 110), "before it starts"),
        ("1.5,20", range(10, 110), "start is '1.5'.*seconds such as"),
        ("20,1.000", range(10, 110), "end is '1.000'"),
        ("20,3O", range(10, 110), "end is '3O'"),
        ("20,40", RESET, "end is 40, which is ambiguous"),
    ],
)
def test_a_bad_stretch_is_refused_with_its_row(bounds, numbers, message):
    with pytest.raises(MordjaxError, match=f"line 3: .*{message}"):
        cut(f"a.csv,u,11,12\na.csv,u,{bounds}\n", numbers)


def test_after_a_reset_seconds_and_numbers_that_occur_once_still_serve():
    data = cut("a.csv,u,5,8\na.csv,u,2.8s,3.2s\na.csv,u,50,52\n", RESET).in_name_order()
    numbers = [entry.recording.frame_numbers.tolist() for entry in data.entries]
    assert numbers == [[50, 51, 52], [58, 59, 0, 1], [5, 6, 7, 8]]


@pytest.mark.parametrize(
    ("header", "one", "other", "is_suspect"),
    [
        ("start,end", "2024-01-31,2024-02-01", "2024-02-02,", False),
        ("start,end", "20240131,20240201", "20240202,20240203", False),
        ("start,end", "left,right", "right,left", False),
        ("start,end", "09:30,10:00", "10:30,11:00", True),
        ("start,end", "1.5,2.5", "0.5,4.5", True),
        ("start", "1", "2", True),
    ],
)
def test_factors_named_start_and_end_stay_factors(header, one, other, is_suspect):
    data = load(f"path,label,{header}\na.csv,u,{one}\nb.csv,v,{other}\n")
    assert [len(entry.recording) for entry in data.entries] == [100, 100]
    assert data.entries[0].factors == dict(zip(header.split(","), one.split(","), strict=True))
    assert any(finding.kind == "start and end" for finding in audit(data)) == is_suspect


def test_a_capture_cannot_set_a_stretch_as_a_factor():
    with pytest.raises(MordjaxError, match="another name"):
        check_new_row(Path("recordings.csv"), {"path": "a.dat", "start": "1", "end": "2"})


@pytest.mark.parametrize(("label", "kind"), [("u", "overlapping rows"), ("v", "overlap")])
def test_rows_that_share_one_frame_overlap(label, kind):
    data = cut(
        f"a.csv,u,10,20\n./a.csv,u,40,50\na.csv,{label},20,30\na.csv,v,31,39\nb.csv,v,,\nb.csv,v,15,15\n"
    )
    assert data.overlaps.clusters == [[0, 2], [4, 5]]
    assert data.overlaps.shifts[2] - data.overlaps.shifts[0] == 10
    problems = {finding.kind: finding.is_problem for finding in audit(data, CLIP)}
    assert problems == {"overlapping rows": False, kind: label == "v"}


LABELS = ["Walk"] * 40 + [""] * 10 + ["sit"] * 30 + ["walk"] * 20


def test_a_table_labels_its_frames_where_the_manifest_does_not():
    data = cut("a.csv,,,\nb.csv,Sit,60,89\n", range(10, 110), LABELS)
    framed, whole = data.entries
    assert (data.classes, framed.classes, whole.classes) == (("Walk", "sit"), ("Walk", "sit"), ("sit",))
    timeline = Timeline(data, 5)
    assert timeline.examples(np.array([35, 36, 46, 76], np.int32)).label.tolist() == [0, -1, 1, 0]
    counts = {"Walk": (1, 60, 56), "sit": (2, 60, 56), None: (1, 10, 10)}
    assert tally_by_class(timeline, [0, 1]) == counts
    assert tally(data.entries, CLIP) == (2, 130, 2)
    assert [f.message for f in audit(data, 5) if f.kind != "merged"] == []
    assert framed.without_labels().classes == replace(whole, label=None).classes == ()
    assert framed.with_label("run").classes == ("run",)
    reverse = replace(framed, recording=replace(framed.recording, labels=framed.recording.labels[::-1]))
    assert Dataset((reverse, whole)).fingerprint != data.fingerprint


@pytest.mark.parametrize(
    ("row", "message"), [("sit,10,20", "says 'Walk'"), ("sit,80,95", "'sit', then 'walk' from frame 90")]
)
def test_a_label_in_both_places_must_agree(row, message):
    with pytest.raises(MordjaxError, match=f"line 2: a.csv .*is labelled sit.*{message}"):
        cut(f"a.csv,{row}\n", range(10, 110), LABELS)


def test_labels_follow_their_rows_through_sorting_and_writing():
    points = table(range(40), ["=1+1"] * 10 + ['a, "b" c'] * 10 + [None] * 10 + ["7"] * 10)
    recording = read_recording(points.sort_values("x"))
    assert recording.labels[::10].tolist() == ["=1+1", 'a, "b" c', "", "7"]
    write_table(recording, "out.csv")
    assert ',"\'=1+1"' in Path("out.csv").read_text()
    assert read_recording("out.csv").fingerprint == recording.fingerprint


def test_a_frame_whose_points_disagree_has_no_label():
    labels = ["a", None, "a", "b", "b", "B"]
    recording = Recording.from_points([1, 1, 2, 2, 3, 3], {"x": [1] * 6, "y": [1] * 6}, labels=labels)
    assert [label.lower() for label in recording.labels] == ["a", "", "b"]
    assert "several labels in 1 of its 3 frames" in recording.notes[0]


def test_a_change_of_unit_keeps_labels_and_reaches_stretches():
    points = table(range(20), ["a"] * 10 + ["b"] * 10).assign(velocity=np.arange(40) % 9)
    known = read_recording(points.assign(snr=200), units="velocity=0.5m/s")
    weak = read_recording(points.assign(snr=60))
    (_, settled), conventions = settle_units([known, weak])
    part = apply_units(weak.cut(9, 10), conventions)
    assert (settled.labels.tolist(), part.labels.tolist()) == (weak.labels.tolist(), ["a", "b"])
    assert {*settled.channels["snr"], *part.channels["snr"]} == {6}
    assert part.channels["velocity"].tolist() == [0, 0.5, 1, 1.5]


def test_a_clip_is_a_whole_row_even_across_a_gap():
    data = cut("a.csv,,0,100\na.csv,u,200,200\na.csv,u,150,160\n", [0, 1, 100, 200], ["u", "u", "v", "u"])
    timeline = Timeline(data, "Clip")
    assert [field.tolist() for field in timeline.examples(timeline.starts)] == [
        [0, 3],
        [3, 1],
        [1, 0],
        [0, 1],
    ]
    assert timeline.seconds(timeline.starts) == pytest.approx([10.1, 0.1])
    assert (timeline.longest, timeline.example_name) == (3, "clip")
    assert timeline.notes() == ["Left out 1 recording with no points."]
    with pytest.raises(MordjaxError, match=r"a.csv \(frames 0001-2001\) has 2,001 frames"):
        Timeline(cut("a.csv,u,1,2001\n", range(2002)), CLIP)
    with pytest.raises(MordjaxError, match="such as 40, or clip"):
        Timeline(data, "clips")


@pytest.mark.parametrize(
    ("lengths", "changing", "window"),
    [
        ([39] + [40] * 9, False, 40),
        ([5, 39] + [40] * 8, False, CLIP),
        ([5, 39] + [40] * 8, True, 39),
        ([5, 12] + [2001] * 8, False, 12),
    ],
)
def test_the_default_window_leaves_out_at_most_a_tenth(lengths, changing, window):
    tables = (table(range(n), ["u"] * (n - 1) + ["v" if changing else "u"]) for n in lengths)
    data = Dataset(tuple(Entry(read_recording(points)) for points in tables))
    assert choose_window(data)[0] == window
    assert choose_window(data, range(2, 10))[0] == 40


def test_long_recordings_with_gaps_are_no_clips():
    broken = [*range(30), *range(100, 130)]
    tables = [table(broken)] * 2 + [table(range(60))] * 8
    assert choose_window(Dataset(tuple(Entry(read_recording(points), "u") for points in tables)))[0] == 40


@pytest.mark.parametrize("z", [{}, {"z": np.nan}, {"z": 0.0}])
def test_z_is_absent_where_it_is_missing_or_empty(z):
    recording = read_recording(table(range(3)).assign(**z))
    assert recording.has_points
    assert ("z" in recording.channels) == (z == {"z": 0})


@pytest.mark.parametrize(
    ("names", "kept"), [("Doppler", "x y z velocity"), ("X, SNR", "x y snr"), (["pos_z"], "x y z")]
)
def test_channels_can_be_chosen(make_recording, names, kept):
    data = Dataset((Entry(make_recording()),))
    assert data.with_channels(names).channels == tuple(kept.split())
    with pytest.raises(MordjaxError, match=r"no channel 'peak'.*x, y, z, velocity, snr, noise"):
        data.with_channels("peak")


def test_features_can_be_chosen():
    data = Dataset((Entry(read_recording(pd.DataFrame({"meanSNR": [1.5, 2], "spread": [3, 1]}))),))
    assert data.with_channels("Mean SNR").channels == ("mean_snr",)


def test_a_manifest_is_told_from_a_recording(tmp_path):
    assert not is_manifest(tmp_path)
    load("My lab\nPath;label\na.csv;u\n")
    assert [is_manifest(path) for path in (".", "recordings.csv", "a.csv", "c.csv")] == [1, 1, 0, 0]


def test_inspect_counts_clips_and_draws_points_with_no_z():
    cut("a.csv,u,10,14\na.csv,u,20,22\nb.csv,,50,70\n", range(10, 110), ["u"] * 50 + ["v"] * 50)
    assert "Frames / windows of 3, by class" in invoke("inspect", ".").output
    output = invoke("inspect", ".", "--window", "clip").output
    assert "3 recordings, 29 frames, 3 clips" in output
    assert "all   18 / 2   11 / 1" in output
    assert Path("inspection/points-all.png").exists()


def test_real_clips_frame_labels_and_a_radar_with_no_elevation(real_data, load_real):
    gestures, assembly = load_real("gestures2d"), load_real("assembly")
    assert (len(gestures), gestures.channels) == (7702, ("x", "y", "velocity", "intensity"))
    assert (choose_window(gestures)[0], audit(gestures, CLIP)) == (CLIP, [])
    assert tally_by_class(Timeline(assembly, 8), [0])["box2"].frames == 378
    flat = read_recording(real_data / "field" / "no_z.csv")
    assert (len(flat), flat.offsets[-1], "z" in flat.channels) == (45, 164, False)
