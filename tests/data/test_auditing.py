import re
from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from mordjax import Dataset, Entry, Recording, load_dataset
from mordjax.data import audit, tally
from mordjax.data.auditing import mismatch_notes
from mordjax.recording.notes import Note


@pytest.fixture
def findings(make_recording):
    """The audit of three sound recordings and one more."""

    def findings(recording, label="ball"):
        entries = [Entry(make_recording(seed, name=f"{seed}.csv"), "ball") for seed in (1, 2, 3)]
        data = Dataset((*entries, Entry(replace(recording, name="odd.csv"), label)))
        return {finding.kind: finding for finding in audit(data, window=5)}

    return findings


def scaled(recording, **factors):
    return replace(recording, channels={k: v * factors.get(k, 1) for k, v in recording.channels.items()})


def test_sound_data_has_no_findings(findings, make_recording):
    assert findings(make_recording()) == {}
    # The noise estimate holds the echoes, which are stronger near the floor.
    assert [finding[:2] for finding in audit(load_dataset("sim:static"))] == [("levels", False)]


@pytest.mark.parametrize(
    ("change", "kind", "is_problem"),
    [
        (lambda r: replace(r, channels={axis: r.channels[axis] for axis in "xyz"}), "channels", True),
        (lambda r: scaled(r, x=100, y=100, z=100), "units", True),
        (lambda r: scaled(r, snr=0.1), "units", True),
        (lambda r: replace(r, frame_period=0.05), "frame period", True),
        (lambda r: replace(r, dropped_points=2), "corrupt", False),
        (lambda r: replace(r, frame_numbers=r.frame_numbers % 10), "counter reset", False),
        (lambda r: replace(r, frame_numbers=r.frame_numbers + 50 * (r.frame_numbers > 9)), "gap", False),
        (lambda r: replace(r, notes=("read as tenths",)), "reading", False),
    ],
)
def test_each_fault_is_found_in_its_recording(findings, make_recording, change, kind, is_problem):
    found = findings(change(make_recording()))
    assert list(found) == [kind]
    assert (found[kind].is_problem, found[kind].recordings) == (is_problem, ("odd.csv",))


def test_duplicates_under_another_label(findings, make_recording):
    found = findings(make_recording(2), "lock")["duplicate"]
    assert found.recordings == ("2.csv", "odd.csv")
    assert "different label" in found.message


def test_a_class_with_no_window(findings, make_recording):
    found = findings(make_recording(frames=4), "lock")
    assert list(found) == ["no windows", "short"]
    assert all("have 4 frames" in finding.message for finding in found.values())


@pytest.mark.parametrize(
    ("one", "other", "alike"),
    [
        ("pencil", "pencl", True),
        ("wood", "wodo", True),
        ("lab light", "Lab-Light", True),
        ("7", "7 in", True),
        ("swipe_left", "swipe_lft", True),
        ("cardboard", "cardboerd", True),
        ("push", "pull", False),
        ("spin_cw", "spin_ccw", False),
        ("SpinCW", "SpinCCW", False),
        ("letter_s", "letter_x", False),
        ("left_to_right", "right_to_left", False),
        ("walking", "talking", False),
        ("lock", "clock", False),
        ("x+", "x-", False),
        ("movement_01", "movement_02", False),
        ("1.2", "12", False),
        ("-5", "5", False),
    ],
)
def test_near_duplicate_names(make_recording, one, other, alike):
    data = Dataset(
        tuple(Entry(make_recording(i), name, {"room": name}) for i, name in enumerate([one, other]))
    )
    assert [finding.kind for finding in audit(data, window=5)] == ["near-duplicate"] * 2 * alike


def test_windows_stay_inside_segments():
    frame = np.r_[0:6, 0:2, 100:105]
    recording = Recording.from_points(frame, dict.fromkeys("xyz", np.ones(13)))
    assert tally([Entry(recording)] * 2, window=4) == (2, 26, 2 * (3 + 0 + 2))


