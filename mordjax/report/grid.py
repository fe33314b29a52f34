"""A study's runs arranged as pairs × columns × seeds, ready for intervals."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.report.folder import Index, Record, RunRow, recording_of
from mordjax.report.intervals import (
    DRAWS,
    Counts,
    Estimate,
    Floats,
    Sample,
    bootstrap_shifts,
    degrees_of_freedom,
    draw_weights,
    jackknife,
)
from mordjax.report.units import Groups, samples_targets

ENOUGH_RECORDINGS = 5


class Grid:
    """`columns` maps each column of the table to its runs. A seed's score is the mean of its folds.

    Every estimate has a row for each pair, and a last one for the mean over the pairs in `averaged`. Its
    interval is over seeds and test recordings, or over the `groups` and the `targets` where that is wider.
    """

    def __init__(
        self,
        index: Index,
        columns: Mapping[str, Sequence[RunRow]],
        records: Mapping[str, Record],
        groups: Groups | None = None,
    ) -> None:
        pairs = index["pairs"]
        self.index, self.groups = index, groups
        self.offsets = np.array(index["recordings"]["offsets"])
        self.averaged = [i for i, pair in enumerate(pairs) if not pair["same"]] or list(range(len(pairs)))
        self._shape = (len(pairs) + 1, len(columns), index["settings"]["seeds"])
        self._cells: dict[tuple[int, int], dict[int, list[Any]]] = defaultdict(lambda: defaultdict(list))
        blocks = [[np.empty(0, int)] for _ in pairs]
        for column, runs in enumerate(columns.values()):
            for run in (run for run in runs if run["key"] in records):
                self._cells[run["pair"], column][run["seed"]].append(records[run["key"]]["blocks"])
                blocks[run["pair"]].append(records[run["key"]]["blocks"][0])
        self._tested = [np.unique(np.concatenate(firsts)) for firsts in blocks]
        self._tested.append(np.unique(np.concatenate([self._tested[i] for i in self.averaged])))
        self.recordings = [np.unique(recording_of(self.offsets, firsts)) for firsts in self._tested]
        self.by_recording = all(len(rows) >= ENOUGH_RECORDINGS for rows in self.recordings if len(rows))
        self.sample, self.freedom = self._resample(
            lambda firsts: recording_of(self.offsets, firsts) if self.by_recording else firsts
        )

        self.group_counts = [0] * len(self.recordings)
        """How many groups each row tested, under any seed."""
        self._by_group = None
        if groups is not None:
            self.group_counts = [len(set(groups.values[rows]) - {""}) for rows in self.recordings]
        if groups is not None and max(self.group_counts) > 1:
            # A recording with no value is a unit of its own, but tells nothing more about the groups.
            codes = np.unique(groups.values, return_inverse=True)[1]
            codes = np.where(groups.values == "", len(codes) + np.arange(len(codes)), codes)
            sample, freedom = self._resample(lambda firsts: codes[recording_of(self.offsets, firsts)])
            self._by_group = sample, np.minimum(freedom, np.maximum(np.array(self.group_counts) - 1, 1))

        crossing = [pair for pair in pairs if not pair["same"]] if samples_targets(index) else []
        self.targets = list(dict.fromkeys(pair["target"] for pair in crossing))
        """The held-out values of the varied factor that the mean's interval is over, if it is over them."""

    def scores(self, column: int) -> Estimate:
        return self._estimate(lambda sample: sample.column(column), lowest=0)

    def difference(self, column: int, baseline: int) -> Estimate:
        return self._estimate(lambda sample: sample.column(column).minus(sample.column(baseline)), lowest=-1)

    def _estimate(self, pick: Callable[[Sample], Sample], lowest: int) -> Estimate:
        sample = pick(self.sample)
        estimate = sample.estimate(self.freedom)
        half = np.zeros(len(estimate.mean))
        if self._by_group:
            by_group, freedom = self._by_group
            half = np.where(np.array(self.group_counts) > 1, pick(by_group).estimate(freedom).half_width, 0)
        if len(self.targets) > 1:
            # The same people in every place move all targets together, which their spread does not show.
            half[-1] = np.hypot(half[-1], self._half_width_over_targets(sample.scores[self.averaged]))
        # A few people may agree by luck, and are then no surer than their recordings.
        half = np.maximum(half, estimate.half_width)
        low, high = (estimate.mean - half).clip(lowest, 1), (estimate.mean + half).clip(lowest, 1)
        return estimate._replace(low=low, high=high)

    def _half_width_over_targets(self, scores: Floats) -> Floats:
        """From the `scores` (averaged pairs, seeds), leaving each target out in turn, as a source too."""
        pairs = [self.index["pairs"][i] for i in self.averaged]
        targets = np.array(self.targets)[:, None]
        kept = targets != np.array([pair["target"] for pair in pairs])
        unconnected = kept & (targets != np.array([pair["source"] for pair in pairs]))
        if unconnected.any(axis=1).all() and not self.index["settings"].get("leave_one_out"):
            kept = unconnected
        return jackknife(scores, kept).estimate(len(targets) - 1).half_width

    def _resample(self, unit_of: Callable[[Counts], Counts]) -> tuple[Sample, list[int]]:
        """The bootstrap over units, and each row's degrees of freedom. A block is named by its start."""
        index, blocks = self.index, np.unique(np.concatenate(self._tested))
        known, members = np.unique(unit_of(blocks), return_inverse=True)
        classes = self._classes(blocks, members, len(known))
        freedom = [degrees_of_freedom(classes[np.isin(known, unit_of(firsts))]) for firsts in self._tested]
        # One set of weights for the study: methods stay paired, and pairs that share a target move together.
        weights = draw_weights(len(known))
        sample = Sample(np.full(self._shape, np.nan), np.full((*self._shape, DRAWS), np.nan, np.float32))
        for cell, by_seed in self._cells.items():
            if not (seeds := [seed for seed, folds in by_seed.items() if len(folds) == index["folds"]]):
                continue
            parts: list[Any] = [(i, *fold) for i, seed in enumerate(seeds) for fold in by_seed[seed]]
            own = np.unique(unit_of(np.concatenate([firsts for _, firsts, _, _ in parts])))
            hits, shares = np.zeros((2, len(seeds), len(own)))
            for i, firsts, correct, total in parts:
                places, windows = np.searchsorted(own, unit_of(firsts)), total.sum() * index["folds"]
                hits[i] += np.bincount(places, correct, len(own)) / windows
                shares[i] += np.bincount(places, total, len(own)) / windows
            rows = np.searchsorted(known, own)
            sample.scores[cell][seeds] = hits.sum(axis=1)
            sample.shifts[cell][seeds] = bootstrap_shifts(weights.of(rows), hits, shares, classes[rows])
        for part in sample:
            part[-1] = part[self.averaged].mean(axis=0)
        return sample, freedom

    def _classes(self, blocks: Counts, members: Counts, units: int) -> NDArray[np.intp]:
        """Each unit's class. Those with several are compared with each other, as one more class.

        They are people, say, or the blocks of recordings whose label changes.
        """
        code = {label: i for i, label in enumerate(self.index["classes"])}
        labels = np.array([code.get(label, len(code)) for label in self.index["recordings"]["labels"]])
        of_block, classes = labels[recording_of(self.offsets, blocks)], np.zeros(units, np.intp)
        classes[members] = of_block
        classes[members[classes[members] != of_block]] = len(code)
        return classes
