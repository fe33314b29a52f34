"""The radar's topic in a ROS 1 bag, a ROS 2 bag or an MCAP file, which `rosbags` opens."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from mordjax.data.bag_limits import check_compressed_files, limit_chunks, unpack
from mordjax.data.point_logs import check_size
from mordjax.data.ros_messages import Cloud, CloudLayout, Messages, channel_fields, gather_clouds
from mordjax.errors import MordjaxError
from mordjax.recording import MAX_FRAME_POINTS, has_points

METADATA_NAME = "metadata.yaml"
MAX_METADATA_BYTES = 16 * 2**20
MAX_SCAN_FIELDS = 100

_CLOUD, _SCAN = "sensor_msgs/msg/PointCloud2", "ti_mmwave/msg/RadarScan"
_NOT_RADAR = {"ring", "rgb", "rgba", "reflectivity", "line"}
"""Fields of lidars and depth cameras."""
_TI_SCAN = """std_msgs/Header header
uint16 point_id
float32 x
float32 y
float32 z
float32 range
float32 velocity
uint16 doppler_bin
float32 bearing
float32 intensity"""
"""For the ROS 2 bags that hold no definitions, as all do before Iron."""
_PLAIN_FIELD = re.compile(
    r"(?:(?:std_msgs/(?:msg/)?)?Header|bool|string|u?int(?:8|16|32|64)|float(?:32|64))[ \t]+[A-Za-z]\w{0,63}",
    re.ASCII,
)
_REGISTERING = Lock()  # rosbags passes new types through one global module.

Decode = Callable[[bytes], Any]


class _Topic(NamedTuple):
    connections: list[Any]
    decode: Decode
    fields: list[str]
    is_radar: bool

    def __str__(self) -> str:
        count = sum(connection.msgcount for connection in self.connections)
        return f"{self.connections[0].topic} ({count:,} messages of {', '.join(self.fields):.100})"


def read_bag(path: Path, topic: str) -> Messages:
    """The messages on `topic`, or with none given, on the only topic that holds a radar's points."""
    try:
        from rosbags import rosbag1, rosbag2
    except ImportError:
        raise MordjaxError('is a ROS bag, which needs an extra: pip install "mordjax[ros]"') from None
    kind = "dir" if path.is_dir() else path.suffix.lower()
    if kind == "dir" and (path / METADATA_NAME).stat().st_size > MAX_METADATA_BYTES:
        raise MordjaxError(f"its {METADATA_NAME} is over the limit of {MAX_METADATA_BYTES >> 20} MiB.")
    is_ros1 = kind == ".bag"
    try:
        check_compressed_files(path)
        reader: Any = rosbag1.Reader(path) if is_ros1 else rosbag2.Reader.STORAGE_PLUGINS[kind](path)
        reader.open()
        with closing(reader):
            limit_chunks(reader, is_ros1)
            chosen = _choose_topic(reader, is_ros1, topic)
            with closing(reader.messages(chosen.connections)) as stored:
                decoded = ((chosen.decode(raw), time / 1e9) for _, time, raw in stored)
                if chosen.connections[0].msgtype == _CLOUD:
                    return gather_clouds(_as_cloud(*item) for item in decoded)
                return _gather_scans(decoded, chosen.fields)
    except MordjaxError:
        raise
    except Exception as error:  # Damage surfaces as the errors of SQLite, zstd, struct and more.
        cause = f"{str(error) or type(error).__name__:.200}"
        raise MordjaxError(
            f"cannot be read as a ROS {1 if is_ros1 else 2} bag ({cause}). {_fix(path, kind)}"
        ) from None


def _fix(path: Path, kind: str) -> str:
    if kind in ("dir", ".db3") and set("#?%") & set(str(path)):  # rosbags gives SQLite the path as a URI.
        return "SQLite cannot open a path with #, ? or % in it: rename it."
    repair = {".bag": "rosbag reindex", ".mcap": "mcap recover"}.get(kind, "ros2 bag reindex")
    return f"If the recording was cut off, `{repair}` may repair it."


