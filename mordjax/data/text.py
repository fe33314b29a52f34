"""A table from CSV text, as programs and spreadsheets save it."""

import gzip
import re
import zlib
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mordjax.data.columns import understand
from mordjax.data.tables import MAX_TABLE_CELLS, Table, check_cells, choose_names
from mordjax.errors import MordjaxError
from mordjax.files import NUMBER
from mordjax.recording.notes import Note
from mordjax.recording.sheet import MAX_TITLE_ROWS, find_row, split_line

MAX_TABLE_BYTES = 2 * 2**30
MAX_EXPANSION = 50  # Tables of measurements compress about fivefold.

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_TOP_BYTES = 2**20


def table_from_text(path: Path, names: Sequence[str] | None) -> Table:
    """A CSV file, perhaps gzipped. `names` take the place of its header."""
    data = _read_bytes(path)
    top = [match[0] for match in islice(_LINE.finditer(data, 0, _TOP_BYTES), MAX_TITLE_ROWS + 2)]
    header, start, separator = _find_header([line.decode("utf-8-sig", "replace") for line in top])
    offset = sum(map(len, top[:start]))
    first = next((line for line in top[start:] if line.strip()), b"")
    cells = split_line(first.decode(errors="replace"), separator)
    given = choose_names(header, names, max(_width(header or cells), min(len(cells), len(names or ()))))
    # Some programs end the header with a separator, some each row, and some both.
    width = (
        len(cells) if _width(cells) <= len(header or given) and len(cells) >= _width(given) else len(given)
    )
    given = (given + [""] * width)[:width]
    if offset == len(data):
        return Table(given, [pa.chunked_array([], pa.float64())] * width)
    return _parse_rows(data, offset, start, separator, given)


def _parse_rows(data: bytes, offset: int, start: int, separator: str, names: list[str]) -> Table:
    """The rows from byte `offset`, which follows line `start`."""
    width = len(names)
    # Counting lines takes time, and only a long file or one with quotes needs it.
    line_count = 0
    if len(data) * width > MAX_TABLE_CELLS or b'"' in data:
        line_count = data.count(b"\n") + data.count(b"\r") - data.count(b"\r\n") - start
        check_cells(line_count * width)
    ragged: dict[int, str] = {}

    def skip(row: Any) -> str:
        ragged[start + row.number] = row.text
        is_blank = not row.text.strip(f'{separator} \t"\x1a')
        is_cut = row.actual_columns < width and data.endswith(row.text.encode())
        return "skip" if is_blank or is_cut else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(data)[offset:],
            pyarrow.csv.ReadOptions(column_names=[str(i) for i in range(width)], use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=skip),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        line, text = ragged.popitem()
        raise MordjaxError(
            f"line {line} does not have {width} cells like the rest: {text[:60]!r}. Fix it or delete it."
        ) from None
    lines = np.arange(table.num_rows + len(ragged)) + start + 1
    if len(lines) < line_count:
        raise MordjaxError("has a cell in quotes that runs over several lines. Close its quotes on one line.")
    is_cut = any(re.search(r"\d", text) for text in ragged.values())
    notes = [Note("the last line is cut short, and was left out", "cut line")] if is_cut else []
    return Table(names, table.columns, np.delete(lines, [line - start - 1 for line in ragged]), notes)


def _read_bytes(path: Path) -> bytes:
    is_zipped, size = path.suffix.lower() == ".gz", path.stat().st_size
    limit = min(MAX_TABLE_BYTES, max(MAX_EXPANSION * size, MAX_TABLE_BYTES // 8))
    try:
        with gzip.open(path) if is_zipped else path.open("rb") as file:
            # Seeking measures a gzip file without keeping what it expands to.
            if (file.seek(limit + 1) if is_zipped else size) > limit:
                fix = "Split it" if limit == MAX_TABLE_BYTES else "Unpack it first"
                raise MordjaxError(f"holds over {limit >> 20:,} MiB of text, the limit. {fix}.")
            file.seek(0)
            data = file.read()
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MordjaxError(f"is not a whole gzip file ({error}). Copy or compress it again.") from None
    return data if data.isascii() else data.decode(errors="replace").encode()


def _find_header(lines: list[str]) -> tuple[list[str] | None, int, str]:
    """The column names if there are any, the line on which the numbers start, and the separator."""
    if not "".join(lines).strip():
        raise MordjaxError("is empty. Export it again, or take it out of the manifest.")
    if "\0" in lines[0]:
        raise MordjaxError("is not UTF-8 text. Save a table as 'CSV UTF-8'; name a raw capture .dat.")
    if found := find_row(lines, lambda cells: len({understand(cell).channel for cell in cells} - {None}) > 2):
        index, separator = found
    elif found := find_row(lines, _holds_numbers):
        start, separator = found
        *above, first = (split_line(line, separator) for line in lines[: start + 1])
        # Of the rows that span the table, one of group names or of units repeats itself.
        spanning = [(len(set(row) - {""}), i) for i, row in enumerate(above) if _width(row) >= _width(first)]
        if not spanning:
            return None, start, separator
        index = max(spanning)[1]
    else:
        raise MordjaxError(
            f"has no table of numbers in its first {MAX_TITLE_ROWS} lines. "
            "Save it as 'CSV UTF-8', with a header such as frame,x,y,z."
        )
    header = split_line(lines[index], separator)
    below = split_line("".join(lines[index + 1 : index + 2]), separator)
    if len(below) != len(header) or below == header or not any(below) or any(map(NUMBER.fullmatch, below)):
        return header, index + 1, separator
    units = [cell.strip("()[]-") for cell in below]
    header = [f"{n} ({u})" if u and understand(n).channel else n for n, u in zip(header, units, strict=True)]
    return header, index + 2, separator


def _holds_numbers(cells: list[str]) -> bool:
    """Features may be named 0, 1, 2, so a row that names the frame is a header all the same."""
    is_numeric = sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > 1
    return is_numeric and all(understand(cell).channel != "frame" for cell in cells)


def _width(cells: Sequence[str]) -> int:
    """How many cells there are, without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
