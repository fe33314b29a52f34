"""What a reader tells the user about a recording."""

from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np
from numpy.typing import NDArray


class Note(str):
    """A sentence for the user. Code goes by its `kind` and `subject`, never by its wording.

    `subject` is the channel or column that the note is about, if there is one.
    """

    kind: str
    subject: str

    def __new__(cls, text: str, kind: str = "other", subject: str = "") -> Self:
        note = super().__new__(cls, text)
        note.kind, note.subject = kind, subject
        return note


def of_kind(notes: Iterable[str], *kinds: str) -> list[Note]:
    """A user's own notes may be plain strings, which have no kind."""
    return [note for note in notes if isinstance(note, Note) and note.kind in kinds]


def loss_notes(channels: Mapping[str, NDArray[np.float32]], blank: int, corrupt: int) -> list[Note]:
    """How many of the rows of `channels` were dropped, for an empty cell and for an impossible value."""
    total = len(next(iter(channels.values())))
    notes = []
    if blank:
        names = ", ".join([name for name, values in channels.items() if np.isnan(values).any()][:5])
        text = f"{blank:,} of {total:,} points ({blank / total:.0%}) were dropped for a blank in {names}"
        notes.append(Note(text, "blank"))
    if corrupt:
        notes.append(Note(f"{corrupt:,} of {total:,} points were corrupt, and were dropped", "corrupt"))
    return notes
