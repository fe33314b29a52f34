"""Frames from time stamps or from a counter of points, and rows that mark an empty frame."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mordjax import MordjaxError, read_recording
from mordjax.recording.clock import AssumedPeriod, number_frames
from mordjax.recording.notes import of_kind

NUMBERS = [*range(25), *range(28, 50), *range(150, 170)]
POINTS = ["x", "y", "z", "velocity", "snr"]
START = pd.Timestamp("2024-01-31 23:59:58.5")


def cloud(numbers=NUMBERS, period=0.05, seed=0):
    """One to five points a frame. `t` is the time since the first, with a little jitter."""
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 6, len(numbers))
    position = np.repeat(np.arange(len(numbers)), counts)
    times = (np.array(numbers) * period + rng.uniform(0, 0.1 * period, len(numbers))).round(3)
    table = pd.DataFrame(rng.uniform(1, 3, (len(position), 5)).round(3), columns=POINTS)
    return table.assign(
        frame=np.array(numbers)[position], t=times[position], point=table.groupby(position).cumcount()
    )


def truth(table):
    return read_recording(table[["frame", *POINTS]])


def dates(t):
    return START + pd.to_timedelta((t * 1000).round(), unit="ms")


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (tmp_path / "a.csv").write_text(text, newline="")
        return read_recording(tmp_path / "a.csv", **options)

    return read


STAMPS = {
    "seconds": ("time", lambda t: t),
    "seconds since 1970": ("Timestamp", lambda t: t + 1.7e9),
    "milliseconds": ("ts", lambda t: (t * 1e3).round().astype(int)),
    "milliseconds since 1970": ("timestamp", lambda t: (t * 1e3 + 1.7e12).round().astype(int)),
    "microseconds": ("Time (us)", lambda t: (t * 1e6).round().astype(int)),
    "nanoseconds": ("stamp", lambda t: (t * 1e9).round().astype(int)),
    "nanoseconds since 1970": ("%time", lambda t: (t * 1e9).round().astype(int) + 17 * 10**17),
    "days, as a spreadsheet counts them": ("time", lambda t: 45322.5 + t / 86400),
    "date and time": ("datetime", dates),
    "with a zone": ("time", lambda t: dates(t).dt.strftime("%Y-%m-%dT%H:%M:%S.%f+01:00")),
    "day first": ("time", lambda t: dates(t).dt.strftime("%d/%m/%Y %H:%M:%S,%f")),
    "past midnight": ("time", lambda t: dates(t).dt.strftime("%H:%M:%S.%f")),
    "twelve hours": ("time", lambda t: dates(t).dt.strftime("%I:%M:%S.%f %p")),
    "minutes": ("time", lambda t: dates(t).dt.strftime("%M:%S.%f")),
    "as in a file's name": ("time", lambda t: dates(t).dt.strftime("%Y%m%d_%H%M%S_%f")),
}


@pytest.mark.parametrize("form", STAMPS)
def test_times_give_the_frames_the_period_and_the_gaps(read, form):
    table, (name, stamp) = cloud(), STAMPS[form]
    timed = table[POINTS].assign(**{name: stamp(table.t)})
    for recording in (read(timed), read_recording(timed)):
        assert recording.fingerprint == truth(table).fingerprint
        assert (recording.frame_period, len(recording.segments)) == (0.05, 2)
        assert not of_kind(recording.notes, "ignored column")
    assert read(timed.assign(frame=table.frame + 7)).frame_period == 0.05


LAYOUTS = {
    "a stamp for each point": lambda t: {"time": t.t + 1.7e9 + t.point * 4e-5},
    "a counter too": lambda t: {"time": t.t, "DetObj#": t.point},
    "a counter beside slow stamps": lambda t: {"time": t.t + t.point * 4e-3, "n": t.point + 1},
    "a counter named frame": lambda t: {"time": t.t, "frame": t.point},
    "a counter named numFrame": lambda t: {"time": t.t, "numFrame": t.point + 1},
    "a count named frame": lambda t: {"time": t.t, "frame": t.groupby("frame").x.transform("size")},
    "a row number named frame": lambda t: {"time": t.t, "frame": t.index},
    "a duration too": lambda t: {"time": t.t, "elapsed_ms": t.x},
    "a date apart": lambda t: {"date": "31.01.2024", "time": dates(t.t).dt.time},
    "seconds and nanoseconds": lambda t: {"sec": t.t // 1 + 1.7e9, "nanosec": (t.t % 1 * 1e9).round()},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_other_columns_beside_the_time_change_nothing(read, layout):
    table = cloud()
    recording = read(table[POINTS].assign(**LAYOUTS[layout](table)))
    assert (recording.fingerprint, recording.frame_period) == (truth(table).fingerprint, 0.05)


@pytest.mark.parametrize("key", ["x", "point", "time"])
@pytest.mark.parametrize("counter", ["point", "numFrame"])
def test_a_sorted_table_is_regrouped_by_its_times(read, key, counter):
    table = cloud()
    timed = table[[*POINTS, "point"]].assign(time=table.t + 1.7e9).sort_values(key, ascending=False)
    recording = read(timed.rename(columns={"point": counter}))
    assert recording.frame_numbers.tolist() == NUMBERS
    assert recording.counts.tolist() == truth(table).counts.tolist()


@pytest.mark.parametrize(
    ("name", "first"), [("point_id", 0), ("ObjectNumber", 1), ("k", 0), ("timestamp", 0)]
)
def test_a_counter_alone_gives_the_frames_but_no_period(read, name, first):
    table = cloud(range(30))
    recording = read(table[POINTS].assign(**{name: table.point + first}))
    assert recording.fingerprint == truth(table).fingerprint
    assert isinstance(recording.frame_period, AssumedPeriod)


def test_a_counter_that_never_restarts_is_one_frame(read):
    recording = read(cloud(range(4))[POINTS].rename_axis("timestamp").reset_index())
    assert len(recording) == 1
    assert "one frame" in of_kind(recording.notes, "frames")[0]


def test_whole_seconds_need_a_counter(read):
    table = cloud(range(130))
    timed = table[POINTS].assign(time=dates(table.t).dt.strftime("%H:%M:%S"))
    with pytest.raises(MordjaxError, match="several frames may share one"):
        read(timed)
    assert len(read(timed, frame_period=1)) == 7
    for column in ("point", "frame"):
        recording = read(timed.assign(**{column: table[column]}))
        assert (recording.fingerprint, recording.frame_period) == (truth(table).fingerprint, 0.05)


@pytest.mark.parametrize("period", [0.033, 0.05, 0.055, 0.07])
def test_tenths_of_a_second_never_merge_frames_unnoticed(read, period):
    table = cloud(range(200), period)
    timed = table[POINTS].assign(time=table.t.round(1))
    for column in ("point", "frame"):
        recording = read(timed.assign(**{column: table[column]}))
        assert recording.fingerprint == truth(table).fingerprint
        assert recording.frame_period == pytest.approx(period, rel=0.02)
    from_excel = timed.assign(time=dates(timed.time).dt.strftime("%M:%S.%f").str[:7])
    for rounded, stated in ((timed, period), (from_excel, None)):
        with pytest.raises(MordjaxError, match="whole tenths of a second"):
            read(rounded, frame_period=stated)
    assert of_kind(read(timed).notes, "merged frames")
    assert not of_kind(read(from_excel, frame_period=0.1).notes, "merged frames")


@pytest.mark.parametrize("framing", ["frame", "t"])
@pytest.mark.parametrize(("name", "radars"), [("Radar", ("left", "right")), ("sensor_id", (1, 2))])
def test_two_radars_are_never_read_as_one(read, framing, name, radars):
    one, other = (cloud(seed=i)[[framing, *POINTS]].assign(**{name: r}) for i, r in enumerate(radars))
    assert read(one).fingerprint == truth(cloud()).fingerprint
    for both in (pd.concat([one, other]), pd.concat([one, other]).sort_values(framing, kind="stable")):
        with pytest.raises(MordjaxError, match=f"several radars: {name} is .* from line"):
            read(both)


@pytest.mark.parametrize(
    ("stamp", "message"),
    [
        (lambda t: t.t.where(t.index != 4), "line 6: time is missing"),
        (lambda t: dates(t.t).astype(str).where(t.index != 4, "2024"), "line 6: time is '2024'"),
        (lambda t: "1.70E+12", "as the logger saved it"),
        (lambda t: t.index * 1e-3 + 1.7e9, "do not show where each frame begins"),
    ],
)
def test_times_that_do_not_show_the_frames_name_the_cause(read, stamp, message):
    table = cloud()
    with pytest.raises(MordjaxError, match=message):
        read(table[POINTS].assign(time=stamp(table)))


def test_a_slip_in_the_times_costs_a_numbered_table_nothing(read):
    table = cloud()
    assert len(read(table[["frame", *POINTS]].assign(time=table.t.where(table.index > 0, "0.1.2")))) == 67


def test_a_clock_that_starts_again_starts_a_segment(read):
    takes = pd.concat([cloud(range(30), seed=seed) for seed in (1, 2)])
    assert read(takes[["t", *POINTS]]).frame_numbers.tolist() == [*range(30)] * 2


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([0.033, 0.05, 0.055, 0.1, 0.25]), st.floats(0, 0.4), st.integers(0, 2**32 - 1))
def test_late_and_missing_frames_leave_the_numbers_right(period, missing, seed):
    rng = np.random.default_rng(seed)
    numbers = np.flatnonzero(rng.random(300) >= missing)
    times = (numbers + rng.uniform(0, 0.15, len(numbers))) * period
    for late in np.flatnonzero(np.diff(numbers) == 1)[5::40]:
        times[late] = times[late + 1] - 0.002  # The computer was busy, and two frames arrive at once.
    found, measured = number_frames(times + 1.7e9)
    assert found.tolist() == (numbers - numbers[0]).tolist()
    assert measured == pytest.approx(period, rel=0.01)


@pytest.mark.parametrize("marker", ["None,None,None,None,None", "0,0,0,0,0", "0.0,0.0,0.0,0.0,0.0"])
@pytest.mark.parametrize("column", ["frame", "t", "point"])
def test_rows_of_none_or_zeros_mark_empty_frames(read, marker, column):
    table = cloud(range(40))
    table["snr"] = (table.snr * 100).round()  # Tenths of a dB, however many rows of zeros stand among them.
    empty, lines = [0, *range(5, 36), 39], [f"{column},{','.join(POINTS)}\n"]
    for number, rows in table.groupby("frame"):
        rows = rows[[column, *POINTS]]
        text = rows.to_csv(index=False, header=False)
        lines.append(f"{rows[column].iloc[0]},{marker}\n" if number in empty else text)
    recording = read("".join(lines))
    assert recording.fingerprint == truth(table[~table.frame.isin(empty)]).fingerprint
    assert (len(recording.with_empty_frames()), recording.dropped_points) == (40, 0)


def test_a_counter_named_frame_may_be_0_in_an_empty_frame(read):
    table = cloud(range(40)).assign(numFrame=lambda t: t.point + 1)
    table = table[(table.frame % 4 > 0) | (table.point == 0)]
    table.loc[table.frame % 4 == 0, ["numFrame", *POINTS]] = [0, *[np.nan] * 5]
    text = table[["t", "numFrame", *POINTS]].to_csv(index=False, na_rep="None")
    assert read(text).fingerprint == truth(table).fingerprint


def test_a_short_row_of_none_is_an_empty_frame_and_none_is_still_a_label(read):
    recording = read("frame,x,y,label\n0,None\n1,1,2,None\n2,None\n3,1,2,None\n")
    assert (recording.frame_numbers.tolist(), recording.labels.tolist()) == ([1, 3], ["None"] * 2)


@pytest.mark.parametrize("columns", [{"t": "time"}, {"point": "obj_id"}, {"t": "time", "point": "frame"}])
def test_several_rows_to_a_frame_are_never_features(read, columns):
    table = cloud()[[*POINTS, *columns]].rename(columns=columns | dict(zip("xyz", "abc", strict=True)))
    with pytest.raises(MordjaxError, match="one row a frame"):
        read(table)


def test_features_may_share_the_second_of_a_coarse_clock_or_restart_their_frames(read):
    table = pd.DataFrame({"level": np.random.default_rng(0).random(80), "time": 1.7e9 + np.arange(80) // 10})
    assert len(read(table)) == len(read(table.assign(frame=np.arange(80) % 20))) == 80


def test_only_the_points_of_a_log_with_tracks_are_read(read):
    header = "time,frameNum,type,elv/px,azimuth/py,doppler/pz,range/vx,snr/vy,sx/vz,sy/ax,sz/ay,na/az,na/ID\n"
    rows = ["0.1,5,v7,1,1,1,0,0,0,0,0,0,1", "0.1,5,v6,0,0,0.5,2,100,0,2,0", '0.1,5,v8,"[1, 1]"']
    text = "\n".join([*rows, "0.2,6,v6,0,0,0.5,3,10,0,3,0"])
    for recording in (read(header + text), read((header + text).replace("\n", "\r\n"))):
        assert (recording.channels["y"].tolist(), recording.channels["snr"].tolist()) == ([2, 3], [20, 10])
    tracks = "time,fN,type,posX,posY,velX,velY,accX,accY,posZ,velZ,accZ,tid\n" + text
    with pytest.raises(MordjaxError, match="mixes points"):
        read(tracks)
    assert len(read(tracks, columns="time frame type elv azimuth doppler range snr x y z")) == 2


def test_the_tables_that_people_really_save(real_data):
    with (real_data / "field" / "expected.tsv").open(encoding="utf-8") as file:
        expected = {row["file"]: row for row in csv.DictReader(file, delimiter="\t")}
    for name in ("time_polar", "time_numframe", "time_ms", "one_frame_file", "no_z", "mixed_rows"):
        recording, row = read_recording(real_data / "field" / f"{name}.csv"), expected[f"{name}.csv"]
        assert (len(recording), recording.offsets[-1]) == (int(row["frames"]), int(row["points"]))
        for channel in (channel for channel in POINTS if row[f"sum_{channel}"] != "-"):
            total = np.sum(recording.channels.get(channel, 0), dtype=float)
            assert total == pytest.approx(float(row[f"sum_{channel}"]), abs=2e-3)


FLAGS = {
    "label": lambda table: table.frame > 30,
    "valid": lambda table: table.index % 40 > 0,
    "moving": lambda table: table.index % 9 == 0,
    "object_id": lambda table: table.point > 1,
}


@pytest.mark.parametrize("name", FLAGS)
def test_a_column_of_zeros_and_ones_is_no_point_counter(read, name):
    table = cloud()
    flagged = table[POINTS].assign(**{name: np.int8(FLAGS[name](table))})
    for times in (table.t, table.t + 1e-4 * table.point):
        assert read(flagged.assign(time=times)).counts.tolist() == truth(table).counts.tolist()
    with pytest.raises(MordjaxError, match="no 'frame' column"):
        read(flagged)


def test_a_named_counter_shows_frames_that_mostly_hold_one_point(read):
    table = cloud()
    table = table[table.point <= (table.frame % 4 == 0)]
    assert read(table[[*POINTS, "point"]]).counts.tolist() == truth(table).counts.tolist()


def test_durations_and_cpu_cycles_give_no_frame_period(read):
    table = cloud()
    durations = np.random.default_rng(0).uniform(0.01, 0.03, max(NUMBERS) + 1)[table.frame]
    cycles = (table.t * 2e8).round()
    for columns, times in [(["frame"], durations), (["frame"], cycles), ([], cycles)]:
        recording = read(table[[*columns, *POINTS]].assign(time=times))
        assert isinstance(recording.frame_period, AssumedPeriod) and len(recording) == len(NUMBERS)
