"""The protocol: which windows a run trains on, adapts to and is scored on."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from mordjax.data.budget import label_at_random, label_stretches
from mordjax.data.dataset import Dataset, Entry
from mordjax.data.findings import listing, why_no_example
from mordjax.data.frames import CLIP, Mask, Starts, Timeline
from mordjax.data.holdout import FOLDS, hold_out_at_random, hold_out_groups, hold_out_recordings, with_copies
from mordjax.data.sides import Sides
from mordjax.errors import MordjaxError
from mordjax.recording.fields import column_name

PROTOCOLS = ("strict", "paper")


@dataclass(frozen=True)
class Pair:
    """A source and a target, each as rows of the manifest and a name for messages and keys."""

    source: tuple[int, ...]
    target: tuple[int, ...]
    source_name: str
    target_name: str

    @property
    def name(self) -> str:
        return f"{self.source_name} -> {self.target_name}"


class Split(NamedTuple):
    """One run's windows, as positions on the timeline."""

    source: Starts
    """Labelled source windows to train on."""
    target: Starts
    """The target's training part; labels hidden."""
    labelled: Starts
    """The part of `target` that the label budget reveals."""
    validation: Starts
    """Source windows kept out of training: the validation part where one was cut, else its test part."""
    test: Starts
    """The target's labelled test part."""


class Parts(NamedTuple):
    """For every frame, whether it begins a window of each part."""

    train: Mask
    validation: Mask
    """The test part again, where no separate one was cut."""
    test: Mask


