"""Padding with room to spare, so that the folds of a cross-validation share one compiled program."""

from mordjax.training.packing import ALL_VIEWS_FRAMES

ROOM = 2
"""The first fold is padded to this many times its frames, which holds the others and a last fit on all."""
MAX_PADDING = 4
_SIZES: list[int] = []


def shared_size(needed: int) -> int:
    """The first size that this process has padded to and that suits. Padding changes no weight."""
    if needed > ALL_VIEWS_FRAMES:  # The room would cost more than compiling again.
        return needed
    for size in _SIZES:
        if needed <= size <= MAX_PADDING * needed:
            return size
    _SIZES.append(ROOM * needed)
    return shared_size(needed)
