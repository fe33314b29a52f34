"""A table from an Excel workbook or from a NumPy file."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from mordjax.data.columns import understand_in_points
from mordjax.data.tables import Table, check_cells, choose_names, table_from_memory
from mordjax.data.text import table_from_csv
from mordjax.errors import MordjaxError
from mordjax.recording.notes import Note
from mordjax.recording.workbook import read_sheets


def table_from_workbook(path: Path, names: Sequence[str] | None) -> Table:
    """The one sheet that holds points, or else the one that holds any table."""
    tables, errors = {}, []
    for name, text in (sheets := read_sheets(path)).items():
        try:
            tables[name] = table_from_csv(text.encode(), names)
        except MordjaxError as error:
            errors.append(MordjaxError(f"sheet {name!r} {error}"))
    if not tables:
        raise (
            errors[0] if errors else MordjaxError("is empty. Save it again, or take it out of the manifest.")
        )
    chosen, *others = [name for name, table in tables.items() if _has_positions(table)] or tables
    if others:
        raise MordjaxError(
            f"has a table on several sheets, such as {chosen!r} and {others[0]!r}. Save each recording as a "
            "file, or hide the other sheets."
        )
    if len(sheets) > 1:
        tables[chosen].notes.append(Note(f"only the sheet {chosen!r} was read", "sheet"))
    return tables[chosen]


def _has_positions(table: Table) -> bool:
    channels = {understand_in_points(name).channel for name in table.names}
    return channels >= {"x", "y"} or channels >= {"range", "azimuth"}


def table_from_npy(path: Path, names: Sequence[str] | None) -> Table:
    """An array of (points, columns), or of (frames, points, columns) with rows of zeros to fill frames up."""
    try:
        # Mapping the file cannot run a pickle, and checks the header's shape against the file's size.
        array = np.lib.format.open_memmap(path, "r")
    except (ValueError, TypeError, OverflowError, SyntaxError, TokenError) as error:
        raise MordjaxError(
            f"is no whole NumPy array of numbers ({error!s:.100}). Pickled objects, such as a list of "
            "frames, are never loaded, as they can run code. Save one array with a row for each point."
        ) from None
    if array.dtype.kind == "c":
        raise MordjaxError("holds complex numbers, as ADC samples and spectra do. Give the detected points.")
    if array.dtype.names:
        if others := [name for name in array.dtype.names if array.dtype[name].kind not in "iufUb"]:
            raise MordjaxError(f"its field {others[0]!r} is neither a number nor Unicode text. Leave it out.")
        check_cells(array.size * len(array.dtype.names))
        return table_from_memory(array, names)
    if array.ndim not in (2, 3) or array.dtype.kind not in "iufU" or not array.size:
        raise MordjaxError(
            f"holds {array.dtype} in the shape {array.shape}. Give numbers as (points, columns) or as "
            "(frames, points, columns)."
        )
    check_cells(array.size)
    names = choose_names(None, names, array.shape[-1])
    table = table_from_memory(array.reshape(-1, array.shape[-1]), names)
    if array.ndim == 2 or any(understand_in_points(name).channel == "frame" for name in names):
        return table
    frame = table_from_memory(np.arange(len(array)).repeat(array.shape[1])[:, None], ["frame"])
    return Table(frame.names + table.names, frame.columns + table.columns)