class Splitter:
    """Splits a dataset once per seed, so that all pairs and methods of a study share the result.

    `domain_factors` are those whose values make a domain: the varied one and the `within` ones. With
    `validate`, a validation part is cut from the source's training part by the rule that cut the test part.
    `group` is the factor whose values are held out whole; by default the people, unless they make a domain.
    """

    def __init__(
        self,
        timeline: Timeline,
        domain_factors: Sequence[str] = (),
        *,
        group: str | None = None,
        protocol: str = "strict",
        validate: bool = False,
    ) -> None:
        dataset = timeline.dataset
        self.timeline, self.protocol, self.validate = timeline, protocol, validate
        self.fixed = self._is_fixed(dataset)
        if protocol not in PROTOCOLS:
            raise MordjaxError(f"Unknown protocol {protocol!r}. Choose {' or '.join(PROTOCOLS)}.")
        self.asked_group = self.group = None if group is None else dataset.factor(group)
        self.domain_factors = tuple(map(column_name, domain_factors))
        if group is None and dataset.person_factor not in self.domain_factors:
            self.group = dataset.person_factor
        if group is not None and self.fixed:
            raise MordjaxError(f"{dataset.name} has a split column, which fixes the test part. Drop --group.")
        if group is not None and protocol == "paper":
            raise MordjaxError("The paper protocol splits windows at random, not by group. Drop --group.")
        domains = defaultdict(list)
        for i, entry in enumerate(dataset.entries):
            domains[tuple(entry.factors.get(factor, "") for factor in self.domain_factors)].append(i)
        self.domains = list(domains.values())
        self.parts = lru_cache(maxsize=16)(self._parts)

    @staticmethod
    def _is_fixed(dataset: Dataset) -> bool:
        return any(entry.split for entry in dataset.entries)

    def describe(self, folds: bool = False) -> str:
        """The rule that chooses the test part, in words."""
        if self.protocol == "paper" and self.timeline.is_clips:
            return "Paper protocol: clips are split at random, whoever made them. For comparison only."
        if self.protocol == "paper":
            return (
                "Paper protocol: overlapping windows are split at random, so test windows share frames with "
                "training windows and scores are inflated. For comparison only."
            )
        fold = 0 if folds and not self.fixed else None
        share = f"each of {FOLDS} folds" if folds else "30%"
        by_group = not self.fixed and self.holds_out_groups(0, fold)
        if self.fixed:
            people = self._sides(0, fold).new_people()
            rule = "the recordings that the manifest marks as test" + (f": {people}." if people else ".")
        elif by_group:
            rule = f"{share} of the values of {self.group}, the same ones in every domain."
        else:
            rule = f"{share} of each class's recordings, or of each recording where a class has under three."
            if self.timeline.is_clips:
                rule = f"{share} of each class's clips."
            if self.group:
                rule += f" Too few values of {self.group} to hold any out, so they occur in both parts."
        # A --group that cannot be held out has no split to describe; `split` refuses it.
        if by_group or not self.asked_group:
            covered = self.domain_factors if self.fixed else (*self.domain_factors, self.group)
            if shared := self._sides(0, fold).shared_factors(covered):
                rule += f" The same values of {listing(shared)} are in training."
        return f"Test part: {rule}"

    def held_out(self, seed: int, fold: int | None = None) -> str:
        """What one split tests on, as a phrase to go beside its score, and what that shares with training."""
        if self.protocol == "paper":
            if self.timeline.is_clips:
                return "random clips"
            return "random windows, which share frames with those in training"
        sides = self._sides(seed, fold)
        if self.fixed:
            people = sides.new_people()
            phrase = "the recordings marked test" + (f": {people}" if people else "")
        elif not sides.tested:
            return "nothing"
        elif self.group and self.holds_out_groups(seed, fold):
            phrase = sides.groups(self.group)
        else:
            phrase = sides.recordings(self.test_frames(seed, fold), fold)
        return sides.with_shared(phrase, self.domain_factors)

    def holds_out_groups(self, seed: int, fold: int | None = None) -> bool:
        """Whether there are enough values of `group` to hold whole ones out."""
        return self._groups(np.ones(len(self.timeline), bool), seed, fold) is not None

    def test_frames(self, seed: int, fold: int | None = None) -> Mask:
        """The frames that the strict protocol holds out."""
        if self.fixed:
            return marked_frames(self.timeline)
        return self._held_frames(np.ones(len(self.timeline), bool), seed, fold)

    def _sides(self, seed: int, fold: int | None) -> Sides:
        parts = self.parts(seed, fold)
        return Sides(self.timeline, parts.train, parts.test)

    def split(self, pair: Pair, seed: int, label_percent: float = 0, fold: int | None = None) -> Split:
        """One run's windows. `label_percent` of the target's training part is labelled."""
        parts = self.parts(seed, fold)
        if self.validate:
            # Only the source gives up a validation part, so a separate target keeps all its training part.
            is_apart = set(pair.source).isdisjoint(pair.target)
            target_train = self.parts(seed, fold, False).train if is_apart else parts.train
            in_target = self.timeline.frames_of(pair.target)
            parts = parts._replace(train=np.where(in_target, target_train, parts.train))
        choose = label_at_random if self.protocol == "paper" else label_stretches
        return split_pair(self.timeline, parts, pair, seed, label_percent, choose)

    def _parts(self, seed: int, fold: int | None, validate: bool = True) -> Parts:
        timeline = self.timeline
        everything = np.ones(len(timeline), bool)
        if fold is not None and self.fixed and self.protocol != "paper":
            raise MordjaxError(f"{timeline.dataset.name} has a split column, which --folds cannot rotate.")
        begins: Callable[[Mask], Mask]
        cut: Callable[[Mask, int, int | None], Mask]
        if self.protocol == "paper":
            cut = partial(hold_out_at_random, timeline, self.domains)
            test = cut(everything, seed, fold)
            begins = timeline.whole if timeline.is_clips else lambda mask: mask
        else:
            cut, begins = self._held_frames, timeline.whole
            test = self.test_frames(seed, fold)
        train = ~with_copies(timeline, test)
        if not (self.validate and validate):
            return Parts(begins(train), begins(test), begins(test))
        validation = cut(train, seed, None)
        return Parts(begins(train & ~with_copies(timeline, validation)), begins(validation), begins(test))

    def _groups(self, available: Mask, seed: int, fold: int | None) -> Mask | None:
        if self.group is None:
            return None
        return hold_out_groups(self.timeline, available, self.domains, self.group, seed, fold)

    def _held_frames(self, available: Mask, seed: int, fold: int | None) -> Mask:
        if (held := self._groups(available, seed, fold)) is not None:
            return held
        if self.asked_group and available.all():
            raise MordjaxError(
                f"Cannot hold out whole values of {self.group}: every domain needs at least "
                f"{2 if fold is None else FOLDS} of them, and every class one to train on. "
                "Choose another --group, or none."
            )
        return hold_out_recordings(self.timeline, available, self.domains, seed, fold)


