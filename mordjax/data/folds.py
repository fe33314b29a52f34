"""The evaluation that papers report: one domain, tested on the manifest's split or fold by fold."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from mordjax.data.budget import label_stretches
from mordjax.data.dataset import Dataset, natural_order
from mordjax.data.findings import listing
from mordjax.data.frames import Mask, Timeline, covered_frames
from mordjax.data.holdout import group_values, part_of, seeded, units_by_class, with_copies
from mordjax.data.splits import Pair, Split, Splitter
from mordjax.errors import MordjaxError

RECORDING_FOLDS = 5


class CrossValidator(Splitter):
    """Holds out the rows marked test; else each value of `group` in turn; else folds of whole recordings.

    `group` is by default the people. With `validate`, a validation part is cut from each training part.
    `folds` lists the values that `fold` takes, which are the same for every seed.
    """

    def __init__(self, timeline: Timeline, *, group: str | None = None, validate: bool = False) -> None:
        super().__init__(timeline, group=group, validate=validate)
        self._values = [] if self.fixed else self._values_to_hold_out()
        count = 0 if self.fixed else len(self._values) or self._recording_folds()
        self.folds: list[int | None] = [*range(count)] or [None]

    @staticmethod
    def _is_fixed(dataset: Dataset) -> bool:
        return any(entry.split == "test" for entry in dataset.entries)

    def fold_name(self, fold: int | None) -> str:
        """As in `subject 3`, `fold 2` or `test`."""
        if fold is None:
            return "test"
        return f"{self.group} {self._values[fold]}" if self._values else f"fold {fold + 1}"

    def describe(self, folds: bool = False) -> str:
        """The rule that chooses the test parts, in words."""
        if self.fixed:
            return super().describe()
        count = len(self.folds)
        if self._values:
            rule = f"each of the {count} values of {self.group} in turn, with all the rest trained on."
            if any(not self._row_values[row] for row in self._classes):
                rule += f" Recordings with no {self.group} are always trained on."
        else:
            rule = f"each of {count} folds in turn, {self._fold_contents()}."
            if count < RECORDING_FOLDS:
                rule += f" There is too little data for {RECORDING_FOLDS} folds."
            if self.group and self.timeline.dataset.values(self.group)[1:]:
                rule += f" Holding out a value of {self.group} would leave its classes out of training."
        if shared := self._sides(0, 0).shared_factors([self.group] if self._values else []):
            rule += f" The same values of {listing(shared)} are in training."
        return f"Test part: {rule}"

    def _fold_contents(self) -> str:
        whole = (
            f"of whole {'clips' if self.timeline.is_clips else 'recordings'} with the classes in proportion"
        )
        if not self._lone or self.timeline.is_clips:
            return whole
        if len(self._lone) == len(self._units):
            return "each with a part of every recording, since no class has two recordings"
        return f"{whole}, and of parts of the recording where a class has only one"

    def held_out(self, seed: int, fold: int | None = None) -> str:
        """What one fold tests on, as a phrase to go beside its score, and what that shares with training."""
        if self.fixed:
            return super().held_out(seed)
        sides = self._sides(seed, fold)
        if self._values:
            return sides.with_shared(self.fold_name(fold), [self.group])
        return sides.with_shared(sides.recordings(self.test_frames(seed, fold), fold, len(self.folds)), ())

    def holds_out_groups(self, seed: int, fold: int | None = None) -> bool:
        return bool(self._values)

    def split(self, pair: Pair, seed: int, label_percent: float = 0, fold: int | None = None) -> Split:
        """One run's examples, from the rows of `pair`, which are the same on both sides.

        `target` is the held-out part. `label_percent` of it is labelled, and is then no part of `test`.
        """
        timeline, parts = self.timeline, self.parts(seed, fold)
        starts = timeline.windows_of(pair.source)
        target, with_labels = starts[parts.test[starts]], starts[timeline.labelled[starts]]
        test, labelled = target[timeline.labelled[target]], starts[:0]
        if label_percent:
            labelled = label_stretches(timeline, test, label_percent, seed)
            revealed = with_copies(timeline, timeline.marked(covered_frames(labelled, timeline.lengths)))
            test = test[timeline.whole(~revealed)[test]]
        return Split(
            source=with_labels[parts.train[with_labels]],
            target=target,
            labelled=labelled,
            validation=with_labels[parts.validation[with_labels]] if self.validate else starts[:0],
            test=test,
        )

    def test_frames(self, seed: int, fold: int | None = None) -> Mask:
        if fold not in self.folds:
            raise MordjaxError(f"There is no fold {fold}. The folds are {listing([*map(str, self.folds)])}.")
        if fold is None:
            return super().test_frames(seed)
        timeline, count = self.timeline, len(self.folds)
        if self._values:
            return timeline.by_frame([value == self._values[fold] for value in self._row_values])
        held = timeline.frames_of(
            [row for unit in self._dealt(seed)[fold::count] for row in self._rows(unit)]
        )
        everything = np.ones(len(timeline), bool)
        for unit in self._lone:
            held[part_of(timeline, everything, self._rows(unit), fold, count)] = True
        return held

    def _values_to_hold_out(self) -> list[str]:
        """The values of `group` with a labelled example, or none where the default group will not do."""
        by_class = defaultdict(set)
        for row, labels in self._classes.items():
            for label in labels:
                by_class[label].add(self._row_values[row])
        values = sorted(set().union(*by_class.values()) - {""}, key=natural_order)
        if self.asked_group and len(values) < 2:
            raise MordjaxError(
                f"Cannot hold out each value of {self.group} in turn: at least two need a labelled "
                f"{self.timeline.example_name}. Choose another --group, or none."
            )
        # Where the people are the classes, every fold would test a class that it was not trained on.
        are_classes = all(len(own) == 1 for own in by_class.values())
        return values if self.asked_group or (len(values) > 1 and not are_classes) else []

    def _recording_folds(self) -> int:
        """Five, or as many as the largest class has recordings, or as a lone recording has windows."""
        sizes = Counter(
            label for unit, labels in self._units.items() if unit not in self._lone for label in labels
        )
        lengths = np.diff(self.timeline.offsets)
        room = [
            len(rows) if self.timeline.is_clips else lengths[rows].sum() // self.timeline.longest
            for rows in map(self._rows, self._lone)
        ]
        most = max(sizes.values()) if sizes else min(room, default=0)
        return int(np.clip(most, 2, RECORDING_FOLDS))

    def _dealt(self, seed: int) -> list[int]:
        """The recordings that stay whole, in an order that gives each fold its share of each class."""
        sizes = Counter(label for labels in self._units.values() for label in labels)
        units = [unit for unit in self._units if unit not in self._lone]
        shuffled = seeded(seed, "folds").permutation(units).tolist() if units else []
        # A recording with several classes goes by its rarest.
        return sorted(shuffled, key=lambda unit: min((sizes[label], label) for label in self._units[unit]))

    @cached_property
    def _classes(self) -> dict[int, list[str]]:
        return self.timeline.classes_by_row(np.ones(len(self.timeline), bool))

    @cached_property
    def _row_values(self) -> list[str]:
        dataset = self.timeline.dataset
        return group_values(dataset, self.group) if self.group else [""] * len(dataset)

    @cached_property
    def _units(self) -> dict[int, list[str]]:
        """Each recording with a labelled example → its classes. Those that overlap are one, the first."""
        units = defaultdict(list)
        everything = np.ones(len(self.timeline), bool)
        for (label, _), members in units_by_class(self.timeline, everything, self.domains).items():
            for unit in members:
                units[unit].append(label)
        return dict(units)

    @cached_property
    def _lone(self) -> set[int]:
        """The units whose classes occur nowhere else, which every fold takes a part of. A clip has none."""
        sizes = Counter(label for labels in self._units.values() for label in labels)
        lone = {unit for unit, labels in self._units.items() if all(sizes[label] == 1 for label in labels)}
        return lone & self._clusters.keys() if self.timeline.is_clips else lone

    @cached_property
    def _clusters(self) -> dict[int, list[int]]:
        return {rows[0]: rows for rows in self.timeline.dataset.overlaps.clusters}

    def _rows(self, unit: int) -> list[int]:
        return self._clusters.get(unit, [unit])
