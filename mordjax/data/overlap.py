"""Which recordings share a stretch of frames, and how they lie against each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mordjax.data.repeats import FrameSummaries, Positions, first_occurrences
from mordjax.recording import Recording
from mordjax.recording.profile import latest_rows
from mordjax.recording.rates import original, original_rows

_SAMPLED_BINS = tuple(f"bin{index}" for index in range(16))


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
    """Find the stretches of a file that meet, and the frames that were copied, whatever their numbers.

    Copies are compared in the `channels` that all the recordings have.
    """
    # Rows that name one file share its arrays, which are then looked at once.
    by_arrays = defaultdict(list)
    for row, recording in enumerate(recordings):
        if len(recording):
            arrays = (recording.offsets, *map(recording.channels.get, channels))
            by_arrays[tuple(map(id, arrays))].append(row)
    rows = list(by_arrays.values())
    distinct = [recordings[same[0]] for same in rows]
    # Resampling can leave two copies of a stretch with different frames, so they are compared as they were.
    originals = list(map(original, distinct))
    if not channels and all(recording.profile for recording in recordings):
        originals, channels = _profiles_as_points(originals), _SAMPLED_BINS
    if not by_arrays or not channels:
        return Overlaps([], {}, {}, 0)
    offsets, owner = _end_to_end(originals)
    ids = _joined(_first_copies(originals, channels, owner), *_shared_in_files(originals, offsets))
    if any(recording.resampled_from for recording in distinct):
        ids = _resampled_ids(ids, offsets, distinct)
        offsets, owner = _end_to_end(distinct)
    copies = np.flatnonzero(ids != np.arange(len(ids)))
    involved = {*np.unique(owner[np.r_[copies, ids[copies]]]).tolist()}
    involved |= {i for i, same in enumerate(rows) if len(same) > 1}
    links = _links(offsets, owner, copies, ids[copies])

    clusters, shifts = [], {}
    for i in sorted(involved):
        if rows[i][0] not in shifts:
            placed = {row: shift for member, shift in _aligned(i, links).items() for row in rows[member]}
            if len(placed) > 1:
                clusters.append(sorted(placed))
                shifts.update(placed)
    frame_ids = {row: ids[offsets[i] : offsets[i + 1]] for i in involved for row in rows[i]}
    return Overlaps(clusters, shifts, frame_ids, len(ids))


def _end_to_end(recordings: Sequence[Recording]) -> tuple[Positions, Positions]:
    """Where each recording's frames begin among them all, and each frame's recording."""
    lengths = [len(recording) for recording in recordings]
    return np.cumsum([0, *lengths]), np.repeat(np.arange(len(lengths)), lengths)


def _resampled_ids(ids: Positions, offsets: Positions, recordings: Sequence[Recording]) -> Positions:
    """From the original frames' ids. A frame that was left out counts as the one that stands for it."""
    kept, standing, start = [], [], 0
    for first, stop, recording in zip(offsets, offsets[1:], recordings, strict=False):
        rows = original_rows(recording)
        kept.append(first + rows)
        standing.append(start + latest_rows(rows, np.arange(stop - first)))
        start += len(rows)
    frames, originals = np.arange(start), np.concatenate(kept)
    is_copy = ids[originals] != originals
    return _joined(frames.copy(), frames[is_copy], np.concatenate(standing)[ids[originals[is_copy]]])


def _profiles_as_points(recordings: Sequence[Recording]) -> list[Recording]:
    """With one row for each frame, which holds a sample of its profile's bins."""
    sampled = []
    for recording in recordings:
        assert recording.profile
        bins = np.linspace(0, recording.profile.bins - 1, len(_SAMPLED_BINS)).astype(np.intp)
        channels = dict(zip(_SAMPLED_BINS, recording.profile.levels[:, bins].T, strict=True))
        sampled.append(replace(recording, offsets=np.arange(len(recording) + 1), channels=channels))
    return sampled


def _first_copies(recordings: Sequence[Recording], channels: Sequence[str], owner: Positions) -> Positions:
    """For each frame, the earliest that it is a copy of, or itself. Empty frames prove nothing themselves."""
    ids = np.arange(len(owner))
    is_empty = np.concatenate([recording.counts for recording in recordings]) == 0
    filled, empty = np.flatnonzero(~is_empty), np.flatnonzero(is_empty)
    if not len(filled):
        return ids
    with_points = [recording for recording in recordings if recording.offsets[-1]]
    ids[filled] = filled[first_occurrences(FrameSummaries(with_points, channels))]
    # An empty frame beside a copy is a copy too, where the original has one in the same place.
    after = filled.searchsorted(empty)
    for beside in (filled[np.minimum(after, len(filled) - 1)], filled[np.maximum(after - 1, 0)]):
        original = np.maximum(empty + ids[beside] - beside, 0)
        fits = (owner[beside] == owner[empty]) & (owner[original] == owner[ids[beside]]) & is_empty[original]
        fits &= original < empty
        ids = _joined(ids, empty[fits], original[fits])
    return ids


def _shared_in_files(recordings: Sequence[Recording], offsets: Positions) -> tuple[Positions, Positions]:
    """Pairs of frames that are one frame of one file, from where each stretch says that it lies."""
    by_file = defaultdict(list)
    for i, recording in enumerate(recordings):
        if recording.stretch:
            by_file[recording.stretch.file_id].append((*recording.stretch.ticks, i))
    ones, others = [np.zeros(0, np.intp)], [np.zeros(0, np.intp)]
    for stretches in by_file.values():
        firsts, lasts, members = np.array(sorted(stretches)).T
        meets = firsts[1:] <= np.maximum.accumulate(lasts)[:-1]
        if not meets.any():
            continue
        ticks, frames = [], []
        meets_another = np.r_[meets, False] | np.r_[False, meets]
        for first, last, i in np.c_[firsts, lasts, members][meets_another].tolist():
            log = recordings[i].file_log
            ticks.append(log.held_ticks[slice(*log.held_between(first, last))])
            frames.append(np.arange(offsets[i], offsets[i + 1]))
        _, earliest, same = np.unique(np.concatenate(ticks), return_index=True, return_inverse=True)
        ones.append(np.concatenate(frames))
        others.append(ones[-1][earliest[same]])
    return np.concatenate(ones), np.concatenate(others)


def _joined(ids: Positions, ones: Positions, others: Positions) -> Positions:
    """`ids`, with each of these pairs of frames and all their copies under the earliest of them."""
    while (apart := ids[ones] != ids[others]).any():
        ones, others = ones[apart], others[apart]
        np.minimum.at(ids, np.maximum(ids[ones], ids[others]), np.minimum(ids[ones], ids[others]))
        while ((earliest := ids[ids]) != ids).any():
            ids = earliest
    return ids


def _links(
    offsets: Positions, owner: Positions, copies: Positions, originals: Positions
) -> dict[int, dict[int, int]]:
    """Recording → another with a frame in common → how many frames later the other begins."""
    ones, others = owner[copies], owner[originals]
    lags = (copies - offsets[ones]) - (originals - offsets[others])
    firsts = np.unique(ones * len(offsets) + others, return_index=True)[1]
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
