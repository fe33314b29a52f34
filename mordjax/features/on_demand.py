"""The features of a dataset that is too large to hold them: they are computed for the frames asked for."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.data.frames import spread
from mordjax.features.blocks import Features, featurize, view_count
from mordjax.features.clips import ClipFeatures
from mordjax.features.featurizers import Featurizer
from mordjax.recording import Recording

PIECE_FRAMES = 16_384
"""Many frames are handled in pieces of about this many."""


class OnDemand:
    """Stands for one view of what `featurize` gives. Indexing it with an array of frames computes those."""

    def __init__(
        self, featurizer: Featurizer, recordings: Sequence[Recording], copies: int = 0, view: int = 0
    ) -> None:
        self.featurizer, self.recordings, self.copies, self.view = featurizer, recordings, copies, view
        self._offsets = np.cumsum([0, *map(len, recordings)])
        self.shape = int(self._offsets[-1]), *featurizer.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, frames: NDArray[np.integer]) -> Features:
        needed, excerpts = zip(*self._excerpts(np.unique(frames)), strict=True)
        found = featurize(self.featurizer, excerpts, self.copies, view=self.view)
        return found[np.searchsorted(np.concatenate(needed), frames)]

    def _excerpts(self, frames: NDArray[np.integer]) -> Iterator[tuple[NDArray[np.integer], Recording]]:
        """For each recording, all the frames that the features of these depend on."""
        owners, firsts = np.unique(np.searchsorted(self._offsets, frames, "right") - 1, return_index=True)
        for owner, own in zip(owners, np.split(frames, firsts[1:]), strict=True):
            recording, offset = self.recordings[owner], self._offsets[owner]
            if isinstance(self.featurizer, ClipFeatures) or len(own) == len(recording):
                yield offset + np.arange(len(recording)), recording
            else:  # A frame's step, and the change of its profile, count from the frame before it.
                own = np.union1d(np.maximum(own - 1, offset), own)
                yield own, _excerpt(recording, own - offset)


FrameFeatures = Features | OnDemand
"""One view of every frame: (frames, ..., features)."""
Views = Features | list[FrameFeatures]


def on_demand(featurizer: Featurizer, recordings: Sequence[Recording], copies: int) -> list[FrameFeatures]:
    """In place of what `featurize` gives."""
    return [OnDemand(featurizer, recordings, copies, view) for view in range(view_count(featurizer, copies))]


def by_view(frames: Views, copies: int) -> Any:
    """What `featurize` or `on_demand` gave for that many `copies`, as a `FrameFeatures` for each view."""
    if isinstance(frames, list):
        return frames
    return frames.swapaxes(0, 1) if copies else frames[None]


def _excerpt(recording: Recording, frames: NDArray[np.integer]) -> Recording:
    firsts, stops = recording.offsets[frames], recording.offsets[frames + 1]
    is_unbroken = frames[-1] - frames[0] < len(frames)
    points = slice(firsts[0], stops[-1]) if is_unbroken else spread(firsts, stops - firsts)
    return Recording(
        recording.frame_numbers[frames],
        np.r_[0, np.cumsum(stops - firsts)],
        {name: values[points] for name, values in recording.channels.items()},
        recording.frame_period,
        recording.name,
        profile=recording.profile and recording.profile.at(frames),
        background=recording.background,
    )
