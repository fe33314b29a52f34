"""The empty scene in manifests and datasets."""

from pathlib import Path

import numpy as np
import pytest
from manual import examples

from mordjax import Dataset, Entry, Frame, MordjaxError, Recording, load_dataset
from mordjax.capture import encode_frame
from mordjax.data import audit, read_background, write_table
from mordjax.recording import RangeProfile


@pytest.fixture
def load(tmp_path, monkeypatch, make_recording):
    """Loads a manifest, after writing a table for each file that is not there yet."""
    monkeypatch.chdir(tmp_path)

    def load(text):
        for seed, name in enumerate(line.split(",")[0] for line in text.splitlines()[1:]):
            if not Path(name).exists():
                write_table(make_recording(seed), name)
        Path("recordings.csv").write_text(text)
        return load_dataset(".")

    return load


def served(data):
    return [e.recording.background.name if e.recording.background else None for e in data.entries]


def problems(data):
    return {finding.kind: finding.recordings for finding in audit(data, 1) if finding.is_problem}


def test_the_most_specific_background_serves_and_equals_are_joined(load):
    data = load(
        "path,label,room,height,background\n"
        "a.csv,cup,lab,7,\nb.csv,cup,Lab,53,no\nc.csv,cup,hall,53,\nd.csv,cup,lab,,\ne.csv,cup,yard,9,\n"
        "lab.csv,,LAB,,yes\nlab7.csv,,lab,07,Yes\nhigh.csv,,,53,TRUE\nany.csv,,,,1\n"
    )
    assert served(data) == ["lab7.csv", "high.csv + lab.csv", "high.csv", "lab.csv", "any.csv"]
    assert (data.classes, data.factors, data.has_backgrounds) == (("cup",), ("room", "height"), True)
    joined = data.entries[1].recording.background
    assert (joined.segments.tolist(), joined.offsets[-1], problems(data)) == ([[0, 12], [12, 24]], 72, {})


def test_the_example_in_the_docs(load):
    (text,) = [block for block in examples("datasets", "csv") if "background" in block]
    assert served(load(text.replace(".dat", ".csv"))) == ["lab.csv"]


def test_a_background_survives_and_counts_in_the_fingerprint(make_recording):
    things = (Entry(make_recording(1), "cup", {"room": 1}), Entry(make_recording(2), "cup", {"room": 2}))
    data = Dataset((*things, Entry(make_recording(3, name="empty"), background=True)))
    for derived in (
        data.subset([1]),
        data.where(room=1),
        data.with_recordings([make_recording(4), make_recording(5)]),
        data.with_channels("snr"),
        data.with_empty_frames(),
        Dataset(data.entries),
        Dataset((Entry(data.entries[0].recording.cut(6, 8)),)),
    ):
        assert set(served(derived)) == {"empty"}
    assert data.fingerprint != Dataset(things).fingerprint == data.without_backgrounds().fingerprint


def test_joined_profiles_meet_in_metres():
    def entry(levels, ranges, name, **options):
        return Entry(
            Recording.from_profile(RangeProfile(np.array([levels]), np.array(ranges)), name=name), **options
        )

    scenes = entry([10, 30], [0, 2], "a", background=True), entry([1, 2, 3], [0, 1, 2], "b", background=True)
    (cup,) = Dataset((entry([5, 5], [0, 1], "cup"), *scenes)).entries
    assert cup.recording.background.profile.levels.tolist() == [[10, 20, 30], [1, 2, 3]]


def test_a_background_has_its_empty_frames_but_a_row_beside_points_has_not(load):
    profile = RangeProfile(np.float32([40, 50]))
    Path("room.dat").write_bytes(b"".join(encode_frame(Frame(n, {}, profile)) for n in range(6)))
    data = load("path,label,background\na.csv,cup,\nroom.dat,,yes\nroom.dat,,\n")
    assert [(len(e.recording), len(e.recording.background)) for e in data.entries] == [(12, 6), (0, 6)]
    assert data.entries[0].recording.background.profile.levels.shape == (6, 2)
    Path("gaps.csv").write_text("1,0,1\n2,0,1\n5,0,1\n")
    assert read_background("gaps.csv", columns="frame x y").counts.tolist() == [1, 1, 0, 0, 1]


def test_a_backgrounds_units_are_those_of_its_dataset(load):
    Path("cup.csv").write_text("frame,x,y,snr\n1,0,1,250\n")
    Path("room.csv").write_text("frame,x,y,snr\n1,0,2,75\n")
    (entry,) = load("path,label,background\ncup.csv,cup,\nroom.csv,,yes\n").entries
    assert entry.recording.background.channels["snr"].tolist() == [7.5]


def test_the_audit_reports_what_is_amiss(load):
    data = load(
        "path,label,room,background\na.csv,cup,1,\nb.csv,cup,2,\none.csv,cup,1,yes\nthree.csv,,3,yes\n"
    )
    assert problems(data) == {
        "background": ("b.csv",),
        "unused background": ("three.csv",),
        "labelled background": ("one.csv",),
    }
    assert not data.has_backgrounds


@pytest.mark.parametrize("values", [("office", "garden"), ("yes", "no"), ("1", "0"), ("yes", "office")])
def test_a_factor_named_background_stays_one(load, values):
    rows = [f"{label}{value}.csv,{label},{value}" for label in "ab" for value in values]
    data = load("\n".join(["path,label,background", *rows]))
    assert (len(data), set(data.values("background")), problems(data)) == (4, set(values), {})


def test_a_slip_in_the_column_is_reported(load):
    data = load("path,label,background\na.csv,cup,\nb.csv,,yes\nc.csv,,yse\n")
    assert problems(data)["background factor"] == ("b.csv",)


def test_the_empty_scene_alone_is_no_dataset(load):
    with pytest.raises(MordjaxError, match="only the empty scene"):
        load("path,label,background\na.csv,,yes\n")
