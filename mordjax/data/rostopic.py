"""ROS messages as `rostopic echo` and `ros2 topic echo` print them, in blocks or (with `-p`) in rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mordjax.data.columns import feature_name, understand
from mordjax.data.point_logs import check_size, check_text_size
from mordjax.data.ros_messages import Cloud, CloudLayout, Messages, channel_fields, gather_clouds
from mordjax.data.tables import Table
from mordjax.data.text_blocks import open_bytes
from mordjax.errors import MordjaxError
from mordjax.recording import has_points
from mordjax.recording.notes import Note
from mordjax.recording.sheet import find_row, split_line

MAX_MESSAGE_BYTES = 16 * 2**20
MAX_EXPANSION = 200
CHUNK_BYTES = 2**20
TOP_BYTES = 2**14
"""How much of a file's beginning is searched for its kind."""

_END = b"---"
_SCAN_BLOCK = re.compile(rb"point_id:[^\r\n]{1,80}+\s++(?:\w+:[^\r\n]{0,80}+\s++){0,5}x:")
_CLOUD_BLOCK = re.compile(rb"width:[ \t]*\d+\s+fields:")
_HEADER_FIELD = re.compile(r"header_(seq|stamp|frame_id)")
_SECONDS, _NANOSECONDS = ("secs", "sec"), ("nsecs", "nanosec")
_KEY = re.compile(r"\b(\w+):[ \t]*['\"]?([^\r\n'\"]*)")
_BYTE_LIST = bytes.maketrans(b"-[],", b"    ")


def read_printed_messages(path: Path, top: bytes) -> Messages | None:
    """The messages in a text that begins with `top`, or None if it is no more than a table."""
    if b"field.point_step" in top.lower():
        return gather_clouds(_cloud_rows(path))
    if _CLOUD_BLOCK.search(top):
        return gather_clouds(_cloud_blocks(path))
    return _scans_from_blocks(path) if _SCAN_BLOCK.search(top) else None


def tabulates_scans(columns: Sequence[str]) -> bool:
    """Whether a table has a row for each `RadarScan`. With a frame column of its own, it is a plain table."""
    names = _field_names(columns)
    is_scan = "point_id" in names and has_points(names) and any(map(_HEADER_FIELD.match, names))
    return is_scan and all(understand(column).channel != "frame" for column in columns)


def _field_names(columns: Sequence[str]) -> list[str]:
    """Without what stands before each: rostopic writes `field.x`, and other programs the topic."""
    names = [feature_name(column.lower()) for column in columns]
    prefix = next((name.removesuffix("point_id") for name in names if name.endswith("point_id")), "")
    return [name.removeprefix(prefix) for name in names]


@np.errstate(all="ignore")
def scans_from_table(table: Table) -> Messages:
    places = {name: index for index, name in enumerate(_field_names(table.names))}
    fields = channel_fields(places)
    point_ids = table.numbers(places["point_id"])
    is_message = ~np.isnan(point_ids)  # Not an empty row, or the header again.

    def column(*names: str) -> NDArray[np.float64]:
        place = next((places[n] for n in names if n in places and not table.holds_text(places[n])), None)
        return np.zeros(is_message.sum()) if place is None else table.numbers(place)[is_message]

    values = {
        channel: table.numbers(places[n])[is_message].astype(np.float32) for channel, n in fields.items()
    }
    table.check_decimal_marks([places[name] for name in fields.values()])
    # Only rostopic counts its times in nanoseconds.
    tick = 1e-9 if any(name.lower().startswith("field") for name in table.names) else 1
    stamps = column("header_stamp") * tick + column(*(f"header_stamp_{name}" for name in _SECONDS))
    stamps += column(*(f"header_stamp_{name}" for name in _NANOSECONDS)) / 1e9
    frame_ids, sensors = np.zeros(len(point_ids), np.intp), [""]
    if "header_frame_id" in places:
        frame_ids, sensors = table.categories(places["header_frame_id"])
    used, frame_ids = np.unique(frame_ids[is_message], return_inverse=True)
    received, ones = column("time") * tick, np.ones(len(stamps), int)
    return Messages(
        stamps,
        received,
        frame_ids,
        [sensors[i] for i in used],
        ones,
        point_ids[is_message],
        values,
        table.notes,
    )


