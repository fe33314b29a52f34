"""The sheets of an Excel workbook as CSV text, so that they are read by the rules of any other table."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any

from mordjax.errors import MordjaxError

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls")
MAX_WORKBOOK_BYTES = 512 * 2**20
"""Unpacked. A sheet of a million rows and ten columns takes about 400 MiB."""
MAX_EXPANSION = 100  # Sheets compress about tenfold.
MAX_SHEET_CELLS = 20_000_000

_BLOCK_BYTES = 2**20
_FILLED_CELL = re.compile(rb""" r=["']([A-Za-z]{1,9})(\d{1,12})["'][^<>/]*+>""")
_FIX = "Save the sheet as 'CSV UTF-8'."


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in WORKBOOK_SUFFIXES


def read_sheets(path: Path, rows: int | None = None) -> dict[str, str]:
    """The text of each visible sheet with any, or of its first `rows`. Errors do not name the file."""
    try:
        import python_calamine as calamine
    except ImportError:
        raise MordjaxError(
            'is a workbook, which needs the excel extra: pip install "mordjax[excel]". '
            "Or save it as 'CSV UTF-8'."
        ) from None
    try:
        _check_size(path)
        with calamine.CalamineWorkbook.from_path(path) as book:
            shown = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
            names = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == shown]
            sheets = (book.get_sheet_by_name(name, load_merged_cells=False) for name in names)
            texts = {s.name: _as_csv(s.to_python(False, rows, preserve_errors=True)) for s in sheets}
    except (
        calamine.CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        EOFError,
        RuntimeError,
        UnicodeError,
    ) as error:
        raise MordjaxError(f"cannot be read as a workbook ({error!s:.200}). {_FIX}") from None
    return {name: text for name, text in texts.items() if text}


def _as_csv(rows: Iterable[list[Any]]) -> str:
    """A line for each row, so that a message's line is the row's number."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_cell, row) for row in rows)
    return text.getvalue()


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**63 else value
    text = str(getattr(value, "value", value))  # An error such as #REF! holds its text there.
    return text.replace("\r", " ").replace("\n", " ")


def _check_size(path: Path) -> None:
    """The library holds a whole sheet in memory, with every cell between its corners."""
    size = path.stat().st_size
    limit = min(MAX_WORKBOOK_BYTES, max(MAX_EXPANSION * size, MAX_WORKBOOK_BYTES // 16))
    too_large = MordjaxError(f"unpacks to over {limit >> 20:,} MiB, the limit for such a workbook. {_FIX}")
    if not zipfile.is_zipfile(path):
        if size > limit:
            raise too_large
        return
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.lower().endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > limit:
            raise too_large
        longest_text = text_cells = 0
        for part in parts:
            # Reading a part to its end also refuses one that is longer than it claims.
            with archive.open(part) as file:
                if "sharedstrings" in part.filename.lower():
                    longest_text = max(longest_text, *map(len, file.read().split(b"si>")))
                else:
                    text_cells += _check_sheet(file)
        if longest_text * text_cells > 8 * MAX_WORKBOOK_BYTES:
            raise MordjaxError(f"may repeat a very long text in {text_cells:,} cells. {_FIX}")


def _check_sheet(file: IO[bytes]) -> int:
    """Gives how many of its cells hold a text that is stored elsewhere."""
    height, column, text_cells = 0, b"", 0
    for block in _blocks(file):
        text_cells += block.count(b't="s"')
        if cells := _FILLED_CELL.findall(block):
            columns, rows = map(set, zip(*cells, strict=True))
            height = max(height, *map(int, rows))
            column = max(column, *map(bytes.upper, columns), key=lambda name: (len(name), name))
        if height * sum((letter - 64) * 26**i for i, letter in enumerate(column[::-1])) > MAX_SHEET_CELLS:
            raise MordjaxError(
                f"has a sheet that reaches to {column.decode()}{height}, over the limit of "
                f"{MAX_SHEET_CELLS:,} cells. Delete any stray cell far from the table, or split it."
            )
    return text_cells


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    """With enough of the block before for a tag that lies across the two."""
    block = b""
    while more := file.read(_BLOCK_BYTES):
        yield (block := block[-256:] + more)
