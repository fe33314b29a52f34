"""Which recordings share a stretch of frames, and how they lie against each other."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mordjax.data.repeats import FrameSummaries, Positions, first_occurrences
from mordjax.recording import Recording


class Overlaps(NamedTuple):
    """Recordings are named by their rows. A cluster is those that overlap, directly or through others."""

    clusters: list[list[int]]
    """Each cluster of two or more recordings."""
    shifts: dict[int, int]
    """For a recording in a cluster, where its first frame lies on a time axis that the cluster shares."""
    frame_ids: dict[int, Positions]
    """For a recording with a frame that recurs, a number for each frame, which its copies share."""
    frames: int
    """The numbers in `frame_ids` are below this."""


def find_overlaps(recordings: Sequence[Recording], channels: Sequence[str]) -> Overlaps:
    """Compare the recordings in the `channels` that all of them have, whatever their frame numbers."""
    # Rows that name one file share its arrays, which are then looked at once.
    by_arrays = defaultdict(list)
    for row, recording in enumerate(recordings):
        if len(recording):
            by_arrays[id(recording.offsets), *(id(recording.channels[name]) for name in channels)].append(row)
    if not by_arrays or not channels:
        return Overlaps([], {}, {}, 0)
    rows = list(by_arrays.values())
    frames = FrameSummaries([recordings[same[0]] for same in rows], channels)
    ids = first_occurrences(frames)
    copies = np.flatnonzero(ids != np.arange(len(ids)))
    involved = {*np.unique(frames.owner[np.r_[copies, ids[copies]]]).tolist()}
    involved |= {i for i, same in enumerate(rows) if len(same) > 1}
    links = _links(frames, copies, ids[copies])

    clusters, shifts = [], {}
    for i in sorted(involved):
        if rows[i][0] not in shifts:
            placed = {row: shift for member, shift in _aligned(i, links).items() for row in rows[member]}
            if len(placed) > 1:
                clusters.append(sorted(placed))
                shifts.update(placed)
    frame_ids = {row: ids[frames.offsets[i] : frames.offsets[i + 1]] for i in involved for row in rows[i]}
    return Overlaps(clusters, shifts, frame_ids, len(ids))


def _links(frames: FrameSummaries, copies: Positions, originals: Positions) -> dict[int, dict[int, int]]:
    """Recording → another with a frame in common → how many frames later the other begins."""
    ones, others = frames.owner[copies], frames.owner[originals]
    lags = (copies - frames.offsets[ones]) - (originals - frames.offsets[others])
    firsts = np.unique(ones * len(frames.offsets) + others, return_index=True)[1]
    links: dict[int, dict[int, int]] = defaultdict(dict)
    for one, other, lag in np.column_stack([ones, others, lags])[firsts].tolist():
        links[one][other], links[other][one] = lag, -lag
    return links


def _aligned(first: int, links: dict[int, dict[int, int]]) -> dict[int, int]:
    """Every recording that can be reached from `first`, and how many frames after it each begins."""
    shifts, waiting = {first: 0}, [first]
    while waiting:
        one = waiting.pop()
        for other, lag in links[one].items():
            if other not in shifts:
                shifts[other] = shifts[one] + lag
                waiting.append(other)
    return shifts
