"""What a reader tells the user about a recording."""

from typing import Self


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
