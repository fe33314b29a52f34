"""Which frames are held out: whole groups, else whole recordings, else the end of each recording."""

import zlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from mordjax.data.dataset import Dataset
from mordjax.data.frames import Mask, Timeline, covered_frames

HELD_SHARE = 0.3
FOLDS = 3
DRAWS = 20
Domains = Sequence[Sequence[int]]


def seeded(seed: int, *purpose: object) -> np.random.Generator:
    """A generator that depends on the seed and on names, never on the order of the work."""
    return np.random.default_rng([seed, zlib.crc32(repr(purpose).encode())])


def held_slice(count: int, fold: int | None, folds: int = FOLDS) -> slice:
    """The last 30% of `count` things, or one of the folds that together cover them."""
    if fold is None:
        return slice(count - round(HELD_SHARE * count), count)
    return slice(count * fold // folds, count * (fold + 1) // folds)


def group_values(dataset: Dataset, group: str) -> list[str]:
    """Each recording's value of a factor. One with none takes that of a recording that it overlaps."""
    values = [entry.factors.get(group, "") for entry in dataset.entries]
    for rows in dataset.overlaps.clusters:
        named = next((values[row] for row in rows if values[row]), "")
        for row in rows:
            values[row] = values[row] or named
    return values


def hold_out_groups(
    timeline: Timeline, available: Mask, domains: Domains, group: str, seed: int, fold: int | None
) -> Mask | None:
    """Whole values of a factor, the same in every domain. Recordings without one are held out singly.

    None where no draw gives each domain a test part and leaves each of its classes something to train on.
    """
    classes = timeline.classes_by_row(timeline.whole(available))
    values = group_values(timeline.dataset, group)
    by_domain: dict[int, set[str]] = defaultdict(set)
    by_class = defaultdict(set)
    for d, domain in enumerate(domains):
        for i in domain:
            for label in classes.get(i, ()):
                by_class[d, label].add(values[i])
                by_domain[d] |= {values[i]} - {""}
    present = [named for named in by_domain.values() if named]
    if not present or min(map(len, present)) < (2 if fold is None else FOLDS):
        return None
    cells, rng = [*by_class.values(), *present], seeded(seed, "groups")
    for _ in range(DRAWS):
        shuffled = rng.permutation(sorted(set().union(*present))).tolist()
        parts = [_draw(shuffled, present, cells)] if fold is None else _deal(shuffled, present, cells)
        if all(all(named & held for named in present) and _trains(cells, held) for held in parts):
            lengths, held = np.diff(timeline.offsets), parts[fold or 0]
            unnamed = available & np.repeat([not value for value in values], lengths)
            singly = hold_out_recordings(timeline, unnamed, domains, seed, fold) if unnamed.any() else unnamed
            return singly | available & np.repeat([value in held for value in values], lengths)
    return None


def _trains(cells: list[set[str]], held: set[str]) -> bool:
    return not any(cell <= held for cell in cells)


def _strata(values: list[str], sets: list[set[str]]) -> list[list[str]]:
    """Values together that occur in the same sets, so that each set can be given its share."""
    strata = defaultdict(list)
    for value in values:
        strata[tuple(value in members for members in sets)].append(value)
    return list(strata.values())


def _draw(shuffled: list[str], present: list[set[str]], cells: list[set[str]]) -> set[str]:
    """A value from each class of each domain that can spare one, then more up to 30%."""
    held: set[str] = set()
    quotas = [([value for value in shuffled if value in cell], 1) for cell in cells]
    quotas += [(stratum, round(HELD_SHARE * len(stratum))) for stratum in _strata(shuffled, present)]
    for members, quota in quotas:
        missing = quota - len(held.intersection(members))
        for value in reversed(members):
            if missing > 0 and value not in held and _trains(cells, held | {value}):
                held.add(value)
                missing -= 1
    return held


def _deal(shuffled: list[str], present: list[set[str]], cells: list[set[str]]) -> list[set[str]]:
    """Every value into one of the folds, those of the same domains and classes in turn."""
    order = [v for stratum in _strata(shuffled, present) for alike in _strata(stratum, cells) for v in alike]
    return [set(order[fold::FOLDS]) for fold in range(FOLDS)]


def hold_out_recordings(
    timeline: Timeline, available: Mask, domains: Domains, seed: int, fold: int | None
) -> Mask:
    """30% of each class's recordings in each domain, or of each recording where a class has under three.

    Recordings that overlap count as one, whatever their labels and domains. A clip is never cut: of a
    class's two clips one is held out, and a class's only clip is trained on.
    """
    held, decided = np.zeros(len(timeline), bool), set()
    clusters = {rows[0]: rows for rows in timeline.dataset.overlaps.clusters}
    cells = units_by_class(timeline, available, domains)
    fewest = 2 if timeline.is_clips else 3
    # Where a recording holds several classes, the rarest must choose first to keep some to train on.
    rarity = len if timeline.dataset.has_frame_labels else lambda units: len(units) >= fewest
    # Small classes go first, since they cannot spare a whole recording that a larger one also lists.
    for (label, domain), units in sorted(cells.items(), key=lambda cell: rarity(cell[1])):
        undecided = [unit for unit in units if unit not in decided]
        decided.update(undecided)
        if len(units) < fewest:
            for unit in undecided:
                held[part_of(timeline, available, clusters.get(unit, [unit]), fold)] = True
            continue
        order = seeded(seed, "recordings", label, domain).permutation(len(undecided))
        chosen = order[held_slice(len(order), fold)]
        if fold is None:
            missing = round(HELD_SHARE * len(units)) - sum(held[timeline.span(u)].any() for u in units)
            chosen = order[::-1][: max(missing, 0)]
        for row in (row for k in chosen for row in clusters.get(undecided[k], [undecided[k]])):
            held[timeline.span(row)] = True
    return held & available


def units_by_class(timeline: Timeline, available: Mask, domains: Domains) -> dict[tuple[str, int], list[int]]:
    """(label, a domain's first row) → its recordings with an example. A cluster is named by its first row."""
    classes = timeline.classes_by_row(timeline.whole(available))
    first = {row: rows[0] for rows in timeline.dataset.overlaps.clusters for row in rows}
    cells = defaultdict(list)
    for domain in domains:
        for i in domain:
            for label in classes.get(i, ()):
                cells[label, domain[0]].append(first.get(i, i))
    return {cell: list(dict.fromkeys(units)) for cell, units in cells.items()}


def part_of(
    timeline: Timeline, available: Mask, rows: Sequence[int], fold: int | None, folds: int = FOLDS
) -> NDArray[np.intp]:
    """The frames in the last 30%, or one fold, of the time that these overlapping recordings cover together.

    Where the classes follow each other in a file, it is that part of each class's time.
    """
    if timeline.is_clips:
        return _clips_of(timeline, available, rows, fold, folds)
    entries, shifts = timeline.dataset.entries, timeline.dataset.overlaps.shifts
    own = {row: np.flatnonzero(available[timeline.span(row)]) for row in rows}
    times = np.concatenate([frames + shifts.get(row, 0) for row, frames in own.items()])
    positions = np.concatenate([frames + timeline.offsets[row] for row, frames in own.items()])
    distinct, firsts = np.unique(times, return_index=True)
    labels = np.zeros(len(distinct), np.int32)
    if any(entries[row].frame_labels is not None or entries[row].recording.stretch for row in rows):
        labels = timeline.frame_labels[positions[firsts]]
    by_class = (distinct[labels == label] for label in np.unique(labels))
    held = np.concatenate([own[held_slice(len(own), fold, folds)] for own in by_class])
    return positions[np.isin(times, held)]


def _clips_of(
    timeline: Timeline, available: Mask, rows: Sequence[int], fold: int | None, folds: int
) -> NDArray[np.intp]:
    """As `part_of`, in whole clips. A class keeps them all where none would be left to train on."""
    shifts = timeline.dataset.overlaps.shifts
    rows = [row for row in rows if available[timeline.span(row)].all()]
    clips = timeline.examples(timeline.windows_of(rows))
    times = np.array([shifts.get(row, 0) for row in clips.recording.tolist()], np.int64)
    stops, chosen = times + clips.length, np.zeros(len(times), bool)
    for own in (clips.label == label for label in np.unique(clips.label)):
        distinct = np.unique(times[own])
        held = own & np.isin(times, distinct[held_slice(len(distinct), fold, folds)])
        if held.any() and (own & ((stops <= times[held].min()) | (times >= stops[held].max()))).any():
            chosen |= held
    return covered_frames(clips.start[chosen], timeline.lengths).astype(np.intp)


def hold_out_at_random(
    timeline: Timeline, domains: Domains, available: Mask, seed: int, fold: int | None
) -> Mask:
    """The paper's split of each class: the first frames of windows, or all the frames of clips."""
    begins = timeline.whole(available) if timeline.is_clips else available
    held = np.zeros(len(timeline), bool)
    for domain in domains:
        starts = timeline.windows_of(domain)
        starts = starts[begins[starts] & timeline.labelled[starts]]
        starts = seeded(seed, "windows", domain[0]).permutation(starts)
        labels = timeline.labels[starts]
        for members in (starts[labels == label] for label in np.unique(labels)):
            held[members[held_slice(len(members), fold)]] = True
    if timeline.is_clips:
        return timeline.marked(covered_frames(timeline.starts[held[timeline.starts]], timeline.lengths))
    return held


def with_copies(timeline: Timeline, held: Mask) -> Mask:
    """The held-out frames, and the same frames wherever they recur."""
    overlaps = timeline.dataset.overlaps
    anywhere, widened = np.zeros(overlaps.frames, bool), held.copy()
    for row, ids in overlaps.frame_ids.items():
        anywhere[ids[held[timeline.span(row)]]] = True
    for row, ids in overlaps.frame_ids.items():
        widened[timeline.span(row)] = anywhere[ids]
    return widened
