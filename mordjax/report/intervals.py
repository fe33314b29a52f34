"""95% intervals that cover both the luck of the seed and the luck of what was tested.

Overlapping windows are not independent, so the bootstrap reweights whole units: people, recordings or blocks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import stdtrit

DRAWS = 500
MAX_SIGNS = 4_096
Floats = NDArray[np.floating]
Counts = NDArray[np.integer]


class Weights(NamedTuple):
    """The draws of the wild bootstrap, which flips the sign of each unit's residual at random."""

    signs: Floats
    """(rows, draws)."""
    rows: Counts
    """Each unit's row of `signs`."""

    def of(self, units: Counts) -> "Weights":
        return Weights(self.signs, self.rows[units])

    def weigh(self, residuals: Floats) -> Floats:
        """The signed sum of `residuals` (seeds, units) in each draw: (seeds, draws)."""
        used, places = np.unique(self.rows, return_inverse=True)
        return np.array([np.bincount(places, row) for row in residuals]) @ self.signs[used]


def draw_weights(units: int, seed: int = 0) -> Weights:
    """Very many units share rows of signs at random. Their residuals sum to zero, so the variance stays."""
    rng = np.random.default_rng(seed)
    signs = rng.choice(np.array([-1, 1], np.float32), (min(units, MAX_SIGNS), DRAWS))
    return Weights(signs, np.arange(units) if units <= MAX_SIGNS else rng.permutation(units) % MAX_SIGNS)


def bootstrap_shifts(weights: Weights, hits: Floats, shares: Floats, classes: Counts) -> Floats:
    """How far each draw moves each seed's score: (seeds, draws).

    `shares` (seeds, units) is each unit's part of a seed's test windows, and `hits` the part that was right.
    The mix of classes is the experimenter's choice and not luck, so a unit is compared with its own class.
    One that is alone in its class is compared with the whole score, which errs on the wide side.
    """
    members, alone = np.eye(classes.max() + 1)[classes], np.bincount(classes)[classes] == 1

    def pooled(values: Floats) -> Floats:
        return np.where(alone, values.sum(axis=-1, keepdims=True), (values @ members)[..., classes])

    # A class's level comes from the units of all seeds, which may differ; each seed then has its offset.
    hit, share = hits.mean(axis=0), shares.mean(axis=0)
    offsets = pooled(hits - shares * hit / share) / np.maximum(pooled(shares), 1e-12)
    residuals = hits - shares * (pooled(hit) / pooled(share) + offsets)
    # A unit pulls the level that it is compared with towards itself; the root undoes that.
    return weights.weigh(residuals / np.sqrt(np.maximum(1 - share / pooled(share), 1e-9)))


def degrees_of_freedom(classes: Counts) -> int:
    """Of the variance over units with these classes."""
    sizes = np.unique(classes, return_counts=True)[1]
    return max(min(int(np.maximum(sizes - 1, 1).sum()), len(classes) - 1), 1)


class Estimate(NamedTuple):
    mean: Floats
    sd: Floats
    """Over seeds."""
    low: Floats
    high: Floats
    seeds: NDArray[np.integer]

    @property
    def half_width(self) -> Floats:
        return (self.high - self.low) / 2


class Sample(NamedTuple):
    """Scores (..., seeds), NaN where a run is missing, and their bootstrap shifts (..., seeds, draws)."""

    scores: Floats
    shifts: Floats

    def column(self, index: int) -> "Sample":
        return Sample(self.scores[:, index], self.shifts[:, index])

    def minus(self, other: "Sample") -> "Sample":
        """Paired: the same seed and the same draw on both sides."""
        return Sample(self.scores - other.scores, self.shifts - other.shifts)

    def estimate(self, unit_freedom: ArrayLike) -> Estimate:
        """The mean over seeds ± t × its standard error, with Welch's degrees of freedom.

        The variance is that over seeds plus that over units, less their interaction, which each contains.
        """
        present = np.isfinite(self.scores)
        seeds = present.sum(axis=-1)
        count, spare = np.where(seeds, seeds, np.nan), np.maximum(seeds - 1, 1)
        mean = np.nansum(self.scores, axis=-1) / count
        variance = np.nansum((self.scores - mean[..., None]) ** 2, axis=-1) / spare
        shared = np.nansum(self.shifts, axis=-2) / count[..., None]
        own = np.nansum((self.shifts - shared[..., None, :]) ** 2, axis=-2).mean(axis=-1) / spare
        by_seed, by_unit, both = variance / count, np.mean(shared**2, axis=-1), own / count
        total = by_seed + by_unit - np.minimum(both, np.minimum(by_seed, by_unit))
        doubt = by_seed**2 / spare + by_unit**2 / np.asarray(unit_freedom)
        freedom = np.maximum(total**2 / np.maximum(doubt, 1e-30), 1)
        half = stdtrit(freedom, 0.975) * np.sqrt(total)
        return Estimate(mean, np.where(seeds > 1, np.sqrt(variance), np.nan), mean - half, mean + half, seeds)


def jackknife(scores: Floats, kept: NDArray[np.bool_]) -> Sample:
    """The mean of `scores` (pairs, seeds), with the variance of leaving each unit out in turn.

    `kept` (units, pairs) marks the pairs that remain without each unit.
    """
    units = len(kept)
    without = (kept / kept.sum(axis=1, keepdims=True)) @ scores
    # A shift for each unit, scaled so that their mean square is the jackknife's variance.
    return Sample(scores.mean(axis=0), np.sqrt(units - 1) * (without - without.mean(axis=0)).T)
