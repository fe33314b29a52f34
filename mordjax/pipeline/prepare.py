"""Before any training: the dataset in a fixed form, and each run's windows, classes and features, checked."""

import os
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from mordjax.data import Dataset, Pair, Split, Starts, Timeline, load_dataset
from mordjax.data.conventions import Conventions, settle_units
from mordjax.data.identifiers import drop_identifiers
from mordjax.data.labels import check_label
from mordjax.data.ranges import check_same_units
from mordjax.data.splits import check_source
from mordjax.errors import MordjaxError
from mordjax.training import Method, Run, Task

MAX_SEED = 2**32 - 1


class TooFewLabels(MordjaxError):
    """A method's share of the target's labels is too small to learn from."""

    method: str


class PreparedRun(NamedTuple):
    """All that one run needs. It holds no window: `run.get_split()` finds them."""

    timeline: Timeline
    pair: Pair
    run: Run
    task: Task
    classes: tuple[str, ...]
    """Those that it is given labels of, in the order of its logits."""


def prepare_dataset(source: Dataset | str | os.PathLike[str]) -> tuple[Dataset, Conventions]:
    """The dataset with one unit for each header, no column that identifies a recording, and a fixed order.

    Also gives the units, for a model to keep.
    """
    data = load_dataset(source)
    for entry in data.entries:
        check_label(entry.recording, entry.label)
    recordings, conventions = settle_units([entry.recording for entry in data.entries])
    return drop_identifiers(data.with_recordings(recordings)).in_name_order(), conventions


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
        raise _too_few(method, f"{method.name} has labels of one class in {pair.target_name}, and needs two.")
    task = Task(method.featurizer(_shared_channels(timeline.dataset, pair)), timeline.window, len(classes))
    return PreparedRun(timeline, pair, run, task, classes)


def classes_of(timeline: Timeline, starts: Starts) -> tuple[str, ...]:
    """The classes of the labelled ones among these examples, in the dataset's order."""
    counts = np.bincount(timeline.labels[starts[timeline.labelled[starts]]])
    return tuple(timeline.dataset.classes[code] for code in np.flatnonzero(counts))


def rows_in_use(dataset: Dataset, pair: Pair) -> list[int]:
    """The source's labelled recordings, and all of the target's."""
    return sorted({*(i for i in pair.source if dataset.entries[i].label is not None), *pair.target})


def check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise MordjaxError(f"The seed is {seed}. Give a whole number from 0 to {MAX_SEED:,}.")


@lru_cache(maxsize=1)
def _pair_cache(dataset: Dataset) -> dict[Pair, tuple[str, ...]]:
    return {}


def _shared_channels(dataset: Dataset, pair: Pair) -> tuple[str, ...]:
    """The channels that a pair's recordings all have, once their units are found to agree."""
    known = _pair_cache(dataset)
    if pair not in known:
        rows = rows_in_use(dataset, pair)
        channels = dataset.subset(rows).channels
        source = [dataset.entries[i].recording for i in sorted(set(rows) - set(pair.target))]
        check_same_units(source, (dataset.entries[i].recording for i in pair.target), channels)
        known[pair] = channels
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
    window = f"whole window of {timeline.window} frames"
    if method.sees_target and not len(split.target):
        raise MordjaxError(
            f"{method.name} learns from the target, but the training part of {pair.target_name} holds no "
            f"{window}. Add recordings that are not marked test, use a shorter --window, or choose a method "
            "that does not adapt."
        )
    if method.label_percent and not len(split.labelled):
        raise _too_few(
            method,
            f"{method.name}: {method.label_percent:g}% of the labelled training frames of {pair.target_name} "
            f"buys no {window} in any class. Raise the percentage, label more, or use a shorter --window.",
        )


def _too_few(method: Method, message: str) -> TooFewLabels:
    error = TooFewLabels(message)
    error.method = method.name
    return error
