"""The empty scene of a recording that is yet to be made."""

from collections.abc import Mapping
from pathlib import Path

from mordjax.data import Entry, read_recording
from mordjax.data.backgrounds import attach_backgrounds
from mordjax.recording import Recording
from mordjax.recording.manifest import read_manifest


def find_background(manifest: Path, factors: Mapping[str, str]) -> Recording | None:
    """What the dataset would give a row with these factors. Only its empty scenes are read."""
    backgrounds = []
    for row in read_manifest(manifest) if manifest.is_file() else ():
        if row.background:
            whole = read_recording(
                manifest.parent / row.path,
                columns=row.columns,
                units=row.units,
                topic=row.topic,
                frame_period=row.frame_period,
            )
            part = whole.cut(row.start, row.end) if row.is_stretch else whole
            backgrounds.append(Entry(part, factors=row.factors))
    if not backgrounds:
        return None
    (served,), _ = attach_backgrounds([Entry(backgrounds[0].recording, factors=factors)], backgrounds)
    return served.recording.background
