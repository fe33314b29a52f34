"""The text that ROS prints, and the replays of TI's visualizers."""

import gzip
import io
import json
import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from saved_formats import TEXT_FORMATS, assert_same, clouds, echo_blocks, echo_rows, replay, scans, scene

from mordjax import MordjaxError, read_recording
from mordjax.data import replays, rostopic
from mordjax.recording.notes import of_kind

SCENE = scene(numbers=[*range(6), *range(8, 12)])
TEXTS = {name: (suffix, write(SCENE)) for name, (suffix, write) in TEXT_FORMATS.items()}
ANY_FORMAT = {
    "as saved": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n\n"),
    "no last newline": str.rstrip,
    "spaces at the ends": lambda text: text.replace("\n", "  \n"),
}
FOR_ROS = {
    "a warning above": lambda text: "WARNING: no messages received and simulated time is active.\n" + text
}
FOR_ROWS = {
    "semicolons": lambda text: text.replace(",", ";"),
    "capitals": lambda text: text.replace("field.", "Field.").replace("%time", "%Time"),
    "tabs": lambda text: text.replace(",", "\t"),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
}
reuses_folder = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)


@pytest.fixture
def read(tmp_path):
    def read(content, suffix=".json", **options):
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (path := tmp_path / f"saved{suffix}").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_recording(path, **options)

    return read


def without_noise(recording):
    recording.channels.pop("noise", None)
    return recording


@pytest.mark.parametrize("name", TEXTS)
def test_each_format_reads_the_same_however_it_was_saved(read, name):
    suffix, text = TEXTS[name]
    changes = ANY_FORMAT | (FOR_ROS if name != "replay" else {}) | (FOR_ROWS if "rows" in name else {})
    for change in changes.values():
        assert_same(without_noise(read(change(text), suffix)), SCENE)
    if name != "replay":
        assert_same(read(gzip.compress(text.encode()), ".txt.gz"), SCENE)


@reuses_folder
@given(name=st.sampled_from(list(TEXTS)), seed=st.integers(0, 99), chunk=st.integers(200, 3000))
def test_the_size_of_the_pieces_that_are_read_changes_nothing(read, monkeypatch, name, seed, chunk):
    monkeypatch.setattr(rostopic, "CHUNK_BYTES", chunk)
    monkeypatch.setattr(replays, "CHUNK_CHARACTERS", chunk // 100)
    (suffix, write), expected = TEXT_FORMATS[name], scene(seed, range(5))
    assert_same(without_noise(read(write(expected), suffix)), expected)


@reuses_folder
@given(name=st.sampled_from(list(TEXTS)), share=st.floats(0.5, 1))
def test_a_file_that_was_cut_off_gives_its_first_points(read, name, share):
    suffix, text = TEXTS[name]
    recording = read(text[: int(share * len(text))], suffix)
    assert len(recording) >= 3
    for channel in ("x", "y", "velocity"):
        np.testing.assert_array_equal(
            recording.channels[channel], SCENE.channels[channel][: recording.offsets[-1]]
        )


@settings(reuses_folder, max_examples=60)
@given(
    name=st.sampled_from(list(TEXTS)),
    at=st.floats(0, 1),
    cut=st.integers(0, 30),
    new=st.binary(max_size=4) | st.text('[]{}",:-.e09\n', max_size=4).map(str.encode),
)
def test_damage_gives_points_or_a_message(read, name, at, cut, new):
    suffix, data = TEXTS[name][0], TEXTS[name][1].encode()
    start = int(at * len(data))
    with suppress(MordjaxError):
        recording = read(data[:start] + new + data[start + cut :], suffix)
        assert all(np.isfinite(values).all() for values in recording.channels.values())


def test_the_table_that_bagpy_makes_of_scans_is_turned_too_unless_it_has_a_frame_column(read):
    rows = ["Time,header.stamp.secs,header.stamp.nsecs,point_id,x,y,z,velocity,intensity"]
    for time, fields in scans(SCENE):
        rows.append(
            ",".join(map(str, [time / 1e9, *divmod(time, 10**9), *map(fields.get, rows[0].split(",")[3:])]))
        )
    assert_same(read("\n".join(rows), ".csv"), SCENE)
    assert_same(read_recording(pd.read_csv(io.StringIO("\n".join(rows)))), SCENE)
    numbers = ["frame", *np.repeat(SCENE.frame_numbers, SCENE.counts)]
    table = read("\n".join(f"{number},{row}" for number, row in zip(numbers, rows, strict=True)), ".csv")
    np.testing.assert_array_equal(table.channels["x"], SCENE.channels["y"])


def test_scan_rows_are_known_under_the_names_that_other_programs_give_them(read):
    header, _, rows = echo_rows(scans(SCENE)).partition("\n")
    assert_same(read(f"{header.replace('.', '_')}\n{rows}", ".csv"), SCENE)
    in_seconds = re.sub(r"\b(17\d{8})(\d{9})\b", r"\1.\2", rows)
    assert_same(read(f"{header.replace('field.', '/radar/scan/')}\n{in_seconds}", ".csv"), SCENE)


def test_times_that_a_spreadsheet_rounded_give_the_frames_and_a_note(read):
    recording = read(re.sub(r"\b17\d{17}\b", "1.7E+18", echo_rows(scans(SCENE))), ".csv")
    assert recording.counts.tolist() == SCENE.counts.tolist()
    assert of_kind(recording.notes, "no times")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            re.sub(r"(data:\n(- \d+\n){9})(- \d+\n)*", r"\1- '...'\n", echo_blocks(clouds(SCENE), 2)),
            "--full-length",
        ),
        (
            echo_blocks(scans(SCENE)).replace("velocity: ", "velocity: fast", 1),
            "velocity is not always a number",
        ),
        (echo_blocks(scans(SCENE)).replace("---\n", ""), "no line of ---"),
        (echo_blocks([(0, {"temperature": 20})] * 2), "ROS messages other than"),
        (echo_rows([(0, {"ranges0": 1}), (1, {"ranges0": 1, "ranges1": 2})]), "ROS messages other than"),
    ],
    ids=["shortened", "no number", "no rule", "other blocks", "other rows"],
)
def test_ros_text_that_cannot_be_read_is_refused_by_its_cause(read, text, cause):
    with pytest.raises(MordjaxError, match=cause):
        read(text, ".txt")