@np.errstate(all="ignore")
def _scans_from_blocks(path: Path) -> Messages:
    """A message that lacks a field, as where the output was cut off, is left out."""
    parts: list[dict[str, NDArray[Any]]] = []
    sensors: dict[str, int] = {}
    fields: dict[str, str] = {}
    count = cut = 0
    for text in _whole_messages(path, _END):
        lines = _KeyedLines(text)
        if not fields and "point_id" not in lines.keys:
            continue
        fields = fields or channel_fields(lines.keys)
        part: dict[str, NDArray[Any]] = {c: lines.numbers(n).astype(np.float32) for c, n in fields.items()}
        part["point_id"] = lines.numbers("point_id")
        part["stamp"] = np.nan_to_num(lines.numbers(*_SECONDS) + lines.numbers(*_NANOSECONDS) / 1e9)
        part["sensor"] = lines.codes("frame_id", sensors)
        present = lines.have("point_id", *fields.values())
        is_whole = present.all(axis=0)
        cut += int(present.any(axis=0).sum() - is_whole.sum())
        parts.append({name: column[is_whole] for name, column in part.items()})
        check_size(count := count + int(is_whole.sum()))
    if not has_points(fields):
        raise MordjaxError(
            "holds no whole RadarScan message with x and y. Record it again while the radar runs."
        )
    values = {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}
    stamps, frame_ids, point_ids = (values.pop(name) for name in ("stamp", "sensor", "point_id"))
    notes = [Note(f"{cut:,} messages are cut short, and were left out", "cut line")] if cut else []
    ones = np.ones(count, int)
    return Messages(stamps, np.zeros(count), frame_ids, list(sensors), ones, point_ids, values, notes)


def _whole_messages(path: Path, end: bytes) -> Iterator[bytes]:
    """The text in pieces that each stop after an `end`. The last one stops after its last whole line."""
    check_text_size(path)
    rest, limit = b"", MAX_EXPANSION * path.stat().st_size + MAX_MESSAGE_BYTES
    with open_bytes(path) as file:
        while chunk := file.read(CHUNK_BYTES):
            text, found, rest = (rest + chunk.replace(b"\r", b"\n")).rpartition(end)
            if len(rest) > MAX_MESSAGE_BYTES:
                raise MordjaxError(f"has a message of over {MAX_MESSAGE_BYTES >> 20} MiB, the limit.")
            if file.tell() > limit:
                raise MordjaxError(f"expands over {MAX_EXPANSION} times, the limit. Unpack it first.")
            yield text + found
    yield rest if end == b"\n" else rest.rpartition(b"\n")[0]


class _KeyedLines:
    """The `key: value` lines of many messages. A YAML parser would be hundreds of times slower."""

    def __init__(self, text: bytes) -> None:
        import pyarrow.compute as pc

        lines = pc.split_pattern(pa.array([text.decode("ascii", "ignore")]), "\n").values
        lines = pc.ascii_trim_whitespace(lines)
        is_end = pc.ends_with(lines, _END.decode()).to_numpy(zero_copy_only=False)
        pairs = pc.split_pattern(lines, ":", max_splits=1)
        firsts = pairs.offsets.to_numpy()
        rows = np.flatnonzero(np.diff(firsts) == 2)
        keys = pairs.values.take(firsts[rows]).dictionary_encode()
        self.keys = {key: code for code, key in enumerate(keys.dictionary.to_pylist())}
        self._codes, self._cells, self._places = keys.indices.to_numpy(), pairs.values, firsts[rows] + 1
        self._messages, self._count = is_end.cumsum()[rows], int(is_end.sum()) + 1

    def _lines(self, *keys: str) -> NDArray[np.intp]:
        return np.flatnonzero(self._codes == next((self.keys[key] for key in keys if key in self.keys), -1))

    def _values(self, lines: NDArray[np.intp]) -> Any:
        import pyarrow.compute as pc

        return pc.ascii_trim(self._cells.take(self._places[lines]), " \t'\"")

    def have(self, *keys: str) -> NDArray[np.bool_]:
        """For each key, which messages have it."""
        counts = np.array([np.bincount(self._messages[self._lines(k)], minlength=self._count) for k in keys])
        if counts.max() > 1:
            raise MordjaxError(
                "has messages with no line of --- between them. Save the output as it was printed."
            )
        return counts > 0

    def numbers(self, *keys: str) -> NDArray[np.float64]:
        """For each message, the value of the first of `keys` that is in use, or NaN."""
        import pyarrow.compute as pc

        lines, numbers = self._lines(*keys), np.full(self._count, np.nan)
        cells = self._values(lines)
        try:
            numbers[self._messages[lines]] = cells.cast(pa.float64())
        except pa.ArrowInvalid:
            try:  # YAML writes .nan and .inf, and allows comments.
                cells = pc.replace_substring_regex(cells, r"\.(nan|inf)$|\s+#.*", r"\1")
                numbers[self._messages[lines]] = cells.cast(pa.float64())
            except pa.ArrowInvalid as error:
                raise MordjaxError(
                    f"{keys[0]} is not always a number ({error!s:.100}). Fix that line."
                ) from None
        return numbers

    def codes(self, key: str, known: dict[str, int]) -> NDArray[np.int32]:
        """For each message, the position of its value in `known`, which gains the new ones."""
        lines, codes = self._lines(key), np.zeros(self._count, np.int32)
        encoded = self._values(lines).dictionary_encode()
        positions = [known.setdefault(value, len(known)) for value in encoded.dictionary.to_pylist()]
        codes[self._messages[lines]] = np.array(positions, np.int32)[encoded.indices.to_numpy()]
        return codes


