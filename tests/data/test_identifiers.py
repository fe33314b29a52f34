"""Ready-made features that are codes or clocks, and tables that carry their own labels."""

import numpy as np
import pandas as pd
import pytest

from mordjax import Dataset, Entry, MordjaxError, load_dataset, read_recording
from mordjax.data import write_table
from mordjax.data.identifiers import drop_identifiers, restore_columns
from mordjax.recording.notes import of_kind


def dataset(name, column, frames=30):
    """Six recordings of noise in two classes. `column` gives a further feature from the file and its rows."""
    rng = np.random.default_rng(0)
    tables = (
        pd.DataFrame({"energy": rng.random(frames), name: column(file, np.arange(frames), rng)})
        for file in range(6)
    )
    return Dataset(tuple(Entry(read_recording(t), "ab"[file // 3]) for file, t in enumerate(tables)))


def giveaways(data):
    return [note.subject for note in of_kind(data.entries[0].recording.notes, "giveaway")]


IDENTIFIERS = {
    "constant": lambda file, rows, _: file,
    "rising": lambda file, rows, _: file + rows / 600,
    "with ties": lambda file, rows, _: rows // 3,
    "falling": lambda file, rows, _: 100 - file - rows,
    "wrapping": lambda file, rows, _: (rows + file) % 16,
    "running on": lambda file, rows, _: (file * len(rows) + rows) // (len(rows) + 3),
}


@pytest.mark.parametrize("frames", [9, 30])
@pytest.mark.parametrize("name", ["object_num", "time_min", "mean_range", "f7"])
@pytest.mark.parametrize("behaviour", IDENTIFIERS)
def test_behaviour_decides_whatever_the_name(behaviour, name, frames):
    read = dataset(name, IDENTIFIERS[behaviour], frames)
    data = drop_identifiers(read)
    assert (read.channels, data.channels) == (("energy", name), ("energy",))
    assert drop_identifiers(data) is data
    assert (
        restore_columns(data.entries[0].recording, [name]).fingerprint
        == read.entries[0].recording.fingerprint
    )


@pytest.mark.parametrize(
    ("name", "column", "is_reported"),
    [
        ("object_size", lambda file, rows, rng: rng.random(len(rows)), False),
        ("time_of_flight", lambda file, rows, rng: rng.random(len(rows)), False),
        ("count", lambda file, rows, _: 4 + file % 2, False),
        ("count", lambda file, rows, _: 4 + file // 3, True),
        ("peaks", lambda file, rows, rng: 4 + file // 3 * 5 + (rng.random(len(rows)) < 0.05), True),
        ("range", lambda file, rows, _: rows if file < 3 else rows[::-1], False),
        ("code", lambda file, rows, rng: file + rng.normal(0, 0.01, len(rows)), True),
    ],
)
def test_measurements_stay_and_are_reported_if_they_give_the_class_away(name, column, is_reported):
    data = drop_identifiers(dataset(name, column))
    assert data.channels == ("energy", name)
    assert giveaways(data) == ([name] if is_reported else [])
    assert drop_identifiers(data) is data


def test_recordings_marked_test_have_no_say():
    taught = dataset("code", IDENTIFIERS["constant"]).entries
    varied = dataset("code", lambda file, rows, rng: rng.random(len(rows))).entries[0].recording
    data = drop_identifiers(Dataset((*taught, Entry(varied, "b", split="test"))))
    assert all(list(entry.recording.channels) == ["energy"] for entry in data.entries)
    taught = dataset("count", lambda file, rows, _: 4 + file // 3).entries
    assert giveaways(drop_identifiers(Dataset((*taught, Entry(taught[0].recording, "b", split="test")))))


@pytest.mark.parametrize(("name", "count"), [("liquids", 48), ("materials", 73), ("sites", 256)])
def test_real_features_all_stay(load_real, name, count):
    data = load_real(name)
    assert (len(data.channels), giveaways(data)) == (count, [])


@pytest.fixture
def load(tmp_path, make_recording):
    def load(own, label, column="label"):
        write_table(make_recording(), tmp_path / "a.csv")
        table = pd.read_csv(tmp_path / "a.csv")
        table.assign(**{column: np.repeat(own, len(table) // len(own))}).to_csv(
            tmp_path / "a.csv", index=False
        )
        (tmp_path / "recordings.csv").write_text(f"path,label\na.csv,{label}\n")
        return load_dataset(tmp_path).entries[0].recording

    return load


@pytest.mark.parametrize(
    ("own", "label", "column", "message"),
    [
        (["walk", "sit"], "walk", "label", "several labels: 'walk', then 'sit' from frame 11"),
        ([0, 1], "walk", "Class ID", "several labels"),
        (["sit"], "walk", "activity", "own label column says 'sit'"),
        ([2], "3", "label", "own label column says '2'"),
    ],
)
def test_a_label_that_the_table_contradicts_is_refused(load, own, label, column, message):
    with pytest.raises(MordjaxError, match=f"line 2: a.csv is labelled {label}.*{message}"):
        load(own, label, column)


@pytest.mark.parametrize(
    ("own", "column"), [(["Sit down", "sit_down"], "label"), ([3], "class"), ([0.5, 0.7], "gt_x")]
)
def test_a_label_that_the_table_does_not_contradict_stands(load, own, column):
    assert not of_kind(load(own, "sit-down", column).notes, "several labels")


def test_several_labels_under_another_name_are_noted_and_label_nothing(load):
    recording = load(["walk", "sit"], "", "activity")
    assert of_kind(recording.notes, "several labels")[0].subject == "activity"
    assert recording.labels is None
