"""The manifest: one row per recording, in a CSV file that people edit in a spreadsheet."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mordjax.errors import MordjaxError
from mordjax.files import plain_cell, write_atomically
from mordjax.recording.fields import (
    BACKGROUND,
    RESERVED,
    TOPIC,
    checked_split,
    checked_topic,
    checked_value,
    marks_backgrounds,
    names_bag,
    yes_or_no,
)
from mordjax.recording.manifest_file import (
    Sheet,
    cell_name,
    parse_sheet,
    read_sheet,
    sheet_to_extend,
    with_rows,
)
from mordjax.recording.manifest_file import is_manifest as is_manifest
from mordjax.recording.sheet import spelling_key, value_key
from mordjax.recording.stretch import BOUNDS, Bound, are_bounds, parse_bound
from mordjax.recording.waiting import append_or_wait, waiting_rows

LOCK_SECONDS = 30

_LABEL_SYNONYMS = ("labels", "class", "classes", "category", "activity", "gesture", "object")


@dataclass(frozen=True)
class ManifestRow:
    """A checked row. `line` is its line in the file, and `path` is as written there."""

    line: int
    path: str
    label: str | None = None
    split: str | None = None
    columns: str | None = None
    units: str | None = None
    frame_period: float | None = None
    simulated: bool = False
    factors: Mapping[str, str] = field(default_factory=dict)
    start: Bound = None
    end: Bound = None
    background: bool = False
    topic: str | None = None

    @property
    def is_stretch(self) -> bool:
        return self.start is not None or self.end is not None


def read_manifest(path: Path) -> list[ManifestRow]:
    """The rows of a manifest, with labels and values as they are spelt. A `Dataset` merges spellings."""
    sheet = read_sheet(path)
    if waiting := waiting_rows(path, sheet):
        sheet = parse_sheet(path, with_rows(sheet, waiting))
    return _checked_rows(path, sheet)


def check_new_row(path: Path, row: Mapping[str, str], background: bool = False) -> None:
    """Refuse a row that, once appended, would read back as something else or spoil the manifest."""
    sheet = sheet_to_extend(path)
    old = _checked_rows(path, sheet)
    try:
        *reread, new = _checked_rows(path, parse_sheet(path, with_rows(sheet, [row])))
    except MordjaxError as error:
        raise MordjaxError(f"With the new row, the manifest could not be read. {error}") from None
    if new.is_stretch or [r.is_stretch for r in reread] != [r.is_stretch for r in old]:
        raise MordjaxError(f"In {path}, start and end are a stretch of a file. Give the factor another name.")
    if new.topic:
        raise MordjaxError(f"In {path}, {TOPIC} chooses among a bag's topics. Give the factor another name.")
    if [r.background for r in (*reread, new)] != [*(r.background for r in old), background]:
        if background:
            raise MordjaxError(f"In {path}, {BACKGROUND} is a factor. Rename it, to record an empty scene.")
        raise MordjaxError(
            f"In {path}, {BACKGROUND} marks an empty scene. Record one with --background, "
            "or give the factor another name."
        )
    if not (label := row.get("label")):
        return
    if new.label is None:
        raise MordjaxError(f"{path} would read the label {label!r} as no label. Choose another word.")
    first = next(r.label for r in (*old, new) if r.label and value_key(r.label) == value_key(new.label))
    if spelling_key(first) != spelling_key(new.label):
        raise MordjaxError(
            f"{path} would read the label {label!r} as its class {first!r}, which is the same number. "
            f"Write {first} to add to that class, or put a letter in the new label."
        )


def append_row(manifest_path: Path, row: Mapping[str, str]) -> None:
    """Add a row, creating the file or new columns as needed. Other writers and crashes lose no row."""
    from filelock import FileLock, Timeout

    manifest_path = manifest_path.resolve()
    manifest_path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(manifest_path.with_name(f".{manifest_path.name}.lock"), timeout=LOCK_SECONDS):
            append_or_wait(manifest_path, row)
    except Timeout:
        raise MordjaxError(f"{manifest_path} is locked by another program. Close it and try again.") from None


def write_manifest(path: Path, rows: Iterable[Mapping[str, str]]) -> None:
    """Write a new manifest. An existing one may hold someone's edits, and is refused."""
    if path.exists():
        raise MordjaxError(f"{path} already exists. Move it away to write a new one.")
    write_atomically(path, with_rows(sheet_to_extend(path), rows))


