"""The rules for a recording's label, factors and split, whether a manifest, Python or `capture` gives them.

`where` is the file, line or recording that an error names.
"""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from mordjax.errors import MordjaxError
from mordjax.recording.sheet import MISSING, value_key, value_text

RESERVED = ("path", "label", "split", "columns", "units", "frame_period", "simulated")
"""The columns of a manifest that are not factors."""
BACKGROUND = "background"
"""The column that marks the empty scene, unless its values show it to be a factor."""
TOPIC = "topic"
"""The column that chooses among a bag's topics. In a manifest with no bag it is a factor."""
BAG_SUFFIXES = (".bag", ".db3", ".mcap")
DECIMAL_COMMA = re.compile(r"[+-]?\d+,\d+")

_YES_NO = dict.fromkeys(["yes", "true", "1"], True) | dict.fromkeys(["", "no", "false", "0", *MISSING], False)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([., ])\d{3}([., ]\d+)*")
_BROKEN = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ud800-\udfff]|^#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|N/A)$"
)
_PERSON = re.compile(
    r"(id|test|study)?"
    r"(subject|subj|sbj|participant|person|people|user|volunteer|patient|performer|actor|signer|individual"
    r"|proband|pid)s?"
    r"(id|no|nr|num|number|name|code|index|idx|initials)?"
)
_PLACE = re.compile(
    r"(id|test)?(room|site|place|location|environment|env|building|scene|venue|home)s?"
    r"(id|no|nr|num|number|name|code|index|idx)?"
)


@lru_cache(maxsize=1024)
def column_name(text: str) -> str:
    """A column's or factor's name, in lower case and with single spaces."""
    name = " ".join(text.lower().split())
    return "frame_period" if re.fullmatch("frame[ -]?period", name) else name


def names_person(factor: str) -> bool:
    """Whether this is a usual name for who was recorded, such as `subject` or `Participant ID`."""
    return bool(_PERSON.fullmatch(re.sub(r"[\W_]", "", factor.lower())))


def names_place(factor: str) -> bool:
    """Whether this is a usual name for where a recording was made, such as `room` or `site_id`."""
    return bool(_PLACE.fullmatch(re.sub(r"[\W_]", "", factor.lower())))


def yes_or_no(cell: str) -> bool | None:
    """None for a cell that says neither."""
    return _YES_NO.get(value_key(cell))


def marks_backgrounds(rows: Sequence[Mapping[str, str]]) -> bool:
    """Whether a manifest's `background` marks empty scenes, or is a factor, such as `office` and `garden`.

    A factor can say yes and no too. Its rows with a yes then show several of the other rows' classes.
    """
    labels: dict[bool | None, set[str]] = {True: set(), False: set(), None: set()}
    for row in rows:
        labels[yes_or_no(row[BACKGROUND])].add(value_key(row.get("label", "")))
    return not labels[None] and len((labels[True] & labels[False]) - {""}) < 2


def names_bag(folder: Path, paths: Iterable[str]) -> bool:
    """Whether any path of the manifest in `folder` is a ROS bag. Those of ROS 2 are folders."""
    files = (folder / os.path.expanduser(path.replace("\\", "/")) for path in set(paths) if path)
    return any(file.suffix.lower() in BAG_SUFFIXES or os.path.isdir(file) for file in files)


def checked_value(where: str, name: str, value: object, decimal_mark: str = ".") -> str:
    """The value of the column `name` as text, or "" where it is missing. A decimal comma becomes a point."""
    if value is None:
        return ""
    if isinstance(value, str) and _BROKEN.search(value.strip()):
        raise MordjaxError(f"{where}: {name} is {value!r}, a spreadsheet error or a control code. Retype it.")
    text = value_text(value)
    if name in RESERVED and text.lower() in MISSING:
        return ""
    if name == "path":
        return str(value).strip()
    if (grouped := _GROUPED.fullmatch(text)) and grouped[1] != decimal_mark:
        raise MordjaxError(
            f"{where}: {name} is {text!r}, which is ambiguous. "
            "Write it with no thousands separator, and with a point for decimals."
        )
    return text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text


def checked_split(where: str, value: object) -> str | None:
    if isinstance(value, str) and value in ("train", "test"):
        return value
    split = checked_value(where, "split", value)
    if split.lower() not in ("", "train", "test"):
        raise MordjaxError(f"{where}: split is {split!r}. Write train or test, or leave it empty.")
    return split.lower() or None


def checked_topic(cell: str) -> str | None:
    return None if cell.lower() in ("", *MISSING) else cell


def checked_factors(where: str, factors: Mapping[str, object]) -> dict[str, str]:
    checked: dict[str, str] = {}
    for given, value in factors.items():
        name = column_name(str(given))
        if not name:
            raise MordjaxError(f"{where}: a factor has no name. Give it one, such as height.")
        if name in RESERVED:
            raise MordjaxError(
                f"{where}: {given!r} is a column of the manifest's own, and cannot be a factor. "
                "Use the argument of that name, or give the factor another name."
            )
        if name in checked:
            raise MordjaxError(f"{where}: two factors are named {name!r}. Rename one.")
        checked[name] = checked_value(where, name, value)
    return checked
