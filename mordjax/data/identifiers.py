"""Ready-made features that tell which recording a frame is from, and so its class."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from mordjax.data.columns import feature_name
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.profile_tables import bin_channels
from mordjax.recording import Recording
from mordjax.recording.channels import Values
from mordjax.recording.notes import Note, of_kind

_ENOUGH_STEPS = 12
_SAMPLED_FRAMES, _SAMPLED_RECORDINGS = 200, 2000
# A still object can give the same number of points in every frame, which no behaviour tells from a code.
_POINT_COUNT = re.compile(r"((points?|detection)_)?count|(n|num|number_of)_?(detected_)?(points|obj|objects)")


def drop_identifiers(data: Dataset) -> Dataset:
    """Leave out features that behave like a code or a clock, and note any other that alone gives the class.

    Recordings marked `test` have no say. A dataset that needs no change is returned as it is.
    """
    features = [entry for entry in data.entries if len(entry.recording) and not entry.recording.has_points]
    if not features:
        return data
    deciding = [entry for entry in features if entry.split != "test"]
    # Some datasets are all for testing. How a column behaves there involves no label.
    recordings = [entry.recording for entry in deciding or features]
    factors = {feature_name(factor) for factor in data.factors}
    names = list(dict.fromkeys(name for recording in recordings for name in recording.channels))

    dropped = {}
    for name in names:
        columns = [recording.channels[name] for recording in recordings if name in recording.channels]
        if behaviour := _behaviour(name, columns, is_factor=name in factors):
            dropped[name] = Note(f"{name} {behaviour}, and was left out of the features", "identifier", name)
    if len(dropped) == len(names):
        dropped = {}
    labelled = [(entry.recording, _sampled_labels(entry)) for entry in deciding if entry.classes]
    if len(labelled) > _SAMPLED_RECORDINGS:
        chosen = np.random.default_rng(0).choice(len(labelled), _SAMPLED_RECORDINGS, replace=False)
        labelled = [labelled[i] for i in chosen]
    text = (
        "{} alone gives the class away; check that it is measured, and take it out if it is a code or a clock"
    )
    bins = frozenset().union(*map(bin_channels, recordings))
    giveaways = [
        Note(text.format(name), "giveaway", name)
        for name in names
        if name not in dropped and name not in bins and _gives_class_away(name, labelled)
    ]

    edited = [_edit(entry.recording, dropped, giveaways) for entry in data.entries]
    return data.with_recordings(edited)


def restore_columns(recording: Recording, names: Iterable[str]) -> Recording:
    """Put back those of `names` that `drop_identifiers` left out, for a model that was trained on them."""
    rows = recording.offsets[-1]
    found = {
        name: recording.left_out[name]
        for name in names
        if name in recording.left_out and len(recording.left_out[name]) == rows
    }
    if not found:
        return recording
    stale = [note for note in of_kind(recording.notes, "identifier") if note.subject in found]
    return replace(
        recording,
        channels={**found, **recording.channels},
        left_out={name: column for name, column in recording.left_out.items() if name not in found},
        notes=tuple(note for note in recording.notes if note not in stale),
    )


def _behaviour(name: str, columns: Sequence[Values], is_factor: bool) -> str | None:
    """What makes a column no measurement, from its values in each recording."""
    if sum(map(len, columns)) - len(columns) < _ENOUGH_STEPS:
        return None
    values, lengths = np.concatenate(columns), [len(column) for column in columns]
    firsts = np.cumsum(lengths) - lengths
    steps = np.diff(values, prepend=values[:1])
    steps[firsts] = 0
    ups, downs = (np.add.reduceat(moved, firsts, dtype=np.int64) for moved in (steps > 0, steps < 0))
    if not (ups.any() or downs.any()):
        differs = np.ptp(values) > 0
        is_code = is_factor or (differs and not _POINT_COUNT.fullmatch(name))
        return "is constant in each recording, like a label" if is_code else None

    along, against = (ups, downs) if ups.sum() >= downs.sum() else (downs, ups)
    # A counter may wrap or reset. A range that falls in one recording and rises in another is measured.
    one_way = against.sum() <= along.sum() / 7 and (against <= np.maximum(along / 3, 1)).all()
    if (one_way and along.sum() >= _ENOUGH_STEPS) or (not against.any() and _runs_on(columns)):
        return f"only {'rises' if along is ups else 'falls'}, like a clock"
    return None


def _runs_on(columns: Sequence[Values]) -> bool:
    """Whether each recording takes up where another left off, as under a clock that seldom ticks."""
    spans = np.array(sorted((column.min(), column.max()) for column in columns))
    return len(np.unique(spans)) > 4 and bool((spans[1:, 0] >= spans[:-1, 1]).all())


def _sampled_labels(entry: Entry) -> list[str]:
    """The labels of the frames that `_gives_class_away` looks at."""
    own = entry.frame_labels
    labels = [entry.label or ""] * len(entry.recording) if own is None else own.tolist()
    return labels[:: 1 + len(labels) // _SAMPLED_FRAMES]


def _gives_class_away(name: str, labelled: Sequence[tuple[Recording, list[str]]]) -> bool:
    """Whether frames that are neighbours in this column nearly always share a class."""
    labelled = [(recording, labels) for recording, labels in labelled if name in recording.channels]
    classes: dict[str, int] = {}
    codes = np.array([classes.setdefault(label, len(classes)) for _, labels in labelled for label in labels])
    has_label = codes != classes.pop("", -1)
    if len(classes) < 2 or np.count_nonzero(has_label) < max(20, 5 * len(classes)):
        return False
    values = np.concatenate([r.channels[name][:: 1 + len(r) // _SAMPLED_FRAMES] for r, _ in labelled])
    values, codes = values[has_label], codes[has_label]
    # Equal values are shuffled, or they would stay beside the rest of their recording.
    order = np.lexsort((np.random.default_rng(0).random(len(values)), values))
    changes = np.count_nonzero(np.diff(codes[order])) - (len(classes) - 1)
    by_chance = len(codes) * (1 - np.sum((np.bincount(codes) / len(codes)) ** 2))
    return bool(changes <= 0.1 * by_chance)


def _edit(recording: Recording, dropped: Mapping[str, Note], giveaways: Sequence[Note]) -> Recording:
    gone = {name: column for name, column in recording.channels.items() if name in dropped}
    old = of_kind(recording.notes, "giveaway")
    if recording.has_points or len(gone) == len(recording.channels) or (not gone and old == giveaways):
        return recording
    return replace(
        recording,
        channels={name: column for name, column in recording.channels.items() if name not in gone},
        left_out={**recording.left_out, **gone},
        notes=(
            *(note for note in recording.notes if note not in old),
            *map(dropped.__getitem__, gone),
            *giveaways,
        ),
    )
