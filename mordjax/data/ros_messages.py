"""From ROS messages to a recording: TI's `RadarScan`, a message a point, and `PointCloud2`, one a frame."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import BINS, understand_in_points
from mordjax.data.point_logs import check_size, recording_from_frames
from mordjax.data.units import guess_units, whole_channels
from mordjax.errors import MordjaxError
from mordjax.recording import CHANNELS, FRAME_PERIOD, MAX_FRAME_POINTS, Recording, has_points
from mordjax.recording.channels import Values, ratio_channels
from mordjax.recording.clock import SHORTEST_PERIOD, AssumedPeriod, Times, number_frames
from mordjax.recording.notes import Note

_FIELD_TYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), 1))
_HIGHEST_DB = 80
_RATIO_STEP = 0.04  # TI's tracking firmware counts its SNR, a power ratio, in these.


class CloudLayout(NamedTuple):
    """Where a `PointCloud2` keeps each value of a point. A field is a name, an offset and a type's code."""

    fields: tuple[tuple[str, int, int], ...]
    point_step: int
    is_bigendian: bool


class Cloud(NamedTuple):
    stamp: float
    received: float
    frame_id: str
    layout: CloudLayout
    height: int
    width: int
    row_step: int
    data: NDArray[np.uint8]


class Messages(NamedTuple):
    """The messages of one topic. All but `values` have an entry for each message."""

    stamps: Times
    received: Times
    """When the message was recorded; 0 where that is not known."""
    frame_ids: NDArray[np.integer]
    """Positions in `sensors`."""
    sensors: Sequence[str]
    counts: NDArray[np.integer]
    point_ids: NDArray[Any] | None
    """Those of `RadarScan`. A cloud has none."""
    values: Mapping[str, Values]
    """Each point's fields, by the names of `channel_fields`, in the axes of ROS."""
    notes: Sequence[str] = ()


def channel_fields(names: Iterable[str]) -> dict[str, str]:
    """The field that holds each channel. The drivers write the SNR to `intensity` if they have no `snr`."""
    meanings = {
        name: understand_in_points(name.removeprefix("v_") if "doppler" in name else name) for name in names
    }
    fields: dict[str, str] = {}
    for name, meaning in sorted(meanings.items(), key=lambda item: item[1].rank):
        if meaning.channel in CHANNELS and meaning.unit != BINS:
            fields.setdefault(meaning.channel, name)
    if "snr" in fields:
        fields.pop("intensity", None)
    return {channel: fields[channel] for channel in CHANNELS if channel in fields}


