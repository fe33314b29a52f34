"""The audit of labels and factor values: spellings that were merged, and those that look like slips."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from mordjax.data.dataset import Dataset, Entry
from mordjax.data.findings import Finding, found, listing
from mordjax.recording.sheet import spelling_key

_MAX_COMPARED_NAMES = 300
_LENGTH_UNITS = {"", "m", "cm", "in", "inch", "inches"}


def merged_spellings(data: Dataset) -> Iterator[Finding]:
    merged: dict[tuple[str, str], list[tuple[str, Entry]]] = defaultdict(list)
    for entry in data.entries:
        for column, given, value in entry.respelt:
            # The entry may have been given another value since.
            if value in (entry.classes if column == "label" else (entry.factors.get(column),)):
                merged[column, value].append((given, entry))
    for (column, value), spelt in merged.items():
        others = list(dict.fromkeys(given for given, _ in spelt))
        entries = {id(entry): entry for _, entry in spelt}.values()
        message = f"{column} {listing([repr(other) for other in others])} was read as {value!r}"
        # As classes, 1.1 and 1.10 may well be meant to differ; `Ball` and `ball` hardly are.
        is_problem = column == "label" and any(spelling_key(other) != spelling_key(value) for other in others)
        if is_problem:
            message += ", the same number; spell them alike, or add a letter if they are different classes"
        yield from found("merged", is_problem, message, entries)


def similar_names(column: str, values: Sequence[str]) -> Iterator[Finding]:
    named = {value: _words_and_numbers(value[:100]) for value in values[:_MAX_COMPARED_NAMES]}
    for (one, (words, numbers)), (other, (other_words, other_numbers)) in combinations(named.items(), 2):
        # Names that differ in a number, like movement_01 and movement_02, differ on purpose.
        if numbers == other_numbers and (words or numbers) and _look_alike(words, other_words, bool(numbers)):
            yield Finding("near-duplicate", True, f"{column} has both {one!r} and {other!r}; is one a slip?")


def _words_and_numbers(value: str) -> tuple[list[str], list[str]]:
    key = spelling_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", value))
    # Symbols and vowel marks count as letters, so that `x+` and `x-` differ.
    letters = "".join(c if unicodedata.category(c)[0] in "LMS" else " " for c in key)
    return letters.split(), [number.lstrip("0") for number in re.findall(r"(?:^-)?\d+", key)]


def _look_alike(one: list[str], other: list[str], numbered: bool) -> bool:
    """Equal but for spacing, a unit after a number, or a typing slip in one word."""
    joined = {"".join(one), "".join(other)}
    if len(joined) == 1 or (numbered and joined <= _LENGTH_UNITS):
        return True
    if len(one) != len(other):
        return False
    differing = [pair for pair in zip(one, other, strict=True) if pair[0] != pair[1]]
    return len(differing) == 1 and _is_slip(*sorted(differing[0], key=len))


def _is_slip(short: str, long: str) -> bool:
    """A letter dropped, added, swapped or mistyped, but not in words as short as `cw` and `ccw`."""
    at = next((i for i, letter in enumerate(short) if letter != long[i]), len(short))
    if len(long) < 4:
        return False
    if short[at:] == long[at + 1 :]:
        return at > 0 or len(long) > 5  # Not `lock` and `clock`.
    if short == long[:at] + long[at : at + 2][::-1] + long[at + 2 :]:
        return True
    # Not `plane` and `plate`, `walking` and `talking`, or `gesturea` and `gestureb`.
    return len(long) > 6 and 0 < at < len(long) - 1 and short[at + 1 :] == long[at + 1 :]
