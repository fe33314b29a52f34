import sqlite3
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from manual import invoke
from saved_formats import PCL_POINT, START, assert_same, clouds, scans, scene, write_bag

from mordjax import MordjaxError, load_dataset, read_recording
from mordjax.data import bag_limits, bags, point_logs
from mordjax.recording.notes import of_kind

WITH_GAPS = scene(numbers=[*range(8), *range(10, 16), *range(200, 206)])


def with_snr(recording, values):
    return replace(recording, channels={**recording.channels, "snr": np.float32(values)})


@pytest.mark.parametrize("messages", [clouds, scans])
@pytest.mark.parametrize("kind", ["ros1", "sqlite", "mcap"])
def test_a_bag_gives_the_points_in_our_axes_with_their_period_and_gaps(tmp_path, kind, messages):
    path = tmp_path / ("run.bag" if kind == "ros1" else "run")
    write_bag(path, {"/radar": messages(WITH_GAPS)}, mcap=kind == "mcap")
    for source in [path, *path.glob("*.db3"), *path.glob("*.mcap")]:
        recording = read_recording(source)
        assert_same(recording, WITH_GAPS)
        assert len(recording.segments) == 2


def test_ahead_and_to_the_left_in_ros_is_ahead_and_at_negative_x(tmp_path):
    point = np.array([(3.0, 1.0, 0.5, 20.0, -0.25)], PCL_POINT)
    recording = read_recording(write_bag(tmp_path / "a.bag", {"/radar": [(START, point)]}))
    read = {name: values.item() for name, values in recording.channels.items()}
    assert read == {"x": -1, "y": 3, "z": 0.5, "velocity": -0.25, "snr": 20}


def test_a_ros2_bag_without_definitions_is_read_by_those_of_the_driver(tmp_path):
    path = write_bag(tmp_path / "humble", {"/radar": scans(WITH_GAPS)}).rename(tmp_path / "humble.bag")
    with closing(sqlite3.connect(next(path.glob("*.db3")))) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert_same(read_recording(path), WITH_GAPS)


def test_a_path_that_sqlite_cannot_open_is_named_as_the_cause(tmp_path):
    path = write_bag(tmp_path / "run", {"/radar": clouds(scene())}).rename(tmp_path / "run #1")
    with pytest.raises(MordjaxError, match="path with #"):
        read_recording(path)


def test_several_topics_are_listed_and_the_manifest_or_an_option_chooses(tmp_path):
    left, right = scene(1), scene(2)
    path = write_bag(tmp_path / "a.bag", {"/left": clouds(left), "/right": scans(right)})
    with pytest.raises(MordjaxError, match=r"several topics: /left \(12 messages of x, y.*; /right.*--topic"):
        read_recording(path)
    with pytest.raises(MordjaxError, match=r"on the topic '/rear'.*/left.*/right"):
        read_recording(path, topic="/rear")
    (tmp_path / "recordings.csv").write_text("path,label,topic\na.bag,sit,/left\na.bag,walk,right\n")
    data = load_dataset(tmp_path)
    assert not data.factors
    for entry, expected in zip(data.entries, (left, right), strict=True):
        assert_same(entry.recording, expected)
    assert invoke("convert", path, tmp_path / "a.csv", "--topic", "/right").exit_code == 0
    assert_same(read_recording(tmp_path / "a.csv", frame_period=0.05), right)


def test_a_lidar_is_passed_over_and_named_when_alone(tmp_path):
    sweep = [(START, np.ones(50, [("x", "f4"), ("y", "f4"), ("z", "f4"), ("ring", "u2")]))]
    assert_same(
        read_recording(write_bag(tmp_path / "a.bag", {"/lidar": sweep, "/radar": clouds(scene())})), scene()
    )
    with pytest.raises(MordjaxError, match="lidar or a depth camera: /lidar"):
        read_recording(write_bag(tmp_path / "b.bag", {"/lidar": sweep}))


def test_radars_that_share_a_topic_are_never_mixed(tmp_path):
    pairs = zip(clouds(scene(1)), clouds(scene(2)), strict=True)
    both = [message for pair in pairs for message in pair]
    path = write_bag(tmp_path / "a.bag", {"/radar": both}, frame_id=lambda index: f"radar_{index % 2}")
    with pytest.raises(MordjaxError, match=r"several radars.*'radar_0', 'radar_1'"):
        read_recording(path)
    assert_same(read_recording(path, topic="/radar@radar_1"), scene(2))


