"""Entries made in Python follow a manifest's rules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mordjax import Dataset, Entry, MordjaxError, load_dataset
from mordjax.data import audit, write_table
from mordjax.data.auditing import mismatch_notes
from mordjax.recording.sheet import value_key


@pytest.fixture(params=["python", "manifest"])
def build(request, tmp_path, make_recording):
    """A dataset from rows of a label, a split and factors, by either way in."""

    def build(*rows):
        recordings = [make_recording(i, name=f"{i}.csv") for i in range(len(rows))]
        if request.param == "python":
            given = zip(recordings, map(dict, rows), strict=True)
            return Dataset(
                tuple(
                    Entry(r, row.pop("label"), split=row.pop("split", None), factors=row) for r, row in given
                )
            )
        for recording in recordings:
            write_table(recording, tmp_path / recording.name)
        table = pd.DataFrame(rows, dtype=object).assign(path=[recording.name for recording in recordings])
        table.to_csv(tmp_path / "recordings.csv", index=False)
        return load_dataset(tmp_path)

    return build


def test_splits_are_read_in_any_letter_case(build):
    data = build(*({"label": "a", "split": split} for split in ("Test", " TRAIN ", "", np.nan, "NA")))
    assert [entry.split for entry in data.entries] == ["test", "train", None, None, None]


def test_blanks_from_pandas_are_no_label_and_no_value(build):
    data = build(
        *({"label": v, "room": v} for v in (None, np.nan, pd.NA, pd.NaT, " ", "none")), {"label": "NA"}
    )
    assert data.classes == data.values("room") == ("none",)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"split": "validation"}, "train or test"),
        ({"split": True}, "train or test"),
        ({"height": "1,200"}, "ambiguous"),
        ({"label": "#REF!"}, "spreadsheet error"),
        ({"Room": "a", "room ": "b"}, "two .* named 'room'"),
    ],
)
def test_bad_rows_are_refused(build, row, message):
    with pytest.raises(MordjaxError, match=message):
        build({"label": "a"} | row)


@pytest.mark.parametrize("name", ["Split", "label", "frame period", "path", " "])
def test_a_factor_cannot_take_a_name_of_the_manifests_own(make_recording, name):
    with pytest.raises(MordjaxError, match=r"cannot be a factor|has no name"):
        Entry(make_recording(), "a", {name: "test"})


def test_the_first_spelling_stands_and_any_selects(build):
    rows = [("002", "07"), ("Big  Lock", "7.0"), ("big lock ", "1,5"), ("2", 7)]
    data = build(*({"label": label, " Mount  Height": height} for label, height in rows))
    assert [entry.label for entry in data.entries] == ["002", "Big Lock", "Big Lock", "002"]
    assert data.values("mount height") == ("1.5", "07")
    assert data.indices({"Mount Height": 7}) == data.indices({"mount height": "7.00"}) == (0, 1, 3)


def test_merges_are_reported(build):
    rows = [("1.1", "Hall"), ("1.10", "hall"), ("1.2", "Hall")]
    data = build(*({"label": label, "room": room} for label, room in rows))
    assert data.classes == ("1.1", "1.2")
    label, room = audit(data, window=5)
    assert (label.is_problem, label.recordings, room.is_problem) == (True, ("1.csv",), False)
    assert room.message == "room 'hall' was read as 'Hall'"
    for part in (data, data.where(room="hall").in_name_order()):
        assert "label '1.10' was read as '1.1'" in mismatch_notes(part)[0]
    relabelled = Dataset(tuple(replace(entry, label="a", factors={}) for entry in data.entries))
    assert mismatch_notes(relabelled) == []


def test_value_keys():
    assert value_key("002") == value_key("2") == value_key(" 2.0") != value_key("20")
    assert value_key("Big  Lock") == value_key("big lock") != value_key("biglock")


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        *(
            ([name], name.lower())
            for name in ("Participant ID", "subject_id", "SubjectNo", "user", "Volunteer #")
        ),
        (["user", "subject"], "subject"),
        (["subject_height", "user distance", "num_people", "room"], None),
    ],
)
def test_usual_names_for_a_person(make_recording, names, expected):
    assert Dataset((Entry(make_recording(), "a", dict.fromkeys(names, 1)),)).person_factor == expected


def test_name_order_undoes_a_manifests_order(make_recording):
    entries = tuple(Entry(make_recording(i, name=f"{i}.csv"), "ab"[i % 2]) for i in range(5))
    assert Dataset(entries[::-1]).in_name_order().fingerprint == Dataset(entries).in_name_order().fingerprint
    unnamed = tuple(Entry(make_recording(i), "ba"[i % 2]) for i in range(5))
    assert Dataset(unnamed).in_name_order().entries == unnamed
