"""A recording as a plain CSV table."""

import csv
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mordjax.data.conventions import apply_units
from mordjax.data.profile_tables import bin_names
from mordjax.errors import MordjaxError
from mordjax.files import replacing, safe_cell
from mordjax.recording import CHANNELS, Recording


def write_table(recording: Recording, path: str | os.PathLike[str], *, profile: bool = False) -> None:
    """Write `frame`, the channels present and any labels to a new CSV file, which reads back the same.

    With `profile`, the range profile takes the place of the channels.
    """
    path = Path(path).expanduser()
    if os.path.lexists(path):
        raise MordjaxError(f"{path} already exists. Choose another name, or delete it first.")
    if path.suffix.lower() != ".csv":
        raise MordjaxError(f"{path}: the table is written as CSV, so its name must end in .csv.")
    recording = apply_units(recording, {})  # It refuses angles whose unit nothing shows.
    if profile:
        recording = _bins_as_channels(recording)
    names = [name for name in dict.fromkeys([*CHANNELS, *recording.channels]) if name in recording.channels]
    # Other programs may not expect empty cells, so empty frames get rows only where they matter.
    filled = recording.with_empty_frames()
    if recording.labels is not None or len(filled) > 2 * len(recording):
        recording = filled
    rows = np.maximum(recording.counts, 1)
    is_empty = np.repeat(recording.counts == 0, rows)
    columns = [pa.array(np.repeat(recording.frame_numbers, rows))]
    for name in names:
        values = np.zeros(len(is_empty), recording.channels[name].dtype)
        values[~is_empty] = recording.channels[name]
        columns.append(pa.array(values, mask=is_empty))
    if recording.labels is not None:
        cells = [safe_cell(label) or None for label in recording.labels]
        columns.append(pa.array(cells, pa.string()).take(np.repeat(np.arange(len(rows)), rows)))
        names.append("label")
    table = pa.table(columns, names=["frame", *names])
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        # Arrow would put quotes round every name.
        csv.writer(file, lineterminator="\n").writerow(map(safe_cell, table.column_names))
        file.flush()
        pyarrow.csv.write_csv(table, file.buffer, pyarrow.csv.WriteOptions(include_header=False))


def _bins_as_channels(recording: Recording) -> Recording:
    if recording.file_log.profile:  # The radar sent one with its empty frames too.
        recording = recording.with_empty_frames()
    if recording.profile is None:
        raise MordjaxError(f"{recording.name} has no range profile. To record one, turn it on in guiMonitor.")
    channels = dict(zip(bin_names(recording.profile), recording.profile.levels.T, strict=True))
    return replace(recording, offsets=np.arange(len(recording) + 1), channels=channels)
