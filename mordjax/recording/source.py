"""What a recording remembers of the table that it was read from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mordjax.recording.log import EmptyRows


@dataclass(frozen=True, eq=False)
class TableSource:
    """Whole numbers do not show their unit, so the rows are kept until a dataset or a model decides it."""

    header: str
    """The same for tables that one program wrote."""
    labels: tuple[str, ...] = ()
    """The one value of each column, other than `label`, that may name a class."""
    units: Mapping[str, str] = field(default_factory=dict)
    """The unit in which each channel of whole numbers, and `azimuth` for bare angles, is now read."""
    stated: frozenset[str] = frozenset()
    """Those of `units` that are no guess."""
    fractional: frozenset[str] = frozenset()
    """Channels with no stated unit whose fractions show that they are in the standard one."""
    unclear: frozenset[str] = frozenset()
    """Those of `units` that could as well be another, so that only a dataset or a model can settle them."""
    frame: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    columns: Mapping[str, NDArray[np.floating[Any]]] = field(default_factory=dict)
    """Every row, impossible or not: as written for the channels in `units`, and converted for the rest."""
    empty_rows: EmptyRows | None = None
    bins: frozenset[str] = frozenset()
    """The ready-made features that are the bins of a range profile."""
    memo: dict[object, Any] = field(default_factory=dict, init=False, repr=False)
    """What was worked out from these rows, since thousands of stretches may share them."""
