"""The ranking of channels finds a fault that was planted in one domain."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

import mordjax as mj
from mordjax.data import Timeline
from mordjax.data.shifts import rank_shifts
from mordjax.data.summaries import SIGNED, channel_statistics, separate_examples
from mordjax.study.diagnosis import against_the_rest

FAULTS = dict.fromkeys(SIGNED, np.negative) | {"snr": lambda db: db + 10, "intensity": lambda v: v * 10**0.5}


def swings(rooms=("hall", "lab", "yard"), takes=3):
    """Classes that lean and move in their own ways. Only its correlations show which way x points."""
    rng, entries = np.random.default_rng(0), []
    for room, (label, lean), _ in product(rooms, {"up": 1, "down": -0.6, "far": 0.4}.items(), range(takes)):
        x, y, z, velocity, snr = rng.normal(size=(5, 300))
        points = {
            "x": 0.1 * x,
            "y": 1 + (label == "far") + 0.1 * (y + lean * x),
            "z": 0.3 + 0.1 * (z + lean * x),
        }
        points |= {"velocity": 0.3 * lean + 0.2 * (velocity + x), "snr": 20 + 3 * lean + 3 * snr}
        recording = mj.Recording.from_points(np.arange(300) // 5, points, name=f"{len(entries)}.csv")
        entries.append(mj.Entry(recording, label, {"room": room}))
    return mj.Dataset(tuple(entries))


def planted(data, channel, **where):
    rows, recordings = data.indices(where), [entry.recording for entry in data.entries]
    for row in rows:
        channels = recordings[row].channels
        recordings[row] = replace(
            recordings[row], channels=channels | {channel: FAULTS[channel](channels[channel])}
        )
    return data.with_recordings(recordings)


def ranking(data, factor="room", window=10):
    timeline, names = Timeline(data, window), data.values(factor)
    examples = separate_examples(timeline, range(len(data)))
    comparisons = against_the_rest(names, [data.indices({factor: name}) for name in names])
    return rank_shifts(channel_statistics(timeline, examples, data), examples, comparisons, SIGNED)


@pytest.mark.parametrize("window", [10, "clip"])
@pytest.mark.parametrize("channel", [*SIGNED, "snr"])
def test_a_flipped_axis_or_10_db_more_comes_first(channel, window):
    first, *others = ranking(planted(swings(), channel, room="lab"), window=window)
    assert (first.name, first.comparison) == (channel, "lab against the others")
    assert first.mirrored == (channel != "snr") and not any(other.mirrored for other in others)


def test_another_class_mix_is_no_shift():
    data = swings(takes=6)
    rare = set(data.indices({"room": "lab"})[1:11])
    found = ranking(data.subset(row for row in range(len(data)) if row not in rare))
    assert all(shift.ratio < 0.6 and not shift.mirrored for shift in found)
    assert max(found, key=lambda shift: shift.separation).name == "y"


def test_a_domain_without_labels_is_ranked_too():
    data = planted(swings(rooms=("hall", "lab")), "snr", room="lab")
    entries = (e.without_labels() if e.factors["room"] == "lab" else e for e in data.entries)
    first, second, *_ = ranking(mj.Dataset(tuple(entries)))
    assert first.name == "snr" and first.ratio > 1 > second.ratio


def test_the_sample_is_bounded_and_holds_every_recording(monkeypatch):
    monkeypatch.setattr("mordjax.data.summaries.MAX_EXAMPLES", 10)
    assert separate_examples(Timeline(swings(), 10), range(27)).recording.tolist() == [*range(27)]


def test_real_recordings_with_a_planted_fault(load_real):
    data = load_real("mars")
    assert not any(shift.mirrored or shift.ratio > 1 for shift in ranking(data, "subject", 40))
    for channel in data.channels:
        assert ranking(planted(data, channel, subject=2), "subject", 40)[0].name == channel


def test_people_who_stand_a_little_apart_are_no_mirror():
    rng, entries = np.random.default_rng(0), []
    for (person, x), label, _ in product({"a": 0.06, "b": -0.025}.items(), "uv", range(3)):
        points = {"x": rng.normal(x, 0.1, 600), "y": rng.normal(1, 0.1, 600)}
        recording = mj.Recording.from_points(np.arange(600) // 5, points, name=f"{len(entries)}.csv")
        entries.append(mj.Entry(recording, label, {"person": person}))
    first, _ = ranking(mj.Dataset(tuple(entries)), "person")
    assert first.name == "x" and not first.mirrored


def test_real_recordings_of_few_points_show_no_mirror(load_real):
    data = load_real("exercise")
    assert not any(s.mirrored for window in (10, 20, "clip") for s in ranking(data, "subject", window))
