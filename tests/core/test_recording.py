"""Frames, segments and impossible points; datasets and their timeline."""

import numpy as np
import pytest

from mordjax import Dataset, Entry, MordjaxError, Recording, read_recording
from mordjax.data.frames import Timeline


def along_y(frame, y=None, **options):
    y = np.ones(len(frame)) if y is None else np.array(y)
    return Recording.from_points(frame, {"x": np.zeros(len(y)), "y": y, "z": np.zeros(len(y))}, **options)


def test_frames_are_runs_in_file_order_and_gaps_start_segments():
    recording = along_y([9, 9, 1, 2, 2, 42, 83, 9])
    assert recording.frame_numbers.tolist() == [9, 1, 2, 42, 83, 9]
    assert recording.counts.tolist() == [2, 1, 2, 1, 1, 1]
    assert recording.segments.tolist() == [[0, 1], [1, 4], [4, 5], [5, 6]]


def test_a_slow_radar_is_not_all_gaps():
    assert along_y([1, 2, 3, 5], frame_period=5.0).segments.tolist() == [[0, 3], [3, 4]]


@pytest.mark.parametrize(
    ("y", "kept"),
    [
        ([1, 2, np.nan], [1, 2]),
        ([1, 1e6, np.inf], []),
        ([1, 0, 0], [1]),
        ([0, 0, 0], []),
        ([1, 0, 0, 0, 1e6, 1e6], []),
    ],
    ids=["one bad point", "mostly garbled", "padded with zeros", "all at the origin", "padded and garbled"],
)
def test_impossible_points_are_dropped_and_counted(y, kept):
    recording = along_y([1] + [2] * len(y) + [3], [7, *y, 8])
    assert recording.channels["y"].tolist() == [7, *kept, 8]
    assert recording.frame_numbers.tolist() == ([1, 2, 3] if kept else [1, 3])
    assert recording.dropped_points == len(y) - len(kept)


def test_ready_made_features_may_be_all_zero():
    assert len(Recording.from_points([1, 2], {"x": [0, 0], "count": [0, 0]})) == 2


def test_a_real_frame_of_zeroed_bytes_is_dropped(real_data):
    (path,) = (real_data / "mtranssee").rglob("3_chair_1.2m_KO.csv")
    recording = read_recording(path, columns="frame count x y z velocity intensity")
    assert 281 not in recording.frame_numbers
    assert recording.dropped_points == 336  # Its rows of zeros are no points, and are not counted.


def test_selection_pools_values_and_forgives_spelling():
    rows = [(53, "Hall"), (7.0, "yard"), ("7", "Hall"), ("", "hall")]
    data = Dataset(tuple(Entry(along_y([1]), "a", {"Height": h, "room": r}) for h, r in rows))
    assert data.values(" HEIGHT") == ("7", "53")
    assert data.indices({}) == (0, 1, 2, 3)
    assert data.indices({"height": [53, 7.0], "room": "YARD"}) == (1,)
    assert data.indices({"room": "Hall"}) == data.indices({"room": "hall"}) == (0, 2, 3)
    with pytest.raises(MordjaxError, match=r"height=8\. Its values: 7, 53"):
        data.where(height=8)
    with pytest.raises(MordjaxError, match=r"no factor 'depth'\. Its factors: height, room"):
        data.values("depth")


def test_windows_stay_within_segments_and_notes_count_the_rest():
    broken, short = along_y([8, 9, 1, 2, 4, 5]), along_y([1, 1], [1, np.nan])
    timeline = Timeline(Dataset((Entry(broken, "a"), Entry(short, "a"))), 3)
    assert timeline.starts.tolist() == [2, 3]
    assert timeline.seconds(timeline.starts) == pytest.approx([0.4, 0.4])
    assert timeline.notes() == [
        "Dropped 1 impossible point.",
        "Left out 1 recording with no whole window.",
        "Left out 2 segments (3 frames) shorter than a window.",
    ]
