"""Named columns of numbers, and how to get them from Parquet, pandas or NumPy."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from mordjax.errors import MordjaxError
from mordjax.files import NUMBER
from mordjax.recording.notes import Note
from mordjax.recording.sheet import MISSING

MAX_TABLE_CELLS = 250_000_000

NO_VALUE = ("none", "null")
"""How programs write that they have no number, in lower case. As a label, `none` is a class."""

_SAMPLED_ROWS = 10_000
_WORDS_OR_DATE = re.compile(r"[^\W\deE]|[:/]|\d-\d+-\d|^\D*$")


@dataclass
class Table:
    """Columns as they were read. `lines` holds each row's line, where the table came from text."""

    names: list[str]
    columns: list[Any]
    lines: NDArray[np.int32] | None = None
    notes: list[Note] = field(default_factory=list)
    units: dict[str, str] = field(default_factory=dict)
    """Those that its layout is known to have, whatever its header says."""
    _decimal_marks: dict[str, str] = field(default_factory=dict)

    def place(self, row: int) -> str:
        return f"row {row + 1}" if self.lines is None else f"line {self.lines[row]}"

    def holds_text(self, index: int) -> bool:
        """Whether a column has no numbers to speak of, unlike one with a slip in it."""
        column = self.columns[index]
        if _is_numeric(column):
            return False
        cells = _cells(column[:_SAMPLED_ROWS]).drop_null()[:100] or _cells(column).drop_null()[:100]
        cells = [cell for cell in cells.to_pylist() if cell.lower() not in NO_VALUE]
        return 2 * sum(bool(_WORDS_OR_DATE.search(cell)) for cell in cells) >= len(cells)

    def says_none(self, index: int) -> NDArray[np.bool_]:
        """Which cells of a column hold a word such as `None`, and so are more than a blank line."""
        import pyarrow.compute as pc

        if not pa.types.is_string((column := self.columns[index]).type):
            return np.zeros(len(column), bool)
        return np.asarray(pc.is_in(pc.ascii_lower(pc.ascii_trim_whitespace(column)), pa.array(NO_VALUE)))

    def is_numeric(self, index: int) -> bool:
        return _is_numeric(self.columns[index])

    def distinct(self, index: int) -> dict[str, int]:
        """A column's first few values, besides its own name, and the row in which each first stands."""
        import pyarrow.compute as pc

        cells = _cells(self.columns[index])
        spellings: dict[str, str] = {}
        for value in cells.drop_null().unique()[:10].to_pylist():
            spellings.setdefault(value.casefold(), value)
        spellings.pop(self.names[index].casefold(), None)
        return {value: pc.index(cells, value).as_py() for value in spellings.values()}

    def categories(self, index: int) -> tuple[NDArray[np.intp], list[str]]:
        """Each cell as a position in the list of its column's values, whose first is "" for an empty cell."""
        encoded = _cells(self.columns[index]).combine_chunks().dictionary_encode()
        codes = np.from_dlpack(encoded.indices.fill_null(-1)).astype(np.intp) + 1
        return codes, ["", *encoded.dictionary.to_pylist()]

    def sortable(self, index: int) -> NDArray[np.float64] | None:
        """Numbers that sort as a column's cells do, whatever they hold; None for lists and the like."""
        if self.is_numeric(index):
            return self.numbers(index)
        import pyarrow.compute as pc

        try:
            cells = _cells(self.columns[index])
        except pa.ArrowException:
            return None
        try:
            return np.asarray(pc.replace_substring(cells, ",", ".").cast(pa.float64()).to_numpy(), np.float64)
        except pa.ArrowInvalid:
            return np.asarray(pc.rank(cells.combine_chunks(), tiebreaker="dense").to_numpy(), np.float64)

    def numbers(self, index: int) -> NDArray[np.float64]:
        """A column as numbers, with NaN for an empty cell."""
        column = self.columns[index]
        if not _is_numeric(column):
            column = self._parse(index)
        if column.null_count or not len(column):
            column = column.cast(pa.float64(), safe=False).fill_null(np.nan)
        # Unlike to_numpy, this does not import pandas.
        return np.concatenate([np.zeros(0), *map(np.from_dlpack, column.chunks)], dtype=np.float64)

    def _parse(self, index: int) -> Any:
        import pyarrow.compute as pc

        name, column = self.names[index], self.columns[index]
        with suppress(pa.ArrowException):  # Most such columns hold only plain numbers and `None`.
            cells = pc.ascii_trim_whitespace(column)
            numbers = pc.if_else(pc.is_in(cells, pa.array(["", "None"])), None, cells).cast(pa.float64())
            if pc.index(pc.match_substring(cells, "."), True).as_py() >= 0:
                self._decimal_marks["."] = name
            return numbers
        cells = _cells(column)
        # Joining files repeats their header.
        cells = pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array([name.lower(), *NO_VALUE])), None, cells)
        is_number = pc.match_substring_regex(
            cells, f"^({NUMBER.pattern}|[+-]?inf(inity)?)$", ignore_case=True
        )
        if (row := pc.index(is_number, False).as_py()) >= 0:
            raise MordjaxError(
                f"{self.place(row)}: {name} is {cells[row].as_py()[:40]!r}, not a number. "
                "Fix the cell or delete the row."
            )
        for mark in ",.":
            if (row := pc.index(pc.match_substring(cells, mark), True).as_py()) >= 0:
                self._decimal_marks[mark] = f"{self.place(row)}: {name} is {cells[row].as_py()!r}"
        return pc.replace_substring(cells, ",", ".").cast(pa.float64())

    def check_decimal_marks(self, used: Sequence[int]) -> None:
        """Beside decimal points, the comma in 1,234 may group thousands, and the other way round."""
        has_points = "." in self._decimal_marks or any(
            pa.types.is_floating(self.columns[i].type) for i in used
        )
        if "," in self._decimal_marks and has_points and self.lines is not None:
            raise MordjaxError(
                f"{self._decimal_marks[',']}, but other numbers have a point. "
                "Save the table with one decimal mark and no thousands separators."
            )


