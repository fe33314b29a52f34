"""Frames that repeat earlier ones because they were copied, and not by chance.

Single frames prove nothing: a static scene sends the same few again and again. A stretch is a copy when it
recurs although the dataset's own statistics make it very unlikely. Such a match is then followed both ways.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from mordjax.recording import Recording

EVIDENCE_BITS = 64
"""A stretch must be this unlikely. A million frames make 2⁴⁰ pairs, which leaves a wide margin."""
BITS_PER_VALUE, MAX_FRAME_BITS = 2, 32
_MAX_DECIMALS = 4
_SAMPLED_VALUES = 16
_CHECKED_FRAMES = 8
_LONGEST_BLINK = 4
_BLOCK_POINTS = 2**16
_ODD = 0x9E3779B97F4A7C15

Positions = NDArray[np.intp]
Hashes = NDArray[np.uint64]


class FrameSummaries:
    """The frames with points of some recordings, end to end: each one's point count, hash and channel means.

    `precision` has the last decimal place in use, such as 0.01, for each recording and channel.
    """

    def __init__(self, recordings: Sequence[Recording], channels: Sequence[str]) -> None:
        lengths = [np.count_nonzero(recording.counts) for recording in recordings]
        self.offsets = np.cumsum([0, *lengths])
        self.owner = np.repeat(np.arange(len(recordings)), lengths)
        self.is_first = np.diff(self.owner, prepend=-1) != 0
        blocks = [_summarise(block, channels) for block in _blocks(recordings)]
        self.counts, self.hashes, self.means, self.precision = map(np.concatenate, zip(*blocks, strict=True))

    def alike(self, one: Positions, other: Positions) -> NDArray[np.bool_]:
        """Whether frames are equal, or would be if they had been saved with as many decimals."""
        own, others = self.precision[self.owner[one]], self.precision[self.owner[other]]
        rounding = np.where(own == others, 0, np.maximum(own, others) / 2)
        close = np.isclose(self.means[one], self.means[other], rtol=1e-3, atol=rounding + 1e-5)
        return (self.counts[one] == self.counts[other]) & close.all(axis=1)


def first_occurrences(frames: FrameSummaries) -> Positions:
    """For each frame, the earliest frame that it is a copy of, or itself."""
    earlier = np.arange(len(frames.owner))
    searches = [
        (frames.hashes, frames.offsets[:-1], frames.offsets[1:]),
        (frames.hashes, *_unlikely_stretches(frames, _exact_bits(frames))),
    ]
    outline = _outline(frames)
    searches.append((_mix(outline.astype(np.uint64)), *_unlikely_stretches(frames, _surprise(outline))))
    for hashes, starts, stops in searches:
        copies, originals = _matches(frames, hashes, starts, stops)
        new = earlier[copies] == copies
        earlier[copies[new]] = originals[new]
        for step in (1, -1):
            _follow(frames, earlier, copies[new], originals[new], step)
    while ((earliest := earlier[earlier]) != earlier).any():
        earlier = earliest
    return earlier


def _blocks(recordings: Sequence[Recording]) -> Iterator[Sequence[Recording]]:
    """Runs of recordings with enough points for NumPy to be quick, and few enough to stay in the cache."""
    first = points = 0
    for stop, recording in enumerate(recordings, 1):
        points += int(recording.offsets[-1])
        if points >= _BLOCK_POINTS or stop == len(recordings):
            yield recordings[first:stop]
            first, points = stop, 0


def _summarise(recordings: Sequence[Recording], channels: Sequence[str]) -> tuple[NDArray, ...]:
    counts = np.concatenate([recording.counts for recording in recordings])
    counts = counts[counts > 0]
    starts = np.cumsum(counts) - counts
    sizes = np.array([[recording.offsets[-1]] for recording in recordings])
    sampled = np.cumsum(sizes, axis=0) - sizes + sizes * np.arange(_SAMPLED_VALUES) // _SAMPLED_VALUES
    points, sums, samples = np.zeros(counts.sum(), np.uint32), [], []
    for name in channels:
        values = np.concatenate([recording.channels[name] for recording in recordings], dtype=np.float32)
        values += 0  # -0.0 becomes 0.0.
        sums.append(np.add.reduceat(values, starts))
        samples.append(values[sampled])
        points ^= values.view(np.uint32)
        points *= np.uint32(_ODD >> 32)
        points ^= points >> 15
    # The order of a frame's points does not count.
    total, parity = (join.reduceat(points, starts, dtype=np.uint32) for join in (np.add, np.bitwise_xor))
    hashes = _mix(total | parity.astype(np.uint64) << np.uint64(32)) + counts.astype(np.uint64)
    means = np.column_stack(sums) / counts[:, None].astype(np.float32)
    return counts, _mix(hashes), means, _precision(np.stack(samples, axis=1))


def _precision(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """The last decimal place that the values along the last axis use, or 0 where they use many."""
    precision, values = np.zeros(samples.shape[:-1], np.float32), samples.astype(np.float64)
    for decimals in range(_MAX_DECIMALS, -1, -1):
        precision[(values.round(decimals).astype(np.float32) == samples).all(axis=-1)] = 10.0**-decimals
    return precision


def _mix(values: Hashes) -> Hashes:
    values = (values + np.uint64(1)) * np.uint64(_ODD)
    return (values ^ values >> np.uint64(32)) * np.uint64(_ODD)


def _outline(frames: FrameSummaries) -> Positions:
    """What rounding seldom changes in a frame: its point count, and which way its first two means moved."""
    means = frames.means[:, :2]
    rose = np.diff(means, axis=0, prepend=means[:1]) > 0
    return 4 * frames.counts + 2 * rose[:, 0] + rose[:, -1]


def _surprise(codes: Positions) -> Positions:
    """Each code's information in whole bits, given the one before it. A scene's usual flicker has little."""
    before = np.roll(codes, 1)
    pairs = before * (codes.max() + 1) + codes
    _, pair, pair_counts = np.unique(pairs, return_inverse=True, return_counts=True)
    bits = np.rint(np.log2(np.bincount(before)[before] / pair_counts[pair])).astype(np.intp)
    # A scene that stands still or blinks tells nothing new, however lively the rest of the dataset is.
    for period in range(1, _LONGEST_BLINK + 1):
        bits[period:][pairs[period:] == pairs[:-period]] = 0
    return bits


def _exact_bits(frames: FrameSummaries) -> Positions:
    """How unlikely each frame is to recur by chance after the one before it.

    Counting cannot tell that for a frame that only ever follows one other, since its copies are all there is
    to count. Unless it recurs within a recording, it is then judged by how many numbers it holds.
    """
    codes = np.unique(frames.hashes, return_inverse=True)[1]
    size = codes.max() + 1
    if size == len(codes):
        return np.zeros(size, np.intp)
    inner = np.flatnonzero(~frames.is_first)
    some_predecessor, by_chance = np.zeros(size, np.intp), np.zeros(size, bool)
    some_predecessor[codes[inner]] = codes[inner - 1]
    by_chance[codes[inner][some_predecessor[codes[inner]] != codes[inner - 1]]] = True
    in_recordings = np.sort(frames.owner * size + codes)
    by_chance[in_recordings[1:][np.diff(in_recordings) == 0] % size] = True
    by_size = np.minimum(BITS_PER_VALUE * frames.counts * frames.means.shape[1], MAX_FRAME_BITS)
    return np.where(by_chance[codes], _surprise(codes), by_size)


def _unlikely_stretches(frames: FrameSummaries, bits: Positions) -> tuple[Positions, Positions]:
    """From each frame, the shortest stretch of its recording with enough evidence: (starts, stops)."""
    total = np.cumsum(bits)
    # A stretch's first frame adds nothing, because what came before it may differ in a copy.
    stops = np.searchsorted(total, total + EVIDENCE_BITS) + 1
    starts = np.flatnonzero(stops <= frames.offsets[frames.owner + 1])
    return starts, stops[starts]


def _matches(
    frames: FrameSummaries, hashes: Hashes, starts: Positions, stops: Positions
) -> tuple[Positions, Positions]:
    """The starts of the stretches that equal an earlier one, and the starts of those."""
    # A polynomial hash modulo 2⁶⁴. Scaling by the complementary power makes it independent of the position.
    powers = np.cumprod(np.full(len(hashes), _ODD, np.uint64))
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum(hashes * powers)])
    keys = (sums[stops] - sums[starts]) * powers[::-1][starts]
    if np.diff(np.sort(keys)).all():
        return starts[:0], starts[:0]
    _, first, same = np.unique(keys, return_index=True, return_inverse=True)
    lengths = stops - starts
    originals = starts[first[same]]
    found = np.flatnonzero((originals + lengths <= starts) & (lengths == lengths[first[same]]))
    for part in range(_CHECKED_FRAMES):
        inside = lengths[found] * part // _CHECKED_FRAMES
        found = found[frames.alike(starts[found] + inside, originals[found] + inside)]
    return starts[found], originals[found]


def _follow(
    frames: FrameSummaries, earlier: Positions, copies: Positions, originals: Positions, step: int
) -> None:
    """Extend matches frame by frame, until they differ, reach a recording's edge or meet a known copy."""
    at_edge = frames.is_first if step < 0 else np.roll(frames.is_first, -1)
    while len(copies):
        inside = ~(at_edge[copies] | at_edge[originals])
        copies, originals = copies[inside] + step, originals[inside] + step
        going = (earlier[copies] == copies) & frames.alike(copies, originals)
        copies, originals = copies[going], originals[going]
        earlier[copies] = originals