def marked_frames(timeline: Timeline) -> Mask:
    return timeline.by_frame([entry.split == "test" for entry in timeline.dataset.entries])


def marked_parts(timeline: Timeline) -> Parts:
    """Nothing is held out but what the manifest marks as test."""
    marked = marked_frames(timeline)
    test = timeline.whole(marked)
    return Parts(timeline.whole(~with_copies(timeline, marked)), test, test)


def split_pair(
    timeline: Timeline,
    parts: Parts,
    pair: Pair,
    seed: int,
    label_percent: float = 0,
    choose: Callable[[Timeline, Starts, float, int], Starts] = label_stretches,
) -> Split:
    """A pair's windows in each part. `choose` spends the label budget."""
    source, target = timeline.windows_of(pair.source), timeline.windows_of(pair.target)
    source, target_train = source[timeline.labelled[source]], target[parts.train[target]]
    with_labels = target_train[timeline.labelled[target_train]]
    return Split(
        source=source[parts.train[source]],
        target=target_train,
        labelled=choose(timeline, with_labels, label_percent, seed) if label_percent else target[:0],
        validation=source[parts.validation[source]],
        test=target[parts.test[target] & timeline.labelled[target]],
    )


def check_source(timeline: Timeline, pair: Pair, split: Split) -> None:
    """Refuse a source that cannot teach every one of its classes, but for those that a fold holds out."""
    dataset = timeline.dataset
    labelled = [dataset.entries[i] for i in pair.source if dataset.entries[i].classes]
    if labelled and all(entry.split == "test" for entry in labelled):
        raise MordjaxError(
            f"Every labelled recording of the source ({pair.source_name}) is marked test. Unmark some."
        )
    # A class that only the test part has is scored as missed.
    classes = {c for entry in labelled if entry.split != "test" for c in _example_classes(timeline, entry)}
    if len(classes) < 2:
        found = f"only the class {min(classes)!r}" if classes else "no labelled recording"
        fix = "" if classes else " To adapt to an unlabelled place, give it to train as the --target."
        raise MordjaxError(
            f"The source ({pair.source_name}) has {found}. "
            f"A recogniser needs at least two labelled classes.{fix}"
        )
    trained_on = timeline.classes_at(split.source)
    # Only a cross-validation has windows of the source's rows as a target that it does not train on.
    held_out = timeline.classes_at(split.target[timeline.frames_of(pair.source)[split.target]])
    if missing := sorted(classes - trained_on - held_out):
        entries = [entry for entry in labelled if missing[0] in entry.classes]
        raise MordjaxError(
            f"In {pair.source_name}, the class {missing[0]!r} has no {timeline.example_name} to train on. "
            f"{why_no_example(timeline, entries, is_test=False)}"
        )
    if len(trained_on) < 2:
        raise MordjaxError(
            f"In {pair.source_name}, a fold holds out all of {listing(sorted(classes - trained_on))}, "
            "and leaves fewer than two classes to train on. Record each class more often, or choose another "
            "--group."
        )


def _example_classes(timeline: Timeline, entry: Entry) -> Iterable[str]:
    """A clip has only the label of its last frame."""
    if timeline.is_clips and entry.frame_labels is not None:
        return filter(None, entry.frame_labels[-1:])
    return entry.classes


def check_target(timeline: Timeline, pair: Pair, split: Split) -> None:
    """Refuse a target on which a score would mean nothing."""
    entries = timeline.dataset.entries
    source, target = ({c for i in rows for c in entries[i].classes} for rows in (pair.source, pair.target))
    if not target:
        raise MordjaxError(
            f"{pair.target_name} has no labelled recording to score. To adapt to it, use train."
        )
    if not source & target:
        raise MordjaxError(
            f"{pair.source_name} and {pair.target_name} have no class in common. Check the labels."
        )
    if not len(split.test):
        labelled = [entries[i] for i in pair.target if entries[i].classes]
        why = why_no_example(timeline, labelled, is_test=True)
        if (
            len(split.labelled)
            and not np.isin(split.labelled, split.source).any()
            and pair.source == pair.target
        ):
            why = "The label budget touches all that is held out. Lower it."
        example = CLIP if timeline.is_clips else f"window of {timeline.window} frames"
        raise MordjaxError(f"The test part of {pair.target_name} holds no whole labelled {example}. {why}")
