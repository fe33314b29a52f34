"""The manifest: one row per recording, in a CSV file that people edit in a spreadsheet."""

import csv
import io
import math
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mordjax.errors import MordjaxError
from mordjax.files import plain_cell, safe_cell, write_atomically
from mordjax.recording.fields import (
    BACKGROUND,
    DECIMAL_COMMA,
    RESERVED,
    TOPIC,
    checked_split,
    checked_topic,
    checked_value,
    column_name,
    marks_backgrounds,
    names_bag,
    yes_or_no,
)
from mordjax.recording.sheet import find_row, spelling_key, value_key
from mordjax.recording.stretch import BOUNDS, Bound, are_bounds, parse_bound

MANIFEST_NAME = "recordings.csv"
MAX_MANIFEST_BYTES = 64 * 2**20
LOCK_SECONDS = 30

_TOP_BYTES = 2**16
_BOM = "\ufeff"
_DECIMAL_POINT = re.compile(r"[+-]?\d+\.\d+")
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


@dataclass
class _Sheet:
    """A manifest as it was saved, so that it can be written back unharmed."""

    title: str = ""
    header: list[str] = field(default_factory=list)
    rows: list[tuple[int, list[str]]] = field(default_factory=list)
    separator: str = ","
    newline: str = "\n"

    @cached_property
    def decimal_mark(self) -> str:
        if self.separator == ",":
            return "."
        cells = [cell.strip() for _, row in self.rows for cell in row]
        if any(map(DECIMAL_COMMA.fullmatch, cells)):
            return ","
        return "," if self.separator == ";" and not any(map(_DECIMAL_POINT.fullmatch, cells)) else "."


def read_manifest(path: Path) -> list[ManifestRow]:
    """The rows of a manifest, with labels and values as they are spelt. A `Dataset` merges spellings."""
    return _checked_rows(path, _read_sheet(path))


def is_manifest(path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder with a manifest, or a CSV file with a `path` column. Reads only its top."""
    path = Path(path).expanduser()
    if path.is_dir():
        return MANIFEST_NAME in map(spelling_key, os.listdir(path))
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return find_row(file.read(_TOP_BYTES).split("\n"), _is_header) is not None


def check_new_row(path: Path, row: Mapping[str, str], background: bool = False) -> None:
    """Refuse a row that, once appended, would read back as something else or spoil the manifest."""
    sheet = _sheet_to_extend(path)
    old = _checked_rows(path, sheet)
    try:
        *reread, new = _checked_rows(path, _parse_sheet(path, _with_rows(sheet, [row])))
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
            write_atomically(manifest_path, _with_rows(_sheet_to_extend(manifest_path), [row]))
    except Timeout:
        raise MordjaxError(f"{manifest_path} is locked by another program. Close it and try again.") from None


def write_manifest(path: Path, rows: Iterable[Mapping[str, str]]) -> None:
    """Write a new manifest. An existing one may hold someone's edits, and is refused."""
    if path.exists():
        raise MordjaxError(f"{path} already exists. Move it away to write a new one.")
    write_atomically(path, _with_rows(_Sheet(), rows))


def _column_name(cell: str) -> str:
    return column_name(plain_cell(cell.strip()))


def _is_header(cells: list[str]) -> bool:
    return "path" in map(_column_name, cells)


def _sheet_to_extend(path: Path) -> _Sheet:
    return _read_sheet(path) if path.exists() and path.stat().st_size else _Sheet()


def _read_sheet(path: Path) -> _Sheet:
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise MordjaxError(f"{path} is over {MAX_MANIFEST_BYTES >> 20} MiB, too large to be a manifest.")
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise MordjaxError(f"{path} is not UTF-8 text. Save the manifest as 'CSV UTF-8'.") from None
    return _parse_sheet(path, text)


def _parse_sheet(path: Path, text: str) -> _Sheet:
    lines = io.StringIO(text.removeprefix(_BOM), newline="").readlines()
    found = find_row(lines, _is_header)
    if found is None:
        raise MordjaxError(
            f"{path} has no 'path' column. A manifest starts with a header such as path,label."
        )
    start, separator = found
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    try:
        (_, header), *rows = [(start + reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise MordjaxError(f"{path}, line {start + reader.line_num}: {error}. Check its quotes.") from None
    names = [name for name in map(_column_name, header) if name]
    if len(set(names)) < len(names):
        raise MordjaxError(f"{path} has two columns named {max(names, key=names.count)!r}. Rename one.")
    title = (_BOM if text.startswith(_BOM) else "") + "".join(lines[:start])
    return _Sheet(title, header, rows, separator, "\r\n" if lines[start].endswith("\r\n") else "\n")


def _with_rows(sheet: _Sheet, rows: Iterable[Mapping[str, str]]) -> str:
    """The sheet's text with `rows` at its end."""
    new = [{_column_name(name): str(value) for name, value in row.items()} for row in rows]
    old = [cells for _, cells in sheet.rows]
    # A new column goes after any stray cell, which would otherwise become its value.
    header = sheet.header + [""] * (max(map(len, old), default=0) - len(sheet.header))
    names = [_column_name(cell) for cell in header]
    added = [name for name in dict.fromkeys(name for row in new for name in row) if name not in names]

    def cell(value: str) -> str:
        # A spreadsheet that expects decimal commas takes 1.2 for a date.
        return value.replace(".", sheet.decimal_mark) if _DECIMAL_POINT.fullmatch(value) else safe_cell(value)

    text = io.StringIO()
    writer = csv.writer(text, delimiter=sheet.separator, lineterminator=sheet.newline)
    writer.writerow(header + [safe_cell(name) for name in added])
    writer.writerows(cells and cells + [""] * (len(names + added) - len(cells)) for cells in old)
    writer.writerows([cell(row.get(name, "")) for name in names + added] for row in new)
    return sheet.title + text.getvalue()


def _checked_rows(path: Path, sheet: _Sheet) -> list[ManifestRow]:
    names = [_column_name(cell) for cell in sheet.header]
    if "label" not in names and (alike := [name for name in names if name in _LABEL_SYNONYMS]):
        raise MordjaxError(f"{path} has no 'label' column. Add one, or rename {alike[0]!r} to 'label'.")
    rows = _checked_cells(path, sheet, names)
    columns = [[values[name] for _, values in rows] for name in BOUNDS if name in names]
    has_bounds = are_bounds([values["path"] for _, values in rows], columns)
    has_marks = BACKGROUND in names and marks_backgrounds([values for _, values in rows])
    has_topics = TOPIC in names and names_bag(path.parent, (values["path"] for _, values in rows))
    return [_checked_row(path, line, values, has_bounds, has_marks, has_topics) for line, values in rows]


def _checked_cells(path: Path, sheet: _Sheet, names: list[str]) -> list[tuple[int, dict[str, str]]]:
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
        if _column_name(cells[0]) == names[0] and list(map(_column_name, cells)) == names:
            continue
        values = blank.copy()
        for name, checked, cell in zip(names, known, cells, strict=False):
            if name and cell not in checked:
                text = plain_cell(cell.strip())
                is_plain = text.isascii() and text.isdecimal()
                checked[cell] = (
                    text
                    if is_plain
                    else checked_value(f"{path}, line {line}", name, text, sheet.decimal_mark)
                )
            if name:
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