def gather_clouds(clouds: Iterable[Cloud]) -> Messages:
    """Keeps only the bytes of the channels, as clouds are padded and may have many other fields."""
    sensors: dict[str, int] = {}
    headers, points = [], bytearray()
    kept = np.dtype([])
    for cloud in clouds:
        rows = _cloud_rows(cloud)
        if len(rows):
            kept = kept if points else np.dtype([(name, "f4") for name in rows.dtype.names or ()])
            if rows.dtype.names != kept.names:
                raise MordjaxError("its clouds do not all have the same fields. Record each driver apart.")
            with np.errstate(all="ignore"):
                points += rows.astype(kept).data
        sensor = sensors.setdefault(cloud.frame_id, len(sensors))
        headers.append((cloud.stamp, cloud.received, sensor, len(rows)))
        check_size(len(points) // (kept.itemsize or 1), len(headers))
    stamps, received, frame_ids, counts = np.array(headers, np.float64).reshape(-1, 4).T
    values = {name: np.frombuffer(points, kept)[name] for name in kept.names or ()}
    return Messages(stamps, received, frame_ids.astype(int), list(sensors), counts.astype(int), None, values)


def _cloud_rows(cloud: Cloud) -> NDArray[np.void]:
    count = cloud.height * cloud.width
    if count > MAX_FRAME_POINTS:
        raise MordjaxError(
            f"has a cloud of {count:,} points, as a lidar or a depth camera gives. "
            f"The limit for a radar's frame is {MAX_FRAME_POINTS:,}."
        )
    if not count:
        return np.zeros(0, [])
    dtype, row_bytes = _point_type(cloud.layout), cloud.width * cloud.layout.point_step
    # Some drivers leave row_step unset.
    step = max(cloud.row_step, row_bytes) if cloud.height > 1 else row_bytes
    if len(cloud.data) < (cloud.height - 1) * step + row_bytes:
        raise MordjaxError(
            f"has a cloud of {count:,} points with only {len(cloud.data):,} bytes. Record it again."
        )
    return np.ndarray((cloud.height, cloud.width), dtype, cloud.data, strides=(step, dtype.itemsize)).ravel()


@lru_cache(maxsize=64)
def _point_type(layout: CloudLayout) -> np.dtype[np.void]:
    places = {name: (offset, code) for name, offset, code in layout.fields}
    fields = channel_fields(places)
    if not has_points(fields):
        raise MordjaxError(
            f"its clouds have no x and y, only {', '.join(places)!r:.200}. Choose another topic."
        )
    offsets, codes = zip(*(places[name] for name in fields.values()), strict=True)
    order = ">" if layout.is_bigendian else "<"
    try:
        formats = [order + _FIELD_TYPES[code] for code in codes]
        return np.dtype(
            {"names": list(fields), "formats": formats, "offsets": offsets, "itemsize": layout.point_step}
        )
    except (KeyError, ValueError, OverflowError):
        raise MordjaxError("its clouds have fields that do not fit in a point. Record it again.") from None


@np.errstate(all="ignore")
def recording_from_messages(
    messages: Messages, sensor: str, units: Mapping[str, str], name: str, frame_period: float | None
) -> Recording:
    """`sensor` is the `frame_id` to keep, or "" for all."""
    messages = _of_one_sensor(messages, sensor)
    if not len(messages.counts):
        raise MordjaxError("holds no whole message. Record it again while the radar runs.")
    counts, starts = messages.counts, np.arange(len(messages.counts))
    if messages.point_ids is not None:
        starts = _scan_starts(messages.point_ids, messages.stamps)
        counts = np.add.reduceat(counts, starts)
    numbers, period, notes = _number_frames(messages.stamps[starts], messages.received[starts], frame_period)
    channels: dict[str, Values] = {}
    if counts.any():
        # A cloud that is laid out as an image marks its unused places with NaN.
        values = messages.values
        if (unused := np.isnan(values["x"]) & np.isnan(values["y"])).any():
            counts = np.bincount(np.repeat(np.arange(len(counts)), counts)[~unused], minlength=len(counts))
            values = {channel: column[~unused] for channel, column in values.items()}
        levels, units, said = _levels(values, units, np.repeat(numbers, counts))
        kept = {channel: values[channel] for channel in ("z", "velocity") if channel in values}
        channels = {"x": 0 - values["y"], "y": values["x"], **kept, **levels}  # 0 - y is never -0.0.
        notes += [*_axes_notes(values["x"]), *said]
    return recording_from_frames(
        numbers, counts, channels, units, name=name, frame_period=period, notes=[*messages.notes, *notes]
    )


def _of_one_sensor(messages: Messages, sensor: str) -> Messages:
    """Several radars may publish on one topic, each under its own `frame_id`."""
    names = ", ".join(repr(name[:50]) for name in messages.sensors[:10])
    if not sensor:
        if np.count_nonzero(np.diff(messages.frame_ids)) > 2 * len(messages.sensors):
            raise MordjaxError(
                f"mixes the points of several radars, whose frame_id are {names}. "
                f"Choose one with `topic`, as in @{messages.sensors[0][:50]}."
            )
        return messages
    if sensor not in messages.sensors:
        raise MordjaxError(f"has no frame_id {sensor!r}, only {names}. Check the `topic`.")
    own = messages.frame_ids == messages.sensors.index(sensor)
    points = np.repeat(own, messages.counts)
    return messages._replace(
        stamps=messages.stamps[own],
        received=messages.received[own],
        counts=messages.counts[own],
        point_ids=None if messages.point_ids is None else messages.point_ids[own],
        values={channel: column[points] for channel, column in messages.values.items()},
    )


def _scan_starts(point_ids: NDArray[Any], stamps: Times) -> NDArray[np.intp]:
    """The driver leaves out points beyond its angles, so a frame may begin with any `point_id`.

    If that is higher than the last one of the frame before, only the pause between them shows it.
    """
    restarts, pauses = np.diff(point_ids) <= 0, np.diff(stamps)
    usual = np.median(pauses[restarts]) if restarts.any() else FRAME_PERIOD / 10
    return np.flatnonzero(np.r_[True, restarts | ((pauses > 0.75 * usual) & (usual > SHORTEST_PERIOD))])


def _number_frames(
    stamps: Times, received: Times, frame_period: float | None
) -> tuple[NDArray[np.int64], float, list[Note]]:
    """Some drivers leave the stamp at 0, or put whole seconds or the radar's own clock in it."""
    for times in (stamps, received):
        steps = np.diff(times)
        if len(steps) and np.isfinite(steps).all() and np.mean(steps > 0) > 0.9:
            numbers, period = number_frames(times)
            if not isinstance(period, AssumedPeriod):
                if frame_period:
                    numbers, period = number_frames(times, frame_period)
                return numbers, period, []
    text = f"its times show no frame period, so {FRAME_PERIOD} s is assumed; `frame_period` can give it"
    notes = [Note(text, "no times")] if len(stamps) > 1 and not frame_period else []
    return np.arange(len(stamps)), frame_period or FRAME_PERIOD, notes


def _levels(
    values: Mapping[str, Values], units: Mapping[str, str], frame: NDArray[np.int64]
) -> tuple[dict[str, Values], Mapping[str, str], list[Note]]:
    """The SNR and the noise, and the units with those of the two added. One that was never set is absent."""
    levels = {name: values[name] for name in ("snr", "noise") if name in values and values[name].any()}
    unstated = {name: column for name, column in levels.items() if name not in units}
    units = {**guess_units(frame, unstated, whole_channels(frame, unstated)), **units}
    if "intensity" not in values or not (intensity := values["intensity"]).any():
        return levels, units, []
    if unit := units.get("snr") or units.get("intensity"):
        return {"snr": intensity, **levels}, {**units, "snr": unit}, []
    if _counts_ratio_steps(intensity):
        text = "intensity was read as the tracking firmware's SNR, a power ratio, and converted to dB"
        return ratio_channels(intensity) | levels, units, [Note(text, "unit", "snr")]
    if np.mean(intensity > _HIGHEST_DB) > 0.05:
        raise MordjaxError(
            "its intensity is too large for an SNR in dB. Give its `units`: snr=linear, snr=0.1dB or snr=dB."
        )
    return {"snr": intensity, **levels}, units, [Note("intensity was read as the SNR in dB", "unit", "snr")]


def _counts_ratio_steps(intensity: Values) -> bool:
    """Levels in dB come in steps of 0.1 or 0.25, or from a logarithm."""
    distinct = np.unique(intensity[:10_000]).astype(np.float64)
    on_ratio, on_db = (np.mean(abs(distinct / s - np.rint(distinct / s)) < 0.01) for s in (_RATIO_STEP, 0.05))
    return bool(len(distinct) >= 10 and on_ratio > 0.95 and on_db < 0.6)


def _axes_notes(forward: Values) -> list[Note]:
    notes = [Note("the axes of ROS were turned into TI's: x to the right, y ahead", "unit", "x")]
    if len(forward) and (behind := np.mean(forward < 0)) > 0.05:
        text = f"{behind:.0%} of the points lie behind the radar, so the topic may not have x pointing ahead"
        notes.append(Note(text, "axes"))
    return notes
