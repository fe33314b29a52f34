"""Writes a recording as ROS and TI's visualizers save one. The benchmark of the readers uses this too."""

import json
from functools import cache

import numpy as np

from mordjax import Frame, Recording
from mordjax.capture import encode_frame

START = 1_700_000_000 * 10**9
SCAN_FIELDS = ("x", "y", "z", "range", "velocity", "doppler_bin", "bearing", "intensity")
SCAN_DEFINITION = "std_msgs/Header header\nuint16 point_id\n" + "\n".join(
    f"{'uint16' if name == 'doppler_bin' else 'float32'} {name}" for name in SCAN_FIELDS
)
CLOUD, SCAN = "sensor_msgs/msg/PointCloud2", "ti_mmwave_rospkg/msg/RadarScan"
# PCL pads a point to 32 bytes.
PCL_POINT = np.dtype(
    {
        "names": ["x", "y", "z", "intensity", "velocity"],
        "formats": ["<f4"] * 5,
        "offsets": [0, 4, 8, 16, 20],
        "itemsize": 32,
    }
)
TYPE_CODES = {"i2": 3, "u2": 4, "f4": 7, "f8": 8}


def scene(seed=0, numbers=range(12), points=4, frame_period=0.05, ahead=2.0):
    """Up to `points` points in each frame, ahead of the radar, with an SNR in whole tenths of a dB."""
    rng = np.random.default_rng(seed)
    frame = np.repeat(numbers, rng.integers(1, points + 1, len(numbers)))
    x, y, z, velocity = rng.uniform(-1, 1, (4, len(frame)))
    channels = {
        "x": x,
        "y": y + ahead,
        "z": z,
        "velocity": velocity,
        "snr": rng.integers(90, 400, len(x)) / 10,
    }
    return Recording.from_points(frame, channels, frame_period=frame_period)


def assert_same(read, expected):
    assert read.frame_period == expected.frame_period
    assert read.frame_numbers.tolist() == expected.frame_numbers.tolist()
    assert read.offsets.tolist() == expected.offsets.tolist()
    assert list(read.channels) == list(expected.channels)
    for name, values in expected.channels.items():
        np.testing.assert_array_equal(read.channels[name], values, name)


def packets(recording):
    """As the radar sends them, with a noise level beside each SNR."""
    for frame in recording.frames():
        noise = np.full_like(frame.channels["snr"], 60)
        yield encode_frame(Frame(frame.number, {**frame.channels, "noise": noise}))


def clouds(recording, point=PCL_POINT):
    """Each frame's time in ns, and its points in the axes of ROS."""
    for frame in recording.frames():
        values = {**frame.channels, "x": frame.channels["y"], "y": -frame.channels["x"]}
        values["intensity"] = values.pop("snr")
        rows = np.zeros(len(values["x"]), point)
        for name in values.keys() & set(point.names):
            rows[name] = values[name]
        yield START + round(frame.number * recording.frame_period * 1e9), rows


def scans(recording):
    """Each point's time in ns, and the fields of its `RadarScan`."""
    for time, rows in clouds(recording):
        for index, (x, y, z, intensity, velocity) in enumerate(rows.tolist()):
            values = (x, y, z, float(np.float32(np.hypot(x, y))), velocity, 8, 0.0, intensity)
            yield time + 9000 * index, {"point_id": index, **dict(zip(SCAN_FIELDS, values, strict=True))}


def _fields(rows):
    return [(name, offset, TYPE_CODES[kind.str[1:]]) for name, (kind, offset) in rows.dtype.fields.items()]


@cache
def _types(is_ros1):
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
    store.register(get_types_from_msg(SCAN_DEFINITION, SCAN))
    return store


def write_bag(
    path, topics, *, stamp=lambda time: time, frame_id=lambda index: "ti_mmwave", mcap=False, compression=None
):
    """A ROS 1 bag if `path` ends in .bag, or else a ROS 2 folder. A topic has `clouds` or `scans`."""
    from rosbags import rosbag1, rosbag2

    is_ros1 = path.suffix == ".bag"
    store = _types(is_ros1)
    types, serialize = store.types, store.serialize_ros1 if is_ros1 else store.serialize_cdr
    storage = rosbag2.StoragePlugin.MCAP if mcap else rosbag2.StoragePlugin.SQLITE3
    bag = rosbag1.Writer(path) if is_ros1 else rosbag2.Writer(path, version=8, storage_plugin=storage)
    if compression and is_ros1:
        bag.set_compression(bag.CompressionFormat[compression])
    elif compression:
        bag.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with bag:
        for topic, messages in topics.items():
            for index, (time, body) in enumerate(messages):
                kind = SCAN if isinstance(body, dict) else CLOUD
                if not index:
                    connection = bag.add_connection(topic, kind, typestore=store)
                moment = types["builtin_interfaces/msg/Time"](*divmod(stamp(time), 10**9))
                header = types["std_msgs/msg/Header"](*[index][:is_ros1], moment, frame_id(index))
                if kind == SCAN:
                    message = types[SCAN](header, **body)
                else:
                    fields = [types["sensor_msgs/msg/PointField"](*field, 1) for field in _fields(body)]
                    height, width = np.atleast_2d(body).shape
                    layout = (body.dtype[0].byteorder == ">", body.itemsize, width * body.itemsize)
                    message = types[CLOUD](
                        header, height, width, fields, *layout, body.view(np.uint8).ravel(), True
                    )
                bag.write(connection, time, serialize(message, kind))
    return path