@pytest.mark.parametrize("stamp", [lambda t: 0, lambda t: t // 10**9 * 10**9, lambda t: (t - START) * 200])
@pytest.mark.parametrize("messages", [clouds, scans])
def test_the_recorder_s_times_serve_where_the_stamps_are_unset_coarse_or_cpu_cycles(
    tmp_path, stamp, messages
):
    assert_same(
        read_recording(write_bag(tmp_path / "a.bag", {"/r": messages(WITH_GAPS)}, stamp=stamp)), WITH_GAPS
    )


def test_a_frame_whose_first_points_the_driver_left_out_still_begins(tmp_path):
    messages = list(scans(scene()))
    for time, fields in messages:
        fields["point_id"] += 10 * ((time - START) // 50_000_000 % 3)
    assert_same(read_recording(write_bag(tmp_path / "a.bag", {"/r": messages})), scene())


def test_other_drivers_layouts_are_read_by_the_names_of_their_fields(tmp_path):
    names = [("snr", ">i2"), ("x", ">f8"), ("y", ">f8"), ("v_doppler_mps", ">f4"), ("intensity", ">f4")]
    image = np.array([[(250, 2, 1, 0.5, 7), (0, np.nan, np.nan, 0, 0)], [(125, 3, 0, -1, 7)] * 2], names)
    messages = [(START, image), (START + 10**8, image[:, :0]), (START + 2 * 10**8, image)]
    recording = read_recording(write_bag(tmp_path / "a.bag", {"/r": messages}))
    assert recording.with_empty_frames().counts.tolist() == [3, 0, 3]
    assert not recording.dropped_points
    first = {name: values[0] for name, values in recording.channels.items()}
    assert first == {"x": -1, "y": 2, "velocity": 0.5, "snr": 25}


def test_intensity_is_absent_where_unset_and_a_ratio_is_never_taken_for_db(tmp_path):
    recording = scene(numbers=range(30))
    steps = np.random.default_rng(0).integers(100, 1500, recording.offsets[-1])

    def read(name, intensity, **options):
        messages = clouds(with_snr(recording, intensity))
        return read_recording(write_bag(tmp_path / f"{name}.bag", {"/r": messages}), **options).channels

    assert "snr" not in read("unset", 0 * steps)
    np.testing.assert_allclose(read("tracker", steps * 0.04)["snr"], 10 * np.log10(steps * 0.04), rtol=1e-6)
    with pytest.raises(MordjaxError, match="too large for an SNR in dB"):
        read("large", steps)
    np.testing.assert_allclose(read("stated", steps, units="snr=0.1dB")["snr"], steps / 10, rtol=1e-6)


def test_points_behind_the_radar_are_noted_and_millimetres_are_refused(tmp_path):
    behind = read_recording(write_bag(tmp_path / "a.bag", {"/r": clouds(scene(ahead=0))}))
    assert of_kind(behind.notes, "axes")
    path = write_bag(
        tmp_path / "b.bag",
        {"/r": clouds(replace(scene(), channels={**scene().channels, "y": scene().channels["y"] * 1000}))},
    )
    with pytest.raises(MordjaxError, match="give their `units`"):
        read_recording(path)
    np.testing.assert_allclose(
        read_recording(path, units="x=mm").channels["y"], scene().channels["y"], rtol=1e-6
    )


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "a.db3"])
def test_a_bag_that_was_cut_off_is_refused_with_the_command_that_repairs_it(tmp_path, name):
    whole = write_bag(
        tmp_path / ("w.bag" if name == "a.bag" else "w"), {"/r": clouds(scene())}, mcap=name == "a.mcap"
    )
    data = (whole if whole.is_file() else next(whole.glob("w*"))).read_bytes()
    (tmp_path / name).write_bytes(data[: len(data) // 2])
    with pytest.raises(MordjaxError, match=f"{name}: cannot be read as a ROS . bag.*(reindex|recover)"):
        read_recording(tmp_path / name)


@pytest.mark.parametrize("compression", ["BZ2", "LZ4", "FILE", "MESSAGE", "STORAGE"])
def test_a_compressed_bag_is_read_up_to_the_limit(tmp_path, monkeypatch, compression):
    path = tmp_path / ("a.bag" if compression in ("BZ2", "LZ4") else "a")
    write_bag(path, {"/r": clouds(scene())}, mcap=compression == "STORAGE", compression=compression)
    assert_same(read_recording(path), scene())
    monkeypatch.setattr(bag_limits, "MAX_CHUNK_BYTES", 100)
    monkeypatch.setattr(bag_limits, "MAX_EXPANSION", 1)
    with pytest.raises(MordjaxError, match="unpacks to over"):
        read_recording(path)


def test_only_plain_fields_of_a_bag_s_definition_reach_the_code_generator():
    plain = "Header header # when\nuint8 MAX=3\nuint16 point_id\nfloat32 x\n=====\nMSG: std_msgs/Header"
    assert bags._own_fields(plain) == ["std_msgs/Header header", "uint16 point_id", "float32 x"]
    for line in ("RadarScan inner", "float32[99999999] x", "float32 x'); print('"):
        assert not bags._own_fields(f"Header header\nuint16 point_id\n{line}")


def test_the_limit_on_points_and_the_missing_extra_are_named(tmp_path, monkeypatch):
    path = write_bag(tmp_path / "a.bag", {"/r": clouds(scene())})
    monkeypatch.setattr(point_logs, "MAX_POINTS", 10)
    with pytest.raises(MordjaxError, match="over 10 points"):
        read_recording(path)
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(MordjaxError, match=r'pip install "mordjax\[ros\]"'):
        read_recording(path)
