"""A table's own label column, against the label that it is given."""

from mordjax.data.columns import feature_name, names_label
from mordjax.data.tables import Table
from mordjax.errors import MordjaxError
from mordjax.files import NUMBER
from mordjax.recording import Recording
from mordjax.recording.notes import Note, of_kind
from mordjax.recording.sheet import spelling_key


def own_labels(table: Table) -> tuple[tuple[str, ...], list[Note]]:
    """The value of each label column that holds one, and a note on each that holds several."""
    labels, notes = [], []
    for index, name in enumerate(table.names):
        if not names_label(feature_name(name)):
            continue
        found = table.distinct(index)
        if len(set(map(_key, found))) > 1:
            first, second, *_ = found
            text = (
                f"its column {name!r} holds several labels: {first[:40]!r}, then {second[:40]!r} "
                f"from {table.place(found[second])}"
            )
            notes.append(Note(text, "several labels", name))
        else:
            labels += list(found)[:1]
    return tuple(labels), notes


def check_label(recording: Recording, label: str | None) -> None:
    """Refuse a label for a whole recording that its own table contradicts."""
    if not label:
        return
    if several := of_kind(recording.notes, "several labels"):
        raise MordjaxError(
            f"{recording.name} is labelled {label}, but {several[0]}. "
            "Split it into one file for each class, or rename the column if it is not the class."
        )
    # A code such as 3 cannot be compared with a name such as wood.
    labels = recording.source.labels if recording.source else ()
    own = [value for value in labels if type(_key(value)) is type(_key(label))]
    if own and _key(label) not in map(_key, own):
        raise MordjaxError(
            f"{recording.name} is labelled {label}, but its own label column says {own[0][:40]!r}. "
            "Correct one of them, or rename the column if it is not the class."
        )


def _key(label: str) -> float | str:
    """Equal for `7` and `7.0`, and for `Sit down` and `sit_down`."""
    if NUMBER.fullmatch(label):
        return float(label.replace(",", "."))
    return feature_name(spelling_key(label)).replace("_", "") or label