def table_from_parquet(path: Path, names: Sequence[str] | None) -> Table:
    from pyarrow.parquet import ParquetFile

    with ParquetFile(path) as file:
        check_cells(file.metadata.num_rows * file.metadata.num_columns)
        table = file.read(use_threads=False)
    return Table(choose_names(table.column_names, names, table.num_columns), table.columns)


def table_from_memory(source: Any, names: Sequence[str] | None) -> Table:
    """A pandas frame, a structured array, or a two-dimensional array whose columns `names` name."""
    header: list[str] | None
    if hasattr(source, "iloc") and source.ndim == 2:
        source = source.reset_index(allow_duplicates=True) if any(source.index.names) else source
        is_unnamed = list(source.columns) == list(range(source.shape[1]))
        header = None if is_unnamed else [str(name) for name in source.columns]
        columns = [c if c.dtype.kind in "iuf" else c.astype("string") for _, c in source.items()]
    else:
        array = np.asarray(source)
        header = list(array.dtype.names) if array.dtype.names else None
        if array.ndim != (1 if header else 2):
            raise MordjaxError(
                f"has shape {array.shape}. Give a path, a pandas frame, or an array with a row per point."
            )
        columns = [array[name] for name in header] if header else list(array.T)
        columns = [c.astype(np.float64 if c.dtype.kind in "iuf" else str) for c in columns]
    return Table(
        choose_names(header, names, len(columns)), [pa.chunked_array([pa.array(c)]) for c in columns]
    )


def check_cells(cells: int) -> None:
    if cells > MAX_TABLE_CELLS:
        raise MordjaxError(f"has {cells:,} cells, over the limit of {MAX_TABLE_CELLS:,}. Split it.")


def choose_names(header: Sequence[str] | None, names: Sequence[str] | None, width: int) -> list[str]:
    if names and len(names) != width:
        raise MordjaxError(f"has {width} columns, but `columns` names {len(names)}. Name each one, in order.")
    if not (names or header):
        raise MordjaxError(
            f'has no header. Name its {width} columns in `columns`, in order, such as "frame x y z velocity".'
        )
    return list(names or header or ())


def _is_numeric(column: Any) -> bool:
    return bool(pa.types.is_integer(column.type) or pa.types.is_floating(column.type))


def _cells(column: Any) -> Any:
    """A column as trimmed text, with null for an empty cell."""
    import pyarrow.compute as pc

    text = pc.replace_substring(pc.utf8_trim(column.cast(pa.string()), ' \t\xa0"'), "−", "-")
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(["", *MISSING])), None, text)