def _cloud_blocks(path: Path) -> Iterator[Cloud]:
    for text in _whole_messages(path, _END):
        for block in text.split(_END):
            head, _, rest = block.partition(b"\nfields:")
            fields, _, rest = rest.partition(b"is_bigendian:")
            sizes, _, rest = rest.partition(b"data:")
            data, is_whole, _ = rest.partition(b"is_dense:")
            if is_whole and b"height:" in head:
                values = dict(_KEY.findall((head + b"\nis_bigendian:" + sizes).decode(errors="replace")))
                yield _cloud(values, _block_values(fields), data)


@lru_cache(maxsize=4)
def _block_values(text: bytes) -> tuple[bytes, ...]:
    return tuple(value.encode() for _, value in _KEY.findall(text.decode(errors="replace")))


def _cloud_rows(path: Path) -> Iterator[Cloud]:
    """A row has a cell for each byte, so its length varies, and the header fits only the first."""
    keys: list[str] = []
    separator = b","
    for text in _whole_messages(path, b"\n"):
        for row in text.split(b"\n"):
            if b"field.point_step" in (lowered := row[:TOP_BYTES].lower()):
                header = lowered.replace(b'"', b"").decode("utf-8-sig", "replace")
                _, mark = find_row([header], lambda cells: "field.row_step" in cells) or (0, ",")
                names = split_line(header.partition("field.row_step")[0] + "row_step", mark)
                keys, separator = [name.rpartition(".")[2] for name in names], mark.encode()
                listed = [index for index, name in enumerate(names) if name.startswith("field.fields")]
                single = sorted(set(range(len(keys))) - set(listed))
                continue
            cells = row.replace(b'"', b"").split(separator, len(keys))
            if len(cells) > len(keys) and any(cells[: len(keys)]):
                values = {keys[index]: cells[index].decode(errors="replace") for index in single}
                data = cells[-1].replace(separator, b" ").rstrip().rpartition(b" ")[0]  # Without is_dense.
                cloud = _cloud(values, tuple([cells[index] for index in listed]), data)
                # The last row may be cut short.
                if text.endswith(b"\n") or len(cloud.data) >= cloud.height * cloud.row_step:
                    yield cloud


def _cloud(values: Mapping[str, str], fields: tuple[bytes, ...], data: bytes) -> Cloud:
    """From the text of a cloud's single values, of its list of fields, and of its data."""
    if b"..." in data or b"<" in data:
        raise MordjaxError(
            "its clouds were printed without all their data. Record a bag, or print them in full: "
            "`ros2 topic echo` needs --full-length."
        )
    try:
        seconds = float(values.get("secs") or values.get("sec") or 0)
        nanoseconds = float(values.get("nsecs") or values.get("nanosec") or values.get("stamp") or 0)
        height, width, row_step = (abs(int(values[key])) for key in ("height", "width", "row_step"))
        return Cloud(
            seconds + nanoseconds / 1e9,
            float(values.get("%time", 0)) / 1e9,
            values.get("frame_id", "").strip(),
            _layout(fields, values["point_step"], values["is_bigendian"]),
            height,
            width,
            row_step,
            _byte_values(data),
        )
    except (KeyError, ValueError) as error:
        raise MordjaxError(f"has a PointCloud2 that is not as ROS prints one ({error!s:.100}).") from None


@lru_cache(maxsize=4)
def _layout(fields: tuple[bytes, ...], point_step: str, is_bigendian: str) -> CloudLayout:
    """`fields` has the name, offset, type and count of each in turn."""
    names = (name.decode().strip() for name in fields[::4])
    described = tuple(zip(names, map(int, fields[1::4]), map(int, fields[2::4]), strict=True))
    return CloudLayout(described, int(point_step), is_bigendian.strip().lower() in ("true", "1"))


def _byte_values(text: bytes) -> NDArray[np.uint8]:
    text = text.translate(_BYTE_LIST)
    if text.translate(None, b"0123456789 \t\n"):
        raise ValueError("its data are not all bytes")
    return np.fromstring(text, np.uint8, sep=" ")
