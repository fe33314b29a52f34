"""Recordings at different frame rates in one dataset."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mordjax import Dataset, Entry, Recording
from mordjax.data import Timeline, audit
from mordjax.data.defaults import at_one_rate
from mordjax.data.holdout import with_copies
from mordjax.recording import FRAME_PERIOD
from mordjax.recording.rates import rate_change, resample


def timed(recording, period):
    return replace(recording, frame_period=period)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([0.02, 0.033, 0.055, 0.125, 0.3]), st.integers(0, 10**6), st.integers(1, 3))
def test_each_new_frame_is_the_latest_that_had_been_sent(period, first, step):
    numbers = first + step * np.arange(40)
    points = {"x": np.arange(40), "y": np.ones(40)}
    recording = Recording.from_points(numbers, points, frame_period=period, labels=numbers.astype(str))
    resampled = resample(recording, 0.1)
    taken = numbers[resampled.channels["x"].astype(int)]
    age = resampled.frame_numbers * 0.1 - (taken - first % step) * period
    assert (np.diff(resampled.frame_numbers) == 1).all()
    assert (age > -1e-6).all() and (age < step * period).all()
    assert resampled.labels.tolist() == taken.astype(str).tolist()
    change = rate_change(recording, 0.1)
    assert [change.old_number(new, first) for new in resampled.frame_numbers.tolist()] == taken.tolist()


@pytest.mark.parametrize(
    ("own", "wanted"), [(FRAME_PERIOD, 0.05), (0.05, FRAME_PERIOD), (0.104, 0.1), (2, 0.1)]
)
def test_an_assumed_period_jitter_and_a_far_slower_radar_change_nothing(make_recording, own, wanted):
    recording = timed(make_recording(), own)
    assert resample(recording, wanted) is recording


def test_a_dataset_takes_the_usual_rate_of_the_rows_that_are_not_tested(make_recording):
    rows = [(0.1, None), (0.1, None), (0.05, None), *[(0.2, "test")] * 4]
    entries = (Entry(timed(make_recording(i), p), "a", split=split) for i, (p, split) in enumerate(rows))
    data = Dataset(tuple(entries))
    assert [len(entry.recording) for entry in at_one_rate(data).entries] == [12, 12, 6, 24, 24, 24, 24]
    assert not [finding for finding in audit(data, 4) if finding.is_problem]
    assert any("left out" in finding.message for finding in audit(data, 4))


def test_a_clip_of_one_frame_is_kept(make_recording):
    assert len(resample(timed(make_recording(frames=1), 0.05), 0.1)) == 1


@pytest.mark.parametrize("period", [0.05, 0.2])
def test_copies_and_overlapping_stretches_are_still_found(make_recording, period):
    whole = timed(make_recording(frames=60), period)
    # Its counter is one ahead, so that it keeps just those frames that the other leaves out.
    copy = replace(whole, frame_numbers=whole.frame_numbers + 1, name="copy")
    other = timed(make_recording(1, frames=60), period)
    recordings = [whole, copy, other.cut(5, 30), other.cut(25, 40), other.cut(41, 60)]
    data = at_one_rate(Dataset(tuple(Entry(recording, "a") for recording in recordings)), 0.1)
    assert data.overlaps.clusters == [[0, 1], [2, 3]]
    assert data.overlaps.shifts[3] - data.overlaps.shifts[2] == pytest.approx(20 * period / 0.1, abs=1)
    timeline = Timeline(data, 1)
    assert with_copies(timeline, timeline.frames_of([0]))[timeline.span(1)].all()


def test_files_that_keep_every_third_frame_have_the_rate_of_those_frames():
    points = {"x": np.arange(40), "y": np.ones(40)}
    third, every = (
        Recording.from_points(step * np.arange(40), points, frame_period=0.12 / step) for step in (3, 1)
    )
    data = at_one_rate(Dataset((Entry(third, "a"), Entry(third, "b"), Entry(every, "a"))))
    assert [len(entry.recording) for entry in data.entries] == [40, 40, 40]
