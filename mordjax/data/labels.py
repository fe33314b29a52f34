"""A table's own labels: those of its frames, and how they compare with the label that it is given."""

from functools import lru_cache

from mordjax.data.columns import feature_name, names_label
from mordjax.data.tables import Table
from mordjax.errors import MordjaxError
from mordjax.files import NUMBER, plain_cell
from mordjax.recording import Recording
from mordjax.recording.fields import checked_value
from mordjax.recording.frame_labels import RowLabels
from mordjax.recording.notes import Note, of_kind
from mordjax.recording.sheet import spelling_key


def label_column(table: Table) -> int | None:
    """Where the column `label` stands. Only that name labels frames: `class` may well be something else."""
    return next((i for i, name in enumerate(table.names) if feature_name(name) == "label"), None)


def row_labels(table: Table, index: int) -> RowLabels:
    codes, values = table.categories(index)
    names = []
    for code, value in enumerate(values):
        try:
            names.append(checked_value("", "label", plain_cell(value)))
        except MordjaxError as error:
            raise MordjaxError(f"{table.place(int((codes == code).argmax()))}{error}") from None
    return RowLabels(codes, names)


def other_labels(table: Table) -> tuple[tuple[str, ...], list[Note]]:
    """Of columns such as `class` and `activity`: the value of each that holds one, and notes on the rest."""
    labels, notes, own = [], [], label_column(table)
    for index, name in enumerate(table.names):
        if index == own or not names_label(feature_name(name)):
            continue
        found = table.distinct(index)
        if len(set(map(_key, found))) > 1:
            first, second, *_ = found
            text = (
                f"its column {name!r} holds several labels: {first[:40]!r}, then {second[:40]!r} "
                f"from {table.place(found[second])}; only a column named 'label' labels frames"
            )
            notes.append(Note(text, "several labels", name))
        else:
            labels += list(found)[:1]
    return tuple(labels), notes


def check_label(recording: Recording, label: str | None) -> None:
    """Refuse a label for a whole recording that its own table contradicts."""
    if not label:
        return
    labels = list(recording.source.labels if recording.source else ())
    # The notes are about the whole file, and a stretch of it may well hold one class.
    several: list[str] = [] if recording.stretch else [*of_kind(recording.notes, "several labels")]
    if recording.labels is not None:
        frames = recording.all_frames()
        by_frame = [] if frames.labels is None else frames.labels.tolist()
        found = list({_key(value): value for value in dict.fromkeys(by_frame) if value}.values())
        labels += found[:1]
        if found[1:]:
            several.append(
                f"its label column holds several labels: {found[0][:40]!r}, then {found[1][:40]!r} "
                f"from frame {frames.numbers[by_frame.index(found[1])]}"
            )
    if several:
        raise MordjaxError(
            f"{recording.name} is labelled {label}, but {several[0]}. Leave its label empty, give each class "
            "a row with a start and an end, or rename the column if it is not the class."
        )
    # A code such as 3 cannot be compared with a name such as wood.
    own = [value for value in labels if type(_key(value)) is type(_key(label))]
    if own and _key(label) not in map(_key, own):
        raise MordjaxError(
            f"{recording.name} is labelled {label}, but its own label column says {own[0][:40]!r}. "
            "Correct one of them, or rename the column if it is not the class."
        )


@lru_cache(maxsize=4096)
def _key(label: str) -> float | str:
    """Equal for `7` and `7.0`, and for `Sit down` and `sit_down`."""
    if NUMBER.fullmatch(label):
        return float(label.replace(",", "."))
    return feature_name(spelling_key(label)).replace("_", "") or label
