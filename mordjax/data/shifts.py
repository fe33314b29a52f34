"""How far quantities move between domains, against how well they tell the classes."""

from collections.abc import Container, Mapping, Sequence
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mordjax.data.examples import UNLABELLED, Examples

DECILES = np.linspace(0.1, 0.9, 9)
NORMAL_DEVIATION = 0.646
"""The mean distance of a standard normal's deciles from its median."""
LEAST_SPREAD = 0.03
"""Of a statistic's spread over all the data. It keeps one that never varies within a class finite."""
MIRROR_SHIFT, MIRROR_SHARE = 1.0, 0.5
"""A quantity looks mirrored if it moves this far, and turning its sign leaves under this share of that."""
CLEAR_SHARE, OFFSET_SHARE = 0.3, 0.7
"""Unless it leaves under the first share, it must also leave under the second of what an offset leaves.

People who stand a little left and a little right of the radar differ by an offset, and fit a mirror too.
"""
MAX_CLASS_EXAMPLES = 200
MAX_SEPARATED_CLASSES = 20

Rows = tuple[int, ...]
Floats = NDArray[np.float64]
Statistics = Mapping[str, NDArray[np.floating]]
"""A channel's or a feature's name → (examples, the statistics that describe it).

Of a quantity with a sign, the first statistic is a deviation, and all the others turn their sign with it.
"""


class Comparison(NamedTuple):
    """Two domains, as rows of the dataset."""

    name: str
    first: Rows
    second: Rows


class Shift(NamedTuple):
    """One channel or feature, in the comparison where its `ratio` is highest."""

    name: str
    shift: float
    """The distance between a class in one domain and the same class in the other, in its own spreads."""
    separation: float
    """The distance between two classes in one domain, in the same unit."""
    ratio: float
    """`shift / (1 + separation)`. Over 1, the domain makes more difference than the class."""
    mirrored: bool
    """Whether the domains agree far better once its sign is turned in one of them."""
    comparison: str


class _Domain(NamedTuple):
    deciles: dict[int, Floats]
    """For each class, (deciles, statistics)."""
    pooled: Floats
    """The same for all its examples, labelled or not."""
    separation: Floats


def rank_shifts(
    statistics: Statistics, examples: Examples, comparisons: Sequence[Comparison], signed: Container[str] = ()
) -> list[Shift]:
    """The quantities that look mirrored, and then the others, by falling `ratio`.

    Domains are compared class by class, so a change in the class mix is no shift. Two domains with no class
    in common, such as one without labels, are compared whole. Only `signed` quantities can look mirrored.
    """
    if not statistics:
        return []
    values = np.column_stack(list(statistics.values())).astype(np.float64)
    widths = [columns.shape[1] for columns in statistics.values()]
    firsts = np.cumsum(widths) - widths
    is_odd = np.repeat([name in signed for name in statistics], widths)
    is_odd[firsts] = False
    least = LEAST_SPREAD * values.std(axis=0)
    least += 1e-5 * np.abs(values).mean(axis=0) + 1e-12  # Rounding is no shift.

    @cache
    def domain(rows: Rows) -> _Domain | None:
        own = np.flatnonzero(np.isin(examples.recording, rows))
        return _describe(values, own, examples.label[own]) if len(own) else None

    def combined(distances: Floats) -> Floats:
        return np.sqrt(np.add.reduceat(distances**2, firsts))

    def severity(found: Shift) -> tuple[bool, float]:
        return found.mirrored, found.ratio

    worst: dict[str, Shift] = {}
    for comparison in comparisons:
        first, second = domain(comparison.first), domain(comparison.second)
        if first is None or second is None:
            continue
        shift, in_mirror, with_offset, separation = _compare(first, second, least)
        mirrored = _mirrored(*(combined(left * is_odd) for left in (shift, in_mirror, with_offset)))
        columns = combined(shift).tolist(), combined(separation).tolist(), mirrored.tolist()
        for name, moved, told, is_mirrored in zip(statistics, *columns, strict=True):
            found = Shift(name, moved, told, moved / (1 + told), is_mirrored, comparison.name)
            worst[name] = max(worst.get(name, found), found, key=severity)
    return sorted(worst.values(), key=severity, reverse=True)


def _mirrored(shift: Floats, in_mirror: Floats, with_offset: Floats) -> NDArray[np.bool_]:
    """At most one: a mirrored axis also turns the correlations of the others with it."""
    gain = shift**2 - in_mirror**2
    bound = np.clip(OFFSET_SHARE * with_offset, CLEAR_SHARE * shift, MIRROR_SHARE * shift)
    return (gain == gain.max()) & (shift > MIRROR_SHIFT) & (in_mirror < bound)


def _describe(values: Floats, rows: NDArray[np.intp], labels: NDArray[np.int32]) -> _Domain:
    def sampled(rows: NDArray[np.intp]) -> Floats:
        return _deciles(values[rows[:: 1 + len(rows) // MAX_CLASS_EXAMPLES]])

    classes = np.unique(labels[labels != UNLABELLED]).tolist()
    deciles = {label: sampled(rows[labels == label]) for label in classes}
    some = list(deciles.values())[:: 1 + len(deciles) // (MAX_SEPARATED_CLASSES + 1)]
    apart = [_distance(one, other) for one, other in combinations(some, 2)]
    return _Domain(deciles, sampled(rows), np.mean(apart, axis=0) if apart else np.zeros(values.shape[1]))


def _compare(first: _Domain, second: _Domain, least: Floats) -> tuple[Floats, ...]:
    """Each statistic's shift, what is left of it by a turned sign and by an offset, and its separation."""
    alike = [(own, second.deciles[label]) for label, own in first.deciles.items() if label in second.deciles]
    one, other = np.array(alike or [(first.pooled, second.pooled)]).swapaxes(0, 1)
    within = [*first.deciles.values(), *second.deciles.values()] or [first.pooled, second.pooled]
    spread = np.maximum(_spread(np.array(within)).mean(axis=0), least)
    separations = [side.separation for side in (first, second) if len(side.deciles) > 1]
    separation = np.mean(separations or [first.separation], axis=0)
    versions = other, -other[:, ::-1], other + (one - other).mean(axis=(0, 1))
    return *(_distance(one, seen).mean(axis=0) / spread for seen in versions), separation / spread


def _deciles(values: Floats) -> Floats:
    return np.sort(values, axis=0)[np.rint(DECILES * (len(values) - 1)).astype(int)]


def _distance(deciles: Floats, others: Floats) -> Floats:
    """Wasserstein's, without the tails, where corrupt frames lie."""
    return np.abs(deciles - others).mean(axis=-2)


def _spread(deciles: Floats) -> Floats:
    """For normal values, their standard deviation."""
    return _distance(deciles, np.median(deciles, axis=-2, keepdims=True)) / NORMAL_DEVIATION
