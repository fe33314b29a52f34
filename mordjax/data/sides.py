"""What lies on the two sides of a split, in words."""

from collections.abc import Container, Iterable

import numpy as np

from mordjax.data.findings import listing, value_listing
from mordjax.data.frames import Mask, Timeline
from mordjax.data.holdout import FOLDS, group_values


class Sides:
    """`train` and `test` mark the frames that begin a window of each part."""

    def __init__(self, timeline: Timeline, train: Mask, test: Mask) -> None:
        self.timeline, self.dataset = timeline, timeline.dataset
        self.trained, self.tested = self._rows(train), self._rows(test & timeline.labelled)

    def shared_factors(self, excluded: Container[str | None]) -> list[str]:
        """The factors with a value on both sides. The people come first."""
        shared = [f for f in self.dataset.factors if f not in excluded and self._is_shared(f)]
        return sorted(shared, key=lambda factor: factor != self.dataset.person_factor)

    def with_shared(self, phrase: str, excluded: Container[str | None]) -> str:
        """What was held out, followed by the factors that were not."""
        shared = self.shared_factors(excluded)
        return f"{phrase}; the same values of {listing(shared)} are in training" if shared else phrase

    def new_people(self) -> str:
        """As in `subject 9 to 12`, or "" unless the test part has people and training has none of them."""
        factor = self.dataset.person_factor
        if not factor or self._is_shared(factor) or not self._values(factor, self.tested):
            return ""
        return self.groups(factor)

    def groups(self, factor: str) -> str:
        """The test part's values of a factor, as in `participant 3, 7 and 9`."""
        by_row = group_values(self.dataset, factor)
        values = {by_row[row] for row in self.tested}
        phrases = [f"{factor} {value_listing(values - {''})}"] if any(values) else []
        if "" in values:
            phrases.append(f"recordings with no {factor}")
        return ", and ".join(phrases)

    def recordings(self, held: Mask, fold: int | None, folds: int = FOLDS) -> str:
        """Whether the `held` frames are whole recordings or parts of them."""
        if self.timeline.is_clips:
            return "whole clips"
        rows = set(self.tested)
        # The end of a take that was cut into overlapping files may be whole files, but is still an end.
        clusters = {row: cluster for cluster in self.dataset.overlaps.clusters for row in cluster}
        is_whole = set()
        while rows:
            row = rows.pop()
            unit = clusters.get(row, [row])
            rows.difference_update(unit)
            is_whole.add(all(held[self.timeline.span(member)].all() for member in unit))
        if all(is_whole):
            return "whole recordings"
        part = {None: "the end", 0: "the start", folds - 1: "the end"}.get(fold, "the middle")
        return f"whole recordings, and {part} of others" if any(is_whole) else f"{part} of each recording"

    def _rows(self, begins: Mask) -> list[int]:
        return np.unique(self.timeline.entry_of(np.flatnonzero(begins))).tolist()

    def _values(self, factor: str, rows: Iterable[int]) -> set[str]:
        return {self.dataset.entries[row].factors.get(factor, "") for row in rows} - {""}

    def _is_shared(self, factor: str) -> bool:
        return not self._values(factor, self.trained).isdisjoint(self._values(factor, self.tested))