def _choose_topic(reader: Any, is_ros1: bool, wanted: str) -> _Topic:
    by_name = defaultdict(list)
    for connection in reader.connections:
        if connection.msgcount and (not wanted or connection.topic.lstrip("/") == wanted.lstrip("/")):
            by_name[connection.topic, connection.msgtype].append(connection)
    topics = [topic for group in by_name.values() if (topic := _with_points(reader, group, is_ros1))]
    radars = [topic for topic in topics if topic.is_radar or wanted]
    if len(radars) == 1:
        return radars[0]
    if radars:
        raise MordjaxError(
            f"has points on several topics: {'; '.join(map(str, radars[:20]))}. "
            "Choose one with --topic, or with a `topic` column in the manifest."
        )
    if topics:
        raise MordjaxError(
            f"its points look like those of a lidar or a depth camera: {'; '.join(map(str, topics[:20]))}. "
            "If they are a radar's, name the `topic`."
        )
    present = list(
        dict.fromkeys(f"{c.topic} ({c.msgtype}, {c.msgcount:,} messages)" for c in reader.connections)
    )
    raise MordjaxError(
        f"has no PointCloud2 or TI RadarScan messages{f' on the topic {wanted!r}' if wanted else ''}. "
        f"Its topics are: {'; '.join(present[:30]) or 'none':.3000}."
    )


def _with_points(reader: Any, connections: Sequence[Any], is_ros1: bool) -> _Topic | None:
    first = connections[0]
    if first.msgtype == _CLOUD:
        decode = _decoder(is_ros1, "")
        with closing(reader.messages(connections)) as stored:
            if (message := next(stored, None)) is None:
                return None
            cloud = decode(message[2])
        fields = [field.name for field in cloud.fields]
        is_radar = cloud.height * cloud.width <= MAX_FRAME_POINTS and not _NOT_RADAR.intersection(fields)
        return _Topic(list(connections), decode, fields, is_radar)
    # radar_msgs has another message of this name.
    if not first.msgtype.endswith("/RadarScan") or first.msgtype.startswith("radar_msgs/"):
        return None
    lines = _own_fields(first.msgdef.data if first.msgdef.format.name == "MSG" else _TI_SCAN)
    fields = [line.split()[1] for line in lines[1:]]
    if "point_id" not in fields or not has_points(fields):
        return None
    return _Topic(list(connections), _decoder(is_ros1, "\n".join(lines)), fields, True)


def _own_fields(definition: str) -> list[str]:
    """The lines of a flat message that begins with a header, or none for any other.

    rosbags turns a definition into Python code, so nothing else from a file is given to it.
    """
    lines = [line.partition("#")[0].strip() for line in definition.partition("\n===")[0].splitlines()]
    lines = [line for line in lines if line and "=" not in line]
    is_plain = len(lines) <= MAX_SCAN_FIELDS and all(map(_PLAIN_FIELD.fullmatch, lines))
    if not (is_plain and lines and lines[0].split()[0].endswith("Header")):
        return []
    return ["std_msgs/Header header", *lines[1:]]


@lru_cache(maxsize=16)
def _decoder(is_ros1: bool, scan_definition: str) -> Decode:
    """For `RadarScan` with this definition, or with none for `PointCloud2`."""
    from rosbags.typesys import Stores, get_types_from_msg, get_typestore

    with _REGISTERING:
        store = get_typestore(Stores.ROS1_NOETIC if is_ros1 else Stores.ROS2_HUMBLE)
        if scan_definition:
            store.register(get_types_from_msg(scan_definition, _SCAN))
    deserialize = store.deserialize_ros1 if is_ros1 else store.deserialize_cdr
    kind = _SCAN if scan_definition else _CLOUD
    # Only ROS 2 compresses single messages.
    return lambda raw: deserialize(raw if is_ros1 else unpack(raw), kind)


def _seconds(stamp: Any) -> float:
    return float(stamp.sec + stamp.nanosec / 1e9)


def _as_cloud(message: Any, received: float) -> Cloud:
    fields = tuple((field.name, field.offset, field.datatype) for field in message.fields)
    layout = CloudLayout(fields, message.point_step, message.is_bigendian)
    header, size = message.header, (message.height, message.width, message.row_step)
    return Cloud(_seconds(header.stamp), received, header.frame_id, layout, *size, message.data)


def _gather_scans(decoded: Iterator[tuple[Any, float]], names: Sequence[str]) -> Messages:
    fields = channel_fields(names)
    read_values = attrgetter("point_id", *fields.values())
    sensors: dict[str, int] = {}
    times, frame_ids, values = array("d"), array("i"), array("f")
    for message, received in decoded:
        times.extend((_seconds(message.header.stamp), received))
        frame_ids.append(sensors.setdefault(message.header.frame_id, len(sensors)))
        values.extend(read_values(message))
        check_size(len(frame_ids))
    stamps, recorded = np.asarray(times).reshape(-1, 2).T
    point_ids, *columns = np.asarray(values).reshape(-1, 1 + len(fields)).T
    channels, ones = dict(zip(fields, columns, strict=True)), np.ones(len(stamps), int)
    return Messages(stamps, recorded, np.asarray(frame_ids), list(sensors), ones, point_ids, channels)
