"""A manifest's file: finding it, reading its cells, and adding rows without harm to the rest."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from mordjax.errors import MordjaxError
from mordjax.files import plain_cell, safe_cell
from mordjax.recording.fields import DECIMAL_COMMA, column_name
from mordjax.recording.sheet import MAX_TITLE_ROWS, find_row, spelling_key
from mordjax.recording.workbook import WORKBOOK_SUFFIXES, is_workbook, read_sheets

MANIFEST_NAME = "recordings.csv"
MANIFEST_NAMES = (MANIFEST_NAME, *(f"recordings{suffix}" for suffix in WORKBOOK_SUFFIXES))
"""What a folder's manifest may be called. The first that is there counts."""
MAX_MANIFEST_BYTES = 64 * 2**20

_TOP_BYTES = 2**16
_BOM = "\ufeff"
_DECIMAL_POINT = re.compile(r"[+-]?\d+\.\d+")


@dataclass
class Sheet:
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


def is_manifest(path: str | os.PathLike[str]) -> bool:
    """Whether this is a folder with a manifest, or a CSV file or a workbook with a `path` column."""
    path = Path(path).expanduser()
    if path.is_dir():
        return any(spelling_key(name) in MANIFEST_NAMES for name in os.listdir(path))
    if is_workbook(path) and path.is_file():
        return bool(_workbook_manifests(path, MAX_TITLE_ROWS))
    if path.suffix.lower() not in (".csv", ".tsv", ".txt") or not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return find_row(file.read(_TOP_BYTES).split("\n"), _is_header) is not None


def cell_name(cell: str) -> str:
    return column_name(plain_cell(cell.strip()))


def _is_header(cells: list[str]) -> bool:
    return "path" in map(cell_name, cells)


def sheet_to_extend(path: Path) -> Sheet:
    """A workbook is never written, nor hidden by a new CSV file beside it."""
    is_new = spelling_key(path.name) == MANIFEST_NAME and path.parent.is_dir() and not path.exists()
    beside = (
        [file for file in path.parent.iterdir() if spelling_key(file.name) in MANIFEST_NAMES]
        if is_new
        else []
    )
    if workbook := next(filter(is_workbook, [path, path.parent, *beside]), None):
        raise MordjaxError(
            f"{workbook} is a workbook, and mordjax adds rows only to CSV files. Save it as 'CSV UTF-8' "
            f"with the name {MANIFEST_NAME}, or choose another folder."
        )
    return read_sheet(path) if path.exists() and path.stat().st_size else Sheet()


def _workbook_manifests(path: Path, rows: int | None = None) -> dict[str, str]:
    """The text of each sheet with a `path` column."""
    try:
        sheets = read_sheets(path, rows)
    except MordjaxError as error:
        raise MordjaxError(f"{path}: {error}") from None
    return {
        name: text for name, text in sheets.items() if find_row(text[:_TOP_BYTES].split("\n"), _is_header)
    }


def read_sheet(path: Path) -> Sheet:
    if path.stat().st_size > MAX_MANIFEST_BYTES:
        raise MordjaxError(f"{path} is over {MAX_MANIFEST_BYTES >> 20} MiB, too large to be a manifest.")
    if is_workbook(path):
        if len(sheets := _workbook_manifests(path)) > 1:
            names = " and ".join(map(repr, list(sheets)[:2]))
            raise MordjaxError(
                f"{path} has a 'path' column on the sheets {names}. Join them, or hide all but one."
            )
        return parse_sheet(path, "".join(sheets.values()))
    try:
        text = path.read_bytes().decode()
    except UnicodeDecodeError:
        raise MordjaxError(f"{path} is not UTF-8 text. Save the manifest as 'CSV UTF-8'.") from None
    return parse_sheet(path, text)


def parse_sheet(path: Path, text: str) -> Sheet:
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
    names = [name for name in map(cell_name, header) if name]
    if len(set(names)) < len(names):
        raise MordjaxError(f"{path} has two columns named {max(names, key=names.count)!r}. Rename one.")
    title = (_BOM if text.startswith(_BOM) else "") + "".join(lines[:start])
    return Sheet(title, header, rows, separator, "\r\n" if lines[start].endswith("\r\n") else "\n")


def with_rows(sheet: Sheet, rows: Iterable[Mapping[str, str]]) -> str:
    """The sheet's text with `rows` at its end."""
    new = [{cell_name(name): str(value) for name, value in row.items()} for row in rows]
    old = [cells for _, cells in sheet.rows]
    # A new column goes after any stray cell, which would otherwise become its value.
    header = sheet.header + [""] * (max(map(len, old), default=0) - len(sheet.header))
    names = [cell_name(cell) for cell in header]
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