def test_a_replay_s_rows_past_its_count_are_no_points(read):
    document = replay(SCENE)
    for entry in document["data"]:
        # The visualizer raises its blank rows too by the height of the sensor.
        entry["frameData"]["pointCloud"] += [[0, 0, 2.0, 0, 0, 0, 255]]
    document["data"][0]["frameData"]["pointCloud"] += [[1, 1, 1, 0, 9, 9, 255]]
    document["cfg"].append("sensorPosition 2 0 15")
    recording = read(document)
    assert recording.with_empty_frames().counts.tolist() == SCENE.with_empty_frames().counts.tolist()
    assert of_kind(recording.notes, "axes")


def test_a_replay_s_snr_is_a_ratio_only_from_the_tracking_firmware(read):
    snr = SCENE.channels["snr"]
    tracked = read(replay(SCENE, noise=0)).channels
    np.testing.assert_allclose(tracked["snr"], 10 * np.log10(snr))
    assert "noise" not in tracked
    for document, units in [
        (replay(SCENE), ""),
        (replay(SCENE, 0, "xWRL6432"), ""),
        (replay(SCENE, 0), "snr=dB"),
    ]:
        np.testing.assert_array_equal(read(document, units=units).channels["snr"], snr)


def test_a_replay_s_period_is_its_cfg_s_or_else_that_of_its_times(read):
    document = replay(SCENE)
    assert read(document | {"cfg": ["frameCfg 2 8 600 16 250 0"]}).frame_period == 0.25
    for useless in (None, ["frameCfg 0 2 96 0 1e60 1 0"]):
        assert read(document | {"cfg": useless}).frame_period == 0.05
    assert (
        read([entry | {"timestamp": entry["timestamp"] / 1000} for entry in document["data"]]).frame_period
        == 0.05
    )
    assert read(document, frame_period=0.2).frame_period == 0.2


def test_a_replay_s_unparsed_frames_are_lost_and_not_empty(read):
    document = replay(SCENE)
    document["data"][1]["frameData"] = {}
    document["data"][2]["frameData"]["error"] = 2
    document["data"][3]["frameData"]["error"] = 3
    recording = read(document)
    assert recording.with_empty_frames().frame_numbers.tolist() == [0, *range(3, 12)]
    assert of_kind(recording.notes, "lost")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is not JSON"),
        ('{"frames": [{"x": 1}]}', "no replay"),
        ("[" * 100_000, "nested too deeply"),
        ('{"data": [{"frameData": {"pointCloud": [[1, "two", 3, 4]]}}]}', "entry 1 of its data"),
        (TEXTS["replay"][1].replace("255.0", "oops", 1), "not valid JSON at 'oops"),
        ("".join(TEXTS["replay"][1].split()).replace('frameNum":9', 'frameNum":?'), "not valid JSON"),
        (TEXTS["replay"][1] * 2, "more than one JSON document"),
        ('{"cfg": "' + "x" * 2**21, "over 1 MiB"),
    ],
    ids=["empty", "other", "nested", "text", "invalid", "invalid and compact", "two", "long"],
)
def test_json_that_cannot_be_read_is_refused_by_its_cause(read, monkeypatch, text, cause):
    monkeypatch.setattr(replays, "MAX_VALUE_CHARACTERS", 2**20)
    with pytest.raises(MordjaxError, match=f"saved.json: .*{cause}"):
        read(text)
