"""Before any training: the dataset in a fixed form, and each run's windows, classes and features, checked."""

import math
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from mordjax.data import (
    WINDOW,
    Dataset,
    Pair,
    Split,
    Starts,
    Timeline,
    Window,
    choose_window,
    load_dataset,
    needs_empty_frames,
    parse_window,
)
from mordjax.data.conventions import Conventions, settle_units
from mordjax.data.defaults import at_one_rate
from mordjax.data.identifiers import drop_identifiers
from mordjax.data.labels import check_label
from mordjax.data.ranges import check_same_units
from mordjax.data.splits import check_source
from mordjax.errors import MordjaxError
from mordjax.features import Featurizer, ProfileFeatures
from mordjax.features.clips import ClipFeatures, clip_window
from mordjax.models.encoders import Conv1D, check_cnn_inputs
from mordjax.training import Method, Run, Task

MAX_SEED = 2**32 - 1

Offered = tuple[tuple[str, ...], ProfileFeatures | None]
_OFFERED: WeakKeyDictionary[Dataset, dict[Pair, Offered]] = WeakKeyDictionary()
"""A study asks about each pair once for every seed and method."""


class MethodUnsuited(MordjaxError):
    """The data suits other methods but not this one: its labels are too few, or its windows too short."""

    def __init__(self, message: str, method: str = "") -> None:
        super().__init__(message)
        self.method = method


class PreparedRun(NamedTuple):
    """All that one run needs. It holds no window: `run.get_split()` finds them."""

    timeline: Timeline
    pair: Pair
    run: Run
    task: Task
    classes: tuple[str, ...]
    """Those that it is given labels of, in the order of its logits."""


class PreparedDataset(NamedTuple):
    dataset: Dataset
    conventions: Conventions
    """The units in which its tables hold whole numbers, for a model to keep."""
    keeps_empty_frames: bool
    """Whether a class is an empty scene, so that frames without points are part of the examples."""


def prepare_dataset(
    source: Dataset | str | os.PathLike[str], channels: Sequence[str] | str | None = None
) -> PreparedDataset:
    """The dataset with one unit for each header, one rate, a fixed order and no identifying column.

    `channels`, a list or names with commas between them, keeps only those.
    """
    data = load_dataset(source)
    for entry in data.entries:
        check_label(entry.recording, entry.label)
    recordings, conventions = settle_units([entry.recording for entry in data.entries])
    data = drop_identifiers(data.with_recordings(recordings)).in_name_order()
    if channels is not None:
        data = data.with_channels(channels)
    keeps_empty_frames = needs_empty_frames(data)
    data = at_one_rate(data.with_empty_frames() if keeps_empty_frames else data)
    return PreparedDataset(data, conventions, keeps_empty_frames)


def settle_window(
    dataset: Dataset, asked: Window | str | None, rows: Sequence[int]
) -> tuple[Window, list[str]]:
    """The window that was asked for, or else one that suits these rows, with a note if it is unusual."""
    if asked is not None:
        return parse_window(asked), []
    window, reason = choose_window(dataset, rows)
    return window, [] if window == WINDOW else [reason]


def prepare_run(
    timeline: Timeline, pair: Pair, method: Method, seed: int, make_split: Callable[[], Split]
) -> PreparedRun:
    """Check that a method can learn from a split, and settle its classes and its features."""
    check_seed(seed)
    split = make_split()
    check_source(timeline, pair, split)
    _check_target(timeline, pair, method, split)
    run = Run(method, seed, pair.source_name, partial(_with_new_classes, timeline, make_split))
    taught = np.concatenate([split.source, split.labelled]) if method.use_source else split.labelled
    classes = classes_of(timeline, taught)
    if len(classes) < 2:
        raise MethodUnsuited(
            f"{method.name} has labels of one class in {pair.target_name}, and needs two.", method.name
        )
    offered = _shared_inputs(timeline.dataset, pair)
    try:
        task = _task(timeline, method, method.featurizer(*offered), taught, len(classes))
    except MordjaxError as error:
        raise MethodUnsuited(f"{method.name}: {error}", method.name) from None
    return PreparedRun(timeline, pair, run, task, classes)


def classes_of(timeline: Timeline, starts: Starts) -> tuple[str, ...]:
    """The classes of the labelled ones among these examples, in the dataset's order."""
    counts = np.bincount(timeline.labels[starts[timeline.labelled[starts]]])
    return tuple(timeline.dataset.classes[code] for code in np.flatnonzero(counts))


def rows_in_use(dataset: Dataset, pair: Pair) -> list[int]:
    """The source's labelled recordings, and all of the target's."""
    return sorted({*(i for i in pair.source if dataset.entries[i].classes), *pair.target})


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise MordjaxError(f"The seed is {seed}. Give a whole number from 0 to {MAX_SEED:,}.")


def _task(timeline: Timeline, method: Method, featurizer: Featurizer, taught: Starts, classes: int) -> Task:
    if timeline.is_clips:
        task = Task(ClipFeatures(featurizer), clip_window(timeline.examples(taught).length), classes)
    else:
        task = Task(featurizer, timeline.longest, classes, timeline.dataset.has_frame_labels)
    if isinstance(method.encoder, Conv1D):
        check_cnn_inputs(task.window, math.prod(task.featurizer.shape))
    return task


def _shared_inputs(dataset: Dataset, pair: Pair) -> Offered:
    """The channels and the profile that a pair's recordings all have, once their units are found to agree."""
    known = _OFFERED.setdefault(dataset, {})
    if pair not in known:
        rows = rows_in_use(dataset, pair)
        used = dataset.subset(rows)
        source = [dataset.entries[i].recording for i in sorted(set(rows) - set(pair.target))]
        check_same_units(source, [dataset.entries[i].recording for i in pair.target], used.channels)
        known[pair] = used.channels, ProfileFeatures.suited_to(used)
    return known[pair]


def _with_new_classes(timeline: Timeline, make_split: Callable[[], Split]) -> Split:
    """A class that only the target has labels of joins the source's, so that scaling knows it."""
    split = make_split()
    if not len(split.labelled):
        return split
    in_source = np.bincount(timeline.labels[split.source], minlength=len(timeline.dataset.classes)) > 0
    new = split.labelled[~in_source[timeline.labels[split.labelled]]]
    return split._replace(source=np.union1d(split.source, new)) if len(new) else split


def _check_target(timeline: Timeline, pair: Pair, method: Method, split: Split) -> None:
    window = timeline.example_name
    if method.sees_target and not len(split.target):
        raise MordjaxError(
            f"{method.name} learns from the target, but the training part of {pair.target_name} holds no "
            f"{window}. Add recordings that are not marked test, use a shorter --window, or choose a method "
            "that does not adapt."
        )
    if method.label_percent and not len(split.labelled):
        raise MethodUnsuited(
            f"{method.name}: {method.label_percent:g}% of the labelled training frames of {pair.target_name} "
            f"buys no {window} in any class. Raise the percentage, label more, or use a shorter --window.",
            method.name,
        )
