"""A table from CSV text, as programs and spreadsheets save it, or from text with spaces between its cells."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from mordjax.data import record_types
from mordjax.data.columns import understand, understand_in_points
from mordjax.data.tables import NO_VALUE, Table, check_cells, choose_names
from mordjax.data.text_blocks import BLOCK_BYTES, count_lines, read_blocks, spaces_to_tabs
from mordjax.data.times import names_time
from mordjax.errors import MordjaxError
from mordjax.files import NUMBER
from mordjax.recording.notes import Note
from mordjax.recording.sheet import MAX_TITLE_ROWS, MISSING, SEPARATORS, find_row, split_line

MAX_CELL_CHARACTERS = 256
"""A longer cell is no number, time or label, and only its start is kept."""

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_TIME = re.compile(r"\d:\d\d")
_TOP_BYTES = 2**20


def table_from_text(path: Path, names: Sequence[str] | None) -> Table:
    """A CSV file, perhaps gzipped. `names` take the place of its header."""
    blocks = read_blocks(path)
    first = next(blocks)
    is_long = len(first) > BLOCK_BYTES / 2
    if _is_spaced(_top_lines(first)):
        # NumPy writes "# " before a header.
        first = spaces_to_tabs(re.sub(rb"\A(\xef\xbb\xbf)?[#%]?", b"", first, count=1))
        blocks = map(spaces_to_tabs, blocks)
    return _table_from_blocks(
        first, blocks, names, sum(map(count_lines, read_blocks(path))) if is_long else 0
    )


def table_from_csv(text: bytes, names: Sequence[str] | None) -> Table:
    """The same for text in memory."""
    return _table_from_blocks(text, iter(()), names, 0)


def _table_from_blocks(first: bytes, rest: Iterator[bytes], names: Sequence[str] | None, lines: int) -> Table:
    """`lines` is how many a long file has, so that one with too many is refused before it is parsed."""
    top = _top_lines(first)
    header, start, separator = _find_header(top)
    offset = sum(len(match[0]) for match in islice(_LINE.finditer(first), start))
    blocks: Iterable[bytes] = chain([first[offset:]], rest)
    rows, types = top[start:], record_types.type_column(header or (), top[start:], separator)
    if types is not None:
        blocks = map(record_types.points_filter(types, separator), blocks)
        rows = [row for row in rows if "v6" in row.lower()]
    split = (split_line(row, separator) for row in rows)
    cells = next((cells for cells in split if "".join(cells) and not _is_marker(cells)), [])
    if types is not None:
        names = names or record_types.point_names(header or (), len(cells))
        header = list(names)
    given = choose_names(header, names, max(_width(header or cells), min(len(cells), len(names or ()))))
    # Some programs end the header with a separator, some each row, and some both.
    width = (
        len(cells) if _width(cells) <= len(header or given) and len(cells) >= _width(given) else len(given)
    )
    check_cells(lines * width)
    table = _parse_rows(blocks, start, separator, (given + [""] * width)[:width])
    if types is not None:
        table.notes.append(record_types.NOTE)
        table.units |= record_types.UNITS
    return table


def _top_lines(block: bytes) -> list[str]:
    lines = islice(_LINE.finditer(block, 0, _TOP_BYTES), MAX_TITLE_ROWS + 2)
    return [line[0].decode("utf-8-sig", "replace") for line in lines]


def _is_spaced(top: Sequence[str]) -> bool:
    """Whether the rows are numbers with spaces between them. A comma may then be a decimal mark."""
    for line in [line for line in top if line.strip()][-3:]:
        cells = line.split()
        words = [cell for cell in cells if not NUMBER.fullmatch(cell) or cell != cell.strip(",")]
        is_separated = any(s in line for s in SEPARATORS[:-1]) or "," in "".join(words)
        if not is_separated and len(words) <= min(2, len(cells) - 2):
            return True
    return False


def _is_marker(cells: Sequence[str]) -> bool:
    """As in `17,None`: a frame number or a time, and a word in place of the points."""
    words = [cell.lower() for cell in cells if cell]
    return bool(words) and words[-1] in NO_VALUE and sum(w not in (*NO_VALUE, *MISSING) for w in words) <= 2


def _parse_rows(blocks: Iterable[bytes], start: int, separator: str, names: list[str]) -> Table:
    """The rows that follow line `start`."""
    parts, lines, cut = [], [], None
    for block in filter(None, blocks):
        if cut:
            raise _ragged(*cut, len(names))
        count = count_lines(block)
        check_cells((start + count) * len(names))
        table, skipped, cut = _parse_block(block, start, separator, len(names))
        if table.num_rows + len(skipped) < count:
            raise MordjaxError(
                "has a cell in quotes that runs over several lines. Close its quotes on one line."
            )
        parts.append([_shortened(column) for column in table.columns])
        lines.append(np.delete(np.arange(table.num_rows + len(skipped), dtype=np.int32), skipped) + start + 1)
        start += count
    if not parts:
        return Table(names, [pa.chunked_array([], pa.float64())] * len(names))
    is_cut = cut and re.search(r"\d", cut[1])
    notes = [Note("the last line is cut short, and was left out", "cut line")] if is_cut else []
    return Table(names, list(map(_joined, zip(*parts, strict=True))), np.concatenate(lines), notes)


def _parse_block(
    block: bytes, start: int, separator: str, width: int
) -> tuple[Any, list[int], tuple[int, str] | None]:
    """The rows; the places of those that were skipped; and the last line, if it is too short."""
    skipped: list[int] = []
    ragged: list[tuple[int, str]] = []

    def skip(row: Any) -> str:
        skipped.append(row.number - 1)
        is_short = row.actual_columns < width
        if not row.text.strip(f'{separator} \t"\x1a') or (
            is_short and _is_marker(split_line(row.text, separator))
        ):
            return "skip"
        ragged.append((start + row.number, row.text))
        return "skip" if is_short and block.endswith(row.text.encode()) else "error"

    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(block),
            pyarrow.csv.ReadOptions(column_names=[str(i) for i in range(width)], use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=skip),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        raise _ragged(*ragged[-1], width) from None
    return table, skipped, ragged[-1] if ragged else None


def _ragged(line: int, text: str, width: int) -> MordjaxError:
    return MordjaxError(
        f"line {line} does not have {width} cells like the rest: {text[:60]!r}. Fix it or delete it."
    )


def _shortened(column: Any) -> Any:
    if not pa.types.is_string(column.type) or column.nbytes <= MAX_CELL_CHARACTERS * len(column):
        return column
    import pyarrow.compute as pc

    return pc.utf8_slice_codeunits(column, 0, MAX_CELL_CHARACTERS)


def _joined(parts: Sequence[Any]) -> Any:
    """One column from its part in each block, where it may have looked like another type."""
    kinds = {part.type for part in parts} - {pa.null()} or {pa.null()}
    if len(kinds) == 1:
        common = kinds.pop()
    else:
        common = pa.float64() if kinds == {pa.int64(), pa.float64()} else pa.string()
    parts = [part if part.type == common else part.cast(common, safe=False) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], common)


def _find_header(lines: list[str]) -> tuple[list[str] | None, int, str]:
    """The column names if there are any, the line on which the numbers start, and the separator."""
    if not "".join(lines).strip():
        raise MordjaxError("is empty. Export it again, or take it out of the manifest.")
    if "\0" in lines[0]:
        raise MordjaxError("is not UTF-8 text. Save a table as 'CSV UTF-8'; name a raw capture .dat.")
    if found := find_row(
        lines, lambda cells: len({understand_in_points(cell).channel for cell in cells} - {None}) > 2
    ):
        index, separator = found
    elif found := find_row(lines, _holds_numbers):
        start, separator = found
        *above, first = (split_line(line, separator) for line in lines[: start + 1])
        # Of the rows that span the table, one of group names or of units repeats itself.
        spanning = [
            (len(set(row) - {""}), i)
            for i, row in enumerate(above)
            if _width(row) >= _width(first) and not _is_marker(row)
        ]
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
    is_data = any(map(NUMBER.fullmatch, below)) or _is_marker(below) or any(map(_TIME.search, below))
    if len(below) != len(header) or below == header or not any(below) or is_data:
        return header, index + 1, separator
    units = [cell.strip("()[]-") for cell in below]
    has_unit = [
        understand_in_points(name).channel or names_time(f"{name} {unit}")
        for name, unit in zip(header, units, strict=True)
    ]
    header = [f"{n} ({u})" if u and has else n for n, u, has in zip(header, units, has_unit, strict=True)]
    return header, index + 2, separator


def _holds_numbers(cells: list[str]) -> bool:
    """Features may be named 0, 1, 2, so a row that names the frame is a header all the same."""
    is_numeric = sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > 1
    return is_numeric and all(understand(cell).channel != "frame" for cell in cells)


def _width(cells: Sequence[str]) -> int:
    """How many cells there are, without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)
