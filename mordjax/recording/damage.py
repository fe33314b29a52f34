"""Dropping the points that no radar can produce, and the frames that a link garbled."""

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.channels import at_origin, possible_points
from mordjax.recording.log import EMPTY, HELD, LOST
from mordjax.recording.notes import Note, loss_notes

Channels = dict[str, NDArray[np.float32]]


def drop_impossible(
    values: Channels, starts: NDArray[np.intp], counts: NDArray[np.intp]
) -> tuple[Channels, NDArray[np.intp], NDArray[np.integer], list[Note]]:
    """The points that stay; for each frame, how many they are and whether it is held, empty or lost; notes.

    Where most of a frame is impossible the link garbled it, and the rest goes too. Rows at the origin may be
    padding, so they say nothing against their frame. A frame of padding alone is empty.
    """
    keep = possible_points(values)
    if keep.all():
        return values, counts, np.full(len(starts), HELD), []
    possible = np.add.reduceat(keep, starts, dtype=np.intp)
    garbled = np.add.reduceat(~(keep | at_origin(values)), starts, dtype=np.intp)
    intact = possible >= np.maximum(garbled, 1)
    missing = np.array([np.isnan(column) for column in values.values()])
    is_padding = np.logical_and.reduceat(missing.all(axis=0) | at_origin(values), starts)
    # A sound point that goes with its frame is lost for the same cause as the others there.
    blank = missing.any(axis=0)
    blank |= keep & np.repeat(np.logical_or.reduceat(blank, starts) & ~intact, counts)
    keep &= np.repeat(intact, counts)
    notes = loss_notes(values, int(blank.sum()), int((~keep & ~blank).sum()))
    kinds = np.select([intact, is_padding], [HELD, EMPTY], LOST)
    return {key: column[keep] for key, column in values.items()}, possible * intact, kinds, notes