def two_domains(make_recording, change, labels=("a", "b")):
    """Two recordings of each of two classes from each of two radars; `change` alters the second's."""
    entries = []
    for i, (radar, label, _) in enumerate(product(("old", "new"), range(2), range(2))):
        recording = make_recording(i, name=f"{i}.csv")
        intensity = np.random.default_rng(i).normal(190, 10, 36).astype(np.float32)
        recording = replace(recording, channels={**recording.channels, "intensity": intensity})
        recording, label = (recording, "ab"[label]) if radar == "old" else (change(recording), labels[label])
        entries.append(Entry(recording, label, {"radar": radar}))
    return Dataset(tuple(entries))


@pytest.mark.parametrize("labels", [("a", "b"), (None, None)])
@pytest.mark.parametrize(
    ("factors", "message"),
    [
        ({"z": 0}, "z is always 0 in radar=new but varies elsewhere"),
        ({"velocity": 0}, "velocity is always 0 in radar=new"),
        ({"intensity": 50 / 190}, r"median intensity is 1[89]\d\S* in radar=old and (49|50)\S* in radar=new"),
        ({"snr": 0.4}, "median snr is .* in radar=new"),
    ],
)
def test_channels_that_differ_between_domains_are_named(make_recording, factors, message, labels):
    data = two_domains(make_recording, lambda recording: scaled(recording, **factors), labels)
    (problem,) = [finding for finding in audit(data, window=5) if finding.is_problem]
    assert re.search(message, problem.message) and re.search(message, mismatch_notes(data)[0])


def test_a_missing_axis_is_found_without_a_factor(findings, make_recording):
    assert findings(scaled(make_recording(), z=0))["constant channel"].recordings == ("odd.csv",)


def test_weaker_echoes_from_farther_away_are_only_a_note(make_recording):
    data = two_domains(make_recording, lambda recording: scaled(recording, x=2, y=2, z=2, intensity=0.25))
    assert [(finding.kind, finding.is_problem) for finding in audit(data, window=5)] == [("levels", False)]
    assert mismatch_notes(data) == []


def test_other_classes_may_have_other_levels(make_recording):
    data = two_domains(make_recording, lambda r: scaled(r, velocity=0, intensity=0.25), ("c", "c"))
    assert audit(data, window=5) == []


@pytest.mark.parametrize("name", ["mtranssee/surroundings.csv", "mars", "objects", "exercise"])
def test_new_rooms_distances_and_people_in_real_data_are_no_problem(load_real, name):
    data = load_real(name)
    assert [finding.kind for finding in audit(data, window=10) if finding.is_problem] == ["placements"] * (
        name == "objects"
    )


def test_notes_are_grouped_by_kind_and_subject_and_not_by_wording(make_recording):
    notes = [
        (Note("x was in mm", "units", "x"), Note("left out kph", "ignored column", "kph"), "3 cats"),
        (Note("x had centimetres", "units", "x"), Note("id tells the class", "giveaway", "id"), "4 cats"),
        (Note("x was in mm", "units", "y"), Note("left out idx", "ignored column", "idx"), "4 cats"),
    ]
    data = Dataset(
        tuple(Entry(replace(make_recording(i, name=str(i)), notes=own), "a") for i, own in enumerate(notes))
    )
    assert [(f.message, f.is_problem, "".join(f.recordings)) for f in audit(data, window=5)] == [
        ("id tells the class", True, "1"),
        ("x was in mm, and the like in the others", False, "01"),
        ("left out kph", False, "0"),
        ("3 cats", False, "0"),
        ("4 cats", False, "12"),
        ("x was in mm", False, "2"),
        ("left out idx", False, "2"),
    ]
    giveaway, ignored = mismatch_notes(data)
    assert "id tells the class" in giveaway and "kph and idx" in ignored
