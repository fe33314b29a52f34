"""One decision on tenths of a dB and Doppler bins, for a dataset and for its model."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from mordjax import MordjaxError, load_dataset, read_recording
from mordjax.data.conventions import apply_units, settle_units
from mordjax.recording.notes import of_kind


def table(**channels):
    points = {"frame": np.arange(20) // 2, "x": 0.5, "y": np.linspace(1, 2, 20), "z": 0.1}
    return pd.DataFrame(points | {name: np.resize(values, 20) for name, values in channels.items()})


def read(units=None, **channels):
    return read_recording(table(**channels), units=units)


def levels(recording, channel="snr"):
    return sorted({round(float(value), 3) for value in recording.channels[channel]})


@pytest.fixture
def tenths():
    return json.loads(json.dumps(settle_units([read(snr=75), read(snr=160)])[1]))


def test_a_weak_echo_is_read_like_the_rest_of_its_dataset(tmp_path):
    for name, snr in {"foam": 75, "metal": 160}.items():
        table(snr=snr).to_csv(tmp_path / f"{name}.csv", index=name == "foam")
    (tmp_path / "recordings.csv").write_text("path,label\nfoam.csv,foam\nmetal.csv,metal\n")
    recordings = [entry.recording for entry in load_dataset(tmp_path).entries]
    assert [levels(recording) for recording in recordings] == [[7.5], [16]]
    assert [len(of_kind(recording.notes, "unit")) for recording in recordings] == [1, 1]
    for part in (recordings, recordings[:1]):
        again, conventions = settle_units(part)
        assert again == part
        assert list(conventions.values()) == [{"snr": "0.1dB"}]


def test_a_models_decision_holds_for_tables_with_its_header(tenths):
    weak = pickle.loads(pickle.dumps(read(snr=70)))
    assert apply_units(weak, tenths).fingerprint == read("snr=0.1dB", snr=70).fingerprint
    assert apply_units(weak, {}) is weak
    for other in (read(snr=7.5), read("snr=dB", snr=70), read(snr=70, rcs=1), read(snr_db=70)):
        assert apply_units(other, tenths) is other


def test_whole_db_stay_db_unless_they_cannot_be():
    _, conventions = settle_units([read(snr=30), read(snr=75)])
    assert levels(apply_units(read(snr=90), conventions)) == [90]
    assert levels(apply_units(read(snr=400), conventions)) == [40]
    assert settle_units([read(snr=30.5), read(snr=30)])[1] == {}


def test_points_that_only_the_wrong_unit_made_impossible_come_back(tenths):
    alone = read(snr=[60] * 9 + [200])
    settled = apply_units(alone, tenths)
    assert (alone.dropped_points, settled.dropped_points, levels(settled)) == (2, 0, [6, 20])
    assert not of_kind(settled.notes, "corrupt")


def test_doppler_bins_are_decided_once():
    still, moving = read(velocity=[0, 1]), read(velocity=[-2, -1, 0, 3])
    for recordings in ([still, moving], [still, read(velocity=[-1, -2])]):
        assert not any("velocity" in recording.channels for recording in settle_units(recordings)[0])


def test_stated_scales_are_kept_but_lengths_are_not():
    stated = read("velocity=0.12m/s snr=.1db x=cm", velocity=[0, 5], snr=30)
    _, conventions = settle_units([stated])
    assert list(conventions.values()) == [{"snr": "0.1dB", "velocity": "0.12m/s"}]
    later = apply_units(read(velocity=[-2, -1, 0, 3], snr=35), conventions)
    assert (levels(later, "velocity"), levels(later)) == ([-0.24, -0.12, 0, 0.36], [3.5])
    assert levels(later, "x") == [0.5]
    _, conventions = settle_units([read("velocity=0.5m/s", doppler_idx=[0, 1])])
    assert levels(apply_units(read(doppler_idx=[0, 2]), conventions), "velocity") == [0, 1]


@pytest.mark.parametrize(
    "tables",
    [
        [{"snr": 18}, {"snr": 180}],
        [{"snr": 70}, {"snr": 180}, {"snr": 70, "units": "snr=dB"}],
        [{"snr": 70}, {"snr": 900, "units": "snr=linear"}],
        [{"velocity": [-2, -1, 0, 3]}, {"velocity": 0.25}],
        [{"velocity": 1}, *({"velocity": 2, "units": f"velocity={size}m/s"} for size in (0.1, 0.2))],
    ],
)
def test_ambiguous_datasets_are_refused(tables):
    with pytest.raises(MordjaxError, match="`units`"):
        settle_units([read(**options) for options in tables])


def test_a_header_with_two_units_makes_a_model_ask():
    recordings, conventions = settle_units([read("snr=dB", snr=18), read(snr=180)])
    assert [levels(recording) for recording in recordings] == [[18], [18]]
    with pytest.raises(MordjaxError, match=r"0\.1dB or dB"):
        apply_units(read(snr=70), conventions)


def test_a_users_edits_survive(tenths):
    weak = read(snr=[70, 72])
    moved = apply_units(replace(weak, channels={**weak.channels, "x": weak.channels["x"] + 1}), tenths)
    assert (levels(moved), levels(moved, "x")) == ([7, 7.2], [1.5])
    own = replace(weak, channels={**weak.channels, "snr": weak.channels["snr"] / 10})
    assert levels(apply_units(own, tenths)) == [7, 7.2]
    bare = replace(weak, channels={axis: weak.channels[axis] for axis in "xyz"})
    assert "snr" not in apply_units(bare, tenths).channels
    first = {name: values[:2] for name, values in weak.channels.items()}
    cut = replace(weak, frame_numbers=weak.frame_numbers[:1], offsets=weak.offsets[:2], channels=first)
    assert apply_units(cut, tenths).channels["snr"] == pytest.approx([7, 7.2])
