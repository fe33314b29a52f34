"""The empty scene of a recording that is yet to be made."""

from collections.abc import Mapping
from pathlib import Path

from mordjax.data import Entry
from mordjax.data.backgrounds import attach_backgrounds
from mordjax.data.loader import read_files
from mordjax.recording import Recording
from mordjax.recording.manifest import read_manifest


def find_background(manifest: Path, factors: Mapping[str, str]) -> Recording | None:
    """What the dataset would give a row with these factors. Only its empty scenes are read."""
    rows = [row for row in read_manifest(manifest) if row.background] if manifest.is_file() else []
    if not rows:
        return None
    backgrounds = [
        Entry(whole.cut(row.start, row.end) if row.is_stretch else whole, factors=row.factors)
        for row, whole in zip(rows, read_files(manifest, rows), strict=True)
    ]
    (served,), _ = attach_backgrounds([Entry(backgrounds[0].recording, factors=factors)], backgrounds)
    return served.recording.background
