"""Rows that wait beside a manifest, because Excel had it open when they were added."""

import json
import warnings
from collections.abc import Mapping
from pathlib import Path

from mordjax.errors import FileInUseError, MordjaxError, MordjaxWarning
from mordjax.files import plain_cell, write_atomically
from mordjax.recording.manifest_file import Sheet, sheet_to_extend, with_rows

Row = Mapping[str, str]


def waiting_path(manifest: Path) -> Path:
    manifest = manifest.resolve()
    return manifest.with_name(f"{manifest.name}.waiting")


def append_or_wait(manifest: Path, row: Row) -> None:
    """Add this row and those that wait. If the manifest is in use, they all wait for the next time."""
    path, sheet = waiting_path(manifest), sheet_to_extend(manifest)
    new_rows = [*waiting_rows(manifest, sheet), row]
    try:
        write_atomically(manifest, with_rows(sheet, new_rows))
    except FileInUseError:
        write_atomically(path, json.dumps(list(map(dict, new_rows)), indent=1, ensure_ascii=False))
        message = (
            f"{manifest} is open in another program, so the new row waits in {path.name}. mordjax reads it "
            "from there, and the next capture moves it into the manifest."
        )
        warnings.warn(message, MordjaxWarning, stacklevel=2)
    else:
        path.unlink(missing_ok=True)


def waiting_rows(manifest: Path, sheet: Sheet) -> list[Row]:
    """Without those whose path is among the manifest's cells by now, or whose file has been deleted."""
    path = waiting_path(manifest)
    try:
        rows = json.loads(path.read_bytes())
        listed = {plain_cell(cell.strip()) for _, cells in sheet.rows for cell in cells}
        return [row for row in rows if row["path"] not in listed and (path.parent / row["path"]).exists()]
    except FileNotFoundError:
        return []
    except (ValueError, LookupError, TypeError, RecursionError):
        raise MordjaxError(f"{path} is damaged. Add its rows to {manifest} by hand, and delete it.") from None