def echo_blocks(messages, ros=1):
    """As `rostopic echo` prints them, or `ros2 topic echo --full-length`."""
    blocks = []
    for index, (time, body) in enumerate(messages):
        seconds, rest = divmod(time, 10**9)
        if ros == 1:
            lines = [
                "header: ",
                f"  seq: {index}",
                "  stamp: ",
                f"    secs: {seconds}",
                f"    nsecs: {rest:9}",
            ]
            lines.append('  frame_id: "ti_mmwave"')
        else:
            lines = [
                "header:",
                "  stamp:",
                f"    sec: {seconds}",
                f"    nanosec: {rest}",
                "  frame_id: ti_mmwave",
            ]
        if isinstance(body, dict):
            lines += [f"{name}: {value}" for name, value in body.items()]
        else:
            lines += ["height: 1", f"width: {len(body)}", "fields: "]
            for name, offset, code in _fields(body):
                first, indent = (
                    (f'  - \n    name: "{name}"', "    ") if ros == 1 else (f"- name: {name}", "  ")
                )
                lines += [
                    first,
                    f"{indent}offset: {offset}",
                    f"{indent}datatype: {code}",
                    f"{indent}count: 1",
                ]
            data = list(body.tobytes())
            lines += ["is_bigendian: False", f"point_step: {body.itemsize}", f"row_step: {body.nbytes}"]
            lines += [f"data: {data}"] if ros == 1 else ["data:", *(f"- {byte}" for byte in data)]
            lines.append("is_dense: True")
        blocks.append("\n".join([*lines, "---\n"]))
    return "".join(blocks)


def echo_rows(messages):
    """As `rostopic echo -p` prints them. The header is that of the first message."""
    lines = []
    for index, (time, body) in enumerate(messages):
        cells = {"header.seq": index, "header.stamp": time, "header.frame_id": "ti_mmwave"}
        if isinstance(body, dict):
            cells |= body
        else:
            cells |= {"height": 1, "width": len(body)}
            for place, field in enumerate(_fields(body)):
                keys = (f"fields{place}.{key}" for key in ("name", "offset", "datatype", "count"))
                cells |= dict(zip(keys, (*field, 1), strict=True))
            cells |= {"is_bigendian": 0, "point_step": body.itemsize, "row_step": body.nbytes}
            cells |= {f"data{place}": byte for place, byte in enumerate(body.tobytes())} | {"is_dense": 1}
        if not index:
            lines.append(",".join(["%time", *(f"field.{name}" for name in cells)]))
        lines.append(",".join(map(str, [time + 400, *cells.values()])))
    return "\n".join([*lines, ""])


def replay(recording, noise=60.0, device="xWR6843"):
    """The document of a visualizer, with the recording's empty frames."""
    data = []
    for frame in recording.with_empty_frames().frames():
        rows = np.column_stack(list(frame.channels.values())).tolist()
        parsed = {"error": 0, "frameNum": frame.number, "pointCloud": [[*row, noise, 255.0] for row in rows]}
        parsed |= {"numDetectedPoints": len(rows)} if rows else {}
        data.append(
            {"frameData": parsed, "timestamp": START / 1e6 + frame.number * recording.frame_period * 1e3}
        )
    cfg = ["% A comment\n", f"frameCfg 0 2 96 0 {recording.frame_period * 1e3:.2f} 1 0\n", "sensorStart\n"]
    return {"cfg": cfg, "demo": "SDK Out of Box Demo", "device": device, "data": data}


TEXT_FORMATS = {
    "scan blocks": (".txt", lambda recording: echo_blocks(scans(recording))),
    "scan blocks of ROS 2": (".yaml", lambda recording: echo_blocks(scans(recording), ros=2)),
    "scan rows": (".csv", lambda recording: echo_rows(scans(recording))),
    "cloud blocks": (".txt", lambda recording: echo_blocks(clouds(recording))),
    "cloud blocks of ROS 2": (".log", lambda recording: echo_blocks(clouds(recording), ros=2)),
    "cloud rows": (".csv", lambda recording: echo_rows(clouds(recording))),
    "replay": (".json", lambda recording: json.dumps(replay(recording), indent=4)),
}
"""The suffix and the writer of each."""
