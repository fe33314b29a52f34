"""What manifests and point tables share as spreadsheets save them: separators, title rows, numbers."""

import csv
import re
import unicodedata
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache

# The comma comes last because beside the others it may be a decimal mark.
SEPARATORS = (";", "\t", "|", ",")
MAX_TITLE_ROWS = 50
MISSING = ("na", "n/a", "#n/a", "nan", "-nan")
"""How programs write an empty cell, in lower case."""

# An exponent needs its sign, so that an identifier such as 1e3 stays as it is.
_DECIMAL = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-][0-9]{1,3})?")


def value_text(value: object) -> str:
    """A label or a factor's value as text. Text keeps its spelling; None and pandas' blanks become ""."""
    if isinstance(value, str):
        return unicodedata.normalize("NFC", " ".join(value.split()))
    # A number has no spelling of its own: pandas turns 7 into 7.0 in a column with a blank.
    text = canonical_value(value)
    return "" if text.lower() in (*MISSING, "none", "<na>", "nat") else text


@lru_cache(maxsize=4096)
def value_key(text: str) -> str:
    """Equal for the spellings of one value: `7`, `07` and `7.0`, or `Sunny` and `sunny`."""
    return canonical_value(spelling_key(text))


def canonical_value(value: object) -> str:
    """Text with a number in its shortest spelling: `7`, `"07"` and `" 7.0"` are all `"7"`."""
    text = unicodedata.normalize("NFC", " ".join(str(value).split()))
    if not _DECIMAL.fullmatch(text):
        return text
    digits = format(Decimal(text), "f")
    digits = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return "0" if digits == "-0" else digits


def spelling_key(text: str) -> str:
    """Equal for texts that differ only in letter case or in how their characters are encoded."""
    return unicodedata.normalize("NFKC", text).casefold()


def split_line(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader, [])]


def find_row(lines: Sequence[str], wanted: Callable[[list[str]], bool]) -> tuple[int, str] | None:
    """The first line near the top whose cells are `wanted`, and the separator that makes them so."""
    for index, line in enumerate(lines[:MAX_TITLE_ROWS]):
        for separator in [separator for separator in SEPARATORS if separator in line] or [","]:
            if wanted(split_line(line, separator)):
                return index, separator
    return None
