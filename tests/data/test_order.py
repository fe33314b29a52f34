"""Rows that are not in frame order, and frame columns that count something else."""

import numpy as np
import pandas as pd
import pytest

from mordjax import MordjaxError, Recording, read_recording
from mordjax.capture import encode_frame
from mordjax.recording.notes import of_kind


def cloud(numbers=range(10, 110), seed=0):
    """Two to eight points a frame, beside the further columns that loggers write."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(2, 9, len(numbers))
    size, position = counts.sum(), np.repeat(np.arange(len(numbers)), counts)
    table = pd.DataFrame({"frame": np.repeat(numbers, counts), **{a: rng.normal(2, 1, size) for a in "xyz"}})
    return table.assign(
        velocity=rng.choice([-0.33, 0.33], size),
        intensity=rng.integers(5, 40, size),
        count=counts[position],
        point=table.groupby(position).cumcount(),
        azimuth=rng.integers(-3, 4, size) * 10,
        time=pd.to_datetime(position * 100, unit="ms").astype(str),
        phase=np.where(position // 10 % 2, "out", "back"),
    )


BARE = ["frame", "x", "y", "z", "velocity", "intensity"]


def frames(recording):
    return [(frame.number, sorted(frame.channels["x"])) for frame in recording.frames()]


@pytest.mark.parametrize("ascending", [True, False])
@pytest.mark.parametrize("kind", ["stable", "quicksort"])
@pytest.mark.parametrize("column", cloud().columns)
def test_a_table_sorted_by_any_column_has_the_same_frames(column, kind, ascending):
    table = cloud()[list(dict.fromkeys([*BARE, column]))]
    recording = read_recording(table.sort_values(column, kind=kind, ascending=ascending))
    assert frames(recording) == frames(read_recording(table))
    assert bool(of_kind(recording.notes, "order")) != (column in ("frame", "time") and ascending)


@pytest.mark.parametrize(
    "disorder",
    [lambda t: t.sample(frac=1, random_state=0), lambda t: t[::-1], lambda t: t.sort_values("intensity")],
)
def test_points_and_features_from_python_are_regrouped(disorder):
    table = disorder(cloud()[BARE])
    assert frames(Recording.from_points(table.pop("frame"), dict(table.items()))) == frames(
        read_recording(cloud())
    )
    level = np.random.default_rng(0).random(50).astype(np.float32)
    for clock in ("frame", "time"):
        features = pd.DataFrame({clock: np.arange(50), "intensity": level})
        np.testing.assert_array_equal(read_recording(disorder(features)).channels["intensity"], level)


@pytest.mark.parametrize("numbers", [[*range(900, 905), *range(60)], [*range(50)] * 2, [*range(4)] * 20])
def test_a_counter_that_resets_keeps_its_order_even_newest_first(numbers):
    table = cloud(numbers)
    assert read_recording(table).frame_numbers.tolist() == numbers
    assert read_recording(table[BARE]).notes == ()
    assert read_recording(table[BARE][::-1]).frame_numbers.tolist() == numbers


def test_a_clock_restores_the_order_across_a_reset():
    table = cloud([*range(50)] * 2)
    assert frames(read_recording(table.sort_values("x"))) == frames(read_recording(table))


@pytest.mark.parametrize(("columns", "key"), [([*BARE, "count"], "x"), (BARE, "intensity")])
def test_a_reset_hidden_by_sorting_is_refused_only_where_it_matters(columns, key):
    with pytest.raises(MordjaxError, match=r"counter was reset.*before it was sorted"):
        read_recording(cloud([*range(50)] * 2)[columns].sort_values(key, kind="stable"))
    recording = read_recording(cloud([70, 71, *range(100)])[columns].sort_values(key, kind="stable"))
    merged = {70, 71} if "count" in columns else set()
    assert recording.frame_numbers.tolist() == sorted(set(range(100)) - merged)


def test_frames_merged_by_sorting_on_the_frame_are_reported():
    table = cloud([*range(50)] * 2).sort_values("frame")
    assert of_kind(read_recording(table).notes, "merged frames")


def test_sorted_features_with_a_number_twice_are_refused():
    table = pd.DataFrame({"frame": [*range(30)] * 2, "level": np.random.default_rng(0).random(60)})
    with pytest.raises(MordjaxError, match="counter was reset"):
        read_recording(table.sort_values("level"))


@pytest.mark.parametrize(
    ("frame", "kept", "message"),
    [
        (lambda t: t.point, [], "counts the points"),
        (lambda t: t["count"], [], "counts the points"),
        (lambda t: t.index, ["count"], "numbers the rows, while 'count'"),
        (lambda t: t.frame * 100, [], "time stamps in milliseconds"),
        (lambda t: 1_700_000_000_000 + t.frame * 33, [], "time stamps in milliseconds"),
    ],
)
def test_a_frame_column_that_counts_something_else_is_refused(frame, kept, message):
    table = cloud()
    with pytest.raises(MordjaxError, match=message):
        read_recording(table.assign(frame=frame(table))[[*BARE, *kept]])


def test_a_tracker_and_a_nearly_empty_scene_still_read():
    single = cloud().drop_duplicates("frame")[BARE]
    assert [note.kind for note in read_recording(single).notes] == ["single points"]
    assert len(read_recording(cloud(np.cumsum([50, 300, 45, 700, 120, 90, 410, 60])))) == 8


def test_a_capture_keeps_its_arrival_order(tmp_path):
    arrived = list(read_recording(cloud()[BARE]).frames())[::-1]
    (tmp_path / "a.dat").write_bytes(b"".join(map(encode_frame, arrived)))
    assert frames(read_recording(tmp_path / "a.dat"))[0][0] == 109


def test_real_files_sorted_by_intensity(real_data, load_real):
    data = load_real("mtranssee/distance.csv").where(distance=1.2)
    tested = [entry.recording for entry in data.entries if entry.split == "test"]
    assert len(tested) == 20
    for recording in tested:
        lines = (real_data / "mtranssee" / recording.name).read_text().splitlines()
        rows = np.loadtxt([line for line in lines if line[:1].isdigit()], delimiter=",")
        table = pd.DataFrame(rows, columns=["frame", "count", "x", "y", "z", "velocity", "Intensity"])
        assert frames(read_recording(table.sort_values("Intensity", kind="stable"))) == sorted(
            frames(recording)
        )
