"""A few numbers for each example and channel, in which a wrong gain, unit or sign shows."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from mordjax.data.dataset import Dataset
from mordjax.data.examples import Examples
from mordjax.data.frames import Timeline
from mordjax.data.shifts import Floats, Statistics
from mordjax.recording import POSITION, has_points

SIGNED = (*POSITION, "velocity")
MAX_EXAMPLES = 4_000
MAX_FRAMES = 100_000
PROFILE_SHARES = (0.1, 0.5, 1.0)


def separate_examples(timeline: Timeline, rows: Sequence[int]) -> Examples:
    """Examples of these recordings that do not overlap, thinned evenly. Each recording keeps at least one."""
    every = timeline.examples(timeline.windows_of(rows))
    position = np.arange(len(every.start)) - np.searchsorted(every.recording, every.recording)
    step = 1 if timeline.is_clips else timeline.longest
    step *= 1 + max(len(position) // step // MAX_EXAMPLES, len(position) // MAX_FRAMES)
    # From the middle of each step, since a recording often begins before its action does.
    middle = np.minimum(np.bincount(every.recording)[every.recording], step) // 2
    return timeline.examples(every.start[position % step == middle])


def feature_statistics(
    names: Sequence[str], frames: NDArray[np.float32], lengths: NDArray[np.int32]
) -> Statistics:
    """Each feature's mean and deviation over an example. `frames` are the examples', end to end."""
    rows = frames.reshape(len(frames), -1, len(names)).mean(axis=1, dtype=np.float64)
    mean, deviation = _moments(rows, lengths)
    return {name: np.column_stack([mean[:, i], deviation[:, i]]) for i, name in enumerate(names)}


def channel_statistics(timeline: Timeline, examples: Examples, data: Dataset) -> Statistics:
    """For the channels and the range profile that `data`, the examples' rows, all have.

    Ready-made features are no channels.
    """
    firsts = examples.start - timeline.offsets[examples.recording]
    parts = [
        (timeline.recordings[row], first, first + length)
        for row, first, length in zip(examples.recording, firsts, examples.length, strict=True)
    ]
    found: dict[str, Floats] = {}
    if has_points(data.channels):
        spans = [(r.channels, slice(r.offsets[first], r.offsets[stop])) for r, first, stop in parts]
        counts = np.array([span.stop - span.start for _, span in spans])
        points = {
            name: np.concatenate([np.zeros(0), *(own[name][span] for own, span in spans if name in own)])
            for name in data.channels
        }
        found |= _point_statistics(points, counts)
    if data.has_profiles:
        levels = [
            r.profile.at(slice(first, stop)).on(data.profile_ranges).levels.mean(axis=0)
            for r, first, stop in parts
            if r.profile
        ]
        found["profile"] = np.quantile(levels, PROFILE_SHARES, axis=1).T
    return found


def _point_statistics(points: dict[str, Floats], counts: NDArray[np.integer]) -> dict[str, Floats]:
    """Deviation, mean, and for an axis or the velocity its correlation with the others of those.

    A mirrored axis may keep its mean and deviation, but all its correlations change their sign.
    """
    if "intensity" in points:
        points["intensity"] = 20 * np.log10(1 + points["intensity"])
    found, standard = {}, {}
    for name, values in points.items():
        mean, deviation = _moments(values, counts)
        found[name] = [deviation, mean]
        standard[name] = (values - mean.repeat(counts)) / (deviation.repeat(counts) + 1e-6)
    for one, other in combinations([name for name in points if name in SIGNED], 2):
        correlation = _means(standard[one] * standard[other], counts)
        found[one].append(correlation)
        found[other].append(correlation)
    return {name: np.column_stack(columns) for name, columns in found.items()}


def _moments(values: Floats, counts: NDArray[np.integer]) -> tuple[Floats, Floats]:
    mean = _means(values, counts)
    return mean, np.sqrt(_means((values - mean.repeat(counts, axis=0)) ** 2, counts))


def _means(values: Floats, counts: NDArray[np.integer]) -> Floats:
    """Of consecutive groups of rows. An empty group's is 0."""
    means, filled = np.zeros((len(counts), *values.shape[1:])), counts > 0
    means[filled] = (np.add.reduceat(values, (np.cumsum(counts) - counts)[filled]).T / counts[filled]).T
    return means