def _checked_rows(path: Path, sheet: Sheet) -> list[ManifestRow]:
    names = [cell_name(cell) for cell in sheet.header]
    if "label" not in names and (alike := [name for name in names if name in _LABEL_SYNONYMS]):
        raise MordjaxError(f"{path} has no 'label' column. Add one, or rename {alike[0]!r} to 'label'.")
    rows = _checked_cells(path, sheet, names)
    columns = [[values[name] for _, values in rows] for name in BOUNDS if name in names]
    has_bounds = are_bounds([values["path"] for _, values in rows], columns)
    has_marks = BACKGROUND in names and marks_backgrounds([values for _, values in rows])
    has_topics = TOPIC in names and names_bag(path.parent, (values["path"] for _, values in rows))
    return [_checked_row(path, line, values, has_bounds, has_marks, has_topics) for line, values in rows]


def _checked_cells(path: Path, sheet: Sheet, names: list[str]) -> list[tuple[int, dict[str, str]]]:
    """Each row's line and its values by column, without blank rows and repeats of the header."""
    rows, blank = [], dict.fromkeys(filter(None, names), "")
    # A long manifest repeats most of its values, and each is checked once.
    known: list[dict[str, str]] = [{} for _ in names]
    for line, cells in sheet.rows:
        if not "".join(cells).strip():
            continue
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
            raise MordjaxError(
                f"{path}, line {line}: more cells than the header has. "
                f'Put "quotes" round a value that holds {sheet.separator!r}.'
            )
        if cell_name(cells[0]) == names[0] and list(map(cell_name, cells)) == names:
            continue
        values = blank.copy()
        for name, checked, cell in zip(names, known, cells, strict=False):
            if not name:
                continue
            if cell not in checked:
                text = plain_cell(cell.strip())
                if not (text.isascii() and text.isdecimal()):
                    text = checked_value(f"{path}, line {line}", name, text, sheet.decimal_mark)
                checked[cell] = text
            values[name] = checked[cell]
        rows.append((line, values))
    return rows


def _checked_row(
    manifest: Path, line: int, values: dict[str, str], has_bounds: bool, has_marks: bool, has_topics: bool
) -> ManifestRow:
    where = f"{manifest}, line {line}"
    path, label, split, columns, units, period, simulated = [values.pop(name, "") for name in RESERVED]
    if not path:
        raise MordjaxError(f"{where}: the path is empty. Name a file, or delete the row.")
    if (is_simulated := yes_or_no(simulated)) is None:
        raise MordjaxError(f"{where}: simulated is {simulated!r}. Write yes, or leave it empty.")
    try:
        seconds = float(period) if period else None
    except ValueError:
        seconds = math.nan
    if seconds is not None and not 0 < seconds < math.inf:
        raise MordjaxError(f"{where}: frame_period is {period!r}. Write it in seconds, such as 0.1.")
    try:
        start, end = [parse_bound(name, values.pop(name, None)) if has_bounds else None for name in BOUNDS]
    except MordjaxError as error:
        raise MordjaxError(f"{where}: {error} If the column is a factor, rename it.") from None
    return ManifestRow(
        line=line,
        path=path,
        label=label or None,
        split=checked_split(where, split),
        columns=columns or None,
        units=units or None,
        frame_period=seconds,
        simulated=is_simulated,
        factors=values,
        start=start,
        end=end,
        background=has_marks and bool(yes_or_no(values.pop(BACKGROUND))),
        topic=checked_topic(values.pop(TOPIC)) if has_topics else None,
    )
