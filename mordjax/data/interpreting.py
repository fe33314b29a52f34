"""From a table's columns to a recording: which column is what, in which order, and in which unit."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.columns import (
    BINS,
    SPELLINGS,
    Column,
    feature_name,
    names_bookkeeping,
    names_radar,
    understand,
    understand_in_points,
)
from mordjax.data.feature_tables import feature_columns, holds_points
from mordjax.data.framing import hides_frames, shows_points
from mordjax.data.labels import label_column, other_labels, row_labels
from mordjax.data.polar import (
    ANGLES,
    ASK_FOR_ANGLES,
    POLAR,
    UNCLEAR_ANGLES,
    angles_of,
    likelier_unit,
    shown_unit,
)
from mordjax.data.profile_tables import with_table_profile
from mordjax.data.rows import Rows, read_rows
from mordjax.data.tables import NO_VALUE, Table
from mordjax.data.units import (
    GUESSES,
    frame_share,
    guess_units,
    metres_in,
    to_standard_units,
    unit_name,
    whole_channels,
)
from mordjax.errors import MordjaxError
from mordjax.recording import PLANE, POSITION, UNITS, Recording, possible_points
from mordjax.recording.channels import Values
from mordjax.recording.frame_labels import RowLabels
from mordjax.recording.notes import Note
from mordjax.recording.source import TableSource


@np.errstate(all="ignore")
def interpret(table: Table, units: Mapping[str, str], name: str, frame_period: float | None) -> Recording:
    """A table of points, or of ready-made features.

    `units` override those in its header, and `frame_period` the one that its time stamps show.
    """
    labelling = label_column(table)
    by_row = None if labelling is None else row_labels(table, labelling)
    layout = _as_points(table, units, by_row, frame_period) or _as_features(table, by_row, frame_period)
    rows, units = layout.rows, {**table.units, **units}
    if not (is_polar := layout.are_points and "azimuth" in layout.used):
        units = {channel: unit for channel, unit in units.items() if channel not in POLAR}

    channels, converted, source = _convert(
        rows.frame, rows.values, layout.units, units, _header_key(table), is_polar
    )
    recording = Recording.from_runs(
        rows.frame, channels, name=name, labels=rows.labels, empty_rows=rows.empty
    )
    if recording.dropped_points:
        _refuse_wholesale_loss(rows.frame, channels)
    others, mixed = other_labels(table)
    unused = [note for note in layout.unused if feature_name(note.subject) != "label"]
    recording = replace(
        recording,
        frame_period=rows.frame_period,
        notes=(*table.notes, *converted, *rows.notes, *recording.notes, *mixed, *unused),
        source=replace(source, labels=others, empty_rows=rows.empty),
    )
    if layout.are_points:
        return recording
    return with_table_profile(recording, {name: table.names[index] for name, index in layout.used.items()})


class _Layout(NamedTuple):
    are_points: bool
    used: Mapping[str, int]
    """Where the frame number and each channel or feature stand."""
    units: Mapping[str, str]
    """Those in the header."""
    unused: Sequence[Note]
    rows: Rows


def _as_points(
    table: Table, units: Mapping[str, str], labels: RowLabels | None, frame_period: float | None
) -> _Layout | None:
    """None for ready-made features, which may be a range and an azimuth too, once in each frame."""
    meanings = [understand_in_points(written) for written in table.names]
    present = {column.channel for column in meanings}
    if (is_polar := present.isdisjoint(POSITION)) and not present >= {"range", "azimuth"}:
        return None
    known = _known_columns(table, meanings, [*SPELLINGS, *(POLAR if is_polar else ())])
    if not is_polar and (missing := [axis for axis in PLANE if axis not in known]):
        raise MordjaxError(_missing_columns(table, missing))
    may_be_features = is_polar and not units.keys() & set(ANGLES)
    if (
        may_be_features
        and "frame" in known
        and _has_single_rows(table.numbers(known["frame"]))
        and not shows_points(table)
    ):
        return None
    _refuse_several_radars(table)
    rows = read_rows(table, known, labels, frame_period, are_points=True)
    if may_be_features and (not rows or _has_single_rows(rows.frame)):
        return None
    if not rows:
        raise MordjaxError(_missing_columns(table, ["frame"]))
    unused = [note for note in _ignored(table, known) if note.subject not in rows.framed_by]
    return _Layout(True, known, _header_units(known, meanings), unused, rows)


def _as_features(table: Table, labels: RowLabels | None, frame_period: float | None) -> _Layout:
    meanings = [understand(written) for written in table.names]
    known = _known_columns(table, meanings, list(SPELLINGS))
    used, unused = feature_columns(table, known)
    if not used.keys() - {"frame"}:
        raise MordjaxError(_missing_columns(table, ("frame", *PLANE)))
    refusal = MordjaxError(_missing_columns(table, PLANE) + " Ready-made features need one row a frame.")
    numbered = "frame" in known
    if (not numbered or hides_frames(table, table.numbers(known["frame"]))) and shows_points(table):
        raise refusal
    rows = read_rows(table, used, labels, frame_period, are_points=False)
    if not rows or not rows.values or holds_points(rows.frame, rows.values, numbered):
        raise refusal
    return _Layout(False, used, _header_units(known, meanings), unused, rows)


def _refuse_several_radars(table: Table) -> None:
    """Each radar has its own axes and its own frame counter, so their points make no one cloud."""
    for index, name in enumerate(table.names):
        found = table.distinct(index) if names_radar(name) else {}
        radars = {value: row for value, row in found.items() if value.lower() not in NO_VALUE}
        if len(radars) > 1:
            first, second, *_ = radars
            raise MordjaxError(
                f"mixes the points of several radars: {name} is {first[:40]!r}, then {second[:40]!r} from "
                f"{table.place(radars[second])}. Save each radar's rows as a file. If the points share one "
                "set of axes and frames, rename the column."
            )


def _has_single_rows(frame: NDArray[Any]) -> bool:
    """Whether each row has a frame number of its own."""
    steps = np.diff(frame)
    return bool(len(frame) and steps.all() and np.count_nonzero(steps < 0) <= len(steps) / 4)


def _header_units(known: Mapping[str, int], meanings: Sequence[Column]) -> dict[str, str]:
    return {channel: meanings[index].unit for channel, index in known.items() if meanings[index].unit}


def _known_columns(table: Table, meanings: Sequence[Column], channels: Sequence[str]) -> dict[str, int]:
    """Where each of these channels stands, if the table has it."""
    known = {}
    for channel in channels:
        found = sorted((column.rank, i) for i, column in enumerate(meanings) if column.channel == channel)
        # `speed_kph` beside `speed_mph` is one quantity twice, and either will do.
        if len(found) > 1 and found[0][0] == found[1][0] and understand(table.names[found[0][1]]).channel:
            first, second = (table.names[index] for _, index in found[:2])
            raise MordjaxError(f"both {first!r} and {second!r} could be {channel}. Rename one.")
        if found:
            known[channel] = found[0][1]
    return known


def _ignored(table: Table, known: Mapping[str, int]) -> list[Note]:
    names = dict.fromkeys(
        name for index, name in enumerate(table.names) if name and index not in known.values()
    )
    return [Note(f"the column {name!r} was ignored", "ignored column", name) for name in names]


def _header_key(table: Table) -> str:
    """Without the order of the columns, or an index or a label that a user may have added."""
    names = {feature_name(written.lower()) for written in table.names}
    return ",".join(sorted(name for name in names if not names_bookkeeping(name)))


def _convert(
    frame: NDArray[np.int64],
    values: Mapping[str, Values],
    in_header: Mapping[str, str],
    given: Mapping[str, str],
    header: str,
    is_polar: bool,
) -> tuple[dict[str, Values], list[Note], TableSource]:
    """The channels in standard units, as far as this table shows them, and the means to decide again."""
    stated = {**in_header, **given}
    stated = dict.fromkeys(POSITION, next((stated[a] for a in POSITION if a in stated), "m")) | stated
    whole = whole_channels(frame, values)
    unstated = {name: column for name, column in values.items() if name not in stated}
    units = stated | guess_units(frame, unstated, whole)
    # A header that says "bins" leaves their size open.
    undecided = [name for name in whole if in_header.get(name, BINS) == BINS]
    unclear = []
    if is_polar:
        angles = angles_of(values)
        units = {"range": units["x"], "azimuth": units.get("elevation") or likelier_unit(angles), **units}
        if "azimuth" not in in_header and "elevation" not in stated:
            undecided.append("azimuth")
            if "azimuth" not in given and angles.any() and not shown_unit(angles):
                unclear.append("azimuth")
    channels, notes = to_standard_units(values, units)
    notes += [Note(f"{UNCLEAR_ANGLES}. {ASK_FOR_ANGLES}", "unit", name) for name in unclear]
    fractional = frozenset(name for name in GUESSES if name in unstated and name not in whole and len(frame))
    source = TableSource(header, fractional=fractional)
    if undecided:
        channels = {name: np.ascontiguousarray(column, np.float32) for name, column in channels.items()}
        source = replace(
            source,
            units={name: unit_name(name, units[name]) for name in undecided},
            stated=frozenset(undecided) & set(given),
            unclear=frozenset(unclear),
            frame=frame,
            columns=_as_undecided(values, channels, units, undecided),
        )
    return channels, notes, source


def _as_undecided(
    values: Mapping[str, Values],
    channels: Mapping[str, Values],
    units: Mapping[str, str],
    undecided: Sequence[str],
) -> dict[str, Values]:
    """The columns whose unit is open as they were written, and the others in standard units."""
    columns = {**channels, **{name: np.asarray(values[name], np.float32) for name in undecided}}
    if "azimuth" in undecided:
        # In full precision, so that reading them again gives the very same positions.
        polar = {name: values[name] for name in POLAR if name in values}
        polar["range"] = polar["range"] * (metres_in(units["range"]) or 1)
        columns = {name: column for name, column in columns.items() if name not in POSITION} | polar
    return {name: columns[name] for name in dict.fromkeys([*POSITION, *values]) if name in columns}


def _missing_columns(table: Table, missing: Sequence[str]) -> str:
    present = ", ".join(repr(name) for name in table.names[:20] if name)
    return (
        f"has no {' or '.join(map(repr, missing))} column, only {present}. "
        "A point table needs x and y, or range and azimuth, and a frame number, a time or a point counter: "
        "rename its columns, or name them in `columns`."
    )


def _refuse_wholesale_loss(frame: NDArray[np.int64], channels: Mapping[str, Values]) -> None:
    """A serial link spoils a few points. Where it seems to spoil a third, the column is being misread."""
    for channel, values in channels.items():
        impossible = ~possible_points({channel: values})
        share = frame_share(impossible, frame)
        if share > 0.5 or (share > 1 / 3 and impossible.sum() > 10):
            hint = "Rescale it, or take the column out."
            if channel in UNITS:
                hint = f"If it is not in {UNITS[channel]}, give its `units`."
            raise MordjaxError(
                f"{channel} is missing or impossible in {share:.0%} of the rows, "
                f"such as {values[impossible][0]:g}. {hint}"
            )
